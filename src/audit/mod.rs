//! Finds the weaknesses that a drill would expose, from a snapshot alone.

mod autoscaler;
pub mod drift;
#[cfg(test)]
pub mod fixture;
mod patches;
pub mod result;
mod rules;
mod survey;

use std::collections::{BTreeSet, HashSet};

use ipnet::IpNet;

use self::result::Audit;
pub use self::rules::{ACCEPT_ANNOTATION, rule_ids};
use self::rules::{Findings, autoscaling, budgets, lifecycle, pending, pod_range, replicas, room, scale_down};
use self::survey::Survey;
use crate::k8s::objects::{Node, Resource, Snapshot};
use crate::k8s::sim::WatchedService;
use crate::k8s::sim::index::Index;
use crate::model::Finding;

/// Cluster Autoscaler's default for `--scale-down-utilization-threshold`.
pub const SCALE_DOWN_THRESHOLD: f64 = 0.5;
const FORMAT: u32 = 1;

/// What a drill does to the workloads that share its nodes, whether or not it watches them.
const BYSTANDER_RULES: [&str; 4] = ["replicas-on-one-node", "single-replica", "pdb-blocks-drain", "pdb-overlap"];

#[derive(Debug, Clone)]
pub struct Options {
    /// `None` is every namespace.
    pub namespace: Option<String>,
    pub pod_ranges: Vec<IpNet>,
    pub scale_down_threshold: f64,
    pub ignored_rules: Vec<String>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            namespace: None,
            pod_ranges: Vec::new(),
            scale_down_threshold: SCALE_DOWN_THRESHOLD,
            ignored_rules: Vec::new(),
        }
    }
}

/// `again` is a later look at the Services that [`drift::suspects`] names.
pub fn audit(snapshot: &Snapshot, again: Option<&Snapshot>, options: &Options) -> Audit {
    let index = Index::new(snapshot);
    let survey = Survey::new(&index, options.namespace.as_deref());
    let mut findings = Findings::new(snapshot, &options.ignored_rules);
    check_resilience(&survey, &mut findings);
    drift::check(&index, again, |service| survey.covers(&service.metadata), &mut findings);
    let pod_ranges = pod_range::check(&survey, &options.pod_ranges, &mut findings);
    let scale_down = scale_down::check(&survey, options.scale_down_threshold, &mut findings);
    let (findings, accepted, not_checked) = findings.finish();
    let knows_pods = snapshot.has(Resource::Pods);
    Audit {
        format: FORMAT,
        taken_at: snapshot.taken_at,
        namespace: options.namespace.clone(),
        node_count: snapshot.has(Resource::Nodes).then_some(snapshot.nodes.len()),
        zone_count: snapshot.nodes.iter().filter_map(Node::zone).collect::<HashSet<_>>().len(),
        workloads: if knows_pods { survey.placements() } else { Vec::new() },
        nodes: if knows_pods { survey.node_costs() } else { Vec::new() },
        scale_down,
        pod_ranges,
        pending: pending::reasons(&survey),
        findings,
        accepted,
        not_checked,
    }
}

/// The findings that bear on a drill of these nodes and Services, and the rules that were not checked.
pub fn concerning(snapshot: &Snapshot, nodes: &[String], services: &[WatchedService]) -> (Vec<Finding>, Vec<String>) {
    let index = Index::new(snapshot);
    let survey = Survey::new(&index, None);
    let mut findings = Findings::new(snapshot, &["scale-down-blocked".into()]);
    check_resilience(&survey, &mut findings);
    let targets: Vec<_> = services.iter().filter_map(|it| snapshot.service(&it.namespace, &it.name)).collect();
    drift::check(&index, None, |service| targets.contains(&service), &mut findings);
    pod_range::check(&survey, &[], &mut findings);

    let objects_over = |pods: Vec<_>| -> BTreeSet<_> {
        let budgets = index.budgets_over(&pods).into_iter().map(|id| snapshot.budgets[id].object());
        pods.iter().map(|pod| index.subject(*pod).0).chain(budgets).collect()
    };
    let mut watched = objects_over(targets.iter().flat_map(|service| index.behind(service)).collect());
    watched.extend(targets.iter().map(|service| format!("Service {}", service.metadata.key())));
    watched.extend(nodes.iter().map(|node| format!("Node {node}")));
    watched.insert(rules::CLUSTER.into());
    let on_nodes = nodes.iter().filter_map(|name| index.node_id(name)).flat_map(|node| &index.pods_on[node]);
    let bystanders = objects_over(on_nodes.copied().filter(|pod| !index.pod(*pod).belongs_to_node()).collect());

    let (findings, _, mut not_checked) = findings.finish();
    let (mut findings, others): (Vec<_>, _) = findings.into_iter().partition(|it| watched.contains(&it.object));
    findings.extend(
        others.into_iter().filter(|it| bystanders.contains(&it.object) && BYSTANDER_RULES.contains(&&*it.rule)),
    );
    not_checked.retain(|gap| gap.unread);
    let lines =
        result::by_reason(&not_checked).into_iter().map(|(reason, rules)| format!("{}: {reason}", rules.join(", ")));
    (findings, lines.collect())
}

fn check_resilience(survey: &Survey<'_>, findings: &mut Findings) {
    for check in [
        replicas::check,
        rules::spreading::check,
        budgets::check,
        lifecycle::check,
        room::check,
        pending::check,
        autoscaling::check,
    ] {
        check(survey, findings);
    }
}
