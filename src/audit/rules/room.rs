//! Nodes whose pods would not fit on the others.

use super::{Findings, Fix, accepts, finding};
use crate::audit::survey::Survey;
use crate::k8s::sim::index::{NodeId, PodId};
use crate::k8s::sim::scheduler::{NoRoom, Obstacle};
use crate::model::{Finding, Severity};
use crate::text::{count, some_of};

const RULE: &str = "no-room-to-reschedule";
const MOST_EXAMPLES: usize = 3;

const REMEDIES: [(Obstacle, &str); 4] = [
    (Obstacle::Spread, "Give its spread constraint `nodeTaintsPolicy: Honor`, or loosen it."),
    (
        Obstacle::AntiAffinity,
        "Keep one more node than there are replicas, or turn the required anti-affinity into a spread constraint.",
    ),
    (Obstacle::Affinity, "Make the pod affinity preferred, or run the pods that it follows in more places."),
    (
        Obstacle::Volume,
        "Keep a second node where the volume can attach; a pod with a local volume can only wait for its node.",
    ),
];

pub fn check(survey: &Survey<'_>, findings: &mut Findings) {
    let index = survey.index;
    let may_grow = index.has_autoscaler();
    for (id, node) in index.snapshot.nodes.iter().enumerate() {
        let is_accepted =
            |(pod, _): &&(PodId, NoRoom)| accepts(&node.metadata, RULE) || accepts(index.subject(*pod).1, RULE);
        let (accepted, open): (Vec<_>, Vec<_>) = survey.stranded(id).partition(is_accepted);
        for (is_accepted, stranded) in
            [(true, accepted), (false, open)].into_iter().filter(|(_, pods)| !pods.is_empty())
        {
            findings.file(is_accepted, describe(survey, id, &stranded, may_grow));
        }
    }
    for (spot, pods) in &survey.blind_spots {
        let names = some_of(pods.iter().map(|pod| index.pod(*pod).key()), MOST_EXAMPLES);
        findings.skip(RULE, format!("not modelled: {spot}, for {names}"));
    }
}

fn describe(survey: &Survey<'_>, node: NodeId, stranded: &[&(PodId, NoRoom)], may_grow: bool) -> Finding {
    let index = survey.index;
    let mut sentences =
        vec![format!("If it were drained or lost, {} would fit on no other node.", count(stranded.len(), "pod"))];
    let mut reasons = Vec::new();
    for (pod, why) in stranded {
        if reasons.len() < MOST_EXAMPLES && !reasons.contains(&why) {
            reasons.push(why);
            sentences.push(format!("{}: {why}.", index.pod(*pod).key()));
        }
    }
    if may_grow {
        sentences.push("The autoscaler may add a node, which takes minutes.".into());
    }
    let is_short = stranded.iter().any(|(_, why)| why.is_short_of_resources());
    let mut remedies =
        Vec::from_iter(is_short.then_some("Keep a node's worth of spare capacity, or lower the requests."));
    let applies = |obstacle| stranded.iter().any(|(_, why)| why.has(obstacle));
    remedies.extend(REMEDIES.iter().filter(|(obstacle, _)| applies(*obstacle)).map(|(_, words)| *words));
    if remedies.is_empty() {
        remedies.push("Add or uncordon a node that the pods' selectors and tolerations allow.");
    }
    let severity = if may_grow { Severity::Medium } else { Severity::High };
    let object = format!("Node {}", index.node(node).name());
    let names = stranded.iter().map(|(pod, _)| index.pod(*pod).key()).collect();
    Finding { names, ..finding(RULE, severity, object, sentences.join(" "), Fix::words(remedies.join(" "))) }
}
