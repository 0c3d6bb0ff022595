//! Chooses the drains that test each of some Services at its worst: by taking a node with most of its ready pods.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::WatchedService;
use super::eviction::{Treatment, filter, filter_isolated};
use super::forecast::Loss;
use super::index::{Index, NodeId, PodId};
use crate::k8s::objects::Pod;
use crate::model::{Bar, Uncovered};

/// The Services that are yet to be tested, from one drain to the next.
pub struct Cover<'o> {
    loss: Loss<'o>,
    own_node: Option<String>,
    /// By their place among those given.
    open: BTreeMap<usize, Untested>,
    drained: BTreeSet<String>,
}

struct Untested {
    service: WatchedService,
    /// The UIDs of its pods before the run moved any, and the most of them that were on one node.
    own_pods: BTreeSet<String>,
    most: usize,
}

/// The drains that would do as the pods stand. Services go by their place among those given.
#[derive(Debug, Default)]
pub struct Choice {
    /// In order of name, each with the Services that it tests at their worst.
    pub drains: BTreeMap<String, Vec<usize>>,
    pub uncovered: Vec<(usize, Uncovered)>,
}

impl<'o> Cover<'o> {
    /// `own_node` is one that may not be drained because gameday runs on it.
    pub fn new(services: Vec<WatchedService>, loss: Loss<'o>, own_node: Option<String>) -> Self {
        let untested = |service| Untested { service, own_pods: BTreeSet::new(), most: 0 };
        let open = services.into_iter().map(untested).enumerate().collect();
        Self { loss, own_node, open, drained: BTreeSet::new() }
    }

    /// Chooses among the nodes of `pool`. `moved` are the Services of which the run has taken pods so far.
    pub fn choose(&mut self, index: &Index<'_>, pool: &BTreeSet<NodeId>, moved: &BTreeSet<usize>) -> Choice {
        let mut choice = Choice::default();
        let mut tests: BTreeMap<NodeId, BTreeSet<usize>> = BTreeMap::new();
        let mut open = std::mem::take(&mut self.open);
        for (&place, untested) in &mut open {
            match self.worst_nodes(index, pool, untested, moved.contains(&place)) {
                Ok(nodes) => nodes.into_iter().for_each(|node| _ = tests.entry(node).or_default().insert(place)),
                Err(why) => choice.uncovered.push((place, why)),
            }
        }
        self.open = open;
        let by_name = tests.into_iter().map(|(node, services)| (index.node(node).name(), services)).collect();
        for (node, services) in fewest(by_name) {
            choice.drains.insert(node.to_owned(), services.into_iter().collect());
        }
        choice
    }

    /// Notes that a node has had its turn, and with it these Services, however that went.
    pub fn note_drain(&mut self, node: &str, tested: &[usize]) {
        self.drained.insert(node.to_owned());
        self.open.retain(|place, _| !tested.contains(place));
    }

    /// The nodes of which any one would do for a Service.
    fn worst_nodes(
        &self,
        index: &Index<'_>,
        pool: &BTreeSet<NodeId>,
        untested: &mut Untested,
        was_moved: bool,
    ) -> Result<Vec<NodeId>, Uncovered> {
        let (_, mut pods) = index.ready_behind(&untested.service);
        pods.retain(|pod| index.node_of[*pod].is_some_and(|node| pool.contains(&node)));
        let is_elsewhere = pods.is_empty();
        pods.retain(|pod| !matches!(self.treatment(index, index.pod(*pod)), Treatment::Leave(_)));
        let uid = |pod: &PodId| &index.pod(*pod).metadata.uid;
        if !was_moved {
            untested.own_pods = pods.iter().map(uid).cloned().collect();
        }
        let mut hosted: BTreeMap<NodeId, usize> = BTreeMap::new();
        for node in pods.iter().filter(|pod| untested.own_pods.contains(uid(pod))).filter_map(|pod| index.node_of[*pod])
        {
            *hosted.entry(node).or_default() += 1;
        }
        if !was_moved {
            untested.most = hosted.values().copied().max().unwrap_or_default();
        }
        hosted.retain(|node, count| *count >= untested.most && !self.drained.contains(index.node(*node).name()));
        let mut why = match (untested.most, is_elsewhere) {
            (0, true) => Uncovered::NoPodOnNodes,
            (0, false) => Uncovered::PodsStay,
            _ => Uncovered::Moved,
        };
        let mut nodes = Vec::new();
        for node in hosted.into_keys() {
            match self.bar(index, node) {
                Some(bar) => why = Uncovered::Barred { node: index.node(node).name().to_owned(), bar },
                None => nodes.push(node),
            }
        }
        if nodes.is_empty() { Err(why) } else { Ok(nodes) }
    }

    fn bar(&self, index: &Index<'_>, id: NodeId) -> Option<Bar> {
        let node = index.node(id);
        if self.own_node.as_deref() == Some(node.name()) {
            return Some(Bar::OwnNode);
        }
        if node.spec.unschedulable || !node.is_ready() {
            return Some(Bar::Unavailable);
        }
        let mut pods = index.pods_on[id].iter().map(|pod| index.pod(*pod));
        let refused = pods.find(|pod| matches!(self.treatment(index, pod), Treatment::Refuse(_)))?;
        let pod = refused.key();
        let keeps_data = matches!(self.loss, Loss::Drain(it) | Loss::Isolate(_, it) if !it.delete_emptydir_data);
        let is_for_data = refused.has_empty_dir() && keeps_data;
        Some(if is_for_data { Bar::EmptyDir { pod } } else { Bar::NoController { pod } })
    }

    fn treatment(&self, index: &Index<'_>, pod: &Pod) -> Treatment {
        let exists = |name| index.has_workload("DaemonSet", &pod.metadata.namespace, name);
        match self.loss {
            Loss::Drain(options) | Loss::Evict(_, options) => filter(pod, options, pod.daemon_set().is_none_or(exists)),
            Loss::Isolate(hold, options) => filter_isolated(pod, hold, options),
            Loss::Delete | Loss::Kill => Treatment::Evict,
        }
    }
}

/// Few of these nodes that together have every Service. The exact least is NP-hard to find, so it takes the nodes that
/// some Service cannot do without, then those that add most, and drops any that has become needless.
fn fewest(nodes: BTreeMap<&str, BTreeSet<usize>>) -> BTreeMap<&str, BTreeSet<usize>> {
    let counted = |nodes: &BTreeMap<&str, BTreeSet<usize>>| {
        let mut counts: BTreeMap<usize, usize> = BTreeMap::new();
        nodes.values().flatten().for_each(|service| *counts.entry(*service).or_default() += 1);
        counts
    };
    let mut open = counted(&nodes);
    let (mut chosen, mut rest): (BTreeMap<_, _>, BTreeMap<_, _>) =
        nodes.into_iter().partition(|(_, services)| services.iter().any(|service| open[service] == 1));
    chosen.values().flatten().for_each(|service| _ = open.remove(service));
    while !open.is_empty() {
        let gain = |services: &BTreeSet<usize>| services.iter().filter(|service| open.contains_key(service)).count();
        let best = rest.iter().min_by_key(|(_, services)| Reverse(gain(services))).map(|(node, _)| *node);
        let Some((node, services)) = best.and_then(|node| rest.remove_entry(node)) else { break };
        open.retain(|service, _| !services.contains(service));
        chosen.insert(node, services);
    }
    let mut counts = counted(&chosen);
    chosen.retain(|_, services| {
        let is_needed = services.iter().any(|service| counts[service] == 1);
        if !is_needed {
            services.iter().for_each(|service| _ = counts.entry(*service).and_modify(|count| *count -= 1));
        }
        is_needed
    });
    chosen
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(nodes: &[(&'static str, &[usize])]) -> Vec<&'static str> {
        fewest(nodes.iter().map(|(node, services)| (*node, services.iter().copied().collect())).collect())
            .into_keys()
            .collect()
    }

    #[test]
    fn the_fullest_node_is_left_out_where_the_others_make_it_needless() {
        assert_eq!(chosen(&[("a", &[1, 2, 3, 4]), ("b", &[0, 1, 2]), ("c", &[3, 4, 5])]), ["b", "c"]);
        let no_forced = [("a", &[1, 2, 3, 4][..]), ("b", &[0, 1, 2]), ("c", &[3, 4, 5]), ("d", &[0]), ("e", &[5])];
        assert_eq!(chosen(&no_forced), ["b", "c"]);
        assert_eq!(chosen(&[("a", &[0]), ("b", &[0, 1]), ("c", &[1])]), ["b"]);
    }
}
