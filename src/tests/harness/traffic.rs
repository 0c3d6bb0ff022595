//! A stand-in for the load: it asks the scripted server what would become of each request.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use apiserver::Traffic;
use futures_util::future::BoxFuture;
use tokio::task::JoinSet;
use tokio::time::sleep_until;

use super::World;
use crate::clock::Clock;
use crate::journal::Pace;
use crate::journal::requests::{Batch, Class, Outcome, Sample};
use crate::model::Time;
use crate::probe::Generator;
use crate::probe::source::{BatchSink, Sending, Source};

/// What is wrong between the runner and what it sends requests to.
#[derive(Default)]
pub struct Network {
    /// Requests to the control URL time out.
    pub control_is_down: AtomicBool,
    /// Requests to the targets time out.
    pub targets_are_cut_off: AtomicBool,
}

/// Sends every target's requests to `checkout`. Each ends at once, in a batch of its own.
#[derive(Clone)]
pub struct ScriptedSource {
    pub world: World,
    /// The generator after these is the control URL's.
    pub targets: usize,
}

struct Senders {
    tasks: JoinSet<()>,
    /// In microseconds of the run.
    end: Arc<AtomicU64>,
}

impl Source for ScriptedSource {
    fn start(
        &self,
        generators: Vec<(Generator, Pace)>,
        clock: Clock,
        sink: BatchSink,
    ) -> anyhow::Result<Box<dyn Sending>> {
        let mut senders = Senders { tasks: JoinSet::new(), end: Arc::new(AtomicU64::new(u64::MAX)) };
        let sink = Arc::new(sink);
        for (target, (_, pace)) in generators.into_iter().enumerate() {
            let (source, sink, end) = (self.clone(), sink.clone(), senders.end.clone());
            senders.tasks.spawn(async move {
                for slot in 0.. {
                    sleep_until(clock.instant(pace.due(slot)).into()).await;
                    if pace.due(slot) >= Time(end.load(Ordering::SeqCst)) {
                        return;
                    }
                    let sample = Sample::new(slot..slot + 1, source.outcome(target, slot));
                    let sample = Sample { latency: Duration::from_millis(1), ..sample };
                    sink(Batch { issued: slot + 1, ..Batch::new(target, &pace, vec![sample]) });
                }
            });
        }
        Ok(Box::new(senders))
    }
}

impl ScriptedSource {
    fn outcome(&self, target: usize, slot: u64) -> Outcome {
        let (network, is_control) = (&self.world.network, target == self.targets);
        let is_cut_off = if is_control { &network.control_is_down } else { &network.targets_are_cut_off };
        if is_cut_off.load(Ordering::SeqCst) {
            return Outcome::Failed(Class::Timeout);
        }
        if is_control {
            return Outcome::Ok;
        }
        match self.world.server.request("default/checkout", slot as usize) {
            Traffic::Served { .. } => Outcome::Ok,
            Traffic::Refused => Outcome::Failed(Class::Refused),
            Traffic::Dropped => Outcome::Failed(Class::Timeout),
        }
    }
}

impl Sending for Senders {
    fn end_at(&self, end: Time) {
        self.end.store(end.0, Ordering::SeqCst);
    }

    fn stop(mut self: Box<Self>) -> BoxFuture<'static, ()> {
        Box::pin(async move { self.tasks.shutdown().await })
    }
}
