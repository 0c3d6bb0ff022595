//! How much of a target the faults hit, and whether a difference in that is the fix or luck.
//!
//! Any drain or rollout scatters pods. Only a spread rule keeps them scattered, and only more
//! replicas make the same loss a smaller share.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use serde::Serialize;

use super::{Caveat, ConfigChange, ExposureFlaw, Figure, Movement, Objection, Pair, Side};
use crate::analysis::result::{EndpointsByNode, RunResult, TargetResult};

/// Shares closer than this, such as 33 and 34 of 100 pods, move no figure beyond its tolerance.
const SAME_SHARE: f64 = 0.1;
/// The settings that keep pods apart. A node affinity only draws them somewhere else.
const SPREAD_RULES: [&str; 2] = ["spread.topologySpreadConstraints", "spread.affinity.podAntiAffinity"];

/// How hard one target was hit in each of the two runs.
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
    pub placement: EndpointsByNode,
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
    let is_aimed = |fault: usize| result.faults.get(fault).is_some_and(|fault| fault.manner().is_aimed());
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
    let fault =
        result.faults.iter().rev().filter(|fault| fault.manner().is_aimed()).max_by_key(|each| each.displaced_pods)?;
    let (nodes, affected) = (fault.nodes.clone(), fault.displaced_pods);
    Some(Hit { nodes, affected, ready: None, placement: EndpointsByNode::new(), spread: false })
}

/// The objection to a target that was hit less hard in one run, unless a change accounts for that.
pub(super) fn objection(exposure: &Exposure, all_changes: &[ConfigChange], figures: &[Figure]) -> Option<Objection> {
    let Exposure { target, before, after } = exposure;
    if before.is_like(after) {
        return None;
    }
    let (side, lighter, heavier) = match before.by_share(after) {
        Ordering::Less => (Side::Before, before, after),
        Ordering::Equal | Ordering::Greater => (Side::After, after, before),
    };
    let changed =
        |prefix: &str| all_changes.iter().any(|each| each.target == *target && each.setting.starts_with(prefix));
    let moved = figures.iter().any(|figure| figure.target == *target && figure.movement != Movement::WithinNoise);
    if !all_changes.is_empty() && !changed("") && !moved {
        // A bystander to the fix, whose figures decide nothing.
        return None;
    }

    let by_rule = SPREAD_RULES.into_iter().any(changed) && lighter.spread;
    let by_replicas = changed("replicas") && lighter.affected >= heavier.affected;
    let flaw = if before.ready.is_none() {
        ExposureFlaw::Unwatched
    } else if lighter.nodes.is_empty() && !by_replicas {
        ExposureFlaw::NamedPods
    } else if !changed("") {
        ExposureFlaw::SameConfiguration
    } else if !by_rule && !by_replicas {
        ExposureFlaw::UnrelatedChange
    } else if lighter.spared_fuller_nodes() && !heavier.spared_fuller_nodes() {
        ExposureFlaw::SparedFullestNode
    } else {
        return None;
    };
    let caveat = Caveat::ExposureDiffers { exposure: Box::new(exposure.clone()), flaw };
    Some(if all_changes.is_empty() { Objection::fatal(caveat) } else { Objection::flattering(side, caveat) })
}

/// The objection to better figures that only a declared change would explain, if the second run took less of anything
/// else. Any Service can be a hop of a target's requests, and a declared change says nothing of where pods were.
pub(super) fn spared_others(before: &RunResult, after: &RunResult) -> Option<Objection> {
    let [Some(first), Some(second)] = [before, after].map(services_hit) else {
        let [first, second] = [before, after].map(other_pods_hit);
        return (second < first).then(|| Objection::flattering(Side::After, Caveat::OtherPodsDiffer([first, second])));
    };
    let is_spared = |(service, hit): &(&&str, &Hit)| {
        second.get(**service).is_none_or(|now| !now.is_like(hit) && now.by_share(hit) == Ordering::Less)
    };
    let (service, hit) = first.iter().rev().filter(is_spared).max_by(|a, b| a.1.by_share(b.1))?;
    let now = second.get(service).map_or(0, |now| now.affected);
    let caveat = Caveat::OtherServiceSpared { service: (*service).to_owned(), taken: [hit.affected, now] };
    Some(Objection::flattering(Side::After, caveat))
}

/// The largest loss of each Service that is no target; `None` if the run did not record them.
fn services_hit(result: &RunResult) -> Option<BTreeMap<&str, Hit>> {
    let is_target = |service: &str| result.targets.iter().any(|target| target.service.as_deref() == Some(service));
    let mut hits: BTreeMap<&str, Hit> = BTreeMap::new();
    for fault in result.faults.iter().filter(|fault| fault.manner().is_aimed()) {
        for loss in fault.services.as_ref()?.iter().filter(|loss| !is_target(&loss.service)) {
            let (nodes, placement) = (fault.nodes.clone(), EndpointsByNode::new());
            let hit = Hit { nodes, affected: loss.taken, ready: Some(loss.ready), placement, spread: false };
            if hits.get(loss.service.as_str()).is_none_or(|known| known.share() < hit.share()) {
                hits.insert(&loss.service, hit);
            }
        }
    }
    Some(hits)
}

/// The most pods that one fault displaced, besides those of the target that it hit hardest.
fn other_pods_hit(result: &RunResult) -> usize {
    let convergences = || result.targets.iter().flat_map(|target| &target.convergence);
    let faults = result.faults.iter().enumerate().filter(|(_, fault)| fault.manner().is_aimed());
    let others = faults.map(|(index, fault)| {
        let own = convergences().filter(|each| each.fault == index).map(|each| each.affected).max();
        fault.displaced_pods.saturating_sub(own.unwrap_or_default())
    });
    others.max().unwrap_or_default()
}

impl Hit {
    fn share(&self) -> f64 {
        self.affected as f64 / self.ready.unwrap_or(1).max(1) as f64
    }

    fn by_share(&self, other: &Self) -> Ordering {
        self.share().total_cmp(&other.share())
    }

    /// Whether two hits are the same exposure. One surviving endpoint is the difference between an outage and none, however many were lost.
    fn is_like(&self, other: &Self) -> bool {
        let took_all = |hit: &Self| hit.ready == Some(hit.affected);
        took_all(self) == took_all(other)
            && (self.share() - other.share()).abs() <= SAME_SHARE * self.share().max(other.share())
    }

    /// Whether as many other nodes held more endpoints.
    fn spared_fuller_nodes(&self) -> bool {
        let mut hosted: Vec<_> = self.placement.values().copied().collect();
        hosted.sort_unstable();
        hosted.iter().rev().take(self.nodes.len()).fold(0, |sum: usize, pods| sum.saturating_add(*pods)) > self.affected
    }
}
