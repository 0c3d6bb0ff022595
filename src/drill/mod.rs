//! Carries out a plan, and puts the cluster back.
//!
//! ```text
//! prepare -> confirm -> run: baseline -> steps -> recovery -> undo -> report
//!                            beside it: load, observer, lock, supervisor
//! ```
//!
//! Every change goes through the `ledger`, and everything that is seen through the `recorder`.

pub mod abort;
mod command;
mod course;
mod halt;
mod ledger;
mod lock;
pub mod notify;
mod observer;
mod preflight;
mod progress;
mod recorder;
pub mod restore;
mod run;
mod steps;
mod supervisor;
mod targets;
pub mod undo;
mod workload_settings;

pub use preflight::{Prepared, confirm, prepare};
pub use run::run;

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
    /// Copies the journal to stdout, in place of the summary.
    pub echo_journal: bool,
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
            echo_journal: false,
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
    crate::text::clipped(&operator, 200)
}

fn hostname() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}
