//! The journal: the one append-only record of a run, from which every figure is rebuilt.

mod record;
pub mod requests;
mod writer;

pub use record::*;
pub use writer::Writer;
