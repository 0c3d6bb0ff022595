//! Reads a workload's profile out of a snapshot: all that a remedy for it is later made from.

use std::collections::{BTreeMap, BTreeSet};

use super::rules::lifecycle::{declared_port, stays_long_on_dead_node, tolerations};
use super::rules::spreading::{rigid_constraints, spread_rules, spread_rules_of};
use crate::k8s::objects::{Budget, HOSTNAME_LABEL, Node, Pod, Resource, Selector, Workload, ZONE_LABEL};
use crate::k8s::sim::index::{App, Index, PodId};
use crate::k8s::sim::scheduler::Scheduler;
use crate::k8s::sim::target_service::template_pod;
use crate::model::{AutoscalerSetup, BudgetSetup, Setup, WorkloadProfile};

/// The profiles of those workloads with a pod that `is_wanted` picks by name.
pub fn of_chosen(index: &Index<'_>, is_wanted: impl Fn(&str) -> bool) -> Vec<WorkloadProfile> {
    let mut scheduler = Scheduler::new(index);
    let apps: BTreeMap<_, _> = index.apps.iter().map(|app| (app.workload.name(), app)).collect();
    let firsts = index.pods_by_workload().iter().map(|pods| pods[0]);
    let chosen = firsts.filter(|pod| is_wanted(&index.workload_name(*pod).to_string()));
    let profile = |pod: PodId| match apps.get(&index.workload_name(pod)) {
        Some(app) => of_app(index, app, Some(scheduler.open_to(pod))),
        None => index.catalog.describe(index.pod(pod)),
    };
    chosen.map(profile).collect()
}

/// `open_nodes` is the number of nodes that its selectors and tolerations allow, if that is known.
pub(super) fn of_app(index: &Index<'_>, app: &App<'_>, open_nodes: Option<usize>) -> WorkloadProfile {
    let workload = app.workload;
    // Its template, and not a pod: what admission adds to pods is not its own to keep or change.
    let template = Pod { spec: workload.spec.template.spec.clone(), ..template_pod(workload) };
    let mut profile = index.catalog.describe(&template);
    profile.object = workload.object();
    profile.owner.clone_from(&workload.managed_by);
    profile.nature = Default::default();
    for of_pod in app.pods.iter().map(|pod| index.catalog.describe(index.pod(*pod))) {
        profile.nature = of_pod.nature;
        profile.role = profile.role.or(of_pod.role);
        profile.services.extend(of_pod.services);
    }
    profile.services = BTreeSet::from_iter(profile.services).into_iter().collect();
    WorkloadProfile { setup: Some(setup(index, app, &template, open_nodes)), ..profile }
}

fn setup(index: &Index<'_>, app: &App<'_>, template: &Pod, open_nodes: Option<usize>) -> Setup {
    let (workload, snapshot) = (app.workload, index.snapshot);
    let replicas = app.hpa.map_or(workload.replicas(), |hpa| hpa.spec.min_replicas.unwrap_or(1));
    let neighbours = || snapshot.budgets.iter().filter(|it| it.metadata.namespace == workload.metadata.namespace);
    let guards =
        |budget: &&Budget| budget.selects(template) || app.pods.iter().any(|pod| budget.selects(index.pod(*pod)));
    let budgets: Vec<_> = neighbours().filter(guards).collect();
    let lacks_budget = budgets.is_empty() && (snapshot.has(Resource::Budgets) || snapshot.saved);
    let labels = selecting_labels(workload);
    let shares_labels_with = lacks_budget.then(|| other_selected(index, app, &Selector::from(&labels))).flatten();
    let zones: BTreeSet<_> = snapshot.nodes.iter().filter_map(Node::zone).collect();
    let (container, port) = declared_port(app).unzip();
    Setup {
        kind: workload.kind.clone(),
        namespace: workload.metadata.namespace.clone(),
        name: workload.metadata.name.clone(),
        replicas,
        autoscaler: app
            .hpa
            .map(|it| AutoscalerSetup { name: it.metadata.name.clone(), max_replicas: it.spec.max_replicas }),
        ready_by_node: index.ready_by_node(&app.pods),
        is_operators: workload.is_operators()
            || (replicas < 2 && app.hpa.is_some_and(|it| it.metadata.controller().is_some())),
        is_stateful: workload.is_stateful(),
        has_one_node: open_nodes.is_some_and(|open| open < 2),
        labels,
        spreads_over_nodes: spread_rules(app).any(|rule| rule.key == HOSTNAME_LABEL && rule.is_strict),
        has_node_constraint: template
            .spec
            .topology_spread_constraints
            .iter()
            .any(|it| it.topology_key == HOSTNAME_LABEL),
        ignores_zones: zones.len() > 1 && !spread_rules(app).any(|rule| rule.key == ZONE_LABEL),
        rigid_spreads: rigid_constraints(workload).map(|it| it.topology_key.clone()).collect(),
        budget: match budgets[..] {
            [only] => own_budget(only, index, app, replicas.max(2)),
            _ => None,
        },
        new_budget: (lacks_budget && shares_labels_with.is_none())
            .then(|| free_budget_name(workload, &neighbours().collect::<Vec<_>>())),
        shares_labels_with,
        is_paused: workload.spec.paused,
        has_old_pods: workload.has_old_pods(),
        container,
        port: port.flatten(),
        kubelet_minor: index.minor_version(),
        grace_s: workload.spec.template.spec.termination_grace_s(),
        slow_tolerations: stays_long_on_dead_node(app, index).then(|| tolerations(workload)),
    }
}

/// The workload's own selector, or its template's labels if that has expressions.
fn selecting_labels(workload: &Workload) -> BTreeMap<String, String> {
    let labels = plain_labels(workload.spec.selector.as_ref());
    labels.filter(|labels| !labels.is_empty()).unwrap_or_else(|| (*workload.spec.template.metadata.labels).clone())
}

/// Another workload whose pods a selector takes in, as a stable one's does its canary's. A budget by that selector
/// could be their second, and the API evicts no pod that has two.
pub(super) fn other_selected(index: &Index<'_>, app: &App<'_>, selector: &Selector) -> Option<String> {
    let selected = index.select(&app.workload.metadata.namespace, selector);
    let other = selected.into_iter().map(|pod| index.workload_name(pod)).find(|name| *name != app.workload.name());
    other.map(|name| name.to_string())
}

/// Whether a workload's template has a rule that does anything to keep its pods apart on these nodes.
pub fn is_kept_apart(workload: &Workload, nodes: &[Node]) -> bool {
    let has_domains =
        |key: &str| nodes.iter().filter_map(|node| node.metadata.labels.get(key)).collect::<BTreeSet<_>>().len() > 1;
    spread_rules_of(workload).any(|rule| !rule.allows_all_together && has_domains(rule.key))
}

/// `None` if the selector cannot be written as labels.
fn plain_labels(selector: Option<&Selector>) -> Option<BTreeMap<String, String>> {
    selector?.0.iter().map(|it| Some((it.key.clone(), it.only_value()?.to_owned()))).collect()
}

/// A budget that may be changed for this workload's sake alone.
fn own_budget(budget: &Budget, index: &Index<'_>, app: &App<'_>, replicas: u32) -> Option<BudgetSetup> {
    let is_shared = index.guarded_by(budget).iter().any(|pod| index.workload_name(*pod) != app.workload.name());
    let total = replicas as usize;
    let allows = match (&budget.spec.max_unavailable, &budget.spec.min_available) {
        _ if is_shared || budget.metadata.controller().is_some() => return None,
        (Some(most), _) => most.of(total)?,
        (None, least) => total.saturating_sub(least.as_ref()?.of(total)?),
    };
    let labels = plain_labels(budget.spec.selector.as_ref()).unwrap_or_default();
    Some(BudgetSetup { name: budget.metadata.name.clone(), labels, allows: allows.try_into().ok()? })
}

/// A name for a new budget that overwrites none of its `neighbours`.
pub(super) fn free_budget_name(workload: &Workload, neighbours: &[&Budget]) -> String {
    let mut name = workload.metadata.name.clone();
    while neighbours.iter().any(|budget| budget.metadata.name == name) {
        name += "-pdb";
    }
    name
}
