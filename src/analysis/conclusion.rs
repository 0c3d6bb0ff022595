//! Puts the result together, and gives the verdict.

use std::collections::{BTreeMap, BTreeSet};

use super::result::{BudgetWait, FaultResult, Gap, GapKind, RoundResult, RunResult, TargetResult, Unconverged};
use super::{Analysis, Fault, backends, between};
use crate::journal::FORMAT;
use crate::model::{Change, StepOutcome, Time, Verdict};
use crate::text::{self, thousands};

impl Analysis {
    pub fn into_result(mut self) -> RunResult {
        self.conclude()
    }

    /// The verdict of a run that has come to its end, for its last record.
    pub fn final_verdict(&mut self) -> Verdict {
        self.recorded = Some(Verdict::Aborted);
        verdict(&self.conclude())
    }

    /// The final figures. No requests may be added afterwards.
    pub fn conclude(&mut self) -> RunResult {
        self.control.iter_mut().for_each(|control| control.finish());
        self.targets.iter_mut().for_each(|target| target.traffic.finish());
        self.apply_control();
        if let Some(step) = self.steps.last_mut().filter(|step| step.outcome == StepOutcome::Unknown) {
            step.end_s = self.now.seconds();
        }

        let ends: Vec<_> = (0..self.faults.len()).map(|fault| self.window_end(fault)).collect();
        let mut result = RunResult {
            format: FORMAT,
            playbook: self.header.playbook.clone(),
            hypothesis: self.header.hypothesis.clone(),
            started_at: self.header.started_at,
            duration_s: self.now.seconds(),
            verdict: Verdict::Aborted,
            complete: self.recorded.is_some(),
            restored: self.outstanding().next().is_none() && self.unknown_changes() == 0,
            stopped: self.stopped.clone(),
            doubts: Vec::new(),
            setting: self.header.setting.clone(),
            steps: self.steps.clone(),
            faults: ends.iter().enumerate().map(|(index, &end)| self.fault_result(index, end)).collect(),
            targets: Vec::new(),
            objectives: Vec::new(),
            rounds: Vec::new(),
            findings: self.findings.clone(),
            not_checked: self.not_checked.iter().cloned().collect(),
            changes: Vec::new(),
            irreversible: Vec::new(),
            nodes: Vec::new(),
            commands: self.commands.clone(),
            timeline: Vec::new(),
        };
        for target in 0..self.targets.len() {
            self.add_target(target, &ends, &mut result);
        }
        result.objectives.sort_by_key(|objective| objective.fault);
        result.findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
        self.add_changes(&mut result);
        result.rounds =
            (1..=self.round.min(self.faults.len() as u32 + 1)).map(|round| round_result(round, &result)).collect();
        result.doubts.extend(self.run_doubts(&result));
        result.timeline = self.timeline.moments(gap_moments(&result.targets));
        result.verdict = self.recorded.unwrap_or(verdict(&result).interrupted());
        result
    }

    fn add_target(&self, index: usize, ends: &[Time], result: &mut RunResult) {
        let watched = &self.targets[index];
        let mut target = TargetResult {
            service: watched.info.service.clone(),
            probe: Some(watched.info.probe.clone()),
            workloads: watched.info.workloads.clone(),
            placement_after: watched.endpoints.placement(),
            backends: self.backends(index),
            ..watched.traffic.result(&watched.info.name)
        };
        target.series.ready = watched.endpoints.levels.iter().map(|level| (level.at.seconds(), level.ready)).collect();

        let mut findings = Vec::new();
        let mut owners: BTreeMap<Time, usize> = BTreeMap::new();
        for (fault, &end) in ends.iter().enumerate() {
            let convergence = self.convergence(fault, index);
            let judgement = self.judge(fault, index, end, &target.gaps, convergence.as_ref());
            for gap in self.gaps_of(fault, index, &target.gaps) {
                owners.entry(Time::from_seconds(gap.start_s)).or_insert(fault);
            }
            findings.extend(self.causes(fault, index, &target.gaps));
            target.convergence.extend(convergence);
            target.windows.push(judgement.window);
            result.objectives.extend(judgement.objectives);
            result.doubts.extend(judgement.doubts);
        }
        for gap in &mut target.gaps {
            gap.fault = owners.get(&Time::from_seconds(gap.start_s)).copied();
            gap.step = gap.fault.map(|fault| self.faults[fault].start.step);
        }

        let object =
            target.service.as_ref().map_or(format!("Target {}", target.name), |name| format!("Service {name}"));
        findings.extend(target.backends.as_ref().and_then(|backends| backends::imbalance(object, backends)));
        for mut finding in findings {
            // The audit could only suspect it, but has the patch for this very workload.
            let suspicion = result
                .findings
                .iter()
                .position(|known| known.rule == "no-prestop-hook" && known.object == finding.object);
            if let Some(suspicion) = suspicion.filter(|_| finding.rule == "no-graceful-shutdown") {
                finding.fix_yaml = result.findings.remove(suspicion).fix_yaml;
            }
            if !result.findings.iter().any(|known| (&known.rule, &known.object) == (&finding.rule, &finding.object)) {
                result.findings.push(finding);
            }
        }
        result.targets.push(target);
    }

    fn fault_result(&self, index: usize, end: Time) -> FaultResult {
        let fault = &self.faults[index];
        FaultResult {
            step: fault.start.step,
            round: fault.round,
            kind: fault.start.kind,
            manner: Some(fault.start.manner()),
            nodes: fault.start.nodes.clone(),
            options: fault.start.options.clone(),
            start_s: fault.at.seconds(),
            end_s: end.seconds(),
            undone_s: self.undone_at(index).map(Time::seconds),
            displaced_pods: fault.start.displaced,
            budget_waits: budget_waits(fault, self.now),
        }
    }

    fn add_changes(&self, result: &mut RunResult) {
        for made in self.changes.values() {
            match &made.change {
                // A deletion that the API refused is recorded as undone.
                Change::DeleteNode { .. } if made.result.undone => {}
                Change::DeleteNode { node } => result.irreversible.push(format!(
                    "Node {node} was deleted and will not return by itself: restart its kubelet to register it again, \
                     then put back any labels and taints that were set by hand."
                )),
                _ => result.changes.push(made.result.clone()),
            }
        }
        let touched: BTreeSet<_> = self.steps.iter().flat_map(|step| &step.nodes).collect();
        result.nodes = touched.into_iter().filter_map(|name| self.nodes.get(name)?.state.clone()).collect();
    }

    fn run_doubts(&self, result: &RunResult) -> Vec<String> {
        let mut doubts = Vec::new();
        let watches = self.targets.iter().any(|target| target.info.service.is_some());
        let convergences = || result.targets.iter().flat_map(|target| &target.convergence);
        let bit = |(index, fault): (usize, &FaultResult)| match watches {
            true => convergences().any(|c| c.fault == index && c.reason != Some(Unconverged::NotAffected)),
            // What a command or a scale displaces cannot be known without a Service to watch.
            false => fault.displaced_pods > 0,
        };
        for round in result.rounds.iter().filter(|_| self.stopped.is_none() && !self.steps.is_empty()) {
            let mut faults =
                result.faults.iter().enumerate().filter(|(_, fault)| fault.round == round.round).peekable();
            let doubt = match (faults.peek().is_some(), watches) {
                (false, _) => "no step was a fault, so nothing was tested; add a drain, kill or the like",
                _ if faults.any(bit) => continue,
                (_, true) => {
                    "no watched endpoint was affected, so nothing was tested; aim it at a target's pods, as `hosting` does"
                }
                (_, false) => {
                    "no pod is known to have been displaced; give a target its `service`, or choose other nodes"
                }
            };
            let when = if result.rounds.len() > 1 { format!("In round {}", round.round) } else { "In this run".into() };
            doubts.push(format!("{when} {doubt}."));
        }
        if !self.timeouts.is_empty() && result.objectives.iter().all(|objective| objective.met != Some(false)) {
            doubts.push("The targets had not settled when the wait for recovery ran out.".to_owned());
        }
        if self.damaged_lines > 0 {
            let lines = text::count(self.damaged_lines, "line");
            doubts.push(format!("The journal is damaged: {lines} could not be read, so figures may be wrong."));
        }
        doubts
    }
}

fn verdict(result: &RunResult) -> Verdict {
    if result.objectives.iter().any(|objective| objective.met == Some(false)) {
        Verdict::Fail
    } else if result.stopped.is_some() || result.steps.iter().any(|step| step.outcome != StepOutcome::Done) {
        Verdict::Aborted
    } else if !result.doubts.is_empty() || result.faults.is_empty() {
        Verdict::Inconclusive
    } else {
        Verdict::Pass
    }
}

impl Verdict {
    /// What remains of a verdict when the journal has no end: only a miss stands.
    fn interrupted(self) -> Self {
        if self == Self::Fail { self } else { Self::Aborted }
    }
}

fn round_result(round: u32, result: &RunResult) -> RoundResult {
    let ours = |fault: usize| result.faults[fault].round == round;
    let windows = || result.targets.iter().flat_map(|target| &target.windows).filter(|window| ours(window.fault));
    let recoveries: Option<Vec<f64>> = (result.targets.iter().flat_map(|target| &target.convergence))
        .filter(|convergence| ours(convergence.fault) && convergence.affected > 0)
        .map(|convergence| convergence.restored_s)
        .collect();
    RoundResult {
        round,
        nodes: result
            .faults
            .iter()
            .filter(|fault| fault.round == round)
            .flat_map(|fault| fault.nodes.clone())
            .collect(),
        met: !result.objectives.iter().any(|objective| ours(objective.fault) && objective.met == Some(false)),
        failed: windows().map(|window| window.failed).sum(),
        longest_gap_s: windows().map(|window| window.longest_gap_s).fold(0.0, f64::max),
        restored_s: recoveries.and_then(|times| times.into_iter().reduce(f64::max)),
    }
}

/// For each budget, how long at least one pod was waiting for it.
fn budget_waits(fault: &Fault, now: Time) -> Vec<BudgetWait> {
    let mut budgets: BTreeMap<&str, (BudgetWait, Time)> = BTreeMap::new();
    for wait in &fault.waits {
        let empty = || (BudgetWait { budget: wait.budget.clone(), pods: Vec::new(), seconds: 0.0 }, Time::ZERO);
        let (total, counted_to) = budgets.entry(&wait.budget).or_insert_with(empty);
        let to = wait.to.unwrap_or(now);
        total.pods.push(wait.pod.clone());
        total.seconds += between(wait.from.max(*counted_to), to);
        *counted_to = to.max(*counted_to);
    }
    budgets.into_values().map(|(total, _)| total).collect()
}

fn gap_moments(targets: &[TargetResult]) -> Vec<(f64, String)> {
    const MOST_GAPS: usize = 10;
    let mut moments = Vec::new();
    for target in targets {
        let mut gaps: Vec<&Gap> = target.gaps.iter().collect();
        gaps.sort_by(|a, b| b.duration_s.total_cmp(&a.duration_s));
        for gap in gaps.into_iter().take(MOST_GAPS) {
            let kind = if gap.kind == GapKind::Total { "total" } else { "partial" };
            moments.push((gap.start_s, format!("Requests to {} began to fail", target.name)));
            let (length, failed) = (text::seconds(gap.duration_s), thousands(gap.failed));
            let ending = if gap.open { "was still open at the end" } else { "ended" };
            let text = format!("The {kind} gap of {} {ending}: {length}, {failed} failed", target.name);
            moments.push((gap.start_s + gap.duration_s, text));
        }
    }
    moments
}
