//! Scaling and eviction.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::call::{Call, Reply};
use crate::controllers::{is_ready, is_terminating, terminate};
use crate::rest::{check_preconditions, find, write};
use crate::selector::has_labels;
use crate::store::{Object, Store, items, number};

/// Reads or writes a workload's `scale`, which shares the workload's version and can change only its replicas.
pub fn scale(store: &mut Store, call: &Call) -> Result<Reply, Reply> {
    let mut workload = find(store, &call.key)?;
    if call.is_write() {
        check_preconditions(&workload, &call.body["metadata"])?;
        if call.is_apply() {
            workload = share_replicas(store, &workload, call)?;
        } else if let Some(replicas) = call.body["spec"].get("replicas") {
            let mut value = workload.value.clone();
            value["spec"]["replicas"] = json!(number(replicas));
            workload = write(store, &call.key, value, call.manager());
        }
    }
    let replicas = number(&workload.value["spec"]["replicas"]);
    let metadata = ["name", "namespace", "uid", "resourceVersion"];
    let metadata: Value = metadata.into_iter().map(|key| (key, workload.value["metadata"][key].clone())).collect();
    let spec = if replicas == 0 { json!({}) } else { json!({"replicas": replicas}) };
    Ok(Reply::ok(json!({"apiVersion": "autoscaling/v1", "kind": "Scale", "metadata": metadata, "spec": spec})))
}

/// A server-side apply of the count that a workload has already makes its manager one more of the field's owners.
fn share_replicas(store: &mut Store, workload: &Object, call: &Call) -> Result<Arc<Object>, Reply> {
    if call.body["spec"]["replicas"] != workload.value["spec"]["replicas"] {
        return Err(Reply::failure(409, "Apply failed with 1 conflict: .spec.replicas"));
    }
    let mut value = workload.value.clone();
    let mut entries = items(&value["metadata"]["managedFields"]).to_vec();
    let manager = call.parameter("fieldManager");
    if entries.iter().all(|entry| entry["manager"] != manager) {
        let fields = json!({"f:spec": {"f:replicas": {}}});
        entries.push(json!({"manager": manager, "operation": "Apply", "time": store.timestamp(), "fieldsV1": fields}));
    }
    value["metadata"]["managedFields"] = json!(entries);
    Ok(store.put(&workload.key, value))
}

/// Starts a pod's termination, unless it is ready and its budget has no room.
pub fn evict(store: &mut Store, call: &Call) -> Result<Reply, Reply> {
    let pod = find(store, &call.key)?;
    check_preconditions(&pod, &call.body["deleteOptions"]["preconditions"])?;
    let mut budgets = store.all("poddisruptionbudgets");
    budgets.retain(|budget| {
        budget.key.namespace == pod.key.namespace
            && has_labels(&pod.value, &budget.value["spec"]["selector"]["matchLabels"])
    });
    match budgets.as_slice() {
        _ if is_terminating(&pod.value) || !is_ready(&pod.value) => {}
        [] => {}
        [budget] => {
            let status = &budget.value["status"];
            let Some(left) = number(&status["disruptionsAllowed"]).checked_sub(1) else {
                let message = format!(
                    "The disruption budget {} needs {} healthy pods and has {} currently",
                    budget.key.name, status["desiredHealthy"], status["currentHealthy"]
                );
                let details = json!({"causes": [{"reason": "DisruptionBudget", "message": message}]});
                let refusal = "Cannot evict pod as it would violate the pod's disruption budget.";
                return Err(Reply::failure_with(429, refusal, details));
            };
            store.edit(&budget.key, |budget| budget["status"]["disruptionsAllowed"] = json!(left));
        }
        _ => return Err(Reply::failure(500, "This pod has more than one PodDisruptionBudget")),
    }
    store.edit(&pod.key, |pod| {
        let mut conditions = items(&pod["status"]["conditions"]).to_vec();
        conditions.push(json!({"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI"}));
        pod["status"]["conditions"] = json!(conditions);
    });
    terminate(store, &pod.key);
    Ok(Reply { code: 201, body: json!({"kind": "Status", "status": "Success"}).to_string() })
}

/// A patch of a pod's status, of which only new conditions are taken.
pub fn add_conditions(store: &mut Store, call: &Call) -> Result<Reply, Reply> {
    let pod = find(store, &call.key)?;
    check_preconditions(&pod, &call.body["metadata"])?;
    let conditions = [items(&pod.value["status"]["conditions"]), items(&call.body["status"]["conditions"])].concat();
    store.edit(&call.key, |pod| pod["status"]["conditions"] = json!(conditions));
    Ok(Reply::ok(&find(store, &call.key)?.json))
}
