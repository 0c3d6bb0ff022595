//! Runs a playbook's commands: no shell, no input, and a deadline.

mod group;
mod process;

use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;

pub use self::process::Processes;
use crate::journal::{CommandRun, ProcessGroup};
use crate::model::Redactor;
use crate::text;

const MOST_OUTPUT: usize = 4096;

/// The machine on which commands run.
pub trait Commands: Send + Sync {
    /// Whether a program could be started, as far as can be told without trying.
    fn exists(&self, program: &str) -> bool;

    /// Starts a command, which is ended at `limit` or by `cancel`.
    fn start(&self, words: &[String], limit: Duration, cancel: CancellationToken) -> Started;

    /// Looks for what is left of a command that another process started.
    fn liveness(&self, group: &ProcessGroup) -> Liveness;

    /// Ends a command that another process started, and that `liveness` has found running.
    fn end(&self, group: &ProcessGroup) -> BoxFuture<'_, ()>;
}

/// A command that is under way.
pub struct Started {
    /// `None` if it could not be started.
    pub group: Option<ProcessGroup>,
    pub run: BoxFuture<'static, CommandRun>,
}

/// Whether a command can still act.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Liveness {
    Running,
    Gone,
    /// It ran on another machine, or this one does not show whose its processes are.
    Unknown,
}

impl Started {
    /// Waits for the end, and takes the secrets out before anything is made of the words or the output.
    pub async fn finish(self, redactor: &Redactor) -> CommandRun {
        let run = self.run.await;
        let mut output = redactor.scrub(&run.output);
        output.drain(..output.ceil_char_boundary(output.len().saturating_sub(MOST_OUTPUT)));
        CommandRun { command: redactor.scrub_command(&run.command), output, ..run }
    }
}

/// Why a command failed, with its last line of output.
pub fn complaint(run: &CommandRun) -> String {
    let last = run.output.lines().rfind(|line| !line.trim().is_empty());
    let said = last.map(|line| format!(": {}", line.trim())).unwrap_or_default();
    format!("`{}` failed ({}){said}", text::shell(&run.command), run.status)
}

/// This machine's name.
pub fn hostname() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}
