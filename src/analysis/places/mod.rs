//! What each probe saw of a target. Everything here is empty for a run with no probes.

pub mod routing;

use self::routing::NodeRouting;
use super::fault_on_target::FaultOnTarget;
use super::log::probes::ProbeLog;
use super::log::{FaultId, RunLog, TargetLog};
use super::result::{Gap, Latency};
use super::traffic::{BlindStretch, Tally, Traffic};
use super::window::edges;
use crate::journal::requests::Blindness;
use crate::model::{Manner, Time, Vantage};

/// One probe's figures of one target.
#[derive(Debug)]
pub struct ProbeConclusion {
    pub probe: ProbeLog,
    pub tally: Tally,
    pub gaps: Vec<Gap>,
    pub blind: Vec<BlindStretch>,
    pub routing: Vec<(FaultId, NodeRouting)>,
}

/// One place's requests in one fault's window.
pub struct PlaceWindow {
    pub node: String,
    pub sent: u64,
    pub failed: u64,
    pub gaps: Vec<Gap>,
    pub latency_ms: Option<Latency>,
}

impl PlaceWindow {
    pub fn longest_gap_s(&self) -> f64 {
        self.gaps.iter().map(|gap| gap.duration_s).fold(0.0, f64::max)
    }

    pub fn availability(&self) -> f64 {
        (self.sent - self.failed) as f64 / self.sent.max(1) as f64
    }
}

fn overlap(one: &Gap, other: &Gap) -> bool {
    let ((from, to), (other_from, other_to)) = (edges(one), edges(other));
    from < other_to && other_from < to
}

/// Each place's part of a window that ends at `end`, and has these of the target's gaps as far as they lie in `counted`.
pub(super) fn windows(on: FaultOnTarget, end: Time, gaps: &[&Gap], counted: (Time, Time)) -> Vec<PlaceWindow> {
    let window = |(index, traffic): (usize, &Traffic)| {
        let (mut failed, mut later_ok, mut reached) = (0, 0, counted.0);
        for gap in gaps {
            let (from, to) = (edges(gap).0.max(reached), edges(gap).1.min(counted.1));
            failed += traffic.tally(from, to).failed;
            later_ok += if on.log.is_watch() { 0 } else { traffic.tally(from.max(end), to).ok };
            reached = reached.max(to);
        }
        let mut own = if failed > 0 { traffic.gaps() } else { Vec::new() };
        own.retain(|own| gaps.iter().any(|gap| overlap(own, gap)));
        own.retain(|own| traffic.last_failure_in(edges(own).0.max(counted.0), edges(own).1.min(counted.1)).is_some());
        PlaceWindow {
            node: on.log.places[index].probe_at(on.fault.at).place.node.clone(),
            sent: traffic.tally(on.fault.at, end).ok + later_ok + failed,
            failed,
            gaps: own,
            latency_ms: traffic.latency(on.fault.at, end),
        }
    };
    on.target.places.iter().enumerate().map(window).collect()
}

/// Notes on one of a target's gaps where requests failed in it, and where all succeeded.
pub(super) fn locate(log: &RunLog, target: &TargetLog, gap: &mut Gap) {
    let (from, to) = edges(gap);
    for (traffic, place) in target.places.iter().zip(&log.places) {
        let tally = traffic.tally(from, to);
        match traffic.first_failure_from(from).filter(|_| tally.failed > 0) {
            Some(failed_at) => gap.nodes.push(place.probe_at(failed_at).place.node.clone()),
            // One that was away for most of the gap, as on the node that was lost, was not spared it.
            None if tally.ok > tally.unmeasured => gap.spared_nodes.push(place.probe_at(to).place.node.clone()),
            None => {}
        }
    }
}

/// The stretches of a range in which a place was blind, though its node was up.
pub(super) fn blind(traffic: &Traffic, from: Time, to: Time) -> Vec<BlindStretch> {
    let mut stretches = traffic.blind(from, to);
    stretches.retain(|stretch| stretch.cause != Blindness::ProbeDown);
    stretches
}

/// What the probes could see of a fault whose window ends at `end`.
pub(super) fn vantage<'a>(on: FaultOnTarget<'a>, end: Time, were_answered: bool) -> Vantage<'a> {
    let (log, began) = (on.log, on.fault.at);
    let is_there = |index: &usize| {
        let mut absences = log.absences(on.target, *index).into_iter();
        !absences.any(|(from, to)| from < end && began < to)
    };
    let is_killed = |name: &String| {
        matches!(on.manner(), Manner::Abrupt | Manner::Collected) && on.fault.start.nodes.contains(name)
    };
    let nodes = log
        .cluster
        .nodes
        .iter()
        .filter(|(name, node)| !is_killed(name) && node.up.iter().any(|&(from, to)| from <= began && began < to));
    let hosts = on.hit_pods().filter_map(|pod| pod.state.node.as_ref()).chain(&on.fault.start.nodes);
    Vantage {
        probes: (0..on.target.places.len()).filter(is_there).map(|it| &log.places[it].probe_at(began).place).collect(),
        zones: nodes.filter_map(|(_, node)| node.zone.as_deref()).collect(),
        emptied: on.manner().is_aimed().then(|| hosts.filter(|name| !is_killed(name)).map(String::as_str).collect()),
        were_answered,
    }
}

/// Each probe's figures. `gaps` are the target's, with their faults.
pub(super) fn conclusions(
    log: &RunLog,
    target: &TargetLog,
    gaps: &[Gap],
    routing: &[(FaultId, NodeRouting)],
) -> Vec<ProbeConclusion> {
    let mut all = Vec::new();
    for (traffic, place) in target.places.iter().zip(&log.places) {
        for probe in &place.probes {
            let (from, to) = probe.span;
            let mut own = traffic.gaps();
            own.retain(|gap| (from..to).contains(&Time::from_seconds(gap.start_s)));
            for own in &mut own {
                let Some(whole) = gaps.iter().find(|gap| overlap(own, gap)) else { continue };
                (own.step, own.fault, own.at_least) = (whole.step, whole.fault, whole.at_least);
            }
            all.push(ProbeConclusion {
                probe: probe.clone(),
                tally: traffic.tally(from, to),
                gaps: own,
                blind: traffic.longest_blind(from, to),
                routing: routing.iter().filter(|(_, it)| it.node == probe.place.node).cloned().collect(),
            });
        }
    }
    all
}
