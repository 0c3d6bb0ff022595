//! All that one workload lacks to stand the loss of a node, as one change. Any part alone only moves the weakness.

use std::collections::BTreeMap;

use super::patches::{SUGGESTED_TOLERATION_S, USUAL_PRE_STOP_S, change};
use crate::k8s::objects::HOSTNAME_LABEL;
use crate::model::{Setup, WorkloadProfile};
use crate::text::seconds;

/// What a preStop sleep adds to the time that traffic was seen to reach a stopping pod, since routing is not always
/// as quick as it was then.
const PRE_STOP_MARGIN_S: f64 = 3.0;

/// What a drill showed of a workload.
#[derive(Debug, Clone, Copy, Default)]
pub struct Evidence {
    /// How long requests went on reaching one of its pods after that was told to stop.
    pub reach_s: Option<f64>,
    /// It was down while its pods waited on a dead node.
    pub died_with_node: bool,
}

/// The change that one workload needs.
#[derive(Debug)]
pub struct Remedy<'a> {
    profile: &'a WorkloadProfile,
    setup: &'a Setup,
    parts: Vec<Part>,
    barrier: Option<Barrier>,
}

/// One part of a remedy. None sets what is set already.
#[derive(Debug, Clone, PartialEq)]
pub enum Part {
    SecondReplica,
    SpreadOverNodes,
    SpreadOverZones,
    HonourTaints { key: String },
    NewBudget { name: String },
    MendBudget { name: String, labels: BTreeMap<String, String> },
    PreStop { seconds: u64, longer_by: u64, reach_s: Option<f64> },
    Probe { port: u16 },
    ShortTolerations,
}

/// Why a ready-made patch could do harm.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Barrier {
    Operator,
    Stateful,
    /// It runs once and has no Service, as a consumer or a scheduler that must not run twice does.
    MayBeSingleton,
    OneNode,
}

impl<'a> Remedy<'a> {
    /// `None` for a workload that has no replicas to set.
    pub fn new(profile: &'a WorkloadProfile, evidence: Evidence) -> Option<Self> {
        let setup = profile.setup.as_ref()?;
        let mut parts = placement_parts(setup);
        parts.extend(budget_part(setup));
        if !profile.services.is_empty() && setup.container.is_some() {
            parts.extend(pre_stop_part(profile, evidence.reach_s));
            parts.extend(setup.port.filter(|_| profile.lacks_probe).map(|port| Part::Probe { port }));
        }
        if evidence.died_with_node && setup.slow_tolerations.is_some() && setup.kind != "StatefulSet" {
            parts.push(Part::ShortTolerations);
        }
        Some(Self { profile, setup, parts, barrier: barrier(profile, setup) })
    }

    /// Whether the workload has it all already.
    pub fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    pub fn sets_pre_stop(&self) -> bool {
        self.parts.iter().any(|part| matches!(part, Part::PreStop { .. }))
    }

    /// The budget that it changes, as a finding names it.
    pub fn mended_budget(&self) -> Option<String> {
        self.parts.iter().find_map(|part| match part {
            Part::MendBudget { name, .. } => Some(format!("PodDisruptionBudget {}/{name}", self.setup.namespace)),
            _ => None,
        })
    }

    /// The objects to apply; `None` if there are none, or a patch could do harm.
    pub fn documents(&self) -> Option<String> {
        (self.barrier.is_none() && !self.is_empty()).then(|| change::documents(self.setup, &self.parts))
    }

    /// A few words, for a table.
    pub fn summary(&self) -> String {
        let mut names: Vec<_> = self.parts.iter().map(part_name).collect();
        names.dedup();
        match self.barrier {
            None => names.join(", "),
            Some(Barrier::Operator) => format!("{}, set through its owner", names.join(", ")),
            Some(Barrier::Stateful) if self.setup.replicas < 2 => "replicate it by its own means".into(),
            Some(Barrier::Stateful) => format!("{}, with care for its data", names.join(", ")),
            Some(Barrier::MayBeSingleton) => "a second replica, if it can run twice".into(),
            Some(Barrier::OneNode) => "let it run on a second node".into(),
        }
    }

    /// What to do, in whole sentences.
    pub fn advice(&self) -> String {
        let parts: Vec<_> = self.parts.iter().map(|part| self.part_words(part)).collect();
        let needs = format!("It needs {}.", listed(&parts));
        let owner = self.profile.owner.as_ref().unwrap_or(&self.profile.object);
        let mut advice = match self.barrier {
            None => needs,
            Some(Barrier::Operator) => format!("{needs} There is no patch: make the change in {owner}, or in what writes that."),
            Some(Barrier::Stateful) if self.setup.replicas < 2 => "There is no patch, since it keeps data or is set up to \
                run once, and a plain second replica would split that data. Replicate it by the application's own means, \
                or accept the pause."
                .into(),
            Some(Barrier::Stateful) => format!(
                "{needs} There is no patch, since it keeps data: check what a restart and a lost member do to it first."
            ),
            Some(Barrier::MayBeSingleton) => format!(
                "{needs} There is no patch, since a workload with one replica and no Service often must not run twice."
            ),
            Some(Barrier::OneNode) => "There is no patch, since its selectors and tolerations leave it no second node. \
                Add one, or widen them."
                .into(),
        };
        if self.profile.lacks_probe && self.setup.port.is_none() && !self.profile.services.is_empty() {
            advice += " It has no readiness probe either, and declares no port of its Service to give it one.";
        }
        if let Some(other) = &self.setup.shares_labels_with {
            advice += &format!(" {}", budget_by_hand(other));
        }
        if self.setup.is_paused {
            advice += " It is paused, so no pod will have the change until `kubectl rollout resume`.";
        }
        advice
    }

    fn part_words(&self, part: &Part) -> String {
        match part {
            Part::SecondReplica => "a second replica".into(),
            Part::SpreadOverNodes => "a rule that spreads it over nodes".into(),
            Part::SpreadOverZones => "a preference for different zones".into(),
            Part::HonourTaints { key } => format!("`nodeTaintsPolicy: Honor` on its spreading over {key}"),
            Part::NewBudget { .. } => "a budget that lets one pod go at a time".into(),
            Part::MendBudget { name, .. } => format!("its budget {name} to let one pod go at a time"),
            Part::PreStop { seconds: sleep_s, reach_s, .. } => {
                let basis = match reach_s {
                    Some(reach_s) => {
                        format!("requests still reached a pod {} after it was told to stop", seconds(*reach_s))
                    }
                    None => "a usual time, since none was measured".into(),
                };
                let program = if change::has_native_sleep(self.setup.kubelet_minor) {
                    ""
                } else {
                    "; its image must have `sleep`"
                };
                format!("a preStop sleep of {sleep_s} s ({basis}{program})")
            }
            Part::Probe { port } => format!("a readiness probe, on port {port}"),
            Part::ShortTolerations => format!("to tolerate a dead node for only {SUGGESTED_TOLERATION_S} s"),
        }
    }
}

/// The advice for a workload whose selector takes in the pods of an `other`.
pub(super) fn budget_by_hand(other: &str) -> String {
    format!(
        "Write it a budget that lets one pod go at a time, and leaves out the pods of {other}, which have its labels. \
         A pod with two budgets cannot be evicted."
    )
}

fn placement_parts(setup: &Setup) -> Vec<Part> {
    let mut parts = Vec::from_iter((setup.replicas < 2).then_some(Part::SecondReplica));
    if !setup.spreads_over_nodes {
        parts.push(Part::SpreadOverNodes);
        parts.extend(setup.ignores_zones.then_some(Part::SpreadOverZones));
    }
    // A new hard rule over nodes takes the place of a loose one.
    let rigid = setup.rigid_spreads.iter().filter(|key| setup.spreads_over_nodes || *key != HOSTNAME_LABEL);
    if change::can_honour_taints(setup.kubelet_minor) {
        parts.extend(rigid.map(|key| Part::HonourTaints { key: key.clone() }));
    }
    parts
}

fn budget_part(setup: &Setup) -> Option<Part> {
    match &setup.budget {
        Some(budget) if budget.allows == 0 || budget.allows >= setup.replicas.max(2) => {
            Some(Part::MendBudget { name: budget.name.clone(), labels: budget.labels.clone() })
        }
        Some(_) => None,
        None => setup.new_budget.clone().map(|name| Part::NewBudget { name }),
    }
}

/// A hook that is there is lengthened only on evidence, and only if it is a plain sleep.
fn pre_stop_part(profile: &WorkloadProfile, reach_s: Option<f64>) -> Option<Part> {
    let measured = reach_s.map(|reach_s| (reach_s + PRE_STOP_MARGIN_S).ceil() as u64);
    let (seconds, present_s) = match profile.pre_stop {
        None => (measured.unwrap_or(USUAL_PRE_STOP_S), 0),
        Some(hook) => (measured.filter(|_| hook.is_native)?, hook.sleep_s?),
    };
    (seconds > present_s).then(|| Part::PreStop { seconds, longer_by: seconds - present_s, reach_s })
}

fn barrier(profile: &WorkloadProfile, setup: &Setup) -> Option<Barrier> {
    if setup.is_operators || setup.kind == "ReplicaSet" {
        Some(Barrier::Operator)
    } else if setup.is_stateful {
        Some(Barrier::Stateful)
    } else if setup.has_one_node {
        Some(Barrier::OneNode)
    } else {
        (setup.replicas < 2 && profile.services.is_empty()).then_some(Barrier::MayBeSingleton)
    }
}

fn part_name(part: &Part) -> String {
    match part {
        Part::SecondReplica => "2 replicas".into(),
        Part::SpreadOverNodes | Part::SpreadOverZones | Part::HonourTaints { .. } => "spread rule".into(),
        Part::NewBudget { .. } | Part::MendBudget { .. } => "budget".into(),
        Part::PreStop { seconds, .. } => format!("preStop {seconds} s"),
        Part::Probe { .. } => "readiness probe".into(),
        Part::ShortTolerations => "shorter tolerations".into(),
    }
}

fn listed(items: &[String]) -> String {
    match items {
        [most @ .., last] if !most.is_empty() => format!("{}, and {last}", most.join(", ")),
        _ => items.concat(),
    }
}
