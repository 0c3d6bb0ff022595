//! `scale`: sets a workload's replicas, and puts them back afterwards.

use super::{Fault, Injection, PlannedStep, Planning, Stage};
use crate::k8s::objects::{Owners, Resource, Snapshot, Workload};
use crate::k8s::permissions::{Needs, Subject};
use crate::k8s::sim::target_service::{TargetService, template_pod, watched};
use crate::model::{Guard, Manner, Parameter, Refusal, ScaledWorkload, ServiceLoss, StepKind};
use crate::playbook::{Playbook, Scale};

impl Fault for Scale {
    fn kind(&self) -> StepKind {
        StepKind::Scale
    }

    fn manner(&self) -> Option<Manner> {
        Some(Manner::Scaled)
    }

    fn add_needs(&self, needs: &mut Needs, _: &Playbook, default_namespace: &str) {
        let workload = &self.workload;
        let namespace = workload.namespace.as_deref().unwrap_or(default_namespace);
        let scale = if workload.resource == Resource::Deployments { "deployments/scale" } else { "statefulsets/scale" };
        needs.require(&["list"], Subject::new("apps", workload.resource.plural()));
        needs.require(&["get", "patch"], Subject::new("apps", scale).in_namespace(namespace).named(&workload.name));
        if !self.allow_hpa {
            needs.require(&["list"], Subject::new("autoscaling", "horizontalpodautoscalers"));
        }
    }

    fn plan(&self, planning: &mut Planning<'_>) -> PlannedStep {
        let found = find(self, planning.snapshot, &planning.circumstances.namespace);
        let changes_nothing = found.as_ref().is_ok_and(|workload| workload.replicas() == self.replicas);
        planning.refusals.extend(found.err());
        let kind = self.workload.resource.kind().to_lowercase();
        let subject = format!("{kind}/{} to {}", self.workload.name, self.replicas);
        PlannedStep { changes_nothing, ..PlannedStep::new(self.kind(), subject) }
    }

    fn inject<'a>(&'a self, _: &'a [String], stage: &'a Stage<'a>) -> Injection<'a> {
        Box::pin(async move {
            let snapshot = stage.fresh_snapshot().await?;
            let workload = find(self, &snapshot, &stage.circumstances.namespace)?;
            let (from, to) = (workload.replicas(), self.replicas);
            let mut start = stage.fault_start(self.kind(), Manner::Scaled);
            start.displaced = from.saturating_sub(to) as usize;
            start.services = snapshot.has(Resource::Services).then(|| losses(workload, start.displaced, &snapshot));
            start.wanted = wanted_after(workload, to, &snapshot, stage.services);
            start.options = format!("{} from {from} to {to}", workload.object());
            start.parameters.extend([
                ("workload".to_owned(), Parameter::Text(workload.object())),
                ("from".to_owned(), Parameter::Count(from.into())),
                ("to".to_owned(), Parameter::Count(to.into())),
            ]);
            let scaled = ScaledWorkload {
                resource: self.workload.resource.plural().to_owned(),
                namespace: workload.metadata.namespace.clone(),
                name: workload.metadata.name.clone(),
            };
            drop(snapshot);

            stage.begin_fault(start).await?;
            stage.ledger.scale(scaled, from, to).await?;
            stage.fault_applied();
            Ok(())
        })
    }
}

/// The step's workload, if it may be scaled.
fn find<'a>(scale: &Scale, snapshot: &'a Snapshot, default_namespace: &str) -> Result<&'a Workload, Refusal> {
    let wanted = &scale.workload;
    let key = format!("{}/{}", wanted.namespace.as_deref().unwrap_or(default_namespace), wanted.name);
    let kind = wanted.resource.kind();
    let Some(workload) =
        snapshot.workloads.iter().find(|it| it.kind == kind && it.metadata.key() == key && !it.is_inferred)
    else {
        return Err(Refusal::new(Guard::Selection, format!("there is no {kind} {key}; check `workload`")));
    };
    match snapshot.hpas.iter().find(|hpa| hpa.scales(workload)) {
        Some(hpa) if !scale.allow_hpa => {
            let hpa = hpa.metadata.key();
            let message = format!(
                "HorizontalPodAutoscaler {hpa} scales {kind} {key} too, and the two would fight; set allow_hpa on the step"
            );
            Err(Refusal::new(Guard::Hpa, message))
        }
        _ => Ok(workload),
    }
}

/// What each Service of the workload loses, if it has this many pods fewer.
fn losses(workload: &Workload, fewer: usize, snapshot: &Snapshot) -> Vec<ServiceLoss> {
    let template = template_pod(workload);
    let behind = snapshot.services.iter().filter(|service| fewer > 0 && service.selects(&template));
    let losses = behind.map(|service| {
        let ready = snapshot.pods.iter().filter(|pod| service.selects(pod) && pod.is_healthy()).count();
        ServiceLoss { service: service.metadata.key(), ready, taken: fewer.min(ready), may_return: false }
    });
    losses.collect()
}

/// For each target that the workload is behind: its other ready endpoints, and the new replicas.
fn wanted_after(
    workload: &Workload,
    to: u32,
    snapshot: &Snapshot,
    services: &[Option<TargetService>],
) -> Vec<(usize, u32)> {
    let owners = Owners::new(snapshot);
    let behind = watched(services).filter(|(_, it)| it.service.selects(&template_pod(workload)));
    let wanted = behind.map(|(target, it)| {
        let others = snapshot
            .pods
            .iter()
            .filter(|pod| it.service.selects(pod) && pod.is_healthy() && owners.workload_of(pod) != workload.name());
        (target, to.saturating_add(others.count() as u32))
    });
    wanted.collect()
}
