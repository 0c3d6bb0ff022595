//! The addresses that an Ingress gives a Service.

use k8s_openapi::api::networking::v1::{Ingress, IngressBackend, IngressSpec, IngressTLS};

use super::address::{Address, Router, ServedPort};
use super::surroundings::ControllerAddress;

/// The addresses of an Ingress's first route to this port, if it has one: those that it states, and then its
/// controller's own.
pub fn addresses(ingress: &Ingress, served: &ServedPort<'_>, controllers: &[ControllerAddress]) -> Vec<Address> {
    let Some(spec) = &ingress.spec else { return Vec::new() };
    let Some((host, path)) = first_route(spec, served) else { return Vec::new() };
    // With no host, ingress-nginx answers this path itself, so a drill would never see a failure.
    let path = if host.is_empty() && path == "/healthz" { "/" } else { &path };
    let namespace = ingress.metadata.namespace.as_deref().unwrap_or_default();
    let name = ingress.metadata.name.as_deref().unwrap_or_default();
    let router = Router {
        through: format!("Ingress {namespace}/{name}"),
        https: spec.tls.iter().flatten().any(|tls| covers(tls, host)),
        port: None,
        address: balancer(ingress),
    };
    let is_of_class =
        |it: &ControllerAddress| spec.ingress_class_name.as_ref().is_some_and(|class| it.service.contains(class));
    let is_class_known = controllers.iter().any(is_of_class);
    let own = controllers.iter().filter(|it| it.https == router.https && (is_of_class(it) || !is_class_known));
    let by_controller = own.filter_map(|it| {
        let through = format!("{}, by {} of Service {}", router.through, it.kind, it.service);
        Router { through, port: Some(it.port), address: Some(&it.host), ..router }.addresses(host, path).pop()
    });
    let mut addresses = router.addresses(host, path);
    for address in by_controller {
        if !addresses.iter().any(|known| known.url == address.url) {
            addresses.push(address);
        }
    }
    addresses
}

/// A host, which may be empty, and a path that the Ingress sends to this port.
fn first_route<'a>(spec: &'a IngressSpec, served: &ServedPort<'_>) -> Option<(&'a str, String)> {
    let by_rule = spec.rules.iter().flatten().find_map(|rule| {
        let matched = rule.http.as_ref()?.paths.iter().find(|path| leads_to(&path.backend, served))?;
        let path = served.path_under(matched.path.as_deref().unwrap_or_default(), matched.path_type == "Exact");
        Some((rule.host.as_deref().unwrap_or_default(), path))
    });
    by_rule.or_else(|| leads_to(spec.default_backend.as_ref()?, served).then(|| ("", served.request.path.clone())))
}

fn leads_to(backend: &IngressBackend, served: &ServedPort<'_>) -> bool {
    let Some(service) = &backend.service else { return false };
    let Some(port) = &service.port else { return false };
    service.name == served.service.metadata.name
        && (port.number == Some(served.port.port.into()) || port.name.as_ref() == Some(&served.port.name))
}

/// Whether a certificate is for this host. One that names no host is for all.
fn covers(tls: &IngressTLS, host: &str) -> bool {
    let matches = |name: &String| name == host || name.strip_prefix('*').is_some_and(|rest| host.ends_with(rest));
    tls.hosts.as_ref().is_none_or(|names| names.iter().any(matches))
}

fn balancer(ingress: &Ingress) -> Option<&str> {
    let first = ingress.status.as_ref()?.load_balancer.as_ref()?.ingress.as_ref()?.first()?;
    first.ip.as_deref().or(first.hostname.as_deref())
}
