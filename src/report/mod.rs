//! Draws reports from figures. It touches no file, network or clock.
//!
//! Each report is built as a [`Document`], which alone knows how to escape text.

mod audit;
mod chart;
mod comparison;
mod document;
#[cfg(test)]
pub mod examples;
mod headline;
mod history;
mod junit;
mod plan;
mod run;
mod terminal;
#[cfg(test)]
mod tests;
mod words;

pub use audit::{audit, prometheus};
pub use comparison::{comparison, comparison_headline};
pub use document::Document;
pub use headline::headline;
pub use history::history;
pub use junit::junit;
pub use plan::plan;
pub use run::{run, summary};
pub use terminal::terminal;
pub use words::slug;
