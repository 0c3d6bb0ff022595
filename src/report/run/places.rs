//! What each probe saw: its gaps, and when its node stopped routing to withdrawn pods.

use crate::analysis::result::{GapKind, KnownBy, Lane, ProbeResult, Promptness, RunResult, TargetResult};
use crate::report::chart::{self, LaneRow};
use crate::report::document::{Block, Table, Text, Tone, row};
use crate::report::slug;
use crate::report::words::{gap_length, millis, share, span};
use crate::text::thousands;

const MOST_UNFOLDED: usize = 2;
const MOST_TARGETS: usize = 20;
const MOST_ROWS: usize = 20;

pub fn section(result: &RunResult) -> Vec<Block> {
    let mut targets: Vec<_> = result.targets.iter().enumerate().filter(|(_, it)| !it.probes.is_empty()).collect();
    if targets.is_empty() {
        return Vec::new();
    }
    targets.sort_by_key(|(_, target)| std::cmp::Reverse(target.failed));
    let mut blocks = Vec::new();
    for &(index, target) in targets.iter().take(MOST_TARGETS) {
        let content = of_target(result, index, target);
        match targets.len() {
            1 => blocks.extend(content),
            count => blocks.extend(Block::subsection_or_fold(count > MOST_UNFOLDED, &target.name, content)),
        }
    }
    let mut note = String::from(
        "Objectives are judged at the worst of these. A probe on a node that is down stands for no user, and is not \
         counted. The last request to a withdrawn pod is timed from the withdrawal, and is known from answers with a \
         `backend_header`, or else inferred from failures.",
    );
    if targets.len() > MOST_TARGETS {
        note += &format!(" These are the worst {MOST_TARGETS} targets; result.json has all.");
    }
    blocks.push(Block::Note(Text::advice(&note)));
    Block::Section("From each node".into()).over(blocks)
}

fn of_target(result: &RunResult, index: usize, target: &TargetResult) -> Vec<Block> {
    let mut probes: Vec<_> = target.probes.iter().collect();
    probes.sort_by_key(|probe| std::cmp::Reverse(probe.failed));
    let rows = probes.iter().map(|probe| {
        let longest = probe.gaps.iter().max_by(|a, b| a.duration_s.total_cmp(&b.duration_s));
        row![
            Text::strong(&probe.node),
            probe.zone.as_deref().unwrap_or_default(),
            if probe.failed == 0 {
                format!("none of {}", thousands(probe.sent))
            } else {
                share(probe.failed, probe.sent)
            },
            longest.map_or("none".into(), gap_length),
            last_request(target, probe),
            unmeasured(probe),
            format!("±{}", millis(probe.clock_error_ms)),
        ]
    });
    let (last, blind) = ("Last request to a withdrawn pod", "Unmeasured");
    let table = Table::new(&["Node", "Zone", "Requests failed", "Longest gap", last, blind, "Clock"], rows)
        .without("Zone", probes.iter().all(|probe| probe.zone.is_none()))
        .without(blind, probes.iter().all(|probe| probe.unmeasured == 0));
    let mut blocks = table.folded_after(MOST_ROWS, "node");
    let lanes: Vec<_> = probes.iter().map(|probe| lane(probe)).collect();
    let name = format!("chart-{}-{}-nodes", index + 1, slug(&target.name));
    blocks.push(Block::Chart(chart::lanes(name, &format!("{}, from each node", target.name), result, &lanes)));
    blocks
}

/// That of the fault after which the node was latest.
fn last_request(target: &TargetResult, probe: &ProbeResult) -> Text {
    let after = probe.routing.iter().filter_map(|routing| {
        let convergence = target.convergence.iter().find(|it| it.fault == routing.fault)?;
        Some((routing.last_request_s - convergence.withdrawn_s?, routing))
    });
    let Some((after_s, routing)) = after.max_by(|a, b| a.0.total_cmp(&b.0)) else { return "not known".into() };
    let side = if after_s < 0.0 { "before" } else { "after" };
    let basis = if routing.known_by == KnownBy::Answers { "" } else { ", inferred" };
    let time = format!("{} {side} (±{}{basis})", span(after_s.abs()), span(routing.error_s));
    match routing.converged {
        Promptness::Late => Text::status(Tone::Bad, format!("late: {time}")),
        Promptness::Never => Text::status(Tone::Bad, format!("never stopped: {time}")),
        Promptness::InTime | Promptness::Unknown => time.into(),
    }
}

fn unmeasured(probe: &ProbeResult) -> String {
    let longest = probe.blind.iter().max_by(|a, b| a.duration_s.total_cmp(&b.duration_s));
    longest.map_or("none".into(), |blind| format!("{}, when {}", span(blind.duration_s), blind.cause))
}

fn lane(probe: &ProbeResult) -> LaneRow {
    let of_kind = |kind| {
        probe.gaps.iter().filter(|gap| gap.kind == kind).map(|it| (it.start_s, it.start_s + it.duration_s)).collect()
    };
    let unmeasured = probe.blind.iter().map(|blind| (blind.start_s, blind.start_s + blind.duration_s)).collect();
    LaneRow {
        name: probe.node.clone(),
        is_strong: false,
        span_s: (probe.start_s, probe.end_s),
        lane: Lane { down: of_kind(GapKind::Total), degraded: of_kind(GapKind::Partial), unmeasured },
        down_s: probe.gaps.iter().map(|gap| gap.duration_s).sum(),
        is_untested: false,
    }
}
