//! The requests that may be sent to a Service of which nothing is known but its objects: what users can already ask of it
//! through a route, what its own probes ask, and what its owners have named.

use super::address::ServedPort;
use super::requests::Request;
use super::surroundings::{CLUSTER_IP, Surroundings, balancer};
use super::ways::{self, Way, WayKind};
use crate::k8s::objects::{Pod, Probe, Service, ServicePort};
use crate::k8s::sim::speech::{self, Speech};
use crate::model::ProtocolKind;
use crate::playbook::starter::quoted;

/// The annotation on a Service that names the path to GET.
pub const PATH_ANNOTATION: &str = "gameday.dev/path";

/// The ways to a port that are known to be harmless, the nearest to what users take first. `pod` is one of the Service's.
pub fn ways(service: &Service, port: &ServicePort, pod: Option<&Pod>, around: &Surroundings) -> Vec<Way> {
    let pods = pod.as_slice();
    let speech = speech::of(port, pods);
    // Some count a connection that never logs in against its host, and block that.
    if matches!(speech, Speech::Store(_)) || port.protocol == "UDP" {
        return Vec::new();
    }
    let may_be_web = matches!(speech, Speech::Http | Speech::Https | Speech::Unknown);
    let named = service.metadata.annotation(PATH_ANNOTATION).filter(|_| may_be_web);
    let get = |path: &str, is_secure| Request {
        is_secure,
        path: format!("/{}", path.trim_start_matches('/')),
        ..Request::default()
    };

    let mut all = Vec::new();
    if may_be_web {
        let routed = ways::routed(&ServedPort { service, port, request: &get(named.unwrap_or("/"), false) }, around);
        let is_named = |url: &str| named.is_none_or(|path| url.ends_with(path));
        let usable = routed.into_iter().filter(|address| !address.is_by_name && is_named(&address.url));
        all.extend(usable.map(|address| ways::by_url(WayKind::Public, address)));
        all.iter_mut().for_each(|way| way.keys.insert(0, "protocol: http".into()));
    }
    let request = match named {
        Some(path) => Some(get(path, speech == Speech::Https)),
        // A liveness probe comes last, and is the better: only readiness fails on purpose as a pod stops.
        None => {
            speech::all_probes(port, pods).into_iter().max_by_key(|probe| probe.tcp_socket.is_none()).map(as_probed)
        }
    };
    // With no ClusterIP, one client would keep to one pod.
    if let Some(request) = request.filter(|_| service.cluster_ip().is_some()) {
        let unrouted = Surroundings { node: around.node.clone(), ..Surroundings::default() };
        let direct = ways::all(&ServedPort { service, port, request: &request }, &unrouted, None);
        // A load balancer takes a connection whatever the pods do, and the API server's proxy can prove nothing.
        let can_tell = |way: &Way| {
            way.kind != WayKind::ApiProxy && (way.kind != WayKind::Public || request.protocol != ProtocolKind::Tcp)
        };
        all.extend(direct.into_iter().filter(can_tell));
    }
    all
}

/// The best of those ways for pods. A route's shows what its users see, and a ClusterIP is the surest to be reached.
pub fn for_probes<'a>(ways: &'a [Way], service: &Service, around: &Surroundings) -> Option<&'a Way> {
    let is_at = |way: &Way, host: &str| {
        way.url.parse().is_ok_and(|url: http::Uri| url.host().is_some_and(|it| it.trim_matches(['[', ']']) == host))
    };
    let inside: Vec<_> = around.controllers.iter().filter(|it| it.kind == CLUSTER_IP).collect();
    let by_controller = ways.iter().find(|way| inside.iter().any(|controller| is_at(way, &controller.host)));
    by_controller.or_else(|| ways.iter().find(|way| !balancer(service).is_some_and(|host| is_at(way, host))))
}

/// What a kubelet sends for a probe, each time on a new connection.
fn as_probed(probe: &Probe) -> Request {
    if let Some(get) = &probe.http_get {
        let path = format!("/{}", get.path.trim_start_matches('/'));
        return Request { is_secure: get.scheme == "HTTPS", path, ..Request::default() };
    }
    let Some(check) = &probe.grpc else { return Request { protocol: ProtocolKind::Tcp, ..Request::default() } };
    let mut keys = vec!["connections: fresh".to_owned()];
    keys.extend((!check.service.is_empty()).then(|| format!("health_service: {}", quoted(&check.service))));
    Request { protocol: ProtocolKind::Grpc, keys, ..Request::default() }
}
