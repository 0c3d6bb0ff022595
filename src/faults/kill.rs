//! `kill`: takes nodes down with the user's command, and brings them back with another.

use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::time::sleep;

use super::common::placeholders;
use super::common::planning::Aftermath;
use super::{Fault, Injection, PlannedStep, Planning, Stage, StepError};
use crate::changes::StepCommand;
use crate::journal::FaultStart;
use crate::k8s::objects::Node;
use crate::k8s::permissions::{Needs, Subject};
use crate::k8s::sim::forecast::Loss;
use crate::model::{Change, Guard, Manner, Parameter, Refusal, StepKind};
use crate::playbook::{Kill, Playbook, Selection};
use crate::text;

/// The bounds on waiting for the control plane to miss a node; by default it takes about a minute.
const MISSED: (Duration, Duration) = (Duration::from_secs(90), Duration::from_secs(300));

impl Fault for Kill {
    fn kind(&self) -> StepKind {
        StepKind::Kill
    }

    fn manner(&self) -> Option<Manner> {
        Some(Manner::Abrupt)
    }

    fn add_needs(&self, needs: &mut Needs, _: &Playbook, _: &str) {
        let heartbeats = Subject::new("coordination.k8s.io", "leases").in_namespace("kube-node-lease");
        needs.require(&["get", "list", "watch"], heartbeats);
    }

    fn plan(&self, planning: &mut Planning<'_>) -> PlannedStep {
        let step = planning.choose(self.kind(), &self.nodes, self.parallel);
        let aftermath = if self.hold.is_some() { Aftermath::Back } else { Aftermath::Down };
        planning.take_nodes(&step, aftermath, Some(Loss::Kill), &|node, _| guard(self, node));
        step
    }

    fn inject<'a>(&'a self, names: &'a [String], stage: &'a Stage<'a>) -> Injection<'a> {
        Box::pin(async move {
            let snapshot = stage.fresh_snapshot().await?;
            let nodes = stage.check_nodes(&snapshot, names, &|node, _| guard(self, node))?;
            let start = stage.forecast_start(self.kind(), &snapshot, names, Loss::Kill)?;
            drop(snapshot);

            names.iter().for_each(|name| stage.supervision.follow_heartbeat(name));
            let position = stage.ledger.position();
            stage.begin_fault(with_options(start, self, stage)).await?;
            stage.post_events(&nodes, "GameDayKill", "is taking the node down; `gameday abort` stops it");
            try_join_all(nodes.iter().map(|node| take_down(self, node, stage))).await?;
            stage.fault_applied();

            let Some(hold) = self.hold else { return await_down(names, stage).await };
            stage.recorder.announce_wait("the end of the hold", hold);
            stage.switch.unless(sleep(hold)).await?;
            stage.undo(|id, _| id >= position).await
        })
    }

    fn disrupted_nodes(&self) -> Option<&Selection> {
        Some(&self.nodes)
    }

    fn commands(&self) -> Vec<&[String]> {
        vec![&self.command, &self.undo]
    }

    fn time_to_undo(&self) -> Duration {
        self.timeout + self.ready_timeout
    }

    fn command_change(&self, node: Option<&Node>) -> Option<Change> {
        change(self, node?).ok()
    }
}

fn guard(kill: &Kill, node: &Node) -> Option<Refusal> {
    if !node.is_ready() {
        let message = format!("{} is down already, so killing it would test nothing; choose another", node.name());
        return Some(Refusal::new(Guard::Selection, message));
    }
    let filled = placeholders::fill(&kill.commands().concat(), node);
    filled.err().map(|message| Refusal::new(Guard::Command, message))
}

fn with_options(mut start: FaultStart, kill: &Kill, stage: &Stage<'_>) -> FaultStart {
    let command = stage.recorder.redactor.scrub_command(&kill.command);
    start.options = text::shell(&command);
    start.parameters.insert("command".to_owned(), Parameter::Command(command));
    if let Some(hold) = kill.hold {
        start.options += &format!(", held for {}", text::seconds(hold.as_secs_f64()));
        start.parameters.insert("hold".to_owned(), Parameter::Duration(hold));
    }
    start
}

fn change(kill: &Kill, node: &Node) -> Result<Change, String> {
    let undo = placeholders::fill(&kill.undo, node)?;
    Ok(Change::Kill { node: node.name().to_owned(), undo, timeout: kill.timeout, ready_timeout: kill.ready_timeout })
}

async fn take_down(kill: &Kill, node: &Node, stage: &Stage<'_>) -> Result<(), StepError> {
    let words = placeholders::fill(&kill.command, node).map_err(StepError::Failed)?;
    // Never cut short by a stop: the cloud would go on stopping the machine while the undo started it.
    let command = StepCommand { words, timeout: kill.timeout, interruptible: false };
    Ok(stage.ledger.run(change(kill, node).map_err(StepError::Failed)?, command).await?)
}

/// Waits for the control plane to miss the nodes. A command that exits 0 and leaves one up must not pass for a death.
async fn await_down(names: &[String], stage: &Stage<'_>) -> Result<(), StepError> {
    let limit = stage.playbook.recovery.timeout.clamp(MISSED.0, MISSED.1);
    let nodes = text::some_of(names, 3);
    stage.recorder.announce_wait(&format!("the control plane to miss {nodes}"), limit);
    let missed = stage.recorder.until(limit, |analysis| names.iter().all(|name| analysis.is_down(name)).then_some(()));
    stage.switch.unless(missed).await?.ok_or_else(|| {
        let limit = text::seconds(limit.as_secs_f64());
        StepError::Failed(format!(
            "{nodes} was still Ready {limit} after the command; check that it takes the node down"
        ))
    })
}
