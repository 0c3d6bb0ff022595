//! Every slot's outcome, kept as runs so that a healthy hour costs as little as a healthy second.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::journal::requests::{Blindness, MOST_SLOTS, Outcome, SlotRun};

/// The outcomes of one series' slots, and the masks over them.
#[derive(Debug, Clone, Default)]
pub struct SlotLog {
    /// From slot 0, with no hole.
    settled: Vec<SlotRun>,
    /// Runs beyond a slot that is still in flight, by their start. They do not overlap.
    ahead: BTreeMap<u64, SlotRun>,
    /// In order, and not touching. They are laid over the runs when those are read, and hide all but answers.
    masks: Vec<Range<u64>>,
    issued: u64,
    /// A running total of the failures that no mask hides.
    failed: u64,
}

impl SlotLog {
    /// The first slot with no outcome.
    pub fn settled(&self) -> u64 {
        self.settled.last().map_or(0, |run| run.end)
    }

    pub fn failed(&self) -> u64 {
        self.failed
    }

    pub fn issued(&self) -> u64 {
        self.issued
    }

    pub fn add(&mut self, issued: u64, runs: Vec<SlotRun>) {
        if issued <= MOST_SLOTS {
            self.issued = self.issued.max(issued);
        }
        for run in runs {
            self.issued = self.issued.max(run.end);
            self.fill(run);
        }
    }

    pub fn forget_before(&mut self, slot: u64) {
        // The last run says how far the slots are settled.
        self.settled.drain(..self.settled.partition_point(|run| run.end <= slot).saturating_sub(1));
        self.masks.retain(|mask| mask.end >= slot);
    }

    pub fn finish(&mut self) {
        let outcome = Outcome::Unmeasured(Blindness::Unfinished);
        self.fill(SlotRun { start: 0, end: self.issued, outcome, delay_ms: 0 });
    }

    /// Gives the run's outcome to those of its slots that have none.
    fn fill(&mut self, run: SlotRun) {
        let mut from = run.start.max(self.settled());
        if let Some((_, before)) = self.ahead.range(..from).next_back() {
            from = from.max(before.end);
        }
        while from < run.end {
            let taken = self.ahead.range(from..run.end).next().map_or(run.end..run.end, |(_, run)| run.start..run.end);
            if let Some(free) = run.within(&(from..taken.start)) {
                self.failed += self.split(free).filter(is_failure).map(|run| run.count()).sum::<u64>();
                if free.start == self.settled() {
                    SlotRun::append(&mut self.settled, free);
                } else {
                    self.ahead.insert(free.start, free);
                }
            }
            from = taken.end;
        }
        while let Some(next) = self.ahead.remove(&self.settled()) {
            SlotRun::append(&mut self.settled, next);
        }
    }

    /// Lays a mask over these slots, and returns the first failure that it newly hides.
    pub fn mask(&mut self, slots: Range<u64>) -> Option<u64> {
        // A mask grows at its end for as long as the control URL is down, and only the new part is worth reading.
        let covering = self.masks_over(&slots).first().filter(|mask| mask.start <= slots.start);
        let new = covering.map_or(slots.start, |mask| mask.end)..slots.end;
        if new.is_empty() {
            return None;
        }
        let hidden: Vec<_> = self.runs(new.clone()).filter(is_excusable).collect();
        self.failed -= hidden.iter().map(SlotRun::count).sum::<u64>();

        let first = self.masks.partition_point(|mask| mask.end < new.start);
        let last = self.masks.partition_point(|mask| mask.start <= new.end);
        let joined =
            self.masks[first..last].iter().fold(new, |all, mask| all.start.min(mask.start)..all.end.max(mask.end));
        self.masks.splice(first..last, [joined]);
        hidden.first().map(|run| run.start)
    }

    /// How many of these slots lie under a mask, hidden or not.
    pub fn masked(&self, slots: Range<u64>) -> u64 {
        self.masks_over(&slots).iter().map(|mask| mask.end.min(slots.end) - mask.start.max(slots.start)).sum()
    }

    /// The outcomes known in a range, in order, masks applied.
    pub fn runs(&self, slots: Range<u64>) -> impl DoubleEndedIterator<Item = SlotRun> {
        let first = self.settled.partition_point(|run| run.end <= slots.start);
        let last = self.settled.partition_point(|run| run.start < slots.end).max(first);
        let straddling = self.ahead.range(..slots.start).next_back().map_or(slots.start, |(start, _)| *start);
        let ahead = self.ahead.range(straddling..slots.end.max(straddling)).map(|(_, run)| run);
        let runs = self.settled[first..last].iter().chain(ahead).filter_map(move |run| run.within(&slots));
        runs.flat_map(|run| self.split(run))
    }

    /// Widens a range over the unmeasured slots that touch it.
    pub fn with_blind_edges(&self, Range { mut start, mut end }: Range<u64>) -> Range<u64> {
        let is_blind = |run: &SlotRun| matches!(run.outcome, Outcome::Unmeasured(_));
        while let Some(run) = self.runs(0..start).next_back().filter(|run| run.end == start && is_blind(run)) {
            start = run.start;
        }
        while let Some(run) = self.runs(end..MOST_SLOTS).next().filter(|run| run.start == end && is_blind(run)) {
            end = run.end;
        }
        start..end
    }

    /// Cuts a run at the masks' edges: even pieces lie between masks, and odd ones under them.
    fn split(&self, run: SlotRun) -> impl DoubleEndedIterator<Item = SlotRun> {
        let masks = if run.outcome.is_an_answer() { &[] } else { self.masks_over(&(run.start..run.end)) };
        let masked = SlotRun { outcome: Outcome::Unmeasured(Blindness::Control), ..run };
        (0..=2 * masks.len()).filter_map(move |piece| {
            let index = piece / 2;
            if piece % 2 == 1 {
                return masked.within(&masks[index]);
            }
            let start = masks[..index].last().map_or(run.start, |mask| mask.end);
            run.within(&(start..masks.get(index).map_or(run.end, |mask| mask.start)))
        })
    }

    fn masks_over(&self, slots: &Range<u64>) -> &[Range<u64>] {
        let first = self.masks.partition_point(|mask| mask.end <= slots.start);
        let last = self.masks.partition_point(|mask| mask.start < slots.end);
        &self.masks[first..last.max(first)]
    }
}

pub fn is_failure(run: &SlotRun) -> bool {
    matches!(run.outcome, Outcome::Failed(_))
}

/// Whether these requests failed in a way that a broken network on this side could explain.
pub fn is_excusable(run: &SlotRun) -> bool {
    is_failure(run) && !run.outcome.is_an_answer()
}
