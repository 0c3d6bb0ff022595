//! A stand-in for the probes' pods: the real agent as a task, behind a stream that a test can spoil.

use std::collections::BTreeMap;
use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex, split};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::traffic::ScriptedSource;
use super::{SEED, World};
use crate::drill::Prepared;
use crate::fleet::agent::{self, Sources};
use crate::fleet::wire::{VERSION, Wire};
use crate::fleet::{Fleet, Hosting, RecordSink};
use crate::playbook::Playbook;

const BUFFER: usize = 1 << 20;
const LOOK_EVERY: Duration = Duration::from_millis(20);

/// What becomes of the bytes between a probe and its runner.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Stream {
    #[default]
    Sound,
    /// None arrive, and nobody is told.
    Cut,
    /// It ends now and then, in the middle of a line.
    Brittle,
    /// The probe's process is gone, and starts afresh once this is over.
    Dead,
    /// The probe says that it is of another version.
    Foreign,
}

/// The state of each node's probe.
#[derive(Default)]
pub struct Probes {
    streams: Mutex<BTreeMap<String, Stream>>,
    has_lost_runner: AtomicBool,
    pub are_removed: AtomicBool,
    pods: Mutex<JoinSet<()>>,
}

impl Probes {
    pub fn set(&self, node: &str, stream: Stream) {
        self.streams.lock().insert(node.into(), stream);
    }

    pub(super) fn lose_runner(&self) {
        self.has_lost_runner.store(true, Ordering::SeqCst);
    }

    fn stream(&self, node: &str) -> Stream {
        if self.has_lost_runner.load(Ordering::SeqCst) {
            return Stream::Cut;
        }
        self.streams.lock().get(node).copied().unwrap_or_default()
    }
}

/// Starts the probes of a plan, if it has any.
pub async fn launch(world: &World, prepared: &Prepared) -> Result<Option<Fleet>> {
    let Some(planned) = &prepared.plan.probes else { return Ok(None) };
    let start = |node: &String| {
        let (door, visitors) = mpsc::unbounded_channel();
        let pod = Pod { world: world.clone(), playbook: prepared.playbook.clone(), node: node.clone() };
        world.probes.pods.lock().spawn(pod.clone().run(visitors));
        (pod, door)
    };
    let pods = planned.places.iter().map(|place| start(&place.node)).collect();
    let mut fleet = Fleet::new(planned.places.clone(), Arc::new(Pods { world: world.clone(), pods }));
    fleet.launch().await.map(|()| Some(fleet))
}

struct Pods {
    world: World,
    /// Each with the way to attach a stream to it.
    pods: Vec<(Pod, UnboundedSender<DuplexStream>)>,
}

impl Hosting for Pods {
    fn start(&self) -> BoxFuture<'_, Result<()>> {
        Box::pin(async { Ok(()) })
    }

    fn connect(&self, place: usize) -> BoxFuture<'_, Result<Wire>> {
        Box::pin(async move {
            let (pod, door) = &self.pods[place];
            ensure!(!matches!(pod.stream(), Stream::Cut | Stream::Dead), "no route to {}", pod.node);
            let (ours, theirs) = duplex(BUFFER);
            door.send(theirs)?;
            let (reader, writer) = split(ours);
            Ok(Wire::new(Box::new(reader), Box::new(writer), Box::new(())))
        })
    }

    fn tend(&self, _: RecordSink) -> BoxFuture<'_, ()> {
        Box::pin(pending())
    }

    fn remove(&self) -> BoxFuture<'_, Result<()>> {
        self.world.probes.pods.lock().abort_all();
        self.world.probes.are_removed.store(true, Ordering::SeqCst);
        Box::pin(async { Ok(()) })
    }
}

#[derive(Clone)]
struct Pod {
    world: World,
    playbook: Playbook,
    node: String,
}

impl Pod {
    fn stream(&self) -> Stream {
        if self.world.server.has_power(&self.node) { self.world.probes.stream(&self.node) } else { Stream::Dead }
    }

    /// Runs the agent, afresh after each death.
    async fn run(self, mut visitors: UnboundedReceiver<DuplexStream>) {
        loop {
            self.until(|stream| stream != Stream::Dead).await;
            let (outside, inside) = duplex(BUFFER);
            let (stdin, stdout) = split(inside);
            let source = ScriptedSource::new(&self.world, &self.playbook, &self.node);
            let sources: Sources = Box::new(move |_| Arc::new(source.clone()));
            tokio::select! {
                ended = agent::serve(self.playbook.clone(), sources, Box::new(stdin), Box::new(stdout)) => ended.unwrap(),
                () = self.relay(outside, &mut visitors) => {}
                () = self.until(|stream| stream == Stream::Dead) => {}
            }
        }
    }

    async fn until(&self, is_so: impl Fn(Stream) -> bool) {
        while !is_so(self.stream()) {
            sleep(LOOK_EVERY).await;
        }
    }

    /// Joins the agent to the stream that was attached last. As in a container, output with no stream is lost.
    async fn relay(&self, mut agent: DuplexStream, visitors: &mut UnboundedReceiver<DuplexStream>) {
        let (mut attached, mut random) = (None::<DuplexStream>, fastrand::Rng::with_seed(*SEED));
        loop {
            let (mut said, mut told) = (Vec::with_capacity(4096), Vec::with_capacity(4096));
            tokio::select! {
                biased;
                Some(visitor) = visitors.recv() => attached = Some(visitor),
                _ = agent.read_buf(&mut said) => {}
                read = async { attached.as_mut().unwrap().read_buf(&mut told).await }, if attached.is_some() => {
                    attached.take_if(|_| read.unwrap_or(0) == 0);
                }
            }
            let breaks = self.stream() == Stream::Brittle && random.u8(..100) == 0;
            match self.stream() {
                Stream::Cut => continue,
                Stream::Foreign => said = String::from_utf8(said).unwrap().replace(VERSION, "9.9.9").into_bytes(),
                _ if breaks => [&mut said, &mut told].into_iter().for_each(|bytes| bytes.truncate(bytes.len() / 2)),
                _ => {}
            }
            agent.write_all(&told).await.unwrap();
            if let Some(runner) = &mut attached {
                let is_open = runner.write_all(&said).await.is_ok();
                attached.take_if(|_| breaks || !is_open);
            }
        }
    }
}
