//! Reads and scales Deployments and StatefulSets.

use http::Method;
use serde_json::{Value, json};

use super::{ApiError, Cluster};
use crate::k8s::objects::Workload;

pub fn resource_of(workload: &Workload) -> &'static str {
    if workload.kind == "StatefulSet" { "statefulsets" } else { "deployments" }
}

pub fn collection(resource: &str, namespace: &str) -> String {
    format!("/apis/apps/v1/namespaces/{namespace}/{resource}")
}

/// The whole object, where the slim one will not do.
pub async fn manifest(cluster: &Cluster, resource: &str, namespace: &str, name: &str) -> Result<Value, ApiError> {
    cluster.get(&format!("{}/{name}", collection(resource, namespace))).await
}

/// Scales from one count to another. If the workload has neither, that count is returned and stays.
pub async fn rescale(
    cluster: &Cluster,
    (resource, namespace, name): (&str, &str, &str),
    from: u32,
    to: u32,
) -> Result<Option<u64>, ApiError> {
    // These may come from the Lease, which must not be able to aim a write at anything else.
    let is_name =
        |text: &str| !text.contains("..") && text.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c));
    if !matches!(resource, "deployments" | "statefulsets") || !is_name(namespace) || !is_name(name) {
        return Err(ApiError::refusal(
            "scale",
            format!("{resource} {namespace}/{name} is no Deployment or StatefulSet"),
        ));
    }
    let path = format!("{}/{name}/scale", collection(resource, namespace));
    let scale: Value = cluster.call(Method::GET, &path, None).await?;
    match scale["spec"]["replicas"].as_u64().unwrap_or_default() {
        current if current == u64::from(to) => Ok(None),
        current if current != u64::from(from) => Ok(Some(current)),
        _ => {
            let patch = json!({"metadata": {"resourceVersion": scale["metadata"]["resourceVersion"]}, "spec": {"replicas": to}});
            cluster.call::<Value>(Method::PATCH, &path, Some(&patch)).await.map(|_| None)
        }
    }
}
