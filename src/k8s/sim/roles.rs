//! Pods on which other teams' services depend.

use crate::k8s::objects::{Labels, Pod, Service};
use crate::model::Role;

const INGRESSES: [&str; 6] = ["ingress", "traefik", "envoy", "contour", "kong", "gateway"];

/// The role that a pod's labels show.
pub fn by_labels(pod: &Pod) -> Option<Role> {
    if names(&pod.metadata.labels).any(|name| matches!(name, "kube-dns" | "coredns" | "node-local-dns")) {
        Some(Role::Dns)
    } else {
        is_ingress(pod).then_some(Role::Ingress)
    }
}

pub fn is_ingress(pod: &Pod) -> bool {
    are_of_ingress(&pod.metadata.labels)
}

/// Whether these are the labels of an ingress controller's pods.
pub fn are_of_ingress(labels: &Labels) -> bool {
    names(labels).any(|name| INGRESSES.iter().any(|word| name.contains(word)))
}

/// Whether a Service is the cluster's DNS. Distributions name it differently, but all keep it among their own.
pub fn is_dns(service: &Service) -> bool {
    matches!(service.metadata.namespace.as_str(), "kube-system" | "openshift-dns")
        && service.spec.ports.iter().any(|port| port.port == 53)
}

fn names(labels: &Labels) -> impl Iterator<Item = &str> {
    ["k8s-app", "app.kubernetes.io/name", "app", "istio"]
        .into_iter()
        .filter_map(|key| labels.get(key))
        .map(String::as_str)
}
