//! What a gap can be laid to.

use std::time::Duration;

use crate::model::{Link, Time};

/// A workload or a node that made a gap, alone or with others.
#[derive(Debug, Clone)]
pub struct Suspect {
    pub object: String,
    pub service: String,
    /// `None` if only its timing speaks against it.
    pub link: Option<Link>,
    pub failure: Failure,
    /// When that began and ended. Its last pod may have answered until `served_until` all the same.
    pub from: Time,
    pub served_until: Time,
    pub to: Time,
    /// False if someone else harmed it.
    pub by_fault: bool,
    /// An earlier fault had put some of its pods where this one took them.
    pub was_moved: bool,
}

/// How a workload failed its clients. `taken` of its `ready` pods were on the fault's `nodes`.
#[derive(Debug, Clone)]
pub enum Failure {
    NoReadyPod {
        taken: usize,
        ready: usize,
        nodes: Vec<String>,
    },
    /// It had none since the replacement of a pod of `by` took their room.
    Preempted {
        by: String,
        node: String,
    },
    DeadNode {
        taken: usize,
        ready: usize,
        nodes: Vec<String>,
        /// The clients kept their connections to its pods after those were withdrawn.
        pinned: bool,
        /// The node ran on, with no network.
        is_cut_off: bool,
    },
    /// Requests went on reaching a pod for `reach` after it was told to stop, and failed for the last `failing` of that.
    StoppedEarly {
        pod: String,
        reach: Duration,
        failing: Duration,
    },
    /// As `StoppedEarly`, but the pod did answer, and was asked only whether it is ready. Saying no may be all that it did.
    SaidUnready {
        pod: String,
    },
    /// Its pods were all new, and clients that balance over its headless Service had not looked them up.
    StaleAddresses,
    /// Its Service sends requests to pods that are not ready.
    RoutedUnready {
        pod: String,
    },
    /// Its Service keeps each client to the pods on its own node, and these nodes were left with none.
    NoLocalPod {
        nodes: Vec<String>,
    },
    /// It is a node, which sent requests to withdrawn pods after the others had stopped.
    RoutedLate {
        /// It had not stopped when it was last seen.
        for_good: bool,
    },
    /// It is a node, whose own clients alone failed just after its isolation had ended.
    Rejoined,
    /// A new pod with no readiness probe counted as ready at once.
    NotListening {
        pod: String,
    },
}

impl Suspect {
    pub fn is_node(&self) -> bool {
        matches!(self.failure, Failure::RoutedLate { .. } | Failure::Rejoined)
    }

    /// Whether no request that needs the workload could succeed meanwhile.
    pub fn is_total(&self) -> bool {
        match self.failure {
            Failure::NoReadyPod { .. } | Failure::Preempted { .. } | Failure::StaleAddresses => true,
            Failure::DeadNode { taken, ready, .. } => taken >= ready,
            Failure::StoppedEarly { .. }
            | Failure::SaidUnready { .. }
            | Failure::RoutedUnready { .. }
            | Failure::NoLocalPod { .. }
            | Failure::RoutedLate { .. }
            | Failure::Rejoined
            | Failure::NotListening { .. } => false,
        }
    }
}

/// Whether a gap's suspects are rivals, of which any one would do. A pod's stop is no sign of trouble in itself, as an
/// outage is.
pub fn are_rivals(suspects: &[Suspect]) -> bool {
    suspects.len() > 1 && suspects.iter().all(|suspect| matches!(suspect.failure, Failure::StoppedEarly { .. }))
}

/// Whether a gap may be no more than a stopping pod's saying that it is not ready.
pub fn may_be_on_purpose(suspects: &[Suspect]) -> bool {
    matches!(suspects, [Suspect { failure: Failure::SaidUnready { .. }, .. }])
}
