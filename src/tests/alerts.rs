//! Whether anyone would have been paged, and `abort.alerts`.

use std::sync::atomic::Ordering;

use tokio::time::sleep;

use super::harness::{Runner, World, assert_says, doubts, seconds, stop_cause};
use crate::analysis::result::RunResult;
use crate::model::{DoubtId, Objective, StopCause, Verdict};
use crate::report;

const PROMETHEUS: &str = "prometheus: {url: 'http://prometheus.invalid'}";
const IN_TIME: &str = "objectives: {max_gap: 1m, max_time_to_alert: 20s}";
const GUARDED: &str = "abort: {alerts: {severity: critical}}, steps: [drain: {nodes: [n1]}, wait: 1m]";

/// Starts a drain, and has every request fail for 10 s from 1 s into it. It returns as those begin.
async fn outage(world: &World, keys: &str) -> Runner {
    let runner = world.start(&format!("steps: [drain: {{nodes: [n1]}}, wait: 12s], {keys}"));
    runner.fault_has_lasted(seconds(1)).await;
    let network = world.network.clone();
    network.targets_are_cut_off.store(true, Ordering::SeqCst);
    tokio::spawn(async move {
        sleep(seconds(10)).await;
        network.targets_are_cut_off.store(false, Ordering::SeqCst);
    });
    runner
}

fn sentence(result: &RunResult) -> &str {
    &result.alerting.as_ref().unwrap().sentence
}

fn met(result: &RunResult) -> Vec<Option<bool>> {
    result.objectives.iter().filter(|it| it.objective == Objective::MaxTimeToAlert).map(|it| it.met).collect()
}

#[tokio::test(start_paused = true)]
async fn an_outage_shorter_than_the_rules_for_is_unnoticed_and_an_older_alert_stands_apart() {
    let world = World::new();
    world.prometheus.set("Other", "firing");
    let runner = outage(&world, &format!("{PROMETHEUS}, {IN_TIME}")).await;
    sleep(seconds(3)).await;
    world.prometheus.set("Down", "pending");
    let result = runner.result().await;
    assert_eq!(
        sentence(&result),
        "checkout was down for 10 s and no alert fired; Down was pending, and would have fired after 15 min."
    );
    assert_eq!((result.verdict, met(&result)), (Verdict::Fail, vec![Some(false)]));
    assert_eq!(
        Vec::from_iter(result.alerts.iter().map(|it| (it.name.as_str(), it.before_fault))),
        [("Other", true), ("Down", false)]
    );
    let page = report::run(&result);
    assert_says(&page.markdown(), "Alert pending: Down");
    assert!(page.charts().any(|chart| chart.svg.contains(">Down<") && !chart.svg.contains(">Other<")));
    assert_says(&report::terminal(&result), "no alert fired");
}

#[tokio::test(start_paused = true)]
async fn the_time_to_an_alert_is_judged_even_if_that_comes_after_the_recovery() {
    for (after_s, verdict) in [(5, Verdict::Pass), (18, Verdict::Pass), (21, Verdict::Fail)] {
        let world = World::new();
        let runner = outage(&world, &format!("{PROMETHEUS}, {IN_TIME}")).await;
        sleep(seconds(after_s)).await;
        world.prometheus.set("Down", "firing");
        let result = runner.result().await;
        assert_eq!(result.verdict, verdict, "{}", sentence(&result));
        if verdict == Verdict::Pass {
            let late_s = result.alerts[0].fired_s.unwrap() - result.targets[0].gaps[0].start_s - after_s as f64;
            assert!((-0.3..=1.0).contains(&late_s), "{late_s}");
            assert_eq!(sentence(&result).contains("when it was over"), after_s > 10);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_alert_that_does_not_match_or_was_pending_before_notices_nothing() {
    let narrowed = "prometheus: {url: 'http://prometheus.invalid', match: 'severity in (critical,page)'}";
    for (prometheus, before) in [(narrowed, "inactive"), (PROMETHEUS, "pending")] {
        let world = World::new();
        world.prometheus.set("Other", before);
        let runner = outage(&world, &format!("{prometheus}, {IN_TIME}")).await;
        world.prometheus.set("Other", "firing");
        let result = runner.result().await;
        assert_says(sentence(&result), "alert fired; none was even pending");
        assert_eq!(result.verdict, Verdict::Fail);
    }
}

#[tokio::test(start_paused = true)]
async fn no_data_is_a_doubt_and_neither_a_miss_nor_a_pass() {
    let world = World::new();
    let runner = outage(&world, &format!("{PROMETHEUS}, {IN_TIME}")).await;
    world.prometheus.is_down.store(true, Ordering::SeqCst);
    let result = runner.result().await;
    assert_eq!(
        (result.verdict, doubts(&result), met(&result)),
        (Verdict::Inconclusive, vec![DoubtId::AlertsUnseen], vec![None])
    );
    assert_says(sentence(&result), "is not known");
}

#[tokio::test(start_paused = true)]
async fn a_run_that_is_stopped_does_not_say_that_no_alert_would_have_fired() {
    let world = World::new();
    let result = outage(&world, &format!("{PROMETHEUS}, {IN_TIME}, abort: {{gap: 4s}}")).await.result().await;
    assert_says(sentence(&result), "no alert had fired when the run ended");
    assert_eq!((met(&result), result.alerting.unwrap().noticed), (vec![None], None));
}

#[tokio::test(start_paused = true)]
async fn with_no_gap_no_alert_is_wanted_or_waited_for() {
    let result = World::new().drill(&format!("{PROMETHEUS}, {IN_TIME}")).await;
    assert_eq!((result.verdict, met(&result)), (Verdict::Pass, vec![]));
    assert!(result.duration_s < 10.0 && sentence(&result).starts_with("No gap was laid"));
}

#[tokio::test(start_paused = true)]
async fn only_a_firing_alert_that_matches_stops_a_drill_and_it_is_named() {
    let world = World::new();
    let runner = world.start(&format!("{PROMETHEUS}, {GUARDED}"));
    runner.step_began(2).await;
    world.prometheus.set("Other", "firing");
    world.prometheus.set("Down", "pending");
    sleep(seconds(20)).await;
    assert!(world.is_cordoned("n1"));
    world.prometheus.set("Down", "firing");
    let result = runner.result().await;
    assert_eq!((stop_cause(&result), world.is_cordoned("n1")), (Some(StopCause::Alert), false));
    assert_eq!(result.stopped.unwrap().detail, "abort.alerts: Down fired");
}

#[tokio::test(start_paused = true)]
async fn a_silent_prometheus_stops_only_a_drill_that_it_guards() {
    for (keys, cause) in [(GUARDED, Some(StopCause::Alert)), ("steps: [drain: {nodes: [n1]}, wait: 1m]", None)] {
        let world = World::new();
        let runner = world.start(&format!("{PROMETHEUS}, {keys}"));
        runner.step_began(2).await;
        world.prometheus.is_down.store(true, Ordering::SeqCst);
        assert_eq!(stop_cause(&runner.result().await), cause);
    }
}

#[tokio::test(start_paused = true)]
async fn a_drill_is_refused_if_prometheus_is_away_or_a_matching_alert_is_firing() {
    for (is_down, words) in [(true, "cannot read the alerts"), (false, "matches Down, firing before any fault")] {
        let world = World::new();
        world.prometheus.is_down.store(is_down, Ordering::SeqCst);
        world.prometheus.set("Down", "firing");
        let result = world.drill(&format!("{PROMETHEUS}, {GUARDED}")).await;
        assert!(report::terminal(&result).starts_with("REFUSED") && world.writes().is_empty());
        assert_says(&result.stopped.unwrap().detail, words);
    }
}

#[tokio::test(start_paused = true)]
async fn a_guard_that_no_rule_can_match_is_refused() {
    for (labels, is_refused) in [("severity: critcal", true), ("alertname: Dwon", true), ("namespace: shop", false)] {
        let result = World::new().drill(&format!("{PROMETHEUS}, abort: {{alerts: {{{labels}}}}}")).await;
        assert_eq!(result.was_refused(), is_refused, "{labels}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_alert_that_is_still_firing_from_an_earlier_fault_cannot_meet_the_objective() {
    let world = World::new();
    let runner = world.start(&format!("{PROMETHEUS}, {IN_TIME}, steps: [drain: {{nodes: [n1]}}, wait: 5s, drain: {{nodes: [n2]}}, wait: 9s], safety: {{max_nodes: 2}}"));
    runner.step_began(2).await;
    world.prometheus.set("Other", "firing");
    runner.step_began(4).await;
    world.network.targets_are_cut_off.store(true, Ordering::SeqCst);
    sleep(seconds(3)).await;
    world.network.targets_are_cut_off.store(false, Ordering::SeqCst);
    let result = runner.result().await;
    assert_says(sentence(&result), "while Other was firing for an earlier fault");
    assert_eq!((result.verdict, doubts(&result)), (Verdict::Inconclusive, vec![DoubtId::AlertsUnseen]));
}

#[test]
fn a_key_about_alerts_that_could_do_nothing_is_an_error() {
    for (keys, words) in [
        ("abort: {alerts: {severity: critical}}".to_owned(), "abort.alerts: needs `prometheus"),
        ("objectives: {max_time_to_alert: 2m}".to_owned(), "objectives.max_time_to_alert: needs `prometheus"),
        (format!("{PROMETHEUS}, abort: {{alerts: {{severity: 'critical|page'}}}}"), "expected a plain value"),
        (format!("{PROMETHEUS}, abort: {{alerts: 'severity=~\"crit.*\"'}}"), "abort.alerts"),
        (format!("{PROMETHEUS}, abort: {{alerts: }}"), "has no value"),
    ] {
        let text = format!("{{version: 1, name: x, targets: [service: a], steps: [wait: 1s], {keys}}}");
        assert_says(&crate::playbook::parse(&text, "p.yaml".as_ref()).unwrap_err().to_string(), words);
    }
}

#[tokio::test(start_paused = true)]
async fn an_alert_that_comes_and_goes_by_itself_cannot_meet_the_objective() {
    let world = World::new();
    let prometheus = world.prometheus.clone();
    prometheus.set("Other", "firing");
    tokio::spawn(async move {
        sleep(seconds(2)).await;
        prometheus.set("Other", "inactive");
    });
    let runner = outage(&world, &format!("{PROMETHEUS}, {IN_TIME}, baseline: 5s")).await;
    world.prometheus.set("Other", "firing");
    let result = runner.result().await;
    assert_says(sentence(&result), "only Other fired, as it had before any fault");
    assert_eq!((result.verdict, doubts(&result)), (Verdict::Inconclusive, vec![DoubtId::AlertsUnseen]));
}

#[tokio::test(start_paused = true)]
async fn an_alert_that_is_in_time_counts_although_the_next_outage_has_begun() {
    let world = World::new();
    let steps = "steps: [drain: {nodes: [n1]}, wait: 8s, drain: {nodes: [n2]}, wait: 8s], safety: {max_nodes: 2}";
    let runner = world.start(&format!("{PROMETHEUS}, {IN_TIME}, {steps}"));
    for step in [2, 4] {
        runner.step_began(step).await;
        world.network.targets_are_cut_off.store(true, Ordering::SeqCst);
        sleep(seconds(2)).await;
        world.network.targets_are_cut_off.store(false, Ordering::SeqCst);
    }
    world.prometheus.set("Down", "firing");
    assert_eq!(met(&runner.result().await), [Some(true); 2]);
}
