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
    /// For an item that comes or goes: the one before it in its list, unless it is the first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub follows: Option<String>,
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
    match (item_names(before), item_names(after)) {
        (Some(old), Some(new)) if keep_their_order(&old, &new) => {
            let added = new.iter().filter(|name| !old.contains(name));
            for &name in old.iter().chain(added) {
                let key = Key::Item { name: name.to_owned() };
                let (was, is) = (key.find(before), key.find(after));
                let path = [path, &[key]].concat();
                if was.is_null() || is.is_null() {
                    let list = if is.is_null() { &old } else { &new };
                    let follows = list.iter().take_while(|other| **other != name).last().map(|it| (*it).to_owned());
                    edits.push(Edit { path, before: was.clone(), after: is.clone(), follows });
                } else {
                    collect(&path, was, is, edits);
                }
            }
        }
        _ if is_map(before) && is_map(after) => {
            let fields: BTreeSet<_> =
                [before, after].into_iter().filter_map(Value::as_object).flat_map(Map::keys).collect();
            for field in fields {
                collect(&[path, &[Key::Field(field.clone())]].concat(), &before[field], &after[field], edits);
            }
        }
        _ => edits.push(Edit { path: path.to_vec(), before: before.clone(), after: after.clone(), follows: None }),
    }
}

/// `None` unless it is a list whose items each have a name of their own. An absent list is an empty one.
fn item_names(list: &Value) -> Option<Vec<&str>> {
    if list.is_null() {
        return Some(Vec::new());
    }
    let names: Vec<_> = list.as_array()?.iter().map(|item| item["name"].as_str()).collect::<Option<_>>()?;
    (names.iter().collect::<BTreeSet<_>>().len() == names.len()).then_some(names)
}

/// The order of a list matters, so one whose items change places is a single value.
fn keep_their_order(old: &[&str], new: &[&str]) -> bool {
    old.iter().filter(|name| new.contains(name)).eq(new.iter().filter(|name| old.contains(name)))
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
        let (parents, field, item) = match self.path.as_slice() {
            [parents @ .., Key::Field(field)] => (parents, field, None),
            [parents @ .., Key::Field(list), Key::Item { name }] => (parents, list, Some(name)),
            _ => return false,
        };
        let parent = parents.iter().try_fold(object, |value, key| key.find_mut(value));
        let Some(fields) = parent.and_then(Value::as_object_mut) else { return false };
        let value = item.map_or_else(|| to.clone(), |name| self.list_with(fields.get(field), name, to));
        if value.is_null() {
            fields.remove(field);
        } else {
            fields.insert(field.clone(), value);
        }
        true
    }

    /// A list with this item in its place, or with none of that name if it is null. An empty list is null.
    fn list_with(&self, list: Option<&Value>, name: &str, item: &Value) -> Value {
        let mut items = list.and_then(Value::as_array).cloned().unwrap_or_default();
        items.retain(|other| other["name"] != name);
        if !item.is_null() {
            let after =
                |follows: &String| items.iter().position(|it| it["name"] == **follows).map_or(items.len(), |at| at + 1);
            items.insert(self.follows.as_ref().map_or(0, after), item.clone());
        }
        if items.is_empty() { Value::Null } else { items.into() }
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
    fn an_item_goes_alone_although_someone_has_added_another() {
        let with = |env: Value| workload(1, json!([{"name": "app", "env": env}]));
        let edits = between(&workload(1, json!([{"name": "app"}])), &with(json!([{"name": "OURS"}])));
        let mut now = with(json!([{"name": "OURS"}, {"name": "THEIRS"}]));
        assert!(edits.iter().all(|edit| edit.undo(&mut now)));
        assert_eq!(now, with(json!([{"name": "THEIRS"}])));
    }

    #[test]
    fn any_list_is_made_into_any_other_and_back() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut draw = || {
            let mut names = vec!["a", "b", "c", "d", "e"];
            names.retain(|_| random.bool());
            if random.u8(..4) == 0 {
                random.shuffle(&mut names);
            }
            let mut object = json!({"metadata": {"labels": {}}, "spec": {}});
            if !names.is_empty() {
                object["spec"]["env"] =
                    names.iter().map(|name| json!({"name": name, "value": random.bool()})).collect();
                object["metadata"]["labels"][names[0]] = json!("first");
            }
            object
        };
        for _ in 0..500 {
            let (before, after) = (draw(), draw());
            let (edits, mut now) = (between(&before, &after), before.clone());
            assert!(edits.iter().all(|edit| edit.make(&mut now)) && now == after, "{before} to {after}: {now}");
            assert!(edits.iter().all(|edit| edit.undo(&mut now)) && now == before, "{after} to {before}: {now}");
        }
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
