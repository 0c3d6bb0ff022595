//! A fault's window: the time in which its targets are judged.

use std::time::Duration;

use super::convergence::EndpointRecovery;
use super::fault_on_target::FaultOnTarget;
use super::log::{FaultId, RunLog};
use super::places::{self, PlaceWindow};
use super::result::{Gap, WindowResult};
use crate::model::Time;

/// A slot that is later than this is unmeasured, and never sent.
const LATEST_SEND: Duration = Duration::from_millis(100);

/// One target's requests in one fault's window.
pub struct FaultWindow<'a> {
    pub end: Time,
    /// The gaps with a failure that counts against the fault, which includes those of the restore.
    pub gaps: Vec<&'a Gap>,
    pub figures: WindowResult,
    /// Empty if the runner sent the requests itself.
    pub places: Vec<PlaceWindow>,
}

/// When a fault had settled: it was applied, its endpoints were back, and nothing had failed for `settle`.
pub fn end(log: &RunLog, id: FaultId) -> Time {
    let (span_end, settle) = (log.span_end(id), log.header.recovery.settle);
    if log.fault(id).sighting.is_some() {
        return span_end;
    }
    let recoveries = log.targets.iter().filter_map(|target| EndpointRecovery::of(FaultOnTarget::new(log, id, target)));
    let mut calm = recoveries.map(|recovery| recovery.until).fold(log.fault(id).applied.unwrap_or(span_end), Time::max);
    while calm < span_end {
        let failures = log.targets.iter().filter_map(|target| target.traffic.last_failure_in(calm, calm + settle));
        match failures.max() {
            Some(failure) => calm = failure.max(calm) + Duration::from_micros(1),
            None => break,
        }
    }
    (calm + settle).min(span_end)
}

impl<'a> FaultWindow<'a> {
    /// Takes all of the target's gaps.
    pub fn new(on: FaultOnTarget, end: Time, gaps: &'a [Gap]) -> Self {
        let (began, span_end, traffic) = (on.fault.at, on.span_end(), &on.target.traffic);
        let counts = |gap: &&Gap| {
            let (from, to) = edges(gap);
            from < span_end && to >= began && traffic.last_failure_in(from.max(began), to.min(span_end)).is_some()
        };
        let gaps: Vec<_> = gaps.iter().filter(counts).collect();

        // Gaps after the window add their own requests only, so that the calm between cannot dilute them.
        let inside = traffic.tally(began, end);
        let later =
            gaps.iter().map(|gap| traffic.tally(Time::from_seconds(gap.start_s).max(end), edges(gap).1.min(span_end)));
        let failed = inside.failed + traffic.tally(end, span_end).failed;
        let sent = inside.ok + later.map(|tally| tally.ok).sum::<u64>() + failed;
        Self::with(on, end, gaps, (sent, failed))
    }

    /// For a watch's fault, whose time can hold gaps that are another's. It takes those that are its own.
    pub fn of_own_gaps(on: FaultOnTarget, end: Time, gaps: Vec<&'a Gap>) -> Self {
        let failed = gaps.iter().map(|gap| gap.failed).sum::<u64>();
        Self::with(on, end, gaps, (on.target.traffic.tally(on.fault.at, end).ok + failed, failed))
    }

    fn with(on: FaultOnTarget, end: Time, gaps: Vec<&'a Gap>, (sent, failed): (u64, u64)) -> Self {
        let (began, traffic) = (on.fault.at, &on.target.traffic);
        let figures = WindowResult {
            fault: on.id.0,
            sent,
            failed,
            unmeasured: traffic.tally(began, end).unmeasured,
            availability: (sent > 0).then(|| (sent - failed) as f64 / sent as f64),
            longest_gap_s: gaps.iter().map(|gap| gap.duration_s).fold(0.0, f64::max),
            latency_ms: traffic.latency(began, end),
            reach: None,
        };
        let counted = if on.log.is_watch() { (Time::ZERO, Time::MAX) } else { (began, on.span_end()) };
        Self { end, places: places::windows(on, end, &gaps, counted), gaps, figures }
    }
}

/// A range that holds all of a gap's slots. A gap starts when a request was sent, and its slot was due before that.
pub fn edges(gap: &Gap) -> (Time, Time) {
    (Time::from_seconds(gap.start_s) - LATEST_SEND, Time::from_seconds(gap.start_s + gap.duration_s))
}
