//! Just enough of Kubernetes' controllers, scheduler, kubelets and kube-proxy for a drill to have its effects.

mod budgets;
mod deployments;
mod jobs;
mod nodes;
mod pods;
mod scheduler;
mod services;

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

pub use self::services::{Backend, Traffic};
use crate::store::{Key, Store, items};

/// How long things take.
#[derive(Debug, Clone, Copy)]
pub struct Timers {
    /// For a call to reach the server.
    pub latency: Duration,
    /// From a pod's scheduling until its container runs.
    pub container_start: Duration,
    /// From then until it is ready.
    pub start_up: Duration,
    /// How long a pod goes on serving after it is told to stop. Less than `routing` drops requests.
    pub termination: Duration,
    /// For requests to follow a change of endpoints.
    pub routing: Duration,
    /// Between a kubelet's heartbeats.
    pub heartbeat: Duration,
    /// From a node's last heartbeat until it is NotReady and tainted.
    pub node_grace: Duration,
    /// From the taint until the node's pods are told to stop.
    pub toleration: Duration,
    /// From a machine's power-on until its kubelet runs.
    pub boot: Duration,
    /// From a Node's deletion until its pods are removed.
    pub pod_collection: Duration,
}

impl Default for Timers {
    fn default() -> Self {
        let millis = Duration::from_millis;
        Self {
            latency: millis(2),
            container_start: millis(100),
            start_up: millis(300),
            termination: millis(200),
            routing: millis(50),
            heartbeat: millis(1000),
            node_grace: millis(2000),
            toleration: millis(1000),
            boot: millis(300),
            pod_collection: millis(1000),
        }
    }
}

/// What the controllers know beyond the stored objects.
pub struct Controllers {
    pub timers: Timers,
    /// By the node's name.
    machines: BTreeMap<String, nodes::Machine>,
    /// By the pod's UID.
    processes: BTreeMap<String, pods::Process>,
    /// When each Job that is run here is to be deleted, by its UID.
    jobs: BTreeMap<String, Instant>,
    /// By Service.
    routes: BTreeMap<Key, Vec<services::Route>>,
    /// When the next timer runs out, heartbeats apart.
    alarm: Option<Instant>,
}

impl Controllers {
    /// Brings the cluster to its steady state at once.
    pub fn start(timers: Timers, store: &mut Store) -> Self {
        let zero = Duration::ZERO;
        let mut controllers = Self {
            timers: Timers { container_start: zero, start_up: zero, routing: zero, ..timers },
            machines: BTreeMap::new(),
            processes: BTreeMap::new(),
            jobs: BTreeMap::new(),
            routes: BTreeMap::new(),
            alarm: None,
        };
        controllers.run(store, true);
        controllers.timers = timers;
        controllers
    }

    /// Does everything that is due, and returns when to run again if nothing changes before.
    pub fn run(&mut self, store: &mut Store, has_changed: bool) -> Instant {
        if has_changed || self.alarm.is_some_and(|alarm| alarm <= Instant::now()) {
            self.reconcile(store);
        }
        let next_heartbeat = self.send_heartbeats(store);
        self.alarm.map_or(next_heartbeat, |alarm| alarm.min(next_heartbeat))
    }

    fn reconcile(&mut self, store: &mut Store) {
        loop {
            let version = store.version();
            self.alarm = None;
            self.reconcile_nodes(store);
            deployments::reconcile(store, self.timers.toleration);
            self.reconcile_jobs(store);
            scheduler::reconcile(store);
            self.reconcile_pods(store);
            if store.version() == version {
                break;
            }
        }
        self.reconcile_services(store);
        budgets::reconcile(store);
    }

    /// Whether a moment has come. If not, the controllers run again when it does.
    fn has_come(&mut self, moment: Instant) -> bool {
        let has_come = moment <= Instant::now();
        if !has_come {
            self.alarm = Some(self.alarm.map_or(moment, |alarm| alarm.min(moment)));
        }
        has_come
    }
}

/// Whether a pod's or a Node's `Ready` condition is true.
pub fn is_ready(object: &Value) -> bool {
    items(&object["status"]["conditions"]).iter().any(|it| it["type"] == "Ready" && it["status"] == "True")
}

pub fn is_terminating(pod: &Value) -> bool {
    !pod["metadata"]["deletionTimestamp"].is_null()
}

/// Tells a pod to stop. One that has no node goes at once.
pub fn terminate(store: &mut Store, key: &Key) {
    let now = store.timestamp();
    match store.get(key) {
        Some(pod) if pod.value["spec"]["nodeName"].is_null() => store.remove(key),
        Some(pod) if !is_terminating(&pod.value) => {
            store.edit(key, |pod| pod["metadata"]["deletionTimestamp"] = json!(now));
        }
        _ => {}
    }
}
