//! Exit codes, and errors that know which one they lead to.

use std::fmt;

use crate::analysis::proof::{FixProof, Outcome};
use crate::analysis::result::RunResult;
use crate::k8s::client::{ApiError, ConnectError};
use crate::model::Verdict;
use crate::playbook::PlaybookError;
use crate::runs::PathError;

/// The process's exit code.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Pass = 0,
    Fail = 1,
    Usage = 2,
    Refused = 3,
    Aborted = 4,
    Inconclusive = 5,
    NotRestored = 6,
}

impl Exit {
    /// The exit code that stands for a run's result.
    pub fn of(result: &RunResult) -> Self {
        match result.verdict {
            _ if !result.restored => Self::NotRestored,
            _ if result.was_refused() => Self::Refused,
            Verdict::Pass => Self::Pass,
            Verdict::Fail => Self::Fail,
            Verdict::Aborted => Self::Aborted,
            Verdict::Inconclusive => Self::Inconclusive,
        }
    }

    /// The exit code that stands for a proof. Only a proved fix has that of a pass.
    pub fn of_proof(proof: &FixProof) -> Self {
        match proof.outcome {
            _ if !proof.is_restored() => Self::NotRestored,
            Outcome::Proved => Self::Pass,
            Outcome::StillFails | Outcome::Worse | Outcome::NoChange | Outcome::NotRolledOut { .. } => Self::Fail,
            Outcome::NoFirstFailure if proof.before.verdict == Verdict::Fail => Self::Aborted,
            Outcome::NoFirstFailure => Self::of(&proof.before),
            Outcome::Refused(_) => Self::Refused,
            Outcome::NotApplied(_) | Outcome::Stopped(_) | Outcome::NoSecondDrill(_) => Self::Aborted,
            Outcome::NothingToProve
            | Outcome::NoPatch
            | Outcome::Reverted(_)
            | Outcome::NotShown
            | Outcome::NotAlone(_) => Self::Inconclusive,
        }
    }
}

/// Why a command could not do its job. The message names the object, the cause and the way out.
#[derive(Debug)]
pub struct Failure {
    pub exit: Exit,
    pub message: String,
}

impl Failure {
    pub fn new(exit: Exit, message: impl fmt::Display) -> Self {
        // The alternate form prints an anyhow error's whole chain.
        Self { exit, message: format!("{message:#}") }
    }

    /// Bad usage or input.
    pub fn usage(message: impl fmt::Display) -> Self {
        Self::new(Exit::Usage, message)
    }

    /// Nothing was touched: a guard, a missing permission, or no cluster.
    pub fn refused(message: impl fmt::Display) -> Self {
        Self::new(Exit::Refused, message)
    }
}

impl From<PlaybookError> for Failure {
    fn from(error: PlaybookError) -> Self {
        Self::usage(error)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        if error.is_unanswered() {
            return Self::refused(format!("{error}; check the network and that `kubectl get nodes` works"));
        }
        Self::refused(error)
    }
}

impl From<ConnectError> for Failure {
    fn from(error: ConnectError) -> Self {
        Self::refused(error)
    }
}

impl From<PathError> for Failure {
    fn from(error: PathError) -> Self {
        Self::usage(error)
    }
}
