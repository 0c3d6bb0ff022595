//! Two runs side by side.

use serde::Serialize;

use super::caveats;
use super::chart::{self, ChartScale};
use super::document::{Block, Document, Table, Text, Tone, row};
use super::run::tone;
use super::words::{self, capitalised, date, measure_name, movements, objective_name, placement, reading, slug};
use crate::analysis::compare::{Comparison, ComparisonVerdict, ConfigChange, Figure, Measure, Movement, pairs};
use crate::analysis::result::RunResult;
use crate::journal::FORMAT;
use crate::model::Verdict;
use crate::text::{clipped, some_of};

const MOST_CHANGES: usize = 20;

pub fn comparison(before: &RunResult, after: &RunResult, comparison: &Comparison) -> Document {
    let (tone, label) = outcome(comparison.verdict);
    let mut blocks =
        vec![Block::Banner(tone, label.to_uppercase(), comparison_headline(before, after, comparison).into())];
    blocks.extend(reasons_and_notes(comparison));
    blocks.extend(figures(before, after, comparison));
    blocks.extend(changes(before, after, comparison));
    blocks.extend([Block::Section("The two runs".into()), runs(before, after)]);
    blocks.extend(charts(before, after));
    Document { title: format!("Game day comparison: {}", after.playbook), blocks }
}

pub(super) fn reasons_and_notes(comparison: &Comparison) -> Vec<Block> {
    let mut blocks = Vec::new();
    for (title, items) in [("Why not:", &comparison.reasons), ("Bear in mind:", &comparison.notes)] {
        if !items.is_empty() {
            let items = items.iter().map(|item| Text::advice(&caveats::sentence(item))).collect();
            blocks.extend([Block::Paragraph(Text::strong(title)), Block::List(items)]);
        }
    }
    blocks
}

/// A comparison as `compare --json` prints it.
pub fn comparison_json<'a>(
    before: &RunResult,
    after: &RunResult,
    comparison: &'a Comparison,
) -> impl Serialize + use<'a> {
    #[derive(Serialize)]
    struct Json<'a> {
        format: u32,
        headline: String,
        reasons: Vec<String>,
        notes: Vec<String>,
        #[serde(flatten)]
        comparison: &'a Comparison,
    }
    Json {
        format: FORMAT,
        headline: comparison_headline(before, after, comparison),
        reasons: caveats::sentences(&comparison.reasons),
        notes: caveats::sentences(&comparison.notes),
        comparison,
    }
}

pub fn outcome(outcome: ComparisonVerdict) -> (Tone, &'static str) {
    match outcome {
        ComparisonVerdict::Better => (Tone::Good, "better"),
        ComparisonVerdict::Worse => (Tone::Bad, "worse"),
        ComparisonVerdict::NoRealDifference => (Tone::Neutral, "no real difference"),
        ComparisonVerdict::NotComparable => (Tone::Doubt, "not comparable"),
    }
}

pub(super) fn comparison_headline(before: &RunResult, after: &RunResult, comparison: &Comparison) -> String {
    let moved = |way: Movement| {
        let mut figures: Vec<_> = comparison.figures.iter().filter(|figure| figure.movement == way).collect();
        figures.sort_by_key(|figure| figure.measure as u8);
        figures.truncate(2);
        movements(&figures)
    };
    let (better, worse) = (moved(Movement::Better), moved(Movement::Worse));
    let misses = comparison.newly_missed.iter().take(2).map(|miss| {
        format!("{} now misses its objective for {}", miss.target, objective_name(miss.objective).to_lowercase())
    });
    let (main, against) = match comparison.figures_say {
        ComparisonVerdict::Better => (better, worse),
        ComparisonVerdict::Worse => (worse.into_iter().chain(misses).take(2).collect(), better),
        _ => (Vec::new(), Vec::new()),
    };
    let mut text = main.join(", and ");
    if let Some(against) = against.first()
        && comparison.verdict != ComparisonVerdict::NotComparable
    {
        text += &format!(", although {against}");
    }
    let text = match comparison.verdict {
        ComparisonVerdict::NotComparable if text.is_empty() => {
            "these runs cannot show whether anything got better or worse".into()
        }
        ComparisonVerdict::NotComparable => format!("{text}; but these runs cannot show that a change caused it"),
        ComparisonVerdict::NoRealDifference if (before.verdict, after.verdict) == (Verdict::Fail, Verdict::Pass) => {
            "the second run passes, but no figure moved by more than chance could move it; \
             to prove so small a fix, drill with --repeat 3 or more before and after it"
                .into()
        }
        ComparisonVerdict::NoRealDifference => format!("no figure moved by more than its tolerance{}", still(after)),
        ComparisonVerdict::Better => format!("{text}{}{}", causes(comparison), still(after)),
        ComparisonVerdict::Worse => format!("{text}{}", causes(comparison)),
    };
    words::sentence(&capitalised(&text))
}

fn still(after: &RunResult) -> &'static str {
    if after.verdict == Verdict::Fail { "; the second run still misses an objective" } else { "" }
}

fn causes(comparison: &Comparison) -> String {
    let kinds = KINDS.iter().filter(|(_, name)| {
        comparison.changes.iter().any(|change| !change.target.is_empty() && kind(change).1 == *name)
    });
    let mut causes: Vec<_> = kinds.map(|(_, name)| name.to_string()).collect();
    causes.extend(comparison.declared_changes.iter().map(|change| format!("\"{}\"", clipped(change, 80))));
    if causes.is_empty() { String::new() } else { format!("; what changed: {}", some_of(causes, 6)) }
}

/// A setting's prefix and its name, those that matter most to a drill first.
const KINDS: [(&str, &str); 7] = [
    ("replicas", "replicas"),
    ("spread.", "spread rules"),
    ("budget.", "disruption budget"),
    ("configmap.", "ConfigMap"),
    ("service.", "Service"),
    ("client.", "the clients' keepalive"),
    ("", "pod template"),
];

fn kind(change: &ConfigChange) -> (usize, &'static str) {
    let index = KINDS.iter().position(|(prefix, _)| change.setting.starts_with(prefix)).unwrap_or_default();
    (index, KINDS[index].1)
}

pub(super) fn figures(before: &RunResult, after: &RunResult, comparison: &Comparison) -> Vec<Block> {
    let believed = comparison.verdict != ComparisonVerdict::NotComparable;
    let figure = |figure: &Figure| {
        let change = match figure.movement {
            Movement::Better if believed => Text::status(Tone::Good, "better"),
            Movement::Worse if believed => Text::status(Tone::Bad, "worse"),
            Movement::Better => "lower".into(),
            Movement::Worse => "higher".into(),
            Movement::WithinNoise => "within noise".into(),
            Movement::Unknown => "cannot tell".into(),
        };
        let [before, after] = [figure.before, figure.after].map(|each| reading(figure.measure, each));
        let tolerance = match figure.measure {
            Measure::Failed => words::amount(figure.measure, figure.tolerance.floor()),
            _ => words::amount(figure.measure, figure.tolerance),
        };
        let name = measure_name(figure.measure);
        let name = if figure.measure == Measure::P99 { name.into() } else { capitalised(name) };
        row![name, &figure.target, before, after, change, format!("± {tolerance}")]
    };
    let verdict = |result: &RunResult| Text::status(tone(result.verdict), result.verdict.name());
    let verdicts = row!["Verdict", "", verdict(before), verdict(after), "", ""];
    let rows = std::iter::once(verdicts).chain(comparison.figures.iter().map(figure));
    vec![
        Block::Table(Table::new(&["Figure", "Target", "Before", "After", "Change", "Tolerance"], rows)),
        Block::Note(format!("Each figure is its run's worst. {}", caveats::tolerance(&[before, after])).into()),
    ]
}

fn changes(before: &RunResult, after: &RunResult, comparison: &Comparison) -> Vec<Block> {
    let mut changes: Vec<_> = comparison.changes.iter().collect();
    changes.sort_by_key(|change| (&change.object, kind(change), &change.setting));
    changes.dedup_by_key(|change| (&change.object, &change.setting));
    let mut blocks = vec![Block::Section("What changed".into())];
    for changes in changes.chunk_by(|a, b| a.object == b.object) {
        let rows = changes.chunk_by(|a, b| whole_item(a).is_some() && whole_item(a) == whole_item(b)).map(change_row);
        blocks.push(Block::Paragraph(Text::strong(&changes[0].object)));
        blocks.extend(Table::new(&["Setting", "Before", "After"], rows).folded_after(MOST_CHANGES, "setting"));
    }
    if changes.is_empty() {
        let recorded = pairs(before, after).iter().any(|pair| pair.iter().all(|(_, each)| !each.workloads.is_empty()));
        let text = if !recorded {
            "No workload's configuration was recorded in both runs."
        } else if comparison.incomparable_values.is_empty() {
            "The replicas, spread rules, disruption budget and pod template are the same in both runs."
        } else {
            "Every setting that can be compared is the same in both runs."
        };
        blocks.push(Block::Paragraph(text.into()));
    }
    let declared = comparison.declared_changes.iter();
    blocks
        .extend(declared.map(|change| Block::Paragraph(Text::strong("Declared, not verified:").and(" ").and(change))));
    blocks.extend(exposure(before, comparison));
    blocks
}

pub(super) fn exposure(before: &RunResult, comparison: &Comparison) -> Vec<Block> {
    let is_own = |object: &str| before.targets.iter().any(|target| before.is_own(target, object));
    let others = comparison.workload_exposure.iter().filter(|it| !is_own(&it.target) && !it.before.is_like(&it.after));
    let exposure = comparison.exposure.iter().chain(others).flat_map(|exposure| {
        let hits = [&exposure.before, &exposure.after];
        let [was, is] =
            hits.map(|hit| if hit.placement.is_empty() { "not recorded".into() } else { placement(&hit.placement) });
        let placed = exposure.before.ready.map(|_| row!["Placement", &exposure.target, was, is]);
        let [was, is] = hits.map(|hit| match hit.nodes.as_slice() {
            [] => caveats::hit(hit),
            nodes => format!("{} ({})", caveats::hit(hit), words::nodes(nodes)),
        });
        placed.into_iter().chain([row!["The worst fault hit", &exposure.target, was, is]])
    });
    Table::new(&["Exposure", "Target", "Before", "After"], exposure).folded_after(MOST_CHANGES, "row")
}

/// The item of a list that a setting came or went with, such as a whole spread constraint.
fn whole_item(change: &ConfigChange) -> Option<(&str, bool)> {
    if change.before.is_some() && change.after.is_some() {
        return None;
    }
    let end = change.setting.rfind("].")?;
    Some((&change.setting[..=end], change.before.is_none()))
}

/// One setting, or the fields of one item.
fn change_row(changes: &[&ConfigChange]) -> Vec<Text> {
    let first = changes[0];
    let item = if changes.len() > 1 { whole_item(first).map(|(item, _)| item) } else { None };
    let side = |value: fn(&ConfigChange) -> &Option<String>| {
        let field = |change: &&ConfigChange| {
            let value = clipped(value(change).as_ref()?, 300);
            Some(match item {
                Some(item) => Text::code(format!("{}: {value}", &change.setting[item.len() + 1..])),
                None => Text::code(value),
            })
        };
        changes.iter().filter_map(field).reduce(|all, next| all.and(", ").and(next)).unwrap_or("not set".into())
    };
    row![Text::code(item.unwrap_or(&first.setting)), side(|change| &change.before), side(|change| &change.after)]
}

pub(super) fn charts(before: &RunResult, after: &RunResult) -> Vec<Block> {
    let mut blocks = Vec::new();
    for (index, pair) in pairs(before, after).into_iter().enumerate() {
        let scale = ChartScale::of(&pair);
        for (side, (result, target)) in ["before", "after"].into_iter().zip(pair) {
            let name = format!("{side}-{}-{}", index + 1, slug(&target.name));
            let title = format!("{}: {}", capitalised(side), target.name);
            blocks.extend(chart::target(name, &title, result, target, &scale).map(Block::Chart));
        }
    }
    blocks
}

pub(super) fn runs(before: &RunResult, after: &RunResult) -> Block {
    let run = |side: &str, result: &RunResult| {
        let name = format!(": {}, run on {}. ", result.playbook, date(result.started_at));
        Text::strong(side).and(name).and(super::headline(result))
    };
    Block::List(vec![run("Before", before), run("After", after)])
}
