//! One fix for each implicated workload: its remedy where that answers what happened, and advice where none does.

use std::time::Duration;

use crate::analysis::causes::Failure;
use crate::analysis::conclusion::Conclusion;
use crate::analysis::impact::harm::Reason;
use crate::analysis::impact::implicated::{Charge, Implicated};
use crate::analysis::result::Fix;
use crate::audit::remedy::{Evidence, Remedy};
use crate::model::{Connections, Nature, Role, StepKind, WorkloadProfile};
use crate::report::words::sentence;

/// Requests that fail for less than this as a pod stops were in flight, and no longer sleep would save them.
const IN_FLIGHT: Duration = Duration::from_millis(250);

/// What no patch can do: in a few words, and in full.
pub struct Advice {
    pub summary: &'static str,
    pub text: &'static str,
}

pub const PRIORITY: Advice = Advice {
    summary: "spare room, or a higher priority",
    text: "Keep room for one node's pods on the others, or give it a `priorityClassName` as high as that of the pods \
        that took its room. A budget does not stop preemption.",
};
pub const UNREADY: Advice = Advice {
    summary: "drop publishNotReadyAddresses",
    text: "Turn `publishNotReadyAddresses` off on the Service that clients use. There is no patch, since pods may find \
        each other by it: give them a headless Service of their own for that.",
};
pub const SHUTDOWN: Advice = Advice {
    summary: "finish requests on SIGTERM",
    text: "It has a preStop hook already. Check that the hook outlasts the routing, and on SIGTERM finish the requests \
        in flight and close kept-alive connections.",
};
const LAME_DUCK: Advice = Advice {
    summary: "turn unready before it stops",
    text: "A longer preStop sleep will not help. A client that asks from one UDP socket, as nginx does, stays with a pod \
        for as long as that is Ready. Check that it goes on answering for longer than its readiness probe takes to \
        fail: in CoreDNS, that is `lameduck`.",
};
const RETRIES: Advice = Advice {
    summary: "retries in its clients",
    text: "Kubernetes sends traffic to a dead node's pods until it misses the node, whatever the workload sets. Give \
        its clients a short timeout and a retry, or put a proxy with its own health checks in front.",
};
pub const KEEPALIVE: Advice = Advice {
    summary: "keepalive in its clients",
    text: "Turn keepalive on in its clients, at 10 s with a timeout of 3 s: `keepalive.ClientParameters` in Go's gRPC, \
        `keepAliveTime` and `keepAliveTimeout` in Java's, `grpc.keepalive_time_ms` and `grpc.keepalive_timeout_ms` in \
        Python's and C++'s, and `ReadIdleTimeout` and `PingTimeout` in Go's HTTP/2. Let a gRPC server permit pings that \
        often first, or it closes the connection. To prove it, give the target `keepalive: {time: 10s, timeout: 3s}`.",
};
pub const SLOWER: Advice = Advice {
    summary: "replace its pods more slowly",
    text: "A gRPC client looks a name up at most once in 30 s, so no more than some of the pods may go in that time. Set \
        `minReadySeconds` and a preStop sleep above 30 s, or shorten that interval in the clients, or give them a Service \
        with a ClusterIP.",
};
pub const NODE_LOCAL: Advice = Advice {
    summary: "a DaemonSet, or routing that may leave the node",
    text: "Run it as a DaemonSet, which a drain leaves alone, or replace `internalTrafficPolicy: Local` with \
        `trafficDistribution: PreferSameNode`, which falls back on other nodes. If no client of it stays on a drained \
        node, as a DaemonSet's pod does, only the probe was harmed.",
};
const ANOTHER_TRY: Advice = Advice {
    summary: "allow another try",
    text: "Give it a `podFailurePolicy` that ignores the condition `DisruptionTarget`, or a higher `backoffLimit`. \
        There is no patch, since a Job cannot be changed once it runs.",
};
const CONTROLLER: Advice =
    Advice { summary: "run it under a controller", text: "Run it from a Deployment or a Job, so that it is replaced." };
const ROLL_OUT: Advice = Advice {
    summary: "finish its rollout",
    text: "Its pods are older than its template, so they may lack what that sets. `kubectl rollout status` and its \
        events say what holds the rollout, such as a pause or a quota.",
};
const RESPREAD: Advice = Advice {
    summary: "restart it to spread its pods",
    text: "It has the replicas and the rules that it needs, but those act only as a pod is placed. Restart it while \
        every node is schedulable.",
};
const RECLAIM: &str =
    "A budget helps only in a drain. A reclaim ignores it, and only replicas on other nodes go on serving.";

pub fn all(conclusion: &Conclusion) -> Vec<Fix> {
    conclusion.implicated.iter().filter_map(|implicated| fix(conclusion, implicated)).collect()
}

/// `None` if there is nothing true to advise.
fn fix(conclusion: &Conclusion, Implicated { profile, charges }: &Implicated) -> Option<Fix> {
    let remedy = Remedy::new(profile, evidence(conclusion, profile, charges)).filter(|remedy| !remedy.is_empty());
    let remedy = remedy.filter(|remedy| charges.iter().any(|charge| is_answered(charge, remedy)));
    let mut advice: Vec<&Advice> = Vec::new();
    for each in charges.iter().filter_map(|charge| advice_on(charge, profile, remedy.as_ref())) {
        if !advice.iter().any(|known| known.summary == each.summary) {
            advice.push(each);
        }
    }
    let summaries: Vec<_> =
        remedy.iter().map(Remedy::summary).chain(advice.iter().map(|it| it.summary.into())).collect();
    let is_about_reclaim = remedy.is_some() && charges.iter().any(|charge| was_reclaimed(conclusion, charge));
    let notes = is_about_reclaim.then_some(RECLAIM).into_iter().chain(advice.iter().map(|it| it.text));
    let texts = remedy.iter().map(Remedy::advice).chain(notes.map(String::from));
    let sentences: Vec<_> = std::iter::once(sentence(&ground(conclusion, charges.first()?))).chain(texts).collect();
    (!summaries.is_empty()).then(|| Fix {
        object: profile.object.clone(),
        summary: summaries.join(", "),
        parts: summaries,
        advice: sentences.join(" "),
        is_whole: remedy.is_some(),
        budget: remedy.as_ref().and_then(Remedy::mended_budget),
        yaml: remedy.and_then(|remedy| remedy.documents()),
    })
}

fn evidence(conclusion: &Conclusion, profile: &WorkloadProfile, charges: &[Charge]) -> Evidence {
    // A kept-alive connection reaches its pod for as long as that runs, however long it sleeps.
    let is_routed = |name: &String| {
        conclusion.header.targets.iter().any(|it| it.name == *name && it.probe.connections == Connections::Fresh)
    };
    let reaches = charges.iter().filter_map(|charge| match charge {
        Charge::Caused { target, failure: Failure::StoppedEarly { reach, failing, .. } } => {
            let is_too_short = profile.pre_stop.is_none() || *failing >= IN_FLIGHT;
            (is_routed(target) && is_too_short && profile.role != Some(Role::Dns)).then_some(*reach)
        }
        _ => None,
    });
    let died_with_node = charges.iter().any(|charge| match charge {
        Charge::Caused { failure: Failure::DeadNode { taken, ready, .. }, .. } => taken >= ready,
        Charge::WentDown { died_with_node, .. } => *died_with_node,
        _ => false,
    });
    Evidence { reach_s: reaches.max().map(|reach| reach.as_secs_f64()), died_with_node }
}

/// Whether it had no pod left because of a `preempt`.
fn was_reclaimed(conclusion: &Conclusion, charge: &Charge) -> bool {
    let mut reclaims = conclusion.faults.iter().filter(|fault| fault.kind == StepKind::Preempt);
    match charge {
        Charge::Caused { failure: Failure::NoReadyPod { nodes, .. }, .. } => {
            reclaims.any(|fault| nodes.iter().any(|node| fault.nodes.contains(node)))
        }
        Charge::WentDown { reason: Reason::Displaced, .. } => reclaims.count() == conclusion.faults.len(),
        _ => false,
    }
}

/// Whether a remedy would have spared the run this.
fn is_answered(charge: &Charge, remedy: &Remedy<'_>) -> bool {
    match charge {
        Charge::Caused { failure, .. } => match failure {
            Failure::NoReadyPod { taken, .. } => *taken > 0,
            Failure::DeadNode { taken, ready, .. } => taken >= ready,
            Failure::StoppedEarly { .. } => remedy.sets_pre_stop(),
            Failure::NotListening { .. } => true,
            Failure::Preempted { .. }
            | Failure::RoutedUnready { .. }
            | Failure::SaidUnready { .. }
            | Failure::NoLocalPod { .. }
            | Failure::RoutedLate { .. }
            | Failure::Rejoined
            | Failure::StaleAddresses => false,
        },
        Charge::StoppedWithOthers { .. } => remedy.sets_pre_stop(),
        Charge::WentDown { reason, .. } => *reason == Reason::Displaced,
        Charge::BlockedDrain | Charge::Unprobed | Charge::Stranded | Charge::Undrilled { .. } => true,
    }
}

fn advice_on(charge: &Charge, profile: &WorkloadProfile, remedy: Option<&Remedy<'_>>) -> Option<&'static Advice> {
    let is_huddled = profile.setup.as_ref().is_some_and(|it| it.ready_by_node.len() == 1 && it.replicas > 1);
    match charge {
        Charge::Caused { failure: Failure::Preempted { .. }, .. }
        | Charge::WentDown { reason: Reason::Preempted { .. }, .. } => Some(&PRIORITY),
        Charge::Caused { failure: Failure::RoutedUnready { .. }, .. } => Some(&UNREADY),
        Charge::Caused { failure: Failure::StaleAddresses, .. } => Some(&SLOWER),
        Charge::Caused { failure: Failure::NoLocalPod { .. }, .. } => Some(&NODE_LOCAL),
        Charge::Caused { failure: Failure::DeadNode { pinned: true, .. }, .. } => Some(&KEEPALIVE),
        Charge::Caused { failure: Failure::DeadNode { .. }, .. } => Some(&RETRIES),
        _ if remedy.is_some_and(|remedy| is_answered(charge, remedy)) => None,
        Charge::Caused { failure: Failure::StoppedEarly { .. }, .. } | Charge::StoppedWithOthers { .. } => {
            profile.pre_stop.map(|_| beyond_pre_stop(profile))
        }
        Charge::Caused { failure: Failure::NoReadyPod { taken: 1.., .. }, .. } | Charge::WentDown { .. } => {
            match profile.nature {
                Nature::Batch => Some(&ANOTHER_TRY),
                Nature::Unmanaged => Some(&CONTROLLER),
                Nature::Replicated | Nature::Named if has_old_pods(profile) => Some(&ROLL_OUT),
                Nature::Replicated | Nature::Named => is_huddled.then_some(&RESPREAD),
                Nature::PerNode => None,
            }
        }
        Charge::Caused { .. }
        | Charge::BlockedDrain
        | Charge::Unprobed
        | Charge::Stranded
        | Charge::Undrilled { .. } => None,
    }
}

/// For a workload that drops requests as it stops, although it has a preStop hook.
pub fn beyond_pre_stop(profile: &WorkloadProfile) -> &'static Advice {
    match profile.role {
        _ if has_old_pods(profile) => &ROLL_OUT,
        Some(Role::Dns) => &LAME_DUCK,
        _ => &SHUTDOWN,
    }
}

fn has_old_pods(profile: &WorkloadProfile) -> bool {
    profile.setup.as_ref().is_some_and(|setup| setup.has_old_pods)
}

/// Why the workload is implicated.
fn ground(conclusion: &Conclusion, charge: &Charge) -> String {
    let is_watched =
        |name: &String| conclusion.header.targets.iter().any(|it| it.name == *name && !it.probe.sends_requests());
    match charge {
        Charge::Caused { target, .. } if is_watched(target) => format!("It left {target} with no serving endpoint"),
        Charge::Caused { target, .. } => format!("It made requests to {target} fail"),
        Charge::StoppedWithOthers { target } => {
            format!("It may have made requests to {target} fail: its pod stopped just then, as did another hop's")
        }
        Charge::WentDown { .. } => "It was left with no ready pod".into(),
        Charge::BlockedDrain => "Its budget stopped the drain".into(),
        Charge::Unprobed => {
            "It has no readiness probe, so a new pod gets requests whether or not it can serve them".into()
        }
        Charge::Stranded => "Its replacement had nowhere to run".into(),
        Charge::Undrilled { node } => {
            format!("It is on a target's path, and would not stand the loss of {node}, which the run never came to")
        }
    }
}
