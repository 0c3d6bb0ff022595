//! Where a workload's ready replicas are now.

use super::spreading::{HARD_SPREAD, spread_rules};
use super::{Findings, Fix, InDrills, Rule, RuleScope, WORKLOADS};
use crate::audit::facts::{AuditFacts, WorkloadPods};
use crate::audit::remedy::{Evidence, Remedy};
use crate::audit::{patches, profile};
use crate::k8s::objects::{HOSTNAME_LABEL, Node, Resource, ZONE_LABEL};
use crate::k8s::sim::index::Index;
use crate::model::{Finding, Severity};
use crate::text::{count, some_of};

pub static SINGLE_REPLICA: Rule = Rule {
    id: "single-replica",
    needs: &[],
    uses: WORKLOADS,
    scope: RuleScope::Namespace,
    in_drills: InDrills::TargetsAndBystanders,
    check: |facts, findings| findings.add_for_each_workload(facts, |pods| single_replica(pods, facts.index)),
};

fn single_replica(pods: &WorkloadPods<'_>, index: &Index<'_>) -> Option<Finding> {
    let (app, workload) = (pods.app, pods.app.workload);
    if workload.replicas() != 1 {
        return None;
    }
    let place = pods.nodes.first().map_or(String::new(), |(node, _)| format!(", on {node}"));
    let message =
        format!("It has one replica{place}. Any drain or loss of its node stops it until a new pod is ready.");
    let may_serve = !app.services.is_empty() || !index.snapshot.has(Resource::Services);
    let profile = profile::of_app(index, app, pods.open_nodes);
    let remedy = Remedy::new(&profile, Evidence::default())?;
    let under_command = |documents: String| {
        format!("# {}\n{documents}", patches::change::commands("kubectl", "fix.yaml", &documents).join("; "))
    };
    let fix = Fix {
        words: format!("{} If it cannot run twice, accept this finding.", remedy.advice()),
        yaml: remedy.documents().map(under_command),
    };
    Some(SINGLE_REPLICA.finding(
        if may_serve { Severity::Medium } else { Severity::Low },
        workload.object(),
        message,
        fix,
    ))
}

pub static ON_ONE_NODE: Rule = Rule {
    id: "replicas-on-one-node",
    needs: &[Resource::Pods],
    uses: WORKLOADS,
    scope: RuleScope::Namespace,
    in_drills: InDrills::TargetsAndBystanders,
    check: check_one_node,
};

fn check_one_node(facts: &AuditFacts<'_>, findings: &mut Findings) {
    findings.add_for_each_workload(facts, on_one_node);
    let workloads = facts.index.snapshot.workloads.iter().filter(|it| facts.covers(&it.metadata));
    let unjudged: Vec<_> = workloads.filter(|it| it.is_inferred && !it.has_replicas()).map(|it| it.object()).collect();
    if !unjudged.is_empty() {
        findings
            .skip(&ON_ONE_NODE, format!("their pods are not replicas of one another, for {}", some_of(unjudged, 3)));
    }
}

fn on_one_node(pods: &WorkloadPods<'_>) -> Option<Finding> {
    let workload = pods.app.workload;
    let [(node, ready)] = pods.nodes[..] else { return None };
    let evidence = match (ready, workload.replicas()) {
        (_, 1) => return None,
        (1, wanted) => format!("Only 1 of its {wanted} replicas is ready, on {node}."),
        _ => format!("All {ready} of its ready replicas are on {node}."),
    };
    let message = format!("{evidence} The loss of that node leaves none.");
    let fix = if ready == 1 {
        Fix::words("Find out why the other replicas are not ready: `kubectl describe pod` gives the reason.")
    } else {
        spread_fix(pods)
    };
    Some(ON_ONE_NODE.finding(Severity::High, workload.object(), message, fix))
}

pub static CONCENTRATED: Rule = Rule {
    id: "replicas-concentrated",
    needs: &[Resource::Pods],
    uses: WORKLOADS,
    scope: RuleScope::Namespace,
    in_drills: InDrills::Targets,
    check: |facts, findings| findings.add_for_each_workload(facts, concentrated),
};

fn concentrated(pods: &WorkloadPods<'_>) -> Option<Finding> {
    let [(node, most), _, ..] = pods.nodes[..] else { return None };
    let (ready, left) = (pods.ready.len(), pods.left());
    let could_be_better = most > 1 && !is_even(pods);
    if most < left || (most == left && !could_be_better) {
        return None;
    }
    let nodes = count(pods.nodes.len(), "node");
    let message = format!(
        "Its {ready} ready replicas are on {nodes}, {most} of them on {node}. The loss of that node leaves {left}."
    );
    let severity = if could_be_better { Severity::Medium } else { Severity::Low };
    Some(CONCENTRATED.finding(severity, pods.app.workload.object(), message, spread_fix(pods)))
}

/// Whether no node has more replicas than it must, given the nodes that are open to them.
fn is_even(pods: &WorkloadPods<'_>) -> bool {
    let most = pods.ready.len() - pods.left();
    pods.open_nodes.is_some_and(|open| most <= pods.ready.len().div_ceil(open.max(1)))
}

/// The fix for replicas that are on too few nodes.
fn spread_fix(pods: &WorkloadPods<'_>) -> Fix {
    let workload = pods.app.workload;
    if let Some(open) = pods.open_nodes
        && is_even(pods)
    {
        let open = count(open, "node");
        Fix::words(format!(
            "It can run on only {open} now. Add or uncordon nodes, or widen its selector and tolerations."
        ))
    } else if spread_rules(pods.app).any(|rule| rule.key == HOSTNAME_LABEL && rule.is_strict) {
        Fix::words(restart(pods))
    } else {
        Fix::yaml(HARD_SPREAD, patches::spread(workload, HOSTNAME_LABEL, true))
    }
}

/// The advice for a workload whose spread rule is sound, and whose pods no longer obey it.
fn restart(pods: &WorkloadPods<'_>) -> String {
    let workload = pods.app.workload;
    if workload.is_inferred {
        return "Its spread rule applies only when a pod is scheduled. Have its owner restart the pods.".into();
    }
    let command = patches::kubectl("rollout restart", &workload.kind, &workload.metadata);
    format!("Its spread rule applies only when a pod is scheduled. Place the pods afresh with `{command}`.")
}

pub static IN_ONE_ZONE: Rule = Rule {
    id: "replicas-in-one-zone",
    needs: &[Resource::Pods, Resource::Nodes],
    uses: WORKLOADS,
    scope: RuleScope::Namespace,
    in_drills: InDrills::Targets,
    check: check_zones,
};

fn check_zones(facts: &AuditFacts<'_>, findings: &mut Findings) {
    findings.add_for_each_workload(facts, |pods| in_one_zone(pods, facts.zone_count));
    if facts.workloads.iter().any(|pods| pods.zones.is_none()) {
        findings.skip(&IN_ONE_ZONE, format!("some replicas are on nodes with no {ZONE_LABEL} label"));
    }
}

fn in_one_zone(pods: &WorkloadPods<'_>, zones_in_cluster: usize) -> Option<Finding> {
    let (workload, ready) = (pods.app.workload, pods.ready.len());
    let zone = pods.zones.as_ref().filter(|zones| zones.len() == 1)?.first()?;
    if ready < 2 || workload.replicas() < 2 || zones_in_cluster < 2 {
        return None;
    }
    let message =
        format!("All {ready} of its ready replicas are in {zone}, and the cluster has {zones_in_cluster} zones.");
    let fix = if spread_rules(pods.app).any(|rule| rule.key == ZONE_LABEL) {
        Fix::words(restart(pods) + " If they stay together, the other zones have no node that can take them.")
    } else {
        let words = "Spread it over zones. `DoNotSchedule` would make that a guarantee, but beside a hard rule for \
                     nodes it leaves pods Pending when the zones differ in size.";
        Fix::yaml(words, patches::spread(workload, ZONE_LABEL, false))
    };
    Some(IN_ONE_ZONE.finding(Severity::Medium, workload.object(), message, fix))
}

pub static ONLY_ON_SPOT: Rule = Rule {
    id: "only-on-spot",
    needs: &[Resource::Pods, Resource::Nodes],
    uses: WORKLOADS,
    scope: RuleScope::Namespace,
    in_drills: InDrills::Targets,
    check: check_spot,
};

fn check_spot(facts: &AuditFacts<'_>, findings: &mut Findings) {
    let on_demand: Vec<_> = facts.index.snapshot.nodes.iter().filter(|node| !node.is_spot()).collect();
    findings.add_for_each_workload(facts, |pods| only_on_spot(pods, facts.index, &on_demand));
}

fn only_on_spot(pods: &WorkloadPods<'_>, index: &Index<'_>, on_demand: &[&Node]) -> Option<Finding> {
    let workload = pods.app.workload;
    let label_of = |(node, _): &(&str, usize)| index.node(index.node_id(node)?).spot_label();
    let label = *pods.nodes.iter().map(label_of).collect::<Option<Vec<_>>>()?.first()?;
    let nodes = some_of(pods.nodes.iter().map(|(node, _)| node), 3);
    let message = format!(
        "Every ready replica is on a spot or preemptible node ({nodes}). These can all be reclaimed at once, and no budget holds that back."
    );
    // A constraint sees only the nodes that have its label, which some clouds give to spot nodes alone.
    let fix = if spread_rules(pods.app).any(|rule| rule.key == label) {
        Fix::words(restart(pods))
    } else if workload.replicas() > 1 && on_demand.iter().any(|node| node.metadata.label(label).is_some()) {
        Fix::yaml("Spread it over spot and on-demand nodes.", patches::spread(workload, label, false))
    } else {
        Fix::words(format!(
            "Keep some replicas on on-demand nodes, as a second workload whose node affinity shuns {label}."
        ))
    };
    Some(ONLY_ON_SPOT.finding(Severity::Medium, workload.object(), message, fix))
}
