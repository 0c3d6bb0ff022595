//! Whether one run is better than another, and whether that may be believed.
//!
//! The figures point one way; each objection says which run it could flatter. A verdict stands only if
//! every objection works against it.

mod accounts;
mod caveats;
mod changes;
mod exposure;
mod figures;
mod method;
#[cfg(test)]
mod tests;

use serde::Serialize;

use self::caveats::Objection;
pub use self::caveats::{Caveat, ExposureFlaw, ProbeSetting, Side};
use self::changes::Differences;
pub use self::changes::{ConfigChange, IncomparableValue};
pub use self::exposure::{Exposure, Hit};
pub use self::figures::{Figure, Measure, Movement, Reading, STRAY_FAILURES, TELLING_ROUNDS};
use super::result::{RunResult, TargetResult};
use crate::model::Objective;

/// Two runs, set against each other. `report` adds the reasons and notes to its JSON, as sentences.
#[derive(Debug, Clone, Serialize)]
pub struct Comparison {
    pub verdict: ComparisonVerdict,
    /// What the figures alone say, which is the verdict unless there are `reasons`.
    pub figures_say: ComparisonVerdict,
    /// Why the runs are not comparable.
    #[serde(skip)]
    pub reasons: Vec<Caveat>,
    /// What a reader should know, though the verdict stands.
    #[serde(skip)]
    pub notes: Vec<Caveat>,
    pub figures: Vec<Figure>,
    pub newly_missed: Vec<NewMiss>,
    pub changes: Vec<ConfigChange>,
    pub incomparable_values: Vec<IncomparableValue>,
    /// What the operator says was changed out of gameday's sight.
    pub declared_changes: Vec<String>,
    pub exposure: Vec<Exposure>,
    /// The same for each workload that a fault displaced, with its name as `target`.
    pub workload_exposure: Vec<Exposure>,
}

/// How the second run stands beside the first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ComparisonVerdict {
    Better,
    Worse,
    NoRealDifference,
    NotComparable,
}

/// An objective that was met before and is missed now.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct NewMiss {
    pub target: String,
    pub objective: Objective,
}

/// One target in both runs.
type Pair<'a> = [(&'a RunResult, &'a TargetResult); 2];

/// Sets a run against an earlier one.
pub fn compare(before: &RunResult, after: &RunResult, declared_changes: &[String]) -> Comparison {
    let pairs = pairs(before, after);
    let figures: Vec<_> = pairs.iter().flat_map(figures::of).collect();
    let newly_missed = figures::newly_missed(before, after);
    let figures_say = figures::outcome(&figures, &newly_missed);
    let Differences { changes, incomparable: incomparable_values } = changes::between(before, after, &pairs);
    let exposure = exposure::of(&pairs);
    let workload_exposure = exposure::of_workloads(before, after);

    let mut objections = method::objections(before, after, &figures);
    for pair in &pairs {
        objections.extend(exposure::objections(pair, &exposure, &workload_exposure, &changes, &figures));
    }
    let is_standing = figures_say == ComparisonVerdict::Better && !objections.iter().any(|it| it.spoils(figures_say));
    if let Some(unexplained) = accounts::caveat(&pairs, &figures, &changes).filter(|_| is_standing) {
        objections.extend(exposure::spared_others(before, after));
        if declared_changes.is_empty() {
            objections.push(Objection::fatal(unexplained));
        }
    }
    let (reasons, mut notes) = weigh(objections, figures_say);
    notes.extend(method::notes(before, after));
    if !incomparable_values.is_empty() {
        notes.push(Caveat::ValuesNotComparable(incomparable_values.clone()));
    }
    Comparison {
        verdict: if reasons.is_empty() { figures_say } else { ComparisonVerdict::NotComparable },
        figures_say,
        reasons,
        notes,
        figures,
        newly_missed,
        changes,
        incomparable_values,
        declared_changes: declared_changes.to_vec(),
        exposure,
        workload_exposure,
    }
}

/// The comparison with exposure left out of account. Over time, pods that drift onto one node are no
/// bad luck to be discounted: they are the regression.
pub fn trend(before: &RunResult, after: &RunResult) -> Comparison {
    let comparison = compare(before, after, &[]);
    let (reasons, _) = weigh(method::objections(before, after, &comparison.figures), comparison.figures_say);
    let verdict = if reasons.is_empty() { comparison.figures_say } else { ComparisonVerdict::NotComparable };
    Comparison { verdict, reasons, ..comparison }
}

/// Sorts objections into those that spoil what the figures say, and those that do not.
fn weigh(objections: Vec<Objection>, figures_say: ComparisonVerdict) -> (Vec<Caveat>, Vec<Caveat>) {
    let (spoiling, harmless): (Vec<_>, Vec<_>) =
        objections.into_iter().partition(|objection| objection.spoils(figures_say));
    let caveats = |objections: Vec<Objection>| objections.into_iter().map(|objection| objection.caveat).collect();
    (caveats(spoiling), caveats(harmless))
}

/// The targets that both runs have.
pub fn pairs<'a>(before: &'a RunResult, after: &'a RunResult) -> Vec<Pair<'a>> {
    let pair = |old: &'a TargetResult| {
        let new = after.targets.iter().find(|new| new.name == old.name)?;
        Some([(before, old), (after, new)])
    };
    before.targets.iter().filter_map(pair).collect()
}

/// A run's worst reading of a measure, over all its targets.
pub fn worst(result: &RunResult, measure: Measure) -> Option<Reading> {
    Reading::worst(result.targets.iter().filter_map(|target| measure.read(result, target)))
}
