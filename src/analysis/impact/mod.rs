//! What a run did to each target, and to every other workload that a fault displaced or that came to harm.

pub mod awaited;
pub mod harm;
pub mod implicated;
pub mod objective;

use std::collections::BTreeSet;

use self::harm::{Harm, Outage, Reason};
use super::between;
use super::causes::may_be_on_purpose;
use super::conclusion::TargetConclusion;
use super::doubts::DoubtKind;
use super::log::workloads::{Stretch, stretches};
use super::log::{FaultId, RunLog, TargetId, TargetLog};
use super::obstacles::{self, Obstacle};
use super::result::{GapKind, ImpactState, Lane, MeasuredBy, Unconverged};
use super::untested::{Unproved, Untested};
use crate::model::{Link, Manner, Nature, Time, WorkloadLoss, WorkloadProfile};

/// One row of the impact, as types.
#[derive(Debug, Clone)]
pub struct ImpactRow {
    pub profile: WorkloadProfile,
    pub target: Option<TargetId>,
    pub state: ImpactState,
    /// Why the faults showed nothing of a target, or not all.
    pub unproved: Option<Unproved>,
    pub down_s: f64,
    /// The part of that in which some requests succeeded.
    pub partly_down_s: f64,
    /// That time is known to be less than users would have had.
    pub at_least: bool,
    pub nodes: Vec<String>,
    pub recovered: Option<bool>,
    pub is_gone_for_good: bool,
    pub measured_by: MeasuredBy,
    /// Why it lost pods, and the first fault that that has to do with. `None` if it lost none that is known of.
    pub reason: Option<(Reason, FaultId)>,
    /// The faults that took the largest share of its pods, in order, and what each took.
    pub worst_losses: Vec<(FaultId, WorkloadLoss)>,
    /// A Service of its that had no ready pod, although it had some itself.
    pub emptied_service: Option<String>,
    /// The cluster's words, if it is a Job that failed.
    pub job_failure: Option<String>,
    pub obstacles: Vec<Obstacle>,
    pub lane: Lane,
}

/// Every row, the worst first.
pub(super) fn of(log: &RunLog, targets: &[TargetConclusion], untested: &[Untested]) -> Vec<ImpactRow> {
    let unproved = |target: &TargetLog| {
        untested.iter().find_map(|untested| match untested {
            Untested::Target(id, why) if *id == target.id => Some(why.clone()),
            _ => None,
        })
    };
    let mut rows: Vec<_> = log
        .targets
        .iter()
        .zip(targets)
        .map(|(target, drawn)| of_target(log, target, drawn, unproved(target)))
        .collect();
    rows.extend(harm::all(log).filter(is_bystander).filter_map(|harm| of_bystander(&harm)));
    rows.sort_by(|a, b| a.state.cmp(&b.state).then(b.down_s.total_cmp(&a.down_s)));
    rows
}

/// Whether a workload is behind no target.
fn is_bystander(harm: &Harm<'_>) -> bool {
    let may_be_behind = |target: &&TargetLog| {
        target.info.path.hops.iter().any(|hop| hop.workload == harm.object())
            || target.info.workloads.iter().any(|workload| workload.object == harm.object())
    };
    !harm.log.targets.iter().filter(may_be_behind).any(|target| own_workloads(target).contains(harm.object()))
}

/// The workloads behind a target's Service.
pub fn own_workloads(target: &TargetLog) -> BTreeSet<&str> {
    let hops = target.info.path.hops.iter().filter(|hop| hop.link == Link::Own).map(|hop| hop.workload.as_str());
    let mut workloads: BTreeSet<_> = hops.collect();
    if workloads.is_empty() {
        workloads.extend(target.info.workloads.iter().map(|workload| workload.object.as_str()));
    }
    workloads
}

/// What stands for a target: its one workload, or else its Service, or else its name.
pub fn target_object(target: &TargetLog) -> String {
    match (Vec::from_iter(own_workloads(target)).as_slice(), &target.info.service) {
        ([only], _) => (*only).to_owned(),
        (_, Some(service)) => format!("Service {service}"),
        (_, None) => format!("Target {}", target.info.name),
    }
}

/// The length of some outages so far.
fn down_s<'a>(log: &RunLog, outages: impl Iterator<Item = &'a Outage>) -> f64 {
    outages.map(|outage| between(outage.stretch.0, outage.stretch.1.min(log.now))).fold(0.0, |sum, each| sum + each)
}

/// Whether an outage lasted until a partition healed, so that a death would have made it longer.
fn is_ended_by_hold(log: &RunLog, fault: FaultId, (from, to): Stretch) -> bool {
    log.healed_at(fault).is_some_and(|undone| (from..=to).contains(&undone))
}

fn length_s<'a>(stretches: impl Iterator<Item = &'a (f64, f64)>) -> f64 {
    stretches.fold(0.0, |sum, (from, to)| ((sum + to - from) * 1e6).round() / 1e6)
}

fn in_seconds(log: &RunLog, stretches: impl IntoIterator<Item = Stretch>) -> Vec<(f64, f64)> {
    let clipped = stretches.into_iter().map(|(from, to)| (from.seconds(), to.min(log.now).seconds()));
    clipped.filter(|(from, to)| from < to).collect()
}

fn of_target(log: &RunLog, target: &TargetLog, drawn: &TargetConclusion, unproved: Option<Unproved>) -> ImpactRow {
    let object = target_object(target);
    let followed = log.workloads.by_object.get(&object);
    let mut profile = followed.map(|workload| workload.profile.clone()).unwrap_or_default();
    (profile.object, profile.services) = (object, Vec::from_iter(target.info.service.clone()));
    let harm = Harm::named(log, &profile.object);

    let counted =
        drawn.traffic.gaps.iter().zip(&drawn.suspects).filter(|(gap, _)| gap.fault.is_some() || log.is_watch());
    let (unclear, clear): (Vec<_>, Vec<_>) = counted.partition(|(_, suspects)| may_be_on_purpose(suspects));
    let gaps: Vec<_> = clear.into_iter().map(|(gap, _)| gap).collect();
    let unproved = unproved.or((!unclear.is_empty()).then_some(Unproved::InDoubt(DoubtKind::SaidUnready)));
    let of_kind =
        |kind| gaps.iter().filter(|gap| gap.kind == kind).map(|it| (it.start_s, it.start_s + it.duration_s)).collect();
    let unmeasured =
        drawn.traffic.blind.iter().map(|blind| (blind.start_s, blind.start_s + blind.duration_s)).collect();
    let mut lane = Lane { down: of_kind(GapKind::Total), degraded: of_kind(GapKind::Partial), unmeasured };
    let is_measured = drawn.windows.iter().any(|window| window.sent > 0)
        || !target.sends_requests()
        || target.endpoints.levels.is_empty()
        || log.runner.faults.is_empty();
    if !is_measured {
        lane.down =
            in_seconds(log, stretches(target.endpoints.levels.iter().map(|level| (level.at, level.ready == 0))));
    }

    let last = drawn.convergence.iter().rfind(|it| it.reason != Some(Unconverged::NotAffected));
    let ready_now = target.endpoints.ready_now();
    let is_short = last.is_some_and(|it| it.restored_s.is_none() && ready_now < Some(it.wanted.min(it.ready_before)));
    let open = gaps.last().filter(|gap| gap.open);
    let state = if open.is_some_and(|gap| gap.kind == GapKind::Total) || (is_short && ready_now == Some(0)) {
        ImpactState::Lost
    } else if !lane.down.is_empty() {
        ImpactState::Down
    } else if !lane.degraded.is_empty()
        || is_short
        || drawn.convergence.iter().any(|it| it.assisted || it.reason == Some(Unconverged::Never))
    {
        ImpactState::Degraded
    } else if unproved.is_some() || !is_measured {
        ImpactState::NotTested
    } else {
        ImpactState::Unharmed
    };
    let hit =
        drawn.convergence.iter().flat_map(|it| it.nodes.iter().filter(|node| it.placement_before.contains_key(*node)));
    let nodes: BTreeSet<_> = hit.cloned().chain(harm.iter().flat_map(Harm::nodes)).collect();
    ImpactRow {
        target: Some(target.id),
        unproved,
        state,
        down_s: length_s(lane.down.iter().chain(&lane.degraded)),
        partly_down_s: length_s(lane.degraded.iter()),
        at_least: gaps.iter().any(|gap| gap.at_least),
        nodes: nodes.into_iter().collect(),
        recovered: (!target.endpoints.watch_is_lost()).then_some(!is_short && open.is_none()),
        is_gone_for_good: harm.as_ref().is_some_and(Harm::is_gone_for_good),
        measured_by: if is_measured && target.sends_requests() { MeasuredBy::Requests } else { MeasuredBy::Endpoints },
        reason: harm.map(|harm| (harm.reason, harm.fault)),
        worst_losses: worst_losses(log, &profile.object),
        emptied_service: None,
        job_failure: None,
        obstacles: last.filter(|_| state <= ImpactState::Degraded).map(|it| it.obstacles.clone()).unwrap_or_default(),
        profile,
        lane,
    }
}

/// `None` for a workload that only did what it always does: one on every node, or one that others were rolling out.
fn of_bystander(harm: &Harm<'_>) -> Option<ImpactRow> {
    let (log, workload) = (harm.log, harm.workload);
    let (outages, shortfalls) = (harm.outages(), harm.shortfalls());
    let is_routine =
        !harm.is_by_fault() || (workload.profile.nature == Nature::PerNode && workload.profile.role.is_none());
    if is_routine && outages.is_empty() {
        return None;
    }
    let worst_losses = worst_losses(log, harm.object());
    let lane = Lane {
        down: in_seconds(log, outages.iter().map(|outage| outage.stretch)),
        degraded: in_seconds(log, shortfalls.iter().copied()),
        unmeasured: Vec::new(),
    };
    let (was_seen, is_back) = (log.workloads.were_seen_since(harm.since()), harm.is_back());
    let state = if harm.is_gone_for_good()
        || outages.last().is_some_and(|it| it.stretch.1 == Time::MAX && !lane.down.is_empty())
    {
        ImpactState::Lost
    } else if !lane.down.is_empty() {
        ImpactState::Down
    } else if !lane.degraded.is_empty() {
        ImpactState::Degraded
    } else if !was_seen || (harm.withdrawals.is_empty() && !worst_losses.is_empty()) {
        ImpactState::NotTested
    } else {
        ImpactState::Unharmed
    };
    // A fault that took one of its pods is not to blame if someone else took the rest.
    let is_others = !outages.is_empty() && outages.iter().all(|outage| !outage.by_fault);
    let reason = if is_others { Reason::Others } else { harm.reason.clone() };
    let emptied_service = harm.emptied_service().map(str::to_owned);
    Some(ImpactRow {
        profile: workload.profile.clone(),
        target: None,
        unproved: None,
        state,
        down_s: (down_s(log, outages.iter()) * 1e6).round() / 1e6,
        partly_down_s: 0.0,
        at_least: outages.iter().any(|outage| is_ended_by_hold(log, outage.fault, outage.stretch)),
        nodes: harm.nodes(),
        recovered: (harm.is_gone_for_good() || log.workloads.were_seen_since(log.now)).then_some(is_back),
        is_gone_for_good: harm.is_gone_for_good(),
        measured_by: MeasuredBy::Pods,
        reason: Some((reason, harm.fault)),
        emptied_service,
        worst_losses,
        job_failure: workload.job_end.as_ref().and_then(|end| end.failure.clone()),
        obstacles: bystander_obstacles(harm, is_back),
        lane,
    })
}

/// What holds a bystander up at the end, or else what did when the fault was undone.
fn bystander_obstacles(harm: &Harm<'_>, is_back: bool) -> Vec<Obstacle> {
    let (log, workload, fault) = (harm.log, harm.workload, harm.log.fault(harm.fault));
    let undone = log.undone_at(harm.fault).unwrap_or(log.now);
    let is_dead = fault.start.manner() == Manner::Abrupt;
    if harm.is_gone_for_good() || (is_back && !is_dead && !harm.is_stranded_at(undone)) {
        return Vec::new();
    }
    let until = if is_back { undone } else { log.now };
    let mut found = obstacles::at_end(workload.pods.values(), &Vec::from_iter(&workload.warnings), fault.at..=until);
    if is_dead && workload.profile.nature != Nature::PerNode && workload.ready_at(until) < Some(harm.wanted()) {
        let taken = workload.pods.values().filter(|pod| fault.takes(pod));
        found.extend(obstacles::on_dead_node(taken, workload.profile.nature == Nature::Named, until));
    }
    found
}

fn worst_losses(log: &RunLog, object: &str) -> Vec<(FaultId, WorkloadLoss)> {
    let share = |loss: &WorkloadLoss| loss.taken as f64 / loss.ready.max(1) as f64;
    let mut losses: Vec<_> =
        log.fault_ids().filter_map(|id| Some((id, log.fault(id).loss_of_workload(object)?.clone()))).collect();
    let largest = losses.iter().map(|(_, loss)| share(loss)).fold(0.0, f64::max);
    losses.retain(|(_, loss)| loss.taken > 0 && share(loss) == largest);
    losses
}
