//! Where each workload's pods are, and what the loss of each node would do. The rules all read this.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::result::{NodeCost, Placement};
use crate::k8s::objects::{Meta, Node};
use crate::k8s::sim::index::{App, Index, NodeId, PodId};
use crate::k8s::sim::scheduler::{Absence, NoRoom, Scheduler};

pub struct Survey<'a> {
    pub index: &'a Index<'a>,
    /// The workloads in scope that want any replicas.
    pub footprints: Vec<Footprint<'a>>,
    /// By node.
    pub trials: Vec<Trial>,
    /// The pods in scope on whose scheduling something bears that is not modelled.
    pub blind_spots: BTreeMap<&'static str, Vec<PodId>>,
    namespace: Option<&'a str>,
}

pub struct Footprint<'a> {
    pub app: &'a App<'a>,
    pub ready: Vec<PodId>,
    /// Each node with its number of ready pods, the fullest first.
    pub nodes: Vec<(&'a str, usize)>,
    /// `None` if the zone of one of its nodes is not known.
    pub zones: Option<BTreeSet<&'a str>>,
    /// The number of nodes that its selectors and tolerations allow, if any node is known.
    pub open_nodes: Option<usize>,
}

/// The pods of one node that would fit nowhere else.
pub struct Trial {
    /// While the node is still there, cordoned.
    pub drained: Vec<(PodId, NoRoom)>,
    /// Once it is gone, which is what an autoscaler asks. Pods with no controller count too.
    pub removed: Vec<(PodId, NoRoom)>,
}

impl<'a> Survey<'a> {
    pub fn new(index: &'a Index<'a>, namespace: Option<&'a str>) -> Self {
        let mut survey =
            Self { index, footprints: Vec::new(), trials: Vec::new(), blind_spots: BTreeMap::new(), namespace };
        let mut scheduler = Scheduler::new(index);
        for app in &index.apps {
            if survey.covers(&app.workload.metadata) && app.workload.replicas() > 0 {
                survey.footprints.push(Footprint::new(app, index, &mut scheduler));
            }
        }
        for node in 0..index.snapshot.nodes.len() {
            survey.try_losing(node, &mut scheduler);
        }
        survey
    }

    pub fn covers(&self, object: &Meta) -> bool {
        self.namespace.is_none_or(|namespace| namespace == object.namespace)
    }

    /// The pods in scope that a drain of this node would strand.
    pub fn stranded(&self, node: NodeId) -> impl Iterator<Item = &(PodId, NoRoom)> {
        self.trials[node].drained.iter().filter(|(pod, _)| self.covers(&self.index.pod(*pod).metadata))
    }

    fn try_losing(&mut self, node: NodeId, scheduler: &mut Scheduler<'a>) {
        let index = self.index;
        let mut pods = index.pods_on[node].clone();
        pods.retain(|pod| index.pod(*pod).is_active() && !index.pod(*pod).belongs_to_node());
        scheduler.lose(&[node], Absence::Removed);
        let removed = scheduler.reschedule(&pods);
        pods.retain(|pod| index.pod(*pod).metadata.controller().is_some());
        scheduler.lose(&[node], Absence::Cordoned);
        let drained = scheduler.reschedule(&pods);
        pods.retain(|pod| self.covers(&index.pod(*pod).metadata));
        for pod in pods {
            let is_stranded = drained.iter().any(|(stranded, _)| *stranded == pod);
            for spot in scheduler.blind_spots(index.pod(pod), is_stranded) {
                self.blind_spots.entry(spot).or_default().push(pod);
            }
        }
        self.trials.push(Trial { drained, removed });
    }

    pub fn placements(&self) -> Vec<Placement> {
        let mut placements: Vec<_> = self.footprints.iter().map(Footprint::placement).collect();
        let share_left = |it: &Placement| it.left as f64 / it.ready.max(1) as f64;
        placements.sort_by(|a, b| share_left(a).total_cmp(&share_left(b)).then(b.replicas.cmp(&a.replicas)));
        placements
    }

    pub fn node_costs(&self) -> Vec<NodeCost> {
        let bare = |(id, node): (NodeId, &Node)| NodeCost {
            name: node.name().into(),
            zone: node.zone().map(Into::into),
            spot: node.is_spot(),
            pods: self.index.pods_on[id].len(),
            outages: Vec::new(),
            weakened: 0,
            cost: 0.0,
            stranded: self.stranded(id).count(),
        };
        let mut costs: Vec<_> = self.index.snapshot.nodes.iter().enumerate().map(bare).collect();
        for footprint in &self.footprints {
            for (node, pods) in &footprint.nodes {
                let Some(cost) = self.index.node_id(node).map(|id| &mut costs[id]) else { continue };
                cost.cost += *pods as f64 / footprint.ready.len() as f64;
                match footprint.nodes.len() {
                    1 => cost.outages.push(footprint.app.workload.object()),
                    _ => cost.weakened += 1,
                }
            }
        }
        costs.sort_by(|a, b| {
            (b.outages.len(), b.stranded).cmp(&(a.outages.len(), a.stranded)).then(b.cost.total_cmp(&a.cost))
        });
        costs
    }
}

impl<'a> Footprint<'a> {
    fn new(app: &'a App<'a>, index: &Index<'a>, scheduler: &mut Scheduler<'a>) -> Self {
        let is_ready = |pod: &PodId| index.pod(*pod).is_ready() && index.pod(*pod).node().is_some();
        let ready: Vec<_> = app.pods.iter().copied().filter(is_ready).collect();
        let mut by_node = BTreeMap::new();
        for pod in &ready {
            *by_node.entry(index.pod(*pod).spec.node_name.as_str()).or_insert(0) += 1;
        }
        let mut nodes: Vec<_> = by_node.into_iter().collect();
        nodes.sort_by_key(|(_, pods)| Reverse(*pods));
        Self {
            zones: nodes.iter().map(|(node, _)| index.node(index.node_id(node)?).zone()).collect(),
            open_nodes: ready.first().filter(|_| !index.snapshot.nodes.is_empty()).map(|pod| scheduler.open_to(*pod)),
            app,
            ready,
            nodes,
        }
    }

    /// The ready replicas that the loss of its fullest node leaves.
    pub fn left(&self) -> usize {
        self.ready.len() - self.nodes.first().map_or(0, |(_, pods)| *pods)
    }

    fn placement(&self) -> Placement {
        let workload = self.app.workload;
        Placement {
            kind: workload.kind.clone(),
            namespace: workload.metadata.namespace.clone(),
            name: workload.metadata.name.clone(),
            replicas: workload.replicas(),
            ready: self.ready.len(),
            nodes: self.nodes.len(),
            zones: self.zones.as_ref().map(BTreeSet::len),
            worst_node: self.nodes.first().map(|(node, _)| (*node).into()),
            left: self.left(),
        }
    }
}
