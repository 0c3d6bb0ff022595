//! How a probe's clock stands to the runner's, from the round trips between them.
//!
//! The probe read its clock at some moment of a round trip, so the middle of that is off by half its length at most.
//! The truth lies within every such range, so the fastest way out and the fastest way back bound it.

use std::time::{Duration, Instant};

use crate::clock::Clock;
use crate::model::Time;

/// Two clocks are taken to drift apart by one part in this many at most, which is 50 ppm.
const DRIFT: u32 = 20_000;
/// Times are in whole microseconds.
const ROUNDING: Duration = Duration::from_micros(2);

/// What a probe's clock read at one moment of the runner's.
#[derive(Debug, Clone, Copy)]
pub struct Reading {
    ours: Instant,
    theirs: Time,
    error: Duration,
}

impl Reading {
    pub fn new(sent: Instant, theirs: Time, answered: Instant) -> Self {
        let error = answered.saturating_duration_since(sent) / 2;
        Self { ours: sent + error, theirs, error }
    }

    /// The most that it can be off by at a later moment.
    pub fn error_at(&self, now: Instant) -> Duration {
        self.error + now.saturating_duration_since(self.ours) / DRIFT
    }

    /// The run's clock less the probe's, in microseconds. A reading can be from before the run.
    pub fn offset(&self, clock: Clock) -> i64 {
        let origin = clock.instant(Time::ZERO);
        let (after, before) =
            (self.ours.saturating_duration_since(origin), origin.saturating_duration_since(self.ours));
        (after.as_micros() as i64 - before.as_micros() as i64).saturating_sub_unsigned(self.theirs.0)
    }

    /// Narrows it to what a later reading allows too, or takes that if it shows this one to be wrong. Returns the most
    /// that this one was off by until then.
    pub fn update(&mut self, later: Self) -> Duration {
        let expected = self.theirs + later.ours.saturating_duration_since(self.ours);
        let error = self.error_at(later.ours);
        let earliest = (expected - error).max(later.theirs - later.error);
        let latest = (expected + error).min(later.theirs + later.error);
        if earliest > latest {
            *self = later;
            return (later.theirs - expected).max(expected - later.theirs).saturating_add(later.error);
        }
        let half = (latest - earliest) / 2;
        *self = Self { ours: later.ours, theirs: earliest + half, error: half + ROUNDING };
        error
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A probe whose clock is `ahead` and gains `ppm`, behind a network with these delays each way, in microseconds.
    fn follow(ahead: u64, ppm: i64, delays: &mut dyn FnMut() -> (u64, u64)) -> (i64, Duration) {
        let clock = Clock::start();
        let theirs = |at: u64| Time((at + ahead).saturating_add_signed(at as i64 * ppm / 1_000_000));
        let mut ping = |at: u64| {
            let (out, back) = delays();
            Reading::new(clock.instant(Time(at)), theirs(at + out), clock.instant(Time(at + out + back)))
        };
        let mut reading = ping(0);
        let (mut worst, mut stated) = (0, Duration::ZERO);
        for at in (1..7_200).map(|turn| turn * 500_000) {
            let wrong_by = (reading.offset(clock) - (at as i64 - theirs(at).0 as i64)).abs();
            let error = reading.update(ping(at));
            (worst, stated) = (worst.max(wrong_by), stated.max(error));
        }
        (worst, stated)
    }

    #[test]
    fn the_stated_error_holds_for_an_hour_whatever_the_offset_the_drift_and_the_network() {
        let mut random = fastrand::Rng::with_seed(1);
        for (ahead, ppm) in [(0, 0), (5_000_000, 45), (86_400_000_000, -45)] {
            // All of the delay lies on one way, which is the worst case.
            let (worst, stated) = follow(ahead, ppm, &mut || (random.u64(400..3_000), 0));
            assert!(worst <= stated.as_micros() as i64 && stated < Duration::from_millis(2), "{worst} {stated:?}");
        }
    }

    #[test]
    fn the_fastest_ways_out_and_back_need_not_be_of_one_trip() {
        let clock = Clock::start();
        let reading = |at: u64, out: u64, back: u64| {
            Reading::new(clock.instant(Time(at)), Time(at + out), clock.instant(Time(at + out + back)))
        };
        let mut known = reading(1_000_000, 100, 5_000);
        known.update(reading(1_010_000, 5_000, 100));
        assert!(known.offset(clock).abs() <= 2 && known.error < Duration::from_micros(110), "{known:?}");
    }

    #[test]
    fn a_clock_that_jumps_is_followed_and_the_jump_is_stated() {
        let clock = Clock::start();
        let reading = |at: u64, theirs: u64, trip: u64| {
            Reading::new(clock.instant(Time(at)), Time(theirs), clock.instant(Time(at + trip)))
        };
        let mut known = reading(0, 100, 200);
        assert_eq!(known.update(reading(1_000_000, 1_301_000, 2_000)), Duration::from_millis(301));
        assert_eq!(known.offset(clock), -300_000);
    }
}
