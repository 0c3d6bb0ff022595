//! Faults that take nodes away.

use std::collections::BTreeSet;
use std::future::pending;
use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::time::{sleep, timeout};

use super::drain::Drain;
use super::{Setback, undone};
use crate::drill::command;
use crate::drill::course::Drill;
use crate::drill::ledger::Attempt;
use crate::journal::{FaultStart, Prediction, Record};
use crate::k8s::client::{ApiError, SHORT_RETRY, marks, nodes, retry};
use crate::k8s::objects::{Node, Snapshot};
use crate::k8s::sim::forecast::{Fate, Forecast, forecast};
use crate::model::Change;
use crate::plan::{self, Plan, guards, placeholders};
use crate::playbook::{Action, Step};
use crate::text;

/// The bounds on waiting for the control plane to miss a node; by default it takes about a minute.
const MISSED: (Duration, Duration) = (Duration::from_secs(90), Duration::from_secs(300));
/// The pod garbage collector takes up to 80 s.
const COLLECTED: Duration = Duration::from_secs(120);

impl Drill {
    /// Applies the guards again: the cluster has moved on since the plan.
    pub(super) async fn vet(&self, step: &Step, names: &[String]) -> Result<(Snapshot, Vec<Node>), Setback> {
        let snapshot = self.fresh_snapshot().await?;
        let find = |name: &String| {
            snapshot.node(name).cloned().ok_or(Setback::Refused(format!("Node {name} has vanished since the plan")))
        };
        let nodes = names.iter().map(find).collect::<Result<Vec<_>, _>>()?;
        let (safety, own_node) = (&self.playbook.safety, self.facts.own_node.as_deref());
        let mut refusals = (nodes.iter().flat_map(|node| guards::on_node(step, node, safety, own_node)))
            .chain(guards::max_nodes(&snapshot, &names.iter().cloned().collect(), safety));
        match refusals.next() {
            Some(refusal) => Err(Setback::Refused(refusal.message)),
            None => Ok((snapshot, nodes.clone())),
        }
    }

    pub(super) async fn disrupt(&self, step: &Step, names: &[String], plan: &Plan) -> Result<(), Setback> {
        let (snapshot, nodes) = self.vet(step, names).await?;
        let Some(loss) = plan::loss(step) else { return Ok(()) };
        let forecast = forecast(&snapshot, names, loss, &plan::services(&plan.aims));
        if !forecast.refusals.is_empty() {
            return Err(Setback::Refused(forecast.refusals.join("; ")));
        }
        let start = fault_start(step, names, &forecast, &snapshot, plan);
        let announce = |reason, what| {
            nodes.iter().for_each(|node| self.ledger.announce(node.name(), &node.metadata.uid, reason, what))
        };
        match step {
            Step::Drain { timeout, options, .. } => {
                let drain = Drain::new(self, options, snapshot);
                self.begin_fault(start).await?;
                try_join_all(nodes.iter().map(|node| self.cordon(node))).await?;
                announce("GameDayDrain", "is draining the node; `gameday abort` stops it");
                self.announce_wait(&format!("the pods to leave {}", text::some_of(names, 3)), *timeout);
                self.halt.unless(drain.empty(names, *timeout)).await??;
                self.recorder.record(Record::FaultApplied);
                Ok(())
            }
            Step::Kill { action, hold, .. } => {
                drop(snapshot);
                names.iter().for_each(|name| self.observer.follow_heartbeat(name));
                let position = self.ledger.position();
                self.begin_fault(start).await?;
                announce("GameDayKill", "is taking the node down; `gameday abort` stops it");
                try_join_all(nodes.iter().map(|node| self.kill(node, action))).await?;
                self.recorder.record(Record::FaultApplied);
                let Some(hold) = hold else { return self.await_down(names).await };
                self.announce_wait("the end of the hold", *hold);
                self.halt.unless(sleep(*hold)).await?;
                undone(self.undo(|id, _| id >= position).await)
            }
            _ => {
                drop(snapshot);
                self.begin_fault(start).await?;
                announce("GameDayDelete", "is deleting the Node");
                try_join_all(nodes.iter().map(|node| self.delete(node))).await?;
                self.recorder.record(Record::FaultApplied);
                self.await_collection(names).await
            }
        }
    }

    pub(super) async fn cordon(&self, node: &Node) -> Result<(), Setback> {
        let (name, uid) = (node.name().to_owned(), node.metadata.uid.clone());
        if self.ledger.has_cordoned(&name) {
            return Ok(());
        }
        let change = Change::Cordon { node: name.clone(), uid: uid.clone() };
        let (cluster, halt, run) = (self.cluster.clone(), self.halt.clone(), self.ledger.run.clone());
        let by = self.recorder.ask(|analysis| analysis.header().setting.operator.clone());
        let action = async move {
            // An earlier try may have arrived, whatever the last one was told.
            match halt.unless(marks::cordon(&cluster, &name, &uid, &run, &by)).await {
                Ok(Ok(())) => Attempt::Made,
                Ok(Err(error)) => Attempt::Doubtful(error.to_string()),
                Err(_) => Attempt::Doubtful("the drill was stopping".into()),
            }
        };
        self.ledger.make(change, action).await
    }

    async fn kill(&self, node: &Node, action: &Action) -> Result<(), Setback> {
        let fill = |words: &[String]| placeholders::fill(words, node).map_err(Setback::Failed);
        let (words, undo) = (fill(&action.command)?, fill(action.undo.as_deref().unwrap_or_default())?);
        let (limit, recorder) = (action.timeout, self.recorder.clone());
        let change =
            Change::Kill { node: node.name().to_owned(), undo, timeout: limit, ready_timeout: action.ready_timeout };
        // Never cut short by a stop: the cloud would go on stopping the machine while the undo started it.
        let killing = async move { super::workloads::attempt(command::run(&words, limit, pending()).await, &recorder) };
        self.ledger.make(change, killing).await
    }

    async fn delete(&self, node: &Node) -> Result<(), Setback> {
        let (cluster, name, uid) = (self.cluster.clone(), node.name().to_owned(), node.metadata.uid.clone());
        let change = Change::DeleteNode { node: name.clone() };
        let deleting = async move {
            match retry(SHORT_RETRY, || nodes::delete(&cluster, &name, &uid)).await {
                Ok(()) => Attempt::Made,
                Err(error) if error.is_transient() => Attempt::Doubtful(error.to_string()),
                Err(error) => Attempt::Refused(error.to_string()),
            }
        };
        self.ledger.make(change, deleting).await
    }

    /// A command that exits 0 and leaves the node up must not pass for a death.
    async fn await_down(&self, names: &[String]) -> Result<(), Setback> {
        let limit = self.playbook.recovery.timeout.clamp(MISSED.0, MISSED.1);
        let nodes = text::some_of(names, 3);
        self.announce_wait(&format!("the control plane to miss {nodes}"), limit);
        let missed = self.until(limit, |analysis| names.iter().all(|name| analysis.is_down(name)).then_some(()));
        self.halt.unless(missed).await?.ok_or_else(|| {
            let limit = text::seconds(limit.as_secs_f64());
            Setback::Failed(format!(
                "{nodes} was still Ready {limit} after the command; check that it takes the node down"
            ))
        })
    }

    async fn await_collection(&self, names: &[String]) -> Result<(), Setback> {
        let limit = self.playbook.recovery.timeout.max(COLLECTED);
        self.announce_wait(&format!("Kubernetes to remove the pods of {}", text::some_of(names, 3)), limit);
        let mut left = BTreeSet::new();
        let collected = async {
            loop {
                let listed: Result<Vec<_>, ApiError> =
                    try_join_all(names.iter().map(|name| nodes::pods_on(&self.cluster, name))).await;
                if let Ok(pods) = listed {
                    left = pods.iter().flatten().filter(|pod| !pod.is_finished()).map(|pod| pod.key()).collect();
                    if left.is_empty() {
                        return;
                    }
                }
                sleep(Duration::from_secs(1)).await;
            }
        };
        self.halt.unless(timeout(limit, collected)).await?.map_err(|_| {
            let (pods, limit) = (text::some_of(&left, 5), text::seconds(limit.as_secs_f64()));
            Setback::Blocked(format!(
                "after {limit} these pods were still there: {pods}; look for a finalizer on the Node"
            ))
        })
    }
}

fn fault_start(step: &Step, nodes: &[String], forecast: &Forecast, snapshot: &Snapshot, plan: &Plan) -> FaultStart {
    let options = match step {
        Step::Drain { options, .. } => {
            let grace =
                options.grace_period.map(|grace| format!("grace_period {}", text::seconds(grace.as_secs_f64())));
            let selector = options.pod_selector.as_ref().map(|selector| format!("pod_selector {selector}"));
            text::some_of(grace.into_iter().chain(selector), 2)
        }
        Step::Kill { action, hold: Some(hold), .. } => {
            format!("{}, held for {}", text::shell(&action.command), text::seconds(hold.as_secs_f64()))
        }
        Step::Kill { action, .. } => text::shell(&action.command),
        _ => String::new(),
    };
    let is_drain = matches!(step, Step::Drain { .. });
    let staying: BTreeSet<_> =
        forecast.pods.iter().filter(|pod| is_drain && pod.fate == Fate::Stays).map(|pod| &pod.pod).collect();
    let on_nodes = snapshot.pods.iter().filter(|pod| nodes.contains(&pod.spec.node_name));
    let predictions = plan::watched(&plan.aims).zip(&forecast.services);
    FaultStart {
        step: 0,
        parameters: Default::default(),
        manner: None,
        victims: Vec::new(),
        kind: step.kind(),
        nodes: nodes.to_vec(),
        options,
        displaced: forecast.displaced,
        spared: on_nodes.filter(|pod| staying.contains(&pod.key())).map(|pod| pod.metadata.uid.clone()).collect(),
        wanted: Vec::new(),
        predictions: predictions
            .map(|((target, _), impact)| Prediction { target, expected: impact.expected, text: impact.text.clone() })
            .collect(),
    }
}
