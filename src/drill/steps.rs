//! Runs one step, turn by turn, and records how it ended.

use super::rounds::Rounds;
use crate::faults::{Fault, PlannedStep, Stage, StepError};
use crate::journal::Record;
use crate::model::{StepOutcome, StopCause};
use crate::recorder::Stopped;

/// Runs a step. One that does not end as `done` stops the drill.
pub async fn run(
    rounds: &Rounds<'_>,
    stage: &Stage<'_>,
    fault: &dyn Fault,
    planned: &PlannedStep,
) -> Result<(), Stopped> {
    let Stage { recorder, switch, lock, .. } = stage;
    lock.check()?;
    let (step, kind) = (recorder.ask(|analysis| analysis.steps_begun()), planned.kind);
    recorder.record(Record::StepBegan { step, kind, nodes: planned.nodes.clone(), detail: planned.subject.clone() });

    let end = |outcome, detail| recorder.record(Record::StepEnded { step, outcome, detail });
    let (outcome, cause, why) = match take_turns(rounds, stage, fault, planned).await {
        Ok(()) => {
            end(StepOutcome::Done, None);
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

/// Injects each turn. Each is recovered from and handed back before the next, as in a node pool upgrade.
async fn take_turns(
    rounds: &Rounds<'_>,
    stage: &Stage<'_>,
    fault: &dyn Fault,
    planned: &PlannedStep,
) -> Result<(), StepError> {
    let limit = stage.playbook.recovery.timeout;
    let mut turns = planned.turns().into_iter().peekable();
    while let Some(nodes) = turns.next() {
        let position = stage.ledger.position();
        fault.inject(nodes, stage).await?;
        if turns.peek().is_some() {
            rounds.require_recovery(stage.recorder.clock.now(), limit).await?;
            if !rounds.hand_back(position, limit).await? {
                return Err(StepError::not_undone());
            }
        }
    }
    Ok(())
}
