//! What changed in the workloads behind the targets.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::Pair;
use crate::analysis::result::TargetResult;
use crate::journal::WorkloadConfig;

/// A setting that differs between the two runs.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct ConfigChange {
    pub target: String,
    pub object: String,
    /// Is or starts with `replicas`, `spread.`, `budget.` or `template.`.
    pub setting: String,
    /// `None` if it was not set.
    pub before: Option<String>,
    pub after: Option<String>,
}

/// A setting that may or may not have changed, since the two runs did not hide its value with the same key.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct IncomparableValue {
    pub target: String,
    pub object: String,
    pub setting: String,
}

/// A setting's value, with the id of the key that its workload's digests were made with.
#[derive(Clone, Copy)]
struct StoredValue<'a> {
    text: &'a str,
    digest_key: Option<&'a str>,
}

/// The settings that changed, and those that cannot be compared. A run that could not read its workloads shows no
/// change, rather than every setting as new.
pub fn between(pairs: &[Pair]) -> (Vec<ConfigChange>, Vec<IncomparableValue>) {
    let (mut changes, mut incomparable) = (Vec::new(), Vec::new());
    for [(_, old), (_, new)] in pairs.iter().filter(|pair| pair.iter().all(|(_, each)| !each.workloads.is_empty())) {
        let (before, after) = (settings(old), settings(new));
        for key in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
            let (target, object, setting) = (old.name.clone(), key.0.to_owned(), key.1.to_owned());
            let values = [before.get(key), after.get(key)];
            let [before, after] = values.map(|value| value.map(|value| value.text.to_owned()));
            if matches!(values, [Some(before), Some(after)] if !are_comparable(*before, *after)) {
                incomparable.push(IncomparableValue { target, object, setting });
            } else if before != after {
                changes.push(ConfigChange { target, object, setting, before, after });
            }
        }
    }
    (changes, incomparable)
}

/// Whether two values are equal exactly if their texts are. Runs with no key stored short numbers in clear, so a
/// digest may stand for a value that the other run shows.
fn are_comparable(one: StoredValue, other: StoredValue) -> bool {
    let is_digest = |value: StoredValue| value.text.starts_with(WorkloadConfig::DIGEST);
    let is_never_hidden = |value: StoredValue| WorkloadConfig::NEVER_HIDDEN.contains(&value.text);
    one.digest_key == other.digest_key
        || !(is_digest(one) || is_digest(other))
        || is_never_hidden(one)
        || is_never_hidden(other)
}

/// A target's settings, by workload and path.
fn settings(target: &TargetResult) -> BTreeMap<(&str, &str), StoredValue<'_>> {
    let mut settings = BTreeMap::new();
    for workload in &target.workloads {
        for (path, text) in &workload.settings {
            let value = StoredValue { text, digest_key: workload.digest_key.as_deref() };
            settings.insert((workload.object.as_str(), path.as_str()), value);
        }
    }
    settings
}
