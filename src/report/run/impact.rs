//! Who was harmed: one table, the worst first, and one chart.

use crate::analysis::result::{Impact, ImpactState, MeasuredBy, RunResult, TargetResult};
use crate::model::{Mode, Role};
use crate::report::chart::{self, ChartScale};
use crate::report::document::{Block, Table, Text, Tone, row};
use crate::report::words::{slug, span};
use crate::text::count;

const MOST_ROWS: usize = 12;
const MOST_FOLDED_ROWS: usize = 300;
const MOST_STUCK: usize = 4;
/// In a sparse run, only this many targets have a chart of their own.
const MOST_CHARTS: usize = 20;

/// What the run leaves broken, although its own changes may all be undone.
pub fn lasting_harm(result: &RunResult) -> Vec<Block> {
    let stuck = result.impact.iter().filter(|row| row.is_lasting() && !row.gone_for_good && result.complete);
    let banner = |row: &Impact| {
        let (label, consequence) = match (&row.role, row.state) {
            (Some(Role::Webhook { name, gates_pods: true }), ImpactState::Lost) => (
                "The cluster is still stuck",
                format!(
                    " No pod can be created while its webhook {name} does not answer. Set that webhook's \
                     `failurePolicy` to `Ignore` until the pod is back."
                ),
            ),
            _ => ("Not back", String::new()),
        };
        let lack = if row.state == ImpactState::Lost { "was still down" } else { "had not recovered in full" };
        let said = row.obstacles.first().map(|obstacle| format!(" The cluster said: {obstacle}")).unwrap_or_default();
        // A target's requests can go on failing with its workload whole.
        let subject = row.target.as_ref().filter(|_| row.state != ImpactState::Lost && row.obstacles.is_empty());
        let text = Text::from(format!("{} {lack} when the run ended.", subject.unwrap_or(&row.object)));
        Block::Banner(Tone::Bad, label.into(), text.and(Text::advice(&consequence)).and(said))
    };
    stuck.take(MOST_STUCK).map(banner).collect()
}

pub fn table(result: &RunResult) -> Vec<Block> {
    let is_watch = result.setting.mode == Mode::Watch;
    if result.faults.is_empty() && !(is_watch && result.impact.iter().any(Impact::is_harmed))
        || result.impact.is_empty()
    {
        return Vec::new();
    }
    let (shown, rest): (Vec<_>, Vec<_>) = result.impact.iter().partition(|row| is_news(row));
    let mut blocks = rows(shown.iter().copied().take(MOST_FOLDED_ROWS)).folded_after(MOST_ROWS, "row");
    if !rest.is_empty() {
        let targets = rest.iter().filter(|row| row.target.is_some()).count();
        let parts = [(targets, "target"), (rest.len() - targets, "other workload")];
        let parts: Vec<_> =
            parts.iter().filter(|(number, _)| *number > 0).map(|(number, noun)| count(*number, noun)).collect();
        let table = rows(rest.into_iter().take(MOST_FOLDED_ROWS)).without("Fix", true);
        blocks.push(Block::Folded(format!("Stayed up: {}", parts.join(" and ")), vec![Block::Table(table)]));
    }
    if shown.iter().any(|row| row.target.is_none() && row.is_harmed()) {
        let note = if result.sends_requests() {
            "Targets are in bold, and timed by their requests. The others are timed by their ready pods, and may have \
            failed requests besides."
        } else {
            "Targets are in bold, and timed by their serving endpoints. The others are timed by their ready pods."
        };
        blocks.push(Block::Note(note.into()));
    }
    if !result.impact_is_whole {
        blocks.push(Block::Note(
            "The other workloads were not watched throughout, so harm to them may be missing.".into(),
        ));
    }
    Block::Section("Impact".into()).over(blocks)
}

/// Whether a row is worth a reader's time. A bystander that only ran a pod short for a while is what a drain should do.
pub fn is_news(row: &Impact) -> bool {
    match row.state {
        ImpactState::Lost | ImpactState::Down | ImpactState::NotTested => true,
        ImpactState::Degraded => row.target.is_some() || row.is_lasting(),
        ImpactState::Unharmed => row.fix.is_some(),
    }
}

fn rows<'a>(impacts: impl Iterator<Item = &'a Impact>) -> Table {
    let rows = impacts.map(|row| {
        let (tone, harm) = harm(row);
        let unknown = if row.down_s > 0.0 { "not known" } else { "" };
        row![
            name(row),
            Text::status(tone, harm),
            row.cause.as_deref().unwrap_or(unknown),
            row.fix.as_deref().unwrap_or_default()
        ]
    });
    Table::new(&["Service or workload", "Harm", "Cause", "Fix"], rows)
}

fn name(row: &Impact) -> Text {
    let name = row.target.as_ref().map_or_else(|| Text::from(&row.object), Text::strong);
    let asides: Vec<_> =
        row.role.iter().map(Role::describe).chain(row.owner.iter().map(|it| format!("of {it}"))).collect();
    if asides.is_empty() { name } else { name.and(format!(" ({})", asides.join(", "))) }
}

/// A row's state and its time, in a few words.
pub fn harm(row: &Impact) -> (Tone, String) {
    let time = if row.partly_down_s > 0.0 && row.partly_down_s < row.down_s {
        format!("{} and partly {}", span(row.down_s - row.partly_down_s), span(row.partly_down_s))
    } else {
        span(row.down_s)
    };
    let time = if row.at_least { format!("at least {time}") } else { time };
    let unrecovered = if row.recovered == Some(false) { ", not back in full" } else { "" };
    let basis = if row.measured_by == MeasuredBy::Endpoints { ", by its endpoints" } else { "" };
    match row.state {
        ImpactState::Lost if row.gone_for_good => (Tone::Bad, "gone for good".into()),
        ImpactState::Lost => (Tone::Bad, format!("down {time}, not back")),
        ImpactState::Down => (Tone::Bad, format!("down {time}{basis}{unrecovered}")),
        ImpactState::Degraded if row.down_s > 0.0 => (Tone::Bad, format!("partly down {time}{unrecovered}")),
        ImpactState::Degraded => (Tone::Doubt, format!("short of pods{unrecovered}")),
        ImpactState::NotTested => (Tone::Doubt, "not tested".into()),
        ImpactState::Unharmed => (Tone::Good, format!("unharmed{basis}")),
    }
}

/// A lane for each service. One service alone has its own chart in that place.
pub fn charts(result: &RunResult) -> Vec<Block> {
    let worst: Vec<_> = result.impact.iter().filter_map(|row| row.target.as_ref()).take(MOST_CHARTS).collect();
    let is_charted = |target: &TargetResult| !result.setting.sparse || worst.contains(&&target.name);
    let charts =
        result.targets.iter().enumerate().filter(|(_, target)| is_charted(target)).filter_map(|(index, target)| {
            let name = format!("chart-{}-{}", index + 1, slug(&target.name));
            let title = match target.sends_requests() {
                true => format!("{}, at {} requests a second", target.name, target.rate),
                false => format!("{}, by its endpoints", target.name),
            };
            chart::target(name, &title, result, target, &ChartScale::of(&[(result, target)]))
        });
    let charts: Vec<_> = charts.map(Block::Chart).collect();
    let rows = result.impact.iter().filter(|row| row.target.is_some() || row.is_harmed() && is_news(row));
    let lanes = rows.map(|row| chart::LaneRow {
        name: row.target.as_deref().unwrap_or_else(|| crate::report::words::short_name(&row.object)).to_owned(),
        is_strong: row.target.is_some(),
        span_s: (0.0, result.duration_s),
        lane: row.lane.clone(),
        down_s: row.down_s,
        is_untested: row.state == ImpactState::NotTested,
    });
    let lanes: Vec<_> = lanes.collect();
    if charts.is_empty() || lanes.len() < 2 {
        return charts;
    }
    let shown = if result.sends_requests() { "Requests, endpoints and latency" } else { "Endpoints" };
    let whose =
        if charts.len() < result.targets.len() && result.setting.sparse { "the worst targets" } else { "each target" };
    let title = format!("{shown} of {whose}");
    let overview = chart::lanes("chart-impact".into(), "Who was down, and when", result, &lanes);
    vec![Block::Chart(overview), Block::Folded(title, charts)]
}
