//! Collects one target's outcomes between batches.

use std::collections::BTreeMap;
use std::ops::Range;

use super::protocol::Answer;
use crate::journal::Pace;
use crate::journal::requests::{Batch, Blindness, Class, Outcome, Sample};
use crate::model::Time;

/// The outcomes of one target's slots that are not yet in a batch.
#[derive(Default)]
pub struct BatchBuffer {
    samples: Vec<Sample>,
    issued: u64,
    /// What the last batch gave as `issued`.
    reported: u64,
    in_flight: u64,
    /// The first cause seen for each class of failure.
    pub causes: BTreeMap<Class, String>,
}

impl BatchBuffer {
    pub fn in_flight(&self) -> u64 {
        self.in_flight
    }

    /// Notes that a slot's request is under way.
    pub fn begin(&mut self, slot: u64) {
        self.issued = slot + 1;
        self.in_flight += 1;
    }

    /// Notes slots that were not sent.
    pub fn skip(&mut self, slots: Range<u64>, why: Blindness) {
        self.issued = slots.end;
        self.samples.push(Sample::new(slots, Outcome::Unmeasured(why)));
    }

    /// Completes `sample` from the answer.
    pub fn end(&mut self, mut sample: Sample, answer: Answer) {
        match answer {
            Ok(backend) => sample.backend = backend,
            Err(error) => {
                (sample.outcome, sample.status) = (error.outcome, error.status);
                if let Some(class) = error.class() {
                    self.causes.entry(class).or_insert_with(|| error.with_way_out());
                }
            }
        }
        self.in_flight -= 1;
        self.samples.push(sample);
    }

    /// What has ended of the slots due before `until`; `None` if there is no news.
    pub fn batch(&mut self, target: usize, pace: &Pace, until: Time) -> Option<Batch> {
        let slots = pace.slots_before(until);
        let samples: Vec<_> = self.samples.extract_if(.., |sample| sample.slots.start < slots).collect();
        if samples.is_empty() && self.issued == self.reported {
            return None;
        }
        self.reported = self.issued;
        Some(Batch { issued: self.issued, ..Batch::new(target, pace, samples) })
    }
}
