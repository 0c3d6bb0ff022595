//! What is free on each node, and what each pod asks for.

use std::collections::HashMap;

use crate::k8s::objects::Pod;
use crate::k8s::sim::index::{Index, NodeId, PodId};

/// Amounts are in thousandths.
const ONE: i64 = 1000;
const FIRST_NAMES: [&str; 3] = ["pods", "cpu", "memory"];

/// A pod slot and a host port are resources like any other; a node has one of each port.
pub struct Room<'a> {
    names: Vec<String>,
    /// By pod: positions in `names`, and amounts.
    demands: Vec<Vec<(usize, i64)>>,
    /// By resource, then node, so that a search for room reads memory in order.
    free: Vec<Vec<i64>>,
    index: &'a Index<'a>,
}

impl<'a> Room<'a> {
    pub fn new(index: &'a Index<'a>) -> Self {
        let mut names = FIRST_NAMES.map(String::from).to_vec();
        let mut positions: HashMap<_, _> = names.iter().cloned().zip(0..).collect();
        let mut position = |name: String| {
            *positions.entry(name).or_insert_with_key(|name| {
                names.push(name.clone());
                names.len() - 1
            })
        };
        let demands = (index.snapshot.pods.iter())
            .map(|pod| demand(pod).into_iter().map(|(name, amount)| (position(name), amount)).collect())
            .collect();
        let capacity = |name: &String| {
            let nodes = index.snapshot.nodes.iter();
            nodes
                .map(|node| if name.starts_with("host port") { ONE } else { node.status.allocatable.get(name) })
                .collect()
        };
        let mut room = Self { free: names.iter().map(capacity).collect(), names, demands, index };
        for (node, pods) in index.pods_on.iter().enumerate() {
            for pod in pods {
                room.take(node, *pod);
            }
        }
        room
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The largest share of its present node that the pod takes of anything, in millionths.
    pub fn size(&self, pod: PodId) -> i64 {
        let Some(node) = self.index.node_of[pod] else { return 0 };
        let whole = |resource: usize| self.index.node(node).status.allocatable.get(&self.names[resource]).max(1);
        let shares = self.demands[pod].iter().map(|(resource, amount)| 1e6 * *amount as f64 / whole(*resource) as f64);
        shares.map(|share| share as i64).max().unwrap_or(0)
    }

    /// The first resource of which the node has too little for the pod.
    pub fn lacks(&self, node: NodeId, pod: PodId) -> Option<usize> {
        let short = self.demands[pod].iter().find(|(resource, amount)| self.free[*resource][node] < *amount);
        short.map(|(resource, _)| *resource)
    }

    pub fn take(&mut self, node: NodeId, pod: PodId) {
        self.adjust(node, pod, i64::saturating_sub);
    }

    pub fn release(&mut self, node: NodeId, pod: PodId) {
        self.adjust(node, pod, i64::saturating_add);
    }

    fn adjust(&mut self, node: NodeId, pod: PodId, by: fn(i64, i64) -> i64) {
        for (resource, amount) in &self.demands[pod] {
            let free = &mut self.free[*resource][node];
            *free = by(*free, *amount);
        }
    }
}

fn demand(pod: &Pod) -> Vec<(String, i64)> {
    let mut demand = vec![("pods".to_owned(), ONE)];
    let requests = pod.spec.requests();
    demand.extend(requests.iter().filter(|(_, amount)| *amount > 0).map(|(name, amount)| (name.to_owned(), amount)));
    for port in pod.spec.lasting_containers().flat_map(|container| &container.ports).filter(|port| port.host_port > 0) {
        let protocol = if port.protocol.is_empty() { "TCP" } else { &port.protocol };
        demand.push((format!("host port {}/{protocol}", port.host_port), ONE));
    }
    demand
}
