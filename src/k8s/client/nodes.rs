//! What a drill asks of Nodes, beyond cordons.

use std::time::Duration;

use chrono::{DateTime, SecondsFormat, Utc};
use http::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::marks::path;
use super::{ApiError, Cluster};
use crate::k8s::objects::{Node, Pod};
use crate::text;

pub const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";

/// The Lease that a kubelet renews while it lives.
#[derive(Deserialize)]
pub struct Heartbeat {
    #[serde(default)]
    pub spec: HeartbeatSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HeartbeatSpec {
    pub renew_time: Option<DateTime<Utc>>,
    pub lease_duration_seconds: u32,
}

pub async fn list(cluster: &Cluster) -> Result<Vec<Node>, ApiError> {
    Ok(cluster.list("/api/v1/nodes", &[]).await?.items)
}

pub async fn find(cluster: &Cluster, name: &str) -> Result<Option<Node>, ApiError> {
    cluster.find(&path(name)).await
}

pub async fn pods_on(cluster: &Cluster, name: &str) -> Result<Vec<Pod>, ApiError> {
    Ok(cluster.list("/api/v1/pods", &[("fieldSelector", &format!("spec.nodeName={name}"))]).await?.items)
}

pub async fn last_heartbeat(cluster: &Cluster, name: &str) -> Result<Option<DateTime<Utc>>, ApiError> {
    let heartbeat: Option<Heartbeat> = cluster.find(&format!("{LEASES}/{name}")).await?;
    Ok(heartbeat.and_then(|heartbeat| heartbeat.spec.renew_time))
}

/// Deletes that very Node, never a successor of the same name.
pub async fn delete(cluster: &Cluster, name: &str, uid: &str) -> Result<(), ApiError> {
    let options = json!({"preconditions": {"uid": uid}});
    match cluster.call::<Value>(Method::DELETE, &path(name), Some(&options)).await {
        Err(error) if error.code == Some(409) => Err(ApiError::refusal(&error.request, "the Node has been replaced")),
        Err(error) if error.code != Some(404) => Err(error),
        _ => Ok(()),
    }
}

/// Leaves an Event for whoever is on call. It is a courtesy, so failure is of no consequence.
pub async fn announce(cluster: &Cluster, name: &str, uid: &str, reason: &str, message: &str) {
    let now = Utc::now().to_rfc3339_opts(SecondsFormat::Secs, true);
    let event = json!({
        "metadata": {"generateName": "gameday-"},
        "involvedObject": {"apiVersion": "v1", "kind": "Node", "name": name, "uid": uid},
        "type": "Normal",
        "reason": reason,
        "message": text::clipped(message, 250),
        "source": {"component": "gameday"},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    });
    let posting = cluster.call::<Value>(Method::POST, "/api/v1/namespaces/default/events", Some(&event));
    let _ = tokio::time::timeout(Duration::from_secs(2), posting).await;
}
