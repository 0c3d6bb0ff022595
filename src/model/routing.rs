//! How a target's requests come to its pods. Journals store these, so a field is never renamed.

use serde::{Deserialize, Serialize};

/// What the cluster's objects say of the way that a target's requests take.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RequestPath {
    pub entrance: Entrance,
    pub confinements: Vec<Confinement>,
}

/// Where requests enter the cluster. A Service is given as `namespace/name`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entrance {
    /// The URL is no address of a Service.
    #[default]
    Unknown,
    /// The target's Service, or another one of the same pods.
    Own,
    /// The Service of an ingress or a gateway, which passes each request on.
    Front(String),
    /// Any other Service.
    Other(String),
}

/// A setting of a Service that keeps one client to some of its endpoints.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Confinement {
    pub service: String,
    pub by: RoutingSetting,
}

/// The ways in which Kubernetes confines a client.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RoutingSetting {
    SessionAffinity,
    InternalTrafficPolicy,
    ExternalTrafficPolicy,
    /// With its value.
    TrafficDistribution(String),
    /// Hints in its EndpointSlices, as the `topology-mode` annotation asks for.
    TopologyHints,
    /// It has no ClusterIP, so a client keeps to the address that its resolver gives first.
    Headless,
    /// The URL bypasses the Service, for the address or the name of one of its pods.
    PodAddress,
}

/// How often a target's requests are routed.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sampling {
    EachRequest,
    /// Once for each of this many connections, which then stay with their pods.
    Connections(usize),
}

/// What a fault is aimed at of one Service, target or not.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ServiceLoss {
    pub service: String,
    /// Its ready pods, and how many of them the fault takes.
    pub ready: usize,
    pub taken: usize,
    /// Some of those tolerate a cordon.
    pub may_return: bool,
}
