//! Whether what changed can account for better figures.

use super::changes::KEEPALIVE;
use super::{Caveat, ConfigChange, Figure, Measure, Movement, Pair};
use crate::analysis::result::Gap;
use crate::journal::requests::Class;
use crate::model::Manner;

/// The settings that decide where a workload's pods are and how many can go, and so help only that workload.
const PLACEMENT: [&str; 3] = ["replicas", "spread.", "budget."];
/// The settings that move pods about at most.
const INERT: [&str; 5] = [
    "template.labels",
    "template.annotations",
    "template.nodeSelector",
    "template.nodeName",
    "spread.affinity.nodeAffinity",
];
const TOLERATIONS: &str = "template.tolerations";

/// The caveat on an improvement that no change accounts for. One in requests needs a change for each target; a quicker
/// recovery alone, for any.
pub(super) fn caveat(pairs: &[Pair], figures: &[Figure], changes: &[ConfigChange]) -> Option<Caveat> {
    let improved_in = |measures: &[Measure]| -> Vec<&Pair> {
        let is_better = |figure: &&Figure| figure.movement == Movement::Better && measures.contains(&figure.measure);
        pairs.iter().filter(|pair| figures.iter().filter(is_better).any(|it| it.target == pair[0].1.name)).collect()
    };
    let is_unexplained = |pair: &&Pair| !changes.iter().any(|change| can_account(change, pair));
    let in_requests = improved_in(&[Measure::Gap, Measure::Failed]);
    let unexplained = if in_requests.is_empty() {
        let others = improved_in(&[Measure::Restored, Measure::P99]);
        others.first().copied().filter(|_| others.iter().all(is_unexplained))
    } else {
        in_requests.into_iter().find(is_unexplained)
    };
    let [(_, target), _] = unexplained?;
    Some(match changes {
        [] => Caveat::NoKnownCause,
        _ => Caveat::ChangeCannotAccount {
            target: target.name.clone(),
            blamed: target.blamed().into_iter().map(str::to_owned).collect(),
        },
    })
}

fn can_account(change: &ConfigChange, [(before, target), _]: &Pair) -> bool {
    let is_under = |prefixes: &[&str]| prefixes.iter().any(|prefix| change.setting.starts_with(prefix));
    let blamed = target.blamed();
    let is_at_fault = blamed.contains(change.object.as_str()) || blamed.is_empty();
    if change.target != target.name || is_under(&INERT) {
        false
    } else if change.setting == KEEPALIVE {
        // It does nothing but leave a silent connection.
        let is_of_death =
            |gap: &&Gap| gap.fault.and_then(|it| before.faults.get(it)).is_some_and(|it| it.manner() == Manner::Abrupt);
        let was_silent = target.gaps.iter().filter(is_of_death).any(|gap| gap.errors.contains_key(&Class::Timeout));
        change.after.is_some() && was_silent
    } else if is_under(&[TOLERATIONS]) {
        // They decide when pods leave a dead node, and whether a stranded one has somewhere to go.
        let was_stranded =
            target.convergence.iter().any(|it| it.affected > 0 && (it.assisted || it.restored_s.is_none()));
        is_at_fault && (was_stranded || before.faults.iter().any(|fault| fault.manner() == Manner::Abrupt))
    } else {
        // Any hop can be taught to retry or to cache.
        is_at_fault || !is_under(&PLACEMENT)
    }
}
