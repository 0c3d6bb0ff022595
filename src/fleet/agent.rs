//! What a probe does. It sends for as long as its runner is heard, and keeps each frame until that has it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::{StreamExt, stream};
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::wire::{self, Aim, DIALECT, Order, Reader, Report, Series, Unreached, VERSION, Writer};
use crate::clock::Clock;
use crate::journal::Pace;
use crate::journal::requests::{Batch, Blindness, Outcome, Sample};
use crate::playbook::{Playbook, Target};
use crate::probe::source::{Sending, Source};
use crate::probe::{self, Batching, Generator};

/// How long it goes on sending with no word from its runner.
const ALONE: Duration = Duration::from_secs(25);
/// Time for the load's thread to start, so that the first slots are not late.
const LEAD: Duration = Duration::from_millis(20);
const TRIED_AT_ONCE: usize = 64;

/// Gives what sends a probe's requests.
pub type Sources = Box<dyn Fn(Batching) -> Arc<dyn Source> + Send + Sync>;

struct Agent {
    playbook: Playbook,
    sources: Sources,
    process: u64,
    clock: Clock,
    output: UnboundedSender<String>,
    batches: (UnboundedSender<Batch>, UnboundedReceiver<Batch>),
    /// How many frames it has made, and the last of them, which the runner has not acknowledged.
    frames: u64,
    kept: VecDeque<String>,
    /// The load, with the offset that it was started with.
    load: Option<(Box<dyn Sending>, i64)>,
    /// The wait for the requests in flight of a load that has ended.
    stopping: JoinSet<()>,
}

/// Obeys the orders on `input`, until that ends.
pub async fn serve(playbook: Playbook, sources: Sources, input: Reader, mut output: Writer) -> Result<()> {
    // A stream that takes nothing must not keep the load from being stopped.
    let (lines, mut unwritten) = mpsc::unbounded_channel::<String>();
    let writing = async {
        while let Some(line) = unwritten.recv().await {
            output.write_all(line.as_bytes()).await?;
            output.flush().await?;
        }
        Ok(())
    };
    let agent = Agent {
        playbook,
        sources,
        process: fastrand::u64(..),
        clock: Clock::start(),
        output: lines,
        batches: mpsc::unbounded_channel(),
        frames: 0,
        kept: VecDeque::new(),
        load: None,
        stopping: JoinSet::new(),
    };
    tokio::select! {
        ended = writing => ended,
        ended = agent.run(input) => ended,
    }
}

/// The longest that a probe takes to try this many targets.
pub(super) fn time_to_try(targets: usize, longest_request: Duration) -> Duration {
    probe::time_to_reach(longest_request) * targets.div_ceil(TRIED_AT_ONCE) as u32
}

impl Agent {
    async fn run(mut self, input: Reader) -> Result<()> {
        let (mut orders, mut heard) = (wire::lines(input), Instant::now());
        loop {
            tokio::select! {
                line = orders.next() => {
                    let Some(line) = line else { return Ok(()) };
                    // Half a line is left wherever a stream broke.
                    if let Ok(order) = serde_json::from_str(&line?) {
                        heard = Instant::now();
                        self.obey(order).await?;
                    }
                }
                Some(batch) = self.batches.1.recv() => self.frame(vec![batch]),
                Some(_) = self.stopping.join_next() => {}
                () = sleep_until(heard + ALONE), if self.load.is_some() => self.stop(),
            }
        }
    }

    async fn obey(&mut self, order: Order) -> Result<()> {
        match order {
            Order::Hello => {
                self.say(&Report::Hello { version: VERSION.into(), dialect: DIALECT, process: self.process })
            }
            Order::Ping { id, received, offset } => {
                let (at, is_idle) = (self.clock.now(), self.is_idle());
                self.frame(Vec::new());
                self.say(&Report::Pong { id, at, frames: self.frames, is_idle });
                while self.frames - (self.kept.len() as u64) < received && self.kept.pop_front().is_some() {}
                if let (Some((load, first)), Some(offset)) = (&self.load, offset) {
                    load.shift_clock(offset.saturating_sub(*first));
                }
            }
            Order::Try(aims) => {
                let unreached = self.try_all(aims).await?;
                self.say(&Report::Tried(unreached));
            }
            Order::Start { offset, batching, series } if self.is_idle() => self.start(offset, batching, series)?,
            Order::Start { .. } => {}
            Order::Resend => self.kept.iter().for_each(|frame| _ = self.output.send(frame.clone())),
            Order::End(at) => {
                self.load.iter().for_each(|(load, _)| load.end_at(at));
                self.stop();
            }
        }
        Ok(())
    }

    fn is_idle(&self) -> bool {
        self.load.is_none() && self.stopping.is_empty()
    }

    fn say(&self, report: &Report) {
        let _ = self.output.send(wire::line(report));
    }

    /// Writes these batches, with all others that are ready.
    fn frame(&mut self, mut batches: Vec<Batch>) {
        batches.extend(std::iter::from_fn(|| self.batches.1.try_recv().ok()));
        if !batches.is_empty() {
            let frame = wire::line(&Report::Frame { number: self.frames, batches });
            let _ = self.output.send(frame.clone());
            self.kept.push_back(frame);
            self.frames += 1;
        }
    }

    fn target(&self, aim: &Aim) -> Result<Target> {
        let mut target = self.playbook.targets.get(aim.target).context("the runner has another playbook")?.clone();
        if aim.is_headless {
            target.meet_headless_service();
        }
        Ok(target)
    }

    async fn try_all(&mut self, aims: Vec<Aim>) -> Result<Vec<Unreached>> {
        let mut tries = Vec::new();
        for aim in aims {
            let generator = generator(&self.target(&aim)?, &aim)?;
            tries.push(async move {
                let error = generator.reach().await.err()?;
                Some(Unreached { target: aim.target, class: error.class(), cause: error.with_way_out() })
            });
        }
        let tried: Vec<_> = stream::iter(tries).buffered(TRIED_AT_ONCE).collect().await;
        // All that a probe writes is in its pod's log.
        let redactor = self.playbook.redactor();
        Ok(tried.into_iter().flatten().map(|it| Unreached { cause: redactor.scrub(&it.cause), ..it }).collect())
    }

    /// Starts the load at the slots that are yet to come, which after a restart are not the first.
    fn start(&mut self, offset: i64, batching: Batching, series: Vec<Series>) -> Result<()> {
        let targets = series.iter().map(|it| Ok(Target { rate: it.pace.rate, ..self.target(&it.aim)? }));
        let targets: Vec<_> = targets.collect::<Result<_>>()?;
        // With too few, the slots that find none are unmeasured.
        let _ = probe::reserve_descriptors(&targets);
        let generators = targets.iter().zip(&series).map(|(target, it)| generator(target, &it.aim));
        let generators: Vec<_> = generators.collect::<Result<_>>()?;

        let clock = self.clock.ahead_by(offset);
        let from = clock.now() + LEAD;
        let firsts: Vec<_> = series.iter().map(|it| (it.aim.target, it.pace.slots_before(from))).collect();
        let mut paces = Vec::new();
        for (Series { pace, .. }, &(target, first)) in series.iter().zip(&firsts) {
            paces.push(Pace { origin: pace.due(first), ..*pace });
            if first > 0 {
                let missed = Sample::new(0..first, Outcome::Unmeasured(Blindness::ProbeSilent));
                let _ = self.batches.0.send(Batch::new(target, pace, vec![missed]));
            }
        }
        let batches = self.batches.0.clone();
        let sink = Box::new(move |batch: Batch| {
            let (target, first) = firsts[batch.target];
            let _ = batches.send(Batch { target, issued: batch.issued + first, first: batch.first + first, ..batch });
        });
        let load = (self.sources)(batching).start(generators.into_iter().zip(paces).collect(), clock, sink)?;
        self.load = Some((load, offset));
        Ok(())
    }

    fn stop(&mut self) {
        if let Some((load, _)) = self.load.take() {
            self.stopping.spawn(load.stop());
        }
    }
}

fn generator(target: &Target, aim: &Aim) -> Result<Generator> {
    let url = match &target.url {
        Some(url) => url.reveal()?,
        None => target.url_at(aim.address.as_deref().unwrap_or_default()),
    };
    Generator::new(target, &url, None).with_context(|| format!("target {}", target.name))
}
