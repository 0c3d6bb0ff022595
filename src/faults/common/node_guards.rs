//! The guards that apply to every node that a step disrupts, in the plan and again just before the fault.

use std::collections::BTreeSet;

use crate::k8s::objects::{Node, Snapshot};
use crate::model::{Guard, Refusal};
use crate::playbook::Safety;
use crate::text;

/// A fault's own objection to a node, if it has one.
pub type NodeGuard<'a> = &'a (dyn Fn(&Node, &Safety) -> Option<Refusal> + Sync);

/// For a fault that has no objection of its own.
pub fn no_guard(_: &Node, _: &Safety) -> Option<Refusal> {
    None
}

/// The objections to disrupting one node.
pub fn on_node(node: &Node, safety: &Safety, own_node: Option<&str>, guard: NodeGuard<'_>) -> Vec<Refusal> {
    let name = node.name();
    let mut refusals = Vec::new();
    if node.is_control_plane() && !safety.allow_control_plane {
        let message = format!("{name} is a control-plane node; choose another, or set safety.allow_control_plane");
        refusals.push(Refusal::new(Guard::ControlPlane, message));
    }
    if own_node == Some(name) && !safety.allow_own_node {
        let message = format!("gameday itself runs on {name}; run it elsewhere, or set safety.allow_own_node");
        refusals.push(Refusal::new(Guard::OwnNode, message));
    }
    refusals.extend(guard(node, safety));
    refusals
}

/// Holds the run to `safety.max_nodes`. `ours` are the nodes that it would have out at once, and `removed` those that
/// it has taken out of the cluster for good.
pub fn max_nodes(
    snapshot: &Snapshot,
    ours: &BTreeSet<String>,
    removed: &BTreeSet<String>,
    safety: &Safety,
) -> Option<Refusal> {
    let is_out = |node: &&Node| {
        (node.spec.unschedulable || !node.is_ready()) && !ours.contains(node.name()) && !removed.contains(node.name())
    };
    let state =
        |node: &Node| format!("{} (already {})", node.name(), if node.is_ready() { "cordoned" } else { "down" });
    let mut out: Vec<_> = ours.iter().cloned().collect();
    out.extend(snapshot.nodes.iter().filter(is_out).map(state));
    out.extend(removed.difference(ours).map(|name| format!("{name} (removed by this run)")));
    let message = format!(
        "{} would be unavailable at once ({}), and safety.max_nodes is {}; raise it, or take fewer",
        text::count(out.len(), "node"),
        text::some_of(&out, 6),
        safety.max_nodes
    );
    (out.len() > safety.max_nodes).then(|| Refusal::new(Guard::MaxNodes, message))
}
