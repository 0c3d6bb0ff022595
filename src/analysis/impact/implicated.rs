//! The workloads that need a change, by the evidence of one run.

use super::harm::Reason;
use super::{ImpactRow, own_workloads};
use crate::analysis::causes::{Failure, are_rivals, may_be_on_purpose};
use crate::analysis::conclusion::Conclusion;
use crate::analysis::doubts::DoubtKind;
use crate::analysis::log::RunLog;
use crate::analysis::result::ImpactState;
use crate::analysis::untested::{Unproved, Untested};
use crate::model::{Expected, Manner, WorkloadProfile};

/// A workload, with all that speaks against it.
#[derive(Debug, Clone)]
pub struct Implicated {
    pub profile: WorkloadProfile,
    /// The gravest first.
    pub charges: Vec<Charge>,
}

/// One thing that speaks against a workload.
#[derive(Debug, Clone)]
pub enum Charge {
    /// It made a gap of this target.
    Caused { target: String, failure: Failure },
    /// Its pod stopped as a gap of this target began, and so did another hop's.
    StoppedWithOthers { target: String },
    /// It is a bystander, and had no ready pod.
    WentDown { reason: Reason, died_with_node: bool },
    /// Its budget stopped a drain.
    BlockedDrain,
    /// It has no readiness probe, so its endpoints could not show its harm.
    Unprobed,
    /// Its replacement had nowhere to run.
    Stranded,
    /// It is on a target's path, and would not stand the loss of this node, which the run never came to.
    Undrilled { node: String },
}

/// Those that made gaps come first, by the requests that failed, and then the others by their own harm.
pub fn of(log: &RunLog, conclusion: &Conclusion) -> Vec<Implicated> {
    let mut charges = causes(log, conclusion);
    charges.extend(conclusion.impact.iter().filter_map(|row| went_down(log, row)));
    charges.extend(blockers(log));
    charges.extend(stranded(log, conclusion));
    charges.extend(undrilled(log, conclusion));
    charges.extend(conclusion.impact.iter().filter_map(|row| match &row.unproved {
        Some(Unproved::InDoubt(DoubtKind::NoReadinessProbe { object })) => Some((object.clone(), Charge::Unprobed)),
        _ => None,
    }));

    let mut implicated: Vec<Implicated> = Vec::new();
    for (object, charge) in charges {
        let Some(workload) = log.workloads.by_object.get(&object) else { continue };
        match implicated.iter_mut().find(|known| known.profile.object == object) {
            Some(known) => known.charges.push(charge),
            None => implicated.push(Implicated { profile: workload.profile.clone(), charges: vec![charge] }),
        }
    }
    implicated
}

/// A workload that is only suspected for its timing is not changed on that ground.
fn causes(log: &RunLog, conclusion: &Conclusion) -> Vec<(String, Charge)> {
    let mut charges = Vec::new();
    for (target, drawn) in log.targets.iter().zip(&conclusion.targets) {
        for (gap, suspects) in drawn.traffic.gaps.iter().zip(&drawn.suspects) {
            for suspect in suspects.iter().filter(|it| it.by_fault && it.link.is_some() && !may_be_on_purpose(suspects))
            {
                let target = target.info.name.clone();
                let charge = if are_rivals(suspects) {
                    Charge::StoppedWithOthers { target }
                } else {
                    Charge::Caused { target, failure: suspect.failure.clone() }
                };
                charges.push((gap.failed, suspect.object.clone(), charge));
            }
        }
    }
    charges.sort_by_key(|(failed, ..)| std::cmp::Reverse(*failed));
    charges.into_iter().map(|(_, object, charge)| (object, charge)).collect()
}

fn went_down(log: &RunLog, row: &ImpactRow) -> Option<(String, Charge)> {
    let (reason, fault) = row.reason.clone().filter(|_| row.target.is_none() && row.state <= ImpactState::Down)?;
    let manner = log.fault(fault).start.manner();
    let is_its_own = matches!(reason, Reason::Preempted { .. }) || (reason == Reason::Displaced && manner.is_aimed());
    // More replicas do nothing for a Service that selects only one of them.
    (is_its_own && row.emptied_service.is_none())
        .then(|| (row.profile.object.clone(), Charge::WentDown { reason, died_with_node: manner == Manner::Abrupt }))
}

fn blockers(log: &RunLog) -> Vec<(String, Charge)> {
    let blocked: Vec<_> = log.runner.faults.iter().filter(|fault| fault.blocked.is_some()).collect();
    let held = log.workloads.by_object.iter().filter(|(_, workload)| {
        let mut waits = blocked.iter().flat_map(|fault| &fault.waits);
        waits.any(|wait| workload.pods.get(&wait.uid).is_some_and(|pod| pod.left().is_none()))
    });
    let has_tight_budget = |profile: &WorkloadProfile| {
        profile
            .setup
            .as_ref()
            .is_some_and(|setup| setup.budget.as_ref().is_some_and(|it| it.allows == 0 || setup.replicas < 2))
    };
    held.filter(|(_, it)| has_tight_budget(&it.profile))
        .map(|(object, _)| (object.clone(), Charge::BlockedDrain))
        .collect()
}

/// Only a spread rule strands a pod for a reason that lies in the workload itself.
fn stranded(log: &RunLog, conclusion: &Conclusion) -> Vec<(String, Charge)> {
    let is_rigid = |object: &&str| {
        let setup = log.workloads.by_object.get(*object).and_then(|workload| workload.profile.setup.as_ref());
        setup.is_some_and(|setup| !setup.rigid_spreads.is_empty())
    };
    let mut charges = Vec::new();
    for (target, drawn) in log.targets.iter().zip(&conclusion.targets) {
        let mut outcomes = drawn.convergence.iter().filter_map(|it| it.prediction.as_ref()?.happened);
        if outcomes.any(|happened| happened == Expected::Stranded) {
            charges
                .extend(own_workloads(target).into_iter().filter(is_rigid).map(|it| (it.to_owned(), Charge::Stranded)));
        }
    }
    charges
}

/// Without these, the fixes of a run that was cut short would only take the next one as far as its next node.
fn undrilled(log: &RunLog, conclusion: &Conclusion) -> Vec<(String, Charge)> {
    let steps = conclusion.untested.iter().filter_map(|untested| match untested {
        Untested::Step { step, .. } if !log.runner.faults.is_empty() => Some(step),
        Untested::Step { .. } | Untested::Rounds { .. } | Untested::Target(..) => None,
    });
    let unreached: Vec<_> = steps.flat_map(|step| &step.nodes).collect();
    let charge = |profile: &WorkloadProfile| {
        let placement = &profile.setup.as_ref()?.ready_by_node;
        let node = placement.keys().find(|node| unreached.contains(node))?.clone();
        (placement.len() == 1 || profile.lacks_probe).then(|| (profile.object.clone(), Charge::Undrilled { node }))
    };
    let hops = log.targets.iter().flat_map(|target| &target.info.path.hops);
    hops.filter_map(|hop| charge(&log.workloads.by_object.get(&hop.workload)?.profile)).collect()
}
