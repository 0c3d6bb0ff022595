//! Spot reclaims, which ask no budget.

use apiserver::{Timers, manifests};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::harness::{World, assert_says, is_eviction, seconds};
use crate::model::{Guard, Verdict};
use crate::report;

const PREEMPT: &str = "steps: [preempt: {nodes: [n1], grace: 5s}], safety: {allow_preempt: true}";

/// Three pods on n1, of which a budget keeps this many.
fn stacked(min_available: u32, pod_spec: Value) -> World {
    let patch = json!({"spec": {"template": {"spec": pod_spec}}});
    let cluster = manifests::cluster_with(manifests::patched(manifests::stacked("checkout", 3, "n1"), patch));
    World::with(Timers::default(), [cluster, vec![manifests::budget("checkout", min_available)]].concat())
}

#[tokio::test(start_paused = true)]
async fn it_takes_at_once_what_a_drain_takes_in_turn() {
    let drained = stacked(2, json!({})).drill("").await;
    assert_eq!((drained.verdict, drained.targets[0].convergence[0].ready_min), (Verdict::Pass, 2));

    let world = stacked(2, json!({}));
    let before = world.nodes();
    let plan = report::plan(&world.plan(PREEMPT).await);
    assert_says(
        &plan,
        "budget default/checkout (minAvailable: 2) is broken: it allows 1 of its pods to go, and 3 will",
    );
    let result = world.drill(PREEMPT).await;
    assert_eq!((result.verdict, result.targets[0].convergence[0].ready_min), (Verdict::Fail, 0));
    assert!(result.interference.is_empty() && world.server.calls(is_eviction).is_empty());
    assert_eq!(world.nodes(), before);
    assert_says(&result.fixes[0].advice, "A reclaim ignores it");
}

#[tokio::test(start_paused = true)]
async fn a_pod_gets_the_shorter_of_the_grace_and_its_own_and_is_never_deleted_by_force() {
    for (own, given) in [(30, 5), (2, 2), (0, 1)] {
        let world = stacked(2, json!({"terminationGracePeriodSeconds": own}));
        world.drill(PREEMPT).await;
        let deletions = world.server.calls(|call| call.is("delete", "pods"));
        assert_eq!(Vec::from_iter(deletions.iter().map(|it| &it.call.body["gracePeriodSeconds"])), [given; 3]);
    }
}

#[tokio::test(start_paused = true)]
async fn it_does_not_refute_that_a_budget_blocks_a_drain() {
    let result = stacked(3, json!({})).drill(PREEMPT).await;
    assert!(result.findings.iter().any(|finding| finding.rule == "pdb-blocks-drain"), "{:?}", result.findings);
}

#[tokio::test(start_paused = true)]
async fn it_needs_consent_and_loses_no_data_unasked() {
    let guards =
        async |world: World, playbook| Vec::from_iter(world.plan(playbook).await.refusals.iter().map(|it| it.guard));
    assert_eq!(guards(stacked(2, json!({})), "steps: [preempt: {nodes: [n1]}]").await, [Guard::Preempt]);
    assert_eq!(guards(stacked(2, json!({"volumes": [{"emptyDir": {}}]})), PREEMPT).await, [Guard::Drain]);
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_was_stopping_already_is_left_to_it() {
    let timers = Timers { termination: seconds(40), ..Timers::default() };
    let world = World::with(timers, manifests::cluster_with(manifests::stacked("checkout", 3, "n1")));
    let old = format!("default/{}", world.server.list("pods")[0]["metadata"]["name"].as_str().unwrap());
    world.server.patch("pods", &old, json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}));
    sleep(seconds(5)).await;
    let plan = world.plan(PREEMPT).await;
    let fate = plan.faults[0].forecast.pods.iter().find(|it| it.pod == old).unwrap();
    assert_says(&fate.detail, "stopping already");
    world.drill(PREEMPT).await;
    let taken = plan.faults[0].forecast.displaced;
    assert!(taken > 0 && world.server.calls(|call| call.is("delete", "pods")).len() == taken);
}
