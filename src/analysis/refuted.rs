//! What a run shows to be untrue of the audit's forecasts. Those were made for the pods as they first stood, so only
//! the first fault can.

use super::impact::harm::Harm;
use super::log::{FaultId, RunLog};
use crate::model::{InterferenceKind, Manner, Nature};

/// The nodes of which a drain showed more than the audit could.
#[derive(Debug, Clone, Default)]
pub struct Refuted {
    /// Every pod left them, so no budget holds their drain up for good.
    pub emptied: Vec<String>,
    /// Every such pod's replacement found room elsewhere, too.
    pub rehoused: Vec<String>,
}

pub(super) fn of(log: &RunLog) -> Refuted {
    let Some(fault) = log.runner.faults.first() else { return Refuted::default() };
    let until = log.undone_at(FaultId(0)).unwrap_or(log.now).min(log.span_end(FaultId(0)));
    // A reclaim asks no budget.
    let is_whole_drain = fault.start.manner() == Manner::Graceful
        && !fault.start.parameters.contains_key("pod_selector")
        && fault.reclaimed.is_empty();
    let had_help = log.outside.between(fault.at, until).iter().any(|it| it.kind != InterferenceKind::Rollout);
    // A watch cannot tell that a drain took every pod.
    if !is_whole_drain || log.is_watch() || fault.applied.is_none() || had_help {
        return Refuted::default();
    }
    let is_rehoused = |object: &str, taken: usize| {
        let Some(Harm { workload, .. }) = Harm::named(log, object) else { return false };
        let new = workload.pods.values().filter(|pod| pod.created >= fault.at);
        let placed = new.filter(|pod| pod.scheduled.is_some_and(|at| at <= until) && pod.nominated.is_none());
        workload.profile.nature == Nature::Unmanaged || placed.count() >= taken
    };
    let all_rehoused =
        fault.start.workloads.as_ref().is_some_and(|all| all.iter().all(|it| is_rehoused(&it.object, it.taken)));
    let nodes = fault.start.nodes.clone();
    Refuted { rehoused: if all_rehoused { nodes.clone() } else { Vec::new() }, emptied: nodes }
}
