//! What a Service's port speaks, by what the cluster's objects say. Asking the port itself could do harm: Redis logs an
//! HTTP request as an attack.

use crate::k8s::objects::{Container, IntOrString, Pod, Probe, ServicePort};
use crate::model::ProtocolKind;

/// A port's protocol, as far as it is known.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Speech {
    Http,
    Https,
    /// In the clear.
    Http2,
    Grpc,
    Dns,
    Redis,
    /// A store or a broker with a protocol of its own, by its name.
    Store(&'static str),
    Unknown,
}

/// The stores, each with the words for it and its usual port.
const STORES: [(Speech, &[&str], u16); 7] = [
    (Speech::Redis, &["redis", "valkey"], 6379),
    (Speech::Store("PostgreSQL"), &["postgres", "postgresql", "pgsql"], 5432),
    (Speech::Store("MySQL"), &["mysql", "mariadb"], 3306),
    (Speech::Store("MongoDB"), &["mongo", "mongodb"], 27017),
    (Speech::Store("memcached"), &["memcache", "memcached"], 11211),
    (Speech::Store("AMQP"), &["amqp"], 5672),
    (Speech::Store("Kafka"), &["kafka"], 9092),
];

/// `pods` are the Service's. Charts call many a port `http` whatever it speaks, so a name counts for least.
pub fn of(port: &ServicePort, pods: &[&Pod]) -> Speech {
    if port.protocol == "UDP" {
        return if port.port == 53 || by_words(&port.name) == Some(Speech::Dns) {
            Speech::Dns
        } else {
            Speech::Unknown
        };
    }
    let named = by_words(&port.name);
    // One port can serve both gRPC and a health page.
    let multiplexed = named.filter(|speech| matches!(speech, Speech::Grpc | Speech::Http2));
    let by_number = match port.port {
        53 => Some(Speech::Dns),
        80 if !port.name.starts_with("tcp") && port.app_protocol.is_empty() => Some(Speech::Http),
        _ => None,
    };
    let known =
        [by_words(&port.app_protocol), multiplexed, by_probes(port, pods), by_store_port(port, pods), named, by_number];
    known.into_iter().flatten().next().unwrap_or(Speech::Unknown)
}

/// The store that a port is beyond doubt: it has that store's number, and the pods' own name for it, or else the
/// Service's, says nothing else.
pub fn certain_store(port: &ServicePort, pods: &[&Pod]) -> Option<Speech> {
    let store = by_store_port(port, pods).filter(|store| of(port, pods) == *store)?;
    let name = match &port.target_port {
        Some(IntOrString::String(name)) => name,
        _ => &port.name,
    };
    (name.is_empty() || by_words(name) == Some(store)).then_some(store)
}

/// The pods' own HTTP and gRPC probes of the port that a Service's port leads to, those of readiness first.
pub fn probes<'a>(port: &ServicePort, pods: &[&'a Pod]) -> Vec<&'a Probe> {
    all_probes(port, pods).into_iter().filter(|probe| probe.tcp_socket.is_none()).collect()
}

/// The same, with those that only connect.
pub fn all_probes<'a>(port: &ServicePort, pods: &[&'a Pod]) -> Vec<&'a Probe> {
    let target = port.target_port.clone().unwrap_or(IntOrString::Int(port.port.into()));
    let mut found = Vec::new();
    for container in pods.iter().flat_map(|pod| &pod.spec.containers) {
        let Some(target) = number(container, &target) else { continue };
        let is_of_target = |probe: &&Probe| {
            let named = probe.http_get.as_ref().map(|get| &get.port).or(probe.tcp_socket.as_ref().map(|it| &it.port));
            let by_name = named.and_then(|port| number(container, port.as_ref()?));
            by_name.or(probe.grpc.as_ref().map(|check| check.port.into())) == Some(target)
        };
        let own = [&container.readiness_probe, &container.liveness_probe];
        found.extend(own.into_iter().filter_map(Option::as_deref).filter(is_of_target));
    }
    found
}

/// The port that the pods listen on for a Service's port.
pub fn pod_port(port: &ServicePort, pods: &[&Pod]) -> Option<u16> {
    let mut containers = pods.iter().flat_map(|pod| &pod.spec.containers);
    let found = match &port.target_port {
        None => port.port.into(),
        Some(IntOrString::Int(number)) => *number,
        Some(name) => containers.find_map(|container| number(container, name))?,
    };
    found.try_into().ok()
}

fn number(container: &Container, port: &IntOrString) -> Option<i64> {
    match port {
        IntOrString::Int(number) => Some(*number),
        IntOrString::String(name) => {
            container.ports.iter().find(|port| port.name == *name).map(|port| port.container_port.into())
        }
    }
}

fn by_probes(port: &ServicePort, pods: &[&Pod]) -> Option<Speech> {
    Some(match &probes(port, pods).first()?.http_get {
        Some(get) if get.scheme == "HTTPS" => Speech::Https,
        Some(_) => Speech::Http,
        None => Speech::Grpc,
    })
}

fn by_store_port(port: &ServicePort, pods: &[&Pod]) -> Option<Speech> {
    let numbers = [Some(port.port), pod_port(port, pods)];
    STORES.iter().find(|(.., usual)| numbers.contains(&Some(*usual))).map(|(store, ..)| *store)
}

/// Of a name such as `http-web` or `tcp-redis`, or an `appProtocol` such as `kubernetes.io/h2c`.
fn by_words(name: &str) -> Option<Speech> {
    let name = name.rsplit('/').next().unwrap_or_default().to_lowercase();
    let words: Vec<_> = name.split('-').collect();
    if name.starts_with("grpc-web")
        || (words.iter().any(|it| matches!(*it, "metrics" | "exporter")) && words[0] != "https")
    {
        return Some(Speech::Http);
    }
    words.into_iter().find_map(|word| match word {
        "http" | "web" | "ws" => Some(Speech::Http),
        "https" | "websecure" | "wss" => Some(Speech::Https),
        "http2" | "h2c" => Some(Speech::Http2),
        "grpc" | "grpcs" => Some(Speech::Grpc),
        "dns" => Some(Speech::Dns),
        word => STORES.iter().find(|(_, words, _)| words.contains(&word)).map(|(store, ..)| *store),
    })
}

impl Speech {
    /// The keys that measure it, to advise on a target that has other ones.
    pub fn advice(self) -> Option<String> {
        Some(match self {
            Self::Http => "HTTP; set `protocol: http`".into(),
            Self::Https => "HTTPS; set `protocol: http` and `scheme: https`".into(),
            Self::Http2 => "HTTP/2; set `protocol: http2`".into(),
            Self::Grpc => "gRPC; set `protocol: grpc`".into(),
            Self::Dns => "DNS; set `protocol: dns` and a `query`".into(),
            Self::Redis => r#"Redis; set `protocol: tcp` and `send: "PING\r\n"`, or `protocol: none`"#.into(),
            Self::Store(name) => format!("{name}; set `protocol: none` to watch its endpoints, or `protocol: tcp`"),
            Self::Unknown => return None,
        })
    }

    /// The protocol of a target for it.
    pub fn protocol(self) -> ProtocolKind {
        match self {
            Self::Http | Self::Https => ProtocolKind::Http,
            Self::Http2 => ProtocolKind::Http2,
            Self::Grpc => ProtocolKind::Grpc,
            Self::Dns => ProtocolKind::Dns,
            Self::Redis | Self::Unknown => ProtocolKind::Tcp,
            Self::Store(_) => ProtocolKind::None,
        }
    }
}
