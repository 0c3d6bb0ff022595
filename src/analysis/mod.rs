//! Turns a journal into figures and a verdict. It makes no network call and reads no clock.
//!
//! `intake` folds entries into an [`Analysis`]; `live` answers a run in progress from it, and
//! `conclusion` draws the result.

mod backends;
mod breakdown;
mod causes;
pub mod compare;
mod conclusion;
mod convergence;
mod endpoints;
pub mod history;
mod intake;
mod live;
mod lives;
mod objectives;
mod obstacles;
pub mod replay;
pub mod result;
#[cfg(test)]
mod tests;
mod timeline;
pub mod traffic;

use std::collections::{BTreeMap, BTreeSet};

use self::endpoints::EndpointLog;
pub use self::live::{Glance, Waiting};
use self::lives::{Nodes, Pods};
use self::result::{ChangeResult, Placement, StepResult};
use self::timeline::Timeline;
use self::traffic::Traffic;
use crate::journal::{ClusterEvent, CommandRun, FaultStart, Header, TargetInfo};
use crate::model::{Change, Finding, Stop, Time, Verdict};

pub struct Analysis {
    header: Header,
    /// The time of the latest entry.
    now: Time,
    targets: Vec<Target>,
    control: Option<Traffic>,
    pods: Pods,
    nodes: Nodes,
    /// Those about anything but a watched pod.
    warnings: Vec<(Time, ClusterEvent)>,

    round: u32,
    steps: Vec<StepResult>,
    faults: Vec<Fault>,
    changes: BTreeMap<usize, Made>,
    unknown_changes: BTreeSet<usize>,
    commands: Vec<CommandRun>,
    waiting: Option<Waiting>,
    /// When each undo began.
    undos: Vec<Time>,
    /// When a stop, or an early undo, cut the recoveries short.
    early_ends: Vec<Time>,
    /// When a wait for recovery ran out.
    timeouts: Vec<Time>,
    stopped: Option<Stop>,
    recorded: Option<Verdict>,

    findings: Vec<Finding>,
    not_checked: BTreeSet<String>,
    timeline: Timeline,
    damaged_lines: usize,
}

struct Target {
    info: TargetInfo,
    traffic: Traffic,
    endpoints: EndpointLog,
    /// The ready endpoints before the round's first fault, or what a `scale` has asked for since.
    wanted: Option<usize>,
}

struct Fault {
    at: Time,
    round: u32,
    start: FaultStart,
    applied: Option<Time>,
    /// One for each target; `None` if its endpoints are not watched.
    exposures: Vec<Option<Exposure>>,
    waits: Vec<Wait>,
}

/// Where a target stood when a fault began.
struct Exposure {
    wanted: usize,
    /// This fault is the `scale` that set `wanted`.
    scaled: bool,
    ready_before: usize,
    affected: BTreeSet<String>,
    placement: Placement,
}

/// One pod's wait for a budget.
struct Wait {
    budget: String,
    pod: String,
    uid: String,
    from: Time,
    to: Option<Time>,
}

impl Wait {
    fn end(&mut self, at: Time) {
        self.to = self.to.or(Some(at));
    }
}

struct Made {
    change: Change,
    result: ChangeResult,
}

impl Analysis {
    pub fn new(header: Header) -> Self {
        let target = |info: &TargetInfo| Target {
            info: info.clone(),
            traffic: Traffic::new(info.pace),
            endpoints: EndpointLog::default(),
            wanted: None,
        };
        Self {
            now: Time::ZERO,
            targets: header.targets.iter().map(target).collect(),
            control: header.control.map(Traffic::new),
            header,
            pods: Pods::new(),
            nodes: Nodes::new(),
            warnings: Vec::new(),
            round: 1,
            steps: Vec::new(),
            faults: Vec::new(),
            changes: BTreeMap::new(),
            unknown_changes: BTreeSet::new(),
            commands: Vec::new(),
            waiting: None,
            undos: Vec::new(),
            early_ends: Vec::new(),
            timeouts: Vec::new(),
            stopped: None,
            recorded: None,
            findings: Vec::new(),
            not_checked: BTreeSet::new(),
            timeline: Timeline::default(),
            damaged_lines: 0,
        }
    }

    pub fn header(&self) -> &Header {
        &self.header
    }

    pub fn note_damaged_line(&mut self) {
        self.damaged_lines += 1;
    }

    /// The changes that can be undone and have not been, with their ids, in the order they were made.
    pub fn outstanding(&self) -> impl DoubleEndedIterator<Item = (usize, &Change)> {
        let open = self.changes.iter().filter(|(_, made)| !made.result.undone);
        open.map(|(&id, made)| (id, &made.change)).filter(|(_, change)| !matches!(change, Change::DeleteNode { .. }))
    }

    /// How many changes of a kind that this version does not know have not been undone.
    pub fn unknown_changes(&self) -> usize {
        self.unknown_changes.len()
    }

    /// Failures count against a fault until the next one begins, so those of the restore count too.
    fn span_end(&self, fault: usize) -> Time {
        self.faults.get(fault + 1).map_or(self.now, |next| next.at)
    }

    /// Any undo may help a recovery along, whichever fault it belongs to.
    fn undone_at(&self, fault: usize) -> Option<Time> {
        first_from(&self.undos, self.faults[fault].at)
    }
}

fn first_from(times: &[Time], from: Time) -> Option<Time> {
    times.iter().copied().find(|&at| at >= from)
}

/// In seconds.
fn between(from: Time, to: Time) -> f64 {
    (to - from).as_secs_f64()
}
