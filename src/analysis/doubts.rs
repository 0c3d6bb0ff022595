//! Every reason why a measurement cannot support a pass.

use super::conclusion::Conclusion;
use super::fault_on_target::FaultOnTarget;
use super::log::{FaultId, RunLog, TargetId};
use super::objectives::Ruling;
use super::result::{Convergence, Unconverged};
use super::traffic::BlindStretch;
use super::window::FaultWindow;
use crate::journal::Route;
use crate::journal::requests::Blindness;
use crate::model::Manner;

/// The share of a window that may go unmeasured.
const MOST_UNMEASURED: f64 = 0.01;
/// Shorter blind stretches are the ordinary hiccups of a busy machine, and are bounded only by that share.
const HICCUP_S: f64 = 0.1;

/// One reason why a run cannot pass.
#[derive(Debug, Clone, PartialEq)]
pub struct Doubt {
    pub about: DoubtSubject,
    pub kind: DoubtKind,
}

/// The part of a run that is in doubt.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum DoubtSubject {
    Run,
    Round(u32),
    Window { target: TargetId, fault: FaultId },
}

/// What is wrong with a measurement.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum DoubtKind {
    NothingMeasured,
    /// `share` of the window went unmeasured; `cause` is that of the longest stretch.
    MuchUnmeasured {
        share: f64,
        cause: Blindness,
    },
    /// An objective would be missed had the unmeasured requests failed. This is the longest stretch of them.
    CouldHideMiss {
        seconds: f64,
        cause: Blindness,
    },
    /// Latency is an objective, and the control URL was down for `share` of the window.
    LatencyUnmeasured {
        share: f64,
    },
    GapStillOpen,
    RecordEndedBeforeRecovery,
    WatchLost,
    /// A node's death left no trace in the requests or the endpoints.
    NoTraceOfDeath,
    /// No miss was seen, but the requests bypassed kube-proxy.
    ViaApiProxy,
    NoFault,
    NoEndpointAffected,
    NoPodDisplaced,
    NotSettled,
    DamagedJournal {
        lines: usize,
    },
}

/// The doubts about one target in one fault's window.
pub(super) fn of_window<O, B>(
    on: FaultOnTarget,
    window: &FaultWindow,
    convergence: Option<&Convergence<O, B>>,
    rulings: &[Ruling],
    complete: bool,
) -> Vec<Doubt> {
    let ran_its_course = on.log.runner.stopped.is_none();
    let mut kinds = Vec::from_iter(unmeasured(on, window).or_else(|| latency_unmeasured(on, window)));
    if ran_its_course && window.gaps.iter().any(|gap| gap.open) {
        kinds.push(DoubtKind::GapStillOpen);
    }
    let no_failure = window.figures.failed == 0;
    match convergence.map(|convergence| (convergence.reason, convergence.withdrawn_s)) {
        Some((Some(Unconverged::WatchLost), _)) if complete => kinds.push(DoubtKind::WatchLost),
        Some((Some(Unconverged::WatchLost), _)) => kinds.push(DoubtKind::RecordEndedBeforeRecovery),
        Some((Some(Unconverged::Undone), None)) if on.manner() == Manner::Abrupt && no_failure && ran_its_course => {
            kinds.push(DoubtKind::NoTraceOfDeath);
        }
        _ => {}
    }
    if on.target.info.probe.route == Route::ApiProxy && !rulings.iter().any(Ruling::is_missed) {
        kinds.push(DoubtKind::ViaApiProxy);
    }
    let about = DoubtSubject::Window { target: on.target.id, fault: on.id };
    kinds.into_iter().map(|kind| Doubt { about, kind }).collect()
}

/// The doubt that a window's unmeasured slots raise, with those of the restore.
fn unmeasured(on: FaultOnTarget, window: &FaultWindow) -> Option<DoubtKind> {
    let figures = &window.figures;
    if figures.sent == 0 {
        return Some(DoubtKind::NothingMeasured);
    }
    let mut blind = on.target.traffic.blind(on.fault.at, window.end);
    if let Some(undone) = on.undone_at().filter(|&undone| undone < on.span_end()) {
        blind.extend(on.target.traffic.blind(undone.max(window.end), on.span_end()));
    }
    let longest = blind.iter().max_by(|a, b| a.duration_s.total_cmp(&b.duration_s))?;
    let share = figures.unmeasured as f64 / (figures.sent + figures.unmeasured) as f64;
    if share > MOST_UNMEASURED {
        Some(DoubtKind::MuchUnmeasured { share, cause: longest.cause })
    } else if could_hide_a_miss(on, window, &blind) {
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
fn could_hide_a_miss(on: FaultOnTarget, window: &FaultWindow, blind: &[BlindStretch]) -> bool {
    let info = &on.target.info;
    let stretches: Vec<_> = blind.iter().filter(|stretch| stretch.duration_s > HICCUP_S).collect();
    if stretches.is_empty() {
        return false;
    }
    let hides_gap = info.objectives.max_gap.map(|limit| {
        let gaps = window.gaps.iter().map(|gap| (gap.start_s, gap.duration_s));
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
        let hidden = stretches.iter().map(|stretch| stretch.duration_s).sum::<f64>() * info.pace.rate;
        let figures = &window.figures;
        ((figures.sent - figures.failed) as f64) < limit * (figures.sent as f64 + hidden)
    });
    (hides_gap, hides_failures) == (None, None) || hides_gap == Some(true) || hides_failures == Some(true)
}

/// The doubts about a run and its rounds, given its figures.
pub(super) fn of_run(log: &RunLog, conclusion: &Conclusion) -> Vec<Doubt> {
    let mut doubts = Vec::new();
    if log.runner.stopped.is_none() && !log.runner.steps.is_empty() {
        for round in conclusion.rounds.iter().map(|round| round.round) {
            doubts.extend(untested(conclusion, round).map(|kind| Doubt { about: DoubtSubject::Round(round), kind }));
        }
    }
    if !log.runner.timeouts.is_empty() && !conclusion.rulings.iter().any(Ruling::is_missed) {
        doubts.push(Doubt { about: DoubtSubject::Run, kind: DoubtKind::NotSettled });
    }
    if log.damaged_lines > 0 {
        doubts.push(Doubt { about: DoubtSubject::Run, kind: DoubtKind::DamagedJournal { lines: log.damaged_lines } });
    }
    doubts
}

/// Why a round put nothing to the test, if it did not.
fn untested(conclusion: &Conclusion, round: u32) -> Option<DoubtKind> {
    let mut faults = conclusion.faults.iter().filter(|fault| fault.round == round).peekable();
    if faults.peek().is_none() {
        return Some(DoubtKind::NoFault);
    }
    if conclusion.header.targets.iter().all(|target| target.service.is_none()) {
        // What a rolling fault displaces cannot be known without a Service to watch.
        return faults.all(|fault| fault.displaced_pods == 0).then_some(DoubtKind::NoPodDisplaced);
    }
    let convergences = conclusion.targets.iter().flat_map(|target| &target.convergence);
    let mut of_round = convergences.filter(|convergence| conclusion.faults[convergence.fault].round == round);
    of_round
        .all(|convergence| convergence.reason == Some(Unconverged::NotAffected))
        .then_some(DoubtKind::NoEndpointAffected)
}
