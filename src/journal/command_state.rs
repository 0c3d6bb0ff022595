//! How far a playbook's command had got, so that `restore` can tell whether a dead run's may still act.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A point in a command's life. Each is on disk before the next can be true.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum CommandState {
    /// It has certainly not been started.
    Planned,
    /// It may have been started, as processes that are not known.
    Starting,
    Running {
        group: ProcessGroup,
        /// How long it is left to finish by itself once the run has stopped.
        patience: Duration,
    },
    Ended {
        ok: bool,
    },
}

/// The processes of one command.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProcessGroup {
    pub id: i32,
    /// Where `id` has a meaning: one boot of one machine, and one PID namespace.
    pub place: String,
    /// With `started`, this tells the group from a later one that has the same id.
    pub session: i32,
    /// When its leader started, in the kernel's ticks.
    pub started: u64,
}
