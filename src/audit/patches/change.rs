//! A whole remedy as objects for a server-side apply. They hold only the fields that change, and so no secret.

use super::fields::{Field, Fields};
use super::parts;
pub use super::parts::{can_honour_taints, has_native_sleep};
use crate::audit::remedy::Part;
use crate::k8s::objects::{HOSTNAME_LABEL, IntOrString, ZONE_LABEL};
use crate::model::Setup;

/// The words of the command that applies such a file. An apply removes what its manager set before and now leaves out,
/// so each fix needs a `manager` of its own.
pub fn command(manager: &str, file: &str) -> Vec<String> {
    let manager = format!("--field-manager=gameday-{manager}");
    ["kubectl", "apply", "--server-side", "--force-conflicts", &manager, "-f", file].map(str::to_owned).into()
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
    let spread = |key, is_hard| Field::from(parts::spread(&setup.kind, key, is_hard, selector(setup), minor));
    for part in wanted {
        match part {
            Part::SpreadOverNodes => constraints.push(spread(HOSTNAME_LABEL, true)),
            Part::SpreadOverZones => constraints.push(spread(ZONE_LABEL, false)),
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
    let (name, spec) = match part {
        Part::NewBudget { name } => (name, parts::one_at_a_time(selector(setup), minor)),
        // An apply cannot remove the other key, so the budget keeps the one that it has.
        Part::MendBudget { name, is_minimum: true } => (name, Fields::of("minAvailable", setup.replicas.max(2) - 1)),
        Part::MendBudget { name, is_minimum: false } => (name, Fields::of("maxUnavailable", 1)),
        _ => return None,
    };
    Some(parts::budget(&setup.namespace, name, spec))
}

fn selector(setup: &Setup) -> Field {
    let labels = setup.labels.iter().fold(Fields::default(), |labels, (key, value)| labels.and(key, value.as_str()));
    Fields::of("matchLabels", labels).inline()
}
