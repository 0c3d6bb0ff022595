//! The one switch that stops a drill. The first cause to throw it is the one recorded.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::FutureExt;
use tokio_util::sync::CancellationToken;

use super::Recorder;
use crate::journal::Record;
use crate::model::{Stop, StopCause};

/// The drill has been stopped, and its cause recorded.
#[derive(Debug)]
pub struct Stopped;

/// A handle by which anything can stop the drill, or learn that it has been stopped.
#[derive(Clone)]
pub struct StopSwitch {
    token: CancellationToken,
    thrown: Arc<AtomicBool>,
    recorder: Recorder,
}

impl StopSwitch {
    pub fn new(recorder: Recorder) -> Self {
        Self { token: CancellationToken::new(), thrown: Arc::default(), recorder }
    }

    pub fn stop(&self, cause: StopCause, detail: impl Into<String>) -> Stopped {
        if !self.thrown.swap(true, Ordering::SeqCst) {
            self.recorder.record(Record::Stopped(Stop { cause, detail: detail.into() }));
            self.token.cancel();
        }
        Stopped
    }

    /// Marks the run as over, so that nothing can stop it any more.
    pub fn disarm(&self) {
        self.thrown.store(true, Ordering::SeqCst);
    }

    pub fn check(&self) -> Result<(), Stopped> {
        if self.thrown.load(Ordering::SeqCst) { Err(Stopped) } else { Ok(()) }
    }

    /// A token that a stop cancels.
    pub fn token(&self) -> CancellationToken {
        self.token.child_token()
    }

    /// Does the work unless the drill is stopped first; the work is not polled again after that.
    pub async fn unless<T>(&self, work: impl Future<Output = T>) -> Result<T, Stopped> {
        tokio::select! {
            biased;
            () = self.token.cancelled() => Err(Stopped),
            done = work => Ok(done),
        }
    }

    /// Wraps a task so that its panic stops the drill, which must not go on without any of its tasks.
    pub fn on_panic<F: Future<Output = ()>>(&self, name: &'static str, task: F) -> impl Future<Output = ()> + use<F> {
        let switch = self.clone();
        async move {
            if AssertUnwindSafe(task).catch_unwind().await.is_err() {
                switch.stop(StopCause::Step, format!("gameday met an internal error in {name}; please report it"));
            }
        }
    }
}
