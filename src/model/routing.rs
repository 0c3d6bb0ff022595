//! How a target's requests come to its pods. Journals store these, so a field is never renamed.

use serde::{Deserialize, Serialize};

/// What the cluster's objects say of the way that a target's requests take.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RequestPath {
    pub entrance: Entrance,
    pub confinements: Vec<Confinement>,
    /// The workloads that its requests are known to pass through, or to depend on, the outermost first.
    pub hops: Vec<Hop>,
    /// What those workloads were seen to name may be all that they depend on: none takes settings from a Secret.
    pub is_traced: bool,
    /// The requests ask what a readiness probe does, which as a rule calls on nothing else.
    pub is_health_check: bool,
    /// Each client connects to every pod of a headless Service.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub reaches_every_pod: bool,
}

impl RequestPath {
    /// The hops besides the target's own whose loss the requests would show.
    pub fn exercised_hops(&self) -> impl Iterator<Item = &Hop> {
        self.hops.iter().filter(|hop| match hop.link {
            Link::Entrance | Link::Routed => matches!(self.entrance, Entrance::Front(_)),
            Link::Named { .. } => !self.is_health_check,
            // Any of several may be the one, and a cache hides DNS for longer than a fault lasts.
            Link::Ingress | Link::Dns { .. } | Link::Own | Link::Unknown => false,
        })
    }
}

/// One workload on a target's path.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Hop {
    pub workload: String,
    pub service: String,
    pub link: Link,
}

/// Why a workload is taken to be on a path.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Link {
    /// The URL is an address of its Service, which is not the target's.
    Entrance,
    /// It is an ingress, the URL is no known address, and an Ingress or a route leads to the target.
    Ingress,
    /// It is behind the target's Service.
    Own,
    /// An Ingress or a route sends the URL's host name to its Service.
    Routed,
    /// The configuration of the workload `by` has its Service's name or address.
    Named { by: String },
    /// It is the cluster's DNS, and the workload `by`, or else the URL, goes by names.
    Dns { by: Option<String> },
    /// Of a later version.
    #[serde(other)]
    Unknown,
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
