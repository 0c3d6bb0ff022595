//! `restore`: the Lease, the notes on it, and a dead run's commands. A real SIGKILL is in `tests/cli`.

use serde_json::json;
use tokio::time::{Instant, sleep};

use super::harness::{LEASE, Runner, World, seconds};
use crate::changes::restore::RestoreError;
use crate::journal::{CommandState, Record};

const CORDON: &str = "steps: [cordon: {nodes: [n1]}, wait: 5m]";
const SLOW_KILL: &str = "steps: [kill: {nodes: [n1], command: [after, 60, stop, n1], undo: [start, n1]}]";

/// Kills a runner one second into its first step.
async fn killed_in_mid_command(world: &World, steps: &str) -> Runner {
    let runner = world.start(steps);
    runner.step_began(1).await;
    sleep(seconds(1)).await;
    runner.kill();
    runner
}

#[tokio::test(start_paused = true)]
async fn it_is_refused_while_the_run_is_alive() {
    let world = World::new();
    world.start(CORDON).step_began(2).await;
    let refusal = world.try_restore(None, false).await.unwrap_err();
    assert!(matches!(refusal, RestoreError::LeaseIsLive { .. }), "{refusal}");
    assert!(world.is_cordoned("n1"));
}

#[tokio::test(start_paused = true)]
async fn it_waits_for_a_dead_runs_lease_to_lapse_and_is_safe_to_repeat() {
    let world = World::new();
    let runner = world.start(CORDON);
    runner.step_began(2).await;
    runner.kill();
    let killed = Instant::now();
    assert!(world.restore(None).await.is_complete && !world.is_cordoned("n1"));
    assert!((seconds(10)..seconds(14)).contains(&killed.elapsed()), "after {:?}", killed.elapsed());
    assert_eq!(world.server.get("leases", LEASE), None);

    let writes = world.writes();
    assert!(world.restore(None).await.is_complete);
    assert_eq!(world.writes(), writes);
}

#[tokio::test(start_paused = true)]
async fn a_note_that_cannot_be_read_is_named_and_kept() {
    for note in [r#"{"run": "dead", "id": 0, "kind": "isolate", "node": "n1"}"#, "{"] {
        let world = World::new();
        let annotations = json!({"gameday.dev/undo-dead-0": note});
        let metadata = json!({"name": "gameday", "namespace": "kube-system", "annotations": annotations});
        world.server.apply(json!({"kind": "Lease", "metadata": metadata}));
        let restored = world.restore(None).await;
        assert_eq!((restored.is_complete, restored.left.len()), (false, 1));
        assert_eq!(json!(world.notes()), annotations);

        assert!(world.drill("safety: {allow_stale_marks: true}").await.restored);
        assert_eq!(json!(world.notes()), annotations);
    }
}

#[tokio::test(start_paused = true)]
async fn commands_are_never_stored_in_the_cluster_or_taken_from_it() {
    let world = World::new();
    let runner = world.start("steps: [exec: {command: [set, pool], undo: [unset, pool]}, wait: 5m]");
    runner.step_began(2).await;
    runner.kill();
    assert!(!world.server.get("leases", LEASE).unwrap().to_string().contains("pool"));
    assert!(!world.restore(None).await.is_complete);
    assert_eq!(world.shell.history(), ["set pool"]);

    assert!(world.restore(Some(&runner)).await.is_complete);
    assert_eq!(world.shell.history(), ["set pool", "unset pool"]);
}

#[tokio::test(start_paused = true)]
async fn a_dead_runs_kill_command_is_waited_for_before_its_undo() {
    let world = World::new();
    let runner = killed_in_mid_command(&world, SLOW_KILL).await;
    assert!(world.restore(Some(&runner)).await.is_complete);
    world.shell.idle().await;
    assert!(world.server.has_power("n1"));
}

#[tokio::test(start_paused = true)]
async fn a_dead_runs_exec_command_is_ended_even_if_it_has_no_undo() {
    let world = World::new();
    let runner = killed_in_mid_command(&world, "steps: [exec: {command: [after, 60, set, pool]}]").await;
    assert!(world.restore(Some(&runner)).await.is_complete);
    world.shell.idle().await;
    assert_eq!(world.shell.flags(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn without_the_journal_a_command_that_may_still_act_gives_exit_6() {
    let world = World::new();
    killed_in_mid_command(&world, SLOW_KILL).await;
    assert!(!world.restore(None).await.is_complete);
    assert!(world.server.has_power("n1") && world.notes().len() == 1);
}

/// Kills a runner one second after its undo command has reached a state that `wanted` picks.
async fn killed_in_its_undo(world: &World, undo: &str, wanted: fn(&CommandState) -> bool) -> Runner {
    let runner = world.start(&format!("steps: [kill: {{nodes: [n1], command: [stop, n1], undo: {undo}, hold: 1s}}]"));
    runner.recorded(|record| matches!(record, Record::CommandState { undo: true, state, .. } if wanted(state))).await;
    sleep(seconds(1)).await;
    runner.kill();
    runner
}

#[tokio::test(start_paused = true)]
async fn without_the_journal_an_undo_that_may_still_act_gives_exit_6() {
    let world = World::new();
    killed_in_its_undo(&world, "[after, 120, start, n1]", |state| matches!(state, CommandState::Running { .. })).await;
    world.start_machine("n1").await;
    assert!(!world.restore(None).await.is_complete);
    assert!(world.try_restore(None, true).await.unwrap().is_complete);
}

#[tokio::test(start_paused = true)]
async fn an_undo_that_has_succeeded_is_not_run_again() {
    let world = World::new();
    let runner = killed_in_its_undo(&world, "[set, booting]", |state| *state == CommandState::Ended { ok: true }).await;
    assert!(!world.restore(Some(&runner)).await.is_complete);
    assert_eq!(world.shell.history(), ["stop n1", "set booting"]);

    world.start_machine("n1").await;
    assert!(world.restore(Some(&runner)).await.is_complete && world.notes().is_empty());
}
