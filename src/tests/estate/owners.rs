//! Pods count whoever owns them, in the plan, the drain and the analysis.

use apiserver::manifests::{namespaced, pod};

use super::*;
use crate::analysis::result::ImpactState;
use crate::model::Verdict;
use crate::tests::harness::{assert_says, is_eviction, seconds};

fn owned_by(manifest: Value, api_version: &str, kind: &str, name: &str) -> Value {
    let owner = json!({"apiVersion": api_version, "kind": kind, "name": name, "uid": name, "controller": true});
    patched(manifest, json!({"metadata": {"ownerReferences": [owner]}}))
}

#[tokio::test(start_paused = true)]
async fn an_operators_daemon_set_does_not_refuse_a_drain_and_its_pod_stays() {
    let set =
        owned_by(namespaced("DaemonSet", "calico", json!({})), "operator.tigera.io/v1", "Installation", "default");
    let agent = owned_by(pod("calico-a", "n1"), "apps/v1", "DaemonSet", "calico");
    let world = Estate::new().with(probed(deployment("backend", 3))).with(set).with(agent).world();
    let result = world.drill(TARGET).await;
    assert_eq!(result.verdict, Verdict::Pass);
    assert!(world.server.calls(is_eviction).iter().all(|logged| !logged.call.to_string().contains("calico")));
}

#[tokio::test(start_paused = true)]
async fn the_pods_of_a_rollout_are_its_own_in_the_findings_the_cause_and_the_impact() {
    const ROLLOUT: &str = "Rollout default/backend";
    let set = owned_by(
        namespaced("ReplicaSet", "backend-x", json!({"replicas": 2})),
        "argoproj.io/v1alpha1",
        "Rollout",
        "backend",
    );
    let replica = |name, node| {
        let labelled = patched(pod(name, node), json!({"metadata": {"labels": {"app": "backend"}}}));
        owned_by(labelled, "apps/v1", "ReplicaSet", "backend-x")
    };
    // The Deployment that its `workloadRef` names has the same selector, and no pod.
    let estate = Estate::new().with(deployment("backend", 0)).with(set);
    let world = estate.with(replica("backend-a", "n1")).with(replica("backend-b", "n1")).world();
    let runner = world.start(TARGET);
    runner.fault_has_lasted(seconds(1)).await;
    for name in ["backend-c", "backend-d"] {
        world.server.apply(replica(name, "n2"));
    }
    let result = runner.result().await;
    assert_eq!((&*cause(&result).object, row(&result, ROLLOUT).state), (ROLLOUT, ImpactState::Down));
    assert_eq!((&*result.findings[0].object, &*result.findings[0].rule), (ROLLOUT, "replicas-on-one-node"));
    assert!(result.findings.iter().all(|finding| finding.object != BACKEND));
    assert_eq!(fix(&result, ROLLOUT).yaml, None);
    assert_says(&fix(&result, ROLLOUT).advice, "spreads it over nodes");
}
