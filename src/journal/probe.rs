//! How a target was measured. This is a stored format: add fields with defaults, never change one.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::requests::Batch;
use super::tolerant;
use crate::model::{Channel, Connections, Keepalive, Place, ProtocolKind, Sampling, Time};

/// How a target was reached.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ProbeSettings {
    #[serde(default)]
    pub protocol: ProtocolKind,
    /// How the clients of a multiplexed protocol keep their connections.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "tolerant::or_default")]
    pub channel: Option<Channel>,
    /// A success is no more than a completed connect.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub only_connects: bool,
    /// With credentials removed; `$NAME` if it came from a variable.
    pub url: String,
    /// Set if `url` is a variable's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url_digest: Option<UrlDigest>,
    pub method: String,
    pub route: Route,
    /// The route to the Service is its name, since it has no ClusterIP.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_headless: bool,
    pub connections: Connections,
    /// `None` in a run from before this field.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "tolerant::or_default")]
    pub sampling: Option<Sampling>,
    pub source_ports: SourcePorts,
    /// How many probes share its rate; none if the runner sends it all.
    #[serde(default, skip_serializing_if = "is_none")]
    pub places: usize,
    pub timeout_s: f64,
    pub gap_merge_s: f64,
    /// What counts as a success, in words.
    pub expect: String,
    /// The same as typed values, for `compare`. `None` in a run from before this field.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "tolerant::or_default")]
    pub expectation: Option<Expectation>,
}

fn is_none(count: &usize) -> bool {
    *count == 0
}

impl ProbeSettings {
    /// Of a target that sends nothing.
    pub fn of_endpoints() -> Self {
        Self {
            protocol: ProtocolKind::None,
            channel: None,
            only_connects: false,
            url: String::new(),
            url_digest: None,
            method: String::new(),
            route: Route::ClusterIp,
            is_headless: false,
            connections: Connections::Fresh,
            sampling: None,
            source_ports: SourcePorts::Kernel,
            places: 0,
            timeout_s: 0.0,
            gap_merge_s: 0.0,
            expect: "a serving endpoint".into(),
            expectation: Some(Expectation::default()),
        }
    }

    pub fn sends_requests(&self) -> bool {
        self.protocol != ProtocolKind::None
    }

    /// Whether its clients keep a connection on which requests time out.
    pub fn can_be_pinned(&self) -> bool {
        self.protocol.is_multiplexed() && self.connections == Connections::Reused
    }

    pub fn keepalive(&self) -> Option<Keepalive> {
        self.channel?.keepalive
    }
}

/// What lets `compare` tell whether two runs had the same URL, where neither may store it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct UrlDigest {
    /// The id of the key that made it.
    pub key: String,
    pub value: String,
}

/// What counts as a success.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Expectation {
    /// Empty means any 2xx, or gRPC's OK.
    pub status: Vec<u16>,
    pub body_contains: Option<String>,
    /// The records that a DNS answer must have.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub answers: Vec<String>,
}

/// The way that requests take to a target.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Route {
    ClusterIp,
    Url,
    ApiProxy,
}

/// Who chooses the source port of a target's connections.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SourcePorts {
    InTurn,
    Kernel,
}

/// What has become of the probe of one place.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProbeNews {
    /// Its slots are the place's own, as `Pace::share` gives them.
    Requests(Batch),
    /// Its times may be off from the run's clock by more than was said so far.
    ClockError {
        at_most: Duration,
    },
    Silent {
        since: Time,
    },
    /// It is heard again, and all that it had kept is in.
    Heard,
    /// It was removed, since a pod needed its room.
    GaveWay,
    /// Its node has gone, and a probe on another takes over.
    Moved {
        to: Place,
    },
    /// Of a later version.
    #[default]
    Unknown,
}
