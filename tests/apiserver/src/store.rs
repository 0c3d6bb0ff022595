//! The objects, their versions, and the history that watches read.

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::{DateTime, SecondsFormat, Utc};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::Instant;

/// Where an object is stored.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub resource: String,
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn new(resource: &str, namespace: &str, name: &str) -> Self {
        Self { resource: resource.to_owned(), namespace: namespace.to_owned(), name: name.to_owned() }
    }

    /// From `namespace/name`, or a name alone outside namespaces.
    pub fn parse(resource: &str, name: &str) -> Self {
        let (namespace, name) = name.split_once('/').unwrap_or(("", name));
        Self::new(resource, namespace, name)
    }

    /// Of a manifest, by its `kind` and `metadata`.
    pub fn of(manifest: &Value) -> Self {
        let kind = text(&manifest["kind"]).to_lowercase();
        let resource = if kind == "endpoints" { kind } else { kind + "s" };
        Self::new(&resource, text(&manifest["metadata"]["namespace"]), text(&manifest["metadata"]["name"]))
    }
}

/// One version of an object.
pub struct Object {
    pub key: Key,
    pub value: Value,
    /// `value` as JSON, written once for all who read it.
    pub json: String,
}

impl Object {
    pub fn uid(&self) -> &str {
        text(&self.value["metadata"]["uid"])
    }
}

/// One write. Its version is its place in the history, counted from 1.
pub struct Revision {
    pub before: Option<Arc<Object>>,
    /// For a deletion, the object's last state.
    pub after: Arc<Object>,
    pub is_deletion: bool,
}

pub struct Store {
    objects: BTreeMap<Key, Arc<Object>>,
    history: Vec<Revision>,
    /// Watches from before this version have expired.
    pub oldest_version: usize,
    /// By resource, so that a write wakes only the watches that it may concern.
    signals: BTreeMap<String, watch::Sender<()>>,
    started: (Instant, DateTime<Utc>),
}

impl Store {
    pub fn new() -> Self {
        Self {
            objects: BTreeMap::new(),
            history: Vec::new(),
            oldest_version: 0,
            signals: BTreeMap::new(),
            started: (Instant::now(), Utc::now()),
        }
    }

    /// The server's wall clock, which moves with tokio's.
    pub fn now(&self) -> DateTime<Utc> {
        self.started.1 + self.started.0.elapsed()
    }

    /// `now`, in whole seconds as Kubernetes writes it.
    pub fn timestamp(&self) -> String {
        self.now().to_rfc3339_opts(SecondsFormat::Secs, true)
    }

    pub fn version(&self) -> usize {
        self.history.len()
    }

    pub fn since(&self, version: usize) -> &[Revision] {
        self.history.get(version..).unwrap_or_default()
    }

    pub fn get(&self, key: &Key) -> Option<Arc<Object>> {
        self.objects.get(key).cloned()
    }

    /// In every namespace, in order of their keys.
    pub fn all(&self, resource: &str) -> Vec<Arc<Object>> {
        let from_first = self.objects.range(Key::new(resource, "", "")..);
        from_first.take_while(|(key, _)| key.resource == resource).map(|(_, object)| object.clone()).collect()
    }

    /// Creates or replaces an object. As in Kubernetes, a write that changes nothing makes no new version.
    pub fn put(&mut self, key: &Key, mut value: Value) -> Arc<Object> {
        let before = self.get(key);
        value["metadata"]["name"] = json!(key.name);
        if !key.namespace.is_empty() {
            value["metadata"]["namespace"] = json!(key.namespace);
        }
        match &before {
            Some(before) => {
                for field in ["uid", "creationTimestamp", "generation", "resourceVersion"] {
                    value["metadata"][field] = before.value["metadata"][field].clone();
                }
                if value == before.value {
                    return before.clone();
                }
                if value["spec"] != before.value["spec"] {
                    value["metadata"]["generation"] = json!(number(&before.value["metadata"]["generation"]) + 1);
                }
            }
            None => {
                let metadata = &mut value["metadata"];
                metadata["uid"] = json!(format!("uid-{}", self.version() + 1));
                metadata["creationTimestamp"] = json!(self.timestamp());
                metadata["generation"] = json!(1);
            }
        }
        let object = self.record(key, before, value, false);
        self.objects.insert(key.clone(), object.clone());
        object
    }

    /// Changes an object, if it exists.
    pub fn edit(&mut self, key: &Key, change: impl FnOnce(&mut Value)) {
        if let Some(object) = self.get(key) {
            let mut value = object.value.clone();
            change(&mut value);
            self.put(key, value);
        }
    }

    pub fn remove(&mut self, key: &Key) {
        if let Some(last) = self.objects.remove(key) {
            self.record(key, Some(last.clone()), last.value.clone(), true);
        }
    }

    /// A signal that changes with every write to the resource.
    pub fn subscribe(&mut self, resource: &str) -> watch::Receiver<()> {
        self.signals.entry(resource.to_owned()).or_default().subscribe()
    }

    pub fn wake_watches(&self) {
        for signal in self.signals.values() {
            signal.send_replace(());
        }
    }

    fn record(&mut self, key: &Key, before: Option<Arc<Object>>, mut value: Value, is_deletion: bool) -> Arc<Object> {
        value["metadata"]["resourceVersion"] = json!((self.version() + 1).to_string());
        let after = Arc::new(Object { key: key.clone(), json: value.to_string(), value });
        self.history.push(Revision { before, after: after.clone(), is_deletion });
        if let Some(signal) = self.signals.get(&key.resource) {
            signal.send_replace(());
        }
        after
    }
}

/// A string; empty if the value is none.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A count; 0 if the value is none.
pub fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}

/// A list's items; none if the value is no list.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
