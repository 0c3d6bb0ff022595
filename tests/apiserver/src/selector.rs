//! Which objects a list or a watch is about.

use serde_json::Value;

use crate::call::Call;
use crate::store::{Object, text};

/// Whether the object is in the call's collection, and matches its label and field selectors.
pub fn selects(call: &Call, object: &Object) -> bool {
    let label = |key: &str| object.value["metadata"]["labels"][key].as_str();
    let field = |path: &str| Some(text(path.split('.').fold(&object.value, |value, part| &value[part])));
    object.key.resource == call.key.resource
        && (call.key.namespace.is_empty() || call.key.namespace == object.key.namespace)
        && satisfies(call.parameter("labelSelector"), label)
        && satisfies(call.parameter("fieldSelector"), field)
}

/// Whether the object has every one of these labels.
pub fn has_labels(object: &Value, labels: &Value) -> bool {
    labels.as_object().into_iter().flatten().all(|(key, value)| &object["metadata"]["labels"][key] == value)
}

/// Reads `a=b`, `a!=b`, `a` and `!a`. Sets are not supported.
fn satisfies<'a>(selector: &str, value_of: impl Fn(&str) -> Option<&'a str>) -> bool {
    assert!(!selector.contains('('), "the scripted server cannot read the selector {selector}");
    selector.split(',').filter(|term| !term.is_empty()).all(|term| {
        if let Some((key, value)) = term.split_once("!=") {
            value_of(key) != Some(value)
        } else if let Some((key, value)) = term.split_once('=') {
            value_of(key) == Some(value.trim_start_matches('='))
        } else if let Some(key) = term.strip_prefix('!') {
            value_of(key).is_none()
        } else {
            value_of(term).is_some()
        }
    })
}
