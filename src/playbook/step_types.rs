//! Steps after checking.

use std::time::Duration;

use crate::k8s::sim::eviction::DrainOptions;
use crate::model::StepKind;

#[derive(Debug, Clone)]
pub enum Step {
    Cordon(Selection),
    /// `None` is every node that this run has cordoned.
    Uncordon(Option<Selection>),
    Drain {
        nodes: Selection,
        parallel: bool,
        timeout: Duration,
        options: DrainOptions,
    },
    DeleteNode {
        nodes: Selection,
        parallel: bool,
    },
    /// `hold` undoes the kill after that long, recovered or not: a partition that heals.
    Kill {
        nodes: Selection,
        parallel: bool,
        action: Action,
        hold: Option<Duration>,
    },
    Scale {
        workload: WorkloadRef,
        replicas: u32,
        allow_hpa: bool,
    },
    Exec(Action),
    Wait(Duration),
    WaitRecovered {
        timeout: Duration,
    },
}

impl Step {
    pub fn kind(&self) -> StepKind {
        match self {
            Self::Cordon(_) => StepKind::Cordon,
            Self::Uncordon(_) => StepKind::Uncordon,
            Self::Drain { .. } => StepKind::Drain,
            Self::DeleteNode { .. } => StepKind::DeleteNode,
            Self::Kill { .. } => StepKind::Kill,
            Self::Scale { .. } => StepKind::Scale,
            Self::Exec(_) => StepKind::Exec,
            Self::Wait(_) | Self::WaitRecovered { .. } => StepKind::Wait,
        }
    }
}

/// A user's command, as an argument list with no shell. `kill` always has an `undo`.
#[derive(Debug, Clone)]
pub struct Action {
    pub command: Vec<String>,
    pub undo: Option<Vec<String>>,
    /// For each of the two commands.
    pub timeout: Duration,
    /// `kill` only: how long after the undo the Node may take to be Ready.
    pub ready_timeout: Duration,
}

#[derive(Debug, Clone, PartialEq)]
pub struct WorkloadRef {
    /// `deployments` or `statefulsets`.
    pub resource: &'static str,
    pub namespace: Option<String>,
    pub name: String,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Selection {
    Named(Vec<String>),
    Matching(Criteria),
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Criteria {
    /// A label selector in kubectl's syntax; a map in the playbook is joined into one.
    /// An empty one is kept, for the guard to refuse.
    pub labels: Option<String>,
    pub zone: Option<String>,
    /// An index into `targets`, of one that has a service.
    pub hosting: Option<usize>,
    /// `None` is `all`.
    pub count: Option<usize>,
    pub random: bool,
    pub seed: Option<u64>,
}
