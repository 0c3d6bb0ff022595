//! A model of the scheduler's hard rules, to tell whether a displaced pod has anywhere to go.
//!
//! Preferences play no part: a pod takes the first node that can have it, the largest pods first.

mod affinity;
mod eligibility;
mod room;
mod spread;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::fmt;

use self::affinity::Affinities;
use self::eligibility::Eligibilities;
pub use self::eligibility::tolerates_cordon;
use self::room::Room;
use self::spread::Spreads;
use super::index::{Index, NodeId, PodId};
use crate::k8s::objects::{NodeSelector, Pod, Resource};
use crate::text::count;

/// What has become of the nodes that the pods must leave.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Absence {
    /// Still a domain for spreading, unless a constraint honours taints.
    Cordoned,
    /// As `Cordoned`, and its pods stay Terminating, so anti-affinity still counts them.
    Dead,
    Removed,
}

/// A model of the scheduler's filters, which tries where displaced pods would go.
pub struct Scheduler<'a> {
    index: &'a Index<'a>,
    room: Room<'a>,
    eligibilities: Eligibilities<'a>,
    spreads: Spreads<'a>,
    affinities: Affinities<'a>,
    /// By namespace and claim: the nodes that can reach its volume.
    volumes: HashMap<(&'a str, &'a str), &'a NodeSelector>,
    lowest_priority: i32,
    layout: Layout,
    moved: Vec<PodId>,
}

/// The cluster as the trial under way has left it.
struct Layout {
    /// By pod.
    node_of: Vec<Option<NodeId>>,
    lost: Vec<NodeId>,
    /// By node.
    is_lost: Vec<bool>,
    absence: Absence,
}

impl<'a> Scheduler<'a> {
    pub fn new(index: &'a Index<'a>) -> Self {
        let snapshot = index.snapshot;
        let reach: HashMap<_, _> = (snapshot.volumes.iter())
            .filter_map(|volume| Some((&volume.metadata.name, volume.spec.node_affinity.required.as_ref()?)))
            .collect();
        let volumes = snapshot.claims.iter().filter_map(|claim| {
            Some(((&*claim.metadata.namespace, &*claim.metadata.name), *reach.get(&claim.spec.volume_name)?))
        });
        Self {
            index,
            room: Room::new(index),
            eligibilities: Eligibilities::default(),
            spreads: Spreads::default(),
            affinities: Affinities::new(index),
            volumes: volumes.collect(),
            lowest_priority: snapshot.pods.iter().map(|pod| pod.spec.priority).min().unwrap_or(0),
            layout: Layout {
                node_of: index.node_of.clone(),
                lost: Vec::new(),
                is_lost: vec![false; snapshot.nodes.len()],
                absence: Absence::Cordoned,
            },
            moved: Vec::new(),
        }
    }

    /// Starts a trial from the snapshot as it was, less these nodes.
    pub fn lose(&mut self, nodes: &[NodeId], absence: Absence) {
        for pod in std::mem::take(&mut self.moved) {
            self.put(pod, self.index.node_of[pod]);
        }
        for node in std::mem::replace(&mut self.layout.lost, nodes.to_vec()) {
            self.layout.is_lost[node] = false;
        }
        for node in nodes {
            self.layout.is_lost[*node] = true;
        }
        self.layout.absence = absence;
    }

    /// Takes these pods off their nodes and finds each a new one. Returns those that found none.
    pub fn reschedule(&mut self, pods: &[PodId]) -> Vec<(PodId, NoRoom)> {
        self.moved.extend(pods);
        for pod in pods {
            self.put(*pod, None);
        }
        let mut waiting = pods.to_vec();
        waiting.sort_by_key(|pod| Reverse((self.index.pod(*pod).spec.priority, self.room.size(*pod))));
        loop {
            let stranded: Vec<_> = waiting.iter().filter_map(|pod| Some((*pod, self.place(*pod).err()?))).collect();
            // One pod's arrival can satisfy another's affinity or spreading.
            let may_change =
                |(_, why): &(_, NoRoom)| why.has(SchedulingObstacle::Affinity) || why.has(SchedulingObstacle::Spread);
            if stranded.len() == waiting.len() || !stranded.iter().any(may_change) {
                return stranded;
            }
            waiting = stranded.into_iter().map(|(pod, _)| pod).collect();
        }
    }

    fn place(&mut self, id: PodId) -> Result<(), NoRoom> {
        let pod = self.index.pod(id);
        let eligibility = self.eligibilities.of(pod, self.index);
        let skews = self.spreads.skews(pod, &eligibility, &self.layout, self.index);
        let company = self.affinities.company(id, &self.layout, self.index);
        let volumes: Vec<_> = claims(pod).filter_map(|claim| self.volumes.get(&claim)).collect();
        let mut short_of = vec![0; self.room.names().len()];
        let mut obstacles = [0; SchedulingObstacle::ALL.len()];
        for &node in eligibility.open.iter().filter(|node| !self.layout.is_lost[**node]) {
            if let Some(resource) = self.room.lacks(node, id) {
                short_of[resource] += 1;
            } else if !skews.iter().all(|skew| skew.allows(node)) {
                obstacles[SchedulingObstacle::Spread as usize] += 1;
            } else if let Some(obstacle) = company.objection(node) {
                obstacles[obstacle as usize] += 1;
            } else if !volumes.iter().all(|reach| reach.matches(self.index.node(node))) {
                obstacles[SchedulingObstacle::Volume as usize] += 1;
            } else {
                self.put(id, Some(node));
                return Ok(());
            }
        }
        for obstacle in SchedulingObstacle::ALL {
            obstacles[obstacle as usize] += eligibility.closed_by(obstacle, &self.layout.lost);
        }
        let short_of = self.room.names().iter().cloned().zip(short_of).filter(|(_, nodes)| *nodes > 0).collect();
        Err(NoRoom { short_of, obstacles })
    }

    fn put(&mut self, pod: PodId, node: Option<NodeId>) {
        if let Some(from) = std::mem::replace(&mut self.layout.node_of[pod], node) {
            self.room.release(from, pod);
        }
        if let Some(to) = node {
            self.room.take(to, pod);
        }
    }

    /// The nodes that its selectors and tolerations leave open to a pod.
    pub fn open_to(&mut self, pod: PodId) -> usize {
        self.eligibilities.of(self.index.pod(pod), self.index).open.len()
    }

    /// What bears on this pod's scheduling and is not modelled.
    pub fn blind_spots(&self, pod: &Pod, is_stranded: bool) -> Vec<&'static str> {
        let snapshot = self.index.snapshot;
        let has_claims = claims(pod).next().is_some();
        let knows_volumes = snapshot.has(Resource::Claims) && snapshot.has(Resource::Volumes);
        let spots = [
            (!matches!(&*pod.spec.scheduler_name, "" | "default-scheduler"), "a custom scheduler"),
            (!pod.spec.resource_claims.is_empty(), "device claims"),
            (has_claims && !knows_volumes, "volume topology (the volumes were not read)"),
            (has_claims && !is_stranded, "volume attachment limits"),
            (affinity::selects_namespaces(pod), "affinity by namespace labels"),
            (is_stranded && pod.spec.priority > self.lowest_priority, "preemption of lower-priority pods"),
        ];
        spots.into_iter().filter_map(|(applies, spot)| applies.then_some(spot)).collect()
    }
}

fn claims(pod: &Pod) -> impl Iterator<Item = (&str, &str)> {
    let sources = pod.spec.volumes.iter().filter_map(|volume| volume.persistent_volume_claim.as_ref());
    sources.map(|source| (&*pod.metadata.namespace, &*source.claim_name))
}

/// What keeps a pod off a node.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SchedulingObstacle {
    Spread,
    AntiAffinity,
    Affinity,
    Volume,
    Selector,
    Taint,
    Unavailable,
}

impl SchedulingObstacle {
    const ALL: [Self; 7] = [
        Self::Spread,
        Self::AntiAffinity,
        Self::Affinity,
        Self::Volume,
        Self::Selector,
        Self::Taint,
        Self::Unavailable,
    ];

    fn words(self) -> &'static str {
        match self {
            Self::Spread => "its spread constraint",
            Self::AntiAffinity => "pod anti-affinity",
            Self::Affinity => "its pod affinity",
            Self::Volume => "its volume's topology",
            Self::Selector => "its node selector or affinity",
            Self::Taint => "a taint",
            Self::Unavailable => "being cordoned or not ready",
        }
    }
}

/// Why no node can take a pod: the number of nodes that each reason rules out.
#[derive(Debug, Clone, PartialEq)]
pub struct NoRoom {
    short_of: BTreeMap<String, usize>,
    obstacles: [usize; SchedulingObstacle::ALL.len()],
}

impl NoRoom {
    pub fn has(&self, obstacle: SchedulingObstacle) -> bool {
        self.obstacles[obstacle as usize] > 0
    }

    pub fn is_short_of_resources(&self) -> bool {
        !self.short_of.is_empty()
    }
}

impl fmt::Display for NoRoom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let short = self.short_of.iter().map(|(name, nodes)| match name.as_str() {
            "pods" => format!("{} out of pod slots", count(*nodes, "node")),
            _ => format!("{} short of {name}", count(*nodes, "node")),
        });
        let barred = (SchedulingObstacle::ALL.into_iter().filter(|obstacle| self.has(*obstacle)))
            .map(|it| format!("{} ruled out by {}", count(self.obstacles[it as usize], "node"), it.words()));
        let reasons: Vec<_> = short.chain(barred).collect();
        if reasons.is_empty() { f.write_str("there is no other node") } else { f.write_str(&reasons.join(", ")) }
    }
}

/// The nodes grouped by the value of one label.
struct Topology {
    /// By node; `None` if it lacks the label.
    domain_of: Vec<Option<usize>>,
    domains: usize,
}

impl Topology {
    fn new(key: &str, index: &Index<'_>) -> Self {
        let mut numbers = HashMap::new();
        let domain_of = (index.snapshot.nodes.iter())
            .map(|node| {
                let next = numbers.len();
                Some(*numbers.entry(node.metadata.label(key)?).or_insert(next))
            })
            .collect();
        Self { domain_of, domains: numbers.len() }
    }
}
