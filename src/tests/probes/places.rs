//! Which nodes get a probe, and the probes that would change what they measure.

use apiserver::Timers;
use apiserver::manifests::{cluster, control_plane, namespaced, node_in, patched};
use serde_json::{Value, json};

use super::start;
use crate::model::Guard;
use crate::tests::harness::{Ending, World, assert_says};

fn with(more: Vec<Value>) -> World {
    World::with(Timers::default(), [cluster(), more].concat())
}

async fn places(world: &World, probes: &str) -> Vec<String> {
    let result = start(world, &format!("probes: {probes}, steps: [cordon: {{nodes: [a2]}}]")).result().await;
    result.targets[0].probes.iter().map(|probe| probe.node.clone()).collect()
}

#[tokio::test(start_paused = true)]
async fn each_zone_gets_a_probe_that_outlives_the_fault_and_then_the_faults_own_node() {
    let node = |name: &str, patch| {
        patched(patched(node_in(name, &name[..1]), json!({"metadata": {"labels": {"pool": "x"}}})), patch)
    };
    let mut nodes = Vec::from(["a1", "a2", "a3", "b1"].map(|name| node(name, json!({}))));
    nodes.extend([
        node("c1", json!({"spec": {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}})),
        node("d1", json!({"status": {"allocatable": {"pods": "1"}}})),
        node("e1", json!({"metadata": {"labels": {"kubernetes.io/os": "windows"}}})),
        control_plane("cp"),
    ]);
    let world = with(nodes);
    for (keys, expected) in [
        ("", &["a1", "a2", "a3", "b1"][..]),
        ("max: 3", &["a1", "a2", "b1"]),
        ("from: zones", &["a1", "b1"]),
        ("from: zones, tolerations: [{key: gpu, operator: Exists}]", &["a1", "b1", "c1"]),
    ] {
        assert_eq!(places(&world, &format!("{{node_selector: {{pool: x}}, {keys}}}")).await, expected, "{keys}");
    }
    assert_eq!(world.plan("probes: {}").await.probes.unwrap().passed_over, ["c1", "d1", "e1"]);
}

#[tokio::test(start_paused = true)]
async fn probes_that_would_change_the_outcome_or_measure_nothing_are_refused() {
    let quota = namespaced("ResourceQuota", "team", json!({"hard": {"pods": "10"}}));
    let budget = namespaced("PodDisruptionBudget", "all", json!({"maxUnavailable": 1, "selector": {}}));
    for (objects, changes, words) in [
        (vec![], "probes: {labels: {app: checkout}}", "Service default/checkout would select the probes"),
        (vec![budget], "", "budget default/all would count the probes"),
        (vec![quota], "", "would use up quota default/team"),
        (vec![], "probes: {node_selector: {pool: none}}", "no node can run a probe"),
        (vec![], "control: 'http://127.0.0.1:1/'", "`control` checks this machine's network"),
        (vec![], "targets: [{service: checkout, via: api-proxy}]", "remove `via`"),
    ] {
        let world = with(objects);
        let Ending::Refused(refusals) = start(&world, changes).ending().await else { panic!("{words}: not refused") };
        assert_says(&refusals.iter().find(|it| it.guard == Guard::Probes).unwrap().message, words);
        assert_eq!(world.writes(), [""; 0]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_probe_is_never_a_victim_although_someone_elses_daemon_is() {
    let daemon = |name: &str, labels: Value| {
        let owner =
            json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": name, "uid": name, "controller": true});
        let metadata = json!({"labels": labels, "ownerReferences": [owner]});
        patched(apiserver::manifests::pod(name, "n2"), json!({"metadata": metadata}))
    };
    let probe = daemon("probes", json!(crate::k8s::objects::probe_labels("probes")));
    let world = with(vec![probe, daemon("logs", json!({}))]);
    let runner = start(&world, "steps: [drain: {nodes: [n1]}, wait: 10s]");
    runner.step_began(2).await;
    ["default/probes", "default/logs"].iter().for_each(|pod| world.server.delete("pods", pod));
    let result = runner.result().await;
    let daemons = result.impact.iter().map(|row| row.object.as_str()).filter(|it| it.starts_with("DaemonSet"));
    assert_eq!(Vec::from_iter(daemons), ["DaemonSet default/logs"]);
}
