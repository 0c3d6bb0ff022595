//! The report of one run: the verdict, who was harmed, why, and then the figures behind that.

mod alerts;
mod causes;
pub(super) mod impact;
mod method;
mod observed;
mod opening;
mod others;
mod places;
mod recovery;
mod rounds;
mod timeline;

pub(super) use opening::tone;

use super::document::{Block, Document};
use crate::analysis::result::RunResult;

pub fn run(result: &RunResult) -> Document {
    let sections = [
        opening::verdict(result),
        impact::table(result),
        impact::charts(result),
        opening::objectives(result),
        observed::resolution(result),
        causes::section(result),
        alerts::section(result),
        rounds::section(result),
        observed::section(result),
        places::section(result),
        recovery::section(result),
        others::section(result),
        timeline::section(result),
        method::section(result),
    ];
    document(result, sections)
}

/// Short and free of charts, for a CI job's summary or a chat message.
pub fn summary(result: &RunResult) -> Document {
    let sections = [
        opening::verdict(result),
        impact::table(result),
        opening::objectives(result),
        observed::resolution(result),
        rounds::spread(result),
        causes::in_brief(result),
    ];
    document(result, sections)
}

fn document(result: &RunResult, sections: impl IntoIterator<Item = Vec<Block>>) -> Document {
    Document { title: format!("Game day: {}", result.playbook), blocks: sections.into_iter().flatten().collect() }
}
