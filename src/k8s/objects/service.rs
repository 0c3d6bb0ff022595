//! Services.

use super::{IntOrString, Labels, Meta, Pod, Selector};

mirror! {
    pub struct Service {
        pub metadata: Meta,
        pub spec: ServiceSpec,
        pub status: ServiceStatus,
    }

    pub struct ServiceSpec {
        pub r#type: String,
        pub selector: Labels,
        pub ports: Vec<ServicePort>,
        #[serde(rename = "clusterIP")]
        pub cluster_ip: String,
        pub external_name: String,
        pub publish_not_ready_addresses: bool,
        pub external_traffic_policy: String,
        pub internal_traffic_policy: String,
        pub session_affinity: String,
        pub traffic_distribution: String,
        #[serde(rename = "clusterIPs")]
        pub cluster_ips: Vec<String>,
        #[serde(rename = "externalIPs")]
        pub external_ips: Vec<String>,
    }

    pub struct ServicePort {
        /// Empty if it is the only port and has no name.
        pub name: String,
        pub port: u16,
        pub target_port: Option<IntOrString>,
        pub node_port: Option<u16>,
        pub protocol: String,
        pub app_protocol: String,
    }

    pub struct ServiceStatus {
        pub load_balancer: LoadBalancer,
    }

    pub struct LoadBalancer {
        pub ingress: Vec<LoadBalancerIngress>,
    }

    pub struct LoadBalancerIngress {
        pub ip: String,
        pub hostname: String,
    }
}

impl Service {
    /// `None` for a Service whose endpoints Kubernetes does not keep.
    pub fn selector(&self) -> Option<Selector> {
        self.has_selector().then(|| Selector::from(&self.spec.selector))
    }

    pub fn selects(&self, pod: &Pod) -> bool {
        self.has_selector()
            && pod.metadata.namespace == self.metadata.namespace
            && self.spec.selector.iter().all(|(key, value)| pod.metadata.labels.get(key) == Some(value))
    }

    fn has_selector(&self) -> bool {
        !self.spec.selector.is_empty() && self.spec.r#type != "ExternalName"
    }

    /// `None` for a headless or ExternalName Service.
    pub fn cluster_ip(&self) -> Option<&str> {
        Some(self.spec.cluster_ip.as_str()).filter(|ip| !matches!(*ip, "" | "None"))
    }

    pub fn tcp_ports(&self) -> impl Iterator<Item = &ServicePort> {
        self.spec.ports.iter().filter(|port| matches!(port.protocol.as_str(), "" | "TCP"))
    }

    pub fn udp_ports(&self) -> impl Iterator<Item = &ServicePort> {
        self.spec.ports.iter().filter(|port| port.protocol == "UDP")
    }
}

impl ServicePort {
    pub fn goes_by(&self, name_or_number: &str) -> bool {
        self.name == name_or_number || name_or_number.parse() == Ok(self.port)
    }
}
