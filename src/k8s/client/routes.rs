//! Reads the objects that route requests to Services. k8s-openapi has no types for Gateway API, so they are here.

use k8s_openapi::api::networking::v1::Ingress;
use serde::Deserialize;

use super::{ApiError, Cluster, Collection};
use crate::k8s::objects::Meta;

const GATEWAY_API: &str = "gateway.networking.k8s.io/v1";

/// Those of a namespace, or with `None` of all.
pub async fn ingresses(cluster: &Cluster, namespace: Option<&str>) -> Result<Vec<Ingress>, ApiError> {
    within(Collection::of::<Ingress>(), namespace).list(cluster).await
}

pub async fn http_routes(cluster: &Cluster, namespace: Option<&str>) -> Result<Vec<HttpRoute>, ApiError> {
    within(Collection::custom(GATEWAY_API, "httproutes"), namespace).list(cluster).await
}

fn within(all: Collection, namespace: Option<&str>) -> Collection {
    namespace.map_or(all.clone(), |namespace| all.in_namespace(namespace))
}

pub async fn gateway(cluster: &Cluster, namespace: &str, name: &str) -> Result<Option<Gateway>, ApiError> {
    Collection::custom(GATEWAY_API, "gateways").in_namespace(namespace).find(cluster, name).await
}

/// Requests for a host and a path, and the Service that gets them. An empty host stands for any.
#[derive(Debug, Clone, PartialEq)]
pub struct Route {
    pub host: String,
    pub path: String,
    /// `namespace/name`.
    pub service: String,
}

/// The routes of every Ingress and HTTPRoute. A kind that cannot be read has none.
pub async fn all(cluster: &Cluster) -> Vec<Route> {
    let ingresses = ingresses(cluster, None).await.unwrap_or_default();
    let http_routes = http_routes(cluster, None).await.unwrap_or_default();
    ingresses.iter().flat_map(of_ingress).chain(http_routes.iter().flat_map(of_http_route)).collect()
}

fn of_ingress(ingress: &Ingress) -> Vec<Route> {
    let namespace = ingress.metadata.namespace.as_deref().unwrap_or_default();
    let mut routes = Vec::new();
    for rule in ingress.spec.iter().flat_map(|spec| spec.rules.iter().flatten()) {
        for path in rule.http.iter().flat_map(|http| &http.paths) {
            routes.extend(path.backend.service.as_ref().map(|service| Route {
                host: rule.host.clone().unwrap_or_default(),
                path: path.path.clone().unwrap_or_default(),
                service: format!("{namespace}/{}", service.name),
            }));
        }
    }
    routes
}

fn of_http_route(HttpRoute { metadata, spec }: &HttpRoute) -> Vec<Route> {
    let or_any = |values: Vec<String>| if values.is_empty() { vec![String::new()] } else { values };
    let mut routes = Vec::new();
    for (rule, backend) in spec.rules.iter().flat_map(|rule| rule.backend_refs.iter().map(move |it| (rule, it))) {
        let service = format!("{}/{}", backend.namespace.as_ref().unwrap_or(&metadata.namespace), backend.name);
        for host in or_any(spec.hostnames.clone()) {
            let paths = or_any(rule.matches.iter().map(|it| it.path.value.clone()).collect());
            routes.extend(paths.into_iter().map(|path| Route { host: host.clone(), path, service: service.clone() }));
        }
    }
    routes
}

/// An HTTPRoute, which sends some of the requests of a Gateway to Services.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HttpRoute {
    pub metadata: Meta,
    pub spec: HttpRouteSpec,
}

/// An HTTPRoute's Gateways, host names and rules.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HttpRouteSpec {
    pub parent_refs: Vec<ParentRef>,
    pub hostnames: Vec<String>,
    pub rules: Vec<RouteRule>,
}

/// The Gateway of a route, and perhaps one listener of it.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ParentRef {
    pub name: String,
    pub namespace: Option<String>,
    pub section_name: Option<String>,
}

/// Some requests, and the Services that get them.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RouteRule {
    pub matches: Vec<RouteMatch>,
    pub backend_refs: Vec<BackendRef>,
}

/// One condition on a request.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RouteMatch {
    pub path: PathMatch,
}

/// A condition on a request's path.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PathMatch {
    pub r#type: String,
    pub value: String,
}

/// A Service port that a rule sends requests to.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BackendRef {
    pub name: String,
    pub namespace: Option<String>,
    pub port: Option<u16>,
}

/// A Gateway, which takes requests in for its routes.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Gateway {
    pub spec: GatewaySpec,
    pub status: GatewayStatus,
}

/// What a Gateway listens for.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GatewaySpec {
    pub listeners: Vec<Listener>,
}

/// One port of a Gateway.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Listener {
    pub name: String,
    pub protocol: String,
    pub port: Option<u16>,
    pub hostname: String,
}

/// Where a Gateway can be reached.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GatewayStatus {
    pub addresses: Vec<GatewayAddress>,
}

/// An IP address or a host name.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GatewayAddress {
    pub value: String,
}
