//! Creates and deletes whole objects of any kind that k8s-openapi describes.

use std::time::Duration;

use http::Method;
use k8s_openapi::Metadata;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{DeleteOptions, ObjectMeta, OwnerReference};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::api::path_with;
use super::{ApiError, Cluster, Collection};
use crate::k8s::objects::Meta;

const WRITE_PATIENCE: Duration = Duration::from_secs(20);

/// An object to be created. It is a trait so that objects of several kinds can share a list.
pub trait Manifest: Send + Sync {
    fn meta(&self) -> &ObjectMeta;
    fn meta_mut(&mut self) -> &mut ObjectMeta;
    /// Where objects of its kind and namespace live.
    fn collection(&self) -> Collection;
    /// How other objects name it as their owner, once it has this UID.
    fn as_owner(&self, uid: &str) -> OwnerReference;
    fn to_json(&self) -> Value;

    fn name(&self) -> &str {
        self.meta().name.as_deref().unwrap_or_default()
    }

    fn path(&self) -> ObjectPath {
        ObjectPath::new(&self.collection(), self.name())
    }
}

impl<K: Metadata<Ty = ObjectMeta> + Serialize + Send + Sync> Manifest for K {
    fn meta(&self) -> &ObjectMeta {
        self.metadata()
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        self.metadata_mut()
    }

    fn collection(&self) -> Collection {
        match &self.meta().namespace {
            Some(namespace) => Collection::of::<K>().in_namespace(namespace),
            None => Collection::of::<K>(),
        }
    }

    fn as_owner(&self, uid: &str) -> OwnerReference {
        OwnerReference {
            api_version: K::API_VERSION.into(),
            kind: K::KIND.into(),
            name: self.name().into(),
            uid: uid.into(),
            ..OwnerReference::default()
        }
    }

    fn to_json(&self) -> Value {
        json!(self)
    }
}

/// Where one object lives. It is stored as its API path.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ObjectPath(String);

impl ObjectPath {
    pub fn new(collection: &Collection, name: &str) -> Self {
        Self(collection.path_of(name))
    }
}

/// As much of an answer as names its object.
#[derive(Deserialize)]
struct NamedObject {
    #[serde(default)]
    metadata: Meta,
}

/// Creates an object. Returns its UID, or `None` if it was there already.
pub async fn create(cluster: &Cluster, manifest: &dyn Manifest) -> Result<Option<String>, ApiError> {
    match write(cluster, Method::POST, &manifest.collection().path(), &manifest.to_json()).await {
        Ok(created) => Ok(Some(created.metadata.uid)),
        Err(error) if error.is(409) => Ok(None),
        Err(error) => Err(error),
    }
}

/// Creates an object with one try. One that is there already is taken for that of an earlier try.
pub async fn create_once(cluster: &Cluster, manifest: &dyn Manifest) -> Result<(), ApiError> {
    match cluster.call::<NamedObject>(Method::POST, &manifest.collection().path(), Some(&manifest.to_json())).await {
        Err(error) if !error.is(409) => Err(error),
        _ => Ok(()),
    }
}

/// Asks whether an object would be admitted, and stores nothing.
pub async fn try_out(cluster: &Cluster, manifest: &dyn Manifest) -> Result<(), ApiError> {
    let path = path_with(&manifest.collection().path(), &[("dryRun", "All")]);
    write(cluster, Method::POST, &path, &manifest.to_json()).await.map(drop)
}

/// Creates the objects in order, with the first as the owner of the rest. Returns the last one's UID.
pub async fn create_owned(cluster: &Cluster, objects: &mut [Box<dyn Manifest>]) -> Result<String, ApiError> {
    let mut owners = Vec::new();
    let mut uid = String::new();
    for object in objects {
        object.meta_mut().owner_references = Some(owners.clone());
        uid = match create(cluster, object.as_ref()).await? {
            Some(uid) => uid,
            // An earlier attempt arrived, although its answer did not.
            None => uid_of(cluster, &object.path()).await?,
        };
        if owners.is_empty() {
            owners.push(object.as_owner(&uid));
        }
    }
    Ok(uid)
}

/// Changes an object by a JSON merge patch, with one try.
pub async fn patch(cluster: &Cluster, object: &ObjectPath, patch: &Value) -> Result<(), ApiError> {
    cluster.call::<NamedObject>(Method::PATCH, &object.0, Some(patch)).await.map(drop)
}

/// The UID of an object that exists.
pub async fn uid_of(cluster: &Cluster, object: &ObjectPath) -> Result<String, ApiError> {
    Ok(cluster.get::<NamedObject>(&object.0).await?.metadata.uid)
}

/// Deletes an object, and in time whatever it owns. One that is gone already is fine.
pub async fn delete(cluster: &Cluster, object: &ObjectPath) -> Result<(), ApiError> {
    let options = DeleteOptions { propagation_policy: Some("Background".into()), ..DeleteOptions::default() };
    match write(cluster, Method::DELETE, &object.0, &json!(options)).await {
        Err(error) if !error.is(404) => Err(error),
        _ => Ok(()),
    }
}

/// Sends a write through passing troubles. Unlike `retry`, it takes a conflict for an answer.
async fn write(cluster: &Cluster, method: Method, path: &str, body: &Value) -> Result<NamedObject, ApiError> {
    let deadline = Instant::now() + WRITE_PATIENCE;
    loop {
        match cluster.call(method.clone(), path, Some(body)).await {
            Err(error) if error.is_transient() && Instant::now() < deadline => {
                error.log("retrying");
                sleep(Duration::from_millis(500)).await;
            }
            answer => return answer,
        }
    }
}
