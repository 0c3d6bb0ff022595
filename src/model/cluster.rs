//! Which cluster a run is on.

use serde::Serialize;

/// The names by which a cluster is known.
#[derive(Debug, Clone, Serialize)]
pub struct ClusterIdentity {
    /// `None` inside a pod.
    pub context: Option<String>,
    pub server: String,
    /// Of the `kube-system` namespace, if that may be read.
    pub uid: Option<String>,
    pub kubernetes: String,
}
