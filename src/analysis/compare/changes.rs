//! What changed in the workloads behind the targets.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::Pair;
use crate::analysis::result::TargetResult;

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

/// A run that could not read its workloads shows no change, rather than every setting as new.
pub fn between(pairs: &[Pair]) -> Vec<ConfigChange> {
    let mut changes = Vec::new();
    for [(_, old), (_, new)] in pairs.iter().filter(|pair| pair.iter().all(|(_, each)| !each.workloads.is_empty())) {
        let (before, after) = (settings(old), settings(new));
        for key in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
            let [before, after] = [&before, &after].map(|settings| settings.get(key).map(|value| (*value).to_owned()));
            if before != after {
                let (object, setting) = (key.0.to_owned(), key.1.to_owned());
                changes.push(ConfigChange { target: old.name.clone(), object, setting, before, after });
            }
        }
    }
    changes
}

fn settings(target: &TargetResult) -> BTreeMap<(&str, &str), &str> {
    let all = target.workloads.iter().flat_map(|workload| {
        workload.settings.iter().map(|(key, value)| ((workload.object.as_str(), key.as_str()), value.as_str()))
    });
    all.collect()
}
