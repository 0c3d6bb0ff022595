//! What a drill and a watch have in common: the journal, the load and the observer.

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use tokio::sync::mpsc::{self, UnboundedReceiver};
use tokio::task::{JoinHandle, JoinSet};

use super::alerts::AlertFollower;
use super::header::header;
use super::observer::Observer;
use super::{Ports, Prepared};
use crate::clock::Clock;
use crate::fleet::Fleet;
use crate::journal::requests::Batch;
use crate::journal::{Pace, Record, TargetInfo};
use crate::model::{Mode, Time};
use crate::playbook::Target;
use crate::probe::source::Sending;
use crate::probe::{Batching, Generator};
use crate::recorder::{Recorder, StopSwitch};

/// Time for the load's thread to start, so that the first slots are not late.
const LEAD: Duration = Duration::from_millis(50);
/// The same for probes, besides the time that the order takes to come to them.
const PROBES_LEAD: Duration = Duration::from_millis(300);
const TICK: Duration = Duration::from_millis(200);

/// A run's load and watches, at work.
pub struct Measurement {
    pub recorder: Recorder,
    pub switch: StopSwitch,
    pub observer: Observer,
    pub alerts: Option<AlertFollower>,
    load: Box<dyn Sending>,
    pump: JoinHandle<()>,
    /// The run's clock and the follower of its alerts, where it has them.
    tasks: JoinSet<()>,
}

/// Why a run did not start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("refused: {0}")]
    Refused(String),
    #[error("control: {0:#}")]
    BadControl(anyhow::Error),
    #[error("{0:#}")]
    NoLoad(anyhow::Error),
}

impl Measurement {
    /// Begins the journal, the load and the watches. It takes the targets and the groundwork out of `prepared`.
    pub fn start(prepared: &mut Prepared, ports: Ports) -> Result<Self, StartError> {
        if let Some(why) = prepared.refusal() {
            return Err(StartError::Refused(why));
        }
        let control = prepared.playbook.control.as_ref().map(|url| Generator::control(&url.reveal()?));
        let control = control.transpose().map_err(StartError::BadControl)?;

        let (clock, started_at) = start_clock();
        let origin = Time::ZERO + ports.fleet.as_ref().map(Fleet::lead).map_or(LEAD, |lead| lead + PROBES_LEAD);
        let mut aims = Vec::new();
        let mut generators = Vec::new();
        let mut targets = Vec::new();
        // For each generator, the index that its batches have in the journal.
        let mut series = Vec::new();
        for target in std::mem::take(&mut prepared.targets) {
            let pace = Pace { origin, ..target.info.pace };
            aims.extend(target.aim.map(|aim| (aim, pace)));
            if let Some(generator) = target.generator {
                generators.push((generator, pace));
                series.push(targets.len());
            }
            targets.push(TargetInfo { pace, ..target.info });
        }
        let control_pace = control.as_ref().map(|control| control.pace(origin));
        generators.extend(control.zip(control_pace));
        series.push(targets.len());

        // Batches go by way of a task, so that the load never waits for the analysis.
        let (sender, records) = mpsc::unbounded_channel();
        let load = match ports.fleet {
            Some(fleet) => {
                let is_watch = prepared.playbook.mode() == Mode::Watch;
                let batching = if is_watch { Batching::EverySecond } else { Batching::TwiceASecond };
                let sink = Arc::new(move |record| _ = sender.send(record));
                fleet.start(&aims, prepared.longest_request(), (clock, batching), sink)
            }
            None => {
                let numbered = move |batch: Batch| Record::Requests(Batch { target: series[batch.target], ..batch });
                let sink = Box::new(move |batch| _ = sender.send(numbered(batch)));
                ports.source.start(generators, clock, sink).map_err(StartError::NoLoad)?
            }
        };

        let header = header(prepared, started_at, targets, control_pace);
        let recorder = Recorder::new(clock, header, prepared.redactor.clone(), ports.journal, ports.sinks);
        let switch = StopSwitch::new(recorder.clone());
        let pump = tokio::spawn(switch.on_panic("the load's records", record_all(records, recorder.clone())));
        let is_all_paced =
            prepared.plan.probes.is_none() && prepared.playbook.targets.iter().all(Target::sends_requests);
        let mut tasks = JoinSet::new();
        if !is_all_paced {
            tasks.spawn(switch.on_panic("the run's clock", tick(recorder.clone())));
        }
        let alerts = ports.alerts.map(|source| AlertFollower::new(&prepared.playbook, source, recorder.clone()));
        if let Some(alerts) = alerts.clone() {
            tasks.spawn(switch.on_panic("following the alerts", alerts.follow()));
        }
        let observer = Observer::start(std::mem::take(&mut prepared.groundwork), prepared, &recorder, &switch);
        Ok(Self { recorder, switch, observer, alerts, load, pump, tasks })
    }

    /// Sends nothing that is due from now on.
    pub fn end_load(&self) {
        self.load.end_at(self.recorder.clock.now());
    }

    /// Returns once the requests in flight have ended. It records nothing after that.
    pub async fn stop(mut self) {
        self.load.stop().await;
        let _ = self.pump.await;
        self.tasks.shutdown().await;
        self.observer.stop().await;
    }
}

/// Starts the run's clock on a whole millisecond, since that is how `result.json` gives the start.
fn start_clock() -> (Clock, DateTime<Utc>) {
    let now = Utc::now();
    let excess = Duration::from_nanos(u64::from(now.timestamp_subsec_nanos() % 1_000_000));
    (Clock::started_ago(excess), now - excess)
}

async fn record_all(mut records: UnboundedReceiver<Record>, recorder: Recorder) {
    while let Some(record) = records.recv().await {
        recorder.record(record);
    }
}

/// A target that sends nothing, or whose probes are silent, has no batches to tell the analysis that time has passed.
async fn tick(recorder: Recorder) {
    loop {
        tokio::time::sleep(TICK).await;
        recorder.record(Record::Tick);
    }
}
