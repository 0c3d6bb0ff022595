//! The reasons not to take a comparison's figures at face value.

use std::time::Duration;

use super::{ComparisonVerdict, Exposure, IncomparableValue};
use crate::analysis::result::FaultResult;
use crate::journal::migration::Stored;
use crate::journal::{Expectation, Route, UrlDigest};
use crate::model::{Connections, ProtocolKind, Verdict};

/// Something that a reader of a comparison must know. Where there are two values, the first run's comes first.
#[derive(Debug, Clone)]
pub enum Caveat {
    Incomplete(Side),
    Stopped {
        side: Side,
        detail: String,
    },
    /// `doubt` is the run's first, as its result gives it.
    InDoubt {
        side: Side,
        doubt: String,
    },
    /// The run neither passed nor failed.
    Unjudged {
        side: Side,
        verdict: Verdict,
    },
    TargetsDiffer([Vec<String>; 2]),
    ProbingDiffers {
        target: String,
        settings: Box<[ProbeSetting; 2]>,
    },
    /// Those of the first round.
    FaultsDiffer([Vec<FaultResult>; 2]),
    RoundsDiffer([usize; 2]),
    GapCutOff {
        target: String,
    },
    ExposureDiffers {
        exposure: Box<Exposure>,
        flaw: ExposureFlaw,
    },
    /// Only a declared change explains better figures, and the faults took this many pods of a Service that is no target.
    OtherServiceSpared {
        service: String,
        taken: [usize; 2],
    },
    /// The same, where only the number of other pods is known.
    OtherPodsDiffer([usize; 2]),
    /// In the second run, this many more of a Service's pods on a path were beyond its workloads' replicas.
    ExtraPods {
        service: String,
        pods: usize,
    },
    /// One of the run's gaps may be the work of someone else's change.
    Interfered(Side),
    /// The figures are better, and nothing is known to have changed.
    NoKnownCause,
    /// Something changed, but nothing that could make this target's figures better. Its gaps were laid to `blamed`.
    ChangeCannotAccount {
        target: String,
        blamed: Vec<String>,
    },
    ClustersDiffer,
    KubernetesDiffers([String; 2]),
    ObjectivesDiffer,
    FailedBeforeFault {
        side: Side,
        target: String,
    },
    /// A variable held a URL, and nothing shows whether the other run's was the same.
    UrlsNotComparable {
        target: String,
    },
    /// The change is to gameday's own client, which stands for the real ones.
    ClientChanged {
        target: String,
    },
    ValuesNotComparable(Vec<IncomparableValue>),
}

/// One of the two runs.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Side {
    Before,
    After,
}

/// One thing about how a target was probed that must be the same in both runs.
#[derive(Debug, Clone, PartialEq)]
pub enum ProbeSetting {
    Protocol(ProtocolKind),
    RoundRobin(bool),
    Backoff(Duration),
    Rate(f64),
    /// How many probes shared that.
    Places(usize),
    Service(Option<String>),
    /// `address` is the whole URL where the playbook gave one, and otherwise the path.
    Request {
        method: String,
        route: Route,
        address: String,
        /// Set if `address` is only the name of a variable.
        digest: Option<UrlDigest>,
    },
    Connections(Connections),
    Timeout {
        seconds: f64,
    },
    /// `words` are for the reader alone.
    Success {
        expectation: Stored<Expectation>,
        words: String,
    },
    GapMerge {
        seconds: f64,
    },
}

impl ProbeSetting {
    pub(super) fn agrees_with(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Success { expectation: one, .. }, Self::Success { expectation: other, .. }) => {
                one.agrees_with(other)
            }
            (
                Self::Request { method, route, digest, .. },
                Self::Request { method: theirs, route: their_route, digest: their_digest, .. },
            ) if digest.is_some() || their_digest.is_some() => {
                (method, route) == (theirs, their_route) && (digest == their_digest || self.hides_url_from(other))
            }
            _ => self == other,
        }
    }

    /// Whether these are two requests whose URLs can be called neither the same nor different.
    pub(super) fn hides_url_from(&self, other: &Self) -> bool {
        let (Self::Request { digest: one, .. }, Self::Request { digest: other, .. }) = (self, other) else {
            return false;
        };
        one.as_ref().map(|digest| &digest.key) != other.as_ref().map(|digest| &digest.key)
    }
}

/// Why a difference in exposure is not the work of a fix.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ExposureFlaw {
    /// The target has no Service, so neither placement nor configuration is known.
    Unwatched,
    /// The fault names its pods, and more replicas do not account for their share.
    NamedPods,
    SameConfiguration,
    UnrelatedChange,
    /// A spread rule was set, but it does nothing.
    IdleRule,
    SparedFullestNode,
}

/// A caveat that can overturn what the figures say.
pub(super) struct Objection {
    /// The one verdict that it cannot have caused, if there is one.
    spares: Option<ComparisonVerdict>,
    pub caveat: Caveat,
}

impl Objection {
    /// One that spoils any verdict.
    pub fn fatal(caveat: Caveat) -> Self {
        Self { spares: None, caveat }
    }

    /// One that makes a run look better than it is, so that it can still be found the worse of the two.
    pub fn flattering(side: Side, caveat: Caveat) -> Self {
        Self {
            spares: Some(if side == Side::After { ComparisonVerdict::Worse } else { ComparisonVerdict::Better }),
            caveat,
        }
    }

    pub fn spoils(&self, outcome: ComparisonVerdict) -> bool {
        self.spares != Some(outcome)
    }
}
