//! What a plan says of an isolation's hold: what it will show, and what it risks.

use std::time::Duration;

use crate::k8s::objects::{Pod, Snapshot};
use crate::text::{seconds, some_of};

/// The longest that the control plane takes to miss a node, with default timers.
const DETECTION: Duration = Duration::from_secs(55);
/// Each cloud that repairs a silent node unasked, by its `providerID`, and how long it waits.
const REPAIRS: [(&str, &str, Duration); 2] =
    [("azure://", "AKS", Duration::from_mins(5)), ("gce://", "GKE", Duration::from_mins(10))];

pub fn of(hold: Duration, namespace: &str, nodes: &[String], snapshot: &Snapshot) -> Vec<String> {
    let on_nodes = snapshot.pods.iter().filter(|pod| nodes.contains(&pod.spec.node_name) && pod.is_active());
    let pods: Vec<_> = on_nodes.filter(|pod| !pod.belongs_to_node()).collect();
    let method = format!(
        "A pod in namespace {namespace} drops the node's traffic for {}. The node's kernel ends that within 10 s if \
         this run stops or dies.",
        span(hold)
    );
    let all = [Some(method), Some(detection(hold)), replacement(hold, &pods), Some(repair(hold, nodes, snapshot))];
    all.into_iter().chain([split(hold, &pods)]).flatten().collect()
}

fn detection(hold: Duration) -> String {
    let shown =
        if hold > DETECTION { "The hold will show both" } else { "The hold may end first, and then shows neither" };
    format!("With default timers the node is missed, and its endpoints are withdrawn, after 40 to 55 s. {shown}.")
}

fn replacement(hold: Duration, pods: &[&Pod]) -> Option<String> {
    let (soonest, latest) = pods.iter().filter_map(|pod| toleration(pod)).fold(None, |range, each| {
        Some(
            range.map_or((each, each), |(soonest, latest): (Duration, Duration)| (soonest.min(each), latest.max(each))),
        )
    })?;
    let needed = span(latest.saturating_add(DETECTION));
    Some(if hold <= soonest {
        format!(
            "It will show no replacement, which is no miss unless `max_convergence` is shorter: the pods tolerate a silent node for {}. That takes a hold \
             of {needed} and their start-up.",
            span(soonest)
        )
    } else {
        let evicted = pods.iter().filter(|pod| is_evicted(pod, hold)).map(|pod| pod.key());
        let sure = if hold > latest.saturating_add(DETECTION) { "are" } else { "may be" };
        format!(
            "It outlasts a toleration, so pods {sure} evicted, lose any emptyDir, and are replaced if they have a \
             controller: {}.",
            some_of(evicted, 3)
        )
    })
}

fn repair(hold: Duration, nodes: &[String], snapshot: &Snapshot) -> String {
    let mut providers = nodes.iter().filter_map(|name| snapshot.node(name)).map(|node| &node.spec.provider_id);
    let known = providers.find_map(|id| REPAIRS.iter().find(|(prefix, ..)| id.starts_with(prefix)));
    match known {
        Some((_, cloud, after)) if hold >= *after => format!(
            "WARNING: {cloud} repairs a node that is silent for about {}, so this hold can have it rebooted or \
             replaced. No undo reverses that.",
            span(*after)
        ),
        Some((_, cloud, after)) => {
            format!("{cloud} repairs a node that is silent for about {}, which this hold stays under.", span(*after))
        }
        None => "Clouds reboot or replace a silent node: AKS after 5 min, GKE after about 10, and others as they are \
                 set up. No undo reverses that."
            .to_owned(),
    }
}

/// A partition is no power cut: processes run on, and disks stay attached.
fn split(hold: Duration, pods: &[&Pod]) -> Option<String> {
    let keeps_data = |pod: &&&Pod| {
        pod.metadata.controller().is_some_and(|owner| owner.kind == "StatefulSet")
            || pod.spec.volumes.iter().any(|volume| volume.persistent_volume_claim.is_some())
    };
    let stateful: Vec<_> = pods.iter().filter(keeps_data).collect();
    let rival = if stateful.iter().any(|pod| is_evicted(pod, hold)) { "a peer or a replacement" } else { "a peer" };
    (!stateful.is_empty()).then(|| {
        format!(
            "Stateful pods run on with their disks while {rival} may take over, which can split their data: {}.",
            some_of(stateful.iter().map(|pod| pod.key()), 8)
        )
    })
}

fn toleration(pod: &Pod) -> Option<Duration> {
    pod.unreachable_toleration_s().map(Duration::from_secs)
}

fn is_evicted(pod: &Pod, hold: Duration) -> bool {
    toleration(pod).is_some_and(|toleration| toleration < hold)
}

fn span(time: Duration) -> String {
    seconds(time.as_secs_f64())
}
