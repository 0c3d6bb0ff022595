//! Why requests failed although endpoints were ready. These are inferences, which a report gives as findings.

use super::between;
use super::convergence::EndpointRecovery;
use super::fault_on_target::FaultOnTarget;
use super::log::endpoints::{ROUTING_LAG, WATCH_LAG};
use super::result::Gap;
use super::window::edges;
use crate::journal::requests::Class;
use crate::model::{Connections, Manner, Time};

/// A likely cause of a target's failures. Counts are of failed requests.
#[derive(Debug, Clone)]
pub enum Cause {
    /// A gap began while this pod was stopping.
    NoGracefulShutdown { pod: String, failed: u64 },
    /// Kept-alive connections stayed with their pods; `late` failed after the routing had changed.
    ConnectionsPinned { failed: u64, late: u64 },
    /// Requests went on failing after a dead node's endpoints were withdrawn, the last `for_s` later.
    FailuresAfterWithdrawal { late: u64, for_s: f64 },
}

/// The causes of those of a fault's gaps in which other endpoints were ready, and nobody else had a hand.
pub(super) fn of(on: FaultOnTarget, recovery: &EndpointRecovery, gaps: &[&Gap]) -> Vec<Cause> {
    let mut causes = Vec::new();
    if recovery.affected == 0 {
        return causes;
    }
    let had_endpoints = |gap: &&Gap| {
        let (from, to) = edges(gap);
        on.target.endpoints.fewest_ready(from, to + WATCH_LAG).is_some_and(|ready| ready > 0)
    };
    let gaps: Vec<_> = gaps.iter().copied().filter(had_endpoints).filter(|gap| gap.interference.is_empty()).collect();

    let dead_node = matches!(on.manner(), Manner::Abrupt | Manner::Collected);
    if !dead_node {
        causes.extend(gaps.iter().find_map(|gap| shutdown_in(on, gap)));
    }

    let traffic = &on.target.traffic;
    let failed_after = |from: Time| -> u64 {
        gaps.iter().map(|gap| edges(gap)).map(|(start, end)| traffic.tally(start.max(from), end).failed).sum()
    };
    let late = recovery.withdrawn.map_or(0, |withdrawn| failed_after(withdrawn + ROUTING_LAG));
    let timed_out = gaps.iter().any(|gap| gap.errors.contains_key(&Class::Timeout));
    if on.target.info.probe.connections == Connections::Reused && (late > 0 || (dead_node && timed_out)) {
        causes.push(Cause::ConnectionsPinned { failed: failed_after(on.fault.at), late });
    } else if late > 0
        && dead_node
        && let Some(withdrawn) = recovery.withdrawn
    {
        let last = traffic.last_failure_in(withdrawn, on.span_end()).unwrap_or(withdrawn);
        causes.push(Cause::FailuresAfterWithdrawal { late, for_s: between(withdrawn, last) });
    }
    causes
}

/// The shutdown of a pod that a gap began in.
fn shutdown_in(on: FaultOnTarget, gap: &Gap) -> Option<Cause> {
    let (start, _) = edges(gap);
    let stopping = on.target_pods().find(|pod| {
        pod.left().is_some_and(|left| left - WATCH_LAG <= start && start <= pod.ended.unwrap_or(left) + ROUTING_LAG)
    })?;
    Some(Cause::NoGracefulShutdown { pod: stopping.state.name.clone(), failed: gap.failed })
}
