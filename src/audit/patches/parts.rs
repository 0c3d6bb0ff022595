//! The pieces that fixes are made of. `minor` is the 34 of Kubernetes 1.34; with `None` it is taken to be recent.

use super::SUGGESTED_TOLERATION_S;
use super::fields::{Field, Fields};
use crate::k8s::objects::{IntOrString, NOT_READY_TAINT, UNREACHABLE_TAINT};
use crate::model::TolerationSetup;

/// The versions in which each field is on by default.
const NODE_TAINTS_POLICY: u32 = 26;
const MATCH_LABEL_KEYS: u32 = 27;
const UNHEALTHY_POD_POLICY: u32 = 27;
const NATIVE_SLEEP: u32 = 30;

pub fn can_honour_taints(minor: Option<u32>) -> bool {
    has(minor, NODE_TAINTS_POLICY)
}

pub fn has_native_sleep(minor: Option<u32>) -> bool {
    has(minor, NATIVE_SLEEP)
}

fn has(minor: Option<u32>, since: u32) -> bool {
    minor.is_none_or(|minor| minor >= since)
}

/// A constraint over the nodes' values of the label `key`. A hard one that cannot leave a cordoned node out would
/// strand replacements, and so is made soft.
pub fn spread(kind: &str, key: &str, is_hard: bool, selector: Field, minor: Option<u32>) -> Fields {
    let honours = can_honour_taints(minor);
    let mut constraint = Fields::of("topologyKey", key)
        .and("maxSkew", 1)
        .and("whenUnsatisfiable", if is_hard && honours { "DoNotSchedule" } else { "ScheduleAnyway" });
    if honours {
        constraint = constraint.and("nodeTaintsPolicy", "Honor");
    }
    constraint = constraint.and("labelSelector", selector);
    // Without it a rollout counts the old pods, and can leave the new ones uneven.
    if kind == "Deployment" && has(minor, MATCH_LABEL_KEYS) {
        constraint = constraint.and("matchLabelKeys", Field::inline_list(["pod-template-hash"]));
    }
    constraint
}

/// The spec of a budget that lets one pod go at a time.
pub fn one_at_a_time(selector: Field, minor: Option<u32>) -> Fields {
    let mut spec = Fields::of("maxUnavailable", 1);
    if has(minor, UNHEALTHY_POD_POLICY) {
        spec = spec.and("unhealthyPodEvictionPolicy", "AlwaysAllow");
    }
    spec.and("selector", selector)
}

pub fn budget(namespace: &str, name: &str, spec: Fields) -> Fields {
    object("policy/v1", "PodDisruptionBudget", namespace, name, spec)
}

pub fn object(api_version: &str, kind: &str, namespace: &str, name: &str, spec: Fields) -> Fields {
    let metadata = Fields::of("name", name).and("namespace", namespace).inline();
    Fields::of("apiVersion", api_version).and("kind", kind).and("metadata", metadata).and("spec", spec)
}

/// A readiness probe of a TCP port.
pub fn probe(port: &IntOrString) -> Field {
    let socket = match port {
        IntOrString::Int(number) => Fields::of("port", *number),
        IntOrString::String(name) => Fields::of("port", name.as_str()),
    };
    Fields::of("tcpSocket", socket).and("periodSeconds", 2).inline()
}

/// A container's `lifecycle`, which sleeps before it is told to stop.
pub fn pre_stop(seconds: u64, minor: Option<u32>) -> Field {
    let action = if has_native_sleep(minor) {
        Fields::of("sleep", Fields::of("seconds", seconds))
    } else {
        Fields::of("exec", Fields::of("command", Field::list(["sleep".to_owned(), seconds.to_string()])))
    };
    Fields::of("preStop", action).inline()
}

/// Short tolerations of a dead node. The list is always replaced whole, so the others are repeated.
pub fn short_tolerations(others: &[TolerationSetup]) -> Field {
    let taints = [UNREACHABLE_TAINT, NOT_READY_TAINT];
    let short = taints.map(|key| TolerationSetup {
        key: key.into(),
        operator: "Exists".into(),
        effect: "NoExecute".into(),
        seconds: Some(SUGGESTED_TOLERATION_S),
        ..TolerationSetup::default()
    });
    let kept = others.iter().filter(|it| !(taints.contains(&it.key.as_str()) && it.effect == "NoExecute"));
    // The short ones go first, since only the first toleration that matches a taint is timed.
    Field::list(short.iter().chain(kept).map(toleration))
}

fn toleration(it: &TolerationSetup) -> Field {
    let mut fields = Fields::default();
    for (key, word) in [("key", &it.key), ("operator", &it.operator), ("value", &it.value), ("effect", &it.effect)] {
        if !word.is_empty() {
            fields = fields.and(key, word.as_str());
        }
    }
    if let Some(seconds) = it.seconds {
        fields = fields.and("tolerationSeconds", seconds);
    }
    fields.inline()
}
