//! The report of one run. What was observed comes first, and apart from what is inferred.

mod causes;
mod method;
mod observed;
mod opening;
mod others;
mod recovery;
mod rounds;
mod timeline;

pub(super) use opening::tone;

use super::chart::{self, ChartScale};
use super::document::{Block, Document};
use super::words::slug;
use crate::analysis::result::RunResult;

pub fn run(result: &RunResult) -> Document {
    let sections = [
        opening::verdict(result),
        opening::objectives(result),
        observed::resolution(result),
        charts(result),
        rounds::section(result),
        observed::section(result),
        recovery::section(result),
        others::section(result),
        causes::section(result),
        timeline::section(result),
        method::section(result),
    ];
    document(result, sections)
}

/// Short and free of charts, for a CI job's summary or a chat message.
pub fn summary(result: &RunResult) -> Document {
    let sections = [
        opening::verdict(result),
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

fn charts(result: &RunResult) -> Vec<Block> {
    let charts = result.targets.iter().enumerate().filter_map(|(index, target)| {
        let name = format!("chart-{}-{}", index + 1, slug(&target.name));
        let title = format!("{}, at {} requests a second", target.name, target.rate);
        chart::target(name, &title, result, target, &ChartScale::of(&[(result, target)]))
    });
    charts.map(Block::Chart).collect()
}
