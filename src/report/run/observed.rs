//! What the requests saw: gaps, totals, latency, and who served them.

use std::collections::BTreeMap;

use crate::analysis::result::{Backends, Gap, GapKind, RunResult, TargetResult};
use crate::model::Mode;
use crate::report::document::{Block, Table, Text, row};
use crate::report::words::{clock, errors, exact_clock, fault_name, gap_length, millis, nodes, share, span};
use crate::text::{count, percent, some_of, thousands};

const MOST_NOTES: usize = 2;
const MOST_GAPS: usize = 10;
const MOST_FOLDED_GAPS: usize = 200;

pub fn section(result: &RunResult) -> Vec<Block> {
    let mut blocks = gaps(result);
    if !result.sends_requests() {
        return Block::Section("What the endpoints showed".into()).over(blocks);
    }
    blocks.extend(Block::folded_if(result.targets.len() > MOST_NOTES, "Totals of each target", totals(result)));
    let served = result.targets.iter().filter_map(|target| Some(backends(result, target, target.backends.as_ref()?)));
    blocks.extend(Block::subsection_or_fold(
        result.targets.len() > MOST_NOTES,
        "Who got the traffic",
        served.collect(),
    ));
    Block::Section("What the requests saw".into()).over(blocks)
}

/// For each target that saw no failure, how short a gap could have slipped by.
pub fn resolution(result: &RunResult) -> Vec<Block> {
    if result.faults.is_empty() {
        return Vec::new();
    }
    let clean = result.targets.iter().filter(|target| target.failed == 0 && target.sent > 0);
    let notes = clean.map(|target| {
        let slot = 1.0 / target.rate;
        let mut note = format!(
            "No request to {} failed. At {} requests a second, a gap shorter than {} could have been missed",
            target.name,
            target.rate,
            span(slot)
        );
        if let Some(slot_s) = target.slot_at_a_place_s() {
            note += &format!(", or one shorter than {} at a single node", span(slot_s));
        }
        if let Some(blind) = target.blind.iter().max_by(|a, b| a.duration_s.total_cmp(&b.duration_s)) {
            let (length, time) = (span(blind.duration_s + slot), clock(result, blind.start_s));
            note += &format!(", or one of up to {length} at {time} UTC, when {}", blind.cause);
        }
        Block::Note((note + ".").into())
    });
    let notes: Vec<_> = notes.collect();
    let title = format!("No request failed for {} targets, but a short gap can be missed", notes.len());
    let mut blocks = Block::folded_if(notes.len() > MOST_NOTES, &title, notes);
    let watched: Vec<_> = result.targets.iter().filter(|it| !it.sends_requests()).map(|it| it.name.clone()).collect();
    if !watched.is_empty() {
        let note = format!(
            "Nothing was sent to {}. A gap there is a time with no serving endpoint, and harm that endpoints do not \
             show was not measured.",
            nodes(&watched)
        );
        blocks.push(Block::Note(note.into()));
    }
    blocks
}

fn gaps(result: &RunResult) -> Vec<Block> {
    let all = result.targets.iter().flat_map(|target| target.gaps.iter().map(move |gap| (target, gap)));
    let mut gaps: Vec<_> = all.collect();
    if gaps.is_empty() {
        return Vec::new();
    }
    let has_requests = gaps.iter().any(|(_, gap)| gap.sent > 0);
    let mut note = String::from(if has_requests {
        "A gap runs from a failed request to the first success after its last failure. \
        It is total if at least 90% of its requests failed."
    } else {
        "A gap runs from the loss of the last serving endpoint until one serves again."
    });
    if gaps.len() > MOST_GAPS {
        gaps.sort_by(|(_, a), (_, b)| b.duration_s.total_cmp(&a.duration_s));
        note += &format!(" The longest come first; result.json lists all {}.", thousands(gaps.len() as u64));
    } else {
        gaps.sort_by(|(_, a), (_, b)| a.start_s.total_cmp(&b.start_s));
    }
    let rows = gaps.iter().take(MOST_GAPS + MOST_FOLDED_GAPS).map(|(target, gap)| gap_row(result, target, gap));
    let table = Table::new(&["Target", "Gap", "Kind", "Began (UTC)", "After", "Requests failed", "How"], rows);
    let mut blocks = table.without("Requests failed", !has_requests).folded_after(MOST_GAPS, "gap");
    blocks.push(Block::Note(note.into()));
    blocks
}

fn gap_row(result: &RunResult, target: &TargetResult, gap: &Gap) -> Vec<Text> {
    let kind = if gap.kind == GapKind::Total { "total" } else { "partial" };
    row![
        &target.name,
        Text::strong(gap_length(gap)),
        format!("{kind}{}", if gap.open { ", still open at the end" } else { "" }),
        exact_clock(result, gap.start_s),
        gap.fault
            .map_or(if result.setting.mode == Mode::Watch { "no fault" } else { "no fault yet" }.into(), |fault| {
                fault_name(result, fault)
            }),
        if gap.sent > 0 { share(gap.failed, gap.sent) } else { "none sent".into() },
        if gap.sent > 0 { errors(gap) } else { "no serving endpoint".into() },
    ]
}

fn most_first<K>(counts: &BTreeMap<K, u64>) -> impl Iterator<Item = (&K, u64)> {
    let mut counts: Vec<_> = counts.iter().map(|(name, count)| (name, *count)).collect();
    counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    counts.into_iter()
}

fn totals(result: &RunResult) -> Vec<Block> {
    let rows = result.targets.iter().filter(|target| target.sends_requests()).map(|target| {
        let latency = target.latency_ms.map(|latency| [latency.p50, latency.p99, latency.max].map(millis));
        let [p50, p99, max] = latency.unwrap_or_else(|| ["none"; 3].map(String::from));
        let availability = target.availability.map_or("not measured".into(), percent);
        let [sent, failed, unmeasured] = [target.sent, target.failed, target.unmeasured].map(thousands);
        row![&target.name, sent, failed, unmeasured, availability, p50, p99, max]
    });
    let columns = ["Whole run", "Sent", "Failed", "Unmeasured", "Availability", "Latency p50", "p99", "Slowest"];
    let note = "These totals include the baseline; objectives are judged in each fault's own window.";
    vec![Block::Table(Table::new(&columns, rows)), Block::Note(note.into())]
}

fn backends(result: &RunResult, target: &TargetResult, backends: &Backends) -> Block {
    let serving = match backends.ready {
        Some(ready) => format!("{} of {}", thousands(backends.serving as u64), count(ready, "ready backend")),
        None => count(backends.serving, "backend"),
    };
    let evenness = match backends.even {
        Some(true) => "which is even for a sample of this size",
        Some(false) => "which is more uneven than chance explains",
        None => "but the sample is too small to judge",
    };
    let served = most_first(&backends.served).map(|(name, served)| format!("{name} {}", thousands(served)));
    Block::Paragraph(Text::strong(&target.name).and(format!(
        ": from {} to {} UTC, {serving} served {} requests. The busiest took {:.2} times an even share, {evenness}. \
         Over the whole run: {}.",
        clock(result, backends.start_s),
        clock(result, backends.end_s),
        thousands(backends.sample),
        backends.busiest_ratio,
        some_of(served, 6),
    )))
}
