//! Steps after checking. What each one does is in `faults`.

use std::time::Duration;

use crate::k8s::objects::{Resource, Selector};
use crate::k8s::sim::eviction::DrainOptions;

/// One step of a playbook.
#[derive(Debug, Clone)]
pub enum Step {
    Cordon(Cordon),
    Uncordon(Uncordon),
    Drain(Drain),
    Evict(Evict),
    DeleteNode(DeleteNode),
    Kill(Kill),
    Isolate(Isolate),
    Preempt(Preempt),
    Scale(Scale),
    Exec(Exec),
    Wait(Wait),
}

/// The keys of a `cordon` step.
#[derive(Debug, Clone)]
pub struct Cordon {
    pub nodes: Selection,
}

/// The keys of an `uncordon` step.
#[derive(Debug, Clone)]
pub struct Uncordon {
    /// `None` is every node that this run has cordoned.
    pub nodes: Option<Selection>,
}

/// The keys of a `drain` step.
#[derive(Debug, Clone)]
pub struct Drain {
    pub nodes: Selection,
    pub parallel: bool,
    pub timeout: Duration,
    pub blocked_timeout: Option<Duration>,
    /// `on_trouble: continue`.
    pub continues: bool,
    pub options: DrainOptions,
}

/// The keys of an `evict` step.
#[derive(Debug, Clone)]
pub struct Evict {
    /// An index into `targets`, of one that has a service.
    pub target: usize,
    /// `None` is `all`.
    pub count: Option<usize>,
    pub timeout: Duration,
    pub options: DrainOptions,
}

/// The keys of a `delete_node` step.
#[derive(Debug, Clone)]
pub struct DeleteNode {
    pub nodes: Selection,
    pub parallel: bool,
}

/// The keys of a `kill` step. Its commands are argument lists, with no shell.
#[derive(Debug, Clone)]
pub struct Kill {
    pub nodes: Selection,
    pub parallel: bool,
    pub command: Vec<String>,
    pub undo: Vec<String>,
    /// For each of the two commands.
    pub timeout: Duration,
    /// How long after the undo the Node may take to be Ready.
    pub ready_timeout: Duration,
    /// When to undo it, recovered or not: a partition that heals.
    pub hold: Option<Duration>,
}

/// The keys of an `isolate` step.
#[derive(Debug, Clone)]
pub struct Isolate {
    pub nodes: Selection,
    pub parallel: bool,
    pub hold: Duration,
    /// Only `force` and `delete_emptydir_data`, for the pods whose toleration the hold outlasts.
    pub options: DrainOptions,
    /// That of its pods; `None` is the default one.
    pub namespace: Option<String>,
    /// How long after the hold the Node may take to be Ready.
    pub ready_timeout: Duration,
}

/// The keys of a `preempt` step.
#[derive(Debug, Clone)]
pub struct Preempt {
    pub nodes: Selection,
    pub parallel: bool,
    pub timeout: Duration,
    /// Its `grace_period` is the step's `grace`.
    pub options: DrainOptions,
}

/// The keys of a `scale` step.
#[derive(Debug, Clone)]
pub struct Scale {
    pub workload: WorkloadRef,
    pub replicas: u32,
    pub allow_hpa: bool,
}

/// The keys of an `exec` step. Its commands are argument lists, with no shell.
#[derive(Debug, Clone)]
pub struct Exec {
    pub command: Vec<String>,
    pub undo: Option<Vec<String>>,
    /// For each of the two commands.
    pub timeout: Duration,
}

/// The keys of a `wait` step.
#[derive(Debug, Clone)]
pub enum Wait {
    For(Duration),
    UntilRecovered { timeout: Duration },
}

/// The workload that a `scale` step names.
#[derive(Debug, Clone, PartialEq)]
pub struct WorkloadRef {
    /// Deployments or StatefulSets.
    pub resource: Resource,
    pub namespace: Option<String>,
    pub name: String,
}

/// The nodes that a step is for.
#[derive(Debug, Clone, PartialEq)]
pub enum Selection {
    Named(Vec<String>),
    Matching(Criteria),
}

/// What nodes must match, and how many of those are taken.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Criteria {
    /// An empty one is kept, for the guard to refuse.
    pub labels: Option<Selector>,
    pub zone: Option<String>,
    /// An index into `targets`, of one that has a service.
    pub hosting: Option<usize>,
    /// `None` is `all`.
    pub count: Option<usize>,
    pub random: bool,
    pub seed: Option<u64>,
    /// Only a drain or an isolation in turn has it, and then `hosting`, `count` and `random` are unset.
    pub covering: bool,
}

impl Selection {
    /// The criteria of the nodes to cover the targets with, if that is what it asks for.
    pub fn covering(&self) -> Option<&Criteria> {
        match self {
            Self::Matching(criteria) if criteria.covering => Some(criteria),
            Self::Matching(_) | Self::Named(_) => None,
        }
    }
}
