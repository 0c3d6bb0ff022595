//! Why a Job's pod has not started, and how long that is worth waiting for.

use std::time::Duration;

use crate::k8s::objects::{Event, Pod};
use crate::text::clipped;

/// For a slow image, or a node that an autoscaler is adding.
const SLOW: Duration = Duration::from_mins(10);
/// Long enough for an autoscaler to say that it has noticed.
const UNSCHEDULABLE: Duration = Duration::from_secs(20);
/// The Job controller may not have seen the new ServiceAccount yet.
const NOT_CREATED: Duration = Duration::from_secs(5);
const WARNED: Duration = Duration::from_secs(45);

/// What keeps a pod from starting, and how long to wait for it.
#[derive(Debug, PartialEq)]
pub struct StartDelay {
    pub why: String,
    pub patience: Duration,
}

/// Explains why a Job is not running. `pod` is pending, and `events` are its own; with no pod, they are the Job's.
pub fn start_delay(pod: Option<&Pod>, events: &[Event]) -> StartDelay {
    let delay = |why: String, patience| StartDelay { why: clipped(&why, 700), patience };
    let warning = events.iter().filter(|event| event.is_warning()).max_by_key(|event| event.last_seen());
    let Some(pod) = pod else {
        return match warning {
            Some(event) => delay(format!("the cluster will not create its pod: {}", event.message), NOT_CREATED),
            None => delay("it has no pod yet".into(), SLOW),
        };
    };
    if let Some(scheduling) = pod.condition("PodScheduled").filter(|condition| !condition.is_true()) {
        let helped = events.iter().any(|event| matches!(event.reason.as_str(), "TriggeredScaleUp" | "Nominated"));
        let why = format!("its pod needs a node that the drill leaves alone: {}", scheduling.message);
        return delay(why, if helped { SLOW } else { UNSCHEDULABLE });
    }
    let statuses = pod.status.init_container_statuses.iter().chain(&pod.status.container_statuses);
    let mut waits = statuses.filter_map(|status| status.state.waiting.as_deref());
    match (waits.find(|wait| !matches!(wait.reason.as_str(), "ContainerCreating" | "PodInitializing")), warning) {
        (Some(wait), _) if wait.reason.contains("Image") => {
            let why = format!(
                "its image cannot be pulled; check --image and --image-pull-secret ({}: {})",
                wait.reason, wait.message
            );
            delay(why, Duration::ZERO)
        }
        (Some(wait), _) => delay(format!("{}: {}", wait.reason, wait.message), Duration::ZERO),
        (None, Some(event)) if event.reason != "FailedScheduling" && !is_pulling(events) => {
            delay(format!("{}: {}", event.reason, event.message), WARNED)
        }
        (None, _) => delay(format!("its pod is starting on {}", pod.node().unwrap_or("some node")), SLOW),
    }
}

/// Whether a pod has got as far as its image, by when any trouble with its volumes or its network is over.
fn is_pulling(events: &[Event]) -> bool {
    events.iter().any(|event| matches!(event.reason.as_str(), "Pulling" | "Pulled"))
}

/// Explains a pod that ended without having begun a run.
pub fn early_exit(pod: &Pod) -> String {
    let ended = pod.status.container_statuses.iter().find_map(|status| status.state.terminated.as_deref());
    match ended {
        Some(end) => format!(
            "its pod ended with exit code {}; --image must have gameday {} or later as its entrypoint. It said: {}",
            end.exit_code,
            env!("CARGO_PKG_VERSION"),
            clipped(if end.message.trim().is_empty() { "nothing" } else { end.message.trim() }, 1000)
        ),
        None => format!("its pod was turned away: {} {}", pod.status.reason, pod.status.message),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read<T: serde::de::DeserializeOwned>(text: &str) -> T {
        serde_yaml::from_str(text).unwrap()
    }

    #[test]
    fn only_what_may_pass_is_waited_for() {
        let unscheduled = "status: {conditions: [{type: PodScheduled, status: 'False', message: 0/3 nodes}]}";
        let creating = "status: {containerStatuses: [{state: {waiting: {reason: ContainerCreating}}}]}";
        let sandbox = "{type: Warning, reason: FailedCreatePodSandBox, message: no address}";
        for (pod, events, why, patience) in [
            (unscheduled, "", "0/3 nodes", UNSCHEDULABLE),
            (unscheduled, "{reason: TriggeredScaleUp}", "0/3 nodes", SLOW),
            (creating, "{type: Warning, reason: FailedScheduling}", "is starting", SLOW),
            (creating, sandbox, "no address", WARNED),
            (creating, &format!("{sandbox}, {{reason: Pulling}}"), "is starting", SLOW),
            (&creating.replace("ContainerCreating", "ErrImagePull"), "", "--image-pull-secret", Duration::ZERO),
        ] {
            let found = start_delay(Some(&read(pod)), &read::<Vec<Event>>(&format!("[{events}]")));
            assert!(found.why.contains(why) && found.patience == patience, "{events}: {found:?}");
        }
        let forbidden = start_delay(None, &[read("{type: Warning, reason: FailedCreate, message: exceeded quota}")]);
        assert!(forbidden.why.contains("exceeded quota") && forbidden.patience == NOT_CREATED);
    }
}
