//! What a run knows of a workload, whoever owns it. Journals store these, so a field is never renamed.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// A workload, as it stood when the run first had to do with it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WorkloadProfile {
    /// `Deployment shop/checkout`, or `Pod shop/debug` for a pod with no controller.
    pub object: String,
    /// What stands at the top of its chain of owners, if anything stands above it.
    pub owner: Option<String>,
    pub nature: Nature,
    /// Each as `namespace/name`.
    pub services: Vec<String>,
    pub role: Option<Role>,
    pub pre_stop: Option<PreStop>,
    pub lacks_probe: bool,
    /// Those of its Services with a ClusterIP that send requests to pods that are not ready.
    pub publishing_unready: Vec<String>,
    /// `None` for a workload with no replicas to set, or that was not read in full.
    pub setup: Option<Setup>,
}

/// What becomes of a workload's pod that is taken away.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Nature {
    /// Its replacement has its name, and so must wait until it is gone.
    Named,
    /// It runs to completion, and starts over if its controller allows another try.
    Batch,
    /// It belongs to its node.
    PerNode,
    /// Nothing replaces it.
    Unmanaged,
    /// Another is made at once.
    #[default]
    #[serde(other)]
    Replicated,
}

/// What the rest of the cluster needs a workload for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Role {
    Dns,
    Ingress,
    /// `gates_pods` says that pods cannot be created while it does not answer.
    Webhook {
        name: String,
        gates_pods: bool,
    },
    /// Of a later version.
    #[serde(other)]
    Unknown,
}

impl Role {
    /// `cluster DNS`.
    pub fn describe(&self) -> String {
        match self {
            Self::Dns => "cluster DNS".into(),
            Self::Ingress => "ingress".into(),
            Self::Webhook { name, .. } => format!("admission webhook {name}"),
            Self::Unknown => "a part of the cluster".into(),
        }
    }
}

/// A container's preStop hook.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PreStop {
    /// `None` if it is not known to sleep.
    pub sleep_s: Option<u64>,
    /// It is Kubernetes' own `sleep`, and no command or request.
    pub is_native: bool,
}

/// The settings that decide how a workload stands the loss of a node, and what is needed to change them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Setup {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    /// Under an autoscaler, the fewest that it allows.
    pub replicas: u32,
    pub autoscaler: Option<AutoscalerSetup>,
    pub ready_by_node: BTreeMap<String, usize>,
    pub is_operators: bool,
    /// It keeps data, or is replaced in a way that says it must not run twice.
    pub is_stateful: bool,
    /// Its selectors and tolerations allow fewer than two nodes.
    pub has_one_node: bool,
    /// The labels that select its pods.
    pub labels: BTreeMap<String, String>,
    pub spreads_over_nodes: bool,
    /// Its template has a spread constraint over nodes, whether or not that works.
    pub has_node_constraint: bool,
    /// The cluster has several zones, and it has no rule about them.
    pub ignores_zones: bool,
    /// The keys of its hard spread constraints that count a cordoned node as a place to fill.
    pub rigid_spreads: Vec<String>,
    pub budget: Option<BudgetSetup>,
    /// A name that no budget has, if none selects its pods.
    pub new_budget: Option<String>,
    /// It has no budget, and one by its `labels` would take in this other workload too.
    pub shares_labels_with: Option<String>,
    pub is_paused: bool,
    /// Some of its pods are of an earlier template.
    pub has_old_pods: bool,
    /// The one that takes its traffic.
    pub container: Option<String>,
    /// A TCP port that this container declares.
    pub port: Option<u16>,
    pub grace_s: u64,
    /// The 34 of 1.34, for the cluster's oldest kubelet.
    pub kubelet_minor: Option<u32>,
    /// Its template's, if its pods stay long on a dead node.
    pub slow_tolerations: Option<Vec<TolerationSetup>>,
}

/// The HorizontalPodAutoscaler of a workload.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AutoscalerSetup {
    pub name: String,
    pub max_replicas: u32,
}

/// A budget that selects one workload's pods and no others, and that no controller owns.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BudgetSetup {
    pub name: String,
    /// The labels that it selects by; empty if it has expressions.
    pub labels: BTreeMap<String, String>,
    /// The evictions that it would allow of the workload's replicas, or of two if it has one.
    pub allows: u32,
}

/// One toleration of a pod template.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TolerationSetup {
    pub key: String,
    pub operator: String,
    pub value: String,
    pub effect: String,
    pub seconds: Option<i64>,
}

/// What a fault is aimed at of one workload.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WorkloadLoss {
    pub object: String,
    /// Its ready pods, and how many of them the fault takes.
    pub ready: usize,
    pub taken: usize,
    /// Empty for a workload with a pod on each node.
    pub ready_by_node: Arc<BTreeMap<String, usize>>,
}
