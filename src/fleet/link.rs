//! The runner's side of one probe. It keeps the probe alive and on time, and takes each of its frames once.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::offset::Reading;
use super::wire::{Aim, DIALECT, Order, Report, Series, Unreached, VERSION, Wire};
use super::{Hosting, RecordSink, agent};
use crate::clock::Clock;
use crate::journal::{ProbeNews, Record};
use crate::model::{Place, Time};
use crate::probe::Batching;
use crate::text::{clipped, seconds};

const PING_EVERY: Duration = Duration::from_millis(500);
const PING_WHILE_ENDING: Duration = Duration::from_millis(50);
/// A ping that has no answer after this long has broken the stream.
const SILENCE: Duration = Duration::from_secs(2);
/// The round trips of which a new stream takes the fastest.
const FIRST_PINGS: usize = 16;
const REDIAL: Duration = Duration::from_millis(250);
const FIRST_TRIES: usize = 4;
/// How long the end of a run waits for a broken stream.
const LAST_CHANCE: Duration = Duration::from_secs(2);

/// What a link needs for a run.
pub struct Orders {
    pub series: Vec<Series>,
    pub batching: Batching,
    pub clock: Clock,
    pub sink: RecordSink,
    pub end: watch::Receiver<Option<Time>>,
}

/// One probe, as the runner knows it.
pub struct Link {
    place: usize,
    hosting: Arc<dyn Hosting>,
    session: Session,
    /// How many of its process's frames have been taken.
    received: u64,
    heard: Instant,
    is_silent: bool,
    /// The largest clock error that has been recorded.
    stated: Duration,
}

/// One stream to one process.
struct Session {
    wire: Wire,
    process: u64,
    reading: Reading,
}

impl Session {
    async fn open(hosting: &dyn Hosting, place: usize) -> Result<Self> {
        let mut wire = hosting.connect(place).await?;
        let hello = |report| match report {
            Report::Hello { version, dialect, process } => Some((version, dialect, process)),
            _ => None,
        };
        let (version, dialect, process) = ask(&mut wire, &Order::Hello, SILENCE, hello).await?;
        ensure!(
            version == VERSION && dialect == DIALECT,
            "its image has {} gameday {}, and this is {VERSION}; `gameday image push` makes an image that fits",
            if version == VERSION { "another build of" } else { "the version" },
            clipped(&version, 40),
        );
        let mut reading = read_clock(&mut wire).await?;
        for _ in 1..FIRST_PINGS {
            reading.update(read_clock(&mut wire).await?);
        }
        Ok(Self { wire, process, reading })
    }
}

/// Sends an order, and waits for the report that `wanted` picks. Frames that come meanwhile are asked for again later.
async fn ask<T>(wire: &mut Wire, order: &Order, limit: Duration, wanted: impl Fn(Report) -> Option<T>) -> Result<T> {
    wire.send(order).await?;
    let answer = async {
        loop {
            if let Some(answer) = wanted(wire.next().await?) {
                return Ok(answer);
            }
        }
    };
    timeout(limit, answer).await.with_context(|| format!("it gave no answer in {}", seconds(limit.as_secs_f64())))?
}

async fn read_clock(wire: &mut Wire) -> Result<Reading> {
    // At random, since the answer to an earlier stream's ping can still come.
    let (asked, sent) = (fastrand::u64(..), Instant::now());
    let pong = |report| match report {
        Report::Pong { id, at, .. } if id == asked => Some(at),
        _ => None,
    };
    let at = ask(wire, &Order::Ping { id: asked, received: 0, offset: None }, SILENCE, pong).await?;
    Ok(Reading::new(sent.into_std(), at, Instant::now().into_std()))
}

impl Link {
    /// Opens the first stream to a probe that is running.
    pub async fn first(index: usize, place: &Place, hosting: Arc<dyn Hosting>) -> Result<Self> {
        let mut opened = Session::open(&*hosting, index).await;
        for _ in 1..FIRST_TRIES {
            if opened.is_err() {
                sleep(REDIAL).await;
                opened = Session::open(&*hosting, index).await;
            }
        }
        let session = opened.with_context(|| format!("cannot use the probe on {}", place.node))?;
        let heard = Instant::now();
        Ok(Self { place: index, hosting, session, received: 0, heard, is_silent: false, stated: Duration::ZERO })
    }

    pub fn clock_error(&self) -> Duration {
        self.session.reading.error_at(Instant::now().into_std())
    }

    pub async fn reach(&mut self, aims: &[Aim], longest_request: Duration) -> Result<Vec<Unreached>> {
        let tried = |report| if let Report::Tried(unreached) = report { Some(unreached) } else { None };
        let limit = agent::time_to_try(aims.len(), longest_request) + SILENCE;
        ask(&mut self.session.wire, &Order::Try(aims.to_vec()), limit, tried).await
    }

    /// Records the probe's outcomes until the run ends, through any number of broken streams.
    pub async fn follow(mut self, mut orders: Orders) {
        self.state_error(self.clock_error(), &orders);
        while let Err(error) = self.listen(&mut orders).await {
            tracing::debug!("lost probe {}: {error:#}", self.place);
            if !std::mem::replace(&mut self.is_silent, true) {
                self.record(ProbeNews::Silent { since: orders.clock.at(self.heard.into_std()) }, &orders);
            }
            let has_ended = async {
                let _ = orders.end.wait_for(Option::is_some).await;
                sleep(LAST_CHANCE).await;
            };
            tokio::select! {
                () = self.reopen() => {}
                () = has_ended => return,
            }
        }
    }

    async fn reopen(&mut self) {
        let session = loop {
            sleep(REDIAL).await;
            match Session::open(&*self.hosting, self.place).await {
                Ok(session) => break session,
                Err(error) => tracing::debug!("probe {} is still lost: {error:#}", self.place),
            }
        };
        if session.process != self.session.process {
            self.received = 0;
        }
        self.session = session;
    }

    /// Returns once the probe has ended and all its frames are in, or with an error if the stream breaks.
    async fn listen(&mut self, orders: &mut Orders) -> Result<()> {
        // One ping is out at a time: its id, and when it was sent.
        let (mut ping, mut next_ping) = (None::<(u64, Instant)>, Instant::now());
        loop {
            let wake = ping.map_or(next_ping, |(_, sent)| sent.max(self.heard) + SILENCE);
            let report = tokio::select! {
                biased;
                report = self.session.wire.next() => report?,
                () = sleep_until(wake) => {
                    if ping.is_some() {
                        bail!("it fell silent");
                    }
                    ping = Some(self.ping(orders).await?);
                    continue;
                }
            };
            self.heard = Instant::now();
            match (report, ping) {
                (Report::Frame { number, batches }, _) if number == self.received => {
                    self.received += 1;
                    batches.into_iter().for_each(|batch| self.record(ProbeNews::Requests(batch), orders));
                }
                (Report::Pong { id, at, frames, is_idle }, Some((asked, sent))) if id == asked => {
                    let error = self.session.reading.update(Reading::new(sent.into_std(), at, self.heard.into_std()));
                    self.state_error(error, orders);
                    let has_ended = orders.end.borrow().is_some();
                    if self.catch_up(frames, orders).await? && is_idle && has_ended {
                        return Ok(());
                    }
                    if is_idle && !has_ended {
                        self.start(orders).await?;
                    }
                    (ping, next_ping) = (None, sent + if has_ended { PING_WHILE_ENDING } else { PING_EVERY });
                }
                _ => {}
            }
        }
    }

    async fn ping(&mut self, orders: &Orders) -> Result<(u64, Instant)> {
        let Session { wire, reading, .. } = &mut self.session;
        let end = *orders.end.borrow();
        if let Some(end) = end {
            wire.send(&Order::End(end)).await?;
        }
        let (id, sent) = (fastrand::u64(..), Instant::now());
        wire.send(&Order::Ping { id, received: self.received, offset: Some(reading.offset(orders.clock)) }).await?;
        Ok((id, sent))
    }

    async fn start(&mut self, orders: &Orders) -> Result<()> {
        let Session { wire, reading, .. } = &mut self.session;
        let (offset, series) = (reading.offset(orders.clock), orders.series.clone());
        wire.send(&Order::Start { offset, batching: orders.batching, series }).await
    }

    /// Asks for any of the probe's first `frames` that are missing, and returns whether all were in.
    async fn catch_up(&mut self, frames: u64, orders: &Orders) -> Result<bool> {
        if frames > self.received {
            return self.session.wire.send(&Order::Resend).await.map(|()| false);
        }
        if std::mem::take(&mut self.is_silent) {
            self.record(ProbeNews::Heard, orders);
        }
        Ok(true)
    }

    /// Records a clock error that is larger than any before. It is rounded up, so that few need a record.
    fn state_error(&mut self, error: Duration, orders: &Orders) {
        if error > self.stated {
            self.stated = error.saturating_add(error / 10);
            self.record(ProbeNews::ClockError { at_most: self.stated }, orders);
        }
    }

    fn record(&self, news: ProbeNews, orders: &Orders) {
        (orders.sink)(Record::Probe { place: self.place, news });
    }
}
