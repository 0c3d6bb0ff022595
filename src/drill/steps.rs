//! Runs one step, turn by turn, and records how it ended.

use super::rounds::Rounds;
use crate::faults::{Covering, Fault, PlannedStep, Stage, StepError};
use crate::journal::Record;
use crate::model::{StepOutcome, StopCause};
use crate::recorder::Stopped;
use crate::text;

/// Runs a step. One that does not end as `done` stops the drill, unless it has `on_trouble: continue`.
pub async fn run(
    rounds: &Rounds<'_>,
    stage: &Stage<'_>,
    fault: &dyn Fault,
    planned: &PlannedStep,
) -> Result<(), Stopped> {
    let Stage { recorder, switch, lock, .. } = stage;
    lock.check()?;
    let (step, kind) = (recorder.ask(|analysis| analysis.steps_begun()), planned.kind);
    let mut turns = Turns { rounds, stage, continues: fault.continues(), blocked: Vec::new() };
    let covering = fault.covering(stage);
    // Its faults say which nodes it came to choose.
    let nodes = if covering.is_some() { Vec::new() } else { planned.nodes.clone() };
    recorder.record(Record::StepBegan { step, kind, nodes, detail: planned.subject.clone() });
    let taken = match covering {
        Some(covering) => turns.take_covering(covering).await,
        None => turns.take_planned(fault, planned).await,
    };

    let end = |outcome, detail| recorder.record(Record::StepEnded { step, outcome, detail });
    let (outcome, cause, why) = match taken {
        Ok(()) if turns.blocked.is_empty() => {
            end(StepOutcome::Done, None);
            return Ok(());
        }
        Ok(()) => {
            end(StepOutcome::Blocked, Some(text::some_of(turns.blocked, 5)));
            return Ok(());
        }
        Err(StepError::Stopped) => {
            end(StepOutcome::Aborted, None);
            return Err(Stopped);
        }
        Err(StepError::Refused(why)) => {
            end(StepOutcome::Failed, Some(why.clone()));
            return Err(rounds.refuse(why));
        }
        Err(StepError::Blocked(why)) => (StepOutcome::Blocked, StopCause::Step, why),
        Err(StepError::Failed(why)) => (StepOutcome::Failed, StopCause::Step, why),
        Err(StepError::Unrecovered(what)) => {
            (StepOutcome::Failed, StopCause::NotRecovered, format!("waited in vain for {what}"))
        }
    };
    end(outcome, Some(why.clone()));
    let ending = if outcome == StepOutcome::Blocked { "stayed blocked" } else { "failed" };
    Err(switch.stop(cause, format!("step {} ({}) {ending}: {why}", step + 1, kind.name())))
}

/// One step's turns. Each is recovered from and handed back before the next, as in a node pool upgrade.
struct Turns<'a> {
    rounds: &'a Rounds<'a>,
    stage: &'a Stage<'a>,
    continues: bool,
    /// Why each turn stayed blocked that the step went on from.
    blocked: Vec<String>,
}

impl Turns<'_> {
    /// The last turn stays in force for the steps that follow.
    async fn take_planned(&mut self, fault: &dyn Fault, planned: &PlannedStep) -> Result<(), StepError> {
        let mut turns = planned.turns().into_iter().peekable();
        while let Some(nodes) = turns.next() {
            let position = self.stage.ledger.position();
            match fault.inject(nodes, self.stage).await {
                Ok(()) if turns.peek().is_none() => {}
                injected => self.finish(injected, position).await?,
            }
        }
        Ok(())
    }

    async fn take_covering(&mut self, mut covering: Covering<'_>) -> Result<(), StepError> {
        loop {
            let position = self.stage.ledger.position();
            match covering.take_turn(self.stage).await {
                Ok(false) => return Ok(()),
                injected => self.finish(injected.map(drop), position).await?,
            }
        }
    }

    /// Waits for the recovery from a turn, and hands back its changes, which begin at `position`.
    async fn finish(&mut self, injected: Result<(), StepError>, position: usize) -> Result<(), StepError> {
        let (recorder, limit) = (self.stage.recorder, self.stage.playbook.recovery.timeout);
        let mut had_trouble = false;
        match injected {
            Err(StepError::Blocked(why)) if self.continues => {
                recorder.record(Record::FaultBlocked { detail: why.clone() });
                self.blocked.push(why);
                had_trouble = true;
            }
            injected => injected?,
        }
        match self.rounds.require_recovery(recorder.clock.now(), limit).await {
            Err(StepError::Unrecovered(_)) if self.continues => had_trouble = true,
            recovered => recovered?,
        }
        if !self.rounds.hand_back(position, limit).await? {
            return Err(StepError::not_undone());
        }
        if had_trouble { self.rounds.require_whole(limit).await } else { Ok(()) }
    }
}
