//! What made a gap: from what coincided with its two edges, from how its requests failed, and from what is known of
//! their path. These are inferences, and where the evidence names no cause none is given.

pub mod connections;
mod nodes;
mod parties;
mod suspect;

use std::collections::BTreeSet;
use std::time::Duration;

use self::parties::Party;
pub use self::suspect::{Failure, Suspect, are_rivals, may_be_on_purpose};
use super::fault_on_target::FaultOnTarget;
use super::log::endpoints::{ROUTING_LAG, WATCH_LAG};
use super::log::workloads::{Stretch, merged};
use super::places::routing::{self, NodeRouting};
use super::result::{Gap, GapKind, Promptness};
use crate::journal::requests::Class;
use crate::model::{Connections, Entrance, Link, ProtocolKind, Time};

/// How long after a Service is back its clients can go on failing: routing lags, and proxies reload on a timer.
const RETURN_LAG: Duration = Duration::from_secs(3);
/// How much sooner than a watch the requests can show a change.
const LEAD: Duration = Duration::from_secs(1);
/// The shares of a gap that causes must account for to be named, and for no more of them to be looked for.
const ENOUGH: f64 = 0.5;
const NEARLY_ALL: f64 = 0.8;
/// How far the share of requests that failed may exceed the share that dead pods could have got.
const SHARE_SLACK: f64 = 0.3;

/// The causes of one fault's gaps.
pub(super) struct Inquiry<'a> {
    on: FaultOnTarget<'a>,
    parties: Vec<Party<'a>>,
    outages: Vec<Suspect>,
    late_nodes: Vec<NodeRouting>,
}

/// One gap, with its edges as times.
#[derive(Clone, Copy)]
struct Case<'a> {
    gap: &'a Gap,
    start: Time,
    end: Time,
}

impl<'a> Inquiry<'a> {
    pub fn new(on: FaultOnTarget<'a>) -> Self {
        let parties = parties::all(on);
        let mut late_nodes = routing::of(on);
        late_nodes.retain(|node| node.promptness != Promptness::InTime && node.failed > 0);
        Self { on, outages: parties.iter().flat_map(Party::outages).collect(), parties, late_nodes }
    }

    /// What made a gap, each once and the one that accounts for most of it first. Empty if none is known.
    pub fn suspects(&self, gap: &Gap) -> Vec<Suspect> {
        let (start, end) = (Time::from_seconds(gap.start_s), Time::from_seconds(gap.start_s + gap.duration_s));
        if let Some(rejoined) = nodes::rejoined(self.on, gap, (start, end)) {
            return rejoined;
        }
        // No workload is to blame for what failed only from nodes with no network.
        if !gap.spared_nodes.is_empty() && gap.nodes.iter().all(|node| self.on.log.was_cut_off(node, (start, end))) {
            return Vec::new();
        }
        let has_part =
            |node: &&NodeRouting| gap.nodes.contains(&node.node) && node.due < end && start <= node.last_request;
        let late: Vec<_> = self.late_nodes.iter().filter(has_part).collect();
        let Some(due) = late.first().map(|node| node.due) else { return self.workloads(gap) };
        let mut suspects = Vec::new();
        // What failed from the other nodes too has a cause of its own.
        if gap.nodes.len() > late.len() && start < due - ROUTING_LAG {
            let shared = self.on.target.traffic.tally(start, due - ROUTING_LAG);
            let (duration_s, sent) = ((due - ROUTING_LAG - start).as_secs_f64(), shared.sent());
            suspects = self.workloads(&Gap { duration_s, sent, failed: shared.failed, open: false, ..gap.clone() });
        }
        suspects.extend(late.into_iter().map(|routing| nodes::late(self.on, routing)));
        suspects
    }

    fn workloads(&self, gap: &Gap) -> Vec<Suspect> {
        let case =
            Case { gap, start: Time::from_seconds(gap.start_s), end: Time::from_seconds(gap.start_s + gap.duration_s) };
        if let Some(suspect) = self.no_local_pod(case) {
            return vec![suspect];
        }
        let on_path = self.on_path(case);
        let is_only_shutdown = on_path.iter().all(|it| matches!(it.failure, Failure::StoppedEarly { .. }));
        let is_brief = case.end - case.start <= RETURN_LAG;
        let mut suspects = if !on_path.is_empty()
            && case.covered_by(&on_path) >= ENOUGH
            && (is_brief || !is_only_shutdown)
            && self.is_share_explained(case, &on_path)
        {
            // A name in a configuration may go unused, while the address that is used lies in a Secret.
            let is_only_named = on_path.iter().all(|it| matches!(it.link, Some(Link::Named { .. } | Link::Dns { .. })));
            let rivals = if is_only_named && !is_only_shutdown { self.off_path(case) } else { Vec::new() };
            [on_path, rivals].concat()
        } else {
            // A load balancer can send requests to a stopped pod for long, but then its other pods still serve.
            // It would do so for every node's clients.
            let is_slow_routing = is_only_shutdown && gap.kind == GapKind::Partial && gap.spared_nodes.is_empty();
            let coinciding = self.off_path(case);
            if coinciding.is_empty() && is_slow_routing { on_path } else { coinciding }
        };
        suspects.sort_by_key(|suspect| {
            (suspect.link.is_none(), !suspect.is_total(), std::cmp::Reverse(case.overlap(suspect)), !suspect.by_fault)
        });
        let mut named = BTreeSet::new();
        suspects.retain(|suspect| named.insert(suspect.object.clone()));
        if let [Suspect { failure, link: Some(Link::Own), .. }] = suspects.as_mut_slice()
            && let Failure::StoppedEarly { pod, .. } = failure
            && self.were_told_unready(gap)
        {
            *failure = Failure::SaidUnready { pod: std::mem::take(pod) };
        }
        suspects
    }

    /// The cause of a gap that only nodes with no pod of a node-local Service suffered.
    fn no_local_pod(&self, case: Case<'_>) -> Option<Suspect> {
        let is_local = self.on.target.info.is_node_local() && !case.gap.spared_nodes.is_empty();
        let own = self.parties.iter().find(|party| is_local && party.link == Some(Link::Own))?;
        own.absence_from(&case.gap.nodes).filter(|suspect| case.covered_by(std::slice::from_ref(suspect)) >= ENOUGH)
    }

    /// Whether every failure of a gap was a pod's own answer to what its readiness probe asks.
    fn were_told_unready(&self, gap: &Gap) -> bool {
        let info = &self.on.target.info;
        let unready = match info.probe.protocol {
            ProtocolKind::Http | ProtocolKind::Http2 => Class::Status,
            ProtocolKind::Grpc => Class::Body,
            _ => return false,
        };
        info.path.is_health_check && info.path.entrance == Entrance::Own && gap.errors.keys().eq([&unready])
    }

    /// What went wrong on the path in a gap. Lesser troubles are looked for only where graver ones leave a part of it open.
    fn on_path(&self, case: Case<'_>) -> Vec<Suspect> {
        let parties = || self.parties.iter().filter(|party| party.link.is_some());
        let fits =
            |suspect: &Suspect| case.overlaps(suspect) && self.fits_errors(case, suspect) && self.was_needed(suspect);
        let mut suspects: Vec<_> = self.outages.iter().filter(|it| it.link.is_some() && fits(it)).cloned().collect();
        suspects.iter_mut().for_each(|suspect| self.extend_pin(case, suspect));
        if !case.gap.interference.is_empty() {
            return suspects;
        }
        // A lookup that fails would leave the clients with old addresses too.
        let could_look_up = !suspects.iter().any(|suspect| matches!(suspect.link, Some(Link::Dns { .. })));
        if self.on.target.info.path.reaches_every_pod && could_look_up && !case.has_answers() {
            let own = parties().filter(|party| party.link == Some(Link::Own) && case.gap.kind == GapKind::Total);
            let stale = own.filter_map(|party| party.renewed_in((case.start, case.end)));
            suspects.extend(stale.filter(|suspect| suspect.to - suspect.from > RETURN_LAG));
        }
        if case.covered_by(&suspects) < NEARLY_ALL {
            let early = parties().flat_map(|party| party.early_starts(case.end));
            let began = suspects.first().map_or(case.start, |first| first.from.min(case.start));
            suspects.extend(early.filter(|it| {
                fits(it) && (it.from + RETURN_LAG >= began || !matches!(it.failure, Failure::NotListening { .. }))
            }));
        }
        if !suspects.iter().any(|suspect| suspect.from - WATCH_LAG <= case.start) {
            let is_needed = |party: &&Party| party.outages().iter().all(|outage| self.was_needed(outage));
            let mut stopping: Vec<_> =
                parties().filter(is_needed).filter_map(|party| party.shutdown_at((case.start, case.end))).collect();
            // A pod can answer with an error as it stops, but a proxy's error points further in.
            if stopping.iter().any(|suspect| self.fits_errors(case, suspect)) || !case.has_answers() {
                stopping.retain(|suspect| self.fits_errors(case, suspect));
            }
            suspects.extend(stopping);
        }
        suspects
    }

    /// Lengthens a death by the time for which the clients went on timing out on their connections to its pods.
    fn extend_pin(&self, case: Case<'_>, suspect: &mut Suspect) {
        let is_first_hop = matches!(
            (&suspect.link, &self.on.target.info.path.entrance),
            (Some(Link::Entrance), _) | (Some(Link::Own), Entrance::Own)
        );
        let Some(until) = connections::held_until(self.on).filter(|_| is_first_hop) else { return };
        let until = until.min(case.end);
        // The node's return ends a pin before its pods are Ready again, so this may be before the suspect's end.
        let after = if case.gap.at_least { suspect.from } else { suspect.to + RETURN_LAG };
        let timed_out = self.on.target.traffic.tally(after, until).errors.contains_key(&Class::Timeout);
        if let (Failure::DeadNode { pinned, .. }, true) = (&mut suspect.failure, timed_out) {
            (*pinned, suspect.to) = (true, suspect.to.max(until));
        }
    }

    /// The workloads that were down for just the time of a gap. They count only where the path may have hops unseen.
    fn off_path(&self, case: Case<'_>) -> Vec<Suspect> {
        let matches = |suspect: &&Suspect| {
            let is_open = case.gap.open && suspect.to >= case.end;
            suspect.link.is_none()
                && suspect.is_total()
                && (suspect.from - LEAD..=suspect.served_until + RETURN_LAG).contains(&case.start)
                && (is_open || (self.first_return(suspect) - LEAD..=suspect.to + RETURN_LAG).contains(&case.end))
                && self.fits_errors(case, suspect)
        };
        let is_telling =
            !self.on.target.info.path.is_traced && case.end - case.start >= LEAD && case.gap.interference.is_empty();
        self.outages.iter().filter(|_| is_telling).filter(matches).cloned().collect()
    }

    /// Whether the way that the requests failed is one that this hop can bring about. Only the first hop can refuse a
    /// connection, and one with no pod cannot answer.
    fn fits_errors(&self, case: Case<'_>, suspect: &Suspect) -> bool {
        let has = |classes: &[Class]| classes.iter().any(|class| case.gap.errors.contains_key(class));
        let got_in = has(&[Class::Status, Class::Body, Class::Timeout, Class::Reset]);
        match (&suspect.link, &self.on.target.info.path.entrance) {
            (Some(Link::Entrance), _) | (Some(Link::Own), Entrance::Own) => {
                has(&[Class::Refused, Class::Unreachable, Class::Timeout, Class::Reset, Class::Tls, Class::Dns])
                    || matches!(suspect.failure, Failure::RoutedUnready { .. })
            }
            (Some(Link::Own | Link::Ingress | Link::Routed), Entrance::Unknown) => true,
            (Some(Link::Dns { .. }), _) => got_in || has(&[Class::Dns]),
            _ => got_in,
        }
    }

    /// Whether requests were still failing as a workload's outage ended. If not, they can do without it.
    fn was_needed(&self, suspect: &Suspect) -> bool {
        let traffic = &self.on.target.traffic;
        // A killed node that is back before it is missed leaves no sign of when its pods were.
        let is_open = matches!(suspect.failure, Failure::DeadNode { .. }) && suspect.to == Time::MAX;
        let end = suspect.to.min(traffic.horizon());
        let slots = Duration::try_from_secs_f64(2.0 / self.on.target.info.pace.rate).unwrap_or_default();
        let from = self.first_return(suspect).min(end) - ROUTING_LAG - slots;
        !suspect.is_total() || is_open || traffic.last_failure_in(from, end + RETURN_LAG).is_some()
    }

    /// The soonest that a workload can have served again. Pods that were only cut off do so before they are Ready.
    fn first_return(&self, suspect: &Suspect) -> Time {
        match (&suspect.failure, self.on.undone_at()) {
            (Failure::DeadNode { .. }, Some(undone)) => suspect.to.min(undone),
            _ => suspect.to,
        }
    }

    /// Whether as many requests failed as these could have failed. A few dead pods among many do not make a total gap.
    fn is_share_explained(&self, case: Case<'_>, suspects: &[Suspect]) -> bool {
        let info = &self.on.target.info;
        let spared = suspects.iter().map(|suspect| match suspect.failure {
            Failure::DeadNode { taken, ready, .. } => 1.0 - taken as f64 / ready.max(1) as f64,
            _ => 0.0,
        });
        // A gap begins and ends with a failure, which overstates the share in a short one.
        let is_sample =
            info.probe.connections == Connections::Fresh && info.path.confinements.is_empty() && case.gap.sent >= 30;
        !is_sample || case.gap.failed as f64 / case.gap.sent as f64 <= 1.0 - spared.product::<f64>() + SHARE_SLACK
    }
}

impl Case<'_> {
    fn has_answers(self) -> bool {
        self.gap.errors.contains_key(&Class::Status) || self.gap.errors.contains_key(&Class::Body)
    }

    /// The part of the gap that a suspect accounts for.
    fn part(self, suspect: &Suspect) -> Stretch {
        ((suspect.from - LEAD).max(self.start), (suspect.to + RETURN_LAG).min(self.end))
    }

    fn overlap(self, suspect: &Suspect) -> Duration {
        let (from, to) = self.part(suspect);
        to - from
    }

    /// One that began only as the gap ended had no part in it.
    fn overlaps(self, suspect: &Suspect) -> bool {
        suspect.from <= self.end.max(self.start + WATCH_LAG) && !self.overlap(suspect).is_zero()
    }

    /// The share of the gap that these account for.
    fn covered_by(self, suspects: &[Suspect]) -> f64 {
        let parts = merged(suspects.iter().map(|suspect| self.part(suspect)).collect());
        let covered: Duration = parts.into_iter().map(|(from, to)| to - from).sum();
        covered.as_secs_f64() / (self.end - self.start).as_secs_f64().max(f64::MIN_POSITIVE)
    }
}
