//! Drills that must not pass, by the condition that they break, and sound ones that must.

mod bite;
mod generated;
mod judged;
mod none;
mod others;
mod protocols;
mod reach;

use apiserver::{Timers, manifests};
use serde_json::Value;

use super::harness::{World, assert_says, doubts};
use crate::analysis::result::RunResult;
use crate::model::{DoubtId, Verdict};
use crate::report;

/// Kills n1, and waits until its pod is replaced.
const KILL: &str = "steps: [kill: {nodes: [n1], command: [stop, n1], undo: [start, n1], ready_timeout: 10s}]";

/// The usual cluster, with this workload behind `checkout`.
fn world_of(workload: Value) -> World {
    World::with(Timers::default(), manifests::cluster_with(workload))
}

#[track_caller]
fn assert_passes(result: &RunResult) {
    assert_eq!((result.verdict, &result.doubts[..]), (Verdict::Pass, &[][..]), "{}", report::terminal(result));
}

#[track_caller]
fn assert_doubts(result: &RunResult, ids: &[DoubtId]) {
    assert_eq!((result.verdict, &doubts(result)[..]), (Verdict::Inconclusive, ids), "{}", report::terminal(result));
    for (sentences, detail) in result.doubts.iter().zip(&result.doubt_details) {
        assert_eq!(*sentences, format!("{} {}", detail.message, detail.way_out));
    }
}

/// The run as each output for people gives it.
fn outputs(result: &RunResult) -> [String; 4] {
    let report = report::run(result);
    [report::terminal(result), report.markdown(), report::summary(result).markdown(), report::junit(result)]
}
