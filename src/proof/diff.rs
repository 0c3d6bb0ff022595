//! A fix's effect on one object, as the lines of a diff.

use serde_json::Value;

use crate::changes::fix::Alteration;
use crate::changes::fix::edits::{self, Edit, Key};
use crate::journal::WorkloadConfig;
use crate::model::HIDDEN;
use crate::plan::settings::SENSITIVE;

/// Whether a diff has the values that may be secret.
#[derive(Clone, Copy, PartialEq)]
pub enum Values {
    Shown,
    Hidden,
}

pub fn of(alteration: &Alteration, values: Values) -> String {
    match alteration {
        Alteration::Create(manifest) => {
            edits::between(&Value::Null, manifest).iter().map(|it| field(it, values)).collect()
        }
        Alteration::Edit(edits) => edits.iter().map(|edit| field(edit, values)).collect(),
    }
}

fn field(edit: &Edit, values: Values) -> String {
    let is_under_sensitive = edit.path.iter().any(|key| matches!(key, Key::Field(name) if is_sensitive(name)));
    let mut lines = format!("  {}:\n", edit.field());
    for (sign, value, other) in [('-', &edit.before, &edit.after), ('+', &edit.after, &edit.before)] {
        let Some(mut value) = unshared(value, other) else { continue };
        if values == Values::Hidden {
            hide(&mut value, is_under_sensitive);
        }
        let yaml = serde_yaml::to_string(&value).unwrap_or_default();
        lines.extend(yaml.lines().map(|line| format!("{sign}   {line}\n")));
    }
    lines
}

/// A value without the items that the other list has too, unless only their order differs. `None` if nothing is left.
fn unshared(value: &Value, other: &Value) -> Option<Value> {
    let (Some(items), Some(others)) = (value.as_array(), other.as_array()) else {
        return (!value.is_null()).then(|| value.clone());
    };
    let own: Vec<_> = items.iter().filter(|item| !others.contains(item)).cloned().collect();
    match (own.is_empty(), items.len() == others.len()) {
        (false, _) => Some(own.into()),
        (true, true) => Some(value.clone()),
        (true, false) => None,
    }
}

fn is_sensitive(key: &str) -> bool {
    SENSITIVE.contains(&key) || matches!(key, "data" | "binaryData")
}

fn hide(value: &mut Value, is_under_sensitive: bool) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| hide(item, is_under_sensitive)),
        Value::Object(fields) => {
            for (key, field) in fields.iter_mut().filter(|(key, _)| *key != "name") {
                hide(field, is_under_sensitive || is_sensitive(key));
            }
        }
        Value::String(text) if is_under_sensitive && !WorkloadConfig::NEVER_HIDDEN.contains(&text.as_str()) => {
            *text = HIDDEN.to_owned();
        }
        Value::String(_) | Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_diff_has_only_what_changes_and_hides_what_may_be_secret() {
        let with = |env: Value, data: &str| json!({"spec": {"env": env}, "data": {"name": data}});
        let (old, new) = (json!({"name": "OLD", "value": "kept"}), json!({"name": "TOKEN", "value": "hunter2"}));
        let edits = Alteration::Edit(edits::between(&with(json!([old]), "a"), &with(json!([old, new]), "b")));
        let shown = "  spec.env[TOKEN]:\n+   name: TOKEN\n+   value: hunter2\n  data.name:\n-   a\n+   b\n";
        assert_eq!(of(&edits, Values::Shown), shown);
        let hidden =
            "  spec.env[TOKEN]:\n+   name: TOKEN\n+   value: REDACTED\n  data.name:\n-   REDACTED\n+   REDACTED\n";
        assert_eq!(of(&edits, Values::Hidden), hidden);
    }
}
