//! What a fault is given to plan with. Steps are planned in order, as the run would take them.

use std::collections::BTreeSet;

use serde::Serialize;

use super::node_guards::{self, NodeGuard};
use super::selection::Chooser;
use crate::k8s::objects::Snapshot;
use crate::k8s::sim::forecast::{Forecast, Loss, forecast};
use crate::k8s::sim::index::Index;
use crate::k8s::sim::target_service::{TargetService, watched_services};
use crate::model::{Guard, Refusal, StepKind, Uncovered};
use crate::playbook::{Playbook, Selection};
use crate::pods::Image;

/// What faults need to know of a run, besides its playbook and the cluster's objects.
#[derive(Debug, Clone, Default)]
pub struct Circumstances {
    /// For names that the playbook gives without one.
    pub namespace: String,
    /// The node that gameday runs on.
    pub own_node: Option<String>,
    pub seed: u64,
    /// The nodes that earlier rounds took out of the cluster for good.
    pub removed_nodes: BTreeSet<String>,
    /// The Services that the targets' requests need and that are no targets, each as `namespace/name`.
    pub hops: BTreeSet<String>,
    /// For the pods that steps run.
    pub image: Option<Image>,
}

/// One step as it will be run.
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
    /// What a person should know before agreeing to it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// It asks for what the cluster has already.
    #[serde(skip)]
    pub changes_nothing: bool,
    /// The targets that a `covering` drain will not test at their worst.
    #[serde(skip)]
    pub uncovered: Vec<(usize, Uncovered)>,
}

impl PlannedStep {
    /// A step that names no node.
    pub fn new(kind: StepKind, subject: impl Into<String>) -> Self {
        Self {
            kind,
            nodes: Vec::new(),
            parallel: false,
            subject: subject.into(),
            commands: Vec::new(),
            notes: Vec::new(),
            changes_nothing: false,
            uncovered: Vec::new(),
        }
    }

    /// Its nodes in the groups that go at once. A step with no node has one turn too.
    pub fn turns(&self) -> Vec<&[String]> {
        if self.parallel || self.nodes.is_empty() { vec![&self.nodes] } else { self.nodes.chunks(1).collect() }
    }
}

/// One turn of a step, with what it is expected to do.
#[derive(Debug, Serialize)]
pub struct PlannedFault {
    pub step: usize,
    pub kind: StepKind,
    pub nodes: Vec<String>,
    pub forecast: Forecast,
}

/// How a step leaves its nodes, which counts against `safety.max_nodes` in later steps.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Aftermath {
    Cordoned,
    /// Those of its last turn stay cordoned and empty.
    Drained,
    /// Those of its last turn stay down.
    Down,
    /// All of them are back when the step ends.
    Back,
    /// None of them ever comes back.
    Removed,
}

/// The plan of a round, in the making.
pub struct Planning<'a> {
    pub playbook: &'a Playbook,
    pub snapshot: &'a Snapshot,
    pub index: &'a Index<'a>,
    /// One for each target; `None` if it has no Service.
    pub services: &'a [Option<TargetService>],
    pub circumstances: &'a Circumstances,
    /// The index of the step that is being planned.
    pub step: usize,
    pub refusals: Vec<Refusal>,
    pub faults: Vec<PlannedFault>,
    round: u32,
    /// The nodes that the run has cordoned at this point.
    cordoned: BTreeSet<String>,
    /// Those that it has killed or deleted.
    down: BTreeSet<String>,
    /// Those of either kind that a fault has emptied.
    emptied: BTreeSet<String>,
    /// Every node that any step disrupts.
    pub disrupted: BTreeSet<String>,
}

impl<'a> Planning<'a> {
    pub fn new(
        playbook: &'a Playbook,
        index: &'a Index<'a>,
        services: &'a [Option<TargetService>],
        circumstances: &'a Circumstances,
        round: u32,
    ) -> Self {
        Self {
            playbook,
            snapshot: index.snapshot,
            index,
            services,
            circumstances,
            step: 0,
            refusals: Vec::new(),
            faults: Vec::new(),
            round,
            cordoned: BTreeSet::new(),
            down: BTreeSet::new(),
            emptied: BTreeSet::new(),
            disrupted: BTreeSet::new(),
        }
    }

    /// Refuses the step for what it selects.
    pub fn refuse_selection(&mut self, why: &str) {
        self.refusals.push(Refusal::new(Guard::Selection, format!("step {}: {why}", self.step + 1)));
    }

    /// Chooses a step's nodes, passing over those that an earlier fault has emptied.
    pub fn choose(&mut self, kind: StepKind, selection: &Selection, parallel: bool) -> PlannedStep {
        PlannedStep { parallel, ..self.choose_except(kind, selection, &self.emptied.clone()) }
    }

    pub fn choose_except(&mut self, kind: StepKind, selection: &Selection, taken: &BTreeSet<String>) -> PlannedStep {
        let Self { playbook, snapshot, services, circumstances, round, .. } = *self;
        match (Chooser { playbook, snapshot, services, circumstances, round }).choose(selection, taken) {
            Ok(choice) => PlannedStep { nodes: choice.nodes, ..PlannedStep::new(kind, choice.why) },
            Err(why) => {
                self.refuse_selection(&why);
                PlannedStep::new(kind, "")
            }
        }
    }

    /// Applies the guards to each turn of a step that disrupts nodes, and predicts its `loss`.
    pub fn take_nodes(
        &mut self,
        step: &PlannedStep,
        aftermath: Aftermath,
        loss: Option<Loss<'_>>,
        guard: NodeGuard<'_>,
    ) {
        let Self { playbook, snapshot, circumstances, .. } = *self;
        for nodes in step.turns().into_iter().filter(|nodes| !nodes.is_empty()) {
            for node in nodes.iter().filter_map(|name| snapshot.node(name)) {
                self.refusals.extend(node_guards::on_node(
                    node,
                    &playbook.safety,
                    circumstances.own_node.as_deref(),
                    guard,
                ));
            }
            let out = self.cordoned.iter().chain(&self.down).chain(nodes).cloned().collect();
            self.refusals.extend(node_guards::max_nodes(
                snapshot,
                &out,
                &circumstances.removed_nodes,
                &playbook.safety,
            ));
            self.leave(nodes, aftermath, nodes.last() == step.nodes.last());
            if let Some(loss) = loss {
                self.predict(step.kind, nodes, loss);
            }
        }
    }

    /// Adds the forecast of one turn, and refuses the pods that it may not evict.
    pub fn predict(&mut self, kind: StepKind, nodes: &[String], loss: Loss<'_>) {
        let forecast = forecast(self.index, nodes, loss, &watched_services(self.services));
        self.refusals.extend(forecast.refusals.iter().map(|message| Refusal::new(Guard::Drain, message)));
        self.faults.push(PlannedFault { step: self.step, kind, nodes: nodes.to_vec(), forecast });
    }

    pub fn cordoned(&self) -> &BTreeSet<String> {
        &self.cordoned
    }

    /// Takes the run's cordons off these nodes.
    pub fn uncordon(&mut self, nodes: &[String]) {
        self.cordoned.retain(|node| !nodes.contains(node));
        self.emptied.retain(|node| !nodes.contains(node) || self.down.contains(node));
    }

    /// Notes which nodes stay out after a turn. Each turn but the last is handed back, if it can be.
    fn leave(&mut self, nodes: &[String], aftermath: Aftermath, is_last: bool) {
        let nodes = || nodes.iter().cloned();
        self.disrupted.extend(nodes());
        match (aftermath, is_last) {
            (Aftermath::Cordoned, _) => self.cordoned.extend(nodes()),
            (Aftermath::Drained, true) => {
                self.cordoned.extend(nodes());
                self.emptied.extend(nodes());
            }
            (Aftermath::Down, true) | (Aftermath::Removed, _) => {
                self.down.extend(nodes());
                self.emptied.extend(nodes());
            }
            (Aftermath::Drained | Aftermath::Down, false) | (Aftermath::Back, _) => {}
        }
    }
}
