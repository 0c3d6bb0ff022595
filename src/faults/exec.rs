//! `exec`: measures any command, such as a rollout or a node pool upgrade.

use std::time::Duration;

use super::{Fault, Injection, PlannedStep, Planning, Stage};
use crate::changes::StepCommand;
use crate::k8s::objects::Node;
use crate::k8s::permissions::Needs;
use crate::model::{Change, Manner, Parameter, StepKind};
use crate::playbook::{Exec, Playbook};
use crate::text;

impl Fault for Exec {
    fn kind(&self) -> StepKind {
        StepKind::Exec
    }

    fn manner(&self) -> Option<Manner> {
        Some(Manner::Rolling)
    }

    /// The command has credentials of its own.
    fn add_needs(&self, _: &mut Needs, _: &Playbook, _: &str) {}

    fn plan(&self, planning: &mut Planning<'_>) -> PlannedStep {
        PlannedStep::new(self.kind(), text::shell(&planning.playbook.redactor().scrub_command(&self.command)))
    }

    fn inject<'a>(&'a self, _: &'a [String], stage: &'a Stage<'a>) -> Injection<'a> {
        Box::pin(async move {
            let shown = stage.recorder.redactor.scrub_command(&self.command);
            let mut start = stage.fault_start(self.kind(), Manner::Rolling);
            start.options = text::shell(&shown);
            start.parameters.insert("command".to_owned(), Parameter::Command(shown));

            stage.begin_fault(start).await?;
            stage.recorder.announce_wait("the command", self.timeout);
            let command = StepCommand { words: self.command.clone(), timeout: self.timeout, interruptible: true };
            match self.command_change(None) {
                Some(change) => stage.ledger.run(change, command).await?,
                None => stage.ledger.run_without_undo(command).await?,
            }
            stage.fault_applied();
            Ok(())
        })
    }

    fn commands(&self) -> Vec<&[String]> {
        [&self.command].into_iter().chain(&self.undo).map(Vec::as_slice).collect()
    }

    fn time_to_undo(&self) -> Duration {
        if self.undo.is_some() { self.timeout } else { Duration::ZERO }
    }

    fn command_change(&self, node: Option<&Node>) -> Option<Change> {
        let (Some(undo), None) = (&self.undo, node) else { return None };
        Some(Change::Exec { undo: undo.clone(), timeout: self.timeout })
    }
}
