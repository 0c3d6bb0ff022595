//! Small manifests to make a cluster of. Whatever has a namespace is in `default`.

use serde_json::{Value, json};

use crate::patch::merge;

/// Workers `n1` to `n3`, and a Service `checkout` with one pod on each.
pub fn cluster() -> Vec<Value> {
    cluster_with(deployment("checkout", 3))
}

/// Workers `n1` to `n3`, a Service `checkout`, and this workload.
pub fn cluster_with(workload: Value) -> Vec<Value> {
    vec![node("n1"), node("n2"), node("n3"), service("checkout"), workload]
}

/// A manifest with a merge patch applied.
pub fn patched(mut manifest: Value, patch: Value) -> Value {
    merge(&mut manifest, &patch);
    manifest
}

pub fn node(name: &str) -> Value {
    json!({
        "kind": "Node",
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name}},
        "spec": {},
        "status": {"allocatable": {"cpu": "4", "memory": "8Gi", "pods": "110"}},
    })
}

pub fn node_in(name: &str, zone: &str) -> Value {
    patched(node(name), json!({"metadata": {"labels": {"topology.kubernetes.io/zone": zone}}}))
}

pub fn control_plane(name: &str) -> Value {
    let role = "node-role.kubernetes.io/control-plane";
    let taint = json!({"key": role, "effect": "NoSchedule"});
    patched(node(name), json!({"metadata": {"labels": {role: ""}}, "spec": {"taints": [taint]}}))
}

/// Its pods have the label `app: NAME`, and spread over the nodes.
pub fn deployment(name: &str, replicas: u32) -> Value {
    let container = json!({"name": "app", "image": "app.invalid/app:1", "ports": [{"containerPort": 8080}]});
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}});
    namespaced("Deployment", name, json!({"replicas": replicas, "selector": selector(name), "template": template}))
}

/// A Deployment whose pods all go to one node while it takes them.
pub fn stacked(name: &str, replicas: u32, node: &str) -> Value {
    let host = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": [node]});
    let preferred = json!([{"weight": 100, "preference": {"matchExpressions": [host]}}]);
    let affinity = json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}});
    patched(deployment(name, replicas), json!({"spec": {"template": {"spec": {"affinity": affinity}}}}))
}

/// A Deployment that allows one pod on each node.
pub fn one_on_each_node(name: &str, replicas: u32) -> Value {
    let term = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": selector(name)});
    let affinity = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    patched(deployment(name, replicas), json!({"spec": {"template": {"spec": {"affinity": affinity}}}}))
}

/// A Deployment, with a readiness probe that asks for `/healthz`.
pub fn probed(mut deployment: Value) -> Value {
    let probe = json!({"httpGet": {"path": "/healthz", "port": 8080}});
    deployment["spec"]["template"]["spec"]["containers"][0]["readinessProbe"] = probe;
    deployment
}

/// A Deployment, with its pods made to tolerate a cordon.
pub fn tolerating_cordons(deployment: Value) -> Value {
    let toleration = json!({"key": "node.kubernetes.io/unschedulable", "operator": "Exists"});
    patched(deployment, json!({"spec": {"template": {"spec": {"tolerations": [toleration]}}}}))
}

/// A pod on a node, with the label `app: NAME` and no controller.
pub fn pod(name: &str, node: &str) -> Value {
    let spec = json!({"nodeName": node, "containers": [{"name": "app", "image": "app.invalid/app:1"}]});
    patched(namespaced("Pod", name, spec), json!({"metadata": {"labels": {"app": name}}}))
}

/// Its ClusterIP is the loopback address, so that no request to it can leave the machine.
pub fn service(name: &str) -> Value {
    let ports = json!([{"name": "http", "port": 1, "targetPort": 8080}]);
    namespaced("Service", name, json!({"selector": {"app": name}, "clusterIP": "127.0.0.1", "ports": ports}))
}

pub fn budget(name: &str, min_available: u32) -> Value {
    namespaced("PodDisruptionBudget", name, json!({"minAvailable": min_available, "selector": selector(name)}))
}

/// A HorizontalPodAutoscaler of the Deployment of that name. It never acts.
pub fn autoscaler(name: &str) -> Value {
    let spec = json!({"scaleTargetRef": {"kind": "Deployment", "name": name}, "maxReplicas": 9});
    namespaced("HorizontalPodAutoscaler", name, spec)
}

pub fn namespaced(kind: &str, name: &str, spec: Value) -> Value {
    json!({"kind": kind, "metadata": {"name": name, "namespace": "default"}, "spec": spec})
}

fn selector(app: &str) -> Value {
    json!({"matchLabels": {"app": app}})
}
