//! The objects that can lead to a Service. What cannot be read is left out.

use std::collections::BTreeMap;

use k8s_openapi::api::networking::v1::Ingress;

use crate::k8s::client::routes::{self, Gateway, HttpRoute};
use crate::k8s::client::{Cluster, Collection, nodes};
use crate::k8s::objects::{Node, Pod, Resource, Service, ServicePort};
use crate::k8s::sim::roles;
use crate::k8s::sim::speech::{self, Speech};

/// The `kind` of a controller's address inside the cluster.
pub const CLUSTER_IP: &str = "the ClusterIP";

/// What stands between this machine and a Service.
#[derive(Default)]
pub struct Surroundings {
    pub ingresses: Vec<Ingress>,
    pub routes: Vec<(HttpRoute, Gateway)>,
    pub controllers: Vec<ControllerAddress>,
    /// For NodePorts: one with none of the Service's pods if there is one, so that the way outlives the drill.
    pub node: Option<Node>,
}

/// Somewhere that an ingress controller takes requests.
pub struct ControllerAddress {
    /// `namespace/name`.
    pub service: String,
    /// `the NodePort`.
    pub kind: &'static str,
    pub host: String,
    pub port: u16,
    pub https: bool,
}

impl Surroundings {
    pub async fn read(cluster: &Cluster, service: &Service, pods: &[&Pod]) -> Self {
        let namespace = &service.metadata.namespace;
        let hosted = |node: &Node| pods.iter().filter(|pod| pod.spec.node_name == node.name()).count();
        let ready = nodes::list(cluster).await.unwrap_or_default().into_iter().filter(Node::is_ready);
        let mut found = Self {
            node: ready.min_by_key(|node| (hosted(node), node.is_control_plane())),
            ingresses: routes::ingresses(cluster, Some(namespace)).await.unwrap_or_default(),
            ..Self::default()
        };
        for route in routes::http_routes(cluster, Some(namespace)).await.unwrap_or_default() {
            let mut backends = route.spec.rules.iter().flat_map(|rule| &rule.backend_refs);
            if backends.any(|backend| backend.name == service.metadata.name) {
                let gateway = gateway_of(cluster, &route).await.unwrap_or_default();
                found.routes.push((route, gateway));
            }
        }
        if !found.ingresses.is_empty() {
            let all: Vec<Service> = Collection::new(Resource::Services).list(cluster).await.unwrap_or_default();
            found.add_controllers(all.iter().filter(|it| it.metadata.key() != service.metadata.key()));
        }
        found
    }

    /// Those of each namespace that has a route, of `namespace` alone if that is given. `node` is the one for NodePorts.
    pub async fn read_all(
        cluster: &Cluster,
        namespace: Option<&str>,
        services: &[Service],
        node: Option<&Node>,
    ) -> BTreeMap<String, Self> {
        let mut all: BTreeMap<String, Self> = BTreeMap::new();
        for ingress in routes::ingresses(cluster, namespace).await.unwrap_or_default() {
            all.entry(ingress.metadata.namespace.clone().unwrap_or_default()).or_default().ingresses.push(ingress);
        }
        for route in routes::http_routes(cluster, namespace).await.unwrap_or_default() {
            let gateway = gateway_of(cluster, &route).await.unwrap_or_default();
            all.entry(route.metadata.namespace.clone()).or_default().routes.push((route, gateway));
        }
        for found in all.values_mut() {
            found.node = node.cloned();
            found.add_controllers(services.iter());
        }
        all
    }

    fn add_controllers<'a>(&mut self, services: impl Iterator<Item = &'a Service>) {
        let controllers = services.filter(|service| roles::are_of_ingress(&service.spec.selector));
        self.controllers = controllers.flat_map(|controller| self.addresses_of(controller)).collect();
    }

    /// The host and port of a port's NodePort.
    pub fn node_port(&self, service: &Service, port: &ServicePort) -> Option<(&str, u16)> {
        // With a Local policy, one node's port goes dark when its pods leave, though users notice nothing.
        let node = self.node.as_ref().filter(|_| service.spec.external_traffic_policy != "Local")?;
        let external = node.status.addresses.iter().find(|address| address.r#type == "ExternalIP");
        Some((external.map(|external| external.address.as_str()).or(node.internal_ip())?, port.node_port?))
    }

    fn addresses_of(&self, controller: &Service) -> Vec<ControllerAddress> {
        let mut addresses = Vec::new();
        for port in controller.tcp_ports().filter(|port| matches!(port.port, 80 | 443)) {
            let speech = speech::of(port, &[]);
            let places = [
                ("the load balancer", balancer(controller).map(|host| (host, port.port))),
                ("the NodePort", self.node_port(controller, port)),
                (CLUSTER_IP, controller.cluster_ip().map(|host| (host, port.port))),
            ];
            for (kind, place) in places.into_iter().filter(|_| matches!(speech, Speech::Http | Speech::Https)) {
                addresses.extend(place.map(|(host, port)| ControllerAddress {
                    service: controller.metadata.key(),
                    kind,
                    host: host.to_owned(),
                    port,
                    https: speech == Speech::Https,
                }));
            }
        }
        addresses
    }
}

/// The address of a Service's load balancer.
pub fn balancer(service: &Service) -> Option<&str> {
    let first = service.status.load_balancer.ingress.first()?;
    Some(if first.ip.is_empty() { &first.hostname } else { &first.ip })
}

async fn gateway_of(cluster: &Cluster, route: &HttpRoute) -> Option<Gateway> {
    let parent = route.spec.parent_refs.first()?;
    let namespace = parent.namespace.as_ref().unwrap_or(&route.metadata.namespace);
    routes::gateway(cluster, namespace, &parent.name).await.ok()?
}
