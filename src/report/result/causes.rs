//! The cause of a gap, in words.

use super::probes::LATE_ROUTING;
use crate::analysis::causes::{Failure, Suspect, are_rivals};
use crate::analysis::result::{Gap, GapCause};
use crate::model::{Link, NO_GRACEFUL_SHUTDOWN, Time};
use crate::report::words::{self, errors, sentence, span};
use crate::text::some_of;

pub const CONNECTIONS_PINNED: &str = "connections-pinned";
const MOST_TOLD: usize = 4;

/// `None` if there is no suspect. `end` is that of the run.
pub fn of(gap: &Gap, suspects: &[Suspect], end: Time) -> Option<GapCause> {
    let first = suspects.first()?;
    let objects: Vec<_> = suspects.iter().map(|suspect| suspect.object.clone()).collect();
    let mut evidence: Vec<_> =
        suspects.iter().flat_map(|suspect| [timing(gap, suspect, end), place(suspect)]).collect();
    evidence.extend((gap.sent > 0).then(|| format!("The requests failed as {}.", errors(gap))));
    Some(GapCause {
        object: objects.join(", "),
        rule: rule(first).to_owned(),
        message: sentence(&message(suspects, end)),
        evidence,
        by_fault: suspects.iter().any(|suspect| suspect.by_fault),
        objects,
    })
}

pub fn rule(suspect: &Suspect) -> &'static str {
    match &suspect.failure {
        _ if suspect.link.is_none() => GapCause::COINCIDED,
        Failure::NoReadyPod { taken: 1, ready: 1, .. } => "single-replica",
        Failure::NoReadyPod { taken, ready, nodes } if taken >= ready && nodes.len() == 1 => "replicas-on-one-node",
        Failure::NoReadyPod { .. } => "no-ready-pod",
        Failure::Preempted { .. } => "preempted",
        Failure::DeadNode { pinned: true, .. } => CONNECTIONS_PINNED,
        Failure::DeadNode { .. } => "dead-node",
        Failure::StoppedEarly { .. } => NO_GRACEFUL_SHUTDOWN,
        Failure::SaidUnready { .. } => "readiness-path",
        Failure::StaleAddresses => "stale-addresses",
        Failure::RoutedUnready { .. } => "publish-not-ready",
        Failure::NoLocalPod { .. } => "no-local-pod",
        Failure::RoutedLate { .. } => LATE_ROUTING,
        Failure::Rejoined => "node-rejoined",
        Failure::NotListening { .. } => "no-readiness-probe",
    }
}

fn message(suspects: &[Suspect], end: Time) -> String {
    let (workloads, nodes) = suspects.split_at(suspects.partition_point(|suspect| !suspect.is_node()));
    let of_nodes = some_of(nodes.iter().map(|node| clause(node, end)), MOST_TOLD);
    match (workloads, nodes) {
        (_, []) => of_workloads(workloads, end),
        ([], _) => of_nodes,
        _ => format!("{}, and then {of_nodes}", of_workloads(workloads, end)),
    }
}

fn of_workloads(suspects: &[Suspect], end: Time) -> String {
    let (on_path, coincided) = suspects.split_at(suspects.partition_point(|suspect| suspect.link.is_some()));
    if !on_path.is_empty() && !coincided.is_empty() {
        let names = some_of(coincided.iter().map(|suspect| &suspect.object), MOST_TOLD);
        let known = of_workloads(on_path, end);
        return format!("{known}, but the path is not known in full, and {names} had no ready pod for just that time");
    }
    let names = some_of(suspects.iter().map(|suspect| &suspect.object), MOST_TOLD);
    match suspects {
        [only] if only.link.is_some() => clause(only, end),
        [only] => {
            format!("{} had no ready pod for just that time, though nothing shows that it is on the path", only.object)
        }
        [first, ..] if first.link.is_none() => {
            format!("{names} had no ready pod for just that time, and the evidence does not tell which is on the path")
        }
        _ if are_rivals(suspects) => {
            format!("pods of {names} were stopped just then, and the evidence does not tell which still got requests")
        }
        _ => {
            let each = suspects.iter().map(|it| format!("{} ({})", it.object, brief(&it.failure)));
            format!("{} workloads on its path failed together: {}", suspects.len(), some_of(each, MOST_TOLD))
        }
    }
}

/// What one workload did.
pub fn clause(suspect: &Suspect, end: Time) -> String {
    let Suspect { object, service, .. } = suspect;
    let length = format!(
        "{}{}",
        if suspect.to > end { "at least " } else { "" },
        span((suspect.to.min(end) - suspect.from).as_secs_f64())
    );
    match &suspect.failure {
        Failure::NoReadyPod { .. } if !suspect.by_fault => {
            format!("{object} had no ready pod for {length}, through no step of the run")
        }
        Failure::NoReadyPod { taken: 0, .. } => format!("{object} had no ready pod for {length}"),
        Failure::NoReadyPod { taken, ready, nodes } => {
            let moved = if suspect.was_moved { ", after an earlier fault had moved it there" } else { "" };
            format!("{object} had no ready pod for {length}, as {}{moved}", words::replicas_on(*taken, *ready, nodes))
        }
        Failure::Preempted { by, node } => {
            format!("{object} had no ready pod for {length}, after the replacement of {by} preempted it on {node}")
        }
        Failure::DeadNode { taken, ready, nodes, pinned, is_cut_off } => {
            let node = if *is_cut_off { "an isolated node" } else { "a dead node" };
            let placement = words::replicas_on(*taken, *ready, nodes);
            if *pinned {
                format!("clients kept their connections to {node} of {object}, as {placement}")
            } else {
                format!("{object} was sent requests on {node}, as {placement}")
            }
        }
        Failure::StoppedEarly { pod, .. } => {
            format!("pod {pod} of {object} stopped serving while requests still came to it")
        }
        Failure::SaidUnready { pod } => {
            format!("pod {pod} of {object} failed its health check as it stopped, which may be on purpose")
        }
        Failure::StaleAddresses => format!(
            "every pod of {object} was replaced sooner than the clients of the headless Service {service} look it up again"
        ),
        Failure::RoutedUnready { pod } => {
            format!(
                "Service {service} has `publishNotReadyAddresses`, so it sent requests to pod {pod} while that started"
            )
        }
        Failure::NoLocalPod { nodes } => format!(
            "Service {service} has `internalTrafficPolicy: Local`, and {object} had no ready pod on {} for {length}",
            words::nodes(nodes)
        ),
        Failure::RoutedLate { for_good } => {
            let least = if *for_good { "at least " } else { "" };
            format!("{object} went on sending requests to withdrawn pods for {least}{length}, unlike other nodes")
        }
        Failure::Rejoined => format!("{object} came back from its isolation, and had yet to catch up with the cluster"),
        Failure::NotListening { pod } => {
            format!("{object} has no readiness probe, so pod {pod} got requests before it could serve them")
        }
    }
}

/// The same in a few words, for a table.
pub fn brief(failure: &Failure) -> String {
    match failure {
        Failure::NoReadyPod { taken: 0, .. } => "no ready pod".into(),
        Failure::NoReadyPod { taken, ready, nodes } => share_on(*taken, *ready, nodes),
        Failure::Preempted { by, node } => format!("preempted on {node} by {}", words::short_name(by)),
        Failure::DeadNode { taken, ready, nodes, pinned, is_cut_off } => {
            format!(
                "{}{}{}",
                share_on(*taken, *ready, nodes),
                fate(*is_cut_off),
                if *pinned { " and kept its clients" } else { "" }
            )
        }
        Failure::StoppedEarly { .. } => "stopped while it still got requests".into(),
        Failure::SaidUnready { .. } => "its health check failed as a pod stopped, perhaps on purpose".into(),
        Failure::StaleAddresses => "replaced before its clients looked it up again".into(),
        Failure::RoutedUnready { .. } => "publishNotReadyAddresses".into(),
        Failure::NoLocalPod { nodes } => {
            format!("internalTrafficPolicy: Local, with no pod on {}", words::nodes(nodes))
        }
        Failure::RoutedLate { .. } => "went on routing to withdrawn pods".into(),
        Failure::Rejoined => "catching up after its isolation".into(),
        Failure::NotListening { .. } => "no readiness probe".into(),
    }
}

/// What became of a node that was lost abruptly, to follow its name.
pub fn fate(is_cut_off: bool) -> &'static str {
    if is_cut_off { ", which was cut off" } else { ", which died" }
}

/// `2 of 2 pods on n1`.
pub fn share_on(taken: usize, ready: usize, nodes: &[String]) -> String {
    let pods = if (taken, ready) == (1, 1) { "only pod".to_owned() } else { format!("{taken} of {ready} pods") };
    if nodes.is_empty() { pods } else { format!("{pods} on {}", words::nodes(nodes)) }
}

/// How a suspect's trouble lines up with the gap's two edges.
fn timing(gap: &Gap, suspect: &Suspect, end: Time) -> String {
    let beside = |at: Time, edge_s: f64| match at.seconds() - edge_s {
        offset if offset < 0.0 => format!("{} before", span(-offset)),
        offset => format!("{} after", span(offset)),
    };
    let (began, ended) = (beside(suspect.from, gap.start_s), beside(suspect.to.min(end), gap.start_s + gap.duration_s));
    let (first, last) = match &suspect.failure {
        Failure::NoReadyPod { .. } | Failure::Preempted { .. } => ("lost its last ready pod", Some("had one again")),
        Failure::DeadNode { pinned: true, .. } => ("lost a node", None),
        Failure::DeadNode { taken, ready, .. } if taken >= ready => ("lost a node", Some("had a ready pod again")),
        Failure::DeadNode { .. } => ("lost a node", Some("could be routed round it")),
        Failure::StoppedEarly { .. } | Failure::SaidUnready { .. } => ("had a pod signalled to stop", None),
        Failure::StaleAddresses => ("had only new pods ready from", None),
        Failure::RoutedUnready { .. } => ("had a new pod placed", Some("had it Ready")),
        Failure::NoLocalPod { .. } => ("lost its last ready pod there", Some("had one again")),
        Failure::RoutedLate { .. } => ("should have dropped the withdrawn endpoints", None),
        Failure::Rejoined => ("had its network back", None),
        Failure::NotListening { .. } => ("had a new pod counted as ready", None),
    };
    let ending = last.filter(|_| suspect.to <= end && !gap.open).map(|last| format!(", and {last} {ended} it ended"));
    format!("{} {first} {began} the gap began{}.", suspect.object, ending.unwrap_or_default())
}

/// What puts a suspect on the path.
fn place(Suspect { object, service, link, failure, .. }: &Suspect) -> String {
    match link {
        _ if matches!(failure, Failure::RoutedLate { .. }) => {
            format!(
                "{object} chooses the pod of {service} for each of its probe's requests, and other probes' succeeded."
            )
        }
        _ if matches!(failure, Failure::Rejoined) => {
            format!("Requests failed from {object}, while other nodes' succeeded.")
        }
        None | Some(Link::Unknown) => format!("Nothing that gameday can read puts {object} on the path."),
        Some(link) => format!("{object} is on the path: {}.", words::link(link, service)),
    }
}
