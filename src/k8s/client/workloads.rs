//! Reads workloads and their ConfigMaps, and scales Deployments and StatefulSets.

use http::Method;
use k8s_openapi::api::autoscaling::v1::{Scale, ScaleSpec};
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};

use super::collection::is_plain_name;
use super::{ApiError, Cluster, Collection, path_with};
use crate::k8s::objects::{Resource, Workload};
use crate::model::ScaledWorkload;

/// `None` for a workload of a kind that is not read.
pub fn resource_of(workload: &Workload) -> Option<Resource> {
    Resource::all().find(|resource| resource.kind() == workload.kind && !workload.is_inferred)
}

/// The whole object, where the slim one will not do.
pub async fn manifest(cluster: &Cluster, resource: Resource, namespace: &str, name: &str) -> Result<Value, ApiError> {
    cluster.get(&Collection::new(resource).in_namespace(namespace).path_of(name)).await
}

/// `None` if there is no such ConfigMap.
pub async fn config_map(cluster: &Cluster, namespace: &str, name: &str) -> Result<Option<ConfigMap>, ApiError> {
    Collection::of::<ConfigMap>().in_namespace(namespace).find(cluster, name).await
}

/// A workload's `scale` as it was read. A write through it fails with a 409 if the workload has changed since.
pub struct SeenScale {
    pub replicas: u32,
    path: String,
    metadata: ObjectMeta,
}

pub async fn read_scale(cluster: &Cluster, workload: &ScaledWorkload) -> Result<SeenScale, ApiError> {
    let ScaledWorkload { resource, namespace, name } = workload;
    // These may come from the Lease, which must not be able to aim a write at anything else.
    let known = [Resource::Deployments, Resource::StatefulSets].into_iter().find(|known| known.plural() == resource);
    let (Some(known), true) = (known, is_plain_name(namespace) && is_plain_name(name)) else {
        return Err(ApiError::refusal(
            "scale",
            format!("{resource} {namespace}/{name} is no Deployment or StatefulSet"),
        ));
    };
    let path = Collection::new(known).in_namespace(namespace).path_of(name) + "/scale";
    let scale: Scale = cluster.call(Method::GET, &path, None).await?;
    let replicas = scale.spec.and_then(|spec| spec.replicas).unwrap_or_default();
    let ObjectMeta { name, namespace, resource_version, .. } = scale.metadata;
    let metadata = ObjectMeta { name, namespace, resource_version, ..ObjectMeta::default() };
    Ok(SeenScale { replicas: replicas.try_into().unwrap_or_default(), path, metadata })
}

impl SeenScale {
    pub async fn set(&self, cluster: &Cluster, replicas: u32) -> Result<(), ApiError> {
        let version = &self.metadata.resource_version;
        let patch = json!({"metadata": {"resourceVersion": version}, "spec": {"replicas": replicas}});
        cluster.call::<Value>(Method::PATCH, &self.path, Some(&patch)).await.map(drop)
    }

    /// Moves the workload's version on and leaves its count alone, so that no earlier `set` can still arrive.
    ///
    /// The `scale` subresource stores nothing but the count, and a patch that changes nothing keeps the version.
    /// Applying the same count as a new `manager` does change something: the record of the field's writers.
    pub async fn fence(&self, cluster: &Cluster, manager: &str) -> Result<(), ApiError> {
        let spec = Some(ScaleSpec { replicas: self.replicas.try_into().ok() });
        let same = json!(Scale { metadata: self.metadata.clone(), spec, status: None });
        let applied = cluster.apply(&path_with(&self.path, &[("fieldManager", manager)]), &same).await?;
        if applied["metadata"]["resourceVersion"].as_str() == self.metadata.resource_version.as_deref() {
            return Err(ApiError::refusal("scale", "an unanswered request to scale it may still arrive"));
        }
        Ok(())
    }
}
