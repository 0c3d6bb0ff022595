//! `cordon`: marks nodes unschedulable.

use futures_util::future::try_join_all;

use super::common::node_guards::no_guard;
use super::common::planning::Aftermath;
use super::{Fault, Injection, PlannedStep, Planning, Stage};
use crate::k8s::permissions::{Needs, Subject};
use crate::model::{Manner, StepKind};
use crate::playbook::{Cordon, Playbook, Selection};

impl Fault for Cordon {
    fn kind(&self) -> StepKind {
        StepKind::Cordon
    }

    fn manner(&self) -> Option<Manner> {
        None
    }

    fn add_needs(&self, needs: &mut Needs, _: &Playbook, _: &str) {
        needs.require(&["patch"], Subject::core("nodes"));
    }

    fn plan(&self, planning: &mut Planning<'_>) -> PlannedStep {
        let step = planning.choose(self.kind(), &self.nodes, true);
        planning.take_nodes(&step, Aftermath::Cordoned, None, &no_guard);
        step
    }

    fn inject<'a>(&'a self, names: &'a [String], stage: &'a Stage<'a>) -> Injection<'a> {
        Box::pin(async move {
            let nodes = stage.check_nodes(&stage.fresh_snapshot().await?, names, &no_guard)?;
            try_join_all(nodes.iter().map(|node| stage.ledger.cordon(node))).await?;
            stage.post_events(&nodes, "GameDayCordon", "cordoned the node");
            Ok(())
        })
    }

    fn disrupted_nodes(&self) -> Option<&Selection> {
        Some(&self.nodes)
    }
}
