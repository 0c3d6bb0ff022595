//! A whole remedy as patches and new objects. They hold only the fields that change, and so no secret.

use std::collections::BTreeMap;

use super::fields::{Field, Fields};
use super::parts;
pub use super::parts::{can_honour_taints, has_native_sleep};
use crate::audit::remedy::Part;
use crate::k8s::objects::{HOSTNAME_LABEL, IntOrString, ZONE_LABEL};
use crate::model::Setup;

/// The label that tells a whole new object from a patch.
const NEW: (&str, &str) = ("created-by", "gameday");

/// The shell commands that apply a `file` of `documents`. `kubectl` is that program with its flags, quoted.
///
/// No `kubectl apply` can stand in for the loop. On an object that was last applied from a manifest, even a server-side
/// one takes over that manifest's fields, and then removes all that the patch leaves out.
pub fn commands(kubectl: &str, file: &str, documents: &str) -> Vec<String> {
    let (key, value) = NEW;
    let mut commands = Vec::new();
    let (new, patches): (Vec<_>, Vec<_>) =
        documents.split("---\n").partition(|document| document.contains(&format!("labels: {{{key}: {value}}}")));
    if !patches.is_empty() {
        let each = r#"jsonpath='{.metadata.namespace} {.kind}/{.metadata.name} {@}{"\n"}'"#;
        commands.push(format!(
            "{kubectl} create --dry-run=client --validate=false -f {file} -l '{key}!={value}' -o {each} | \
             while read -r ns object patch; do {kubectl} -n \"$ns\" patch \"$object\" -p \"$patch\"; done"
        ));
    }
    if !new.is_empty() {
        commands.push(format!("{kubectl} apply -f {file} -l {key}={value}"));
    }
    commands
}

/// The objects that make the `wanted` parts of a remedy, as YAML documents.
pub fn documents(setup: &Setup, wanted: &[Part]) -> String {
    let minor = setup.kubelet_minor;
    let mut objects = Vec::new();
    let mut spec = Fields::default();
    match &setup.autoscaler {
        _ if !wanted.contains(&Part::SecondReplica) => {}
        Some(autoscaler) => {
            let limits = Fields::of("minReplicas", 2).and("maxReplicas", autoscaler.max_replicas.max(2));
            objects.push(parts::object(
                "autoscaling/v2",
                "HorizontalPodAutoscaler",
                &setup.namespace,
                &autoscaler.name,
                limits,
            ));
        }
        None => spec = spec.and("replicas", 2),
    }
    let pod = pod_spec(setup, wanted, minor);
    if !pod.is_empty() {
        spec = spec.and("template", Fields::of("spec", pod));
    }
    if !spec.is_empty() {
        objects.insert(0, parts::object("apps/v1", &setup.kind, &setup.namespace, &setup.name, spec));
    }
    objects.extend(wanted.iter().filter_map(|part| budget(setup, part, minor)));
    objects.iter().map(Fields::yaml).collect::<Vec<_>>().join("---\n")
}

fn pod_spec(setup: &Setup, wanted: &[Part], minor: Option<u32>) -> Fields {
    let (mut pod, mut constraints) = (Fields::default(), Vec::new());
    let mut container = Fields::of("name", setup.container.as_deref().unwrap_or_default());
    let spread = |key, is_hard, directives| {
        Field::from(parts::spread(&setup.kind, key, is_hard, selector(directives, &setup.labels), minor))
    };
    for part in wanted {
        match part {
            // A patch would otherwise add to that constraint's labels, which may be the wrong ones.
            Part::SpreadOverNodes if setup.has_node_constraint => {
                constraints.push(spread(HOSTNAME_LABEL, true, Fields::of("$patch", "replace")));
            }
            Part::SpreadOverNodes => constraints.push(spread(HOSTNAME_LABEL, true, Fields::default())),
            Part::SpreadOverZones => constraints.push(spread(ZONE_LABEL, false, Fields::default())),
            Part::HonourTaints { key } => {
                let known = Fields::of("topologyKey", key.as_str()).and("whenUnsatisfiable", "DoNotSchedule");
                constraints.push(known.and("nodeTaintsPolicy", "Honor").inline());
            }
            Part::PreStop { seconds, longer_by, .. } => {
                // The sleep comes out of the grace period, and must not take the application's share.
                pod = pod.and("terminationGracePeriodSeconds", setup.grace_s.saturating_add(*longer_by));
                container = container.and("lifecycle", parts::pre_stop(*seconds, minor));
            }
            Part::Probe { port } => {
                container = container.and("readinessProbe", parts::probe(&IntOrString::Int((*port).into())))
            }
            Part::ShortTolerations => {
                pod = pod.and(
                    "tolerations",
                    parts::short_tolerations(setup.slow_tolerations.as_deref().unwrap_or_default()),
                );
            }
            Part::SecondReplica | Part::NewBudget { .. } | Part::MendBudget { .. } => {}
        }
    }
    if !constraints.is_empty() {
        pod = pod.and("topologySpreadConstraints", Field::list(constraints));
    }
    if wanted.iter().any(|part| matches!(part, Part::PreStop { .. } | Part::Probe { .. })) {
        pod = pod.and("containers", Field::list([container]));
    }
    pod
}

fn budget(setup: &Setup, part: &Part, minor: Option<u32>) -> Option<Fields> {
    match part {
        Part::NewBudget { name } => {
            let metadata = Fields::of("name", name.as_str()).and("namespace", setup.namespace.as_str());
            let metadata = metadata.and("labels", Fields::of(NEW.0, NEW.1));
            let spec = parts::one_at_a_time(selector(Fields::default(), &setup.labels), minor);
            let budget = Fields::of("apiVersion", "policy/v1").and("kind", "PodDisruptionBudget");
            Some(budget.and("metadata", metadata.inline()).and("spec", spec))
        }
        Part::MendBudget { name, labels } => {
            let mut spec = Fields::of("minAvailable", ()).and("maxUnavailable", 1);
            // The selector is repeated, so that a plain `kubectl apply` of the file does not take it away.
            if !labels.is_empty() {
                spec = spec.and("selector", selector(Fields::default(), labels));
            }
            Some(parts::budget(&setup.namespace, name, spec))
        }
        _ => None,
    }
}

/// A selector, after any `directives` for the patch.
fn selector(directives: Fields, labels: &BTreeMap<String, String>) -> Field {
    let labels = labels.iter().fold(Fields::default(), |labels, (key, value)| labels.and(key, value.as_str()));
    directives.and("matchLabels", labels).inline()
}
