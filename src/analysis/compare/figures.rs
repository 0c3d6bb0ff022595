//! The figures that are compared, and how far each must move to count.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{ComparisonVerdict, NewMiss, Pair};
use crate::analysis::result::{Convergence, ObjectiveResult, RunResult, TargetResult, Unconverged};

/// Like drains of one service differ by up to a quarter, and so does the time to notice a dead node.
const NOISE: f64 = 0.3;
/// So few failed requests may be chance.
pub const STRAY_FAILURES: f64 = 3.0;
/// The least that counts in the gap of a target that sends nothing.
const WATCH_JITTER_S: f64 = 0.5;
/// Three rounds that all fail and three that all do not fall that way by chance at most once in 64.
pub const TELLING_ROUNDS: usize = 3;

/// One measure of one target in both runs.
#[derive(Debug, Clone, Serialize)]
pub struct Figure {
    pub target: String,
    pub measure: Measure,
    /// `None` if the run has no such figure.
    pub before: Option<Reading>,
    pub after: Option<Reading>,
    pub tolerance: f64,
    pub movement: Movement,
}

/// A figure that is compared. Each is a run's worst: of any fault, or for failed requests of any round.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum Measure {
    #[serde(rename = "longest_gap_s")]
    Gap,
    #[serde(rename = "failed")]
    Failed,
    #[serde(rename = "restored_s")]
    Restored,
    #[serde(rename = "p99_ms")]
    P99,
}

/// One run's value of a measure.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Reading {
    pub value: f64,
    /// The gap had not closed, or the endpoints were not back, when the run stopped waiting.
    pub at_least: bool,
}

/// Which way a figure went.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Movement {
    Better,
    Worse,
    WithinNoise,
    Unknown,
}

pub fn of(pair: &Pair) -> Vec<Figure> {
    let read = |measure: Measure| pair.map(|(result, target)| measure.read(result, target));
    // Two stray failures a second apart make a gap of a second.
    let strays = read(Measure::Failed).iter().all(|failed| failed.is_some_and(|failed| failed.value <= STRAY_FAILURES));
    let steady = pair.map(|(result, target)| steadily_fails(result, target));
    let figure = |measure: Measure| {
        let [before, after] = read(measure);
        let larger = Reading::worst(before.into_iter().chain(after))?.value;
        let tolerance = measure.tolerance(larger, pair[0].1.rate.min(pair[1].1.rate));
        let movement = match before.zip(after) {
            Some(_) if measure == Measure::Failed && steady == [Some(true), Some(false)] => Movement::Better,
            Some(_) if measure == Measure::Failed && steady == [Some(false), Some(true)] => Movement::Worse,
            Some(_) if strays && measure == Measure::Gap => Movement::WithinNoise,
            Some((before, after)) => movement(before, after, tolerance),
            None => Movement::Unknown,
        };
        Some(Figure { target: pair[0].1.name.clone(), measure, before, after, tolerance, movement })
    };
    [Measure::Gap, Measure::Failed, Measure::Restored, Measure::P99].into_iter().filter_map(figure).collect()
}

/// Whether requests failed in every round, or in none. `None` if in some, or if there were too few to tell.
fn steadily_fails(result: &RunResult, target: &TargetResult) -> Option<bool> {
    let failing: Vec<_> = failed_by_round(result, target).map(|failed| failed > 0.0).collect();
    (failing.len() >= TELLING_ROUNDS && failing.iter().all(|fails| *fails == failing[0])).then(|| failing[0])
}

fn failed_by_round(result: &RunResult, target: &TargetResult) -> impl Iterator<Item = f64> {
    // A sparse run has no window for a round that left the target alone.
    let all = result.rounds.iter().filter(|_| result.setting.sparse);
    let mut rounds: BTreeMap<_, _> = all.map(|round| (Some(round.round), 0.0)).collect();
    for window in &target.windows {
        let round = result.faults.get(window.fault).map(|fault| fault.round);
        *rounds.entry(round).or_insert(0.0) += window.failed as f64;
    }
    rounds.into_values()
}

fn movement(before: Reading, after: Reading, tolerance: f64) -> Movement {
    if after.value < before.value - tolerance && !after.at_least {
        Movement::Better
    } else if after.value > before.value + tolerance && !before.at_least {
        Movement::Worse
    } else if before.at_least || after.at_least {
        Movement::Unknown
    } else {
        Movement::WithinNoise
    }
}

/// What the figures say. Failed requests outrank the rest: a budget that ends an outage also slows the drain.
pub fn outcome(figures: &[Figure], newly_missed: &[NewMiss]) -> ComparisonVerdict {
    if !newly_missed.is_empty() {
        return ComparisonVerdict::Worse;
    }
    for measures in [[Measure::Gap, Measure::Failed], [Measure::Restored, Measure::P99]] {
        let moved = |way| figures.iter().any(|figure| measures.contains(&figure.measure) && figure.movement == way);
        if moved(Movement::Worse) {
            return ComparisonVerdict::Worse;
        } else if moved(Movement::Better) {
            return ComparisonVerdict::Better;
        }
    }
    ComparisonVerdict::NoRealDifference
}

pub fn newly_missed(before: &RunResult, after: &RunResult) -> Vec<NewMiss> {
    let asks_the_same = |old: &ObjectiveResult, new: &ObjectiveResult| {
        let wanted = |result, objective| convergence_of(result, objective).map(|convergence| convergence.wanted);
        old.stored_limit().agrees_with(&new.stored_limit()) && wanted(before, old) == wanted(after, new)
    };
    let was_met = |miss: &ObjectiveResult| {
        let same = |old: &&ObjectiveResult| old.target == miss.target && old.objective == miss.objective;
        let mut earlier = before.objectives.iter().filter(same).filter(|old| old.tested).peekable();
        earlier.peek().is_some()
            && earlier.all(|old| old.met == Some(true) && (asks_the_same(old, miss) || stranded(after, miss)))
    };
    let mut misses = Vec::new();
    for miss in after.objectives.iter().filter(|objective| objective.met == Some(false) && was_met(objective)) {
        let miss = NewMiss { target: miss.target.clone(), objective: miss.objective };
        if !misses.contains(&miss) {
            misses.push(miss);
        }
    }
    misses
}

/// Whether a miss is of endpoints that never came back by themselves, which miss any limit.
fn stranded(result: &RunResult, miss: &ObjectiveResult) -> bool {
    convergence_of(result, miss).is_some_and(|convergence| convergence.restored_s.is_none() || convergence.assisted)
}

/// The convergence that an objective was judged on; `None` for an objective about requests.
fn convergence_of<'a>(result: &'a RunResult, objective: &ObjectiveResult) -> Option<&'a Convergence> {
    if !objective.objective.is_about_endpoints() {
        return None;
    }
    let target = result.targets.iter().find(|target| target.name == objective.target)?;
    target.convergence.iter().find(|convergence| convergence.fault == objective.fault)
}

impl Measure {
    fn tolerance(self, larger: f64, rate: f64) -> f64 {
        let least = match self {
            Self::Gap if rate > 0.0 => STRAY_FAILURES / rate,
            Self::Gap => WATCH_JITTER_S,
            Self::Failed => STRAY_FAILURES,
            Self::Restored => 2.0,
            Self::P99 => 100.0,
        };
        least.max(NOISE * larger)
    }

    pub(super) fn read(self, result: &RunResult, target: &TargetResult) -> Option<Reading> {
        let was_sent = target.windows.iter().any(|window| window.sent > 0);
        let was_watched = !target.sends_requests() && target.windows.iter().any(|it| it.availability.is_some());
        match self {
            Self::Gap | Self::Failed if !was_sent && !was_watched => None,
            Self::Failed if was_watched => None,
            Self::Gap => {
                let gaps = target.gaps.iter().filter(|gap| gap.fault.is_some());
                let gaps = gaps.map(|gap| Reading { value: gap.duration_s, at_least: gap.is_unfinished() });
                Reading::worst(gaps.chain([Reading::exactly(0.0)]))
            }
            Self::Failed => Reading::worst(failed_by_round(result, target).map(Reading::exactly)),
            Self::Restored => Reading::worst(target.convergence.iter().filter_map(|each| recovery(result, each))),
            Self::P99 => {
                let latencies = target.windows.iter().filter_map(|window| window.latency_ms);
                Reading::worst(latencies.map(|latency| Reading::exactly(latency.p99)))
            }
        }
    }
}

/// A recovery that needed the fault undone shows only that it had not come by then.
fn recovery(result: &RunResult, convergence: &Convergence) -> Option<Reading> {
    let fault = result.faults.get(convergence.fault)?;
    let waited = match (convergence.restored_s, convergence.reason) {
        (Some(after), _) if convergence.scaled_in => after,
        (Some(after), _) if !convergence.assisted => return Some(Reading::exactly(after)),
        (None, Some(Unconverged::NotAffected)) => return None,
        (None, Some(Unconverged::WatchLost)) => 0.0,
        _ => fault.unaided_s(),
    };
    Some(Reading { value: waited, at_least: true })
}

impl Reading {
    fn exactly(value: f64) -> Self {
        Self { value, at_least: false }
    }

    /// If any is only a lower bound, so is the worst.
    pub(super) fn worst(readings: impl Iterator<Item = Self>) -> Option<Self> {
        readings.reduce(|a, b| Self { value: a.value.max(b.value), at_least: a.at_least || b.at_least })
    }
}
