//! JSON merge patches, and the record of who wrote which field.

use serde_json::{Map, Value, json};

use crate::store::items;

/// The maps whose keys `managedFields` tracks here: each one's place in an object, and in `fieldsV1`.
const TRACKED: [(&str, &[&str]); 2] =
    [("/spec", &["f:spec"]), ("/metadata/annotations", &["f:metadata", "f:annotations"])];

/// Applies a merge patch (RFC 7386).
pub fn merge(target: &mut Value, patch: &Value) {
    let Some(changes) = patch.as_object() else {
        *target = patch.clone();
        return;
    };
    let mut fields = match target.take() {
        Value::Object(fields) => fields,
        _ => Map::new(),
    };
    for (key, change) in changes {
        if change.is_null() {
            fields.remove(key);
        } else {
            merge(fields.entry(key).or_insert(Value::Null), change);
        }
    }
    *target = Value::Object(fields);
}

/// Drops the empty values that Kubernetes does not store.
pub fn omit_empty(object: &mut Value) {
    for (parent, field, empty) in [("metadata", "annotations", json!({})), ("spec", "unschedulable", json!(false))] {
        if let Some(fields) = object.get_mut(parent).and_then(Value::as_object_mut)
            && fields.get(field) == Some(&empty)
        {
            fields.remove(field);
        }
    }
}

/// Gives `manager` the fields that it has changed, and takes them from everyone else.
pub fn track_managers(before: &Value, after: &mut Value, manager: &str, time: &str) {
    let mut entries = items(&before["metadata"]["managedFields"]).to_vec();
    if entries.iter().all(|entry| entry["manager"] != manager) {
        entries.push(json!({"manager": manager, "operation": "Update", "fieldsV1": {}}));
    }
    for (place, path) in TRACKED {
        let [old, new] = [before, &*after].map(|object| object.pointer(place).unwrap_or(&Value::Null));
        let keys = [old, new].into_iter().filter_map(Value::as_object).flat_map(Map::keys);
        for key in keys.filter(|&key| old[key] != new[key]) {
            for entry in &mut entries {
                let owns = entry["manager"] == manager && !new[key].is_null();
                if owns {
                    entry["time"] = json!(time);
                }
                let fields = path.iter().fold(&mut entry["fieldsV1"], |fields, part| &mut fields[part]);
                merge(fields, &json!({format!("f:{key}"): owns.then(Map::new)}));
            }
        }
    }
    entries.retain(|entry| !entry["time"].is_null());
    if !entries.is_empty() {
        after["metadata"]["managedFields"] = json!(entries);
    }
}
