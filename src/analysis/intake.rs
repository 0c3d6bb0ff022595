//! Folds each journal entry into the analysis.

use std::time::Duration;

use super::lives::PodLife;
use super::result::{ChangeResult, StepResult};
use super::{Analysis, Exposure, Fault, Made, Wait, Waiting};
use crate::journal::{ClusterEvent, Entry, FaultStart, NodeState, PodState, Record};
use crate::model::{Change, StepOutcome, Time};
use crate::text;

impl Analysis {
    pub fn add(&mut self, entry: &Entry) {
        // Everything downstream relies on time never going back, which a damaged journal need not honour.
        let at = entry.t.max(self.now);
        self.now = at;
        match &entry.record {
            Record::Header(_) | Record::Unknown => {}
            Record::Requests(batch) => match self.targets.get_mut(batch.target) {
                Some(target) => target.traffic.add(batch),
                None => self.control.iter_mut().for_each(|control| control.add(batch)),
            },
            Record::Endpoints { target, changed, removed } => {
                let Some(target) = self.targets.get_mut(*target) else { return };
                for flip in target.endpoints.update(at, changed, removed) {
                    let change = if flip.ready { "ready" } else { "withdrawn" };
                    self.timeline.about(at, format!("Endpoint of {} {change}", target.info.name), &flip.name);
                }
            }
            Record::Desired { target, replicas } => {
                let Some(target) = self.targets.get_mut(*target) else { return };
                target.endpoints.set_desired(at, *replicas as usize);
            }
            Record::WatchLost { target, since } => {
                let Some(target) = self.targets.get_mut(*target) else { return };
                target.endpoints.lose_watch(*since);
                self.timeline.say(at, format!("Lost sight of the endpoints of {}", target.info.name));
            }
            Record::WatchResumed { target } => {
                let Some(target) = self.targets.get_mut(*target) else { return };
                target.endpoints.resume_watch(at);
                self.timeline.say(at, format!("Watching the endpoints of {} again", target.info.name));
            }
            Record::Pod(state) => self.see_pod(at, state),
            Record::PodGone { uid } => {
                let Some(pod) = self.pods.get_mut(uid).filter(|pod| pod.ended.is_none()) else { return };
                pod.ended = Some(at);
                self.timeline.about(at, "Pod stopped", &pod.state.name);
            }
            Record::Node(state) => self.see_node(at, state),
            Record::NodeGone { name } => {
                self.nodes.entry(name.clone()).or_default().state = None;
                self.timeline.say(at, format!("Node {name} is gone"));
            }
            Record::Heartbeat { node, age, .. } => {
                self.nodes.entry(node.clone()).or_default().heartbeats.push((at, *age))
            }
            Record::Event(event) => self.hear(at, event),
            _ => self.follow_runner(at, &entry.record),
        }
    }

    fn follow_runner(&mut self, at: Time, record: &Record) {
        if matches!(
            record,
            Record::StepBegan { .. } | Record::StepEnded { .. } | Record::Undoing { .. } | Record::Stopped(_)
        ) {
            self.waiting = None;
        }
        match record {
            Record::RoundBegan { round } => {
                self.round = *round;
                self.targets.iter_mut().for_each(|target| target.wanted = None);
                if self.header.setting.rounds > 1 {
                    self.timeline.say(at, format!("Round {round} of {} began", self.header.setting.rounds));
                }
            }
            Record::StepBegan { kind, nodes, detail, .. } => {
                let subject = if nodes.is_empty() { detail.clone() } else { text::some_of(nodes, 5) };
                self.timeline.say(at, format!("Step {} began: {} {subject}", self.steps.len() + 1, kind.name()));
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
            }
            Record::StepEnded { outcome, detail, .. } => self.end_step(at, *outcome, detail),
            Record::FaultBegan(start) => self.begin_fault(at, start),
            Record::FaultApplied => self.faults.last_mut().into_iter().for_each(|fault| fault.applied = Some(at)),
            Record::Blocked { pod, uid, budget } => {
                let Some(fault) = self.faults.last_mut() else { return };
                fault.waits.push(Wait {
                    budget: budget.clone(),
                    pod: pod.clone(),
                    uid: uid.clone(),
                    from: at,
                    to: None,
                });
                self.timeline.about(at, format!("Eviction waits for budget {budget}"), pod);
            }
            Record::Evicted { pod, uid } => {
                let Some(fault) = self.faults.last_mut() else { return };
                fault.waits.iter_mut().filter(|wait| wait.uid == *uid).for_each(|wait| wait.end(at));
                self.timeline.about(at, "Evicted", pod);
            }
            Record::Command(run) => {
                let role = if run.undo { "Undo" } else { "Command" };
                self.timeline.say(at, format!("{role} ended ({}): {}", run.status, text::shell(&run.command)));
                self.commands.push(run.clone());
            }
            Record::Changing { id, change } => self.note_change(*id, change),
            Record::UnknownChange { id, .. } => _ = self.unknown_changes.insert(*id),
            Record::Undone { id, ok: true, .. } if self.unknown_changes.remove(id) => {}
            Record::Undoing { id, early } => {
                self.undos.push(at);
                self.early_ends.extend(early.then_some(at));
                if let Some(made) = self.changes.get(id) {
                    self.timeline.say(at, format!("Undoing: {}", made.result.change));
                }
            }
            Record::Undone { id, ok, detail, by_hand } => {
                let Some(Made { result, .. }) = self.changes.get_mut(id) else { return };
                (result.undone, result.detail) = (*ok, detail.clone());
                if let Some(command) = by_hand {
                    result.undo_command.clone_from(command);
                }
                let outcome = if *ok { "Undone" } else { "NOT undone" };
                let why = detail.as_ref().map(|detail| format!(" ({detail})")).unwrap_or_default();
                self.timeline.say(at, format!("{outcome}: {}{why}", result.change));
            }
            Record::Waiting { what, limit } => {
                self.timeline.say(at, format!("Waiting for {what}"));
                self.waiting = Some(Waiting { what: what.clone(), since: at, limit: *limit });
            }
            Record::RecoveryTimedOut => {
                self.timeouts.push(at);
                self.timeline.say(at, "The wait for recovery ran out");
            }
            Record::Stopped(stop) if self.stopped.is_none() => {
                self.early_ends.push(at);
                self.timeline.say(at, format!("Stopping: {}", stop.detail));
                self.stopped = Some(stop.clone());
            }
            Record::Findings { findings, not_checked } => {
                for finding in findings {
                    self.findings.retain(|known| (&known.rule, &known.object) != (&finding.rule, &finding.object));
                }
                self.findings.extend_from_slice(findings);
                self.not_checked.extend(not_checked.iter().cloned());
            }
            Record::Note { text } => self.timeline.say(at, text),
            Record::End { verdict } => self.recorded = Some(*verdict),
            _ => {}
        }
    }

    fn end_step(&mut self, at: Time, outcome: StepOutcome, detail: &Option<String>) {
        let number = self.steps.len();
        let Some(step) = self.steps.last_mut() else { return };
        (step.end_s, step.outcome, step.detail) = (at.seconds(), outcome, detail.clone());
        let ending = match outcome {
            StepOutcome::Done => "is done",
            StepOutcome::Blocked => "stayed blocked",
            StepOutcome::Failed => "failed",
            StepOutcome::Aborted | StepOutcome::Unknown => "was cut short",
        };
        self.timeline.say(at, format!("Step {number} {ending}"));
        if let Some(fault) = self.faults.last_mut() {
            fault.waits.iter_mut().for_each(|wait| wait.end(at));
        }
    }

    fn begin_fault(&mut self, at: Time, start: &FaultStart) {
        let exposures = self.targets.iter_mut().enumerate().map(|(index, target)| {
            let ready_before = target.endpoints.ready_now()?;
            let scaled_to = start.wanted.iter().find(|(scaled, _)| *scaled == index).map(|&(_, to)| to as usize);
            let wanted = *target.wanted.insert(scaled_to.or(target.wanted).unwrap_or(ready_before));
            let affected = target.endpoints.ready_endpoints().filter(|endpoint| start.hits(endpoint));
            Some(Exposure {
                wanted,
                scaled: scaled_to.is_some(),
                ready_before,
                affected: affected.map(|endpoint| endpoint.id.clone()).collect(),
                placement: target.endpoints.placement(),
            })
        });
        let exposures = exposures.collect();
        if !start.nodes.is_empty() && self.steps.last().is_some_and(|step| step.nodes != start.nodes) {
            self.timeline.say(at, format!("Next in turn: {} {}", start.kind.name(), start.nodes.join(", ")));
        }
        let start = FaultStart { step: self.steps.len().saturating_sub(1), ..start.clone() };
        self.faults.push(Fault { at, round: self.round, start, applied: None, exposures, waits: Vec::new() });
    }

    fn note_change(&mut self, id: usize, change: &Change) {
        let context = match &self.header.setting {
            setting if setting.in_cluster => Vec::new(),
            setting => vec!["--context", &setting.context],
        };
        let undo_command = match change {
            Change::Cordon { .. } => text::shell(&[&["gameday", "restore"], &context[..]].concat()),
            Change::Kill { undo, .. } | Change::Exec { undo, .. } => text::shell(undo),
            Change::Scale { resource, namespace, name, from, .. } => {
                let (object, replicas) = (format!("{resource}/{name}"), format!("--replicas={from}"));
                text::shell(&[&["kubectl"], &context[..], &["-n", namespace, "scale", &object, &replicas]].concat())
            }
            Change::DeleteNode { .. } | Change::LeaseNote { .. } => String::new(),
        };
        let result = ChangeResult { change: change.describe(), undone: false, detail: None, undo_command };
        self.changes.insert(id, Made { change: change.clone(), result });
    }

    fn see_pod(&mut self, at: Time, state: &PodState) {
        let pod = self.pods.entry(state.uid.clone()).or_insert_with(|| PodLife::new(at));
        let before = (pod.scheduled, pod.terminating, pod.ended);
        let new_trouble = state.trouble.as_ref().filter(|_| state.trouble != pod.state.trouble);
        pod.update(at, state);
        if self.steps.is_empty() {
            return;
        }
        for (was, is, text) in [
            (before.0, pod.scheduled, "New pod scheduled"),
            (before.1, pod.terminating, "Pod told to stop"),
            (before.2, pod.ended, "Pod stopped"),
        ] {
            if was != is {
                let place = state.node.as_deref().unwrap_or("no node");
                self.timeline.about(at, text, &format!("{} on {place}", state.name));
            }
        }
        if let Some(trouble) = new_trouble {
            self.timeline.about(at, format!("Pod held up ({})", text::clipped(trouble, 160)), &state.name);
        }
    }

    fn see_node(&mut self, at: Time, state: &NodeState) {
        let node = self.nodes.entry(state.name.clone()).or_default();
        let Some(before) = node.state.replace(state.clone()) else { return };
        node.not_ready.extend((before.ready && !state.ready).then_some(at));
        node.tainted.extend((state.evicting && !before.evicting).then_some(at));
        for (was, is, on, off) in [
            (before.cordoned, state.cordoned, "is cordoned", "is schedulable again"),
            (before.ready, state.ready, "is Ready", "is not ready"),
            (before.evicting, state.evicting, "is tainted NoExecute", "lost its NoExecute taint"),
        ] {
            if was != is {
                self.timeline.say(at, format!("Node {} {}", state.name, if is { on } else { off }));
            }
        }
    }

    fn hear(&mut self, at: Time, event: &ClusterEvent) {
        match self.pods.get_mut(&event.uid) {
            Some(pod) => pod.hear(at, event),
            None if event.warning => self.warnings.push((at, event.clone())),
            None => {}
        }
    }

    /// Marks what was sent while the control URL failed as unmeasured. Call it before reading figures.
    pub fn apply_control(&mut self) {
        let Some(control) = &self.control else { return };
        for target in &mut self.targets {
            let timeout = Duration::try_from_secs_f64(target.info.probe.timeout_s).unwrap_or_default();
            target.traffic.mask_outages_of(control, timeout);
        }
    }
}
