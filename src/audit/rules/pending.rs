//! Pods that the scheduler has turned away, and its reasons.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{Findings, Fix, InDrills, Rule, RuleScope};
use crate::audit::facts::AuditFacts;
use crate::audit::result::PendingReason;
use crate::k8s::objects::{Pod, Resource};
use crate::model::{Finding, Severity};
use crate::text::{clipped, count, seconds, some_of};

pub static RULE: Rule = Rule {
    id: "pods-unschedulable",
    needs: &[Resource::Pods],
    uses: &[],
    scope: RuleScope::Namespace,
    in_drills: InDrills::Targets,
    check,
};

fn check(facts: &AuditFacts<'_>, findings: &mut Findings) {
    let index = facts.index;
    let mut by_subject = BTreeMap::new();
    for (id, pod) in index.snapshot.pods.iter().enumerate().filter(|(_, pod)| is_pending(facts, pod)) {
        let (object, about) = index.subject(id);
        by_subject.entry(object).or_insert((about, Vec::new())).1.push(pod);
    }
    for (object, (about, pods)) in by_subject {
        let since = pods.iter().filter_map(|pod| pod.unschedulable()?.last_transition_time).min();
        let waited = since.map(|since| (index.snapshot.taken_at - since).num_seconds()).filter(|waited| *waited > 0);
        let waited = waited.map_or(String::new(), |waited| format!(", for up to {}", seconds(waited as f64)));
        let reasons =
            tally(pods.iter().copied()).into_iter().map(|it| format!("{} ({})", it.reason, count(it.nodes, "node")));
        let message =
            format!("{} Pending{waited}. The scheduler's reasons: {}.", count(pods.len(), "pod"), some_of(reasons, 6));
        let fix = Fix::words(advice(&pods));
        let names = pods.iter().map(|pod| pod.key()).collect();
        findings.add(about, Finding { names, ..RULE.finding(Severity::Medium, object, message, fix) });
    }
}

/// What to do about pods that the scheduler turns away. No node helps a pod that waits for something else.
fn advice(pods: &[&Pod]) -> &'static str {
    let all_say = |words: &[&str]| {
        pods.iter().filter_map(|pod| pod.unschedulable()).all(|it| words.iter().any(|word| it.message.contains(word)))
    };
    if all_say(&["PersistentVolumeClaim", "persistentvolumeclaim"]) {
        "Mend the claim: `kubectl describe pvc` says why it is not bound, as for a missing StorageClass or provisioner."
    } else if all_say(&["volume node affinity", "PersistentVolume's node affinity", "available persistent volumes"]) {
        "Make room where the volume can attach, or provide a volume where there is room."
    } else if all_say(&["resourceclaim", "ResourceClaim"]) {
        "Mend the claim: `kubectl describe resourceclaim` says why no device was allocated."
    } else {
        "Add nodes that suit these pods, or relax the request or rule that shuts out the most nodes."
    }
}

/// The scheduler's reasons for all the Pending pods in scope, the commonest first.
pub fn reasons(facts: &AuditFacts<'_>) -> Vec<PendingReason> {
    tally(facts.index.snapshot.pods.iter().filter(|pod| is_pending(facts, pod)))
}

fn is_pending(facts: &AuditFacts<'_>, pod: &Pod) -> bool {
    pod.unschedulable().is_some() && facts.covers(&pod.metadata)
}

fn tally<'a>(pods: impl Iterator<Item = &'a Pod>) -> Vec<PendingReason> {
    let mut by_reason = BTreeMap::<_, (usize, usize)>::new();
    for (reason, nodes) in pods.filter_map(Pod::unschedulable).flat_map(|condition| break_down(&condition.message)) {
        let (pods, most) = by_reason.entry(clipped(&reason, 200)).or_default();
        *pods += 1;
        *most = nodes.max(*most);
    }
    let mut reasons: Vec<_> =
        by_reason.into_iter().map(|(reason, (pods, nodes))| PendingReason { reason, pods, nodes }).collect();
    reasons.sort_by_key(|it| Reverse((it.pods, it.nodes)));
    reasons
}

/// Each reason in a FailedScheduling message, with the number of nodes that it rules out.
fn break_down(message: &str) -> Vec<(String, usize)> {
    let Some((score, rest)) = message.split_once(" nodes are available: ") else { return vec![(message.into(), 0)] };
    let all = score.rsplit('/').next().and_then(|all| all.parse().ok()).unwrap_or(0);
    // What follows the first sentence is about preemption.
    let sentence = rest.split(". ").next().unwrap_or(rest).trim_end_matches('.');
    let mut reasons: Vec<(String, usize)> = Vec::new();
    for part in sentence.split(", ") {
        let counted = part.split_once(' ').and_then(|(nodes, reason)| Some((reason, nodes.parse().ok()?)));
        match (counted, reasons.last_mut()) {
            (Some((reason, nodes)), _) => reasons.push((reason.trim_start_matches("node(s) ").into(), nodes)),
            (None, Some((reason, _))) => reason.extend([", ", part]),
            (None, None) => reasons.push((part.into(), all)),
        }
    }
    reasons
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_schedulers_messages_are_broken_down_in_every_form() {
        let cases: [(&str, &[(&str, usize)]); 4] = [
            (
                "0/256 nodes are available: 1 node(s) had untolerated taint {a.io/b: }, 255 Insufficient cpu. no new claims \
                 to deallocate, preemption: 0/256 nodes are available: 256 No preemption victims found for incoming pod.",
                &[("had untolerated taint {a.io/b: }", 1), ("Insufficient cpu", 255)],
            ),
            (
                "0/3 nodes are available: 1 node(s) had taint {a: b}, that the pod didn't tolerate, 2 Too many pods.",
                &[("had taint {a: b}, that the pod didn't tolerate", 1), ("Too many pods", 2)],
            ),
            ("0/3 nodes are available: pod has unbound claims. preemption: no", &[("pod has unbound claims", 3)]),
            ("no nodes available to schedule pods", &[("no nodes available to schedule pods", 0)]),
        ];
        for (message, wanted) in cases {
            let found = break_down(message);
            assert_eq!(found.iter().map(|(reason, nodes)| (reason.as_str(), *nodes)).collect::<Vec<_>>(), wanted);
        }
    }
}
