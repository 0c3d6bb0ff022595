//! The workloads, besides the targets, that a drill in progress waits for.

use std::time::Duration;

use super::harm::{self, Harm, Reason};
use super::{down_s, is_bystander};
use crate::analysis::log::RunLog;
use crate::model::{Manner, Nature};

/// The longest that a drained node stays out for a hop whose loss the requests do not show.
const HOP_PATIENCE: Duration = Duration::from_secs(60);

/// Those that an undo would help before they are judged: the targets' other hops, and bystanders under an objective.
pub fn before_undo(log: &RunLog) -> Vec<&str> {
    let awaited = harm::all(log).filter(|harm| is_coming(harm) && (is_restarting_hop(harm) || is_unjudged(harm)));
    awaited.map(|harm| harm.object()).collect()
}

/// Those of which the report could not yet say that they came back.
pub fn after_undo(log: &RunLog) -> Vec<&str> {
    harm::all(log).filter(|harm| is_coming(harm) && is_bystander(harm)).map(|harm| harm.object()).collect()
}

fn is_coming(harm: &Harm<'_>) -> bool {
    harm.is_by_fault() && harm.workload.profile.nature != Nature::PerNode && !harm.is_gone_for_good() && !harm.is_back()
}

fn is_restarting_hop(harm: &Harm<'_>) -> bool {
    let log = harm.log;
    let Some(fault) = log.runner.faults.last().filter(|fault| fault.start.manner() == Manner::Graceful) else {
        return false;
    };
    let mut hops = log.targets.iter().flat_map(|target| target.info.path.exercised_hops());
    harm.reason == Reason::Displaced
        && hops.any(|hop| hop.workload == harm.object())
        && !harm.is_stranded_at(log.now)
        && log.now < fault.applied.unwrap_or(fault.at) + HOP_PATIENCE
}

fn is_unjudged(harm: &Harm<'_>) -> bool {
    let Some(limit) = harm.log.header.max_bystander_down.filter(|_| is_bystander(harm)) else { return false };
    let outages = harm.outages();
    let Some(open) = outages.last().filter(|outage| outage.by_fault && outage.stretch.1 > harm.log.now) else {
        return false;
    };
    down_s(harm.log, outages.iter().filter(|it| it.by_fault && it.fault == open.fault)) <= limit.as_secs_f64()
}
