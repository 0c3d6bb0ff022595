//! Tells which of a watch's faults each gap counts against, since several can be in force at once, or none.

use std::collections::BTreeMap;

use crate::analysis::causes::{Failure, Inquiry, Suspect};
use crate::analysis::doubts::DoubtKind;
use crate::analysis::fault_on_target::FaultOnTarget;
use crate::analysis::log::endpoints::WATCH_LAG;
use crate::analysis::log::{FaultId, FaultLog, RunLog, TargetLog};
use crate::analysis::places;
use crate::analysis::result::Gap;
use crate::analysis::window::edges;
use crate::model::{Manner, Time};

/// A shorter time without measurement, between faults, is no reason to doubt hours of it.
pub const LEAST_BLIND_S: f64 = 2.0;

/// What one gap is laid to.
#[derive(Default)]
pub struct Attribution {
    /// The faults that it counts against, its owner first. Empty for a gap with no fault.
    pub faults: Vec<FaultId>,
    pub suspects: Vec<Suspect>,
}

/// One for each of a target's gaps.
pub fn attribute(log: &RunLog, target: &TargetLog, gaps: &[Gap]) -> Vec<Attribution> {
    let mut inquiries = BTreeMap::new();
    let attribution = |gap: &Gap| {
        let (start, end) = (Time::from_seconds(gap.start_s), Time::from_seconds(gap.start_s + gap.duration_s));
        let overlapping = log.fault_ids().filter(|&id| log.fault(id).at <= end && start <= log.span_end(id));
        let mut all: Vec<_> = overlapping
            .map(|id| {
                let inquiry = inquiries.entry(id).or_insert_with(|| Inquiry::new(FaultOnTarget::new(log, id, target)));
                (id, inquiry.suspects(gap))
            })
            .collect();
        let began_first = |id: FaultId| log.fault(id).at <= start + WATCH_LAG;
        // Of those that had a part in it, the last to begin before it did is the one that tipped it.
        all.sort_by_key(|(id, suspects)| {
            let is_death = suspects.iter().any(|suspect| matches!(suspect.failure, Failure::DeadNode { .. }));
            std::cmp::Reverse((had_a_part(log.fault(*id), suspects), began_first(*id), is_death, *id))
        });
        let faults: Vec<_> = all.iter().filter(|(id, it)| had_a_part(log.fault(*id), it)).map(|(id, _)| *id).collect();
        if let Some((_, suspects)) = all.first().filter(|_| faults.first().is_some_and(|id| began_first(*id))) {
            return Attribution { faults, suspects: suspects.clone() };
        }
        // With no cause, all that is known is that it followed. A cordon alone is the least likely reason.
        all.retain(|(id, suspects)| {
            let fault = log.fault(*id);
            let could_harm = fault.start.displaced > 0 || fault.start.manner() != Manner::Rolling;
            began_first(*id) && could_harm && suspects.is_empty() && gap.interference.is_empty()
        });
        let latest = all.iter().map(|(id, _)| *id).max_by_key(|id| (log.fault(*id).start.displaced > 0, *id));
        Attribution { faults: Vec::from_iter(latest), suspects: Vec::new() }
    };
    gaps.iter().map(attribution).collect()
}

/// Whether a fault took pods of a workload that made a gap.
fn had_a_part(fault: &FaultLog, suspects: &[Suspect]) -> bool {
    let rolled = fault.sighting.as_ref().and_then(|sighting| sighting.rollout.as_ref()).map(|(workload, _)| workload);
    suspects.iter().filter(|suspect| suspect.by_fault).any(|suspect| {
        let by_preemption = match &suspect.failure {
            Failure::Preempted { by, .. } => Some(by),
            _ => None,
        };
        let is_taken =
            |object: &String| rolled == Some(object) || fault.loss_of_workload(object).is_some_and(|it| it.taken > 0);
        let is_its_withdrawal = matches!(suspect.failure, Failure::RoutedLate { .. });
        is_its_withdrawal || is_taken(&suspect.object) || by_preemption.is_some_and(is_taken)
    })
}

/// Whether the gaps that no fault accounts for miss a target's objectives, which are then held to the whole watch.
pub fn miss_objectives(target: &TargetLog, gaps: &[Gap]) -> bool {
    let objectives = target.info.objectives;
    let faultless = || gaps.iter().filter(|gap| gap.fault.is_none());
    let failed = faultless().map(|gap| gap.failed).sum::<u64>() as f64;
    let sent = target.traffic.tally(Time::ZERO, Time::MAX).sent() as f64;
    let is_too_long =
        objectives.max_gap.map(|limit| faultless().any(|gap| gap.duration_s > limit.as_secs_f64() + 1e-9));
    let at_places = target.places.iter().map(|traffic| {
        let failed = faultless().map(|gap| traffic.tally(edges(gap).0, edges(gap).1).failed).sum::<u64>();
        (traffic.tally(Time::ZERO, Time::MAX).sent() as f64, failed as f64)
    });
    let mut counts = at_places.chain([(sent, failed)]);
    let are_too_many =
        objectives.min_availability.map(|limit| counts.any(|(sent, failed)| sent - failed < limit * sent - 1e-9));
    match (is_too_long, are_too_many) {
        (None, None) => failed > 0.0,
        _ => is_too_long == Some(true) || are_too_many == Some(true),
    }
}

/// The doubt about the longest time in which a watch saw nothing of some target, since a gap needs no fault.
pub fn unseen(log: &RunLog) -> Option<DoubtKind> {
    let could_hide_a_miss = |target: &TargetLog| {
        let allowed_s = target.info.objectives.max_gap.unwrap_or_default().as_secs_f64().max(LEAST_BLIND_S);
        let stretches = target.places.iter().flat_map(|traffic| places::blind(traffic, Time::ZERO, Time::MAX));
        let stretches = stretches.chain(target.traffic.blind(Time::ZERO, Time::MAX));
        stretches.filter(|it| it.duration_s > allowed_s).max_by(|a, b| a.duration_s.total_cmp(&b.duration_s))
    };
    let longest =
        log.targets.iter().filter_map(could_hide_a_miss).max_by(|a, b| a.duration_s.total_cmp(&b.duration_s))?;
    Some(DoubtKind::CouldHideMiss { seconds: longest.duration_s, cause: longest.cause })
}
