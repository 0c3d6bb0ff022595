//! Where a Service's pods, endpoints and nodes disagree at one moment.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use chrono::TimeDelta;

use super::{PROPAGATION, SLOW_START, ServiceView};
use crate::audit::rules::{Rule, endpoints};
use crate::k8s::objects::{Backend, Condition, Endpoints, IntOrString, Pod, Timestamp, merge_slices};

/// A way in which a pod and its endpoint can disagree.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum MismatchKind {
    Missing(EndpointSource),
    ListedUnready(EndpointSource),
    /// Its containers are ready and its node is back, but its `Ready` condition was never put back.
    ConditionStuck,
    OnDeadNode,
    PodGone(EndpointSource),
    PodUnready(EndpointSource),
    /// No drift: the pod is out of the endpoints because it is not ready.
    Unready,
}

/// The objects that list a Service's endpoints.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum EndpointSource {
    Slices,
    Legacy,
}

impl MismatchKind {
    /// The rule under which it is reported.
    pub fn rule(self) -> &'static Rule {
        match self {
            Self::Missing(_) => &endpoints::READY_POD_MISSING,
            Self::ListedUnready(_) | Self::ConditionStuck => &endpoints::STUCK_NOT_READY,
            Self::OnDeadNode => &endpoints::ON_DEAD_NODE,
            Self::PodGone(_) | Self::PodUnready(_) => &endpoints::WITHOUT_POD,
            Self::Unready => &endpoints::POD_NOT_READY,
        }
    }

    /// How long it must last to be reported.
    pub fn patience(self) -> Duration {
        // A kubelet that was cut off takes a while to hear that its pods were marked unready.
        if matches!(self, Self::Unready | Self::ConditionStuck) { SLOW_START } else { PROPAGATION }
    }
}

/// One pod or endpoint that disagrees with the rest.
#[derive(Debug, Clone, Copy)]
pub struct Mismatch<'a> {
    pub kind: MismatchKind,
    pub id: &'a str,
    pub name: &'a str,
    pub node: Option<&'a str>,
    pub pod: Option<&'a Pod>,
    /// By the cluster's clocks, when the change that the endpoints should have followed was made.
    pub changed_at: Option<Timestamp>,
}

/// Every disagreement in a Service.
pub fn mismatches<'a>(view: &ServiceView<'a>) -> Vec<Mismatch<'a>> {
    if view.service.selector().is_none() {
        return Vec::new();
    }
    let pods: Vec<_> = view.pods.iter().copied().filter(|pod| view.service.selects(pod)).collect();
    let mut found = against(EndpointSource::Slices, &merge_slices(view.slices.iter().copied(), None), &pods, view);
    // With that setting the legacy object lists every pod as ready, and so says nothing.
    let is_comparable = |legacy: &&Endpoints| !legacy.is_truncated() && !view.service.spec.publish_not_ready_addresses;
    if let Some(legacy) = view.endpoints.filter(is_comparable) {
        found.extend(against(EndpointSource::Legacy, &legacy_backends(legacy), &pods, view));
    }
    for pod in pods.into_iter().filter(|pod| pod.is_active() && !pod.is_ready() && pod.status.phase == "Running") {
        if !is_dead(pod.node(), view) {
            let is_gated = pod.condition("Ready").is_some_and(|ready| ready.reason == "ReadinessGatesNotReady");
            let should_be_ready = pod.condition("ContainersReady").is_some_and(Condition::is_true) && !is_gated;
            match (should_be_ready, view.nodes) {
                (false, _) => found.push(of_pod(MismatchKind::Unready, pod)),
                (true, Some(_)) => {
                    let changed_at = ready_changed_at(pod).max(node_changed_at(pod.node(), view));
                    found.push(Mismatch { changed_at, ..of_pod(MismatchKind::ConditionStuck, pod) });
                }
                // Every pod on a dead node looks like this, and the nodes are not known.
                (true, None) => {}
            }
        }
    }
    found
}

/// The disagreements between the pods and one source of endpoints.
fn against<'a>(
    source: EndpointSource,
    backends: &[Backend<'a>],
    pods: &[&'a Pod],
    view: &ServiceView<'a>,
) -> Vec<Mismatch<'a>> {
    let mut found = Vec::new();
    let listed: HashMap<_, _> = backends.iter().map(|backend| (backend.id, backend)).collect();
    for pod in pods.iter().filter(|pod| pod.is_healthy() && !pod.status.pod_ip.is_empty()) {
        match listed.get(pod.metadata.uid.as_str()).or(listed.get(pod.status.pod_ip.as_str())) {
            // It is right to leave out a pod whose node has gone.
            _ if is_dead(pod.node(), view) => {}
            None if source == EndpointSource::Legacy && !has_a_port(pod, view) => {}
            None => found.push(of_pod(MismatchKind::Missing(source), pod)),
            Some(backend) if !backend.ready && !backend.terminating => {
                found.push(of_pod(MismatchKind::ListedUnready(source), pod));
            }
            Some(_) => {}
        }
    }
    let by_uid: HashMap<_, _> = pods.iter().map(|pod| (pod.metadata.uid.as_str(), *pod)).collect();
    for backend in backends.iter().filter(|backend| backend.ready && backend.is_pod) {
        let pod = by_uid.get(backend.id).copied();
        let (kind, changed_at) = match pod {
            _ if source == EndpointSource::Slices && is_dead(backend.node, view) => {
                (MismatchKind::OnDeadNode, node_changed_at(backend.node, view))
            }
            Some(pod) if pod.is_healthy() => continue,
            Some(pod) if pod.is_active() => (MismatchKind::PodUnready(source), ready_changed_at(pod)),
            _ => (MismatchKind::PodGone(source), pod.and_then(deleted_at)),
        };
        found.push(Mismatch { kind, id: backend.id, name: backend.name, node: backend.node, pod, changed_at });
    }
    found
}

/// Whether a pod has a port that the Service targets. The legacy object leaves out one that has none.
fn has_a_port(pod: &Pod, view: &ServiceView<'_>) -> bool {
    let declares = |name: &str| pod.spec.lasting_containers().flat_map(|it| &it.ports).any(|port| port.name == name);
    let ports = &view.service.spec.ports;
    ports.is_empty()
        || ports.iter().any(|port| match &port.target_port {
            Some(IntOrString::String(name)) => declares(name),
            _ => true,
        })
}

fn is_dead(node: Option<&str>, view: &ServiceView<'_>) -> bool {
    view.nodes.zip(node).is_some_and(|(nodes, name)| nodes.get(name).is_none_or(|node| !node.is_ready()))
}

fn of_pod(kind: MismatchKind, pod: &Pod) -> Mismatch<'_> {
    let (id, name) = (&pod.metadata.uid, &pod.metadata.name);
    Mismatch { kind, id, name, node: pod.node(), pod: Some(pod), changed_at: ready_changed_at(pod) }
}

fn ready_changed_at(pod: &Pod) -> Option<Timestamp> {
    pod.condition("Ready")?.last_transition_time
}

fn node_changed_at(node: Option<&str>, view: &ServiceView<'_>) -> Option<Timestamp> {
    view.nodes?.get(node?)?.condition("Ready")?.last_transition_time
}

fn deleted_at(pod: &Pod) -> Option<Timestamp> {
    let grace = TimeDelta::try_seconds(pod.metadata.deletion_grace_period_seconds)?;
    pod.metadata.deletion_timestamp?.checked_sub_signed(grace)
}

/// The addresses of a legacy Endpoints object, each pod once.
pub fn legacy_backends(endpoints: &Endpoints) -> Vec<Backend<'_>> {
    let mut by_id = BTreeMap::new();
    for subset in &endpoints.subsets {
        for (addresses, ready) in [(&subset.addresses, true), (&subset.not_ready_addresses, false)] {
            for address in addresses {
                let pod = address.target_ref.as_ref().filter(|target| target.kind == "Pod" && !target.uid.is_empty());
                let (id, name) = pod.map_or((&address.ip, &address.ip), |pod| (&pod.uid, &pod.name));
                let node = address.node_name.as_deref();
                let is_pod = pod.is_some();
                by_id.insert(
                    id,
                    Backend {
                        id,
                        name,
                        is_pod,
                        node,
                        ready,
                        routable: ready,
                        serving: ready,
                        terminating: false,
                        hints: None,
                    },
                );
            }
        }
    }
    by_id.into_values().collect()
}
