//! The addresses that an HTTPRoute and its Gateway give a Service.

use super::address::{Address, Router, ServedPort};
use crate::k8s::client::routes::{BackendRef, Gateway, HttpRoute};

/// A path that the route sends to this port, if it sends any.
pub fn routed_path(route: &HttpRoute, served: &ServedPort<'_>) -> Option<String> {
    let service = &served.service.metadata;
    let is_ours = |backend: &BackendRef| {
        backend.name == service.name
            && backend.port == Some(served.port.port)
            && backend.namespace.as_ref().is_none_or(|namespace| *namespace == service.namespace)
    };
    let rule = route.spec.rules.iter().find(|rule| rule.backend_refs.iter().any(is_ours))?;
    Some(match rule.matches.first() {
        Some(first) => served.path_under(&first.path.value, first.path.r#type == "Exact"),
        None => served.request.path.clone(),
    })
}

/// The addresses of a route's path through its first Gateway, over HTTPS unless its listeners have only HTTP.
pub fn addresses(route: &HttpRoute, gateway: &Gateway, path: &str) -> Vec<Address> {
    let section = route.spec.parent_refs.first().and_then(|parent| parent.section_name.as_ref());
    let listeners = gateway.spec.listeners.iter();
    let listener = listeners
        .filter(|it| it.protocol.starts_with("HTTP") && section.is_none_or(|section| *section == it.name))
        .max_by_key(|it| it.protocol == "HTTPS");
    let router = Router {
        through: format!("HTTPRoute {}/{}", route.metadata.namespace, route.metadata.name),
        https: listener.is_none_or(|it| it.protocol != "HTTP"),
        port: listener.and_then(|it| it.port),
        address: gateway.status.addresses.first().map(|address| address.value.as_str()),
    };
    let host = route.spec.hostnames.first().or(listener.map(|it| &it.hostname));
    router.addresses(host.map_or("", String::as_str), path)
}
