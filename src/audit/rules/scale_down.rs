//! Nodes that an autoscaler cannot remove.

use std::collections::{BTreeMap, BTreeSet};

use super::{CLUSTER, Findings, Fix, InDrills, Rule, RuleScope};
use crate::audit::autoscaler_status::AutoscalerStatus;
use crate::audit::facts::{AuditFacts, opt_out};
use crate::audit::result::{NodePin, NodeUse, PinCause, ScaleDownOutlook, whole_percent};
use crate::k8s::objects::{Node, Resource};
use crate::model::{Finding, Severity};
use crate::text::some_of;

pub static RULE: Rule = Rule {
    id: "scale-down-blocked",
    needs: &[Resource::Pods, Resource::Nodes],
    uses: &[Resource::Budgets],
    scope: RuleScope::Cluster,
    in_drills: InDrills::Never,
    check,
};

fn check(facts: &AuditFacts<'_>, findings: &mut Findings) {
    let snapshot = facts.index.snapshot;
    let has_autoscaler = facts.index.has_autoscaler();
    for (id, used) in &facts.node_uses {
        let node = facts.index.node(*id);
        if let Some(finding) = describe(node, used, has_autoscaler) {
            findings.add(&node.metadata, finding);
        }
    }
    let groups = AutoscalerStatus::of(snapshot).unwrap_or_default().groups;
    let at_minimum = groups.iter().filter(|group| group.is_at_minimum());
    let floors = some_of(at_minimum.map(|it| format!("{} ({})", it.short_name(), it.target.unwrap_or(0))), 5);
    if !floors.is_empty() && facts.node_uses.iter().any(|(_, used)| used.outlook == ScaleDownOutlook::Removable) {
        let message =
            format!("Some nodes could go, but none will from a node group that is at its minimum size: {floors}.");
        let fix = Fix::words("Lower the group's minimum size, if it is higher than you meant.");
        findings.add_for_cluster(snapshot, RULE.finding(Severity::Info, CLUSTER.into(), message, fix));
    }
}

fn describe(node: &Node, used: &NodeUse, has_autoscaler: bool) -> Option<Finding> {
    // That a busy node's pods fit nowhere else is no surprise.
    let is_notable = |pin: &NodePin| used.outlook != ScaleDownOutlook::Busy || pin.cause != PinCause::NoRoom;
    if used.outlook != ScaleDownOutlook::OptedOut && !used.pins.iter().any(is_notable) {
        return None;
    }
    let gpu = used.gpu.map_or(String::new(), |gpu| format!(" ({} of its GPUs, which alone count)", whole_percent(gpu)));
    let against = used
        .threshold
        .map_or("; Karpenter has no threshold".into(), |it| format!(", against a threshold of {}", whole_percent(it)));
    let mut sentences = vec![format!(
        "Its pods request {} of its CPU and {} of its memory{gpu}{against}.",
        whole_percent(used.cpu),
        whole_percent(used.memory)
    )];
    let mut remedies = Vec::new();
    if let Some(key) = opt_out(node) {
        sentences.push(format!("The node has the annotation `{key}`."));
        remedies.push("Remove the node's annotation, unless a drill is running.");
    }
    sentences.extend(listed(&used.pins).map(|pins| format!("It is likely pinned by {pins}.")));
    sentences.extend(listed(&used.overridden).map(|pins| format!("`safe-to-evict: \"true\"` overrides {pins}.")));
    remedies.extend(used.pins.iter().map(|pin| pin.cause).collect::<BTreeSet<_>>().into_iter().map(remedy));
    remedies.push("Probes, traffic and real usage play no part.");
    let severity =
        if has_autoscaler && used.outlook == ScaleDownOutlook::Pinned { Severity::Low } else { Severity::Info };
    let names = used.pins.iter().map(|pin| pin.pod.clone()).collect::<BTreeSet<_>>().into_iter().collect();
    let object = format!("Node {}", node.name());
    Some(Finding { names, ..RULE.finding(severity, object, sentences.join(" "), Fix::words(remedies.join(" "))) })
}

/// The pods under each reason, as clauses.
fn listed(pins: &[NodePin]) -> Option<String> {
    let mut by_reason = BTreeMap::<_, Vec<_>>::new();
    for pin in pins {
        by_reason.entry((pin.cause, &pin.detail)).or_default().push(&pin.pod);
    }
    let clauses: Vec<_> =
        by_reason.into_iter().map(|((_, detail), pods)| format!("{}: {detail}", some_of(pods, 3))).collect();
    (!clauses.is_empty()).then(|| clauses.join("; "))
}

fn remedy(cause: PinCause) -> &'static str {
    match cause {
        PinCause::NoController => {
            "Run the pod from a Deployment or Job, or annotate it `cluster-autoscaler.kubernetes.io/safe-to-evict: \"true\"`."
        }
        PinCause::KubeSystem => "Give the kube-system pods a budget that allows an eviction.",
        PinCause::NotSafeToEvict | PinCause::DoNotDisrupt => {
            "Remove the pod's annotation, or gather such pods in a pool of their own."
        }
        PinCause::LocalStorage => {
            "If the data may be lost, name the volumes in the pod's annotation `cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes`."
        }
        PinCause::Budget => "Loosen the budget, or add a replica.",
        PinCause::NoRoom => "Lower the requests, or relax the rules that keep the pods off the other nodes.",
    }
}
