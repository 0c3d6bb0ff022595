//! `uncordon`: lifts the run's own cordons.

use std::collections::BTreeSet;

use super::{Fault, Injection, PlannedStep, Planning, Stage};
use crate::k8s::permissions::Needs;
use crate::model::{Change, Manner, StepKind};
use crate::playbook::{Playbook, Uncordon};

impl Fault for Uncordon {
    fn kind(&self) -> StepKind {
        StepKind::Uncordon
    }

    fn manner(&self) -> Option<Manner> {
        None
    }

    /// The step that made the cordon has asked for all that this needs.
    fn add_needs(&self, _: &mut Needs, _: &Playbook, _: &str) {}

    fn plan(&self, planning: &mut Planning<'_>) -> PlannedStep {
        let step = match &self.nodes {
            Some(selection) => planning.choose_except(self.kind(), selection, &BTreeSet::new()),
            None => PlannedStep {
                nodes: planning.cordoned().iter().cloned().collect(),
                ..PlannedStep::new(self.kind(), "every node that this run has cordoned")
            },
        };
        if !step.nodes.is_empty() && !step.nodes.iter().any(|node| planning.cordoned().contains(node)) {
            planning.refuse_selection(&format!(
                "no earlier step leaves {} cordoned, and gameday lifts only its own cordons; use `kubectl uncordon`",
                step.nodes.join(", ")
            ));
        }
        planning.uncordon(&step.nodes);
        PlannedStep { parallel: true, ..step }
    }

    fn inject<'a>(&'a self, nodes: &'a [String], stage: &'a Stage<'a>) -> Injection<'a> {
        Box::pin(stage.undo(|_, change| matches!(change, Change::Cordon { node, .. } if nodes.contains(node))))
    }
}
