//! Failures that outlast the routing: on kept-alive connections, or behind a proxy that keeps to a dead node.

use crate::analysis::between;
use crate::analysis::convergence::EndpointRecovery;
use crate::analysis::fault_on_target::FaultOnTarget;
use crate::analysis::log::endpoints::{ROUTING_LAG, WATCH_LAG};
use crate::analysis::result::Gap;
use crate::analysis::window::edges;
use crate::journal::requests::Class;
use crate::model::{Connections, Manner, Time};

/// Why a target's requests failed although its endpoints were right. Counts are of failed requests.
#[derive(Debug, Clone)]
pub enum StaleRouting {
    /// Kept-alive connections stayed with their pods; `late` failed after the routing had changed.
    ConnectionsPinned { failed: u64, late: u64 },
    /// Requests went on failing after a dead node's endpoints were withdrawn, the last `for_s` later.
    FailuresAfterWithdrawal { late: u64, for_s: f64 },
}

/// Looks at those of these gaps in which other endpoints were ready, and nobody else had a hand.
pub fn of(on: FaultOnTarget, recovery: &EndpointRecovery, gaps: &[&Gap]) -> Option<StaleRouting> {
    let had_endpoints = |gap: &&Gap| {
        let (from, to) = edges(gap);
        on.target.endpoints.fewest_ready(from, to + WATCH_LAG).is_some_and(|ready| ready > 0)
    };
    let gaps: Vec<_> = gaps.iter().copied().filter(had_endpoints).filter(|gap| gap.interference.is_empty()).collect();
    let traffic = &on.target.traffic;
    let failed_after = |from: Time| -> u64 {
        gaps.iter().map(|gap| edges(gap)).map(|(start, end)| traffic.tally(start.max(from), end).failed).sum()
    };
    let late = recovery.withdrawn.map_or(0, |withdrawn| failed_after(withdrawn + ROUTING_LAG));
    let dead_node = matches!(on.manner(), Manner::Abrupt | Manner::Collected);
    let timed_out = gaps.iter().any(|gap| gap.errors.contains_key(&Class::Timeout));
    if recovery.affected == 0 {
        None
    } else if on.target.info.probe.connections == Connections::Reused && (late > 0 || (dead_node && timed_out)) {
        Some(StaleRouting::ConnectionsPinned { failed: failed_after(on.fault.at), late })
    } else {
        let withdrawn = recovery.withdrawn.filter(|_| late > 0 && dead_node)?;
        let last = traffic.last_failure_in(withdrawn, on.span_end()).unwrap_or(withdrawn);
        Some(StaleRouting::FailuresAfterWithdrawal { late, for_s: between(withdrawn, last) })
    }
}
