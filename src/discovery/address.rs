//! Addresses from which requests reach a Service, and what to ask for there.

use crate::k8s::objects::{IntOrString, Pod, Service, ServicePort};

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
}

/// A Service's port, with the path and the scheme that its pods are known to answer.
pub struct ServedPort<'a> {
    pub service: &'a Service,
    pub port: &'a ServicePort,
    pub path: String,
    pub https: bool,
}

impl<'a> ServedPort<'a> {
    /// Takes the path and the scheme from a readiness probe on that same port, if there is one.
    pub fn new(service: &'a Service, port: &'a ServicePort, pods: &[Pod]) -> Self {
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
        let (path, https) = match probed {
            Some(get) => (format!("/{}", get.path.trim_start_matches('/')), get.scheme == "HTTPS"),
            None => ("/".into(), port.port == 443 || port.name == "https" || port.app_protocol == "https"),
        };
        Self { service, port, path, https }
    }

    /// The address at a host and port that pass connections straight on to the pods.
    pub fn at(&self, through: impl Into<String>, host: &str, port: u16) -> Address {
        let url = url(self.https, host, Some(port), &self.path);
        Address { through: through.into(), url, host: None, insecure: self.https }
    }

    /// The path to ask a router for: the readiness path if it sends that to this Service, and else its own.
    pub fn path_under(&self, routed: &str, exact: bool) -> String {
        let literal = routed.split(['*', '(', '[', '$']).next().unwrap_or_default().trim_end_matches('.');
        let inside = self.path.strip_prefix(literal.trim_end_matches('/')).is_some_and(|rest| rest.starts_with('/'));
        if inside && !exact { self.path.clone() } else { literal.to_owned() }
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
            url: url(self.https, address, self.port, path),
            host,
            insecure: false,
        };
        let by_name = name.as_deref().map(|name| at(name, None));
        by_name.into_iter().chain(self.address.map(|address| at(address, name))).collect()
    }
}

fn url(https: bool, host: &str, port: Option<u16>, path: &str) -> String {
    let (scheme, usual) = if https { ("https", 443) } else { ("http", 80) };
    let host = if host.contains(':') { format!("[{host}]") } else { host.to_owned() };
    let port = port.filter(|port| *port != usual).map(|port| format!(":{port}")).unwrap_or_default();
    format!("{scheme}://{host}{port}{path}")
}
