//! Runs one generator to its end, with a progress bar.

use std::fs::File;
use std::io::Write;
use std::time::Duration;

use chrono::Utc;
use indicatif::{ProgressBar, ProgressStyle};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

use crate::analysis::backends;
use crate::analysis::traffic::Traffic;
use crate::clock::Clock;
use crate::journal::requests::{Batch, Class};
use crate::journal::{Entry, Record};
use crate::model::Time;
use crate::probe::{self, Batching, Generator};
use crate::report;
use crate::report::probe::ProbeResult;
use crate::terminal::exit::Failure;
use crate::terminal::output::say;
use crate::text::thousands;

/// How long requests in flight get after Ctrl-C.
const GRACE: Duration = Duration::from_millis(500);

/// Sends for `duration`, or until Ctrl-C, and writes each batch to `record`.
pub async fn measure(generator: Generator, duration: Duration, record: Option<File>) -> Result<ProbeResult, Failure> {
    let mut interrupt = signal(SignalKind::interrupt()).map_err(Failure::refused)?;
    let mut terminate = signal(SignalKind::terminate()).map_err(Failure::refused)?;
    let (clock, started_at) = (Clock::start(), Utc::now());
    let (pace, end) = (generator.pace(Time::ZERO), Time::ZERO + duration);
    let (sink, batches) = mpsc::unbounded_channel();
    let load = probe::start(vec![(generator, pace)], clock, Batching::EverySlice, move |batch| _ = sink.send(batch))
        .map_err(Failure::refused)?;
    load.end_at(end);

    let stop = async {
        let mut interrupted = std::pin::pin!(async {
            tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
        });
        let on_time = tokio::time::timeout_at(clock.instant(end).into(), &mut interrupted).await.is_err();
        let patience = async {
            if on_time {
                interrupted.await;
            }
            tokio::time::sleep(GRACE).await;
        };
        tokio::select! { causes = load.stop() => causes, () = patience => Vec::new() }
    };
    let (causes, traffic) = tokio::join!(stop, follow(batches, Traffic::new(pace), clock, duration, record));

    let mut target = report::traffic_result(traffic.summary());
    target.backends = backends::of_traffic(&traffic);
    let causes = causes.into_iter().flatten().map(|(class, cause): (Class, _)| (class.name(), cause)).collect();
    Ok(ProbeResult { started_at, target, causes })
}

/// Takes in batches until the load has ended.
async fn follow(
    mut batches: mpsc::UnboundedReceiver<Batch>,
    mut traffic: Traffic,
    clock: Clock,
    duration: Duration,
    mut record: Option<File>,
) -> Traffic {
    let style = ProgressStyle::with_template("{bar:30} {msg}").unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::new(duration.as_micros() as u64).with_style(style);
    while let Some(batch) = batches.recv().await {
        traffic.add(&batch);
        if let Some(Err(error)) = record.as_mut().map(|file| append(file, clock.now(), batch)) {
            say(&format!("gameday: cannot write the record, which ends here: {error}"));
            record = None;
        }
        if !bar.is_hidden() {
            let tally = traffic.tally(Time::ZERO, Time::MAX);
            bar.set_message(format!("{} sent, {} failed", thousands(tally.sent()), thousands(tally.failed)));
            bar.set_position(clock.now().0);
        }
    }
    bar.finish_and_clear();
    traffic.finish();
    traffic
}

fn append(file: &mut File, t: Time, batch: Batch) -> std::io::Result<()> {
    let line = serde_json::to_string(&Entry { t, record: Record::Requests(batch) })? + "\n";
    file.write_all(line.as_bytes())
}
