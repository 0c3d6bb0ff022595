//! A drill or a restore in this process: the prompt, the run's folder, signals, the display and webhooks.

mod confirm;
mod notify;
mod probes;
mod prove;
pub mod restore;
mod run;
mod signals;
mod unattended;
mod watch;

pub use confirm::{confirm, prepare, prepare_from, refusal};
pub use probes::{Ready, start_probes, start_probes_or};
pub use prove::{prove, show_fix};
pub use run::{Outputs, run};
pub use unattended::{Order, RefusedRun};
pub use watch::watch;
