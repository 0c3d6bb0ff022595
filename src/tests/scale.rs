//! Scales: whose count stands in the end, and that an undo cannot be overtaken.

use apiserver::{Call, Fate};
use tokio::time::sleep;

use super::harness::{Runner, World, seconds};
use crate::changes::Undone;
use crate::terminal::exit::Exit;

const TO_ZERO: &str = "steps: [scale: {workload: deployment/checkout, replicas: 0}]";

fn is_scaling(call: &Call) -> bool {
    call.is("patch", "deployments/scale")
}

/// Starts a drill that scales from 3 to 5 to 2, and returns once it has.
async fn scale_twice(world: &World) -> Runner {
    let runner = world.start(
        "steps: [scale: {workload: deployment/checkout, replicas: 5}, scale: {workload: deployment/checkout, replicas: 2},
                 wait: 2s]",
    );
    runner.step_began(3).await;
    assert_eq!(world.replicas(), 2);
    runner
}

/// Starts a scale to zero whose request takes a minute to arrive, and returns once it has been sent.
async fn send_a_slow_scale(world: &World) -> Runner {
    world.spoil_once(is_scaling, Fate::Delay(seconds(60)));
    let runner = world.start(TO_ZERO);
    runner.step_began(1).await;
    sleep(seconds(1)).await;
    assert_eq!((world.server.calls(is_scaling).len(), world.replicas()), (1, 3));
    runner
}

#[tokio::test(start_paused = true)]
async fn a_scale_is_timed_and_put_back() {
    let world = World::new();
    let result = world.drill("steps: [scale: {workload: deployment/checkout, replicas: 5}]").await;
    let convergence = &result.targets[0].convergence[0];
    assert_eq!((Exit::of(&result), convergence.wanted, convergence.affected), (Exit::Pass, 5, 2));
    assert_eq!((world.replicas(), world.notes().len()), (3, 0));
}

#[tokio::test(start_paused = true)]
async fn two_scales_are_put_back_to_the_first_count() {
    let world = World::new();
    assert!(scale_twice(&world).await.result().await.restored);
    assert_eq!(world.replicas(), 3);
}

#[tokio::test(start_paused = true)]
async fn someone_elses_count_stays_with_a_remark_even_if_the_run_once_had_it() {
    let world = World::new();
    let runner = scale_twice(&world).await;
    world.set_replicas(5);
    let result = runner.result().await;
    assert_eq!((world.replicas(), result.restored), (5, true));
    let remarks: Vec<_> = result.changes.into_iter().map(|change| change.detail).collect();
    assert_eq!(remarks, [Undone::ScaledSince(5).remark(), Undone::ScaledSince(5).remark()]);
}

#[tokio::test(start_paused = true)]
async fn restore_leaves_someone_elses_count_even_if_the_run_once_had_it() {
    for has_journal in [false, true] {
        let world = World::new();
        let runner = scale_twice(&world).await;
        runner.kill();
        world.set_replicas(5);
        let restored = world.restore(has_journal.then_some(&runner)).await;
        assert_eq!((world.replicas(), restored.undone), (5, vec![Undone::ScaledSince(5); 2]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_scale_that_is_still_on_its_way_cannot_arrive_after_the_undo() {
    let world = World::new();
    let runner = send_a_slow_scale(&world).await;
    runner.interrupt();
    assert!(runner.result().await.restored);
    world.server.late_writes().await;
    assert_eq!(world.replicas(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_dead_runs_scale_cannot_arrive_after_the_restore() {
    for has_journal in [false, true] {
        let world = World::new();
        let runner = send_a_slow_scale(&world).await;
        runner.kill();
        assert!(world.restore(has_journal.then_some(&runner)).await.is_complete);
        world.server.late_writes().await;
        assert_eq!(world.replicas(), 3);
    }
}

#[tokio::test(start_paused = true)]
async fn a_fence_whose_answer_is_lost_is_set_again() {
    let world = World::new();
    let runner = send_a_slow_scale(&world).await;
    world.spoil_once(is_scaling, Fate::ResetAfter);
    runner.interrupt();
    assert!(runner.result().await.restored);
    world.server.late_writes().await;
    assert_eq!(world.replicas(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_scale_that_only_the_journal_has_open_is_named_while_its_count_stands_and_never_written() {
    let world = World::new();
    let runner = scale_twice(&world).await;
    runner.kill();
    assert!(world.restore(None).await.is_complete);
    let again = world.restore(Some(&runner)).await;
    assert_eq!((again.is_complete, again.undone.len(), world.replicas()), (true, 0, 3));

    world.set_replicas(2);
    assert_eq!((world.restore(Some(&runner)).await.is_complete, world.replicas()), (false, 2));
}
