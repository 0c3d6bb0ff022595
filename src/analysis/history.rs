//! The trend over many runs, with regressions marked.

use chrono::{DateTime, Utc};
use serde::Serialize;

use super::compare::{self, Caveat, ComparisonVerdict, Figure, Measure, Movement, Reading};
use super::result::RunResult;
use crate::model::Verdict;

/// The runs of one playbook against one context, the oldest first.
#[derive(Debug)]
pub struct Trend {
    pub playbook: String,
    pub context: String,
    pub runs: Vec<TrendRun>,
}

/// One run of a trend. `report` adds the reasons to its JSON, as sentences.
#[derive(Debug, Serialize)]
pub struct TrendRun {
    pub folder: String,
    pub started_at: DateTime<Utc>,
    pub verdict: Verdict,
    /// Why it was refused, if it was.
    pub refused: Option<String>,
    pub complete: bool,
    pub restored: bool,
    pub longest_gap_s: Option<Reading>,
    pub failed: Option<Reading>,
    pub restored_s: Option<Reading>,
    /// Against the last sound run before it; `None` if there is none.
    pub trend: Option<ComparisonVerdict>,
    pub regression: bool,
    /// The figures that got worse, if it is a regression.
    pub worse: Vec<Figure>,
    /// Why it is not comparable.
    #[serde(skip)]
    pub reasons: Vec<Caveat>,
    /// It ran to its end, and its measurement is not in doubt.
    pub sound: bool,
}

impl TrendRun {
    /// Its verdict's name, or `refused`.
    pub fn outcome(&self) -> &'static str {
        if self.refused.is_some() { "refused" } else { self.verdict.name() }
    }
}

/// Sorts runs into trends. Takes each run with the name of its folder.
pub fn history(mut runs: Vec<(String, RunResult)>) -> Vec<Trend> {
    let series = |result: &RunResult| (result.playbook.clone(), result.setting.context.clone());
    runs.sort_by_cached_key(|(folder, result)| (series(result), result.started_at, folder.clone()));
    let trend = |runs: &[(String, RunResult)]| {
        let (playbook, context) = series(&runs[0].1);
        Trend { playbook, context, runs: entries(runs) }
    };
    runs.chunk_by(|(_, a), (_, b)| series(a) == series(b)).map(trend).collect()
}

fn entries(runs: &[(String, RunResult)]) -> Vec<TrendRun> {
    let mut last_sound = None;
    let mut entries = Vec::new();
    for (folder, result) in runs {
        let comparison = last_sound.filter(|_| !result.was_refused()).map(|last| compare::trend(last, result));
        let trend = comparison.as_ref().map(|comparison| comparison.verdict);
        let regression = trend == Some(ComparisonVerdict::Worse);
        let (mut worse, reasons) = comparison.map(|each| (each.figures, each.reasons)).unwrap_or_default();
        worse.retain(|figure| regression && figure.movement == Movement::Worse);
        let entry = TrendRun {
            folder: folder.clone(),
            started_at: result.started_at,
            verdict: result.verdict,
            refused: result.stopped.as_ref().filter(|_| result.was_refused()).map(|stop| stop.detail.clone()),
            complete: result.complete,
            restored: result.restored,
            longest_gap_s: compare::worst(result, Measure::Gap),
            failed: compare::worst(result, Measure::Failed),
            restored_s: compare::worst(result, Measure::Restored),
            trend,
            regression,
            worse,
            reasons,
            sound: result.complete
                && result.doubts.is_empty()
                && !result.has_interfered_gap()
                && matches!(result.verdict, Verdict::Pass | Verdict::Fail),
        };
        if entry.sound {
            last_sound = Some(result);
        }
        entries.push(entry);
    }
    entries
}

#[cfg(test)]
mod tests {
    use chrono::TimeDelta;

    use super::*;
    use crate::report::examples::{aborted, clean, outage, scattered};

    fn trends(runs: Vec<RunResult>) -> Vec<Vec<Option<ComparisonVerdict>>> {
        let dated = runs.into_iter().enumerate().map(|(day, mut result)| {
            result.started_at += TimeDelta::days(day as i64);
            (format!("day-{day}"), result)
        });
        history(dated.rev().collect()).iter().map(|trend| trend.runs.iter().map(|run| run.trend).collect()).collect()
    }

    #[test]
    fn an_aborted_run_neither_improves_on_the_last_nor_hides_a_regression() {
        let expected = [
            None,
            Some(ComparisonVerdict::Better),
            Some(ComparisonVerdict::NotComparable),
            Some(ComparisonVerdict::Worse),
        ];
        assert_eq!(trends(vec![outage(), clean(), aborted(), outage()]), [expected]);
    }

    #[test]
    fn a_run_in_doubt_is_no_yardstick() {
        let doubtful = RunResult { doubts: vec!["Half went unmeasured.".into()], ..scattered() };
        assert_eq!(
            trends(vec![clean(), doubtful, outage()]),
            [[None, Some(ComparisonVerdict::Worse), Some(ComparisonVerdict::Worse)]]
        );
    }

    #[test]
    fn pods_that_drift_onto_one_node_are_a_regression() {
        assert_eq!(trends(vec![scattered(), outage()]), [[None, Some(ComparisonVerdict::Worse)]]);
    }

    #[test]
    fn each_cluster_has_a_trend_of_its_own() {
        let mut elsewhere = outage();
        elsewhere.setting.context = "other".into();
        assert_eq!(
            trends(vec![clean(), elsewhere, clean()]),
            [vec![None], vec![None, Some(ComparisonVerdict::NoRealDifference)]]
        );
    }
}
