//! The rounds of `run --repeat`.

use crate::analysis::result::{ObjectiveResult, RoundResult, RunResult, Unconverged};
use crate::report::document::{Block, Table, Text, Tone, row};
use crate::report::words::{gap_or_none, nodes, placement, span, unconverged};
use crate::text::{count, thousands};

const MOST_ROUNDS: usize = 20;

pub fn section(result: &RunResult) -> Vec<Block> {
    if result.rounds.len() < 2 {
        return spread(result);
    }
    let rows = result.rounds.iter().map(|round| {
        let (gap, failed) = (gap_or_none(round.longest_gap_s), thousands(round.failed));
        let restored = round.restored_s.map_or(unrestored(result, round).unwrap_or("not affected".into()), span);
        row![
            round.round.to_string(),
            nodes(&round.nodes),
            placed(result, round),
            gap,
            failed,
            restored,
            met(result, round)
        ]
    });
    let columns = ["Round", "Nodes", "Endpoints before", "Longest gap", "Failed", "Restored after", "Objectives"];
    let mut blocks = vec![Block::Section("Rounds".into())];
    blocks.extend(spread(result));
    blocks.extend(
        Table::new(&columns, rows).without("Failed", !result.sends_requests()).folded_after(MOST_ROUNDS, "round"),
    );
    blocks
}

/// The worst and median figures.
pub fn spread(result: &RunResult) -> Vec<Block> {
    let (rounds, planned) = (&result.rounds, result.setting.rounds as usize);
    if rounds.len().max(planned) < 2 {
        return Vec::new();
    }
    let passed = rounds.iter().filter(|round| judgement(result, round) == Some(true)).count();
    let mut text = format!("{passed} of {} met every objective; a pass needs all.", count(rounds.len(), "round"));
    if rounds.len() < planned {
        text += &format!(" The run ended before the other {}.", planned - rounds.len());
    }
    // A recovery that did not happen is slower than any that did.
    let recoveries = rounds.iter().filter_map(|round| round.restored_s.or(unrestored(result, round).map(|_| f64::MAX)));
    let rows = [
        figure("Longest gap", rounds.iter().map(|round| round.longest_gap_s), gap_or_none),
        figure("Failed requests", rounds.iter().map(|round| round.failed as f64), |failed| thousands(failed as u64))
            .filter(|_| result.sends_requests()),
        figure(
            "Restored after",
            recoveries,
            |after| if after < f64::MAX { span(after) } else { "not restored".into() },
        ),
    ];
    let table = Table::new(&["Of a round", "Worst", "Median"], rows.into_iter().flatten());
    std::iter::once(Block::Paragraph(text.into())).chain(table.folded_after(3, "figure")).collect()
}

/// Of an even number of rounds, the median is the worse of the middle two, so it is a figure that was seen.
fn figure(name: &str, values: impl Iterator<Item = f64>, words: fn(f64) -> String) -> Option<Vec<Text>> {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    Some(row![name, Text::strong(words(*values.last()?)), words(values[values.len() / 2])])
}

fn in_round(result: &RunResult, round: &RoundResult, fault: usize) -> bool {
    result.faults.get(fault).is_some_and(|fault| fault.round == round.round)
}

/// The round's objectives that were put to the test.
fn tested<'a>(result: &'a RunResult, round: &RoundResult) -> Vec<&'a ObjectiveResult> {
    result.objectives.iter().filter(|each| each.tested && in_round(result, round, each.fault)).collect()
}

/// `None` unless the round missed an objective, or tested some and judged them all.
fn judgement(result: &RunResult, round: &RoundResult) -> Option<bool> {
    let tested = tested(result, round);
    if tested.iter().any(|objective| objective.met == Some(false)) {
        return Some(false);
    }
    (!tested.is_empty() && tested.iter().all(|objective| objective.met.is_some())).then_some(true)
}

fn met(result: &RunResult, round: &RoundResult) -> Text {
    match judgement(result, round) {
        Some(true) => Text::status(Tone::Good, "met"),
        Some(false) => Text::status(Tone::Bad, "missed"),
        None if tested(result, round).is_empty() => Text::status(Tone::Doubt, "not tested"),
        None => Text::status(Tone::Doubt, "not all judged"),
    }
}

fn unrestored(result: &RunResult, round: &RoundResult) -> Option<String> {
    let all = result.targets.iter().flat_map(|target| &target.convergence);
    all.filter(|each| in_round(result, round, each.fault) && each.restored_s.is_none())
        .find(|each| each.reason != Some(Unconverged::NotAffected))
        .map(|each| unconverged(result, each))
}

fn placed(result: &RunResult, round: &RoundResult) -> String {
    let targets = result.targets.iter().filter_map(|target| {
        let first = target.convergence.iter().find(|each| in_round(result, round, each.fault))?;
        let name = if result.targets.len() > 1 { format!("{}: ", target.name) } else { String::new() };
        Some(name + &placement(&first.placement_before))
    });
    let placed = targets.collect::<Vec<_>>().join("; ");
    if placed.is_empty() { "not watched".into() } else { placed }
}
