//! Workloads, and the budgets and autoscalers that apply to them.

use super::{Condition, IntOrString, Meta, ObjectName, ObjectRef, Pod, PodSpec, Selector};

const DEFAULT_BACKOFF_LIMIT: u32 = 6;

mirror! {
    /// A Deployment, StatefulSet, ReplicaSet, DaemonSet or Job, or any other controller as its pods show it.
    pub struct Workload {
        /// The API leaves it out of a list's items, so whoever lists them fills it in.
        pub kind: String,
        pub metadata: Meta,
        pub spec: WorkloadSpec,
        pub status: WorkloadStatus,
        /// It is of a kind that is not read. Its template is one of its pods.
        #[serde(skip)]
        pub is_inferred: bool,
        /// What stands at the top of its chain of owners.
        #[serde(skip)]
        pub managed_by: Option<String>,
    }

    pub struct WorkloadSpec {
        pub replicas: Option<u32>,
        pub selector: Option<Selector>,
        pub template: PodTemplate,
        pub paused: bool,
        pub update_strategy: UpdateStrategy,
        pub strategy: DeploymentStrategy,
        pub backoff_limit: Option<u32>,
        pub pod_failure_policy: Option<Box<FailurePolicy>>,
    }

    pub struct DeploymentStrategy {
        pub r#type: String,
    }

    /// A Job's.
    pub struct FailurePolicy {
        pub rules: Vec<FailureRule>,
    }

    pub struct FailureRule {
        pub action: String,
        pub on_pod_conditions: Vec<Condition>,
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
        /// A Job's pods.
        pub active: u32,
        pub failed: u32,
    }

    /// As much of a Job as tells how it ended.
    pub struct JobState {
        pub metadata: Meta,
        pub status: JobStatus,
    }

    pub struct JobStatus {
        pub conditions: Vec<Condition>,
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
        pub min_replicas: Option<u32>,
        pub max_replicas: u32,
    }
}

impl Workload {
    /// `Deployment shop/checkout`.
    pub fn object(&self) -> String {
        format!("{} {}", self.kind, self.metadata.key())
    }

    pub fn name(&self) -> ObjectName<'_> {
        ObjectName::new(&self.kind, &self.metadata)
    }

    /// Whether it keeps a number of lasting pods, on whichever nodes.
    pub fn has_replicas(&self) -> bool {
        match self.kind.as_str() {
            "DaemonSet" => false,
            _ if self.is_inferred => !self.spec.template.spec.runs_to_completion(),
            "ReplicaSet" => self.metadata.controller().is_none(),
            kind => matches!(kind, "Deployment" | "StatefulSet"),
        }
    }

    /// Whether something other than a person writes it, and would undo a patch.
    pub fn is_operators(&self) -> bool {
        self.is_inferred || self.managed_by.is_some()
    }

    /// Whether a second replica could split its data, or do the same work twice.
    pub fn is_stateful(&self) -> bool {
        let mut volumes = self.spec.template.spec.volumes.iter();
        self.kind == "StatefulSet"
            || self.spec.strategy.r#type == "Recreate"
            || volumes.any(|volume| volume.persistent_volume_claim.is_some() || volume.host_path.is_some())
    }

    /// Whether a Job fails for good if this many of its pods are evicted or lost.
    pub fn fails_by_losing(&self, pods: u32) -> bool {
        let mut rules = self.spec.pod_failure_policy.iter().flat_map(|policy| &policy.rules);
        match rules.find(|rule| rule.on_pod_conditions.iter().any(|it| it.r#type == "DisruptionTarget")) {
            Some(rule) if rule.action == "Ignore" => false,
            Some(rule) if rule.action == "FailJob" => true,
            _ => self.status.failed.saturating_add(pods) > self.spec.backoff_limit.unwrap_or(DEFAULT_BACKOFF_LIMIT),
        }
    }

    pub fn replicas(&self) -> u32 {
        self.spec.replicas.unwrap_or(1)
    }

    /// Whether some of its pods are of an earlier template, even if its controller is not replacing them.
    pub fn has_old_pods(&self) -> bool {
        matches!(self.kind.as_str(), "Deployment" | "StatefulSet")
            && self.status.updated_replicas < self.status.replicas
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
