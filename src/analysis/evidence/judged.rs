//! The fourth condition: every failure after the first change was seen and judged.
//!
//! A failure that was seen always lies in some fault's time: see `analysis::cordons`.

use super::{Found, Measured, unless};
use crate::analysis::doubts::DoubtKind;
use crate::analysis::fault_on_target::FaultOnTarget;
use crate::analysis::places;
use crate::analysis::result::{Gap, Unconverged};
use crate::analysis::traffic::BlindStretch;
use crate::analysis::watched::gaps::LEAST_BLIND_S;
use crate::analysis::window::FaultWindow;
use crate::model::Time;

/// The share of a window that may go unmeasured.
const MOST_UNMEASURED: f64 = 0.01;
/// Shorter blind stretches are the ordinary hiccups of a busy machine, and are bounded only by that share.
const HICCUP_S: f64 = 0.1;

/// That nothing of a window went unseen that could have been a miss.
pub fn of(Measured { on, window, recovery, unconverged, .. }: Measured) -> Found<()> {
    let mut doubts = Vec::from_iter(match on.target.sends_requests() {
        true => unmeasured(on, window).or_else(|| latency_unmeasured(on, window)),
        false => on.target.endpoints.watch_was_lost(on.fault.at, on.span_end()).then_some(DoubtKind::EndpointsUnseen),
    });
    if on.log.runner.stopped.is_none() && window.gaps.iter().any(|gap| gap.open) {
        doubts.push(DoubtKind::GapStillOpen);
    }
    let unjudged_for = recovery.filter(|it| it.hold_ended_first).and(on.undone_at()).map(|undone| undone - on.fault.at);
    if unjudged_for.zip(on.target.info.objectives.max_convergence).is_some_and(|(held, limit)| held <= limit) {
        doubts.push(DoubtKind::HoldEndedRecovery);
    }
    if unconverged == Some(Unconverged::WatchLost) {
        let was_lost = recovery.is_some_and(|recovery| recovery.watch_lost);
        doubts.push(if was_lost { DoubtKind::WatchLost } else { DoubtKind::RecordEndedBeforeRecovery });
    }
    unless(doubts)
}

/// The requests of one series in a window: the target's, or one place's.
struct Seen<'a> {
    sent: u64,
    failed: u64,
    gaps: Vec<&'a Gap>,
    rate: f64,
    /// Within the window, and after it while the fault is held or undone.
    blind: (Vec<BlindStretch>, Vec<BlindStretch>),
}

/// The doubt that a window's unmeasured slots raise, with those of the time after it.
fn unmeasured(on: FaultOnTarget, window: &FaultWindow) -> Option<DoubtKind> {
    let (info, figures) = (&on.target.info, &window.figures);
    if figures.sent == 0 {
        return Some(DoubtKind::NothingMeasured);
    }
    let restore =
        on.undone_at().filter(|&undone| undone < on.span_end()).map_or(on.span_end(), |it| it.max(window.end));
    let blind = |of: &dyn Fn(Time, Time) -> Vec<BlindStretch>| {
        // A watch answers for the time between its faults as a whole.
        let held = of(window.end, restore).into_iter().filter(|it| it.duration_s > LEAST_BLIND_S && !on.log.is_watch());
        (of(on.fault.at, window.end), held.chain(of(restore, on.span_end())).collect())
    };
    let whole = Seen {
        sent: figures.sent,
        failed: figures.failed,
        gaps: window.gaps.clone(),
        rate: info.pace.rate,
        blind: blind(&|from, to| on.target.traffic.blind(from, to)),
    };
    // One place's unmeasured slots are judged with that place.
    let slots = if window.places.is_empty() { figures.unmeasured as f64 } else { whole.blind_slots() };
    let at_places = window.places.iter().zip(&on.target.places).filter_map(|(place, traffic)| {
        let blind = blind(&|from, to| places::blind(traffic, from, to));
        let (gaps, rate) = (place.gaps.iter().collect(), info.rate_at_a_place());
        let seen = Seen { sent: place.sent, failed: place.failed, gaps, rate, blind };
        doubt(on, &seen, seen.blind_slots())?;
        let longest = seen.longest_blind()?;
        Some(DoubtKind::ProbeBlind { node: place.node.clone(), seconds: longest.duration_s, cause: longest.cause })
    });
    let at_places: Vec<_> = at_places.collect();
    let is_everywhere = at_places.len() == window.places.len();
    let (of_whole, of_place) = (doubt(on, &whole, slots), at_places.into_iter().next());
    if is_everywhere { of_whole.or(of_place) } else { of_place.or(of_whole) }
}

impl Seen<'_> {
    fn stretches(&self) -> impl Iterator<Item = &BlindStretch> {
        self.blind.0.iter().chain(&self.blind.1)
    }

    fn longest_blind(&self) -> Option<&BlindStretch> {
        self.stretches().max_by(|a, b| a.duration_s.total_cmp(&b.duration_s))
    }

    fn blind_slots(&self) -> f64 {
        self.blind.0.iter().map(|stretch| stretch.duration_s).sum::<f64>() * self.rate
    }
}

/// The doubt about a series of which this many slots of the window are unmeasured.
fn doubt(on: FaultOnTarget, seen: &Seen, unmeasured: f64) -> Option<DoubtKind> {
    let longest = seen.longest_blind()?;
    let share = unmeasured / (seen.sent as f64 + unmeasured);
    if share > MOST_UNMEASURED {
        Some(DoubtKind::MuchUnmeasured { share, cause: longest.cause })
    } else if could_hide_a_miss(on, seen) {
        Some(DoubtKind::CouldHideMiss { seconds: longest.duration_s, cause: longest.cause })
    } else {
        None
    }
}

/// The doubt about `max_p99` when the control URL was down, since answers then count but their latency does not.
fn latency_unmeasured(on: FaultOnTarget, window: &FaultWindow) -> Option<DoubtKind> {
    on.target.info.objectives.max_p99?;
    let slots = window.figures.sent + window.figures.unmeasured;
    let share = (on.target.traffic.masked(on.fault.at, window.end) as f64 / slots as f64).min(1.0);
    let none_left = share > 0.0 && window.figures.latency_ms.is_none();
    (share > MOST_UNMEASURED || none_left).then_some(DoubtKind::LatencyUnmeasured { share })
}

/// Whether an objective would be missed had the unmeasured requests failed.
fn could_hide_a_miss(on: FaultOnTarget, seen: &Seen) -> bool {
    let info = &on.target.info;
    let stretches: Vec<_> = seen.stretches().filter(|stretch| stretch.duration_s > HICCUP_S).collect();
    if stretches.is_empty() {
        return false;
    }
    let hides_gap = info.objectives.max_gap.map(|limit| {
        let gaps = seen.gaps.iter().map(|gap| (gap.start_s, gap.duration_s));
        let mut spans: Vec<_> = gaps.chain(stretches.iter().map(|blind| (blind.start_s, blind.duration_s))).collect();
        spans.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (mut from, mut to) = (f64::NEG_INFINITY, f64::NEG_INFINITY);
        spans.into_iter().any(|(start, length)| {
            if start - to >= info.pace.gap_merge.as_secs_f64() {
                from = start;
            }
            to = to.max(start + length);
            to - from > limit.as_secs_f64()
        })
    });
    let hides_failures = info.objectives.min_availability.map(|limit| {
        let hidden = stretches.iter().map(|stretch| stretch.duration_s).sum::<f64>() * seen.rate;
        ((seen.sent - seen.failed) as f64) < limit * (seen.sent as f64 + hidden)
    });
    (hides_gap, hides_failures) == (None, None) || hides_gap == Some(true) || hides_failures == Some(true)
}
