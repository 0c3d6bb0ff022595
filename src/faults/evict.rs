//! `evict`: evicts some of a target's pods, honouring budgets, with no cordon.

use std::collections::HashSet;

use futures_util::future::try_join_all;

use super::common::evictor::Evictor;
use super::{Fault, Injection, PlannedStep, Planning, Stage, StepError};
use crate::k8s::client::Collection;
use crate::k8s::objects::{Pod, Resource, Snapshot, merge_slices};
use crate::k8s::permissions::{Needs, Subject};
use crate::k8s::sim::forecast::Loss;
use crate::k8s::sim::target_service::TargetService;
use crate::model::{Manner, Parameter, StepKind};
use crate::playbook::{Evict, Playbook};
use crate::text;

impl Fault for Evict {
    fn kind(&self) -> StepKind {
        StepKind::Evict
    }

    fn manner(&self) -> Option<Manner> {
        Some(Manner::Graceful)
    }

    fn add_needs(&self, needs: &mut Needs, playbook: &Playbook, default_namespace: &str) {
        let service = playbook.targets[self.target].service.as_ref();
        let namespace = service.and_then(|service| service.namespace.as_deref()).unwrap_or(default_namespace);
        needs.require(&["get"], Subject::core("pods").in_namespace(namespace));
        needs.require(&["create"], Subject::core("pods/eviction").in_namespace(namespace));
        needs.require(&["list", "watch"], Subject::new("policy", "poddisruptionbudgets").in_namespace(namespace));
    }

    fn plan(&self, planning: &mut Planning<'_>) -> PlannedStep {
        let name = &planning.playbook.targets[self.target].name;
        match choose(self, planning.services, planning.snapshot) {
            Ok(pods) => {
                planning.predict(self.kind(), &[], Loss::Evict(&uids(&pods), &self.options));
                PlannedStep::new(self.kind(), describe(pods.len(), name))
            }
            Err(why) => {
                planning.refuse_selection(&why);
                PlannedStep::new(self.kind(), format!("pods of {name}"))
            }
        }
    }

    fn inject<'a>(&'a self, _: &'a [String], stage: &'a Stage<'a>) -> Injection<'a> {
        Box::pin(async move {
            // Chosen afresh, since earlier steps may have replaced the pods of the plan.
            let snapshot = stage.fresh_snapshot().await?;
            let pods = choose(self, stage.services, &snapshot).map_err(StepError::Refused)?;
            let (victims, name) = (uids(&pods), &stage.playbook.targets[self.target].name);
            let mut start = stage.forecast_start(self.kind(), &snapshot, &[], Loss::Evict(&victims, &self.options))?;
            start.displaced = victims.len();
            start.victims = victims;
            start.options = describe(pods.len(), name);
            start.parameters.insert("of".to_owned(), Parameter::Text(name.clone()));
            start.parameters.insert("count".to_owned(), Parameter::Count(pods.len() as u64));
            if let Some(grace) = self.options.grace_period {
                start.options += &format!(", grace_period {}", text::seconds(grace.as_secs_f64()));
                start.parameters.insert("grace_period".to_owned(), Parameter::Duration(grace));
            }
            let evictor = Evictor::new(stage, &self.options, snapshot.budgets.clone());
            drop(snapshot);

            stage.begin_fault(start).await?;
            let names = text::some_of(pods.iter().map(Pod::key), 3);
            stage.recorder.announce_wait(&format!("{names} to go"), self.timeout);
            let present = evictor.watch(neighbours(self, stage.services));
            let removals = try_join_all(pods.iter().map(|pod| evictor.remove(pod, present.clone())));
            evictor.within(self.timeout, removals).await?;
            stage.fault_applied();
            Ok(())
        })
    }
}

/// The first by name of the pods that are the target's ready endpoints. A static pod cannot be evicted.
fn choose(evict: &Evict, services: &[Option<TargetService>], snapshot: &Snapshot) -> Result<Vec<Pod>, String> {
    let found = services[evict.target].as_ref().ok_or("its target has no Service")?;
    let (service, meta) = (found.service.metadata.key(), &found.service.metadata);
    let endpoints = merge_slices(snapshot.slices_of(&meta.namespace, &meta.name), found.port_name());
    let ready: HashSet<_> = endpoints.iter().filter(|endpoint| endpoint.ready).map(|endpoint| endpoint.id).collect();
    let is_candidate = |pod: &&Pod| {
        let is_serving = ready.contains(pod.metadata.uid.as_str()) && !pod.is_terminating();
        is_serving && pod.metadata.namespace == meta.namespace && !pod.is_mirror()
    };
    let mut pods: Vec<_> = snapshot.pods.iter().filter(is_candidate).collect();
    pods.sort_by_key(|pod| &pod.metadata.name);
    if pods.is_empty() {
        return Err(format!("no ready endpoint of {service} is a pod that can be evicted; change `of`"));
    }
    let count = evict.count.unwrap_or(pods.len());
    if count > pods.len() {
        let ready = text::count(pods.len(), "ready pod");
        return Err(format!("`count` is {count}, but {service} has only {ready}; lower it, or write `all`"));
    }
    Ok(pods.into_iter().take(count).cloned().collect())
}

/// The pods among which the victims are watched.
fn neighbours(evict: &Evict, services: &[Option<TargetService>]) -> Collection {
    let pods = Collection::new(Resource::Pods);
    let Some(TargetService { service, .. }) = &services[evict.target] else { return pods };
    pods.in_namespace(&service.metadata.namespace).with_labels(service.selector().unwrap_or_default())
}

fn uids(pods: &[Pod]) -> Vec<String> {
    pods.iter().map(|pod| pod.metadata.uid.clone()).collect()
}

fn describe(count: usize, target: &str) -> String {
    format!("{} of {target}", text::count(count, "pod"))
}
