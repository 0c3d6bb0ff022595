//! Puts a run's figures together, and gives the verdict.

use std::collections::{BTreeMap, BTreeSet};

use super::breakdown::RecoveryPhases;
use super::causes::connections::{self, StaleRouting};
use super::causes::{Inquiry, Suspect};
use super::convergence::{self, EndpointRecovery};
use super::doubts::{Doubt, DoubtKind};
use super::evidence::{self, Measured};
use super::fault_on_target::FaultOnTarget;
use super::impact::implicated::{self, Implicated};
use super::impact::objective::{self, BystanderRuling};
use super::impact::{self, ImpactRow};
use super::log::outside::OutsideChange;
use super::log::timeline::Timeline;
use super::log::{FaultId, FaultLog, LoggedChange, RunLog, TargetLog};
use super::objectives::{self, Ruling};
use super::obstacles::Obstacle;
use super::refuted::{self, Refuted};
use super::result::{
    Backends, BudgetWait, Convergence, EndpointsByNode, FaultResult, Gap, RoundResult, StepResult, WindowResult,
};
use super::traffic::{Tally, TrafficSummary};
use super::untested::{self, Untested};
use super::verdict::{Grounds, Trial, verdict};
use super::window::{self, FaultWindow};
use super::{backends, between, cordons, understated};
use crate::journal::{CommandRun, Header, NodeState, WorkloadConfig};
use crate::model::{DoubtId, Finding, Link, StepOutcome, Stop, Time, Verdict};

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

/// All that the analysis makes of one target.
#[derive(Debug)]
pub struct TargetConclusion {
    pub traffic: TrafficSummary,
    /// The number of ready endpoints from each time on.
    pub ready: Vec<(f64, usize)>,
    pub convergence: Vec<Convergence<Obstacle, RecoveryPhases>>,
    /// One for each fault.
    pub windows: Vec<WindowResult>,
    pub backends: Option<Backends>,
    pub placement_after: EndpointsByNode,
    /// For each of its gaps, the workloads that made it.
    pub suspects: Vec<Vec<Suspect>>,
    pub stale_routing: Vec<StaleRouting>,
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
    cordons::add_as_faults(&mut log);
    let log = &log;
    let runner = &log.runner;
    let window_ends: Vec<_> = log.fault_ids().map(|id| (id, window::end(log, id))).collect();
    let touched: BTreeSet<_> = runner.steps.iter().flat_map(|step| &step.nodes).collect();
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
    for target in &log.targets {
        for (of_fault, trial) in trials.iter_mut().zip(add_target(&mut conclusion, log, target, &window_ends)) {
            of_fault.push(trial);
        }
    }
    conclusion.rulings.sort_by_key(|ruling| ruling.fault);
    let grounds = grounds(log, &conclusion, trials, bystander_doubts);
    add_judgement(&mut conclusion, log, &grounds);
    conclusion.impact = impact::of(log, &conclusion.targets, &conclusion.untested);
    conclusion.implicated = implicated::of(log, &conclusion);
    conclusion
}

/// Adds a target's figures and rulings, and returns what each fault shows of it.
fn add_target(
    conclusion: &mut Conclusion,
    log: &RunLog,
    target: &TargetLog,
    window_ends: &[(FaultId, Time)],
) -> Vec<Trial> {
    let complete = conclusion.complete;
    let mut drawn = TargetConclusion {
        traffic: target.traffic.summary(),
        ready: target.endpoints.levels.iter().map(|level| (level.at.seconds(), level.ready)).collect(),
        convergence: Vec::new(),
        windows: Vec::new(),
        backends: backends::of(log, target),
        placement_after: target.endpoints.placement(),
        suspects: Vec::new(),
        stale_routing: Vec::new(),
    };
    for gap in &mut drawn.traffic.gaps {
        gap.interference = evidence::coinciding(log, target, gap);
        gap.at_least = log.fault_ids().any(|id| understated::is_gap(FaultOnTarget::new(log, id, target), gap));
    }
    let mut trials = Vec::new();
    // Each gap, by its start, belongs to the first fault that it counts against.
    let mut owners: BTreeMap<Time, (FaultId, Vec<Suspect>)> = BTreeMap::new();
    for &(id, end) in window_ends {
        let on = FaultOnTarget::new(log, id, target);
        let window = FaultWindow::new(on, end, &drawn.traffic.gaps);
        let mut inquiry = None;
        for gap in &window.gaps {
            let owner = || (id, inquiry.get_or_insert_with(|| Inquiry::new(on)).suspects(gap));
            owners.entry(Time::from_seconds(gap.start_s)).or_insert_with(owner);
        }
        let suspects_of = |gap: &Gap| &owners[&Time::from_seconds(gap.start_s)].1;
        let blamed: Vec<_> = window.gaps.iter().flat_map(|gap| suspects_of(gap)).map(|it| it.object.as_str()).collect();
        let mut rulings = objectives::on_requests(on, &window);
        let recovery = EndpointRecovery::of(on);
        let convergence = recovery.and_then(|recovery| convergence::figures(on, &recovery, complete));
        if let (Some(recovery), Some(convergence)) = (&recovery, &convergence) {
            rulings.extend(objectives::on_endpoints(on, recovery, convergence, complete));
            let mut own_gaps = window.gaps.clone();
            own_gaps.retain(|gap| suspects_of(gap).iter().all(|suspect| suspect.link == Some(Link::Own)));
            drawn.stale_routing.extend(connections::of(on, recovery, &own_gaps));
            drawn.stale_routing.extend(connections::without_goaway(on));
        }
        let measured = Measured {
            on,
            window: &window,
            recovery: recovery.as_ref(),
            unconverged: convergence.as_ref().and_then(|convergence| convergence.reason),
            missed: rulings.iter().any(Ruling::is_missed),
            blamed: &blamed,
        };
        trials.push(evidence::trial(measured, complete));
        conclusion.rulings.extend(rulings);
        drawn.convergence.extend(convergence);
        drawn.windows.push(window.figures);
    }
    for gap in &mut drawn.traffic.gaps {
        let (owner, suspects) = owners.remove(&Time::from_seconds(gap.start_s)).unzip();
        gap.fault = owner.map(|id| id.0);
        gap.step = owner.map(|id| log.fault(id).step);
        drawn.suspects.push(suspects.unwrap_or_default());
    }
    if !target.sends_requests() {
        drawn.forget_slots();
    }
    conclusion.targets.push(drawn);
    trials
}

impl TargetConclusion {
    /// Takes out the counts of a target whose slots were only time, lest they be read as requests.
    fn forget_slots(&mut self) {
        (self.traffic.rate, self.traffic.tally) = (0.0, Tally::default());
        for gap in &mut self.traffic.gaps {
            (gap.sent, gap.failed, gap.errors) = (0, 0, BTreeMap::new());
        }
        for window in &mut self.windows {
            (window.sent, window.failed, window.unmeasured) = (0, 0, 0);
        }
    }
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
    let did_every_step = runner.stopped.is_none() && runner.steps.iter().all(|step| step.outcome == StepOutcome::Done);
    Grounds {
        missed: conclusion.rulings.iter().any(Ruling::is_missed)
            || conclusion.bystander_rulings.iter().any(|ruling| ruling.met == Some(false)),
        bystanders: evidence::bystanders(log, bystander_doubts),
        finished: conclusion.complete && did_every_step,
        settled: evidence::settled(log),
        whole: evidence::whole(log),
        rounds,
    }
}

/// Adds the verdict, and marks each figure with what the evidence makes of it.
fn add_judgement(conclusion: &mut Conclusion, log: &RunLog, grounds: &Grounds) {
    let mut tested = BTreeSet::new();
    for fault in grounds.faults() {
        conclusion.faults[fault.fault.0].bite = fault.bit.shown().copied();
        for trial in fault.trials.iter().filter(|trial| fault.has_tested(trial)) {
            tested.insert((fault.fault, trial.target.0));
            let reach = trial.test.as_ref().and_then(|test| test.reached.shown());
            conclusion.targets[trial.target.0].windows[fault.fault.0].reach = reach.copied();
        }
    }
    for ruling in conclusion.rulings.iter_mut().filter(|it| !tested.contains(&(it.fault, it.target.0))) {
        ruling.mark_untested();
    }
    conclusion.rounds = (1..=grounds.rounds.len() as u32).map(|round| round_result(conclusion, round)).collect();
    conclusion.untested = untested::of(log, grounds);
    conclusion.doubts = grounds.doubts();
    conclusion.verdict = verdict(grounds);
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
        budget_waits: budget_waits(fault, log.now),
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
            && !harms_bystander,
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
