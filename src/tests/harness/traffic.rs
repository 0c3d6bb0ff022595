//! A stand-in for the load: it asks the scripted server what would become of each request.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio::time::sleep_until;

use super::World;
use super::client::{Client, Way};
use crate::clock::Clock;
use crate::journal::Pace;
use crate::journal::requests::{Batch, Class, Outcome, Sample};
use crate::model::Time;
use crate::playbook::{Playbook, Target};
use crate::probe::Generator;
use crate::probe::source::{BatchSink, Sending, Source};

/// What lies between the runner and what it sends requests to.
#[derive(Default)]
pub struct Network {
    /// Each answer names its pod, as with `backend_header`.
    pub names_pods: AtomicBool,
    /// Requests to the control URL time out.
    pub control_is_down: AtomicBool,
    /// Requests to the targets time out.
    pub targets_are_cut_off: AtomicBool,
    /// The way of every target's requests. It is read when the load starts.
    pub way: Mutex<Way>,
    /// The way from a probe's node, where it is another.
    pub ways_from: Mutex<BTreeMap<&'static str, Way>>,
    /// The nodes from which requests time out.
    pub failing_nodes: Mutex<BTreeSet<&'static str>>,
    /// What a cache or a load balancer answers for the targets, if it does not pass requests on.
    pub front_answers: Mutex<Option<Outcome>>,
    /// How many requests have been sent.
    pub sent: AtomicU64,
    /// The connections that have ended with a GOAWAY and without, for the next batch to report.
    pub closes: Mutex<(u64, u64)>,
}

/// Sends each target's requests as a model client. Each ends at once, in a batch of its own.
#[derive(Clone)]
pub struct ScriptedSource {
    world: World,
    /// The generator after these is the control URL's.
    targets: Vec<Target>,
    /// Empty for the runner's own requests.
    node: String,
}

struct Senders {
    tasks: JoinSet<()>,
    /// In microseconds of the run.
    end: Arc<AtomicU64>,
}

impl ScriptedSource {
    pub fn new(world: &World, playbook: &Playbook, node: &str) -> Self {
        let targets = playbook.targets.iter().filter(|it| it.sends_requests()).cloned().collect();
        Self { world: world.clone(), targets, node: node.into() }
    }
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
            let own_way = self.world.network.ways_from.lock().get(self.node.as_str()).cloned();
            let way = own_way.unwrap_or_else(|| self.world.network.way.lock().clone());
            let mut client = self.targets.get(target).map(|target| Client::of(way, target));
            senders.tasks.spawn(async move {
                for slot in 0.. {
                    sleep_until(clock.instant(pace.due(slot)).into()).await;
                    if pace.due(slot) >= Time(end.load(Ordering::SeqCst)) {
                        return;
                    }
                    let sample = Sample::new(slot..slot + 1, source.outcome(client.as_mut()));
                    let status = (sample.outcome == Outcome::Failed(Class::Status)).then_some(502);
                    let is_named =
                        sample.outcome == Outcome::Ok && source.world.network.names_pods.load(Ordering::SeqCst);
                    let backend = client.as_ref().filter(|_| is_named).and_then(|it| it.answered_by.as_deref());
                    let backend = backend.map(Arc::from);
                    let sample = Sample { latency: Duration::from_millis(1), status, backend, ..sample };
                    let (goaways, hangups) = std::mem::take(&mut *source.world.network.closes.lock());
                    sink(Batch { issued: slot + 1, goaways, hangups, ..Batch::new(target, &pace, vec![sample]) });
                }
            });
        }
        Ok(Box::new(senders))
    }
}

impl ScriptedSource {
    /// With no client, it is a request to the control URL.
    fn outcome(&self, client: Option<&mut Client>) -> Outcome {
        let network = &self.world.network;
        network.sent.fetch_add(1, Ordering::SeqCst);
        let is_cut_off = if client.is_none() { &network.control_is_down } else { &network.targets_are_cut_off };
        match client {
            _ if is_cut_off.load(Ordering::SeqCst) => Outcome::Failed(Class::Timeout),
            _ if network.failing_nodes.lock().contains(self.node.as_str()) => Outcome::Failed(Class::Timeout),
            None => Outcome::Ok,
            Some(client) => network.front_answers.lock().unwrap_or_else(|| client.send(&self.world.server)),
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
