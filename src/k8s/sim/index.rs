//! How a snapshot's objects relate, worked out once so that no rule has to search the whole cluster.

use std::collections::HashMap;

use super::target_service::deployment_name;
use crate::k8s::objects::{Budget, Hpa, Meta, Node, Pod, Selector, Service, Snapshot, Workload};

/// Positions in the snapshot's lists.
pub type PodId = usize;
pub type NodeId = usize;
pub type BudgetId = usize;

/// A snapshot with its objects' relations worked out: which pods are on a node, under a budget or in a workload.
pub struct Index<'a> {
    pub snapshot: &'a Snapshot,
    /// Every Deployment and StatefulSet.
    pub apps: Vec<App<'a>>,
    /// By node: the pods that have not finished.
    pub pods_on: Vec<Vec<PodId>>,
    /// By pod: its node, if that is known.
    pub node_of: Vec<Option<NodeId>>,
    /// By pod: the budgets that select it.
    pub budgets_of: Vec<Vec<BudgetId>>,
    /// By pod: the workload at the top of its chain of controllers.
    pub owner_of: Vec<Option<&'a Workload>>,
    node_ids: HashMap<&'a str, NodeId>,
    workloads: HashMap<WorkloadKey<'a>, &'a Workload>,
    by_namespace: HashMap<&'a str, Vec<PodId>>,
    by_label: HashMap<(&'a str, &'a str, &'a str), Vec<PodId>>,
}

/// Kind, namespace and name.
type WorkloadKey<'a> = (&'a str, &'a str, &'a str);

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
            apps: Vec::new(),
            pods_on: vec![Vec::new(); snapshot.nodes.len()],
            node_of: Vec::new(),
            budgets_of: vec![Vec::new(); snapshot.pods.len()],
            owner_of: Vec::new(),
            node_ids: snapshot.nodes.iter().enumerate().map(|(id, node)| (node.name(), id)).collect(),
            workloads: snapshot.workloads.iter().map(|workload| (key(workload), workload)).collect(),
            by_namespace: HashMap::new(),
            by_label: HashMap::new(),
        };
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
        self.owner_of.push(self.top_owner(pod));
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

    fn top_owner(&self, pod: &'a Pod) -> Option<&'a Workload> {
        let (owner, namespace) = (pod.metadata.controller()?, pod.metadata.namespace.as_str());
        match self.workload(&owner.kind, namespace, &owner.name) {
            Some(direct) => {
                let above = direct.metadata.controller();
                above.map_or(Some(direct), |above| self.workload(&above.kind, namespace, &above.name))
            }
            None => self.workload("Deployment", namespace, deployment_name(pod)?),
        }
    }

    fn gather_apps(&self) -> Vec<App<'a>> {
        let is_app = |workload: &&Workload| matches!(workload.kind.as_str(), "Deployment" | "StatefulSet");
        let bare = |workload| App { workload, pods: Vec::new(), services: Vec::new(), hpa: None };
        let mut apps: Vec<_> = self.snapshot.workloads.iter().filter(is_app).map(bare).collect();
        let position: HashMap<_, _> = apps.iter().enumerate().map(|(at, app)| (key(app.workload), at)).collect();
        let app_of: Vec<_> = self.owner_of.iter().map(|owner| position.get(&key((*owner)?)).copied()).collect();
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
            if let Some(at) = position.get(&(&*target.kind, &*hpa.metadata.namespace, &*target.name)) {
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

    pub fn workload(&self, kind: &'a str, namespace: &'a str, name: &'a str) -> Option<&'a Workload> {
        self.workloads.get(&(kind, namespace, name)).copied()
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

    /// What a finding about this pod is filed under: its workload, or else the pod itself.
    pub fn subject(&self, pod: PodId) -> (String, &'a Meta) {
        match self.owner_of[pod] {
            Some(workload) => (workload.object(), &workload.metadata),
            None => (format!("Pod {}", self.pod(pod).key()), &self.pod(pod).metadata),
        }
    }

    /// Whether something is there to add and remove nodes.
    pub fn has_autoscaler(&self) -> bool {
        self.snapshot.autoscaler_status.is_some() || self.snapshot.nodes.iter().any(Node::is_karpenters)
    }
}

fn key(workload: &Workload) -> WorkloadKey<'_> {
    (&workload.kind, &workload.metadata.namespace, &workload.metadata.name)
}
