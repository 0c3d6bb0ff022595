//! The table with which a rehearsal or a watch ends on a terminal: every service, the worst first.

use comfy_table::presets::NOTHING;
use comfy_table::{ColumnConstraint, ContentArrangement, Table};

use super::run::impact::{harm, is_news};
use super::words::short_name;
use crate::analysis::result::{Impact, ImpactState, RunResult};
use crate::text::printable;

const MOST_ROWS: usize = 25;
const COLUMNS: u16 = 120;

pub fn lines(result: &RunResult) -> Vec<String> {
    let rows: Vec<_> = result.impact.iter().filter(|row| row.target.is_some() || is_news(row)).collect();
    if rows.is_empty() || (result.faults.is_empty() && !rows.iter().any(|row| row.is_harmed())) {
        return Vec::new();
    }
    let mut table = Table::new();
    table.load_style(NOTHING).set_content_arrangement(ContentArrangement::Dynamic).set_width(COLUMNS);
    table.set_header(["SERVICE", "HARM", "CAUSE", "FIX"]).add_rows(rows.iter().take(MOST_ROWS).map(|row| cells(row)));
    table.set_constraints([ColumnConstraint::ContentWidth]);
    let mut lines = vec![String::new()];
    lines.extend(table.trim_fmt().lines().map(str::to_owned));
    let with = |is_chosen: fn(&Impact) -> bool| rows.iter().filter(|row| is_chosen(row)).count();
    let (harmed, untested) = (with(Impact::is_harmed), with(|row| row.state == ImpactState::NotTested));
    let rest = if rows.len() > MOST_ROWS {
        format!("; the report has {} more rows", rows.len() - MOST_ROWS)
    } else {
        String::new()
    };
    let tally = format!("{harmed} harmed, {untested} not tested, {} unharmed{rest}.", rows.len() - harmed - untested);
    lines.extend([String::new(), tally]);
    lines
}

fn cells(row: &Impact) -> [String; 4] {
    let name = row.target.as_deref().unwrap_or(short_name(&row.object));
    let cause = row.cause.as_deref().unwrap_or(if row.down_s > 0.0 { "not known" } else { "" });
    [name, &harm(row).1, cause, row.fix.as_deref().unwrap_or_default()].map(|cell| printable(cell).replace('\n', " "))
}
