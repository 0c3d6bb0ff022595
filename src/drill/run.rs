//! Sets a drill and its tasks up, and takes them down again however it ends.

use std::sync::Arc;

use parking_lot::Mutex;

use super::measurement::{Measurement, StartError};
use super::rounds::Rounds;
use super::{Ports, Prepared, progress};
use crate::analysis::result::RunResult;
use crate::changes::Ledger;
use crate::changes::lock::LeaseLock;
use crate::command::Commands;
use crate::isolator::Attacher;
use crate::model::{Stop, Time};
use crate::recorder::{Recorder, StopSwitch};

/// A drill whose load has started, and which has changed nothing yet.
pub struct Drill {
    prepared: Prepared,
    measurement: Measurement,
    handle: DrillHandle,
    lock: LeaseLock,
    commands: Arc<dyn Commands>,
    attacher: Arc<dyn Attacher>,
}

/// What lets others follow a drill, and stop it.
#[derive(Clone)]
pub struct DrillHandle {
    pub recorder: Recorder,
    pub switch: StopSwitch,
    pub ledger: Arc<Ledger>,
}

impl DrillHandle {
    /// Why it has been stopped, if it has.
    pub fn stop(&self) -> Option<Stop> {
        self.recorder.ask(|analysis| analysis.log().runner.stopped.clone())
    }
}

impl Drill {
    /// Begins the journal and the load.
    pub fn start(mut prepared: Prepared, ports: Ports) -> Result<Self, StartError> {
        let (commands, attacher) = (ports.commands.clone(), ports.attacher.clone());
        let measurement = Measurement::start(&mut prepared, ports)?;
        let (recorder, switch) = (measurement.recorder.clone(), measurement.switch.clone());
        let cluster = prepared.cluster.clone();
        let lock = LeaseLock::new(cluster.clone(), recorder.header.setting.run.clone(), switch.clone());
        let restore = prepared.options.restore_command(None);
        let ledger = Ledger::new(cluster, recorder.clone(), switch.clone(), lock.clone(), commands.clone(), restore);
        let ledger = ledger.starting_at(prepared.options.earlier_changes.unwrap_or_default());
        let handle = DrillHandle { recorder, switch, ledger: Arc::new(ledger) };
        Ok(Self { prepared, measurement, handle, lock, commands, attacher })
    }

    pub fn handle(&self) -> DrillHandle {
        self.handle.clone()
    }

    /// As `run`, and a stop of the enclosing run, if there is one, stops this too.
    pub async fn run_within(self, enclosing: Option<&DrillHandle>) -> RunResult {
        let switch = self.handle.switch.clone();
        let mut running = Box::pin(self.run());
        let Some(enclosing) = enclosing else { return running.await };
        if let Ok(result) = enclosing.switch.unless(&mut running).await {
            return result;
        }
        if let Some(stop) = enclosing.stop() {
            switch.stop(stop.cause, stop.detail);
        }
        running.await
    }

    /// Runs the drill to its end. The result says whether the cluster is as it was.
    pub async fn run(self) -> RunResult {
        let Self { prepared, measurement, handle, lock, commands, attacher } = self;
        let DrillHandle { recorder, switch, ledger } = &handle;
        let Prepared { plan, playbook, cluster, options, facts, node_count, .. } = prepared;
        let keeper = tokio::spawn(switch.on_panic("the Lease's renewal", lock.clone().keep()));

        let rounds = Rounds {
            playbook: &playbook,
            cluster: &cluster,
            facts: &facts,
            node_count,
            recorder,
            switch,
            lock: &lock,
            ledger,
            observer: &measurement.observer,
            alerts: measurement.alerts.as_ref(),
            commands,
            attacher,
            last_act: Mutex::new(Time::ZERO),
        };
        let playing = async {
            let _ = rounds.play(plan, options.rounds).await;
        };
        switch.on_panic("a step", playing).await;
        ledger.finish().await;
        switch.disarm();

        measurement.end_load();
        keeper.abort();
        let _ = keeper.await;
        let release = async { if options.enclosing_run().is_some() { Ok(()) } else { lock.release().await } };
        let (released, (), ()) = tokio::join!(release, ledger.events.finish(), measurement.stop());
        if let Err(error) = released {
            recorder.note(format!("The Lease was left to lapse ({error})"));
        }

        recorder.record(recorder.ask(|analysis| analysis.last_record()));
        recorder.ask(progress::result)
    }
}
