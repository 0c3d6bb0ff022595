//! The rows of the impact, each with its cause and its fix in a few words.

use super::causes::{brief, share_on};
use super::obstacles;
use crate::analysis::causes::Suspect;
use crate::analysis::conclusion::{Conclusion, TargetConclusion};
use crate::analysis::impact::ImpactRow;
use crate::analysis::impact::harm::Reason;
use crate::analysis::result::{Fix, Impact, ImpactState};
use crate::model::{Manner, Nature};
use crate::report::words::short_name;
use crate::text::some_of;

const MOST_NAMED: usize = 3;

pub fn rows(conclusion: &Conclusion, fixes: &[Fix]) -> Vec<Impact> {
    conclusion.impact.iter().map(|row| impact(conclusion, row, fixes)).collect()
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
    let suspects = row.target.and_then(|target| of_worst_gap(&conclusion.targets[target.0]));
    // A row speaks of itself without its name.
    let of = |whose: &str, words: &str| {
        if whose == object { words.to_owned() } else { format!("{}: {words}", short_name(whose)) }
    };
    let cause = match suspects {
        None => own_cause(conclusion, row),
        Some([]) => None,
        Some(all @ [Suspect { link: None, .. }, ..]) => {
            Some(format!("perhaps {}", some_of(all.iter().map(|it| short_name(&it.object)), MOST_NAMED)))
        }
        Some(all) => joined(all.iter().map(|it| of(&it.object, &brief(&it.failure)))),
    };
    let is_apt = |fix: &&Fix| match suspects {
        Some(all) => all.iter().any(|suspect| suspect.link.is_some() && suspect.object == fix.object),
        None => fix.object == *object,
    };
    Impact {
        object: object.clone(),
        owner: row.profile.owner.clone(),
        role: row.profile.role.clone(),
        services: row.profile.services.clone(),
        target: row.target.map(|target| conclusion.header.targets[target.0].name.clone()),
        state: row.state,
        down_s: row.down_s,
        nodes: row.nodes.clone(),
        recovered: row.recovered,
        gone_for_good: row.is_gone_for_good,
        measured_by: row.measured_by,
        by_fault: match suspects {
            Some(all) if !all.is_empty() => all.iter().any(|suspect| suspect.by_fault),
            _ => !is_others(row),
        },
        cause,
        fix: joined(fixes.iter().filter(is_apt).map(|fix| of(&fix.object, &fix.summary))),
        obstacles: obstacles::sentences(&row.obstacles),
        lane: row.lane.clone(),
    }
}

/// The suspects of the gap in which most requests failed; `None` if no gap followed a fault.
fn of_worst_gap(target: &TargetConclusion) -> Option<&[Suspect]> {
    let gaps = target.traffic.gaps.iter().zip(&target.suspects).filter(|(gap, _)| gap.fault.is_some());
    gaps.max_by_key(|(gap, _)| gap.failed).map(|(_, suspects)| suspects.as_slice())
}

/// Why a workload lost pods, if that did it harm.
fn own_cause(conclusion: &Conclusion, row: &ImpactRow) -> Option<String> {
    let (reason, fault) = row.reason.as_ref().filter(|_| row.state <= ImpactState::Degraded)?;
    let is_dead = conclusion.faults[fault.0].manner() == Manner::Abrupt;
    Some(match (reason, &row.loss) {
        _ if row.job_failure.is_some() => "the Job failed when it lost its pod".into(),
        (Reason::Displaced, _) if row.profile.nature == Nature::Unmanaged => "no controller replaces it".into(),
        (Reason::Displaced, Some(loss)) if loss.taken > 0 => {
            share_on(loss.taken, loss.ready, &row.nodes) + if is_dead { ", which died" } else { "" }
        }
        (Reason::Displaced, _) => "the step replaced its pods".into(),
        (Reason::Preempted { by }, _) => format!("preempted by {}", short_name(by)),
        (Reason::Unwell, _) => "went unready, though no step took its pods".into(),
        (Reason::Others, _) => "not the run's doing".into(),
    })
}

fn joined(items: impl Iterator<Item = String>) -> Option<String> {
    let mut items: Vec<_> = items.collect();
    let more = items.split_off(items.len().min(MOST_NAMED)).len();
    items.extend((more > 0).then(|| format!("and {more} more")));
    (!items.is_empty()).then(|| items.join("; "))
}
