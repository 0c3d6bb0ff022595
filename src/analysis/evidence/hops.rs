//! Whether a fault that takes none of a target's own pods tests it all the same, by way of another hop.

use std::time::Duration;

use super::Measured;
use crate::analysis::hold;
use crate::analysis::impact::harm::{Harm, Reason};
use crate::model::{Hop, Link, Nature, Sampling};

/// Requests that all succeed while a hop is down for this long do not need that hop.
const TELLING_OUTAGE: Duration = Duration::from_secs(1);

/// Whether the fault took pods of a hop that the requests use, which then did without the fault's nodes.
pub fn is_tested_through_one(measured: Measured) -> bool {
    let Measured { on, blamed, .. } = measured;
    let path = &on.target.info.path;
    let is_blamed = |hop: &&Hop| hop.link != Link::Own && blamed.contains(&hop.workload.as_str());
    // Kept-alive connections stay with the pods of the first hop that they came to.
    let is_sampled =
        |hop: &&Hop| hop.link != Link::Entrance || on.target.info.probe.sampling == Some(Sampling::EachRequest);
    let harm = |hop: &Hop| Harm::named(on.log, &hop.workload).filter(|harm| did_without(measured, harm));
    let is_unneeded = |harm: &Harm<'_>| {
        harm.outages()
            .iter()
            .any(|outage| outage.fault == on.id && outage.stretch.1 - outage.stretch.0 >= TELLING_OUTAGE)
    };
    path.hops.iter().filter(is_blamed).any(|hop| harm(hop).is_some())
        || path.exercised_hops().filter(is_sampled).filter_map(harm).any(|harm| !is_unneeded(&harm))
}

/// A hop that the fault took pods of, and that a gap of the target is laid to.
pub fn at_fault<'a>(Measured { on, blamed, .. }: Measured<'a>) -> Option<&'a str> {
    let is_taken = |workload: &str| on.fault.loss_of_workload(workload).is_some_and(|loss| loss.taken > 0);
    let mut hops = on.target.info.path.hops.iter().map(|hop| hop.workload.as_str());
    hops.find(|workload| blamed.contains(workload) && is_taken(workload))
}

fn did_without(Measured { on, .. }: Measured, harm: &Harm<'_>) -> bool {
    let (workload, began) = (harm.workload, on.fault.at);
    let until = on.undone_at().map_or(on.span_end(), |undone| undone.min(on.span_end()));
    let mut new = workload.pods.values().filter(|pod| pod.created >= began && pod.ready.is_some_and(|at| at <= until));
    let was_not_due =
        hold::ended_first(on.log, on.id, workload.pods.values(), workload.profile.nature == Nature::Named);
    harm.withdrawals.iter().any(|withdrawal| withdrawal.fault == on.id && withdrawal.reason == Reason::Displaced)
        && (workload.ready_at(until) >= workload.ready_at(began) || was_not_due)
        && !new.any(|pod| pod.state.node.as_ref().is_some_and(|node| on.fault.start.nodes.contains(node)))
        && !on.outside_until(until).any(|change| change.is_about(harm.object()))
        && on.log.workloads.were_in_sight(began, until)
}
