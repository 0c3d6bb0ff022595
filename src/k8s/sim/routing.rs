//! Which Service a target's requests enter by, and what keeps them to some of its endpoints.

use std::collections::{BTreeSet, HashSet};

use url::Url;

use super::roles::is_ingress;
use crate::k8s::objects::{Node, Service, Snapshot, merge_slices};
use crate::model::{Confinement, Entrance, RequestPath, RoutingSetting};

/// Which of a Service's addresses a client uses. Each has a traffic policy of its own.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Address {
    /// Its ClusterIP or its name.
    Internal,
    /// One node's port, or an external IP, which one node holds.
    OneNode,
    /// A load balancer's, which spreads requests over the nodes.
    Balancer,
}

/// The path of requests to the ClusterIP of a target's Service.
pub fn path_to_service(service: &Service, snapshot: &Snapshot) -> RequestPath {
    entering(Entrance::Own, confinements(service, Address::Internal, snapshot))
}

/// The path of requests to a URL, which is `None` if it is not known here. `own` is the target's Service, and
/// `namespace` the one in which a short name is looked up.
pub fn path_to_url(url: Option<&Url>, own: Option<&Service>, namespace: &str, snapshot: &Snapshot) -> RequestPath {
    if let Some(own) = own.filter(|own| url.is_some_and(|url| is_one_pod(url, own, snapshot))) {
        let confinement = Confinement { service: own.metadata.key(), by: RoutingSetting::PodAddress };
        return entering(Entrance::Own, vec![confinement]);
    }
    let Some((service, address)) = url.and_then(|url| find(url, namespace, snapshot)) else {
        // Whatever lies between, it may well end at the Service, and keep the client's address or use one of its own.
        let sticky = own.filter(|service| is_sticky(service));
        let confinements =
            sticky.map(|it| Confinement { service: it.metadata.key(), by: RoutingSetting::SessionAffinity });
        return entering(Entrance::Unknown, confinements.into_iter().collect());
    };
    let pods = || snapshot.pods.iter().filter(|pod| service.selects(pod));
    let key = service.metadata.key();
    let entrance = match own {
        Some(own) if own.metadata.key() == key || pods().any(|pod| own.selects(pod)) => Entrance::Own,
        // One with no selector belongs to a proxy that is no pod, as Cilium's gateways do.
        _ if service.selector().is_none() || pods().any(is_ingress) => Entrance::Front(key),
        _ => Entrance::Other(key),
    };
    entering(entrance, confinements(service, address, snapshot))
}

/// A path whose hops are yet to be traced.
fn entering(entrance: Entrance, confinements: Vec<Confinement>) -> RequestPath {
    RequestPath { entrance, confinements, ..RequestPath::default() }
}

/// Whether a URL names one pod of a Service: by its address, or as `web-0.web.shop.svc` does.
fn is_one_pod(url: &Url, service: &Service, snapshot: &Snapshot) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let is_node_port = service.spec.ports.iter().any(|it| it.node_port.is_some() && it.node_port == url.port());
    let mut pods = snapshot.pods.iter().filter(|pod| service.selects(pod));
    // A pod on its node's network has the node's address.
    !is_node_port
        && pods.any(|pod| pod.status.pod_ip == host || host.split_once('.').is_some_and(|it| it.0 == pod.metadata.name))
}

/// The Service that has a URL's address. Several can share a load balancer, each with its own ports.
fn find<'a>(url: &Url, namespace: &str, snapshot: &'a Snapshot) -> Option<(&'a Service, Address)> {
    let (host, port) = (url.host_str()?.trim_matches(['[', ']']).trim_end_matches('.'), port_of(url)?);
    let address_of = |service: &Service| {
        let (spec, balancers) = (&service.spec, &service.status.load_balancer.ingress);
        let has_port = service.spec.ports.iter().any(|it| it.port == port);
        if spec.cluster_ip == host || spec.cluster_ips.iter().any(|ip| ip == host) || is_named(service, host, namespace)
        {
            Some(Address::Internal)
        } else if has_port && balancers.iter().any(|it| it.ip == host || it.hostname == host) {
            Some(Address::Balancer)
        } else {
            (has_port && spec.external_ips.iter().any(|ip| ip == host)).then_some(Address::OneNode)
        }
    };
    let by_address = snapshot.services.iter().find_map(|service| Some((service, address_of(service)?)));
    // A node can go by any name or address, but no two Services share a node port.
    let has_node_port = |service: &&Service| service.spec.ports.iter().any(|it| it.node_port == Some(port));
    by_address.or_else(|| Some((snapshot.services.iter().find(has_node_port)?, Address::OneNode)))
}

fn port_of(url: &Url) -> Option<u16> {
    url.port_or_known_default().or(match url.scheme() {
        "grpcs" => Some(443),
        "dns" => Some(53),
        _ => None,
    })
}

/// Whether the cluster's DNS gives a Service for this name, to a client in `namespace`.
fn is_named(service: &Service, host: &str, namespace: &str) -> bool {
    let meta = &service.metadata;
    match host.split('.').collect::<Vec<_>>()[..] {
        [name] => name == meta.name && namespace == meta.namespace,
        [name, namespace] | [name, namespace, "svc", ..] => name == meta.name && namespace == meta.namespace,
        _ => false,
    }
}

/// The settings that keep a client of this address from some of the ready endpoints, as they lie now.
fn confinements(service: &Service, address: Address, snapshot: &Snapshot) -> Vec<Confinement> {
    let spec = &service.spec;
    let is_internal = address == Address::Internal;
    let (policy, local) = match address {
        Address::Internal => (&spec.internal_traffic_policy, RoutingSetting::InternalTrafficPolicy),
        Address::OneNode | Address::Balancer => (&spec.external_traffic_policy, RoutingSetting::ExternalTrafficPolicy),
    };
    let mut settings = Vec::new();
    if is_internal && spec.cluster_ip == "None" {
        // kube-proxy has no part in it, so its other settings do nothing.
        settings.push(RoutingSetting::Headless);
    } else {
        if is_sticky(service) {
            settings.push(RoutingSetting::SessionAffinity);
        }
        if address != Address::Balancer {
            settings.extend(if policy == "Local" { Some(local) } else { topology(service, snapshot) });
        }
    }
    settings.into_iter().map(|by| Confinement { service: service.metadata.key(), by }).collect()
}

fn is_sticky(service: &Service) -> bool {
    service.spec.session_affinity == "ClientIP"
}

/// The preference for near endpoints, if it tells any of them apart.
fn topology(service: &Service, snapshot: &Snapshot) -> Option<RoutingSetting> {
    let mut endpoints = merge_slices(snapshot.slices_of(&service.metadata.namespace, &service.metadata.name), None);
    endpoints.retain(|endpoint| endpoint.ready);
    let pods = snapshot.pods.iter().filter(|pod| service.selects(pod) && pod.is_healthy());
    let nodes: BTreeSet<_> = pods.filter_map(|pod| pod.node()).collect();
    let zones: BTreeSet<_> = nodes.iter().filter_map(|node| snapshot.node(node).and_then(Node::zone)).collect();

    let distribution = &service.spec.traffic_distribution;
    let preferred = match distribution.as_str() {
        "" => RoutingSetting::TopologyHints,
        _ => RoutingSetting::TrafficDistribution(distribution.clone()),
    };
    // kube-proxy ignores hints unless every ready endpoint has them.
    let hints: Option<HashSet<_>> = endpoints.iter().map(|endpoint| endpoint.hints).collect();
    let is_hinted_apart = hints.is_some_and(|hints| hints.len() > 1);
    let asks_for_hints = ["service.kubernetes.io/topology-mode", "service.kubernetes.io/topology-aware-hints"]
        .iter()
        .filter_map(|key| service.metadata.annotation(key))
        .any(|mode| mode.eq_ignore_ascii_case("auto"));
    // Hints are often withheld although they are asked for, but only a target's own slices are read.
    let is_asked = !distribution.is_empty() || (asks_for_hints && endpoints.is_empty());
    let lies_apart = zones.len() > 1 || (distribution == "PreferSameNode" && nodes.len() > 1);
    (is_hinted_apart || (is_asked && lies_apart)).then_some(preferred)
}
