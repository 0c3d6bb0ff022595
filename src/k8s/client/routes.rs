//! Reads the objects that route requests to Services. k8s-openapi has no types for Gateway API, so they are here.

use k8s_openapi::api::networking::v1::Ingress;
use serde::Deserialize;

use super::{ApiError, Cluster, Collection};
use crate::k8s::objects::Meta;

const GATEWAY_API: &str = "gateway.networking.k8s.io/v1";

pub async fn ingresses(cluster: &Cluster, namespace: &str) -> Result<Vec<Ingress>, ApiError> {
    Collection::of::<Ingress>().in_namespace(namespace).list(cluster).await
}

pub async fn http_routes(cluster: &Cluster, namespace: &str) -> Result<Vec<HttpRoute>, ApiError> {
    Collection::custom(GATEWAY_API, "httproutes").in_namespace(namespace).list(cluster).await
}

pub async fn gateway(cluster: &Cluster, namespace: &str, name: &str) -> Result<Option<Gateway>, ApiError> {
    Collection::custom(GATEWAY_API, "gateways").in_namespace(namespace).find(cluster, name).await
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
