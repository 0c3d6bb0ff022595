//! How a snapshot's objects relate, worked out once so that no rule has to search the whole cluster.

use std::collections::{BTreeMap, HashMap};
use std::sync::OnceLock;

use parking_lot::Mutex;

use super::WatchedService;
use super::catalog::Catalog;
use super::demands::Demands;
use crate::k8s::objects::{
    Budget, Hpa, Meta, Node, ObjectName, Pod, Selector, Service, Snapshot, Workload, merge_slices,
};

/// Positions in the snapshot's lists.
pub type PodId = usize;
pub type NodeId = usize;
pub type BudgetId = usize;

/// A snapshot with its objects' relations worked out: which pods are on a node, under a budget or in a workload.
pub struct Index<'a> {
    pub snapshot: &'a Snapshot,
    pub catalog: Catalog,
    /// Every workload that has replicas.
    pub apps: Vec<App<'a>>,
    /// By node: the pods that have not finished.
    pub pods_on: Vec<Vec<PodId>>,
    /// By pod: its node, if that is known.
    pub node_of: Vec<Option<NodeId>>,
    /// By pod: the budgets that select it.
    pub budgets_of: Vec<Vec<BudgetId>>,
    /// By pod: its workload, if the snapshot has that.
    pub owner_of: Vec<Option<&'a Workload>>,
    workloads: HashMap<ObjectName<'a>, &'a Workload>,
    node_ids: HashMap<&'a str, NodeId>,
    by_namespace: HashMap<&'a str, Vec<PodId>>,
    by_label: HashMap<(&'a str, &'a str, &'a str), Vec<PodId>>,
    // The rest is made on first use, and kept, since a rehearsal's plan asks again for each of its drains.
    /// By UID and by address, as endpoints name them.
    by_endpoint: OnceLock<HashMap<String, PodId>>,
    by_workload: OnceLock<Vec<Vec<PodId>>>,
    demands: OnceLock<Demands>,
    ready: Mutex<HashMap<WatchedService, (usize, Vec<PodId>)>>,
}

/// A workload and its pods.
pub struct App<'a> {
    pub workload: &'a Workload,
    /// Those that are neither finished nor terminating.
    pub pods: Vec<PodId>,
    pub services: Vec<&'a Service>,
    pub hpa: Option<&'a Hpa>,
}

impl<'a> Index<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let mut index = Self {
            snapshot,
            catalog: Catalog::new(snapshot),
            apps: Vec::new(),
            pods_on: vec![Vec::new(); snapshot.nodes.len()],
            node_of: Vec::new(),
            budgets_of: vec![Vec::new(); snapshot.pods.len()],
            owner_of: Vec::new(),
            workloads: snapshot.workloads.iter().map(|workload| (workload.name(), workload)).collect(),
            node_ids: snapshot.nodes.iter().enumerate().map(|(id, node)| (node.name(), id)).collect(),
            by_namespace: HashMap::new(),
            by_label: HashMap::new(),
            by_endpoint: OnceLock::new(),
            by_workload: OnceLock::new(),
            demands: OnceLock::new(),
            ready: Mutex::default(),
        };
        let (owners, workloads) = (&index.catalog.owners, &index.workloads);
        index.owner_of = snapshot.pods.iter().map(|pod| workloads.get(&owners.workload_of(pod)).copied()).collect();
        for (id, pod) in snapshot.pods.iter().enumerate() {
            index.add_pod(id, pod);
        }
        for (id, budget) in snapshot.budgets.iter().enumerate() {
            for pod in index.guarded_by(budget) {
                index.budgets_of[pod].push(id);
            }
        }
        index.apps = index.gather_apps();
        index
    }

    fn add_pod(&mut self, id: PodId, pod: &'a Pod) {
        let node = self.node_id(&pod.spec.node_name);
        self.node_of.push(node);
        if pod.is_finished() {
            return;
        }
        if let Some(node) = node {
            self.pods_on[node].push(id);
        }
        let namespace = pod.metadata.namespace.as_str();
        self.by_namespace.entry(namespace).or_default().push(id);
        for (key, value) in pod.metadata.labels.iter() {
            self.by_label.entry((namespace, key, value)).or_default().push(id);
        }
    }

    fn gather_apps(&self) -> Vec<App<'a>> {
        let bare = |workload| App { workload, pods: Vec::new(), services: Vec::new(), hpa: None };
        let mut apps: Vec<_> = self.snapshot.workloads.iter().filter(|it| it.has_replicas()).map(bare).collect();
        let position: HashMap<_, _> = apps.iter().enumerate().map(|(at, app)| (app.workload.name(), at)).collect();
        let app_of: Vec<_> = self.owner_of.iter().map(|owner| position.get(&(*owner)?.name()).copied()).collect();
        for (pod, at) in app_of.iter().enumerate().filter(|(pod, _)| self.pod(*pod).is_active()) {
            if let Some(at) = at {
                apps[*at].pods.push(pod);
            }
        }
        for service in &self.snapshot.services {
            for at in self.behind(service).into_iter().filter_map(|pod| app_of[pod]) {
                if !apps[at].services.last().is_some_and(|last| std::ptr::eq(*last, service)) {
                    apps[at].services.push(service);
                }
            }
        }
        for hpa in &self.snapshot.hpas {
            let target = &hpa.spec.scale_target_ref;
            let scaled = ObjectName { kind: &target.kind, namespace: &hpa.metadata.namespace, name: &target.name };
            if let Some(at) = position.get(&scaled) {
                apps[*at].hpa = Some(hpa);
            }
        }
        apps
    }

    pub fn pod(&self, id: PodId) -> &'a Pod {
        &self.snapshot.pods[id]
    }

    pub fn node(&self, id: NodeId) -> &'a Node {
        &self.snapshot.nodes[id]
    }

    pub fn node_id(&self, name: &str) -> Option<NodeId> {
        self.node_ids.get(name).copied()
    }

    /// Whether the workload itself was read, and not only inferred from its pods.
    pub fn has_workload(&self, kind: &str, namespace: &str, name: &str) -> bool {
        self.workloads.get(&ObjectName { kind, namespace, name }).is_some_and(|workload| !workload.is_inferred)
    }

    pub fn namespaces(&self) -> impl Iterator<Item = &'a str> {
        self.by_namespace.keys().copied()
    }

    /// The unfinished pods of a namespace that match.
    pub fn select(&self, namespace: &str, selector: &Selector) -> Vec<PodId> {
        let labelled = |key, value| self.by_label.get(&(namespace, key, value)).map_or(&[][..], Vec::as_slice);
        let narrowed = selector.0.iter().filter_map(|wanted| Some(labelled(&wanted.key, wanted.only_value()?)));
        let fewest = narrowed.min_by_key(|pods| pods.len()).or(self.by_namespace.get(namespace).map(Vec::as_slice));
        let matches = |id: &PodId| selector.matches(&self.pod(*id).metadata.labels);
        fewest.unwrap_or_default().iter().copied().filter(matches).collect()
    }

    pub fn behind(&self, service: &Service) -> Vec<PodId> {
        service.selector().map(|selector| self.select(&service.metadata.namespace, &selector)).unwrap_or_default()
    }

    /// A Service's number of ready endpoints, and those of them that are pods.
    pub fn ready_behind(&self, wanted: &WatchedService) -> (usize, Vec<PodId>) {
        self.ready.lock().entry(wanted.clone()).or_insert_with(|| self.find_ready(wanted)).clone()
    }

    fn find_ready(&self, wanted: &WatchedService) -> (usize, Vec<PodId>) {
        let slices = self.snapshot.slices_of(&wanted.namespace, &wanted.name);
        if slices.is_empty() {
            let service = self.snapshot.service(&wanted.namespace, &wanted.name);
            let mut pods = service.map(|service| self.behind(service)).unwrap_or_default();
            pods.retain(|pod| self.pod(*pod).is_healthy());
            return (pods.len(), pods);
        }
        let by_endpoint = self.by_endpoint.get_or_init(|| {
            let live = self.snapshot.pods.iter().enumerate().filter(|(_, pod)| !pod.is_finished());
            live.flat_map(|(id, pod)| [(pod.metadata.uid.clone(), id), (pod.status.pod_ip.clone(), id)]).collect()
        });
        let mut ready = merge_slices(slices, wanted.port.as_deref());
        ready.retain(|backend| backend.ready);
        let mut pods: Vec<_> = ready.iter().filter_map(|backend| by_endpoint.get(backend.id).copied()).collect();
        pods.sort_unstable();
        pods.dedup();
        (ready.len(), pods)
    }

    pub fn guarded_by(&self, budget: &Budget) -> Vec<PodId> {
        let selector = budget.spec.selector.as_ref();
        selector.map(|selector| self.select(&budget.metadata.namespace, selector)).unwrap_or_default()
    }

    /// The budgets that select any of these pods, each once.
    pub fn budgets_over(&self, pods: &[PodId]) -> Vec<BudgetId> {
        let mut budgets: Vec<_> = pods.iter().flat_map(|pod| &self.budgets_of[*pod]).copied().collect();
        budgets.sort_unstable();
        budgets.dedup();
        budgets
    }

    /// The name of a pod's workload, whether or not the snapshot has that.
    pub fn workload_name(&self, pod: PodId) -> ObjectName<'_> {
        self.catalog.owners.workload_of(self.pod(pod))
    }

    /// The pods that are neither finished nor terminating, of each workload that has any, in order of its name.
    pub fn pods_by_workload(&self) -> &[Vec<PodId>] {
        self.by_workload.get_or_init(|| {
            let mut pods: BTreeMap<_, Vec<_>> = BTreeMap::new();
            for pod in (0..self.snapshot.pods.len()).filter(|pod| self.pod(*pod).is_active()) {
                pods.entry(self.workload_name(pod)).or_default().push(pod);
            }
            pods.into_values().collect()
        })
    }

    pub(super) fn demands(&self) -> &Demands {
        self.demands.get_or_init(|| Demands::new(&self.snapshot.pods))
    }

    /// How many of these pods are ready on each node.
    pub fn ready_by_node(&self, pods: &[PodId]) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        for node in pods.iter().map(|pod| self.pod(*pod)).filter(|pod| pod.is_ready()).filter_map(Pod::node) {
            *counts.entry(node.to_owned()).or_default() += 1;
        }
        counts
    }

    /// What a finding about this pod is filed under: its workload, or else the pod itself.
    pub fn subject(&self, pod: PodId) -> (String, &'a Meta) {
        match self.owner_of[pod] {
            Some(workload) => (workload.object(), &workload.metadata),
            None => (format!("Pod {}", self.pod(pod).key()), &self.pod(pod).metadata),
        }
    }

    /// The 34 of 1.34, for the oldest kubelet.
    pub fn minor_version(&self) -> Option<u32> {
        self.snapshot.nodes.iter().filter_map(Node::minor_version).min()
    }

    /// Whether something is there to add and remove nodes.
    pub fn has_autoscaler(&self) -> bool {
        self.snapshot.autoscaler_status.is_some() || self.snapshot.nodes.iter().any(Node::is_karpenters)
    }
}
