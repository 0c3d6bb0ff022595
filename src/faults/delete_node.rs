//! `delete_node`: deletes Node objects, which cannot be undone.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::time::{sleep, timeout};

use super::common::planning::Aftermath;
use super::{Fault, Injection, PlannedStep, Planning, Stage, StepError};
use crate::k8s::client::nodes;
use crate::k8s::objects::{Node, Pod};
use crate::k8s::permissions::{Needs, Subject};
use crate::k8s::sim::forecast::Loss;
use crate::model::{Guard, Manner, Refusal, StepKind};
use crate::playbook::{DeleteNode, Playbook, Safety, Selection};
use crate::text;

/// The pod garbage collector takes up to 80 s.
const COLLECTION: Duration = Duration::from_secs(120);

impl Fault for DeleteNode {
    fn kind(&self) -> StepKind {
        StepKind::DeleteNode
    }

    fn manner(&self) -> Option<Manner> {
        Some(Manner::Collected)
    }

    fn add_needs(&self, needs: &mut Needs, _: &Playbook, _: &str) {
        needs.require(&["delete"], Subject::core("nodes"));
    }

    fn plan(&self, planning: &mut Planning<'_>) -> PlannedStep {
        let step = planning.choose(self.kind(), &self.nodes, self.parallel);
        planning.take_nodes(&step, Aftermath::Removed, Some(Loss::Delete), &guard);
        PlannedStep {
            notes: vec!["This cannot be undone, and under Karpenter it also terminates the machine.".into()],
            ..step
        }
    }

    fn inject<'a>(&'a self, names: &'a [String], stage: &'a Stage<'a>) -> Injection<'a> {
        Box::pin(async move {
            let snapshot = stage.fresh_snapshot().await?;
            let nodes = stage.check_nodes(&snapshot, names, &guard)?;
            let start = stage.forecast_start(self.kind(), &snapshot, names, Loss::Delete)?;
            drop(snapshot);

            stage.begin_fault(start).await?;
            stage.post_events(&nodes, "GameDayDelete", "is deleting the Node");
            try_join_all(nodes.iter().map(|node| stage.ledger.delete_node(node))).await?;
            stage.fault_applied();
            await_collection(names, stage).await
        })
    }

    fn disrupted_nodes(&self) -> Option<&Selection> {
        Some(&self.nodes)
    }
}

fn guard(node: &Node, safety: &Safety) -> Option<Refusal> {
    let message = format!("deleting Node {} cannot be undone; set safety.allow_delete if you mean it", node.name());
    (!safety.allow_delete).then(|| Refusal::new(Guard::Delete, message))
}

/// Waits until Kubernetes has removed the pods of the deleted nodes.
async fn await_collection(names: &[String], stage: &Stage<'_>) -> Result<(), StepError> {
    let limit = stage.playbook.recovery.timeout.max(COLLECTION);
    stage.recorder.announce_wait(&format!("Kubernetes to remove the pods of {}", text::some_of(names, 3)), limit);
    let on_nodes: Vec<_> = names.iter().map(|name| nodes::pods_on(name)).collect();
    let mut left = BTreeSet::new();
    let collected = async {
        loop {
            if let Ok(pods) = try_join_all(on_nodes.iter().map(|pods| pods.list::<Pod>(stage.cluster))).await {
                left = pods.iter().flatten().filter(|pod| !pod.is_finished()).map(Pod::key).collect();
                if left.is_empty() {
                    return;
                }
            }
            sleep(Duration::from_secs(1)).await;
        }
    };
    stage.switch.unless(timeout(limit, collected)).await?.map_err(|_| {
        let (pods, limit) = (text::some_of(&left, 5), text::seconds(limit.as_secs_f64()));
        StepError::Blocked(format!(
            "after {limit} these pods were still there: {pods}; look for a finalizer on the Node"
        ))
    })
}
