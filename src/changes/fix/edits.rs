//! A change to an object, field by field, so that each can be put back without touching anyone else's.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The maps whose entries are independent. Kubernetes stores none that is empty, so an absent one is an empty one.
const OPEN_MAPS: [&str; 4] = ["labels", "annotations", "data", "binaryData"];
/// The parts of an object that a fix may change.
const PARTS: [&[&str]; 5] =
    [&["metadata", "labels"], &["metadata", "annotations"], &["spec"], &["data"], &["binaryData"]];

/// One field's change. This is a stored format. A value is null where the field is absent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Edit {
    pub path: Vec<Key>,
    pub before: Value,
    pub after: Value,
}

/// One step into an object.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Key {
    Field(String),
    /// The item of a list that has this name.
    Item {
        name: String,
    },
}

/// The edits that make one version of an object into another.
pub fn between(before: &Value, after: &Value) -> Vec<Edit> {
    let mut edits = Vec::new();
    for part in PARTS {
        let path: Vec<_> = part.iter().map(|field| Key::Field((*field).to_owned())).collect();
        collect(&path, find(before, &path), find(after, &path), &mut edits);
    }
    edits
}

fn collect(path: &[Key], before: &Value, after: &Value, edits: &mut Vec<Edit>) {
    if before == after {
        return;
    }
    let is_map = |value: &Value| value.is_object() || (value.is_null() && path.last().is_some_and(Key::is_open_map));
    let keys: Vec<_> = match (item_names(before), item_names(after)) {
        // The order of a list matters, so one that gains, loses or moves an item is a single value.
        (Some(old), Some(new)) if old == new => old.into_iter().map(|name| Key::Item { name: name.into() }).collect(),
        _ if is_map(before) && is_map(after) => {
            let fields: BTreeSet<_> =
                [before, after].into_iter().filter_map(Value::as_object).flat_map(Map::keys).collect();
            fields.into_iter().cloned().map(Key::Field).collect()
        }
        _ => return edits.push(Edit { path: path.to_vec(), before: before.clone(), after: after.clone() }),
    };
    for key in keys {
        let (old, new) = (key.find(before), key.find(after));
        collect(&[path, &[key]].concat(), old, new, edits);
    }
}

/// `None` unless it is a list whose items each have a name of their own.
fn item_names(list: &Value) -> Option<Vec<&str>> {
    let names: Vec<_> = list.as_array()?.iter().map(|item| item["name"].as_str()).collect::<Option<_>>()?;
    (names.iter().collect::<BTreeSet<_>>().len() == names.len()).then_some(names)
}

fn find<'a>(object: &'a Value, path: &[Key]) -> &'a Value {
    path.iter().fold(object, |value, key| key.find(value))
}

impl Key {
    fn is_open_map(&self) -> bool {
        matches!(self, Self::Field(name) if OPEN_MAPS.contains(&name.as_str()))
    }

    fn find<'a>(&self, value: &'a Value) -> &'a Value {
        match self {
            Self::Field(field) => &value[field],
            Self::Item { name } => value
                .as_array()
                .and_then(|items| items.iter().find(|item| item["name"] == **name))
                .unwrap_or(&Value::Null),
        }
    }

    fn find_mut<'a>(&self, value: &'a mut Value) -> Option<&'a mut Value> {
        match self {
            Self::Field(field) if self.is_open_map() => {
                Some(value.as_object_mut()?.entry(field).or_insert(Map::new().into()))
            }
            Self::Field(field) => value.get_mut(field),
            Self::Item { name } => value.as_array_mut()?.iter_mut().find(|item| item["name"] == **name),
        }
    }
}

impl Edit {
    /// `spec.template.spec.containers[app].image`.
    pub fn field(&self) -> String {
        let step = |key: &Key| match key {
            Key::Field(field) => format!(".{field}"),
            Key::Item { name } => format!("[{name}]"),
        };
        self.path.iter().map(step).collect::<String>().trim_start_matches('.').to_owned()
    }

    pub fn is_made_in(&self, object: &Value) -> bool {
        *find(object, &self.path) == self.after
    }

    /// Makes it, unless the field has a third value. Returns whether the field now has the new one.
    pub fn make(&self, object: &mut Value) -> bool {
        self.exchange(object, &self.before, &self.after)
    }

    /// The same, the other way.
    pub fn undo(&self, object: &mut Value) -> bool {
        self.exchange(object, &self.after, &self.before)
    }

    fn exchange(&self, object: &mut Value, from: &Value, to: &Value) -> bool {
        let current = find(object, &self.path);
        if current != from {
            return current == to;
        }
        let Some((Key::Field(field), parents)) = self.path.split_last() else { return false };
        let parent = parents.iter().try_fold(object, |value, key| key.find_mut(value));
        let Some(fields) = parent.and_then(Value::as_object_mut) else { return false };
        if to.is_null() {
            fields.remove(field);
        } else {
            fields.insert(field.clone(), to.clone());
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn workload(replicas: u32, containers: Value) -> Value {
        json!({"metadata": {"name": "web"}, "spec": {"replicas": replicas, "template": {"spec": {"containers": containers}}}})
    }

    #[test]
    fn an_undo_leaves_what_others_have_changed_in_other_fields_and_in_its_own() {
        let before = workload(1, json!([{"name": "app", "image": "app:1"}]));
        let after = workload(2, json!([{"name": "app", "image": "app:1", "lifecycle": {"preStop": {}}}]));
        let edits = between(&before, &after);
        let fields: Vec<_> = edits.iter().map(Edit::field).collect();
        assert_eq!(fields, ["spec.replicas", "spec.template.spec.containers[app].lifecycle"]);

        let app = json!({"name": "app", "image": "app:2", "lifecycle": {"preStop": {}}});
        let mut now = workload(5, json!([{"name": "proxy"}, app]));
        assert_eq!(Vec::from_iter(edits.iter().map(|edit| edit.undo(&mut now))), [false, true]);
        assert_eq!(now, workload(5, json!([{"name": "proxy"}, {"name": "app", "image": "app:2"}])));
    }

    #[test]
    fn a_first_label_is_one_entry_and_a_list_that_grows_is_one_value() {
        let before = workload(1, json!([{"name": "app"}]));
        let mut after = workload(1, json!([{"name": "proxy"}, {"name": "app"}]));
        after["metadata"]["labels"] = json!({"tier": "web"});
        let edits = between(&before, &after);
        let fields: Vec<_> = edits.iter().map(Edit::field).collect();
        assert_eq!(fields, ["metadata.labels.tier", "spec.template.spec.containers"]);
        let mut now = before.clone();
        assert!(edits.iter().all(|edit| edit.make(&mut now)));
        assert_eq!(now, after);
    }

    #[test]
    fn a_path_that_leads_nowhere_changes_nothing() {
        let original = workload(1, json!([{"name": "app"}]));
        for path in [json!([]), json!(["spec", "replicas", "x"]), json!(["spec", {"name": "gone"}, "image"])] {
            let edit: Edit = serde_json::from_value(json!({"path": path, "before": 1, "after": null})).unwrap();
            let mut now = original.clone();
            assert!(!edit.undo(&mut now) && now == original, "{path}");
        }
    }
}
