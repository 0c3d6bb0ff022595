//! EndpointSlices, and the legacy Endpoints.

use std::collections::BTreeMap;

use super::{Meta, ObjectRef};

pub const SERVICE_NAME_LABEL: &str = "kubernetes.io/service-name";

mirror! {
    pub struct EndpointSlice {
        pub metadata: Meta,
        pub address_type: String,
        pub endpoints: Vec<SliceEndpoint>,
        pub ports: Vec<SlicePort>,
    }

    pub struct SliceEndpoint {
        pub addresses: Box<[String]>,
        pub conditions: EndpointConditions,
        pub node_name: Option<String>,
        pub target_ref: Option<ObjectRef>,
        pub hints: Option<Box<EndpointHints>>,
    }

    /// The zones and nodes whose clients are to use an endpoint.
    pub struct EndpointHints {
        pub for_zones: Vec<HintedPlace>,
        pub for_nodes: Vec<HintedPlace>,
    }

    pub struct HintedPlace {
        pub name: String,
    }

    pub struct EndpointConditions {
        pub ready: Option<bool>,
        pub serving: Option<bool>,
        pub terminating: bool,
    }

    pub struct SlicePort {
        /// The name of the Service's port.
        pub name: String,
        pub port: Option<u16>,
    }

    pub struct Endpoints {
        pub metadata: Meta,
        pub subsets: Vec<Subset>,
    }

    pub struct Subset {
        pub addresses: Vec<LegacyAddress>,
        pub not_ready_addresses: Vec<LegacyAddress>,
    }

    pub struct LegacyAddress {
        pub ip: String,
        pub node_name: Option<String>,
        pub target_ref: Option<ObjectRef>,
    }
}

impl EndpointSlice {
    pub fn service(&self) -> Option<&str> {
        self.metadata.label(SERVICE_NAME_LABEL)
    }
}

impl Endpoints {
    /// It holds at most 1,000 addresses, and this Service has more.
    pub fn is_truncated(&self) -> bool {
        self.metadata.annotations.contains_key("endpoints.kubernetes.io/over-capacity")
    }
}

/// One endpoint of a Service, however many slices list it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Backend<'a> {
    /// The pod's UID, or else the address.
    pub id: &'a str,
    /// The pod's name, or else the address.
    pub name: &'a str,
    pub is_pod: bool,
    pub node: Option<&'a str>,
    /// `serving && !terminating`.
    pub ready: bool,
    pub serving: bool,
    pub terminating: bool,
    /// kube-proxy may send it requests, if only for want of a ready endpoint.
    pub routable: bool,
    pub hints: Option<&'a EndpointHints>,
}

/// A Service's endpoints in order of `id`: those behind the Service port of that name, or else all.
///
/// Where slices disagree, the endpoint is ready only if all say so: no readiness is assumed.
pub fn merge_slices<'a>(slices: impl IntoIterator<Item = &'a EndpointSlice>, port: Option<&str>) -> Vec<Backend<'a>> {
    let has_port = |slice: &EndpointSlice| match port {
        Some(name) => slice.ports.iter().any(|listed| listed.name == name),
        None => true,
    };
    let mut by_id = BTreeMap::new();
    for slice in slices.into_iter().filter(|slice| slice.address_type != "FQDN" && has_port(slice)) {
        for backend in slice.endpoints.iter().filter_map(SliceEndpoint::backend) {
            let known: &mut Backend<'_> = by_id.entry(backend.id).or_insert(backend);
            known.ready &= backend.ready;
            known.serving &= backend.serving;
            known.terminating |= backend.terminating;
            known.routable |= backend.routable;
            known.node = known.node.or(backend.node);
        }
    }
    by_id.into_values().collect()
}

impl SliceEndpoint {
    fn backend(&self) -> Option<Backend<'_>> {
        let address = self.addresses.first()?;
        let pod = self.target_ref.as_ref().filter(|target| target.kind == "Pod" && !target.uid.is_empty());
        // Hand-made and mirrored slices state `ready` alone.
        let serving = self.conditions.serving.or(self.conditions.ready).unwrap_or(true);
        Some(Backend {
            id: pod.map_or(address, |pod| &pod.uid),
            name: pod.map_or(address, |pod| &pod.name),
            is_pod: pod.is_some(),
            node: self.node_name.as_deref(),
            ready: serving && !self.conditions.terminating,
            serving,
            terminating: self.conditions.terminating,
            routable: serving || self.conditions.ready == Some(true),
            hints: self.hints.as_deref(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SLICES: &str = "
- addressType: IPv4
  ports: [{name: http}]
  endpoints:
    - {addresses: [10.0.0.1], targetRef: {kind: Pod, name: dual, uid: a}}
    - {addresses: [10.0.0.2], targetRef: {kind: Pod, name: disputed, uid: b}}
    - {addresses: [10.0.0.3], targetRef: {kind: Pod, name: published, uid: c}, conditions: {ready: true, serving: false}}
    - {addresses: [10.0.0.4], conditions: {ready: false}}
- addressType: IPv6
  ports: [{name: http}]
  endpoints:
    - {addresses: ['fd00::1'], targetRef: {kind: Pod, name: dual, uid: a}}
    - {addresses: ['fd00::2'], targetRef: {kind: Pod, name: disputed, uid: b}, conditions: {serving: true, terminating: true}}
- {addressType: IPv4, ports: null, endpoints: [{addresses: [10.0.0.5], targetRef: {kind: Pod, name: portless, uid: d}}]}
- {addressType: FQDN, ports: [{name: http}], endpoints: [{addresses: [example.com]}]}
- {addressType: IPv4, ports: null, endpoints: null}";

    #[test]
    fn slices_merge_into_one_endpoint_for_each_pod() {
        let slices: Vec<EndpointSlice> = serde_yaml::from_str(SLICES).unwrap();
        let merged = |port| merge_slices(&slices, port).iter().map(|b| (b.name, b.ready)).collect::<Vec<_>>();
        assert_eq!(
            merged(Some("http")),
            [("10.0.0.4", false), ("dual", true), ("disputed", false), ("published", false)]
        );
        assert_eq!(merged(None).last(), Some(&("portless", true)));
        assert_eq!(merged(Some("grpc")), []);
    }
}
