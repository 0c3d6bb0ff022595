//! Whatever befalls any one API call, a drill ends in one of two ways: the cluster is as it was, or the exit is 6 and
//! names exactly what is left.
//!
//! Each drill is rehearsed to learn its calls. Every write then meets every kind of mishap, but for Events, which meet
//! one, as each kind of read does. The seed draws the details of each mishap, and which of the repeated reads meets it.
//! `GAMEDAY_TEST_SEED` sets another.

mod cases;
mod judge;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use apiserver::{Call, Fate};
use parking_lot::Mutex;
use tokio::time::sleep;

use self::cases::{Case, Journal, Mishap, Script};
use self::judge::{Claim, Evidence, Outcome};
use super::harness::{Ending, Runner, SEED, World, in_paused_time, not_undone, seconds};
use crate::runs::replay;
use crate::terminal::exit::Exit;

const FEWEST_CASES: usize = 1000;
const SHARDS: usize = 4;

static CASES: LazyLock<Vec<Case>> = LazyLock::new(|| cases::all(*SEED));

#[test]
fn the_cluster_is_as_it_was_or_exit_6_names_what_is_left_1() {
    check_shard(0);
}

#[test]
fn the_cluster_is_as_it_was_or_exit_6_names_what_is_left_2() {
    check_shard(1);
}

#[test]
fn the_cluster_is_as_it_was_or_exit_6_names_what_is_left_3() {
    check_shard(2);
}

#[test]
fn the_cluster_is_as_it_was_or_exit_6_names_what_is_left_4() {
    check_shard(3);
}

fn check_shard(shard: usize) {
    let mut counts = BTreeMap::<Outcome, usize>::new();
    let mut failed = 0;
    for case in CASES.iter().skip(shard).step_by(SHARDS) {
        match catch_unwind(AssertUnwindSafe(|| in_paused_time(play(case)))) {
            Ok(outcome) => *counts.entry(outcome).or_default() += 1,
            Err(_) => {
                println!("FAILED with GAMEDAY_TEST_SEED={}: {case:?}", *SEED);
                failed += 1;
            }
        }
    }
    assert_eq!(failed, 0, "some cases failed");
    println!("{counts:?}");
    assert!(counts.values().sum::<usize>() >= FEWEST_CASES.div_ceil(SHARDS), "too few cases: {counts:?}");
    assert!(counts.contains_key(&Outcome::AsItWas) && counts.contains_key(&Outcome::Named), "{counts:?}");
}

async fn play(case: &Case) -> Outcome {
    let world = case.drill.world();
    let nodes_before = world.nodes();
    let runner = case.drill.start(&world);
    let script = Arc::new(Mutex::new(Script::new(case.clone())));
    world.server.script({
        let (script, runner) = (script.clone(), runner.clone());
        move |call: &Call| if call.client == runner.client { script.lock().fate(call, &runner) } else { Fate::Serve }
    });

    let claim = claim(&world, &runner, case).await;
    assert!(script.lock().has_struck(), "the call was never made");
    settle(&world, case).await;
    let unanswered = script.lock().unanswered();
    let evidence = Evidence { world: &world, nodes_before: &nodes_before, unanswered, mishap: case.mishap };
    let outcome = evidence.judge(&claim);

    // Exit 6 is no dead end: with the API server back, `restore RUN` finishes the job.
    if outcome == Outcome::Named {
        let restored = world.try_restore(Some(&runner), true).await.unwrap();
        settle(&world, case).await;
        let claim = Claim { is_exit_6: !restored.is_complete, left: restored.left, ..claim };
        assert_eq!(evidence.judge(&claim), Outcome::AsItWas, "after a further restore: {claim:?}");
    }
    outcome
}

/// Runs the drill, and `restore` if the runner is killed. Returns what gameday then says.
async fn claim(world: &World, runner: &Runner, case: &Case) -> Claim {
    match (runner.ending().await, case.mishap) {
        (Ending::Ran(result), _) => Claim {
            is_exit_6: Exit::of(&result) == Exit::NotRestored,
            left: not_undone(&result).into_iter().map(str::to_owned).collect(),
            irreversible: result.irreversible,
        },
        (Ending::Killed, Mishap::Death { journal, .. }) => {
            if journal == Journal::Synced {
                runner.journal.lose_unsynced();
            }
            let restored = world.restore((journal != Journal::Absent).then_some(runner)).await;
            // Only the run's report tells of a deleted Node, and drawing that is slow.
            let irreversible = if case.drill.deletes_a_node() {
                replay(runner.journal.text().as_bytes()).map(|report| report.irreversible).unwrap_or_default()
            } else {
                Vec::new()
            };
            Claim { is_exit_6: !restored.is_complete, left: restored.left, irreversible }
        }
        (Ending::NoPlan(_) | Ending::Refused(_), _) => Claim::default(),
        (Ending::Killed, mishap) => panic!("{mishap:?} kills no runner"),
    }
}

/// Waits until nothing is on its way any more, and the controllers have caught up.
async fn settle(world: &World, case: &Case) {
    world.server.late_writes().await;
    world.shell.idle().await;
    // A Job whose creation arrives late cuts nothing off, and the cluster removes it at its deadline.
    if world.notes().is_empty() && !world.nodes_with_isolators().is_empty() {
        assert!(world.isolators.are_idle() && case.is_of_creating_a_job(), "an isolator was left");
        sleep(Duration::from_mins(11)).await;
    }
    sleep(seconds(1)).await;
}
