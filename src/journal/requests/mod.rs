//! How the outcomes of a target's requests are stored: about five bytes a request, or less.

mod histogram;
mod outcome;

use std::collections::BTreeMap;
use std::fmt::Write;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use histogram::PackedHistogram;
pub use outcome::{Blindness, Class, Outcome};

use super::Pace;
use crate::model::Time;

/// No run has this many slots. Stopping here keeps sums over a corrupt journal from overflowing.
pub const MOST_SLOTS: u64 = 1 << 48;
/// Latencies and backends are kept for each stretch of this many microseconds.
pub const SLICE: u64 = 100_000;
/// The most backends that are told apart, in case the header holds a request id.
pub const MOST_BACKENDS: usize = 5_000;

impl Pace {
    pub fn due(&self, slot: u64) -> Time {
        Time(self.origin.0.saturating_add((slot as f64 * 1e6 / self.rate).round() as u64))
    }

    /// The schedule of one of several places that take its slots in turn.
    pub fn share(&self, place: usize, places: usize) -> Self {
        Self { origin: self.due(place as u64), rate: self.rate / places as f64, ..*self }
    }

    /// The number of slots due before `time`, which is also the first slot due at or after it.
    pub fn slots_before(&self, time: Time) -> u64 {
        // Searching cannot disagree with `due` over rounding, as inverting it could.
        let (mut low, mut high) = (0, MOST_SLOTS);
        while low < high {
            let middle = low.midpoint(high);
            if self.due(middle) < time {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        low
    }
}

/// The slots of one target that ended since its last batch. Slots end out of order.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Batch {
    /// An index into the header's targets; one past the last is the control URL.
    pub target: usize,
    /// How many slots have come due, those still in flight included.
    pub issued: u64,
    /// The slot at which `slots` starts.
    pub first: u64,
    /// Runs of `[delay+][count]letter`. The letter is an outcome's, or `_` for slots that are not in
    /// this batch; the delay is how many milliseconds late the run's first slot was sent, and is
    /// left out well inside a gap.
    pub slots: String,
    /// How late the requests were sent.
    #[serde(skip_serializing_if = "PackedHistogram::is_empty")]
    pub lateness: PackedHistogram,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub served: Vec<Served>,
    /// How many requests were sent again since the last batch, because the server had not begun on them.
    #[serde(skip_serializing_if = "is_zero")]
    pub resent: u64,
    /// How many multiplexed connections the server ended since the last batch, with a GOAWAY and without one.
    #[serde(skip_serializing_if = "is_zero")]
    pub goaways: u64,
    #[serde(skip_serializing_if = "is_zero")]
    pub hangups: u64,
    /// For each status that failed a request, those slots alone, spelled as `slots` is.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub statuses: Vec<(u16, String)>,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// The successes that were due in one slice of time.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Served {
    /// The slice's start over `SLICE`.
    pub slice: u64,
    pub latency: PackedHistogram,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub backends: BTreeMap<Arc<str>, u64>,
}

/// What became of one slot, or of several that were skipped together.
#[derive(Debug, Clone)]
pub struct Sample {
    pub slots: Range<u64>,
    pub outcome: Outcome,
    /// From when it was due until it was sent.
    pub lateness: Duration,
    /// From when it was due until it ended.
    pub latency: Duration,
    pub backend: Option<Arc<str>>,
    /// The status that failed it.
    pub status: Option<u16>,
}

impl Sample {
    pub fn new(slots: Range<u64>, outcome: Outcome) -> Self {
        Self { slots, outcome, lateness: Duration::ZERO, latency: Duration::ZERO, backend: None, status: None }
    }
}

/// Neighbouring slots that ended alike.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct SlotRun {
    pub start: u64,
    pub end: u64,
    pub outcome: Outcome,
    /// How late the first was sent.
    pub delay_ms: u16,
}

impl SlotRun {
    pub fn count(&self) -> u64 {
        self.end - self.start
    }

    /// The part of this run that lies in `slots`.
    pub fn within(self, slots: &Range<u64>) -> Option<Self> {
        let (start, end) = (self.start.max(slots.start), self.end.min(slots.end));
        let delay_ms = if start == self.start { self.delay_ms } else { 0 };
        (start < end).then_some(Self { start, end, delay_ms, ..self })
    }

    /// Adds `next` to the end of `runs`, lengthening the last if it can.
    pub fn append(runs: &mut Vec<Self>, next: Self) {
        match runs.last_mut() {
            Some(last) if last.end == next.start && last.outcome == next.outcome => last.end = next.end,
            _ => runs.push(next),
        }
    }
}

impl Batch {
    pub fn new(target: usize, pace: &Pace, mut samples: Vec<Sample>) -> Self {
        samples.sort_unstable_by_key(|sample| sample.slots.start);
        let mut runs = Vec::new();
        for Sample { slots, outcome, lateness, .. } in &samples {
            let delay_ms = u16::try_from(lateness.as_millis()).unwrap_or(u16::MAX);
            SlotRun::append(&mut runs, SlotRun { start: slots.start, end: slots.end, outcome: *outcome, delay_ms });
        }
        forget_inner_delays(pace, &mut runs);
        let sent = samples.iter().filter(|sample| !matches!(sample.outcome, Outcome::Unmeasured(_)));
        let first = runs.first().map_or(0, |run| run.start);
        Self {
            target,
            issued: runs.last().map_or(0, |run| run.end),
            first,
            slots: spell(first, &runs),
            statuses: statuses(first, &samples),
            lateness: PackedHistogram::of(sent.map(|sample| coarse(sample.lateness))),
            served: served(pace, &samples),
            ..Self::default()
        }
    }

    /// The batch's runs in order, as far as its text makes sense.
    pub fn runs(&self) -> Vec<SlotRun> {
        self.read(&self.slots)
    }

    /// The runs of slots that each status failed.
    pub fn status_runs(&self) -> impl Iterator<Item = (u16, SlotRun)> {
        self.statuses.iter().flat_map(|(status, slots)| self.read(slots).into_iter().map(|run| (*status, run)))
    }

    fn read(&self, spelled: &str) -> Vec<SlotRun> {
        let mut runs = Vec::new();
        let (mut start, mut delay_ms, mut number) = (self.first, 0, None::<u64>);
        for letter in spelled.chars() {
            if let Some(digit) = letter.to_digit(10) {
                number = Some(number.unwrap_or(0).saturating_mul(10).saturating_add(digit.into()));
            } else if letter == '+' {
                delay_ms = u16::try_from(number.take().unwrap_or(0)).unwrap_or(u16::MAX);
            } else {
                let end = start.saturating_add(number.take().unwrap_or(1));
                if end > MOST_SLOTS {
                    break;
                }
                // A later version's letter is skipped like `_`, so its slots end up unmeasured.
                if start < end
                    && let Some(outcome) = Outcome::from_letter(letter)
                {
                    runs.push(SlotRun { start, end, outcome, delay_ms });
                }
                (start, delay_ms) = (end, 0);
            }
        }
        runs
    }
}

/// Only the edges of a gap need to know when they were sent, and a partial one has many runs within.
fn forget_inner_delays(pace: &Pace, runs: &mut [SlotRun]) {
    let failures: Vec<_> = (0..runs.len()).filter(|index| matches!(runs[*index].outcome, Outcome::Failed(_))).collect();
    for three in failures.windows(3) {
        if pace.due(runs[three[2]].start) - pace.due(runs[three[0]].start) < pace.gap_merge {
            runs[three[0] + 1..=three[1]].iter_mut().for_each(|run| run.delay_ms = 0);
        }
    }
}

/// Rounds up by an eighth at most, or to 64 µs. Any finer, lateness would be a third of the journal.
fn coarse(lateness: Duration) -> Duration {
    let micros = u64::from(u32::try_from(lateness.as_micros()).unwrap_or(u32::MAX));
    Duration::from_micros(micros.next_multiple_of((micros.next_power_of_two() / 16).max(64)))
}

fn statuses(first: u64, samples: &[Sample]) -> Vec<(u16, String)> {
    let mut runs: BTreeMap<u16, Vec<SlotRun>> = BTreeMap::new();
    for Sample { slots, outcome, status, .. } in samples {
        if let Some(status) = status {
            let run = SlotRun { start: slots.start, end: slots.end, outcome: *outcome, delay_ms: 0 };
            SlotRun::append(runs.entry(*status).or_default(), run);
        }
    }
    runs.into_iter().map(|(status, runs)| (status, spell(first, &runs))).collect()
}

fn spell(first: u64, runs: &[SlotRun]) -> String {
    let mut text = String::new();
    let mut write = |delay_ms: u16, count: u64, letter: char| {
        if delay_ms > 0 {
            let _ = write!(text, "{delay_ms}+");
        }
        if count != 1 {
            let _ = write!(text, "{count}");
        }
        text.push(letter);
    };
    let mut next = first;
    for run in runs {
        if run.start > next {
            write(0, run.start - next, '_');
        }
        write(run.delay_ms, run.count(), run.outcome.letter());
        next = run.end;
    }
    text
}

fn served(pace: &Pace, samples: &[Sample]) -> Vec<Served> {
    let successes = samples.iter().filter(|sample| sample.outcome == Outcome::Ok);
    let sliced: Vec<_> = successes.map(|sample| (pace.due(sample.slots.start).0 / SLICE, sample)).collect();
    let summarize = |group: &[(u64, &Sample)]| {
        let mut backends = BTreeMap::new();
        for backend in group.iter().filter_map(|(_, sample)| sample.backend.clone()) {
            *backends.entry(backend).or_default() += 1;
        }
        Served {
            slice: group[0].0,
            latency: PackedHistogram::of(group.iter().map(|(_, sample)| sample.latency)),
            backends,
        }
    };
    sliced.chunk_by(|a, b| a.0 == b.0).map(summarize).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_stays_as_it_is() {
        let pace = Pace { origin: Time::ZERO, rate: 100.0, gap_merge: Duration::from_secs(1) };
        let ok = |slot| Sample {
            latency: Duration::from_micros(300),
            backend: Some("a".into()),
            ..Sample::new(slot..slot + 1, Outcome::Ok)
        };
        let timeout =
            Sample { lateness: Duration::from_millis(12), ..Sample::new(3..4, Outcome::Failed(Class::Timeout)) };
        let late = Sample::new(10..500, Outcome::Unmeasured(Blindness::Late));
        let batch = Batch::new(1, &pace, vec![ok(9), late, timeout, ok(8)]);

        let json = serde_json::to_string(&batch).unwrap();
        assert_eq!(
            json,
            r#"{"target":1,"issued":500,"first":3,"slots":"12+t4_2o490L","lateness":"AAKAYAE","served":[{"slice":0,"latency":"rAIC","backends":{"a":2}}]}"#
        );
        let runs = serde_json::from_str::<Batch>(&json).unwrap().runs();
        let read: Vec<_> = runs.iter().map(|run| (run.start, run.end, run.delay_ms)).collect();
        assert_eq!(read, [(3, 4, 12), (8, 10, 0), (10, 500, 0)]);
    }

    #[test]
    fn delays_are_kept_wherever_a_gap_could_begin_or_end() {
        let slots = |gap_merge_ms| {
            let pace = Pace { origin: Time::ZERO, rate: 100.0, gap_merge: Duration::from_millis(gap_merge_ms) };
            let outcome = |slot| if slot % 2 == 1 { Outcome::Failed(Class::Status) } else { Outcome::Ok };
            let late =
                |slot| Sample { lateness: Duration::from_millis(7), ..Sample::new(slot..slot + 1, outcome(slot)) };
            Batch::new(0, &pace, (0..9).map(late).collect()).slots
        };
        assert_eq!(slots(1_000), "7+o7+sosos7+o7+s7+o");
        assert_eq!(slots(20), "7+o7+s7+o7+s7+o7+s7+o7+s7+o");
    }
}
