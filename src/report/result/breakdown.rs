//! The names of a recovery's phases and milestones, and the advice that follows from them.

use super::{obstacles, tuning};
use crate::analysis::breakdown::{MilestoneKind, PhaseKind, RecoveryPhases, TimedPhase, Toleration};
use crate::analysis::result::{Breakdown, Milestone, Phase};
use crate::text;

const DEFAULT_TOLERATION_S: u64 = 300;
const MONITOR_PERIOD_S: f64 = 5.0;
const HEARTBEAT_S: f64 = 10.0;

/// A breakdown in words. `kubernetes` is the cluster's version, whose defaults a node's death is set against.
pub fn result(recovery: &RecoveryPhases, kubernetes: &str) -> Option<Breakdown> {
    let longest = recovery.phases.iter().max_by(|a, b| a.seconds.total_cmp(&b.seconds))?;
    // No toleration brings a named pod's replacement sooner.
    let is_held = longest.kind == PhaseKind::Toleration && recovery.death.as_ref().is_some_and(|it| it.has_named_pods);
    let advised = if is_held { &PhaseKind::HeldByDeadNode } else { &longest.kind };
    let about_longest = format!(
        "The longest phase was {} ({}), governed by {}. {}",
        phase_name(longest),
        text::seconds(longest.seconds),
        tuning::of(&longest.kind).governed_by,
        tuning::of(advised).advice
    );
    let mut advice = vec![about_longest.trim_end().to_owned()];
    if let Some(death) = &recovery.death {
        advice.extend(death.detected_s.map(|after| against_defaults(after, death.last_heartbeat_s, kubernetes)));
        advice.extend(death.toleration.filter(|_| !death.has_named_pods).map(about_toleration));
        if longest.kind != PhaseKind::Detection {
            advice.push(tuning::of(&PhaseKind::Detection).advice.to_owned());
        }
    }
    let phase = |phase: &TimedPhase| Phase {
        name: phase_name(phase),
        seconds: phase.seconds,
        governed_by: tuning::of(&phase.kind).governed_by.to_owned(),
        said: obstacles::sentences(&phase.said),
    };
    let milestone = |&(kind, after_s)| Milestone { name: milestone_name(kind).to_owned(), after_s };
    Some(Breakdown {
        phases: recovery.phases.iter().map(phase).collect(),
        milestones: recovery.milestones.iter().map(milestone).collect(),
        longest: phase_name(longest),
        advice,
    })
}

fn phase_name(phase: &TimedPhase) -> String {
    let name = match &phase.kind {
        PhaseKind::Detection => "detection",
        PhaseKind::Withdrawal | PhaseKind::ScaleDown => "withdrawal",
        PhaseKind::NodeReturn => "until the node returned",
        PhaseKind::Tainting => "tainting",
        PhaseKind::Toleration => "toleration",
        PhaseKind::GarbageCollection => "pod garbage collection",
        PhaseKind::BlockedByBudget(budget) => &format!("blocked by budget {budget}"),
        PhaseKind::Eviction => "eviction",
        PhaseKind::ScaledIn => "until it was scaled in",
        PhaseKind::Termination => "termination",
        PhaseKind::HeldByDeadNode => "held by the dead node",
        PhaseKind::ReadinessGate => "readiness gate",
        PhaseKind::PodCreation => "pod creation",
        PhaseKind::Scheduling => "scheduling",
        PhaseKind::ImagePull => "image pull",
        PhaseKind::ContainerStart => "container start",
        PhaseKind::StartUp => "start-up",
        PhaseKind::Routing => "routing",
    };
    if phase.finished { name.to_owned() } else { format!("{name} (unfinished)") }
}

fn milestone_name(milestone: MilestoneKind) -> &'static str {
    match milestone {
        MilestoneKind::LastHeartbeat => "last heartbeat",
        MilestoneKind::NodeNotReady => "node not ready",
        MilestoneKind::Tainted => "tainted",
        MilestoneKind::EndpointsWithdrawn => "endpoints withdrawn",
        MilestoneKind::LastFailedRequest => "last failed request",
        MilestoneKind::PodsEvicted => "pods evicted",
        MilestoneKind::OldPodsStopped => "old pods stopped",
        MilestoneKind::ReplacementScheduled => "replacement scheduled",
        MilestoneKind::ReplacementStarted => "replacement started",
        MilestoneKind::ReplacementReady => "replacement Ready",
        MilestoneKind::InEndpoints => "in endpoints",
    }
}

/// How the time to miss a dead node compares with the defaults of its version of Kubernetes.
fn against_defaults(detected_s: f64, heartbeat_s: Option<f64>, version: &str) -> String {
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

fn about_toleration(toleration: Toleration) -> String {
    let stay = match toleration {
        Toleration::ForEver => "for ever, so they are never replaced while it exists".to_owned(),
        Toleration::Seconds(DEFAULT_TOLERATION_S) => "for 5 min, the default, before they are replaced".to_owned(),
        Toleration::Seconds(seconds) => {
            format!("for {} before they are replaced (the default is 5 min)", text::seconds(seconds as f64))
        }
    };
    format!(
        "The pods tolerate an unreachable node {stay}. Only tolerations decide this: --pod-eviction-timeout was \
         removed in Kubernetes 1.27."
    )
}
