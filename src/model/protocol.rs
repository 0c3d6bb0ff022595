//! What a target speaks, and how its clients keep their connections. Journals store these.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Connections;

/// A target's protocol, without its settings.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ProtocolKind {
    #[default]
    Http,
    Http2,
    Grpc,
    Tcp,
    Dns,
    /// Nothing is sent, and the Service's endpoints are the measure.
    None,
    /// Of a later version.
    #[serde(other)]
    Unknown,
}

impl ProtocolKind {
    pub const ALL: [Self; 6] = [Self::Http, Self::Http2, Self::Grpc, Self::Tcp, Self::Dns, Self::None];

    /// As a playbook spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Http => "http",
            Self::Http2 => "http2",
            Self::Grpc => "grpc",
            Self::Tcp => "tcp",
            Self::Dns => "dns",
            Self::None => "none",
            Self::Unknown => "unknown",
        }
    }

    /// The schemes of its URLs: the plain one, and then the one with TLS if it has one.
    pub fn schemes(self) -> &'static [&'static str] {
        match self {
            Self::Http | Self::Http2 => &["http", "https"],
            Self::Grpc => &["grpc", "grpcs"],
            Self::Tcp => &["tcp"],
            Self::Dns => &["dns"],
            Self::None | Self::Unknown => &[],
        }
    }

    /// The scheme of its URLs with or without TLS.
    pub fn scheme(self, is_secure: bool) -> &'static str {
        let schemes = self.schemes();
        (if is_secure { schemes.last() } else { schemes.first() }).copied().unwrap_or_default()
    }

    /// Whether one connection carries many requests at once, and so outlives a request that is given up on.
    pub fn is_multiplexed(self) -> bool {
        matches!(self, Self::Http2 | Self::Grpc)
    }

    /// Whether a client goes on asking the same pod when its requests time out.
    pub fn stays_with_a_pod(self, connections: Connections) -> bool {
        connections == Connections::Reused && (self.is_multiplexed() || self == Self::Dns)
    }
}

/// How an HTTP/2 or gRPC client keeps its connections.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Channel {
    pub keepalive: Option<Keepalive>,
    /// The first wait after a failed connect, in which requests fail at once. With zero, each request may dial.
    pub backoff: Duration,
    /// It connects to every address of a name, and uses them in turn.
    pub round_robin: bool,
}

/// When a client gives up on a silent connection.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Keepalive {
    /// The silence after which it pings.
    pub time: Duration,
    /// How long a ping, or any data, may go unacknowledged.
    pub timeout: Duration,
}

/// The names of gRPC's status codes, by number.
pub const GRPC_STATUSES: [&str; 17] = [
    "OK",
    "CANCELLED",
    "UNKNOWN",
    "INVALID_ARGUMENT",
    "DEADLINE_EXCEEDED",
    "NOT_FOUND",
    "ALREADY_EXISTS",
    "PERMISSION_DENIED",
    "RESOURCE_EXHAUSTED",
    "FAILED_PRECONDITION",
    "ABORTED",
    "OUT_OF_RANGE",
    "UNIMPLEMENTED",
    "INTERNAL",
    "UNAVAILABLE",
    "DATA_LOSS",
    "UNAUTHENTICATED",
];

/// A gRPC status by its name, and an HTTP status by its number. The two ranges do not meet.
pub fn status_name(status: u16) -> String {
    GRPC_STATUSES.get(usize::from(status)).map_or_else(|| status.to_string(), |name| (*name).to_owned())
}
