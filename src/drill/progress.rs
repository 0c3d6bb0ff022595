//! What a drill in progress asks of the analysis, with the answers put into words.

use crate::analysis::Analysis;
use crate::analysis::result::RunResult;
use crate::analysis::traffic::Tally;
use crate::model::{Stop, Time, Verdict};
use crate::playbook::Abort;
use crate::text::{self, percent, thousands};

/// What has yet to recover or be quiet since `since`; `None` once all is calm.
pub fn unsettled(analysis: &Analysis, since: Time, tolerated: f64) -> Option<String> {
    analysis.unsettled(since, tolerated)
}

/// Why the drill must stop, going by the requests since `since`.
pub fn breach(analysis: &Analysis, abort: &Abort, since: Time) -> Option<Stop> {
    analysis.breach(abort, since)
}

/// The verdict of a run that has come to its end, for its last record.
pub fn final_verdict(analysis: &mut Analysis) -> Verdict {
    analysis.final_verdict()
}

/// The result of a run whose last record is in.
pub fn result(analysis: &mut Analysis) -> RunResult {
    analysis.conclude()
}

/// Why a target's baseline is unhealthy, if it is.
pub fn judge_baseline(tally: &Tally, min_availability: f64) -> Result<(), String> {
    if tally.unmeasured > tally.sent() {
        return Err(format!(
            "{} of its {} slots went unmeasured; lower its `rate`, or check this machine and any `control` URL",
            thousands(tally.unmeasured),
            thousands(tally.unmeasured + tally.sent())
        ));
    }
    match tally.availability() {
        Some(availability) if availability < min_availability - 1e-12 => Err(format!(
            "{} of {} requests failed ({}), and baseline.min_availability is {}; mend the service, or lower that key",
            thousands(tally.failed),
            thousands(tally.sent()),
            text::some_of(tally.errors.iter().map(|(class, count)| format!("{} {class}", thousands(*count))), 8),
            percent(min_availability)
        )),
        _ => Ok(()),
    }
}
