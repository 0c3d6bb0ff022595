//! Works out what each target stands for in this cluster.

use std::collections::BTreeSet;

use crate::k8s::objects::{Service, ServicePort, Snapshot, Workload};
use crate::k8s::sim::index::Index;
use crate::k8s::sim::routing;
use crate::k8s::sim::speech::{self, Speech};
use crate::k8s::sim::target_service::{TargetService, template_pod};
use crate::model::{Entrance, RequestPath, RoutingSetting};
use crate::playbook::{Playbook, Protocol, ServiceRef, Target};
use crate::text;

/// Finds a target's Service, its port and its workloads, or says why not.
pub fn resolve(
    target: &Target,
    wanted: &ServiceRef,
    index: &Index<'_>,
    default_namespace: &str,
) -> Result<TargetService, String> {
    let snapshot = index.snapshot;
    let namespace = wanted.namespace.as_deref().unwrap_or(default_namespace);
    let Some(service) = snapshot.service(namespace, &wanted.name) else {
        let alike = snapshot.services.iter().filter(|it| strsim::jaro(&it.metadata.name, &wanted.name) > 0.8);
        let hint = match text::some_of(alike.map(|service| service.metadata.key()), 3) {
            none if none.is_empty() => format!("`kubectl get services -n {namespace}` lists them"),
            alike => format!("did you mean {alike}?"),
        };
        return Err(format!("target {}: there is no Service {namespace}/{}; {hint}", target.name, wanted.name));
    };

    let key = service.metadata.key();
    let port = choose_port(target, wanted, service).map_err(|why| format!("target {}: {why}", target.name))?;
    let pods: Vec<_> =
        index.behind(service).into_iter().map(|pod| index.pod(pod)).filter(|pod| pod.is_active()).collect();
    let is_by_default = !target.is_protocol_stated && target.url.is_none();
    if let Some(store) = port.filter(|_| is_by_default).and_then(|port| speech::certain_store(port, &pods)?.advice()) {
        return Err(format!(
            "target {}: Service {key} would be sent HTTP, but its port is that of {store}. If it does speak HTTP, say \
             `protocol: http`",
            target.name
        ));
    }
    let watched = service.selector().is_some() || !snapshot.slices_of(namespace, &wanted.name).is_empty();
    if !watched && !target.sends_requests() {
        return Err(format!(
            "target {}: Kubernetes keeps no endpoints for Service {key}, so `protocol: none` has nothing to watch; \
             choose a protocol that it speaks",
            target.name
        ));
    }

    let owning: BTreeSet<_> = pods.iter().map(|pod| index.catalog.owners.workload_of(pod)).collect();
    let is_scalable = |it: &Workload| matches!(it.kind.as_str(), "Deployment" | "StatefulSet") && !it.is_inferred;
    let is_behind =
        |it: &&Workload| owning.contains(&it.name()) || (is_scalable(it) && service.selects(&template_pod(it)));
    let workloads: Vec<_> = snapshot.workloads.iter().filter(is_behind).cloned().collect();
    let is_known = |name| workloads.iter().any(|workload| workload.name() == name && is_scalable(workload));
    Ok(TargetService {
        service: service.clone(),
        port: port.cloned(),
        speech: port.map_or(Speech::Unknown, |port| speech::of(port, &pods)),
        watched,
        accounted_for: !workloads.is_empty() && owning.iter().copied().all(is_known),
        workloads,
    })
}

/// The port that requests go to; `None` if the target needs none, and it is not plain which.
fn choose_port<'a>(
    target: &Target,
    wanted: &ServiceRef,
    service: &'a Service,
) -> Result<Option<&'a ServicePort>, String> {
    let (kind, ports): (_, Vec<_>) = match &target.protocol {
        Protocol::Dns(dns) if !dns.over_tcp => ("UDP", service.udp_ports().collect()),
        Protocol::None => ("", service.spec.ports.iter().collect()),
        _ => ("TCP", service.tcp_ports().collect()),
    };
    let usual = ports.iter().find(|port| port.port == 53 && matches!(target.protocol, Protocol::Dns(_)));
    let chosen = match (&wanted.port, ports.as_slice()) {
        (Some(wanted), _) => ports.iter().find(|port| port.goes_by(wanted)),
        (None, [only]) => Some(only),
        (None, _) if target.url.is_some() || !target.sends_requests() => return Ok(None),
        (None, _) => usual,
    };
    chosen.map(|port| Some(*port)).ok_or_else(|| {
        let key = service.metadata.key();
        let names =
            text::some_of(ports.iter().map(|port| format!("{} {}", port.name, port.port).trim().to_owned()), 10);
        match (names.as_str(), kind) {
            ("", "TCP") if matches!(target.protocol, Protocol::Dns(_)) => {
                format!("Service {key} has no TCP port; remove `transport: tcp`")
            }
            ("", "TCP") if service.udp_ports().next().is_some() => format!(
                "Service {key} has no TCP port; for UDP there are `protocol: dns` and `protocol: none`, or give the \
                 target a `url`"
            ),
            ("", "") => format!("Service {key} has no port; write `service: {key}`"),
            ("", _) => format!("Service {key} has no {kind} port; give the target a `url`"),
            _ => format!("write `service: {key}:PORT` with one of its ports: {names}"),
        }
    })
}

/// Settles what the playbook leaves to its Services: a gRPC client balances over a headless one.
pub fn adapt(playbook: &mut Playbook, snapshot: &Snapshot, default_namespace: &str) {
    for target in playbook.targets.iter_mut().filter(|target| target.url.is_none()) {
        let Some(wanted) = &target.service else { continue };
        let service = snapshot.service(wanted.namespace.as_deref().unwrap_or(default_namespace), &wanted.name);
        if service.is_some_and(|service| service.spec.cluster_ip == "None") {
            target.meet_headless_service();
        }
    }
}

/// The way that a target's requests take. `service` is its own, if it has one.
pub fn path(target: &Target, service: Option<&Service>, snapshot: &Snapshot, namespace: &str) -> RequestPath {
    let mut path = match (&target.url, service) {
        _ if !target.sends_requests() => RequestPath { entrance: Entrance::Own, ..RequestPath::default() },
        (Some(url), _) => {
            let url = url.reveal().ok().and_then(|url| url.parse().ok());
            routing::path_to_url(url.as_ref(), service, namespace, snapshot)
        }
        (None, Some(service)) if !target.via_api_proxy => routing::path_to_service(service, snapshot),
        (None, _) => RequestPath::default(),
    };
    if target.protocol.is_round_robin() {
        path.reaches_every_pod = path.confinements.extract_if(.., |it| it.by == RoutingSetting::Headless).count() > 0;
    }
    path
}
