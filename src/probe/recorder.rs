//! Collects one target's outcomes between batches.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use super::answer::Answer;
use crate::journal::Pace;
use crate::journal::requests::{Batch, Blindness, Class, MOST_BACKENDS, Outcome, Sample};
use crate::model::Time;

const LONGEST_BACKEND: usize = 253;

#[derive(Default)]
pub struct Recorder {
    samples: Vec<Sample>,
    issued: u64,
    /// What the last batch gave as `issued`.
    reported: u64,
    in_flight: u64,
    backends: HashMap<Box<[u8]>, Arc<str>>,
    /// The first cause seen for each class of failure.
    pub causes: BTreeMap<Class, String>,
}

impl Recorder {
    pub fn in_flight(&self) -> u64 {
        self.in_flight
    }

    pub fn begin(&mut self, slot: u64) {
        self.issued = slot + 1;
        self.in_flight += 1;
    }

    pub fn skip(&mut self, slots: Range<u64>, why: Blindness) {
        self.issued = slots.end;
        self.samples.push(Sample::new(slots, Outcome::Unmeasured(why)));
    }

    /// Completes `sample` from the answer.
    pub fn end(&mut self, mut sample: Sample, answer: Answer) {
        match answer {
            Ok(backend) => sample.backend = backend.and_then(|name| self.backend(name.as_bytes())),
            Err(trouble) => {
                sample.outcome = trouble.outcome;
                if let Some(class) = trouble.class() {
                    self.causes.entry(class).or_insert(trouble.cause);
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

    fn backend(&mut self, name: &[u8]) -> Option<Arc<str>> {
        let name = &name[..name.len().min(LONGEST_BACKEND)];
        if !self.backends.contains_key(name) && self.backends.len() < MOST_BACKENDS {
            self.backends.insert(name.into(), String::from_utf8_lossy(name).into());
        }
        self.backends.get(name).cloned()
    }
}
