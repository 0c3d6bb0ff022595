//! The objects of an in-cluster drill. Nothing here talks to a cluster.

pub mod affinity;
pub mod cron_job;
pub mod job;
pub mod rbac;
#[cfg(test)]
mod tests;
pub mod yaml;

use k8s_openapi::api::core::v1::KeyToPath;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::k8s::objects::Labels;

/// The metadata of one of a drill's objects.
pub fn metadata(name: &str, namespace: Option<&str>, drill: &str) -> ObjectMeta {
    ObjectMeta {
        name: Some(name.into()),
        namespace: namespace.map(Into::into),
        labels: Some(labels(drill)),
        ..ObjectMeta::default()
    }
}

/// The labels that all of a drill's objects have.
fn labels(drill: &str) -> Labels {
    map([("app.kubernetes.io/name", "gameday"), ("app.kubernetes.io/instance", drill)])
}

fn map<const N: usize>(entries: [(&str, &str); N]) -> Labels {
    entries.into_iter().map(|(key, value)| (key.into(), value.into())).collect()
}

/// Mounts a Secret's key as a file of the same name.
pub fn key_as_file(key: &str) -> KeyToPath {
    KeyToPath { key: key.into(), path: key.into(), mode: None }
}

/// A list as a manifest has it: left out if it is empty.
fn unless_empty<T>(items: impl IntoIterator<Item = T>) -> Option<Vec<T>> {
    let items: Vec<_> = items.into_iter().collect();
    (!items.is_empty()).then_some(items)
}
