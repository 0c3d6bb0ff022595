//! Watched objects with who wrote them. `managedFields` is large, so only these keep anything of it.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde::Deserialize;
use serde_json::Value;

use super::{Meta, Metadata, Node};

/// As much of a workload or a budget as tells that it has changed, and by whom.
#[derive(Debug, Clone, Deserialize)]
#[serde(from = "Value")]
pub struct Revision {
    /// `namespace/name`.
    pub key: String,
    pub replicas: Option<u32>,
    pub scaled_by: Option<String>,
    /// Of its pod template, or else of its whole spec.
    pub digest: u64,
    /// The clients that wrote a part of that, each with the time of its latest write.
    writers: Vec<Writer>,
}

/// A Node, and the client that cordoned it.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "Value")]
pub struct WatchedNode {
    pub node: Node,
    pub cordoned_by: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
struct Writer {
    manager: String,
    time: Value,
}

impl Revision {
    /// The client that has changed it since `earlier`. One that only removed a field leaves no trace.
    pub fn changed_by(&self, earlier: &Self) -> Option<String> {
        only(self.writers.iter().filter(|writer| !earlier.writers.contains(writer)).cloned().collect())
    }
}

impl From<Value> for Revision {
    fn from(object: Value) -> Self {
        let (metadata, spec) = (&object["metadata"], &object["spec"]);
        let [namespace, name] = ["namespace", "name"].map(|key| metadata[key].as_str().unwrap_or_default());
        let (content, field) = match spec.get("template") {
            Some(template) => (template, "/f:spec/f:template"),
            None => (spec, "/f:spec"),
        };
        let mut hasher = DefaultHasher::new();
        content.hash(&mut hasher);
        Self {
            key: format!("{namespace}/{name}"),
            replicas: spec["replicas"].as_u64().and_then(|count| count.try_into().ok()),
            scaled_by: only(writers(&object, "/f:spec/f:replicas")),
            digest: hasher.finish(),
            writers: writers(&object, field),
        }
    }
}

impl TryFrom<Value> for WatchedNode {
    type Error = serde_json::Error;

    fn try_from(object: Value) -> Result<Self, Self::Error> {
        Ok(Self { node: Node::deserialize(&object)?, cordoned_by: only(writers(&object, "/f:spec/f:unschedulable")) })
    }
}

impl Metadata for WatchedNode {
    fn meta(&self) -> &Meta {
        &self.node.metadata
    }
}

/// The clients that own a field, which is given as a JSON pointer into `fieldsV1`.
fn writers(object: &Value, field: &str) -> Vec<Writer> {
    let entries = object["metadata"]["managedFields"].as_array().into_iter().flatten();
    let owners = entries.filter(|entry| entry["fieldsV1"].pointer(field).is_some());
    owners
        .filter_map(|entry| {
            Some(Writer { manager: entry["manager"].as_str()?.to_owned(), time: entry["time"].clone() })
        })
        .collect()
}

/// The name of the only writer. Of several, none is named.
fn only(writers: Vec<Writer>) -> Option<String> {
    let [writer] = writers.try_into().ok()?;
    Some(writer.manager)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_change_is_put_down_only_to_a_client_whose_own_entry_is_new() {
        let revision = |writes: &[(&str, &str)]| {
            let fields = json!({"f:spec": {"f:template": {}}});
            let entry = |(manager, time): &(&str, &str)| json!({"manager": manager, "time": time, "fieldsV1": fields});
            let entries: Value = writes.iter().map(entry).collect();
            Revision::from(json!({"metadata": {"managedFields": entries}, "spec": {"template": {}}}))
        };
        let earlier = revision(&[("helm", "1")]);
        let changed_by = |writes| revision(writes).changed_by(&earlier);
        assert_eq!(changed_by(&[("helm", "1"), ("kubectl-rollout", "2")]).as_deref(), Some("kubectl-rollout"));
        assert_eq!(changed_by(&[("helm", "2")]).as_deref(), Some("helm"));
        assert_eq!(changed_by(&[("helm", "1")]), None);
        assert_eq!(changed_by(&[("helm", "2"), ("kubectl-rollout", "2")]), None);
    }
}
