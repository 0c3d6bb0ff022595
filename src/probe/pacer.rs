//! Keeps one target's schedule: slot n is sent when it is due, whatever became of the others.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};
use std::time::Duration;

use parking_lot::Mutex;

use super::batch_buffer::BatchBuffer;
use super::descriptors::most_in_flight;
use super::pauses::{LATE, PauseDetector};
use super::protocol::Answer;
use super::timer::Timer;
use super::{Generator, RequestError};
use crate::clock::Clock;
use crate::journal::Pace;
use crate::journal::requests::{Blindness, Outcome, Sample};
use crate::model::Time;

/// Waking costs more than a request does, so at high rates those due within this go together.
const TICK: Duration = Duration::from_millis(1);
/// A slow schedule still looks this often whether it has been ended.
const LONGEST_SLEEP: Duration = Duration::from_millis(50);
/// When catching up, answers are read after this many requests, which frees their connections.
const BURST: u64 = 32;

/// What the targets have in common.
pub struct LoadState {
    clock: Clock,
    /// In microseconds. A probe corrects its clock by it.
    pub shift: AtomicI64,
    pub pauses: PauseDetector,
    /// Slots due from this time on are not sent.
    pub end: AtomicU64,
}

impl LoadState {
    pub fn new(clock: Clock) -> Self {
        Self { clock, shift: 0.into(), pauses: PauseDetector::new(clock.now()), end: Time::MAX.0.into() }
    }

    pub fn clock(&self) -> Clock {
        self.clock.ahead_by(self.shift.load(Relaxed))
    }
}

/// Issues one target's requests, and times them.
pub struct Pacer {
    pub generator: Generator,
    pub pace: Pace,
    pub buffer: Mutex<BatchBuffer>,
    pub state: Arc<LoadState>,
}

impl Pacer {
    /// Issues each slot when it is due. It returns after the last; requests may still be in flight.
    pub async fn run(self: Arc<Self>, timer: Timer) {
        let mut slot = 0;
        loop {
            let (now, end) = (self.state.clock().now(), Time(self.state.end.load(Relaxed)));
            let due = self.pace.due(slot);
            if due >= end && now >= end {
                return;
            }
            if due > now || due >= end {
                let tick = if self.pace.rate * TICK.as_secs_f64() > 1.0 { self.next_tick(due) } else { due };
                timer.sleep((tick.min(end) - now).min(LONGEST_SLEEP)).await;
            } else if now - due > LATE {
                // Sending these now would be a burst that measures the wrong moment.
                let next = self.pace.slots_before(now.min(end));
                self.buffer.lock().skip(slot..next, Blindness::Late);
                slot = next;
            } else {
                self.issue(slot);
                slot += 1;
                if slot % BURST == 0 && now - due > TICK {
                    tokio::task::yield_now().await;
                }
            }
        }
    }

    fn next_tick(&self, due: Time) -> Time {
        Time(due.0.next_multiple_of(TICK.as_micros() as u64))
    }

    fn issue(self: &Arc<Self>, slot: u64) {
        let mut buffer = self.buffer.lock();
        if buffer.in_flight() >= most_in_flight(self.pace.rate, self.generator.timeout) {
            return buffer.skip(slot..slot + 1, Blindness::Descriptors);
        }
        buffer.begin(slot);
        tokio::spawn(self.clone().request(slot));
    }

    async fn request(self: Arc<Self>, slot: u64) {
        let (due, sent) = (self.pace.due(slot), self.state.clock().now());
        let answer = if sent - due > LATE { Err(late()) } else { self.send(sent).await };
        let latency = self.state.clock().now() - due;
        let sample = Sample { lateness: sent - due, latency, ..Sample::new(slot..slot + 1, Outcome::Ok) };
        self.buffer.lock().end(sample, answer);
    }

    /// Sends one request. The target gets its whole timeout while this thread is running to hear it.
    async fn send(&self, sent: Time) -> Answer {
        let (clock, pauses) = (self.state.clock(), &self.state.pauses);
        let timeout = self.generator.timeout;
        let paused_before = pauses.paused(sent);
        let paused = |now| pauses.paused(now).saturating_sub(paused_before).min(now - sent);
        let mut deadline = sent + timeout;
        let answer = {
            let mut request = self.generator.transport.send();
            loop {
                if let Ok(answer) = tokio::time::timeout_at(clock.instant(deadline).into(), &mut request).await {
                    break Some(answer);
                }
                let now = clock.now();
                deadline = sent + timeout + paused(now);
                if now >= deadline || paused(now) > timeout / 2 {
                    break None;
                }
            }
        };
        let now = clock.now();
        if is_spoiled(matches!(answer, Some(Ok(_))), now - sent, paused(now), timeout) {
            return Err(late());
        }
        match answer {
            Some(answer) => answer,
            None => Err(self.generator.transport.explain_timeout(timeout).await),
        }
    }
}

/// Whether a pause of ours leaves a request saying more about this machine than about the target.
fn is_spoiled(succeeded: bool, took: Duration, paused: Duration, timeout: Duration) -> bool {
    if succeeded {
        // Its latency is mostly ours, or it may have got through only thanks to the extra time.
        paused > took / 2 || (!paused.is_zero() && took > timeout)
    } else {
        // Servers hang up on a client that goes quiet for long.
        paused > timeout / 2
    }
}

fn late() -> RequestError {
    RequestError::unmeasured(Blindness::Late, "this machine was late")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_pause_that_could_have_decided_a_request_spoils_it() {
        let spoiled = |succeeded, took, paused| {
            is_spoiled(succeeded, Duration::from_millis(took), Duration::from_millis(paused), Duration::from_secs(1))
        };
        assert!(!spoiled(true, 900, 0) && !spoiled(false, 1_001, 0));
        assert!(!spoiled(true, 900, 60), "a slow answer is still slow");
        assert!(!spoiled(false, 1_060, 60), "a timeout with its time made up is the target's");
        assert!(spoiled(true, 301, 300) && spoiled(true, 1_030, 60) && spoiled(false, 3_000, 2_990));
    }
}
