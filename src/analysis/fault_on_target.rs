//! One fault and one target, which is what most figures are about.

use std::collections::{BTreeMap, BTreeSet};

use super::log::cluster::PodLog;
use super::log::endpoints::{Flip, WATCH_LAG};
use super::log::outside::OutsideChange;
use super::log::{EndpointsBefore, FaultId, FaultLog, RunLog, TargetLog};
use crate::model::{Manner, ServiceLoss, Time};

/// The part of a log that concerns one fault and one target.
#[derive(Clone, Copy)]
pub struct FaultOnTarget<'a> {
    pub log: &'a RunLog,
    pub id: FaultId,
    pub fault: &'a FaultLog,
    pub target: &'a TargetLog,
}

impl<'a> FaultOnTarget<'a> {
    pub fn new(log: &'a RunLog, id: FaultId, target: &'a TargetLog) -> Self {
        Self { log, id, fault: log.fault(id), target }
    }

    pub fn manner(self) -> Manner {
        self.fault.start.manner()
    }

    /// See [`RunLog::span_end`].
    pub fn span_end(self) -> Time {
        self.log.span_end(self.id)
    }

    /// See [`RunLog::undone_at`].
    pub fn undone_at(self) -> Option<Time> {
        self.log.undone_at(self.id)
    }

    /// Where the target's endpoints stood when the fault began; `None` if they are not watched.
    pub fn before(self) -> Option<&'a EndpointsBefore> {
        self.fault.endpoints_before[self.target.id.0].as_deref()
    }

    /// Whether the fault is aimed at the target's pod with this UID.
    pub fn hits(self, uid: &str) -> bool {
        self.before().is_some_and(|before| before.hit.contains(uid))
    }

    /// The target's pods that the fault is aimed at.
    pub fn hit_pods(self) -> impl Iterator<Item = &'a PodLog> {
        self.before().into_iter().flat_map(|before| &before.hit).filter_map(|uid| self.log.cluster.pods.get(uid))
    }

    /// Whether those pods' replacements have their names, and so must wait until they are gone.
    pub fn has_named_pods(self) -> bool {
        let of_pods = self.hit_pods().filter_map(|pod| pod.state.workload.as_ref());
        let mut workloads = of_pods.chain(self.target.info.workloads.iter().map(|workload| &workload.object));
        workloads.next().is_some_and(|workload| workload.starts_with("StatefulSet "))
    }

    /// Every pod that was ever seen behind the target.
    pub fn target_pods(self) -> impl Iterator<Item = &'a PodLog> + Clone {
        self.log.cluster.pods.values().filter(|pod| pod.state.targets.contains(&self.target.id.0))
    }

    /// How many endpoints the fault affects: those that it is aimed at or, if it is rolling, those that come or go.
    pub fn affected(self) -> usize {
        let Some(before) = self.before() else { return 0 };
        if self.manner().is_aimed() {
            return before.hit.len();
        }
        let moved: BTreeSet<_> = self.flips_until_undone().iter().map(|flip| &flip.id).collect();
        // Pods that a scale asked for count even if they never come.
        let asked = if before.scaled { before.wanted.abs_diff(before.ready) } else { 0 };
        moved.len().max(asked)
    }

    /// What the fault takes of any Service, where its start recorded that.
    pub fn loss_of(self, service: &str) -> Option<&'a ServiceLoss> {
        self.fault.start.services.as_ref()?.iter().find(|loss| loss.service == service)
    }

    /// What others changed from the fault's start until `to`.
    pub fn outside_until(self, to: Time) -> impl Iterator<Item = &'a OutsideChange> + Clone {
        self.log.outside.between(self.fault.at, to).iter()
    }

    /// Whether a change of someone else's is about this target.
    pub fn concerns(self, change: &OutsideChange) -> bool {
        change.targets.contains(&self.target.id.0)
    }

    /// The target's endpoints that became ready on these nodes from the fault's start until `at`, and still were then.
    pub fn arrivals_on(self, nodes: &[String], at: Time) -> Vec<&'a Flip> {
        let latest: BTreeMap<_, _> =
            self.target.endpoints.flips_in(self.fault.at, at).iter().map(|flip| (&flip.id, flip)).collect();
        let is_there = |flip: &&Flip| flip.node.as_ref().is_some_and(|node| nodes.contains(node));
        latest
            .into_values()
            .filter(is_there)
            .filter(|flip| flip.ready && !self.fault.start.spared.contains(&flip.id))
            .collect()
    }

    /// The endpoints that came or went from the fault's start until its undoing, or the next fault.
    /// Of a rollout that a watch saw, they are those of its own targets until its last old pod left.
    pub fn flips_until_undone(self) -> &'a [Flip] {
        if let Some(sighting) = &self.fault.sighting {
            let is_own = sighting.rollout.as_ref().is_some_and(|(_, targets)| targets.contains(&self.target.id.0));
            let end = self.fault.applied.filter(|_| is_own).map(|applied| applied + WATCH_LAG);
            return end.map_or(&[], |end| self.target.endpoints.flips_in(self.fault.at, end));
        }
        let end = self.span_end().min(self.undone_at().unwrap_or(Time::MAX));
        self.target.endpoints.flips_in(self.fault.at, end)
    }
}
