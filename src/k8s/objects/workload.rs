//! Workloads, and the budgets and autoscalers that apply to them.

use super::{Condition, IntOrString, Meta, ObjectRef, Pod, PodSpec, Selector};

mirror! {
    /// A Deployment, StatefulSet, ReplicaSet or DaemonSet.
    pub struct Workload {
        /// The API leaves it out of a list's items, so whoever lists them fills it in.
        pub kind: String,
        pub metadata: Meta,
        pub spec: WorkloadSpec,
        pub status: WorkloadStatus,
    }

    pub struct WorkloadSpec {
        pub replicas: Option<u32>,
        pub selector: Option<Selector>,
        pub template: PodTemplate,
        pub paused: bool,
        pub update_strategy: UpdateStrategy,
    }

    /// A StatefulSet's.
    pub struct UpdateStrategy {
        pub r#type: String,
        pub rolling_update: RollingUpdate,
    }

    pub struct RollingUpdate {
        pub partition: u32,
    }

    pub struct PodTemplate {
        pub metadata: Meta,
        pub spec: PodSpec,
    }

    pub struct WorkloadStatus {
        pub observed_generation: i64,
        pub replicas: u32,
        pub updated_replicas: u32,
    }

    /// A PodDisruptionBudget.
    pub struct Budget {
        pub metadata: Meta,
        pub spec: BudgetSpec,
        pub status: BudgetStatus,
    }

    pub struct BudgetSpec {
        /// `None` selects no pod, and the empty selector every pod in the namespace.
        pub selector: Option<Selector>,
        pub min_available: Option<IntOrString>,
        pub max_unavailable: Option<IntOrString>,
        pub unhealthy_pod_eviction_policy: String,
    }

    pub struct BudgetStatus {
        pub observed_generation: i64,
        pub disruptions_allowed: i32,
        pub expected_pods: i32,
        pub conditions: Vec<Condition>,
    }

    /// A HorizontalPodAutoscaler.
    pub struct Hpa {
        pub metadata: Meta,
        pub spec: HpaSpec,
    }

    pub struct HpaSpec {
        pub scale_target_ref: ObjectRef,
        pub max_replicas: u32,
    }
}

impl Workload {
    /// `Deployment shop/checkout`.
    pub fn object(&self) -> String {
        format!("{} {}", self.kind, self.metadata.key())
    }

    pub fn replicas(&self) -> u32 {
        self.spec.replicas.unwrap_or(1)
    }

    /// Whether its controller has yet to replace some pods. It may be still for long, as under `minReadySeconds`.
    pub fn is_rolling_out(&self) -> bool {
        let (spec, status) = (&self.spec, &self.status);
        let outstanding = match self.kind.as_str() {
            "Deployment" if !spec.paused => self.replicas().max(status.replicas),
            "StatefulSet" if spec.update_strategy.r#type != "OnDelete" => {
                self.replicas().saturating_sub(spec.update_strategy.rolling_update.partition)
            }
            _ => return false,
        };
        status.observed_generation < self.metadata.generation || status.updated_replicas < outstanding
    }
}

impl Budget {
    /// `PodDisruptionBudget shop/checkout`.
    pub fn object(&self) -> String {
        format!("PodDisruptionBudget {}", self.metadata.key())
    }

    pub fn selects(&self, pod: &Pod) -> bool {
        selects(&self.metadata, self.spec.selector.as_ref(), pod)
    }
}

impl Hpa {
    pub fn scales(&self, workload: &Workload) -> bool {
        let target = &self.spec.scale_target_ref;
        self.metadata.namespace == workload.metadata.namespace
            && target.kind == workload.kind
            && target.name == workload.metadata.name
    }
}

fn selects(owner: &Meta, selector: Option<&Selector>, pod: &Pod) -> bool {
    owner.namespace == pod.metadata.namespace && selector.is_some_and(|it| it.matches(&pod.metadata.labels))
}
