//! The ways to a Service that the cluster knows of, each as the keys of a playbook's target.

use super::address::{Address, ServedPort};
use super::surroundings::{self, Surroundings};
use super::{gateway, ingress};
use crate::k8s::client::proxy;
use crate::k8s::objects::Meta;
use crate::model::ProtocolKind;
use crate::playbook::starter::quoted;

/// The most ways of one kind to try; any more are variations.
const MOST_OF_A_KIND: usize = 6;

/// A way for requests to reach the Service.
pub struct Way {
    pub kind: WayKind,
    pub description: String,
    pub url: String,
    /// The target's keys that choose it, as lines of YAML.
    pub keys: Vec<String>,
}

/// What a way's requests go through.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum WayKind {
    /// An Ingress, a Gateway or a load balancer, as users' requests do.
    Public,
    ClusterIp,
    NodePort,
    ApiProxy,
    /// Nothing is sent.
    Endpoints,
}

/// Every way for a request to a port, the nearest to what users take first. `pod_port` is the port that pods listen on.
pub fn all(served: &ServedPort<'_>, around: &Surroundings, pod_port: Option<u16>) -> Vec<Way> {
    let ServedPort { service, port, request } = served;
    let Meta { namespace, name, .. } = &service.metadata;
    let is_http = request.protocol == ProtocolKind::Http;
    let mut public = if is_http { routed(served, around) } else { Vec::new() };
    public.extend(surroundings::balancer(service).map(|host| served.at("the load balancer", host, port.port)));
    let mut ways: Vec<_> = public.into_iter().map(|address| by_url(WayKind::Public, address)).collect();

    // What a `url` would say, for a target that has none.
    let mut keys = Vec::from_iter((!request.path.is_empty()).then(|| format!("path: {}", quoted(&request.path))));
    keys.extend((request.is_secure && !request.path.is_empty()).then(|| "scheme: https".into()));
    let inside = match service.cluster_ip() {
        Some(host) => Some(served.at("the ClusterIP", host, port.port)),
        // Only a client that balances by itself comes to all the pods of a headless Service.
        None => pod_port
            .filter(|_| request.protocol == ProtocolKind::Grpc)
            .map(|pod_port| served.at("the Service's name", &format!("{name}.{namespace}.svc"), pod_port)),
    };
    let inside = inside.map(|address| by_url(WayKind::ClusterIp, address));
    ways.extend(inside.map(|way| Way { keys: [&keys, &way.keys[1..]].concat(), ..way }));
    if let (Some((host, port)), Some(node)) = (around.node_port(service, port), &around.node) {
        ways.push(by_url(WayKind::NodePort, served.at(format!("the NodePort on {}", node.name()), host, port)));
    }
    if is_http {
        keys.push("via: api-proxy # bypasses kube-proxy: it can prove an outage, but not its absence".into());
        let url = proxy::url(namespace, name, port.port, Some(&port.name), request.is_secure, &request.path);
        let description = "the API server's proxy (via: api-proxy)".into();
        ways.push(Way { kind: WayKind::ApiProxy, description, url, keys });
    }
    for way in &mut ways {
        way.keys.splice(0..0, [format!("protocol: {}", request.protocol.name())]);
        way.keys.extend(request.keys.iter().cloned());
    }
    ways
}

/// What is left when nothing can be sent, or should be.
pub fn endpoints() -> Way {
    Way {
        kind: WayKind::Endpoints,
        description: "its endpoints alone (protocol: none)".into(),
        url: String::new(),
        keys: vec!["protocol: none # sends nothing: a gap is a time with no serving endpoint".into()],
    }
}

/// The way through an address. Its first key is the `url`.
pub fn by_url(kind: WayKind, Address { through, url, host, insecure, .. }: Address) -> Way {
    let mut keys = vec![format!("url: {}", quoted(&url))];
    let mut description = format!("{through} ({url})");
    if let Some(host) = host {
        keys.push(format!("headers: {{Host: {}}}", quoted(&host)));
        description = format!("{through} ({url}, Host: {host})");
    }
    if insecure {
        keys.push("tls: {insecure: true} # or give the pods' `ca` and `server_name`".into());
    }
    Way { kind, description, url, keys }
}

/// The addresses that Ingresses and Gateway routes give a port.
pub fn routed(served: &ServedPort<'_>, around: &Surroundings) -> Vec<Address> {
    let by_ingress = around.ingresses.iter().flat_map(|it| ingress::addresses(it, served, &around.controllers));
    let by_route = around
        .routes
        .iter()
        .filter_map(|(route, gateway)| Some(gateway::addresses(route, gateway, &gateway::routed_path(route, served)?)));
    by_ingress.take(MOST_OF_A_KIND).chain(by_route.flatten().take(MOST_OF_A_KIND)).collect()
}
