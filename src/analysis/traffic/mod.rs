//! What one target's requests saw: counts, gaps, blind stretches and latency.
//!
//! A range of time holds the slots that were due in it, `from` included and `to` not.

mod gaps;
mod served;
mod shared;
mod slots;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use self::gaps::Gaps;
use self::served::Successes;
use self::slots::{SlotLog, is_excusable, is_failure};
use super::result::{Bucket, Gap, Latency};
use crate::journal::Pace;
use crate::journal::requests::{Batch, Blindness, Class, MOST_SLOTS, Outcome, PackedHistogram, SLICE, SlotRun};
use crate::model::Time;

const MOST_BUCKETS: u64 = 600;
const MOST_BLIND_LISTED: usize = 20;
const SECOND: u64 = 1_000_000;

/// One series of requests: a target's, or the control URL's.
#[derive(Debug, Clone)]
pub struct Traffic {
    pace: Pace,
    slots: SlotLog,
    /// The gaps among the settled slots.
    gaps: Gaps,
    /// Shared, so that a conclusion need not copy it.
    successes: Arc<Successes>,
    lateness: PackedHistogram,
    resent: u64,
    /// When servers ended multiplexed connections, and how many with a GOAWAY and without.
    closes: Vec<(Time, Closes)>,
    /// The runs of slots that a status failed, by their start, each with its length.
    statuses: BTreeMap<u64, (u16, u64)>,
    /// No request stands behind its slots.
    is_filled: bool,
    /// How many places take its slots in turn.
    places: u64,
}

/// Slots, counted by how they ended.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Tally {
    pub ok: u64,
    pub failed: u64,
    pub unmeasured: u64,
    pub errors: BTreeMap<Class, u64>,
}

/// The multiplexed connections that servers ended.
#[derive(Debug, Clone, Copy, Default)]
pub struct Closes {
    pub goaways: u64,
    pub hangups: u64,
}

/// Neighbouring slots that went unmeasured for one cause.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct BlindStretch {
    pub start_s: f64,
    pub duration_s: f64,
    pub cause: Blindness,
}

/// The figures of a whole series of requests.
#[derive(Debug, Clone)]
pub struct TrafficSummary {
    pub rate: f64,
    pub tally: Tally,
    pub resent: u64,
    pub latency_ms: Option<Latency>,
    pub lateness_ms: Option<Latency>,
    pub gaps: Vec<Gap>,
    /// The longest stretches, in order of time.
    pub blind: Vec<BlindStretch>,
    pub buckets: Vec<Bucket>,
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
        Self {
            pace,
            slots: SlotLog::default(),
            gaps: Gaps::default(),
            successes: Arc::default(),
            lateness: PackedHistogram::default(),
            resent: 0,
            closes: Vec::new(),
            statuses: BTreeMap::new(),
            is_filled: false,
            places: 1,
        }
    }

    /// Keeps latency and backends for periods of this many whole seconds, by which ranges are then rounded.
    pub fn with_periods_of(mut self, width: Option<Duration>) -> Self {
        Arc::make_mut(&mut self.successes).width = width.map(|width| width.as_secs().max(1).saturating_mul(SECOND));
        self
    }

    /// Keeps only the running totals, and the latest gap, of the time before `at`.
    pub fn forget_before(&mut self, at: Time) {
        let slot = self.pace.slots_before(at).min(self.gaps.followed());
        self.slots.forget_before(slot);
        self.gaps = self.gaps.tail(slot);
        self.statuses = self.statuses.split_off(&slot);
        self.closes.retain(|(closed, _)| *closed >= at);
        Arc::make_mut(&mut self.successes).forget_before(at);
    }

    /// Takes batches in any order. A slot keeps the first outcome that it is given.
    pub fn add(&mut self, batch: &Batch) {
        self.slots.add(batch.issued, batch.runs());
        self.statuses.extend(batch.status_runs().map(|(status, run)| (run.start, (status, run.count()))));
        self.add_figures(batch, batch.issued);
        self.follow_gaps();
    }

    /// Takes what a batch tells besides its slots, of which `issued` have come due.
    fn add_figures(&mut self, batch: &Batch, issued: u64) {
        batch.served.iter().for_each(|served| Arc::make_mut(&mut self.successes).add(served));
        self.lateness.merge(&batch.lateness);
        self.resent = self.resent.saturating_add(batch.resent);
        if batch.goaways > 0 || batch.hangups > 0 {
            let closes = Closes { goaways: batch.goaways, hangups: batch.hangups };
            self.closes.push((self.pace.due(issued), closes));
        }
    }

    /// Gives one outcome to every slot before `until` that has none, for a series that no request stands behind.
    pub fn fill(&mut self, until: Time, outcome: Outcome) {
        self.is_filled = true;
        let (start, end) = (self.slots.settled(), self.pace.slots_before(until));
        if start < end {
            self.slots.add(end, vec![SlotRun { start, end, outcome, delay_ms: 0 }]);
            self.follow_gaps();
        }
    }

    /// The connections that were reported as ended in a range.
    pub fn closes(&self, from: Time, to: Time) -> Closes {
        let within = self.closes.iter().filter(|(at, _)| (from..=to).contains(at));
        within.fold(Closes::default(), |sum, (_, each)| Closes {
            goaways: sum.goaways.saturating_add(each.goaways),
            hangups: sum.hangups.saturating_add(each.hangups),
        })
    }

    /// When a batch's first slot was due. The batch tells nothing new of any earlier time.
    pub fn start_of(&self, batch: &Batch) -> Time {
        self.pace.due(batch.first)
    }

    /// Leaves unmeasured what got no answer while the control URL was down, for the outages that reach `since`.
    /// `timeout` is this target's.
    pub fn mask_outages_of(&mut self, control: &Self, timeout: Duration, since: Time) {
        for failing in control.recent_gaps(since).slots() {
            // The network went down at some time after the last control request that worked, and
            // came back at some time before the next.
            let Range { start, end } = control.slots.with_blind_edges(failing);
            let (from, to) = (control.pace.due(start.saturating_sub(1)), control.pace.due(end));
            // Requests that were in flight by then lost their answers too.
            let first = self.slots.runs(self.due_in(from - timeout, from)).find(is_excusable);
            self.mask(first.map_or(from, |run| self.pace.due(run.start)), to);
        }
    }

    /// Leaves unmeasured the slots of this stretch that get no answer, whenever they arrive.
    fn mask(&mut self, from: Time, to: Time) {
        if let Some(first_hidden) = self.slots.mask(self.due_in(from, to)) {
            self.gaps.rewind(first_hidden);
            self.follow_gaps();
        }
    }

    /// No more batches will come: slots that never got an outcome are unmeasured.
    pub fn finish(&mut self) {
        self.slots.finish();
        self.follow_gaps();
    }

    /// Every slot due before this has its outcome.
    pub fn horizon(&self) -> Time {
        self.pace.due(self.slots.settled())
    }

    /// When the first slot that the load has said nothing of is due.
    pub fn reported_until(&self) -> Time {
        self.pace.due(self.slots.issued())
    }

    /// The failures of the whole run, from a running total.
    pub fn failed(&self) -> u64 {
        self.slots.failed()
    }

    /// Counts the slots of a range. Those that are still in flight are left out.
    pub fn tally(&self, from: Time, to: Time) -> Tally {
        let mut tally = Tally::default();
        for run in self.slots.runs(self.due_in(from, to)) {
            match run.outcome {
                Outcome::Ok => tally.ok += run.count(),
                Outcome::Unmeasured(_) => tally.unmeasured += run.count(),
                Outcome::Failed(class) => {
                    tally.failed += run.count();
                    *tally.errors.entry(class).or_default() += run.count();
                }
            }
        }
        tally
    }

    /// The most successes in a row in a range.
    pub fn longest_success_run(&self, from: Time, to: Time) -> u64 {
        let (mut longest, mut current) = (0, 0);
        for run in self.slots.runs(self.due_in(from, to)) {
            match run.outcome {
                Outcome::Ok => current += run.count(),
                Outcome::Failed(_) => current = 0,
                Outcome::Unmeasured(_) => {}
            }
            longest = current.max(longest);
        }
        longest
    }

    /// The gaps so far, with their statuses. Each holds only what was seen to fail.
    pub fn gaps(&self) -> Vec<Gap> {
        let found = self.recent_gaps(Time::ZERO);
        let mut gaps = found.list(&self.pace);
        for (gap, slots) in gaps.iter_mut().zip(found.slots()) {
            for (_, &(status, count)) in self.statuses.range(slots) {
                let sum = gap.statuses.entry(status).or_default();
                *sum = sum.saturating_add(count);
            }
        }
        gaps
    }

    /// The gaps that reach `since`, and the one before them.
    pub fn gaps_since(&self, since: Time) -> Vec<Gap> {
        self.recent_gaps(since).list(&self.pace)
    }

    /// The gaps from `since` on, with those beyond a slot that is still in flight.
    fn recent_gaps(&self, since: Time) -> Gaps {
        let mut gaps = self.gaps.tail(self.pace.slots_before(since));
        gaps.follow(&self.pace, self.slots.runs(self.slots.settled()..MOST_SLOTS));
        gaps
    }

    /// When the first failed request from a moment on was due.
    pub fn first_failure_from(&self, from: Time) -> Option<Time> {
        self.slots.runs(self.due_in(from, Time::MAX)).find(is_failure).map(|run| self.pace.due(run.start))
    }

    /// When the first success from a moment on was due.
    pub fn first_success_from(&self, from: Time) -> Option<Time> {
        let mut runs = self.slots.runs(self.due_in(from, Time::MAX));
        runs.find(|run| run.outcome == Outcome::Ok).map(|run| self.pace.due(run.start))
    }

    /// When the last failed request of a range was sent.
    pub fn last_failure_in(&self, from: Time, to: Time) -> Option<Time> {
        let run = self.slots.runs(self.due_in(from, to)).rfind(is_failure)?;
        Some(gaps::last_sent(&self.pace, &run).min(to - Duration::from_micros(1)))
    }

    /// Every unmeasured stretch in the range, in order. Where the cause changes, a new one starts. A series that several
    /// places share is blind only while all of them are, whatever the cause at each.
    pub fn blind(&self, from: Time, to: Time) -> Vec<BlindStretch> {
        let mut stretches: Vec<SlotRun> = Vec::new();
        for run in self.slots.runs(self.due_in(from, to)).filter(|run| matches!(run.outcome, Outcome::Unmeasured(_))) {
            match stretches.last_mut().filter(|last| self.places > 1 && last.end == run.start) {
                Some(last) => last.end = run.end,
                None => {
                    stretches.pop_if(|last| last.count() < self.places);
                    SlotRun::append(&mut stretches, run);
                }
            }
        }
        stretches.pop_if(|last| last.count() < self.places);
        let describe = |run: SlotRun| {
            let Outcome::Unmeasured(cause) = run.outcome else { return None };
            let (start, end) = (self.pace.due(run.start), self.pace.due(run.end).min(to));
            Some(BlindStretch { start_s: start.seconds(), duration_s: (end - start).as_secs_f64(), cause })
        };
        stretches.into_iter().filter_map(describe).collect()
    }

    /// Why nothing was measured, if that held for all of `span` up to `horizon` and began no sooner than `since`.
    pub fn blind_for(&self, span: Duration, since: Time, horizon: Time) -> Option<Blindness> {
        let last = self.pace.slots_before(horizon).checked_sub(1)?;
        // At a low rate the span is rounded outward, so that one slot is never a spell by itself.
        let first = self.pace.slots_before(self.pace.due(last) - span + Duration::from_micros(1)).checked_sub(1)?;
        if self.pace.due(first) < since || self.pace.due(last) - self.pace.due(first) < span {
            return None;
        }
        let mut cause = None;
        for run in self.slots.runs(first..last + 1).rev() {
            let Outcome::Unmeasured(why) = run.outcome else { return None };
            cause = cause.or(Some(why));
        }
        cause
    }

    /// Whether the slots that the control URL hides in a range would make one gap of all of it, had they failed.
    pub fn is_excused_throughout(&self, from: Time, to: Time) -> bool {
        let slot = self.pace.due(1) - self.pace.due(0);
        let merge = self.pace.gap_merge.max(slot);
        let hidden = |run: &SlotRun| run.outcome == Outcome::Unmeasured(Blindness::Control);
        let mut reached = from;
        for run in self.slots.runs(self.due_in(from, to)).filter(hidden) {
            if self.pace.due(run.start) - reached >= merge {
                return false;
            }
            reached = self.pace.due(run.end);
        }
        // A range that one hidden slot could bridge shows nothing.
        to - from > merge.saturating_mul(2) && to - reached < merge
    }

    /// The slots of a range that were due while the control URL was down, answered or not.
    pub fn masked(&self, from: Time, to: Time) -> u64 {
        self.slots.masked(self.due_in(from, to))
    }

    /// The latency of successes. The range is rounded outward, by less than a second.
    pub fn latency(&self, from: Time, to: Time) -> Option<Latency> {
        // While the control URL is down, slow answers may be this machine's own.
        self.successes.latency(from, to, |from, to| self.masked(from, to) == 0)
    }

    /// Successes by backend. The range is rounded inward, by less than a second.
    pub fn backends(&self, from: Time, to: Time) -> BTreeMap<String, u64> {
        self.successes.backends(from, to)
    }

    /// The longest unmeasured stretches of a range, in order of time.
    pub fn longest_blind(&self, from: Time, to: Time) -> Vec<BlindStretch> {
        let mut blind = self.blind(from, to);
        blind.sort_by(|a, b| b.duration_s.total_cmp(&a.duration_s));
        blind.truncate(MOST_BLIND_LISTED);
        blind.sort_by(|a, b| a.start_s.total_cmp(&b.start_s));
        blind
    }

    pub fn summary(&self) -> TrafficSummary {
        TrafficSummary {
            rate: self.pace.rate,
            tally: self.tally(Time::ZERO, Time::MAX),
            resent: self.resent,
            latency_ms: self.latency(Time::ZERO, Time::MAX),
            lateness_ms: served::percentiles([&self.lateness]),
            gaps: self.gaps(),
            blind: self.longest_blind(Time::ZERO, Time::MAX),
            buckets: self.buckets(),
        }
    }

    /// The run in equal slices, for a chart. With no requests to draw, one slice is enough.
    fn buckets(&self) -> Vec<Bucket> {
        if self.slots.issued() == 0 {
            return Vec::new();
        }
        let (origin, end) = (self.pace.origin.0, self.pace.due(self.slots.issued()).0);
        // A bucket narrower than a slot would be empty, and one narrower than the slices blurred.
        let finest = if end <= served::FINE_UNTIL { SLICE } else { SECOND };
        let most = if self.is_filled { 1 } else { MOST_BUCKETS };
        let least = (end - origin).div_ceil(most).max(self.pace.due(1).0 - origin).max(finest);
        let fraction = [SLICE, 2 * SLICE, 5 * SLICE].into_iter().find(|width| *width >= least);
        let width = fraction.unwrap_or(least.div_ceil(SECOND).saturating_mul(SECOND));
        let bucket = |index: u64| {
            let (from, to) = (Time(index * width), Time((index * width).saturating_add(width)));
            let Tally { ok, failed, unmeasured, .. } = self.tally(from, to);
            let latency_ms = self.latency(from, to);
            Bucket { start_s: from.seconds(), end_s: to.seconds(), ok, failed, unmeasured, latency_ms }
        };
        (origin / width..=self.pace.due(self.slots.issued() - 1).0 / width).map(bucket).collect()
    }

    /// The slots that are due in a range of time.
    fn due_in(&self, from: Time, to: Time) -> Range<u64> {
        self.pace.slots_before(from)..self.pace.slots_before(to.max(from))
    }

    fn follow_gaps(&mut self) {
        self.gaps.follow(&self.pace, self.slots.runs(self.gaps.followed()..self.slots.settled()));
    }
}
