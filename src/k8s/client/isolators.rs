//! Finds and deletes the objects that cut a node off.

use k8s_openapi::api::batch::v1::Job;

use super::collection::is_plain_name;
use super::manifests::{self, ObjectPath};
use super::{ApiError, Cluster, Collection};
use crate::k8s::objects::{INSTANCE_LABEL, Pod, Resource, isolator_name};

pub async fn pods(cluster: &Cluster, namespace: &str, node: &str) -> Result<Vec<Pod>, ApiError> {
    let all = Collection::new(Resource::Pods).in_namespace(namespace);
    all.with_labels(format!("{INSTANCE_LABEL}={}", isolator_name(node))).list(cluster).await
}

/// Deletes a node's Job, and in time its pod. One that is gone already is fine.
pub async fn delete(cluster: &Cluster, namespace: &str, node: &str) -> Result<(), ApiError> {
    // It may come from the Lease, which must not be able to aim a delete at anything else.
    if !is_plain_name(namespace) {
        return Err(ApiError::refusal("delete", format!("{namespace:?} is no namespace")));
    }
    let jobs = Collection::of::<Job>().in_namespace(namespace);
    manifests::delete(cluster, &ObjectPath::new(&jobs, &isolator_name(node))).await
}
