//! `preempt`: a spot reclaim. It cordons nodes, and gives their pods a short time to stop whatever their budgets.

use super::common::drainer::Drainer;
use super::common::planning::Aftermath;
use super::{Fault, Injection, PlannedStep, Planning, Stage};
use crate::k8s::objects::Node;
use crate::k8s::permissions::{Needs, Subject};
use crate::k8s::sim::forecast::Loss;
use crate::model::{Guard, Manner, Parameter, Refusal, StepKind};
use crate::playbook::{Playbook, Preempt, Safety, Selection};
use crate::text;

impl Fault for Preempt {
    fn kind(&self) -> StepKind {
        StepKind::Preempt
    }

    fn manner(&self) -> Option<Manner> {
        Some(Manner::Graceful)
    }

    fn add_needs(&self, needs: &mut Needs, _: &Playbook, _: &str) {
        needs.require(&["patch"], Subject::core("nodes"));
        needs.require(&["watch", "delete"], Subject::core("pods"));
        needs.require(&["patch"], Subject::core("pods/status"));
        needs.require(&["list"], Subject::new("apps", "daemonsets"));
        needs.require(&["list"], Subject::new("policy", "poddisruptionbudgets"));
    }

    fn plan(&self, planning: &mut Planning<'_>) -> PlannedStep {
        let step = planning.choose(self.kind(), &self.nodes, self.parallel);
        planning.take_nodes(&step, Aftermath::Drained, Some(Loss::Drain(&self.options)), &guard);
        let note =
            format!("Its pods are deleted at once, whatever their budgets, with at most {} to stop.", self.grace());
        PlannedStep { notes: vec![note], ..step }
    }

    fn inject<'a>(&'a self, names: &'a [String], stage: &'a Stage<'a>) -> Injection<'a> {
        Box::pin(async move {
            let snapshot = stage.fresh_snapshot().await?;
            let nodes = stage.check_nodes(&snapshot, names, &guard)?;
            let mut start = stage.forecast_start(self.kind(), &snapshot, names, Loss::Drain(&self.options))?;
            start.options = format!("grace {}", self.grace());
            start.parameters.extend(self.options.grace_period.map(|it| ("grace".to_owned(), Parameter::Duration(it))));
            let drainer = Drainer::new(stage, &self.options, snapshot);

            stage.begin_fault(start).await?;
            drainer
                .clear(&nodes, self.timeout, ("GameDayPreempt", "is reclaiming the node; `gameday abort` stops it"))
                .await
        })
    }

    fn disrupted_nodes(&self) -> Option<&Selection> {
        Some(&self.nodes)
    }
}

impl Preempt {
    fn grace(&self) -> String {
        text::seconds(self.options.grace_period.unwrap_or_default().as_secs_f64())
    }
}

fn guard(_: &Node, safety: &Safety) -> Option<Refusal> {
    let message = "`preempt` ends pods whatever their budgets; set safety.allow_preempt if you mean it";
    (!safety.allow_preempt).then(|| Refusal::new(Guard::Preempt, message))
}
