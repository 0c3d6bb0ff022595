//! Holds the cluster's Lease, and listens on it for `gameday abort`.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use super::halt::{Halt, Halted};
use crate::k8s::client::lease::{self, Lease};
use crate::k8s::client::{ApiError, Cluster, SHORT_RETRY, retry};
use crate::model::StopCause;
use crate::plan::guards;

const POLL: Duration = Duration::from_millis(250);
const RENEW: Duration = Duration::from_secs(2);
/// Long enough for a slow server, and short enough to try again after a silent connection.
const CALL: Duration = Duration::from_secs(4);
/// Short of the Lease's duration, whose clock has only whole seconds.
const TRUST: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Lock {
    cluster: Cluster,
    run: String,
    halt: Halt,
    /// When the last renewal that worked was sent; `None` while the Lease is not ours.
    renewed: Arc<Mutex<Option<Stamp>>>,
}

/// The monotonic clock stands still while a laptop sleeps, and the wall clock can be set back.
#[derive(Clone, Copy)]
struct Stamp(Instant, SystemTime);

impl Stamp {
    fn now() -> Self {
        Self(Instant::now(), SystemTime::now())
    }

    fn age(self) -> Duration {
        self.0.elapsed().max(self.1.elapsed().unwrap_or_default())
    }
}

impl Lock {
    pub fn new(cluster: Cluster, run: String, halt: Halt) -> Self {
        Self { cluster, run, halt, renewed: Arc::default() }
    }

    /// Takes the Lease, or says who has it.
    pub async fn take(&self, holder: &str) -> Result<(), String> {
        let attempt = || async {
            let sent = Stamp::now();
            let seen = lease::read(&self.cluster).await?;
            match seen {
                Some(seen) if seen.remaining.is_some() && seen.run != self.run => Ok(Err(guards::busy(&seen.holder))),
                _ => lease::take(&self.cluster, seen.as_ref(), &self.run, holder, None).await.map(|()| Ok(sent)),
            }
        };
        let taken = retry(SHORT_RETRY, attempt).await;
        *self.renewed.lock() = Some(taken.map_err(|error| format!("cannot take the cluster's Lease: {error}"))??);
        Ok(())
    }

    /// Call before every write: another drill, or a restore, may start once the Lease has lapsed.
    pub fn check(&self) -> Result<(), Halted> {
        if self.renewed.lock().is_some_and(|renewed| renewed.age() > TRUST) {
            let detail = format!(
                "the Lease was not renewed for {} s, because the API server did not answer or this machine was paused",
                TRUST.as_secs()
            );
            self.halt.stop(StopCause::LeaseLost, detail);
        }
        self.halt.check()
    }

    /// Runs until it is dropped. It goes on after a stop, to keep others out during the undo.
    pub async fn keep(self) {
        loop {
            let renewed = *self.renewed.lock();
            if let Ok(Ok(seen)) = timeout(CALL, lease::read(&self.cluster)).await {
                let _ = timeout(CALL, self.tend(seen, renewed)).await;
            }
            let _ = self.check();
            sleep(POLL).await;
        }
    }

    async fn tend(&self, seen: Option<Lease>, renewed: Option<Stamp>) {
        // A drill that is still in its baseline holds nothing, and is asked on the aborter's own Lease.
        let is_for_us = |lease: &&Lease| lease.run == self.run || lease.run == super::abort::ANYONE;
        let live = seen.as_ref().filter(|lease| lease.remaining.is_some()).filter(is_for_us);
        if let Some(by) = live.and_then(|lease| lease.abort.as_ref()) {
            self.halt.stop(StopCause::Requested, format!("{by} ran `gameday abort`"));
        }
        let Some(renewed) = renewed else { return };
        match seen {
            Some(lease) if lease.run == self.run => {
                let sent = Stamp::now();
                // Looked at before the renewal hides it.
                let _ = self.check();
                if renewed.age() >= RENEW && lease::renew(&self.cluster, &lease).await.is_ok() {
                    *self.renewed.lock() = Some(sent);
                }
            }
            Some(lease) => drop(self.halt.stop(StopCause::LeaseLost, format!("the Lease went to {}", lease.holder))),
            None => drop(self.halt.stop(StopCause::LeaseLost, "someone deleted the Lease")),
        }
    }

    /// Stop `keep` first.
    pub async fn release(&self) -> Result<(), ApiError> {
        if self.renewed.lock().take().is_none() {
            return Ok(());
        }
        let releasing = retry(CALL, || lease::release(&self.cluster, &self.run));
        // A Lease that is left behind lapses by itself.
        timeout(CALL, releasing).await.unwrap_or(Ok(()))
    }
}
