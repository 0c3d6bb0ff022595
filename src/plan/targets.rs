//! Works out what each target stands for in this cluster.

use std::collections::BTreeSet;

use crate::k8s::objects::{Owners, Service, Snapshot, Workload};
use crate::k8s::sim::routing;
use crate::k8s::sim::target_service::{TargetService, template_pod};
use crate::model::RequestPath;
use crate::playbook::{ServiceRef, Target};
use crate::text;

/// Finds a target's Service, its port and its workloads, or says why not.
pub fn resolve(
    target: &Target,
    wanted: &ServiceRef,
    snapshot: &Snapshot,
    default_namespace: &str,
) -> Result<TargetService, String> {
    let namespace = wanted.namespace.as_deref().unwrap_or(default_namespace);
    let Some(service) = snapshot.service(namespace, &wanted.name) else {
        let alike = snapshot.services.iter().filter(|it| strsim::jaro(&it.metadata.name, &wanted.name) > 0.8);
        let hint = match text::some_of(alike.map(|service| service.metadata.key()), 3) {
            none if none.is_empty() => format!("`kubectl get services -n {namespace}` lists them"),
            alike => format!("did you mean {alike}?"),
        };
        return Err(format!("target {}: there is no Service {namespace}/{}; {hint}", target.name, wanted.name));
    };

    let tcp: Vec<_> = service.tcp_ports().collect();
    let port = match (&wanted.port, tcp.as_slice()) {
        (Some(port), _) => service.tcp_port(port).map(Some),
        (None, [only]) => Some(Some(*only)),
        (None, _) => target.url.as_ref().map(|_| None),
    };
    let Some(port) = port else {
        let ports = text::some_of(tcp.iter().map(|port| format!("{} {}", port.name, port.port).trim().to_owned()), 10);
        let key = service.metadata.key();
        return Err(match ports.as_str() {
            "" => format!("target {}: Service {key} has no TCP port; give the target a `url`", target.name),
            _ => format!("target {}: write `service: {key}:PORT` with one of its ports: {ports}", target.name),
        });
    };

    let owners = Owners::new(snapshot);
    let pods = snapshot.pods.iter().filter(|pod| pod.is_active() && service.selects(pod));
    let owning: BTreeSet<_> = pods.map(|pod| owners.workload_of(pod)).collect();
    let is_scalable = |it: &Workload| matches!(it.kind.as_str(), "Deployment" | "StatefulSet") && !it.is_inferred;
    let is_behind =
        |it: &&Workload| owning.contains(&it.name()) || (is_scalable(it) && service.selects(&template_pod(it)));
    let workloads: Vec<_> = snapshot.workloads.iter().filter(is_behind).cloned().collect();
    let is_known = |name| workloads.iter().any(|workload| workload.name() == name && is_scalable(workload));
    Ok(TargetService {
        service: service.clone(),
        port: port.cloned(),
        watched: service.selector().is_some() || !snapshot.slices_of(namespace, &wanted.name).is_empty(),
        accounted_for: !workloads.is_empty() && owning.iter().copied().all(is_known),
        workloads,
    })
}

/// The way that a target's requests take. `service` is its own, if it has one.
pub fn path(target: &Target, service: Option<&Service>, snapshot: &Snapshot, namespace: &str) -> RequestPath {
    match (&target.url, service) {
        (Some(url), _) => {
            let url = url.reveal().ok().and_then(|url| url.parse().ok());
            routing::path_to_url(url.as_ref(), service, namespace, snapshot)
        }
        (None, Some(service)) if !target.via_api_proxy => routing::path_to_service(service, snapshot),
        (None, _) => RequestPath::default(),
    }
}
