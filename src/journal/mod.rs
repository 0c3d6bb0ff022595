//! The journal: the one append-only record of a run, from which every figure is rebuilt.

mod record;
pub mod requests;

pub use record::*;
