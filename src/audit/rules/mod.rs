//! The rules, what each needs to have read, and the findings that they gather.

pub mod autoscaling;
pub mod budgets;
pub mod lifecycle;
pub mod pending;
pub mod pod_range;
pub mod replicas;
pub mod room;
pub mod scale_down;
pub mod spreading;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::result::NotChecked;
use crate::k8s::objects::Resource::{
    self, AutoscalerStatus, Budgets, Deployments, Endpoints, Events, Nodes, Pods, Services, Slices, StatefulSets,
};
use crate::k8s::objects::{Meta, Snapshot};
use crate::model::{Finding, Severity};

pub const ACCEPT_ANNOTATION: &str = "gameday.dev/accept";
/// The object of a finding that is about no one object. Any Node can accept it.
pub const CLUSTER: &str = "Cluster";

const APPS: &[Resource] = &[Deployments, StatefulSets];

/// Each rule's id, what it can say nothing without, and what it may miss something without.
const RULES: [(&str, &[Resource], &[Resource]); 24] = [
    ("replicas-on-one-node", &[Pods], APPS),
    ("replicas-concentrated", &[Pods], APPS),
    ("replicas-in-one-zone", &[Pods, Nodes], APPS),
    ("single-replica", &[], APPS),
    ("only-on-spot", &[Pods, Nodes], APPS),
    ("no-spread-rule", &[], APPS),
    ("spread-blocks-drain", &[], &[Deployments, StatefulSets, Pods, Nodes]),
    ("no-pdb", &[], &[Deployments, StatefulSets, Budgets]),
    ("pdb-blocks-drain", &[Pods, Budgets], APPS),
    ("pdb-allows-outage", &[Pods, Budgets], APPS),
    ("pdb-overlap", &[Pods, Budgets], &[]),
    ("no-readiness-probe", &[], &[Deployments, StatefulSets, Pods, Services]),
    ("no-prestop-hook", &[Pods, Services], APPS),
    ("slow-node-failover", &[Pods], APPS),
    ("no-room-to-reschedule", &[Pods, Nodes], &[]),
    ("pods-unschedulable", &[Pods], &[]),
    ("pod-range-exhausted", &[Nodes], &[]),
    ("autoscaler-failing", &[], &[AutoscalerStatus, Events]),
    ("scale-down-blocked", &[Pods, Nodes], &[Budgets]),
    ("ready-pod-not-in-endpoints", &[Pods, Services, Slices], &[Endpoints]),
    ("endpoint-stuck-not-ready", &[Pods, Services, Slices], &[Endpoints, Nodes]),
    ("endpoint-on-dead-node", &[Pods, Services, Slices, Nodes], &[]),
    ("endpoint-without-pod", &[Pods, Services, Slices], &[Endpoints]),
    ("pod-not-ready", &[Pods, Services], &[]),
];

/// The rules for which one namespace's objects are not enough.
const CROSS_NAMESPACE: [&str; 3] = ["no-room-to-reschedule", "scale-down-blocked", "autoscaler-failing"];

pub fn rule_ids() -> impl Iterator<Item = &'static str> {
    RULES.iter().map(|(id, ..)| *id)
}

pub struct Findings {
    open: Vec<Finding>,
    accepted: Vec<Finding>,
    not_checked: BTreeSet<NotChecked>,
    /// The rules that are ignored, or that lack what they need, and so have no say.
    silenced: BTreeSet<&'static str>,
}

impl Findings {
    pub fn new(snapshot: &Snapshot, ignored: &[String]) -> Self {
        let (mut not_checked, mut silenced) = (BTreeSet::new(), BTreeSet::new());
        for (rule, needs, uses) in RULES {
            let is_ignored = ignored.iter().any(|id| id == rule);
            if is_ignored || !needs.iter().all(|resource| snapshot.has(*resource)) {
                silenced.insert(rule);
            }
            let partial = |resource| snapshot.partial.get(resource).filter(|_| CROSS_NAMESPACE.contains(&rule));
            let gaps = needs.iter().chain(uses).filter_map(|it| snapshot.unread.get(it).or(partial(it)));
            not_checked.extend(gaps.filter(|_| !is_ignored).map(|why| NotChecked {
                rule,
                reason: why.clone(),
                unread: true,
            }));
        }
        Self { open: Vec::new(), accepted: Vec::new(), not_checked, silenced }
    }

    pub fn add(&mut self, about: &Meta, finding: Finding) {
        self.file(accepts(about, &finding.rule), finding);
    }

    fn add_for_cluster(&mut self, snapshot: &Snapshot, finding: Finding) {
        self.file(snapshot.nodes.iter().any(|node| accepts(&node.metadata, &finding.rule)), finding);
    }

    fn file(&mut self, is_accepted: bool, finding: Finding) {
        if !self.silenced.contains(finding.rule.as_str()) {
            if is_accepted { &mut self.accepted } else { &mut self.open }.push(finding);
        }
    }

    /// Notes that a rule had nothing to go by.
    pub fn skip(&mut self, rule: &'static str, reason: impl Into<String>) {
        if !self.silenced.contains(rule) {
            self.not_checked.insert(NotChecked { rule, reason: reason.into(), unread: false });
        }
    }

    /// The open findings, the accepted ones, and what was not checked.
    pub fn finish(mut self) -> (Vec<Finding>, Vec<Finding>, Vec<NotChecked>) {
        for findings in [&mut self.open, &mut self.accepted] {
            findings.sort_by_cached_key(|it| {
                (Reverse(it.severity), rule_ids().position(|id| id == it.rule), it.object.clone())
            });
        }
        (self.open, self.accepted, self.not_checked.into_iter().collect())
    }
}

fn accepts(object: &Meta, rule: &str) -> bool {
    object.annotation(ACCEPT_ANNOTATION).is_some_and(|rules| rules.split(',').any(|id| id.trim() == rule))
}

/// A remedy in words, and as YAML where YAML is the remedy.
struct Fix(String, Option<String>);

impl Fix {
    fn words(words: impl Into<String>) -> Self {
        Self(words.into(), None)
    }

    fn yaml(words: impl Into<String>, yaml: String) -> Self {
        Self(words.into(), Some(yaml))
    }
}

fn finding(rule: &str, severity: Severity, object: String, message: String, Fix(fix, fix_yaml): Fix) -> Finding {
    Finding { rule: rule.into(), severity, object, message, fix, fix_yaml, names: Vec::new() }
}
