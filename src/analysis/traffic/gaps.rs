//! Finds the gaps in a stream of outcomes.
//!
//! Unmeasured slots never lengthen a gap or join two: that could invent an outage. What they
//! could hide is weighed with the objectives.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use crate::analysis::result::{Gap, GapKind};
use crate::journal::Pace;
use crate::journal::requests::{Class, Outcome, SlotRun};
use crate::model::Time;

/// The gaps among the slots that have been followed so far.
#[derive(Debug, Clone, Default)]
pub struct Gaps {
    spans: Vec<GapSlots>,
    /// The slot after the last one seen.
    followed: u64,
    /// Successes since the last failure.
    quiet: u64,
}

/// One gap, in slots.
#[derive(Debug, Clone, Default)]
struct GapSlots {
    first_failure: u64,
    last_failure: u64,
    start: Time,
    end: Time,
    ok: u64,
    /// The most successes between two of its failures.
    longest_quiet: u64,
    errors: BTreeMap<Class, u64>,
}

impl Gaps {
    pub fn followed(&self) -> u64 {
        self.followed
    }

    pub fn follow(&mut self, pace: &Pace, runs: impl Iterator<Item = SlotRun>) {
        for run in runs {
            match run.outcome {
                Outcome::Failed(class) => self.fail(pace, &run, class),
                Outcome::Ok => self.succeed(pace, &run),
                Outcome::Unmeasured(_) => {}
            }
            self.followed = run.end;
        }
    }

    /// Forgets what depends on `slot` or later ones, so that they are followed again.
    pub fn rewind(&mut self, slot: u64) {
        if slot < self.followed {
            let earlier = self.spans.partition_point(|span| span.first_failure < slot);
            self.followed = self.spans[..earlier].last().map_or(slot, |span| span.first_failure);
            self.spans.truncate(earlier.saturating_sub(1));
            self.quiet = 0;
        }
    }

    /// A copy with only the gaps that reach `slot`, and the one before them.
    pub fn tail(&self, slot: u64) -> Self {
        let first = self.spans.partition_point(|span| span.last_failure < slot).saturating_sub(1);
        Self { spans: self.spans[first..].to_vec(), ..*self }
    }

    /// For each gap, from its first failure to its last.
    pub fn slots(&self) -> impl Iterator<Item = Range<u64>> {
        self.spans.iter().map(|span| span.first_failure..span.last_failure + 1)
    }

    pub fn list(&self, pace: &Pace) -> Vec<Gap> {
        let mut gaps: Vec<_> = self.spans.iter().map(GapSlots::describe).collect();
        if let (Some(gap), Some(span)) = (gaps.last_mut(), self.spans.last()) {
            // A partial gap is not over just because the last request or two got through.
            let could_go_on = merges(pace, span.last_failure, self.followed) && self.quiet <= span.longest_quiet;
            gap.open = self.quiet == 0 || could_go_on;
        }
        gaps
    }

    fn fail(&mut self, pace: &Pace, run: &SlotRun, class: Class) {
        let mut span = match self.spans.pop_if(|span| merges(pace, span.last_failure, run.start)) {
            Some(span) => {
                GapSlots { ok: span.ok + self.quiet, longest_quiet: span.longest_quiet.max(self.quiet), ..span }
            }
            None => GapSlots { first_failure: run.start, start: first_sent(pace, run), ..GapSlots::default() },
        };
        span.last_failure = run.end - 1;
        // It lasts until the next slot, and for one slot at least even if the two were sent together.
        let slot = pace.due(span.first_failure + 1) - pace.due(span.first_failure);
        span.end = pace.due(run.end).max(span.start + slot);
        *span.errors.entry(class).or_default() += run.count();
        self.spans.push(span);
        self.quiet = 0;
    }

    fn succeed(&mut self, pace: &Pace, run: &SlotRun) {
        if let Some(span) = self.spans.last_mut().filter(|span| span.last_failure + 1 == run.start) {
            span.end = span.end.max(first_sent(pace, run));
        }
        self.quiet += run.count();
    }
}

impl GapSlots {
    fn describe(&self) -> Gap {
        let failed: u64 = self.errors.values().sum();
        let sent = failed + self.ok;
        Gap {
            step: None,
            fault: None,
            start_s: self.start.seconds(),
            duration_s: (self.end - self.start).as_micros() as f64 / 1e6,
            kind: if failed * 10 >= sent * 9 { GapKind::Total } else { GapKind::Partial },
            open: false,
            at_least: false,
            sent,
            failed,
            errors: self.errors.clone(),
            statuses: BTreeMap::new(),
            nodes: Vec::new(),
            spared_nodes: Vec::new(),
            interference: Vec::new(),
            cause: None,
        }
    }
}

/// Whether failures in these two slots would share a gap. Neighbours always do.
fn merges(pace: &Pace, earlier: u64, later: u64) -> bool {
    // By their distance alone, so that rounding cannot make a probe and its target differ.
    later == earlier + 1 || pace.due(later.saturating_sub(earlier)) - pace.due(0) < pace.gap_merge
}

fn first_sent(pace: &Pace, run: &SlotRun) -> Time {
    pace.due(run.start) + Duration::from_millis(run.delay_ms.into())
}

pub fn last_sent(pace: &Pace, run: &SlotRun) -> Time {
    first_sent(pace, run).max(pace.due(run.end - 1))
}
