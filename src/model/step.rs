//! Steps and faults, as plans, journals and results name them.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The kind of a playbook's step.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepKind {
    Cordon,
    Uncordon,
    Drain,
    Evict,
    DeleteNode,
    Kill,
    Isolate,
    Preempt,
    Scale,
    Exec,
    Wait,
    /// These three are what a watch sees others do. No playbook has such a step.
    NodeLost,
    NodeRemoved,
    Rollout,
    /// Of a later version. No playbook has such a step.
    #[serde(other)]
    Unknown,
}

impl StepKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Cordon => "cordon",
            Self::Uncordon => "uncordon",
            Self::Drain => "drain",
            Self::Evict => "evict",
            Self::DeleteNode => "delete_node",
            Self::Kill => "kill",
            Self::Isolate => "isolate",
            Self::Preempt => "preempt",
            Self::Scale => "scale",
            Self::Exec => "exec",
            Self::Wait => "wait",
            Self::NodeLost => "node_lost",
            Self::NodeRemoved => "node_removed",
            Self::Rollout => "rollout",
            Self::Unknown => "unknown",
        }
    }
}

/// How a step ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepOutcome {
    Done,
    Blocked,
    Failed,
    Aborted,
    /// The journal ends in the middle of the step, or a later version wrote it.
    #[serde(other)]
    Unknown,
}

/// How a fault takes pods away. The analysis asks this, and never which step it was.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Manner {
    /// They are evicted, and have their grace period.
    Graceful,
    /// Their node falls silent, and the control plane must first miss it.
    Abrupt,
    /// Their Node is gone, and the garbage collector removes them.
    Collected,
    /// A command moves them, and which will go is not known beforehand.
    Rolling,
    /// Their controller is asked for another number of them.
    Scaled,
    /// None is taken. Such a change counts as a fault only if requests failed after it.
    Cordoned,
}

impl Manner {
    /// Whether the pods that it takes are known when it begins.
    pub fn is_aimed(self) -> bool {
        matches!(self, Self::Graceful | Self::Abrupt | Self::Collected)
    }
}

/// What defines a fault besides its kind and its nodes, by the playbook's key.
pub type Parameters = BTreeMap<String, Parameter>;

/// The value of one of a fault's [`Parameters`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Parameter {
    Count(u64),
    Duration(Duration),
    Text(String),
    Command(Vec<String>),
}

/// What a fault is predicted, or seen, to do to a target.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Expected {
    /// None of its endpoints is on the nodes.
    Unaffected,
    /// Some endpoints stay ready, and the rest are replaced.
    Drains,
    /// A budget keeps a pod from being evicted.
    Blocked,
    /// A replacement has nowhere to run.
    Stranded,
    /// No ready endpoint is left for a time.
    Outage,
}
