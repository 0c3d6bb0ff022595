//! Pods on which other teams' services depend, as their labels show them.

use crate::k8s::objects::Pod;

const INGRESSES: [&str; 6] = ["ingress", "traefik", "envoy", "contour", "kong", "gateway"];

/// The role of such a pod, in words.
pub fn shared_role(pod: &Pod) -> Option<&'static str> {
    if names(pod).any(|name| matches!(name, "kube-dns" | "coredns" | "node-local-dns")) {
        Some("cluster DNS")
    } else {
        is_ingress(pod).then_some("ingress")
    }
}

pub fn is_ingress(pod: &Pod) -> bool {
    names(pod).any(|name| INGRESSES.iter().any(|word| name.contains(word)))
}

fn names(pod: &Pod) -> impl Iterator<Item = &str> {
    ["k8s-app", "app.kubernetes.io/name", "app", "istio"].into_iter().filter_map(|key| pod.metadata.label(key))
}
