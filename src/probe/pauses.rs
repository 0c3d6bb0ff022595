//! Notices when the load's thread is not running: stopped, starved or swamped.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::model::Time;

/// A slot is not sent later than this, and a longer wait between beats is a pause.
pub const LATE: Duration = Duration::from_millis(50);
pub const BEAT: Duration = Duration::from_millis(10);

/// Adds up the time for which the load's thread missed its beats. The atomics only let that thread's tasks share it.
pub struct PauseDetector {
    last_beat: AtomicU64,
    paused: AtomicU64,
}

impl PauseDetector {
    pub fn new(now: Time) -> Self {
        Self { last_beat: now.0.into(), paused: 0.into() }
    }

    pub fn beat(&self, now: Time) {
        self.paused.store(self.paused(now).as_micros() as u64, Relaxed);
        self.last_beat.store(now.0, Relaxed);
    }

    /// All the pauses so far, with one that has just ended: a deadline can fire before the next beat.
    pub fn paused(&self, now: Time) -> Duration {
        let silent = now - Time(self.last_beat.load(Relaxed));
        Duration::from_micros(self.paused.load(Relaxed)) + if silent > LATE { silent } else { Duration::ZERO }
    }
}
