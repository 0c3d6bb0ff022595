//! Gives pods a node: one that fits their `nodeSelector`, with no taint but a cordon that they tolerate. Any
//! `podAntiAffinity` is taken to ask for one pod on each node.

use serde_json::{Value, json};

use super::is_terminating;
use super::nodes::CORDON_TAINT;
use crate::selector::has_labels;
use crate::store::{Store, items};

/// Where a pod names the host that it prefers, in the one form that is understood here.
const PREFERRED_HOST: &str = "/spec/affinity/nodeAffinity/preferredDuringSchedulingIgnoredDuringExecution/0/preference/matchExpressions/0/values/0";

pub fn reconcile(store: &mut Store) {
    let is_ours = |spec: &Value| spec["nodeName"].is_null() && spec["schedulerName"].is_null();
    for pod in store.all("pods").iter().filter(|pod| is_ours(&pod.value["spec"])) {
        match choose_node(store, &pod.value) {
            Some(node) => store.edit(&pod.key, |pod| pod["spec"]["nodeName"] = json!(node)),
            None => store.edit(&pod.key, |pod| {
                let message = "no nodes are available: they are unschedulable, or didn't match Pod's node selector";
                pod["status"]["conditions"] =
                    json!([{"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}]);
            }),
        }
    }
}

/// The preferred node, or else the one with the fewest pods like this one.
fn choose_node(store: &Store, pod: &Value) -> Option<String> {
    let mut siblings = store.all("pods");
    siblings.retain(|other| has_labels(&other.value, &pod["metadata"]["labels"]));
    let tolerates_cordon = items(&pod["spec"]["tolerations"]).iter().any(|it| it["key"] == CORDON_TAINT);
    let wants_own_node = !pod["spec"]["affinity"]["podAntiAffinity"].is_null();
    let mut nodes = store.all("nodes");
    nodes.retain(|node| {
        let is_taken =
            siblings.iter().any(|it| it.value["spec"]["nodeName"] == node.key.name && !is_terminating(&it.value));
        items(&node.value["spec"]["taints"]).iter().all(|taint| tolerates_cordon && taint["key"] == CORDON_TAINT)
            && has_labels(&node.value, &pod["spec"]["nodeSelector"])
            && !(wants_own_node && is_taken)
    });
    let preferred = pod.pointer(PREFERRED_HOST).and_then(Value::as_str);
    nodes.iter().map(|node| node.key.name.clone()).min_by_key(|name| {
        let load = siblings.iter().filter(|sibling| sibling.value["spec"]["nodeName"] == name.as_str()).count();
        (preferred != Some(name), load)
    })
}
