//! Machines, their kubelets' heartbeats, and the node controller.

use chrono::SecondsFormat;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Controllers, is_ready};
use crate::store::{Key, Object, Store, items};

pub const CORDON_TAINT: &str = "node.kubernetes.io/unschedulable";
pub const UNREACHABLE_TAINT: &str = "node.kubernetes.io/unreachable";

/// The computer behind a Node. It outlives the Node's deletion.
pub struct Machine {
    pub power: Power,
    /// The Node as it first was, to register again after a boot.
    manifest: Value,
    last_heartbeat: Option<Instant>,
    /// When its pods are to be told to stop, while the Node is NotReady.
    pub evicts_at: Option<Instant>,
    /// When its pods are to be removed, while there is no Node.
    pub collects_at: Option<Instant>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Power {
    On,
    Off,
    Booting { until: Instant },
}

impl Controllers {
    pub fn set_power(&mut self, node: &str, on: bool) {
        let machine = self.machines.get_mut(node).unwrap_or_else(|| panic!("there is no machine {node}"));
        if !on {
            machine.power = Power::Off;
        } else if machine.power == Power::Off {
            machine.power = Power::Booting { until: Instant::now() + self.timers.boot };
        }
    }

    pub fn has_power(&self, node: &str) -> bool {
        self.machines[node].power != Power::Off
    }

    /// Renews the Lease of each running kubelet that is due, and returns when the next one is.
    pub(super) fn send_heartbeats(&mut self, store: &mut Store) -> Instant {
        let (now, interval) = (Instant::now(), self.timers.heartbeat);
        let mut next = now + interval;
        for (name, machine) in &mut self.machines {
            if machine.power != Power::On || machine.collects_at.is_some() {
                continue;
            }
            match machine.last_heartbeat {
                Some(last) if now < last + interval => next = next.min(last + interval),
                _ => {
                    machine.last_heartbeat = Some(now);
                    let renewed = store.now().to_rfc3339_opts(SecondsFormat::Micros, true);
                    let spec = json!({"renewTime": renewed, "leaseDurationSeconds": 4 * interval.as_secs()});
                    store.put(&Key::new("leases", "kube-node-lease", name), json!({"spec": spec}));
                }
            }
        }
        next
    }

    pub(super) fn reconcile_nodes(&mut self, store: &mut Store) {
        for node in store.all("nodes") {
            self.machines.entry(node.key.name.clone()).or_insert_with(|| Machine {
                power: Power::On,
                manifest: node.value.clone(),
                last_heartbeat: None,
                evicts_at: None,
                collects_at: None,
            });
        }
        let mut machines = std::mem::take(&mut self.machines);
        for (name, machine) in &mut machines {
            let key = Key::new("nodes", "", name);
            if let Power::Booting { until } = machine.power
                && self.has_come(until)
            {
                machine.power = Power::On;
                if store.get(&key).is_none() {
                    store.put(&key, machine.manifest.clone());
                }
            }
            match store.get(&key) {
                Some(node) => self.reconcile_node(store, &node, machine),
                None => {
                    machine.collects_at.get_or_insert(Instant::now() + self.timers.pod_collection);
                    store.remove(&Key::new("leases", "kube-node-lease", name));
                }
            }
        }
        self.machines = machines;
    }

    fn reconcile_node(&mut self, store: &mut Store, node: &Object, machine: &mut Machine) {
        let grace = self.timers.node_grace;
        let is_missed = machine.power != Power::On && machine.last_heartbeat.is_none_or(|at| self.has_come(at + grace));
        machine.collects_at = None;
        machine.evicts_at = is_missed.then(|| machine.evicts_at.unwrap_or(Instant::now() + self.timers.toleration));

        let old_taints = items(&node.value["spec"]["taints"]);
        let mut taints = old_taints.to_vec();
        taints.retain(|taint| taint["key"] != CORDON_TAINT && taint["key"] != UNREACHABLE_TAINT);
        if node.value["spec"]["unschedulable"] == true {
            taints.push(json!({"key": CORDON_TAINT, "effect": "NoSchedule"}));
        }
        if is_missed {
            taints.push(json!({"key": UNREACHABLE_TAINT, "effect": "NoExecute"}));
        }
        if taints != old_taints || is_ready(&node.value) == is_missed {
            let status = if is_missed { "Unknown" } else { "True" };
            let taints = (!taints.is_empty()).then_some(taints);
            let patch =
                json!({"spec": {"taints": taints}, "status": {"conditions": [{"type": "Ready", "status": status}]}});
            store.edit(&node.key, |node| crate::patch::merge(node, &patch));
        }
    }
}
