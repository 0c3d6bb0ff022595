//! From plain values to the written form: the spellings that a playbook allows, and the wording of what does not fit.

use serde_saphyr::Error;
use serde_yaml::{Mapping, Value};

use super::document::edit_each;
use super::error::{PlaybookError, Segment, Under, shown_key, suggestion};
use super::written;
use crate::text::some_of;

const NO_VALUE: &str = "has no value; give it one, or remove it";

/// Decodes a document's plain values.
pub fn playbook(document: &Value) -> Result<written::Playbook, PlaybookError> {
    reject_joined_steps(&document["steps"]).under("steps")?;
    let mut full = document.clone();
    edit_each(&mut full, &[], &spell_out);
    let playbook = deserialize(&full)
        .map_err(|(path, error)| PlaybookError::new(explain(&error, &path, document, &full)).under_path(path))?;
    reject_empty_keys(&full)?;
    Ok(playbook)
}

/// Replaces a shorthand with what it stands for: an empty section, a step's bare name, or a word in capitals.
fn spell_out(keys: &[&str], value: &mut Value) {
    match (keys, &mut *value) {
        (["steps", "wait"], Value::Null) => {}
        (
            ["recovery" | "objectives" | "abort" | "safety" | "probes" | "runner"]
            | ["targets", "objectives" | "tls" | "expect"]
            | ["objectives", "bystanders"]
            | ["abort", "check"]
            | ["abort", "check", "expect"]
            | ["safety", "window"]
            | ["steps", _]
            | [.., "headers"],
            Value::Null,
        ) => *value = Mapping::new().into(),
        (["targets" | "steps"] | ["targets", "accept"] | [.., "command" | "undo"], Value::Null) => {
            *value = Value::Sequence(Vec::new())
        }
        (["steps"], Value::String(name)) => {
            *value = Mapping::from_iter([(name.to_lowercase().into(), Value::Null)]).into();
        }
        (
            ["targets", "scheme" | "via" | "connections"]
            | ["steps", "wait", "until"]
            | ["steps", "drain", "on_trouble"]
            | ["probes", "from"]
            | ["notify", "format"],
            Value::String(word),
        ) => *word = word.to_lowercase(),
        _ => {}
    }
}

/// Has the library decode `value`, with every scalar quoted so that it guesses no types. An error comes with its path.
fn deserialize(value: &Value) -> Result<written::Playbook, (Vec<Segment>, Box<Error>)> {
    let mut track = serde_path_to_error::Track::new();
    let decoded = serde_saphyr::to_string_with_options(value, serde_saphyr::ser_options! { quote_all: true })
        .map_err(serde::de::Error::custom)
        .and_then(|yaml| {
            let options = serde_saphyr::options! { budget: None, with_snippet: false };
            serde_saphyr::with_deserializer_from_str_with_options(&yaml, options, |deserializer| {
                serde::Deserialize::deserialize(serde_path_to_error::Deserializer::new(deserializer, &mut track))
            })
        });
    decoded.map_err(|error| (track.path().iter().filter_map(Segment::of).collect(), Box::new(error)))
}

/// Words an error at `path`. It never uses the library's own words for a value, which quote it.
fn explain(error: &Error, path: &[Segment], document: &Value, full: &Value) -> String {
    let found = path.iter().fold(document, |value, segment| match segment {
        Segment::Key(key) => &value[key],
        Segment::Index(index) => &value[index],
    });
    let expected = match error {
        Error::Message { msg, .. } => return msg.clone(),
        Error::SerdeMissingField { field, .. } => return format!("the key `{field}` is missing"),
        Error::SerdeUnknownField { field, .. } if field.contains([':', '=']) => {
            return "write `key: value`, with a colon and a space".into();
        }
        Error::SerdeUnknownField { field, expected, .. } => {
            return format!("unknown key; {}", suggestion(field, expected));
        }
        Error::InvalidScalar { .. } => return "expected true or false".into(),
        _ if found.is_null() => return NO_VALUE.into(),
        Error::SerdeUnknownVariant { variant, expected, .. } => {
            return format!("`{}` is not known; {}", shown_key(variant), suggestion(variant, expected));
        }
        Error::SerdeInvalidType { expected, .. } => expected.clone(),
        Error::Unexpected { expected: "sequence start", .. } => {
            "a list, as `[a, b]` or as lines that start with `- `".into()
        }
        Error::Unexpected { expected: "mapping start", .. } => match choices(full, path) {
            Some(keys) => format!("keys and values ({})", some_of(keys, 6)),
            None => "keys and values".into(),
        },
        _ => match choices(full, path) {
            Some(words) => format!("one of: {}", words.join(", ")),
            None if found.is_mapping() => "a single value (quote one that starts with `{` or holds `: `)".into(),
            None => "a single value".into(),
        },
    };
    let found = match found {
        Value::Sequence(_) => "a list",
        Value::Mapping(_) => "keys and values",
        _ => "a single value",
    };
    format!("expected {expected}, found {found}")
}

/// The keys or words that may stand at `path`. Serde lists them only when it is given one that it does not know.
fn choices(full: &Value, path: &[Segment]) -> Option<Vec<&'static str>> {
    let mut trial = full.clone();
    let place = path.iter().try_fold(&mut trial, |value, segment| match segment {
        Segment::Key(key) => value.get_mut(key),
        Segment::Index(index) => value.get_mut(index),
    })?;
    *place = Mapping::from_iter([("?".into(), Value::Null)]).into();
    match *deserialize(&trial).err()?.1 {
        Error::SerdeUnknownField { expected, .. } | Error::SerdeUnknownVariant { expected, .. } => Some(expected),
        _ => None,
    }
}

/// Catches a step's key that is indented as far as the step's name.
fn reject_joined_steps(steps: &Value) -> Result<(), PlaybookError> {
    for (index, step) in steps.as_sequence().into_iter().flatten().enumerate() {
        let mut keys = step.as_mapping().into_iter().flat_map(Mapping::keys).filter_map(Value::as_str);
        if let (Some(first), Some(second)) = (keys.next(), keys.next()) {
            let message = format!("indent it under `{}`, or start a new step with `- `", shown_key(first));
            return Err(PlaybookError::new(message).under(second).under(index));
        }
    }
    Ok(())
}

/// Catches a key with no value, which serde takes for one left out: an empty `context:` must not switch a guard off.
fn reject_empty_keys(value: &Value) -> Result<(), PlaybookError> {
    match value {
        Value::Null => Err(PlaybookError::new(NO_VALUE)),
        Value::Sequence(items) => {
            items.iter().enumerate().try_for_each(|(index, item)| reject_empty_keys(item).under(index))
        }
        Value::Mapping(map) => {
            map.iter().try_for_each(|(key, value)| reject_empty_keys(value).under(key.as_str().unwrap_or_default()))
        }
        _ => Ok(()),
    }
}
