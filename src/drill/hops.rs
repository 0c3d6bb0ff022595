//! Traces the workloads that each target's requests pass through or depend on, from the cluster's objects.

use std::collections::BTreeMap;

use futures_util::future::try_join_all;
use url::Url;

use super::workload_settings::{Reading, SettingsReader};
use crate::k8s::client::routes::{self, Route};
use crate::k8s::client::{ApiError, Cluster};
use crate::k8s::objects::{Service, Workload};
use crate::k8s::sim::index::Index;
use crate::k8s::sim::mentions::Directory;
use crate::k8s::sim::roles;
use crate::k8s::sim::target_service::TargetService;
use crate::model::{Entrance, Hop, Link, RequestPath};
use crate::playbook::{GrpcCall, Protocol, Target};

/// A path with more hops than this is left untraced from there on.
const MOST_HOPS: usize = 40;
const READS_AT_ONCE: usize = 8;

/// Traces paths, and keeps the configuration that it reads on the way.
pub struct Tracer<'a> {
    index: &'a Index<'a>,
    cluster: &'a Cluster,
    directory: Directory<'a>,
    /// `None` until a target with a URL needs them.
    routes: Option<Vec<Route>>,
    /// By workload; `None` for one that could not be read.
    pub readings: BTreeMap<String, Option<Reading>>,
}

/// A hop, with its workload if the snapshot has that.
type Found<'a> = (Hop, Option<&'a Workload>);

impl<'a> Tracer<'a> {
    pub fn new(index: &'a Index<'a>, cluster: &'a Cluster) -> Self {
        Self { index, cluster, directory: Directory::new(index.snapshot), routes: None, readings: BTreeMap::new() }
    }

    /// Reads several workloads at a time, which tracing would read one by one.
    pub async fn read_ahead(&mut self, workloads: impl Iterator<Item = &Workload>) -> Result<(), ApiError> {
        let readers: BTreeMap<_, _> =
            workloads.map(|it| (it.object(), SettingsReader::new(it, self.index.snapshot))).collect();
        for some in Vec::from_iter(readers).chunks(READS_AT_ONCE) {
            let readings = try_join_all(some.iter().map(|(_, reader)| reader.read(self.cluster))).await?;
            self.readings.extend(some.iter().map(|(object, _)| object.clone()).zip(readings));
        }
        Ok(())
    }

    /// A target's path with its hops. `own` is its Service, if it has one.
    pub async fn trace(
        &mut self,
        target: &Target,
        own: Option<&TargetService>,
        path: &RequestPath,
    ) -> Result<RequestPath, ApiError> {
        let url: Option<Url> = target.url.as_ref().and_then(|url| url.reveal().ok()?.parse().ok());
        let mut hops = Vec::new();
        if let Entrance::Front(service) | Entrance::Other(service) = &path.entrance {
            self.add_service(&mut hops, self.service(service), &Link::Entrance);
        }
        self.add_service(&mut hops, own.map(|own| &own.service), &Link::Own);
        let is_routable = !matches!(target.protocol, Protocol::Tcp(_) | Protocol::Dns(_));
        if let (Some(url), Entrance::Front(_) | Entrance::Unknown, true) = (&url, &path.entrance, is_routable) {
            self.add_routes(&mut hops, target, url, own, &path.entrance).await;
        }
        let is_health_check = match &target.protocol {
            Protocol::Http(_) | Protocol::Http2(..) => {
                is_health_check(url.as_ref().map_or(&target.path, Url::path), &hops)
            }
            Protocol::Grpc(grpc) => matches!(grpc.call, GrpcCall::Health { .. }),
            // Nothing says that a ping or a lookup calls on anything else.
            Protocol::Tcp(_) | Protocol::Dns(_) | Protocol::None => true,
        };
        let is_traced = !target.sends_requests() || self.add_dependencies(&mut hops).await?;
        let is_by_name = match &url {
            Some(url) => url.domain().is_some_and(|host| !host.contains('.') || host.contains(".svc")),
            None => !target.via_api_proxy && own.is_some_and(|own| own.service.cluster_ip().is_none()),
        };
        if is_by_name && target.sends_requests() {
            self.add_dns(&mut hops, None);
        }
        let hops = hops.into_iter().map(|(hop, _)| hop).collect();
        Ok(RequestPath { hops, is_traced, is_health_check, ..path.clone() })
    }

    /// Adds the Services that routes send the URL to, and the ingresses if it is not known which one it enters by.
    async fn add_routes(
        &mut self,
        hops: &mut Vec<Found<'a>>,
        target: &Target,
        url: &Url,
        own: Option<&TargetService>,
        entrance: &Entrance,
    ) {
        if self.routes.is_none() {
            self.routes = Some(routes::all(self.cluster).await);
        }
        let routes = self.routes.as_deref().unwrap_or_default();
        let routed = routed_services(routes, &host(target, url), &requested_path(target, url));
        for service in &routed {
            self.add_service(hops, self.service(service), &Link::Routed);
        }
        let is_published = own.is_some_and(|own| routes.iter().any(|it| it.service == own.service.metadata.key()));
        if *entrance == Entrance::Unknown && (is_published || !routed.is_empty()) {
            let is_ingress =
                |it: &&Service| self.index.behind(it).iter().any(|pod| roles::is_ingress(self.index.pod(*pod)));
            for service in self.index.snapshot.services.iter().filter(is_ingress) {
                self.add_service(hops, Some(service), &Link::Ingress);
            }
        }
    }

    /// Follows the names and addresses in each hop's configuration. Returns whether nothing could be hiding others.
    async fn add_dependencies(&mut self, hops: &mut Vec<Found<'a>>) -> Result<bool, ApiError> {
        let mut is_traced = hops.iter().any(|(hop, _)| !self.is_shared(hop));
        let mut next = 0;
        while let Some((hop, workload)) = hops.get(next).filter(|_| next < MOST_HOPS).cloned() {
            next += 1;
            if let Some(workload) = workload {
                self.read(workload).await?;
            }
            if self.is_shared(&hop) {
                continue;
            }
            let Some((reading, workload)) = self.readings.get(&hop.workload).and_then(Option::as_ref).zip(workload)
            else {
                is_traced = false;
                continue;
            };
            let mentions = self.directory.mentions(&reading.texts, &workload.metadata.namespace);
            let named: Vec<_> = mentions.services.into_values().filter(|it| it.metadata.key() != hop.service).collect();
            // A first hop that names nothing may as well have its addresses in its code.
            is_traced &= reading.is_whole && (!named.is_empty() || matches!(hop.link, Link::Named { .. }));
            for service in named.iter().filter(|service| !roles::is_dns(service)) {
                self.add_service(hops, Some(service), &Link::Named { by: hop.workload.clone() });
            }
            if mentions.has_names || named.iter().any(|service| roles::is_dns(service)) {
                self.add_dns(hops, Some(hop.workload));
            }
        }
        Ok(is_traced && next == hops.len())
    }

    /// Whether a hop serves everyone, so that what its configuration names says nothing of one target's requests.
    fn is_shared(&self, hop: &Hop) -> bool {
        let is_ingress = |service| self.index.behind(service).iter().any(|pod| roles::is_ingress(self.index.pod(*pod)));
        match hop.link {
            Link::Ingress | Link::Dns { .. } => true,
            Link::Entrance => self.service(&hop.service).is_some_and(is_ingress),
            Link::Own | Link::Routed | Link::Named { .. } | Link::Unknown => false,
        }
    }

    fn add_dns(&self, hops: &mut Vec<Found<'a>>, by: Option<String>) {
        let link = Link::Dns { by };
        for service in self.index.snapshot.services.iter().filter(|service| roles::is_dns(service)) {
            self.add_service(hops, Some(service), &link);
        }
    }

    /// Adds the workloads behind a Service that are not on the path yet.
    fn add_service(&self, hops: &mut Vec<Found<'a>>, service: Option<&Service>, link: &Link) {
        let Some(service) = service else { return };
        for pod in self.index.behind(service) {
            let workload = self.index.workload_name(pod).to_string();
            if !hops.iter().any(|(hop, _)| hop.workload == workload) {
                hops.push((
                    Hop { workload, service: service.metadata.key(), link: link.clone() },
                    self.index.owner_of[pod],
                ));
            }
        }
    }

    fn service(&self, key: &str) -> Option<&'a Service> {
        key.split_once('/').and_then(|(namespace, name)| self.index.snapshot.service(namespace, name))
    }

    async fn read(&mut self, workload: &Workload) -> Result<(), ApiError> {
        if !self.readings.contains_key(&workload.object()) {
            let reading = SettingsReader::new(workload, self.index.snapshot).read(self.cluster).await?;
            self.readings.insert(workload.object(), reading);
        }
        Ok(())
    }
}

/// The host name that an ingress sees.
fn host(target: &Target, url: &Url) -> String {
    let header = target
        .protocol
        .headers()
        .iter()
        .find(|(name, _)| name == http::header::HOST)
        .and_then(|(_, it)| it.reveal().ok());
    let host = header.as_deref().or(url.host_str()).unwrap_or_default();
    host.split(':').next().unwrap_or_default().to_owned()
}

fn requested_path(target: &Target, url: &Url) -> String {
    match &target.protocol {
        Protocol::Grpc(grpc) => format!("/{}", grpc.call.method()),
        _ => url.path().to_owned(),
    }
}

/// The Services of the routes that match best: by host first, and then by the length of the path.
fn routed_services(routes: &[Route], host: &str, path: &str) -> Vec<String> {
    let matches = |route: &&Route| {
        let is_host = route.host.strip_prefix('*').map_or(route.host == host, |domain| host.ends_with(domain));
        (is_host || route.host.is_empty()) && path.starts_with(&route.path)
    };
    let rank = |route: &Route| (route.host == host, !route.host.is_empty(), route.path.len());
    let best = routes.iter().filter(matches).map(rank).max();
    routes.iter().filter(matches).filter(|route| Some(rank(route)) == best).map(|it| it.service.clone()).collect()
}

fn is_health_check(path: &str, hops: &[Found<'_>]) -> bool {
    let containers = hops.iter().filter_map(|(_, workload)| *workload).flat_map(|it| &it.spec.template.spec.containers);
    let probes = containers.flat_map(|container| [&container.readiness_probe, &container.liveness_probe]);
    let mut probes = probes.filter_map(|probe| probe.as_ref()?.http_get.as_ref());
    path != "/" && probes.any(|probe| probe.path == path)
}
