//! A `drain` or an `isolate` with `covering`: takes as few nodes as test every target at its worst, and chooses afresh after each.

use std::collections::BTreeSet;

use super::common::selection::{check_labels, meets};
use super::{Circumstances, PlannedStep, Planning, Stage, StepError};
use crate::journal::Record;
use crate::k8s::sim::WatchedService;
use crate::k8s::sim::cover::{Choice, Cover};
use crate::k8s::sim::forecast::Loss;
use crate::k8s::sim::index::{Index, NodeId};
use crate::k8s::sim::target_service::{TargetService, watched, watched_services};
use crate::model::{StepKind, Uncovered};
use crate::playbook::{Criteria, Drain, Isolate, Playbook, Safety};
use crate::text;

/// The step that takes each node.
#[derive(Clone, Copy)]
pub enum Taker<'a> {
    Drain(&'a Drain),
    Isolate(&'a Isolate),
}

/// The turns of one such step.
pub struct Covering<'a> {
    taker: Taker<'a>,
    criteria: &'a Criteria,
    safety: &'a Safety,
    cover: Cover<'a>,
    /// The target of each of the cover's first Services. The rest are the targets' other hops.
    targets: Vec<usize>,
    /// As last recorded.
    uncovered: Vec<(usize, Uncovered)>,
}

impl<'a> Covering<'a> {
    /// `None` unless the step is `covering`.
    pub fn new(
        taker: Taker<'a>,
        playbook: &'a Playbook,
        services: &[Option<TargetService>],
        circumstances: &Circumstances,
    ) -> Option<Self> {
        let (nodes, loss) = match taker {
            Taker::Drain(drain) => (&drain.nodes, Loss::Drain(&drain.options)),
            Taker::Isolate(isolate) => (&isolate.nodes, isolate.loss()),
        };
        let (criteria, safety) = (nodes.covering()?, &playbook.safety);
        let mut all = watched_services(services);
        for (namespace, name) in circumstances.hops.iter().filter_map(|key| key.split_once('/')) {
            all.push(WatchedService { namespace: namespace.to_owned(), name: name.to_owned(), port: None });
        }
        let own_node = circumstances.own_node.clone().filter(|_| !safety.allow_own_node);
        let targets = watched(services).map(|(target, _)| target).collect();
        let cover = Cover::new(all, loss, own_node);
        Some(Self { taker, criteria, safety, cover, targets, uncovered: Vec::new() })
    }

    /// The step as it would go if no pod moved.
    pub fn plan(mut self, planning: &mut Planning<'_>) -> PlannedStep {
        let kind = match self.taker {
            Taker::Drain(_) => StepKind::Drain,
            Taker::Isolate(_) => StepKind::Isolate,
        };
        let pool = self.pool(planning.index);
        let choice = self.cover.choose(planning.index, &pool, &BTreeSet::new());
        let uncovered = self.uncovered_targets(&choice);
        if let Err(why) = check_labels(self.criteria, self.safety) {
            planning.refuse_selection(&why);
        } else if pool.is_empty() {
            planning.refuse_selection("no node matches, control-plane nodes aside; choose others");
        } else if uncovered.len() == self.targets.len() {
            let worst = uncovered.iter().max_by_key(|(_, why)| why.leaves_a_risk());
            let why =
                worst.map(|(target, why)| format!(". {}: {}", planning.playbook.targets[*target].name, why.describe()));
            planning.refuse_selection(&format!("no {} can test any target{}", kind.name(), why.unwrap_or_default()));
        }
        let subject = format!("as few of {} as test every target at its worst", text::count(pool.len(), "node"));
        PlannedStep { nodes: choice.drains.into_keys().collect(), uncovered, ..PlannedStep::new(kind, subject) }
    }

    /// Takes the next node. Returns false if none is left that would test anything.
    pub async fn take_turn(&mut self, stage: &Stage<'_>) -> Result<bool, StepError> {
        let snapshot = stage.fresh_snapshot().await?;
        let hit = stage.recorder.ask(|analysis| analysis.targets_hit_in_step());
        let moved = (0..self.targets.len()).filter(|place| hit.contains(&self.targets[*place])).collect();
        let mut choice = {
            let index = Index::new(&snapshot);
            self.cover.choose(&index, &self.pool(&index), &moved)
        };
        let uncovered = self.uncovered_targets(&choice);
        for (target, why) in uncovered.iter().filter(|each| !self.uncovered.contains(each)) {
            stage.recorder.record(Record::Uncovered { target: *target, why: why.clone() });
        }
        self.uncovered = uncovered;
        let Some((node, tested)) = choice.drains.pop_first() else { return Ok(false) };
        self.cover.note_drain(&node, &tested);
        let worst_for = tested.iter().filter_map(|place| self.targets.get(*place)).copied().collect();
        match self.taker {
            Taker::Drain(drain) => drain.take_nodes(&[node], snapshot, worst_for, stage).await?,
            Taker::Isolate(isolate) => isolate.take_nodes(&[node], snapshot, worst_for, stage).await?,
        }
        Ok(true)
    }

    /// The nodes to choose from. An upgrade of workers leaves the control plane alone.
    fn pool(&self, index: &Index<'_>) -> BTreeSet<NodeId> {
        let is_in = |id: &NodeId| {
            let node = index.node(*id);
            meets(node, self.criteria) && (self.safety.allow_control_plane || !node.is_control_plane())
        };
        (0..index.snapshot.nodes.len()).filter(is_in).collect()
    }

    fn uncovered_targets(&self, choice: &Choice) -> Vec<(usize, Uncovered)> {
        choice.uncovered.iter().filter_map(|(place, why)| Some((*self.targets.get(*place)?, why.clone()))).collect()
    }
}
