//! What `run` prints when it ends.

use super::headline;
use super::words::{accepted, not_tested, objective_line};
use crate::analysis::result::RunResult;
use crate::text::printable;

const MOST_MISSES: usize = 12;

pub fn terminal(result: &RunResult) -> String {
    let mut lines = vec![format!("{}: {}", verdict_label(result), headline(result))];
    let mut section = |title: &str, items: Vec<String>| {
        if !items.is_empty() {
            lines.extend([String::new(), title.to_owned()]);
            lines.extend(items.iter().map(|item| format!("  {item}")));
        }
    };
    let misses = result.objectives.iter().filter(|objective| objective.met == Some(false));
    let mut misses: Vec<_> = misses.map(|miss| objective_line(result, miss)).collect();
    if misses.len() > MOST_MISSES {
        let more = misses.split_off(MOST_MISSES).len();
        misses.push(format!("and {more} more in the report"));
    }
    section("Objectives missed:", misses);
    section("What limits this measurement:", result.doubts.clone());
    section("Doubts that the playbook accepts:", result.accepted_doubts.iter().map(accepted).collect());
    section("Not tested:", result.not_tested.iter().map(not_tested).collect());
    section("Cannot be undone:", result.irreversible.clone());
    section("NOT UNDONE. To put the cluster back, run:", undo_script(result));
    lines.iter().map(|line| printable(line).replace('\n', "\\n") + "\n").collect()
}

/// `FAIL`, or `ABORTED (incomplete)`.
pub fn verdict_label(result: &RunResult) -> String {
    result.verdict.name().to_uppercase() + if result.complete { "" } else { " (incomplete)" }
}

/// The lines of a shell script that undoes what the run left, the last change first.
pub fn undo_script(result: &RunResult) -> Vec<String> {
    let left: Vec<_> =
        result.changes.iter().rev().filter(|change| !change.undone && !change.undo_command.is_empty()).collect();
    let mut script = Vec::new();
    for alike in left.chunk_by(|a, b| a.undo_command == b.undo_command) {
        for change in alike {
            let why = change.detail.as_ref().map(|detail| format!(": {detail}")).unwrap_or_default();
            // A line break would let the rest of the comment run as a command.
            script.push(format!("# {}{why}", change.change).replace(['\n', '\r'], " "));
        }
        script.push(alike[0].undo_command.clone());
    }
    script
}
