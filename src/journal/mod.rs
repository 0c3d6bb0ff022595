//! The journal: the one append-only record of a run, from which every figure is rebuilt.

mod alerts;
mod command_state;
pub mod migration;
mod probe;
mod reader;
mod record;
pub mod requests;
pub mod tolerant;
mod writer;

pub use alerts::*;
pub use command_state::{CommandState, ProcessGroup};
pub use probe::*;
pub use reader::{Line, Reader};
pub use record::*;
pub use writer::{JournalFile, JournalStore};
