//! Draws reports from figures. It touches no file, network or clock.
//!
//! Each report is built as a [`Document`], which alone knows how to escape text.

mod chart;
mod document;
mod headline;
mod junit;
mod run;
mod terminal;
mod words;

pub use document::Document;
pub use headline::headline;
pub use junit::junit;
pub use run::{run, summary};
pub use terminal::terminal;
pub use words::slug;
