//! The nodes that a pod's selectors and tolerations leave open to it.

use std::collections::HashMap;
use std::rc::Rc;

use super::SchedulingObstacle;
use crate::k8s::objects::{CORDON_TAINT, Labels, Node, NodeSelector, Pod, PodSpec, Taint, Toleration};
use crate::k8s::sim::index::{Index, NodeId};

/// Most pods ask for the same few things, so each different demand is worked out once.
#[derive(Default)]
pub struct Eligibilities<'a>(HashMap<Demand<'a>, Rc<Eligibility>>);

type Demand<'a> = (&'a Labels, Option<&'a NodeSelector>, &'a [Toleration]);

/// The nodes that a pod could run on, going by labels and taints alone.
pub struct Eligibility {
    /// The same for pods that ask for the same.
    pub id: usize,
    pub open: Vec<NodeId>,
    /// By node.
    pub selected: Vec<bool>,
    pub tolerated: Vec<bool>,
    closed: Vec<Option<SchedulingObstacle>>,
    totals: [usize; SchedulingObstacle::ALL.len()],
}

impl<'a> Eligibilities<'a> {
    pub fn of(&mut self, pod: &'a Pod, index: &Index<'_>) -> Rc<Eligibility> {
        let (spec, id) = (&pod.spec, self.0.len());
        let demand = (&*spec.node_selector, node_affinity(spec), spec.tolerations.as_slice());
        self.0.entry(demand).or_insert_with(|| Rc::new(Eligibility::new(id, spec, &index.snapshot.nodes))).clone()
    }
}

impl Eligibility {
    fn new(id: usize, spec: &PodSpec, nodes: &[Node]) -> Self {
        let selected: Vec<_> = nodes.iter().map(|node| selects(spec, node)).collect();
        let tolerated: Vec<_> = nodes.iter().map(|node| tolerates(spec, node)).collect();
        let obstacle = |(id, node): (NodeId, &Node)| {
            if !node.is_ready() || node.spec.unschedulable {
                Some(SchedulingObstacle::Unavailable)
            } else if !tolerated[id] {
                Some(SchedulingObstacle::Taint)
            } else {
                (!selected[id]).then_some(SchedulingObstacle::Selector)
            }
        };
        let closed: Vec<_> = nodes.iter().enumerate().map(obstacle).collect();
        let totals = SchedulingObstacle::ALL.map(|obstacle| closed.iter().filter(|by| **by == Some(obstacle)).count());
        let open = (0..nodes.len()).filter(|node| closed[*node].is_none()).collect();
        Self { id, open, selected, tolerated, closed, totals }
    }

    /// How many nodes that obstacle closes, other than the lost ones.
    pub fn closed_by(&self, obstacle: SchedulingObstacle, lost: &[NodeId]) -> usize {
        self.totals[obstacle as usize] - lost.iter().filter(|node| self.closed[**node] == Some(obstacle)).count()
    }
}

fn node_affinity(spec: &PodSpec) -> Option<&NodeSelector> {
    spec.affinity.as_ref()?.node_affinity.required.as_ref()
}

fn selects(spec: &PodSpec, node: &Node) -> bool {
    spec.node_selector.iter().all(|(key, value)| node.metadata.labels.get(key) == Some(value))
        && node_affinity(spec).is_none_or(|required| required.matches(node))
}

fn tolerates(spec: &PodSpec, node: &Node) -> bool {
    (!node.spec.unschedulable || tolerates_cordon(spec))
        && node.spec.taints.iter().all(|taint| taint.effect == "PreferNoSchedule" || spec.tolerates(taint))
}

pub fn tolerates_cordon(spec: &PodSpec) -> bool {
    spec.tolerates(&Taint { key: CORDON_TAINT.into(), effect: "NoSchedule".into(), ..Taint::default() })
}
