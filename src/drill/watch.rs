//! A run that only measures. Its faults are found afterwards, in what it recorded of the cluster.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::sleep;

use super::measurement::{Measurement, StartError};
use super::{Ports, Prepared, progress};
use crate::analysis::result::RunResult;
use crate::analysis::{live, replay};
use crate::journal::{Entry, Record};
use crate::model::{StopCause, Time};
use crate::recorder::Recorder;

const TICK: Duration = Duration::from_millis(200);
/// How much of the past is held in memory. It is longer than any request can take.
const MEMORY: Duration = Duration::from_mins(10);
const FORGET_EVERY: Duration = Duration::from_secs(30);
/// The least time between two records of gaps, so that a flapping target floods no channel.
const NEWS_APART: Duration = Duration::from_secs(30);

/// A watch that has begun.
pub struct Watch {
    measurement: Measurement,
}

impl Watch {
    /// Begins the journal, the load and the watches.
    pub fn start(mut prepared: Prepared, ports: Ports) -> Result<Self, StartError> {
        let measurement = Measurement::start(&mut prepared, ports)?;
        let (findings, not_checked) = (prepared.plan.findings, prepared.plan.not_checked);
        measurement.recorder.record(Record::Findings { findings, not_checked });
        Ok(Self { measurement })
    }

    pub fn recorder(&self) -> Recorder {
        self.measurement.recorder.clone()
    }

    /// Watches until `end`, which is no abort. It fails if the journal cannot be read back.
    pub async fn run(self, end: impl Future<Output = ()>) -> anyhow::Result<RunResult> {
        let (recorder, switch) = (self.recorder(), self.measurement.switch.clone());
        let following = switch.on_panic("the watch", async {
            let error = follow(&recorder).await;
            switch.stop(StopCause::JournalFailed, format!("the journal cannot be written: {error}"));
        });
        tokio::select! {
            _ = switch.unless(following) => {}
            () = end => {}
        }
        switch.disarm();
        self.measurement.stop().await;

        // A journal that was cut short gives an incomplete result.
        let is_whole = recorder.journal.sync().await.is_ok();
        let mut analysis = replay::analyse(recorder.journal.read()?)?;
        if is_whole {
            // Stamped with the end of what was seen, since reading a day back takes a while.
            let last = Entry { t: analysis.log().now, record: analysis.last_record() };
            recorder.journal.append(&last);
            analysis.add(&last);
        }
        Ok(progress::result(&mut analysis))
    }
}

/// Tells of new gaps and forgets the past, until the journal fails. Returns why it did.
async fn follow(recorder: &Recorder) -> String {
    let mut latest_gaps = vec![None; recorder.header.targets.len()];
    let mut untold = BTreeSet::new();
    let (mut told, mut forgotten) = (None::<Time>, Time::ZERO);
    loop {
        sleep(TICK).await;
        if let Some(error) = recorder.journal.failure() {
            return error;
        }
        let now = recorder.clock.now();
        recorder.ask(|analysis| {
            for (target, latest) in analysis.log().targets.iter().zip(&mut latest_gaps) {
                let start = live::latest_gap_start(analysis.log(), target);
                if start > *latest {
                    *latest = start;
                    untold.insert(target.info.name.clone());
                }
            }
            if now - forgotten >= FORGET_EVERY {
                analysis.forget_before(now - MEMORY);
                forgotten = now;
            }
        });
        if !untold.is_empty() && told.is_none_or(|told| now - told >= NEWS_APART) {
            recorder.record(Record::GapsOpened { targets: std::mem::take(&mut untold).into_iter().collect() });
            told = Some(now);
        }
    }
}
