//! The doubts that can be foreseen, so that nobody spends a drill on a run that cannot pass.

use super::{Plan, PlannedFault};
use crate::analysis::doubts::DoubtKind;
use crate::analysis::evidence::confining;
use crate::analysis::evidence::sampling::{self, UNKNOWN_SHARE};
use crate::faults;
use crate::k8s::sim::target_service::watched;
use crate::model::{Entrance, Hop, Manner, RequestPath, Sampling, ServiceLoss, Vantage};
use crate::playbook::{Playbook, Target};

/// A doubt that a run would have, unless it missed an objective.
#[derive(Debug, Clone, PartialEq)]
pub struct ForeseenDoubt {
    pub target: Option<String>,
    /// An index into the plan's faults.
    pub fault: Option<usize>,
    pub kind: DoubtKind,
}

/// The doubts that follow from a playbook, whatever the cluster.
pub fn of_playbook(playbook: &Playbook) -> Vec<ForeseenDoubt> {
    let mut doubts = certain(playbook, 0);
    for target in playbook.targets.iter().filter(|target| !target.protocol.is_round_robin()) {
        doubts.extend(about(target, None, small_pool(target, UNKNOWN_SHARE)));
    }
    doubts
}

/// The doubts that follow from a playbook and from the cluster as it stands. Each is given once for a target.
pub(super) fn of_plan(playbook: &Playbook, plan: &Plan) -> Vec<ForeseenDoubt> {
    let mut doubts = certain(playbook, plan.places());
    let manners: Vec<_> = faults::all(playbook).map(|fault| fault.manner()).collect();
    let unaimed = manners.iter().flatten().copied().find(|manner| !manner.is_aimed());
    let mut touches_any = unaimed.is_some();
    for (index, target) in playbook.targets.iter().enumerate() {
        let mut found = Vec::new();
        touches_any |= plan.faults.iter().any(|fault| takes_a_hop(&plan.paths[index], fault));
        for (number, fault) in plan.faults.iter().enumerate() {
            let (Some(manner), Some(loss)) = (manners[fault.step], loss_of_target(plan, index, number)) else {
                continue;
            };
            touches_any = true;
            found.extend(about(target, Some(number), of_fault(plan, index, target, manner, &loss, number)));
        }
        if let Some(manner) = unaimed {
            let confined = confining(&plan.paths[index], manner, |_| None, &vantage(plan, manner, &[]))
                .into_iter()
                .cloned()
                .map(DoubtKind::Confined);
            found.extend(about(target, None, confined.chain(other_service(plan, index))));
        }
        for doubt in found {
            if !doubts.iter().any(|known| known.target == doubt.target && known.kind == doubt.kind) {
                doubts.push(doubt);
            }
        }
    }
    // A later fault may find the cluster changed.
    let first = manners.iter().zip(&plan.steps).find_map(|(manner, step)| Some(((*manner)?, step)));
    let idle = first.filter(|(_, step)| step.changes_nothing).map(|(manner, _)| DoubtKind::NoEffect(manner));
    if let Some(kind) = idle.filter(|kind| !is_accepted_by_any(playbook, kind)) {
        doubts.push(ForeseenDoubt { target: None, fault: None, kind });
    }
    let is_watched = watched(&plan.services).next().is_some();
    let untouched = if is_watched { DoubtKind::NoEndpointAffected } else { DoubtKind::NoPodDisplaced };
    if !touches_any && !plan.faults.is_empty() && !is_accepted_by_any(playbook, &untouched) {
        doubts.push(ForeseenDoubt { target: None, fault: None, kind: untouched });
    }
    doubts
}

fn takes_a_hop(path: &RequestPath, fault: &PlannedFault) -> bool {
    let is_taken = |hop: &Hop| fault.forecast.workloads.iter().any(|it| it.object == hop.workload && it.taken > 0);
    path.exercised_hops().any(is_taken)
}

fn is_accepted_by_any(playbook: &Playbook, kind: &DoubtKind) -> bool {
    playbook.targets.iter().any(|target| kind.id().is_waived_by(&target.accept))
}

fn certain(playbook: &Playbook, places: usize) -> Vec<ForeseenDoubt> {
    let manners: Vec<_> = faults::all(playbook).filter_map(|fault| fault.manner()).collect();
    let of_run = |kind| ForeseenDoubt { target: None, fault: None, kind };
    if manners.is_empty() {
        return vec![of_run(DoubtKind::NoFault)];
    }
    let mut doubts = Vec::new();
    // What a command displaces cannot be known without a Service to watch.
    let is_blind =
        |target: &Target| target.service.is_none() && !DoubtKind::NoPodDisplaced.id().is_waived_by(&target.accept);
    if manners.iter().all(|manner| *manner == Manner::Rolling) && playbook.targets.iter().all(is_blind) {
        doubts.push(of_run(DoubtKind::NoPodDisplaced));
    }
    for target in &playbook.targets {
        let too_slow =
            sampling::slots_too_far_apart(target.rate, places, &target.objectives).filter(|_| target.sends_requests());
        doubts.extend(about(target, None, if target.via_api_proxy { Some(DoubtKind::ViaApiProxy) } else { too_slow }));
    }
    doubts
}

/// The doubts about one fault that takes `loss` of a target.
fn of_fault(
    plan: &Plan,
    index: usize,
    target: &Target,
    manner: Manner,
    loss: &ServiceLoss,
    fault: usize,
) -> Vec<DoubtKind> {
    let path = &plan.paths[index];
    let loss_of = |service: &str| {
        if service == loss.service { Some(loss.clone()) } else { loss_of_service(plan, fault, service) }
    };
    let mut doubts = Vec::from_iter(other_service(plan, index));
    doubts.extend(
        confining(path, manner, loss_of, &vantage(plan, manner, &plan.faults[fault].nodes))
            .into_iter()
            .cloned()
            .map(DoubtKind::Confined),
    );
    doubts
        .extend((target.protocol.only_connects() && path.entrance != Entrance::Own).then_some(DoubtKind::OnlyConnects));
    doubts.extend((!target.sends_requests() && manner == Manner::Abrupt).then_some(DoubtKind::DeathUnseen));
    if !matches!(path.entrance, Entrance::Front(_)) && !path.reaches_every_pod {
        let share = if loss.ready > 0 { loss.taken as f64 / loss.ready as f64 } else { UNKNOWN_SHARE };
        doubts.extend(small_pool(target, share));
    }
    if loss.may_return {
        doubts.push(DoubtKind::PodsMayReturn { service: loss.service.clone() });
    }
    doubts
}

/// What the probes will see of a fault on these nodes.
fn vantage<'a>(plan: &'a Plan, manner: Manner, nodes: &'a [String]) -> Vantage<'a> {
    let Some(probes) = &plan.probes else { return Vantage::default() };
    let survives = |node: &String| !matches!(manner, Manner::Abrupt | Manner::Collected) || !nodes.contains(node);
    let has_every_node = probes.places.len() == probes.eligible;
    Vantage {
        probes: probes.places.iter().filter(|place| survives(&place.node)).collect(),
        zones: probes.zones.iter().filter(|(node, _)| survives(node)).map(|(_, zone)| zone.as_str()).collect(),
        emptied: (manner.is_aimed() && (has_every_node || !nodes.is_empty()))
            .then(|| nodes.iter().filter(|node| survives(node)).map(String::as_str).collect()),
        were_answered: false,
    }
}

/// What a fault takes of a target, if anything. It is empty where only a URL is known.
fn loss_of_target(plan: &Plan, index: usize, fault: usize) -> Option<ServiceLoss> {
    let forecast = &plan.faults[fault].forecast;
    if let Some((_, impact)) = watched(&plan.services).zip(&forecast.services).find(|((at, _), _)| *at == index) {
        if impact.removed == 0 {
            return None;
        }
        let may_return = loss_of_service(plan, fault, &impact.service).is_some_and(|loss| loss.may_return);
        return Some(ServiceLoss {
            service: impact.service.clone(),
            ready: impact.ready,
            taken: impact.removed,
            may_return,
        });
    }
    match (&plan.paths[index].entrance, &forecast.losses) {
        (Entrance::Other(service), Some(_)) => loss_of_service(plan, fault, service),
        (_, Some(losses)) => (!losses.is_empty()).then(ServiceLoss::default),
        (_, None) => (forecast.displaced > 0).then(ServiceLoss::default),
    }
}

fn loss_of_service(plan: &Plan, fault: usize, service: &str) -> Option<ServiceLoss> {
    plan.faults[fault].forecast.losses.as_ref()?.iter().find(|loss| loss.service == service).cloned()
}

fn other_service(plan: &Plan, index: usize) -> Option<DoubtKind> {
    let Entrance::Other(service) = &plan.paths[index].entrance else { return None };
    watched(&plan.services).any(|(at, _)| at == index).then(|| DoubtKind::OtherService { service: service.clone() })
}

fn small_pool(target: &Target, share: f64) -> Option<DoubtKind> {
    match target.sampling() {
        Sampling::Connections(pool) => sampling::pool_too_small(pool, share),
        Sampling::EachRequest => None,
    }
}

/// Those of a target's doubts that it does not accept.
fn about(target: &Target, fault: Option<usize>, kinds: impl IntoIterator<Item = DoubtKind>) -> Vec<ForeseenDoubt> {
    let open = kinds.into_iter().filter(|kind| !kind.id().is_waived_by(&target.accept));
    open.map(|kind| ForeseenDoubt { target: Some(target.name.clone()), fault, kind }).collect()
}
