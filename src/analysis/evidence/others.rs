//! The third condition: nobody else decided the outcome. A change counts only with a reason to think that it could have.

use std::time::Duration;

use super::{Found, Measured, unless};
use crate::analysis::convergence::{EndpointRecovery, ends_stranding};
use crate::analysis::doubts::DoubtKind;
use crate::analysis::fault_on_target::FaultOnTarget;
use crate::analysis::log::endpoints::WATCH_LAG;
use crate::analysis::log::outside::OutsideChange;
use crate::analysis::log::{FaultId, RunLog, TargetLog};
use crate::analysis::result::Gap;
use crate::model::{InterferenceKind as Kind, Manner, Time};

/// How long after the loss of a node or a pod its first failed request can come.
const SUDDEN: Duration = Duration::from_secs(5);
/// The same for a rollout, which takes its pods one by one.
const GRADUAL: Duration = Duration::from_secs(120);

/// That no change of someone else's could have turned a miss into what was seen.
pub fn undisturbed(Measured { on, window, recovery, .. }: Measured) -> Found<()> {
    let Some(recovery) = recovery else { return Ok(()) };
    let mut doubts = Vec::from_iter(scaled_in(on, recovery));
    // A rollout that began in the baseline is still under way in the first fault.
    let from = if on.id == FaultId(0) { Time::ZERO } else { on.fault.at };
    let changes = on.log.outside.between(from, window.end).iter();
    let deciding = changes.filter(|change| could_decide(on, recovery, change));
    doubts.extend(deciding.map(|change| DoubtKind::Interference(Box::new(change.clone()))));
    unless(doubts)
}

/// The changes of others that could have caused a gap, as indexes into all of them.
pub fn coinciding(log: &RunLog, target: &TargetLog, gap: &Gap) -> Vec<usize> {
    let (start, end) = (Time::from_seconds(gap.start_s), Time::from_seconds(gap.start_s + gap.duration_s));
    let coincides = |change: &OutsideChange| {
        let is_own = change.targets.contains(&target.id.0)
            || target.info.path.hops.iter().any(|hop| change.is_about(&hop.workload));
        let (before, after) = match change.kind {
            // A dead node is missed only at the end of its gap, and may have held any hop.
            Kind::NodeLost => (SUDDEN, target.info.pace.gap_merge + WATCH_LAG),
            Kind::PodDeleted | Kind::WorkloadDeleted if is_own => (SUDDEN, Duration::ZERO),
            // One that came when the gap was over, or ended it, is not its cause.
            Kind::Scale if is_own && change.is_scale_in() => (SUDDEN, Duration::ZERO),
            Kind::Rollout if is_own => (GRADUAL, Duration::ZERO),
            _ => return false,
        };
        let latest = if after.is_zero() { start + WATCH_LAG } else { end + after };
        (start - before..=latest).contains(&change.at)
    };
    let changes = log.outside.changes.iter().enumerate();
    changes.filter(|(_, change)| coincides(change)).map(|(index, _)| index).collect()
}

fn scaled_in(on: FaultOnTarget, recovery: &EndpointRecovery) -> Option<DoubtKind> {
    let restored = recovery.restored.filter(|_| recovery.scaled_in)?;
    let change = on.outside_until(restored + WATCH_LAG).filter(|it| on.concerns(it) && it.is_scale_in()).last();
    let replaced = on.target.endpoints.flips_in(on.fault.at, restored).iter().any(|flip| flip.ready);
    Some(DoubtKind::ScaledIn { change: change.cloned().map(Box::new), replaced })
}

fn could_decide(on: FaultOnTarget, recovery: &EndpointRecovery, change: &OutsideChange) -> bool {
    let is_in_recovery = (on.fault.at..=recovery.until + WATCH_LAG).contains(&change.at);
    let restored = recovery.restored.filter(|_| is_in_recovery);
    match change.kind {
        Kind::NodeLost | Kind::WorkloadDeleted if on.concerns(change) => change.at >= on.fault.at,
        // The pods that were measured are then not those that the fault met.
        Kind::Rollout if on.concerns(change) => change.at <= recovery.until,
        Kind::Scale if on.concerns(change) => restored.is_some() && !recovery.scaled_in && is_stuck(on, change.at),
        Kind::Scale | Kind::WorkloadDeleted => restored.is_some() && made_room(on, change),
        // Forced off its dead node, a pod is replaced without the wait that was to be measured.
        Kind::PodDeleted => is_in_recovery && on.hit_pods().any(|pod| pod.state.name == change.name),
        Kind::Uncordon | Kind::NodeBack | Kind::NodeChanged => {
            restored.is_some_and(|restored| ends_stranding(on, change, restored))
        }
        Kind::Budget => on.fault.waits.iter().any(|wait| {
            wait.budget == change.name && (wait.from..=wait.to.unwrap_or(Time::MAX) + WATCH_LAG).contains(&change.at)
        }),
        // An autoscaler's new node is the cluster's own answer to a fault, and a cordon can only hinder.
        Kind::NodeAdded | Kind::NodeRemoved | Kind::NodeLost | Kind::Cordon | Kind::Rollout | Kind::Unknown => false,
    }
}

/// Whether the recovery was waiting for more than a pod's start: a replacement was stranded, or was yet to be made.
fn is_stuck(on: FaultOnTarget, at: Time) -> bool {
    let is_stranded = on.target_pods().any(|pod| pod.is_stranded_at_change(at));
    let awaits_eviction = matches!(on.manner(), Manner::Abrupt | Manner::Collected)
        && on.hit_pods().any(|pod| pod.left().is_none_or(|left| left > at - WATCH_LAG));
    is_stranded || awaits_eviction
}

/// Whether another workload shrank while a replacement lacked room, which then found some with no new node.
fn made_room(on: FaultOnTarget, change: &OutsideChange) -> bool {
    let shrank = change.kind == Kind::WorkloadDeleted || change.is_scale_in();
    let mut waiting = on.target_pods().filter(|pod| pod.lacked_room && pod.is_stranded_at(change.at - WATCH_LAG));
    shrank
        && waiting.any(|pod| {
            pod.scheduled.is_some_and(|scheduled| !on.outside_until(scheduled).any(|it| it.kind == Kind::NodeAdded))
        })
}
