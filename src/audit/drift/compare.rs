//! Where a Service's pods, endpoints and nodes disagree at one moment.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use chrono::TimeDelta;

use super::{PROPAGATION, SLOW_START, View};
use crate::k8s::objects::{Backend, Condition, Endpoints, IntOrString, Pod, Timestamp, merge_slices};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Missing(Source),
    ListedUnready(Source),
    /// Its containers are ready and its node is back, but its `Ready` condition was never put back.
    ConditionStuck,
    OnDeadNode,
    PodGone(Source),
    PodUnready(Source),
    /// No drift: the pod is out of the endpoints because it is not ready.
    Unready,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Source {
    Slices,
    Legacy,
}

impl Kind {
    pub fn rule(self) -> &'static str {
        match self {
            Self::Missing(_) => "ready-pod-not-in-endpoints",
            Self::ListedUnready(_) | Self::ConditionStuck => "endpoint-stuck-not-ready",
            Self::OnDeadNode => "endpoint-on-dead-node",
            Self::PodGone(_) | Self::PodUnready(_) => "endpoint-without-pod",
            Self::Unready => "pod-not-ready",
        }
    }

    pub fn patience(self) -> Duration {
        // A kubelet that was cut off takes a while to hear that its pods were marked unready.
        if matches!(self, Self::Unready | Self::ConditionStuck) { SLOW_START } else { PROPAGATION }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Mismatch<'a> {
    pub kind: Kind,
    pub id: &'a str,
    pub name: &'a str,
    pub node: Option<&'a str>,
    pub pod: Option<&'a Pod>,
    /// By the cluster's clocks, when the change that the endpoints should have followed was made.
    pub changed_at: Option<Timestamp>,
}

pub fn mismatches<'a>(view: &View<'a>) -> Vec<Mismatch<'a>> {
    if view.service.selector().is_none() {
        return Vec::new();
    }
    let pods: Vec<_> = view.pods.iter().copied().filter(|pod| view.service.selects(pod)).collect();
    let mut found = against(Source::Slices, &merge_slices(view.slices.iter().copied(), None), &pods, view);
    // With that setting the legacy object lists every pod as ready, and so says nothing.
    let is_comparable = |legacy: &&Endpoints| !legacy.is_truncated() && !view.service.spec.publish_not_ready_addresses;
    if let Some(legacy) = view.endpoints.filter(is_comparable) {
        found.extend(against(Source::Legacy, &legacy_backends(legacy), &pods, view));
    }
    for pod in pods.into_iter().filter(|pod| pod.is_active() && !pod.is_ready() && pod.status.phase == "Running") {
        if !is_dead(pod.node(), view) {
            let is_gated = pod.condition("Ready").is_some_and(|ready| ready.reason == "ReadinessGatesNotReady");
            let should_be_ready = pod.condition("ContainersReady").is_some_and(Condition::is_true) && !is_gated;
            match (should_be_ready, view.nodes) {
                (false, _) => found.push(of_pod(Kind::Unready, pod)),
                (true, Some(_)) => {
                    let changed_at = ready_changed_at(pod).max(node_changed_at(pod.node(), view));
                    found.push(Mismatch { changed_at, ..of_pod(Kind::ConditionStuck, pod) });
                }
                // Every pod on a dead node looks like this, and the nodes are not known.
                (true, None) => {}
            }
        }
    }
    found
}

fn against<'a>(source: Source, backends: &[Backend<'a>], pods: &[&'a Pod], view: &View<'a>) -> Vec<Mismatch<'a>> {
    let mut found = Vec::new();
    let listed: HashMap<_, _> = backends.iter().map(|backend| (backend.id, backend)).collect();
    for pod in pods.iter().filter(|pod| pod.is_healthy() && !pod.status.pod_ip.is_empty()) {
        match listed.get(pod.metadata.uid.as_str()).or(listed.get(pod.status.pod_ip.as_str())) {
            // It is right to leave out a pod whose node has gone.
            _ if is_dead(pod.node(), view) => {}
            None if source == Source::Legacy && !has_a_port(pod, view) => {}
            None => found.push(of_pod(Kind::Missing(source), pod)),
            Some(backend) if !backend.ready && !backend.terminating => {
                found.push(of_pod(Kind::ListedUnready(source), pod));
            }
            Some(_) => {}
        }
    }
    let by_uid: HashMap<_, _> = pods.iter().map(|pod| (pod.metadata.uid.as_str(), *pod)).collect();
    for backend in backends.iter().filter(|backend| backend.ready && backend.is_pod) {
        let pod = by_uid.get(backend.id).copied();
        let (kind, changed_at) = match pod {
            _ if source == Source::Slices && is_dead(backend.node, view) => {
                (Kind::OnDeadNode, node_changed_at(backend.node, view))
            }
            Some(pod) if pod.is_healthy() => continue,
            Some(pod) if pod.is_active() => (Kind::PodUnready(source), ready_changed_at(pod)),
            _ => (Kind::PodGone(source), pod.and_then(deleted_at)),
        };
        found.push(Mismatch { kind, id: backend.id, name: backend.name, node: backend.node, pod, changed_at });
    }
    found
}

/// The legacy object leaves out a pod that has none of the named ports that the Service targets.
fn has_a_port(pod: &Pod, view: &View<'_>) -> bool {
    let declares = |name: &str| pod.spec.lasting_containers().flat_map(|it| &it.ports).any(|port| port.name == name);
    let ports = &view.service.spec.ports;
    ports.is_empty()
        || ports.iter().any(|port| match &port.target_port {
            Some(IntOrString::String(name)) => declares(name),
            _ => true,
        })
}

fn is_dead(node: Option<&str>, view: &View<'_>) -> bool {
    view.nodes.zip(node).is_some_and(|(nodes, name)| nodes.get(name).is_none_or(|node| !node.is_ready()))
}

fn of_pod(kind: Kind, pod: &Pod) -> Mismatch<'_> {
    let (id, name) = (&pod.metadata.uid, &pod.metadata.name);
    Mismatch { kind, id, name, node: pod.node(), pod: Some(pod), changed_at: ready_changed_at(pod) }
}

fn ready_changed_at(pod: &Pod) -> Option<Timestamp> {
    pod.condition("Ready")?.last_transition_time
}

fn node_changed_at(node: Option<&str>, view: &View<'_>) -> Option<Timestamp> {
    view.nodes?.get(node?)?.condition("Ready")?.last_transition_time
}

fn deleted_at(pod: &Pod) -> Option<Timestamp> {
    let grace = TimeDelta::try_seconds(pod.metadata.deletion_grace_period_seconds)?;
    pod.metadata.deletion_timestamp?.checked_sub_signed(grace)
}

pub fn legacy_backends(endpoints: &Endpoints) -> Vec<Backend<'_>> {
    let mut by_id = BTreeMap::new();
    for subset in &endpoints.subsets {
        for (addresses, ready) in [(&subset.addresses, true), (&subset.not_ready_addresses, false)] {
            for address in addresses {
                let pod = address.target_ref.as_ref().filter(|target| target.kind == "Pod" && !target.uid.is_empty());
                let (id, name) = pod.map_or((&address.ip, &address.ip), |pod| (&pod.uid, &pod.name));
                let node = address.node_name.as_deref();
                by_id.insert(id, Backend { id, name, is_pod: pod.is_some(), node, ready, terminating: false });
            }
        }
    }
    by_id.into_values().collect()
}
