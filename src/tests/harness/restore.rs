//! One `gameday restore --wait --yes`.

use std::time::Duration;

use parking_lot::Mutex;

use super::{Runner, World};
use crate::changes::restore::{DeadRun, Leftover, Restore, RestoreError, RestoreListener, Scope};
use crate::changes::{NotUndone, Undone};
use crate::journal::CommandState;
use crate::model::Redactor;

/// What a restore said.
#[derive(Debug, Default)]
pub struct Restored {
    /// It exits 0 if so, and 6 if not.
    pub is_complete: bool,
    pub undone: Vec<Undone>,
    /// What it named as not undone.
    pub left: Vec<String>,
}

impl World {
    /// Restores from the cluster alone, or with a runner's journal.
    pub async fn restore(&self, run: Option<&Runner>) -> Restored {
        self.try_restore(run, false).await.unwrap()
    }

    /// As `restore`, with or without `--commands-ended`.
    pub async fn try_restore(&self, run: Option<&Runner>, commands_ended: bool) -> Result<Restored, RestoreError> {
        // A runner that died before it began has no folder.
        let journal = run.map(|runner| runner.journal.text()).filter(|text| !text.is_empty());
        let dead_run = journal.map(|text| DeadRun::read(text.as_bytes()).unwrap());
        let said = Mutex::new(Restored::default());
        let restore = Restore {
            cluster: &self.cluster("restore"),
            commands: &self.shell,
            scope: dead_run.as_ref().map_or(Scope::EveryRun, Scope::Journal),
            redactor: Some(Redactor::default()),
            wait: true,
            commands_ended,
            listener: &said,
        };
        let is_complete = restore.undo(restore.find().await?).await;
        Ok(Restored { is_complete, ..std::mem::take(&mut *said.lock()) })
    }
}

impl RestoreListener for Mutex<Restored> {
    fn waiting(&self, _: &Leftover, _: Duration) {}

    fn undo_command(&self, _: &Leftover, _: CommandState) {}

    fn settled(&self, leftover: &Leftover, outcome: &Result<Undone, NotUndone>) {
        match outcome {
            Ok(undone) => self.lock().undone.push(undone.clone()),
            Err(_) => self.lock().left.push(leftover.to_string()),
        }
    }
}
