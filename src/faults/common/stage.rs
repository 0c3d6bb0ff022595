//! What a fault is given to work with while it runs.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::BoxFuture;

use super::node_guards::{self, NodeGuard};
use super::planning::Circumstances;
use crate::changes::lock::LeaseLock;
use crate::changes::{ChangeError, Ledger};
use crate::isolator::Attacher;
use crate::journal::{FaultStart, Prediction, Record};
use crate::k8s::client::snapshot::{self, SnapshotScope};
use crate::k8s::client::{ApiError, Cluster};
use crate::k8s::objects::{Node, Snapshot};
use crate::k8s::sim::forecast::{Fate, Forecast, Loss, forecast};
use crate::k8s::sim::index::Index;
use crate::k8s::sim::target_service::{TargetService, watched, watched_services};
use crate::model::{Change, Manner, Refusal, StepKind, WorkloadLoss};
use crate::playbook::Playbook;
use crate::recorder::{Recorder, StopSwitch, Stopped};

const WATCH_PATIENCE: Duration = Duration::from_secs(30);

/// Why a step did not end as `done`.
pub enum StepError {
    Stopped,
    /// A guard no longer holds.
    Refused(String),
    Blocked(String),
    Failed(String),
    /// What was waited for in vain.
    Unrecovered(String),
}

impl From<Stopped> for StepError {
    fn from(_: Stopped) -> Self {
        Self::Stopped
    }
}

impl From<ApiError> for StepError {
    fn from(error: ApiError) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<Refusal> for StepError {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal.message)
    }
}

impl From<ChangeError> for StepError {
    fn from(error: ChangeError) -> Self {
        match error {
            ChangeError::Stopped => Self::Stopped,
            ChangeError::Failed(why) => Self::Failed(why),
        }
    }
}

/// What the drill does on a fault's behalf.
pub trait Supervision: Sync {
    /// Records a node's heartbeats from now on.
    fn follow_heartbeat(&self, node: &str);

    /// Follows the workloads that a fault is about to take pods of.
    fn follow_displaced(&self, snapshot: &Snapshot, losses: &[WorkloadLoss]);

    /// Records how the pods stand that a fault is aimed at.
    fn record_taken<'a>(&'a self, start: &'a FaultStart) -> BoxFuture<'a, ()>;

    /// Waits until the targets have recovered, and been quiet since anything was last done to the cluster.
    fn await_recovery(&self, limit: Duration) -> BoxFuture<'_, Result<(), StepError>>;
}

/// The running drill, as a fault sees it.
pub struct Stage<'a> {
    pub playbook: &'a Playbook,
    pub cluster: &'a Cluster,
    pub circumstances: &'a Circumstances,
    /// One for each target; `None` if it has no Service.
    pub services: &'a [Option<TargetService>],
    /// How many nodes the cluster had when the run began.
    pub node_count: usize,
    pub ledger: &'a Ledger,
    pub lock: &'a LeaseLock,
    pub recorder: &'a Recorder,
    pub switch: &'a StopSwitch,
    pub supervision: &'a dyn Supervision,
    pub attacher: &'a dyn Attacher,
}

impl Stage<'_> {
    /// Reads the cluster again, since it has moved on since the plan.
    pub async fn fresh_snapshot(&self) -> Result<Snapshot, StepError> {
        let services = self.playbook.service_keys(&self.circumstances.namespace);
        // Boxed, since its state is large, and would be copied at each level of the calls above.
        let reading = Box::pin(snapshot::read(self.cluster, SnapshotScope::Around(&services)));
        let snapshot = self.switch.unless(reading).await?;
        snapshot.map_err(|error| StepError::Refused(error.to_string()))
    }

    /// Applies the guards to these nodes again, and returns the nodes as they are now.
    pub fn check_nodes(
        &self,
        snapshot: &Snapshot,
        names: &[String],
        guard: NodeGuard<'_>,
    ) -> Result<Vec<Node>, StepError> {
        let (safety, own_node) = (&self.playbook.safety, self.circumstances.own_node.as_deref());
        let mut nodes = Vec::new();
        let mut refusals = Vec::new();
        for name in names {
            let vanished = || StepError::Refused(format!("Node {name} has vanished since the plan"));
            let node = snapshot.node(name).ok_or_else(vanished)?;
            refusals.extend(node_guards::on_node(node, safety, own_node, guard));
            nodes.push(node.clone());
        }
        let ours = names.iter().cloned().collect();
        refusals.extend(node_guards::max_nodes(snapshot, &ours, &self.removed_nodes(snapshot), safety));
        refusals.into_iter().next().map_or(Ok(nodes), |refusal| Err(refusal.into()))
    }

    /// The nodes that this run has deleted, or killed with no other taking their place, and that are still missing.
    pub fn removed_nodes(&self, snapshot: &Snapshot) -> BTreeSet<String> {
        let has_shrunk = snapshot.nodes.len() < self.node_count;
        let taken = self.ledger.history().into_iter().filter_map(|change| match change {
            Change::DeleteNode { node } => Some(node),
            Change::Kill { node, .. } | Change::Isolate { node, .. } | Change::Cordon { node, .. } => {
                has_shrunk.then_some(node)
            }
            Change::Scale { .. } | Change::Exec { .. } | Change::Fix { .. } | Change::LeaseNote { .. } => None,
        });
        // A finalizer can hold a deleted Node, Ready and uncordoned, for a long time.
        taken.filter(|name| snapshot.node(name).is_none_or(|node| node.metadata.deletion_timestamp.is_some())).collect()
    }

    /// The record of a fault that takes pods away, with the forecast as of now. It refuses what the plan would.
    pub fn forecast_start(
        &self,
        kind: StepKind,
        snapshot: &Snapshot,
        nodes: &[String],
        loss: Loss<'_>,
    ) -> Result<FaultStart, StepError> {
        self.start_with(kind, snapshot, nodes, loss, &self.forecast(snapshot, nodes, loss))
    }

    pub fn forecast(&self, snapshot: &Snapshot, nodes: &[String], loss: Loss<'_>) -> Forecast {
        forecast(&Index::new(snapshot), nodes, loss, &watched_services(self.services))
    }

    /// As `forecast_start`, with a forecast that has been made already.
    pub fn start_with(
        &self,
        kind: StepKind,
        snapshot: &Snapshot,
        nodes: &[String],
        loss: Loss<'_>,
        forecast: &Forecast,
    ) -> Result<FaultStart, StepError> {
        if !forecast.refusals.is_empty() {
            return Err(StepError::Refused(forecast.refusals.join("; ")));
        }
        self.supervision.follow_displaced(snapshot, &forecast.workloads);
        let staying: BTreeSet<_> =
            forecast.pods.iter().filter(|pod| pod.fate == Fate::Stays).map(|pod| &pod.pod).collect();
        let on_nodes = snapshot.pods.iter().filter(|pod| nodes.contains(&pod.spec.node_name));
        let predictions = watched(self.services).zip(&forecast.services);
        let predictions = predictions.filter(|(_, impact)| impact.removed > 0 || !self.recorder.header.setting.sparse);
        Ok(FaultStart {
            nodes: nodes.to_vec(),
            displaced: forecast.displaced,
            services: forecast.losses.clone(),
            workloads: Some(forecast.workloads.clone()),
            spared: on_nodes.filter(|pod| staying.contains(&pod.key())).map(|pod| pod.metadata.uid.clone()).collect(),
            predictions: predictions
                .map(|((target, _), impact)| Prediction {
                    target,
                    expected: impact.expected,
                    text: impact.text.clone(),
                })
                .collect(),
            ..self.fault_start(kind, loss.manner())
        })
    }

    /// The record of a fault in the step that is under way, with nothing yet said of what it hits.
    pub fn fault_start(&self, kind: StepKind, manner: Manner) -> FaultStart {
        FaultStart::new(self.recorder.ask(|analysis| analysis.steps_begun()).saturating_sub(1), kind, manner)
    }

    /// Records that a fault begins, once the targets' endpoints are in sight.
    pub async fn begin_fault(&self, start: FaultStart) -> Result<(), StepError> {
        let watching = self.recorder.until(WATCH_PATIENCE, |analysis| analysis.is_watching().then_some(()));
        if self.switch.unless(watching).await?.is_none() {
            return Err(StepError::Refused(
                "the targets' EndpointSlices cannot be watched; check the API server".into(),
            ));
        }
        self.switch.unless(self.supervision.record_taken(&start)).await?;
        self.lock.check()?;
        self.recorder.record(Record::FaultBegan(start));
        Ok(())
    }

    /// Records that the fault's action is over.
    pub fn fault_applied(&self) {
        self.recorder.record(Record::FaultApplied);
    }

    /// Leaves an Event on each node.
    pub fn post_events(&self, nodes: &[Node], reason: &'static str, what: &str) {
        for node in nodes {
            self.ledger.events.post(node.name(), &node.metadata.uid, reason, what);
        }
    }

    /// Undoes the chosen changes, and fails if any stays.
    pub async fn undo(&self, chosen: impl Fn(usize, &Change) -> bool) -> Result<(), StepError> {
        if self.ledger.undo(chosen).await { Ok(()) } else { Err(StepError::not_undone()) }
    }
}

impl StepError {
    pub fn not_undone() -> Self {
        Self::Failed("a change could not be undone".to_owned())
    }
}
