//! What others can change while a drill runs.

use serde::{Deserialize, Serialize};

/// The kind of a change that the run did not make.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum InterferenceKind {
    Cordon,
    Uncordon,
    /// A node stopped being Ready, or was deleted, with no warning.
    NodeLost,
    /// A node went after it had been cordoned or marked by an autoscaler, and took no endpoint of a target along.
    NodeRemoved,
    NodeBack,
    NodeAdded,
    /// A node's labels changed, or taints other than Kubernetes' own.
    NodeChanged,
    Scale,
    /// A workload's pod template changed.
    Rollout,
    WorkloadDeleted,
    /// A disruption budget was changed or deleted.
    Budget,
    /// A target's pod was evicted or deleted.
    PodDeleted,
    /// Of a later version.
    #[serde(other)]
    Unknown,
}

/// A change of a workload's replicas.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rescale {
    pub from: u32,
    pub to: u32,
}
