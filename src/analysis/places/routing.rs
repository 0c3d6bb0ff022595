//! When each node last sent a request to a pod that a fault had withdrawn, and whether that was late.
//!
//! An answer that names the pod proves it. A failure shows it only where any pod could have got the request, and the
//! other nodes' requests were succeeding.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::analysis::convergence::EndpointRecovery;
use crate::analysis::fault_on_target::FaultOnTarget;
use crate::analysis::log::endpoints::ROUTING_LAG;
use crate::analysis::result::{KnownBy, Promptness};
use crate::analysis::traffic::Traffic;
use crate::journal::Route;
use crate::model::{Connections, Manner, Time};

/// Fewer failures than this say nothing of a node.
const FEWEST_FAILURES: u64 = 3;
/// What is less likely than this did not happen by chance.
const NO_CHANCE: f64 = 1e-3;
/// A node that still routes to the withdrawn pods does so within this many turns round all the pods, but for chance.
const FEW_TURNS: f64 = 7.0;

/// How one node followed one fault's withdrawal of a target's endpoints.
#[derive(Debug, Clone)]
pub struct NodeRouting {
    pub node: String,
    pub withdrawn: Time,
    /// From when on its requests to those pods count as late.
    pub due: Time,
    pub last_request: Time,
    /// How far off that may be, by the probe's clock and by how finely answers are kept.
    pub error: Duration,
    pub known_by: KnownBy,
    pub promptness: Promptness,
    /// Of its requests from `due` on.
    pub failed: u64,
}

/// What one place's requests show between a fault's start and `until`.
struct Trace<'a> {
    index: usize,
    traffic: &'a Traffic,
    last_answer: Option<(Time, Time)>,
    last_failure: Option<Time>,
}

impl Trace<'_> {
    fn last(&self) -> Option<Time> {
        self.last_answer.map(|(from, _)| from).max(self.last_failure)
    }
}

/// One for each probe of which it can be known.
pub(in crate::analysis) fn of(on: FaultOnTarget) -> Vec<NodeRouting> {
    let probe = &on.target.info.probe;
    // On any other way, it is not the probe's node that chooses the pod for each request.
    let is_routed_by_node =
        probe.route == Route::ClusterIp && !probe.is_headless && probe.connections == Connections::Fresh;
    if on.target.places.is_empty() || !is_routed_by_node || !on.manner().is_aimed() || on.affected() == 0 {
        return Vec::new();
    }
    let Some(withdrawn) = EndpointRecovery::of(on).and_then(|recovery| recovery.withdrawn) else { return Vec::new() };
    let names: BTreeSet<_> = on.hit_pods().filter_map(|pod| pod.state.name.rsplit('/').next()).collect();
    // A pod can come back, and a StatefulSet's new one has the old one's name.
    let mut flips = on.target.endpoints.flips_in(withdrawn, horizon(on)).iter();
    let until = flips.find(|flip| flip.ready && names.contains(flip.name.as_str())).map_or(horizon(on), |it| it.at);
    let is_withdrawn =
        |backend: &str| on.before().and_then(|before| before.id_of(backend)).is_some_and(|id| on.hits(id));

    let is_unconfined = on.target.info.path.confinements.is_empty();
    let (ended, patience) = (pods_end(on, withdrawn), patience(on));
    // A probe that missed the withdrawal would seem to have followed it at once, and make every other look late.
    let saw_it = |traffic: &Traffic| traffic.tally(withdrawn, withdrawn + patience).sent() > 0;
    let traces =
        on.target.places.iter().enumerate().filter(|(_, traffic)| saw_it(traffic)).map(|(index, traffic)| Trace {
            index,
            traffic,
            // A withdrawal can come so soon that a node's last request to the pod was before the fault.
            last_answer: traffic.last_answer(is_withdrawn, on.fault.at - patience, until),
            last_failure: end_of_failures(traffic, (on.fault.at, until), ended.unwrap_or(withdrawn), patience)
                .filter(|_| is_unconfined),
        });
    let traces: Vec<_> = traces.collect();
    let inquiry = Lateness::new(on, &traces, withdrawn, until);
    traces.iter().filter_map(|trace| inquiry.routing(trace)).collect()
}

/// Until when a fault's routing is followed. A watch's fault is over once the endpoints are back, whatever a node does.
fn horizon(on: FaultOnTarget) -> Time {
    if on.fault.sighting.is_none() {
        return on.span_end();
    }
    let later = on.target.endpoints.flips_in(on.span_end(), Time::MAX);
    later.iter().find(|flip| !flip.ready).map_or(on.log.now, |flip| flip.at)
}

/// From when on no withdrawn pod could answer.
fn pods_end(on: FaultOnTarget, withdrawn: Time) -> Option<Time> {
    match on.manner() {
        Manner::Abrupt => Some(withdrawn),
        _ => on.hit_pods().filter_map(|pod| pod.ended).max(),
    }
}

/// How long a node can go without a request to the withdrawn pods, although it still routes to them.
fn patience(on: FaultOnTarget) -> Duration {
    let turn = on.before().map_or(1, |before| before.ready) as f64 / on.affected() as f64;
    let seconds = FEW_TURNS * turn / on.target.info.rate_at_a_place();
    Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX).max(ROUTING_LAG)
}

/// The last of a place's failures up to the pods' end, or of those that go on from there with no break.
fn end_of_failures(traffic: &Traffic, (from, until): (Time, Time), ended: Time, patience: Duration) -> Option<Time> {
    let last_by = |at: Time| traffic.last_failure_in(from, until.min(at + patience));
    let mut last = last_by(ended)?;
    while let Some(later) = last_by(last).filter(|&later| later > last) {
        last = later;
    }
    Some(last)
}

/// The places of one fault, set against the quickest of them.
struct Lateness<'a> {
    on: FaultOnTarget<'a>,
    withdrawn: Time,
    due: Time,
    until: Time,
    /// The late failures are too much at some places for chance.
    are_failures_telling: bool,
}

impl<'a> Lateness<'a> {
    fn new(on: FaultOnTarget<'a>, traces: &[Trace], withdrawn: Time, until: Time) -> Self {
        let is_done =
            |trace: &&Trace| trace.traffic.tally(trace.last().unwrap_or(withdrawn) + ROUTING_LAG, until).ok > 0;
        let quickest = traces.iter().filter(is_done).map(|trace| trace.last().unwrap_or(withdrawn)).min();
        let worst_clock = on.log.places.iter().map(|place| place.probe_at(on.fault.at).clock_error).max();
        let due = quickest.unwrap_or(until).max(withdrawn) + ROUTING_LAG + worst_clock.unwrap_or_default();

        let tallies: Vec<_> = traces.iter().map(|trace| trace.traffic.tally(due, until)).collect();
        let failing = tallies.iter().filter(|tally| tally.failed > 0);
        let (sent, failed) = failing.fold((0, 0), |(sent, failed), tally| (sent + tally.sent(), failed + tally.failed));
        let share = sent as f64 / tallies.iter().map(|tally| tally.sent()).sum::<u64>().max(1) as f64;
        Self { on, withdrawn, due, until, are_failures_telling: share.powf(failed as f64) < NO_CHANCE }
    }

    fn routing(&self, trace: &Trace) -> Option<NodeRouting> {
        let Self { on, withdrawn, due, until, .. } = *self;
        let probe = on.log.places[trace.index].probe_at(on.fault.at);
        let failed =
            trace.last_failure.map_or(0, |last| trace.traffic.tally(due, last + Duration::from_micros(1)).failed);
        let answered_late = trace.last_answer.is_some_and(|(from, _)| from >= due);
        // Failures while the pods could still answer have a cause of their own, such as a new pod that is out of reach.
        let outlast_the_pods =
            pods_end(on, withdrawn).is_some_and(|ended| trace.last_failure >= Some(ended - ROUTING_LAG));
        let was_cut_off = trace.last_failure.is_some_and(|last| on.log.was_cut_off(&probe.place.node, (due, last)));
        let failed_late = self.are_failures_telling && failed >= FEWEST_FAILURES && outlast_the_pods && !was_cut_off;
        // With no endpoint at all, a request fails without being sent to any pod.
        let was_routed = |at: &Time| *at < due && on.target.endpoints.fewest_ready(*at - ROUTING_LAG, *at) > Some(0);
        let last_failure = trace.last_failure.filter(|at| failed_late || was_routed(at));
        // A later request that failed can have gone to the same pod, which was dead by then.
        let failed_since = |from| {
            let mut lasts = [withdrawn, due].into_iter().filter_map(|to| trace.traffic.last_failure_in(from, to));
            lasts.any(|at| was_routed(&at))
        };

        let (last_request, coarseness, known_by) = match (trace.last_answer, last_failure) {
            (answer, Some(failure)) if answer.is_none_or(|(from, _)| from <= failure) => {
                (failure, Duration::ZERO, KnownBy::Failures)
            }
            (Some((_, to)), _) if failed_since(to) => return None,
            (answer, _) => answer.map(|(from, to)| (from + (to - from) / 2, (to - from) / 2, KnownBy::Answers))?,
        };
        let was_seen_done = trace.traffic.tally(last_request + patience(on), until).sent() > 0;
        let promptness = match (answered_late || failed_late, was_seen_done) {
            (true, true) => Promptness::Late,
            (true, false) => Promptness::Never,
            // Its probe went blind first, so that request need not have been the last.
            (false, _) if trace.traffic.tally(last_request.max(withdrawn), until).ok == 0 => return None,
            (false, _) => Promptness::InTime,
        };
        let (node, error) = (probe.place.node.clone(), probe.clock_error.saturating_add(coarseness));
        Some(NodeRouting { node, withdrawn, due, last_request, error, known_by, promptness, failed })
    }
}
