//! Nodes whose pods would not fit on the others.

use super::{Findings, Fix, InDrills, Rule, RuleScope, accepts};
use crate::audit::facts::AuditFacts;
use crate::k8s::objects::Resource;
use crate::k8s::sim::index::{NodeId, PodId};
use crate::k8s::sim::scheduler::{NoRoom, SchedulingObstacle};
use crate::model::{Finding, Severity};
use crate::text::{count, some_of};

const MOST_EXAMPLES: usize = 3;

const REMEDIES: [(SchedulingObstacle, &str); 3] = [
    (
        SchedulingObstacle::AntiAffinity,
        "Keep one more node than there are replicas, or turn the required anti-affinity into a spread constraint.",
    ),
    (SchedulingObstacle::Affinity, "Make the pod affinity preferred, or run the pods that it follows in more places."),
    (
        SchedulingObstacle::Volume,
        "Keep a second node where the volume can attach; a pod with a local volume can only wait for its node.",
    ),
];

pub static RULE: Rule = Rule {
    id: "no-room-to-reschedule",
    needs: &[Resource::Pods, Resource::Nodes],
    uses: &[],
    scope: RuleScope::Cluster,
    in_drills: InDrills::Targets,
    check,
};

fn check(facts: &AuditFacts<'_>, findings: &mut Findings) {
    let index = facts.index;
    let may_grow = index.has_autoscaler();
    for (id, node) in index.snapshot.nodes.iter().enumerate() {
        let is_accepted =
            |(pod, _): &&(PodId, NoRoom)| accepts(&node.metadata, RULE.id) || accepts(index.subject(*pod).1, RULE.id);
        let (accepted, open): (Vec<_>, Vec<_>) = facts.stranded(id).partition(is_accepted);
        for (is_accepted, stranded) in [(true, accepted), (false, open)] {
            if !stranded.is_empty() {
                findings.push(is_accepted, describe(facts, id, &stranded, may_grow));
            }
        }
    }
    for (spot, pods) in &facts.blind_spots {
        let names = some_of(pods.iter().map(|pod| index.pod(*pod).key()), MOST_EXAMPLES);
        findings.skip(&RULE, format!("not modelled: {spot}, for {names}"));
    }
}

fn describe(facts: &AuditFacts<'_>, node: NodeId, stranded: &[&(PodId, NoRoom)], may_grow: bool) -> Finding {
    let index = facts.index;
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
    let mut remedies = Vec::new();
    if is_short {
        remedies.push("Keep a node's worth of spare capacity, or lower the requests.");
    }
    let mut spread_bound = stranded.iter().filter(|(_, why)| why.has(SchedulingObstacle::Spread)).peekable();
    if spread_bound.peek().is_some() {
        let mut constraints = spread_bound.flat_map(|(pod, _)| &index.pod(*pod).spec.topology_spread_constraints);
        remedies.push(if constraints.any(|it| it.is_hard() && it.node_taints_policy != "Honor") {
            "Give its spread constraint `nodeTaintsPolicy: Honor`, or loosen it."
        } else {
            "Loosen its spread constraint, or add a node where that constraint wants the pod."
        });
    }
    let applies = |obstacle| stranded.iter().any(|(_, why)| why.has(obstacle));
    remedies.extend(REMEDIES.iter().filter(|(obstacle, _)| applies(*obstacle)).map(|(_, words)| *words));
    if remedies.is_empty() {
        remedies.push("Add or uncordon a node that the pods' selectors and tolerations allow.");
    }
    let severity = if may_grow { Severity::Medium } else { Severity::High };
    let object = format!("Node {}", index.node(node).name());
    let names = stranded.iter().map(|(pod, _)| index.pod(*pod).key()).collect();
    Finding { names, ..RULE.finding(severity, object, sentences.join(" "), Fix::words(remedies.join(" "))) }
}
