//! How the targets of a run in progress stand.
//!
//! These queries run many times a second while records wait, so each reads only running totals and the recent past.

use std::time::Duration;

use super::convergence::EndpointRecovery;
use super::fault_on_target::FaultOnTarget;
use super::log::cluster::PodLog;
use super::log::{RunLog, TargetLog};
use super::result::StepResult;
use super::traffic::{Tally, Traffic};
use crate::model::{StepOutcome, Time};

/// The time over which a status gives the availability.
const STATUS_SPAN: Duration = Duration::from_secs(2);

/// How one target stands now.
pub struct TargetStatus<'a> {
    pub name: &'a str,
    /// Over the last two seconds.
    pub availability: Option<f64>,
    /// Over the whole run; `None` if it sends nothing.
    pub failed: Option<u64>,
    pub ready: Option<usize>,
    pub wanted: Option<usize>,
    /// How long requests have been failing, if they are now.
    pub open_gap_s: Option<f64>,
}

/// What a target has yet to do before it has recovered.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Unsettled {
    WatchLost,
    TooFewReady {
        ready: usize,
        wanted: usize,
    },
    /// The endpoints that a fault is aimed at are still ready.
    NotWithdrawn,
    /// Enough endpoints are ready, but have not been for `settle`.
    NotHeld,
    PodsMoving,
    NotQuiet {
        settle: Duration,
    },
}

/// Why a target's baseline is unhealthy.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum BaselineFlaw {
    MostlyUnmeasured,
    TooManyFailures,
}

/// What is wrong with a baseline of these requests, if anything.
pub fn baseline_flaw(tally: &Tally, min_availability: f64) -> Option<BaselineFlaw> {
    if tally.unmeasured > tally.sent() {
        return Some(BaselineFlaw::MostlyUnmeasured);
    }
    (tally.availability()? < min_availability - 1e-12).then_some(BaselineFlaw::TooManyFailures)
}

/// How each target stands now.
pub fn statuses(log: &RunLog) -> impl Iterator<Item = TargetStatus<'_>> {
    log.targets.iter().map(|target| {
        let (traffic, horizon) = (&target.traffic, horizon(log, target));
        let is_failing = traffic.last_failure_in(horizon - target.info.pace.gap_merge, Time::MAX).is_some();
        TargetStatus {
            name: &target.info.name,
            availability: traffic.tally(horizon - STATUS_SPAN, horizon).availability(),
            failed: target.sends_requests().then(|| traffic.failed()),
            ready: target.endpoints.ready_now(),
            wanted: target.wanted,
            open_gap_s: if is_failing { traffic.gaps_since(horizon).last().map(|gap| gap.duration_s) } else { None },
        }
    })
}

/// When a target's latest gap began, of those that the control URL can no longer excuse.
pub fn latest_gap_start(log: &RunLog, target: &TargetLog) -> Option<Time> {
    let horizon = horizon(log, target);
    let gaps = target.traffic.gaps_since(horizon);
    let mut starts = gaps.iter().map(|gap| Time::from_seconds(gap.start_s));
    starts.rfind(|start| log.control.is_none() || *start < horizon)
}

/// The step that is under way, with its number.
pub fn current_step(log: &RunLog) -> Option<(usize, &StepResult)> {
    let steps = &log.runner.steps;
    steps.last().filter(|step| step.outcome == StepOutcome::Unknown).map(|step| (steps.len(), step))
}

/// The time up to which a target's outcomes are final. A failure is not until the control URL's requests are in too.
pub(super) fn horizon(log: &RunLog, target: &TargetLog) -> Time {
    log.control.iter().map(Traffic::horizon).fold(target.traffic.horizon(), Time::min)
}

/// The first target, by name, that has yet to recover or be quiet for `settle` since `since`; `None` once all is calm.
/// `tolerated` is the availability that the baseline accepts as healthy.
pub fn unsettled(log: &RunLog, since: Time, tolerated: f64) -> Option<(&str, Unsettled)> {
    log.targets.iter().find_map(|target| {
        let why = unsettled_endpoints(log, target).or_else(|| unsettled_requests(log, target, since, tolerated))?;
        Some((target.info.name.as_str(), why))
    })
}

fn unsettled_endpoints(log: &RunLog, target: &TargetLog) -> Option<Unsettled> {
    if target.endpoints.watch_is_lost() {
        return Some(Unsettled::WatchLost);
    }
    // Only the latest fault to affect a target can be pending, since it supersedes the others.
    let latest_first = log.fault_ids().rev().map(|id| FaultOnTarget::new(log, id, target));
    let latest = latest_first.take_while(|on| on.fault.round == log.runner.round).find(|on| on.affected() > 0);
    let Some(pending) = latest.and_then(EndpointRecovery::of).filter(EndpointRecovery::is_pending) else {
        return is_rolling(log, target).then_some(Unsettled::PodsMoving);
    };
    let (ready, wanted) = (target.endpoints.ready_now().unwrap_or_default(), target.wanted.unwrap_or_default());
    Some(if ready < wanted {
        Unsettled::TooFewReady { ready, wanted }
    } else if pending.withdrawn.is_none() {
        Unsettled::NotWithdrawn
    } else {
        Unsettled::NotHeld
    })
}

fn unsettled_requests(log: &RunLog, target: &TargetLog, since: Time, tolerated: f64) -> Option<Unsettled> {
    let (settle, horizon) = (log.header.recovery.settle, horizon(log, target));
    // At a low rate no request need fall within `settle`, and a pinned client need not have its turn.
    let slots = target.info.slots_in_a_turn(target.wanted.unwrap_or(1)).unwrap_or_default().max(2);
    let turn = Duration::try_from_secs_f64(slots as f64 / target.info.pace.rate).unwrap_or_default();
    let recent = target.traffic.tally(horizon - settle.max(turn), Time::MAX).availability();
    let is_healthy = settle.is_zero() || recent.is_some_and(|recent| recent >= tolerated);
    (horizon < since + settle || !is_healthy).then_some(Unsettled::NotQuiet { settle })
}

/// Whether the latest fault is still moving a target's pods. A command can return long before its rollout is over.
fn is_rolling(log: &RunLog, target: &TargetLog) -> bool {
    let Some(id) = log.fault_ids().next_back() else { return false };
    let fault = log.fault(id);
    if fault.start.manner().is_aimed() || log.undone_at(id).is_some() {
        return false;
    }
    let recently = (log.now - log.header.recovery.settle).max(fault.at);
    // A pod is heard to be Ready a moment before its endpoint is.
    let is_moving = |pod: &PodLog| {
        pod.terminating.is_some_and(|at| at >= fault.at)
            || (pod.created >= fault.at && pod.ready.is_none_or(|at| at >= recently))
    };
    let in_transit = log.cluster.present_pods().any(|pod| pod.state.targets.contains(&target.id.0) && is_moving(pod));
    in_transit
        || target.rollout_since.is_some_and(|since| since >= fault.at)
        || !target.endpoints.flips_in(recently, log.now).is_empty()
}

/// Whether a target's requests and endpoints have been undisturbed for `quiet`, all of it after `since`.
pub(super) fn is_calm(log: &RunLog, target: &TargetLog, since: Time, quiet: Duration, tolerated: f64) -> bool {
    let horizon = horizon(log, target);
    let recent = target.traffic.tally(horizon - quiet, Time::MAX).availability();
    horizon >= since + quiet
        && recent.is_none_or(|recent| recent >= tolerated)
        && target.endpoints.flips_in((log.now - quiet).max(since), log.now).is_empty()
}
