//! Why endpoints did not come back.

use std::collections::BTreeMap;

use super::convergence::EndpointRecovery;
use super::fault_on_target::FaultOnTarget;
use super::log::cluster::PodLog;
use super::log::endpoints::WATCH_LAG;
use super::result::Unconverged;
use crate::journal::ClusterEvent;
use crate::model::{Manner, Time};

/// Something that stood in the way of a recovery.
#[derive(Debug, Clone)]
pub enum Obstacle {
    /// The cluster's latest word on why a pod was not serving. `reason` is that of the Event, if it came in one.
    PodHeldUp { pod: String, reason: Option<String>, message: String },
    /// The latest warning of its kind about a workload, a Service or the autoscaler.
    Warning(ClusterEvent),
    /// A pod was still tolerating its dead node; `None` is for ever.
    Tolerating { pod: String, toleration_s: Option<u64> },
}

/// The obstacles to a recovery that did not come by itself.
pub(super) fn of(on: FaultOnTarget, recovery: &EndpointRecovery) -> Vec<Obstacle> {
    if recovery.reason == Some(Unconverged::NotAffected) || (recovery.restored.is_some() && !recovery.is_assisted()) {
        return Vec::new();
    }
    let until = unaided_until(on, recovery);
    let unaided = on.fault.at..=until;

    let mut obstacles = Vec::new();
    for pod in unready_at(on, until) {
        let complaints = pod.complaints.iter().filter(|complaint| unaided.contains(&complaint.at));
        let latest: BTreeMap<_, _> = complaints.map(|complaint| (&complaint.reason, &complaint.message)).collect();
        obstacles.extend(latest.into_iter().map(|(reason, message)| Obstacle::PodHeldUp {
            pod: pod.state.name.clone(),
            reason: reason.clone(),
            message: message.clone(),
        }));
    }

    let warnings = on.log.cluster.warnings.iter().filter(|(at, _)| unaided.contains(at));
    let latest: BTreeMap<_, _> = warnings.map(|(_, event)| ((&event.object, &event.reason), event)).collect();
    obstacles.extend(latest.into_values().cloned().map(Obstacle::Warning));

    if on.manner() == Manner::Abrupt
        && recovery.withdrawn.is_some()
        && let Some(pod) = on.hit_pods().find(|pod| pod.left().is_none_or(|left| left > until))
    {
        obstacles.push(Obstacle::Tolerating { pod: pod.state.name.clone(), toleration_s: pod.state.toleration_s });
    }
    obstacles
}

/// Whether a replacement had been turned away by the scheduler and still had no node.
pub(super) fn is_stranded(on: FaultOnTarget, recovery: &EndpointRecovery) -> bool {
    let until = unaided_until(on, recovery);
    on.target_pods().any(|pod| pod.is_stranded_at(until))
}

/// The end of the time in which the cluster was left to recover by itself.
fn unaided_until(on: FaultOnTarget, recovery: &EndpointRecovery) -> Time {
    // A pod can be heard to be scheduled just before the uncordon that let it.
    let helped = recovery.assisted_at.filter(|&at| Some(at) != on.undone_at()).map(|at| at - WATCH_LAG);
    helped.or(on.undone_at()).map_or(recovery.until, |at| at.clamp(on.fault.at, recovery.until.max(on.fault.at)))
}

/// The target's pods that existed at a moment, and were neither ready nor leaving.
fn unready_at(on: FaultOnTarget<'_>, at: Time) -> impl Iterator<Item = &PodLog> {
    on.target_pods().filter(move |pod| {
        let was_ready = pod.state.ready && pod.ready.is_some_and(|ready| ready <= at);
        pod.created <= at && !was_ready && pod.left().is_none_or(|left| left > at)
    })
}
