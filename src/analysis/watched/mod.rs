//! Finds a watch's faults in what it recorded. That is done afterwards, since a node is missed only long after it died,
//! and a cordon turns out to be a drain only when pods leave.

pub mod gaps;
mod nodes;
mod rollouts;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::convergence::EndpointRecovery;
use super::fault_on_target::FaultOnTarget;
use super::log::cluster::PodLog;
use super::log::endpoints::WATCH_LAG;
use super::log::outside::OutsideChange;
use super::log::timeline::Happening;
use super::log::{EndpointsBefore, FaultId, FaultLog, RunLog, Sighting, first_from};
use super::result::StepResult;
use crate::journal::FaultStart;
use crate::model::{InterferenceKind, Manner, ServiceLoss, StepKind, StepOutcome, Time, WorkloadLoss};

/// One thing that someone else did to the cluster, or that happened to it.
struct Episode {
    kind: StepKind,
    manner: Manner,
    at: Time,
    /// When it had been done in full.
    applied: Time,
    /// Failures count against it at least until then.
    lasts_until: Time,
    node: Option<String>,
    /// The UIDs of the pods that it took. A lost node takes all of its own.
    victims: BTreeSet<String>,
    node_back: Option<Time>,
    rollout: Option<(String, Vec<usize>)>,
    /// The client that did it, where that is known.
    by: Option<String>,
}

impl Episode {
    fn new(kind: StepKind, manner: Manner, at: Time) -> Self {
        let victims = BTreeSet::new();
        Self {
            kind,
            manner,
            at,
            applied: at,
            lasts_until: at,
            node: None,
            victims,
            node_back: None,
            rollout: None,
            by: None,
        }
    }

    /// Sets the pods that it took, and widens its time to their going. Several watches tell of that, in any order.
    fn taking(mut self, log: &RunLog, pods: &[&PodLog]) -> Self {
        for pod in pods {
            let left = pod.left().unwrap_or(self.at);
            let targets = pod.state.targets.iter().filter_map(|target| log.targets.get(*target));
            let flips = targets.flat_map(|target| target.endpoints.flips_in(left - WATCH_LAG, left));
            let first = flips.filter(|flip| flip.id == pod.state.uid).map(|flip| flip.at).fold(left, Time::min);
            self.at = self.at.min(first - Duration::from_millis(1));
            self.applied = self.applied.max(left);
            self.lasts_until = self.lasts_until.max(pod.ended.unwrap_or(left));
            self.victims.insert(pod.state.uid.clone());
        }
        self
    }
}

/// Adds each episode to a watch's log as a step with one fault, and takes it out of the changes that others made.
pub fn add_faults(log: &mut RunLog) {
    let mut episodes = nodes::episodes(log);
    episodes.extend(rollouts::episodes(log));
    episodes.sort_by_key(|episode| episode.at);
    for episode in &episodes {
        add_fault(log, episode);
    }
    let faults = &log.runner.faults;
    let victims = all_pods(log).filter(|pod| faults.iter().any(|fault| fault.takes(pod)));
    let victims: BTreeSet<_> = victims.map(|pod| pod.state.name.clone()).collect();
    log.outside.changes.retain(|change| match change.kind {
        InterferenceKind::Cordon | InterferenceKind::NodeLost | InterferenceKind::NodeRemoved => false,
        InterferenceKind::PodDeleted => !victims.contains(&change.name),
        InterferenceKind::Rollout => !episodes.iter().any(|episode| is_rollout_of(episode, change)),
        _ => true,
    });
    for (id, episode) in log.fault_ids().zip(&episodes) {
        let until = end(log, id, episode);
        log.runner.faults[id.0].sighting.iter_mut().for_each(|sighting| sighting.until = until);
    }
}

fn is_rollout_of(episode: &Episode, change: &OutsideChange) -> bool {
    episode.rollout.as_ref().is_some_and(|(workload, _)| change.is_about(workload))
}

/// Every pod that was recorded. A target's pod comes twice, since two watches tell of it.
fn all_pods(log: &RunLog) -> impl Iterator<Item = &PodLog> {
    log.cluster.pods.values().chain(log.workloads.by_object.values().flat_map(|workload| workload.pods.values()))
}

fn add_fault(log: &mut RunLog, episode: &Episode) {
    let Episode { kind, manner, at, applied, .. } = *episode;
    let (step, nodes) = (log.runner.steps.len(), Vec::from_iter(episode.node.clone()));
    let subject = match (&episode.rollout, &episode.by) {
        (Some((workload, _)), _) => workload.clone(),
        (None, Some(by)) => format!("by {by}"),
        (None, None) => String::new(),
    };
    log.timeline.add(at, Happening::FaultSighted { kind, nodes: nodes.clone(), subject: subject.clone() });
    let (start_s, end_s, outcome) = (at.seconds(), applied.seconds(), StepOutcome::Done);
    log.runner.steps.push(StepResult {
        kind,
        round: 1,
        nodes: nodes.clone(),
        subject,
        start_s,
        end_s,
        outcome,
        detail: None,
    });

    let victims = Vec::from_iter(episode.victims.iter().cloned());
    let mut start = FaultStart { displaced: victims.len(), victims, nodes, ..FaultStart::new(step, kind, manner) };
    if matches!(manner, Manner::Graceful | Manner::Cordoned) {
        let staying = all_pods(log).filter(|pod| pod.state.node == episode.node && pod.is_there_at(at));
        start.spared = staying.map(|pod| pod.state.uid.clone()).filter(|uid| !episode.victims.contains(uid)).collect();
    }
    let endpoints_before = (0..log.targets.len()).map(|target| endpoints_before(log, target, &start, at)).collect();
    let sighting = Sighting { until: log.now, node_back: episode.node_back, rollout: episode.rollout.clone() };
    let mut fault = FaultLog::new(at, 1, step, start, endpoints_before);
    (fault.applied, fault.evictions, fault.sighting) = (Some(applied), episode.victims.len(), Some(sighting));
    if manner.is_aimed() {
        add_losses(log, &mut fault);
    }
    log.runner.faults.push(fault);
}

fn endpoints_before(log: &mut RunLog, target: usize, start: &FaultStart, at: Time) -> Option<Arc<EndpointsBefore>> {
    let endpoints = &log.targets[target].endpoints;
    let level = endpoints.levels_from(at).next().filter(|_| start.manner() != Manner::Cordoned)?;
    let ready = endpoints.ready_before(at);
    // A target that has yet to recover from an overlapping fault wants what it did before that.
    let timeout = log.header.recovery.timeout;
    let mut earlier = log.runner.faults.iter().rev().take_while(|fault| fault.at + timeout >= at);
    let wanted_before =
        earlier.find_map(|fault| fault.endpoints_before[target].as_ref().filter(|it| !it.hit.is_empty()));
    let wanted =
        wanted_before.map_or(0, |before| before.wanted.min(level.desired.unwrap_or(usize::MAX))).max(ready.len());
    let is_hit = |endpoint: &_| start.manner().is_aimed() && start.hits(endpoint);
    let before = EndpointsBefore::new(&Vec::from_iter(&ready), wanted, is_hit);
    Some(log.targets[target].shared(before))
}

/// Sets what a fault took of each workload and each Service, as a drill's forecast does.
fn add_losses(log: &RunLog, fault: &mut FaultLog) {
    let was_serving = |pod: &&PodLog| {
        pod.ready.is_some_and(|ready| ready <= fault.at)
            && (pod.state.is_serving() || first_from(&pod.withdrawals, fault.at).is_some())
    };
    let mut services: BTreeMap<&String, ServiceLoss> = BTreeMap::new();
    let (mut workloads, mut displaced) = (Vec::new(), 0);
    for (object, workload) in &log.workloads.by_object {
        let pods: Vec<_> = workload.pods.values().filter(|pod| fault.takes(pod)).collect();
        if pods.is_empty() {
            continue;
        }
        displaced += pods.len();
        let taken = pods.into_iter().filter(was_serving).count();
        let ready = workload.ready_at(fault.at).unwrap_or_default().max(taken);
        workloads.push(WorkloadLoss { object: object.clone(), ready, taken, ready_by_node: Arc::default() });
        for service in workload.profile.services.iter().filter(|_| taken > 0) {
            let loss = services
                .entry(service)
                .or_insert_with(|| ServiceLoss { service: service.clone(), ..Default::default() });
            (loss.ready, loss.taken) = (loss.ready + ready, loss.taken + taken);
        }
    }
    fault.start.displaced = fault.start.displaced.max(displaced);
    (fault.start.workloads, fault.start.services) = (Some(workloads), Some(services.into_values().collect()));
}

/// When a fault had settled: its targets and the workloads that it took pods of were back, or the wait had run out.
fn end(log: &RunLog, id: FaultId, episode: &Episode) -> Time {
    let recovery = log.header.recovery;
    let of_targets = log.targets.iter().filter_map(|target| EndpointRecovery::of(FaultOnTarget::new(log, id, target)));
    let of_workloads = log.fault(id).start.workloads.iter().flatten().filter_map(|loss| {
        let mut short = log.workloads.by_object.get(&loss.object)?.below(loss.ready).into_iter();
        let is_its_doing = |(from, _): &(Time, Time)| (episode.at..=episode.lasts_until + WATCH_LAG).contains(from);
        Some(short.rfind(is_its_doing)?.1)
    });
    let back = of_targets.map(|recovery| recovery.until).chain(of_workloads).fold(episode.lasts_until, Time::max);
    (back.min(episode.applied + recovery.timeout) + recovery.settle).min(log.now)
}
