//! Prometheus's text format, and the latest drill of each playbook in it.

use std::collections::BTreeMap;
use std::fmt::Display;

use crate::analysis::compare::Reading;
use crate::analysis::history::{Trend, TrendRun};
use crate::model::Verdict;
use crate::text::printable;

const OUTCOMES: [&str; 5] = ["pass", "fail", "inconclusive", "aborted", "refused"];

/// The metrics of each trend's latest run. A figure that it lacks has no sample.
pub fn drill_metrics(trends: &[Trend]) -> String {
    let latest = || trends.iter().filter_map(|trend| Some((trend, trend.runs.last()?)));
    let series = |trend: &Trend| labels(&[("playbook", &trend.playbook), ("context", &trend.context)]);
    let each = |name, help, value: fn(&Trend, &TrendRun) -> Option<f64>| {
        gauge(name, help, latest().filter_map(|(trend, run)| Some((series(trend), value(trend, run)?))))
    };
    let outcomes = latest().flat_map(|(trend, run)| {
        OUTCOMES.map(|outcome| {
            let labels = labels(&[("playbook", &trend.playbook), ("context", &trend.context), ("outcome", outcome)]);
            (labels, u8::from(run.outcome() == outcome))
        })
    });
    [
        gauge("drill_outcome", "1 for the way in which the latest drill ended.", outcomes),
        each("drill_timestamp_seconds", "When the latest drill began, or was refused.", |_, run| Some(timestamp(run))),
        each("drill_judged_timestamp_seconds", "When the latest drill that passed or failed began.", |trend, _| {
            trend.runs.iter().rfind(|run| matches!(run.verdict, Verdict::Pass | Verdict::Fail)).map(timestamp)
        }),
        // The leftovers of one drill have the next refused.
        each("drill_restored", "1 if the latest drill that was not refused undid all that it changed.", |trend, _| {
            trend.runs.iter().rfind(|run| run.refused.is_none()).map(|run| run.restored.into())
        }),
        each("drill_regression", "1 if the latest drill was worse than the last sound one.", |_, run| {
            Some(run.regression.into())
        }),
        each("drill_longest_gap_seconds", "Its longest gap.", |_, run| value(run.longest_gap_s)),
        each("drill_failed_requests", "The most requests of one target that failed in a round.", |_, run| {
            value(run.failed)
        }),
        each("drill_recovery_seconds", "The longest that endpoints took to be back.", |_, run| value(run.restored_s)),
    ]
    .concat()
}

fn timestamp(run: &TrendRun) -> f64 {
    run.started_at.timestamp() as f64
}

fn value(reading: Option<Reading>) -> Option<f64> {
    reading.map(|reading| reading.value)
}

pub(super) fn gauge(name: &str, help: &str, samples: impl IntoIterator<Item = (String, impl Display)>) -> String {
    let samples: BTreeMap<_, _> = samples.into_iter().collect();
    let lines: String = samples.iter().map(|(labels, value)| format!("gameday_{name}{labels} {value}\n")).collect();
    format!("# HELP gameday_{name} {help}\n# TYPE gameday_{name} gauge\n{lines}")
}

pub(super) fn labels(pairs: &[(&str, &str)]) -> String {
    let escaped = |value: &str| printable(value).replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
    let pairs: Vec<_> = pairs.iter().map(|(name, value)| format!("{name}=\"{}\"", escaped(value))).collect();
    format!("{{{}}}", pairs.join(","))
}
