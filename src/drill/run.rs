//! Sets a drill and its tasks up, and takes them down again however it ends.

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use parking_lot::Mutex;
use tokio::sync::mpsc::{self, UnboundedReceiver};

use super::header::header;
use super::observer::Observer;
use super::rounds::Rounds;
use super::{Ports, Prepared, progress};
use crate::analysis::result::RunResult;
use crate::changes::Ledger;
use crate::changes::lock::LeaseLock;
use crate::clock::Clock;
use crate::command::Commands;
use crate::journal::requests::Batch;
use crate::journal::{Pace, Record, TargetInfo};
use crate::model::Time;
use crate::plan::permissions;
use crate::playbook::Target;
use crate::probe::Generator;
use crate::probe::source::Sending;
use crate::recorder::{Recorder, StopSwitch};

/// Time for the load's thread to start, so that the first slots are not late.
const LEAD: Duration = Duration::from_millis(50);
const TICK: Duration = Duration::from_millis(200);

/// A drill whose load has started, and which has changed nothing yet.
pub struct Drill {
    prepared: Prepared,
    handle: DrillHandle,
    lock: LeaseLock,
    commands: Arc<dyn Commands>,
    load: Box<dyn Sending>,
    batches: UnboundedReceiver<Batch>,
}

/// What lets others follow a drill, and stop it.
#[derive(Clone)]
pub struct DrillHandle {
    pub recorder: Recorder,
    pub switch: StopSwitch,
    pub ledger: Arc<Ledger>,
}

/// Why a drill did not start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("refused: {0}")]
    Refused(String),
    #[error("control: {0:#}")]
    BadControl(anyhow::Error),
    #[error("{0:#}")]
    NoLoad(anyhow::Error),
}

impl Drill {
    /// Begins the journal and the load.
    pub fn start(mut prepared: Prepared, ports: Ports) -> Result<Self, StartError> {
        if let Some(why) = prepared.refusal() {
            return Err(StartError::Refused(why));
        }
        let control = prepared.playbook.control.as_ref().map(|url| Generator::control(&url.reveal()?));
        let control = control.transpose().map_err(StartError::BadControl)?;

        let (clock, started_at) = start_clock();
        let origin = Time::ZERO + LEAD;
        let mut generators = Vec::new();
        let mut targets = Vec::new();
        // For each generator, the index that its batches have in the journal.
        let mut series = Vec::new();
        for target in std::mem::take(&mut prepared.targets) {
            let pace = Pace { origin, ..target.info.pace };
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
        let (sender, batches) = mpsc::unbounded_channel();
        let sink = Box::new(move |batch: Batch| _ = sender.send(Batch { target: series[batch.target], ..batch }));
        let load = ports.source.start(generators, clock, sink).map_err(StartError::NoLoad)?;

        let header = header(&prepared, started_at, targets, control_pace);
        let recorder = Recorder::new(clock, header, prepared.redactor.clone(), ports.journal, ports.sinks);
        let switch = StopSwitch::new(recorder.clone());
        let cluster = prepared.cluster.clone();
        let lock = LeaseLock::new(cluster.clone(), recorder.header.setting.run.clone(), switch.clone());
        let restore = prepared.options.restore_command(None);
        let ledger =
            Ledger::new(cluster, recorder.clone(), switch.clone(), lock.clone(), ports.commands.clone(), restore);
        let handle = DrillHandle { recorder, switch, ledger: Arc::new(ledger) };
        Ok(Self { prepared, handle, lock, commands: ports.commands, load, batches })
    }

    pub fn handle(&self) -> DrillHandle {
        self.handle.clone()
    }

    /// Runs the drill to its end. The result says whether the cluster is as it was.
    pub async fn run(self) -> RunResult {
        let Self { prepared, handle, lock, commands, load, batches } = self;
        let DrillHandle { recorder, switch, ledger } = &handle;
        let Prepared { plan, playbook, cluster, options, facts, node_count, groundwork, .. } = prepared;
        let pump = tokio::spawn(switch.on_panic("the load's records", record_batches(batches, recorder.clone())));
        let is_all_paced = playbook.targets.iter().all(Target::sends_requests);
        let ticker = (!is_all_paced).then(|| tokio::spawn(switch.on_panic("the run's clock", tick(recorder.clone()))));
        let keeper = tokio::spawn(switch.on_panic("the Lease's renewal", lock.clone().keep()));
        let mut allowed = permissions::needs(&playbook, &cluster.namespace);
        allowed.retain(|need| !facts.denied.contains(need));
        let observer = Observer::start(&cluster, &plan.services, groundwork, &allowed, recorder, switch);

        let rounds = Rounds {
            playbook: &playbook,
            cluster: &cluster,
            facts: &facts,
            node_count,
            recorder,
            switch,
            lock: &lock,
            ledger,
            observer: &observer,
            commands,
            last_act: Mutex::new(Time::ZERO),
        };
        let playing = async {
            let _ = rounds.play(plan, options.rounds).await;
        };
        switch.on_panic("a step", playing).await;
        ledger.finish().await;
        switch.disarm();

        load.end_at(recorder.clock.now());
        keeper.abort();
        let _ = keeper.await;
        let (released, (), ()) = tokio::join!(lock.release(), ledger.events.finish(), load.stop());
        if let Err(error) = released {
            recorder.note(format!("The Lease was left to lapse ({error})"));
        }
        let _ = pump.await;
        if let Some(ticker) = ticker {
            ticker.abort();
            let _ = ticker.await;
        }
        observer.stop().await;

        recorder.record(recorder.ask(|analysis| analysis.last_record()));
        recorder.ask(progress::result)
    }
}

/// Starts the run's clock on a whole millisecond, since that is how `result.json` gives the start.
fn start_clock() -> (Clock, DateTime<Utc>) {
    let now = Utc::now();
    let excess = Duration::from_nanos(u64::from(now.timestamp_subsec_nanos() % 1_000_000));
    (Clock::started_ago(excess), now - excess)
}

async fn record_batches(mut batches: UnboundedReceiver<Batch>, recorder: Recorder) {
    while let Some(batch) = batches.recv().await {
        recorder.record(Record::Requests(batch));
    }
}

/// A target that sends nothing has no batches to tell the analysis that time has passed.
async fn tick(recorder: Recorder) {
    loop {
        tokio::time::sleep(TICK).await;
        recorder.record(Record::Tick);
    }
}
