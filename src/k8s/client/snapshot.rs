//! Reads what an audit or a plan needs to know of a cluster.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Mutex, PoisonError};

use chrono::Utc;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{ApiError, Cluster, Collection, Query};
use crate::k8s::objects::{
    AUTOSCALER_STATUS, ConfigMap, Event, Quota, Resource, SERVICE_NAME_LABEL, Service, Snapshot, WebhookConfiguration,
    Workload,
};

const SERVICES_AT_ONCE: usize = 4;
/// For more Services than this, one listing of all endpoints is quicker than two requests for each.
const MOST_READ_APART: usize = 32;

/// How much of a cluster is read.
#[derive(Debug, Clone, Copy)]
pub enum SnapshotScope<'a> {
    Cluster,
    /// Other namespaces' pods are still read where that is allowed, since they take up room on the nodes.
    Namespace(&'a str),
    /// The cluster, with the endpoints of at least these Services, each as `namespace/name`.
    Around(&'a [String]),
}

/// A resource that may not be read is noted in the snapshot, and is no error.
pub async fn read(cluster: &Cluster, scope: SnapshotScope<'_>) -> Result<Snapshot, ApiError> {
    let reader = SnapshotReader::new(cluster, scope);
    let taken_at = Utc::now();
    // Alone at first, so that a cluster that does not answer gives one clear error.
    let nodes = reader.list(Resource::Nodes, None, &[]).await?;
    let (pods, workloads, budgets, routing, hpas, claims, volumes, events, autoscaler_status, webhooks) = tokio::try_join!(
        reader.widely(Resource::Pods, &[]),
        reader.workloads(),
        reader.widely(Resource::Budgets, &[]),
        reader.routing(scope),
        reader.list(Resource::Hpas, reader.namespace, &[]),
        reader.widely(Resource::Claims, &[]),
        reader.list(Resource::Volumes, None, &[]),
        reader.events(),
        reader.autoscaler_status(),
        reader.webhooks(),
    )?;
    let mut snapshot = Snapshot {
        taken_at,
        nodes,
        pods,
        workloads,
        budgets,
        services: routing.services,
        slices: routing.slices,
        endpoints: routing.endpoints,
        hpas,
        claims,
        volumes,
        events,
        autoscaler_status,
        webhooks,
        ..reader.finish()
    };
    // Probes take no room, serve nobody and are no fault's victims.
    snapshot.pods.retain(|pod| !pod.metadata.is_instrument());
    snapshot.workloads.retain(|workload| !workload.metadata.is_instrument());
    snapshot.resolve_owners();
    Ok(snapshot)
}

/// Reads the nodes again, and the pods and endpoints of these Services alone.
pub async fn look_again(cluster: &Cluster, services: &[&Service]) -> Result<Snapshot, ApiError> {
    let reader = SnapshotReader::new(cluster, SnapshotScope::Cluster);
    let taken_at = Utc::now();
    let nodes = reader.list(Resource::Nodes, None, &[]).await?;
    let parts: Vec<Snapshot> =
        stream::iter(services).map(|service| reader.service(service)).buffered(SERVICES_AT_ONCE).try_collect().await?;
    let mut snapshot = Snapshot { taken_at, nodes, ..reader.finish() };
    let mut seen = HashSet::new();
    for mut part in parts {
        part.pods.retain(|pod| seen.insert(pod.metadata.uid.clone()));
        snapshot.absorb(part);
    }
    Ok(snapshot)
}

/// A namespace's quotas; none if they may not be read.
pub async fn quotas(cluster: &Cluster, namespace: &str) -> Result<Vec<Quota>, ApiError> {
    match Collection::custom("v1", "resourcequotas").in_namespace(namespace).list(cluster).await {
        Err(error) if matches!(error.code(), Some(403 | 404)) => Ok(Vec::new()),
        listed => listed,
    }
}

struct SnapshotReader<'a> {
    cluster: &'a Cluster,
    namespace: Option<&'a str>,
    unread: Reasons,
    partial: Reasons,
}

type Reasons = Mutex<BTreeMap<Resource, String>>;

impl<'a> SnapshotReader<'a> {
    fn new(cluster: &'a Cluster, scope: SnapshotScope<'a>) -> Self {
        let namespace = match scope {
            SnapshotScope::Cluster | SnapshotScope::Around(_) => None,
            SnapshotScope::Namespace(name) => Some(name),
        };
        Self { cluster, namespace, unread: Reasons::default(), partial: Reasons::default() }
    }

    fn finish(self) -> Snapshot {
        let inner = |reasons: Reasons| reasons.into_inner().unwrap_or_else(PoisonError::into_inner);
        Snapshot { unread: inner(self.unread), partial: inner(self.partial), ..Snapshot::default() }
    }

    async fn list<T: DeserializeOwned>(
        &self,
        resource: Resource,
        namespace: Option<&str>,
        query: Query<'_>,
    ) -> Result<Vec<T>, ApiError> {
        let place = namespace.map_or(String::new(), |name| format!(" in namespace {name}"));
        let reason = match self.cluster.list(&path(resource, namespace), query).await {
            Ok(page) => return Ok(page.items),
            Err(error) if error.is(403) => format!("no permission to list {}{place}", resource.plural()),
            Err(error) if error.is(404) => format!("the cluster does not serve {}", resource.plural()),
            Err(error) => return Err(error),
        };
        note(&self.unread, resource, reason);
        Ok(Vec::new())
    }

    /// Lists every namespace, or failing that the scope's own.
    async fn widely<T: DeserializeOwned>(&self, resource: Resource, query: Query<'_>) -> Result<Vec<T>, ApiError> {
        if self.namespace.is_some() {
            match self.cluster.list(&path(resource, None), query).await {
                Ok(page) => return Ok(page.items),
                Err(error) if matches!(error.code(), Some(403 | 404)) => {
                    let reason = format!("no permission to list {} in other namespaces", resource.plural());
                    note(&self.partial, resource, reason);
                }
                Err(error) => return Err(error),
            }
        }
        self.list(resource, self.namespace, query).await
    }

    async fn workloads(&self) -> Result<Vec<Workload>, ApiError> {
        let mut all = Vec::new();
        for resource in [Resource::Deployments, Resource::StatefulSets, Resource::DaemonSets] {
            let listed: Vec<Workload> = self.widely(resource, &[]).await?;
            all.extend(listed.into_iter().map(|workload| Workload { kind: resource.kind().into(), ..workload }));
        }
        let sets: Vec<CurrentReplicaSet> = self.widely(Resource::ReplicaSets, &[]).await?;
        all.extend(sets.into_iter().filter_map(|set| Some(*set.0?)));
        let jobs: Vec<RunningJob> = self.widely(Resource::Jobs, &[]).await?;
        all.extend(jobs.into_iter().filter_map(|job| Some(*job.0?)));
        Ok(all)
    }

    async fn webhooks(&self) -> Result<Vec<WebhookConfiguration>, ApiError> {
        let mut all = self.list(Resource::ValidatingWebhooks, None, &[]).await?;
        all.extend(self.list(Resource::MutatingWebhooks, None, &[]).await?);
        Ok(all)
    }

    async fn events(&self) -> Result<Vec<Event>, ApiError> {
        let mut all = Vec::new();
        for fields in ["type=Warning", "type=Normal,reason=NotTriggerScaleUp"] {
            let listed: Vec<EvidenceEvent> = self.widely(Resource::Events, &[("fieldSelector", fields)]).await?;
            all.extend(listed.into_iter().filter_map(|event| Some(*event.0?)));
        }
        Ok(all)
    }

    async fn autoscaler_status(&self) -> Result<Option<ConfigMap>, ApiError> {
        let resource = Resource::AutoscalerStatus;
        match self.cluster.find(&format!("{}/{AUTOSCALER_STATUS}", path(resource, Some("kube-system")))).await {
            Err(error) if error.is(403) => {
                note(&self.unread, resource, format!("no permission to get configmap kube-system/{AUTOSCALER_STATUS}"));
                Ok(None)
            }
            answer => answer,
        }
    }

    /// Services, and their endpoints of both kinds.
    async fn routing(&self, scope: SnapshotScope<'_>) -> Result<Snapshot, ApiError> {
        let services = self.list(Resource::Services, self.namespace, &[]).await?;
        let mut all = Snapshot { services, ..Snapshot::default() };
        if let SnapshotScope::Around(wanted) = scope
            && wanted.len() <= MOST_READ_APART
        {
            let services = all.services.iter().filter(|service| wanted.contains(&service.metadata.key()));
            let reads: Vec<_> = services.map(|service| self.endpoints_of(service)).collect();
            for part in stream::iter(reads).buffered(SERVICES_AT_ONCE).try_collect::<Vec<_>>().await? {
                all.absorb(part);
            }
        } else {
            all.slices = self.list(Resource::Slices, self.namespace, &[]).await?;
            all.endpoints = self.list(Resource::Endpoints, self.namespace, &[]).await?;
        }
        Ok(all)
    }

    async fn service(&self, service: &Service) -> Result<Snapshot, ApiError> {
        let namespace = Some(service.metadata.namespace.as_str());
        let named = format!("metadata.name={}", service.metadata.name);
        let selector = service.selector().unwrap_or_default().to_string();
        Ok(Snapshot {
            services: self.list(Resource::Services, namespace, &[("fieldSelector", &named)]).await?,
            pods: self.list(Resource::Pods, namespace, &[("labelSelector", &selector)]).await?,
            ..self.endpoints_of(service).await?
        })
    }

    async fn endpoints_of(&self, service: &Service) -> Result<Snapshot, ApiError> {
        let (namespace, name) = (Some(service.metadata.namespace.as_str()), &service.metadata.name);
        let (named, owned) = (format!("metadata.name={name}"), format!("{SERVICE_NAME_LABEL}={name}"));
        Ok(Snapshot {
            slices: self.list(Resource::Slices, namespace, &[("labelSelector", &owned)]).await?,
            endpoints: self.list(Resource::Endpoints, namespace, &[("fieldSelector", &named)]).await?,
            ..Snapshot::default()
        })
    }
}

/// Most ReplicaSets are old revisions with no pods. The API cannot leave them out, so they are dropped as they are read.
#[derive(Deserialize)]
#[serde(from = "Workload")]
struct CurrentReplicaSet(Option<Box<Workload>>);

impl From<Workload> for CurrentReplicaSet {
    fn from(set: Workload) -> Self {
        let is_in_use = set.replicas() > 0 || set.status.replicas > 0;
        Self(is_in_use.then(|| Box::new(Workload { kind: Resource::ReplicaSets.kind().into(), ..set })))
    }
}

/// The same goes for Jobs, most of which have ended.
#[derive(Deserialize)]
#[serde(from = "Workload")]
struct RunningJob(Option<Box<Workload>>);

impl From<Workload> for RunningJob {
    fn from(job: Workload) -> Self {
        Self((job.status.active > 0).then(|| Box::new(Workload { kind: Resource::Jobs.kind().into(), ..job })))
    }
}

#[derive(Deserialize)]
#[serde(from = "Event")]
struct EvidenceEvent(Option<Box<Event>>);

impl From<Event> for EvidenceEvent {
    fn from(event: Event) -> Self {
        Self(event.is_evidence().then(|| Box::new(event)))
    }
}

fn note(reasons: &Reasons, resource: Resource, reason: String) {
    reasons.lock().unwrap_or_else(PoisonError::into_inner).insert(resource, reason);
}

fn path(resource: Resource, namespace: Option<&str>) -> String {
    match namespace {
        Some(namespace) => Collection::new(resource).in_namespace(namespace).path(),
        None => Collection::new(resource).path(),
    }
}
