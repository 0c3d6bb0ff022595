//! Looks at the Job of an in-cluster run, and at its pods.

use std::time::Duration;

use http::Method;
use k8s_openapi::api::batch::v1::Job;
use kube::client::Body;
use tokio::time::sleep;

use super::manifests::{self, ObjectPath};
use super::{ApiError, Cluster, Collection, path_with};
use crate::k8s::objects::{Event, Pod, Resource};

/// The labels by which a pod names its Job.
pub const UID_LABEL: &str = "batch.kubernetes.io/controller-uid";
pub const NAME_LABEL: &str = "batch.kubernetes.io/job-name";

/// One Job in the cluster's namespace, which may be gone.
pub struct JobHandle<'a> {
    pub cluster: &'a Cluster,
    pub name: &'a str,
    pub uid: &'a str,
}

impl JobHandle<'_> {
    /// Whether it will start no more pods: it has finished, or it is gone.
    pub async fn is_over(&self) -> Result<bool, ApiError> {
        let job = self.jobs().find::<Job>(self.cluster, self.name).await?;
        let Some(job) = job.filter(|job| job.metadata.uid.as_deref() == Some(self.uid)) else { return Ok(true) };
        let conditions = job.status.and_then(|status| status.conditions).unwrap_or_default();
        Ok(conditions.iter().any(|it| it.status == "True" && matches!(it.type_.as_str(), "Complete" | "Failed")))
    }

    /// Its pods, oldest first.
    pub async fn pods(&self) -> Result<Vec<Pod>, ApiError> {
        let own = self.beside(Resource::Pods).with_labels(format!("{UID_LABEL}={}", self.uid));
        let mut pods: Vec<Pod> = own.list(self.cluster).await?;
        pods.sort_by_key(|pod| pod.metadata.creation_timestamp);
        Ok(pods)
    }

    /// Waits until its pods are gone, or cannot be listed, or the limit has passed.
    pub async fn await_no_pods(&self, limit: Duration) {
        let gone = async {
            while self.pods().await.is_ok_and(|pods| !pods.is_empty()) {
                sleep(Duration::from_millis(200)).await;
            }
        };
        let _ = tokio::time::timeout(limit, gone).await;
    }

    /// The events of the Job or of one of its pods. They only explain, so none is as good as an error.
    pub async fn events(&self, uid: &str) -> Vec<Event> {
        let events = self.beside(Resource::Events).with_fields(format!("involvedObject.uid={uid}"));
        events.list(self.cluster).await.unwrap_or_default()
    }

    /// A pod's log until the pod ends, each line after its time and a space. `since` may be empty.
    pub async fn log(&self, pod: &str, container: &str, since: &str) -> Result<Body, ApiError> {
        let query = [("follow", "true"), ("timestamps", "true"), ("container", container), ("sinceTime", since)];
        let path = path_with(&format!("{}/log", self.beside(Resource::Pods).path_of(pod)), &query);
        Ok(self.cluster.open(Method::GET, &path, None).await?.into_body())
    }

    pub async fn delete(&self) -> Result<(), ApiError> {
        manifests::delete(self.cluster, &ObjectPath::new(&self.jobs(), self.name)).await
    }

    pub async fn delete_pod(&self, name: &str) -> Result<(), ApiError> {
        manifests::delete(self.cluster, &ObjectPath::new(&self.beside(Resource::Pods), name)).await
    }

    fn jobs(&self) -> Collection {
        Collection::of::<Job>().in_namespace(&self.cluster.namespace)
    }

    /// The objects of one kind in the Job's namespace.
    fn beside(&self, resource: Resource) -> Collection {
        Collection::new(resource).in_namespace(&self.cluster.namespace)
    }
}
