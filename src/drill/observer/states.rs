//! Kubernetes objects, cut down to what the journal keeps of them.

use crate::journal::{ClusterEvent, EndpointState, NodeState, PodState};
use crate::k8s::objects::{Backend, Event, Owners, Pod, WatchedNode};

pub fn endpoint(backend: &Backend<'_>) -> EndpointState {
    EndpointState {
        id: backend.id.into(),
        name: backend.name.into(),
        node: backend.node.map(Into::into),
        ready: backend.ready,
        lingers: backend.routable && !backend.ready,
        still_serves: backend.serving && !backend.ready,
    }
}

pub fn node(WatchedNode { node, cordoned_by }: &WatchedNode) -> NodeState {
    NodeState {
        name: node.name().to_owned(),
        zone: node.zone().map(Into::into),
        ready: node.is_ready(),
        cordoned: node.spec.unschedulable,
        evicting: node.is_evicting(),
        retiring: node.is_retiring(),
        cordoned_by: cordoned_by.clone().filter(|_| node.spec.unschedulable),
        scheduling_digest: Some(node.scheduling_digest()),
    }
}

pub fn pod(pod: &Pod, owners: &Owners, targets: Vec<usize>) -> PodState {
    let disruption = pod.condition("DisruptionTarget").filter(|it| it.is_true()).map(|it| it.reason.as_str());
    let containers = &pod.status.container_statuses;
    let all = |has: fn(&crate::k8s::objects::ContainerState) -> bool| {
        !containers.is_empty() && containers.iter().all(|it| has(&it.state))
    };
    PodState {
        uid: pod.metadata.uid.clone(),
        name: pod.key(),
        targets,
        node: pod.node().map(Into::into),
        running: all(|state| state.running.is_some()),
        ready: pod.is_ready(),
        terminating: pod.is_terminating(),
        exited: pod.is_finished() || (pod.is_terminating() && all(|state| state.terminated.is_some())),
        trouble: if pod.is_terminating() { None } else { pod.trouble() },
        lacks_room: lacks_room(pod),
        pushed_out: disruption.is_some_and(|reason| reason != "EvictionByEvictionAPI"),
        evicted: disruption == Some("EvictionByEvictionAPI"),
        toleration_s: pod.unreachable_toleration_s(),
        workload: Some(owners.workload_of(pod).to_string()),
        preempted: matches!(disruption, Some("PreemptionByScheduler" | "PreemptionByKubeScheduler")),
        nominated: Some(pod.status.nominated_node_name.clone()).filter(|node| !node.is_empty()),
        gated: pod.unmet_gate().is_some(),
        killed: pod.is_terminating() && was_killed(pod),
    }
}

fn was_killed(pod: &Pod) -> bool {
    const BY_SIGKILL: i32 = 128 + 9;
    let mut ends = pod.status.container_statuses.iter().filter_map(|status| status.state.terminated.as_ref());
    // The kubelet gives the same code to a container that it has lost track of.
    ends.any(|end| end.exit_code == BY_SIGKILL && end.reason == "Error")
}

/// The scheduler gives its reasons in words alone.
fn lacks_room(pod: &Pod) -> bool {
    let refusal = pod.condition("PodScheduled").filter(|condition| !condition.is_true());
    refusal
        .is_some_and(|it| ["Insufficient ", "Too many pods", "free ports"].iter().any(|why| it.message.contains(why)))
}

/// `workload` is the one that its object is, or is part of.
pub fn event(event: &Event, workload: Option<String>) -> ClusterEvent {
    let about = &event.involved_object;
    ClusterEvent {
        object: format!("{} {}/{}", about.kind, about.namespace, about.name),
        // Only a pod's is needed, and a Service's or a workload's may be the key of the settings' digests.
        uid: if about.kind == "Pod" { about.uid.clone() } else { String::new() },
        reason: event.reason.clone(),
        message: event.message.clone(),
        warning: event.is_warning(),
        workload,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_is_recorded_with_no_uid_but_a_pods() {
        let recorded = |kind| {
            let about = serde_json::json!({"involvedObject": {"kind": kind, "uid": "u1"}});
            event(&serde_json::from_value(about).unwrap(), None).uid
        };
        assert_eq!(["Pod", "Service", "Deployment"].map(recorded), ["u1", "", ""]);
    }
}
