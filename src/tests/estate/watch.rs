//! Watches of what others do: each deed is a fault, and each gap is laid to the right one, or to none.

use std::collections::BTreeMap;

use apiserver::Fate;
use apiserver::manifests::{deployment, probed};
use serde_json::json;
use tokio::time::sleep;

use super::{BACKEND, DNS, Estate, FRONTEND, TARGET, TRAEFIK, cause, only_gap};
use crate::analysis::result::RunResult;
use crate::journal::Record;
use crate::model::{StepKind, Time, Verdict};
use crate::report;
use crate::tests::harness::{Watcher, World, assert_says, seconds};

fn faults(result: &RunResult) -> Vec<(StepKind, String)> {
    result.faults.iter().map(|fault| (fault.kind, fault.nodes.join(","))).collect()
}

/// Each of the first target's gaps of over a second, as its fault and the object that is blamed.
fn blame(result: &RunResult) -> Vec<(Option<usize>, &str)> {
    let long = result.targets[0].gaps.iter().filter(|gap| gap.duration_s > 1.0);
    long.map(|gap| (gap.fault, gap.cause.as_ref().map_or("", |cause| cause.object.as_str()))).collect()
}

/// A pod of `checkout` on each node, which outlives its endpoint.
fn sound() -> World {
    World::with(Default::default(), apiserver::manifests::cluster_with(probed(deployment("checkout", 3))))
}

const CHECKOUT: &str = "targets: [{service: checkout, rate: 20}]";

#[tokio::test(start_paused = true)]
async fn an_outside_drain_has_the_gap_the_cause_and_the_recovery_of_a_drill() {
    let drill = Estate::new().drain("n1").await;
    let world = Estate::new().world();
    let watcher = Watcher::start(&world, TARGET).await;
    world.drain_by_hand("n1").await;
    sleep(seconds(20)).await;
    let watch = watcher.finish().await;

    assert_eq!((watch.verdict, faults(&watch)), (Verdict::Fail, vec![(StepKind::Drain, "n1".into())]));
    assert_eq!((&cause(&watch).object, &cause(&watch).rule), (&cause(&drill).object, &cause(&drill).rule));
    assert!((only_gap(&watch).duration_s - only_gap(&drill).duration_s).abs() < 0.2);
    let restored = |result: &RunResult| result.targets[0].convergence[0].restored_s.unwrap();
    assert!((restored(&watch) - restored(&drill)).abs() < 0.2);
    let states =
        |result: &RunResult| BTreeMap::from_iter(result.impact.iter().map(|row| (row.object.clone(), row.state)));
    assert_eq!(states(&watch), states(&drill));
    assert!(watch.complete && watch.stopped.is_none() && watch.changes.is_empty() && world.is_cordoned("n1"));
}

#[tokio::test(start_paused = true)]
async fn of_overlapping_drains_each_has_the_gap_that_it_made() {
    let world = Estate::new().with(apiserver::manifests::node("n4")).world();
    let watcher = Watcher::start(&world, TARGET).await;
    // A surge upgrade: the pool is cordoned first, and a node is begun before the last has settled.
    ["n2", "n3"].into_iter().for_each(|node| world.set_cordon(node, true));
    sleep(seconds(1)).await;
    world.drain_by_hand("n3").await;
    sleep(seconds(7)).await;
    world.drain_by_hand("n2").await;
    sleep(seconds(20)).await;
    let result = watcher.finish().await;

    let drain = |node: &str| faults(&result).iter().position(|it| *it == (StepKind::Drain, node.to_owned()));
    assert_eq!(result.faults.len(), 2, "{:?}", faults(&result));
    assert_eq!(blame(&result), [(drain("n3"), TRAEFIK), (drain("n2"), DNS)]);
}

#[tokio::test(start_paused = true)]
async fn two_faults_of_one_node_are_told_apart_by_their_times() {
    let world = sound();
    let watcher = Watcher::start(&world, CHECKOUT).await;
    for cordoned in [true, false, true] {
        world.set_cordon("n1", cordoned);
        sleep(seconds(30)).await;
    }
    let result = watcher.finish().await;

    assert_eq!(faults(&result), vec![(StepKind::Cordon, "n1".to_owned()); 2]);
    for fault in &result.faults {
        let at = result.started_at + std::time::Duration::from_secs_f64(fault.start_s);
        assert_says(&report::run(&result).markdown(), &format!("cordon n1 at {}", at.format("%H:%M:%S")));
    }
}

#[tokio::test(start_paused = true)]
async fn a_lost_node_is_timed_from_its_death_and_not_from_when_it_was_missed() {
    let world = Estate::new().world();
    let watcher = Watcher::start(&world, TARGET).await;
    let died_s = watcher.recorder.clock.now().seconds();
    world.server.set_power("n1", false);
    sleep(seconds(40)).await;
    let result = watcher.finish().await;
    assert_eq!(faults(&result), [(StepKind::NodeLost, "n1".into())]);
    assert!((result.faults[0].start_s - died_s).abs() < 0.2, "{died_s} {:?}", result.faults[0]);
    let both = format!("{BACKEND}, {FRONTEND}");
    assert_eq!((result.verdict, blame(&result)), (Verdict::Fail, vec![(Some(0), both.as_str())]));
}

#[tokio::test(start_paused = true)]
async fn a_harmless_drain_passes_and_the_removal_of_its_node_is_no_loss() {
    let world = sound();
    let watcher = Watcher::start(&world, CHECKOUT).await;
    world.drain_by_hand("n1").await;
    sleep(seconds(10)).await;
    world.server.set_power("n1", false);
    world.server.delete("nodes", "n1");
    sleep(seconds(20)).await;
    let result = watcher.finish().await;
    assert_eq!(faults(&result), [(StepKind::Drain, "n1".into()), (StepKind::NodeRemoved, "n1".into())]);
    assert_eq!(result.verdict, Verdict::Pass, "{}", report::terminal(&result));
}

#[tokio::test(start_paused = true)]
async fn a_watch_in_which_nothing_was_put_to_the_test_is_no_pass() {
    let world = sound();
    let result = Watcher::start(&world, CHECKOUT).await.finish().await;
    assert_eq!(result.verdict, Verdict::Inconclusive);
    assert_says(&report::headline(&result), "No cordon, drain, node loss or rollout was seen");

    let watcher = Watcher::start(&world, CHECKOUT).await;
    world.set_cordon("n1", true);
    sleep(seconds(90)).await;
    let result = watcher.finish().await;
    assert_eq!(faults(&result), [(StepKind::Cordon, "n1".into())]);
    assert_eq!(result.verdict, Verdict::Inconclusive, "{}", report::terminal(&result));
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_ends_before_the_recovery_is_no_pass() {
    let timers = apiserver::Timers { start_up: seconds(30), ..Default::default() };
    let world = World::with(timers, apiserver::manifests::cluster());
    let watcher = Watcher::start(&world, CHECKOUT).await;
    world.drain_by_hand("n1").await;
    sleep(seconds(5)).await;
    let result = watcher.finish().await;
    assert_eq!(result.verdict, Verdict::Inconclusive, "{}", report::terminal(&result));
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_was_blind_to_the_endpoints_is_no_pass() {
    let world = sound();
    let watcher = Watcher::start(&world, "targets: [{service: checkout, protocol: none}]").await;
    world.drain_by_hand("n1").await;
    sleep(seconds(20)).await;
    world.spoil(|call| call.to_string().contains("endpointslices"), Fate::Fail(500));
    world.server.cut_watches();
    sleep(seconds(30)).await;
    world.mend();
    sleep(seconds(30)).await;
    let result = watcher.finish().await;
    assert_eq!((result.verdict, &result.stopped), (Verdict::Inconclusive, &None), "{}", report::terminal(&result));
}

#[tokio::test(start_paused = true)]
async fn a_gap_with_no_fault_fails_and_is_not_laid_to_a_drain_beside_it() {
    let world = sound();
    let watcher = Watcher::start(&world, CHECKOUT).await;
    world.drain_by_hand("n1").await;
    sleep(seconds(60)).await;
    world.set_replicas(0);
    sleep(seconds(5)).await;
    world.set_replicas(3);
    sleep(seconds(10)).await;
    let is_told = |record: &Record| matches!(record, Record::GapsOpened { targets } if *targets == ["checkout"]);
    assert!(watcher.journal.time_of(is_told).is_some());
    let result = watcher.finish().await;
    assert_eq!((result.verdict, blame(&result)), (Verdict::Fail, vec![(None, "")]));
    assert_says(&report::headline(&result), "ith no fault to account for it, checkout was unavailable");
}

#[tokio::test(start_paused = true)]
async fn a_rollout_of_a_hop_is_a_fault_and_that_of_a_stranger_is_none() {
    let world = Estate::new().world();
    let watcher = Watcher::start(&world, TARGET).await;
    for name in ["redis", "backend"] {
        let restarted = json!({"spec": {"template": {"metadata": {"annotations": {"restartedAt": "now"}}}}});
        world.server.patch("deployments", &format!("default/{name}"), restarted);
        sleep(seconds(1)).await;
        // As `Recreate` does.
        for pod in world.server.list("pods").iter().filter(|pod| pod["metadata"]["labels"]["app"] == name) {
            world.server.delete("pods", &format!("default/{}", pod["metadata"]["name"].as_str().unwrap()));
        }
        sleep(seconds(20)).await;
    }
    let result = watcher.finish().await;
    assert_eq!((faults(&result), &*result.steps[0].subject), (vec![(StepKind::Rollout, String::new())], BACKEND));
    assert_eq!(blame(&result), [(Some(0), BACKEND)]);
}

#[tokio::test(start_paused = true)]
async fn what_memory_has_let_go_is_still_in_the_report() {
    let world = Estate::new().world();
    let watcher = Watcher::start(&world, &TARGET.replace("rate: 20", "rate: 2")).await;
    world.drain_by_hand("n1").await;
    sleep(seconds(11 * 60)).await;
    let (from, to) = (Time::ZERO, Time::from_seconds(5.0));
    assert_eq!(watcher.recorder.ask(|analysis| analysis.log().targets[0].traffic.tally(from, to).sent()), 0);
    assert_eq!(blame(&watcher.finish().await), [(Some(0), BACKEND)]);
}

#[tokio::test(start_paused = true)]
async fn two_watches_run_beside_a_drill_and_see_its_drain() {
    let world = sound();
    let watchers = [Watcher::start(&world, CHECKOUT).await, Watcher::start(&world, CHECKOUT).await];
    assert_eq!(world.drill("").await.verdict, Verdict::Pass);
    sleep(seconds(5)).await;
    for watcher in watchers {
        let result = watcher.finish().await;
        assert_eq!((result.verdict, faults(&result)), (Verdict::Pass, vec![(StepKind::Drain, "n1".into())]));
    }
}
