//! Keeps each Deployment at its replicas, through one ReplicaSet. It does no rollouts.

use std::time::Duration;

use serde_json::{Value, json};

use super::nodes::UNREACHABLE_TAINT;
use super::{is_ready, is_terminating, terminate};
use crate::store::{Key, Object, Store, items, number};

/// While a Deployment has this annotation, its status says that a rollout has a pod left to replace.
const OUTDATED_POD: &str = "outdated-pod";

pub fn reconcile(store: &mut Store, toleration: Duration) {
    for deployment in store.all("deployments") {
        let spec = &deployment.value["spec"];
        let key = Key::new("replicasets", &deployment.key.namespace, &format!("{}-1", deployment.key.name));
        let set = match store.get(&key) {
            Some(set) if &set.value["spec"] == spec => set,
            _ => store.put(&key, json!({"metadata": owned_by("Deployment", &deployment), "spec": spec})),
        };

        let mut pods = store.all("pods");
        pods.retain(|pod| {
            pod.value["metadata"]["ownerReferences"][0]["uid"] == set.uid() && !is_terminating(&pod.value)
        });
        let wanted = number(&spec["replicas"]) as usize;
        for _ in pods.len()..wanted {
            create_pod(store, &set, toleration);
        }
        pods.sort_by_key(|pod| !is_ready(&pod.value));
        for surplus in pods.iter().skip(wanted) {
            terminate(store, &surplus.key);
        }

        let metadata = &deployment.value["metadata"];
        let outdated = usize::from(!metadata["annotations"][OUTDATED_POD].is_null());
        let status = json!({
            "observedGeneration": metadata["generation"],
            "replicas": wanted,
            "updatedReplicas": wanted.saturating_sub(outdated),
            "availableReplicas": pods.iter().take(wanted).filter(|pod| is_ready(&pod.value)).count(),
        });
        if deployment.value["status"] != status {
            store.edit(&deployment.key, |deployment| deployment["status"] = status);
        }
    }
}

fn create_pod(store: &mut Store, set: &Object, toleration: Duration) {
    let mut pod = set.value["spec"]["template"].clone();
    crate::patch::merge(&mut pod["metadata"], &owned_by("ReplicaSet", set));
    let mut tolerations = items(&pod["spec"]["tolerations"]).to_vec();
    tolerations.push(
        json!({"key": UNREACHABLE_TAINT, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": toleration.as_secs()}),
    );
    pod["spec"]["tolerations"] = json!(tolerations);
    pod["status"] = json!({"phase": "Pending"});
    let name = format!("{}-{:04}", set.key.name, store.version());
    store.put(&Key::new("pods", &set.key.namespace, &name), pod);
}

fn owned_by(kind: &str, owner: &Object) -> Value {
    let reference =
        json!({"apiVersion": "apps/v1", "kind": kind, "name": owner.key.name, "uid": owner.uid(), "controller": true});
    json!({"ownerReferences": [reference]})
}
