//! What changed in the workloads that the runs followed.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::Pair;
use crate::analysis::result::{RunResult, TargetResult};
use crate::journal::WorkloadConfig;
use crate::model::Keepalive;

/// The one setting that is a client's, and no workload's.
pub const KEEPALIVE: &str = "client.keepalive";

/// A setting that differs between the two runs.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct ConfigChange {
    /// A target that the workload is behind, or on the path of; empty if there is none.
    pub target: String,
    pub object: String,
    /// Is or starts with `replicas`, `spread.`, `budget.`, `template.`, `configmap.`, `service.` or `client.`.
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

/// What differs between two runs.
#[derive(Default)]
pub struct Differences {
    pub changes: Vec<ConfigChange>,
    pub incomparable: Vec<IncomparableValue>,
}

/// The settings that changed, and those that cannot be compared. A run that could not read a workload shows no change,
/// rather than every setting as new.
pub fn between(before: &RunResult, after: &RunResult, pairs: &[Pair]) -> Differences {
    let mut differences = Differences::default();
    for [(_, old), (_, new)] in pairs.iter().filter(|pair| pair.iter().all(|(_, each)| !each.workloads.is_empty())) {
        differences.add(&old.name, &old.workloads, &new.workloads);
    }
    differences.changes.extend(pairs.iter().filter_map(keepalive_change));
    for old in all_configs(before) {
        let Some(new) = all_configs(after).find(|new| new.object == old.object) else { continue };
        let is_own = |pair: &Pair| pair[0].1.workloads.iter().any(|own| own.object == old.object);
        let depends = |(_, target): &(&RunResult, &TargetResult)| {
            target.hops.iter().any(|hop| hop.workload == old.object) || target.blamed().contains(old.object.as_str())
        };
        let dependants = pairs.iter().filter(|pair| !is_own(pair) && pair.iter().any(depends));
        let mut names: Vec<_> = dependants.map(|pair| pair[0].1.name.as_str()).collect();
        if names.is_empty() && !pairs.iter().any(is_own) {
            names.push("");
        }
        for name in names {
            differences.add(name, std::slice::from_ref(old), std::slice::from_ref(new));
        }
    }
    differences
}

fn keepalive_change(pair: &Pair) -> Option<ConfigChange> {
    let written = |it: Keepalive| {
        format!(
            "{{time: {}, timeout: {}}}",
            humantime::format_duration(it.time),
            humantime::format_duration(it.timeout)
        )
    };
    let ([before, after], target) = (pair.map(|(_, target)| target.keepalive().map(written)), pair[0].1.name.clone());
    let (object, setting) = (format!("Clients of {target}"), KEEPALIVE.to_owned());
    (before != after).then_some(ConfigChange { target, object, setting, before, after })
}

/// Those of the targets' own workloads, and of all the others.
pub fn all_configs(result: &RunResult) -> impl Iterator<Item = &WorkloadConfig> {
    let mut seen = BTreeSet::new();
    let all = result.targets.iter().flat_map(|target| &target.workloads).chain(&result.workloads);
    all.filter(move |config| seen.insert(&config.object))
}

impl Differences {
    fn add(&mut self, target: &str, old: &[WorkloadConfig], new: &[WorkloadConfig]) {
        let with_related = old.iter().chain(new).all(|workload| workload.related.is_some());
        let (before, after) = (settings(old, with_related), settings(new, with_related));
        for key in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
            let (target, object, setting) = (target.to_owned(), key.0.to_owned(), key.1.to_owned());
            let values = [before.get(key), after.get(key)];
            let [before, after] = values.map(|value| value.map(|value| value.text.to_owned()));
            if matches!(values, [Some(before), Some(after)] if !are_comparable(*before, *after)) {
                self.incomparable.push(IncomparableValue { target, object, setting });
            } else if before != after {
                self.changes.push(ConfigChange { target, object, setting, before, after });
            }
        }
    }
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

/// Settings by workload and path.
fn settings(workloads: &[WorkloadConfig], with_related: bool) -> BTreeMap<(&str, &str), StoredValue<'_>> {
    let mut settings = BTreeMap::new();
    for workload in workloads {
        let related = workload.related.iter().filter(|_| with_related).flatten();
        for (path, text) in workload.settings.iter().chain(related) {
            let value = StoredValue { text, digest_key: workload.digest_key.as_deref() };
            settings.insert((workload.object.as_str(), path.as_str()), value);
        }
    }
    settings
}
