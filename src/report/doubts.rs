//! The words for each doubt, and its way out. A plan that foresees one says the same as a run that has it.

use super::interference::happening;
use super::words::{blind_cause, capitalised, probe_blind_cause, span};
use crate::analysis::doubts::{Damage, DoubtKind};
use crate::analysis::result::DoubtDetail;
use crate::journal::requests::Blindness;
use crate::model::{Confinement, DoubtId, Manner, RoutingSetting};
use crate::text;

/// A doubt in words. `place` opens its message, as `checkout, step 1` does.
pub fn detail(kind: &DoubtKind, place: Option<String>, target: Option<String>, fault: Option<usize>) -> DoubtDetail {
    let (id, (wrong, mend)) = (kind.id(), words(kind));
    let message = match place {
        Some(place) => format!("{place} {wrong}."),
        None => format!("{}.", capitalised(&wrong)),
    };
    let mut way_out = format!("{}.", capitalised(&mend));
    if let Some(when) = when_to_accept(id) {
        way_out += &format!(" If {when}, add `accept: [{}]` to the target.", id.name());
    }
    DoubtDetail { id, target, fault, message, way_out }
}

/// What is wrong, as a clause.
pub fn clause(kind: &DoubtKind) -> String {
    words(kind).0
}

/// A doubt and its way out, as `doubts` lists it.
pub fn sentences(detail: &DoubtDetail) -> String {
    format!("{} {}", detail.message, detail.way_out)
}

/// What a person must know to accept a doubt. Those that a second run can answer are not offered.
fn when_to_accept(id: DoubtId) -> Option<&'static str> {
    match id {
        DoubtId::NoEffect => Some("the step is not meant to disrupt anything that gameday watches"),
        DoubtId::NotTouched => Some("the target depends on what the fault hits"),
        DoubtId::PodsCameBack => Some("their restart is all that you mean to test"),
        DoubtId::NotThroughService => Some("a cache or another hop really does stand between"),
        DoubtId::ConfinedRouting => Some("this client is the only one that matters"),
        DoubtId::EndpointsOnly => Some("the endpoints' recovery is all that you mean to test"),
        DoubtId::ReadinessPath => Some("the pod goes on serving other paths meanwhile"),
        DoubtId::NoFault
        | DoubtId::DrainBlocked
        | DoubtId::PoolTooSmall
        | DoubtId::RateTooLow
        | DoubtId::ViaApiProxy
        | DoubtId::Interference
        | DoubtId::NothingMeasured
        | DoubtId::Unmeasured
        | DoubtId::WatchLost
        | DoubtId::NotSettled
        | DoubtId::AlertsUnseen
        | DoubtId::DamagedJournal
        | DoubtId::Unknown => None,
    }
}

/// What to do about slots that went unmeasured for this reason.
fn to_measure(cause: Blindness) -> &'static str {
    match cause {
        Blindness::ProbeSilent | Blindness::ProbeDown => "see in the timeline what became of the probes, and repeat it",
        _ => "repeat it from a quieter machine, or at a lower rate",
    }
}

/// What is wrong and what to do about it, each as a clause.
fn words(kind: &DoubtKind) -> (String, String) {
    const OTHERS: &str = "repeat it when nobody else is changing that";
    const TOLERATIONS: &str = "drop any toleration that covers node.kubernetes.io/unschedulable, and keep the node out \
        until its pods are replaced";
    let both = |wrong: &str, mend: &str| (wrong.to_owned(), mend.to_owned());
    match kind {
        DoubtKind::NoFault => both("no step is a fault, so nothing is tested", "add a drain, kill or the like"),
        DoubtKind::NothingHappened => both(
            "no node was drained or lost and nothing was rolled out, so nothing was tested",
            "watch for longer, or use `gameday rehearse`",
        ),
        DoubtKind::NoReadinessProbe { object } => both(
            &format!("{object} has no readiness probe, so its endpoints list a new pod whether or not that can serve"),
            "give it one, or have requests sent to it: by a `protocol`, or the annotation gameday.dev/path on its Service",
        ),
        DoubtKind::SaidUnready => both(
            "a stopping pod answered its health check with an error, which may be on purpose and harm no user",
            "measure a path that users request: by `path`, or the annotation gameday.dev/path on its Service",
        ),
        DoubtKind::DrainBlocked { nodes } => both(
            &format!(
                "the drain of {} was given up on, so the pods that stayed were not tested",
                text::some_of(nodes, 3)
            ),
            "mend what held them, or raise the step's timeouts",
        ),
        DoubtKind::NotAtItsWorst { target, why } => both(
            &format!("target {target} was not tested at its worst: {}", why.describe()),
            "rehearse again once that is past",
        ),
        DoubtKind::NoEffect(manner) => no_effect(*manner),
        DoubtKind::PodsStillAnswered { target } => both(
            &format!(
                "the pods of {target} went on answering on the isolated node, so its network plugin routes past \
                 nftables, as Cilium's eBPF host routing does"
            ),
            "drill this cluster with `kill`",
        ),
        DoubtKind::SilenceUnseen => both(
            "no request failed before the node was missed and its kernel dropped no packet for a pod, so nothing shows \
             that its pods were cut off; some network plugins route past nftables",
            "add a target whose requests go straight to those pods, or use `kill`",
        ),
        DoubtKind::HoldEndedGap => both(
            "nothing shows that its requests had stopped failing when the hold ended, and a real death goes on",
            "hold until the gap closes by itself, which can take until the node is missed or its pods are replaced",
        ),
        DoubtKind::HoldWithinTimeout => both(
            "the hold was under twice its `timeout`, so requests to the isolated node were only delayed",
            "lengthen `hold`",
        ),
        DoubtKind::HoldEndedRecovery => both(
            "the hold ended before its pods were due to be replaced, so `max_convergence` was not judged",
            "lengthen `hold` beyond `max_convergence`, or remove that objective",
        ),
        DoubtKind::NoEndpointAffected => both(
            "no watched endpoint was affected, so nothing was tested",
            "aim it at a target's pods, as `hosting` does, with no `pod_selector` that spares them",
        ),
        DoubtKind::NoPodDisplaced => both(
            "no pod is known to have been displaced that the requests could reach",
            "give a target its `service`, or choose other nodes",
        ),
        DoubtKind::PodsCameBack { pods } => {
            let names = if pods.is_empty() { String::new() } else { format!(" ({})", text::some_of(pods, 3)) };
            both(&format!("its pods came back to the node{names}, so it never had to do without it"), TOLERATIONS)
        }
        DoubtKind::PodsMayReturn { service } => both(
            &format!(
                "pods of {service} tolerate the cordon, and if they come straight back it never does without the node"
            ),
            TOLERATIONS,
        ),
        DoubtKind::ServedByNothing { seconds } => both(
            &format!("requests succeeded while its Service had no serving endpoint, for {}", span(*seconds)),
            "check that the `url` leads to the `service`, and to no cache",
        ),
        DoubtKind::OtherService { service } => both(
            &format!("its `url` is an address of {service}, which is neither its Service nor an ingress"),
            "correct the `url` or the `service`, or set `backend_header` to show which pods answer",
        ),
        DoubtKind::Confined(confinement) => confined(confinement),
        DoubtKind::PodsNeverAnswered => both(
            "by its `backend_header`, no request before the fault came to a pod that the fault took",
            "use fresh connections, and look for routing that prefers some pods, such as a mesh's",
        ),
        DoubtKind::PoolTooSmall { connections, needed: Some(needed) } => both(
            &format!("{} can miss every pod that the fault takes", text::count(*connections, "kept-alive connection")),
            &format!(
                "set `pool` to at least {needed}, with a baseline long enough to open them, or use `connections: fresh`"
            ),
        ),
        DoubtKind::PoolTooSmall { needed: None, .. } => both(
            "its kept-alive connections were opened before the pods in question were there, and stay with the older ones",
            "use `connections: fresh`, or give this fault a run of its own",
        ),
        DoubtKind::SlotsTooFarApart { slot_s, needed_s, places: places @ 2.. } => both(
            &format!("each probe's requests are {} apart, so a missed objective can fall between two", span(*slot_s)),
            &format!("raise `rate` to at least {}, or lower `probes.max`", (*places as f64 / needed_s - 1e-9).ceil()),
        ),
        DoubtKind::SlotsTooFarApart { slot_s, needed_s, .. } => both(
            &format!("requests are {} apart, so a missed objective can fall between two of them", span(*slot_s)),
            &format!("raise `rate` to at least {}", (needed_s.recip() * 10.0 - 1e-9).ceil() / 10.0),
        ),
        DoubtKind::HarmUnsampled { seconds } => both(
            &format!(
                "pods could not serve for {}, which would miss an objective, and too few requests came to them to tell",
                span(*seconds)
            ),
            "raise `rate`",
        ),
        DoubtKind::TurnsTooFarApart { turn_s } => both(
            &format!(
                "each connection is used once in {}, so the failures of one that stays with a dead pod count as many \
                 short gaps",
                span(*turn_s)
            ),
            "raise `rate`, or set `gap_merge` above that time",
        ),
        DoubtKind::OnlyConnects => both(
            "it only connects, and a proxy or a load balancer on the way takes a connection whatever the pods do",
            "give it something to `send`, and text to `expect`",
        ),
        DoubtKind::DeathUnseen => both(
            "it is timed by its endpoints, which list a dead node's pods as serving until Kubernetes misses the node",
            "measure it with a protocol, such as `tcp`",
        ),
        DoubtKind::OnlyStoppingPods { seconds } => both(
            &format!(
                "for {} its only endpoints were of stopping pods, and if those had exited it missed an objective",
                span(*seconds)
            ),
            "measure it with a protocol, such as `tcp`",
        ),
        DoubtKind::StillPinned => both(
            "its clients were still pinned to the dead node when the undo freed them, and a real death would hold them \
             for about 15 min",
            "set `keepalive` as its real clients have it, or should",
        ),
        DoubtKind::EndpointsUnseen => both(
            "it is timed by its endpoints, and the watch on them was lost for a time",
            "repeat it with a steadier way to the API server, as --in-cluster has",
        ),
        DoubtKind::ViaApiProxy => both(
            "the API server's proxy bypasses kube-proxy, and so can prove an outage but not its absence",
            "give the target a `url`, or remove `via` and pass --image",
        ),
        DoubtKind::Interference(change) => {
            both(&format!("{}, which may have decided the outcome", happening(change)), OTHERS)
        }
        DoubtKind::ScaledIn { change, replaced } => {
            let scale = change.as_deref().map_or("its workload was scaled in".to_owned(), happening);
            let rest =
                if *replaced { "before its last replacement was Ready" } else { "and no replacement became Ready" };
            both(&format!("{scale}, {rest}"), "repeat it with the replicas held, as by an autoscaler's `minReplicas`")
        }
        DoubtKind::NothingMeasured => {
            both("no request was measured in the fault's window", "raise `rate` or `recovery.settle`")
        }
        DoubtKind::MuchUnmeasured { share, cause } => both(
            &format!("{:.1}% of the fault's window went unmeasured ({})", share * 100.0, blind_cause(*cause)),
            to_measure(*cause),
        ),
        DoubtKind::CouldHideMiss { seconds, cause } => both(
            &format!(
                "{} went unmeasured ({}), which could hide a missed objective",
                text::seconds(*seconds),
                blind_cause(*cause)
            ),
            to_measure(*cause),
        ),
        DoubtKind::ProbeBlind { node, seconds, cause } => both(
            &format!(
                "{} went unmeasured from {node} ({}), which could hide a missed objective there",
                span(*seconds),
                probe_blind_cause(*cause)
            ),
            match cause {
                Blindness::Late => "repeat it when that node is less busy, or with a lower `rate`",
                _ => "see in the timeline what became of that probe, and repeat it",
            },
        ),
        DoubtKind::LatencyUnmeasured { share } => both(
            &format!(
                "the control URL was down for {:.1}% of the fault's window, so the latency of that time is unknown",
                share * 100.0
            ),
            "choose a `control` URL that the drill cannot affect",
        ),
        DoubtKind::GapStillOpen => both(
            "its gap was still open when the run ended, so its length is unknown",
            "raise `recovery.timeout` or `recovery.settle`",
        ),
        DoubtKind::RecordEndedBeforeRecovery => both(
            "the record ends before its endpoints were seen to recover",
            "repeat it, and let it run until they have",
        ),
        DoubtKind::WatchLost => both(
            "its endpoints went unwatched while their recovery was pending",
            "repeat it with a steadier way to the API server, as --in-cluster has",
        ),
        DoubtKind::NotSettled => {
            both("the targets had not settled when the wait for recovery ran out", "raise `recovery.timeout`")
        }
        DoubtKind::BystanderNotBack { object } => both(
            &format!("{object} was not seen to come back unaided, so its time down is unknown"),
            "raise `recovery.timeout`, or an isolation's `hold`, beyond `max_down`",
        ),
        DoubtKind::HopNotBack { object } => both(
            &format!("requests failed through {object}, which was not seen to recover while the fault lasted"),
            "hold the fault until that workload's pods have been replaced on other nodes",
        ),
        DoubtKind::BystandersUnseen => both(
            "the other workloads' pods were not watched throughout, so `objectives.bystanders` cannot be judged",
            "allow `list` and `watch` on pods in every namespace, and repeat it with a steady way to the API server",
        ),
        DoubtKind::AlertsUnseen => both(
            "Prometheus did not answer while an alert was due, so `max_time_to_alert` cannot be judged",
            "see whether the fault took Prometheus too; if so, nobody would have been paged",
        ),
        DoubtKind::EndedBeforeAlert => both(
            "the run ended before an alert was due, so `max_time_to_alert` cannot be judged",
            "let it run to its end",
        ),
        DoubtKind::AlertAlreadyFiring => both(
            "an earlier fault's alert was still firing when the gap began, so `max_time_to_alert` cannot be judged",
            "add a `wait` before that step, or narrow `prometheus.match`",
        ),
        DoubtKind::AlertFiredBeforeToo => both(
            "the only alert to fire had fired before any fault too, so `max_time_to_alert` cannot be judged",
            "narrow `prometheus.match`, or repeat it once that alert is quiet",
        ),
        DoubtKind::DamagedJournal(damage) => both(
            &format!("the journal is damaged: {}, so figures may be wrong", damaged(*damage)),
            "use a whole copy of it",
        ),
    }
}

fn no_effect(manner: Manner) -> (String, String) {
    let (wrong, mend) = match manner {
        Manner::Abrupt => (
            "the node stayed Ready, missed no heartbeat and made no target fail more than before, so nothing shows that \
             the node went down",
            "check that the command takes it down, or lengthen `hold`",
        ),
        Manner::Rolling => (
            "the command took no endpoint or node away and made no target fail, so nothing shows that it did anything",
            "check that it does what you mean; to add replicas, use `scale`",
        ),
        Manner::Scaled => ("the workload has that many replicas already", "ask for another number"),
        Manner::Graceful | Manner::Collected | Manner::Cordoned => {
            ("nothing shows that any pod was taken away", "look at the timeline for what held them")
        }
    };
    (wrong.to_owned(), mend.to_owned())
}

fn confined(Confinement { service, by }: &Confinement) -> (String, String) {
    const BALANCER: &str = "probe through a load balancer or an ingress that spreads requests over all the pods";
    const EVERYWHERE: &str = "pass --image, with `probes` on the fault's nodes and on some other node of every zone";
    let (setting, effect, mend) = match by {
        RoutingSetting::SessionAffinity => (
            "has `sessionAffinity: ClientIP`".to_owned(),
            "a single pod",
            "use probes (--image) with a `backend_header`, or probe a second Service of the same pods that has no affinity",
        ),
        RoutingSetting::InternalTrafficPolicy => {
            ("has `internalTrafficPolicy: Local`".to_owned(), "the pods on their own node", EVERYWHERE)
        }
        RoutingSetting::ExternalTrafficPolicy => {
            ("has `externalTrafficPolicy: Local`".to_owned(), "the pods on the node that they enter by", BALANCER)
        }
        RoutingSetting::TrafficDistribution(value) => {
            (format!("has `trafficDistribution: {value}`"), "the nearest pods", EVERYWHERE)
        }
        RoutingSetting::TopologyHints => ("has topology hints".to_owned(), "the pods of one zone", EVERYWHERE),
        RoutingSetting::PodAddress => {
            ("is bypassed by the `url`".to_owned(), "the one pod that it names", "give the Service's own address")
        }
        RoutingSetting::Headless => (
            "is headless".to_owned(),
            "the first address of its name",
            "probe a Service of the same pods that has a ClusterIP",
        ),
    };
    let wrong = format!(
        "Service {service} {setting}, so requests from one place keep to {effect}, and say nothing of other clients"
    );
    (wrong, mend.to_owned())
}

fn damaged(damage: Damage) -> String {
    match damage {
        Damage::Unreadable { lines } => format!("{} could not be read", text::count(lines, "line")),
        Damage::Missing { lines } => format!("it lacks {}", text::count(lines as usize, "line")),
        Damage::MissingRequests => "it lacks the outcomes of some requests".to_owned(),
    }
}
