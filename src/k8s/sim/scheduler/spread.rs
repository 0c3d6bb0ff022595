//! Hard topology spread constraints.

use std::collections::HashMap;
use std::rc::Rc;

use super::eligibility::{Eligibility, tolerates_cordon};
use super::{Absence, Layout, Topology};
use crate::k8s::objects::{Pod, Requirement, Selector, SpreadConstraint};
use crate::k8s::sim::index::{Index, NodeId, PodId};

/// The pods' topology spread constraints.
#[derive(Default)]
pub struct Spreads<'a> {
    fields: HashMap<FieldKey<'a>, Rc<Field>>,
    /// By namespace and selector: the pods that a constraint counts.
    peers: HashMap<(&'a str, Selector), Vec<PodId>>,
}

#[derive(PartialEq, Eq, Hash)]
struct FieldKey<'a> {
    eligibility: usize,
    key: &'a str,
    /// A node counts only if it has the label of each of the pod's hard constraints.
    all_keys: Vec<&'a str>,
    honours_affinity: bool,
    honours_taints: bool,
}

/// The nodes over which a constraint spreads.
struct Field {
    /// By node; `None` if it does not count.
    domain_of: Vec<Option<usize>>,
    /// By domain: its number of nodes.
    sizes: Vec<usize>,
    domains: usize,
}

/// One constraint, as the cluster stands.
pub struct Skew {
    field: Rc<Field>,
    /// By domain.
    pods: Vec<u32>,
    /// A domain that already has more pods than this cannot take another.
    most: u32,
}

impl Skew {
    pub fn allows(&self, node: NodeId) -> bool {
        self.field.domain_of[node].is_some_and(|domain| self.pods[domain] <= self.most)
    }
}

impl<'a> Spreads<'a> {
    pub fn skews(&mut self, pod: &'a Pod, eligibility: &Eligibility, layout: &Layout, index: &Index<'_>) -> Vec<Skew> {
        let hard = || pod.spec.topology_spread_constraints.iter().filter(|constraint| constraint.is_hard());
        let skew = |constraint: &'a SpreadConstraint| {
            let key = FieldKey {
                eligibility: eligibility.id,
                key: &constraint.topology_key,
                all_keys: hard().map(|constraint| constraint.topology_key.as_str()).collect(),
                honours_affinity: constraint.node_affinity_policy != "Ignore",
                honours_taints: constraint.node_taints_policy == "Honor",
            };
            let shuns_lost = key.honours_taints && !tolerates_cordon(&pod.spec);
            let field = self.fields.entry(key).or_insert_with_key(|key| Rc::new(Field::new(key, eligibility, index)));
            let field = field.clone();
            let drops_lost = shuns_lost || layout.absence == Absence::Removed;
            let peers = self.peers(pod, constraint, index).iter().filter_map(|peer| layout.node_of[*peer]);
            let (pods, occupied) = field.census(peers.filter(|node| !(drops_lost && layout.is_lost[*node])));
            let domains = field.domains_without(if drops_lost { &layout.lost } else { &[] });
            let has_empty = occupied < domains || domains < constraint.min_domains.unwrap_or(1) as usize;
            let fewest = if has_empty { 0 } else { pods.iter().copied().filter(|pods| *pods > 0).min().unwrap_or(0) };
            let itself = u32::from(constraint.selects(&pod.metadata.labels));
            Skew { field, pods, most: fewest.saturating_add(constraint.max_skew.max(1)) - itself }
        };
        hard().map(skew).collect()
    }

    fn peers(&mut self, pod: &'a Pod, constraint: &SpreadConstraint, index: &Index<'_>) -> &[PodId] {
        let Some(mut selector) = constraint.label_selector.clone() else { return &[] };
        let own = |key: &String| Some(Requirement::equals(key, pod.metadata.label(key)?));
        selector.0.extend(constraint.match_label_keys.iter().filter_map(own));
        // The scheduler counts no pod for an empty selector, unlike everything else in Kubernetes.
        if selector.is_empty() {
            return &[];
        }
        self.peers.entry((&pod.metadata.namespace, selector)).or_insert_with_key(|(namespace, selector)| {
            index.select(namespace, selector).into_iter().filter(|peer| index.pod(*peer).is_active()).collect()
        })
    }
}

impl Field {
    fn new(key: &FieldKey<'_>, eligibility: &Eligibility, index: &Index<'_>) -> Self {
        let Topology { mut domain_of, domains } = Topology::new(key.key, index);
        let mut sizes = vec![0; domains];
        for (id, node) in index.snapshot.nodes.iter().enumerate() {
            let counts = key.all_keys.iter().all(|key| node.metadata.labels.contains_key(*key))
                && (!key.honours_affinity || eligibility.selected[id])
                && (!key.honours_taints || eligibility.tolerated[id]);
            match domain_of[id] {
                Some(domain) if counts => sizes[domain] += 1,
                _ => domain_of[id] = None,
            }
        }
        Self { domain_of, domains: sizes.iter().filter(|size| **size > 0).count(), sizes }
    }

    /// The number of pods in each domain, and the number of domains that have any.
    fn census(&self, nodes_of_pods: impl Iterator<Item = NodeId>) -> (Vec<u32>, usize) {
        let mut pods = vec![0; self.sizes.len()];
        let mut occupied = 0;
        for domain in nodes_of_pods.filter_map(|node| self.domain_of[node]) {
            occupied += usize::from(pods[domain] == 0);
            pods[domain] += 1;
        }
        (pods, occupied)
    }

    fn domains_without(&self, lost: &[NodeId]) -> usize {
        let mut losses = HashMap::new();
        for domain in lost.iter().filter_map(|node| self.domain_of[*node]) {
            *losses.entry(domain).or_insert(0) += 1;
        }
        self.domains - losses.iter().filter(|(domain, nodes)| self.sizes[**domain] == **nodes).count()
    }
}
