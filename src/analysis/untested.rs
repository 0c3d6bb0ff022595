//! The steps that never ran, and the targets of which the faults showed nothing.

use super::doubts::DoubtKind;
use super::fault_on_target::FaultOnTarget;
use super::log::{RunLog, TargetId, TargetLog};
use super::verdict::{FaultEvidence, Grounds, Trial};
use crate::journal::StepInfo;
use crate::model::{Mode, StepOutcome, Uncovered};

/// Something that a run was to put to the test, and did not.
#[derive(Debug, Clone)]
pub enum Untested {
    /// `index` is into the playbook's steps. If the step began, `step.nodes` are those whose turn never came.
    Step {
        index: usize,
        step: StepInfo,
    },
    /// The rounds from this one on.
    Rounds {
        from: u32,
    },
    Target(TargetId, Unproved),
}

/// Why nothing can be said of a target.
#[derive(Debug, Clone)]
pub enum Unproved {
    Untouched,
    /// The drain that was to test it was given up on, as its pods waited for this budget, if any.
    Blocked {
        nodes: Vec<String>,
        budget: Option<String>,
    },
    /// These are of a rehearsal alone. The second is that it ended first.
    Uncovered(Uncovered),
    Unreached,
    /// Of a rehearsal or a watch, whose tables are read row by row: a test of it is in doubt.
    InDoubt(DoubtKind),
}

pub(super) fn of(log: &RunLog, grounds: &Grounds) -> Vec<Untested> {
    let mut trials: Vec<Vec<_>> = log.targets.iter().map(|_| Vec::new()).collect();
    for fault in grounds.faults() {
        fault.trials.iter().for_each(|trial| trials[trial.target.0].push((fault, trial)));
    }
    let targets = log.targets.iter().zip(trials);
    let unproved =
        targets.filter_map(|(it, trials)| Some(Untested::Target(it.id, unproved(log, it, &trials, grounds)?)));
    unrun(log).into_iter().chain(unproved).collect()
}

fn unproved(
    log: &RunLog,
    target: &TargetLog,
    trials: &[(&FaultEvidence, &Trial)],
    grounds: &Grounds,
) -> Option<Unproved> {
    if trials.iter().any(|(_, trial)| trial.missed) {
        return None;
    }
    let mode = log.header.setting.mode;
    let on = |fault: &FaultEvidence| FaultOnTarget::new(log, fault.fault, target);
    // A rehearsal gives no credit for any other drain: it takes fewer pods, or those that the rehearsal put there.
    let counts =
        |fault: &FaultEvidence| mode != Mode::Rehearsal || on(fault).fault.start.worst_for.contains(&target.id.0);
    let blocked = trials.iter().filter(|(fault, _)| counts(fault)).find_map(|(fault, _)| blocked(on(fault)));
    let is_tested = trials.iter().any(|(fault, trial)| counts(fault) && fault.has_tested(trial));
    match mode {
        Mode::Rehearsal if blocked.is_some() => blocked,
        Mode::Rehearsal if !is_tested => Some(match log.runner.uncovered.get(&target.id.0) {
            _ if target.info.service.is_none() => Unproved::Untouched,
            Some(why) => Unproved::Uncovered(why.clone()),
            None if grounds.finished => Unproved::Uncovered(Uncovered::Unknown),
            None => Unproved::Unreached,
        }),
        _ if !is_tested => blocked.or(Some(Unproved::Untouched)),
        Mode::Rehearsal | Mode::Watch => {
            trials.iter().find_map(|(_, trial)| trial.open_doubt()).map(|doubt| Unproved::InDoubt(doubt.kind.clone()))
        }
        Mode::Drill => None,
    }
}

/// What held the target's pods, if the fault was given up on before they had all gone.
fn blocked(on: FaultOnTarget) -> Option<Unproved> {
    on.fault.blocked?;
    let held: Vec<_> =
        on.hit_pods().filter(|pod| pod.left().is_none_or(|left| Some(left) > on.fault.blocked)).collect();
    let wait = on.fault.waits.iter().find(|wait| held.iter().any(|pod| pod.state.uid == wait.uid));
    (!held.is_empty())
        .then(|| Unproved::Blocked { nodes: on.fault.start.nodes.clone(), budget: wait.map(|it| it.budget.clone()) })
}

/// What was left of the last round that began, and the rounds after it.
fn unrun(log: &RunLog) -> Vec<Untested> {
    let (runner, mut unrun) = (&log.runner, Vec::new());
    let begun = runner.steps.iter().filter(|step| step.round == runner.round).count();
    if let Some(last) = runner.steps.last().filter(|step| begun > 0 && step.outcome != StepOutcome::Done) {
        let turns = runner.faults.iter().filter(|fault| fault.step + 1 == runner.steps.len());
        let taken: Vec<_> = turns.flat_map(|fault| &fault.start.nodes).collect();
        let nodes: Vec<_> = last.nodes.iter().filter(|node| !taken.contains(node)).cloned().collect();
        if !nodes.is_empty() {
            let step = StepInfo { kind: last.kind, nodes, subject: last.subject.clone() };
            unrun.push(Untested::Step { index: begun - 1, step });
        }
    }
    for (index, planned) in log.header.steps.iter().enumerate().skip(begun) {
        // A later round chooses its nodes afresh.
        let nodes = if runner.round > 1 { Vec::new() } else { planned.nodes.clone() };
        unrun.push(Untested::Step { index, step: StepInfo { nodes, ..planned.clone() } });
    }
    if runner.round < log.header.setting.rounds {
        unrun.push(Untested::Rounds { from: runner.round + 1 });
    }
    unrun
}
