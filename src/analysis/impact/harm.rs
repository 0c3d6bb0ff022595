//! What became of one followed workload, and whether that was the run's doing.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::analysis::evidence;
use crate::analysis::log::cluster::PodLog;
use crate::analysis::log::endpoints::WATCH_LAG;
use crate::analysis::log::workloads::{Stretch, WorkloadLog, merged};
use crate::analysis::log::{FaultId, RunLog, first_from};
use crate::model::{InterferenceKind, Manner, Nature, Parameter, Time};

/// How long before a pod is marked not ready its node can have been.
const NODE_LEAD: Duration = Duration::from_secs(5);

/// Why a pod stopped serving. Of several reasons for one workload, the first in this order stands for all.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    Displaced,
    /// The replacement of a displaced pod of the workload `by` took its room.
    Preempted {
        by: String,
    },
    /// It failed by itself after a fault began, as it does when something that it needs is gone.
    Unwell,
    /// Someone else deleted it, its node was lost, or it had been failing before any fault.
    Others,
}

/// One time that a pod stopped serving.
pub struct Withdrawal<'a> {
    pub at: Time,
    pub pod: &'a PodLog,
    pub fault: FaultId,
    pub reason: Reason,
}

/// One time that a workload, or one of its Services, had no pod that could serve.
#[derive(Debug, Clone, Copy)]
pub struct Outage {
    pub stretch: Stretch,
    pub fault: FaultId,
    pub by_fault: bool,
}

/// A workload that a fault was aimed at, or that lost a pod after one began.
pub struct Harm<'a> {
    pub log: &'a RunLog,
    pub workload: &'a WorkloadLog,
    pub reason: Reason,
    /// The first fault that it has to do with.
    pub fault: FaultId,
    pub withdrawals: Vec<Withdrawal<'a>>,
}

/// Every such workload, in order of name.
pub fn all(log: &RunLog) -> impl Iterator<Item = Harm<'_>> {
    log.workloads.by_object.values().filter_map(|workload| Harm::of(log, workload))
}

impl<'a> Harm<'a> {
    pub fn of(log: &'a RunLog, workload: &'a WorkloadLog) -> Option<Self> {
        let times = workload.pods.values().flat_map(|pod| pod.withdrawals.iter().map(move |&at| (pod, at)));
        let withdrawals: Vec<_> = times.filter_map(|(pod, at)| withdrawal(log, workload, pod, at)).collect();
        let aimed = log.fault_ids().find(|&id| log.fault(id).loss_of_workload(&workload.profile.object).is_some());
        let reasons = withdrawals.iter().map(|it| (it.reason.clone(), it.fault));
        let (reason, fault) = reasons.chain(aimed.map(|id| (Reason::Displaced, id))).min()?;
        Some(Self { log, workload, reason, fault, withdrawals })
    }

    /// The harm to a workload by its name.
    pub fn named(log: &'a RunLog, object: &str) -> Option<Self> {
        Self::of(log, log.workloads.by_object.get(object)?)
    }

    pub fn object(&self) -> &'a str {
        &self.workload.profile.object
    }

    pub fn is_by_fault(&self) -> bool {
        self.reason != Reason::Others
    }

    pub fn since(&self) -> Time {
        self.log.fault(self.fault).at
    }

    /// The ready pods that it had before, less those that others have since let go or that have finished their work.
    pub fn wanted(&self) -> usize {
        let before = self.workload.ready_at(self.since()).unwrap_or_default();
        if self.let_go().is_some() {
            return 0;
        }
        let is_ours =
            |pod: &PodLog| self.withdrawals.iter().any(|it| std::ptr::eq(it.pod, pod) && it.reason != Reason::Others);
        let gone = self.workload.pods.values().filter(|pod| pod.left().is_some_and(|left| left >= self.since()));
        let mut wanted = before.saturating_sub(gone.filter(|pod| !is_ours(pod)).count());
        let scales = self.log.outside.between(self.since(), Time::MAX).iter().filter(|it| it.is_about(self.object()));
        if let Some(replicas) = scales.filter_map(|change| change.replicas).next_back() {
            wanted = wanted.min(replicas.to as usize);
        }
        // Only work that runs to completion can end with no pod and no harm.
        if self.workload.profile.nature == Nature::Batch { wanted } else { wanted.max(before.min(1)) }
    }

    /// When it stopped being wanted at all: it was deleted or scaled to nothing, or it was a Job and is done.
    fn let_go(&self) -> Option<Time> {
        let done = self.workload.job_end.as_ref().filter(|end| end.failure.is_none()).map(|end| end.at);
        let mut changes = self.log.outside.changes.iter().filter(|change| change.is_about(self.object()));
        let last = changes.rfind(|it| matches!(it.kind, InterferenceKind::Scale | InterferenceKind::WorkloadDeleted));
        done.or(last.filter(|change| change.replicas.is_none_or(|replicas| replicas.to == 0)).map(|change| change.at))
    }

    /// Whether nothing will bring it back.
    pub fn is_gone_for_good(&self) -> bool {
        let is_unmanaged = self.workload.profile.nature == Nature::Unmanaged;
        self.workload.job_end.as_ref().is_some_and(|end| end.failure.is_some())
            || (is_unmanaged && self.workload.pods.values().any(|pod| pod.left().is_some()))
    }

    /// Whether it has the pods that it wants, and each Service that it left empty has one.
    pub fn is_back(&self) -> bool {
        // Its pod goes and comes with the node, which the run's changes account for.
        let wanted = if self.workload.profile.nature == Nature::PerNode { 0 } else { self.wanted() };
        !self.is_gone_for_good()
            && self.workload.ready_at(Time::MAX).unwrap_or_default() >= wanted
            && self.outages().iter().all(|outage| outage.stretch.1 != Time::MAX)
    }

    /// Whether one of its new pods has been turned away by the scheduler, and still has no node.
    pub fn is_stranded_at(&self, at: Time) -> bool {
        self.workload.pods.values().any(|pod| pod.created >= self.since() && pod.is_stranded_at(at))
    }

    /// Its outages, in order. One that a pod's eviction begins does so only when its preStop sleep is over.
    pub fn outages(&self) -> Vec<Outage> {
        let (workloads, profile) = (&self.log.workloads, &self.workload.profile);
        let of_services = profile.services.iter().flat_map(|service| workloads.unserved(service)).copied();
        let end = self.let_go().unwrap_or(Time::MAX);
        let mut outages: Vec<_> = self
            .deaths()
            .filter(|(_, _, is_all)| *is_all)
            .map(|(fault, stretch, _)| Outage { stretch, fault, by_fault: true })
            .collect();
        for (from, to) in merged(self.workload.below(1).into_iter().chain(of_services).collect()) {
            let Some(last) = self.withdrawals.iter().find(|withdrawal| withdrawal.at == from) else { continue };
            let stretch = (serves_until(self.workload, last.pod, from), to.min(end));
            match outages.iter_mut().find(|death| (death.stretch.0..=death.stretch.1).contains(&from)) {
                Some(death) => death.stretch.1 = stretch.1,
                None => outages.push(Outage { stretch, fault: last.fault, by_fault: last.reason != Reason::Others }),
            }
        }
        outages.retain(|outage| outage.stretch.0 < outage.stretch.1);
        outages.sort_by_key(|outage| outage.stretch);
        outages
    }

    /// A Service that had no ready pod although the workload always had one, as a Service for a primary can.
    pub fn emptied_service(&self) -> Option<&'a str> {
        let is_emptied = |service: &&String| self.log.workloads.unserved(service).iter().any(|it| it.0 >= self.since());
        let service = self.workload.profile.services.iter().find(is_emptied)?;
        self.workload.below(1).iter().all(|stretch| stretch.1 <= self.since()).then_some(service)
    }

    /// When it had fewer pods that could serve than it wants.
    pub fn shortfalls(&self) -> Vec<Stretch> {
        let below = self.workload.below(self.wanted()).into_iter().map(|(from, to)| (from.max(self.since()), to));
        merged(below.chain(self.deaths().map(|(_, stretch, _)| stretch)).collect())
    }

    /// For each fault that killed its pods: when those were dead and still listed as ready, and whether they were all.
    fn deaths(&self) -> impl Iterator<Item = (FaultId, Stretch, bool)> {
        let log = self.log;
        log.fault_ids().filter_map(move |id| {
            let fault = log.fault(id);
            let loss = fault.loss_of_workload(self.object()).filter(|loss| loss.taken > 0)?;
            if fault.start.manner() != Manner::Abrupt || !evidence::has_bitten(log, id) {
                return None;
            }
            let taken = self.workload.pods.values().filter(|pod| fault.takes(pod) && pod.ready.is_some());
            let withdrawn = taken.map(|pod| first_from(&pod.withdrawals, fault.at).unwrap_or(Time::MAX)).max()?;
            let until = withdrawn.min(log.undone_at(id).unwrap_or(Time::MAX));
            // A command can return long after its machine has stopped, but the pods are not known to be dead before.
            Some((id, (fault.applied.unwrap_or(fault.at).min(until), until), loss.taken == loss.ready))
        })
    }

    /// Where it lost pods, or was to.
    pub fn nodes(&self) -> Vec<String> {
        let is_taken = |pod: &&PodLog| self.log.runner.faults.iter().any(|fault| fault.takes(pod));
        let pods = self.workload.pods.values().filter(is_taken).chain(self.withdrawals.iter().map(|it| it.pod));
        pods.filter_map(|pod| pod.state.node.clone()).collect::<BTreeSet<_>>().into_iter().collect()
    }
}

/// Until when a pod that was withdrawn at a moment went on serving, as far as its preStop sleep shows.
pub fn serves_until(workload: &WorkloadLog, pod: &PodLog, withdrawn: Time) -> Time {
    let sleep_s =
        workload.profile.pre_stop.and_then(|hook| hook.sleep_s).filter(|_| pod.terminating == Some(withdrawn));
    (withdrawn + Duration::from_secs(sleep_s.unwrap_or_default())).min(pod.ended.unwrap_or(Time::MAX)).max(withdrawn)
}

/// `None` before any fault, and for a pod that has simply finished its work.
fn withdrawal<'a>(log: &RunLog, workload: &WorkloadLog, pod: &'a PodLog, at: Time) -> Option<Withdrawal<'a>> {
    let latest = log.fault_at(at)?;
    let (fault, object) = (log.fault(latest), &workload.profile.object);
    let of_round = (0..=latest.0).rev().map(FaultId).take_while(|&id| log.fault(id).round == fault.round);
    let mut in_force = of_round.filter(|&id| log.fault(id).is_in_force_at(at));
    let is_quiet = in_force.clone().next().is_none();
    if let Some(taker) = in_force.find(|&id| log.fault(id).takes(pod)) {
        return Some(Withdrawal { at, pod, fault: taker, reason: Reason::Displaced });
    }
    let is_deleted = pod.terminating.is_some_and(|since| since <= at + WATCH_LAG) || pod.state.pushed_out;
    let is_commanded = match fault.start.manner() {
        // A rollout that a watch saw has its victims.
        _ if fault.sighting.is_some() => false,
        Manner::Rolling => !log.outside.between(fault.at, at + WATCH_LAG).iter().any(|change| change.is_about(object)),
        Manner::Scaled => fault.start.parameters.get("workload") == Some(&Parameter::Text(object.clone())),
        Manner::Graceful | Manner::Abrupt | Manner::Collected | Manner::Cordoned => false,
    };
    let node = pod.state.node.as_ref().and_then(|node| log.cluster.nodes.get(node));
    let has_lost_node =
        node.and_then(|node| first_from(&node.not_ready, at - NODE_LEAD)).is_some_and(|lost| lost <= at + NODE_LEAD);
    let reason = match preemptor(log, pod) {
        Some(by) => Reason::Preempted { by },
        None if (is_deleted || has_lost_node) && is_commanded => Reason::Displaced,
        None if is_deleted || has_lost_node => Reason::Others,
        None if workload.profile.nature == Nature::Batch => return None,
        None if is_quiet || workload.lost_a_pod_in(Time::ZERO, log.fault(FaultId(0)).at) => Reason::Others,
        None => Reason::Unwell,
    };
    Some(Withdrawal { at, pod, fault: latest, reason })
}

/// The displaced workload whose new pod was waiting when a pod was preempted, and was given that pod's node.
pub fn preemptor(log: &RunLog, victim: &PodLog) -> Option<String> {
    let at = victim.preempted?;
    let fault = log.fault(log.fault_at(at)?);
    let took_its_room = |pod: &PodLog| {
        (fault.at..=at + WATCH_LAG).contains(&pod.created)
            && pod.scheduled.is_none_or(|scheduled| scheduled >= at)
            && pod.nominated.as_ref().or(pod.state.node.as_ref()) == victim.state.node.as_ref()
    };
    let mut displaced = fault.start.workloads.iter().flatten().filter_map(|it| log.workloads.by_object.get(&it.object));
    Some(displaced.find(|workload| workload.pods.values().any(took_its_room))?.profile.object.clone())
}
