//! What one target's requests saw: counts, gaps, blind stretches and latency.
//!
//! A range of time holds the slots that were due in it, `from` included and `to` not.

mod gaps;
mod ledger;
mod served;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use self::gaps::Gaps;
use self::ledger::Ledger;
use self::served::Successes;
use super::result::{Blind, Bucket, Gap, Latency, Series, TargetResult};
use crate::journal::Pace;
use crate::journal::requests::{Batch, MOST_SLOTS, Outcome, PackedHistogram, SLICE, SlotRun};
use crate::model::Time;

const MOST_BUCKETS: u64 = 600;
const MOST_BLIND_LISTED: usize = 20;
const SECOND: u64 = 1_000_000;

#[derive(Debug, Clone)]
pub struct Traffic {
    pace: Pace,
    ledger: Ledger,
    /// The gaps among the ledger's settled slots.
    gaps: Gaps,
    successes: Successes,
    lateness: PackedHistogram,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Tally {
    pub ok: u64,
    pub failed: u64,
    pub unmeasured: u64,
    pub errors: BTreeMap<String, u64>,
}

impl Tally {
    pub fn sent(&self) -> u64 {
        self.ok + self.failed
    }

    pub fn availability(&self) -> Option<f64> {
        (self.sent() > 0).then(|| self.ok as f64 / self.sent() as f64)
    }
}

impl Traffic {
    pub fn new(mut pace: Pace) -> Self {
        // Only a corrupt header has such a rate.
        if !(1e-6..=1e9).contains(&pace.rate) {
            pace.rate = 1.0;
        }
        let (ledger, gaps, successes, lateness) = Default::default();
        Self { pace, ledger, gaps, successes, lateness }
    }

    /// Takes batches in any order. A slot keeps the first outcome that it is given.
    pub fn add(&mut self, batch: &Batch) {
        self.ledger.add(batch.issued, batch.runs());
        batch.served.iter().for_each(|served| self.successes.add(served));
        self.lateness.merge(&batch.lateness);
        self.follow_gaps();
    }

    /// Leaves unmeasured what was sent while the control URL was down. Call it again after new
    /// batches of either. `timeout` is this target's.
    pub fn mask_outages_of(&mut self, control: &Self, timeout: Duration) {
        for failing in control.all_gaps().slots() {
            // The network went down at some time after the last control request that worked, and
            // came back at some time before the next.
            let Range { start, end } = control.ledger.with_blind_edges(failing);
            let (from, to) = (control.pace.due(start.saturating_sub(1)), control.pace.due(end));
            // Requests that were in flight by then lost their answers too.
            let cut_off = |run: &SlotRun| matches!(run.outcome, Outcome::Failed(class) if !class.is_an_answer());
            let first = self.ledger.runs(self.slots(from - timeout, from)).find(cut_off);
            self.mask(first.map_or(from, |run| self.pace.due(run.start)), to);
        }
    }

    /// The control URL was down: slots due in this stretch are unmeasured, whenever they arrive.
    pub fn mask(&mut self, from: Time, to: Time) {
        let slots = self.slots(from, to);
        if self.ledger.mask(slots.clone()) {
            self.gaps.rewind(slots.start);
            self.follow_gaps();
        }
    }

    /// No more batches will come: slots that never got an outcome are unmeasured.
    pub fn finish(&mut self) {
        self.ledger.finish();
        self.follow_gaps();
    }

    /// Every slot due before this has its outcome.
    pub fn horizon(&self) -> Time {
        self.pace.due(self.ledger.settled())
    }

    /// Slots that are still in flight are not counted.
    pub fn tally(&self, from: Time, to: Time) -> Tally {
        let mut tally = Tally::default();
        let mut errors = BTreeMap::new();
        for run in self.ledger.runs(self.slots(from, to)) {
            match run.outcome {
                Outcome::Ok => tally.ok += run.count(),
                Outcome::Unmeasured(_) => tally.unmeasured += run.count(),
                Outcome::Failed(class) => *errors.entry(class).or_default() += run.count(),
            }
        }
        Tally { failed: errors.values().sum(), errors: gaps::named(&errors), ..tally }
    }

    /// The gaps so far. Each holds only what was seen to fail.
    pub fn gaps(&self) -> Vec<Gap> {
        self.all_gaps().list(&self.pace)
    }

    /// With those beyond a slot that is still in flight.
    fn all_gaps(&self) -> Gaps {
        let mut gaps = self.gaps.clone();
        gaps.follow(&self.pace, self.ledger.runs(self.ledger.settled()..MOST_SLOTS));
        gaps
    }

    /// When the last failed request was sent.
    pub fn last_failure(&self) -> Option<Time> {
        self.last_failure_in(Time::ZERO, Time::MAX)
    }

    pub fn last_failure_in(&self, from: Time, to: Time) -> Option<Time> {
        let run = self.ledger.runs(self.slots(from, to)).rfind(|run| matches!(run.outcome, Outcome::Failed(_)))?;
        Some(gaps::last_sent(&self.pace, &run).min(to - Duration::from_micros(1)))
    }

    /// Every unmeasured stretch in the range, in order. Where the cause changes, a new one starts.
    pub fn blind(&self, from: Time, to: Time) -> Vec<Blind> {
        let mut stretches = Vec::new();
        for run in self.ledger.runs(self.slots(from, to)) {
            if matches!(run.outcome, Outcome::Unmeasured(_)) {
                SlotRun::append(&mut stretches, run);
            }
        }
        let describe = |run: SlotRun| {
            let Outcome::Unmeasured(why) = run.outcome else { return None };
            let (start, end) = (self.pace.due(run.start), self.pace.due(run.end).min(to));
            Some(Blind { start_s: start.seconds(), duration_s: (end - start).as_secs_f64(), cause: why.cause().into() })
        };
        stretches.into_iter().filter_map(describe).collect()
    }

    /// Of successes. The range is rounded outward, by less than a second.
    pub fn latency(&self, from: Time, to: Time) -> Option<Latency> {
        // While the control URL is down, slow answers are this machine's own.
        self.successes.latency(from, to, |from, to| !self.ledger.is_masked(self.slots(from, to)))
    }

    /// Successes by backend. The range is rounded inward, by less than a second.
    pub fn backends(&self, from: Time, to: Time) -> BTreeMap<String, u64> {
        self.successes.backends(from, to)
    }

    pub fn result(&self, name: &str) -> TargetResult {
        let tally = self.tally(Time::ZERO, Time::MAX);
        let mut blind = self.blind(Time::ZERO, Time::MAX);
        blind.sort_by(|a, b| b.duration_s.total_cmp(&a.duration_s));
        blind.truncate(MOST_BLIND_LISTED);
        blind.sort_by(|a, b| a.start_s.total_cmp(&b.start_s));
        TargetResult {
            name: name.to_owned(),
            rate: self.pace.rate,
            sent: tally.sent(),
            failed: tally.failed,
            unmeasured: tally.unmeasured,
            availability: tally.availability(),
            errors: tally.errors,
            latency_ms: self.latency(Time::ZERO, Time::MAX),
            lateness_ms: served::percentiles([&self.lateness]),
            gaps: self.gaps(),
            blind,
            series: Series { buckets: self.buckets(), ready: Vec::new() },
            ..TargetResult::default()
        }
    }

    fn buckets(&self) -> Vec<Bucket> {
        if self.ledger.issued() == 0 {
            return Vec::new();
        }
        let (origin, end) = (self.pace.origin.0, self.pace.due(self.ledger.issued()).0);
        // A bucket narrower than a slot would be empty, and one narrower than the slices blurred.
        let finest = if end <= served::FINE_UNTIL { SLICE } else { SECOND };
        let least = (end - origin).div_ceil(MOST_BUCKETS).max(self.pace.due(1).0 - origin).max(finest);
        let fraction = [SLICE, 2 * SLICE, 5 * SLICE].into_iter().find(|width| *width >= least);
        let width = fraction.unwrap_or(least.div_ceil(SECOND).saturating_mul(SECOND));
        let bucket = |index: u64| {
            let (from, to) = (Time(index * width), Time((index * width).saturating_add(width)));
            let Tally { ok, failed, unmeasured, .. } = self.tally(from, to);
            let latency_ms = self.latency(from, to);
            Bucket { start_s: from.seconds(), end_s: to.seconds(), ok, failed, unmeasured, latency_ms }
        };
        (origin / width..=self.pace.due(self.ledger.issued() - 1).0 / width).map(bucket).collect()
    }

    fn slots(&self, from: Time, to: Time) -> Range<u64> {
        self.pace.slots_before(from)..self.pace.slots_before(to.max(from))
    }

    fn follow_gaps(&mut self) {
        self.gaps.follow(&self.pace, self.ledger.runs(self.gaps.followed()..self.ledger.settled()));
    }
}
