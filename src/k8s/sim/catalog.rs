//! What can be said of any pod, also of one that is newer than the snapshot: its workload, its Services and its role.

use std::collections::HashMap;

use super::roles;
use crate::k8s::objects::{Labels, Owners, Pod, Service, Snapshot};
use crate::model::{Nature, PreStop, Role, WorkloadProfile};

/// The little of a snapshot that describes pods. It outlives the snapshot.
#[derive(Debug, Clone, Default)]
pub struct Catalog {
    pub owners: Owners,
    /// By namespace, and then by the value of one label that they select.
    services: HashMap<String, HashMap<String, Vec<ListedService>>>,
}

/// A Service with a selector.
#[derive(Debug, Clone)]
pub struct ListedService {
    /// `namespace/name`.
    pub key: String,
    selector: Labels,
    role: Option<Role>,
    publishes_unready: bool,
}

impl Catalog {
    pub fn new(snapshot: &Snapshot) -> Self {
        let mut webhooks: Vec<_> = snapshot.webhooks.iter().flat_map(|it| &it.webhooks).collect();
        webhooks.sort_by_key(|webhook| !webhook.gates_pods());
        let role_of = |service: &Service| {
            let meta = &service.metadata;
            let webhook = webhooks.iter().find(|webhook| {
                webhook
                    .client_config
                    .service
                    .as_ref()
                    .is_some_and(|it| it.namespace == meta.namespace && it.name == meta.name)
            });
            let role = webhook.map(|it| Role::Webhook { name: it.name.clone(), gates_pods: it.gates_pods() });
            role.or_else(|| roles::is_dns(service).then_some(Role::Dns))
        };
        let mut catalog = Self { owners: Owners::new(snapshot), services: HashMap::new() };
        for service in snapshot.services.iter().filter(|service| service.selector().is_some()) {
            let selector = &service.spec.selector;
            // A Service for one member of a set says nothing of whether the set is up.
            let is_one_members = selector.keys().any(|key| key.ends_with("/pod-name") || key.ends_with("/pod-index"));
            let Some(value) = selector.values().next_back().filter(|_| !is_one_members) else { continue };
            let of_namespace = catalog.services.entry(service.metadata.namespace.clone()).or_default();
            of_namespace.entry(value.clone()).or_default().push(ListedService {
                key: service.metadata.key(),
                selector: selector.clone(),
                role: role_of(service),
                publishes_unready: service.spec.publish_not_ready_addresses && service.cluster_ip().is_some(),
            });
        }
        catalog
    }

    /// The Services that select a pod, in order of name.
    pub fn services_of(&self, pod: &Pod) -> Vec<&ListedService> {
        let Some(of_namespace) = self.services.get(&pod.metadata.namespace) else { return Vec::new() };
        let labels = &pod.metadata.labels;
        let candidates = labels.values().filter_map(|value| of_namespace.get(value)).flatten();
        let mut services: Vec<_> =
            candidates.filter(|it| it.selector.iter().all(|(key, value)| labels.get(key) == Some(value))).collect();
        services.sort_by_key(|service| &service.key);
        services.dedup_by_key(|service| &service.key);
        services
    }

    /// A pod's workload, as far as this one pod shows it.
    pub fn describe(&self, pod: &Pod) -> WorkloadProfile {
        let (workload, services) = (self.owners.workload_of(pod), self.services_of(pod));
        let role = match (services.iter().find_map(|it| it.role.clone()), roles::by_labels(pod)) {
            // An ingress often has a webhook of its own, for Ingresses alone.
            (Some(Role::Webhook { gates_pods: false, .. }), Some(role)) => Some(role),
            (by_service, by_labels) => by_service.or(by_labels),
        };
        let keys = |services: &[&ListedService]| services.iter().map(|it| it.key.clone()).collect();
        let publishing: Vec<_> = services.iter().copied().filter(|it| it.publishes_unready).collect();
        WorkloadProfile {
            object: workload.to_string(),
            owner: self.owners.top_above(workload),
            nature: nature(pod),
            services: keys(&services),
            role,
            pre_stop: pod
                .spec
                .pre_stop()
                .map(|hook| PreStop { sleep_s: hook.sleep_s(), is_native: hook.sleep.is_some() }),
            lacks_probe: pod.spec.containers.iter().all(|container| container.readiness_probe.is_none()),
            publishing_unready: keys(&publishing),
            setup: None,
        }
    }
}

pub fn nature(pod: &Pod) -> Nature {
    match pod.metadata.controller() {
        _ if pod.belongs_to_node() => Nature::PerNode,
        None => Nature::Unmanaged,
        Some(owner) if owner.kind == "Job" || pod.spec.runs_to_completion() => Nature::Batch,
        Some(owner) if owner.kind == "StatefulSet" => Nature::Named,
        Some(_) => Nature::Replicated,
    }
}
