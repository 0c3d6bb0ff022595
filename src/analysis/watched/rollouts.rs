//! The rollouts that a watch saw, of the workloads on its targets' paths.

use std::collections::BTreeSet;

use super::{Episode, all_pods};
use crate::analysis::log::RunLog;
use crate::analysis::log::cluster::PodLog;
use crate::analysis::log::endpoints::WATCH_LAG;
use crate::analysis::log::outside::OutsideChange;
use crate::model::{InterferenceKind, Manner, StepKind, Time};

pub(super) fn episodes(log: &RunLog) -> Vec<Episode> {
    let hops: BTreeSet<_> = log.targets.iter().flat_map(|it| &it.info.path.hops).map(|hop| &hop.workload).collect();
    let rollouts = log.outside.changes.iter().filter(|change| change.kind == InterferenceKind::Rollout);
    let watched = rollouts.map(|change| (change, format!("{} {}", change.object_kind, change.name)));
    watched
        .filter(|(change, workload)| hops.contains(workload) || !change.targets.is_empty())
        .map(|(change, workload)| episode(log, change, workload))
        .collect()
}

/// Whether a workload's own controller had cause to delete its pods at a moment.
pub(super) fn is_replacing(log: &RunLog, workload: &str, at: Time) -> bool {
    let mut changes = log.outside.between(at - log.header.recovery.timeout, at + WATCH_LAG).iter();
    changes.any(|change| {
        let is_cause = matches!(change.kind, InterferenceKind::Rollout | InterferenceKind::WorkloadDeleted);
        change.is_about(workload) && (is_cause || change.is_scale_in())
    })
}

/// It takes the pods that were there before it, and that are deleted one after another until the next rollout.
fn episode(log: &RunLog, change: &OutsideChange, workload: String) -> Episode {
    let later = log.outside.changes.iter().filter(|it| it.at > change.at && it.kind == InterferenceKind::Rollout);
    let next = later.filter(|it| it.is_about(&workload)).map(|it| it.at - WATCH_LAG).next().unwrap_or(Time::MAX);
    let own = || all_pods(log).filter(|pod| pod.state.workload.as_ref() == Some(&workload));
    let left = |pod: &PodLog| pod.left().unwrap_or(Time::MAX);
    // Another watch can tell of its first new pod before this one tells of the edit.
    let lead = change.at - WATCH_LAG;
    let at = own().map(|pod| pod.created).filter(|created| *created >= lead).fold(change.at, Time::min);
    let is_replaced = |pod: &&PodLog| {
        pod.created < at && (lead..next).contains(&left(pod)) && !pod.state.evicted && !pod.state.pushed_out
    };
    let mut old: Vec<_> = own().filter(is_replaced).collect();
    old.sort_by_key(|pod| left(pod));
    let mut latest = change.at;
    old.retain(|pod| {
        let is_in_time = left(pod) - latest <= log.header.recovery.timeout;
        latest = if is_in_time { left(pod) } else { latest };
        is_in_time
    });
    let rollout = Some((workload.clone(), change.targets.clone()));
    let mut episode = Episode { rollout, ..Episode::new(StepKind::Rollout, Manner::Rolling, at) }.taking(log, &old);
    // The pods of `Recreate`, and of a StatefulSet, come only after the old ones have gone.
    let new = own().filter(|pod| (at..=episode.lasts_until + log.header.recovery.settle).contains(&pod.created));
    episode.lasts_until = new.filter_map(|pod| pod.ready).fold(episode.lasts_until, Time::max);
    episode
}
