//! PodDisruptionBudgets that are missing, too tight, too loose or in each other's way.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{Findings, Fix, finding};
use crate::audit::patches;
use crate::audit::survey::Survey;
use crate::k8s::objects::{Budget, Resource};
use crate::k8s::sim::budget::{Standing, terms};
use crate::k8s::sim::index::{App, Index, PodId};
use crate::model::{Finding, Severity};
use crate::text::{clipped, count, some_of};

pub fn check(survey: &Survey<'_>, findings: &mut Findings) {
    let (index, snapshot) = (survey.index, survey.index.snapshot);
    let mut by_namespace = HashMap::<_, Vec<_>>::new();
    for budget in &snapshot.budgets {
        by_namespace.entry(&budget.metadata.namespace).or_default().push(budget);
    }
    let mut apps_under = vec![Vec::new(); snapshot.budgets.len()];
    for app in survey.footprints.iter().map(|footprint| footprint.app) {
        let budgets = index.budgets_over(&app.pods);
        let neighbours = by_namespace.get(&app.workload.metadata.namespace).map_or(&[][..], Vec::as_slice);
        if let Some(found) = budgets.is_empty().then(|| missing(app, neighbours, index)).flatten() {
            findings.add(&app.workload.metadata, found);
        }
        for budget in budgets {
            apps_under[budget].push(app);
        }
    }
    for (budget, apps) in snapshot.budgets.iter().zip(apps_under).filter(|(budget, _)| survey.covers(&budget.metadata))
    {
        let standing = Standing::of(budget, index);
        for found in
            [blocks_drain(budget, &standing, index), allows_outage(budget, &standing, &apps)].into_iter().flatten()
        {
            findings.add(&budget.metadata, found);
        }
    }
    overlaps(survey, findings);
}

fn missing(app: &App<'_>, neighbours: &[&Budget], index: &Index<'_>) -> Option<Finding> {
    let (workload, snapshot) = (app.workload, index.snapshot);
    let labels = &workload.spec.template.metadata.labels;
    let would_select = |budget: &&Budget| budget.spec.selector.as_ref().is_some_and(|it| it.matches(labels));
    // A file with no budget may well come from a cluster with none, which is the very case to report.
    let is_known = snapshot.has(Resource::Budgets) || snapshot.saved;
    if workload.replicas() < 2 || !is_known || neighbours.iter().any(would_select) {
        return None;
    }
    let mut message =
        format!("No PodDisruptionBudget selects its pods, so drains may evict all {} at once.", workload.replicas());
    if !snapshot.has(Resource::Budgets) {
        message += " The file holds no budget at all: if they were left out of it, this may be wrong.";
    }
    let mut name = workload.metadata.name.clone();
    if let Some(namesake) = neighbours.iter().find(|budget| budget.metadata.name == name) {
        let selector = namesake.spec.selector.as_ref().map_or("nothing".into(), |it| format!("`{it}`"));
        message += &format!(" Budget {name} selects {selector}.");
    }
    // Applying the fix must not overwrite another budget.
    while neighbours.iter().any(|budget| budget.metadata.name == name) {
        name += "-pdb";
    }
    let fix = Fix::yaml("Add a budget that lets one pod go at a time.", patches::new_budget(workload, &name));
    Some(finding("no-pdb", Severity::Medium, workload.object(), message, fix))
}

fn blocks_drain(budget: &Budget, standing: &Standing, index: &Index<'_>) -> Option<Finding> {
    let is_held = |pod: &PodId| {
        let pod = index.pod(*pod);
        let is_free = pod.status.phase == "Pending" || (!pod.is_ready() && standing.frees_unready(budget));
        pod.is_active() && !pod.belongs_to_node() && !is_free
    };
    if standing.allowed() > 0 {
        return None;
    }
    let held: Vec<_> = index.guarded_by(budget).into_iter().filter(is_held).map(|pod| index.pod(pod)).collect();
    let Standing { expected, required, healthy, .. } = *standing;
    let terms = terms(budget);
    let (severity, evidence, fix) = match &standing.failure {
        _ if held.is_empty() => return None,
        Some(failure) => (
            Severity::High,
            format!("Kubernetes cannot work it out ({}), so it allows no eviction.", clipped(failure, 200)),
            Fix::yaml(
                "Give `minAvailable` as a number, which needs no replica count.",
                patches::min_available(budget, held.len() - 1),
            ),
        ),
        None if standing.allowed_at_best() > 0 => (
            Severity::Medium,
            format!(
                "With {terms} it needs {required} of {} ready and has {healthy}, so it allows no eviction for now.",
                count(expected, "pod")
            ),
            Fix::words(
                "Mend the pods that are not ready. With `unhealthyPodEvictionPolicy: AlwaysAllow` a drain can at least take those.",
            ),
        ),
        None => {
            let rounding = if terms.ends_with('%') { " (percentages round up)" } else { "" };
            let evidence = format!(
                "With {terms} over {}{rounding} it never allows an eviction.",
                count(held.len().max(expected), "pod")
            );
            let fix = match expected {
                0 => Fix::yaml("Let one pod go at a time.", patches::min_available(budget, held.len() - 1)),
                1 => Fix::words(
                    "Run a second replica and set `maxUnavailable: 1`. One pod cannot be both kept up and moved.",
                ),
                _ => Fix::yaml("Let one pod go at a time.", patches::one_at_a_time(budget)),
            };
            (Severity::High, evidence, fix)
        }
    };
    let nodes: BTreeSet<_> = held.iter().filter_map(|pod| pod.node()).collect();
    let message = format!("{evidence} It holds up any drain of {}.", some_of(&nodes, 5));
    let names = nodes.into_iter().map(Into::into).collect();
    Some(Finding { names, ..finding("pdb-blocks-drain", severity, budget.object(), message, fix) })
}

fn allows_outage(budget: &Budget, standing: &Standing, apps: &[&App<'_>]) -> Option<Finding> {
    let allowed = standing.allowed_at_best();
    let is_exposed = |replicas: u32| allowed >= replicas as usize && (replicas > 1 || standing.required == 0);
    let exposed: Vec<_> = apps.iter().map(|app| app.workload).filter(|it| is_exposed(it.replicas())).collect();
    let most = exposed.iter().map(|workload| workload.replicas()).max()?;
    let message = format!(
        "With {} it lets {} go at once, which can be every replica of {}.",
        terms(budget),
        count(allowed, "pod"),
        some_of(exposed.iter().map(|workload| workload.object()), 3)
    );
    let (severity, fix) = match most {
        1 => (
            Severity::Low,
            Fix::words("Run a second replica. No budget can protect a single one without blocking drains."),
        ),
        _ => (Severity::Medium, Fix::yaml("Let one pod go at a time.", patches::one_at_a_time(budget))),
    };
    Some(finding("pdb-allows-outage", severity, budget.object(), message, fix))
}

fn overlaps(survey: &Survey<'_>, findings: &mut Findings) {
    let index = survey.index;
    let mut by_subject = BTreeMap::new();
    for (id, pod) in index.snapshot.pods.iter().enumerate().filter(|(id, _)| index.budgets_of[*id].len() > 1) {
        if pod.is_active() && !pod.belongs_to_node() && survey.covers(&pod.metadata) {
            let (object, about) = index.subject(id);
            by_subject.entry(object).or_insert((about, Vec::new())).1.push(id);
        }
    }
    for (object, (about, pods)) in by_subject {
        let budgets = index.budgets_over(&pods).into_iter().map(|id| &index.snapshot.budgets[id].metadata.name);
        let message = format!(
            "More than one budget ({}) selects {}. The API refuses to evict such a pod, however generous the budgets, so every drain of its node fails.",
            some_of(budgets, 5),
            count(pods.len(), "pod"),
        );
        let fix = Fix::words("Delete all but one of the budgets, or narrow their selectors so that each pod has one.");
        let names = pods.iter().map(|pod| index.pod(*pod).key()).collect();
        findings.add(about, Finding { names, ..finding("pdb-overlap", Severity::High, object, message, fix) });
    }
}
