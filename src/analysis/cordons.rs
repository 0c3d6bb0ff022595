//! Makes a fault of a step that changes the cluster and takes no pod, such as a cordon, if requests fail after it.
//!
//! A harmless one stays no fault, so that it neither counts as a test nor moves the others' indexes.

use std::collections::BTreeSet;

use super::log::{FaultId, FaultLog, RunLog};
use super::window;
use crate::journal::FaultStart;
use crate::model::{Manner, Time};

/// Adds such a fault for each step whose failures would otherwise go unjudged, or be blamed on a fault long settled.
pub fn add_as_faults(log: &mut RunLog) {
    let with_fault: BTreeSet<_> = log.runner.faults.iter().map(|fault| fault.step).collect();
    let changing: BTreeSet<_> = log.runner.changes.values().filter_map(|logged| logged.step).collect();
    let mut steps = changing.difference(&with_fault).copied().peekable();
    while let Some(index) = steps.next() {
        let start_of = |step: usize| Time::from_seconds(log.runner.steps[step].start_s);
        let at = start_of(index);
        let place = log.runner.faults.partition_point(|fault| fault.step < index);
        let next_fault = log.runner.faults.get(place).map_or(Time::MAX, |fault| fault.at);
        let until = steps.peek().map_or(next_fault, |&next| start_of(next).min(next_fault));

        let is_in_a_window = place.checked_sub(1).is_some_and(|earlier| window::end(log, FaultId(earlier)) > at);
        let has_failures = log.targets.iter().any(|target| target.traffic.last_failure_in(at, until).is_some());
        if has_failures && !is_in_a_window {
            let fault = as_fault(log, index, at);
            log.runner.faults.insert(place, fault);
        }
    }
}

fn as_fault(log: &RunLog, index: usize, at: Time) -> FaultLog {
    let step = &log.runner.steps[index];
    let start = FaultStart { nodes: step.nodes.clone(), ..FaultStart::new(index, step.kind, Manner::Cordoned) };
    // Its window lasts until the failures are over, however long a load balancer takes to notice.
    let first_failure = log.targets.iter().filter_map(|target| target.traffic.first_failure_from(at)).min();
    FaultLog { applied: first_failure, ..FaultLog::new(at, step.round, index, start, vec![None; log.targets.len()]) }
}
