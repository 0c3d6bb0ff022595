//! Where the time went: a fault's recovery cut into phases, along the path of its last replacement.

use super::convergence::Course;
use super::lives::{NodeLife, PodLife};
use super::result::{Breakdown, Milestone, Phase};
use super::{Analysis, between};
use crate::model::{Manner, Time};
use crate::text;

const DEFAULT_TOLERATION_S: u64 = 300;
const MONITOR_PERIOD_S: f64 = 5.0;
const HEARTBEAT_S: f64 = 10.0;

/// A phase, and the moment that ends it, if that came.
struct Stage {
    name: String,
    end: Option<Time>,
    governed_by: &'static str,
    tuning: &'static str,
}

fn stage(name: &str, end: Option<Time>, (governed_by, tuning): (&'static str, &'static str)) -> Stage {
    Stage { name: name.to_owned(), end, governed_by, tuning }
}

// What governs each phase, and what tuning it would gain and risk.
const DETECTION: (&str, &str) = (
    "kube-controller-manager's --node-monitor-grace-period and --node-monitor-period, and the kubelet's \
     nodeLeaseDurationSeconds",
    "Each second taken off the grace period is a second less of traffic sent to dead pods. The risk is that a slow \
     API server or a network blip then withdraws healthy pods. Managed clusters rarely expose it; client retries \
     or a load balancer's own health checks work anywhere.",
);
const WITHDRAWAL: (&str, &str) = (
    "the node and EndpointSlice controllers",
    "This is normally under a second; if it is not, look at the controller manager's load and API rate limit.",
);
const TAINTING: (&str, &str) = (
    "kube-controller-manager's --node-eviction-rate, which by default taints one node of a zone every 10 s",
    "It taints more slowly still, or not at all, when most of a zone is down. A higher rate evicts more pods at once \
     when it is the control plane that is cut off.",
);
const TOLERATION: (&str, &str) = (
    "the pod's tolerationSeconds for node.kubernetes.io/unreachable and not-ready",
    "A shorter toleration brings replacements that much sooner, but spares no request, since the endpoints are \
     withdrawn already. The risk is that a brief partition then restarts every such pod on the node.",
);
const COLLECTION: (&str, &str) = (
    "the pod garbage collector, which runs every 20 s and gives a missing Node 40 s",
    "It has no setting. Drain a node before deleting it.",
);
const BUDGET: (&str, &str) = (
    "the budget's minAvailable or maxUnavailable, and how soon each replacement is Ready",
    "A looser budget drains faster, with fewer pods serving meanwhile. Spreading the replicas leaves fewer to wait for.",
);
const EVICTION: (&str, &str) = ("the API server and its admission webhooks", "Look for a slow webhook on evictions.");
const TERMINATION: (&str, &str) = (
    "terminationGracePeriodSeconds, preStop and any finalizers",
    "A quicker shutdown brings the replacement sooner, at the risk of cutting off requests in flight.",
);
const CREATION: (&str, &str) = (
    "the workload's controller, its rollout strategy, and quotas and admission",
    "In a rollout, a larger maxSurge creates pods sooner and needs spare capacity. Otherwise look at the \
     controller's events.",
);
const SCHEDULING: (&str, &str) = (
    "spare capacity, spread and affinity rules, and any autoscaler",
    "The scheduler's reason says which. Spare room costs idle capacity, and a looser rule costs spread.",
);
const PULL: (&str, &str) = (
    "the image's size, the registry and imagePullPolicy",
    "A smaller or pre-pulled image shortens it, at the cost of disk on every node.",
);
const CONTAINER_START: (&str, &str) = (
    "the kubelet and runtime: the sandbox, its network, volumes and init containers",
    "`kubectl describe pod` shows which of them was slow. A volume that must move between nodes is the usual one.",
);
const START_UP: (&str, &str) = (
    "the application's start, and its readiness probe's initialDelaySeconds and periodSeconds",
    "A faster start or a more frequent probe shortens it; a probe that passes too early sends traffic to a pod \
     that cannot serve it.",
);
const ROUTING: (&str, &str) =
    ("the EndpointSlice controller and its --endpointslice-updates-batch-period", WITHDRAWAL.1);
const RETURN: (&str, &str) = ("the undo, and the kubelet reporting its pods Ready again", "");

impl Analysis {
    pub(super) fn breakdown(&self, index: usize, target: usize, course: &Course) -> Option<Breakdown> {
        if course.affected == 0 {
            return None;
        }
        let fault = &self.faults[index];
        let within = |at: &Time| (fault.at..=course.until).contains(at);
        let nodes: Vec<_> = fault.start.nodes.iter().filter_map(|name| self.nodes.get(name)).collect();
        let old: Vec<_> = self.affected_pods(index, target).collect();
        let not_ready = last_of(nodes.iter().map(|node| node.not_ready.iter().copied().find(within)));
        let tainted = last_of(nodes.iter().map(|node| node.tainted.iter().copied().find(within)));
        let evicted = last_of(old.iter().map(|pod| pod.left().filter(within)));
        let new = self.last_replacement(index, target, course);

        let mut stages = match fault.start.manner() {
            Manner::Abrupt => {
                // A node that shuts down politely withdraws its pods before it is missed.
                let mut stages = vec![
                    stage("detection", not_ready.or(course.withdrawn), DETECTION),
                    stage("withdrawal", course.withdrawn, WITHDRAWAL),
                ];
                if new.is_none() && course.assisted {
                    stages.push(stage("until the node returned", course.restored, RETURN));
                } else {
                    // A toleration runs from the taint, unless something else removed the pods first.
                    let awaited = tainted.filter(|at| evicted.is_none_or(|evicted| *at <= evicted));
                    stages.extend(awaited.map(|at| stage("tainting", Some(at), TAINTING)));
                    stages.push(stage("toleration", evicted, TOLERATION));
                }
                stages
            }
            Manner::Collected => vec![stage("pod garbage collection", evicted.or(course.withdrawn), COLLECTION)],
            Manner::Graceful => vec![self.eviction_stage(index, target, evicted.or(course.withdrawn))],
            Manner::Rolling if new.is_none() && course.restored.is_some() => {
                vec![stage("withdrawal", course.restored, CREATION)]
            }
            Manner::Rolling => Vec::new(),
        };
        if new.is_some() || course.restored.is_none() {
            // A StatefulSet's pod must be gone before its namesake is made. Others stop beside their replacement.
            let namesake = new.and_then(|new| old.iter().find(|pod| pod.state.name == new.state.name));
            let lingering = old.iter().find(|pod| new.is_none() && pod.ended.is_none_or(|at| at > course.until));
            stages.extend(namesake.or(lingering).map(|pod| stage("termination", pod.ended, TERMINATION)));
            stages.push(stage("pod creation", new.map(|pod| pod.created), CREATION));
            stages.push(stage("scheduling", new.and_then(|pod| pod.scheduled), SCHEDULING));
            stages.extend(
                new.filter(|pod| pod.pulling.is_some())
                    .map(|pod| stage("image pull", pod.pulled.or(pod.running), PULL)),
            );
            // The endpoint can be heard of a moment before the pod itself.
            let ready = new.and_then(|pod| pod.ready).filter(within).or(course.restored);
            let running = new.and_then(|pod| pod.running).filter(within).or(ready);
            stages.push(stage("container start", running.map(|at| at.min(ready.unwrap_or(at))), CONTAINER_START));
            stages.push(stage("start-up", ready, START_UP));
        }
        stages.push(stage("routing", course.restored, ROUTING));

        let phases = cut(&stages, fault.at, course.until);
        let (longest, governing) = phases.iter().max_by(|a, b| a.0.seconds.total_cmp(&b.0.seconds))?;
        let mut advice = vec![format!(
            "The longest phase was {} ({}), governed by {}. {}",
            longest.name,
            text::seconds(longest.seconds),
            governing.governed_by,
            governing.tuning
        )];
        let heartbeat = last_heartbeat_s(&nodes, fault.at, not_ready.unwrap_or(course.until));
        if fault.start.manner() == Manner::Abrupt {
            advice.extend(not_ready.map(|at| self.against_defaults(between(fault.at, at), heartbeat)));
            advice.extend(old.first().map(|pod| about_toleration(pod)));
            advice.extend((longest.name != "detection").then(|| DETECTION.1.to_owned()));
        }

        let moments = [
            ("node not ready", not_ready),
            ("tainted", tainted),
            ("endpoints withdrawn", course.withdrawn),
            ("last failed request", self.targets[target].traffic.last_failure_in(fault.at, self.span_end(index))),
            ("pods evicted", evicted),
            ("old pods stopped", last_of(old.iter().map(|pod| pod.ended.filter(within)))),
            ("replacement scheduled", new.and_then(|pod| pod.scheduled).filter(within)),
            ("replacement started", new.and_then(|pod| pod.running).filter(within)),
            ("replacement Ready", new.zip(course.restored).and_then(|(pod, at)| Some(pod.ready?.min(at)))),
            ("in endpoints", course.restored),
        ];
        let moments = moments.into_iter().filter_map(|(name, at)| Some((name, between(fault.at, at?))));
        let mut milestones: Vec<_> = (heartbeat.map(|after_s| ("last heartbeat", after_s)).into_iter().chain(moments))
            .map(|(name, after_s)| Milestone { name: name.to_owned(), after_s })
            .collect();
        milestones.sort_by(|a, b| a.after_s.total_cmp(&b.after_s));

        let advice = advice.iter().map(|sentence| sentence.trim_end().to_owned()).collect();
        let longest = longest.name.clone();
        Some(Breakdown { phases: phases.into_iter().map(|(phase, _)| phase).collect(), milestones, longest, advice })
    }

    /// The new pod that completed the recovery, or else the newest one that never became ready.
    fn last_replacement(&self, index: usize, target: usize, course: &Course) -> Option<&PodLife> {
        let began = self.faults[index].at;
        let is_new = |pod: &&PodLife| (began..=course.until).contains(&pod.created);
        match course.restored {
            Some(at) => {
                let flips = self.targets[target].endpoints.flips_in(began, at).iter();
                flips.rev().filter(|flip| flip.ready).find_map(|flip| self.pods.get(&flip.id).filter(is_new))
            }
            None => (self.pods.values().filter(is_new))
                .filter(|pod| pod.state.targets.contains(&target) && pod.ready.is_none_or(|at| at > course.until))
                .max_by_key(|pod| pod.created),
        }
    }

    fn eviction_stage(&self, index: usize, target: usize, end: Option<Time>) -> Stage {
        let fault = &self.faults[index];
        let ours = |uid| fault.exposures[target].as_ref().is_some_and(|exposure| exposure.affected.contains(uid));
        match fault.waits.iter().filter(|wait| ours(&wait.uid)).max_by_key(|wait| wait.to.unwrap_or(Time::MAX)) {
            Some(wait) => stage(&format!("blocked by budget {}", wait.budget), end, BUDGET),
            None => stage("eviction", end, EVICTION),
        }
    }

    fn against_defaults(&self, detected_s: f64, heartbeat_s: Option<f64>) -> String {
        let version = &self.header.setting.kubernetes;
        let minor = version.split('.').nth(1).and_then(|minor| minor.trim_end_matches('+').parse::<u32>().ok());
        let grace = if minor.is_some_and(|minor| minor < 32) { 40.0 } else { 50.0 };
        let (soonest, latest) = (grace - HEARTBEAT_S, grace + MONITOR_PERIOD_S);
        let reading = if detected_s < soonest - 1.0 {
            "this cluster's timers are shorter, or the node announced its own shutdown"
        } else if detected_s > latest + MONITOR_PERIOD_S {
            "this cluster's timers are longer, or the command took a while to stop the node"
        } else {
            "this cluster behaves like the defaults"
        };
        let silence = heartbeat_s.map(|at| format!(", {} after its last heartbeat", text::seconds(detected_s - at)));
        format!(
            "The node was marked not ready after {}{}. The defaults of Kubernetes {version} (a {grace} s grace period, \
             checked every {MONITOR_PERIOD_S} s, a heartbeat every {HEARTBEAT_S} s) predict {soonest} to {latest} s: \
             {reading}.",
            text::seconds(detected_s),
            silence.unwrap_or_default(),
        )
    }
}

/// Lays the stages end to end. The first that did not end runs to `until`, and is the last.
fn cut(stages: &[Stage], start: Time, until: Time) -> Vec<(Phase, &Stage)> {
    let mut phases = Vec::new();
    let mut from = start;
    let finished = stages.last().is_some_and(|last| last.end.is_some());
    for stage in stages {
        let end = stage.end.filter(|&end| end <= until);
        let (name, to) = match end {
            Some(end) => (stage.name.clone(), end.max(from)),
            None if finished => continue,
            None => (format!("{} (unfinished)", stage.name), until),
        };
        phases.push((Phase { name, seconds: between(from, to), governed_by: stage.governed_by.to_owned() }, stage));
        from = to;
        if end.is_none() {
            break;
        }
    }
    phases
}

/// When the last of several things happened, if they all did.
fn last_of(times: impl Iterator<Item = Option<Time>>) -> Option<Time> {
    times.collect::<Option<Vec<_>>>()?.into_iter().max()
}

/// In seconds from the fault's start, so normally negative.
fn last_heartbeat_s(nodes: &[&NodeLife], start: Time, before: Time) -> Option<f64> {
    let beats = nodes.iter().flat_map(|node| &node.heartbeats).filter(|(heard, _)| *heard < before);
    let (heard, age) = beats.max_by_key(|(heard, _)| *heard)?;
    Some(((heard.seconds() - age.as_secs_f64() - start.seconds()) * 1e6).round() / 1e6)
}

fn about_toleration(pod: &PodLife) -> String {
    let stay = match pod.state.toleration_s {
        None => "for ever, so they are never replaced while it exists".to_owned(),
        Some(DEFAULT_TOLERATION_S) => "for 5 min, the default, before they are replaced".to_owned(),
        Some(seconds) => {
            format!("for {} before they are replaced (the default is 5 min)", text::seconds(seconds as f64))
        }
    };
    format!(
        "The pods tolerate an unreachable node {stay}. Only tolerations decide this: --pod-eviction-timeout was \
         removed in Kubernetes 1.27."
    )
}
