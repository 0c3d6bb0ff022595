//! The gaps that are known to be shorter than what users would have had.

use super::evidence::NO_CHANCE;
use super::evidence::sampling::chance_of_missing;
use super::fault_on_target::FaultOnTarget;
use super::log::endpoints::{ROUTING_LAG, WATCH_LAG};
use super::log::first_from;
use super::result::Gap;
use super::window::edges;
use crate::journal::requests::Class;
use crate::model::{Manner, Time};

/// Whether a node's death makes a gap one of those.
pub fn is_gap(on: FaultOnTarget, gap: &Gap) -> bool {
    let (probe, (start, _)) = (&on.target.info.probe, edges(gap));
    if on.manner() != Manner::Abrupt {
        return false;
    }
    if !probe.sends_requests() {
        // The pods were dead for as long as it took Kubernetes to miss them.
        let withdrawn = on.target.endpoints.flips_in(start - WATCH_LAG, start + WATCH_LAG);
        return withdrawn.iter().any(|flip| !flip.ready && flip.at >= on.fault.at && on.hits(&flip.id));
    }
    is_pinned(on, gap) || is_ended_by_hold(on, gap)
}

/// Whether a gap was still open when a partition healed. A request can be answered after that, within its timeout.
fn is_ended_by_hold(on: FaultOnTarget, gap: &Gap) -> bool {
    let (start, end) = edges(gap);
    let reach = end + on.target.info.pace.gap_merge + on.target.timeout();
    let undone = on.log.healed_at(on.id).filter(|undone| *undone <= on.span_end());
    end >= on.fault.at
        && undone.is_some_and(|undone| start <= undone && (undone <= reach || may_be_a_lull(on, end, undone)))
}

/// Whether the successes between the last gap's end and the healing can be luck, as the pods were still routed to.
fn may_be_a_lull(on: FaultOnTarget, end: Time, undone: Time) -> bool {
    let traffic = &on.target.traffic;
    let mut nodes = on.fault.start.nodes.iter().filter_map(|name| on.log.cluster.nodes.get(name));
    let were_missed =
        nodes.all(|it| first_from(&it.not_ready, on.fault.at).is_some_and(|at| at + ROUTING_LAG < undone));
    let since = traffic.tally(end, (undone - on.target.timeout()).max(end));
    let share = 1.0 - traffic.tally(on.fault.at, undone).availability().unwrap_or(1.0);
    !were_missed && since.failed == 0 && chance_of_missing(share, since.ok) >= NO_CHANCE
}

/// Whether a gap's clients were still with the dead node when that was brought back.
pub fn is_pinned(on: FaultOnTarget, gap: &Gap) -> bool {
    let (probe, (start, end)) = (&on.target.info.probe, edges(gap));
    // With no keepalive, a client is freed only by the node's return, or by TCP after a quarter of an hour.
    let Some(undone) = on.undone_at().filter(|_| probe.can_be_pinned() && probe.keepalive().is_none()) else {
        return false;
    };
    let lately = (undone - ROUTING_LAG - on.target.info.pace.gap_merge).max(start).max(on.fault.at);
    let is_of_fault = start < undone && undone <= on.span_end();
    is_of_fault && on.target.traffic.tally(lately, undone.min(end)).errors.contains_key(&Class::Timeout)
}
