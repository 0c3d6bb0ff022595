//! A drill or a restore in this process: the prompt, the run's folder, signals, the display and webhooks.

mod confirm;
mod notify;
pub mod restore;
mod run;
mod watch;

pub use confirm::{confirm, prepare, prepare_from, refusal};
pub use run::{Outputs, run};
pub use watch::watch;
