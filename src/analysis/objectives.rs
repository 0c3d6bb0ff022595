//! Judges a target's objectives in a fault's window.

use super::between;
use super::convergence::EndpointRecovery;
use super::fault_on_target::FaultOnTarget;
use super::log::{FaultId, TargetId};
use super::places::PlaceWindow;
use super::result::{Convergence, Unconverged};
use super::window::FaultWindow;
use crate::model::{Limit, Objective};

/// The ruling on one objective, for one target in one fault's window.
#[derive(Debug, Clone)]
pub struct Ruling {
    pub target: TargetId,
    pub fault: FaultId,
    pub objective: Objective,
    pub limit: Limit,
    /// The ready endpoints wanted, if the objective is about them.
    pub wanted: Option<usize>,
    pub observed: Observation,
    /// The node of the probe that observed it, which was the worst.
    pub node: Option<String>,
    /// `None` if it could not be judged.
    pub met: Option<bool>,
    /// False if the fault did not put it to the test. It can still be missed, but is never met.
    pub tested: bool,
}

/// What was seen of an objective. Recoveries are timed from the fault's start.
#[derive(Debug, Clone, Copy)]
pub enum Observation {
    NotMeasured,
    Failures {
        failed: u64,
        sent: u64,
    },
    NoGap,
    LongestGap {
        seconds: f64,
        at_least: bool,
    },
    /// The share of the time in which an endpoint served.
    TimeServed {
        share: f64,
    },
    Availability {
        share: f64,
        failed: u64,
        sent: u64,
    },
    P99 {
        millis: f64,
    },
    NoSuccess,
    Restored {
        after_s: f64,
    },
    /// Restored, but only after an undo or someone else's uncordon.
    Assisted {
        after_s: f64,
        by_others: bool,
    },
    ScaledIn {
        after_s: f64,
    },
    NotRestored {
        waited_s: f64,
    },
    Superseded {
        waited_s: f64,
    },
    UndoneFirst,
    /// A partition healed after this long, before any replacement was due.
    HoldEndedFirst {
        held_s: f64,
    },
    WatchLost,
    RecordEnded,
}

impl Ruling {
    pub fn is_missed(&self) -> bool {
        self.met == Some(false)
    }

    /// Notes that the fault did not put the target to the test. A miss stands all the same.
    pub fn mark_untested(&mut self) {
        if !self.is_missed() {
            (self.met, self.tested) = (None, false);
        }
    }
}

/// The rulings on a target's requests.
pub(super) fn on_requests(on: FaultOnTarget, window: &FaultWindow) -> Vec<Ruling> {
    let wanted = on.target.info.objectives;
    let figures = &window.figures;
    let (failed, sent) = (figures.failed, figures.sent);
    let mut rulings = Vec::new();
    let mut rule = |objective, limit, observed, met, place: Option<&PlaceWindow>| {
        let (observed, met) = if sent == 0 { (Observation::NotMeasured, None) } else { (observed, met) };
        let (target, fault, node) = (on.target.id, on.id, place.map(|place| place.node.clone()));
        rulings.push(Ruling { target, fault, objective, limit, wanted: None, observed, node, met, tested: true });
    };
    let worst = |badness: fn(&PlaceWindow) -> f64| {
        let harmed = window.places.iter().filter(|place| place.sent > 0 && badness(place) > 0.0);
        harmed.max_by(|a, b| badness(a).total_cmp(&badness(b)))
    };
    if wanted.max_gap.is_none() && wanted.min_availability.is_none() {
        rule(Objective::NoFailedRequest, Limit::Fixed, Observation::Failures { failed, sent }, Some(failed == 0), None);
    }
    let at_least = window.gaps.iter().any(|gap| gap.at_least);
    // A lower bound can miss a limit, and cannot meet one.
    let judged = |is_within: bool| (!is_within || !at_least).then_some(is_within);
    if let Some(limit) = wanted.max_gap {
        let place = worst(PlaceWindow::longest_gap_s);
        let seconds = place.map_or(figures.longest_gap_s, PlaceWindow::longest_gap_s);
        let observed = if failed == 0 { Observation::NoGap } else { Observation::LongestGap { seconds, at_least } };
        rule(Objective::MaxGap, Limit::Time(limit), observed, judged(seconds <= limit.as_secs_f64() + 1e-9), place);
    }
    if let Some(limit) = wanted.min_availability {
        let place = worst(|place| 1.0 - place.availability());
        let share = place.map_or(figures.availability.unwrap_or_default(), PlaceWindow::availability);
        let (failed, sent) = place.map_or((failed, sent), |place| (place.failed, place.sent));
        let observed = match on.target.sends_requests() {
            true => Observation::Availability { share, failed, sent },
            false => Observation::TimeServed { share },
        };
        rule(Objective::MinAvailability, Limit::Share(limit), observed, judged(share >= limit - 1e-12), place);
    }
    if let Some(limit) = wanted.max_p99 {
        let place = worst(|place| place.latency_ms.map_or(f64::INFINITY, |latency| latency.p99));
        let (observed, met) = match place.map_or(figures.latency_ms, |place| place.latency_ms) {
            Some(latency) => (Observation::P99 { millis: latency.p99 }, Some(latency.p99 <= limit.as_secs_f64() * 1e3)),
            // Successes have no latency while the control URL is down.
            None if sent > failed && on.target.traffic.masked(on.fault.at, window.end) > 0 => {
                (Observation::NotMeasured, None)
            }
            None => (Observation::NoSuccess, Some(false)),
        };
        rule(Objective::MaxP99, Limit::Time(limit), observed, met, place);
    }
    rulings
}

/// The ruling on a target's endpoints; `None` if the fault did not affect them.
pub(super) fn on_endpoints<O, B>(
    on: FaultOnTarget,
    recovery: &EndpointRecovery,
    convergence: &Convergence<O, B>,
) -> Option<Ruling> {
    let limit = on.target.info.objectives.max_convergence;
    let in_time = |seconds: f64| limit.is_none_or(|limit| seconds <= limit.as_secs_f64());
    let waited_s = between(on.fault.at, recovery.until);
    let (observed, met) = match (convergence.restored_s, convergence.reason) {
        (_, Some(Unconverged::NotAffected)) => return None,
        _ if recovery.hold_ended_first => {
            let held_s = between(on.fault.at, on.undone_at().unwrap_or(recovery.until));
            (Observation::HoldEndedFirst { held_s }, (!in_time(held_s)).then_some(false))
        }
        (Some(after_s), _) if convergence.assisted => {
            let observed = Observation::Assisted { after_s, by_others: convergence.uncordoned.is_some() };
            (observed, Some(on.log.header.recovery.allow_assisted && in_time(after_s)))
        }
        (Some(after_s), _) if convergence.scaled_in => {
            (Observation::ScaledIn { after_s }, if in_time(after_s) { None } else { Some(false) })
        }
        (Some(after_s), _) => (Observation::Restored { after_s }, Some(in_time(after_s))),
        (None, Some(Unconverged::Undone)) => (Observation::UndoneFirst, None),
        (None, Some(Unconverged::WatchLost)) if recovery.watch_lost => (Observation::WatchLost, None),
        (None, Some(Unconverged::WatchLost)) => (Observation::RecordEnded, None),
        (None, Some(Unconverged::Superseded)) if in_time(waited_s) => (Observation::Superseded { waited_s }, None),
        (None, Some(Unconverged::Superseded)) => (Observation::Superseded { waited_s }, Some(false)),
        (None, Some(Unconverged::Never) | None) => (Observation::NotRestored { waited_s }, Some(false)),
    };
    let (objective, limit) = match limit {
        Some(limit) => (Objective::MaxConvergence, Limit::Time(limit)),
        None => (Objective::EndpointsRestored, Limit::Fixed),
    };
    Some(Ruling {
        target: on.target.id,
        fault: on.id,
        objective,
        limit,
        wanted: Some(convergence.wanted),
        observed,
        node: None,
        met,
        tested: met.is_some() || !recovery.hold_ended_first,
    })
}
