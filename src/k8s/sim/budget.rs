//! The disruption controller's arithmetic.

use std::collections::HashSet;

use super::index::{Index, PodId};
use crate::k8s::objects::{Budget, IntOrString};

/// Where a budget stands. Worked out from the pods, since its status can lag behind them.
#[derive(Debug, Clone)]
pub struct Standing {
    pub expected: usize,
    pub required: usize,
    pub healthy: usize,
    /// Why the controller cannot work it out, in which case it allows nothing.
    pub failure: Option<String>,
}

impl Standing {
    pub fn of(budget: &Budget, index: &Index<'_>) -> Self {
        let mut pods = index.guarded_by(budget);
        pods.retain(|pod| index.pod(*pod).is_active());
        let reported = usize::try_from(budget.status.expected_pods).unwrap_or(0);
        let scale = || desired_replicas(&pods, index).unwrap_or(reported);
        let (expected, required) = match (&budget.spec.max_unavailable, &budget.spec.min_available) {
            (Some(most), _) => {
                let expected = scale();
                (expected, expected.saturating_sub(most.of(expected).unwrap_or(0)))
            }
            (None, Some(least)) => {
                let expected = if matches!(least, IntOrString::Int(_)) { pods.len() } else { scale() };
                (expected, least.of(expected).unwrap_or(expected))
            }
            (None, None) => (0, 0),
        };
        let failed = budget.status.conditions.iter().find(|condition| condition.reason == "SyncFailed");
        Self {
            expected,
            required,
            healthy: pods.iter().filter(|pod| index.pod(**pod).is_ready()).count(),
            failure: failed.map(|condition| condition.message.clone()),
        }
    }

    /// The evictions of ready pods that it allows now.
    pub fn allowed(&self) -> usize {
        self.allowed_with(self.healthy)
    }

    /// The evictions that it allows when every pod is ready.
    pub fn allowed_at_best(&self) -> usize {
        self.allowed_with(self.expected.max(self.healthy))
    }

    fn allowed_with(&self, healthy: usize) -> usize {
        if self.expected == 0 || self.failure.is_some() { 0 } else { healthy.saturating_sub(self.required) }
    }

    /// Whether a running pod that is not ready may be evicted.
    pub fn frees_unready(&self, budget: &Budget) -> bool {
        budget.spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
            || (self.required > 0 && self.healthy >= self.required)
            || self.allowed() > 0
    }
}

/// `None` if some controller is of a kind that a snapshot does not hold.
fn desired_replicas(pods: &[PodId], index: &Index<'_>) -> Option<usize> {
    let mut seen = HashSet::new();
    let mut total = 0;
    for pod in pods.iter().filter(|pod| index.pod(**pod).metadata.controller().is_some()) {
        let owner = index.owner_of[*pod].filter(|owner| owner.has_replicas() && !owner.is_inferred)?;
        if seen.insert((&owner.kind, &owner.metadata.name)) {
            total += owner.replicas() as usize;
        }
    }
    Some(total)
}

/// `minAvailable: 2`.
pub fn terms(budget: &Budget) -> String {
    match (&budget.spec.max_unavailable, &budget.spec.min_available) {
        (Some(most), _) => format!("maxUnavailable: {most}"),
        (None, Some(least)) => format!("minAvailable: {least}"),
        (None, None) => "neither minAvailable nor maxUnavailable".into(),
    }
}
