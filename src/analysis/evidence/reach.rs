//! The second condition: the requests could have seen the harm. They reach the affected pods, often enough.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::sampling::{self, UNKNOWN_SHARE, chance_of_missing};
use super::{Found, Measured, bite, listed, unless};
use crate::analysis::between;
use crate::analysis::doubts::DoubtKind;
use crate::analysis::fault_on_target::FaultOnTarget;
use crate::analysis::log::endpoints::{ROUTING_LAG, WATCH_LAG};
use crate::analysis::places;
use crate::analysis::understated;
use crate::journal::Route;
use crate::model::{Confinement, Entrance, Manner, RequestPath, RoutingSetting, Sampling, ServiceLoss, Time, Vantage};

/// What is less likely than this did not happen by chance.
pub const NO_CHANCE: f64 = 1e-4;
/// A shorter time with no endpoint may lie in the watch alone, since slices change one write at a time.
pub(super) const BLIP: Duration = Duration::from_millis(100);

/// What shows that a target's requests come to the pods that a fault takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reach {
    /// Those pods answered, by the target's `backend_header`.
    PodsAnswered,
    /// Each request is routed afresh among all the Service's endpoints.
    RoutedAfresh,
    /// There are enough kept-alive connections for some to lead to those pods.
    PoolCovers,
    /// The playbook's word: the URL leads to them by a way that the cluster's objects do not show.
    Declared,
    /// Those pods are of another workload on its path.
    ThroughHop,
    /// Each client has a connection to every pod.
    RoundRobin,
    /// Nothing is sent, and the pods' own endpoints are the measure.
    Endpoints,
}

/// The evidence that a target's requests could have seen what a fault did.
pub fn of(measured: Measured) -> Found<Reach> {
    let Measured { on, window, .. } = measured;
    let info = &on.target.info;
    if info.probe.route == Route::ApiProxy {
        return Err(vec![DoubtKind::ViaApiProxy]);
    }
    if !on.target.sends_requests() {
        return listed::of(measured).map(|()| Reach::Endpoints);
    }
    let answered = pods_answered(on);
    let death = death(measured);
    let mut doubts = Vec::new();
    match (served_by_nothing(on, death), &info.path.entrance) {
        (Some(doubt), _) => doubts.push(doubt),
        (None, Entrance::Other(service)) if on.before().is_some() && answered != Some(true) => {
            doubts.push(DoubtKind::OtherService { service: service.clone() });
        }
        (None, _) => {}
    }
    if info.probe.only_connects && info.path.entrance != Entrance::Own {
        doubts.push(DoubtKind::OnlyConnects);
    }
    if measured.said_unready {
        doubts.push(DoubtKind::SaidUnready);
    }
    if let Some(gap) = window.gaps.iter().find(|gap| gap.at_least) {
        let is_by_hold = on.fault.start.is_partition && !understated::is_pinned(on, gap);
        doubts.push(if is_by_hold { DoubtKind::HoldEndedGap } else { DoubtKind::StillPinned });
    }
    let held = on.log.healed_at(on.id).map(|undone| undone - on.fault.at);
    if window.gaps.is_empty() && held.is_some_and(|held| held < on.target.timeout() * 2) {
        doubts.push(DoubtKind::HoldWithinTimeout);
    }
    let vantage = if on.target.places.is_empty() || info.path.confinements.is_empty() {
        Vantage::default()
    } else {
        places::vantage(on, window.end, answered == Some(true))
    };
    let confined = confining(&info.path, on.manner(), |service| loss_of(on, service), &vantage);
    doubts.extend(confined.into_iter().cloned().map(DoubtKind::Confined));
    if answered == Some(false) && doubts.is_empty() {
        doubts.push(DoubtKind::PodsNeverAnswered);
    }
    let pool = match info.probe.sampling {
        // An ingress routes each request afresh, whichever connection brought it.
        Some(Sampling::Connections(pool)) if !matches!(info.path.entrance, Entrance::Front(_)) => Some(pool),
        Some(Sampling::Connections(_) | Sampling::EachRequest) | None => None,
    };
    if let Some(pool) = pool.filter(|_| answered != Some(true)) {
        let opened = on.target.traffic.tally(Time::ZERO, on.fault.at).sent() as usize;
        let share = pooled_share(on);
        // A round robin misses only the pods that came after it had looked the name up.
        let share = if info.path.reaches_every_pod && share > 0.0 { 1.0 } else { share };
        doubts.extend(sampling::pool_too_small(pool.min(opened), share));
    }
    doubts.extend(pool.and(scattered_pin(measured)));
    let too_slow = sampling::slots_too_far_apart(info.pace.rate, info.probe.places, &info.objectives);
    if window.figures.sent > 0 {
        doubts.extend(too_slow.or_else(|| unsampled_outage(measured)).or_else(|| unsampled_death(measured, death?)));
    }
    unless(doubts)?;
    Ok(match (answered, &info.path.entrance, pool) {
        (Some(true), _, _) => Reach::PodsAnswered,
        (_, Entrance::Front(_) | Entrance::Unknown, _) if info.probe.route == Route::Url => Reach::Declared,
        (_, _, Some(_)) if info.path.reaches_every_pod => Reach::RoundRobin,
        (_, _, Some(_)) => Reach::PoolCovers,
        (_, _, None) => Reach::RoutedAfresh,
    })
}

/// The settings on a path that could keep its client from the pods that a fault takes. A client cannot miss a fault that
/// takes none of a Service or all of it, and nor can probes that stand wherever the setting keeps clients apart.
pub fn confining<'a>(
    path: &'a RequestPath,
    manner: Manner,
    loss_of: impl Fn(&str) -> Option<ServiceLoss>,
    vantage: &Vantage,
) -> Vec<&'a Confinement> {
    let matters = |confinement: &&Confinement| match manner {
        Manner::Graceful | Manner::Abrupt | Manner::Collected => {
            loss_of(&confinement.service).is_some_and(|loss| 0 < loss.taken && loss.taken < loss.ready)
        }
        Manner::Rolling | Manner::Scaled => !matches!(path.entrance, Entrance::Front(_)),
        Manner::Cordoned => false,
    };
    let is_covered = |confinement: &Confinement| match &confinement.by {
        RoutingSetting::TrafficDistribution(value) if value == "PreferSameNode" => {
            vantage.covers_zones() && vantage.covers_emptied_nodes()
        }
        RoutingSetting::TrafficDistribution(_) | RoutingSetting::TopologyHints => vantage.covers_zones(),
        RoutingSetting::InternalTrafficPolicy => vantage.covers_emptied_nodes(),
        // Each probe is one client, as each kept connection is. Behind a proxy, that is the client.
        RoutingSetting::SessionAffinity if path.entrance == Entrance::Own && !vantage.probes.is_empty() => {
            let share = loss_of(&confinement.service).map_or(0.0, |loss| loss.taken as f64 / loss.ready.max(1) as f64);
            vantage.were_answered || sampling::pool_too_small(vantage.probes.len(), share).is_none()
        }
        RoutingSetting::SessionAffinity
        | RoutingSetting::ExternalTrafficPolicy
        | RoutingSetting::Headless
        | RoutingSetting::PodAddress => false,
    };
    path.confinements.iter().filter(matters).filter(|confinement| !is_covered(confinement)).collect()
}

/// What a fault takes of a Service, from its endpoints if those are watched.
fn loss_of(on: FaultOnTarget, service: &str) -> Option<ServiceLoss> {
    match on.before().filter(|_| on.target.info.service.as_deref() == Some(service)) {
        Some(before) => Some(ServiceLoss { taken: before.hit.len(), ready: before.ready, ..ServiceLoss::default() }),
        None => on.loss_of(service).cloned(),
    }
}

/// Whether the pods that a fault is aimed at had been answering. `None` unless the answers name pods, and tell.
fn pods_answered(on: FaultOnTarget) -> Option<bool> {
    let before = on.before().filter(|before| !before.hit.is_empty())?;
    let last_change = on.target.endpoints.flips_in(Time::ZERO, on.fault.at).last().map(|flip| flip.at);
    let served = on.target.traffic.backends(last_change.unwrap_or(Time::ZERO), on.fault.at);
    let named: Vec<_> = served.iter().filter_map(|(name, count)| Some((before.id_of(name)?, *count))).collect();
    if named.iter().any(|(id, _)| on.hits(id)) {
        return Some(true);
    }
    let settled = on.target.traffic.backends(last_change.map_or(Time::ZERO, |at| at + ROUTING_LAG), on.fault.at);
    let sample = settled.iter().filter(|(name, _)| before.id_of(name).is_some()).map(|(_, count)| count).sum();
    let share = before.hit.len() as f64 / before.ready as f64;
    (sample > 0 && chance_of_missing(share, sample) < NO_CHANCE).then_some(false)
}

/// The share of the pods that a pool leads to that the fault takes. Connections stay with the pods that were there first.
fn pooled_share(on: FaultOnTarget) -> f64 {
    let Some(before) = on.before().filter(|_| on.manner() != Manner::Cordoned) else {
        let Entrance::Other(service) = &on.target.info.path.entrance else { return UNKNOWN_SHARE };
        return on.loss_of(service).map_or(UNKNOWN_SHARE, |loss| loss.taken as f64 / loss.ready.max(1) as f64);
    };
    let taken =
        if on.manner().is_aimed() { before.hit.iter().map(String::as_str).collect() } else { bite::withdrawn(on) };
    let earlier = on.target.endpoints.flips_in(Time::ZERO, on.fault.at).iter();
    let younger: BTreeSet<_> = earlier.filter(|flip| flip.ready).map(|flip| flip.id.as_str()).collect();
    match before.ids().filter(|id| taken.contains(id.as_str())).count() {
        all if all == before.ready => 1.0,
        // A fault that takes no pod leaves a pool nothing to miss but the new ones, which it never comes to.
        0 if on.manner().is_aimed() => UNKNOWN_SHARE,
        _ => taken.difference(&younger).count() as f64 / before.ready as f64,
    }
}

/// The doubt about a client that stays with a dead pod, and has its turn too seldom for its failures to make one gap.
fn scattered_pin(Measured { on, window, .. }: Measured) -> Option<DoubtKind> {
    let info = &on.target.info;
    let turn_s = info.slots_in_a_turn(on.before().map_or(1, |before| before.ready))? as f64 / info.pace.rate;
    let is_scattered = window.gaps.len() > 1 && turn_s >= info.pace.gap_merge.as_secs_f64();
    (is_scattered && on.manner() == Manner::Abrupt && info.objectives.max_gap.is_some())
        .then_some(DoubtKind::TurnsTooFarApart { turn_s })
}

/// The doubt about requests that succeeded while nothing behind the Service could have served them.
fn served_by_nothing(on: FaultOnTarget, death: Option<Death>) -> Option<DoubtKind> {
    let traffic = &on.target.traffic;
    let unserved = on.target.endpoints.unserved_in(on.fault.at, on.span_end()).find(|&(since, until)| {
        // Routing that lags can still reach a pod, but not one that has stopped.
        let old_pods = on.target_pods().filter(|pod| pod.ready.is_some_and(|ready| ready <= since));
        let stopped = old_pods.map(|pod| pod.ended.unwrap_or(Time::MAX)).max().unwrap_or(Time::MAX);
        traffic.tally(stopped.clamp(since, since + ROUTING_LAG), until - WATCH_LAG).ok > 0
    });
    let all_dead = death.filter(|death| death.share >= 1.0).map(|death| (death.since, death.until));
    let unnoticed = all_dead.filter(|&(since, until)| {
        let tally = traffic.tally(since, until);
        tally.ok > 0 && tally.failed == 0
    });
    let (since, until) = unserved.or(unnoticed)?;
    Some(DoubtKind::ServedByNothing { seconds: between(since, until) })
}

/// The doubt about a time with no endpoint that would miss an objective, had it been measured to the moment.
fn unsampled_outage(measured: Measured) -> Option<DoubtKind> {
    let Measured { on, window, .. } = measured;
    let (info, figures) = (&on.target.info, &window.figures);
    let mut stretches = on.target.endpoints.unserved_in(on.fault.at, on.span_end());
    let (since, until) = stretches.find(|&(since, until)| {
        let is_unsampled = on.target.traffic.tally(since, until).sent() == 0;
        // A gap can have begun up to a slot before its first failed request.
        let most_gap_s = between(since, until).min(figures.longest_gap_s + info.pace.rate.recip());
        until - since > BLIP && would_miss(measured, most_gap_s, f64::from(u8::from(is_unsampled)))
    })?;
    Some(DoubtKind::HarmUnsampled { seconds: between(since, until) })
}

/// The doubt about dead pods that too few requests came to for their gap to be seen whole.
fn unsampled_death(measured: Measured, Death { since, until, share }: Death) -> Option<DoubtKind> {
    let Measured { on, .. } = measured;
    let (traffic, seconds) = (&on.target.traffic, between(since, until));
    let tally = traffic.tally(since, until);
    // A kept-alive connection leaves a dead pod at its first timeout, so one request on each shows all its harm.
    if let Some(Sampling::Connections(pool)) = on.target.info.probe.sampling
        && !on.target.info.path.reaches_every_pod
        && (tally.failed > 0 || tally.sent() >= pool as u64)
    {
        return None;
    }
    // So many successes in a row show that something hid the dead pods, or that they were not yet dead.
    let calm = chance_of_missing(share, traffic.longest_success_run(since, until)) * (tally.failed + 1) as f64;
    let unseen_failures = seconds * on.target.info.pace.rate * share - tally.failed as f64;
    // A death would have outlasted the hold, so its length bounds nothing. With a gap, that is doubted already.
    let is_unbounded = on.log.healed_at(on.id) == Some(until) && tally.failed == 0;
    (calm >= NO_CHANCE && (is_unbounded || would_miss(measured, seconds, unseen_failures)))
        .then_some(DoubtKind::HarmUnsampled { seconds })
}

/// Whether an objective would be missed by a gap of this length, or by this many more failures.
pub(super) fn would_miss(Measured { on, window, .. }: Measured, gap_s: f64, more_failures: f64) -> bool {
    let (objectives, figures) = (on.target.info.objectives, &window.figures);
    let max_gap = objectives.max_gap.filter(|limit| !limit.is_zero());
    let allows_none = max_gap.is_none() && (objectives.max_gap.is_some() || objectives.min_availability.is_none());
    let availability = 1.0 - (figures.failed as f64 + more_failures.max(0.0)) / figures.sent as f64;
    (allows_none && more_failures > 0.0)
        || max_gap.is_some_and(|limit| gap_s > limit.as_secs_f64() + 1e-9)
        || objectives.min_availability.is_some_and(|limit| availability < limit - 1e-12)
}

/// The time in which a dead node's pods were still listed as ready, and their share of the endpoints.
#[derive(Clone, Copy)]
struct Death {
    since: Time,
    until: Time,
    share: f64,
}

fn death(Measured { on, recovery, .. }: Measured) -> Option<Death> {
    let before = on.before().filter(|before| on.manner() == Manner::Abrupt && !before.hit.is_empty())?;
    bite::of(on.log, on.id).ok()?;
    let until = [recovery?.withdrawn, on.undone_at()].into_iter().flatten().fold(on.span_end(), Time::min);
    // A command can return long before its machine stops.
    let nodes = on.fault.start.nodes.iter().filter_map(|name| on.log.cluster.nodes.get(name));
    let heartbeats = nodes.flat_map(|node| &node.heartbeats).map(|&(heard, _)| heard).filter(|&heard| heard < until);
    let since = heartbeats.fold(on.fault.applied?, Time::max);
    (until - since > WATCH_LAG).then(|| Death { since, until, share: before.hit.len() as f64 / before.ready as f64 })
}
