//! What each pod asks of its node.

use std::collections::HashMap;

use super::index::PodId;
use crate::k8s::objects::Pod;

/// Amounts are in thousandths.
pub const ONE: i64 = 1000;
const FIRST_NAMES: [&str; 3] = ["pods", "cpu", "memory"];

/// A pod slot and a host port are resources like any other.
pub struct Demands {
    /// Of the resources.
    pub names: Vec<String>,
    by_pod: Vec<Vec<(usize, i64)>>,
}

impl Demands {
    pub fn new(pods: &[Pod]) -> Self {
        let mut names = FIRST_NAMES.map(String::from).to_vec();
        let mut positions: HashMap<_, _> = names.iter().cloned().zip(0..).collect();
        let mut position = |name: String| {
            *positions.entry(name).or_insert_with_key(|name| {
                names.push(name.clone());
                names.len() - 1
            })
        };
        let by_pod = (pods.iter())
            .map(|pod| demand(pod).into_iter().map(|(name, amount)| (position(name), amount)).collect())
            .collect();
        Self { names, by_pod }
    }

    /// Positions in `names`, and amounts.
    pub fn of(&self, pod: PodId) -> &[(usize, i64)] {
        &self.by_pod[pod]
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
