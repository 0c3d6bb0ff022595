//! The first condition: the fault bit. What it was aimed at, or was forecast to do, is no evidence.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Found, Measured, silence, unless};
use crate::analysis::doubts::DoubtKind;
use crate::analysis::fault_on_target::FaultOnTarget;
use crate::analysis::log::cluster::NodeLog;
use crate::analysis::log::endpoints::WATCH_LAG;
use crate::analysis::log::{FaultId, RunLog, first_from};
use crate::model::{Change, Entrance, InterferenceKind, Manner, ServiceLoss, Time};

/// Fewer failures than this can be strays, and so can any that are not this many times as frequent as before.
const TELLING_FAILURES: u64 = 3;
const TELLING_RISE: f64 = 10.0;

/// What shows that a fault had its effect.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Bite {
    PodsLeft,
    /// Its nodes had no pod to take, so it touches no target.
    NothingToTake,
    /// Its nodes stopped being Ready, or were deleted.
    NodesDown,
    HeartbeatsStopped,
    RequestsFailed,
    ReplicasSet,
    /// Its nodes' kernels dropped packets that were for their pods.
    PacketsDropped,
}

/// The evidence that a fault had its effect. Each manner has its own.
pub fn of(log: &RunLog, id: FaultId) -> Found<Bite> {
    let fault = log.fault(id);
    let targets = || log.targets.iter().map(|target| FaultOnTarget::new(log, id, target));
    let nodes: Vec<_> = fault.start.nodes.iter().map(|name| log.cluster.nodes.get(name)).collect();
    let every_node =
        |shows: &dyn Fn(&NodeLog) -> bool| !nodes.is_empty() && nodes.iter().all(|it| it.is_some_and(shows));
    let is_in_span = |times: &[Time]| first_from(times, fault.at).is_some_and(|at| at <= log.span_end(id));
    let is_down = |node: &NodeLog| is_in_span(&node.not_ready) || is_in_span(&node.gone);
    let pods_left = targets().any(|on| !withdrawn(on).is_empty());
    let requests_failed = || targets().filter(|on| on.target.sends_requests()).any(failures_rose);

    let bite = match fault.start.manner() {
        // A watch's fault is made of what was seen to happen.
        Manner::Rolling | Manner::Cordoned if fault.sighting.is_some() => {
            Some(if fault.start.victims.is_empty() { Bite::NothingToTake } else { Bite::PodsLeft })
        }
        Manner::Graceful if pods_left || (fault.evictions > 0 && fault.applied.is_some()) => Some(Bite::PodsLeft),
        Manner::Graceful => (fault.start.displaced == 0).then_some(Bite::NothingToTake),
        Manner::Collected if every_node(&is_down) => Some(Bite::NodesDown),
        // A finalizer can hold the Node until after its pods have gone.
        Manner::Collected => pods_left.then_some(Bite::PodsLeft),
        Manner::Abrupt if every_node(&is_down) => Some(Bite::NodesDown),
        Manner::Abrupt if every_node(&|node| is_down(node) || fell_silent(log, id, node)) => {
            Some(Bite::HeartbeatsStopped)
        }
        // Failures cannot say which of several nodes went, unless none was heard from.
        Manner::Abrupt => {
            let may_all_be_down = nodes.len() == 1 || every_node(&|node| is_down(node) || !was_heard(log, id, node));
            (may_all_be_down && requests_failed()).then_some(Bite::RequestsFailed)
        }
        Manner::Scaled => is_rescaled(log, id).then_some(Bite::ReplicasSet),
        Manner::Rolling if pods_left => Some(Bite::PodsLeft),
        Manner::Rolling if log.cluster.nodes.values().any(is_down) => Some(Bite::NodesDown),
        Manner::Rolling => requests_failed().then_some(Bite::RequestsFailed),
        // It is a fault only because they did.
        Manner::Cordoned if targets().any(|on| on.target.sends_requests()) => Some(Bite::RequestsFailed),
        Manner::Cordoned => Some(Bite::PodsLeft),
    };
    unless(silence::doubt(log, id))?;
    // The kernel's count shows a partition that was too brief for the control plane to notice.
    let bite = bite.or((fault.dropped_packets > 0).then_some(Bite::PacketsDropped));
    bite.ok_or_else(|| vec![DoubtKind::NoEffect(fault.start.manner())])
}

/// Whether a fault touches a target, and otherwise why not.
pub fn touch(on: FaultOnTarget) -> Result<(), DoubtKind> {
    let is_touched = match (on.manner(), on.before()) {
        (Manner::Cordoned, _) if on.fault.sighting.is_some() => false,
        (Manner::Cordoned, _) => on.target.traffic.last_failure_in(on.fault.at, on.span_end()).is_some(),
        // It may have taken other pods, and none of the target's.
        (Manner::Graceful, Some(_)) if on.fault.blocked.is_some() => !withdrawn(on).is_empty(),
        (Manner::Graceful | Manner::Abrupt | Manner::Collected, Some(before)) => !before.hit.is_empty(),
        (Manner::Scaled, Some(before)) if before.scaled => before.wanted != before.ready,
        (Manner::Rolling | Manner::Scaled, Some(_)) => !withdrawn(on).is_empty(),
        // With no endpoints to watch, it must at least take a pod that the URL could lead to.
        (_, None) => on.fault.start.displaced > 0 && losses_behind_url(on).is_none_or(|losses| !losses.is_empty()),
    };
    match on.before() {
        _ if is_touched => Ok(()),
        Some(_) => Err(DoubtKind::NoEndpointAffected),
        None => Err(DoubtKind::NoPodDisplaced),
    }
}

/// That the target's recovery does not rest on the nodes that the fault took.
pub fn did_without(Measured { on, recovery, .. }: Measured) -> Found<()> {
    let pods = match recovery {
        // One that is assisted is judged as that.
        Some(recovery) => {
            let unaided = recovery.restored.filter(|_| !recovery.is_assisted());
            let arrivals = unaided.map(|at| on.arrivals_on(&on.fault.start.nodes, at)).unwrap_or_default();
            (!arrivals.is_empty()).then(|| arrivals.iter().map(|flip| flip.name.clone()).collect())
        }
        None => {
            let all_may = losses_behind_url(on).is_none_or(|losses| losses.iter().all(|loss| loss.may_return));
            (on.fault.pods_returned && all_may).then(Vec::new)
        }
    };
    unless(pods.map(|pods| DoubtKind::PodsCameBack { pods }))
}

/// The ids of the target's endpoints that the fault was seen to take.
pub(super) fn withdrawn(on: FaultOnTarget<'_>) -> BTreeSet<&str> {
    if on.manner().is_aimed() {
        let flips = on.target.endpoints.flips_in(on.fault.at, on.span_end()).iter();
        return flips.filter(|flip| !flip.ready && on.hits(&flip.id)).map(|flip| flip.id.as_str()).collect();
    }
    let gone: BTreeSet<_> = on.flips_until_undone().iter().filter(|it| !it.ready).map(|it| it.id.as_str()).collect();
    let mut by_others = 0;
    for change in on.outside_until(on.span_end()).filter(|change| on.concerns(change)) {
        match (change.kind, change.replicas) {
            (InterferenceKind::Scale, Some(replicas)) => {
                by_others += replicas.from.saturating_sub(replicas.to) as usize
            }
            (InterferenceKind::Rollout | InterferenceKind::WorkloadDeleted | InterferenceKind::NodeLost, _) => {
                return BTreeSet::new();
            }
            _ => {}
        }
    }
    if gone.len() > by_others { gone } else { BTreeSet::new() }
}

/// What the fault takes of the Services that an unwatched target's requests could reach; `None` if that is not known.
fn losses_behind_url(on: FaultOnTarget<'_>) -> Option<Vec<&ServiceLoss>> {
    let losses = on.fault.start.services.as_ref()?.iter();
    Some(match &on.target.info.path.entrance {
        Entrance::Other(service) => losses.filter(|loss| loss.service == *service).collect(),
        Entrance::Own | Entrance::Front(_) | Entrance::Unknown => losses.collect(),
    })
}

/// From when a fault was in force until its undoing, or the next fault.
fn held(log: &RunLog, id: FaultId) -> (Time, Time) {
    let end = log.undone_at(id).unwrap_or(Time::MAX).min(log.span_end(id));
    (log.fault(id).applied.unwrap_or(end), end)
}

fn was_heard(log: &RunLog, id: FaultId, node: &NodeLog) -> bool {
    let (from, to) = held(log, id);
    node.heartbeats.iter().any(|&(heard, age)| (from + WATCH_LAG..to).contains(&(heard - age)))
}

/// Whether a heartbeat was half an interval overdue by the end of the hold, on a watch that did not break.
fn fell_silent(log: &RunLog, id: FaultId, node: &NodeLog) -> bool {
    let (_, to) = held(log, id);
    // Only the watch's own times count, since a heartbeat's age depends on the node's clock.
    let Some(&(heard, _)) = node.heartbeats.iter().rfind(|(heard, _)| *heard < to) else { return false };
    let is_overdue = !node.heartbeat_interval.is_zero() && to - heard > node.heartbeat_interval * 3 / 2 + WATCH_LAG;
    // A watch that has hung is found out late, so only the next heartbeat shows that it was up.
    let next = node.heartbeats.iter().map(|&(heard, _)| heard).find(|&heard| heard >= to);
    let broke = first_from(&node.heartbeats_unseen, heard);
    is_overdue && next.is_some_and(|next| broke.is_none_or(|broke| broke > next))
}

/// Whether a target's requests failed far more often while the fault was in force than before the first one.
fn failures_rose(on: FaultOnTarget) -> bool {
    failures_rose_before(on, held(on.log, on.id).1)
}

/// The same, from the fault's start until `to`.
pub(super) fn failures_rose_before(on: FaultOnTarget, to: Time) -> bool {
    let during = on.target.traffic.tally(on.fault.at, to);
    let before = on.target.traffic.tally(Time::ZERO, on.log.fault(FaultId(0)).at);
    let failing = |availability: Option<f64>| 1.0 - availability.unwrap_or(1.0);
    during.failed >= TELLING_FAILURES
        && failing(during.availability()) >= (TELLING_RISE * failing(before.availability())).min(1.0)
}

fn is_rescaled(log: &RunLog, id: FaultId) -> bool {
    let fault = log.fault(id);
    let mut own = log.runner.changes.values().filter(|logged| logged.step == Some(fault.step));
    fault.applied.is_some()
        && own.any(|logged| matches!(logged.change, Some(Change::Scale { from, to, .. }) if from != to))
}
