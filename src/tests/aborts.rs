//! Every way of stopping a drill early. Real signals are in `tests/cli`.

use std::sync::atomic::Ordering;

use apiserver::{Fate, Timers, manifests};
use chrono::{TimeDelta, Timelike, Utc};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::harness::{LEASE, Runner, World, is_eviction, seconds, stop_cause};
use crate::analysis::result::{RunResult, Unconverged};
use crate::changes::abort;
use crate::journal::Record;
use crate::model::{StepOutcome, StopCause, Verdict};
use crate::terminal::exit::Exit;

const THROTTLED: Fate = Fate::Answer(429, r#"{"message": "throttled", "details": {"retryAfterSeconds": 0}}"#);
const CONTROL: &str = "control: 'http://127.0.0.1:1/'";

/// A drain of n1 that asks for an eviction ten times a second, so that one which went on after a stop would show.
struct StuckDrain {
    world: World,
    runner: Runner,
}

impl StuckDrain {
    async fn start(changes: &str) -> Self {
        let world = World::new();
        world.spoil(is_eviction, THROTTLED);
        let runner = world.start(changes);
        runner.step_began(1).await;
        sleep(seconds(1)).await;
        assert!(world.is_cordoned("n1"));
        Self { world, runner }
    }

    /// Asserts that the evictions end, and then the cordon, within a second of `due`.
    async fn assert_stops(self, cause: StopCause, due: Instant) -> RunResult {
        let result = self.runner.result().await;
        assert_eq!((stop_cause(&result), result.steps[0].outcome), (Some(cause), StepOutcome::Aborted));
        assert!(result.restored && !self.world.is_cordoned("n1"));
        let last_eviction = self.world.server.calls(is_eviction).pop().unwrap().at;
        let uncordon = self.world.server.calls(|call| call.is("patch", "nodes")).pop().unwrap().at;
        assert!(last_eviction < uncordon, "an eviction came {:?} after the uncordon", last_eviction - uncordon);
        assert!(uncordon < due + seconds(1), "the uncordon was {:?} late", uncordon - due);
        assert!(uncordon + seconds(1) > due, "the uncordon was {:?} early", due - uncordon);
        result
    }

    /// As `assert_stops`, for a cause that has just come about.
    async fn assert_aborts_now(self, cause: StopCause) {
        assert_eq!(Exit::of(&self.assert_stops(cause, Instant::now()).await), Exit::Aborted);
    }
}

#[tokio::test(start_paused = true)]
async fn a_signal_stops_the_drill() {
    let drain = StuckDrain::start("").await;
    drain.runner.interrupt();
    drain.assert_aborts_now(StopCause::Signal).await;
}

#[tokio::test(start_paused = true)]
async fn gameday_abort_stops_the_drill() {
    let drain = StuckDrain::start("").await;
    abort::request(&drain.world.cluster("abort"), "ana").await.unwrap();
    drain.assert_aborts_now(StopCause::Requested).await;
}

#[tokio::test(start_paused = true)]
async fn gameday_abort_stops_a_drill_that_is_still_in_its_baseline() {
    let world = World::new();
    let runner = world.start("baseline: 1m");
    sleep(seconds(1)).await;
    abort::request(&world.cluster("abort"), "ana").await.unwrap();
    let result = runner.result().await;
    assert_eq!((stop_cause(&result), result.steps.len()), (Some(StopCause::Requested), 0));
    assert_eq!(world.server.get("leases", LEASE), None);
}

#[tokio::test(start_paused = true)]
async fn max_duration_stops_the_drill() {
    let due = Instant::now() + seconds(8);
    StuckDrain::start("abort: {max_duration: 8s}").await.assert_stops(StopCause::MaxDuration, due).await;
}

#[tokio::test(start_paused = true)]
async fn a_check_that_fails_stops_the_drill() {
    let drain = StuckDrain::start("abort: {check: {command: [is-unset, alarm], every: 200ms}}").await;
    drain.world.shell.set_flag("alarm");
    drain.assert_aborts_now(StopCause::Check).await;
}

#[tokio::test(start_paused = true)]
async fn the_end_of_working_hours_stops_the_drill() {
    let closes = (Utc::now() + TimeDelta::seconds(90)).with_second(0).unwrap().with_nanosecond(0).unwrap();
    let (from, to) = ((closes - TimeDelta::hours(1)).format("%H:%M"), closes.format("%H:%M"));
    let world = World::new();
    let window = format!("safety: {{window: {{from: '{from}', to: '{to}', timezone: UTC}}}}");
    let result = world.drill(&format!("{window}, steps: [cordon: {{nodes: [n1]}}, wait: 5m]")).await;
    assert_eq!(stop_cause(&result), Some(StopCause::WindowClosed));
    let late_s = result.steps[1].end_s - (closes - result.started_at).as_seconds_f64();
    assert!((0.0..0.5).contains(&late_s), "it stopped {late_s} s late");
    assert!(!world.is_cordoned("n1"));
}

#[tokio::test(start_paused = true)]
async fn deleting_the_lease_stops_the_drill() {
    let drain = StuckDrain::start("").await;
    drain.world.server.delete("leases", LEASE);
    drain.assert_aborts_now(StopCause::LeaseLost).await;
}

#[tokio::test(start_paused = true)]
async fn taking_the_lease_stops_the_drill_and_the_taker_keeps_it() {
    let drain = StuckDrain::start("").await;
    let server = drain.world.server.clone();
    server.patch("leases", LEASE, json!({"spec": {"holderIdentity": "another"}}));
    drain.assert_aborts_now(StopCause::LeaseLost).await;
    assert_eq!(server.get("leases", LEASE).unwrap()["spec"]["holderIdentity"], "another");
}

#[tokio::test(start_paused = true)]
async fn ten_seconds_without_a_renewal_stop_the_drill() {
    let drain = StuckDrain::start("").await;
    let taken = drain.world.server.calls(|call| call.is("create", "leases"))[0].at;
    drain.world.spoil(|call| is_eviction(call) || call.is("patch", "leases"), THROTTLED);
    drain.assert_stops(StopCause::LeaseLost, taken + seconds(10)).await;
}

#[tokio::test(start_paused = true)]
async fn a_journal_that_cannot_be_written_stops_the_drill() {
    let drain = StuckDrain::start("").await;
    drain.runner.journal.fail();
    drain.assert_aborts_now(StopCause::JournalFailed).await;
}

#[tokio::test(start_paused = true)]
async fn no_change_is_made_that_the_journal_could_not_take() {
    let world = World::new();
    let runner = world.start("");
    let journal = runner.journal.clone();
    runner.journal.on_record(move |record| {
        if matches!(record, Record::Changing { .. }) {
            journal.fail();
        }
    });
    assert_eq!(stop_cause(&runner.result().await), Some(StopCause::JournalFailed));
    assert!(world.server.calls(|call| call.is("patch", "nodes")).is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_a_watch_stops_the_drill() {
    let drain = StuckDrain::start("").await;
    drain.runner.journal.on_record(|record| assert!(!matches!(record, Record::NodeGone { .. }), "on purpose"));
    drain.world.server.delete("nodes", "n3");
    drain.assert_aborts_now(StopCause::Step).await;
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_a_supervisor_stops_the_drill() {
    let drain = StuckDrain::start("abort: {check: {command: [is-unset, alarm], every: 200ms}}").await;
    drain.world.shell.panic_on_start();
    drain.assert_aborts_now(StopCause::Step).await;
}

#[tokio::test(start_paused = true)]
async fn a_long_gap_stops_the_drill_and_the_miss_stands() {
    let timers = Timers { start_up: seconds(10), ..Timers::default() };
    let world = World::with(timers, manifests::cluster_with(manifests::stacked("checkout", 3, "n1")));
    let result = world.drill("abort: {gap: 1s}").await;
    assert_eq!((stop_cause(&result), Exit::of(&result)), (Some(StopCause::Gap), Exit::Fail));
    let (gap, convergence) = (&result.targets[0].gaps[0], &result.targets[0].convergence[0]);
    assert!(gap.open && (1.0..1.5).contains(&gap.duration_s), "{gap:?}");
    assert_eq!((convergence.reason, convergence.restored_s), (Some(Unconverged::Undone), None));
    assert!(!world.is_cordoned("n1"));
}

#[tokio::test(start_paused = true)]
async fn a_high_error_rate_stops_the_drill() {
    let world = World::new();
    let changes = "abort: {error_rate: {above: 50%, over: 2s}}, objectives: {max_gap: 1m},
                   steps: [scale: {workload: deployment/checkout, replicas: 0}, wait: 1m]";
    let result = world.drill(changes).await;
    assert_eq!((stop_cause(&result), Exit::of(&result)), (Some(StopCause::ErrorRate), Exit::Aborted));
    assert!(result.duration_s < 4.0, "it ran for {} s", result.duration_s);
    assert_eq!(world.replicas(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_dead_control_url_does_not_hide_an_outage_that_answers() {
    let world = World::new();
    let steps = "steps: [wait: 1s, scale: {workload: deployment/checkout, replicas: 0}, wait: 1m]";
    let runner = world.start(&format!("{CONTROL}, abort: {{gap: 1s}}, {steps}"));
    runner.step_began(1).await;
    world.network.control_is_down.store(true, Ordering::SeqCst);
    let result = runner.result().await;
    assert_eq!((stop_cause(&result), result.verdict), (Some(StopCause::Gap), Verdict::Fail));
}

#[tokio::test(start_paused = true)]
async fn a_drill_that_can_see_nothing_stops() {
    let drain = StuckDrain::start(CONTROL).await;
    drain.world.network.control_is_down.store(true, Ordering::SeqCst);
    drain.world.network.targets_are_cut_off.store(true, Ordering::SeqCst);
    // The ten seconds count from the last request that worked, which may be up to a second ago.
    let result = drain.assert_stops(StopCause::Blind, Instant::now() + seconds(19) / 2).await;
    assert_eq!((result.targets[0].failed, Exit::of(&result)), (0, Exit::Aborted));
}

#[tokio::test(start_paused = true)]
async fn a_step_that_fails_stops_the_drill_and_its_undo_runs() {
    let world = World::new();
    let result = world.drill("steps: [exec: {command: [fail], undo: [unset, pool]}, drain: {nodes: [n1]}]").await;
    assert_eq!((stop_cause(&result), Exit::of(&result)), (Some(StopCause::Step), Exit::Aborted));
    assert_eq!(result.steps.iter().map(|step| step.outcome).collect::<Vec<_>>(), [StepOutcome::Failed]);
    assert_eq!(world.shell.history(), ["fail", "unset pool"]);
}

#[tokio::test(start_paused = true)]
async fn a_node_that_is_not_recovered_from_is_the_last() {
    let world = World::with(Timers { start_up: seconds(600), ..Timers::default() }, manifests::cluster());
    let result = world.drill("steps: [drain: {nodes: [n1, n2]}], recovery: {settle: 1s, timeout: 5s}").await;
    assert_eq!((stop_cause(&result), result.faults.len()), (Some(StopCause::NotRecovered), 1));
    assert!(world.server.calls(|call| call.is_write() && call.name() == "n2").is_empty());
    assert!(!world.is_cordoned("n1"));
}
