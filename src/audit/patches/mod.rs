//! Fixes as YAML for one object. Each starts with a comment that holds the command that applies it.

pub mod change;
mod fields;
mod parts;

use std::collections::BTreeMap;

use self::fields::{Field, Fields};
use crate::k8s::objects::{Budget, IntOrString, Meta, Requirement, Selector, SpreadConstraint, Workload};
use crate::model::TolerationSetup;

pub const SUGGESTED_TOLERATION_S: i64 = 30;
/// The preStop sleep that is suggested where nothing was measured.
pub const USUAL_PRE_STOP_S: u64 = 5;

/// Spreads a workload's pods over the nodes' values of the label `key`.
pub fn spread(workload: &Workload, key: &str, is_hard: bool) -> String {
    let constraint = parts::spread(&workload.kind, key, is_hard, own_selector(workload, Fields::default()), None);
    pod_patch(workload, Fields::of("topologySpreadConstraints", Field::list([constraint])))
}

/// Has the constraints leave out nodes that the pods cannot run on.
pub fn honour_taints(workload: &Workload, constraints: &[&SpreadConstraint]) -> String {
    let constraints = constraints
        .iter()
        .map(|it| Fields::of("topologyKey", it.topology_key.as_str()).and("nodeTaintsPolicy", "Honor").inline());
    pod_patch(workload, Fields::of("topologySpreadConstraints", Field::list(constraints)))
}

/// Has the constraints count the workload's own pods.
pub fn select_own_pods(workload: &Workload, constraints: &[&SpreadConstraint]) -> String {
    let constraints = constraints.iter().map(|it| {
        // A patch would otherwise add to the wrong labels.
        let selector = own_selector(workload, Fields::of("$patch", "replace"));
        Fields::of("topologyKey", it.topology_key.as_str()).and("labelSelector", selector)
    });
    pod_patch(workload, Fields::of("topologySpreadConstraints", Field::list(constraints)))
}

/// A whole budget that lets one pod go at a time.
pub fn new_budget(workload: &Workload, name: &str) -> String {
    let selector = own_selector(workload, Fields::default());
    let budget = parts::budget(&workload.metadata.namespace, name, parts::one_at_a_time(selector, None));
    fix("kubectl apply -f fix.yaml", &budget)
}

/// Has a budget let one pod go at a time.
pub fn one_at_a_time(budget: &Budget) -> String {
    patch("pdb", &budget.metadata, Fields::of("minAvailable", ()).and("maxUnavailable", 1))
}

/// Has a budget keep this many pods.
pub fn min_available(budget: &Budget, pods: usize) -> String {
    patch("pdb", &budget.metadata, Fields::of("minAvailable", pods).and("maxUnavailable", ()))
}

/// Gives a container a readiness probe on `port`.
pub fn readiness_probe(workload: &Workload, container: &str, port: &IntOrString) -> String {
    let container = Fields::of("name", container).and("readinessProbe", parts::probe(port));
    pod_patch(workload, Fields::of("containers", Field::list([container])))
}

/// Has a container sleep before it is told to stop.
pub fn pre_stop(workload: &Workload, container: &str, minor: Option<u32>) -> String {
    // The sleep comes out of the grace period, and must not take the application's share.
    let grace = workload.spec.template.spec.termination_grace_s().saturating_add(USUAL_PRE_STOP_S);
    let container = Fields::of("name", container).and("lifecycle", parts::pre_stop(USUAL_PRE_STOP_S, minor));
    pod_patch(workload, Fields::of("terminationGracePeriodSeconds", grace).and("containers", Field::list([container])))
}

/// Shortens how long pods stay on a dead node. `others` are the template's own tolerations.
pub fn short_tolerations(workload: &Workload, others: &[TolerationSetup]) -> String {
    pod_patch(workload, Fields::of("tolerations", parts::short_tolerations(others)))
}

/// `kubectl -n shop rollout restart deployment checkout`.
pub fn kubectl(verb: &str, kind: &str, object: &Meta) -> String {
    // No real name has any other character, and a saved file must not be able to write commands.
    let word = |text: &str| text.replace(|c: char| !c.is_ascii_alphanumeric() && !"-.".contains(c), "_");
    format!("kubectl -n {} {verb} {} {}", word(&object.namespace), word(&kind.to_lowercase()), word(&object.name))
}

/// The workload's selector, after any `directives` for the patch.
fn own_selector(workload: &Workload, directives: Fields) -> Field {
    let selector =
        workload.spec.selector.clone().unwrap_or_else(|| Selector::from(&*workload.spec.template.metadata.labels));
    let labels: Option<BTreeMap<_, _>> = selector.0.iter().map(|it| Some((&it.key, it.only_value()?))).collect();
    if let Some(labels) = labels {
        let labels = labels.into_iter().fold(Fields::default(), |fields, (key, value)| fields.and(key, value));
        return directives.and("matchLabels", labels).inline();
    }
    let expression = |it: &Requirement| {
        Fields::of("key", it.key.as_str())
            .and("operator", format!("{:?}", it.operator))
            .and("values", Field::list(it.values.clone()))
    };
    directives.and("matchExpressions", Field::list(selector.0.iter().map(expression))).inline()
}

fn pod_patch(workload: &Workload, pod: Fields) -> String {
    patch(&workload.kind, &workload.metadata, Fields::of("template", Fields::of("spec", pod)))
}

fn patch(kind: &str, object: &Meta, spec: Fields) -> String {
    fix(&format!("{} --patch-file fix.yaml", kubectl("patch", kind, object)), &Fields::of("spec", spec))
}

/// The YAML under its command.
fn fix(command: &str, content: &Fields) -> String {
    format!("# {command}\n{}", content.yaml())
}
