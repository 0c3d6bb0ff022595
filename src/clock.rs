//! The one monotonic clock that everything in a run is stamped on.

use std::time::{Duration, Instant};

use crate::model::Time;

/// The run's clock. It reads tokio's, so that a test can pause it.
#[derive(Debug, Clone, Copy)]
pub struct Clock {
    origin: Instant,
}

impl Clock {
    pub fn start() -> Self {
        Self { origin: tokio::time::Instant::now().into_std() }
    }

    pub fn started_ago(elapsed: Duration) -> Self {
        let now = tokio::time::Instant::now().into_std();
        Self { origin: now.checked_sub(elapsed).unwrap_or(now) }
    }

    /// A clock that reads this many microseconds more.
    pub fn ahead_by(&self, micros: i64) -> Self {
        let by = Duration::from_micros(micros.unsigned_abs());
        let origin = if micros < 0 { self.origin.checked_add(by) } else { self.origin.checked_sub(by) };
        Self { origin: origin.unwrap_or(self.origin) }
    }

    pub fn now(&self) -> Time {
        self.at(tokio::time::Instant::now().into_std())
    }

    pub fn at(&self, instant: Instant) -> Time {
        Time::ZERO + instant.saturating_duration_since(self.origin)
    }

    pub fn instant(&self, time: Time) -> Instant {
        self.origin + (time - Time::ZERO)
    }
}
