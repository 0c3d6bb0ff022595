//! What the cluster said about a recovery that was slow or did not come. Warnings about anything else are left out.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::convergence::EndpointRecovery;
use super::fault_on_target::FaultOnTarget;
use super::log::cluster::{Complaint, PodLog};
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
    /// A pod on a dead node had been told to stop, and its replacement needs its name.
    HoldsItsName { pod: String },
}

/// What a pod is waiting for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Wait {
    Creation,
    Scheduling,
    Start,
    Readiness,
    Gate,
    Routing,
    Termination,
}

impl Wait {
    /// The reasons of the Events that can explain it.
    fn reasons(self) -> &'static [&'static str] {
        match self {
            Self::Creation => &["FailedCreate", "ReplicaSetCreateError"],
            Self::Scheduling => &[
                "TriggeredScaleUp",
                "NotTriggerScaleUp",
                "FailedScaleUp",
                "FailedToScaleUpGroup",
                "ScaleUpFailed",
                "ScaleUpTimedOut",
                "MaxNodesTotalReached",
                "ClusterUnhealthy",
            ],
            Self::Start => &[
                "Failed",
                "BackOff",
                "ErrImageNeverPull",
                "InspectFailed",
                "FailedMount",
                "FailedAttachVolume",
                "FailedMapVolume",
                "FailedCreatePodSandBox",
                "FailedCreatePodContainer",
                "NetworkNotReady",
                "FailedPostStartHook",
            ],
            Self::Readiness => &["Unhealthy", "BackOff", "Failed", "FailedPostStartHook"],
            Self::Gate => &[],
            Self::Routing => &["FailedToCreateEndpoint", "FailedToUpdateEndpoint", "FailedToUpdateEndpointSlices"],
            Self::Termination => &["FailedKillPod", "FailedPreStopHook"],
        }
    }

    /// What a pod that is not ready was waiting for at a moment, and since when.
    fn of(pod: &PodLog, at: Time) -> (Self, Time) {
        let stages = [(Self::Gate, pod.gated), (Self::Readiness, pod.running), (Self::Start, pod.scheduled)];
        let reached = stages.into_iter().find_map(|(wait, since)| Some((wait, since.filter(|&since| since <= at)?)));
        reached.unwrap_or((Self::Scheduling, pod.created))
    }
}

/// The obstacles to a recovery that did not come by itself.
pub(super) fn of(on: FaultOnTarget, recovery: &EndpointRecovery) -> Vec<Obstacle> {
    if recovery.reason == Some(Unconverged::NotAffected) || (recovery.restored.is_some() && !recovery.is_assisted()) {
        return Vec::new();
    }
    let until = unaided_until(on, recovery);
    let mut obstacles = at_end(on.target_pods(), &own_warnings(on), on.fault.at..=until);
    if on.manner() == Manner::Abrupt && recovery.withdrawn.is_some() {
        obstacles.extend(on_dead_node(on.hit_pods(), on.has_named_pods(), until));
    }
    obstacles
}

/// What held a workload's pods up at the end of a time.
pub(super) fn at_end<'a>(
    pods: impl Iterator<Item = &'a PodLog>,
    warnings: &[&(Time, ClusterEvent)],
    time: RangeInclusive<Time>,
) -> Vec<Obstacle> {
    let (from, until) = time.clone().into_inner();
    let mut waits = vec![Wait::Creation, Wait::Routing];
    let mut obstacles = Vec::new();
    for pod in pods.filter(|pod| is_unready_at(pod, until)) {
        let (wait, since) = Wait::of(pod, until);
        obstacles.extend(about_pod(pod, wait, since.max(from)..=until));
        waits.push(wait);
    }
    obstacles.extend(about_owners(warnings, &waits, time));
    obstacles
}

/// What the cluster said of a pod in a time that explains its wait.
pub(super) fn about_pod(pod: &PodLog, wait: Wait, time: RangeInclusive<Time>) -> Vec<Obstacle> {
    let (from, to) = time.into_inner();
    let explains = |complaint: &&Complaint| match complaint.reason.as_deref() {
        // Events come by another watch than the pod's own status.
        Some(reason) => wait.reasons().contains(&reason) && (from - WATCH_LAG..=to + WATCH_LAG).contains(&complaint.at),
        None => (from..=to).contains(&complaint.at) && Wait::of(pod, complaint.at).0 == wait,
    };
    let latest: BTreeMap<_, _> = pod.complaints.iter().filter(explains).map(|it| (&it.reason, &it.message)).collect();
    let held_up = |(reason, message): (&Option<String>, &String)| Obstacle::PodHeldUp {
        pod: pod.state.name.clone(),
        reason: reason.clone(),
        message: message.clone(),
    };
    latest.into_iter().map(held_up).collect()
}

/// The latest warning of each kind that explains one of these waits.
pub(super) fn about_owners(
    warnings: &[&(Time, ClusterEvent)],
    waits: &[Wait],
    time: RangeInclusive<Time>,
) -> Vec<Obstacle> {
    let explains = |event: &ClusterEvent| waits.iter().any(|wait| wait.reasons().contains(&event.reason.as_str()));
    let chosen = warnings.iter().filter(|(at, event)| time.contains(at) && explains(event));
    let latest: BTreeMap<_, _> = chosen.map(|(_, event)| ((&event.object, &event.reason), event)).collect();
    latest.into_values().cloned().map(Obstacle::Warning).collect()
}

/// The warnings about a target's own workloads and Service, and about the autoscaler.
pub(super) fn own_warnings(on: FaultOnTarget<'_>) -> Vec<&(Time, ClusterEvent)> {
    let is_own = |workload: &String| {
        workload.starts_with("ConfigMap ")
            || workload.strip_prefix("Service ") == on.target.info.service.as_deref()
            || on.target_pods().any(|pod| pod.state.workload.as_ref() == Some(workload))
    };
    on.log.cluster.warnings.iter().filter(|(_, event)| event.workload.as_ref().is_none_or(is_own)).collect()
}

/// Why pods on a dead node had no replacement at a moment.
pub(super) fn on_dead_node<'a>(pods: impl Iterator<Item = &'a PodLog>, are_named: bool, at: Time) -> Option<Obstacle> {
    let mut pods = pods.filter(|pod| pod.ended.is_none_or(|ended| ended > at));
    pods.find_map(|pod| match pod.terminating.filter(|&since| since <= at) {
        None => Some(Obstacle::Tolerating { pod: pod.state.name.clone(), toleration_s: pod.state.toleration_s }),
        Some(_) => are_named.then(|| Obstacle::HoldsItsName { pod: pod.state.name.clone() }),
    })
}

/// Whether a replacement had been turned away by the scheduler, or could not be made while a dead node had its name.
pub(super) fn is_stranded(on: FaultOnTarget, recovery: &EndpointRecovery) -> bool {
    let until = unaided_until(on, recovery);
    let is_held = on.manner() == Manner::Abrupt
        && matches!(
            on_dead_node(on.hit_pods(), on.has_named_pods(), until),
            Some(Obstacle::HoldsItsName { .. } | Obstacle::Tolerating { toleration_s: None, .. })
        );
    is_held || on.target_pods().any(|pod| pod.is_stranded_at(until))
}

/// The end of the time in which the cluster was left to recover by itself.
pub(super) fn unaided_until(on: FaultOnTarget, recovery: &EndpointRecovery) -> Time {
    // A pod can be heard to be scheduled just before the uncordon that let it.
    let helped = recovery.assisted_at.filter(|&at| Some(at) != on.undone_at()).map(|at| at - WATCH_LAG);
    helped.or(on.undone_at()).map_or(recovery.until, |at| at.clamp(on.fault.at, recovery.until.max(on.fault.at)))
}

/// Whether a pod existed at a moment, and was neither ready nor leaving.
fn is_unready_at(pod: &PodLog, at: Time) -> bool {
    let was_ready = pod.state.ready && pod.ready.is_some_and(|ready| ready <= at);
    pod.created <= at && !was_ready && pod.left().is_none_or(|left| left > at)
}
