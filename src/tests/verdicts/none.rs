//! Targets that send nothing, and are timed by their endpoints.

use apiserver::{Fate, Timers, manifests};
use serde_json::json;

use super::{KILL, assert_doubts, assert_passes, assert_says, outputs, world_of};
use crate::analysis::compare::{ComparisonVerdict, compare};
use crate::analysis::result::{ImpactState, MeasuredBy, RunResult};
use crate::model::{DoubtId, StopCause, Verdict};
use crate::report;
use crate::tests::harness::{World, seconds, stop_cause};

const WATCHED: &str = "targets: [{service: checkout, protocol: none}]";

/// Three pods on n1 whose replacements take 6 s.
fn stacked() -> World {
    let timers = Timers { start_up: seconds(6), ..Timers::default() };
    World::with(timers, manifests::cluster_with(manifests::probed(manifests::stacked("checkout", 3, "n1"))))
}

/// A pod on each node.
fn spread() -> World {
    world_of(manifests::probed(manifests::deployment("checkout", 3)))
}

#[track_caller]
fn assert_silent_on_requests(result: &RunResult) {
    for text in outputs(result).into_iter().chain([report::run(result).html()]) {
        let line = text.lines().find(|line| line.to_lowercase().contains("request"));
        assert_eq!(line, None);
    }
    let target = &result.targets[0];
    assert!(target.sent + target.failed == 0 && target.windows.iter().all(|window| window.sent == 0));
}

#[tokio::test(start_paused = true)]
async fn a_gap_is_the_time_in_which_a_client_beside_it_fails() {
    let both = "targets: [{service: checkout, protocol: none}, {name: asked, service: checkout, rate: 100}]";
    let result = stacked().drill(both).await;
    let ([watched], [asked]) = (&result.targets[0].gaps[..], &result.targets[1].gaps[..]) else { panic!("{result:?}") };
    assert!(watched.duration_s > 3.0 && (watched.duration_s - asked.duration_s).abs() < 0.2, "{watched:?} {asked:?}");
    assert!((watched.start_s - asked.start_s).abs() < 0.2 && watched.sent == 0 && asked.sent > 300);
}

#[tokio::test(start_paused = true)]
async fn any_gap_fails_and_the_report_never_speaks_of_requests() {
    let result = stacked().drill(WATCHED).await;
    assert_eq!(result.verdict, Verdict::Fail);
    assert_says(&report::headline(&result), "no endpoint was serving; all three replicas were on n1");
    let row = result.impact_on(&result.targets[0]).unwrap();
    assert_eq!((row.state, row.measured_by), (ImpactState::Down, MeasuredBy::Endpoints));
    assert_eq!(result.targets[0].gaps[0].cause.as_ref().unwrap().rule, "replicas-on-one-node");
    assert_silent_on_requests(&result);
}

#[tokio::test(start_paused = true)]
async fn the_live_display_shows_a_gap_while_it_is_open() {
    let runner = stacked().start(WATCHED);
    runner.fault_has_lasted(seconds(5)).await;
    assert!(runner.open_gap_s().is_some_and(|open| open > 1.0), "{:?}", runner.open_gap_s());
    runner.result().await;
    assert_eq!(runner.open_gap_s(), None);
}

#[tokio::test(start_paused = true)]
async fn a_service_that_keeps_an_endpoint_passes_and_says_what_was_not_measured() {
    let result = spread().drill(WATCHED).await;
    assert_passes(&result);
    assert_says(&report::run(&result).markdown(), "Nothing was sent to checkout");
    assert_silent_on_requests(&result);
}

#[tokio::test(start_paused = true)]
async fn endpoints_with_no_readiness_probe_behind_them_prove_nothing() {
    let result = World::new().drill(WATCHED).await;
    assert_doubts(&result, &[DoubtId::EndpointsOnly]);
    assert_says(&result.doubts[0], "Deployment default/checkout has no readiness probe");
}

#[tokio::test(start_paused = true)]
async fn objectives_and_abort_limits_are_of_time() {
    assert_passes(&stacked().drill(&format!("{WATCHED}, objectives: {{max_gap: 10s, max_p99: 1ms}}")).await);
    let result = stacked().drill(&format!("{WATCHED}, objectives: {{min_availability: 90%}}")).await;
    assert_eq!(result.verdict, Verdict::Fail);
    assert_says(&result.objectives[0].observed, "of the time");
    for (limit, cause) in [("gap: 1s", StopCause::Gap), ("error_rate: 10%", StopCause::ErrorRate)] {
        let result = stacked().drill(&format!("{WATCHED}, abort: {{{limit}}}")).await;
        assert_eq!(stop_cause(&result), Some(cause));
        assert_silent_on_requests(&result);
    }
}

#[tokio::test(start_paused = true)]
async fn an_endpoint_that_is_published_unready_does_not_serve() {
    let world = stacked();
    world.server.patch("services", "default/checkout", json!({"spec": {"publishNotReadyAddresses": true}}));
    let result = world.drill(WATCHED).await;
    assert!(result.verdict == Verdict::Fail && result.targets[0].gaps[0].duration_s > 3.0, "{result:?}");
}

#[tokio::test(start_paused = true)]
async fn endpoints_cannot_clear_a_death() {
    let playbook = format!("{WATCHED}, {KILL}");
    assert_eq!(spread().foreseen(&playbook).await, [DoubtId::EndpointsOnly]);
    let result = spread().drill(&playbook).await;
    assert_doubts(&result, &[DoubtId::EndpointsOnly]);
    assert_silent_on_requests(&result);

    let result = stacked().drill(&playbook).await;
    assert_says(&report::headline(&result), "unavailable for at least");
}

#[tokio::test(start_paused = true)]
async fn a_stopping_pod_counts_as_serving_only_for_its_sleep() {
    let drill = async |sleep_s: u32| {
        let hook = json!({"preStop": {"sleep": {"seconds": sleep_s}}});
        let mut workload = manifests::probed(manifests::stacked("checkout", 3, "n1"));
        workload["spec"]["template"]["spec"]["containers"][0]["lifecycle"] = hook;
        let timers = Timers { start_up: seconds(3), termination: seconds(6), ..Timers::default() };
        World::with(timers, manifests::cluster_with(workload)).drill(WATCHED).await
    };
    assert_doubts(&drill(0).await, &[DoubtId::EndpointsOnly]);
    assert_passes(&drill(6).await);
}

#[tokio::test(start_paused = true)]
async fn a_lost_watch_is_no_pass() {
    let world = spread();
    let runner = world.start(&format!("{WATCHED}, steps: [drain: {{nodes: [n1]}}, wait: 30s]"));
    runner.step_began(2).await;
    world.spoil(|call| call.to_string().contains("endpointslices"), Fate::Fail(500));
    let result = runner.result().await;
    assert_eq!((result.verdict, stop_cause(&result)), (Verdict::Aborted, Some(StopCause::Blind)));
    assert_silent_on_requests(&result);
}

#[tokio::test(start_paused = true)]
async fn two_watched_runs_are_compared_by_their_gaps() {
    let before = stacked().drill(WATCHED).await;
    let world = stacked();
    world.server.apply(manifests::budget("checkout", 2));
    let after = world.drill(WATCHED).await;
    let comparison = compare(&before, &after, &[]);
    let text = report::comparison(&before, &after, &comparison).markdown();
    assert!(comparison.verdict == ComparisonVerdict::Better && !text.to_lowercase().contains("request"), "{text}");
}
