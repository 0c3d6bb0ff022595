//! What happened in a run, in order.

use super::LoggedChange;
use super::outside::OutsideChange;
use crate::journal::AlertState;
use crate::model::{StepKind, StepOutcome, Time};

/// The happenings of a run, each with its time.
#[derive(Debug, Clone, Default)]
pub struct Timeline {
    /// In order of time.
    pub happenings: Vec<(Time, Happening)>,
    /// How many came before those.
    pub forgotten: usize,
}

impl Timeline {
    /// Puts a happening after all that are no later.
    pub fn add(&mut self, at: Time, happening: Happening) {
        self.happenings.insert(self.happenings.partition_point(|(known, _)| *known <= at), (at, happening));
    }

    pub(super) fn forget_before(&mut self, at: Time) {
        self.forgotten += self.happenings.drain(..self.happenings.partition_point(|(known, _)| *known < at)).count();
    }
}

/// One thing that is worth a line of the timeline. Targets, pods and nodes are given by name.
#[derive(Debug, Clone)]
pub enum Happening {
    EndpointFlipped {
        target: String,
        pod: String,
        ready: bool,
    },
    WatchLost {
        target: String,
    },
    WatchResumed {
        target: String,
    },
    PodReached {
        stage: PodStage,
        pod: String,
        node: Option<String>,
    },
    PodHeldUp {
        pod: String,
        trouble: String,
    },
    PodGone {
        pod: String,
    },
    Node {
        node: String,
        change: NodeChange,
    },
    Probe {
        node: String,
        change: ProbeChange,
    },
    /// Someone else changed a target's workload.
    Outside(Box<OutsideChange>),
    Alert {
        name: String,
        state: AlertState,
    },
    AlertsInSight {
        seen: bool,
    },
    RoundBegan {
        round: u32,
        rounds: u32,
    },
    /// Steps are numbered from 1, over all rounds.
    StepBegan {
        number: usize,
        kind: StepKind,
        nodes: Vec<String>,
        subject: String,
    },
    StepEnded {
        number: usize,
        outcome: StepOutcome,
    },
    /// A step that takes its nodes in turn has come to these.
    TurnBegan {
        kind: StepKind,
        nodes: Vec<String>,
    },
    /// A watch has found that a fault began here.
    FaultSighted {
        kind: StepKind,
        nodes: Vec<String>,
        subject: String,
    },
    FaultBlocked {
        detail: String,
    },
    EvictionBlocked {
        pod: String,
        budget: String,
    },
    Reclaimed {
        pod: String,
    },
    PacketsDropped {
        node: String,
        packets: u64,
    },
    Evicted {
        pod: String,
    },
    CommandEnded {
        command: Vec<String>,
        undo: bool,
        status: String,
    },
    UndoBegan(Box<LoggedChange>),
    UndoEnded(Box<LoggedChange>),
    Waiting {
        what: String,
    },
    RecoveryTimedOut,
    Stopping {
        detail: String,
    },
    Note {
        text: String,
    },
}

/// A stage of a pod's life that the timeline tells of.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum PodStage {
    Scheduled,
    Terminating,
    Stopped,
}

/// What became of a node.
#[derive(Debug, Clone, Copy)]
pub enum NodeChange {
    Cordoned,
    Uncordoned,
    Ready,
    NotReady,
    Tainted,
    Untainted,
    Gone,
}

/// What became of a probe.
#[derive(Debug, Clone)]
pub enum ProbeChange {
    Silent,
    Heard,
    GaveWay,
    Moved { to: String },
}
