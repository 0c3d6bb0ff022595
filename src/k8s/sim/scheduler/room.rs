//! What is free on each node.

use crate::k8s::sim::demands::{Demands, ONE};
use crate::k8s::sim::index::{Index, NodeId, PodId};

/// The resources that each node has left. It has one of each host port.
pub struct Room<'a> {
    demands: &'a Demands,
    /// By resource, then node, so that a search for room reads memory in order.
    free: Vec<Vec<i64>>,
    index: &'a Index<'a>,
}

impl<'a> Room<'a> {
    pub fn new(index: &'a Index<'a>) -> Self {
        let demands = index.demands();
        let capacity = |name: &String| {
            let nodes = index.snapshot.nodes.iter();
            nodes
                .map(|node| if name.starts_with("host port") { ONE } else { node.status.allocatable.get(name) })
                .collect()
        };
        let mut room = Self { free: demands.names.iter().map(capacity).collect(), demands, index };
        for (node, pods) in index.pods_on.iter().enumerate() {
            for pod in pods {
                room.take(node, *pod);
            }
        }
        room
    }

    pub fn names(&self) -> &[String] {
        &self.demands.names
    }

    /// The largest share of its present node that the pod takes of anything, in millionths.
    pub fn size(&self, pod: PodId) -> i64 {
        let Some(node) = self.index.node_of[pod] else { return 0 };
        let whole =
            |resource: usize| self.index.node(node).status.allocatable.get(&self.demands.names[resource]).max(1);
        let shares =
            self.demands.of(pod).iter().map(|(resource, amount)| 1e6 * *amount as f64 / whole(*resource) as f64);
        shares.map(|share| share as i64).max().unwrap_or(0)
    }

    /// The first resource of which the node has too little for the pod.
    pub fn lacks(&self, node: NodeId, pod: PodId) -> Option<usize> {
        let short = self.demands.of(pod).iter().find(|(resource, amount)| self.free[*resource][node] < *amount);
        short.map(|(resource, _)| *resource)
    }

    pub fn take(&mut self, node: NodeId, pod: PodId) {
        self.adjust(node, pod, i64::saturating_sub);
    }

    pub fn release(&mut self, node: NodeId, pod: PodId) {
        self.adjust(node, pod, i64::saturating_add);
    }

    fn adjust(&mut self, node: NodeId, pod: PodId, by: fn(i64, i64) -> i64) {
        for (resource, amount) in self.demands.of(pod) {
            let free = &mut self.free[*resource][node];
            *free = by(*free, *amount);
        }
    }
}
