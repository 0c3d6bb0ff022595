//! Turns a journal into figures and a verdict. It makes no network call, reads no clock and writes no sentence.
//!
//! [`log`] folds the entries. Every other module is a query over that log: `live` for a run in progress, and
//! `conclusion`, with those that it calls, for the whole. `verdict` is a function of what `evidence` finds.
//! `compare` and `history` work on results.

pub mod alerts;
pub mod backends;
pub mod breakdown;
pub mod causes;
pub mod compare;
pub mod conclusion;
mod convergence;
mod cordons;
pub mod doubts;
pub mod evidence;
mod fault_on_target;
pub mod history;
mod hold;
pub mod impact;
pub mod limits;
pub mod live;
pub mod log;
pub mod objectives;
pub mod obstacles;
mod overruns;
pub mod places;
pub mod proof;
pub mod refuted;
pub mod replay;
pub mod result;
#[cfg(test)]
mod tests;
pub mod traffic;
mod understated;
pub mod untested;
mod verdict;
mod watched;
mod window;

use std::collections::BTreeSet;
use std::time::Duration;

use self::conclusion::Conclusion;
use self::log::{RunLog, TargetLog};
use self::traffic::Tally;
use crate::journal::{Entry, Header, Record};
use crate::model::{Change, Time};

/// One run's log, with the questions that a runner asks of it. Any of them can be asked after any entry.
pub struct Analysis {
    log: RunLog,
}

impl Analysis {
    pub fn new(header: Header) -> Self {
        Self { log: RunLog::new(header) }
    }

    pub fn add(&mut self, entry: &Entry) {
        self.log.add(entry);
    }

    pub fn note_damaged_line(&mut self) {
        self.log.damaged_lines += 1;
    }

    /// The log, for the queries in [`live`] and [`limits`].
    pub fn log(&self) -> &RunLog {
        &self.log
    }

    pub fn header(&self) -> &Header {
        &self.log.header
    }

    /// The changes that can be undone and have not been, with their ids, in the order they were made.
    pub fn outstanding(&self) -> impl DoubleEndedIterator<Item = (usize, &Change)> {
        let open = self.log.runner.changes.iter().filter(|(_, logged)| logged.is_outstanding());
        open.filter_map(|(&id, logged)| Some((id, logged.change.as_ref()?)))
    }

    pub fn steps_begun(&self) -> usize {
        self.log.runner.steps.len()
    }

    pub fn has_faults(&self) -> bool {
        !self.log.runner.faults.is_empty()
    }

    /// Whether a node has been seen to be not ready, or deleted.
    pub fn is_down(&self, node: &str) -> bool {
        self.log.cluster.nodes.get(node).is_some_and(|node| node.state.as_ref().is_none_or(|state| !state.ready))
    }

    /// Whether the nodes and every watched target's endpoints are in sight.
    pub fn is_watching(&self) -> bool {
        let mut watched = self.log.targets.iter().filter(|target| target.info.service.is_some());
        !self.log.cluster.nodes.is_empty()
            && watched.all(|target| target.endpoints.ready_now().is_some() && !target.endpoints.watch_is_lost())
    }

    /// Whether requests and endpoints have been undisturbed for `quiet`, all of it after `since`.
    /// `tolerated` is the availability that the baseline accepts as healthy.
    pub fn is_calm(&self, since: Time, quiet: Duration, tolerated: f64) -> bool {
        self.log.targets.iter().all(|target| live::is_calm(&self.log, target, since, quiet, tolerated))
    }

    /// The names of the targets that lack endpoints which they had, and which their workloads still ask for.
    pub fn short_targets(&self) -> Vec<&str> {
        let is_short = |target: &&TargetLog| {
            let (level, wanted) = (target.endpoints.levels.last(), target.wanted.unwrap_or_default());
            level.is_some_and(|level| level.ready < level.desired.map_or(wanted, |desired| desired.min(wanted)))
        };
        self.log.targets.iter().filter(is_short).map(|target| target.info.name.as_str()).collect()
    }

    /// The targets of which the step that is under way has taken pods, be it by preemption.
    pub fn targets_hit_in_step(&self) -> BTreeSet<usize> {
        let faults = self.log.runner.faults.iter().filter(|fault| fault.step + 1 == self.steps_begun());
        let all = faults.flat_map(|fault| fault.endpoints_before.iter().enumerate());
        all.filter(|(_, before)| before.as_ref().is_some_and(|it| !it.hit.is_empty()))
            .map(|(target, _)| target)
            .collect()
    }

    /// Drops what only a conclusion needs of the time before `at`. A watch draws its conclusion from the journal.
    pub fn forget_before(&mut self, at: Time) {
        self.log.forget_before(at);
    }

    /// Each target's requests up to `until`, once they have all ended. With probes, they are those of the node at
    /// which most failed, if any did.
    pub fn tallies(&self, until: Time) -> Option<Vec<(Tally, Option<String>)>> {
        let targets = &self.log.targets;
        let have_ended = targets.iter().all(|target| live::horizon(&self.log, target) >= until);
        let worst = |target: &TargetLog| {
            let places = target.places.iter().zip(&self.log.places);
            let each =
                places.map(|(it, place)| (it.tally(Time::ZERO, until), Some(place.probe_at(until).place.node.clone())));
            let failing = each.filter(|(tally, _)| tally.failed > 0).max_by_key(|(tally, _)| tally.failed);
            failing.unwrap_or_else(|| (target.traffic.tally(Time::ZERO, until), None))
        };
        have_ended.then(|| targets.iter().map(worst).collect())
    }

    /// The record with which a run ends, which holds its verdict.
    pub fn last_record(&self) -> Record {
        Record::End { verdict: conclusion::final_verdict(&self.log), entries: Some(self.log.entries) }
    }

    /// All that the journal shows, taking it to end here.
    pub fn conclusion(&self) -> Conclusion {
        conclusion::of(&self.log)
    }
}

/// The time from one moment to a later one, in seconds.
fn between(from: Time, to: Time) -> f64 {
    (to - from).as_secs_f64()
}
