//! A run's journal, folded. It holds what was seen and done, and judges nothing.

pub mod alerts;
pub mod cluster;
pub mod endpoints;
mod endpoints_before;
mod ids;
pub mod outside;
pub mod probes;
mod runner;
pub mod timeline;
pub mod workloads;

use std::sync::Arc;
use std::time::Duration;

use self::alerts::AlertsLog;
use self::cluster::ClusterLog;
use self::endpoints::EndpointLog;
pub use self::endpoints_before::EndpointsBefore;
pub use self::ids::{FaultId, SeriesId, TargetId};
use self::outside::OutsideLog;
use self::probes::PlaceLog;
use self::runner::RunnerLog;
pub use self::runner::{FaultLog, LoggedChange, Sighting};
use self::timeline::{Happening, Timeline};
use self::workloads::WorkloadsLog;
use super::traffic::Traffic;
use crate::journal::requests::{Batch, Blindness, Class, Outcome};
use crate::journal::{Entry, FaultStart, Header, ProbeNews, Record, TargetInfo};
use crate::model::{Mode, Time};

/// A watch has listed the pods that were there from the start by this time.
const WATCH_LISTED: Time = Time(3_000_000);
/// The histograms of latency that a sparse run keeps for each second, over all its targets.
const PERIODS_A_SECOND: usize = 5;

/// All that a journal has said so far. It can be read after any entry.
#[derive(Clone)]
pub struct RunLog {
    pub header: Header,
    /// The time of the latest entry.
    pub now: Time,
    /// In the header's order.
    pub targets: Vec<TargetLog>,
    pub control: Option<Traffic>,
    /// Empty if the runner sends the requests itself.
    pub places: Vec<PlaceLog>,
    pub cluster: ClusterLog,
    pub workloads: WorkloadsLog,
    pub runner: RunnerLog,
    pub outside: OutsideLog,
    pub alerts: AlertsLog,
    pub timeline: Timeline,
    /// How many entries came before the last record.
    pub entries: u64,
    pub damaged_lines: usize,
}

/// One target's requests and endpoints.
#[derive(Clone)]
pub struct TargetLog {
    pub id: TargetId,
    pub info: TargetInfo,
    pub traffic: Traffic,
    /// The share of each of the run's places; empty if it sends nothing.
    pub places: Vec<Traffic>,
    pub endpoints: EndpointLog,
    /// The ready endpoints before the round's first fault, or what a fault has asked for since.
    pub wanted: Option<usize>,
    /// When the rollout began that is under way.
    pub rollout_since: Option<Time>,
    /// Most faults of a long run find most targets as the last one did.
    latest_before: Option<Arc<EndpointsBefore>>,
}

impl RunLog {
    pub fn new(header: Header) -> Self {
        let targets = header.targets.iter().enumerate().map(|(index, info)| TargetLog {
            id: TargetId(index),
            info: info.clone(),
            traffic: Traffic::new(info.pace)
                .with_periods_of(latency_period(&header, info, 1))
                .shared_among(places_of(&header, info).max(1)),
            places: shares(&header, info),
            latest_before: None,
            rollout_since: None,
            endpoints: EndpointLog::default(),
            wanted: None,
        });
        Self {
            now: Time::ZERO,
            targets: targets.collect(),
            control: header.control.map(Traffic::new),
            places: header.probes.iter().cloned().map(PlaceLog::new).collect(),
            header,
            cluster: ClusterLog::default(),
            workloads: WorkloadsLog::default(),
            runner: RunnerLog { round: 1, ..RunnerLog::default() },
            outside: OutsideLog::default(),
            alerts: AlertsLog::default(),
            timeline: Timeline::default(),
            entries: 0,
            damaged_lines: 0,
        }
    }

    pub fn add(&mut self, entry: &Entry) {
        // Every query relies on time never going back, which a damaged journal need not honour.
        let at = entry.t.max(self.now);
        self.now = at;
        if self.runner.recorded.is_none() && !matches!(entry.record, Record::End { .. }) {
            self.entries += 1;
        }
        // First, since it sets the record against what was known before.
        let known = outside::Known { runner: &self.runner, cluster: &self.cluster, targets: &self.targets };
        if let Some(change) = self.outside.add(at, &entry.record, &known)
            && matches!(entry.record, Record::Edited(_))
            && !change.targets.is_empty()
        {
            self.timeline.add(at, Happening::Outside(Box::new(change.clone())));
        }
        self.workloads.add(at, &entry.record);
        if let Record::Endpoints { target, .. } | Record::WatchLost { target, .. } | Record::WatchResumed { target } =
            &entry.record
            && let Some(target) = self.targets.get_mut(*target)
        {
            target.time_by_endpoints(at);
        }
        match &entry.record {
            Record::Requests(batch) => self.add_batch(batch),
            Record::Probe { place, news } => self.add_probe_news(at, *place, news),
            Record::Tick => {
                self.targets.iter_mut().for_each(|target| target.time_by_endpoints(at));
                (0..self.targets.len()).for_each(|index| self.merge_places(index));
            }
            Record::Endpoints { target, changed, removed, .. } => {
                let Some(target) = self.targets.get_mut(*target) else { return };
                for flip in target.endpoints.update(at, changed, removed) {
                    let (target, pod) = (target.info.name.clone(), flip.name.clone());
                    self.timeline.add(at, Happening::EndpointFlipped { target, pod, ready: flip.ready });
                }
            }
            Record::Desired { target, replicas, .. } => {
                let Some(target) = self.targets.get_mut(*target) else { return };
                target.endpoints.set_desired(at, *replicas as usize);
            }
            Record::Rollout { target, under_way } => {
                let Some(target) = self.targets.get_mut(*target) else { return };
                target.rollout_since = under_way.then_some(at);
            }
            Record::WatchLost { target, since, .. } => {
                let Some(target) = self.targets.get_mut(*target) else { return };
                target.endpoints.lose_watch(*since);
                self.timeline.add(at, Happening::WatchLost { target: target.info.name.clone() });
            }
            Record::WatchResumed { target, .. } => {
                let Some(target) = self.targets.get_mut(*target) else { return };
                target.endpoints.resume_watch(at);
                self.timeline.add(at, Happening::WatchResumed { target: target.info.name.clone() });
            }
            Record::Pod(state) => {
                let news = self.cluster.update_pod(at, state);
                // Before the first step, pods are only being listed.
                if !self.runner.steps.is_empty() || (self.is_watch() && at > WATCH_LISTED) {
                    news.into_iter().for_each(|happening| self.timeline.add(at, happening));
                }
            }
            Record::PodGone { uid, .. } => self.cluster.remove_pod(at, uid, &mut self.timeline),
            Record::Node(state) => self.cluster.update_node(at, state, &mut self.timeline),
            Record::NodeGone { name, .. } => self.cluster.remove_node(at, name, &mut self.timeline),
            Record::Heartbeat { node, lease_s, age } => self.cluster.node(node).add_heartbeat(at, *age, *lease_s),
            Record::LastHeartbeat { node, lease_s, heard } => {
                self.cluster.node(node).add_heartbeat(at.min(*heard), Duration::ZERO, *lease_s);
            }
            Record::HeartbeatsUnseen { node } => self.cluster.node(node).heartbeats_unseen.push(at),
            Record::Event(event) => self.cluster.add_event(at, event),
            Record::WorkloadPod(change) if change.pod.preempted => self.add_preempted(at, &change.pod.uid),
            Record::AlertRules { count, interval } => {
                (self.alerts.rules, self.alerts.interval) = (Some(*count), *interval)
            }
            Record::Alert(change) => self.alerts.add(at, change, &mut self.timeline),
            Record::AlertsInSight => self.alerts.regain_sight(at, &mut self.timeline),
            Record::AlertsUnseen { since } => self.alerts.lose_sight(at, *since, &mut self.timeline),
            Record::RoundBegan { round, .. } => self.begin_round(at, *round),
            Record::FaultBegan(start) => self.begin_fault(at, start),
            record => self.runner.add(at, record, &mut self.timeline),
        }
    }

    pub fn is_watch(&self) -> bool {
        self.header.setting.mode == Mode::Watch
    }

    /// Keeps only what tells how the targets stand from `at` on. No conclusion can be drawn from what is left.
    pub fn forget_before(&mut self, at: Time) {
        self.control.iter_mut().for_each(|control| control.forget_before(at));
        for target in &mut self.targets {
            target.traffic.forget_before(at);
            target.places.iter_mut().for_each(|traffic| traffic.forget_before(at));
            target.endpoints.forget_before(at);
        }
        self.places.iter_mut().for_each(|place| place.forget_before(at));
        self.cluster.forget_the_past();
        self.timeline.forget_before(at);
        self.outside.changes.clear();
        self.alerts.forget_ended();
        self.workloads = WorkloadsLog::default();
    }

    /// The log as it stands once no more batches will come: slots with no outcome are unmeasured.
    pub fn finished(&self) -> Self {
        let mut log = self.clone();
        if let Some(control) = &mut log.control {
            control.finish();
        }
        (0..log.targets.len()).for_each(|index| log.conclude_places(index));
        for target in &mut log.targets {
            target.time_by_endpoints(log.now);
            target.traffic.finish();
            target.apply_control(log.control.as_ref(), Time::ZERO);
        }
        log
    }

    fn add_batch(&mut self, batch: &Batch) {
        match SeriesId::of(batch, &self.header) {
            Some(SeriesId::Target(id)) => {
                let target = &mut self.targets[id.0];
                target.traffic.add(batch);
                target.apply_control(self.control.as_ref(), target.traffic.start_of(batch));
            }
            Some(SeriesId::Control) => {
                let Some(control) = &mut self.control else { return };
                control.add(batch);
                for target in &mut self.targets {
                    target.apply_control(Some(control), control.start_of(batch));
                }
            }
            None => self.damaged_lines += 1,
        }
    }

    fn add_probe_news(&mut self, at: Time, place: usize, news: &ProbeNews) {
        let Some(known) = self.places.get_mut(place) else { return self.damaged_lines += 1 };
        known.add(at, news, &mut self.timeline);
        if let ProbeNews::Requests(batch) = news {
            let target = self.targets.get_mut(batch.target).filter(|target| !target.places.is_empty());
            let Some(target) = target else { return self.damaged_lines += 1 };
            target.places[place].add(batch);
            target.traffic.add_from_place(batch);
        }
    }

    fn begin_round(&mut self, at: Time, round: u32) {
        self.runner.round = round;
        for target in &mut self.targets {
            target.wanted = None;
        }
        let rounds = self.header.setting.rounds;
        if rounds > 1 {
            self.timeline.add(at, Happening::RoundBegan { round, rounds });
        }
    }

    fn begin_fault(&mut self, at: Time, start: &FaultStart) {
        let steps = &self.runner.steps;
        if !start.nodes.is_empty() && steps.last().is_some_and(|step| step.nodes != start.nodes) {
            self.timeline.add(at, Happening::TurnBegan { kind: start.kind, nodes: start.nodes.clone() });
        }
        let (round, step) = (self.runner.round, steps.len().saturating_sub(1));
        let endpoints_before = self.targets.iter_mut().map(|target| target.begin_fault(start)).collect();
        self.runner.faults.push(FaultLog::new(at, round, step, start.clone(), endpoints_before));
    }

    /// Counts a pod among those that the latest fault takes, if the replacement of one of those is pushing it out.
    fn add_preempted(&mut self, at: Time, uid: &String) {
        let Some(fault) = self.runner.faults.last_mut() else { return };
        let displaced =
            fault.start.workloads.iter().flatten().filter_map(|it| self.workloads.by_object.get(&it.object));
        let mut pods = displaced.flat_map(|workload| workload.pods.values());
        if !pods.any(|pod| pod.created >= fault.at && pod.scheduled.is_none() && pod.is_there_at(at)) {
            return;
        }
        for before in fault.endpoints_before.iter_mut().flatten().filter(|it| it.ids().any(|id| id == uid)) {
            Arc::make_mut(before).hit.insert(uid.clone());
        }
    }

    /// The latest fault that had begun at this moment.
    pub fn fault_at(&self, at: Time) -> Option<FaultId> {
        self.runner.faults.partition_point(|fault| fault.at <= at).checked_sub(1).map(FaultId)
    }

    pub fn fault_ids(&self) -> impl DoubleEndedIterator<Item = FaultId> + use<> {
        (0..self.runner.faults.len()).map(FaultId)
    }

    pub fn fault(&self, id: FaultId) -> &FaultLog {
        &self.runner.faults[id.0]
    }

    /// When failures stop counting against a fault: as the next one begins, so those of the restore count too. A watch's
    /// faults can overlap, and each has an end of its own.
    pub fn span_end(&self, id: FaultId) -> Time {
        match &self.fault(id).sighting {
            Some(sighting) => sighting.until,
            None => self.runner.faults.get(id.0 + 1).map_or(self.now, |next| next.at),
        }
    }

    /// When a partition was healed; `None` for any other fault.
    pub fn healed_at(&self, id: FaultId) -> Option<Time> {
        self.undone_at(id).filter(|_| self.fault(id).start.is_partition)
    }

    /// When the first undo after a fault began. Any undo may help a recovery along, whichever fault it belongs to.
    pub fn undone_at(&self, id: FaultId) -> Option<Time> {
        match &self.fault(id).sighting {
            Some(sighting) => sighting.node_back,
            None => first_from(&self.runner.undos, self.fault(id).at),
        }
    }
}

impl TargetLog {
    /// How long each of its requests may take.
    pub fn timeout(&self) -> Duration {
        Duration::try_from_secs_f64(self.info.probe.timeout_s).unwrap_or_default()
    }

    pub fn sends_requests(&self) -> bool {
        self.info.probe.sends_requests()
    }

    /// If it sends nothing, fills its slots before `until` from how its endpoints stand, so that it has gaps, windows and
    /// limits as any target does.
    fn time_by_endpoints(&mut self, until: Time) {
        if self.sends_requests() || self.endpoints.ready_now().is_none() {
            return;
        }
        let outcome = if self.endpoints.watch_is_lost() {
            Outcome::Unmeasured(Blindness::WatchLost)
        } else if self.endpoints.is_served() {
            Outcome::Ok
        } else {
            Outcome::Failed(Class::Refused)
        };
        self.traffic.fill(until, outcome);
    }

    /// Brings the masks up to date, after either series has told of the time from `since` on.
    fn apply_control(&mut self, control: Option<&Traffic>, since: Time) {
        if let Some(control) = control {
            self.traffic.mask_outages_of(control, self.timeout(), since);
        }
    }

    /// Settles how many endpoints are wanted, and returns where they stand; `None` if they are not watched.
    fn begin_fault(&mut self, start: &FaultStart) -> Option<Arc<EndpointsBefore>> {
        let ready = self.endpoints.ready_now()?;
        let scaled_to = start.wanted.iter().find(|(scaled, _)| *scaled == self.id.0).map(|&(_, to)| to as usize);
        let wanted = scaled_to.or(self.wanted).unwrap_or(ready);
        self.wanted = Some(wanted);
        let mut before =
            EndpointsBefore::new(&Vec::from_iter(self.endpoints.ready_endpoints()), wanted, |it| start.hits(it));
        before.scaled = scaled_to.is_some();
        Some(self.shared(before))
    }

    /// The same, in the memory of the last one as far as that is equal.
    pub fn shared(&mut self, mut before: EndpointsBefore) -> Arc<EndpointsBefore> {
        if let Some(latest) = &self.latest_before {
            before.share_with(latest);
        }
        let same = self.latest_before.take().filter(|latest| **latest == before);
        self.latest_before.insert(same.unwrap_or_else(|| Arc::new(before))).clone()
    }
}

fn places_of(header: &Header, info: &TargetInfo) -> usize {
    if info.probe.sends_requests() { header.probes.len() } else { 0 }
}

/// A series for each place that sends a target's requests.
fn shares(header: &Header, info: &TargetInfo) -> Vec<Traffic> {
    let places = places_of(header, info);
    let share =
        |place| Traffic::new(info.pace.share(place, places)).with_periods_of(latency_period(header, info, places));
    (0..places).map(share).collect()
}

/// The time that each histogram of a target's latency covers, if the run is too large or too long for the usual ones.
/// The target has `series` such series.
fn latency_period(header: &Header, info: &TargetInfo, series: usize) -> Option<Duration> {
    let all = header.targets.len().saturating_mul(series);
    let seconds = if info.objectives.max_p99.is_some() { 1 } else { all.div_ceil(PERIODS_A_SECOND) };
    header.setting.sparse.then_some(Duration::from_secs(seconds as u64))
}

/// The first of some ordered times that is not before `from`.
pub fn first_from(times: &[Time], from: Time) -> Option<Time> {
    times.get(times.partition_point(|&at| at < from)).copied()
}
