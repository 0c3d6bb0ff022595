//! How much of a target the faults hit, and whether a difference in that is the fix or luck.
//!
//! Any drain or rollout scatters pods. Only a spread rule keeps them scattered, and only more
//! replicas make the same loss a smaller share.

use std::cmp::Ordering;

use serde::Serialize;

use super::{ConfigChange, Doubt, Figure, Movement, Pair, Side};
use crate::analysis::result::{Placement, RunResult, TargetResult};
use crate::model::Manner;
use crate::text::count;

/// Shares closer than this, such as 33 and 34 of 100 pods, move no figure beyond its tolerance.
const SAME_SHARE: f64 = 0.1;
/// The settings that keep pods apart. A node affinity only draws them somewhere else.
const SPREAD_RULES: [&str; 2] = ["spread.topologySpreadConstraints", "spread.affinity.podAntiAffinity"];

#[derive(Debug, Clone, Serialize)]
pub struct Exposure {
    pub target: String,
    pub before: Hit,
    pub after: Hit,
}

/// The fault that took the largest share of a target.
#[derive(Debug, Clone, Serialize)]
pub struct Hit {
    pub nodes: Vec<String>,
    /// Ready endpoints; where none are watched, the pods of any kind that it displaced.
    pub affected: usize,
    /// `None` where no endpoints are watched.
    pub ready: Option<usize>,
    pub placement: Placement,
    /// The workload has a spread rule.
    #[serde(skip)]
    spread: bool,
}

pub fn of(pairs: &[Pair]) -> Vec<Exposure> {
    let watched = pairs.iter().flatten().any(|(_, target)| target.service.is_some());
    let exposure = |pair: &Pair| {
        let [before, after] =
            pair.map(|(result, target)| if watched { endpoints_hit(result, target) } else { pods_hit(result) });
        Some(Exposure { target: pair[0].1.name.clone(), before: before?, after: after? })
    };
    pairs.iter().filter_map(exposure).collect()
}

/// The largest loss of endpoints. What a rolling fault affects is its effect, not its exposure.
fn endpoints_hit(result: &RunResult, target: &TargetResult) -> Option<Hit> {
    let mut settings = target.workloads.iter().flat_map(|workload| workload.settings.keys());
    let spread = settings.any(|key| SPREAD_RULES.iter().any(|rule| key.starts_with(rule)));
    let is_aimed = |fault: usize| result.faults.get(fault).is_some_and(|fault| fault.manner() != Manner::Rolling);
    let hits = target.convergence.iter().filter(|each| is_aimed(each.fault)).map(|each| Hit {
        nodes: each.nodes.clone(),
        affected: each.affected,
        ready: Some(each.ready_before),
        placement: each.placement_before.clone(),
        spread,
    });
    hits.rev().max_by(Hit::by_share)
}

fn pods_hit(result: &RunResult) -> Option<Hit> {
    let fault = result
        .faults
        .iter()
        .rev()
        .filter(|fault| fault.manner() != Manner::Rolling)
        .max_by_key(|each| each.displaced_pods)?;
    let (nodes, affected) = (fault.nodes.clone(), fault.displaced_pods);
    Some(Hit { nodes, affected, ready: None, placement: Placement::new(), spread: false })
}

pub fn doubt(exposure: &Exposure, all_changes: &[ConfigChange], figures: &[Figure]) -> Option<Doubt> {
    let Exposure { target, before, after } = exposure;
    let (side, lighter, heavier) = match before.by_share(after) {
        _ if before.is_like(after) => return None,
        Ordering::Less => (Side::Before, before, after),
        _ => (Side::After, after, before),
    };
    let changed =
        |prefix: &str| all_changes.iter().any(|each| each.target == *target && each.setting.starts_with(prefix));
    let moved = figures.iter().any(|figure| figure.target == *target && figure.movement != Movement::WithinNoise);
    if !all_changes.is_empty() && !changed("") && !moved {
        // A bystander to the fix, whose figures decide nothing.
        return None;
    }

    let fact = format!("The fault hit {} of {target} before and {} after", before.describe(), after.describe());
    let by_rule = SPREAD_RULES.into_iter().any(changed) && lighter.spread && !lighter.nodes.is_empty();
    let by_replicas = changed("replicas") && lighter.affected >= heavier.affected;
    let why = match () {
        () if before.ready.is_none() => {
            "Give the target a `service`, so that its placement and configuration are recorded"
        }
        () if lighter.nodes.is_empty() && !by_replicas => {
            "It names its pods wherever they run, so only more replicas make them a smaller share"
        }
        () if !changed("") => {
            "Its configuration is the same, so the difference lies in where its pods happened to be. \
             Any drain scatters pods, and nothing keeps them apart"
        }
        () if !by_rule && !by_replicas => {
            "Its configuration changed, but in no way that accounts for this: any rollout can scatter pods, \
             and only a spread rule keeps them apart"
        }
        () if lighter.spared_fuller_nodes() && !heavier.spared_fuller_nodes() => {
            "One run spared the node with most of its endpoints; choose nodes with `hosting` to hit that one"
        }
        () => return None,
    };
    let text = format!("{fact}. {why}.");
    Some(if all_changes.is_empty() { Doubt::fatal(text) } else { Doubt::flattering(side, text) })
}

impl Hit {
    /// `3 of 3 ready endpoints`.
    pub fn describe(&self) -> String {
        match self.ready {
            Some(ready) => format!("{} of {}", self.affected, count(ready, "ready endpoint")),
            None if self.nodes.is_empty() => count(self.affected, "pod"),
            None => format!("nodes with {}", count(self.affected, "pod")),
        }
    }

    fn share(&self) -> f64 {
        self.affected as f64 / self.ready.unwrap_or(1).max(1) as f64
    }

    fn by_share(&self, other: &Self) -> Ordering {
        self.share().total_cmp(&other.share())
    }

    /// One surviving endpoint is the difference between an outage and none, however many were lost.
    fn is_like(&self, other: &Self) -> bool {
        let took_all = |hit: &Self| hit.ready == Some(hit.affected);
        took_all(self) == took_all(other)
            && (self.share() - other.share()).abs() <= SAME_SHARE * self.share().max(other.share())
    }

    /// As many other nodes held more endpoints.
    fn spared_fuller_nodes(&self) -> bool {
        let mut hosted: Vec<_> = self.placement.values().copied().collect();
        hosted.sort_unstable();
        hosted.iter().rev().take(self.nodes.len()).fold(0, |sum: usize, pods| sum.saturating_add(*pods)) > self.affected
    }
}
