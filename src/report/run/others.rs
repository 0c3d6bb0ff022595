//! What other people and controllers changed while the drill ran.

use crate::analysis::result::RunResult;
use crate::report::document::{Block, Table, row};
use crate::report::interference::what_happened;
use crate::report::words::exact_clock;
use crate::text::some_of;

const MOST_SHOWN: usize = 8;
const MOST_FOLDED: usize = 200;

pub fn section(result: &RunResult) -> Vec<Block> {
    let mut changes: Vec<_> = result.interference.iter().collect();
    changes.sort_by_key(|change| change.targets.is_empty());
    let rows = changes.iter().take(MOST_SHOWN + MOST_FOLDED).map(|change| {
        let targets = if change.targets.is_empty() { "none".to_owned() } else { some_of(&change.targets, 3) };
        row![
            exact_clock(result, change.at_s),
            &change.object,
            what_happened(change.kind, change.replicas),
            change.by.as_deref().unwrap_or("not recorded"),
            targets,
        ]
    });
    let mut blocks =
        Table::new(&["When (UTC)", "Object", "Change", "By", "Targets"], rows).folded_after(MOST_SHOWN, "change");
    if !blocks.is_empty() {
        let note = "Those that concern a target come first; result.json lists all. A change decides nothing unless the \
            verdict or a doubt names it.";
        blocks.push(Block::Note(note.into()));
    }
    Block::Section("What others changed".into()).over(blocks)
}
