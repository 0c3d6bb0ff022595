//! The steps, what happened when, and what the user's commands printed.

use crate::analysis::result::{Moment, RunResult, StepResult};
use crate::journal::CommandRun;
use crate::model::StepOutcome;
use crate::report::document::{Block, Table, Text, Tone, row};
use crate::report::words::{exact_clock, nodes, span};
use crate::text::{clipped, count, shell};

const MOST_STEPS: usize = 15;
const MOST_MOMENTS: usize = 40;
const MOST_FOLDED_MOMENTS: usize = 1000;

pub fn section(result: &RunResult) -> Vec<Block> {
    let steps = result.steps.iter().map(|step| step_row(result, step));
    let table = Table::new(&["Round", "Step", "Detail", "Began (UTC)", "Duration", "Outcome"], steps);
    let mut blocks = table.without("Round", result.rounds.len() < 2).folded_after(MOST_STEPS, "step");

    let listed = MOST_MOMENTS + MOST_FOLDED_MOMENTS;
    let moments = result.timeline.iter().take(listed).map(|moment| moment_row(result, moment));
    let table = Table::new(&["UTC", "From fault", "What happened"], moments);
    if result.timeline.len() > MOST_MOMENTS {
        blocks.push(Block::Folded(
            format!("What happened, in {}", count(table.rows.len(), "line")),
            vec![Block::Table(table)],
        ));
    } else {
        blocks.extend(table.folded_after(MOST_MOMENTS, "line"));
    }
    if result.timeline.len() > listed {
        blocks.push(Block::Note(format!("result.json has all {}.", count(result.timeline.len(), "line")).into()));
    }
    if !result.commands.is_empty() {
        let title = format!("Output of {}", count(result.commands.len(), "command"));
        blocks.push(Block::Folded(title, result.commands.iter().map(command).collect()));
    }
    Block::Section("Timeline".into()).over(blocks)
}

fn step_row(result: &RunResult, step: &StepResult) -> Vec<Text> {
    let mut outcome = match step.outcome {
        StepOutcome::Done => Text::from("done"),
        StepOutcome::Blocked => Text::status(Tone::Bad, "blocked"),
        StepOutcome::Failed => Text::status(Tone::Bad, "failed"),
        StepOutcome::Aborted => Text::status(Tone::Doubt, "aborted"),
        StepOutcome::Unknown => Text::status(Tone::Doubt, "unknown"),
    };
    if let Some(detail) = &step.detail {
        outcome = outcome.and(format!(": {detail}"));
    }
    let name = Text::strong(format!("{} {}", step.kind.name(), nodes(&step.nodes)));
    let (began, took) = (exact_clock(result, step.start_s), span(step.end_s - step.start_s));
    row![step.round.to_string(), name, &step.subject, began, took, outcome]
}

/// Times count from the latest fault that had begun.
fn moment_row(result: &RunResult, moment: &Moment) -> Vec<Text> {
    let fault = result.faults.iter().rev().find(|fault| fault.start_s <= moment.at_s);
    let since = fault.map(|fault| format!("+{:.2} s", moment.at_s - fault.start_s)).unwrap_or_default();
    row![exact_clock(result, moment.at_s), since, clipped(&moment.text, 400)]
}

fn command(run: &CommandRun) -> Block {
    let line = shell(&run.command);
    let output = run.output.lines().map(|line| line.replace('\t', "    ") + "\n").collect::<String>();
    Block::Code("text", format!("$ {line}\n{output}({}{})", if run.undo { "undo: " } else { "" }, run.status))
}
