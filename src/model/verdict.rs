//! How a run ended.

use serde::{Deserialize, Serialize};

/// Why a run ended before its last step had settled.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Stop {
    pub cause: StopCause,
    pub detail: String,
}

/// The kind of a [`Stop`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StopCause {
    Signal,
    /// `gameday abort`.
    Requested,
    Gap,
    ErrorRate,
    /// Nothing of a target has been measured for too long.
    Blind,
    /// Nodes that the run did not take were lost, beyond `safety.max_nodes`.
    NodesLost,
    MaxDuration,
    Check,
    /// `abort.alerts` matched a firing alert, or Prometheus did not answer.
    Alert,
    /// Something else has taken out the fix that the drill was to test.
    FixReverted,
    WindowClosed,
    LeaseLost,
    JournalFailed,
    /// A step failed or stayed blocked.
    Step,
    NotRecovered,
    /// Refused before any change, such as for an unhealthy baseline.
    Refused,
    /// Of a later version.
    #[serde(other)]
    Unknown,
}

/// The judgement on a run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Pass,
    Fail,
    Aborted,
    Inconclusive,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Fail => "fail",
            Self::Aborted => "aborted",
            Self::Inconclusive => "inconclusive",
        }
    }
}
