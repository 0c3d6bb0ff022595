//! Runs the load on a thread and runtime of its own, so that nothing else can delay it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::Context;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::Generator;
use super::pacer::{LoadState, Pacer};
use super::pauses::BEAT;
use super::timer::Timer;
use crate::clock::Clock;
use crate::journal::Pace;
use crate::journal::requests::{Batch, Class, SLICE};
use crate::model::Time;

/// A slice's batch waits this long for its last answers. A slice in two batches is stored twice over.
const STRAGGLERS: Duration = Duration::from_millis(20);

/// How often outcomes are handed over.
#[derive(Debug, Clone, Copy, serde::Serialize, serde::Deserialize)]
pub enum Batching {
    /// For aborts and the display to follow at once.
    EverySlice,
    /// For a drill's probes, of which there can be hundreds.
    TwiceASecond,
    /// For a long run at low rates, whose journal would be mostly the batches' own keys.
    EverySecond,
}

impl Batching {
    fn micros(self) -> u64 {
        match self {
            Self::EverySlice => SLICE,
            Self::TwiceASecond => 500_000,
            Self::EverySecond => 1_000_000,
        }
    }
}

/// For each target, the first cause seen for each class of failure.
pub type Causes = Vec<BTreeMap<Class, String>>;

/// The running load. Dropping it abandons the requests in flight.
pub struct Load {
    state: Arc<LoadState>,
    finished: oneshot::Receiver<Causes>,
}

/// Starts sending. A generator's index is its batches' `target`.
/// The sink is called on the load's thread, so any time that it takes makes requests late.
pub fn start(
    generators: Vec<(Generator, Pace)>,
    clock: Clock,
    batching: Batching,
    sink: impl Fn(Batch) + Send + Sync + 'static,
) -> anyhow::Result<Load> {
    let state = Arc::new(LoadState::new(clock));
    let (finish, finished) = oneshot::channel();
    let (started, has_started) = std::sync::mpsc::channel();
    let pacer =
        |(generator, pace)| Arc::new(Pacer { generator, pace, buffer: Default::default(), state: state.clone() });
    let engine = Engine { pacers: generators.into_iter().map(pacer).collect(), state: state.clone(), batching, sink };

    // The runtime is made on its own thread, since one cannot be dropped inside another.
    let work = move || match engine.launch() {
        Err(error) => _ = started.send(Err(error)),
        Ok((runtime, schedules)) => {
            let _ = started.send(Ok(()));
            let causes = runtime.block_on(engine.supervise(&schedules, &finish));
            // A name lookup that is under way cannot be cancelled.
            runtime.shutdown_background();
            drop(engine);
            let _ = finish.send(causes);
        }
    };
    std::thread::Builder::new().name("load".into()).spawn(work).context("cannot start the load's thread")?;
    has_started.recv()?.context("cannot start the load")?;
    Ok(Load { state, finished })
}

impl Load {
    /// Slots due at or after `end` will not be sent.
    pub fn end_at(&self, end: Time) {
        self.state.end.fetch_min(end.0, Relaxed);
    }

    /// Has its clock read this many microseconds more than the one that it was started with.
    pub fn shift_clock(&self, micros: i64) {
        self.state.shift.store(micros, Relaxed);
    }

    /// Sends no more, and returns once the requests in flight have ended and the sink has them all.
    pub async fn stop(self) -> Causes {
        self.end_at(self.state.clock().now());
        self.finished.await.unwrap_or_default()
    }
}

/// What the load's thread owns: the pacers, and the sink for their batches.
struct Engine<S> {
    pacers: Vec<Arc<Pacer>>,
    state: Arc<LoadState>,
    batching: Batching,
    sink: S,
}

impl<S: Fn(Batch)> Engine<S> {
    fn launch(&self) -> std::io::Result<(tokio::runtime::Runtime, Vec<JoinHandle<()>>)> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let schedules = {
            let _inside = runtime.enter();
            let schedule = |pacer: &Arc<Pacer>| Ok(tokio::spawn(pacer.clone().run(Timer::new()?)));
            self.pacers.iter().map(schedule).collect::<std::io::Result<_>>()?
        };
        Ok((runtime, schedules))
    }

    /// Beats for the pause detector and sends the batches, until the load has ended or been abandoned.
    async fn supervise(&self, schedules: &[JoinHandle<()>], owner: &oneshot::Sender<Causes>) -> Causes {
        let (mut flushed, every) = (Time::ZERO, self.batching.micros());
        loop {
            let now = self.state.clock().now();
            self.state.pauses.beat(now);
            let ended = schedules.iter().all(JoinHandle::is_finished)
                && self.pacers.iter().all(|pacer| pacer.buffer.lock().in_flight() == 0);
            if ended || owner.is_closed() {
                self.flush(Time::MAX);
                return self.pacers.iter().map(|pacer| pacer.buffer.lock().causes.clone()).collect();
            }
            let whole_slices = Time((now - STRAGGLERS).0 / every * every);
            if whole_slices > flushed {
                self.flush(whole_slices);
                flushed = whole_slices;
            }
            tokio::time::sleep(BEAT).await;
        }
    }

    fn flush(&self, until: Time) {
        for (target, pacer) in self.pacers.iter().enumerate() {
            let batch = pacer.buffer.lock().batch(target, &pacer.pace, until);
            if let Some(mut batch) = batch {
                if let Some(counts) = pacer.generator.transport.counts() {
                    counts.move_to(&mut batch);
                }
                (self.sink)(batch);
            }
        }
    }
}
