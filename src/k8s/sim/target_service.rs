//! The Service behind a target.

use super::WatchedService;
use super::speech::Speech;
use crate::k8s::objects::{Pod, Service, ServicePort, Snapshot, Workload, merge_slices};

/// A target's Service, as the cluster has it.
#[derive(Debug, Clone)]
pub struct TargetService {
    pub service: Service,
    /// The port that requests go to; `None` if the target has a `url` and names no port.
    pub port: Option<ServicePort>,
    /// What that port seems to speak.
    pub speech: Speech,
    /// False where Kubernetes keeps no endpoints, as for an ExternalName.
    pub watched: bool,
    /// The workloads whose pods it selects, or would if they had any.
    pub workloads: Vec<Workload>,
    /// Those are Deployments and StatefulSets that own all of its pods, so their replicas say how many endpoints to expect.
    pub accounted_for: bool,
}

impl TargetService {
    pub fn port_name(&self) -> Option<&str> {
        self.port.as_ref().map(|port| port.name.as_str())
    }

    pub fn watched_service(&self) -> WatchedService {
        let meta = &self.service.metadata;
        WatchedService {
            namespace: meta.namespace.clone(),
            name: meta.name.clone(),
            port: self.port_name().map(str::to_owned),
        }
    }

    /// The node of each ready endpoint.
    pub fn ready_on<'a>(&self, snapshot: &'a Snapshot) -> Vec<Option<&'a str>> {
        let slices = snapshot.slices_of(&self.service.metadata.namespace, &self.service.metadata.name);
        merge_slices(slices, self.port_name())
            .iter()
            .filter(|backend| backend.ready)
            .map(|backend| backend.node)
            .collect()
    }

    /// `host:port` inside the cluster. A headless Service has only its name, and its pods' own port.
    pub fn address(&self, snapshot: &Snapshot) -> String {
        let (meta, port) = (&self.service.metadata, self.port.clone().unwrap_or_default());
        match self.service.cluster_ip() {
            Some(ip) if ip.contains(':') => format!("[{ip}]:{}", port.port),
            Some(ip) => format!("{ip}:{}", port.port),
            None => {
                let mut listed = snapshot.slices_of(&meta.namespace, &meta.name).into_iter().flat_map(|it| &it.ports);
                let own = listed.find(|listed| listed.name == port.name).and_then(|listed| listed.port);
                format!("{}.{}.svc:{}", meta.name, meta.namespace, own.unwrap_or(port.port))
            }
        }
    }
}

/// A pod as the workload would make it, as far as selectors can tell.
pub fn template_pod(workload: &Workload) -> Pod {
    let mut pod = Pod { metadata: workload.spec.template.metadata.clone(), ..Pod::default() };
    pod.metadata.namespace.clone_from(&workload.metadata.namespace);
    pod
}

/// The targets whose endpoints are watched, each with its index.
pub fn watched(services: &[Option<TargetService>]) -> impl Iterator<Item = (usize, &TargetService)> {
    services.iter().enumerate().filter_map(|(index, it)| Some((index, it.as_ref().filter(|it| it.watched)?)))
}

/// The Services of the targets whose endpoints are watched, in order.
pub fn watched_services(services: &[Option<TargetService>]) -> Vec<WatchedService> {
    watched(services).map(|(_, service)| service.watched_service()).collect()
}
