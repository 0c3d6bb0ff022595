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

/// One thing that a target is judged on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Objective {
    NoFailedRequest,
    MaxGap,
    MinAvailability,
    MaxP99,
    EndpointsRestored,
    MaxConvergence,
    /// `objectives.bystanders.max_down`.
    MaxDown,
    MaxTimeToAlert,
    /// Of a later version.
    #[serde(other)]
    Unknown,
}

impl Objective {
    pub fn name(self) -> &'static str {
        match self {
            Self::NoFailedRequest => "no_failed_request",
            Self::MaxGap => "max_gap",
            Self::MinAvailability => "min_availability",
            Self::MaxP99 => "max_p99",
            Self::EndpointsRestored => "endpoints_restored",
            Self::MaxConvergence => "max_convergence",
            Self::MaxDown => "max_down",
            Self::MaxTimeToAlert => "max_time_to_alert",
            Self::Unknown => "unknown",
        }
    }

    /// Whether it is about the endpoints' recovery, and not about requests.
    pub fn is_about_endpoints(self) -> bool {
        matches!(self, Self::EndpointsRestored | Self::MaxConvergence)
    }
}

/// The bound that a playbook sets on an [`Objective`].
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Limit {
    /// The objective has nothing to set.
    Fixed,
    /// At most this long.
    Time(Duration),
    /// At least this fraction of one.
    Share(f64),
}
