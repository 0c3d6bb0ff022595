//! The report of one run.

mod opening;

use super::document::Document;
use crate::analysis::result::RunResult;

pub fn run(result: &RunResult) -> Document {
    summary(result)
}

/// Short and free of charts, for a CI job's summary or a chat message.
pub fn summary(result: &RunResult) -> Document {
    let mut blocks = opening::verdict(result);
    blocks.extend(opening::objectives(result));
    Document { title: format!("Game day: {}", result.playbook), blocks }
}
