//! The playbook's steps.

mod drain;
mod nodes;
mod workloads;

use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::time::sleep;

use super::course::Drill;
use super::halt::Halted;
use crate::drill::preflight::look;
use crate::journal::{FaultStart, Record};
use crate::k8s::client::ApiError;
use crate::k8s::objects::Snapshot;
use crate::model::{Change, StepOutcome, StopCause, Time};
use crate::plan::{self, Plan, PlannedStep};
use crate::playbook::Step;
use crate::text;

const WATCH_PATIENCE: Duration = Duration::from_secs(30);

/// Why a step did not end as `done`.
pub enum Setback {
    Halted,
    /// A guard no longer holds.
    Refused(String),
    Blocked(String),
    Failed(String),
    /// What was waited for in vain.
    Unrecovered(String),
}

impl From<Halted> for Setback {
    fn from(_: Halted) -> Self {
        Self::Halted
    }
}

impl From<ApiError> for Setback {
    fn from(error: ApiError) -> Self {
        Self::Failed(error.to_string())
    }
}

impl Drill {
    /// `acted` is kept at the last time that anything was done to the cluster.
    pub(super) async fn step(
        &self,
        step: &Step,
        planned: &PlannedStep,
        plan: &Plan,
        acted: &mut Time,
    ) -> Result<(), Halted> {
        self.lock.check()?;
        let (index, kind) = (self.recorder.ask(|analysis| analysis.steps_begun()), planned.kind);
        self.recorder.record(Record::StepBegan {
            step: index,
            kind,
            nodes: planned.nodes.clone(),
            detail: planned.subject.clone(),
        });
        let outcome = self.perform(step, planned, plan, *acted).await;
        if !matches!(step, Step::Wait(_) | Step::WaitRecovered { .. }) {
            *acted = self.recorder.clock.now();
        }

        let end = |outcome, detail: Option<&String>| {
            self.recorder.record(Record::StepEnded { step: index, outcome, detail: detail.cloned() });
        };
        let (outcome, cause, why) = match outcome {
            Ok(()) => {
                end(StepOutcome::Done, None);
                return Ok(());
            }
            Err(Setback::Halted) => {
                end(StepOutcome::Aborted, None);
                return Err(Halted);
            }
            Err(Setback::Refused(why)) => {
                end(StepOutcome::Failed, Some(&why));
                return Err(self.refuse(why));
            }
            Err(Setback::Blocked(why)) => (StepOutcome::Blocked, StopCause::Step, why),
            Err(Setback::Failed(why)) => (StepOutcome::Failed, StopCause::Step, why),
            Err(Setback::Unrecovered(what)) => {
                (StepOutcome::Failed, StopCause::NotRecovered, format!("waited in vain for {what}"))
            }
        };
        end(outcome, Some(&why));
        let ending = if outcome == StepOutcome::Blocked { "stayed blocked" } else { "failed" };
        Err(self.halt.stop(cause, format!("step {} ({}) {ending}: {why}", index + 1, kind.name())))
    }

    async fn perform(&self, step: &Step, planned: &PlannedStep, plan: &Plan, acted: Time) -> Result<(), Setback> {
        match step {
            Step::Wait(time) => {
                self.announce_wait(&text::seconds(time.as_secs_f64()), *time);
                Ok(self.halt.unless(sleep(*time)).await?)
            }
            Step::WaitRecovered { timeout } => self.recovered(acted, *timeout).await,
            Step::Cordon(_) => {
                let (_, nodes) = self.vet(step, &planned.nodes).await?;
                try_join_all(nodes.iter().map(|node| self.cordon(node))).await?;
                nodes.iter().for_each(|node| {
                    self.ledger.announce(node.name(), &node.metadata.uid, "GameDayCordon", "cordoned the node")
                });
                Ok(())
            }
            Step::Uncordon(_) => {
                let chosen =
                    |_, change: &Change| matches!(change, Change::Cordon { node, .. } if planned.nodes.contains(node));
                undone(self.undo(chosen).await)
            }
            Step::Scale { workload, replicas, allow_hpa } => self.scale(workload, *replicas, *allow_hpa, plan).await,
            Step::Exec(action) => self.exec(action).await,
            Step::Drain { .. } | Step::DeleteNode { .. } | Step::Kill { .. } => self.in_turn(step, planned, plan).await,
        }
    }

    /// Each turn is recovered from and handed back before the next, as in a node pool upgrade.
    async fn in_turn(&self, step: &Step, planned: &PlannedStep, plan: &Plan) -> Result<(), Setback> {
        let limit = self.playbook.recovery.timeout;
        let mut turns = plan::turns(planned).peekable();
        while let Some(nodes) = turns.next() {
            let position = self.ledger.position();
            self.disrupt(step, nodes, plan).await?;
            if turns.peek().is_some() {
                self.recovered(self.recorder.clock.now(), limit).await?;
                undone(self.hand_back(position, limit).await?)?;
            }
        }
        Ok(())
    }

    async fn recovered(&self, since: Time, limit: Duration) -> Result<(), Setback> {
        self.recovery(since, limit).await?.map_or(Ok(()), |what| Err(Setback::Unrecovered(what)))
    }

    async fn fresh_snapshot(&self) -> Result<Snapshot, Setback> {
        let snapshot = self.halt.unless(look(&self.cluster, &self.playbook)).await?;
        snapshot.map_err(|error| Setback::Refused(error.to_string()))
    }

    /// No fault begins unseen.
    async fn begin_fault(&self, start: FaultStart) -> Result<(), Setback> {
        let watching = self.until(WATCH_PATIENCE, |analysis| analysis.is_watching().then_some(()));
        if self.halt.unless(watching).await?.is_none() {
            return Err(Setback::Refused("the targets' EndpointSlices cannot be watched; check the API server".into()));
        }
        self.lock.check()?;
        self.recorder.record(Record::FaultBegan(start));
        Ok(())
    }
}

fn undone(ok: bool) -> Result<(), Setback> {
    ok.then_some(()).ok_or_else(|| Setback::Failed("a change could not be undone".into()))
}
