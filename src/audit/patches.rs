//! Fixes as YAML for one object. Each starts with a comment that holds the command that applies it.

use std::collections::BTreeSet;

use crate::k8s::objects::{
    Budget, Hpa, IntOrString, Meta, NOT_READY_TAINT, Requirement, Selector, SpreadConstraint, Toleration,
    UNREACHABLE_TAINT, Workload,
};

pub const SUGGESTED_TOLERATION_S: i64 = 30;
const PRE_STOP_S: u64 = 5;

pub fn spread(workload: &Workload, key: &str, is_hard: bool) -> String {
    let mut lines = vec![
        "topologySpreadConstraints:".into(),
        format!("  - topologyKey: {}", scalar(key)),
        "    maxSkew: 1".into(),
        format!("    whenUnsatisfiable: {}", if is_hard { "DoNotSchedule" } else { "ScheduleAnyway" }),
        "    nodeTaintsPolicy: Honor".into(),
        format!("    labelSelector: {}", own_selector(workload)),
    ];
    // Without it a rollout counts the old pods, and can leave the new ones uneven.
    lines.extend((workload.kind == "Deployment").then(|| "    matchLabelKeys: [pod-template-hash]".into()));
    pod_patch(workload, lines)
}

pub fn honour_taints(workload: &Workload, constraints: &[&SpreadConstraint]) -> String {
    let each =
        |it: &&SpreadConstraint| format!("  - {{topologyKey: {}, nodeTaintsPolicy: Honor}}", scalar(&it.topology_key));
    pod_patch(workload, ["topologySpreadConstraints:".into()].into_iter().chain(constraints.iter().map(each)))
}

pub fn select_own_pods(workload: &Workload, constraints: &[&SpreadConstraint]) -> String {
    // A patch would otherwise add to the wrong labels.
    let selector = own_selector(workload).replacen('{', "{$patch: replace, ", 1);
    let each = |it: &&SpreadConstraint| {
        [format!("  - topologyKey: {}", scalar(&it.topology_key)), format!("    labelSelector: {selector}")]
    };
    pod_patch(workload, ["topologySpreadConstraints:".into()].into_iter().chain(constraints.iter().flat_map(each)))
}

pub fn two_replicas(workload: &Workload, hpa: Option<&Hpa>) -> String {
    match hpa {
        Some(hpa) => patch(
            "hpa",
            &hpa.metadata,
            ["minReplicas: 2".into(), format!("maxReplicas: {}", hpa.spec.max_replicas.max(2))],
        ),
        None => patch(&workload.kind, &workload.metadata, ["replicas: 2".into()]),
    }
}

pub fn new_budget(workload: &Workload, name: &str) -> String {
    let (name, namespace, selector) = (scalar(name), scalar(&workload.metadata.namespace), own_selector(workload));
    format!(
        "# kubectl apply -f fix.yaml\n\
         apiVersion: policy/v1\n\
         kind: PodDisruptionBudget\n\
         metadata: {{name: {name}, namespace: {namespace}}}\n\
         spec:\n  maxUnavailable: 1\n  unhealthyPodEvictionPolicy: AlwaysAllow\n  selector: {selector}\n"
    )
}

pub fn one_at_a_time(budget: &Budget) -> String {
    patch("pdb", &budget.metadata, ["minAvailable: null".into(), "maxUnavailable: 1".into()])
}

pub fn min_available(budget: &Budget, pods: usize) -> String {
    patch("pdb", &budget.metadata, [format!("minAvailable: {pods}"), "maxUnavailable: null".into()])
}

pub fn readiness_probe(workload: &Workload, container: &str, port: &IntOrString) -> String {
    let port = match port {
        IntOrString::Int(number) => number.to_string(),
        IntOrString::String(name) => scalar(name),
    };
    let probe = format!("    readinessProbe: {{tcpSocket: {{port: {port}}}, periodSeconds: 2}}");
    pod_patch(workload, ["containers:".into(), format!("  - name: {}", scalar(container)), probe])
}

pub fn pre_stop(workload: &Workload, container: &str) -> String {
    // The sleep comes out of the grace period, and must not take the application's share.
    let grace = workload.spec.template.spec.termination_grace_s().saturating_add(PRE_STOP_S);
    let lines = [
        format!("terminationGracePeriodSeconds: {grace}"),
        "containers:".into(),
        format!("  - name: {}", scalar(container)),
        format!("    lifecycle: {{preStop: {{sleep: {{seconds: {PRE_STOP_S}}}}}}}"),
    ];
    pod_patch(workload, lines)
}

/// A patch replaces the whole list, so the tolerations of other taints are repeated.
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
    let line = |it: &Toleration| {
        let words = [("key", &it.key), ("operator", &it.operator), ("value", &it.value), ("effect", &it.effect)];
        let words = words
            .into_iter()
            .filter(|(_, word)| !word.is_empty())
            .map(|(key, word)| format!("{key}: {}", scalar(word)));
        let seconds = it.toleration_seconds.map(|seconds| format!("tolerationSeconds: {seconds}"));
        format!("  - {{{}}}", joined(words.chain(seconds)))
    };
    // The short ones go first, since only the first toleration that matches a taint is timed.
    pod_patch(workload, ["tolerations:".into()].into_iter().chain(short.iter().chain(kept).map(line)))
}

/// `kubectl -n shop rollout restart deployment checkout`.
pub fn kubectl(verb: &str, kind: &str, object: &Meta) -> String {
    // No real name has any other character, and a saved file must not be able to write commands.
    let word = |text: &str| text.replace(|c: char| !c.is_ascii_alphanumeric() && !"-.".contains(c), "_");
    format!("kubectl -n {} {verb} {} {}", word(&object.namespace), word(&kind.to_lowercase()), word(&object.name))
}

fn pod_patch(workload: &Workload, lines: impl IntoIterator<Item = String>) -> String {
    let nested = lines.into_iter().map(|line| format!("    {line}"));
    patch(&workload.kind, &workload.metadata, ["template:".into(), "  spec:".into()].into_iter().chain(nested))
}

fn patch(kind: &str, object: &Meta, spec: impl IntoIterator<Item = String>) -> String {
    let spec: String = spec.into_iter().map(|line| format!("  {line}\n")).collect();
    format!("# {} --patch-file fix.yaml\nspec:\n{spec}", kubectl("patch", kind, object))
}

fn own_selector(workload: &Workload) -> String {
    let selector =
        workload.spec.selector.clone().unwrap_or_else(|| Selector::from(&*workload.spec.template.metadata.labels));
    let label = |it: &Requirement| Some(format!("{}: {}", scalar(&it.key), scalar(it.only_value()?)));
    if let Some(labels) = selector.0.iter().map(label).collect::<Option<BTreeSet<_>>>() {
        return format!("{{matchLabels: {{{}}}}}", joined(labels));
    }
    let expression = |it: &Requirement| {
        let values = joined(it.values.iter().map(|value| scalar(value)));
        format!("{{key: {}, operator: {:?}, values: [{values}]}}", scalar(&it.key), it.operator)
    };
    format!("{{matchExpressions: [{}]}}", joined(selector.0.iter().map(expression)))
}

fn joined(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}

/// Quotes whatever kubectl, which reads YAML 1.1, could take for anything but a string.
fn scalar(text: &str) -> String {
    const WORDS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
        && !WORDS.iter().any(|word| word.eq_ignore_ascii_case(text));
    if is_plain { text.into() } else { serde_json::Value::from(text).to_string() }
}
