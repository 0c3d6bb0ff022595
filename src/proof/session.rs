//! The time for which a fix is in place: it holds the Lease, owes the fix, and sees whether the fix stands.

use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use serde_json::Value;
use tokio::task::JoinHandle;
use tokio::time::sleep;

use super::Preview;
use crate::analysis::proof::Outcome;
use crate::analysis::result::ChangeResult;
use crate::changes::fix::{Alteration, other_writer};
use crate::changes::lock::LeaseLock;
use crate::changes::{ChangeError, Ledger};
use crate::clock::Clock;
use crate::command::Commands;
use crate::drill::{self, DrillHandle, Options};
use crate::journal::{Header, JournalStore, Setting};
use crate::k8s::client::fixable::Fixable;
use crate::k8s::client::{ApiError, Cluster, SHORT_RETRY, retry};
use crate::model::{Stop, StopCause};
use crate::playbook::Playbook;
use crate::recorder::{Recorder, StopSwitch};
use crate::report;

const LOOK_EVERY: Duration = Duration::from_secs(1);

/// A run that sends no request, and whose only changes are a fix's.
pub struct Session {
    pub handle: DrillHandle,
    cluster: Cluster,
    lock: LeaseLock,
    keeper: JoinHandle<()>,
}

impl Session {
    /// `setting` is the first drill's.
    pub fn start(
        playbook: &Playbook,
        cluster: &Cluster,
        options: &Options,
        setting: &Setting,
        journal: Arc<dyn JournalStore>,
        commands: Arc<dyn Commands>,
    ) -> Self {
        let started_at = Utc::now();
        let run = drill::run_id(started_at);
        let setting = Setting { run: run.clone(), ..setting.clone() };
        let header = Header::without_load(&playbook.name, started_at, setting, playbook.recovery);
        let recorder = Recorder::new(Clock::start(), header, playbook.redactor(), journal, Vec::new());
        let switch = StopSwitch::new(recorder.clone());
        let lock = LeaseLock::new(cluster.clone(), run, switch.clone());
        let keeper = tokio::spawn(switch.on_panic("the Lease's renewal", lock.clone().keep()));
        let restore = options.restore_command(None);
        let ledger = Ledger::new(cluster.clone(), recorder.clone(), switch.clone(), lock.clone(), commands, restore);
        Self {
            handle: DrillHandle { recorder, switch, ledger: Arc::new(ledger) },
            cluster: cluster.clone(),
            lock,
            keeper,
        }
    }

    pub async fn take_lease(&self) -> Result<(), String> {
        self.lock.take(&drill::holder(&self.handle.recorder.header)).await
    }

    pub async fn apply(&self, previews: &[Preview]) -> Result<(), ChangeError> {
        for Preview { change, alteration } in previews {
            self.handle.ledger.fix(change.object.clone(), alteration.clone()).await?;
        }
        Ok(())
    }

    /// The options of a drill that runs within it.
    pub fn enclose(&self, options: Options) -> Options {
        let id = Some(self.handle.recorder.header.setting.run.clone());
        Options { id, earlier_changes: Some(self.handle.ledger.position()), ..options }
    }

    /// The outcome of a session that has been stopped.
    pub fn stopped(&self) -> Outcome {
        match self.handle.stop() {
            Some(Stop { cause: StopCause::FixReverted, detail }) => Outcome::Reverted(detail),
            stop => Outcome::Stopped(stop.map(|stop| stop.detail).unwrap_or_default()),
        }
    }

    /// Looks at the fix until dropped, and stops the session if it no longer stands.
    pub async fn guard(&self, previews: &[Preview]) -> std::convert::Infallible {
        loop {
            sleep(LOOK_EVERY).await;
            // Nothing puts a fix back, so the last look makes up for any that fail.
            let _ = self.check_standing(previews).await;
        }
    }

    /// Stops the session unless all of the fix stands.
    pub async fn check_standing(&self, previews: &[Preview]) -> Result<(), ApiError> {
        for Preview { change, alteration } in previews {
            let api = Fixable::new(&self.cluster, &change.object)?;
            let live = retry(SHORT_RETRY, || api.read()).await?;
            let what = match (&live, alteration) {
                (None, _) => Some("deleted".to_owned()),
                (Some(live), Alteration::Create(_)) => other_writer(live).map(|_| "rewrote".to_owned()),
                (Some(live), Alteration::Edit(edits)) => {
                    edits.iter().find(|edit| !edit.is_made_in(live)).map(|edit| format!("changed {} of", edit.field()))
                }
            };
            if let Some(what) = what {
                let who = other_writer(&live.unwrap_or(Value::Null)).unwrap_or("something else".to_owned());
                self.handle.switch.stop(StopCause::FixReverted, format!("{who} {what} {}", change.object));
            }
        }
        Ok(())
    }

    /// Takes the fix out, or keeps it, and says how each object fared. The Lease is still held.
    pub async fn settle(&self, keep: bool) -> Vec<ChangeResult> {
        let DrillHandle { recorder, ledger, .. } = &self.handle;
        if keep {
            ledger.keep_fixes().await;
        }
        ledger.finish().await;
        recorder.ask(|analysis| report::result(analysis.conclusion()).changes)
    }

    pub async fn end(self) {
        let DrillHandle { recorder, switch, .. } = &self.handle;
        switch.disarm();
        self.keeper.abort();
        let _ = self.keeper.await;
        // One that is left lapses by itself.
        let _ = self.lock.release().await;
        recorder.record(recorder.ask(|analysis| analysis.last_record()));
        let _ = recorder.journal.sync().await;
    }
}
