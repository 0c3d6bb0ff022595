//! The `evict` step.

use super::harness::{World, is_eviction};
use crate::model::StepOutcome;
use crate::terminal::exit::Exit;

fn surviving_pods(world: &World, before: &[serde_json::Value]) -> usize {
    world.server.list("pods").iter().filter(|pod| before.contains(pod)).count()
}

#[tokio::test(start_paused = true)]
async fn evicting_one_pod_of_three_passes() {
    let world = World::new();
    let before = world.server.list("pods");
    let result = world.drill("steps: [evict: {pods: {of: checkout, count: 1}}]").await;
    assert_eq!((Exit::of(&result), result.targets[0].failed), (Exit::Pass, 0), "{:?}", result.doubts);
    let convergence = &result.targets[0].convergence[0];
    assert_eq!((convergence.affected, convergence.ready_min, convergence.restored_s.is_some()), (1, 2, true));
    assert_eq!(surviving_pods(&world, &before), 2);
}

#[tokio::test(start_paused = true)]
async fn evicting_every_pod_with_no_budget_fails() {
    let result = World::new().drill("steps: [evict: {pods: {of: checkout, count: 3}}]").await;
    assert_eq!((Exit::of(&result), result.targets[0].convergence[0].ready_min), (Exit::Fail, 0));
}

#[tokio::test(start_paused = true)]
async fn a_second_eviction_waits_for_the_budget() {
    let world = World::with_budget(2);
    let before = world.server.list("pods");
    let result = world.drill("steps: [evict: {pods: {of: checkout, count: 2}}]").await;
    assert_eq!((Exit::of(&result), result.targets[0].convergence[0].ready_min), (Exit::Pass, 2));
    let [wait] = &result.faults[0].budget_waits[..] else { panic!("{:?}", result.faults) };
    assert_eq!((wait.budget.as_str(), wait.pods.len()), ("default/checkout", 1));
    assert_eq!(surviving_pods(&world, &before), 1);
}

#[tokio::test(start_paused = true)]
async fn a_budget_that_never_has_room_blocks_the_step() {
    let world = World::with_budget(3);
    let before = world.server.list("pods");
    let result = world.drill("steps: [evict: {pods: {of: checkout, count: 1}, timeout: 3s}]").await;
    assert_eq!((Exit::of(&result), result.steps[0].outcome), (Exit::Aborted, StepOutcome::Blocked));
    assert!(result.steps[0].detail.as_ref().unwrap().contains("default/checkout"));
    assert_eq!(surviving_pods(&world, &before), 3);
}

#[tokio::test(start_paused = true)]
async fn it_touches_no_node_and_needs_no_right_to() {
    let world = World::new();
    world.server.deny("patch", "nodes");
    let result = world.drill("steps: [evict: {pods: {of: checkout, count: 1}}]").await;
    assert_eq!((Exit::of(&result), result.changes.len()), (Exit::Pass, 0));
    let writes =
        world.server.calls(|call| call.is_write() && !["leases", "events"].contains(&call.resource().as_str()));
    assert!(matches!(&writes[..], [only] if is_eviction(&only.call)), "{:?}", world.writes());
}
