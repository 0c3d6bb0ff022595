//! The workloads that a gap could be laid to, and the times at which each could not serve.

use std::collections::BTreeSet;

use super::{Failure, Suspect};
use crate::analysis::fault_on_target::FaultOnTarget;
use crate::analysis::impact::harm::{self, Harm, Reason};
use crate::analysis::impact::target_object;
use crate::analysis::log::cluster::PodLog;
use crate::analysis::log::endpoints::{ROUTING_LAG, WATCH_LAG};
use crate::analysis::log::workloads::{Stretch, WorkloadLog, stretches};
use crate::analysis::log::{FaultLog, first_from};
use crate::model::{Link, Manner, Time};

/// The pods of one Service, with what is known of their place on the target's path.
pub struct Party<'a> {
    on: FaultOnTarget<'a>,
    /// For a pod that does not say which workload it is of.
    object: String,
    /// `None` if nothing puts it on the path.
    pub link: Option<Link>,
    service: String,
    pods: Vec<&'a PodLog>,
    /// When the Service had no ready pod.
    unserved: Vec<Stretch>,
    /// Its ready pods when the fault began, and how many of them the fault takes.
    ready: usize,
    taken: usize,
}

/// The target's own Service, its other hops, and every other followed workload that has a Service.
pub fn all(on: FaultOnTarget<'_>) -> Vec<Party<'_>> {
    let mut parties = Vec::from_iter(own(on));
    let is_watched = !parties.is_empty();
    for (object, workload) in &on.log.workloads.by_object {
        match on.target.info.path.hops.iter().find(|hop| hop.workload == *object) {
            Some(hop) if hop.link == Link::Own && is_watched => {}
            Some(hop) => parties.push(followed(on, workload, &hop.service, Some(hop.link.clone()))),
            None => {
                parties.extend(workload.profile.services.iter().map(|service| followed(on, workload, service, None)))
            }
        }
    }
    parties
}

/// Its endpoints are watched themselves, which is exact, and needs no right to watch every pod.
fn own(on: FaultOnTarget<'_>) -> Option<Party<'_>> {
    let levels = on.target.endpoints.levels.iter();
    Some(Party {
        on,
        object: target_object(on.target),
        link: Some(Link::Own),
        service: on.target.info.service.clone()?,
        pods: on.target_pods().collect(),
        unserved: stretches(levels.map(|level| (level.at, level.ready == 0))),
        ready: on.before().map_or(0, |before| before.ready),
        taken: on.before().map_or(0, |before| before.hit.len()),
    })
}

fn followed<'a>(on: FaultOnTarget<'a>, workload: &'a WorkloadLog, service: &str, link: Option<Link>) -> Party<'a> {
    let loss = on.loss_of(service).filter(|_| on.fault.loss_of_workload(&workload.profile.object).is_some());
    let mut unserved = on.log.workloads.unserved(service).to_vec();
    // Several workloads can be behind one Service.
    unserved.retain(|&(from, _)| workload.lost_a_pod_in(from - ROUTING_LAG, from));
    Party {
        on,
        object: workload.profile.object.clone(),
        link,
        service: service.to_owned(),
        pods: workload.pods.values().collect(),
        unserved,
        ready: loss.map_or(0, |loss| loss.ready),
        taken: loss.map_or(0, |loss| loss.taken),
    }
}

impl<'a> Party<'a> {
    /// The times at which it had no pod to serve, or had some on a dead node.
    pub fn outages(&self) -> Vec<Suspect> {
        let mut suspects = Vec::from_iter(self.death());
        for &(from, to) in &self.unserved {
            match suspects.first_mut().filter(|death| {
                death.is_total() && from <= death.to.min(self.on.span_end()) + WATCH_LAG && death.from <= from
            }) {
                Some(death) => death.to = to,
                None => suspects.push(self.emptiness(from, to)),
            }
        }
        suspects
    }

    /// The time for which the pods on a killed node were still listed as ready. It has no end if they always were.
    fn death(&self) -> Option<Suspect> {
        let fault = self.on.fault;
        let dead: Vec<_> = self.pods.iter().filter(|pod| fault.takes(pod) && pod.ready.is_some()).collect();
        let withdrawn = dead.iter().map(|pod| first_from(&pod.withdrawals, fault.at).unwrap_or(Time::MAX)).max()?;
        let failure = Failure::DeadNode {
            taken: self.taken,
            ready: self.ready,
            nodes: nodes_of(dead.iter().copied().copied()),
            pinned: false,
            is_cut_off: fault.start.is_partition,
        };
        (fault.start.manner() == Manner::Abrupt && self.taken > 0)
            .then(|| self.suspect(Some(dead[0]), failure, (fault.at, withdrawn)))
    }

    fn emptiness(&self, from: Time, to: Time) -> Suspect {
        let withdrawn = |pod: &PodLog| pod.withdrawals.iter().copied().rfind(|&at| at <= from + WATCH_LAG);
        let last = self.pods.iter().copied().filter(|pod| withdrawn(pod).is_some()).max_by_key(|pod| withdrawn(pod));
        let failure = match last.and_then(|pod| Some((pod, harm::preemptor(self.on.log, pod)?))) {
            Some((pod, by)) => Failure::Preempted { by, node: pod.state.node.clone().unwrap_or_default() },
            None => self.shared_loss(from).unwrap_or_else(|| {
                let nodes = nodes_of(self.pods.iter().copied().filter(|pod| self.on.fault.takes(pod)));
                Failure::NoReadyPod { taken: self.taken, ready: self.ready, nodes }
            }),
        };
        let suspect = self.suspect(last, failure, (from, to));
        // Routing falls back on pods that are stopping, for as long as they answer.
        let stopped = last.map_or(from, |pod| pod.ended.filter(|_| pod.terminating.is_some()).unwrap_or(from));
        Suspect { served_until: stopped.clamp(from, to), was_moved: self.was_moved(), ..suspect }
    }

    /// How it came to have no pod at `from`, if several overlapping faults each took some before any was replaced.
    fn shared_loss(&self, from: Time) -> Option<Failure> {
        self.on.fault.sighting.as_ref()?;
        let whole = self.pods.iter().filter_map(|pod| pod.ready).filter(|ready| *ready <= from).max()?;
        let (mut faults, mut taken) = (BTreeSet::new(), Vec::new());
        for pod in &self.pods {
            let Some(at) = first_from(&pod.withdrawals, whole).filter(|at| *at <= from + WATCH_LAG) else { continue };
            let is_taker =
                |fault: &FaultLog| fault.start.manner().is_aimed() && fault.is_in_force_at(at) && fault.takes(pod);
            faults.insert(self.on.log.runner.faults.iter().position(is_taker)?);
            taken.push(*pod);
        }
        (faults.len() > 1).then(|| Failure::NoReadyPod {
            taken: taken.len(),
            ready: taken.len(),
            nodes: nodes_of(taken.into_iter()),
        })
    }

    /// Whether the fault takes a pod that was made when an earlier one had taken another.
    fn was_moved(&self) -> bool {
        let (log, fault) = (self.on.log, self.on.fault);
        let earlier = log.runner.faults[..self.on.id.0]
            .iter()
            .filter(|it| it.round == fault.round && it.start.manner().is_aimed());
        let took_one: Vec<_> = earlier.filter(|it| self.pods.iter().any(|pod| it.takes(pod))).collect();
        let is_replacement = |pod: &PodLog| took_one.iter().any(|earlier| earlier.is_in_force_at(pod.created));
        self.pods.iter().any(|pod| fault.takes(pod) && is_replacement(pod))
    }

    /// The new pods that got requests before they could serve them, for a gap that lasts until `gap_end`.
    pub fn early_starts(&self, gap_end: Time) -> Vec<Suspect> {
        let new = self.pods.iter().filter(|pod| pod.created >= self.on.fault.at);
        let early = new.filter_map(|pod| {
            let (profile, name) = (&self.workload_of(pod)?.profile, pod.state.name.clone());
            if profile.publishing_unready.contains(&self.service) {
                let stretch = (pod.scheduled?, pod.ready.unwrap_or(Time::MAX));
                Some(self.suspect(Some(pod), Failure::RoutedUnready { pod: name }, stretch))
            } else {
                // Nothing tells when it began to listen, but for the end of the gap.
                let ready = pod.ready.filter(|&ready| profile.lacks_probe && ready + WATCH_LAG < gap_end)?;
                Some(self.suspect(Some(pod), Failure::NotListening { pod: name }, (ready, gap_end)))
            }
        });
        early.map(|suspect| Suspect { by_fault: true, ..suspect }).collect()
    }

    /// The part of a gap in which it had ready pods, if the fault had replaced every one of them.
    pub fn renewed_in(&self, (start, end): Stretch) -> Option<Suspect> {
        let is_ready = |pod: &&&PodLog| pod.ready.is_some_and(|at| at < end) && pod.left().is_none_or(|at| at >= end);
        let ready: Vec<_> = self.pods.iter().filter(is_ready).collect();
        let since = ready.iter().filter_map(|pod| pod.ready).min().filter(|&since| since > self.on.fault.at)?;
        let suspect = self.suspect(Some(ready[0]), Failure::StaleAddresses, (since.max(start), end));
        Some(Suspect { by_fault: true, ..suspect })
    }

    /// The time for which the fault left each of these nodes with no ready pod of it.
    pub fn absence_from(&self, nodes: &[String]) -> Option<Suspect> {
        let fault = self.on.fault;
        let absence = |node: &String| {
            let here = self.pods.iter().copied().filter(|pod| pod.state.node.as_ref() == Some(node));
            let (taken, others): (Vec<_>, Vec<_>) = here.partition(|pod| fault.takes(pod));
            let from = taken.iter().filter_map(|pod| first_from(&pod.withdrawals, fault.at)).max()?;
            let staying = others.iter().filter(|pod| pod.left().is_none_or(|left| left > from));
            let to = staying.filter_map(|pod| pod.ready).min().unwrap_or(Time::MAX);
            (from < to).then_some((taken[0], from, to))
        };
        let all: Vec<_> = nodes.iter().map(absence).collect::<Option<_>>()?;
        let (pod, from, _) = *all.iter().min_by_key(|(_, from, _)| *from)?;
        let to = all.iter().map(|(_, _, to)| *to).max()?;
        Some(self.suspect(Some(pod), Failure::NoLocalPod { nodes: nodes.to_vec() }, (from, to)))
    }

    /// The pod that was shutting down when a gap began. One with a preStop sleep is told to only when that is over.
    pub fn shutdown_at(&self, (start, end): Stretch) -> Option<Suspect> {
        if matches!(self.on.manner(), Manner::Abrupt | Manner::Collected) {
            return None;
        }
        let shutdown = |pod: &PodLog| {
            let left = pod.left()?;
            let signalled = self.workload_of(pod).map_or(left, |workload| harm::serves_until(workload, pod, left));
            Some((signalled, pod.ended.unwrap_or(signalled)))
        };
        let (pod, stretch) = self
            .pods
            .iter()
            .filter_map(|pod| Some((*pod, shutdown(pod)?)))
            .find(|&(_, (signalled, ended))| (signalled - WATCH_LAG..=ended + ROUTING_LAG).contains(&start))?;
        // Pods that stop one after another can share a gap, whose end tells only of the last.
        let last_left =
            self.pods.iter().filter_map(|pod| pod.left()).filter(|&left| left <= end).max().unwrap_or(start);
        let failure = Failure::StoppedEarly {
            pod: pod.state.name.clone(),
            reach: end - last_left.min(end),
            failing: end - start,
        };
        Some(self.suspect(Some(pod), failure, stretch))
    }

    fn suspect(&self, pod: Option<&PodLog>, failure: Failure, (from, to): Stretch) -> Suspect {
        let object = pod.and_then(|pod| pod.state.workload.clone()).unwrap_or_else(|| self.object.clone());
        let harm = Harm::named(self.on.log, &object);
        let withdrawals = harm.iter().flat_map(|harm| &harm.withdrawals);
        let last =
            withdrawals.filter(|it| pod.is_some_and(|pod| it.pod.state.uid == pod.state.uid)).max_by_key(|it| it.at);
        let by_fault = last.is_none_or(|withdrawal| withdrawal.reason != Reason::Others);
        Suspect {
            object,
            service: self.service.clone(),
            link: self.link.clone(),
            failure,
            from,
            served_until: from,
            to,
            by_fault,
            was_moved: false,
        }
    }

    fn workload_of(&self, pod: &PodLog) -> Option<&'a WorkloadLog> {
        self.on.log.workloads.by_object.get(pod.state.workload.as_ref()?)
    }
}

fn nodes_of<'a>(pods: impl Iterator<Item = &'a PodLog>) -> Vec<String> {
    let mut nodes: Vec<_> = pods.filter_map(|pod| pod.state.node.clone()).collect();
    nodes.sort();
    nodes.dedup();
    nodes
}
