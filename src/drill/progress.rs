//! What a drill in progress asks of the analysis, with the answers put into words.

use crate::analysis::impact::awaited;
use crate::analysis::result::RunResult;
use crate::analysis::traffic::Tally;
use crate::analysis::{Analysis, limits, live};
use crate::model::{Stop, StopCause, Time};
use crate::playbook::Abort;
use crate::{report, text};

/// What has yet to recover or be quiet since `since`; `None` once all is calm.
pub fn unsettled(analysis: &Analysis, since: Time, tolerated: f64) -> Option<String> {
    let (target, why) = live::unsettled(analysis.log(), since, tolerated)?;
    Some(report::live::unsettled(target, why))
}

/// What keeps the cluster from being as it was, with its targets quiet since `since`; `None` once it is.
pub fn not_whole(analysis: &Analysis, since: Time, tolerated: f64) -> Option<String> {
    let missing = [analysis.short_targets(), awaited::after_undo(analysis.log())].concat();
    if !missing.is_empty() {
        return Some(format!("{} to be back", text::some_of(missing, 3)));
    }
    let is_calm = analysis.is_calm(since, analysis.header().recovery.settle, tolerated);
    (!is_calm).then(|| "the targets to be quiet".to_owned())
}

/// Why the drill must stop, going by the requests since `since`. A blind drill stops even if `abort` sets no limit.
/// `now` is the time on the run's clock, since a load that has died leaves no record to tell the time by.
pub fn breach(analysis: &Analysis, abort: &Abort, since: Time, now: Time) -> Option<Stop> {
    let (target, breach) = limits::breach(analysis.log(), abort, since, now)?;
    Some(Stop { cause: breach.cause(), detail: report::live::breach(target, breach) })
}

/// Why the drill must stop, going by the nodes that were lost though no step asked for it.
pub fn nodes_lost(analysis: &Analysis, max_nodes: usize) -> Option<Stop> {
    let loss = limits::nodes_lost(analysis.log(), max_nodes)?;
    Some(Stop { cause: StopCause::NodesLost, detail: report::live::nodes_lost(&loss, max_nodes) })
}

/// The result of a run whose last record is in.
pub fn result(analysis: &mut Analysis) -> RunResult {
    report::result(analysis.conclusion())
}

/// Why a target's baseline is unhealthy, if it is.
pub fn judge_baseline(tally: &Tally, min_availability: f64, sends_requests: bool) -> Result<(), String> {
    match live::baseline_flaw(tally, min_availability) {
        Some(flaw) if !sends_requests => Err(report::live::endpoints_baseline(flaw).to_owned()),
        Some(flaw) => Err(report::live::baseline(flaw, tally, min_availability)),
        None => Ok(()),
    }
}
