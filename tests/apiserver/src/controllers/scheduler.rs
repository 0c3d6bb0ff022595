//! Gives pods a node: one with no taint and no cordon that fits their `nodeSelector`.

use serde_json::{Value, json};

use crate::selector::has_labels;
use crate::store::{Store, items};

/// Where a pod names the host that it prefers, in the one form that is understood here.
const PREFERRED_HOST: &str = "/spec/affinity/nodeAffinity/preferredDuringSchedulingIgnoredDuringExecution/0/preference/matchExpressions/0/values/0";

pub fn reconcile(store: &mut Store) {
    for pod in store.all("pods").iter().filter(|pod| pod.value["spec"]["nodeName"].is_null()) {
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
    let mut nodes = store.all("nodes");
    nodes.retain(|node| {
        items(&node.value["spec"]["taints"]).is_empty() && has_labels(&node.value, &pod["spec"]["nodeSelector"])
    });
    let preferred = pod.pointer(PREFERRED_HOST).and_then(Value::as_str);
    nodes.iter().map(|node| node.key.name.clone()).min_by_key(|name| {
        let load = siblings.iter().filter(|sibling| sibling.value["spec"]["nodeName"] == name.as_str()).count();
        (preferred != Some(name), load)
    })
}
