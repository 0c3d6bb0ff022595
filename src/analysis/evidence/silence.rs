//! Whether a partition silenced its nodes' pods. Some network plugins route past the firewall that cuts the kubelet off,
//! and then the node is missed although its pods go on answering.

use std::time::Duration;

use super::bite::failures_rose_before;
use super::reach::NO_CHANCE;
use super::sampling::chance_of_missing;
use crate::analysis::doubts::DoubtKind;
use crate::analysis::fault_on_target::FaultOnTarget;
use crate::analysis::log::{FaultId, RunLog, first_from};
use crate::journal::Route;
use crate::model::{Entrance, Sampling, Time};

/// `None` if the pods were seen to be cut off, or the fault is no partition.
pub fn doubt(log: &RunLog, id: FaultId) -> Option<DoubtKind> {
    let fault = log.fault(id);
    if !fault.start.is_partition {
        return None;
    }
    let all = log.targets.iter().filter(|target| target.sends_requests());
    let targets: Vec<_> = all.map(|target| FaultOnTarget::new(log, id, target)).collect();
    if let Some(answering) = targets.iter().find(|on| still_answered(**on)) {
        return Some(DoubtKind::PodsStillAnswered { target: answering.target.info.name.clone() });
    }
    let has_pods = fault.start.displaced > 0 || targets.iter().any(|on| on.affected() > 0);
    let is_shown = fault.dropped_packets > 0 || targets.iter().any(|on| failures_rose_before(*on, listed_until(*on)));
    (has_pods && !is_shown).then_some(DoubtKind::SilenceUnseen)
}

/// Until when the nodes' pods were cut off and still sent requests. Later failures can come of their withdrawal alone.
fn listed_until(on: FaultOnTarget) -> Time {
    let nodes = on.fault.start.nodes.iter().filter_map(|name| on.log.cluster.nodes.get(name));
    let missed = nodes.filter_map(|node| first_from(&node.not_ready, on.fault.at));
    missed.chain(on.undone_at()).fold(on.span_end(), Time::min)
}

/// Whether requests that must have come to the nodes' pods all succeeded, with nothing on the way that could retry.
fn still_answered(on: FaultOnTarget) -> bool {
    let (info, Some(before), Some(applied)) = (&on.target.info, on.before(), on.fault.applied) else { return false };
    let is_direct = info.path.entrance == Entrance::Own
        && info.path.confinements.is_empty()
        && info.probe.route != Route::ApiProxy
        && info.probe.sampling == Some(Sampling::EachRequest);
    let (traffic, end) = (&on.target.traffic, listed_until(on));
    // A slow request can have been answered after the end. The timeout is no measure of that: it may span the whole time.
    let slowest = traffic.latency(applied, end).and_then(|ms| Duration::try_from_secs_f64(ms.max / 1000.0).ok());
    let tally = traffic.tally(applied, (end - slowest.unwrap_or(on.target.timeout())).max(applied));
    let share = before.hit.len() as f64 / before.ready.max(1) as f64;
    is_direct && tally.failed == 0 && chance_of_missing(share, tally.ok) < NO_CHANCE
}
