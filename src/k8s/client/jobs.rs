//! Makes and removes the objects of an in-cluster run, and looks at its Job.

use std::time::Duration;

use http::Method;
use kube::client::Body;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{ApiError, Cluster, path_with};
use crate::k8s::objects::{Event, Pod};

/// The labels by which a pod names its Job.
pub const UID_LABEL: &str = "batch.kubernetes.io/controller-uid";
pub const NAME_LABEL: &str = "batch.kubernetes.io/job-name";

const WRITE_PATIENCE: Duration = Duration::from_secs(20);

/// Where a manifest's object lives. Every kind that gameday makes has a regular plural.
pub fn path_of(manifest: &Value) -> String {
    format!("{}/{}", collection(manifest), manifest["metadata"]["name"].as_str().unwrap_or_default())
}

fn collection(manifest: &Value) -> String {
    let version = manifest["apiVersion"].as_str().unwrap_or_default();
    let root = if version.contains('/') { "apis" } else { "api" };
    let scope =
        manifest["metadata"]["namespace"].as_str().map(|name| format!("namespaces/{name}/")).unwrap_or_default();
    format!("/{root}/{version}/{scope}{}s", manifest["kind"].as_str().unwrap_or_default().to_lowercase())
}

/// Returns the new object's UID, or `None` if it was there already.
pub async fn create(cluster: &Cluster, manifest: &Value) -> Result<Option<String>, ApiError> {
    match write(cluster, Method::POST, &collection(manifest), manifest).await {
        Ok(created) => Ok(Some(created["metadata"]["uid"].as_str().unwrap_or_default().to_owned())),
        Err(error) if error.is(409) => Ok(None),
        Err(error) => Err(error),
    }
}

/// Deletes an object, and in time whatever it owns. One that is gone already is fine.
pub async fn delete(cluster: &Cluster, path: &str) -> Result<(), ApiError> {
    match write(cluster, Method::DELETE, path, &json!({"propagationPolicy": "Background"})).await {
        Err(error) if !error.is(404) => Err(error),
        _ => Ok(()),
    }
}

async fn write(cluster: &Cluster, method: Method, path: &str, body: &Value) -> Result<Value, ApiError> {
    let deadline = Instant::now() + WRITE_PATIENCE;
    loop {
        match cluster.call(method.clone(), path, Some(body)).await {
            Err(error) if error.is_transient() && Instant::now() < deadline => sleep(Duration::from_millis(500)).await,
            answer => return answer,
        }
    }
}

/// A Job in the cluster's namespace.
pub struct Job<'a> {
    pub cluster: &'a Cluster,
    pub name: &'a str,
    pub uid: &'a str,
}

impl Job<'_> {
    pub fn path(&self) -> String {
        format!("/apis/batch/v1/namespaces/{}/jobs/{}", self.cluster.namespace, self.name)
    }

    /// Whether it will start no more pods: it has finished, or it is gone.
    pub async fn is_over(&self) -> Result<bool, ApiError> {
        let job = self.cluster.find::<Value>(&self.path()).await?.filter(|job| job["metadata"]["uid"] == self.uid);
        let Some(job) = job else { return Ok(true) };
        let mut conditions = job["status"]["conditions"].as_array().into_iter().flatten();
        Ok(conditions.any(|c| c["status"] == "True" && (c["type"] == "Complete" || c["type"] == "Failed")))
    }

    /// Oldest first.
    pub async fn pods(&self) -> Result<Vec<Pod>, ApiError> {
        let path = format!("/api/v1/namespaces/{}/pods", self.cluster.namespace);
        let selector = format!("{UID_LABEL}={}", self.uid);
        let mut pods: Vec<Pod> = self.cluster.list(&path, &[("labelSelector", &selector)]).await?.items;
        pods.sort_by_key(|pod| pod.metadata.creation_timestamp);
        Ok(pods)
    }

    pub async fn await_no_pods(&self, limit: Duration) {
        let gone = async {
            while self.pods().await.is_ok_and(|pods| !pods.is_empty()) {
                sleep(Duration::from_millis(200)).await;
            }
        };
        let _ = tokio::time::timeout(limit, gone).await;
    }

    /// Of the Job or of one of its pods. They only explain, so none is as good as an error.
    pub async fn events(&self, uid: &str) -> Vec<Event> {
        let path = format!("/api/v1/namespaces/{}/events", self.cluster.namespace);
        let page = self.cluster.list(&path, &[("fieldSelector", &format!("involvedObject.uid={uid}"))]).await;
        page.map(|page| page.items).unwrap_or_default()
    }

    /// A pod's log until the pod ends, each line after its time and a space. `since` may be empty.
    pub async fn log(&self, pod: &str, container: &str, since: &str) -> Result<Body, ApiError> {
        let query = [("follow", "true"), ("timestamps", "true"), ("container", container), ("sinceTime", since)];
        let path = path_with(&format!("/api/v1/namespaces/{}/pods/{pod}/log", self.cluster.namespace), &query);
        Ok(self.cluster.open(Method::GET, &path, None).await?.into_body())
    }
}
