//! Why a pod has not started, and how long that is worth waiting for.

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

const OTHER_PROCESSOR: &str =
    "its image is for another architecture than its node's; `gameday image push --binary` takes a build for that";

/// What keeps a pod from starting, and how long to wait for it.
#[derive(Debug, PartialEq)]
pub struct StartDelay {
    pub why: String,
    pub patience: Duration,
}

/// Explains why a pod is not running. `events` are its own; with no pod, they are those of what should make it.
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
        let need = if pod.metadata.is_probes() { "is turned away" } else { "needs a node that the drill leaves alone" };
        let why = format!("its pod {need}: {}", scheduling.message);
        return delay(why, if helped { SLOW } else { UNSCHEDULABLE });
    }
    let statuses = pod.status.init_container_statuses.iter().chain(&pod.status.container_statuses);
    let mut waits = statuses.filter_map(|status| status.state.waiting.as_deref());
    match (waits.find(|wait| !matches!(wait.reason.as_str(), "ContainerCreating" | "PodInitializing")), warning) {
        (Some(wait), _) if wait.message.contains("no match for platform") => {
            delay(format!("{OTHER_PROCESSOR} ({})", wait.message), Duration::ZERO)
        }
        (Some(wait), _) if wait.message.contains("runAsNonRoot") => {
            let way_out = "give it a numeric USER, or set `user` under `runner` or `probes`";
            delay(format!("its image names no user id but root's; {way_out} ({})", wait.message), Duration::ZERO)
        }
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

/// Whether a container's last words say that its program is for another architecture.
pub fn is_for_other_processor(said: &str) -> bool {
    said.contains("exec format error")
}

/// Explains a pod that ended without having begun a run.
pub fn early_exit(pod: &Pod) -> String {
    let ended = pod.status.container_statuses.iter().find_map(|status| status.state.terminated.as_deref());
    match ended {
        Some(end) if is_for_other_processor(&end.message) => OTHER_PROCESSOR.into(),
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
