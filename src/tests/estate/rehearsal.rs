//! Drains with `covering` and `on_trouble: continue`: which nodes they take, and what they give credit for.

use apiserver::manifests::{budget, deployment, node, one_on_each_node, probed, stacked};
use apiserver::{Call, Timers};
use serde_json::{Value, json};

use super::{BACKEND, DNS, Estate, TARGET, TRAEFIK, service_at, with_pod_spec};
use crate::analysis::result::{ImpactState, RunResult};
use crate::model::{DoubtId, StepOutcome, Verdict};
use crate::report;
use crate::tests::harness::{World, assert_says, doubts, seconds};

const COVER: &str = "steps: [drain: {nodes: {covering: true}, on_trouble: continue, blocked_timeout: 3s}]";

/// Nodes `n1` and on, and a Service for each of these Deployments.
fn world_of(nodes: usize, deployments: Vec<Value>) -> World {
    let mut manifests: Vec<_> = (1..=nodes).map(|number| node(&format!("n{number}"))).collect();
    for (deployment, host) in deployments.into_iter().zip(2..) {
        manifests.push(service_at(deployment["metadata"]["name"].as_str().unwrap(), host));
        manifests.push(probed(deployment));
    }
    World::with(Timers { start_up: seconds(2), ..Timers::default() }, manifests)
}

/// A playbook that watches every Service.
fn covering(world: &World) -> String {
    let target = |service: &Value| json!({"service": service["metadata"]["name"], "protocol": "none"});
    format!("targets: {}, {COVER}", Value::from_iter(world.server.list("services").iter().map(target)))
}

async fn rehearse(world: &World) -> RunResult {
    let before = world.nodes();
    let result = world.drill(&covering(world)).await;
    assert!(result.restored && world.nodes().keys().all(|node| !world.is_cordoned(node)), "{before:?}");
    result
}

fn drained(result: &RunResult) -> Vec<&str> {
    result.faults.iter().map(|fault| fault.nodes[0].as_str()).collect()
}

fn state(result: &RunResult, target: &str) -> ImpactState {
    let target = result.targets.iter().find(|it| it.name == target).unwrap();
    result.impact_on(target).unwrap().state
}

#[track_caller]
fn why_not_tested<'a>(result: &'a RunResult, target: &str) -> &'a str {
    let found = result.not_tested.iter().find(|it| it.what == target);
    &found.unwrap_or_else(|| panic!("{}", report::terminal(result))).why
}

#[tokio::test(start_paused = true)]
async fn it_takes_only_the_nodes_that_some_service_needs() {
    let world = world_of(5, vec![stacked("a", 2, "n2"), stacked("b", 1, "n4"), one_on_each_node("wide", 4)]);
    let result = rehearse(&world).await;
    assert_eq!((result.verdict, drained(&result)), (Verdict::Fail, vec!["n2", "n4"]));
    assert_eq!(["a", "b"].map(|name| state(&result, name)), [ImpactState::Down; 2]);
    assert!(result.not_tested.is_empty(), "{:?}", result.not_tested);
}

#[tokio::test(start_paused = true)]
async fn services_that_survive_their_worst_drain_pass() {
    let result = rehearse(&world_of(3, vec![deployment("a", 3), deployment("b", 3)])).await;
    assert_eq!((result.verdict, drained(&result).len()), (Verdict::Pass, 1), "{}", report::terminal(&result));
}

#[tokio::test(start_paused = true)]
async fn every_hop_of_a_target_has_its_turn() {
    let result = Estate::new().world().drill(&format!("{TARGET}, {COVER}")).await;
    let causes: Vec<_> = result.targets[0].gaps.iter().map(|gap| &gap.cause.as_ref().unwrap().object).collect();
    assert!([BACKEND, DNS, TRAEFIK].iter().all(|hop| causes.iter().any(|cause| cause.contains(hop))), "{causes:?}");
}

#[tokio::test(start_paused = true)]
async fn it_goes_past_a_budget_and_does_not_pass_what_that_held() {
    let world = world_of(3, vec![stacked("ledger", 2, "n1"), stacked("search", 1, "n2")]);
    world.server.apply(budget("ledger", 2));
    let result = rehearse(&world).await;
    assert_eq!((drained(&result), &result.stopped), (vec!["n1", "n2"], &None));
    assert_eq!((result.steps[0].outcome, state(&result, "search")), (StepOutcome::Blocked, ImpactState::Down));
    assert_says(why_not_tested(&result, "ledger"), "budget default/ledger blocked the drain of n1");

    let world = world_of(3, vec![stacked("ledger", 2, "n1"), deployment("sound", 3)]);
    world.server.apply(budget("ledger", 2));
    let result = rehearse(&world).await;
    assert_eq!(result.verdict, Verdict::Inconclusive);
    assert!(doubts(&result).contains(&DoubtId::DrainBlocked), "{}", report::terminal(&result));
}

#[tokio::test(start_paused = true)]
async fn named_nodes_go_on_past_a_budget_only_if_the_playbook_says_so() {
    for (key, nodes) in [("on_trouble: continue", &["n1", "n2"][..]), ("on_trouble: stop", &["n1"])] {
        let world = World::with_budget(3);
        let result = world.drill(&format!("steps: [drain: {{nodes: [n1, n2], timeout: 3s, {key}}}]")).await;
        assert!(drained(&result) == nodes && result.verdict != Verdict::Pass, "{}", report::terminal(&result));
        assert!(result.restored && !world.is_cordoned("n1") && !world.is_cordoned("n2"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_finds_no_room_fails_its_service_and_the_rest_are_still_tested() {
    let pinned = with_pod_spec(deployment("pinned", 1), json!({"nodeSelector": {"kubernetes.io/hostname": "n1"}}));
    let result = rehearse(&world_of(3, vec![pinned, stacked("search", 1, "n2")])).await;
    assert_eq!((result.verdict, drained(&result), &result.stopped), (Verdict::Fail, vec!["n1", "n2"], &None));
    assert_eq!(["pinned", "search"].map(|name| state(&result, name)), [ImpactState::Down; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_service_whose_worst_node_may_not_be_drained_is_not_passed_on_a_lesser_one() {
    let scratch = with_pod_spec(stacked("scratch", 1, "n1"), json!({"volumes": [{"name": "data", "emptyDir": {}}]}));
    let world = world_of(3, vec![stacked("a", 2, "n1"), deployment("sound", 3)]);
    world.server.apply(scratch);
    tokio::time::sleep(seconds(5)).await;
    let result = rehearse(&world).await;
    assert!(result.verdict == Verdict::Inconclusive && !drained(&result).contains(&"n1") && !result.faults.is_empty());
    assert_says(why_not_tested(&result, "a"), "taking n1 would lose the emptyDir data of default/scratch");
}

#[tokio::test(start_paused = true)]
async fn a_death_in_a_later_turn_is_undone_by_restore() {
    let world = world_of(3, vec![stacked("a", 1, "n1"), stacked("b", 1, "n2")]);
    let runner = world.start(&covering(&world));
    while !world.is_cordoned("n2") {
        tokio::time::sleep(seconds(1) / 10).await;
    }
    runner.kill();
    assert!(world.restore(None).await.is_complete);
    assert!(world.nodes().keys().all(|node| !world.is_cordoned(node)) && world.notes().is_empty());
}

#[tokio::test(start_paused = true)]
async fn many_targets_share_their_watches_and_each_keeps_its_own_figures() {
    let mut deployments: Vec<_> = (0..30).map(|number| deployment(&format!("app-{number}"), 3)).collect();
    deployments.push(stacked("weak", 2, "n2"));
    let world = world_of(3, deployments);
    let result = rehearse(&world).await;
    let harmed = result.targets.iter().filter(|target| !target.gaps.is_empty()).map(|target| target.name.as_str());
    assert_eq!((Vec::from_iter(harmed), drained(&result)), (vec!["weak"], vec!["n2"]));
    assert!(result.not_tested.is_empty() && result.doubts.is_empty(), "{}", report::terminal(&result));
    assert!(world.server.calls(|call: &Call| call.is("watch", "endpointslices")).len() < 10);
}
