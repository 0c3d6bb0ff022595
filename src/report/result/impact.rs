//! The rows of the impact, each with its cause and its fix in a few words.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::causes::{brief, fate, share_on};
use super::fixes::KEEPALIVE;
use super::{doubts, obstacles};
use crate::analysis::causes::{Failure, Suspect, are_rivals};
use crate::analysis::conclusion::{Conclusion, TargetConclusion};
use crate::analysis::impact::ImpactRow;
use crate::analysis::impact::harm::Reason;
use crate::analysis::impact::implicated::Charge;
use crate::analysis::result::{Fix, Impact, ImpactState, Lane, MeasuredBy};
use crate::model::{LeftOut, Manner, Mode, Nature, StepKind};
use crate::report::words::short_name;
use crate::text::{count, some_of};

const MOST_NAMED: usize = 3;
const NOT_OURS: &str = "not the run's doing";

pub fn rows(conclusion: &Conclusion, fixes: &[Fix]) -> Vec<Impact> {
    let mut rows: Vec<_> = conclusion.impact.iter().map(|row| impact(conclusion, row, fixes)).collect();
    let place = rows.partition_point(|row| row.state <= ImpactState::NotTested);
    rows.splice(place..place, conclusion.header.left_out.iter().map(left_out));
    rows
}

fn left_out(LeftOut { service, why }: &LeftOut) -> Impact {
    Impact {
        object: format!("Service {service}"),
        owner: None,
        role: None,
        services: vec![service.clone()],
        target: None,
        state: ImpactState::NotTested,
        down_s: 0.0,
        partly_down_s: 0.0,
        at_least: false,
        nodes: Vec::new(),
        recovered: None,
        gone_for_good: false,
        measured_by: MeasuredBy::Pods,
        by_fault: false,
        cause: Some(why.describe().to_owned()),
        fix: None,
        obstacles: Vec::new(),
        lane: Lane::default(),
    }
}

/// A sentence on each Job that a fault made fail.
pub fn destroyed(conclusion: &Conclusion) -> impl Iterator<Item = String> {
    let by_fault = conclusion.impact.iter().filter(|row| !is_others(row));
    by_fault.filter_map(|row| {
        let failure = row.job_failure.as_ref()?.trim_end_matches('.');
        Some(format!(
            "{} failed when it lost its pod ({failure}): create it again to have its work done.",
            row.profile.object
        ))
    })
}

fn is_others(row: &ImpactRow) -> bool {
    matches!(row.reason, Some((Reason::Others, _)))
}

fn impact(conclusion: &Conclusion, row: &ImpactRow, fixes: &[Fix]) -> Impact {
    let object = &row.profile.object;
    let gaps = row.target.map(|target| suspects_by_gap(&conclusion.targets[target.0])).unwrap_or_default();
    let suspects = || gaps.iter().copied().flatten();
    let is_watch = conclusion.header.setting.mode == Mode::Watch;
    let own_gaps = row.target.iter().flat_map(|target| &conclusion.targets[target.0].traffic.gaps);
    let unprovoked = own_gaps.filter(|gap| is_watch && gap.fault.is_none()).count();
    let (cause, fix) = if gaps.is_empty() && unprovoked > 0 {
        (None, None)
    } else if gaps.is_empty() {
        let own = fixes.iter().find(|fix| fix.object == *object);
        (own_cause(conclusion, row), own.map(|fix| fix.summary.clone()))
    } else {
        (cause_of_gaps(object, &gaps), fix_of_gaps(object, &gaps, fixes))
    };
    let cause = joined(
        cause
            .into_iter()
            .chain((unprovoked > 0).then(|| format!("{} with no fault", count(unprovoked, "gap"))))
            .collect(),
    );
    Impact {
        object: object.clone(),
        owner: row.profile.owner.clone(),
        role: row.profile.role.clone(),
        services: row.profile.services.clone(),
        target: row.target.map(|target| conclusion.header.targets[target.0].name.clone()),
        state: row.state,
        down_s: row.down_s,
        partly_down_s: row.partly_down_s,
        at_least: row.at_least,
        nodes: row.nodes.clone(),
        recovered: row.recovered,
        gone_for_good: row.is_gone_for_good,
        measured_by: row.measured_by,
        by_fault: match suspects().next() {
            Some(_) => suspects().any(|suspect| suspect.by_fault),
            None => !is_others(row) && (unprovoked == 0 || !gaps.is_empty()),
        },
        cause,
        fix,
        obstacles: obstacles::sentences(&row.obstacles),
        lane: row.lane.clone(),
    }
}

/// The suspects of each gap that followed a fault, the gap in which most requests failed first.
fn suspects_by_gap(target: &TargetConclusion) -> Vec<&[Suspect]> {
    let mut gaps: Vec<_> =
        target.traffic.gaps.iter().zip(&target.suspects).filter(|(gap, _)| gap.fault.is_some()).collect();
    gaps.sort_by_key(|(gap, _)| Reverse(gap.failed));
    gaps.into_iter().map(|(_, suspects)| suspects.as_slice()).collect()
}

/// A row's time is that of all its gaps, so it names each workload that made one.
fn cause_of_gaps(object: &str, gaps: &[&[Suspect]]) -> Option<String> {
    let mut suspects: Vec<&Suspect> = Vec::new();
    let (rivalries, plain): (Vec<&[Suspect]>, Vec<_>) = gaps.iter().partition(|suspects| are_rivals(suspects));
    // A pod that is moved can be hit again, which is told apart from the harm of its own placement.
    let (moved, unmoved): (Vec<_>, Vec<_>) = plain.into_iter().flatten().partition(|suspect| suspect.was_moved);
    for suspect in unmoved.into_iter().chain(moved) {
        if !suspects.iter().any(|known| (&known.object, known.was_moved) == (&suspect.object, suspect.was_moved)) {
            suspects.push(suspect);
        }
    }
    let (on_path, coincided): (Vec<_>, Vec<_>) = suspects.into_iter().partition(|suspect| suspect.link.is_some());
    let mut causes: Vec<_> = on_path.iter().map(|it| attributed(object, &it.object, &part_of(it))).collect();
    let rivals: BTreeSet<_> = rivalries.into_iter().flatten().map(|it| short_name(&it.object)).collect();
    if !rivals.is_empty() {
        causes.push(format!("a stopping pod of one of {}", some_of(rivals, MOST_NAMED)));
    }
    if !coincided.is_empty() {
        causes.push(format!("perhaps {}", some_of(coincided.iter().map(|it| short_name(&it.object)), MOST_NAMED)));
    }
    let unexplained = gaps.iter().filter(|suspects| suspects.is_empty()).count();
    let known = joined(causes)?;
    Some(if unexplained == 0 { known } else { format!("{known}; not known for {}", count(unexplained, "gap")) })
}

fn part_of(suspect: &Suspect) -> String {
    match (suspect.by_fault, suspect.was_moved) {
        (false, _) => NOT_OURS.into(),
        (true, false) => brief(&suspect.failure),
        (true, true) => format!("{}, after an earlier fault's move", brief(&suspect.failure)),
    }
}

fn fix_of_gaps(object: &str, gaps: &[&[Suspect]], fixes: &[Fix]) -> Option<String> {
    let is_apt = |fix: &&Fix| gaps.iter().copied().flatten().any(|it| it.link.is_some() && it.object == fix.object);
    match fixes.iter().filter(is_apt).collect::<Vec<_>>().as_slice() {
        [] => {
            let late = gaps.iter().copied().flatten().filter(|it| matches!(it.failure, Failure::RoutedLate { .. }));
            let nodes: BTreeSet<_> = late.map(|it| short_name(&it.object)).collect();
            (!nodes.is_empty()).then(|| format!("mend kube-proxy on {}", some_of(nodes, MOST_NAMED)))
        }
        [only] => {
            // A workload's fix answers all its targets, and keepalive only those that were pinned.
            let is_pinned =
                gaps.iter().copied().flatten().any(|it| matches!(it.failure, Failure::DeadNode { pinned: true, .. }));
            let parts: Vec<_> =
                only.parts.iter().map(String::as_str).filter(|part| is_pinned || *part != KEEPALIVE.summary).collect();
            (!parts.is_empty()).then(|| attributed(object, &only.object, &parts.join(", ")))
        }
        several => Some(format!("those of {}", some_of(several.iter().map(|fix| short_name(&fix.object)), MOST_NAMED))),
    }
}

/// Words about `whose`, in the row of `object`. A row speaks of itself without its name.
fn attributed(object: &str, whose: &str, words: &str) -> String {
    if whose == object { words.to_owned() } else { format!("{}: {words}", short_name(whose)) }
}

/// Why a workload lost pods, if that did it harm, or why it was not put to the test.
fn own_cause(conclusion: &Conclusion, row: &ImpactRow) -> Option<String> {
    let is_drill = conclusion.header.setting.mode == Mode::Drill;
    if let Some(why) = row.unproved.as_ref().filter(|_| row.state == ImpactState::NotTested && !is_drill) {
        return Some(doubts::unproved(why));
    }
    let own = conclusion.implicated.iter().filter(|it| it.profile.object == row.profile.object);
    if row.state == ImpactState::NotTested
        && own.flat_map(|it| &it.charges).any(|it| matches!(it, Charge::BlockedDrain))
    {
        return Some("its budget blocked the drain".into());
    }
    let (reason, _) = row.reason.as_ref().filter(|_| row.state <= ImpactState::Degraded)?;
    if let Some(service) = row.emptied_service.as_ref().filter(|_| *reason != Reason::Others) {
        return Some(format!("none of its ready pods was behind Service {service}"));
    }
    Some(match reason {
        _ if row.job_failure.is_some() => "the Job failed when it lost its pod".into(),
        Reason::Displaced if row.profile.nature == Nature::Unmanaged => "no controller replaces it".into(),
        Reason::Displaced => placements(conclusion, row).unwrap_or_else(|| "the step took its pods".into()),
        Reason::Preempted { by } => format!("preempted by {}", short_name(by)),
        Reason::Unwell => "went unready, though no step took its pods".into(),
        Reason::Others => NOT_OURS.into(),
    })
}

/// Where its pods were at each fault that hit it hardest. A pod that is moved can be hit again.
fn placements(conclusion: &Conclusion, row: &ImpactRow) -> Option<String> {
    let mut placements = Vec::new();
    for (fault, loss) in &row.worst_losses {
        let fault = &conclusion.faults[fault.0];
        let is_taken = |node: &&String| fault.nodes.is_empty() || fault.nodes.contains(node);
        let nodes: Vec<_> = row.nodes.iter().filter(is_taken).cloned().collect();
        let fate = if fault.manner() == Manner::Abrupt { fate(fault.kind == StepKind::Isolate) } else { "" };
        let placement = share_on(loss.taken, loss.ready, &nodes) + fate;
        if !placements.contains(&placement) {
            placements.push(placement);
        }
    }
    joined(placements)
}

fn joined(mut items: Vec<String>) -> Option<String> {
    let more = items.split_off(items.len().min(MOST_NAMED)).len();
    items.extend((more > 0).then(|| format!("and {more} more")));
    (!items.is_empty()).then(|| items.join("; "))
}
