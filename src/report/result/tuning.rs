//! What governs each phase of a recovery, and what tuning it would gain and risk.

use crate::analysis::breakdown::PhaseKind;

/// The advice on one phase.
pub struct Tuning {
    pub governed_by: &'static str,
    pub advice: &'static str,
}

pub fn of(phase: &PhaseKind) -> Tuning {
    match phase {
        PhaseKind::Detection => DETECTION,
        PhaseKind::Withdrawal => WITHDRAWAL,
        PhaseKind::NodeReturn => RETURN,
        PhaseKind::Tainting => TAINTING,
        PhaseKind::Toleration => TOLERATION,
        PhaseKind::GarbageCollection => COLLECTION,
        PhaseKind::BlockedByBudget(_) => BUDGET,
        PhaseKind::Eviction => EVICTION,
        PhaseKind::ScaleDown | PhaseKind::PodCreation => CREATION,
        PhaseKind::ScaledIn => SCALE_IN,
        PhaseKind::Termination => TERMINATION,
        PhaseKind::HeldByDeadNode => DEAD_NODE,
        PhaseKind::ReadinessGate => GATE,
        PhaseKind::Scheduling => SCHEDULING,
        PhaseKind::ImagePull => PULL,
        PhaseKind::ContainerStart => CONTAINER_START,
        PhaseKind::StartUp => START_UP,
        PhaseKind::Routing => ROUTING,
    }
}

const DETECTION: Tuning = Tuning {
    governed_by: "kube-controller-manager's --node-monitor-grace-period and --node-monitor-period, and the kubelet's \
        nodeLeaseDurationSeconds",
    advice: "Each second taken off the grace period is a second less of traffic sent to dead pods. The risk is that a slow \
        API server or a network blip then withdraws healthy pods. Managed clusters rarely expose it; client retries \
        or a load balancer's own health checks work anywhere.",
};
const WITHDRAWAL: Tuning = Tuning {
    governed_by: "the node and EndpointSlice controllers",
    advice: "This is normally under a second; if it is not, look at the controller manager's load and API rate limit.",
};
const SCALE_IN: Tuning = Tuning {
    governed_by: "whoever lowered the workload's replicas",
    advice: "This says nothing of how long a replacement takes.",
};
const TAINTING: Tuning = Tuning {
    governed_by: "kube-controller-manager's --node-eviction-rate, which by default taints one node of a zone every 10 s",
    advice: "It taints more slowly still, or not at all, when most of a zone is down. A higher rate evicts more pods at once \
        when it is the control plane that is cut off.",
};
const TOLERATION: Tuning = Tuning {
    governed_by: "the pod's tolerationSeconds for node.kubernetes.io/unreachable and not-ready",
    advice: "A shorter toleration brings replacements that much sooner, but shortens no partial gap, since the endpoints are \
        withdrawn already. The risk is that a brief partition then restarts every such pod on the node.",
};
const COLLECTION: Tuning = Tuning {
    governed_by: "the pod garbage collector, which runs every 20 s and gives a missing Node 40 s",
    advice: "It has no setting. Drain a node before deleting it.",
};
const BUDGET: Tuning = Tuning {
    governed_by: "the budget's minAvailable or maxUnavailable, and how soon each replacement is Ready",
    advice: "A looser budget drains faster, with fewer pods serving meanwhile. Spreading the replicas leaves fewer to wait for.",
};
const EVICTION: Tuning = Tuning {
    governed_by: "the API server and its admission webhooks",
    advice: "Look for a slow webhook on evictions.",
};
const TERMINATION: Tuning = Tuning {
    governed_by: "terminationGracePeriodSeconds, preStop and any finalizers",
    advice: "A quicker shutdown brings the replacement sooner, at the risk of cutting off work in progress.",
};
const DEAD_NODE: Tuning = Tuning {
    governed_by: "the node's return, its deletion, or the taint node.kubernetes.io/out-of-service",
    advice: "A StatefulSet's pod is not replaced until it is known to have stopped, and a dead node cannot say so. Once \
        the machine is certainly off, taint the Node or delete it; done to one that still runs, that starts the pod twice.",
};
const GATE: Tuning = Tuning {
    governed_by: "the pod's readinessGates, and the controller that sets their conditions",
    advice: "Its containers were ready. Look at that controller, which as a rule registers pods with a load balancer.",
};
const CREATION: Tuning = Tuning {
    governed_by: "the workload's controller, its rollout strategy, and quotas and admission",
    advice: "In a rollout, a larger maxSurge creates pods sooner and needs spare capacity. Otherwise look at the \
        controller's events.",
};
const SCHEDULING: Tuning = Tuning {
    governed_by: "spare capacity, spread and affinity rules, and any autoscaler",
    advice: "The scheduler's reason says which. Spare room costs idle capacity, and a looser rule costs spread.",
};
const PULL: Tuning = Tuning {
    governed_by: "the image's size, the registry and imagePullPolicy",
    advice: "A smaller or pre-pulled image shortens it, at the cost of disk on every node.",
};
const CONTAINER_START: Tuning = Tuning {
    governed_by: "the kubelet and runtime: the sandbox, its network, volumes and init containers",
    advice: "`kubectl describe pod` shows which of them was slow. A volume that must move between nodes is the usual one.",
};
const START_UP: Tuning = Tuning {
    governed_by: "the application's start, and its readiness probe's initialDelaySeconds and periodSeconds",
    advice: "A faster start or a more frequent probe shortens it; a probe that passes too early sends traffic to a pod \
        that cannot serve it.",
};
const ROUTING: Tuning = Tuning {
    governed_by: "the EndpointSlice controller and its --endpointslice-updates-batch-period",
    advice: WITHDRAWAL.advice,
};
const RETURN: Tuning = Tuning { governed_by: "the undo, and the kubelet reporting its pods Ready again", advice: "" };
