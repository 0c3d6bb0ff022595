//! Whether a drill must stop: an abort limit is crossed, none can be seen, or too many nodes are out.
//!
//! This is asked many times a second while records wait, so it reads only the recent past.

use std::collections::BTreeSet;
use std::time::Duration;

use super::live::horizon;
use super::log::cluster::NodeLog;
use super::log::{RunLog, TargetLog};
use super::traffic::Traffic;
use crate::journal::requests::Blindness;
use crate::model::{Change, Manner, StopCause, Time};
use crate::playbook::{Abort, ErrorRate};

/// How long a drill goes on without seeing what it does to a target.
pub const MOST_BLIND: Duration = Duration::from_secs(10);
/// A gap that ended longer ago than this has been judged hundreds of times already.
const RECENT: Duration = Duration::from_secs(60);

/// Why a target's requests stop a drill.
#[derive(Debug, Clone, Copy)]
pub enum Breach {
    Gap {
        limit: Duration,
    },
    /// `failing` is the share of the requests that failed.
    ErrorRate {
        failing: f64,
        limit: ErrorRate,
    },
    /// The same for a target that sends nothing, as the share of the time in which no endpoint served.
    Unserved {
        failing: f64,
        limit: ErrorRate,
    },
    /// Every slot went unmeasured for [`MOST_BLIND`], the last for this cause.
    Unmeasured(Blindness),
    /// Some requests were answered, but for [`MOST_BLIND`] the control URL kept hiding those that were not.
    Excused,
    /// The load has not said how its requests ended, for [`MOST_BLIND`] longer than they can take.
    Unreported,
}

impl Breach {
    pub fn cause(self) -> StopCause {
        match self {
            Self::Gap { .. } => StopCause::Gap,
            Self::ErrorRate { .. } | Self::Unserved { .. } => StopCause::ErrorRate,
            Self::Unmeasured(_) | Self::Excused | Self::Unreported => StopCause::Blind,
        }
    }
}

/// The first target, by name, whose requests since `since` stop the drill. `now` is the time on the run's clock, which
/// goes on when nothing is recorded.
pub fn breach<'a>(log: &'a RunLog, abort: &Abort, since: Time, now: Time) -> Option<(&'a str, Breach)> {
    log.targets.iter().find_map(|target| {
        let breach = (abort.gap.and_then(|limit| long_gap(log, target, limit, since)))
            .or_else(|| error_rate(log, target, abort.error_rate?))
            .or_else(|| blindness(log, target, since, now))?;
        Some((target.info.name.as_str(), breach))
    })
}

fn long_gap(log: &RunLog, target: &TargetLog, limit: Duration, since: Time) -> Option<Breach> {
    let horizon = horizon(log, target);
    let known_s = if log.control.is_some() { horizon.seconds() } else { f64::INFINITY };
    let has_long_gap = |traffic: &Traffic| {
        traffic.gaps_since(horizon - RECENT).iter().any(|gap| {
            let end_s = (gap.start_s + gap.duration_s).min(known_s);
            end_s > since.max(horizon - RECENT).seconds() && end_s - gap.start_s > limit.as_secs_f64()
        })
    };
    // The target's own series waits for every place's requests in flight.
    let is_present = |place: usize| log.absences(target, place).last().is_none_or(|(_, to)| *to < horizon - RECENT);
    let mut places = target.places.iter().enumerate();
    let too_long = has_long_gap(&target.traffic) || places.any(|(place, it)| has_long_gap(it) && is_present(place));
    too_long.then_some(Breach::Gap { limit })
}

fn error_rate(log: &RunLog, target: &TargetLog, limit: ErrorRate) -> Option<Breach> {
    let horizon = horizon(log, target);
    let failing = 1.0 - target.traffic.tally(horizon - limit.over, horizon).availability()?;
    let breach = if target.sends_requests() {
        Breach::ErrorRate { failing, limit }
    } else {
        Breach::Unserved { failing, limit }
    };
    (failing > limit.above + 1e-12).then_some(breach)
}

fn blindness(log: &RunLog, target: &TargetLog, since: Time, now: Time) -> Option<Breach> {
    let horizon = horizon(log, target);
    let reported = log.control.iter().map(Traffic::reported_until).fold(target.traffic.reported_until(), Time::min);
    // A request in flight is not blind yet, and a pause of the load can extend its timeout by half.
    let in_flight = target.timeout().saturating_mul(2);
    if now >= reported.max(since) + MOST_BLIND || now >= horizon.max(since) + in_flight + MOST_BLIND {
        Some(Breach::Unreported)
    } else if let Some(cause) = target.traffic.blind_for(MOST_BLIND, since, horizon) {
        Some(Breach::Unmeasured(cause))
    } else if horizon >= since + MOST_BLIND && target.traffic.is_excused_throughout(horizon - MOST_BLIND, horizon) {
        Some(Breach::Excused)
    } else {
        None
    }
}

/// Nodes that were lost though no step asked for it, and that bring those that are out over the limit.
#[derive(Debug, Clone)]
pub struct NodesLost {
    pub lost: Vec<String>,
    /// With the run's own, and those that were out already.
    pub out: usize,
    /// The nodes that the run has killed, and that go on sending heartbeats.
    pub still_up: Vec<String>,
}

/// The nodes whose loss stops the drill, if any. `safety.max_nodes` counts as it does before each fault.
pub fn nodes_lost(log: &RunLog, max_nodes: usize) -> Option<NodesLost> {
    let outside = &log.outside;
    if outside.lost.is_empty() {
        return None;
    }
    let states = log.cluster.nodes.values().filter_map(|node| node.state.as_ref());
    let unavailable = states.filter(|node| (node.cordoned || !node.ready) && !outside.in_transit.contains(&node.name));
    let mut out: BTreeSet<_> = unavailable.map(|node| &node.name).chain(&outside.lost).collect();
    for change in log.runner.changes.values().filter(|logged| !logged.undone) {
        if let Some(
            Change::Cordon { node, .. }
            | Change::Kill { node, .. }
            | Change::Isolate { node, .. }
            | Change::DeleteNode { node },
        ) = &change.change
        {
            out.insert(node);
        }
    }
    let lost = outside.lost.iter().cloned().collect();
    (out.len() > max_nodes).then(|| NodesLost { lost, out: out.len(), still_up: still_up(log) })
}

fn still_up(log: &RunLog) -> Vec<String> {
    let kill = log.runner.faults.last().filter(|fault| fault.start.manner() == Manner::Abrupt);
    let Some((kill, applied)) = kill.and_then(|kill| Some((kill, kill.applied?))) else { return Vec::new() };
    let is_up = |node: &NodeLog| {
        let is_recent = |heard: Time| heard > applied && log.now - heard < node.heartbeat_interval * 3 / 2;
        node.not_ready.last() < Some(&kill.at) && node.heartbeats.last().is_some_and(|&(heard, _)| is_recent(heard))
    };
    kill.start.nodes.iter().filter(|name| log.cluster.nodes.get(*name).is_some_and(is_up)).cloned().collect()
}
