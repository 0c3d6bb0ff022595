//! Puts drift into words.

use std::collections::{BTreeMap, BTreeSet};

use super::compare::{EndpointSource, Mismatch, MismatchKind, legacy_backends, mismatches};
use super::{Lasting, ServiceView};
use crate::k8s::objects::{Backend, Container, Pod, merge_slices};
use crate::model::{Finding, Severity};
use crate::text::{clipped, count, seconds, some_of, thousands};

/// One finding from mismatches that all fall under one rule.
pub fn describe(view: &ServiceView<'_>, group: &[Lasting<'_>]) -> Finding {
    let mut by_kind = BTreeMap::<_, Vec<_>>::new();
    for (mismatch, _) in group {
        by_kind.entry(mismatch.kind).or_default().push(mismatch);
    }
    let kind = by_kind.keys().next().copied().unwrap_or(MismatchKind::Unready);
    let mut sentences = vec![ready_counts(view) + "."];
    for (kind, members) in &by_kind {
        let names = members.iter().map(|member| member.name).collect::<BTreeSet<_>>();
        sentences.push(format!("{} {}: {}.", count(members.len(), "pod"), state_in_words(*kind), some_of(names, 3)));
    }
    let longest = group.iter().map(|(_, lasted)| *lasted).max().unwrap_or_default();
    if !longest.is_zero() {
        sentences.push(format!("This has lasted at least {}.", seconds(longest.as_secs_f64())));
    }
    sentences.extend(nodes_sentence(view, group));
    sentences.extend(unready_sentence(view, kind));
    let names: BTreeSet<_> = group.iter().map(|(mismatch, _)| mismatch.name.to_owned()).collect();
    Finding {
        rule: kind.rule().id.into(),
        severity: by_kind.keys().map(|kind| severity(*kind)).max().unwrap_or(Severity::Low),
        object: format!("Service {}", view.service.metadata.key()),
        message: sentences.join(" "),
        fix: fix(kind).into(),
        fix_yaml: None,
        names: names.into_iter().collect(),
    }
}

/// The Ready pods against the ready endpoints: `300 Ready, 117 in endpoints`.
pub fn ready_counts(view: &ServiceView<'_>) -> String {
    let ready = |backends: Vec<Backend<'_>>| thousands(backends.iter().filter(|it| it.ready).count() as u64);
    let pods = view.pods.iter().filter(|pod| view.service.selects(pod) && pod.is_healthy()).count();
    let sliced = ready(merge_slices(view.slices.iter().copied(), None));
    let legacy = view.endpoints.filter(|legacy| !legacy.is_truncated()).map(|legacy| ready(legacy_backends(legacy)));
    let aside =
        legacy.filter(|it| *it != sliced).map_or(String::new(), |it| format!(" ({it} in the legacy Endpoints)"));
    format!("{} Ready, {sliced} in endpoints{aside}", thousands(pods as u64))
}

fn state_in_words(kind: MismatchKind) -> String {
    let place = |source| if source == EndpointSource::Slices { "the EndpointSlices" } else { "the legacy Endpoints" };
    match kind {
        MismatchKind::Missing(source) => format!("Ready but missing from {}", place(source)),
        MismatchKind::ListedUnready(source) => format!("Ready but listed as not ready in {}", place(source)),
        MismatchKind::ConditionStuck => "not Ready although the containers and the node are".into(),
        MismatchKind::OnDeadNode => "still routed to on a node that is gone or not Ready".into(),
        MismatchKind::PodGone(source) => format!("gone or terminating but listed as ready in {}", place(source)),
        MismatchKind::PodUnready(source) => format!("not Ready but listed as ready in {}", place(source)),
        MismatchKind::Unready => "running but not Ready".into(),
    }
}

/// The severity of a mismatch. kube-proxy reads only the slices; the legacy object misleads older ingress
/// controllers alone.
fn severity(kind: MismatchKind) -> Severity {
    use EndpointSource::Legacy;
    match kind {
        MismatchKind::Unready => Severity::Low,
        MismatchKind::Missing(Legacy)
        | MismatchKind::ListedUnready(Legacy)
        | MismatchKind::PodGone(Legacy)
        | MismatchKind::PodUnready(Legacy) => Severity::Medium,
        _ => Severity::High,
    }
}

fn nodes_sentence(view: &ServiceView<'_>, group: &[Lasting<'_>]) -> Option<String> {
    let nodes = view.nodes?;
    let names: BTreeSet<_> = group.iter().filter_map(|(mismatch, _)| mismatch.node).collect();
    let known: Vec<_> = names.iter().filter_map(|name| nodes.get(name)).collect();
    let spot = match known.iter().filter(|node| node.is_spot()).count() {
        _ if known.is_empty() => "no longer in the cluster".into(),
        0 => "none spot or preemptible".into(),
        spot => format!("{spot} spot or preemptible"),
    };
    (!names.is_empty()).then(|| format!("On {} ({}), {spot}.", count(names.len(), "node"), some_of(&names, 3)))
}

fn unready_sentence(view: &ServiceView<'_>, about: MismatchKind) -> Option<String> {
    let all: Vec<Mismatch<'_>> = mismatches(view).into_iter().filter(|it| it.kind == MismatchKind::Unready).collect();
    let first = all.iter().min_by_key(|mismatch| mismatch.changed_at)?.pod?;
    let example = format!("{}: {}.", first.metadata.name, why_unready(first, view).trim_end_matches('.'));
    Some(match about {
        MismatchKind::Unready => example,
        _ => format!("Not drift, and not counted here: {} not Ready, such as {example}", count(all.len(), "pod")),
    })
}

fn why_unready(pod: &Pod, view: &ServiceView<'_>) -> String {
    let unready = pod.status.container_statuses.iter().find(|status| !status.ready);
    if let Some((status, waiting)) = unready.and_then(|status| Some((status, status.state.waiting.as_ref()?))) {
        return format!("container {} is in {}", status.name, waiting.reason);
    }
    let container = unready.and_then(|status| pod.spec.lasting_containers().find(|it| it.name == status.name));
    let complaints =
        view.events.iter().filter(|it| it.reason == "Unhealthy" && it.involved_object.uid == pod.metadata.uid);
    let complaint = complaints.max_by_key(|event| event.last_seen()).map(|event| clipped(event.message.trim(), 200));
    match (container.and_then(failing_probe), complaint) {
        (Some(probe), Some(complaint)) => format!("{probe} ({complaint})"),
        (Some(words), None) | (None, Some(words)) => words,
        (None, None) => clipped(pod.condition("Ready").map_or("no reason is given", |ready| &ready.message), 200),
    }
}

fn failing_probe(container: &Container) -> Option<String> {
    let probe = container.readiness_probe.as_ref()?;
    let request = probe.http_get.as_ref().map_or(String::new(), |get| format!(" GET {}", get.path));
    Some(format!("container {} fails its readiness probe{request}", container.name))
}

fn fix(kind: MismatchKind) -> &'static str {
    match kind {
        MismatchKind::Missing(_)
        | MismatchKind::ListedUnready(_)
        | MismatchKind::PodGone(_)
        | MismatchKind::PodUnready(_) => {
            "The endpoint controllers are behind or stuck. Look for FailedToUpdateEndpointSlices in the Service's \
             events, and at kube-controller-manager's health and API rate limit. Changing any annotation on the \
             Service makes them work it out afresh."
        }
        MismatchKind::ConditionStuck => {
            "The kubelet did not restore the pods' Ready condition after its node came back. Delete the pods, or \
             restart that kubelet."
        }
        MismatchKind::OnDeadNode => {
            "Delete those pods, so that the endpoints are worked out afresh. Drain a node before deleting it or \
             shutting it down; on spot nodes, run a termination handler that does."
        }
        MismatchKind::Unready => {
            "The endpoints are right to leave these pods out. Mend what the probe or the container reports."
        }
    }
}
