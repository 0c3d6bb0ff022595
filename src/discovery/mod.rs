//! Finds the ways to a Service, tries each, and writes a first playbook for the best that works.

mod address;
mod gateway;
mod ingress;
#[cfg(test)]
mod tests;
mod ways;

use std::path::Path;

use futures_util::future::join_all;
use k8s_openapi::api::core::v1::Namespace;

use self::address::ServedPort;
pub use self::ways::{Way, WayKind};
use crate::k8s::client::{ApiError, Cluster, Collection, proxy};
use crate::k8s::objects::{Pod, Resource, Service, ServicePort};
use crate::playbook::starter::Starter;
use crate::playbook::{self, ServiceRef};
use crate::probe::Generator;
use crate::text::some_of;

/// Why no playbook can be written for a Service.
#[derive(Debug, thiserror::Error)]
pub enum DiscoveryError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("there is no Service {service}; {hint}")]
    NoService { service: String, hint: String },
    #[error("Service {0} is an ExternalName, and has no pods here to drill; name the Service behind it")]
    ExternalName(String),
    #[error("Service {service} has no TCP port{} to send HTTP to; its ports are [{ports}]", spaced(wanted.as_deref()))]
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
    let ways = ways::find(cluster, &ServedPort::new(&service, port, &pods), &pods).await;
    let mut discovery = Discovery {
        reference: format!("{}:{}", service.metadata.key(), port.port),
        service,
        has_pods: !pods.is_empty(),
        tried: Vec::new(),
        guard: cluster_guard(cluster).await,
    };
    let answers = join_all(ways.iter().map(|way| try_way(cluster, way, discovery.starter(way, &[])))).await;
    discovery.tried = ways.into_iter().zip(answers).map(|(way, it)| TriedWay { way, failure: it.err() }).collect();
    Ok(discovery)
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

    fn starter(&self, way: &Way, others: &[String]) -> String {
        let starter = Starter {
            name: &self.service.metadata.name,
            service: &self.reference,
            way: &way.keys,
            through_api: way.kind == WayKind::ApiProxy,
            others,
            guard: self.guard.clone(),
        };
        starter.text()
    }
}

impl TriedWay {
    pub fn describe(&self) -> String {
        match &self.failure {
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

/// The TCP port of this name or number, or else the one that users most likely call.
fn choose_port<'a>(service: &'a Service, wanted: Option<&str>) -> Result<&'a ServicePort, DiscoveryError> {
    let rank = |port: &&ServicePort| {
        let named =
            [&port.name, &port.app_protocol].iter().any(|name| matches!(name.as_str(), "http" | "https" | "web"));
        (!named, !matches!(port.port, 80 | 443 | 8080), port.name.contains("metrics"))
    };
    let port = match wanted {
        Some(wanted) => service.tcp_port(wanted),
        None => service.tcp_ports().min_by_key(rank),
    };
    port.ok_or_else(|| DiscoveryError::NoPort {
        service: service.metadata.key(),
        wanted: wanted.map(str::to_owned),
        ports: some_of(service.spec.ports.iter().map(|port| format!("{}/{}", port.port, port.protocol)), 10),
    })
}

async fn pods_of(cluster: &Cluster, service: &Service) -> Result<Vec<Pod>, ApiError> {
    let Some(selector) = service.selector() else { return Ok(Vec::new()) };
    Collection::new(Resource::Pods).in_namespace(&service.metadata.namespace).with_labels(selector).list(cluster).await
}

/// Sends the very request that a drill of this playbook would.
async fn try_way(cluster: &Cluster, way: &Way, text: String) -> Result<(), String> {
    let playbook = playbook::parse(&text, Path::new("its playbook")).map_err(|error| error.to_string())?;
    let relay = (way.kind == WayKind::ApiProxy).then(|| proxy::relay(cluster));
    let generator = Generator::new(&playbook.targets[0], &way.url, relay).map_err(|error| format!("{error:#}"))?;
    generator.try_once().await.map_err(|trouble| trouble.to_string())
}

/// The key under `safety` that names this cluster best: its UID if that can be read, or else the context.
async fn cluster_guard(cluster: &Cluster) -> Option<(&'static str, String)> {
    let system = Collection::of::<Namespace>().find::<Namespace>(cluster, "kube-system").await.ok().flatten();
    match system.and_then(|system| system.metadata.uid) {
        Some(uid) => Some(("cluster_uid", uid)),
        None => cluster.context.clone().map(|context| ("context", context)),
    }
}
