//! A restore from this machine: it reads a dead run's folder, lists what it found, asks, and says how each thing fared.

use std::fs::{self, File, TryLockError};
use std::io::{BufReader, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;

use crate::changes::restore::{DeadRun, Leftover, Restore, RestoreError, RestoreListener, Scope};
use crate::changes::{NotUndone, Undone};
use crate::command::Processes;
use crate::journal::CommandState;
use crate::k8s::client::Access;
use crate::model::{HIDDEN, Redactor};
use crate::terminal::exit::{Exit, Failure};
use crate::terminal::output::{print, say};
use crate::terminal::prompt;
use crate::text::{self, printable};
use crate::{playbook, runs};

/// In a run's folder, so that no undo runs twice: a line with the id of each change that `restore` has undone, and
/// one with an id, a space and a state in JSON as each of its undo commands starts and ends.
const RESTORED: &str = "restored.txt";

/// What the user asked of a restore.
pub struct Request<'a> {
    /// A run's folder, or its journal.
    pub run: Option<&'a Path>,
    pub wait: bool,
    pub commands_ended: bool,
    pub yes: bool,
}

pub async fn restore(access: &Access, request: &Request<'_>) -> Result<Exit, Failure> {
    let _only_restore = request.run.map(lock).transpose()?;
    let (dead_run, folder) = request.run.map(open).transpose().map_err(Failure::usage)?.unzip();
    let cluster = &access.connect().await?;
    let restore = Restore {
        cluster,
        commands: &Processes,
        scope: dead_run.as_ref().map_or(Scope::EveryRun, Scope::Journal),
        redactor: folder.as_deref().and_then(redactor),
        wait: request.wait,
        commands_ended: request.commands_ended,
        listener: &Printer { folder },
    };
    let found = restore.find().await?;
    if !found.is_empty() {
        say(&format!("Left behind on {}:", cluster.context.as_ref().unwrap_or(&cluster.server)));
        for leftover in found.iter().rev() {
            match leftover.undo_command() {
                Some(undo) => say(&format!("  {leftover}; its undo is: {}", text::shell(undo))),
                None => say(&format!("  {leftover}")),
            }
        }
        prompt::agree("Undo this?", request.yes).await?;
    }
    carry_out(&restore, found).await
}

/// Undoes what a restore has found, and gives the exit code.
pub async fn carry_out(restore: &Restore<'_>, found: Vec<Leftover>) -> Result<Exit, Failure> {
    let found_nothing = found.is_empty();
    let is_all_undone = restore.undo(found).await;
    if found_nothing {
        print("Nothing to restore.\n")?;
    }
    Ok(if is_all_undone { Exit::Pass } else { Exit::NotRestored })
}

fn journal_of(run: &Path) -> PathBuf {
    if run.is_dir() { runs::last_journal(run) } else { run.to_owned() }
}

/// Keeps a second restore of the same run out, for as long as the returned file is open.
fn lock(run: &Path) -> Result<Option<File>, Failure> {
    // `open` explains a journal that cannot be read.
    let journal = File::open(journal_of(run)).ok();
    if let Some(Err(TryLockError::WouldBlock)) = journal.as_ref().map(File::try_lock) {
        return Err(Failure::refused(format!("refused: another `gameday restore` of {} is running", run.display())));
    }
    Ok(journal)
}

/// Reads a dead run's journal, and returns it with its folder.
fn open(path: &Path) -> anyhow::Result<(DeadRun, PathBuf)> {
    let file = journal_of(path);
    let read = || DeadRun::read(BufReader::new(File::open(&file)?));
    let mut run =
        read().with_context(|| format!("cannot open {}; `gameday restore` works without it", file.display()))?;
    let folder = file.parent().unwrap_or(Path::new("")).to_owned();
    let undone = fs::read_to_string(folder.join(RESTORED)).unwrap_or_default();
    for line in undone.lines() {
        let (id, state) = line.split_once(' ').unwrap_or((line, ""));
        match (id.parse(), serde_json::from_str(state)) {
            (Ok(id), Ok(state)) => run.set_undo_state(id, state),
            (Ok(id), Err(_)) if state.is_empty() => run.mark_undone(id),
            _ => {}
        }
    }
    Ok((run, folder))
}

/// Hides the values of the variables that the run's copy of its playbook names. Credentials that were written in the
/// playbook have been taken out of the copy, so if it had any, they could not be hidden.
fn redactor(folder: &Path) -> Option<Redactor> {
    let path = folder.join(runs::PLAYBOOK);
    let copy = fs::read_to_string(&path).ok().filter(|copy| !copy.contains(HIDDEN))?;
    Some(playbook::parse(&copy, &path).ok()?.redactor())
}

/// Prints a restore's progress, and notes in the run's folder what is done.
pub struct Printer {
    pub folder: Option<PathBuf>,
}

impl RestoreListener for Printer {
    fn waiting(&self, leftover: &Leftover, limit: Duration) {
        if limit.is_zero() {
            say(&format!("Ending a command that is still running: {leftover}"));
        } else {
            say(&format!(
                "Waiting up to {} for a command that is still running: {leftover}",
                text::seconds(limit.as_secs_f64())
            ));
        }
    }

    fn undo_command(&self, leftover: &Leftover, state: CommandState) {
        if let (Some(folder), Some(id)) = (&self.folder, leftover.id()) {
            append(folder, &format!("{id} {}", serde_json::json!(state)));
        }
    }

    fn settled(&self, leftover: &Leftover, outcome: &Result<Undone, NotUndone>) {
        // With no run's folder, a command can only have come from a pod's own playbook.
        let is_playbooks = self.folder.is_none() && leftover.undo_command().is_some();
        let undone = if is_playbooks { "Undone by the playbook's `undo`" } else { "Undone" };
        let line = match outcome.as_ref().map(Undone::remark) {
            Ok(None) => format!("{undone}: {leftover}\n"),
            Ok(Some(remark)) => format!("{undone}: {leftover} ({remark})\n"),
            Err(why) => format!("NOT undone: {leftover}: {why}\n"),
        };
        if let (Ok(_), Some(folder), Some(id)) = (outcome, &self.folder, leftover.id()) {
            append(folder, &id.to_string());
        }
        // A closed stdout must not stop the rest.
        let _ = print(&printable(&line));
    }
}

fn append(folder: &Path, line: &str) {
    let path = folder.join(RESTORED);
    let noted = File::options()
        .create(true)
        .append(true)
        .open(&path)
        .and_then(|mut file| file.write_all(format!("{line}\n").as_bytes()));
    if let Err(error) = noted {
        say(&format!("Cannot write {} ({error}), so `restore RUN` would offer this undo again.", path.display()));
    }
}

impl From<RestoreError> for Failure {
    fn from(error: RestoreError) -> Self {
        match error {
            RestoreError::Api(error) => error.into(),
            RestoreError::LeaseIsLive { .. } | RestoreError::AnotherCluster { .. } => Self::refused(error),
        }
    }
}
