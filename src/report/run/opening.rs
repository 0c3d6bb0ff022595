//! The first screen: the verdict, what needs attention now, and objectives against results.

use crate::analysis::result::{Impact, ObjectiveResult, RunResult};
use crate::model::{Mode, Verdict};
use crate::report::document::{Block, Table, Text, Tone, row};
use crate::report::headline;
use crate::report::terminal::{undo_script, verdict_label};
use crate::report::words::{accepted, date, exact_clock, fault_name, not_tested, objective_name, sentence};
use crate::text::seconds;

const MOST_OBJECTIVES: usize = 8;
const MOST_WARNINGS: usize = 4;

pub fn tone(verdict: Verdict) -> Tone {
    match verdict {
        Verdict::Pass => Tone::Good,
        Verdict::Fail => Tone::Bad,
        Verdict::Aborted | Verdict::Inconclusive => Tone::Doubt,
    }
}

pub fn verdict(result: &RunResult) -> Vec<Block> {
    let mut blocks = vec![Block::Banner(tone(result.verdict), verdict_label(result), headline(result).into())];
    if !result.complete {
        let end = exact_clock(result, result.duration_s);
        let text = format!("The journal ends at {end} UTC with no verdict: the runner died, or is still running.");
        blocks.push(Block::Banner(Tone::Doubt, "Incomplete".into(), (text + " Nothing later is known.").into()));
    }
    if !result.restored {
        let text = "When its record ended, the run had not undone all its changes. To put the cluster back:";
        blocks.push(Block::Banner(Tone::Bad, "Not restored".into(), text.into()));
        blocks.push(Block::Code("sh", undo_script(&result.changes).join("\n")));
    }
    blocks.extend(warning("Cannot be undone", &result.irreversible));
    blocks.extend(super::impact::lasting_harm(result));
    blocks.extend(super::alerts::in_brief(result));
    // A miss that was seen is not in doubt, only its size.
    let limited = if result.verdict == Verdict::Fail { "It may have been worse" } else { "In doubt" };
    blocks.extend(warning(limited, &result.doubts));
    blocks.extend(warning("Accepted by the playbook", &Vec::from_iter(result.accepted_doubts.iter().map(accepted))));
    // A rehearsal's table says the same of each service, and so does a watch's.
    let untested = result.not_tested.iter().filter(|it| it.step.is_some() || result.setting.mode == Mode::Drill);
    let untested = untested.map(|untested| sentence(&not_tested(untested)));
    blocks.extend(warning("Not tested", &Vec::from_iter(untested)));
    if let Some(hypothesis) = &result.hypothesis {
        blocks.push(Block::Paragraph(Text::strong("Hypothesis:").and(" ").and(sentence(hypothesis))));
    }
    blocks.push(Block::Note(byline(result).into()));
    blocks
}

fn warning(label: &str, sentences: &[String]) -> Vec<Block> {
    let banner = |text: String| Block::Banner(Tone::Doubt, label.into(), Text::advice(&text));
    let list = |items: &[String]| Block::List(items.iter().map(|item| Text::advice(item)).collect());
    match sentences {
        [] => Vec::new(),
        [only] => vec![banner(only.clone())],
        _ => {
            let (first, rest) = sentences.split_at(sentences.len().min(MOST_WARNINGS));
            let rest = (!rest.is_empty()).then(|| Block::Folded(format!("{} more", rest.len()), vec![list(rest)]));
            [banner(format!("{} things to know.", sentences.len())), list(first)].into_iter().chain(rest).collect()
        }
    }
}

fn byline(result: &RunResult) -> String {
    let setting = &result.setting;
    let mut line = format!("Run on {} for {}", date(result.started_at), seconds(result.duration_s));
    for (word, value) in [("by", &setting.operator), ("against", &setting.context)] {
        if !value.is_empty() {
            line += &format!(" {word} {value}");
        }
    }
    let is_as_found = result.irreversible.is_empty() && !result.impact.iter().any(Impact::is_lasting);
    let put_back = result.restored && is_as_found && !result.changes.is_empty();
    line + if put_back { ". Every change was undone." } else { "." }
}

/// Misses come first, and what does not fit on a screen is folded away.
pub fn objectives(result: &RunResult) -> Vec<Block> {
    if result.objectives.is_empty() {
        return Vec::new();
    }
    let mut objectives: Vec<_> = result.objectives.iter().collect();
    objectives.sort_by_key(|objective| (!objective.tested, objective.met.map_or(1, |met| if met { 2 } else { 0 })));
    let met = objectives.iter().filter(|objective| objective.met == Some(true)).count();
    let rows = objectives.iter().map(|objective| objective_row(result, objective));
    let table = Table::new(&["Objective", "Target", "Fault", "Wanted", "Observed", "Result"], rows);
    let mut title = format!("Objectives: {met} of {} met", objectives.len());
    match objectives.iter().filter(|objective| !objective.tested).count() {
        0 => {}
        untested => title += &format!(", {untested} not tested"),
    }
    let mut blocks = vec![Block::Section(title)];
    // A long table shows only its misses.
    let missed = objectives.iter().filter(|objective| objective.met == Some(false)).count();
    let shown = if objectives.len() > MOST_OBJECTIVES { missed.min(MOST_OBJECTIVES) } else { MOST_OBJECTIVES };
    blocks.extend(table.folded_after(shown, "objective"));
    let window = match result.faults.as_slice() {
        [only] => format!("the {} from the fault's start", seconds(only.end_s - only.start_s)),
        _ => "the time from each fault's start".into(),
    };
    blocks.push(Block::Note(format!("Judged over {window} until things had settled or the wait ended.").into()));
    blocks
}

fn objective_row(result: &RunResult, objective: &ObjectiveResult) -> Vec<Text> {
    let status = match objective.met {
        Some(true) => Text::status(Tone::Good, "met"),
        Some(false) => Text::status(Tone::Bad, "missed"),
        None if objective.tested => Text::status(Tone::Doubt, "not judged"),
        None => Text::status(Tone::Doubt, "not tested"),
    };
    let fault = fault_name(result, objective.fault);
    row![objective_name(objective.objective), &objective.target, fault, &objective.limit, &objective.observed, status]
}
