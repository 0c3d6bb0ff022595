//! Fixes as YAML for one object. Each starts with a comment that holds the command that applies it.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_saphyr::{FlowMap, FlowSeq};

use crate::k8s::objects::{
    Budget, Hpa, IntOrString, Meta, NOT_READY_TAINT, Requirement, Selector, SpreadConstraint, Toleration,
    UNREACHABLE_TAINT, Workload,
};

pub const SUGGESTED_TOLERATION_S: i64 = 30;
const PRE_STOP_S: u64 = 5;

/// Spreads a workload's pods over the nodes' values of the label `key`.
pub fn spread(workload: &Workload, key: &str, is_hard: bool) -> String {
    let mut constraint = Fields::of("topologyKey", key)
        .and("maxSkew", 1)
        .and("whenUnsatisfiable", if is_hard { "DoNotSchedule" } else { "ScheduleAnyway" })
        .and("nodeTaintsPolicy", "Honor")
        .and("labelSelector", own_selector(workload, Fields::default()));
    // Without it a rollout counts the old pods, and can leave the new ones uneven.
    if workload.kind == "Deployment" {
        constraint = constraint.and("matchLabelKeys", Field::inline_list(["pod-template-hash"]));
    }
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

/// Raises the replicas to two, in the autoscaler if there is one.
pub fn two_replicas(workload: &Workload, hpa: Option<&Hpa>) -> String {
    match hpa {
        Some(hpa) => {
            patch("hpa", &hpa.metadata, Fields::of("minReplicas", 2).and("maxReplicas", hpa.spec.max_replicas.max(2)))
        }
        None => patch(&workload.kind, &workload.metadata, Fields::of("replicas", 2)),
    }
}

/// A whole budget that lets one pod go at a time.
pub fn new_budget(workload: &Workload, name: &str) -> String {
    let spec = Fields::of("maxUnavailable", 1)
        .and("unhealthyPodEvictionPolicy", "AlwaysAllow")
        .and("selector", own_selector(workload, Fields::default()));
    let budget = Fields::of("apiVersion", "policy/v1")
        .and("kind", "PodDisruptionBudget")
        .and("metadata", Fields::of("name", name).and("namespace", &*workload.metadata.namespace).inline())
        .and("spec", spec);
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
    let socket = match port {
        IntOrString::Int(number) => Fields::of("port", *number),
        IntOrString::String(name) => Fields::of("port", name.as_str()),
    };
    let probe = Fields::of("tcpSocket", socket).and("periodSeconds", 2);
    let container = Fields::of("name", container).and("readinessProbe", probe.inline());
    pod_patch(workload, Fields::of("containers", Field::list([container])))
}

/// Has a container sleep before it is told to stop.
pub fn pre_stop(workload: &Workload, container: &str) -> String {
    // The sleep comes out of the grace period, and must not take the application's share.
    let grace = workload.spec.template.spec.termination_grace_s().saturating_add(PRE_STOP_S);
    let lifecycle = Fields::of("preStop", Fields::of("sleep", Fields::of("seconds", PRE_STOP_S)));
    let container = Fields::of("name", container).and("lifecycle", lifecycle.inline());
    pod_patch(workload, Fields::of("terminationGracePeriodSeconds", grace).and("containers", Field::list([container])))
}

/// Shortens how long pods stay on a dead node. A patch replaces the whole list, so the other tolerations are repeated.
pub fn short_tolerations(workload: &Workload) -> String {
    let taints = [UNREACHABLE_TAINT, NOT_READY_TAINT];
    let short = taints.map(|key| Toleration {
        key: key.into(),
        operator: "Exists".into(),
        effect: "NoExecute".into(),
        toleration_seconds: Some(SUGGESTED_TOLERATION_S),
        ..Toleration::default()
    });
    let is_replaced = |it: &Toleration| taints.contains(&it.key.as_str()) && it.effect == "NoExecute";
    let kept = workload.spec.template.spec.tolerations.iter().filter(|it| !is_replaced(it));
    // The short ones go first, since only the first toleration that matches a taint is timed.
    pod_patch(workload, Fields::of("tolerations", Field::list(short.iter().chain(kept).map(toleration))))
}

/// `kubectl -n shop rollout restart deployment checkout`.
pub fn kubectl(verb: &str, kind: &str, object: &Meta) -> String {
    // No real name has any other character, and a saved file must not be able to write commands.
    let word = |text: &str| text.replace(|c: char| !c.is_ascii_alphanumeric() && !"-.".contains(c), "_");
    format!("kubectl -n {} {verb} {} {}", word(&object.namespace), word(&kind.to_lowercase()), word(&object.name))
}

fn toleration(it: &Toleration) -> Field {
    let mut fields = Fields::default();
    for (key, word) in [("key", &it.key), ("operator", &it.operator), ("value", &it.value), ("effect", &it.effect)] {
        if !word.is_empty() {
            fields = fields.and(key, word.as_str());
        }
    }
    if let Some(seconds) = it.toleration_seconds {
        fields = fields.and("tolerationSeconds", seconds);
    }
    fields.inline()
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

/// The YAML under its command. The library quotes whatever kubectl, which reads YAML 1.1, could take for no string.
fn fix(command: &str, content: &Fields) -> String {
    let options = serde_saphyr::ser_options! { compact_list_indent: false, prefer_block_scalars: false };
    let yaml = serde_saphyr::to_string_with_options(content, options).expect("plain values can be written as YAML");
    format!("# {command}\n{yaml}")
}

/// A mapping that keeps its keys in the order in which people read them.
#[derive(Default)]
struct Fields(Vec<(String, Field)>);

/// A value, and whether it is written on one line.
#[derive(Serialize)]
#[serde(untagged)]
enum Field {
    Scalar(Value),
    Map(Fields),
    List(Vec<Field>),
    InlineMap(FlowMap<Fields>),
    InlineList(FlowSeq<Vec<Field>>),
}

impl Fields {
    fn of(key: &str, value: impl Into<Field>) -> Self {
        Self::default().and(key, value)
    }

    fn and(mut self, key: &str, value: impl Into<Field>) -> Self {
        self.0.push((key.to_owned(), value.into()));
        self
    }

    fn inline(self) -> Field {
        Field::InlineMap(FlowMap(self))
    }
}

impl Serialize for Fields {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

impl Field {
    fn list(items: impl IntoIterator<Item: Into<Self>>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }

    fn inline_list(items: impl IntoIterator<Item: Into<Self>>) -> Self {
        Self::InlineList(FlowSeq(items.into_iter().map(Into::into).collect()))
    }
}

impl From<Fields> for Field {
    fn from(fields: Fields) -> Self {
        Self::Map(fields)
    }
}

impl<T: Into<Value>> From<T> for Field {
    fn from(scalar: T) -> Self {
        Self::Scalar(scalar.into())
    }
}
