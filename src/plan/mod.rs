//! Decides what a playbook would do to a cluster, and whether it may.

pub mod aim;
pub mod guards;
pub mod permissions;
pub mod placeholders;
mod selection;
pub mod settings;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use chrono::{DateTime, Utc};
use serde::Serialize;

use self::aim::Aim;
use self::permissions::Need;
use self::selection::Chooser;
use crate::audit;
use crate::k8s::objects::Snapshot;
use crate::k8s::sim::WatchedService;
use crate::k8s::sim::forecast::{Forecast, Loss, forecast};
use crate::model::{Finding, StepKind};
use crate::playbook::{Playbook, Selection, Step};
use crate::text::{seconds, shell};

#[derive(Debug, Clone, Serialize)]
pub struct Identity {
    /// `None` inside a pod.
    pub context: Option<String>,
    pub server: String,
    pub uid: Option<String>,
    pub kubernetes: String,
}

/// What a plan needs to know besides the snapshot.
#[derive(Debug, Clone)]
pub struct Facts {
    pub cluster: Identity,
    pub namespace: String,
    pub now: DateTime<Utc>,
    pub own_node: Option<String>,
    /// Whoever started this pod has checked `safety.context` already.
    pub context_checked: bool,
    pub denied: Vec<Need>,
    pub lease_holder: Option<String>,
    /// What dead runs changed and did not undo.
    pub leftovers: Vec<String>,
    /// What is amiss on this machine.
    pub local: Vec<Refusal>,
    pub seed: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Refusal {
    pub guard: &'static str,
    pub message: String,
}

#[derive(Debug, Serialize)]
pub struct Plan {
    pub playbook: String,
    pub cluster: Identity,
    pub seed: u64,
    /// One for each of the playbook's steps.
    pub steps: Vec<PlannedStep>,
    pub faults: Vec<PlannedFault>,
    pub findings: Vec<Finding>,
    pub not_checked: Vec<String>,
    pub missing_permissions: Vec<Need>,
    pub refusals: Vec<Refusal>,
    /// Every node that a selection could pick, in any round.
    #[serde(skip)]
    pub candidates: Vec<String>,
    /// One for each target; `None` if it has no Service.
    #[serde(skip)]
    pub aims: Vec<Option<Aim>>,
}

#[derive(Debug, Serialize)]
pub struct PlannedStep {
    pub kind: StepKind,
    pub nodes: Vec<String>,
    pub parallel: bool,
    /// Why these nodes, or what is scaled, run or waited for.
    pub subject: String,
    /// The command and any undo, as written.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub commands: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct PlannedFault {
    pub step: usize,
    pub kind: StepKind,
    pub nodes: Vec<String>,
    pub forecast: Forecast,
}

impl Plan {
    pub fn new(playbook: &Playbook, snapshot: &Snapshot, facts: &Facts, round: u32) -> Self {
        let mut plan = Self {
            playbook: playbook.name.clone(),
            cluster: facts.cluster.clone(),
            seed: facts.seed,
            steps: Vec::new(),
            faults: Vec::new(),
            findings: Vec::new(),
            not_checked: Vec::new(),
            missing_permissions: facts.denied.clone(),
            refusals: guards::before_choosing(playbook, facts),
            candidates: Vec::new(),
            aims: Vec::new(),
        };
        // With the wrong cluster or half a view of it, whatever else is found would mislead.
        if plan.refusals.iter().any(|refusal| matches!(refusal.guard, "context" | "cluster_uid" | "permissions")) {
            return plan;
        }
        if plan.take_aim(playbook, snapshot, &facts.namespace) {
            plan.walk_steps(playbook, snapshot, facts, round);
            let (findings, not_checked) = audit::concerning(snapshot, &plan.nodes(), &services(&plan.aims));
            plan.findings = findings;
            plan.not_checked.extend(not_checked);
        }
        plan
    }

    /// The nodes that the plan disrupts.
    pub fn nodes(&self) -> Vec<String> {
        let disrupting = self.steps.iter().filter(|step| step.kind != StepKind::Uncordon);
        BTreeSet::from_iter(disrupting.flat_map(|step| step.nodes.clone())).into_iter().collect()
    }

    /// Why the plan may not run, or `None` if it may.
    pub fn refusal(&self) -> Option<String> {
        match self.refusals.as_slice() {
            [] => None,
            [only] => Some(only.message.clone()),
            several => Some(several.iter().map(|refusal| format!("\n  - {}", refusal.message)).collect()),
        }
    }

    fn refuse(&mut self, refusals: impl IntoIterator<Item = Refusal>) {
        for refusal in refusals {
            let repeats =
                |known: &Refusal| *known == refusal || (known.guard, refusal.guard) == ("max_nodes", "max_nodes");
            if !self.refusals.iter().any(repeats) {
                self.refusals.push(refusal);
            }
        }
    }

    /// Returns whether every target's Service was found.
    fn take_aim(&mut self, playbook: &Playbook, snapshot: &Snapshot, namespace: &str) -> bool {
        for target in &playbook.targets {
            let aim = match target
                .service
                .as_ref()
                .map(|wanted| Aim::resolve(target, wanted, snapshot, namespace))
                .transpose()
            {
                Ok(aim) => aim,
                Err(message) => {
                    self.refuse([Refusal { guard: "target", message }]);
                    continue;
                }
            };
            if let Some(aim) = &aim {
                let key = aim.service.metadata.key();
                if !aim.watched {
                    self.not_checked
                        .push(format!("convergence of {key}: Kubernetes keeps no endpoints for this Service"));
                } else if aim.ready_on(snapshot).is_empty() {
                    let message = format!("Service {key} has no ready endpoint before any fault; mend it first");
                    self.refuse([Refusal { guard: "baseline", message }]);
                }
            }
            self.aims.push(aim);
        }
        self.aims.len() == playbook.targets.len()
    }

    /// Goes through the steps as the run would, keeping track of which nodes are out.
    fn walk_steps(&mut self, playbook: &Playbook, snapshot: &Snapshot, facts: &Facts, round: u32) {
        let aims = self.aims.clone();
        let own_node = facts.own_node.as_deref();
        let chooser = Chooser { playbook, snapshot, aims: &aims, own_node, seed: facts.seed, round };
        let mut out = Out::default();
        let mut candidates = BTreeSet::new();
        for (index, step) in playbook.steps.iter().enumerate() {
            let (selection, parallel) = selection(step);
            let mut planned = PlannedStep {
                kind: step.kind(),
                nodes: Vec::new(),
                parallel,
                subject: subject(step),
                commands: Vec::new(),
            };
            let taken = if matches!(step, Step::Uncordon(_)) { BTreeSet::new() } else { out.faulted.clone() };
            match selection.map(|selection| chooser.choose(selection, &taken)) {
                Some(Ok(choice)) => {
                    (planned.nodes, planned.subject) = (choice.nodes, choice.why);
                    candidates.extend(choice.candidates);
                }
                Some(Err(why)) => {
                    self.refuse([Refusal { guard: "selection", message: format!("step {}: {why}", index + 1) }])
                }
                None => {}
            }
            match step {
                Step::Uncordon(selection) => self.refuse(out.uncordon(&mut planned.nodes, selection.is_none(), index)),
                Step::Scale { workload, allow_hpa, .. } => {
                    self.refuse(guards::scalable(snapshot, workload, *allow_hpa, &facts.namespace).err());
                }
                Step::Kill { action, .. } | Step::Exec(action) => {
                    planned.commands = [Some(&action.command), action.undo.as_ref()]
                        .into_iter()
                        .flatten()
                        .map(|it| shell(it))
                        .collect();
                }
                _ => {}
            }
            for nodes in turns(&planned).filter(|_| !matches!(step, Step::Uncordon(_))) {
                for node in nodes.iter().filter_map(|name| snapshot.node(name)) {
                    self.refuse(guards::on_node(step, node, &playbook.safety, own_node));
                }
                let is_last = nodes.last() == planned.nodes.last();
                self.refuse(guards::max_nodes(snapshot, &out.take(step, nodes, is_last), &playbook.safety));
                if let Some(loss) = loss(step) {
                    let forecast = forecast(snapshot, nodes, loss, &services(&aims));
                    self.refuse(
                        forecast.refusals.iter().map(|message| Refusal { guard: "drain", message: message.clone() }),
                    );
                    self.faults.push(PlannedFault { step: index, kind: step.kind(), nodes: nodes.to_vec(), forecast });
                }
            }
            self.steps.push(planned);
        }
        self.candidates = candidates.into_iter().collect();
    }
}

/// The nodes that the run has out at some point of the playbook.
#[derive(Default)]
struct Out {
    cordoned: BTreeSet<String>,
    /// Killed or deleted.
    down: BTreeSet<String>,
    /// Those of either kind that a fault has emptied.
    faulted: BTreeSet<String>,
}

impl Out {
    /// Returns all that is out during this turn. Each turn but the last is handed back afterwards.
    fn take(&mut self, step: &Step, nodes: &[String], is_last: bool) -> BTreeSet<String> {
        let during = self.cordoned.iter().chain(&self.down).chain(nodes).cloned().collect();
        let stays = match step {
            Step::Cordon(_) => {
                self.cordoned.extend(nodes.iter().cloned());
                return during;
            }
            Step::Drain { .. } if is_last => &mut self.cordoned,
            Step::Kill { hold: None, .. } if is_last => &mut self.down,
            Step::DeleteNode { .. } => &mut self.down,
            _ => return during,
        };
        stays.extend(nodes.iter().cloned());
        self.faulted.extend(nodes.iter().cloned());
        during
    }

    fn uncordon(&mut self, nodes: &mut Vec<String>, all: bool, step: usize) -> Option<Refusal> {
        if all {
            *nodes = self.cordoned.iter().cloned().collect();
        }
        let foreign: Vec<_> = nodes.iter().filter(|&node| !self.cordoned.remove(node)).cloned().collect();
        self.faulted.retain(|node| !nodes.contains(node) || self.down.contains(node));
        (!foreign.is_empty() && foreign.len() == nodes.len()).then(|| Refusal {
            guard: "selection",
            message: format!(
                "step {}: no earlier step leaves {} cordoned, and gameday lifts only its own cordons; use `kubectl uncordon`",
                step + 1,
                foreign.join(", ")
            ),
        })
    }
}

/// A step's nodes in the groups that go at once.
pub fn turns(step: &PlannedStep) -> impl Iterator<Item = &[String]> {
    step.nodes.chunks(if step.parallel { step.nodes.len().max(1) } else { 1 })
}

/// The Services of the targets whose endpoints are watched, in order.
pub fn services(aims: &[Option<Aim>]) -> Vec<WatchedService> {
    watched(aims).map(|(_, aim)| aim.watched_service()).collect()
}

/// The targets whose endpoints are watched, each with its index.
pub fn watched(aims: &[Option<Aim>]) -> impl Iterator<Item = (usize, &Aim)> {
    aims.iter().enumerate().filter_map(|(index, aim)| Some((index, aim.as_ref().filter(|aim| aim.watched)?)))
}

pub fn loss(step: &Step) -> Option<Loss<'_>> {
    match step {
        Step::Drain { options, .. } => Some(Loss::Drain(options)),
        Step::DeleteNode { .. } => Some(Loss::Delete),
        Step::Kill { .. } => Some(Loss::Kill),
        _ => None,
    }
}

/// A step's selection, and whether its nodes go at once.
pub fn selection(step: &Step) -> (Option<&Selection>, bool) {
    match step {
        Step::Cordon(nodes) => (Some(nodes), true),
        Step::Uncordon(nodes) => (nodes.as_ref(), true),
        Step::Drain { nodes, parallel, .. }
        | Step::DeleteNode { nodes, parallel }
        | Step::Kill { nodes, parallel, .. } => (Some(nodes), *parallel),
        _ => (None, false),
    }
}

fn subject(step: &Step) -> String {
    match step {
        Step::Uncordon(None) => "every node that this run has cordoned".to_owned(),
        Step::Scale { workload, replicas, .. } => {
            format!("{}/{} to {replicas}", workload.resource.trim_end_matches('s'), workload.name)
        }
        Step::Exec(action) => shell(&action.command),
        Step::Wait(time) => seconds(time.as_secs_f64()),
        Step::WaitRecovered { timeout } => format!("until recovered, at most {}", seconds(timeout.as_secs_f64())),
        _ => String::new(),
    }
}
