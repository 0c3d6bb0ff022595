//! What a playbook asks of its targets. Journals store these, so a field is never renamed.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The limits that a target must keep to in each fault's window.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Objectives {
    pub max_gap: Option<Duration>,
    /// A fraction of one.
    pub min_availability: Option<f64>,
    pub max_convergence: Option<Duration>,
    pub max_p99: Option<Duration>,
}

/// How long a drill waits for its targets to recover.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Recovery {
    pub settle: Duration,
    pub timeout: Duration,
    pub allow_assisted: bool,
}
