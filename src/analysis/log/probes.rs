//! Where each probe was, when it was heard, and when it stood for no user.

use std::time::Duration;

use super::timeline::{Happening, ProbeChange, Timeline};
use super::workloads::{Stretch, merged};
use super::{RunLog, TargetLog};
use crate::journal::ProbeNews;
use crate::model::{Manner, Place, Time};

/// What a probe has measured can be this old before it is sent, and is lost with the probe.
const UNSENT: Duration = Duration::from_millis(1500);
/// The longest that Kubernetes is taken to need to miss a node.
const UNNOTICED: Duration = Duration::from_secs(90);
/// The longest that a probe is waited for on a node that is back.
const RETURN: Duration = Duration::from_secs(60);
/// Beyond its requests' timeouts, how long the live figures wait for a probe that is heard but tells nothing.
const PATIENCE: Duration = Duration::from_secs(3);
/// Probes that are well end within this of each other.
const LAST_BATCHES: Duration = Duration::from_secs(2);
/// The longest that a run goes on after its load, to hear the probes out and remove them.
const LAST_WORDS: Duration = Duration::from_secs(20);

/// One share of every target's requests, and the probes that have sent it.
#[derive(Debug, Clone)]
pub struct PlaceLog {
    /// In order of time, and never empty.
    pub probes: Vec<ProbeLog>,
    /// When it was not heard; the last may end at `Time::MAX`.
    silences: Vec<Stretch>,
}

/// One probe, on one node.
#[derive(Debug, Clone)]
pub struct ProbeLog {
    pub place: Place,
    /// Until another took over, or `Time::MAX`.
    pub span: Stretch,
    pub clock_error: Duration,
}

impl PlaceLog {
    pub(super) fn new(place: Place) -> Self {
        let first = ProbeLog { place, span: (Time::ZERO, Time::MAX), clock_error: Duration::ZERO };
        Self { probes: vec![first], silences: Vec::new() }
    }

    pub fn probe_at(&self, at: Time) -> &ProbeLog {
        &self.probes[self.probes.partition_point(|probe| probe.span.0 <= at).saturating_sub(1)]
    }

    fn was_mostly_silent(&self, (from, to): Stretch) -> bool {
        self.silences.iter().map(|&(start, end)| end.min(to) - start.max(from)).sum::<Duration>() > (to - from) / 2
    }

    fn is_silent(&self) -> bool {
        self.silences.last().is_some_and(|(_, to)| *to == Time::MAX)
    }

    pub(super) fn add(&mut self, at: Time, news: &ProbeNews, timeline: &mut Timeline) {
        let (is_silent, latest) = (self.is_silent(), self.probes.len() - 1);
        let node = self.probes[latest].place.node.clone();
        let change = match news {
            ProbeNews::Silent { since } if !is_silent => {
                self.silences.push((at.min(*since), Time::MAX));
                ProbeChange::Silent
            }
            ProbeNews::Heard if is_silent => {
                self.silences.last_mut().into_iter().for_each(|(_, to)| *to = at);
                ProbeChange::Heard
            }
            ProbeNews::GaveWay => ProbeChange::GaveWay,
            ProbeNews::Moved { to } => {
                let clock_error = self.probes[latest].clock_error;
                self.probes[latest].span.1 = at;
                self.probes.push(ProbeLog { place: to.clone(), span: (at, Time::MAX), clock_error });
                ProbeChange::Moved { to: to.node.clone() }
            }
            ProbeNews::ClockError { at_most } => {
                let probe = &mut self.probes[latest];
                return probe.clock_error = probe.clock_error.max(*at_most);
            }
            ProbeNews::Silent { .. } | ProbeNews::Heard | ProbeNews::Requests(_) | ProbeNews::Unknown => return,
        };
        timeline.add(at, Happening::Probe { node, change });
    }

    pub(super) fn forget_before(&mut self, at: Time) {
        self.silences.retain(|(_, to)| *to >= at);
    }
}

impl RunLog {
    /// When a place's node was down, and so had no users. Each time lasts until the probe's first success after it.
    pub fn absences(&self, target: &TargetLog, place: usize) -> Vec<Stretch> {
        let downs = self.places[place].probes.iter().flat_map(|probe| {
            let (first, last) = probe.span;
            let downs = self.node_downs(place, &probe.place.node).into_iter();
            downs
                .filter(move |&(from, to)| from < last && first < to)
                .map(move |(from, to)| (from.max(first), to.min(last)))
        });
        let widen = |(from, back): Stretch| {
            let success = target.places[place].first_success_from(back).unwrap_or(Time::MAX);
            (from - target.timeout() - UNSENT, success.min(back + RETURN))
        };
        merged(merged(downs.collect()).into_iter().map(widen).collect())
    }

    /// Whether a node's probe went unheard for most of a range while another was heard, as if it had lost its network.
    pub fn was_cut_off(&self, node: &str, range: Stretch) -> bool {
        let (silent, heard): (Vec<_>, Vec<_>) = self.places.iter().partition(|place| place.was_mostly_silent(range));
        !heard.is_empty() && silent.iter().any(|place| place.probe_at(range.0).place.node == node)
    }

    /// The last moment up to `at` at which a node's probe was heard, if it has one.
    pub fn probe_heard_by(&self, node: &str, at: Time) -> Option<Time> {
        let place = self.places.iter().find(|place| place.probe_at(at).place.node == node)?;
        Some(place.silences.iter().find(|(from, to)| (from..to).contains(&&at)).map_or(at, |(from, _)| *from))
    }

    fn node_downs(&self, place: usize, name: &String) -> Vec<Stretch> {
        let kills = self.fault_ids().filter(|&id| {
            let fault = self.fault(id);
            let takes_down = matches!(fault.start.manner(), Manner::Abrupt | Manner::Collected);
            takes_down && fault.sighting.is_none() && fault.start.nodes.contains(name)
        });
        let mut downs: Vec<_> = kills.map(|id| (self.fault(id).at, self.undone_at(id).unwrap_or(Time::MAX))).collect();
        let Some(node) = self.cluster.nodes.get(name) else { return downs };
        for &missed in node.not_ready.iter().chain(&node.gone) {
            // The probe's stream tells of a node's death long before Kubernetes does.
            let silence = self.places[place].silences.iter().find(|(from, to)| (from..to).contains(&&missed));
            let died = silence.map_or(missed, |(from, _)| (missed - UNNOTICED).max(*from));
            let back = node.up.iter().map(|(from, _)| *from).find(|from| *from > missed);
            downs.push((died, back.unwrap_or(Time::MAX)));
        }
        downs
    }

    /// Draws a target's slots from its places, as far as all have told them. One that tells nothing holds up no other.
    pub(super) fn merge_places(&mut self, index: usize) {
        let target = &self.targets[index];
        let given_up = self.now - target.timeout().saturating_mul(2) - PATIENCE;
        let reached = target.places.iter().zip(&self.places).map(|(traffic, place)| {
            traffic.settled().max(traffic.slots_before(if place.is_silent() { self.now } else { given_up }))
        });
        let Some(round) = reached.min() else { return };
        let runs = target.traffic.drawn_from(&target.places, round, |place| self.absences(target, place));
        self.targets[index].traffic.add_drawn(runs);
    }

    /// Ends a target's places at one moment, and draws its slots from all that they have told.
    pub(super) fn conclude_places(&mut self, index: usize) {
        let target = &self.targets[index];
        if target.places.is_empty() {
            return;
        }
        let heard = target.places.iter().zip(&self.places).filter(|(_, place)| !place.is_silent());
        let told: Vec<_> = heard.map(|(traffic, _)| traffic.reported_until()).collect();
        let until = match (told.iter().min(), told.iter().max()) {
            (Some(&least), Some(&most)) => least.max(most - LAST_BATCHES),
            _ => self.now,
        };
        // Probes that were heard but told nothing, to the end, were blind to the end.
        let until = until.clamp(self.now - target.timeout().saturating_mul(2) - LAST_WORDS, self.now + LAST_BATCHES);
        let absences: Vec<_> = (0..target.places.len()).map(|place| self.absences(target, place)).collect();
        let target = &mut self.targets[index];
        target.places.iter_mut().zip(&absences).for_each(|(traffic, absences)| traffic.conclude(until, absences));
        target.traffic.conclude_from(&target.places);
    }
}
