//! Gathers the evidence for the four conditions of a pass. Each file but `hops`, `listed`, `sampling` and `silence` has one of them.

mod bite;
mod hops;
mod judged;
mod listed;
mod others;
mod reach;
pub mod sampling;
mod silence;

pub use self::bite::Bite;
pub use self::others::coinciding;
pub use self::reach::{NO_CHANCE, Reach, confining};
use super::convergence::EndpointRecovery;
use super::doubts::{Damage, DoubtKind, DoubtSubject};
use super::fault_on_target::FaultOnTarget;
use super::log::{FaultId, RunLog};
use super::result::Unconverged;
use super::untested::{Unproved, Untested};
use super::verdict::{FaultEvidence, Proof, RoundEvidence, Test, Trial};
use super::watched;
use super::window::FaultWindow;
use crate::journal::requests::Blindness;
use crate::model::{DoubtId, Manner, Time};

/// What shows that a condition holds, or else what is wrong.
type Found<T> = Result<T, Vec<DoubtKind>>;

/// What was measured of one target in one fault's window.
#[derive(Clone, Copy)]
pub(super) struct Measured<'a> {
    pub on: FaultOnTarget<'a>,
    pub window: &'a FaultWindow<'a>,
    /// `None` if its endpoints are not watched.
    pub recovery: Option<&'a EndpointRecovery>,
    /// The convergence's `reason`.
    pub unconverged: Option<Unconverged>,
    pub missed: bool,
    /// Its requests would have missed an objective, but for failures that may all be on purpose.
    pub said_unready: bool,
    /// The workloads that its gaps are laid to.
    pub blamed: &'a [&'a str],
}

/// What one fault shows of one target.
pub(super) fn trial(measured: Measured) -> Trial {
    let Measured { on, missed, .. } = measured;
    let (about, accept) = (DoubtSubject::Window { target: on.target.id, fault: on.id }, &on.target.info.accept);
    let test = |did_without| Test {
        did_without: Proof::new(did_without, about, accept),
        reached: Proof::new(reach::of(measured), about, accept),
        undisturbed: Proof::new(others::undisturbed(measured), about, accept),
    };
    let test = match bite::touch(on) {
        Ok(()) => Some(test(bite::did_without(measured))),
        Err(_) if hops::is_tested_through_one(measured) => {
            let reached = Proof::new(reach::of(measured).map(|_| Reach::ThroughHop), about, accept);
            Some(Test { reached, ..test(Ok(())) })
        }
        // The playbook says that the target depends on whatever its faults hit.
        Err(untouched) if untouched.id().is_waived_by(accept) => Some(test(Err(vec![untouched]))),
        Err(_) => hops::at_fault(measured).map(|hop| test(Err(vec![DoubtKind::HopNotBack { object: hop.to_owned() }]))),
    };
    Trial { target: on.target.id, test, judged: Proof::new(judged::of(measured), about, accept), missed }
}

/// The evidence of one fault, given its trial of each target.
pub(super) fn fault(log: &RunLog, id: FaultId, trials: Vec<Trial>) -> FaultEvidence {
    let bit = Proof::new(bite::of(log, id), DoubtSubject::Fault(id), &accepted_by_any(log));
    FaultEvidence { fault: id, bit, trials }
}

/// Whether anything shows that a fault had its effect.
pub(super) fn has_bitten(log: &RunLog, id: FaultId) -> bool {
    bite::of(log, id).is_ok()
}

/// That the bystanders' objective, if there is one, could be judged.
pub(super) fn bystanders(log: &RunLog, doubts: Vec<DoubtKind>) -> Proof<()> {
    Proof::new(unless(doubts), DoubtSubject::Run, &accepted_by_any(log))
}

/// That `max_time_to_alert`, if it is set, could be judged.
pub(super) fn alerts(doubts: impl IntoIterator<Item = DoubtKind>) -> Proof<()> {
    Proof::new(unless(doubts), DoubtSubject::Run, &[])
}

/// The evidence of one round, given that of its faults.
pub(super) fn round(log: &RunLog, round: u32, faults: Vec<FaultEvidence>) -> RoundEvidence {
    let mut real = faults.iter().filter(|it| log.fault(it.fault).start.manner() != Manner::Cordoned).peekable();
    let touched = if real.peek().is_none() {
        Err(vec![if log.is_watch() { DoubtKind::NothingHappened } else { DoubtKind::NoFault }])
    } else if real.flat_map(|fault| &fault.trials).any(|trial| trial.test.is_some()) {
        Ok(())
    } else if log.targets.iter().all(|target| target.info.service.is_none()) {
        Err(vec![DoubtKind::NoPodDisplaced])
    } else {
        Err(vec![DoubtKind::NoEndpointAffected])
    };
    RoundEvidence { touched: Proof::new(touched, DoubtSubject::Round(round), &[]), faults }
}

/// That no wait ran out, for a recovery or for a drain, and that a watch was not blind between its faults.
pub(super) fn settled(log: &RunLog) -> Proof<()> {
    let mut doubts = Vec::from_iter((!log.runner.timeouts.is_empty()).then_some(DoubtKind::NotSettled));
    // Otherwise the stop says it.
    let blocked = log.runner.faults.iter().filter(|fault| fault.blocked.is_some() && log.runner.stopped.is_none());
    doubts.extend(blocked.map(|fault| DoubtKind::DrainBlocked { nodes: fault.start.nodes.clone() }));
    doubts.extend(log.is_watch().then(|| watched::gaps::unseen(log)).flatten());
    Proof::new(unless(doubts), DoubtSubject::Run, &accepted_by_any(log))
}

/// That a rehearsal left out no target that an upgrade could harm.
pub(super) fn covered(log: &RunLog, untested: &[Untested]) -> Vec<Proof<()>> {
    let proof = |untested: &Untested| {
        let Untested::Target(id, Unproved::Uncovered(why)) = untested else { return None };
        let info = &log.targets[id.0].info;
        let doubt =
            why.leaves_a_risk().then(|| DoubtKind::NotAtItsWorst { target: info.name.clone(), why: why.clone() });
        Some(Proof::new(unless(doubt), DoubtSubject::Run, &info.accept))
    };
    untested.iter().filter_map(proof).collect()
}

/// That the journal is whole, as far as it goes.
pub(super) fn whole(log: &RunLog) -> Proof<()> {
    let mut damage = Vec::new();
    if log.damaged_lines > 0 {
        damage.push(Damage::Unreadable { lines: log.damaged_lines });
    }
    let lines = log.runner.recorded_entries.unwrap_or_default().saturating_sub(log.entries + log.damaged_lines as u64);
    if lines > 0 {
        damage.push(Damage::Missing { lines });
    }
    // A journal with no count of its lines still numbers its requests.
    if log.runner.recorded.is_some() && log.runner.recorded_entries.is_none() && damage.is_empty() {
        let mut blind = log.targets.iter().flat_map(|target| target.traffic.blind(Time::ZERO, Time::MAX));
        damage.extend(blind.any(|stretch| stretch.cause == Blindness::Unfinished).then_some(Damage::MissingRequests));
    }
    Proof::new(unless(damage.into_iter().map(DoubtKind::DamagedJournal)), DoubtSubject::Run, &[])
}

/// A doubt that is about no one target is waived if any target accepts it.
fn accepted_by_any(log: &RunLog) -> Vec<DoubtId> {
    log.targets.iter().flat_map(|target| &target.info.accept).copied().collect()
}

/// For a condition that is shown by looking for each thing that would break it.
fn unless(doubts: impl IntoIterator<Item = DoubtKind>) -> Found<()> {
    let doubts: Vec<_> = doubts.into_iter().collect();
    if doubts.is_empty() { Ok(()) } else { Err(doubts) }
}
