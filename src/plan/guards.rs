//! The reasons to refuse a drill. Each names the key that overrides it, or the way out.

use std::collections::BTreeSet;

use chrono::{DateTime, Utc};

use super::{Facts, Refusal, placeholders};
use crate::k8s::objects::{Node, Snapshot, Workload};
use crate::playbook::{Playbook, Safety, Step, Window, WorkloadRef};
use crate::text;

/// The guards that do not depend on the nodes chosen.
pub fn before_choosing(playbook: &Playbook, facts: &Facts) -> Vec<Refusal> {
    let (safety, cluster) = (&playbook.safety, &facts.cluster);
    let mut refusals = Vec::new();
    let mut refuse =
        |guard, message: Option<String>| refusals.extend(message.map(|message| Refusal { guard, message }));

    refuse(
        "context",
        safety.context.as_ref().and_then(|wanted| match &cluster.context {
            Some(context) if context == wanted => None,
            Some(context) => Some(format!(
                "this is context {context}, but safety.context is {wanted}; pass --context {wanted}, or change the key"
            )),
            // A pod has no context, so the cluster's UID stands in for it.
            None if safety.cluster_uid.is_some() || facts.context_checked => None,
            None => Some("safety.context cannot be checked inside a pod; set safety.cluster_uid".to_owned()),
        }),
    );
    refuse(
        "cluster_uid",
        safety.cluster_uid.as_ref().filter(|&wanted| cluster.uid.as_ref() != Some(wanted)).map(|wanted| {
            let uid = cluster.uid.as_deref().unwrap_or("unreadable");
            format!(
                "the UID of {} is {uid}, but safety.cluster_uid is {wanted}; pass --context, or change the key",
                cluster.server
            )
        }),
    );
    refuse("window", safety.window.as_ref().and_then(|window| outside(window, facts.now)));
    refuse("lease", facts.lease_holder.as_deref().map(busy));
    refuse(
        "stale_marks",
        (!facts.leftovers.is_empty() && facts.lease_holder.is_none() && !safety.allow_stale_marks).then(|| {
            let leftovers = text::some_of(&facts.leftovers, 5);
            format!(
                "a dead run left changes behind: {leftovers}; run `gameday restore`, or set safety.allow_stale_marks"
            )
        }),
    );
    let denied: Vec<_> = facts.denied.iter().filter(|need| !need.optional).collect();
    refuse(
        "permissions",
        (!denied.is_empty())
            .then(|| format!("you may not {}; docs/safety.md has a role that allows it", text::some_of(denied, 20))),
    );
    refusals.extend(facts.local.iter().cloned());
    refusals
}

pub fn busy(holder: &str) -> String {
    format!("another drill holds this cluster: {holder}; wait for it, or stop it with `gameday abort`")
}

pub fn outside(window: &Window, now: DateTime<Utc>) -> Option<String> {
    if window.closes_at(now).is_some() {
        return None;
    }
    let local = |at: DateTime<Utc>| at.with_timezone(&window.timezone).format("%a %Y-%m-%d %H:%M").to_string();
    let next =
        window.next_opening(now).map_or("it never opens again".into(), |at| format!("it next opens on {}", local(at)));
    Some(format!("it is {} in {}, outside safety.window; {next}", local(now), window.timezone))
}

/// The guards on one node that a step is about to disrupt.
pub fn on_node(step: &Step, node: &Node, safety: &Safety, own_node: Option<&str>) -> Vec<Refusal> {
    let name = node.name();
    let mut refusals = Vec::new();
    let mut refuse = |guard, message| refusals.push(Refusal { guard, message });
    if node.is_control_plane() && !safety.allow_control_plane {
        refuse(
            "control_plane",
            format!("{name} is a control-plane node; choose another, or set safety.allow_control_plane"),
        );
    }
    if own_node == Some(name) && !safety.allow_own_node {
        refuse("own_node", format!("gameday itself runs on {name}; run it elsewhere, or set safety.allow_own_node"));
    }
    match step {
        Step::DeleteNode { .. } if !safety.allow_delete => {
            refuse("delete", format!("deleting Node {name} cannot be undone; set safety.allow_delete if you mean it"));
        }
        Step::Kill { .. } if !node.is_ready() => {
            refuse("selection", format!("{name} is down already, so killing it would test nothing; choose another"));
        }
        Step::Kill { action, .. } => {
            let words = [action.command.clone(), action.undo.clone().unwrap_or_default()].concat();
            placeholders::fill(&words, node).err().into_iter().for_each(|message| refuse("command", message));
        }
        _ => {}
    }
    refusals
}

/// `ours` are the nodes that the run would have out at once.
pub fn max_nodes(snapshot: &Snapshot, ours: &BTreeSet<String>, safety: &Safety) -> Option<Refusal> {
    let is_out = |node: &&Node| (node.spec.unschedulable || !node.is_ready()) && !ours.contains(node.name());
    let state =
        |node: &Node| format!("{} (already {})", node.name(), if node.is_ready() { "cordoned" } else { "down" });
    let out: Vec<_> = ours.iter().cloned().chain(snapshot.nodes.iter().filter(is_out).map(state)).collect();
    (out.len() > safety.max_nodes).then(|| Refusal {
        guard: "max_nodes",
        message: format!(
            "{} would be unavailable at once ({}), and safety.max_nodes is {}; raise it, or take fewer",
            text::count(out.len(), "node"),
            text::some_of(&out, 6),
            safety.max_nodes
        ),
    })
}

/// The workload that a `scale` step may change.
pub fn scalable<'a>(
    snapshot: &'a Snapshot,
    wanted: &WorkloadRef,
    allow_hpa: bool,
    default_namespace: &str,
) -> Result<&'a Workload, Refusal> {
    let key = format!("{}/{}", wanted.namespace.as_deref().unwrap_or(default_namespace), wanted.name);
    let kind = if wanted.resource == "deployments" { "Deployment" } else { "StatefulSet" };
    let workload = snapshot.workloads.iter().find(|workload| workload.kind == kind && workload.metadata.key() == key);
    let workload = workload.ok_or_else(|| Refusal {
        guard: "selection",
        message: format!("there is no {kind} {key}; check `workload`"),
    })?;
    match snapshot.hpas.iter().find(|hpa| hpa.scales(workload)).filter(|_| !allow_hpa) {
        Some(hpa) => Err(Refusal {
            guard: "hpa",
            message: format!(
                "HorizontalPodAutoscaler {} scales {kind} {key} too, and the two would fight; set allow_hpa on the step",
                hpa.metadata.key()
            ),
        }),
        None => Ok(workload),
    }
}
