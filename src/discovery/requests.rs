//! What may be sent to a port, by what it is known to speak.

use crate::k8s::objects::{Pod, ServicePort};
use crate::k8s::sim::speech::{self, Speech};
use crate::model::ProtocolKind;
use crate::playbook::starter::quoted;

/// With this many clients for each pod, the chance that one pod has none is under 1%.
const CLIENTS_FOR_EACH_POD: usize = 5;
const DEFAULT_CLIENTS: usize = 16;

/// One thing to ask of a port.
#[derive(Debug, Clone, Default)]
pub struct Request {
    pub protocol: ProtocolKind,
    pub is_secure: bool,
    /// Empty unless it is HTTP.
    pub path: String,
    /// The target's keys for it, but for its protocol and its address, as lines of YAML.
    pub keys: Vec<String>,
}

/// The requests to try in turn until one succeeds, the best first. There is none for a port that is only to be watched.
/// `is_spread` says that one client would reach every pod.
pub fn candidates(speech: Speech, port: &ServicePort, pods: &[&Pod], is_spread: bool) -> Vec<Request> {
    let probes = speech::probes(port, pods);
    let plain = Request { protocol: speech.protocol(), is_secure: speech == Speech::Https, ..Request::default() };
    let with = |keys: &[&str]| Request { keys: keys.iter().map(|key| (*key).to_owned()).collect(), ..plain.clone() };
    let mut requests = match speech {
        Speech::Http | Speech::Https | Speech::Http2 => {
            // Users ask for the root sooner than for a readiness path, which calls on nothing else.
            let probed =
                probes.iter().find_map(|probe| probe.http_get.as_ref()).map(|get| get.path.trim_start_matches('/'));
            let paths = std::iter::once("").chain(probed.filter(|path| !path.is_empty()));
            let hint =
                "# A path that users request is best: a readiness path calls on nothing else, and may fail on purpose.";
            paths.map(|path| Request { path: format!("/{path}"), ..with(&[hint]) }).collect()
        }
        Speech::Grpc => {
            let service = probes.iter().find_map(|probe| probe.grpc.as_ref()).filter(|check| !check.service.is_empty());
            let keys = Vec::from_iter(service.map(|check| format!("health_service: {}", quoted(&check.service))));
            let no_health =
                with(&["expect: {status: UNIMPLEMENTED} # it has no health service; better, name a `method`"]);
            let in_clear = [Request { keys, ..plain.clone() }, no_health];
            let secured = in_clear.clone().map(|request| Request { is_secure: true, ..request });
            [in_clear, secured].concat()
        }
        Speech::Dns => {
            const API: &str = "query: kubernetes.default.svc.cluster.local";
            vec![with(&[API]), with(&[API, "query_type: AAAA"]), with(&["query: .", "query_type: NS"])]
        }
        Speech::Redis => {
            const PING: &str = r#"send: "PING\r\n""#;
            vec![with(&[PING, "expect: {body_contains: PONG}"]), with(&[PING, "expect: {body_contains: NOAUTH}"])]
        }
        Speech::Unknown if port.protocol != "UDP" => vec![with(&[
            "# Nothing says what this port speaks, so it is only connected to. Set its `protocol`, or something to `send`.",
        ])],
        // Some count a connection that never logs in against its host, and block that.
        Speech::Store(_) | Speech::Unknown => Vec::new(),
    };
    let clients = CLIENTS_FOR_EACH_POD * pods.len();
    for request in &mut requests {
        if request.protocol.is_multiplexed() && !is_spread && clients > DEFAULT_CLIENTS {
            request.keys.push(format!("pool: {} # clients, enough for each pod to have some", clients.min(10_000)));
        }
        if speech == Speech::Dns && port.protocol != "UDP" {
            request.keys.push("transport: tcp".into());
        }
    }
    requests
}
