//! Carries out a plan, sees that it is undone however it ends, and returns the result.
//!
//! ```text
//! prepare -> Drill::start -> run: baseline -> steps -> recovery -> undo -> result
//!                                 beside it: load, observer, Lease, supervisor
//! ```
//!
//! A [`Watch`] has the same load and observer, and nothing that could change the cluster.
//!
//! It has no terminal, signal, folder or exit code. All that it reaches besides the cluster is in its [`Ports`].

mod alerts;
mod header;
mod hops;
mod measurement;
mod observer;
mod ports;
mod preflight;
mod progress;
mod rounds;
mod run;
mod steps;
mod supervisor;
mod targets;
mod watch;
mod workload_settings;

pub use header::{holder, run_id};
pub use measurement::StartError;
pub use ports::Ports;
pub use preflight::{PrepareError, Prepared, prepare};
pub use run::{Drill, DrillHandle};
pub use targets::UnreachedTarget;
pub use watch::Watch;

use crate::command::hostname;
use crate::model::{LeftOut, Place};
use crate::pods::Image;
use crate::text;

/// How a playbook is to be run.
#[derive(Debug, Clone)]
pub struct Options {
    /// The run's id, where whoever started it has chosen one.
    pub id: Option<String>,
    pub rounds: u32,
    pub seed: Option<u64>,
    /// The command that repeats the run.
    pub command: String,
    pub operator: String,
    /// The flags that reach this cluster again, for the commands that gameday suggests.
    pub access: Vec<String>,
    /// In a pod: the context that whoever started it has checked against `safety.context`.
    pub checked_context: Option<String>,
    /// The drill will run elsewhere, so this machine is not checked.
    pub remote: bool,
    /// The Services that were found beside the targets, and are none.
    pub left_out: Vec<LeftOut>,
    /// That of the probes and the isolators, if the playbook has any.
    pub image: Option<Image>,
    /// Where they are, if they have been started already.
    pub places: Option<Vec<Place>>,
    /// Set if the run `id` holds the Lease already, and goes on holding it: the number of changes that it has made.
    pub earlier_changes: Option<usize>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            id: None,
            rounds: 1,
            seed: None,
            command: String::new(),
            operator: operator(),
            access: Vec::new(),
            checked_context: None,
            remote: false,
            left_out: Vec::new(),
            image: None,
            places: None,
            earlier_changes: None,
        }
    }
}

/// Who is running gameday: `GAMEDAY_OPERATOR`, or else `user@host`.
pub fn operator() -> String {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let operator = variable("GAMEDAY_OPERATOR").unwrap_or_else(|| {
        let user = ["SUDO_USER", "USER", "LOGNAME"].into_iter().find_map(variable);
        format!("{}@{}", user.as_deref().unwrap_or("unknown"), hostname())
    });
    text::clipped(&operator, 200)
}

impl Options {
    /// The run whose Lease and changes the drill takes over, if there is one.
    fn enclosing_run(&self) -> Option<&str> {
        self.earlier_changes.and(self.id.as_deref())
    }

    /// The command that undoes what the run leaves, given its folder if it has one.
    pub fn restore_command(&self, folder: Option<&str>) -> String {
        let words = ["gameday", "restore"].into_iter().chain(folder).chain(["--wait", "--yes"]);
        text::shell(&words.chain(self.access.iter().map(String::as_str)).collect::<Vec<_>>())
    }
}
