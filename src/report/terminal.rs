//! What a run prints when it ends. A drill's fits one screen, but for a script that puts the cluster back, which is
//! never cut.

use super::run::impact::{harm, is_news};
use super::words::{accepted, not_tested, objective_line, short_name};
use super::{headline, ranking};
use crate::analysis::result::{ChangeResult, Impact, RunResult};
use crate::model::Mode;
use crate::text::{clipped, printable};

/// Of a screen of 24 by 100, less the lines that say where the report is.
const ROWS: usize = 21;
const COLUMNS: usize = 100;
const MOST_ITEMS: usize = 8;
const MOST_BELOW_TABLE: usize = 3;

/// A title, and the lines under it.
type Section = (&'static str, Vec<String>);

pub fn terminal(result: &RunResult) -> String {
    let opening = format!("{}: {}", verdict_label(result), headline(result));
    let mut lines = match result.setting.mode {
        Mode::Drill => on_one_screen(opening, result),
        Mode::Rehearsal | Mode::Watch => {
            let rest = [alerts(result)]
                .into_iter()
                .chain(caveats(result))
                .chain([irreversible(result)])
                .filter(|(_, items)| !items.is_empty());
            [
                vec![opening],
                ranking::lines(result),
                rest.flat_map(|section| listed(&section, MOST_BELOW_TABLE)).collect(),
            ]
            .concat()
        }
    };
    let script = undo_script(&result.changes);
    if !script.is_empty() {
        lines.extend(listed(&("NOT UNDONE. To put the cluster back, run:", script), usize::MAX));
    }
    lines.iter().map(|line| printable(line).replace('\n', "\\n") + "\n").collect()
}

fn on_one_screen(opening: String, result: &RunResult) -> Vec<String> {
    let mut sections = sections(result);
    sections.retain(|(_, items)| !items.is_empty());
    let with = |rest: Vec<String>| [vec![opening.clone()], rest].concat();
    let roomy = (1..=MOST_ITEMS).rev().map(|most| with(sections.iter().flat_map(|it| listed(it, most)).collect()));
    let fitting = roomy.into_iter().find(|lines| rows(lines) <= ROWS);
    fitting.unwrap_or_else(|| {
        let mut lines = with(sections.iter().map(squeezed).collect());
        lines[0] = clipped(&opening, (ROWS - 2 * sections.len()) * COLUMNS);
        lines
    })
}

fn sections(result: &RunResult) -> Vec<Section> {
    let harmed = result.impact.iter().filter(|row| row.is_harmed() && is_news(row) && !result.faults.is_empty());
    let misses = result.objectives.iter().filter(|objective| objective.met == Some(false));
    let [doubts, accepted] = caveats(result);
    vec![
        ("Impact:", harmed.map(impact_line).collect()),
        alerts(result),
        ("Objectives missed:", misses.map(|miss| objective_line(result, miss)).collect()),
        doubts,
        accepted,
        ("Not tested:", result.not_tested.iter().map(not_tested).collect()),
        irreversible(result),
    ]
}

fn caveats(result: &RunResult) -> [Section; 2] {
    [
        ("What limits this measurement:", result.doubts.clone()),
        ("Doubts that the playbook accepts:", result.accepted_doubts.iter().map(accepted).collect()),
    ]
}

fn alerts(result: &RunResult) -> Section {
    ("Alerts:", result.alerting.iter().map(|summary| summary.sentence.clone()).collect())
}

fn irreversible(result: &RunResult) -> Section {
    ("Cannot be undone:", result.irreversible.clone())
}

/// `shop/search: down 6.2 s (only pod on n2). Fix: 2 replicas`.
fn impact_line(row: &Impact) -> String {
    let cause = row.cause.as_ref().map(|cause| format!(" ({cause})")).unwrap_or_default();
    let fix = row.fix.as_ref().map(|fix| format!(". Fix: {fix}")).unwrap_or_default();
    format!("{}: {}{cause}{fix}", row.target.as_deref().unwrap_or(short_name(&row.object)), harm(row).1)
}

fn listed((title, items): &Section, most: usize) -> Vec<String> {
    let more = items.len().saturating_sub(most);
    let title = if more == 0 { (*title).to_owned() } else { format!("{title} ({more} more in the report)") };
    [String::new(), title].into_iter().chain(items.iter().take(most).map(|item| format!("  {item}"))).collect()
}

/// A whole section in at most two rows.
fn squeezed((title, items): &Section) -> String {
    let more = if items.len() > 1 { format!(" ({} more in the report)", items.len() - 1) } else { String::new() };
    clipped(&format!("{title} {}", items[0]), 2 * COLUMNS - more.len() - 1) + &more
}

fn rows(lines: &[String]) -> usize {
    lines.iter().map(|line| console::measure_text_width(line).div_ceil(COLUMNS).max(1)).sum()
}

/// `FAIL`, or `ABORTED (incomplete)`.
pub fn verdict_label(result: &RunResult) -> String {
    let name = if result.was_refused() { "refused" } else { result.verdict.name() };
    name.to_uppercase() + if result.complete { "" } else { " (incomplete)" }
}

/// The lines of a shell script that undoes what the run left, the last change first.
pub fn undo_script(changes: &[ChangeResult]) -> Vec<String> {
    let left: Vec<_> =
        changes.iter().rev().filter(|change| !change.undone && !change.undo_command.is_empty()).collect();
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
