//! The history of each workload that the run follows, target or not.

use std::collections::BTreeMap;

use super::cluster::PodLog;
use super::first_from;
use crate::journal::{ClusterEvent, Record, WorkloadConfig, WorkloadPod};
use crate::model::{Time, WorkloadProfile};

/// From one moment to another. One that has not ended runs to `Time::MAX`.
pub type Stretch = (Time, Time);

/// What the watch on all the cluster's pods showed.
#[derive(Clone, Default)]
pub struct WorkloadsLog {
    pub by_object: BTreeMap<String, WorkloadLog>,
    /// For each Service of a followed workload, when it had no ready pod.
    unserved: BTreeMap<String, Vec<Stretch>>,
    in_sight: Vec<Stretch>,
}

/// One followed workload.
#[derive(Clone, Default)]
pub struct WorkloadLog {
    pub profile: WorkloadProfile,
    pub config: Option<WorkloadConfig>,
    /// By UID: those that changed, or that a fault was aimed at. One that was there before counts from time zero.
    pub pods: BTreeMap<String, PodLog>,
    /// Its ready pods from each time on. Empty until one of them is recorded.
    pub levels: Vec<(Time, usize)>,
    /// Those about the workload itself; a pod has its own.
    pub warnings: Vec<(Time, ClusterEvent)>,
    pub job_end: Option<JobEnd>,
}

/// How a Job ended.
#[derive(Clone)]
pub struct JobEnd {
    pub at: Time,
    pub failure: Option<String>,
}

impl WorkloadsLog {
    /// Takes in a record about a followed workload, and ignores any other.
    pub(super) fn add(&mut self, at: Time, record: &Record) {
        match record {
            Record::Workload(profile) => {
                let workload = self.by_object.entry(profile.object.clone()).or_default();
                if workload.profile.setup.is_none() {
                    workload.profile = (**profile).clone();
                }
            }
            Record::WorkloadConfig(config) => {
                let Some(workload) = self.by_object.get_mut(&config.object) else { return };
                workload.config.get_or_insert_with(|| config.clone());
            }
            Record::WorkloadPod(change) => self.add_pod(at, change),
            Record::WorkloadWarning(event) => {
                let Some(workload) = event.workload.as_ref().and_then(|it| self.by_object.get_mut(it)) else { return };
                match workload.pods.get_mut(&event.uid) {
                    Some(pod) => pod.add_event(at, event),
                    None => workload.warnings.push((at, event.clone())),
                }
            }
            Record::JobEnded { workload, failure } => {
                let Some(workload) = self.by_object.get_mut(workload) else { return };
                workload.job_end = Some(JobEnd { at, failure: failure.clone() });
            }
            Record::WorkloadsInSight { seen } => mark(&mut self.in_sight, at, *seen),
            _ => {}
        }
    }

    fn add_pod(&mut self, at: Time, change: &WorkloadPod) {
        let Some(workload) = change.pod.workload.as_ref().and_then(|it| self.by_object.get_mut(it)) else { return };
        let since = if change.standing { Time::ZERO } else { at };
        let pod = workload.pods.entry(change.pod.uid.clone()).or_insert_with(|| PodLog::new(since));
        pod.update(since, &change.pod);
        if change.gone {
            pod.remove(at);
        }
        match workload.levels.last() {
            None => workload.levels.push((Time::ZERO, change.ready)),
            Some(&(_, ready)) if ready != change.ready => workload.levels.push((at, change.ready)),
            Some(_) => {}
        }
        for (service, &ready) in &change.serving {
            mark(self.unserved.entry(service.clone()).or_default(), at, ready == 0);
        }
    }

    /// When a Service had no ready pod.
    pub fn unserved(&self, service: &str) -> &[Stretch] {
        self.unserved.get(service).map_or(&[], Vec::as_slice)
    }

    /// Whether the pods were watched for all of this time.
    pub fn were_in_sight(&self, from: Time, to: Time) -> bool {
        self.in_sight.iter().any(|&(since, until)| since <= from && to <= until)
    }

    /// Whether they were watched at any time from this one on.
    pub fn were_seen_since(&self, from: Time) -> bool {
        self.in_sight.last().is_some_and(|&(_, until)| until > from)
    }
}

impl WorkloadLog {
    pub fn ready_at(&self, at: Time) -> Option<usize> {
        self.levels.iter().rfind(|(since, _)| *since <= at).map(|&(_, ready)| ready)
    }

    /// When it had fewer ready pods than this.
    pub fn below(&self, wanted: usize) -> Vec<Stretch> {
        stretches(self.levels.iter().map(|&(at, ready)| (at, ready < wanted)))
    }

    /// Whether one of its pods stopped serving in this time.
    pub fn lost_a_pod_in(&self, from: Time, to: Time) -> bool {
        self.pods.values().any(|pod| first_from(&pod.withdrawals, from).is_some_and(|at| at <= to))
    }
}

/// The stretches in which something held, given whether it did from each of some ordered times on.
pub fn stretches(states: impl Iterator<Item = (Time, bool)>) -> Vec<Stretch> {
    let mut stretches = Vec::new();
    states.for_each(|(at, holds)| mark(&mut stretches, at, holds));
    stretches
}

/// Opens or closes the last stretch.
pub(super) fn mark(stretches: &mut Vec<Stretch>, at: Time, holds: bool) {
    match stretches.last_mut().filter(|(_, until)| *until == Time::MAX) {
        Some((_, until)) if !holds => *until = at,
        None if holds => stretches.push((at, Time::MAX)),
        Some(_) | None => {}
    }
}

/// The same time as stretches that do not touch, in order.
pub fn merged(mut stretches: Vec<Stretch>) -> Vec<Stretch> {
    stretches.retain(|(from, to)| from < to);
    stretches.sort();
    stretches.dedup_by(|(from, to), (_, until)| {
        let touches = *from <= *until;
        if touches {
            *until = (*until).max(*to);
        }
        touches
    });
    stretches
}
