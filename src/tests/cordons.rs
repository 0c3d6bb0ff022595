//! Whose a cordon is, and that its undo cannot be overtaken.

use apiserver::{Fate, manifests};
use serde_json::json;
use tokio::time::sleep;

use super::harness::{MARK, Runner, World, not_undone, seconds};
use crate::analysis::result::RunResult;
use crate::changes::Undone;
use crate::k8s::objects::{DO_NOT_DISRUPT, SCALE_DOWN_DISABLED};
use crate::terminal::exit::Exit;

async fn cordon_n1(world: &World) -> Runner {
    let runner = world.start("steps: [cordon: {nodes: [n1]}, wait: 5m]");
    runner.step_began(2).await;
    assert!(world.is_cordoned("n1"));
    runner
}

async fn interrupt(runner: Runner) -> RunResult {
    runner.interrupt();
    runner.result().await
}

#[tokio::test(start_paused = true)]
async fn a_cordon_keeps_autoscalers_off_the_node_and_their_earlier_values_come_back() {
    let world = World::new();
    world.annotate("n1", SCALE_DOWN_DISABLED, Some("false"));
    let before = world.nodes();
    let runner = cordon_n1(&world).await;
    let annotations = &world.nodes()["n1"]["annotations"];
    assert_eq!([&annotations[SCALE_DOWN_DISABLED], &annotations[DO_NOT_DISRUPT]], ["true", "true"]);
    assert!(interrupt(runner).await.restored);
    assert_eq!(world.nodes(), before);
}

#[tokio::test(start_paused = true)]
async fn a_cordon_from_before_the_run_stays() {
    let world = World::new();
    world.set_cordon("n1", true);
    assert!(interrupt(cordon_n1(&world).await).await.restored);
    assert!(world.is_cordoned("n1") && world.nodes()["n1"]["annotations"].is_null());
}

#[tokio::test(start_paused = true)]
async fn a_cordon_that_someone_has_set_since_stays() {
    let world = World::new();
    cordon_n1(&world).await.kill();
    world.set_cordon("n1", false);
    world.set_cordon("n1", true);
    assert_eq!(world.restore(None).await.undone, [Undone::CordonedSince("kubectl".to_owned())]);
    assert!(world.is_cordoned("n1") && world.nodes()["n1"]["annotations"].is_null());
}

#[tokio::test(start_paused = true)]
async fn a_node_that_has_been_replaced_is_left_alone() {
    let world = World::new();
    let runner = cordon_n1(&world).await;
    world.server.delete("nodes", "n1");
    world.server.apply(manifests::patched(manifests::node("n1"), json!({"spec": {"unschedulable": true}})));
    assert!(interrupt(runner).await.restored && world.is_cordoned("n1"));
}

#[tokio::test(start_paused = true)]
async fn a_cordon_whose_mark_was_stripped_is_still_lifted() {
    let world = World::new();
    let before = world.nodes();
    let runner = cordon_n1(&world).await;
    world.annotate("n1", MARK, None);
    assert!(interrupt(runner).await.restored);
    assert_eq!(world.nodes(), before);
}

#[tokio::test(start_paused = true)]
async fn restore_lifts_a_cordon_whose_mark_was_stripped() {
    let world = World::new();
    cordon_n1(&world).await.kill();
    world.annotate("n1", MARK, None);
    assert_eq!(world.restore(None).await.undone, [Undone::MarkLost]);
    assert!(!world.is_cordoned("n1"));
}

#[tokio::test(start_paused = true)]
async fn a_cordon_whose_mark_was_damaged_is_not_called_restored() {
    let world = World::new();
    let runner = cordon_n1(&world).await;
    world.annotate("n1", MARK, Some("{"));
    let result = interrupt(runner.clone()).await;
    assert_eq!((Exit::of(&result), not_undone(&result)), (Exit::NotRestored, vec!["cordoned n1"]));
    assert!(!world.restore(None).await.is_complete && !world.restore(Some(&runner)).await.is_complete);
    assert!(world.is_cordoned("n1"));
}

#[tokio::test(start_paused = true)]
async fn a_cordon_that_is_still_on_its_way_cannot_arrive_after_the_undo() {
    let world = World::new();
    let before = world.nodes();
    world.spoil_once(|call| call.is("patch", "nodes"), Fate::Delay(seconds(30)));
    let runner = world.start("");
    runner.step_began(1).await;
    sleep(seconds(1)).await;
    assert!(interrupt(runner).await.restored);
    world.server.late_writes().await;
    assert_eq!(world.nodes(), before);
}
