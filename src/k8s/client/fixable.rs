//! Reads and writes the objects that a fix may change, each with one try.

use http::Method;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{DeleteOptions, Preconditions};
use serde_json::{Value, json};

use super::collection::is_plain_name;
use super::{ApiError, Cluster, Collection, path_with};
use crate::k8s::objects::{Resource, config_maps_of};
use crate::k8s::permissions::{Need, Needs, Subject};
use crate::model::FixedObject;

/// Each kind that a fix may change, with its API version and its name in paths.
pub const KINDS: [(&str, &str, &str); 6] = [
    ("Deployment", "apps/v1", "deployments"),
    ("StatefulSet", "apps/v1", "statefulsets"),
    ("DaemonSet", "apps/v1", "daemonsets"),
    ("PodDisruptionBudget", "policy/v1", "poddisruptionbudgets"),
    ("Service", "v1", "services"),
    ("ConfigMap", "v1", "configmaps"),
];

/// Whether a write is stored.
#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    DryRun,
    Stored,
}

/// The way to one object of those kinds.
pub struct Fixable<'a> {
    cluster: &'a Cluster,
    object: &'a FixedObject,
    api_version: &'static str,
    plural: &'static str,
}

impl<'a> Fixable<'a> {
    /// The name may come from the Lease, which must not be able to aim a write at anything else.
    pub fn new(cluster: &'a Cluster, object: &'a FixedObject) -> Result<Self, ApiError> {
        let is_named = [&object.namespace, &object.name].iter().all(|it| !it.is_empty() && is_plain_name(it));
        match KINDS.into_iter().find(|(kind, ..)| *kind == object.kind) {
            Some((_, api_version, plural)) if is_named => Ok(Self { cluster, object, api_version, plural }),
            _ => Err(ApiError::refusal(&object.to_string(), "it is no object that a fix may change")),
        }
    }

    /// `None` if it does not exist.
    pub async fn read(&self) -> Result<Option<Value>, ApiError> {
        match self.cluster.call::<Value>(Method::GET, &self.path(), None).await {
            Err(error) if error.is(404) => Ok(None),
            answer => whole(answer?, &self.path()).map(Some),
        }
    }

    /// What a strategic merge patch would make of it.
    pub async fn try_patch(&self, patch: &Value) -> Result<Value, ApiError> {
        self.written(self.cluster.merge_by_keys(&for_write(&self.path(), Effect::DryRun), patch).await)
    }

    /// It fails with a 409 unless the object still has the version that `object` gives.
    pub async fn replace(&self, object: &Value, effect: Effect) -> Result<Value, ApiError> {
        self.written(self.cluster.call(Method::PUT, &for_write(&self.path(), effect), Some(object)).await)
    }

    pub async fn create(&self, object: &Value, effect: Effect) -> Result<Value, ApiError> {
        let path = for_write(&self.collection().path(), effect);
        self.written(self.cluster.call(Method::POST, &path, Some(object)).await)
    }

    /// It fails with a 409 unless the object is still as it was `seen`.
    pub async fn delete(&self, seen: &Value) -> Result<(), ApiError> {
        let [uid, resource_version] =
            ["uid", "resourceVersion"].map(|it| seen["metadata"][it].as_str().map(Into::into));
        let options =
            DeleteOptions { preconditions: Some(Preconditions { uid, resource_version }), ..Default::default() };
        match self.cluster.call::<Value>(Method::DELETE, &self.path(), Some(&json!(options))).await {
            Err(error) if !error.is(404) => Err(error),
            _ => Ok(()),
        }
    }

    /// What it takes to delete it, which no dry run can show before it exists.
    pub fn needs_for_deleting(&self) -> Vec<Need> {
        let group = self.api_version.split_once('/').map_or("", |(group, _)| group);
        let mut needs = Needs::default();
        let subject = Subject::new(group, self.plural).in_namespace(&self.object.namespace).named(&self.object.name);
        needs.require(&["delete", "update"], subject);
        needs.into_vec()
    }

    /// A workload whose pods need it, if it is a ConfigMap. Kinds that may not be listed are passed over.
    pub async fn user(&self) -> Result<Option<String>, ApiError> {
        let FixedObject { kind, namespace, name } = self.object;
        let workloads = [Resource::Deployments, Resource::StatefulSets, Resource::DaemonSets];
        for resource in workloads.into_iter().filter(|_| kind == "ConfigMap") {
            let listed = match Collection::new(resource).in_namespace(namespace).list::<Value>(self.cluster).await {
                Err(error) if error.is(403) => continue,
                listed => listed?,
            };
            if let Some(user) = listed.iter().find(|it| config_maps_of(&it["spec"]["template"]).contains(name.as_str()))
            {
                return Ok(Some(format!(
                    "{} {}",
                    resource.kind(),
                    user["metadata"]["name"].as_str().unwrap_or_default()
                )));
            }
        }
        Ok(None)
    }

    /// Takes an annotation off the ReplicaSets to which this Deployment's controller has copied it.
    pub async fn remove_copies(&self, key: &str, value: &str) -> Result<(), ApiError> {
        if self.object.kind != "Deployment" {
            return Ok(());
        }
        let sets = Collection::new(Resource::ReplicaSets).in_namespace(&self.object.namespace);
        let removal = json!({"metadata": {"annotations": {key: null}}});
        for set in sets.list::<Value>(self.cluster).await? {
            if let (Some(name), true) = (set["metadata"]["name"].as_str(), set["metadata"]["annotations"][key] == value)
            {
                self.cluster.call::<Value>(Method::PATCH, &sets.path_of(name), Some(&removal)).await?;
            }
        }
        Ok(())
    }

    /// The answer to a write, whose refusal could otherwise quote a secret.
    fn written(&self, answer: Result<Value, ApiError>) -> Result<Value, ApiError> {
        whole(answer.map_err(ApiError::without_values)?, &self.path())
    }

    fn collection(&self) -> Collection {
        Collection::custom(self.api_version, self.plural).in_namespace(&self.object.namespace)
    }

    fn path(&self) -> String {
        self.collection().path_of(&self.object.name)
    }
}

/// A misspelt field must be refused, and not dropped from the fix.
fn for_write(path: &str, effect: Effect) -> String {
    path_with(path, &[("dryRun", if effect == Effect::DryRun { "All" } else { "" }), ("fieldValidation", "Strict")])
}

/// An answer that has the maps which callers write into.
fn whole(object: Value, path: &str) -> Result<Value, ApiError> {
    let is_map_or_absent = |value: &Value| value.is_object() || value.is_null();
    if object["metadata"].is_object()
        && [&object["metadata"]["annotations"], &object["spec"]].into_iter().all(is_map_or_absent)
    {
        return Ok(object);
    }
    Err(ApiError::unreadable(path, "the answer is not what Kubernetes sends"))
}
