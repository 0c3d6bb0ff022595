//! What a pod's whole spec refers to, which the slim types leave out.

use std::collections::BTreeSet;

use serde_json::Value;

/// The ConfigMaps that a pod mounts or takes variables from.
pub fn config_maps_of(pod: &Value) -> BTreeSet<&str> {
    let references = under_keys(pod, &["configMap", "configMapRef", "configMapKeyRef"]);
    references.into_iter().filter_map(|reference| reference["name"].as_str()).collect()
}

/// The values that any of these keys has, at any depth.
pub fn under_keys<'a>(value: &'a Value, keys: &[&str]) -> Vec<&'a Value> {
    match value {
        Value::Array(items) => items.iter().flat_map(|item| under_keys(item, keys)).collect(),
        Value::Object(fields) => {
            let found = |(key, value): (&String, &'a Value)| {
                if keys.contains(&key.as_str()) { vec![value] } else { under_keys(value, keys) }
            };
            fields.iter().flat_map(found).collect()
        }
        _ => Vec::new(),
    }
}
