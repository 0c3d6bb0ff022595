//! Collections of objects, which is how the rest of gameday names a part of the API.

use serde::de::DeserializeOwned;

use super::{ApiError, Cluster};
use crate::k8s::objects::Resource;

/// The objects of one kind, perhaps narrowed to a namespace and by selectors.
#[derive(Debug, Clone)]
pub struct Collection {
    api_version: &'static str,
    plural: &'static str,
    namespace: Option<String>,
    labels: String,
    fields: String,
}

impl Collection {
    pub fn new(resource: Resource) -> Self {
        Self::custom(resource.api_version(), resource.plural())
    }

    /// Of a kind that k8s-openapi describes.
    pub fn of<K: k8s_openapi::Resource>() -> Self {
        Self::custom(K::API_VERSION, K::URL_PATH_SEGMENT)
    }

    pub(super) fn custom(api_version: &'static str, plural: &'static str) -> Self {
        Self { api_version, plural, namespace: None, labels: String::new(), fields: String::new() }
    }

    pub fn in_namespace(self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.to_owned()), ..self }
    }

    pub fn with_labels(self, selector: impl ToString) -> Self {
        Self { labels: selector.to_string(), ..self }
    }

    pub fn with_fields(self, selector: impl ToString) -> Self {
        Self { fields: selector.to_string(), ..self }
    }

    /// Narrowed to one object, for a watch.
    pub fn named(self, name: &str) -> Self {
        self.with_fields(format!("metadata.name={name}"))
    }

    pub async fn list<T: DeserializeOwned>(&self, cluster: &Cluster) -> Result<Vec<T>, ApiError> {
        Ok(cluster.list(&self.path(), &self.query()).await?.items)
    }

    /// Reads one object, or `None` if it does not exist.
    pub async fn find<T: DeserializeOwned>(&self, cluster: &Cluster, name: &str) -> Result<Option<T>, ApiError> {
        cluster.find(&self.path_of(name)).await
    }

    pub(super) fn path(&self) -> String {
        let Self { api_version, plural, .. } = self;
        let root = if api_version.contains('/') { "apis" } else { "api" };
        match &self.namespace {
            Some(namespace) => format!("/{root}/{api_version}/namespaces/{namespace}/{plural}"),
            None => format!("/{root}/{api_version}/{plural}"),
        }
    }

    pub(super) fn path_of(&self, name: &str) -> String {
        format!("{}/{name}", self.path())
    }

    pub(super) fn query(&self) -> [(&str, &str); 2] {
        [("labelSelector", &self.labels), ("fieldSelector", &self.fields)]
    }
}

/// Whether this text, as a part of a path, can name one object or namespace and nothing else.
pub(super) fn is_plain_name(text: &str) -> bool {
    !text.contains("..") && text.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c))
}
