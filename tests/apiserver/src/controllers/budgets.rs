//! The status of PodDisruptionBudgets. Only a `minAvailable` that is a number is understood.

use serde_json::json;

use super::{is_ready, is_terminating};
use crate::selector::has_labels;
use crate::store::{Store, number};

pub fn reconcile(store: &mut Store) {
    for budget in store.all("poddisruptionbudgets") {
        let spec = &budget.value["spec"];
        let mut pods = store.all("pods");
        pods.retain(|pod| {
            pod.key.namespace == budget.key.namespace && has_labels(&pod.value, &spec["selector"]["matchLabels"])
        });
        let healthy = pods.iter().filter(|pod| is_ready(&pod.value) && !is_terminating(&pod.value)).count() as u64;
        let desired = number(&spec["minAvailable"]);
        let status = json!({
            "observedGeneration": budget.value["metadata"]["generation"],
            "expectedPods": pods.len(),
            "currentHealthy": healthy,
            "desiredHealthy": desired,
            "disruptionsAllowed": healthy.saturating_sub(desired),
        });
        store.edit(&budget.key, |budget| budget["status"] = status);
    }
}
