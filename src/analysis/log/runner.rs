//! What the runner did: its steps, faults, changes and waits.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::cluster::PodLog;
use super::endpoints_before::EndpointsBefore;
use super::timeline::{Happening, Timeline};
use crate::analysis::result::StepResult;
use crate::journal::{CommandRun, FaultStart, Record};
use crate::model::{Change, Finding, StepOutcome, Stop, Time, Uncovered, Verdict, WorkloadLoss};

/// The runner's own records, folded. Every list is in order of time.
#[derive(Clone, Default)]
pub struct RunnerLog {
    /// From 1.
    pub round: u32,
    pub steps: Vec<StepResult>,
    pub faults: Vec<FaultLog>,
    /// By id, which is the order in which they were made.
    pub changes: BTreeMap<usize, LoggedChange>,
    pub commands: Vec<CommandRun>,
    pub waiting: Option<RunnerWait>,
    /// When each undo began.
    pub undos: Vec<Time>,
    /// When a stop, or an early undo, cut the recoveries short.
    pub early_ends: Vec<Time>,
    /// When a wait for recovery ran out.
    pub timeouts: Vec<Time>,
    pub stopped: Option<Stop>,
    /// By target: the latest reason why no drain would test it at its worst.
    pub uncovered: BTreeMap<usize, Uncovered>,
    /// The verdict in the journal's last record.
    pub recorded: Option<Verdict>,
    /// How many entries that record says came before it.
    pub recorded_entries: Option<u64>,
    /// The audit's latest findings.
    pub findings: Vec<Finding>,
    pub not_checked: BTreeSet<String>,
}

/// One fault that has begun.
#[derive(Clone)]
pub struct FaultLog {
    pub at: Time,
    pub round: u32,
    /// An index into the steps.
    pub step: usize,
    pub start: FaultStart,
    pub applied: Option<Time>,
    /// One for each target; `None` if its endpoints are not watched.
    pub endpoints_before: Vec<Option<Arc<EndpointsBefore>>>,
    pub waits: Vec<EvictionWait>,
    /// How many evictions the API accepted.
    pub evictions: usize,
    /// The seconds that each pod got to stop, by its UID, if the fault is a reclaim.
    pub reclaimed: BTreeMap<String, u64>,
    /// The packets for pods that its nodes' kernels dropped, if it is a partition.
    pub dropped_packets: u64,
    /// Pods came back to a drained node while it was being drained.
    pub pods_returned: bool,
    /// When its evictions were given up on.
    pub blocked: Option<Time>,
    /// Set if it is someone else's, which a watch saw.
    pub sighting: Option<Sighting>,
}

/// What a watch knows of a fault beyond what a drill does.
#[derive(Clone)]
pub struct Sighting {
    /// When the cluster had got over it, or the wait for that ran out.
    pub until: Time,
    /// When a lost node was Ready again.
    pub node_back: Option<Time>,
    /// The workload that is rolled out, and the targets that it is behind.
    pub rollout: Option<(String, Vec<usize>)>,
}

impl FaultLog {
    /// What it is aimed at of a workload, where its start recorded that.
    pub fn loss_of_workload(&self, object: &str) -> Option<&WorkloadLoss> {
        self.start.workloads.as_ref()?.iter().find(|loss| loss.object == object)
    }

    /// Whether it is aimed at a pod.
    pub fn takes(&self, pod: &PodLog) -> bool {
        pod.is_there_at(self.at) && self.start.takes(&pod.state.uid, pod.state.node.as_ref())
    }

    /// Whether it had begun at this moment and, if it has an end of its own, had not come to that.
    pub fn is_in_force_at(&self, at: Time) -> bool {
        self.at <= at && self.sighting.as_ref().is_none_or(|sighting| at <= sighting.until)
    }

    pub fn new(
        at: Time,
        round: u32,
        step: usize,
        start: FaultStart,
        endpoints_before: Vec<Option<Arc<EndpointsBefore>>>,
    ) -> Self {
        Self {
            at,
            round,
            step,
            start,
            applied: None,
            endpoints_before,
            waits: Vec::new(),
            evictions: 0,
            reclaimed: BTreeMap::new(),
            dropped_packets: 0,
            pods_returned: false,
            blocked: None,
            sighting: None,
        }
    }
}

/// One pod's wait for a disruption budget.
#[derive(Clone)]
pub struct EvictionWait {
    pub budget: String,
    pub pod: String,
    pub uid: String,
    pub from: Time,
    pub to: Option<Time>,
}

/// A wait that the runner has announced.
#[derive(Clone)]
pub struct RunnerWait {
    pub what: String,
    pub since: Time,
    pub limit: Duration,
}

/// A change to the cluster, and how its undoing went.
#[derive(Debug, Clone)]
pub struct LoggedChange {
    /// `None` if it is of a kind that this version does not know.
    pub change: Option<Change>,
    /// The step that made it, as an index into the steps.
    pub step: Option<usize>,
    pub undone: bool,
    pub detail: Option<String>,
    /// The command that finishes a failed undo, if the runner gave one.
    pub by_hand: Option<String>,
}

impl LoggedChange {
    /// Whether it is still owed to the cluster.
    pub fn is_outstanding(&self) -> bool {
        !self.undone && self.change.as_ref().is_none_or(Change::is_reversible)
    }
}

impl RunnerLog {
    /// Takes in a record that concerns the runner alone, and ignores any other.
    pub(super) fn add(&mut self, at: Time, record: &Record, timeline: &mut Timeline) {
        match record {
            Record::StepBegan { kind, nodes, detail, .. } => {
                self.waiting = None;
                self.steps.push(StepResult {
                    kind: *kind,
                    round: self.round,
                    nodes: nodes.clone(),
                    subject: detail.clone(),
                    start_s: at.seconds(),
                    end_s: at.seconds(),
                    outcome: StepOutcome::Unknown,
                    detail: None,
                });
                let number = self.steps.len();
                timeline.add(
                    at,
                    Happening::StepBegan { number, kind: *kind, nodes: nodes.clone(), subject: detail.clone() },
                );
            }
            Record::StepEnded { outcome, detail, .. } => {
                self.waiting = None;
                let Some(step) = self.steps.last_mut() else { return };
                step.end_s = at.seconds();
                step.outcome = *outcome;
                step.detail.clone_from(detail);
                self.end_waits(at, |_| true);
                let is_cut_off = |fault: &&mut FaultLog| fault.step + 1 == self.steps.len() && fault.applied.is_none();
                if let Some(fault) =
                    self.faults.last_mut().filter(is_cut_off).filter(|_| *outcome == StepOutcome::Blocked)
                {
                    fault.blocked.get_or_insert(at);
                }
                timeline.add(at, Happening::StepEnded { number: self.steps.len(), outcome: *outcome });
            }
            Record::FaultBlocked { detail } => {
                self.end_waits(at, |_| true);
                if let Some(fault) = self.faults.last_mut() {
                    fault.blocked = Some(at);
                }
                timeline.add(at, Happening::FaultBlocked { detail: detail.clone() });
            }
            Record::Uncovered { target, why } => _ = self.uncovered.insert(*target, why.clone()),
            Record::FaultApplied => {
                if let Some(fault) = self.faults.last_mut() {
                    fault.applied = Some(at);
                }
            }
            Record::Blocked { pod, uid, budget, .. } => {
                let Some(fault) = self.faults.last_mut() else { return };
                fault.waits.push(EvictionWait {
                    budget: budget.clone(),
                    pod: pod.clone(),
                    uid: uid.clone(),
                    from: at,
                    to: None,
                });
                timeline.add(at, Happening::EvictionBlocked { pod: pod.clone(), budget: budget.clone() });
            }
            Record::Evicted { pod, uid, .. } => {
                self.end_waits(at, |wait| wait.uid == *uid);
                if let Some(fault) = self.faults.last_mut() {
                    fault.evictions += 1;
                }
                timeline.add(at, Happening::Evicted { pod: pod.clone() });
            }
            Record::Reclaimed { pod, uid, grace_s } => {
                if let Some(fault) = self.faults.last_mut() {
                    fault.evictions += 1;
                    fault.reclaimed.insert(uid.clone(), *grace_s);
                }
                timeline.add(at, Happening::Reclaimed { pod: pod.clone() });
            }
            Record::PacketsDropped { node, packets } => {
                if let Some(fault) = self.faults.last_mut() {
                    fault.dropped_packets = fault.dropped_packets.saturating_add(*packets);
                }
                timeline.add(at, Happening::PacketsDropped { node: node.clone(), packets: *packets });
            }
            Record::PodsReturned => {
                if let Some(fault) = self.faults.last_mut() {
                    fault.pods_returned = true;
                }
            }
            Record::Command(run) => {
                self.commands.push(run.clone());
                let (command, status) = (run.command.clone(), run.status.clone());
                timeline.add(at, Happening::CommandEnded { command, undo: run.undo, status });
            }
            Record::Changing { id, change, .. } => self.add_change(*id, Some(change.clone())),
            Record::UnknownChange { id, .. } => self.add_change(*id, None),
            Record::Undoing { id, early, .. } => {
                self.waiting = None;
                self.undos.push(at);
                if *early {
                    self.early_ends.push(at);
                }
                if let Some(change) = self.changes.get(id) {
                    timeline.add(at, Happening::UndoBegan(Box::new(change.clone())));
                }
            }
            Record::Undone { id, ok, detail, by_hand, .. } => {
                let Some(change) = self.changes.get_mut(id) else { return };
                change.undone = *ok;
                change.detail.clone_from(detail);
                if by_hand.is_some() {
                    change.by_hand.clone_from(by_hand);
                }
                timeline.add(at, Happening::UndoEnded(Box::new(change.clone())));
            }
            Record::Waiting { what, limit, .. } => {
                self.waiting = Some(RunnerWait { what: what.clone(), since: at, limit: *limit });
                timeline.add(at, Happening::Waiting { what: what.clone() });
            }
            Record::RecoveryTimedOut => {
                self.timeouts.push(at);
                timeline.add(at, Happening::RecoveryTimedOut);
            }
            Record::Stopped(stop) => {
                self.waiting = None;
                if self.stopped.is_none() {
                    self.early_ends.push(at);
                    self.stopped = Some(stop.clone());
                    timeline.add(at, Happening::Stopping { detail: stop.detail.clone() });
                }
            }
            Record::Findings { findings, not_checked, .. } => {
                for finding in findings {
                    self.findings.retain(|known| (&known.rule, &known.object) != (&finding.rule, &finding.object));
                }
                self.findings.extend_from_slice(findings);
                self.not_checked.extend(not_checked.iter().cloned());
            }
            Record::Note { text, .. } => timeline.add(at, Happening::Note { text: text.clone() }),
            Record::End { verdict, entries } => (self.recorded, self.recorded_entries) = (Some(*verdict), *entries),
            _ => {}
        }
    }

    fn add_change(&mut self, id: usize, change: Option<Change>) {
        let step = self.steps.last().filter(|step| step.outcome == StepOutcome::Unknown).map(|_| self.steps.len() - 1);
        self.changes.insert(id, LoggedChange { change, step, undone: false, detail: None, by_hand: None });
    }

    /// Ends the chosen waits of the latest fault, unless they have ended already.
    fn end_waits(&mut self, at: Time, is_chosen: impl Fn(&EvictionWait) -> bool) {
        let Some(fault) = self.faults.last_mut() else { return };
        for wait in fault.waits.iter_mut().filter(|wait| wait.to.is_none() && is_chosen(wait)) {
            wait.to = Some(at);
        }
    }
}
