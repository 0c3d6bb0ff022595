//! The one switch that stops a drill. The first cause to throw it is the one recorded.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio_util::sync::CancellationToken;

use super::notify::Notifier;
use super::recorder::Recorder;
use crate::journal::Record;
use crate::model::{Stop, StopCause};

#[derive(Debug)]
pub struct Halted;

#[derive(Clone)]
pub struct Halt {
    token: CancellationToken,
    thrown: Arc<AtomicBool>,
    recorder: Recorder,
    notifier: Arc<Notifier>,
}

impl Halt {
    pub fn new(recorder: Recorder, notifier: Arc<Notifier>) -> Self {
        Self { token: CancellationToken::new(), thrown: Arc::default(), recorder, notifier }
    }

    pub fn stop(&self, cause: StopCause, detail: impl AsRef<str>) -> Halted {
        if !self.thrown.swap(true, Ordering::SeqCst) {
            let stop = Stop { cause, detail: self.recorder.secrets.scrub(detail.as_ref()) };
            self.recorder.record(Record::Stopped(stop.clone()));
            self.token.cancel();
            self.notifier.aborted(&stop);
        }
        Halted
    }

    /// From now on the run is over, and nothing can stop it.
    pub fn disarm(&self) {
        self.thrown.store(true, Ordering::SeqCst);
    }

    pub fn check(&self) -> Result<(), Halted> {
        if self.thrown.load(Ordering::SeqCst) { Err(Halted) } else { Ok(()) }
    }

    pub async fn halted(&self) {
        self.token.cancelled().await;
    }

    /// Does the work unless the drill is stopped first; the work is not polled again after that.
    pub async fn unless<T>(&self, work: impl Future<Output = T>) -> Result<T, Halted> {
        tokio::select! {
            biased;
            () = self.halted() => Err(Halted),
            done = work => Ok(done),
        }
    }
}
