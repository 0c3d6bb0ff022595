//! Works out what each target stands for in this cluster.

use crate::k8s::objects::{Pod, Service, ServicePort, Snapshot, Workload, merge_slices};
use crate::k8s::sim::WatchedService;
use crate::playbook::{ServiceRef, Target};
use crate::text;

/// A target's Service, as the cluster has it.
#[derive(Debug, Clone)]
pub struct Aim {
    pub service: Service,
    /// The port that requests go to; `None` if the target has a `url` and names no port.
    pub port: Option<ServicePort>,
    /// False where Kubernetes keeps no endpoints, as for an ExternalName.
    pub watched: bool,
    /// The Deployments and StatefulSets whose pods it selects.
    pub workloads: Vec<Workload>,
    /// Those account for all of its pods, so their replicas say how many endpoints to expect.
    pub accounted_for: bool,
}

impl Aim {
    pub fn resolve(
        target: &Target,
        wanted: &ServiceRef,
        snapshot: &Snapshot,
        default_namespace: &str,
    ) -> Result<Self, String> {
        let namespace = wanted.namespace.as_deref().unwrap_or(default_namespace);
        let Some(service) = snapshot.service(namespace, &wanted.name) else {
            let alike = snapshot.services.iter().filter(|it| strsim::jaro(&it.metadata.name, &wanted.name) > 0.8);
            let hint = match text::some_of(alike.map(|service| service.metadata.key()), 3) {
                none if none.is_empty() => format!("`kubectl get services -n {namespace}` lists them"),
                alike => format!("did you mean {alike}?"),
            };
            return Err(format!("target {}: there is no Service {namespace}/{}; {hint}", target.name, wanted.name));
        };

        let tcp: Vec<_> =
            service.spec.ports.iter().filter(|port| matches!(port.protocol.as_str(), "" | "TCP")).collect();
        let port = match (&wanted.port, tcp.as_slice()) {
            (Some(port), _) => {
                tcp.iter().find(|it| it.name == *port || port.parse() == Ok(it.port)).map(|&it| Some(it))
            }
            (None, [only]) => Some(Some(*only)),
            (None, _) => target.url.as_ref().map(|_| None),
        };
        let Some(port) = port else {
            let ports =
                text::some_of(tcp.iter().map(|port| format!("{} {}", port.name, port.port).trim().to_owned()), 10);
            let key = service.metadata.key();
            return Err(match ports.as_str() {
                "" => format!("target {}: Service {key} has no TCP port; give the target a `url`", target.name),
                _ => format!("target {}: write `service: {key}:PORT` with one of its ports: {ports}", target.name),
            });
        };

        let is_behind = |workload: &&Workload| {
            matches!(workload.kind.as_str(), "Deployment" | "StatefulSet") && service.selects(&template_pod(workload))
        };
        let workloads: Vec<_> = snapshot.workloads.iter().filter(is_behind).cloned().collect();
        let mut pods = snapshot.pods.iter().filter(|pod| pod.is_active() && service.selects(pod));
        let is_owned = |pod: &Pod| pod.metadata.controller().is_some() && workloads.iter().any(|it| it.selects(pod));
        Ok(Self {
            service: service.clone(),
            port: port.cloned(),
            watched: service.selector().is_some() || !snapshot.slices_of(namespace, &wanted.name).is_empty(),
            accounted_for: !workloads.is_empty() && pods.all(is_owned),
            workloads,
        })
    }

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
    pub fn address(&self) -> String {
        let (meta, port) = (&self.service.metadata, self.port.clone().unwrap_or_default());
        match (self.service.cluster_ip(), port.target_port) {
            (Some(ip), _) if ip.contains(':') => format!("[{ip}]:{}", port.port),
            (Some(ip), _) => format!("{ip}:{}", port.port),
            (None, Some(crate::k8s::objects::IntOrString::Int(own))) => {
                format!("{}.{}.svc:{own}", meta.name, meta.namespace)
            }
            (None, _) => format!("{}.{}.svc:{}", meta.name, meta.namespace, port.port),
        }
    }
}

/// A pod as the workload would make it, as far as selectors can tell.
pub fn template_pod(workload: &Workload) -> Pod {
    let mut pod = Pod { metadata: workload.spec.template.metadata.clone(), ..Pod::default() };
    pod.metadata.namespace.clone_from(&workload.metadata.namespace);
    pod
}
