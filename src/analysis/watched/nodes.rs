//! The cordons, drains, losses and removals of nodes that a watch saw.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Episode, all_pods, rollouts};
use crate::analysis::log::RunLog;
use crate::analysis::log::cluster::{NodeLog, PodLog};
use crate::analysis::log::endpoints::WATCH_LAG;
use crate::analysis::log::workloads::Stretch;
use crate::analysis::result::Gap;
use crate::journal::requests::Class;
use crate::model::{InterferenceKind, Manner, Nature, StepKind, Time};

/// A drain whose first pod leaves within this of its cordon is timed from the cordon. An upgrade may cordon a whole pool
/// long before it comes to each node.
const CORDON_LEAD: Duration = Duration::from_secs(15);
/// How long a load balancer can take to drop a cordoned node.
const CORDON_EFFECT: Duration = Duration::from_secs(60);
/// How long before it is missed a node can have died, where its heartbeats were not seen.
const LONGEST_DETECTION: Duration = Duration::from_secs(60);

pub(super) fn episodes(log: &RunLog) -> Vec<Episode> {
    let mut left: BTreeMap<&str, Vec<&PodLog>> = BTreeMap::new();
    for pod in all_pods(log).filter(|pod| pod.left().is_some_and(|left| left > pod.created) && is_drained(log, pod)) {
        left.entry(pod.state.node.as_deref().unwrap_or_default()).or_default().push(pod);
    }
    let gaps: Vec<_> = log.targets.iter().map(|target| target.traffic.gaps()).collect();
    let mut episodes = Vec::new();
    for (name, node) in &log.cluster.nodes {
        let pods = left.remove(name.as_str()).unwrap_or_default();
        let closures = node.closed.iter().flat_map(|&closed| closure(log, name, closed, &pods));
        let ends = node.up.iter().filter(|(_, until)| *until != Time::MAX).map(|&up| end(log, &gaps, name, node, up));
        episodes.extend(closures.chain(ends).map(|episode| Episode { node: Some(name.clone()), ..episode }));
    }
    episodes
}

/// Whether a pod's going can be a drain's doing. One with `--disable-eviction` deletes pods as their controllers do.
fn is_drained(log: &RunLog, pod: &PodLog) -> bool {
    let Some(workload) = pod.state.workload.as_ref().filter(|_| !pod.state.evicted) else { return true };
    let nature = log.workloads.by_object.get(workload).map(|it| it.profile.nature);
    let is_of_controller = rollouts::is_replacing(log, workload, pod.left().unwrap_or_default());
    pod.terminating.is_some() && !pod.state.pushed_out && !is_of_controller && nature != Some(Nature::PerNode)
}

/// What came of one time that a node took no pods: its drains, and its cordon unless a drain followed at once.
fn closure(log: &RunLog, name: &str, (from, to): Stretch, pods: &[&PodLog]) -> Vec<Episode> {
    let left = |pod: &PodLog| pod.left().unwrap_or_default();
    let mut pods: Vec<_> = pods.iter().copied().filter(|pod| (from - WATCH_LAG..=to).contains(&left(pod))).collect();
    pods.sort_by_key(|pod| left(pod));
    let mut changes = log.outside.between(from, to).iter();
    let cordon = changes.find(|change| change.kind == InterferenceKind::Cordon && change.name == name);
    let by = cordon.and_then(|cordon| cordon.by.clone());

    let mut episodes = Vec::new();
    let mut cordoned = cordon.map(|cordon| cordon.at);
    for pods in pods.chunk_by(|a, b| left(b) - left(a) <= log.header.recovery.timeout) {
        let first = left(pods[0]);
        let at = cordoned.take_if(|at| (*at - WATCH_LAG..=*at + CORDON_LEAD).contains(&first)).unwrap_or(first);
        episodes
            .push(Episode { by: by.clone(), ..Episode::new(StepKind::Drain, Manner::Graceful, at) }.taking(log, pods));
    }
    episodes.extend(cordoned.map(|at| Episode {
        lasts_until: to.min(at + CORDON_EFFECT),
        by,
        ..Episode::new(StepKind::Cordon, Manner::Cordoned, at)
    }));
    episodes
}

/// The loss or the removal that ended a time in which a node was Ready. `gaps` has those of each target.
fn end(log: &RunLog, gaps: &[Vec<Gap>], name: &str, node: &NodeLog, (since, missed): Stretch) -> Episode {
    let heard = node.heartbeats.iter().map(|(heard, _)| *heard).rfind(|heard| (since..=missed).contains(heard));
    let is_overdue = heard.is_some_and(|heard| missed - heard > node.heartbeat_interval * 3 / 2 + WATCH_LAG);
    // A node that says itself that it is not Ready goes on sending heartbeats.
    let died_within = match heard {
        Some(heard) => (heard, missed.min(heard + node.heartbeat_interval * 3 / 2 + WATCH_LAG)),
        None => (since.max(missed - LONGEST_DETECTION), missed),
    };
    let is_deleted = !node.not_ready.contains(&missed);
    // It was alive for as long as its probe was heard.
    let alive_until = log.probe_heard_by(name, missed).filter(|_| is_deleted).unwrap_or_default();
    let first_failure = first_failure(log, gaps, name, (died_within.0.max(alive_until), died_within.1), missed);
    if is_deleted && !is_overdue && first_failure.is_none() {
        return Episode::new(StepKind::NodeRemoved, Manner::Collected, missed);
    }
    // Its endpoints can be heard to go before the node is.
    let at = first_failure.or(heard.filter(|_| is_overdue)).unwrap_or(Time::MAX).min(missed - WATCH_LAG);
    // One that is Ready under its old name after a deletion is another machine.
    let back = node.up.iter().map(|(from, _)| *from).find(|from| *from > missed);
    let node_back = back.filter(|back| !node.gone.iter().any(|gone| (missed..=*back).contains(gone)));
    let was_emptied = node.closed.iter().any(|&(from, to)| from <= at && missed <= to) && first_failure.is_none();
    let kind = if was_emptied { StepKind::NodeRemoved } else { StepKind::NodeLost };
    Episode { lasts_until: missed, node_back, ..Episode::new(kind, Manner::Abrupt, at) }
}

/// When requests that needed a node's pods first went unanswered, of the time in which it must have died.
fn first_failure(log: &RunLog, gaps: &[Vec<Gap>], node: &str, (from, to): Stretch, missed: Time) -> Option<Time> {
    let is_on_node = |pod: &&PodLog| pod.state.node.as_deref() == Some(node) && pod.is_there_at(to);
    let hosted: Vec<_> = all_pods(log).filter(is_on_node).filter_map(|pod| pod.state.workload.as_ref()).collect();
    let needing = log.targets.iter().zip(gaps).filter(|(target, _)| {
        target.sends_requests() && target.info.path.hops.iter().any(|hop| hosted.contains(&&hop.workload))
    });
    let is_of_a_death = |gap: &&Gap| {
        let is_unanswered = [Class::Timeout, Class::Unreachable].iter().any(|class| gap.errors.contains_key(class));
        is_unanswered || Time::from_seconds(gap.start_s + gap.duration_s) + WATCH_LAG >= missed
    };
    let starts = needing.flat_map(|(_, gaps)| gaps).filter(is_of_a_death).map(|gap| Time::from_seconds(gap.start_s));
    starts.filter(|start| (from - WATCH_LAG..=to).contains(start)).min()
}
