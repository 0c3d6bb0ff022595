//! Which nodes get a probe, and what speaks against having probes at all.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Serialize;

use crate::k8s::objects::{Meta, Node, Pod, Quota, Snapshot, probe_labels};
use crate::model::{Guard, Place, Refusal};
use crate::playbook::{Playbook, Probes, Spread};
use crate::pods::template;

/// A probe never takes a node's last slot for a pod.
const FEWEST_FREE_SLOTS: usize = 2;
/// What a probe counts against.
const QUOTAS: [&str; 3] = ["pods", "count/pods", "limits.memory"];

/// Where a run's probes will be.
#[derive(Debug, Clone, Serialize)]
pub struct PlannedProbes {
    pub namespace: String,
    pub places: Vec<Place>,
    /// How many nodes could have had one.
    pub eligible: usize,
    /// The workers that are up and could not.
    pub passed_over: Vec<String>,
    /// The zone of every node that is up and has one.
    #[serde(skip)]
    pub zones: BTreeMap<String, String>,
}

/// Chooses a node of each zone that no fault takes, then the faults' own nodes, and then others, zone by zone.
pub fn choose(wanted: &Probes, snapshot: &Snapshot, disrupted: &[String], default_namespace: &str) -> PlannedProbes {
    let mut pods = HashMap::<&str, usize>::new();
    for node in snapshot.pods.iter().filter(|pod| !pod.is_finished()).filter_map(Pod::node) {
        *pods.entry(node).or_default() += 1;
    }
    let has_room = |node: &Node| free_slots(node, pods.get(node.name()).copied().unwrap_or(0)) >= FEWEST_FREE_SLOTS;
    let can_host = |node: &Node| is_eligible(wanted, node) && has_room(node);
    let is_disrupted = |node: &Node| disrupted.iter().any(|name| name == node.name());
    let mut zones = BTreeMap::<_, Vec<_>>::new();
    for node in snapshot.nodes.iter().filter(|node| can_host(node)) {
        zones.entry(node.zone()).or_default().push(node);
    }
    let mut ranked = Vec::new();
    for nodes in zones.values_mut() {
        nodes.sort_by_key(|node| (is_disrupted(node), node.name()));
        ranked.extend(nodes.iter().enumerate().map(|(turn, node)| ((turn > 0, !is_disrupted(node), turn), *node)));
    }
    ranked.sort_by_key(|(rank, node)| (*rank, node.name()));
    let most = if wanted.from == Spread::Zones { wanted.max.min(zones.len()) } else { wanted.max };
    let mut places: Vec<_> = ranked.iter().take(most).map(|(_, node)| place(node)).collect();
    places.sort_by(|a, b| a.node.cmp(&b.node));
    let up = snapshot.nodes.iter().filter(|node| node.is_ready());
    let passed_over = up.clone().filter(|node| !node.is_control_plane() && !can_host(node));
    PlannedProbes {
        namespace: wanted.namespace.clone().unwrap_or_else(|| default_namespace.to_owned()),
        places,
        eligible: ranked.len(),
        passed_over: passed_over.map(|node| node.name().to_owned()).collect(),
        zones: up.filter_map(|node| Some((node.name().to_owned(), node.zone()?.to_owned()))).collect(),
    }
}

/// The node for a probe whose own has gone: the newest, which an upgrade will leave alone, and of its zone if any is.
pub fn successor(wanted: &Probes, nodes: &[Node], taken: &BTreeSet<String>, old: &Place) -> Option<Place> {
    let free = nodes.iter().filter(|node| is_eligible(wanted, node) && !taken.contains(node.name()));
    let fits = |node: &&Node| wanted.from == Spread::Nodes || node.zone() == old.zone.as_deref();
    free.filter(fits)
        .max_by_key(|node| (node.zone() == old.zone.as_deref(), node.metadata.creation_timestamp))
        .map(place)
}

/// How many more pods a node takes. One that states no limit has none.
pub fn free_slots(node: &Node, pods: usize) -> usize {
    node.most_pods().map_or(usize::MAX, |most| most.saturating_sub(pods))
}

fn place(node: &Node) -> Place {
    Place { node: node.name().to_owned(), zone: node.zone().map(str::to_owned) }
}

fn is_eligible(wanted: &Probes, node: &Node) -> bool {
    // A node that does not say is taken to run Linux.
    let matches = |(key, value): (&String, &String)| match node.metadata.label(key) {
        Some(label) => label == value,
        None => !wanted.pod.node_selector.contains_key(key),
    };
    let mut binding = node.spec.taints.iter().filter(|taint| taint.effect != "PreferNoSchedule");
    node.is_ready()
        && !node.spec.unschedulable
        && template::node_selector(&wanted.pod).iter().all(matches)
        && binding.all(|taint| wanted.pod.tolerations.iter().any(|toleration| toleration.tolerates(taint)))
}

/// What keeps these probes from measuring, or would let them change the outcome. `quotas` are of their namespace.
pub fn refusals(playbook: &Playbook, planned: &PlannedProbes, snapshot: &Snapshot, quotas: &[Quota]) -> Vec<Refusal> {
    let settings = playbook.probes.clone().unwrap_or_default().pod;
    let labels = template::labels(probe_labels("gameday-probes"), &settings);
    let namespace = &planned.namespace;
    let metadata = Meta { namespace: namespace.clone(), labels: labels.into(), ..Meta::default() };
    let probe = Pod { metadata, ..Pod::default() };
    let elsewhere = "change `probes.labels`, or give them a `probes.namespace` of their own";

    let mut messages = Vec::new();
    if planned.places.is_empty() {
        messages.push(
            "no node can run a probe: none is Ready, schedulable and short of its limit of pods, has the labels of \
             `probes.node_selector`, and has only taints that `probes.tolerations` covers"
                .to_owned(),
        );
    }
    if playbook.control.is_some() {
        messages.push("`control` checks this machine's network, which the probes do not use; remove it".into());
    }
    for target in playbook.targets.iter().filter(|target| target.via_api_proxy) {
        messages.push(format!("target {}: the probes reach the ClusterIP itself; remove `via`", target.name));
    }
    for service in snapshot.services.iter().filter(|service| service.selects(&probe)) {
        let key = service.metadata.key();
        messages.push(format!("Service {key} would select the probes, and send them its users' requests; {elsewhere}"));
    }
    for budget in snapshot.budgets.iter().filter(|budget| budget.selects(&probe)) {
        messages.push(format!("budget {} would count the probes as its own pods; {elsewhere}", budget.metadata.key()));
    }
    if let Some(pod) = snapshot.pods.iter().find(|pod| !pod.is_finished() && is_steered_by(pod, &probe)) {
        let key = pod.key();
        messages.push(format!("the probes would decide where pods like {key} may run, by its own rules; {elsewhere}"));
    }
    let is_shared = snapshot
        .pods
        .iter()
        .any(|pod| pod.metadata.namespace == *namespace && !pod.is_finished() && !pod.metadata.is_gamedays());
    for quota in quotas.iter().filter(|quota| is_shared && QUOTAS.iter().any(|it| quota.spec.hard.has(it))) {
        messages.push(format!(
            "the probes would use up quota {} that a replacement may need; give them a `probes.namespace` of their own",
            quota.metadata.key()
        ));
    }
    messages.into_iter().map(|message| Refusal::new(Guard::Probes, message)).collect()
}

/// Whether a binding rule of a pod's counts the probes.
fn is_steered_by(pod: &Pod, probe: &Pod) -> bool {
    let Meta { namespace, labels, .. } = &probe.metadata;
    let is_beside = pod.metadata.namespace == *namespace;
    let mut shunned = pod.spec.affinity.iter().flat_map(|affinity| &affinity.pod_anti_affinity.required);
    let mut spread = pod.spec.topology_spread_constraints.iter();
    shunned.any(|term| {
        let is_in_scope = term.namespace_selector.is_some() || term.namespaces.contains(namespace);
        (is_in_scope || (is_beside && term.namespaces.is_empty())) && term.selects(labels)
    }) || (is_beside && spread.any(|rule| rule.is_hard() && rule.match_label_keys.is_empty() && rule.selects(labels)))
}
