//! Where the time went: a fault's recovery cut into phases, along the path of its last replacement.

use std::time::Duration;

use super::between;
use super::convergence::EndpointRecovery;
use super::fault_on_target::FaultOnTarget;
use super::log::cluster::{NodeLog, PodLog};
use super::log::endpoints::WATCH_LAG;
use super::obstacles::{self, Obstacle, Wait};
use crate::model::{Manner, Time};

/// What the cluster said is quoted for a phase of this length or more.
const LONG_PHASE: Duration = Duration::from_secs(5);

/// One recovery, cut into phases.
#[derive(Debug, Clone)]
pub struct RecoveryPhases {
    /// End to end from the fault's start. There is at least one.
    pub phases: Vec<TimedPhase>,
    /// In order, each with its seconds from the fault's start. The last heartbeat comes before that.
    pub milestones: Vec<(MilestoneKind, f64)>,
    /// Set if the fault was a node's death.
    pub death: Option<NodeDeath>,
}

/// A phase, and how long it took.
#[derive(Debug, Clone)]
pub struct TimedPhase {
    pub kind: PhaseKind,
    pub seconds: f64,
    /// False if it was still going on when the wait ended.
    pub finished: bool,
    /// What the cluster said about it at the time, if it was long or unfinished.
    pub said: Vec<Obstacle>,
}

/// What the cluster is doing in one part of a recovery.
#[derive(Debug, Clone, PartialEq)]
pub enum PhaseKind {
    Detection,
    Withdrawal,
    /// The pods were never replaced, and came back with their node.
    NodeReturn,
    Tainting,
    Toleration,
    GarbageCollection,
    BlockedByBudget(String),
    Eviction,
    /// A controller took pods away and made none.
    ScaleDown,
    /// Someone else lowered the replicas before a replacement was Ready.
    ScaledIn,
    Termination,
    /// A pod on a dead node cannot be seen to stop, and its replacement needs its name.
    HeldByDeadNode,
    PodCreation,
    Scheduling,
    ImagePull,
    ContainerStart,
    StartUp,
    ReadinessGate,
    Routing,
}

/// A moment of a recovery.
#[derive(Debug, Clone, Copy)]
pub enum MilestoneKind {
    LastHeartbeat,
    NodeNotReady,
    Tainted,
    EndpointsWithdrawn,
    LastFailedRequest,
    PodsEvicted,
    OldPodsStopped,
    ReplacementScheduled,
    ReplacementStarted,
    ReplacementReady,
    InEndpoints,
}

/// The timers that a node's death ran into. Times are seconds from the fault's start.
#[derive(Debug, Clone)]
pub struct NodeDeath {
    /// When the node was marked not ready, if it was.
    pub detected_s: Option<f64>,
    pub last_heartbeat_s: Option<f64>,
    /// That of the target's pods on it, if any was seen.
    pub toleration: Option<Toleration>,
    /// Their replacements need their names, so no toleration brings those sooner.
    pub has_named_pods: bool,
}

/// How long a pod stays on an unreachable node.
#[derive(Debug, Clone, Copy)]
pub enum Toleration {
    Seconds(u64),
    ForEver,
}

/// A phase, and the moment that ends it, if that came.
type PhaseEnd = (PhaseKind, Option<Time>);

/// The pods and moments that a recovery is cut by.
struct Evidence<'a> {
    on: FaultOnTarget<'a>,
    recovery: &'a EndpointRecovery,
    nodes: Vec<&'a NodeLog>,
    old: Vec<&'a PodLog>,
    new: Option<&'a PodLog>,
}

/// The phases of a recovery; `None` if there was nothing to recover from, or it went unwatched.
pub(super) fn of(on: FaultOnTarget, recovery: &EndpointRecovery) -> Option<RecoveryPhases> {
    if recovery.affected == 0 || recovery.watch_lost {
        return None;
    }
    let evidence = Evidence {
        on,
        recovery,
        nodes: on.fault.start.nodes.iter().filter_map(|name| on.log.cluster.nodes.get(name)).collect(),
        old: on.hit_pods().collect(),
        new: if recovery.scaled_in { None } else { last_replacement(on, recovery) },
    };
    let mut ends = evidence.leaving();
    if recovery.scaled_in {
        ends.push((PhaseKind::ScaledIn, recovery.restored));
    } else {
        ends.extend(evidence.replacing());
        ends.push((PhaseKind::Routing, recovery.restored));
    }
    Some(RecoveryPhases {
        phases: evidence.lay_out(ends),
        milestones: evidence.milestones(),
        death: (on.manner() == Manner::Abrupt).then(|| evidence.death()),
    })
}

impl Evidence<'_> {
    /// The phases in which the old pods go.
    fn leaving(&self) -> Vec<PhaseEnd> {
        let EndpointRecovery { withdrawn, restored, .. } = *self.recovery;
        match self.on.manner() {
            Manner::Abrupt => self.dying(),
            Manner::Collected => vec![(PhaseKind::GarbageCollection, self.evicted().or(withdrawn))],
            Manner::Graceful => {
                let waits = self.on.fault.waits.iter().filter(|wait| self.on.hits(&wait.uid));
                let last_wait = waits.max_by_key(|wait| wait.to.unwrap_or(Time::MAX));
                let kind =
                    last_wait.map_or(PhaseKind::Eviction, |wait| PhaseKind::BlockedByBudget(wait.budget.clone()));
                vec![(kind, self.evicted().or(withdrawn))]
            }
            Manner::Rolling | Manner::Scaled if self.new.is_none() && restored.is_some() => {
                vec![(PhaseKind::ScaleDown, restored)]
            }
            Manner::Rolling | Manner::Scaled | Manner::Cordoned => Vec::new(),
        }
    }

    /// The phases in which the control plane gives up on a silent node.
    fn dying(&self) -> Vec<PhaseEnd> {
        let EndpointRecovery { withdrawn, restored, .. } = *self.recovery;
        // A node that shuts down politely withdraws its pods before it is missed.
        let mut ends = vec![(PhaseKind::Detection, self.not_ready().or(withdrawn)), (PhaseKind::Withdrawal, withdrawn)];
        if self.new.is_none() && self.recovery.is_assisted() {
            ends.push((PhaseKind::NodeReturn, restored));
            return ends;
        }
        // A toleration runs from the taint, unless something else removed the pods first.
        let (tainted, evicted) = (self.tainted(), self.evicted());
        if tainted.is_some_and(|tainted| evicted.is_none_or(|evicted| tainted <= evicted)) {
            ends.push((PhaseKind::Tainting, tainted));
        }
        ends.push((PhaseKind::Toleration, evicted));
        ends
    }

    /// The phases in which the replacement comes, or is waited for.
    fn replacing(&self) -> Vec<PhaseEnd> {
        let (new, recovery) = (self.new, self.recovery);
        let mut ends = Vec::new();
        if new.is_none() && recovery.restored.is_some() {
            return ends;
        }
        // A StatefulSet's pod must be gone before its namesake is made. Others stop beside their replacement.
        let awaited = self.old.iter().find(|old| match new {
            Some(new) => old.state.name == new.state.name,
            None => old.ended.is_none_or(|at| at > recovery.until) && !is_a_deployments(old),
        });
        if let Some(old) = awaited {
            let is_dead = self.on.manner() == Manner::Abrupt && self.on.has_named_pods();
            ends.push((if is_dead { PhaseKind::HeldByDeadNode } else { PhaseKind::Termination }, old.ended));
        }
        ends.push((PhaseKind::PodCreation, new.map(|pod| pod.created)));
        ends.push((PhaseKind::Scheduling, new.and_then(|pod| pod.scheduled)));
        if let Some(pod) = new.filter(|pod| pod.pulling.is_some()) {
            ends.push((PhaseKind::ImagePull, pod.pulled.or(pod.running)));
        }
        // The endpoint can be heard of a moment before the pod itself.
        let ready = self.within(new.and_then(|pod| pod.ready)).or(recovery.restored);
        let running = self.within(new.and_then(|pod| pod.running)).or(ready);
        ends.push((PhaseKind::ContainerStart, running.map(|at| at.min(ready.unwrap_or(at)))));
        // A gate can hold a pod for a moment, as for the load balancer to take it, and is then a phase as any other.
        let gated = self.within(new.and_then(|pod| pod.gated));
        ends.push((PhaseKind::StartUp, gated.or(ready)));
        ends.extend(gated.map(|_| (PhaseKind::ReadinessGate, ready)));
        ends
    }

    /// Lays the phases end to end. The first that did not end runs to the recovery's end, and is the last.
    fn lay_out(&self, ends: Vec<PhaseEnd>) -> Vec<TimedPhase> {
        let (mut from, until) = (self.on.fault.at, self.recovery.until);
        let recovered = ends.last().is_some_and(|(_, end)| end.is_some());
        let mut phases = Vec::new();
        for (kind, end) in ends {
            let (to, finished) = match end.filter(|&end| end <= until) {
                Some(end) => (end.max(from), true),
                None if recovered => continue,
                None => (until, false),
            };
            let said = if !finished || to - from >= LONG_PHASE { self.said(&kind, from, to) } else { Vec::new() };
            phases.push(TimedPhase { kind, seconds: between(from, to), finished, said });
            from = to;
            if !finished {
                break;
            }
        }
        phases
    }

    fn said(&self, phase: &PhaseKind, from: Time, to: Time) -> Vec<Obstacle> {
        let wait = match phase {
            PhaseKind::PodCreation => Wait::Creation,
            PhaseKind::Scheduling => Wait::Scheduling,
            PhaseKind::ImagePull | PhaseKind::ContainerStart => Wait::Start,
            PhaseKind::StartUp => Wait::Readiness,
            PhaseKind::ReadinessGate => Wait::Gate,
            PhaseKind::Routing => Wait::Routing,
            PhaseKind::Termination => Wait::Termination,
            _ => return Vec::new(),
        };
        let pods = if wait == Wait::Termination { self.old.clone() } else { Vec::from_iter(self.new) };
        let of_pods = pods.into_iter().flat_map(|pod| obstacles::about_pod(pod, wait, from - WATCH_LAG..=to));
        let of_owners = obstacles::about_owners(&obstacles::own_warnings(self.on), &[wait], from - WATCH_LAG..=to);
        of_pods.chain(of_owners).collect()
    }

    fn milestones(&self) -> Vec<(MilestoneKind, f64)> {
        let (began, new, recovery) = (self.on.fault.at, self.new, self.recovery);
        let moments = [
            (MilestoneKind::NodeNotReady, self.not_ready()),
            (MilestoneKind::Tainted, self.tainted()),
            (MilestoneKind::EndpointsWithdrawn, recovery.withdrawn),
            (
                MilestoneKind::LastFailedRequest,
                self.on
                    .target
                    .traffic
                    .last_failure_in(began, self.on.span_end())
                    .filter(|_| self.on.target.sends_requests()),
            ),
            (MilestoneKind::PodsEvicted, self.evicted()),
            (MilestoneKind::OldPodsStopped, last_of(self.old.iter().map(|pod| self.within(pod.ended)))),
            (MilestoneKind::ReplacementScheduled, self.within(new.and_then(|pod| pod.scheduled))),
            (MilestoneKind::ReplacementStarted, self.within(new.and_then(|pod| pod.running))),
            (
                MilestoneKind::ReplacementReady,
                new.zip(recovery.restored).and_then(|(pod, at)| Some(pod.ready?.min(at))),
            ),
            (MilestoneKind::InEndpoints, recovery.restored.filter(|_| !recovery.scaled_in)),
        ];
        let mut milestones =
            Vec::from_iter(self.last_heartbeat_s().map(|after_s| (MilestoneKind::LastHeartbeat, after_s)));
        milestones.extend(moments.into_iter().filter_map(|(kind, at)| Some((kind, between(began, at?)))));
        milestones.sort_by(|(_, a), (_, b)| a.total_cmp(b));
        milestones
    }

    fn death(&self) -> NodeDeath {
        NodeDeath {
            detected_s: self.not_ready().map(|at| between(self.on.fault.at, at)),
            last_heartbeat_s: self.last_heartbeat_s(),
            has_named_pods: self.on.has_named_pods(),
            toleration: self
                .old
                .first()
                .map(|pod| pod.state.toleration_s.map_or(Toleration::ForEver, Toleration::Seconds)),
        }
    }

    /// A moment, if it lies in the recovery.
    fn within(&self, at: Option<Time>) -> Option<Time> {
        at.filter(|at| (self.on.fault.at..=self.recovery.until).contains(at))
    }

    fn not_ready(&self) -> Option<Time> {
        last_of(self.nodes.iter().map(|node| node.not_ready.iter().find_map(|&at| self.within(Some(at)))))
    }

    fn tainted(&self) -> Option<Time> {
        last_of(self.nodes.iter().map(|node| node.tainted.iter().find_map(|&at| self.within(Some(at)))))
    }

    fn evicted(&self) -> Option<Time> {
        last_of(self.old.iter().map(|pod| self.within(pod.left())))
    }

    /// The nodes' last heartbeat before they were missed, in seconds from the fault's start and so normally negative.
    fn last_heartbeat_s(&self) -> Option<f64> {
        let missed = self.not_ready().unwrap_or(self.recovery.until);
        let beats = self.nodes.iter().flat_map(|node| &node.heartbeats).filter(|(heard, _)| *heard < missed);
        let (heard, age) = beats.max_by_key(|(heard, _)| *heard)?;
        Some(((heard.seconds() - age.as_secs_f64() - self.on.fault.at.seconds()) * 1e6).round() / 1e6)
    }
}

/// The new pod that completed the recovery, or else the newest one that never became ready.
fn last_replacement<'a>(on: FaultOnTarget<'a>, recovery: &EndpointRecovery) -> Option<&'a PodLog> {
    let is_new = |pod: &&PodLog| (on.fault.at..=recovery.until).contains(&pod.created);
    match recovery.restored {
        Some(at) => {
            let flips = on.target.endpoints.flips_in(on.fault.at, at).iter().rev();
            flips.filter(|flip| flip.ready).find_map(|flip| on.log.cluster.pods.get(&flip.id).filter(is_new))
        }
        None => {
            let unready = on.target_pods().filter(|pod| pod.ready.is_none_or(|at| at > recovery.until));
            unready.filter(is_new).max_by_key(|pod| pod.created)
        }
    }
}

fn is_a_deployments(pod: &PodLog) -> bool {
    pod.state.workload.as_ref().is_some_and(|workload| workload.starts_with("Deployment "))
}

/// When the last of several things happened, if they all did.
fn last_of(times: impl Iterator<Item = Option<Time>>) -> Option<Time> {
    times.collect::<Option<Vec<_>>>()?.into_iter().max()
}
