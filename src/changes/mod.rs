//! Everything that is owed to the cluster, during a run and after its death.
//!
//! ```text
//! ledger: journal -> note on the Lease -> the change -> undo -> note removed
//! restore:  marks + notes + a dead run's journal ----> undo -> note removed
//! ```

pub mod abort;
mod events;
pub mod fix;
mod isolation;
mod ledger;
pub mod lock;
mod marks;
mod notes;
pub mod restore;
mod revival;
mod scales;
mod undo;

pub use events::NodeEvents;
pub use ledger::{ChangeError, Ledger, StepCommand};
pub use undo::{NotUndone, PATIENCE, Undone};
