//! Pods on which other teams' services depend.

use crate::k8s::objects::{Pod, Service};
use crate::model::Role;

const INGRESSES: [&str; 6] = ["ingress", "traefik", "envoy", "contour", "kong", "gateway"];

/// The role that a pod's labels show.
pub fn by_labels(pod: &Pod) -> Option<Role> {
    if names(pod).any(|name| matches!(name, "kube-dns" | "coredns" | "node-local-dns")) {
        Some(Role::Dns)
    } else {
        is_ingress(pod).then_some(Role::Ingress)
    }
}

pub fn is_ingress(pod: &Pod) -> bool {
    names(pod).any(|name| INGRESSES.iter().any(|word| name.contains(word)))
}

/// Whether a Service is the cluster's DNS. Distributions name it differently, but all keep it among their own.
pub fn is_dns(service: &Service) -> bool {
    matches!(service.metadata.namespace.as_str(), "kube-system" | "openshift-dns")
        && service.spec.ports.iter().any(|port| port.port == 53)
}

fn names(pod: &Pod) -> impl Iterator<Item = &str> {
    ["k8s-app", "app.kubernetes.io/name", "app", "istio"].into_iter().filter_map(|key| pod.metadata.label(key))
}
