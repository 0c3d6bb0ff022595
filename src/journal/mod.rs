//! The journal: the one append-only record of a run, from which every figure is rebuilt.

mod reader;
mod record;
pub mod requests;
mod writer;

pub use reader::{read, replay};
pub use record::*;
pub use writer::Writer;
