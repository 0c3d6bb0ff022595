//! Keeps a runner off the nodes that it disrupts.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::faults::{self, Fault};
use crate::k8s::objects::{Labels, NOT_READY_TAINT, Node, Operator, Requirement, UNREACHABLE_TAINT, ZONE_LABEL};
use crate::playbook::{Criteria, Playbook, Selection};

/// A runner's node may be the one that fails. Its successor should not wait the usual five minutes.
const LOST_NODE_S: u32 = 30;

#[derive(Default)]
pub struct Placement {
    nodes: BTreeSet<String>,
    zones: BTreeSet<String>,
    /// Nodes that meet these may be chosen, so the runner would rather be elsewhere.
    labels: Vec<Requirement>,
    /// Pods, by namespace and labels, on whose nodes it would rather not be.
    pods: Vec<(String, Labels)>,
    on_control_plane: bool,
}

impl Placement {
    /// As far as the playbook alone tells.
    pub fn of(playbook: &Playbook) -> Self {
        let mut placement = Self::default();
        for selection in faults::all(playbook).filter_map(Fault::disrupted_nodes) {
            match selection {
                Selection::Named(names) => placement.nodes.extend(names.iter().cloned()),
                Selection::Matching(Criteria {
                    zone: Some(zone), labels: None, hosting: None, count: None, ..
                }) => {
                    placement.zones.insert(zone.clone());
                }
                Selection::Matching(Criteria { zone, labels, .. }) => {
                    placement.labels.extend(zone.iter().map(|zone| Requirement::equals(ZONE_LABEL, zone)));
                    placement.labels.extend(labels.clone().unwrap_or_default().0);
                }
            }
        }
        placement
    }

    /// With no labels, any pod of the namespace.
    pub fn away_from_pods(&mut self, namespace: &str, labels: Labels) {
        self.pods.push((namespace.to_owned(), labels));
    }

    /// Rules out the nodes of a plan. The control plane is the last resort.
    pub fn off(&mut self, disrupted: &[String], nodes: &[Node]) -> Result<(), String> {
        self.nodes.extend(disrupted.iter().cloned());
        let spared = |node: &&Node| {
            let ruled_out = self.nodes.contains(node.name()) || node.zone().is_some_and(|it| self.zones.contains(it));
            !ruled_out && node.is_ready() && !node.spec.unschedulable
        };
        let spared: Vec<_> = nodes.iter().filter(spared).collect();
        self.on_control_plane = spared.iter().all(|node| node.is_control_plane());
        if spared.is_empty() {
            return Err("the drill disrupts every node that could run its Job; take fewer nodes, or give the targets \
                a `url` and run it from outside"
                .into());
        }
        Ok(())
    }

    pub fn affinity(&self) -> Value {
        let mut affinity = json!({});
        let mut term = json!({});
        if !self.nodes.is_empty() {
            // A field's requirement takes one value only.
            let not = |node| json!({"key": "metadata.name", "operator": "NotIn", "values": [node]});
            term["matchFields"] = self.nodes.iter().map(not).collect();
        }
        if !self.zones.is_empty() {
            term["matchExpressions"] = json!([{"key": ZONE_LABEL, "operator": "NotIn", "values": self.zones}]);
        }
        if term != json!({}) {
            affinity["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"] =
                json!([term]);
        }
        let rather = "preferredDuringSchedulingIgnoredDuringExecution";
        if !self.labels.is_empty() {
            let term = |wanted| json!({"weight": 100, "preference": {"matchExpressions": [opposite(wanted)]}});
            affinity["nodeAffinity"][rather] = self.labels.iter().map(term).collect();
        }
        if !self.pods.is_empty() {
            let term = |(namespace, labels): &(String, Labels)| {
                json!({"weight": 100, "podAffinityTerm": {
                    "namespaces": [namespace],
                    "labelSelector": {"matchLabels": labels},
                    "topologyKey": crate::k8s::objects::HOSTNAME_LABEL,
                }})
            };
            affinity["podAntiAffinity"][rather] = self.pods.iter().map(term).collect();
        }
        affinity
    }

    pub fn tolerations(&self) -> Value {
        let lost = [UNREACHABLE_TAINT, NOT_READY_TAINT].map(
            |key| json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": LOST_NODE_S}),
        );
        let control_plane =
            json!({"key": "node-role.kubernetes.io/control-plane", "operator": "Exists", "effect": "NoSchedule"});
        lost.into_iter().chain(self.on_control_plane.then_some(control_plane)).collect()
    }
}

fn opposite(Requirement { key, operator, values }: &Requirement) -> Value {
    let bound =
        |by: i64| values.iter().filter_map(move |it| Some(it.parse::<i64>().ok()?.saturating_add(by).to_string()));
    let (operator, values) = match operator {
        Operator::In => ("NotIn", values.clone()),
        Operator::NotIn => ("In", values.clone()),
        Operator::Exists => ("DoesNotExist", Vec::new()),
        Operator::DoesNotExist => ("Exists", Vec::new()),
        Operator::Gt => ("Lt", bound(1).collect()),
        Operator::Lt => ("Gt", bound(-1).collect()),
    };
    json!({"key": key, "operator": operator, "values": values})
}
