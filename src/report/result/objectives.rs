//! An objective's limit and what was observed, in words and as numbers.

use crate::analysis::conclusion::Conclusion;
use crate::analysis::impact::objective::BystanderRuling;
use crate::analysis::objectives::{Observation, Ruling};
use crate::analysis::result::ObjectiveResult;
use crate::model::{Limit, Objective};
use crate::report::words::share;
use crate::text::{self, percent};

/// What stands for the target of `objectives.bystanders`.
const BYSTANDERS: &str = "bystanders";

/// In the order of the faults, with each fault's bystanders and alerts after its targets.
pub fn all(conclusion: &Conclusion) -> Vec<ObjectiveResult> {
    let mut all: Vec<_> = conclusion.rulings.iter().map(|ruling| result(conclusion, ruling)).collect();
    let by_fault = conclusion.bystander_rulings.chunk_by(|a, b| a.fault == b.fault);
    all.extend(by_fault.filter_map(|rulings| of_bystanders(conclusion, rulings)));
    all.extend(super::alerts::objectives(conclusion));
    all.sort_by_key(|objective| objective.fault);
    all
}

/// One result for all of a fault's bystanders, which names the worst.
fn of_bystanders(conclusion: &Conclusion, rulings: &[BystanderRuling]) -> Option<ObjectiveResult> {
    let worst = rulings.iter().find(|ruling| ruling.met == Some(false)).or(rulings.first())?;
    let told = |ruling: &BystanderRuling| match (&ruling.object, ruling.met) {
        (None, Some(_)) => "none was down".to_owned(),
        (None, None) => "not seen: their pods were not watched".to_owned(),
        (Some(object), _) if ruling.is_gone_for_good => format!("{object} is gone for good"),
        (Some(object), _) => format!("{object} was down for {}", beside(ruling.down_s, Limit::Time(ruling.limit))),
    };
    Some(ObjectiveResult {
        target: BYSTANDERS.to_owned(),
        step: conclusion.faults[worst.fault.0].step,
        fault: worst.fault.0,
        objective: Objective::MaxDown,
        limit: format!("at most {}", text::seconds(worst.limit.as_secs_f64())),
        observed: text::some_of(rulings.iter().filter(|ruling| ruling.met == worst.met).map(told), 3),
        limit_value: Some(worst.limit.as_secs_f64()),
        observed_value: (worst.met.is_some() && !worst.is_gone_for_good).then_some(worst.down_s),
        met: worst.met,
        tested: true,
    })
}

fn result(conclusion: &Conclusion, ruling: &Ruling) -> ObjectiveResult {
    ObjectiveResult {
        target: conclusion.header.targets[ruling.target.0].name.clone(),
        step: conclusion.faults[ruling.fault.0].step,
        fault: ruling.fault.0,
        objective: ruling.objective,
        limit: limit(ruling),
        observed: observed(ruling) + &ruling.node.as_ref().map(|node| format!(", from {node}")).unwrap_or_default(),
        limit_value: limit_value(ruling),
        observed_value: observed_value(ruling.observed),
        met: ruling.met,
        tested: ruling.tested,
    }
}

fn limit(ruling: &Ruling) -> String {
    match (ruling.limit, ruling.wanted) {
        (Limit::Fixed, None) => "none fails".into(),
        (Limit::Fixed, Some(wanted)) => format!("{wanted} ready again"),
        (Limit::Time(time), None) => format!("at most {}", text::seconds(time.as_secs_f64())),
        (Limit::Time(time), Some(wanted)) => {
            format!("{wanted} ready again within {}", text::seconds(time.as_secs_f64()))
        }
        (Limit::Share(share), _) => format!("at least {}", percent(share)),
    }
}

fn observed(ruling: &Ruling) -> String {
    let time = |seconds| beside(seconds, ruling.limit);
    match ruling.observed {
        Observation::NotMeasured => "not measured".into(),
        Observation::Failures { failed, sent } => format!("{} failed", share(failed, sent)),
        Observation::NoGap => "no gap".into(),
        Observation::LongestGap { seconds, at_least: false } => time(seconds),
        Observation::LongestGap { seconds, at_least: true } => format!("at least {}", time(seconds)),
        Observation::TimeServed { share } => format!("{} of the time", percent(share)),
        Observation::Availability { share: available, failed, sent } => {
            format!("{} ({} failed)", percent(available), share(failed, sent))
        }
        Observation::P99 { millis } => format!("{millis:.1} ms"),
        Observation::NoSuccess => "no request succeeded".into(),
        Observation::Restored { after_s } => time(after_s),
        Observation::Assisted { after_s, by_others: false } => format!("{}, only after the undo", time(after_s)),
        Observation::Assisted { after_s, by_others: true } => {
            format!("{}, only after someone else's uncordon", time(after_s))
        }
        Observation::ScaledIn { after_s } => format!("scaled in to that number after {}", time(after_s)),
        Observation::NotRestored { waited_s } => format!("not restored after {}", text::seconds(waited_s)),
        Observation::Superseded { waited_s } => format!("not yet when the next fault came, after {}", time(waited_s)),
        Observation::UndoneFirst => "the fault was undone first".into(),
        Observation::HoldEndedFirst { held_s } => {
            format!("the hold ended after {}, before any replacement was due", time(held_s))
        }
        Observation::WatchLost => "not seen: the watch was lost".into(),
        Observation::RecordEnded => "not seen: the record ends first".into(),
    }
}

/// A time, with more digits where rounding would make it read the same as its limit.
fn beside(seconds: f64, limit: Limit) -> String {
    let rounded = text::seconds(seconds);
    match limit {
        Limit::Time(limit) if rounded == text::seconds(limit.as_secs_f64()) => format!("{seconds:.3} s"),
        _ => rounded,
    }
}

fn limit_value(ruling: &Ruling) -> Option<f64> {
    match ruling.limit {
        Limit::Fixed => (ruling.objective == Objective::NoFailedRequest).then_some(0.0),
        Limit::Time(time) => Some(time.as_secs_f64()),
        Limit::Share(share) => Some(share),
    }
}

fn observed_value(observed: Observation) -> Option<f64> {
    match observed {
        Observation::Failures { failed, .. } => Some(failed as f64),
        Observation::NoGap => Some(0.0),
        Observation::LongestGap { seconds, .. } => Some(seconds),
        Observation::Availability { share, .. } | Observation::TimeServed { share } => Some(share),
        Observation::P99 { millis } => Some((millis * 1e3).round() / 1e6),
        Observation::Restored { after_s } | Observation::Assisted { after_s, .. } => Some(after_s),
        Observation::NotMeasured
        | Observation::NoSuccess
        | Observation::NotRestored { .. }
        | Observation::Superseded { .. }
        | Observation::ScaledIn { .. }
        | Observation::HoldEndedFirst { .. }
        | Observation::UndoneFirst
        | Observation::WatchLost
        | Observation::RecordEnded => None,
    }
}
