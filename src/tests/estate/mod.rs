//! Drills of a cluster with several hops and other teams' workloads: causes, impact, fixes and their comparison.

mod causes;
mod compare;
mod fixes;
mod impact;
mod owners;
mod rehearsal;
mod watch;

use std::time::Duration;

use apiserver::Timers;
use apiserver::manifests::{deployment, node, patched, probed, service, stacked};
use serde_json::{Value, json};

use super::harness::{Way, World};
use crate::analysis::result::{Fix, Gap, GapCause, Impact, RunResult};

const FRONTEND: &str = "Deployment default/frontend";
const BACKEND: &str = "Deployment default/backend";
const TRAEFIK: &str = "Deployment default/traefik";
const DNS: &str = "Deployment kube-system/coredns";
const REDIS: &str = "Deployment default/redis";

/// The frontend, through the ingress.
const TARGET: &str = "targets: [{name: shop, service: frontend, url: 'http://127.0.0.2:1/', rate: 20}]";

/// The manifests of a cluster, by kind and name.
#[derive(Clone)]
struct Estate {
    manifests: Vec<Value>,
    needs: &'static [&'static str],
    timers: Timers,
}

impl Estate {
    /// traefik on n3 leads to a frontend on every node, which finds both pods of its backend on n1 through the DNS on
    /// n2. No request needs redis, which is on n1 too.
    fn new() -> Self {
        let names_backend = json!({"env": [{"name": "BACKEND", "value": "http://backend/"}], "lifecycle": pre_stop(5)});
        let in_system = |manifest| patched(manifest, json!({"metadata": {"namespace": "kube-system"}}));
        let dns_port = json!({"spec": {"ports": [{"name": "dns", "port": 53, "targetPort": 8080}]}});
        let mut manifests = vec![node("n1"), node("n2"), node("n3")];
        manifests.extend([
            with_container(probed(deployment("frontend", 3)), names_backend),
            probed(stacked("backend", 2, "n1")),
            probed(stacked("traefik", 1, "n3")),
            probed(stacked("redis", 1, "n1")),
            in_system(probed(stacked("coredns", 1, "n2"))),
            in_system(patched(service_at("coredns", 6), dns_port)),
        ]);
        manifests.extend(
            [("traefik", 2), ("frontend", 3), ("backend", 4), ("redis", 5)].map(|(name, host)| service_at(name, host)),
        );
        let timers = Timers { start_up: Duration::from_secs(5), ..Timers::default() };
        Self { manifests, needs: &["kube-system/coredns", "default/backend"], timers }
    }

    /// Adds a manifest, in place of any with its kind and name.
    fn with(mut self, manifest: Value) -> Self {
        self.manifests
            .retain(|it| (&it["kind"], &it["metadata"]["name"]) != (&manifest["kind"], &manifest["metadata"]["name"]));
        self.manifests.push(manifest);
        self
    }

    /// Changes the Deployment of this name.
    fn edit(self, name: &str, change: impl FnOnce(Value) -> Value) -> Self {
        let found = self.manifests.iter().find(|it| it["kind"] == "Deployment" && it["metadata"]["name"] == name);
        let changed = change(found.unwrap().clone());
        self.with(changed)
    }

    fn world(self) -> World {
        let world = World::with(self.timers, self.manifests);
        world.route(Way {
            service: "default/frontend",
            front: Some("default/traefik"),
            needs: self.needs,
            ..Way::default()
        });
        world
    }

    async fn drain(self, node: &str) -> RunResult {
        self.world().drill(&drain(node)).await
    }
}

fn drain(node: &str) -> String {
    format!("{TARGET}, steps: [drain: {{nodes: [{node}], force: true}}]")
}

fn service_at(name: &str, host: u8) -> Value {
    patched(service(name), json!({"spec": {"clusterIP": format!("127.0.0.{host}")}}))
}

fn with_pod_spec(workload: Value, spec: Value) -> Value {
    patched(workload, json!({"spec": {"template": {"spec": spec}}}))
}

fn with_container(mut workload: Value, fields: Value) -> Value {
    let container = &mut workload["spec"]["template"]["spec"]["containers"][0];
    *container = patched(container.take(), fields);
    workload
}

fn pre_stop(seconds: u64) -> Value {
    json!({"preStop": {"sleep": {"seconds": seconds}}})
}

/// With its backend's address in a Secret, nothing shows what the frontend needs.
fn secretive(frontend: Value) -> Value {
    with_container(frontend, json!({"env": null, "envFrom": [{"secretRef": {"name": "addresses"}}]}))
}

/// It names redis, which it never calls, and has its backend's address in a Secret.
fn names_only_redis(frontend: Value) -> Value {
    with_container(secretive(frontend), json!({"args": ["--cache=redis:6379"]}))
}

#[track_caller]
fn only_gap(result: &RunResult) -> &Gap {
    assert_eq!(result.targets[0].gaps.len(), 1, "{:#?}", result.targets[0].gaps);
    &result.targets[0].gaps[0]
}

#[track_caller]
fn cause(result: &RunResult) -> &GapCause {
    only_gap(result).cause.as_ref().unwrap_or_else(|| panic!("no cause: {}", crate::report::terminal(result)))
}

#[track_caller]
fn row<'a>(result: &'a RunResult, object: &str) -> &'a Impact {
    result.impact.iter().find(|row| row.object == object).unwrap_or_else(|| panic!("{:#?}", result.impact))
}

#[track_caller]
fn fix<'a>(result: &'a RunResult, object: &str) -> &'a Fix {
    result.fixes.iter().find(|fix| fix.object == object).unwrap_or_else(|| panic!("{:#?}", result.fixes))
}
