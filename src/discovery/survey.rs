//! Makes a target of each of a cluster's Services, for `rehearse` and `watch`.

use std::path::Path;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};

use super::surroundings::Surroundings;
use super::ways::Way;
use super::{DiscoveryError, cluster_guard, find_service, harmless, rank};
use crate::k8s::client::Cluster;
use crate::k8s::client::snapshot::{self, SnapshotScope};
use crate::k8s::objects::{Resource, Service, Snapshot};
use crate::k8s::sim::WatchedService;
use crate::k8s::sim::index::Index;
use crate::model::{LeftOut, Omission};
use crate::playbook::surveyed::{self, Approach, SurveyedTarget};
use crate::playbook::{self, MAX_TARGETS, Purpose, ServiceRef};
use crate::probe::Generator;

/// The annotation by which a Service is left out, unless it is "false".
const SKIP_ANNOTATION: &str = "gameday.dev/skip";
const SERVICES_AT_ONCE: usize = 64;

/// The Services to survey.
pub enum Scope<'a> {
    Cluster,
    Namespace(&'a str),
    Named(&'a [ServiceRef]),
}

/// What was found.
pub struct Survey {
    pub targets: Vec<SurveyedTarget>,
    pub left_out: Vec<LeftOut>,
    /// The key under `safety` that ties a playbook to this cluster, and its value.
    pub guard: Option<(&'static str, String)>,
    pub snapshot: Snapshot,
}

/// Why a survey has no result.
#[derive(Debug, thiserror::Error)]
pub enum SurveyError {
    #[error(transparent)]
    Discovery(#[from] DiscoveryError),
    #[error("{0}; docs/rehearse.md has a role that allows it")]
    Unread(String),
    #[error("{0} has no Service with a ready pod to measure; choose another namespace with -n, or all with -A")]
    Empty(String),
    #[error("there are {0} Services, and a run can have {MAX_TARGETS} targets; take one namespace at a time, with -n")]
    TooMany(usize),
}

/// A Service that is to be a target, with the port that was asked for, if any.
type Chosen<'a> = (&'a Service, Option<&'a str>);

/// Finds the Services, and sends one harmless request down each way to each. For probes it sends nothing, since
/// what this machine can reach says nothing of them.
pub async fn survey(
    cluster: &Cluster,
    scope: Scope<'_>,
    purpose: Purpose,
    for_probes: bool,
) -> Result<Survey, SurveyError> {
    let snapshot = snapshot::read(cluster, SnapshotScope::Cluster).await.map_err(DiscoveryError::from)?;
    let needed = [Resource::Nodes, Resource::Pods, Resource::Services, Resource::Slices];
    if let Some(why) = needed.iter().find_map(|resource| snapshot.unread.get(resource)) {
        return Err(SurveyError::Unread(why.clone()));
    }
    let index = Index::new(&snapshot);
    let mut named = Vec::new();
    let namespace = if let Scope::Namespace(namespace) = scope { Some(namespace) } else { None };
    let (chosen, left_out) = match scope {
        Scope::Named(wanted) => {
            for each in wanted {
                let service = find_service(cluster, each).await?;
                super::choose_port(&service, each.port.as_deref())?;
                named.push((service, each.port.as_deref()));
            }
            named.sort_by_key(|(service, _)| service.metadata.key());
            named.dedup_by_key(|(service, _)| service.metadata.key());
            (named.iter().map(|(service, port)| (service, *port)).collect(), Vec::new())
        }
        Scope::Cluster | Scope::Namespace(_) => choose(&index, namespace)?,
    };
    // A worker's port goes dark with the worker, which a drain does not take down but what a watch sees may.
    let ready = snapshot.nodes.iter().filter(|node| node.is_ready());
    let node = ready
        .max_by_key(|node| node.is_control_plane())
        .filter(|it| it.is_control_plane() || purpose == Purpose::Drill);
    let around = Surroundings::read_all(cluster, namespace, &snapshot.services, node).await;
    let bare = Surroundings { node: node.cloned(), ..Surroundings::default() };
    let targets = stream::iter(chosen)
        .map(|(service, port)| {
            target(service, port, &index, around.get(&service.metadata.namespace).unwrap_or(&bare), for_probes)
        })
        .buffered(SERVICES_AT_ONCE)
        .collect()
        .await;
    Ok(Survey { targets, left_out, guard: cluster_guard(cluster).await, snapshot })
}

/// The Services of a namespace, or of all, that can be targets, and those that cannot.
fn choose<'a>(index: &Index<'a>, namespace: Option<&str>) -> Result<(Vec<Chosen<'a>>, Vec<LeftOut>), SurveyError> {
    let (mut chosen, mut left_out) = (Vec::new(), Vec::new());
    let services = index.snapshot.services.iter().filter(|service| service.metadata.key() != "default/kubernetes");
    for service in services.filter(|service| namespace.is_none_or(|it| it == service.metadata.namespace)) {
        match omission(service, index) {
            Some(why) => left_out.push(LeftOut { service: service.metadata.key(), why }),
            None => chosen.push((service, None)),
        }
    }
    match chosen.len() {
        0 => Err(SurveyError::Empty(namespace.map_or("the cluster".into(), |name| format!("namespace {name}")))),
        count if count > MAX_TARGETS => Err(SurveyError::TooMany(count)),
        _ => Ok((chosen, left_out)),
    }
}

fn omission(service: &Service, index: &Index<'_>) -> Option<Omission> {
    let (ready, pods) = index.ready_behind(&every_port(service));
    if is_opted_out(service) {
        Some(Omission::OptedOut)
    } else if ready == 0 && service.selector().is_some() {
        Some(Omission::NoReadyEndpoint)
    } else {
        pods.is_empty().then_some(Omission::NoPods)
    }
}

fn is_opted_out(service: &Service) -> bool {
    service.metadata.annotation(SKIP_ANNOTATION).is_some_and(|value| !value.eq_ignore_ascii_case("false"))
}

fn every_port(service: &Service) -> WatchedService {
    WatchedService { namespace: service.metadata.namespace.clone(), name: service.metadata.name.clone(), port: None }
}

/// Takes the first port that has a harmless way, and the first of its ways that works.
async fn target(
    service: &Service,
    wanted: Option<&str>,
    index: &Index<'_>,
    around: &Surroundings,
    for_probes: bool,
) -> SurveyedTarget {
    let name = service.metadata.key();
    let watched = |why: String| SurveyedTarget { name: name.clone(), approach: Approach::Watched { why } };
    if is_opted_out(service) {
        return watched(Omission::OptedOut.describe().into());
    }
    let pod = index.ready_behind(&every_port(service)).1.first().map(|pod| index.pod(*pod));
    let mut ports: Vec<_> = service.tcp_ports().filter(|port| wanted.is_none_or(|it| port.goes_by(it))).collect();
    ports.sort_by_key(|port| rank(port));
    let mut candidates = ports.into_iter().map(|port| (port, harmless::ways(service, port, pod, around)));
    let Some((port, ways)) = candidates.find(|(_, ways)| !ways.is_empty()) else {
        return watched("no route or probe shows what is harmless to send".into());
    };
    let probing = |way: &Way| SurveyedTarget {
        name: name.clone(),
        approach: Approach::Probed { port: port.port, way: way.description.clone(), keys: way.keys.clone() },
    };
    if for_probes {
        return probing(harmless::for_probes(&ways, service, around).unwrap_or(&ways[0]));
    }
    let tried = join_all(ways.iter().map(|way| try_once(probing(way), &way.url))).await;
    match ways.iter().zip(&tried).find(|(_, tried)| tried.is_ok()) {
        Some((way, _)) => probing(way),
        None => watched(format!(
            "{} fails: {}",
            ways[0].description,
            tried.into_iter().find_map(Result::err).unwrap_or_default()
        )),
    }
}

/// Sends the very request that a run would.
async fn try_once(target: SurveyedTarget, url: &str) -> Result<(), String> {
    let text = surveyed::watch(&[target], None, None);
    let playbook =
        playbook::parse_for(Purpose::Watch, &text, Path::new("its target")).map_err(|error| error.to_string())?;
    let generator = Generator::new(&playbook.targets[0], url, None).map_err(|error| format!("{error:#}"))?;
    generator.try_once().await.map_err(|trouble| trouble.to_string())
}
