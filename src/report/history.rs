//! A table and a chart for each playbook's runs.

use serde_json::{Value, json};

use super::caveats::{self, TOLERANCE};
use super::chart::{self, TrendPoint};
use super::comparison::outcome;
use super::document::{Block, Document, Table, Text, Tone, row};
use super::run::tone;
use super::words::{capitalised, date, movements, reading, sentence, slug};
use crate::analysis::compare::{ComparisonVerdict, Measure, Reading};
use crate::analysis::history::{Trend, TrendRun};
use crate::journal::FORMAT;
use crate::text::{clipped, count};

pub fn history(trends: &[Trend]) -> Document {
    let mut blocks: Vec<_> = trends.iter().enumerate().flat_map(|(index, each)| trend(index, each)).collect();
    blocks.push(Block::Note(format!("Each run is set against the last one that passed or failed with no doubt about its measurement. {TOLERANCE}").into()));
    Document { title: "Game day history".into(), blocks }
}

/// The trends as `history --json` prints them, with the folders that could not be opened.
pub fn history_json(trends: &[Trend], unreadable: &[String]) -> Value {
    let run = |run: &TrendRun| {
        let mut json = json!(run);
        json["reasons"] = caveats::sentences(&run.reasons).into();
        json
    };
    let trend = |trend: &Trend| json!({"playbook": trend.playbook, "context": trend.context, "runs": Value::from_iter(trend.runs.iter().map(run))});
    json!({"format": FORMAT, "trends": Value::from_iter(trends.iter().map(trend)), "unreadable": unreadable})
}

fn trend(index: usize, trend: &Trend) -> Vec<Block> {
    let title = match trend.context.as_str() {
        "" => trend.playbook.clone(),
        context => format!("{} on {context}", trend.playbook),
    };
    let regressions: Vec<_> = trend.runs.iter().filter(|run| run.regression).collect();
    let summary = format!("{}, {}.", count(trend.runs.len(), "run"), count(regressions.len(), "regression"));
    let one_day = trend.runs.iter().all(|run| run.started_at.date_naive() == trend.runs[0].started_at.date_naive());
    let points: Vec<_> = trend.runs.iter().map(|run| point(run, if one_day { "%H:%M" } else { "%Y-%m-%d" })).collect();
    let chart = chart::trend(format!("trend-{}-{}", index + 1, slug(&trend.playbook)), &title, &points);
    let columns = ["Started (UTC)", "Verdict", "Longest gap", "Failed", "Restored after", "Trend", "Folder"];
    let mut blocks = vec![
        Block::Section(title),
        Block::Paragraph(summary.into()),
        Block::Chart(chart),
        Block::Table(Table::new(&columns, trend.runs.iter().map(run_row))),
    ];
    // An unsound run's verdict already says why it is not comparable.
    let unlike = trend.runs.iter().filter(|run| run.sound).filter_map(|run| {
        Some(
            Text::strong(date(run.started_at))
                .and(" is not comparable. ")
                .and(Text::advice(&caveats::sentence(run.reasons.first()?))),
        )
    });
    let refusals = trend.runs.iter().filter_map(|run| {
        Some(
            Text::strong(date(run.started_at))
                .and(" was refused: ")
                .and(sentence(&clipped(run.refused.as_ref()?, 300))),
        )
    });
    let remarks: Vec<_> = regressions.into_iter().map(regression).chain(unlike).chain(refusals).collect();
    if !remarks.is_empty() {
        blocks.push(Block::List(remarks));
    }
    blocks
}

fn run_row(run: &TrendRun) -> Vec<Text> {
    let mut verdict = Text::status(tone(run.verdict), run.outcome());
    for (flaw, words) in [(!run.complete, ", incomplete"), (!run.restored, ", not restored")] {
        verdict = if flaw { verdict.and(words) } else { verdict };
    }
    let trend = match run.trend {
        None => Text::default(),
        Some(ComparisonVerdict::Worse) => Text::status(Tone::Bad, "regression"),
        // Whether a fix lies behind it is for `compare` to say.
        Some(ComparisonVerdict::Better) => "lower figures".into(),
        Some(other) => outcome(other).1.into(),
    };
    row![
        run.started_at.format("%Y-%m-%d %H:%M").to_string(),
        verdict,
        reading(Measure::Gap, run.longest_gap_s),
        reading(Measure::Failed, run.failed),
        reading(Measure::Restored, run.restored_s),
        trend,
        Text::code(&run.folder),
    ]
}

fn regression(run: &TrendRun) -> Text {
    let figures = movements(&run.worse.iter().take(4).collect::<Vec<_>>());
    let why =
        if figures.is_empty() { "an objective that was met is now missed".into() } else { figures.join(", and ") };
    Text::strong(date(run.started_at)).and(": ").and(sentence(&capitalised(&why)))
}

fn point(run: &TrendRun, time_format: &str) -> TrendPoint {
    let figure = |measure, figure: Option<Reading>| (figure.map(|figure| figure.value), reading(measure, figure));
    TrendPoint {
        date: run.started_at.format(time_format).to_string(),
        figures: [figure(Measure::Gap, run.longest_gap_s), figure(Measure::Restored, run.restored_s)],
        regression: run.regression,
        sound: run.sound,
    }
}
