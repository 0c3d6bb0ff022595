//! Whether two drills prove a fix. It asks all that `compare` does, and that the fix was the only change.

use std::time::Duration;

use serde::Serialize;

use super::compare::{self, Comparison, ComparisonVerdict, ConfigChange, Measure, STRAY_FAILURES};
use super::result::{ChangeResult, RunResult};
use crate::model::{Finding, FixedObject, NO_GRACEFUL_SHUTDOWN, NO_PRESTOP_HOOK, StopCause, Verdict};

/// All that `prove` found.
#[derive(Debug)]
pub struct FixProof {
    pub outcome: Outcome,
    pub before: RunResult,
    /// `None` if no second drill ran.
    pub after: Option<(RunResult, Comparison)>,
    /// Empty if it did not come to a fix.
    pub fix: Vec<ObjectChange>,
    /// The objects of `fixes.yaml` that `prove` may not change.
    pub left_out: Vec<String>,
    pub cleanup: Cleanup,
}

/// What became of the fix afterwards.
#[derive(Debug, Default)]
pub struct Cleanup {
    /// One for each object that it was applied to. One that was kept counts as undone.
    pub changes: Vec<ChangeResult>,
    pub is_kept: bool,
    /// What kept the pods from being as they were, although their workloads are.
    pub not_rolled_back: Option<String>,
}

/// What a fix does to one object.
#[derive(Debug, Clone, Serialize)]
pub struct ObjectChange {
    #[serde(flatten)]
    pub object: FixedObject,
    pub creates: bool,
    /// `spec.template.spec.containers[app].image`.
    pub fields: Vec<String>,
    /// With no value that may be secret.
    pub diff: String,
    /// Whatever may well take it out again: `Argo CD`.
    pub managed_by: Option<String>,
    /// It has a StatefulSet make volume claims, which stay.
    pub leaves_claims: bool,
}

/// How a proof ended. Each `String` is a cause, in the words of the cluster or of a guard.
#[derive(Debug, Clone, PartialEq)]
pub enum Outcome {
    Proved,
    /// The first drill passed.
    NothingToProve,
    /// The first drill did not end as a plain failure.
    NoFirstFailure,
    /// `fixes.yaml` has no patch.
    NoPatch,
    /// The cluster has all of the fix already.
    NoChange,
    /// Nothing of it was applied.
    Refused(String),
    NotApplied(String),
    NotRolledOut {
        waited: Duration,
        why: String,
    },
    /// Something else took it out.
    Reverted(String),
    Stopped(String),
    /// The second drill could not begin.
    NoSecondDrill(String),
    StillFails,
    Worse,
    /// The second drill did not fail, but `compare` does not find it better, or it did not pass either.
    NotShown,
    /// These changes on a target's path are no part of the fix.
    NotAlone(Vec<ConfigChange>),
}

impl FixProof {
    /// Whether nothing is left changed that was not meant to be.
    pub fn is_restored(&self) -> bool {
        let Cleanup { changes, not_rolled_back, .. } = &self.cleanup;
        self.drills().all(|run| run.restored) && changes.iter().all(|it| it.undone) && not_rolled_back.is_none()
    }

    pub fn drills(&self) -> impl Iterator<Item = &RunResult> {
        std::iter::once(&self.before).chain(self.after.iter().map(|(after, _)| after))
    }
}

/// Why a first drill leaves nothing to go on from, if it does.
pub fn after_first_drill(before: &RunResult) -> Option<Outcome> {
    match before.verdict {
        Verdict::Pass => Some(Outcome::NothingToProve),
        Verdict::Fail if before.restored && !was_called_off(before) => None,
        Verdict::Fail | Verdict::Aborted | Verdict::Inconclusive => Some(Outcome::NoFirstFailure),
    }
}

/// Whether a drill was stopped for anything but the harm that it is there to find.
fn was_called_off(run: &RunResult) -> bool {
    let is_harm =
        |cause| matches!(cause, StopCause::Gap | StopCause::ErrorRate | StopCause::NotRecovered | StopCause::Step);
    run.stopped.as_ref().is_some_and(|stop| !is_harm(stop.cause))
}

/// Whether so few requests failed that `compare` would take their absence for chance, unless they fail in every round.
pub fn is_slight(before: &RunResult) -> bool {
    compare::worst(before, Measure::Failed).is_some_and(|failed| failed.value > 0.0 && failed.value <= STRAY_FAILURES)
}

/// Whether one clean drain could be luck: the harm was a race between a pod's exit and its endpoint's removal, or a
/// workload that did harm can still lose that race. `findings` are the audit's, with the fix in place.
pub fn may_be_a_race(before: &RunResult, findings: &[Finding]) -> bool {
    let gaps = before.targets.iter().flat_map(|target| &target.gaps);
    let mut causes = gaps.filter_map(|gap| gap.cause.as_ref());
    is_slight(before)
        || causes.any(|cause| cause.rule == NO_GRACEFUL_SHUTDOWN)
        || findings.iter().any(|finding| finding.rule == NO_PRESTOP_HOOK && before.blames(&finding.object))
}

/// The judgement on a second drill, throughout which the fix stood.
pub fn judge(before: &RunResult, after: &RunResult, comparison: &Comparison, fix: &[ObjectChange]) -> Outcome {
    if let Some(stop) = after.stopped.as_ref().filter(|_| after.verdict != Verdict::Fail) {
        let detail = stop.detail.clone();
        return if stop.cause == StopCause::Refused {
            Outcome::NoSecondDrill(detail)
        } else {
            Outcome::Stopped(detail)
        };
    }
    match (after.verdict, comparison.verdict) {
        (_, ComparisonVerdict::Worse) => Outcome::Worse,
        (Verdict::Fail, _) if !after.has_interfered_gap() => Outcome::StillFails,
        (Verdict::Pass, ComparisonVerdict::Better) => {
            // An autoscaler's work on a hop that did no harm cannot have ended any.
            let matters =
                |it: &&ConfigChange| !it.target.is_empty() && (it.setting != "replicas" || before.blames(&it.object));
            let others =
                comparison.changes.iter().filter(matters).filter(|it| !fix.iter().any(|part| part.explains(it)));
            let others: Vec<_> = others.cloned().collect();
            if others.is_empty() { Outcome::Proved } else { Outcome::NotAlone(others) }
        }
        _ => Outcome::NotShown,
    }
}

impl ObjectChange {
    /// Whether a difference between the two drills' settings is its work.
    fn explains(&self, change: &ConfigChange) -> bool {
        let FixedObject { kind, namespace, name } = &self.object;
        let (section, setting) = change.setting.split_once('.').unwrap_or(("", &change.setting));
        let is_its_section = matches!(
            (kind.as_str(), section),
            ("PodDisruptionBudget", "budget") | ("Service", "service") | ("ConfigMap", "configmap")
        );
        if is_its_section {
            let field = setting.strip_prefix(name).and_then(|rest| rest.strip_prefix('.'));
            let is_whole = self.creates || self.changes_under("spec.selector");
            let is_changed = |field| is_whole || self.changes(&["spec.", "data.", "binaryData."], field);
            return change.object.contains(&format!(" {namespace}/")) && field.is_some_and(is_changed);
        }
        // A pod template decides which budgets, Services and ConfigMaps are the workload's.
        let comes_or_goes = change.before.is_none() || change.after.is_none();
        let is_changed = match section {
            "budget" | "service" => comes_or_goes && self.changes_under("spec.template.metadata.labels"),
            "configmap" => comes_or_goes && self.changes_under("spec.template.spec"),
            _ => self.changes(&["spec.template.spec.", "spec.template.metadata.", "spec."], setting),
        };
        change.object == self.object.to_string() && (self.creates || is_changed)
    }

    /// Whether it changes a setting, whose path starts below one of these parents.
    fn changes(&self, parents: &[&str], setting: &str) -> bool {
        let mut fields = self.fields.iter().filter_map(|field| parents.iter().find_map(|it| field.strip_prefix(it)));
        // An item that is nothing but a name goes by its index among the settings.
        let is_of_same_list = |field: &str| {
            setting.ends_with("].name") && field.rsplit_once('[').is_some_and(|(list, _)| is_within(setting, list))
        };
        fields.any(|field| is_within(setting, field) || is_of_same_list(field))
    }

    fn changes_under(&self, parent: &str) -> bool {
        self.fields.iter().any(|field| is_within(field, parent))
    }
}

/// Whether a path is another, or lies under it.
fn is_within(path: &str, parent: &str) -> bool {
    path.strip_prefix(parent).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fix_explains_the_settings_that_it_changes_and_no_others() {
        let image = "spec.template.spec.containers[app].image";
        for (kind, field, setting, is_its_work) in [
            ("Deployment", image, "template.containers[app].image", true),
            ("Deployment", image, "template.containers[app].imagePullPolicy", false),
            ("Deployment", image, "budget.web.maxUnavailable", false),
            ("Deployment", "spec.template.metadata.labels.guarded", "budget.web.maxUnavailable", true),
            ("Deployment", "spec.template.spec.affinity", "spread.affinity.podAntiAffinity.x[0]", true),
            ("StatefulSet", "spec.replicas", "replicas", false),
            ("ConfigMap", "data.nginx.conf", "configmap.web.nginx.conf", true),
            ("ConfigMap", "data.nginx.conf", "configmap.web.retries", false),
            ("Service", "spec.sessionAffinity", "service.web-2.sessionAffinity", false),
            ("PodDisruptionBudget", "spec.minAvailable", "budget.web.minAvailable", true),
        ] {
            let part = ObjectChange {
                object: FixedObject { kind: kind.into(), namespace: "shop".into(), name: "web".into() },
                creates: false,
                fields: vec![field.into()],
                diff: String::new(),
                managed_by: None,
                leaves_claims: false,
            };
            let (target, object) = ("web".into(), "Deployment shop/web".into());
            let change =
                ConfigChange { target, object, setting: setting.into(), before: None, after: Some("1".into()) };
            assert_eq!(part.explains(&change), is_its_work, "{kind} {field}: {setting}");
        }
    }
}
