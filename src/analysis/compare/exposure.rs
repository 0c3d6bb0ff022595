//! How much of a target the faults hit, and whether a difference in that is the fix or luck.
//!
//! Any drain or rollout scatters pods. Only a spread rule keeps them scattered, and only more
//! replicas make the same loss a smaller share.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::changes::all_configs;
use super::{Caveat, ConfigChange, ExposureFlaw, Figure, Movement, Objection, Pair, Side};
use crate::analysis::result::{EndpointsByNode, RunResult, TargetResult};
use crate::journal::WorkloadConfig;
use crate::model::Hop;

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
    /// The workload has a spread rule that works.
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
    let spread = has_spread_rule(target.workloads.iter());
    let is_aimed = |fault: usize| result.faults.get(fault).is_some_and(|fault| fault.manner().is_aimed());
    let hits = target.convergence.iter().filter(|each| is_aimed(each.fault)).map(|each| Hit {
        nodes: each.nodes.clone(),
        affected: each.affected,
        ready: Some(each.ready_before),
        placement: EndpointsByNode::clone(&each.placement_before),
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

/// How hard each displaced workload was hit, if both runs recorded that.
pub fn of_workloads(before: &RunResult, after: &RunResult) -> Vec<Exposure> {
    let [Some(first), Some(second)] = [before, after].map(workloads_hit) else { return Vec::new() };
    let exposure = |object: &&str| {
        let known = first.get(object).or(second.get(object))?;
        let spared = Hit { affected: 0, nodes: Vec::new(), placement: EndpointsByNode::new(), ..known.clone() };
        let [before, after] = [&first, &second].map(|hits| hits.get(object).unwrap_or(&spared).clone());
        Some(Exposure { target: (*object).to_owned(), before, after })
    };
    first.keys().chain(second.keys()).collect::<BTreeSet<_>>().into_iter().filter_map(exposure).collect()
}

/// The largest loss of each workload; `None` if the run did not record them.
fn workloads_hit(result: &RunResult) -> Option<BTreeMap<&str, Hit>> {
    let mut hits: BTreeMap<&str, Hit> = BTreeMap::new();
    for fault in result.faults.iter().filter(|fault| fault.manner().is_aimed()) {
        for loss in fault.workloads.as_ref()?.iter().filter(|loss| loss.taken > 0) {
            let hit = Hit {
                nodes: fault.nodes.clone(),
                affected: loss.taken,
                ready: Some(loss.ready),
                placement: EndpointsByNode::clone(&loss.ready_by_node),
                spread: has_spread_rule(all_configs(result).filter(|config| config.object == loss.object)),
            };
            if hits.get(loss.object.as_str()).is_none_or(|known| known.share() < hit.share()) {
                hits.insert(&loss.object, hit);
            }
        }
    }
    Some(hits)
}

fn has_spread_rule<'a>(mut workloads: impl Iterator<Item = &'a WorkloadConfig>) -> bool {
    let is_rule = |key: &String| SPREAD_RULES.iter().any(|rule| key.starts_with(rule));
    workloads.any(|workload| workload.is_kept_apart.unwrap_or_else(|| workload.settings.keys().any(is_rule)))
}

/// The objections to one target's figures: that it, or a workload that its gaps were laid to, was hit less hard in one run.
pub(super) fn objections(
    pair: &Pair,
    of_targets: &[Exposure],
    of_workloads: &[Exposure],
    all_changes: &[ConfigChange],
    figures: &[Figure],
) -> Vec<Objection> {
    let [(result, target), _] = *pair;
    let changes_of = |is_chosen: &dyn Fn(&str) -> bool| -> Vec<_> {
        all_changes.iter().filter(|each| each.target == target.name && is_chosen(&each.object)).collect()
    };
    let is_own = |object: &str| pair.iter().any(|(result, target)| result.is_own(target, object));
    let own_changes = changes_of(&is_own);
    let moved = figures.iter().any(|figure| figure.target == target.name && figure.movement != Movement::WithinNoise);
    // A bystander to the fix, whose figures decide nothing.
    let is_bystander = !all_changes.is_empty() && own_changes.is_empty() && !moved;
    // Its own pods had no part in what its requests suffered.
    let is_innocent = result.suffered_from_others(target);

    let own = of_targets.iter().filter(|exposure| exposure.target == target.name && !is_bystander && !is_innocent);
    let mut objections: Vec<_> = own.filter_map(|exposure| objection(exposure, &own_changes, all_changes)).collect();
    let is_blamed = |object: &str| !is_own(object) && pair.iter().any(|(_, target)| target.blamed().contains(object));
    for exposure in of_workloads.iter().filter(|exposure| is_blamed(&exposure.target) && !is_bystander) {
        objections.extend(objection(exposure, &changes_of(&|object| object == exposure.target), all_changes));
    }
    objections.extend(extra_pods(pair));
    objections
}

/// The objection to a second run in which pods that no workload accounts for could stand in for those at fault.
fn extra_pods([(before, old), (after, new)]: &Pair) -> Option<Objection> {
    let blamed = old.blamed();
    old.hops.iter().filter(|hop| blamed.contains(hop.workload.as_str())).find_map(|Hop { service, .. }| {
        let pods = unaccounted(after, new, service)?.saturating_sub(unaccounted(before, old, service)?);
        (pods > 0).then(|| Objection::flattering(Side::After, Caveat::ExtraPods { service: service.clone(), pods }))
    })
}

/// How many more ready pods a Service had than its workloads ask for, when a fault first took any.
fn unaccounted(result: &RunResult, target: &TargetResult, service: &str) -> Option<usize> {
    let mut losses = result.faults.iter().flat_map(|fault| fault.services.iter().flatten());
    let ready = losses.find(|loss| loss.service == service)?.ready;
    let behind = target.hops.iter().filter(|hop| hop.service == service && !hop.workload.starts_with("Pod "));
    let replicas = |hop: &Hop| {
        all_configs(result)
            .find(|config| config.object == hop.workload)?
            .settings
            .get("replicas")?
            .parse::<usize>()
            .ok()
    };
    behind.map(replicas).try_fold(ready, |left, replicas| Some(left.saturating_sub(replicas?)))
}

/// The objection to something that was hit less hard in one run, unless its own `changes` account for that.
fn objection(exposure: &Exposure, changes: &[&ConfigChange], all_changes: &[ConfigChange]) -> Option<Objection> {
    let Exposure { before, after, .. } = exposure;
    if before.is_like(after) {
        return None;
    }
    let (side, lighter, heavier) = match before.by_share(after) {
        Ordering::Less => (Side::Before, before, after),
        Ordering::Equal | Ordering::Greater => (Side::After, after, before),
    };
    let changed = |prefix: &str| changes.iter().any(|each| each.setting.starts_with(prefix));
    let adds = |prefix: &str| changes.iter().any(|each| each.setting.starts_with(prefix) && each.after.is_some());
    let by_rule = SPREAD_RULES.into_iter().any(changed) && lighter.spread;
    let by_replicas = changed("replicas") && lighter.affected >= heavier.affected;
    let flaw = if before.ready.is_none() {
        ExposureFlaw::Unwatched
    } else if lighter.affected == 0 && lighter.placement.is_empty() && changed("") {
        ExposureFlaw::SparedFullestNode
    } else if lighter.nodes.is_empty() && heavier.nodes.is_empty() && !by_replicas {
        ExposureFlaw::NamedPods
    } else if !changed("") {
        ExposureFlaw::SameConfiguration
    } else if !by_rule && !by_replicas && side == Side::After && SPREAD_RULES.into_iter().any(adds) {
        ExposureFlaw::IdleRule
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
    pub fn is_like(&self, other: &Self) -> bool {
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
