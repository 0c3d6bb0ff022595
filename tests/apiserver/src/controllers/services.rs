//! EndpointSlices, and where a request to a Service goes.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::nodes::Power;
use super::{Controllers, is_ready, is_terminating};
use crate::selector::has_labels;
use crate::store::{Key, Object, Store, items};

/// What becomes of a request.
#[derive(Debug, Clone, PartialEq)]
pub enum Traffic {
    Served {
        pod: String,
    },
    /// There is no endpoint, or its process has gone.
    Refused,
    /// Its endpoint's machine is off, so no answer comes.
    Dropped,
}

/// The pods, by UID, that a Service's requests go to from one moment on.
pub struct Route {
    from: Instant,
    pods: Vec<String>,
}

impl Controllers {
    pub fn request(&self, service: &Key, turn: usize) -> Traffic {
        let now = Instant::now();
        let route = self.routes.get(service).and_then(|routes| routes.iter().rfind(|route| route.from <= now));
        let pod = route.and_then(|route| route.pods.get(turn.checked_rem(route.pods.len())?));
        match pod.and_then(|uid| self.processes.get(uid)) {
            Some(process) if self.machines[&process.node].power != Power::On => Traffic::Dropped,
            Some(process) if process.is_serving() => Traffic::Served { pod: process.pod.clone() },
            _ => Traffic::Refused,
        }
    }

    pub(super) fn reconcile_services(&mut self, store: &mut Store) {
        for service in store.all("services") {
            let (namespace, spec) = (&service.key.namespace, &service.value["spec"]);
            if spec["selector"].is_null() {
                continue;
            }
            let mut pods = store.all("pods");
            pods.retain(|pod| {
                &pod.key.namespace == namespace
                    && has_labels(&pod.value, &spec["selector"])
                    && pod.value["status"]["phase"] == "Running"
            });
            let ports =
                items(&spec["ports"]).iter().map(|port| json!({"name": port["name"], "port": port["targetPort"]}));
            let slice = json!({
                "metadata": {
                    "name": service.key.name,
                    "namespace": namespace,
                    "labels": {"kubernetes.io/service-name": service.key.name},
                },
                "addressType": "IPv4",
                "ports": ports.collect::<Value>(),
                "endpoints": pods.iter().map(endpoint).collect::<Value>(),
            });
            store.put(&Key::new("endpointslices", namespace, &service.key.name), slice);

            pods.retain(|pod| is_ready(&pod.value) && !is_terminating(&pod.value));
            let pods: Vec<_> = pods.iter().map(|pod| pod.uid().to_owned()).collect();
            let routes = self.routes.entry(service.key.clone()).or_default();
            if routes.last().is_none_or(|last| last.pods != pods) {
                routes.push(Route { from: Instant::now() + self.timers.routing, pods });
            }
        }
    }
}

fn endpoint(pod: &Arc<Object>) -> Value {
    let (serving, terminating) = (is_ready(&pod.value), is_terminating(&pod.value));
    json!({
        "addresses": [pod.value["status"]["podIP"]],
        "conditions": {"ready": serving && !terminating, "serving": serving, "terminating": terminating},
        "nodeName": pod.value["spec"]["nodeName"],
        "targetRef": {"kind": "Pod", "namespace": pod.key.namespace, "name": pod.key.name, "uid": pod.uid()},
    })
}
