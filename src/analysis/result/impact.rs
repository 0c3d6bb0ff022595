//! The part of a result that says who was harmed, why, and what would mend it.

use serde::{Deserialize, Serialize};

use crate::model::Role;

/// What a run did to one target or workload.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Impact {
    /// `Deployment shop/checkout`. A target with no one workload is `Service shop/checkout` or `Target NAME`.
    pub object: String,
    /// What stands at the top of its chain of owners.
    pub owner: Option<String>,
    pub role: Option<Role>,
    pub services: Vec<String>,
    /// The target's name; `None` for a bystander.
    pub target: Option<String>,
    pub state: ImpactState,
    /// By requests, the length of its gaps; otherwise the time with no ready pod.
    pub down_s: f64,
    /// The part of `down_s` that was in partial gaps.
    pub partly_down_s: f64,
    /// One of its gaps is known to be shorter than users would have had.
    #[serde(default)]
    pub at_least: bool,
    /// Where it lost pods.
    pub nodes: Vec<String>,
    /// `None` if it could not be seen.
    pub recovered: Option<bool>,
    /// Nothing will bring it back: it is a Job that failed, or a pod with no controller.
    pub gone_for_good: bool,
    pub measured_by: MeasuredBy,
    /// False if someone else's change harmed it, or it was failing before any fault.
    pub by_fault: bool,
    /// Both in a few words.
    pub cause: Option<String>,
    pub fix: Option<String>,
    /// Why it is not back, in the cluster's words.
    pub obstacles: Vec<String>,
    /// For the chart, rebuilt from the journal.
    #[serde(skip)]
    pub lane: Lane,
}

/// How badly something was hit, the worst first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ImpactState {
    /// Gone for good, or still down at the end.
    Lost,
    Down,
    Degraded,
    NotTested,
    Unharmed,
}

/// What a figure of harm comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MeasuredBy {
    Requests,
    Endpoints,
    Pods,
}

/// The start and the end, in seconds, of each time that something was down, degraded or not measured.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Lane {
    pub down: Vec<(f64, f64)>,
    pub degraded: Vec<(f64, f64)>,
    pub unmeasured: Vec<(f64, f64)>,
}

impl Impact {
    pub fn is_harmed(&self) -> bool {
        self.state <= ImpactState::Degraded
    }

    /// Whether the run leaves it worse than it found it.
    pub fn is_lasting(&self) -> bool {
        self.by_fault && self.recovered == Some(false)
    }
}

/// The one change that a workload needs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Fix {
    pub object: String,
    /// In a few words.
    pub summary: String,
    /// The same, change by change.
    #[serde(default)]
    pub parts: Vec<String>,
    /// What implicates it and what to do, in whole sentences.
    pub advice: String,
    /// Its part of `fixes.yaml`; `None` where a patch could do harm, or none would help.
    pub yaml: Option<String>,
    /// It covers all that the workload lacks of replicas, spread, budget, preStop and probe.
    pub is_whole: bool,
    /// The workload's PodDisruptionBudget, if it changes that too.
    pub budget: Option<String>,
}

impl Fix {
    pub fn is_about(&self, object: &str) -> bool {
        self.object == object || self.budget.as_deref() == Some(object)
    }
}

/// What the evidence says made a gap.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct GapCause {
    /// All of `objects`, joined by commas.
    pub object: String,
    /// Several if they did it together, or the evidence cannot tell them apart.
    pub objects: Vec<String>,
    /// That of the first.
    pub rule: String,
    pub message: String,
    pub evidence: Vec<String>,
    /// False if none of them was harmed by a fault of the run's.
    pub by_fault: bool,
}

impl GapCause {
    /// The rule of a cause that only its timing speaks for.
    pub const COINCIDED: &str = "coincided";
}
