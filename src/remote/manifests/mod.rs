//! The objects of an in-cluster drill. Nothing here talks to a cluster.

pub mod affinity;
pub mod cron_job;
pub mod job;
pub mod rbac;
#[cfg(test)]
mod tests;
pub mod yaml;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::k8s::objects::drill_labels;

/// The metadata of one of a drill's objects.
pub fn metadata(name: &str, namespace: Option<&str>, drill: &str) -> ObjectMeta {
    ObjectMeta {
        name: Some(name.into()),
        namespace: namespace.map(Into::into),
        labels: Some(drill_labels(drill)),
        ..ObjectMeta::default()
    }
}

/// A list as a manifest has it: left out if it is empty.
fn unless_empty<T>(items: impl IntoIterator<Item = T>) -> Option<Vec<T>> {
    let items: Vec<_> = items.into_iter().collect();
    (!items.is_empty()).then_some(items)
}
