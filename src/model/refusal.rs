//! Why a drill may not run.

use serde::Serialize;

/// A guard's objection. The message names the key that overrides it, or the way out.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Refusal {
    pub guard: Guard,
    pub message: String,
}

impl Refusal {
    pub fn new(guard: Guard, message: impl Into<String>) -> Self {
        Self { guard, message: message.into() }
    }
}

/// The checks that can refuse a drill, under the names that `plan --json` gives them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Guard {
    Baseline,
    ClusterUid,
    Command,
    Context,
    ControlPlane,
    Delete,
    Descriptors,
    /// A pod that kubectl would not evict.
    Drain,
    Environment,
    Hpa,
    Isolate,
    Lease,
    MaxNodes,
    OwnNode,
    Permissions,
    Preempt,
    Probes,
    Selection,
    StaleMarks,
    Target,
    Window,
}
