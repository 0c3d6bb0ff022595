//! Chooses a step's nodes.

use std::collections::{BTreeMap, BTreeSet};

use super::planning::Circumstances;
use crate::k8s::objects::{Node, Snapshot};
use crate::k8s::sim::target_service::TargetService;
use crate::playbook::{Criteria, Playbook, Safety, Selection};
use crate::text;

/// Applies a [`Selection`] to a snapshot.
pub struct Chooser<'a> {
    pub playbook: &'a Playbook,
    pub snapshot: &'a Snapshot,
    pub services: &'a [Option<TargetService>],
    pub circumstances: &'a Circumstances,
    pub round: u32,
}

/// The nodes chosen, and the reason in words.
pub struct Choice {
    pub nodes: Vec<String>,
    pub why: String,
}

/// Refuses labels that match every node.
pub fn check_labels(criteria: &Criteria, safety: &Safety) -> Result<(), String> {
    if criteria.labels.as_ref().is_some_and(|labels| labels.is_empty()) && !safety.allow_empty_selector {
        return Err(
            "`labels` is empty, which matches every node; fill it in, or set safety.allow_empty_selector".into()
        );
    }
    Ok(())
}

/// Whether a node has the labels and the zone that are asked for.
pub fn meets(node: &Node, criteria: &Criteria) -> bool {
    criteria.labels.as_ref().is_none_or(|labels| labels.matches(&node.metadata.labels))
        && criteria.zone.as_deref().is_none_or(|zone| node.zone() == Some(zone))
}

impl Chooser<'_> {
    /// `taken` nodes are out through an earlier fault, and a second one would find nothing on them.
    pub fn choose(&self, selection: &Selection, taken: &BTreeSet<String>) -> Result<Choice, String> {
        match selection {
            Selection::Matching(criteria) => self.matching(criteria, taken),
            Selection::Named(names) if names.is_empty() => Err("`nodes` is empty; name a node".into()),
            Selection::Named(names) => match names.iter().find(|name| self.snapshot.node(name).is_none()) {
                Some(missing) => {
                    let known = text::some_of(self.snapshot.nodes.iter().map(Node::name), 8);
                    Err(format!("there is no Node {missing}; the cluster has {known}"))
                }
                None => Ok(Choice { nodes: names.clone(), why: "named in the playbook".into() }),
            },
        }
    }

    /// Why a node is left out of every choice, and the key that lets it in.
    fn why_passed_over(&self, node: &Node) -> Option<&'static str> {
        let safety = &self.playbook.safety;
        if node.is_control_plane() && !safety.allow_control_plane {
            Some("control plane; safety.allow_control_plane")
        } else if self.circumstances.own_node.as_deref() == Some(node.name()) && !safety.allow_own_node {
            Some("gameday runs on it; safety.allow_own_node")
        } else {
            None
        }
    }

    fn matching(&self, criteria: &Criteria, taken: &BTreeSet<String>) -> Result<Choice, String> {
        check_labels(criteria, &self.playbook.safety)?;
        let mut terms = Vec::new();
        terms.extend(
            criteria.labels.iter().filter(|labels| !labels.is_empty()).map(|labels| format!("labelled {labels}")),
        );
        terms.extend(criteria.zone.iter().map(|zone| format!("in zone {zone}")));
        let mut nodes: Vec<&Node> = self.snapshot.nodes.iter().filter(|node| meets(node, criteria)).collect();
        nodes.sort_by_key(|node| node.name());

        let mut hosted: BTreeMap<&str, usize> = BTreeMap::new();
        let hosted_service = criteria.hosting.and_then(|target| self.services[target].as_ref());
        for node in hosted_service.iter().flat_map(|it| it.ready_on(self.snapshot)).flatten() {
            *hosted.entry(node).or_default() += 1;
        }
        terms.extend(hosted_service.map(|it| format!("hosting a ready endpoint of {}", it.service.metadata.key())));
        let description = if terms.is_empty() { "in the cluster".to_owned() } else { terms.join(" and ") };

        nodes.retain(|node| criteria.hosting.is_none() || hosted.contains_key(node.name()));
        // Drawn before any is passed over, so that a runner's own node does not change the others' order.
        let seed = criteria.seed.unwrap_or(self.circumstances.seed);
        if criteria.random {
            fastrand::Rng::with_seed(seed.wrapping_add(u64::from(self.round - 1))).shuffle(&mut nodes);
        }
        let mut skipped = Vec::new();
        nodes.retain(|node| {
            let reason =
                self.why_passed_over(node).or(taken.contains(node.name()).then_some("an earlier step took it"));
            skipped.extend(reason.map(|reason| format!("{} ({reason})", node.name())));
            reason.is_none()
        });
        let skipped =
            if skipped.is_empty() { String::new() } else { format!("; passed over {}", text::some_of(skipped, 3)) };

        let (found, count) = (nodes.len(), criteria.count.unwrap_or(nodes.len()));
        if found == 0 {
            return Err(format!("no node is {description}{skipped}; change `nodes`"));
        }
        if found < count {
            return Err(format!(
                "`count` is {count}, but there are only {found} {description}{skipped}; lower it, or write `all`"
            ));
        }
        let order = if criteria.random {
            format!("drawn with seed {seed} from")
        } else {
            nodes.sort_by_key(|node| std::cmp::Reverse(hosted.get(node.name())));
            if hosted_service.is_some() { "the busiest of" } else { "the first by name of" }.to_owned()
        };
        nodes.truncate(count);
        let among = format!("{} {description}", text::count(found, "node"));
        let why = match (count == found, found) {
            (true, 1) => format!("the only node {description}{skipped}"),
            (true, _) => format!("all {among}{skipped}"),
            (false, _) => format!("{order} {among}{skipped}"),
        };
        Ok(Choice { nodes: nodes.iter().map(|node| node.name().to_owned()).collect(), why })
    }
}
