//! Whether one run is better than another, and whether that may be believed.
//!
//! The figures point one way; each doubt says which run it could flatter. A verdict stands only if
//! every doubt works against it.

mod changes;
mod exposure;
mod figures;
mod method;
#[cfg(test)]
mod tests;

use serde::Serialize;

pub use changes::ConfigChange;
pub use exposure::Exposure;
pub use figures::{Figure, Measure, Movement, Reading, TOLERANCE};

use super::result::{RunResult, TargetResult};
use crate::terminal::exit::Exit;

#[derive(Debug, Clone, Serialize)]
pub struct Comparison {
    pub verdict: Outcome,
    /// What the figures alone say, which is the verdict unless there are `reasons`.
    pub figures_say: Outcome,
    /// Why the runs are not comparable, in whole sentences.
    pub reasons: Vec<String>,
    /// What a reader should know, though the verdict stands.
    pub notes: Vec<String>,
    pub figures: Vec<Figure>,
    /// Objectives that were met before and are missed now.
    pub newly_missed: Vec<NewMiss>,
    pub changes: Vec<ConfigChange>,
    /// What the operator says was changed out of gameday's sight.
    pub declared_changes: Vec<String>,
    pub exposure: Vec<Exposure>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Better,
    Worse,
    NoRealDifference,
    NotComparable,
}

impl Outcome {
    pub fn exit(self) -> Exit {
        match self {
            Self::Better | Self::NoRealDifference => Exit::Pass,
            Self::Worse => Exit::Fail,
            Self::NotComparable => Exit::Inconclusive,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct NewMiss {
    pub target: String,
    pub objective: String,
}

/// A reason not to take the figures at face value.
struct Doubt {
    /// The one verdict that it cannot have caused, if there is one.
    spares: Option<Outcome>,
    text: String,
}

impl Doubt {
    fn fatal(text: String) -> Self {
        Self { spares: None, text }
    }

    /// One run looks better than it is, so it can still be found the worse of the two.
    fn flattering(side: Side, text: String) -> Self {
        Self { spares: Some(if side == Side::After { Outcome::Worse } else { Outcome::Better }), text }
    }

    fn spoils(&self, outcome: Outcome) -> bool {
        self.spares != Some(outcome)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Before,
    After,
}

/// One target in both runs.
type Pair<'a> = [(&'a RunResult, &'a TargetResult); 2];

pub fn compare(before: &RunResult, after: &RunResult, declared_changes: &[String]) -> Comparison {
    let pairs = pairs(before, after);
    let figures: Vec<_> = pairs.iter().flat_map(figures::of).collect();
    let newly_missed = figures::newly_missed(before, after);
    let figures_say = figures::outcome(&figures, &newly_missed);
    let changes = changes::between(&pairs);
    let exposure = exposure::of(&pairs);

    let mut doubts = method::doubts(before, after, &figures);
    doubts.extend(exposure.iter().filter_map(|exposure| exposure::doubt(exposure, &changes, &figures)));
    let unexplained = figures_say == Outcome::Better && changes.is_empty() && declared_changes.is_empty();
    if unexplained && !doubts.iter().any(|doubt| doubt.spoils(figures_say)) {
        doubts.push(Doubt::fatal(
            "Nothing that gameday records changed between the runs, so the better figures may be chance. \
             If you changed something else, such as the control plane's timers, name it with `--changed`."
                .into(),
        ));
    }
    let (reasons, notes): (Vec<_>, Vec<_>) = doubts.into_iter().partition(|doubt| doubt.spoils(figures_say));
    Comparison {
        verdict: if reasons.is_empty() { figures_say } else { Outcome::NotComparable },
        figures_say,
        reasons: reasons.into_iter().map(|doubt| doubt.text).collect(),
        notes: notes.into_iter().map(|doubt| doubt.text).chain(method::notes(before, after)).collect(),
        figures,
        newly_missed,
        changes,
        declared_changes: declared_changes.to_vec(),
        exposure,
    }
}

/// The comparison with exposure left out of account. Over time, pods that drift onto one node are no
/// bad luck to be discounted: they are the regression.
pub fn trend(before: &RunResult, after: &RunResult) -> Comparison {
    let comparison = compare(before, after, &[]);
    let doubts = method::doubts(before, after, &comparison.figures).into_iter();
    let reasons: Vec<_> = doubts.filter(|doubt| doubt.spoils(comparison.figures_say)).map(|doubt| doubt.text).collect();
    let verdict = if reasons.is_empty() { comparison.figures_say } else { Outcome::NotComparable };
    Comparison { verdict, reasons, ..comparison }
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
