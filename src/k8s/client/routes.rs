//! The ways in to a Service that the cluster knows of.

use serde_json::Value;

use super::{ApiError, Cluster};
use crate::k8s::objects::{IntOrString, Node, Pod, Service, ServicePort};

/// More than this many of one kind are variations that nobody needs tried.
const MOST_OF_A_KIND: usize = 4;

/// An address from which requests reach the Service.
#[derive(Debug, Clone, PartialEq)]
pub struct Entrance {
    /// `Ingress shop/checkout`.
    pub through: String,
    pub url: String,
    /// The name that the router expects, where the URL has the router's own address.
    pub host: Option<String>,
    /// The pods themselves answer TLS, with a certificate for some other name.
    pub insecure: bool,
}

/// What the pods say of a Service port.
pub struct Endpoint {
    pub path: String,
    pub https: bool,
}

impl Endpoint {
    /// From a readiness probe on that same port, if there is one.
    pub fn of(port: &ServicePort, pods: &[Pod]) -> Self {
        let target = port.target_port.clone().unwrap_or(IntOrString::Int(port.port.into()));
        let probed = pods.iter().flat_map(|pod| &pod.spec.containers).find_map(|container| {
            let number = |port: &IntOrString| match port {
                IntOrString::Int(number) => Some(*number),
                IntOrString::String(name) => {
                    container.ports.iter().find(|port| port.name == *name).map(|port| port.container_port.into())
                }
            };
            let get = container.readiness_probe.as_ref()?.http_get.as_ref()?;
            (number(get.port.as_ref()?)? == number(&target)?).then_some(get)
        });
        match probed {
            Some(get) => Self { path: format!("/{}", get.path.trim_start_matches('/')), https: get.scheme == "HTTPS" },
            None => Self {
                path: "/".into(),
                https: port.port == 443 || port.name == "https" || port.app_protocol == "https",
            },
        }
    }

    pub fn at(&self, through: impl Into<String>, host: &str, port: u16) -> Entrance {
        Entrance {
            through: through.into(),
            url: url(self.https, host, Some(port), &self.path),
            host: None,
            insecure: self.https,
        }
    }
}

pub async fn pods_of(cluster: &Cluster, service: &Service) -> Result<Vec<Pod>, ApiError> {
    let Some(selector) = service.selector() else { return Ok(Vec::new()) };
    let path = format!("/api/v1/namespaces/{}/pods", service.metadata.namespace);
    Ok(cluster.list(&path, &[("labelSelector", &selector.to_string())]).await?.items)
}

/// Ingresses, Gateway routes and load balancers: the ways that users take. What cannot be read is left out.
pub async fn public(cluster: &Cluster, service: &Service, port: &ServicePort, endpoint: &Endpoint) -> Vec<Entrance> {
    let namespace = &service.metadata.namespace;
    let list = async |group: &str, resource: &str| {
        let path = format!("/apis/{group}/v1/namespaces/{namespace}/{resource}");
        cluster.list::<Value>(&path, &[]).await.map(|page| page.items).unwrap_or_default()
    };
    let backend = Backend { service, port, path: &endpoint.path };
    let ingresses = list("networking.k8s.io", "ingresses").await;
    let mut found: Vec<_> =
        ingresses.iter().flat_map(|ingress| backend.in_ingress(ingress)).take(MOST_OF_A_KIND).collect();

    let routes = list("gateway.networking.k8s.io", "httproutes").await;
    let routed = routes.iter().filter_map(|route| Some((route, backend.path_in_route(route)?)));
    for (route, path) in routed.take(MOST_OF_A_KIND) {
        let parent = &route["spec"]["parentRefs"][0];
        let (home, name) = (parent["namespace"].as_str().unwrap_or(namespace), word(&parent["name"]));
        let gateway =
            cluster.get(&format!("/apis/gateway.networking.k8s.io/v1/namespaces/{home}/gateways/{name}")).await;
        found.extend(through_gateway(route, &gateway.unwrap_or_default(), &path));
    }

    let balancer = service.status.load_balancer.ingress.first();
    let address = balancer.map(|address| if address.ip.is_empty() { &address.hostname } else { &address.ip });
    found.extend(address.map(|address| endpoint.at("the load balancer", address, port.port)));
    found
}

/// On a node with none of the pods, if there is one, so that the way in outlives the drill.
pub async fn node_port(
    cluster: &Cluster,
    service: &Service,
    port: &ServicePort,
    endpoint: &Endpoint,
    pods: &[Pod],
) -> Option<Entrance> {
    // With a Local policy, one node's port goes dark when its pods leave, though users notice nothing.
    let number = port.node_port.filter(|_| service.spec.external_traffic_policy != "Local")?;
    let nodes: Vec<Node> = cluster.list("/api/v1/nodes", &[]).await.ok()?.items;
    let hosted = |node: &&Node| pods.iter().filter(|pod| pod.spec.node_name == node.name()).count();
    let node =
        nodes.iter().filter(|node| node.is_ready()).min_by_key(|node| (hosted(node), node.is_control_plane()))?;
    let external = node.status.addresses.iter().find(|address| address.r#type == "ExternalIP");
    let address = external.map(|external| external.address.as_str()).or(node.internal_ip())?;
    Some(endpoint.at(format!("the NodePort on {}", node.name()), address, number))
}

struct Backend<'a> {
    service: &'a Service,
    port: &'a ServicePort,
    path: &'a str,
}

impl Backend<'_> {
    fn in_ingress(&self, ingress: &Value) -> Vec<Entrance> {
        let ours = |backend: &Value| {
            let (name, port) = (&backend["service"]["name"], &backend["service"]["port"]);
            *name == self.service.metadata.name && (port["number"] == self.port.port || port["name"] == self.port.name)
        };
        let spec = &ingress["spec"];
        let by_rule = items(&spec["rules"]).find_map(|rule| {
            let matched = items(&rule["http"]["paths"]).find(|path| ours(&path["backend"]))?;
            Some((word(&rule["host"]), self.path_under(word(&matched["path"]), matched["pathType"] == "Exact")))
        });
        let by_default = || ours(&spec["defaultBackend"]).then(|| ("", self.path.to_owned()));
        let Some((host, path)) = by_rule.or_else(by_default) else { return Vec::new() };
        // With no host, ingress-nginx answers this path itself, so a drill would never see a failure.
        let path = if host.is_empty() && path == "/healthz" { "/".into() } else { path };

        let covers =
            |name: &Value| word(name) == host || word(name).strip_prefix('*').is_some_and(|rest| host.ends_with(rest));
        let https = items(&spec["tls"]).any(|tls| tls["hosts"].is_null() || items(&tls["hosts"]).any(covers));
        let balancer = &ingress["status"]["loadBalancer"]["ingress"][0];
        let address = balancer["ip"].as_str().or(balancer["hostname"].as_str());
        Router { through: named("Ingress", ingress), https, port: None, address }.entrances(host, &path)
    }

    fn path_in_route(&self, route: &Value) -> Option<String> {
        let ours = |backend: &Value| {
            backend["name"] == self.service.metadata.name
                && backend["port"] == self.port.port
                && backend["namespace"].as_str().is_none_or(|namespace| namespace == self.service.metadata.namespace)
        };
        let rule = items(&route["spec"]["rules"]).find(|rule| items(&rule["backendRefs"]).any(ours))?;
        let matched = &rule["matches"][0]["path"];
        Some(self.path_under(word(&matched["value"]), matched["type"] == "Exact"))
    }

    /// The readiness path if the router sends it to this Service, and else the router's own.
    fn path_under(&self, routed: &str, exact: bool) -> String {
        let literal = routed.split(['*', '(', '[', '$']).next().unwrap_or_default().trim_end_matches('.');
        let inside = self.path.strip_prefix(literal.trim_end_matches('/')).is_some_and(|rest| rest.starts_with('/'));
        if inside && !exact { self.path } else { literal }.to_owned()
    }
}

fn through_gateway(route: &Value, gateway: &Value, path: &str) -> Vec<Entrance> {
    let parent = &route["spec"]["parentRefs"][0];
    let listeners = items(&gateway["spec"]["listeners"]).filter(|listener| {
        word(&listener["protocol"]).starts_with("HTTP")
            && (parent["sectionName"].is_null() || parent["sectionName"] == listener["name"])
    });
    let listener = listeners.max_by_key(|listener| listener["protocol"] == "HTTPS").unwrap_or(&Value::Null);
    let router = Router {
        through: named("HTTPRoute", route),
        https: listener["protocol"] != "HTTP",
        port: listener["port"].as_u64().and_then(|port| port.try_into().ok()),
        address: gateway["status"]["addresses"][0]["value"].as_str(),
    };
    router.entrances(route["spec"]["hostnames"][0].as_str().unwrap_or(word(&listener["hostname"])), path)
}

struct Router<'a> {
    through: String,
    https: bool,
    port: Option<u16>,
    address: Option<&'a str>,
}

impl Router<'_> {
    /// By name, and by address for where the name does not resolve.
    fn entrances(&self, host: &str, path: &str) -> Vec<Entrance> {
        let name = Some(host.replace('*', "www")).filter(|name| !name.is_empty());
        let entrance = |address: &str, host| Entrance {
            through: self.through.clone(),
            url: url(self.https, address, self.port, path),
            host,
            insecure: false,
        };
        let by_name = name.as_deref().map(|name| entrance(name, None));
        by_name.into_iter().chain(self.address.map(|address| entrance(address, name))).collect()
    }
}

fn url(https: bool, host: &str, port: Option<u16>, path: &str) -> String {
    let (scheme, usual) = if https { ("https", 443) } else { ("http", 80) };
    let host = if host.contains(':') { format!("[{host}]") } else { host.to_owned() };
    let port = port.filter(|port| *port != usual).map(|port| format!(":{port}")).unwrap_or_default();
    format!("{scheme}://{host}{port}{path}")
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn word(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn named(kind: &str, object: &Value) -> String {
    format!("{kind} {}/{}", word(&object["metadata"]["namespace"]), word(&object["metadata"]["name"]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn yaml<T: serde::de::DeserializeOwned>(text: &str) -> T {
        serde_json::from_value(serde_yaml::from_str(text).unwrap()).unwrap()
    }

    fn checkout() -> Service {
        yaml("{metadata: {name: checkout, namespace: shop}, spec: {ports: [{name: web, port: 80, targetPort: app}]}}")
    }

    fn addresses(entrances: Vec<Entrance>) -> Vec<String> {
        entrances
            .into_iter()
            .map(|entrance| format!("{} {}", entrance.url, entrance.host.unwrap_or_default()))
            .collect()
    }

    #[test]
    fn only_a_probe_on_the_served_port_gives_the_path() {
        for (probed, path) in [("8080", "/ready"), ("app", "/ready"), ("9090", "/")] {
            let container = format!(
                "{{ports: [{{name: app, containerPort: 8080}}], readinessProbe: {{httpGet: {{path: ready, port: {probed}}}}}}}"
            );
            let pod = yaml(&format!("spec: {{containers: [{container}]}}"));
            assert_eq!(Endpoint::of(&checkout().spec.ports[0], &[pod]).path, path);
        }
    }

    #[test]
    fn an_ingress_gives_a_path_that_it_sends_to_this_service() {
        let service = checkout();
        let backend = Backend { service: &service, port: &service.spec.ports[0], path: "/ready" };
        for (routed, path) in [("/", "/ready"), ("/*", "/ready"), ("/cart(/|$)(.*)", "/cart"), ("/re", "/re")] {
            let ingress = "
                spec:
                  tls: [{hosts: ['*.shop.invalid']}]
                  rules:
                    - {host: other.invalid, http: {paths: [{backend: {service: {name: other, port: {name: web}}}}]}}
                    - {host: a.shop.invalid, http: {paths: [{path: 'P', backend: {service: {name: checkout, port: {name: web}}}}]}}
                status: {loadBalancer: {ingress: [{ip: '2001:db8::1'}]}}";
            let expected =
                [format!("https://a.shop.invalid{path} "), format!("https://[2001:db8::1]{path} a.shop.invalid")];
            assert_eq!(addresses(backend.in_ingress(&yaml(&ingress.replace("'P'", &format!("'{routed}'"))))), expected);
        }
    }

    #[test]
    fn a_path_that_the_router_may_answer_itself_is_not_used() {
        let service = checkout();
        let backend = Backend { service: &service, port: &service.spec.ports[0], path: "/healthz" };
        let ingress = yaml(
            "{spec: {defaultBackend: {service: {name: checkout, port: {number: 80}}}},
              status: {loadBalancer: {ingress: [{ip: 192.0.2.1}]}}}",
        );
        assert_eq!(addresses(backend.in_ingress(&ingress)), ["http://192.0.2.1/ "]);
    }

    #[test]
    fn a_route_takes_its_scheme_and_port_from_its_listener() {
        let service = checkout();
        let route = yaml(
            "spec: {hostnames: [shop.invalid], parentRefs: [{name: edge, sectionName: plain}],
                    rules: [{matches: [{path: {value: /cart}}], backendRefs: [{name: checkout, port: 80}]}]}",
        );
        let gateway = yaml(
            "{spec: {listeners: [{name: plain, protocol: HTTP, port: 8080}, {name: tls, protocol: HTTPS, port: 443}]},
              status: {addresses: [{value: 192.0.2.1}]}}",
        );
        let path =
            Backend { service: &service, port: &service.spec.ports[0], path: "/ready" }.path_in_route(&route).unwrap();
        let expected = ["http://shop.invalid:8080/cart ", "http://192.0.2.1:8080/cart shop.invalid"];
        assert_eq!(addresses(through_gateway(&route, &gateway, &path)), expected);
    }
}
