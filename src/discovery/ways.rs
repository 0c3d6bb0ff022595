//! The ways to a Service that the cluster knows of, each as the keys of a playbook's target.

use super::address::{Address, ServedPort};
use super::{gateway, ingress};
use crate::k8s::client::routes::{self, Gateway, HttpRoute};
use crate::k8s::client::{Cluster, nodes, proxy};
use crate::k8s::objects::{Meta, Node, Pod};
use crate::playbook::starter::quoted;

/// The most ways of one kind to try; any more are variations.
const MOST_OF_A_KIND: usize = 4;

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
}

/// Every way to a port, the nearest to what users take first, and the API server's proxy last.
pub async fn find(cluster: &Cluster, served: &ServedPort<'_>, pods: &[Pod]) -> Vec<Way> {
    let ServedPort { service, port, .. } = served;
    let mut keys = vec![format!("path: {}", quoted(&served.path))];
    if served.https {
        keys.push("scheme: https".into());
    }

    let mut ways: Vec<_> = public(cluster, served).await.into_iter().map(|it| by_url(WayKind::Public, it)).collect();
    if let Some(address) = service.cluster_ip() {
        let way = by_url(WayKind::ClusterIp, served.at("the ClusterIP", address, port.port));
        // A target with no `url` goes to the ClusterIP.
        ways.push(Way { keys: [&keys, &way.keys[1..]].concat(), ..way });
    }
    ways.extend(node_port(cluster, served, pods).await.map(|address| by_url(WayKind::NodePort, address)));

    keys.push("via: api-proxy # bypasses kube-proxy: it can prove an outage, but not its absence".into());
    let Meta { namespace, name, .. } = &service.metadata;
    let url = proxy::url(namespace, name, port.port, Some(&port.name), served.https, &served.path);
    ways.push(Way {
        kind: WayKind::ApiProxy,
        description: "the API server's proxy (via: api-proxy)".into(),
        url,
        keys,
    });
    ways
}

/// The way through an address. Its first key is the `url`.
fn by_url(kind: WayKind, Address { through, url, host, insecure }: Address) -> Way {
    let mut keys = vec![format!("url: {}", quoted(&url))];
    if let Some(host) = host {
        keys.push(format!("headers: {{Host: {}}}", quoted(&host)));
    }
    if insecure {
        keys.push("tls: {insecure: true} # or give the pods' `ca` and `server_name`".into());
    }
    Way { kind, description: format!("{through} ({url})"), url, keys }
}

/// The addresses of Ingresses, Gateway routes and load balancers. What cannot be read is left out.
async fn public(cluster: &Cluster, served: &ServedPort<'_>) -> Vec<Address> {
    let namespace = &served.service.metadata.namespace;
    let ingresses = routes::ingresses(cluster, namespace).await.unwrap_or_default();
    let mut found: Vec<_> =
        ingresses.iter().flat_map(|it| ingress::addresses(it, served)).take(MOST_OF_A_KIND).collect();

    let routes = routes::http_routes(cluster, namespace).await.unwrap_or_default();
    let routed = routes.iter().filter_map(|route| Some((route, gateway::routed_path(route, served)?)));
    for (route, path) in routed.take(MOST_OF_A_KIND) {
        let gateway = gateway_of(cluster, route).await.unwrap_or_default();
        found.extend(gateway::addresses(route, &gateway, &path));
    }

    if let Some(balancer) = served.service.status.load_balancer.ingress.first() {
        let host = if balancer.ip.is_empty() { &balancer.hostname } else { &balancer.ip };
        found.push(served.at("the load balancer", host, served.port.port));
    }
    found
}

async fn gateway_of(cluster: &Cluster, route: &HttpRoute) -> Option<Gateway> {
    let parent = route.spec.parent_refs.first()?;
    let namespace = parent.namespace.as_ref().unwrap_or(&route.metadata.namespace);
    routes::gateway(cluster, namespace, &parent.name).await.ok()?
}

/// The NodePort's address, on a node with none of the pods if there is one, so that the way outlives the drill.
async fn node_port(cluster: &Cluster, served: &ServedPort<'_>, pods: &[Pod]) -> Option<Address> {
    // With a Local policy, one node's port goes dark when its pods leave, though users notice nothing.
    if served.service.spec.external_traffic_policy == "Local" {
        return None;
    }
    let number = served.port.node_port?;
    let nodes = nodes::list(cluster).await.ok()?;
    let hosted = |node: &Node| pods.iter().filter(|pod| pod.spec.node_name == node.name()).count();
    let node =
        nodes.iter().filter(|node| node.is_ready()).min_by_key(|node| (hosted(node), node.is_control_plane()))?;
    let external = node.status.addresses.iter().find(|address| address.r#type == "ExternalIP");
    let address = external.map(|external| external.address.as_str()).or(node.internal_ip())?;
    Some(served.at(format!("the NodePort on {}", node.name()), address, number))
}
