//! Where a workload's ready replicas are now.

use std::collections::HashSet;

use super::spreading::{HARD_SPREAD, keeps_apart};
use super::{Findings, Fix, finding};
use crate::audit::patches;
use crate::audit::survey::{Footprint, Survey};
use crate::k8s::objects::{HOSTNAME_LABEL, Node, Resource, ZONE_LABEL};
use crate::k8s::sim::index::Index;
use crate::model::{Finding, Severity};
use crate::text::{count, some_of};

pub fn check(survey: &Survey<'_>, findings: &mut Findings) {
    let index = survey.index;
    let zones = index.snapshot.nodes.iter().filter_map(Node::zone).collect::<HashSet<_>>().len();
    let lasting: Vec<_> = index.snapshot.nodes.iter().filter(|node| !node.is_spot()).collect();
    for footprint in &survey.footprints {
        let found = [
            single_replica(footprint, index),
            on_one_node(footprint),
            concentrated(footprint),
            in_one_zone(footprint, zones),
            only_on_spot(footprint, index, &lasting),
        ];
        for found in found.into_iter().flatten() {
            findings.add(&footprint.app.workload.metadata, found);
        }
    }
    if survey.footprints.iter().any(|footprint| footprint.zones.is_none()) {
        findings.skip("replicas-in-one-zone", format!("some replicas are on nodes with no {ZONE_LABEL} label"));
    }
}

fn single_replica(footprint: &Footprint<'_>, index: &Index<'_>) -> Option<Finding> {
    let (app, workload) = (footprint.app, footprint.app.workload);
    if workload.replicas() != 1 {
        return None;
    }
    let place = footprint.nodes.first().map_or(String::new(), |(node, _)| format!(", on {node}"));
    let message =
        format!("It has one replica{place}. Any drain or loss of its node stops it until a new pod is ready.");
    let may_serve = !app.services.is_empty() || !index.snapshot.has(Resource::Services);
    let words = "Run at least two replicas, on different nodes. If it cannot run twice, accept this finding.";
    let fix = Fix::yaml(words, patches::two_replicas(workload, app.hpa));
    Some(finding(
        "single-replica",
        if may_serve { Severity::Medium } else { Severity::Low },
        workload.object(),
        message,
        fix,
    ))
}

fn on_one_node(footprint: &Footprint<'_>) -> Option<Finding> {
    let workload = footprint.app.workload;
    let [(node, ready)] = footprint.nodes[..] else { return None };
    let evidence = match (ready, workload.replicas()) {
        (_, 1) => return None,
        (1, wanted) => format!("Only 1 of its {wanted} replicas is ready, on {node}."),
        _ => format!("All {ready} of its ready replicas are on {node}."),
    };
    let message = format!("{evidence} The loss of that node leaves none.");
    let fix = if ready == 1 {
        Fix::words("Find out why the other replicas are not ready: `kubectl describe pod` gives the reason.")
    } else {
        scatter(footprint)
    };
    Some(finding("replicas-on-one-node", Severity::High, workload.object(), message, fix))
}

fn concentrated(footprint: &Footprint<'_>) -> Option<Finding> {
    let [(node, most), _, ..] = footprint.nodes[..] else { return None };
    let (ready, left) = (footprint.ready.len(), footprint.left());
    let could_be_better = most > 1 && !is_even(footprint);
    if most < left || (most == left && !could_be_better) {
        return None;
    }
    let nodes = count(footprint.nodes.len(), "node");
    let message = format!(
        "Its {ready} ready replicas are on {nodes}, {most} of them on {node}. The loss of that node leaves {left}."
    );
    let severity = if could_be_better { Severity::Medium } else { Severity::Low };
    Some(finding("replicas-concentrated", severity, footprint.app.workload.object(), message, scatter(footprint)))
}

/// No node has more than it must, given the nodes that are open to it.
fn is_even(footprint: &Footprint<'_>) -> bool {
    let most = footprint.ready.len() - footprint.left();
    footprint.open_nodes.is_some_and(|open| most <= footprint.ready.len().div_ceil(open.max(1)))
}

fn scatter(footprint: &Footprint<'_>) -> Fix {
    let workload = footprint.app.workload;
    if let Some(open) = footprint.open_nodes.filter(|_| is_even(footprint)) {
        let open = count(open, "node");
        Fix::words(format!(
            "It can run on only {open} now. Add or uncordon nodes, or widen its selector and tolerations."
        ))
    } else if keeps_apart(footprint.app).any(|rule| rule.key == HOSTNAME_LABEL && rule.is_strict) {
        Fix::words(restart(footprint))
    } else {
        Fix::yaml(HARD_SPREAD, patches::spread(workload, HOSTNAME_LABEL, true))
    }
}

fn restart(footprint: &Footprint<'_>) -> String {
    let workload = footprint.app.workload;
    let command = patches::kubectl("rollout restart", &workload.kind, &workload.metadata);
    format!("Its spread rule applies only when a pod is scheduled. Place the pods afresh with `{command}`.")
}

fn in_one_zone(footprint: &Footprint<'_>, zones_in_cluster: usize) -> Option<Finding> {
    let (workload, ready) = (footprint.app.workload, footprint.ready.len());
    let zone = footprint.zones.as_ref().filter(|zones| zones.len() == 1)?.first()?;
    if ready < 2 || workload.replicas() < 2 || zones_in_cluster < 2 {
        return None;
    }
    let message =
        format!("All {ready} of its ready replicas are in {zone}, and the cluster has {zones_in_cluster} zones.");
    let fix = if keeps_apart(footprint.app).any(|rule| rule.key == ZONE_LABEL) {
        Fix::words(restart(footprint) + " If they stay together, the other zones have no node that can take them.")
    } else {
        let words = "Spread it over zones. `DoNotSchedule` would make that a guarantee, but beside a hard rule for \
                     nodes it leaves pods Pending when the zones differ in size.";
        Fix::yaml(words, patches::spread(workload, ZONE_LABEL, false))
    };
    Some(finding("replicas-in-one-zone", Severity::Medium, workload.object(), message, fix))
}

fn only_on_spot(footprint: &Footprint<'_>, index: &Index<'_>, lasting: &[&Node]) -> Option<Finding> {
    let workload = footprint.app.workload;
    let label_of = |(node, _): &(&str, usize)| index.node(index.node_id(node)?).spot_label();
    let label = *footprint.nodes.iter().map(label_of).collect::<Option<Vec<_>>>()?.first()?;
    let nodes = some_of(footprint.nodes.iter().map(|(node, _)| node), 3);
    let message = format!(
        "Every ready replica is on a spot or preemptible node ({nodes}). These can all be reclaimed at once, and no budget holds that back."
    );
    // A constraint sees only the nodes that have its label, which some clouds give to spot nodes alone.
    let fix = if workload.replicas() > 1 && lasting.iter().any(|node| node.metadata.label(label).is_some()) {
        Fix::yaml("Spread it over spot and on-demand nodes.", patches::spread(workload, label, false))
    } else {
        Fix::words(format!(
            "Keep some replicas on on-demand nodes, as a second workload whose node affinity shuns {label}."
        ))
    };
    Some(finding("only-on-spot", Severity::Medium, workload.object(), message, fix))
}
