//! The life of a pod that has a node: its start, its end, and what the loss of its node does to it.

use serde_json::{Value, json};
use tokio::time::Instant;

use super::nodes::Power;
use super::{Controllers, is_terminating, terminate};
use crate::store::{Object, Store, text};

/// A pod's container, as it really is, whatever the API says of it.
pub struct Process {
    pub pod: String,
    pub node: String,
    runs_at: Instant,
    ready_at: Instant,
    exits_at: Option<Instant>,
    /// What the pod's status says.
    reported: Option<Stage>,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Creating,
    Unready,
    Ready,
    Exited,
}

impl Process {
    pub fn is_serving(&self) -> bool {
        let now = Instant::now();
        self.ready_at <= now && self.exits_at.is_none_or(|exit| now < exit)
    }
}

impl Controllers {
    pub(super) fn reconcile_pods(&mut self, store: &mut Store) {
        let mut known = std::mem::take(&mut self.processes);
        for pod in store.all("pods") {
            let node = text(&pod.value["spec"]["nodeName"]);
            if self.machines.contains_key(node) {
                let mut process = known.remove(pod.uid()).unwrap_or_else(|| self.start_process(&pod, node));
                self.reconcile_pod(store, &pod, &mut process);
                self.processes.insert(pod.uid().to_owned(), process);
            }
        }
    }

    fn start_process(&self, pod: &Object, node: &str) -> Process {
        let runs_at = Instant::now() + self.timers.container_start;
        Process {
            pod: pod.key.name.clone(),
            node: node.to_owned(),
            runs_at,
            ready_at: runs_at + self.timers.start_up,
            exits_at: None,
            reported: None,
        }
    }

    fn reconcile_pod(&mut self, store: &mut Store, pod: &Object, process: &mut Process) {
        let machine = &self.machines[&process.node];
        let (power, evicts_at, collects_at) = (machine.power, machine.evicts_at, machine.collects_at);
        if let Some(collection) = collects_at {
            if self.has_come(collection) {
                store.remove(&pod.key);
            }
        } else if let Some(eviction) = evicts_at {
            report(store, pod, process, Stage::Unready);
            if self.has_come(eviction) {
                terminate(store, &pod.key);
            }
        } else if power == Power::On {
            self.run_kubelet(store, pod, process);
        }
    }

    fn run_kubelet(&mut self, store: &mut Store, pod: &Object, process: &mut Process) {
        if is_terminating(&pod.value) {
            let exit = *process.exits_at.get_or_insert(Instant::now() + self.timers.termination);
            if self.has_come(exit) {
                report(store, pod, process, Stage::Exited);
                store.remove(&pod.key);
            }
        } else if !self.has_come(process.runs_at) {
            report(store, pod, process, Stage::Creating);
        } else if !self.has_come(process.ready_at) {
            report(store, pod, process, Stage::Unready);
        } else {
            report(store, pod, process, Stage::Ready);
        }
    }
}

fn report(store: &mut Store, pod: &Object, process: &mut Process, stage: Stage) {
    if process.reported.replace(stage) != Some(stage) {
        let now = store.timestamp();
        store.edit(&pod.key, |value| value["status"] = status(pod, stage, &now));
    }
}

fn status(pod: &Object, stage: Stage, now: &str) -> Value {
    let (phase, state) = match stage {
        Stage::Creating => ("Pending", json!({"waiting": {"reason": "ContainerCreating"}})),
        Stage::Unready | Stage::Ready => ("Running", json!({"running": {}})),
        Stage::Exited => ("Succeeded", json!({"terminated": {"exitCode": 0}})),
    };
    let is_ready = stage == Stage::Ready;
    let serial: u32 = pod.uid().trim_start_matches("uid-").parse().unwrap_or_default();
    json!({
        "phase": phase,
        "podIP": format!("10.0.{}.{}", serial / 256 % 256, serial % 256),
        "conditions": [{"type": "Ready", "status": if is_ready { "True" } else { "False" }, "lastTransitionTime": now}],
        "containerStatuses": [{"name": "app", "ready": is_ready, "state": state}],
    })
}
