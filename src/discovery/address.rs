//! Addresses from which requests reach a Service, and what to ask for there.

use super::requests::Request;
use crate::k8s::objects::{Service, ServicePort};
use crate::model::ProtocolKind;

/// A URL from which requests reach the Service.
#[derive(Debug, Clone, PartialEq)]
pub struct Address {
    /// `Ingress shop/checkout`.
    pub through: String,
    pub url: String,
    /// The name that the router expects, where the URL has the router's own address.
    pub host: Option<String>,
    /// The pods themselves answer TLS, with a certificate for some other name.
    pub insecure: bool,
    /// It rests on DNS outside the cluster, which may as well lead to another one.
    pub is_by_name: bool,
}

/// A Service's port, and what to ask of it.
pub struct ServedPort<'a> {
    pub service: &'a Service,
    pub port: &'a ServicePort,
    pub request: &'a Request,
}

impl ServedPort<'_> {
    /// The address at a host and port that pass connections straight on to the pods.
    pub fn at(&self, through: impl Into<String>, host: &str, port: u16) -> Address {
        let Request { protocol, is_secure, path, .. } = self.request;
        let url = url(protocol.scheme(*is_secure), host, Some(port), path);
        Address { through: through.into(), url, host: None, insecure: *is_secure, is_by_name: false }
    }

    /// The path to ask a router for: the request's if it sends that to this Service, and else its own.
    pub fn path_under(&self, routed: &str, exact: bool) -> String {
        let literal = routed.split(['*', '(', '[', '$']).next().unwrap_or_default().trim_end_matches('.');
        let inside =
            self.request.path.strip_prefix(literal.trim_end_matches('/')).is_some_and(|rest| rest.starts_with('/'));
        if inside && !exact { self.request.path.clone() } else { literal.to_owned() }
    }
}

/// The front of an Ingress controller or a Gateway.
pub struct Router<'a> {
    pub through: String,
    pub https: bool,
    pub port: Option<u16>,
    /// Its own IP address or host name.
    pub address: Option<&'a str>,
}

impl Router<'_> {
    /// The addresses of a host's path: by its name, and by the router's own for where that does not resolve.
    pub fn addresses(&self, host: &str, path: &str) -> Vec<Address> {
        let name = (!host.is_empty()).then(|| host.replace('*', "www"));
        let at = |address: &str, host| Address {
            through: self.through.clone(),
            url: url(ProtocolKind::Http.scheme(self.https), address, self.port, path),
            host,
            insecure: false,
            is_by_name: false,
        };
        let by_name = name.as_deref().map(|name| Address { is_by_name: true, ..at(name, None) });
        by_name.into_iter().chain(self.address.map(|address| at(address, name))).collect()
    }
}

fn url(scheme: &str, host: &str, port: Option<u16>, path: &str) -> String {
    let host = if host.contains(':') { format!("[{host}]") } else { host.to_owned() };
    let port = port
        .filter(|port| !matches!((scheme, port), ("http", 80) | ("https", 443)))
        .map(|port| format!(":{port}"))
        .unwrap_or_default();
    format!("{scheme}://{host}{port}{path}")
}
