//! Pods, and the templates that make them.

use super::{
    Affinity, Condition, IntOrString, Labels, Meta, Resources, Shared, SpreadConstraint, Taint, Timestamp, Toleration,
    UNREACHABLE_TAINT,
};

const DEFAULT_GRACE_S: u64 = 30;

mirror! {
    pub struct Pod {
        pub metadata: Meta,
        pub spec: PodSpec,
        pub status: PodStatus,
    }

    pub struct PodSpec {
        /// Empty until it is scheduled.
        pub node_name: String,
        pub containers: Shared<Vec<Container>>,
        pub init_containers: Shared<Vec<Container>>,
        pub volumes: Box<[PodVolume]>,
        pub tolerations: Shared<Vec<Toleration>>,
        pub node_selector: Shared<Labels>,
        pub affinity: Option<Shared<Affinity>>,
        pub topology_spread_constraints: Shared<Vec<SpreadConstraint>>,
        pub termination_grace_period_seconds: Option<i64>,
        pub restart_policy: String,
        pub scheduler_name: String,
        pub priority: i32,
        pub overhead: Resources,
        /// Requests made for the pod as a whole.
        pub resources: Requirements,
        pub resource_claims: Vec<Present>,
    }

    pub struct Container {
        pub name: String,
        pub image: String,
        pub ports: Vec<ContainerPort>,
        pub resources: Requirements,
        pub readiness_probe: Option<Box<Probe>>,
        pub liveness_probe: Option<Box<Probe>>,
        pub lifecycle: Lifecycle,
        /// `Always` makes an init container a sidecar.
        pub restart_policy: String,
    }

    pub struct ContainerPort {
        pub name: String,
        pub container_port: u16,
        pub host_port: u16,
        pub protocol: String,
    }

    pub struct Requirements {
        pub requests: Resources,
    }

    pub struct Lifecycle {
        pub pre_stop: Option<Box<Hook>>,
    }

    pub struct Hook {
        pub sleep: Option<Sleep>,
        pub exec: Option<Exec>,
    }

    pub struct Sleep {
        pub seconds: i64,
    }

    pub struct Exec {
        pub command: Vec<String>,
    }

    /// An object of which only the presence matters.
    pub struct Present {}

    pub struct Probe {
        pub http_get: Option<HttpGet>,
        pub grpc: Option<GrpcCheck>,
        pub tcp_socket: Option<TcpCheck>,
    }

    pub struct TcpCheck {
        pub port: Option<IntOrString>,
    }

    pub struct GrpcCheck {
        pub port: u16,
        pub service: String,
    }

    pub struct HttpGet {
        pub path: String,
        pub port: Option<IntOrString>,
        pub scheme: String,
    }

    pub struct PodVolume {
        pub name: String,
        pub empty_dir: Option<EmptyDir>,
        pub host_path: Option<Present>,
        pub persistent_volume_claim: Option<ClaimSource>,
    }

    pub struct EmptyDir {
        pub medium: String,
    }

    pub struct ClaimSource {
        pub claim_name: String,
    }

    pub struct PodStatus {
        pub phase: String,
        pub reason: String,
        pub message: String,
        #[serde(rename = "podIP")]
        pub pod_ip: String,
        /// The node on which the scheduler is making room for it.
        pub nominated_node_name: String,
        pub conditions: Box<[Condition]>,
        pub container_statuses: Box<[ContainerStatus]>,
        pub init_container_statuses: Box<[ContainerStatus]>,
    }

    pub struct ContainerStatus {
        pub name: String,
        pub ready: bool,
        pub state: ContainerState,
        pub last_state: LastState,
    }

    pub struct ContainerState {
        pub waiting: Option<Box<Waiting>>,
        pub running: Option<Running>,
        pub terminated: Option<Box<Terminated>>,
    }

    pub struct LastState {
        pub terminated: Option<Box<Terminated>>,
    }

    pub struct Waiting {
        pub reason: String,
        pub message: String,
    }

    pub struct Running {
        pub started_at: Option<Timestamp>,
    }

    pub struct Terminated {
        pub exit_code: i32,
        pub reason: String,
        pub message: String,
    }
}

impl Pod {
    /// `namespace/name`.
    pub fn key(&self) -> String {
        self.metadata.key()
    }

    pub fn node(&self) -> Option<&str> {
        Some(self.spec.node_name.as_str()).filter(|name| !name.is_empty())
    }

    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.status.conditions.iter().find(|condition| condition.r#type == kind)
    }

    /// Its `Ready` condition, which a terminating pod may still have.
    pub fn is_ready(&self) -> bool {
        self.condition("Ready").is_some_and(Condition::is_true)
    }

    /// The `Ready` condition of a pod that only a readiness gate keeps from being ready.
    pub fn unmet_gate(&self) -> Option<&Condition> {
        self.condition("Ready").filter(|ready| !ready.is_true() && ready.reason == "ReadinessGatesNotReady")
    }

    /// Why it is not running, in the cluster's words.
    pub fn trouble(&self) -> Option<String> {
        let status = &self.status;
        let unscheduled = self.condition("PodScheduled").filter(|it| !it.is_true()).map(|it| (&it.reason, &it.message));
        let waiting = (status.init_container_statuses.iter().chain(&status.container_statuses))
            .filter_map(|container| container.state.waiting.as_ref())
            .find(|waiting| !matches!(waiting.reason.as_str(), "ContainerCreating" | "PodInitializing"))
            .map(|waiting| (&waiting.reason, &waiting.message));
        let rejected =
            (status.phase == "Failed" && !status.reason.is_empty()).then_some((&status.reason, &status.message));
        let gated = self.unmet_gate().map(|it| (&it.reason, &it.message));
        let (reason, message) = unscheduled.or(waiting).or(rejected).or(gated)?;
        Some(if message.is_empty() { reason.clone() } else { format!("{reason}: {message}") })
    }

    pub fn is_terminating(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.status.phase.as_str(), "Succeeded" | "Failed")
    }

    /// Neither finished nor on its way out.
    pub fn is_active(&self) -> bool {
        !self.is_finished() && !self.is_terminating()
    }

    /// Ready and staying: what a budget counts and a Service routes to.
    pub fn is_healthy(&self) -> bool {
        self.is_ready() && self.is_active()
    }

    /// The scheduler's words, if it has found no node for it.
    pub fn unschedulable(&self) -> Option<&Condition> {
        let is_waiting = self.node().is_none() && self.is_active();
        self.condition("PodScheduled").filter(|scheduled| is_waiting && scheduled.reason == "Unschedulable")
    }

    /// A static or DaemonSet pod, which no other node would take over.
    pub fn belongs_to_node(&self) -> bool {
        self.is_mirror() || self.daemon_set().is_some()
    }

    pub fn has_empty_dir(&self) -> bool {
        self.spec.volumes.iter().any(|volume| volume.empty_dir.is_some())
    }

    /// The API's copy of a static pod.
    pub fn is_mirror(&self) -> bool {
        self.metadata.annotations.contains_key("kubernetes.io/config.mirror")
    }

    /// The name of the DaemonSet that controls it.
    pub fn daemon_set(&self) -> Option<&str> {
        let owner = self.metadata.controller()?;
        (owner.api_version == "apps/v1" && owner.kind == "DaemonSet").then_some(&owner.name)
    }

    /// The node that a DaemonSet made it for, which it names before it is scheduled.
    pub fn daemon_node(&self) -> Option<&str> {
        self.node().or_else(|| {
            let terms = &self.spec.affinity.as_ref()?.node_affinity.required.as_ref()?.node_selector_terms;
            terms.first()?.match_fields.first()?.values.first().map(String::as_str)
        })
    }

    /// How long it stays on an unreachable node; `None` is for ever.
    pub fn unreachable_toleration_s(&self) -> Option<u64> {
        let taint = Taint { key: UNREACHABLE_TAINT.into(), effect: "NoExecute".into(), ..Taint::default() };
        // The taint manager heeds only the first toleration that matches a taint.
        let Some(first) = self.spec.tolerations.iter().find(|toleration| toleration.tolerates(&taint)) else {
            return Some(0);
        };
        first.toleration_seconds.map(|seconds| u64::try_from(seconds).unwrap_or(0))
    }
}

impl PodSpec {
    pub fn termination_grace_s(&self) -> u64 {
        self.termination_grace_period_seconds.map_or(DEFAULT_GRACE_S, |seconds| u64::try_from(seconds).unwrap_or(0))
    }

    pub fn has_pre_stop(&self) -> bool {
        self.containers.iter().any(|container| container.lifecycle.pre_stop.is_some())
    }

    /// The preStop hook that sleeps longest.
    pub fn pre_stop(&self) -> Option<&Hook> {
        let hooks = self.containers.iter().filter_map(|container| container.lifecycle.pre_stop.as_deref());
        hooks.max_by_key(|hook| hook.sleep_s())
    }

    pub fn runs_to_completion(&self) -> bool {
        matches!(self.restart_policy.as_str(), "Never" | "OnFailure")
    }

    /// The containers that run for the pod's whole life, sidecars included.
    pub fn lasting_containers(&self) -> impl Iterator<Item = &Container> {
        self.containers.iter().chain(self.init_containers.iter().filter(|container| container.is_sidecar()))
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|toleration| toleration.tolerates(taint))
    }

    /// What the scheduler sets aside: the most that runs at any one time, plus the runtime's overhead.
    pub fn requests(&self) -> Resources {
        let mut lasting = Resources::default();
        let mut peak = Resources::default();
        for container in &self.init_containers {
            // An init container runs beside the sidecars that started before it, and no others.
            let mut during = lasting.clone();
            during.add(&container.resources.requests);
            peak.raise_to(&during);
            if container.is_sidecar() {
                lasting = during;
            }
        }
        for container in &self.containers {
            lasting.add(&container.resources.requests);
        }
        peak.raise_to(&lasting);
        peak.replace_with(&self.resources.requests);
        peak.add(&self.overhead);
        peak
    }
}

impl Hook {
    /// How long it is known to sleep: by Kubernetes' own action, or by a `sleep N` in its command.
    pub fn sleep_s(&self) -> Option<u64> {
        if let Some(sleep) = &self.sleep {
            return sleep.seconds.try_into().ok();
        }
        let words = self.exec.as_ref()?.command.iter().flat_map(|word| word.split([' ', ';', '&', '\n']));
        let mut after = words.skip_while(|word| word.rsplit('/').next() != Some("sleep"));
        after.nth(1)?.trim_end_matches('s').parse().ok()
    }
}

impl Container {
    pub fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pod(spec: &str) -> Pod {
        serde_yaml::from_str(&format!("{{metadata: {{labels: null}}, status: null, spec: {spec}}}")).unwrap()
    }

    #[test]
    fn the_first_matching_toleration_decides() {
        let stays = |tolerations: &str| pod(&format!("{{tolerations: {tolerations}}}")).unreachable_toleration_s();
        assert_eq!(stays("[]"), Some(0));
        assert_eq!(stays("[{operator: Exists}]"), None);
        assert_eq!(stays("[{operator: Exists, effect: NoSchedule}]"), Some(0));
        let short = "{key: node.kubernetes.io/unreachable, operator: Exists, tolerationSeconds: 30}";
        assert_eq!(stays(&format!("[{short}, {{operator: Exists}}]")), Some(30));
        assert_eq!(stays(&format!("[{{operator: Exists}}, {short}]")), None);
    }

    #[test]
    fn init_containers_count_only_the_sidecars_before_them() {
        let cpu = |init: [&str; 2]| {
            let spec = format!(
                "{{containers: [{{resources: {{requests: {{cpu: 1}}}}}}], initContainers: [{}]}}",
                init.join(",")
            );
            pod(&spec).spec.requests().get("cpu")
        };
        let sidecar = "{restartPolicy: Always, resources: {requests: {cpu: 500m}}}";
        let (large, small) = ("{resources: {requests: {cpu: 2}}}", "{resources: {requests: {cpu: 100m}}}");
        assert_eq!([cpu([sidecar, large]), cpu([large, sidecar]), cpu([sidecar, small])], [2500, 2000, 1500]);
    }

    #[test]
    fn requests_for_the_whole_pod_win_and_overhead_is_added() {
        let spec =
            "{containers: [{resources: {requests: {cpu: 1}}}], resources: {requests: {cpu: 3}}, overhead: {cpu: 250m}}";
        assert_eq!(pod(spec).spec.requests().get("cpu"), 3250);
    }
}
