//! Puts a run's figures together, and gives the verdict.

mod target;

use std::collections::{BTreeMap, BTreeSet};

pub use self::target::TargetConclusion;
use super::alerts::{self, Alerting};
use super::doubts::{Doubt, DoubtKind};
use super::impact::implicated::{self, Implicated};
use super::impact::objective::{self, BystanderRuling};
use super::impact::{self, ImpactRow};
use super::log::outside::OutsideChange;
use super::log::timeline::Timeline;
use super::log::{FaultId, FaultLog, LoggedChange, RunLog};
use super::objectives::Ruling;
use super::refuted::{self, Refuted};
use super::result::{BudgetWait, FaultResult, RoundResult, StepResult};
use super::untested::{self, Untested};
use super::verdict::{Grounds, Trial, verdict};
use super::{between, cordons, evidence, watched, window};
use crate::journal::{CommandRun, Header, NodeState, WorkloadConfig};
use crate::model::{DoubtId, Finding, Mode, StepOutcome, Stop, Time, Verdict};

/// All that the analysis makes of a run, as types. `report::result` puts it into words.
#[derive(Debug)]
pub struct Conclusion {
    pub header: Header,
    pub duration_s: f64,
    pub verdict: Verdict,
    /// The run came to its end.
    pub complete: bool,
    pub stopped: Option<Stop>,
    /// Those that the playbook accepts are among them.
    pub doubts: Vec<Doubt>,
    pub untested: Vec<Untested>,
    pub interference: Vec<OutsideChange>,
    pub steps: Vec<StepResult>,
    pub faults: Vec<FaultResult>,
    /// In the header's order.
    pub targets: Vec<TargetConclusion>,
    /// In the order of the faults.
    pub rulings: Vec<Ruling>,
    pub bystander_rulings: Vec<BystanderRuling>,
    /// `None` if the run follows no alerts.
    pub alerting: Option<Alerting>,
    pub rounds: Vec<RoundResult>,
    pub impact: Vec<ImpactRow>,
    pub implicated: Vec<Implicated>,
    /// The configuration of every followed workload that could be read.
    pub workloads: Vec<WorkloadConfig>,
    /// Some of the faults' time passed with the other workloads' pods out of sight.
    pub were_workloads_unseen: bool,
    pub audit_findings: Vec<Finding>,
    pub refuted: Refuted,
    pub not_checked: Vec<String>,
    /// In the order in which they were made.
    pub changes: Vec<LoggedChange>,
    /// The last state seen of each node that the run touched; deleted ones are absent.
    pub nodes: Vec<NodeState>,
    pub commands: Vec<CommandRun>,
    pub timeline: Timeline,
}

impl Conclusion {
    /// The faults for which `max_time_to_alert` was missed.
    fn late_alerts(&self) -> impl Iterator<Item = FaultId> {
        let notices = self.alerting.iter().flat_map(|alerting| &alerting.notices);
        notices.filter(|notice| notice.met == Some(false)).map(|notice| notice.outage.fault)
    }
}

/// The conclusion of a journal that ends here. A verdict that it records stands, but a pass needs a whole journal.
pub(super) fn of(log: &RunLog) -> Conclusion {
    let recorded = log.runner.recorded;
    let mut conclusion = draw(log, recorded.is_some());
    let is_damaged = conclusion.doubts.iter().any(|doubt| doubt.kind.id() == DoubtId::DamagedJournal);
    conclusion.verdict = match recorded {
        Some(Verdict::Pass) if is_damaged => Verdict::Inconclusive,
        recorded => recorded.unwrap_or(conclusion.verdict),
    };
    conclusion
}

/// The verdict of a run that has come to its end, and has yet to record it.
pub(super) fn final_verdict(log: &RunLog) -> Verdict {
    draw(log, true).verdict
}

/// Works out every figure, and the verdict that follows from them.
fn draw(log: &RunLog, complete: bool) -> Conclusion {
    let mut log = log.finished();
    if log.is_watch() {
        watched::add_faults(&mut log);
    }
    cordons::add_as_faults(&mut log);
    let log = &log;
    let runner = &log.runner;
    let window_ends: Vec<_> = log.fault_ids().map(|id| (id, window::end(log, id))).collect();
    let touched: BTreeSet<_> = runner
        .steps
        .iter()
        .flat_map(|step| &step.nodes)
        .chain(runner.faults.iter().flat_map(|fault| &fault.start.nodes))
        .collect();
    let (bystander_rulings, bystander_doubts) = objective::judge(log, &window_ends);
    let mut conclusion = Conclusion {
        header: log.header.clone(),
        duration_s: log.now.seconds(),
        verdict: Verdict::Aborted,
        complete,
        stopped: runner.stopped.clone(),
        doubts: Vec::new(),
        untested: Vec::new(),
        interference: log.outside.changes.clone(),
        steps: runner.steps.clone(),
        faults: window_ends.iter().map(|&(id, end)| fault_result(log, id, end)).collect(),
        targets: Vec::new(),
        rulings: Vec::new(),
        bystander_rulings,
        alerting: None,
        rounds: Vec::new(),
        impact: Vec::new(),
        implicated: Vec::new(),
        workloads: log.workloads.by_object.values().filter_map(|workload| workload.config.clone()).collect(),
        were_workloads_unseen: window_ends.iter().any(|&(id, end)| !log.workloads.were_in_sight(log.fault(id).at, end)),
        audit_findings: runner.findings.clone(),
        refuted: refuted::of(log),
        not_checked: runner.not_checked.iter().cloned().collect(),
        changes: runner.changes.values().cloned().collect(),
        nodes: touched.into_iter().filter_map(|name| log.cluster.nodes.get(name)?.state.clone()).collect(),
        commands: runner.commands.clone(),
        timeline: log.timeline.clone(),
    };
    if let Some(step) = conclusion.steps.last_mut().filter(|step| step.outcome == StepOutcome::Unknown) {
        step.end_s = log.now.seconds();
    }
    let mut trials: Vec<Vec<Trial>> = window_ends.iter().map(|_| Vec::new()).collect();
    let mut is_missed_unprovoked = false;
    for target in &log.targets {
        let drawn = target::draw(log, target, &window_ends, complete);
        drawn.trials.into_iter().for_each(|(fault, trial)| trials[fault.0].push(trial));
        is_missed_unprovoked |= drawn.is_missed_with_no_fault;
        conclusion.rulings.extend(drawn.rulings);
        conclusion.targets.push(drawn.conclusion);
    }
    conclusion.rulings.sort_by_key(|ruling| ruling.fault);
    let gaps: Vec<_> = conclusion.targets.iter().map(|target| &target.traffic.gaps[..]).collect();
    conclusion.alerting = alerts::of(log, &gaps);
    let mut grounds = grounds(log, &conclusion, trials, bystander_doubts);
    grounds.missed |= is_missed_unprovoked;
    conclusion.untested = untested::of(log, &grounds);
    grounds.covered = evidence::covered(log, &conclusion.untested);
    add_judgement(&mut conclusion, &grounds);
    conclusion.impact = impact::of(log, &conclusion.targets, &conclusion.untested);
    conclusion.implicated = implicated::of(log, &conclusion);
    conclusion
}

/// Puts the evidence together. `trials` has those of each fault.
fn grounds(
    log: &RunLog,
    conclusion: &Conclusion,
    trials: Vec<Vec<Trial>>,
    bystander_doubts: Vec<DoubtKind>,
) -> Grounds {
    let runner = &log.runner;
    let mut faults: Vec<_> = log.fault_ids().zip(trials).map(|(id, trials)| evidence::fault(log, id, trials)).collect();
    let round = |round| {
        let of_round = faults.extract_if(.., |it| log.fault(it.fault).round == round).collect();
        evidence::round(log, round, of_round)
    };
    let rounds = (1..=runner.round.min(runner.faults.len() as u32 + 1)).map(round).collect();
    // A blocked step stops the run, unless it has `on_trouble: continue`.
    let has_ended = |step: &StepResult| matches!(step.outcome, StepOutcome::Done | StepOutcome::Blocked);
    let did_every_step = runner.stopped.is_none() && runner.steps.iter().all(has_ended);
    Grounds {
        missed: conclusion.rulings.iter().any(Ruling::is_missed)
            || conclusion.bystander_rulings.iter().any(|ruling| ruling.met == Some(false))
            || conclusion.late_alerts().next().is_some(),
        alerts: evidence::alerts(conclusion.alerting.iter().flat_map(|alerting| alerting.doubts(log))),
        bystanders: evidence::bystanders(log, bystander_doubts),
        finished: conclusion.complete && did_every_step,
        settled: evidence::settled(log),
        covered: Vec::new(),
        whole: evidence::whole(log),
        rounds,
    }
}

/// Adds the verdict, and marks each figure with what the evidence makes of it.
fn add_judgement(conclusion: &mut Conclusion, grounds: &Grounds) {
    let mut tested = BTreeSet::new();
    for fault in grounds.faults() {
        conclusion.faults[fault.fault.0].bite = fault.bit.shown().copied();
        for trial in fault.trials.iter().filter(|trial| fault.has_tested(trial)) {
            tested.insert((fault.fault, trial.target.0));
            let reach = trial.test.as_ref().and_then(|test| test.reached.shown());
            let windows = &mut conclusion.targets[trial.target.0].windows;
            if let Ok(index) = windows.binary_search_by_key(&fault.fault.0, |window| window.fault) {
                windows[index].reach = reach.copied();
            }
        }
    }
    for ruling in conclusion.rulings.iter_mut().filter(|it| !tested.contains(&(it.fault, it.target.0))) {
        ruling.mark_untested();
    }
    conclusion.rounds = (1..=grounds.rounds.len() as u32).map(|round| round_result(conclusion, round)).collect();
    conclusion.doubts = grounds.doubts();
    conclusion.verdict = match verdict(grounds) {
        // A watch has no end to fall short of, and may well be running still.
        Verdict::Aborted if conclusion.header.setting.mode == Mode::Watch && conclusion.stopped.is_none() => {
            Verdict::Inconclusive
        }
        verdict => verdict,
    };
}

fn fault_result(log: &RunLog, id: FaultId, window_end: Time) -> FaultResult {
    let fault = log.fault(id);
    FaultResult {
        step: fault.step,
        round: fault.round,
        kind: fault.start.kind,
        manner: Some(fault.start.manner()),
        nodes: fault.start.nodes.clone(),
        options: fault.start.options.clone(),
        parameters: fault.start.parameters.clone(),
        start_s: fault.at.seconds(),
        end_s: window_end.seconds(),
        undone_s: log.undone_at(id).map(Time::seconds),
        displaced_pods: fault.start.displaced,
        services: fault.start.services.clone(),
        workloads: fault.start.workloads.clone(),
        bite: None,
        blocked: fault.blocked.is_some(),
        budget_waits: budget_waits(fault, log.now),
        overran: super::overruns::of(log, id),
    }
}

fn round_result(conclusion: &Conclusion, round: u32) -> RoundResult {
    let ours = |fault: usize| conclusion.faults[fault].round == round;
    let windows = || conclusion.targets.iter().flat_map(|target| &target.windows).filter(|window| ours(window.fault));
    let recoveries: Option<Vec<f64>> = (conclusion.targets.iter().flat_map(|target| &target.convergence))
        .filter(|convergence| ours(convergence.fault) && convergence.affected > 0)
        .map(|convergence| convergence.restored_s)
        .collect();
    let rulings = || conclusion.rulings.iter().filter(|ruling| ours(ruling.fault.0));
    let mut gaps = conclusion.targets.iter().flat_map(|target| &target.traffic.gaps);
    let is_understated = gaps.any(|gap| gap.at_least && gap.fault.is_some_and(ours));
    let harms_bystander = conclusion.bystander_rulings.iter().any(|it| ours(it.fault.0) && it.met == Some(false));
    let faults = conclusion.faults.iter().filter(|fault| fault.round == round);
    RoundResult {
        round,
        nodes: faults.flat_map(|fault| fault.nodes.clone()).collect(),
        met: rulings().any(|ruling| ruling.tested)
            && !is_understated
            && !rulings().any(Ruling::is_missed)
            && !harms_bystander
            && !conclusion.late_alerts().any(|fault| ours(fault.0)),
        failed: windows().map(|window| window.failed).sum(),
        longest_gap_s: windows().map(|window| window.longest_gap_s).fold(0.0, f64::max),
        restored_s: recoveries.and_then(|times| times.into_iter().reduce(f64::max)),
    }
}

/// For each budget, how long at least one pod was waiting for it.
fn budget_waits(fault: &FaultLog, now: Time) -> Vec<BudgetWait> {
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
