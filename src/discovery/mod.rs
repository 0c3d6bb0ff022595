//! Finds the ways to a Service, tries each, and writes a first playbook for the best that works. [`survey`] does so for
//! many Services at once.

mod address;
mod gateway;
mod harmless;
mod ingress;
mod requests;
mod surroundings;
pub mod survey;
#[cfg(test)]
mod tests;
mod ways;

use std::collections::BTreeMap;
use std::path::Path;

use futures_util::future::join_all;
use k8s_openapi::api::core::v1::Namespace;

use self::address::ServedPort;
use self::requests::Request;
use self::surroundings::Surroundings;
pub use self::ways::{Way, WayKind};
use crate::journal::requests::Class;
use crate::k8s::client::{ApiError, Cluster, Collection, nodes, proxy};
use crate::k8s::objects::{Pod, Resource, Service, ServicePort};
use crate::k8s::sim::eviction;
use crate::k8s::sim::speech::{self, Speech};
use crate::playbook::starter::Starter;
use crate::playbook::{self, ServiceRef};
use crate::probe::Generator;
use crate::text::some_of;

const RATE: f64 = 200.0;
/// Of nodes that hold as many pods, a drain takes the first by name.
const MOST_NODES_READ: usize = 3;

/// Why no playbook can be written for a Service.
#[derive(Debug, thiserror::Error)]
pub enum DiscoveryError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("there is no Service {service}; {hint}")]
    NoService { service: String, hint: String },
    #[error("Service {0} is an ExternalName, and has no pods here to drill; name the Service behind it")]
    ExternalName(String),
    #[error("Service {service} has no port{}; its ports are [{ports}]", spaced(wanted.as_deref()))]
    NoPort { service: String, wanted: Option<String>, ports: String },
}

fn spaced(word: Option<&str>) -> String {
    word.map(|word| format!(" {word}")).unwrap_or_default()
}

/// A Service, and what came of trying each way to it.
pub struct Discovery {
    pub service: Service,
    /// `namespace/name:port`.
    pub reference: String,
    pub has_pods: bool,
    /// The pods that the drain would take emptyDir data from.
    pub scratch_pods: Vec<String>,
    /// The best first. There is always one that is not public.
    pub tried: Vec<TriedWay>,
    /// The key under `safety` that ties a playbook to this cluster, and its value.
    guard: Option<(&'static str, String)>,
}

/// One request down one way.
pub struct TriedWay {
    pub way: Way,
    /// Why it failed, if it did.
    pub failure: Option<String>,
}

/// Looks a Service up, and sends one request down each way to it.
pub async fn discover(cluster: &Cluster, wanted: &ServiceRef) -> Result<Discovery, DiscoveryError> {
    let service = find_service(cluster, wanted).await?;
    let port = choose_port(&service, wanted.port.as_deref())?;
    let pods = pods_of(cluster, &service).await?;
    let pods: Vec<_> = pods.iter().filter(|pod| pod.is_active()).collect();
    let around = Surroundings::read(cluster, &service, &pods).await;
    let ways = ways_by_place(&service, port, &pods, &around);
    let mut discovery = Discovery {
        reference: format!("{}:{}", service.metadata.key(), port.port),
        service,
        has_pods: !pods.is_empty(),
        scratch_pods: scratch_pods(cluster, &pods).await,
        tried: Vec::new(),
        guard: cluster_guard(cluster).await,
    };
    let tried = join_all(ways.into_iter().map(|place| discovery.try_place(cluster, place))).await;
    discovery.tried = tried.into_iter().flatten().collect();
    if !discovery.tried.iter().any(|it| it.way.kind == WayKind::ApiProxy) {
        discovery.tried.push(TriedWay { way: ways::endpoints(), failure: None });
    }
    Ok(discovery)
}

/// For each place that requests can be sent to, the best first, a way for each request that may be sent there.
fn ways_by_place(service: &Service, port: &ServicePort, pods: &[&Pod], around: &Surroundings) -> Vec<Vec<Way>> {
    let is_published = !ways::routed(&ServedPort { service, port, request: &Request::default() }, around).is_empty();
    let speech = match speech::of(port, pods) {
        Speech::Unknown if is_published => Speech::Http,
        speech => speech,
    };
    let mut places: BTreeMap<usize, Vec<Way>> = BTreeMap::new();
    let is_spread = speech == Speech::Grpc && service.cluster_ip().is_none();
    for request in &requests::candidates(speech, port, pods, is_spread) {
        let ways = ways::all(&ServedPort { service, port, request }, around, speech::pod_port(port, pods));
        ways.into_iter().enumerate().for_each(|(index, way)| places.entry(index).or_default().push(way));
    }
    places.into_values().collect()
}

impl Discovery {
    /// The best way that works, if any does.
    pub fn working(&self) -> Option<&Way> {
        self.tried.iter().find(|it| it.failure.is_none()).map(|it| &it.way)
    }

    /// A playbook for the best way that works, or else for the best inside the cluster. It mentions the others.
    pub fn playbook(&self) -> String {
        let working = self.tried.iter().position(|it| it.failure.is_none());
        let inside = self.tried.iter().take_while(|it| it.way.kind == WayKind::Public).count();
        let chosen = working.unwrap_or(inside);
        let mut others: Vec<_> = self.tried.iter().map(TriedWay::describe).collect();
        others.remove(chosen);
        self.starter(&self.tried[chosen].way, &others)
    }

    /// Tries each request at one place for as long as something there answers, and gives the first that works, or else
    /// the first.
    async fn try_place(&self, cluster: &Cluster, ways: Vec<Way>) -> Option<TriedWay> {
        let mut first = None;
        for way in ways {
            let Err((cause, class)) = try_way(cluster, &way, self.starter(&way, &[])).await else {
                return Some(TriedWay { way, failure: None });
            };
            first = first.or(Some(TriedWay { way, failure: Some(cause) }));
            if !matches!(class, Some(Class::Status | Class::Body | Class::Reset | Class::Tls)) {
                break;
            }
        }
        first
    }

    fn starter(&self, way: &Way, others: &[String]) -> String {
        let starter = Starter {
            name: &self.service.metadata.name,
            service: &self.reference,
            way: &way.keys,
            rate: match way.kind {
                WayKind::Endpoints => None,
                WayKind::ApiProxy => Some(playbook::API_PROXY_RATE),
                WayKind::Public | WayKind::ClusterIp | WayKind::NodePort => Some(RATE),
            },
            scratch_pods: &self.scratch_pods,
            others,
            guard: self.guard.clone(),
        };
        starter.text()
    }
}

impl TriedWay {
    pub fn describe(&self) -> String {
        match &self.failure {
            None if self.way.kind == WayKind::Endpoints => format!("{} can be watched", self.way.description),
            None => format!("{} works", self.way.description),
            Some(cause) => format!("{} fails: {cause}", self.way.description),
        }
    }
}

async fn find_service(cluster: &Cluster, wanted: &ServiceRef) -> Result<Service, DiscoveryError> {
    let namespace = wanted.namespace.as_ref().unwrap_or(&cluster.namespace);
    let key = format!("{namespace}/{}", wanted.name);
    let services = Collection::new(Resource::Services).in_namespace(namespace);
    match services.find::<Service>(cluster, &wanted.name).await? {
        Some(service) if service.spec.r#type == "ExternalName" => Err(DiscoveryError::ExternalName(key)),
        Some(service) => Ok(service),
        None => {
            let known = services.list::<Service>(cluster).await.unwrap_or_default();
            let hint = if known.is_empty() {
                "`kubectl get services -A` lists them".into()
            } else {
                format!("that namespace has: {}", some_of(known.iter().map(|service| &service.metadata.name), 10))
            };
            Err(DiscoveryError::NoService { service: key, hint })
        }
    }
}

/// The port of this name or number, or else the one that users most likely call.
fn choose_port<'a>(service: &'a Service, wanted: Option<&str>) -> Result<&'a ServicePort, DiscoveryError> {
    let ports = service.tcp_ports().chain(service.udp_ports());
    let port = ports.filter(|port| wanted.is_none_or(|wanted| port.goes_by(wanted))).min_by_key(|port| rank(port));
    port.ok_or_else(|| DiscoveryError::NoPort {
        service: service.metadata.key(),
        wanted: wanted.map(str::to_owned),
        ports: some_of(service.spec.ports.iter().map(|port| format!("{}/{}", port.port, port.protocol)), 10),
    })
}

/// The less, the likelier it is that users call a port.
fn rank(port: &ServicePort) -> [bool; 5] {
    let (speech, is_udp) = (speech::of(port, &[]), port.protocol == "UDP");
    let is_aside = port.name.contains("metrics") || (is_udp && speech != Speech::Dns);
    let is_web = matches!(speech, Speech::Http | Speech::Https);
    [is_aside, !is_web, !matches!(port.port, 80 | 443 | 8080), speech == Speech::Unknown, !is_udp]
}

async fn pods_of(cluster: &Cluster, service: &Service) -> Result<Vec<Pod>, ApiError> {
    let Some(selector) = service.selector() else { return Ok(Vec::new()) };
    Collection::new(Resource::Pods).in_namespace(&service.metadata.namespace).with_labels(selector).list(cluster).await
}

/// The pods with an emptyDir on the nodes that hold most of these, one of which the playbook drains.
async fn scratch_pods(cluster: &Cluster, pods: &[&Pod]) -> Vec<String> {
    let mut hosted: BTreeMap<&str, usize> = BTreeMap::new();
    pods.iter()
        .filter(|pod| pod.is_healthy())
        .filter_map(|pod| pod.node())
        .for_each(|node| *hosted.entry(node).or_default() += 1);
    let most = hosted.values().copied().max();
    let mut names = Vec::new();
    for (node, _) in hosted.into_iter().filter(|(_, count)| Some(*count) == most).take(MOST_NODES_READ) {
        let there: Vec<Pod> = nodes::pods_on(node).list(cluster).await.unwrap_or_default();
        names.extend(there.iter().filter(|pod| eviction::would_lose_data(pod)).map(|pod| pod.metadata.key()));
    }
    names
}

/// Sends the very request that a drill of this playbook would. A failure is in words, with its class if it has one.
async fn try_way(cluster: &Cluster, way: &Way, text: String) -> Result<(), (String, Option<Class>)> {
    let playbook = playbook::parse(&text, Path::new("its playbook")).map_err(|error| (error.to_string(), None))?;
    let relay = (way.kind == WayKind::ApiProxy).then(|| proxy::relay(cluster));
    let generator = Generator::new(&playbook.targets[0], &way.url, relay).map_err(|it| (format!("{it:#}"), None))?;
    generator.try_once().await.map_err(|trouble| (trouble.to_string(), trouble.class()))
}

/// The key under `safety` that names this cluster best: its UID if that can be read, or else the context.
async fn cluster_guard(cluster: &Cluster) -> Option<(&'static str, String)> {
    let system = Collection::of::<Namespace>().find::<Namespace>(cluster, "kube-system").await.ok().flatten();
    match system.and_then(|system| system.metadata.uid) {
        Some(uid) => Some(("cluster_uid", uid)),
        None => cluster.context.clone().map(|context| ("context", context)),
    }
}
