//! Every failure after the first change was judged, and the journal that says so is whole.

use std::time::Duration;

use serde_json::json;
use tokio::time::sleep;

use super::{assert_passes, assert_says};
use crate::journal::requests::{Class, Outcome};
use crate::model::{DoubtId, Verdict};
use crate::report;
use crate::runs::replay;
use crate::tests::harness::{Runner, World, doubts, seconds};

const STEPS: &str = "steps: [cordon: {nodes: [n2]}, wait: 8s, uncordon: {}, wait: 3s, drain: {nodes: [n1]}, wait: 9s]";

/// A load balancer fails every request for 2 s, from 3 s into a step.
async fn outage_in_step(world: &World, runner: &Runner, step: usize) {
    runner.step_began(step).await;
    sleep(seconds(3)).await;
    *world.network.front_answers.lock() = Some(Outcome::Failed(Class::Status));
    sleep(seconds(2)).await;
    *world.network.front_answers.lock() = None;
}

#[tokio::test(start_paused = true)]
async fn an_outage_during_a_cordon_or_a_wait_fails_the_run() {
    for (step, action) in [(2, "cordoning n2"), (6, "draining n1")] {
        let world = World::new();
        let runner = world.start(STEPS);
        outage_in_step(&world, &runner, step).await;
        let result = runner.result().await;
        assert_eq!(result.verdict, Verdict::Fail);
        let headline = report::headline(&result).to_lowercase();
        assert_says(&headline, action);
        assert_says(&headline, "unavailable for 2");
    }
}

#[tokio::test(start_paused = true)]
async fn a_rollout_that_pauses_between_its_pods_is_measured_to_its_end() {
    let world = World::new();
    let replace_a_pod = || {
        let pod = world.server.list("pods")[0]["metadata"]["name"].as_str().unwrap().to_owned();
        world.server.delete("pods", &format!("default/{pod}"));
    };
    let set_outdated = |value| {
        world.server.patch(
            "deployments",
            "default/checkout",
            json!({"metadata": {"annotations": {"outdated-pod": value}}}),
        );
    };
    let runner = world.start("steps: [exec: {command: [is-unset, x]}], objectives: {max_convergence: 5s}");
    runner.fault_has_lasted(Duration::ZERO).await;
    set_outdated(Some("yes"));
    replace_a_pod();
    sleep(seconds(10)).await;
    replace_a_pod();
    set_outdated(None);
    let result = runner.result().await;
    assert_eq!(result.verdict, Verdict::Fail);
    assert!(result.targets[0].convergence[0].restored_s > Some(10.0));
}

#[tokio::test(start_paused = true)]
async fn a_harmless_cordon_is_no_fault() {
    let result = World::new().drill(STEPS).await;
    assert_passes(&result);
    assert_eq!(result.faults.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_journal_that_lacks_any_lines_is_never_a_pass_or_a_green_junit_file() {
    for has_outage in [false, true] {
        let world = World::new();
        let runner = world.start("steps: [drain: {nodes: [n1]}, wait: 6s], targets: [{service: checkout, rate: 2}]");
        if has_outage {
            outage_in_step(&world, &runner, 2).await;
        }
        assert_eq!(runner.result().await.verdict, if has_outage { Verdict::Fail } else { Verdict::Pass });

        let journal = runner.journal.text();
        let lines: Vec<_> = journal.split_inclusive('\n').collect();
        for (from, count) in (1..lines.len() - 1).flat_map(|from| [(from, 1), (from, 25)]) {
            let cut = [&lines[..from], &lines[(from + count).min(lines.len() - 1)..]].concat().concat();
            let result = replay(cut.as_bytes()).unwrap();
            assert_eq!(result.verdict, if has_outage { Verdict::Fail } else { Verdict::Inconclusive });
            assert!(doubts(&result).contains(&DoubtId::DamagedJournal), "{count} from line {from}");
            let junit = report::junit(&result);
            assert!(junit.contains("<failure") || junit.contains("<error"), "{junit}");
        }
    }
}
