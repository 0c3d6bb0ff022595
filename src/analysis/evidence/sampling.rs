//! How many requests and connections it takes to see harm. A plan asks this as a run does.

use std::time::Duration;

use crate::analysis::doubts::DoubtKind;
use crate::model::Objectives;

/// The longest time between requests for an objective that counts failures.
const LONGEST_SLOT: Duration = Duration::from_secs(1);
/// The chance that a pool may have of touching none of a fault's pods.
const POOL_MISSES: f64 = 0.01;
/// The share of its endpoints that a fault is taken to hit where they cannot be counted.
pub const UNKNOWN_SHARE: f64 = 0.5;

/// The doubt about a rate at which a missed objective could fall between two requests of any one place.
pub fn slots_too_far_apart(rate: f64, places: usize, objectives: &Objectives) -> Option<DoubtKind> {
    // A `max_gap` of zero asks that no request fail.
    let needed = match objectives.max_gap.filter(|limit| !limit.is_zero()) {
        Some(limit) if objectives.min_availability.is_none() => limit,
        Some(limit) => limit.min(LONGEST_SLOT),
        None => LONGEST_SLOT,
    };
    let (slot_s, needed_s) = (places.max(1) as f64 / rate, needed.as_secs_f64());
    (slot_s > needed_s + 1e-9).then_some(DoubtKind::SlotsTooFarApart { slot_s, needed_s, places })
}

/// The doubt about a pool that could miss all the pods that a fault takes, which are `share` of those it can reach.
pub fn pool_too_small(connections: usize, share: f64) -> Option<DoubtKind> {
    let needed = (share > 0.0).then(|| (POOL_MISSES.ln() / (1.0 - share.min(1.0)).ln()).ceil().max(1.0) as usize);
    needed.is_none_or(|needed| connections < needed).then_some(DoubtKind::PoolTooSmall { connections, needed })
}

/// The chance that this many requests in a row, each routed afresh, all miss a share of the endpoints.
pub fn chance_of_missing(share: f64, requests: u64) -> f64 {
    (1.0 - share).powf(requests as f64)
}
