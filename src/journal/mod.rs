//! The journal: the one append-only record of a run, from which every figure is rebuilt.

pub mod migration;
mod record;
pub mod requests;
pub mod tolerant;
mod writer;

pub use record::*;
pub use writer::Writer;
