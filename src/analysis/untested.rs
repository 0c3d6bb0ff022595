//! The steps that never ran, and the targets that no fault touched.

use super::log::{RunLog, TargetId};
use super::verdict::Grounds;
use crate::journal::StepInfo;
use crate::model::StepOutcome;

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
    Target(TargetId),
}

pub(super) fn of(log: &RunLog, grounds: &Grounds) -> Vec<Untested> {
    let mut untested = unrun(log);
    for target in log.targets.iter().map(|target| target.id) {
        let is_tested = grounds.faults().any(|fault| {
            fault.trials.iter().any(|trial| trial.target == target && (trial.missed || fault.has_tested(trial)))
        });
        if !is_tested {
            untested.push(Untested::Target(target));
        }
    }
    untested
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
