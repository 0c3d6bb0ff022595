//! What differs from node to node, and which node is named for it.

use std::sync::atomic::Ordering;
use std::time::Duration;

use apiserver::Timers;
use apiserver::manifests::{cluster, node_in, one_on_each_node, patched, service, stacked};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{KILL, hurt, named_late, probe, start};
use crate::analysis::result::{GapKind, KnownBy, Promptness};
use crate::model::{DoubtId, StepKind, Verdict};
use crate::report::headline;
use crate::tests::harness::{Routing, Stream, Watcher, World, assert_says, doubts, seconds};

/// n1 and n2 are one zone, n3 and n4 another. checkout has a pod on n1 and one on n3.
fn two_zones(service_spec: &Value) -> World {
    let odd = [node_in("n1", "a"), node_in("n3", "b")];
    let checkout = [one_on_each_node("checkout", 2), patched(service("checkout"), json!({"spec": service_spec}))];
    let world = World::with(Timers::default(), [odd, checkout].concat());
    [node_in("n2", "a"), node_in("n4", "b")].into_iter().for_each(|node| world.server.apply(node));
    world
}

fn zone_local() -> World {
    let world = two_zones(&json!({"trafficDistribution": "PreferClose"}));
    ["n1", "n2"].into_iter().for_each(|node| world.route_from(node, Routing::Near(&["n1", "n2"])));
    ["n3", "n4"].into_iter().for_each(|node| world.route_from(node, Routing::Near(&["n3", "n4"])));
    world
}

#[tokio::test(start_paused = true)]
async fn a_node_that_never_follows_the_endpoints_fails_the_drill_and_is_named_alone() {
    let world = World::new();
    world.route_from("n2", Routing::Frozen);
    let result = start(&world, "").result().await;
    assert_eq!((result.verdict, hurt(&result), named_late(&result)), (Verdict::Fail, vec!["n2"], vec!["Node n2"]));
    assert_eq!(probe(&result, "n2").routing[0].converged, Promptness::Never);
    let cause = result.targets[0].gaps[0].cause.as_ref().unwrap();
    assert_eq!((cause.rule.as_str(), cause.object.as_str()), ("late-routing", "Node n2"));
    assert_says(&headline(&result), "from n2 alone");
    assert!(!result.findings.iter().any(|it| it.rule == "no-graceful-shutdown"), "{:?}", result.findings);
}

#[tokio::test(start_paused = true)]
async fn failures_that_have_nothing_to_do_with_a_withdrawal_name_no_node() {
    for failing in [&["n2"][..], &["n1", "n2", "n3"]] {
        let world = World::new();
        let runner = start(&world, "steps: [drain: {nodes: [n1]}, wait: 30s]");
        runner.fault_has_lasted(seconds(15)).await;
        world.network.failing_nodes.lock().extend(failing);
        sleep(seconds(4)).await;
        world.network.failing_nodes.lock().clear();
        let result = runner.result().await;
        assert_eq!((result.verdict, hurt(&result), named_late(&result)), (Verdict::Fail, failing.to_vec(), vec![]));
        assert!(result.targets[0].gaps.iter().all(|gap| gap.cause.is_none()), "{:?}", result.targets[0].gaps);
    }
}

#[tokio::test(start_paused = true)]
async fn a_nodes_later_failures_are_not_late_routing_for_following_those_of_a_pod_that_stopped_early() {
    let timers = Timers { termination: Duration::ZERO, routing: seconds(1), ..Timers::default() };
    let world = World::with(timers, cluster());
    let runner = start(&world, "steps: [drain: {nodes: [n1]}, wait: 30s]");
    runner.fault_has_lasted(seconds(15)).await;
    world.network.failing_nodes.lock().insert("n2");
    sleep(seconds(4)).await;
    world.network.failing_nodes.lock().clear();
    let result = runner.result().await;
    assert_eq!((hurt(&result), named_late(&result)), (vec!["n1", "n2", "n3"], vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_death_that_every_node_follows_alike_names_no_node() {
    let result = start(&World::new(), KILL).result().await;
    assert_eq!((result.verdict, named_late(&result)), (Verdict::Fail, vec![]));
    assert_eq!(result.targets[0].gaps[0].cause.as_ref().unwrap().rule, "dead-node");
    assert!(["n2", "n3"].iter().all(|node| probe(&result, node).routing[0].converged == Promptness::InTime));
}

fn stacked_on_n1() -> World {
    let nodes = ["n1", "n2", "n3"].map(|name| node_in(name, "a"));
    let checkout = [service("checkout"), stacked("checkout", 2, "n1")];
    let timers = Timers { toleration: seconds(30), routing: seconds(4), ..Timers::default() };
    World::with(timers, [&nodes[..], &checkout].concat())
}

#[tokio::test(start_paused = true)]
async fn a_node_that_comes_back_with_its_old_rules_makes_no_other_look_late() {
    for hold in ["20s", "40s"] {
        let world = stacked_on_n1();
        world.route_from("n1", Routing::Frozen);
        let isolate = format!("steps: [isolate: {{nodes: [n1], hold: {hold}}}], safety: {{allow_isolate: true}}");
        let result = start(&world, &isolate).result().await;
        let gap = &result.targets[0].gaps[0];
        assert!(named_late(&result).iter().all(|node| *node == "Node n1"), "{hold}: {:?}", named_late(&result));
        assert_eq!(
            (gap.cause.as_ref().unwrap().object.as_str(), gap.spared_nodes.len()),
            ("Deployment default/checkout", 0)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn what_fails_only_from_a_node_as_it_rejoins_is_laid_to_no_proxy() {
    let world = World::new();
    let runner = start(&world, "steps: [isolate: {nodes: [n1], hold: 20s}, wait: 20s], safety: {allow_isolate: true}");
    runner.fault_has_lasted(seconds(25)).await;
    world.network.failing_nodes.lock().insert("n1");
    sleep(seconds(2)).await;
    world.network.failing_nodes.lock().clear();
    let result = runner.result().await;
    let causes = result.targets[0].gaps.iter().map(|gap| gap.cause.as_ref().map(|cause| cause.rule.as_str()));
    assert_eq!(Vec::from_iter(causes), [Some("dead-node"), Some("node-rejoined")]);
    assert!(!result.findings.iter().any(|it| it.rule == "failures-after-withdrawal"), "{:?}", result.findings);
}

#[tokio::test(start_paused = true)]
async fn a_probe_that_missed_a_withdrawal_makes_no_node_look_late() {
    let timers = Timers { termination: Duration::ZERO, routing: seconds(6), ..Timers::default() };
    let world = World::with(timers, cluster());
    let runner = start(&world, "steps: [wait: 5s, drain: {nodes: [n1]}, wait: 30s]");
    sleep(seconds(4)).await;
    world.probes.set("n3", Stream::Dead);
    runner.fault_has_lasted(seconds(7)).await;
    world.probes.set("n3", Stream::Sound);
    let result = runner.result().await;
    assert_eq!((hurt(&result), named_late(&result)), (vec!["n1", "n2"], vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_node_whose_last_request_to_the_pod_came_before_the_fault_is_in_time() {
    let world = World::with(Timers { routing: Duration::ZERO, ..Timers::default() }, cluster());
    world.network.names_pods.store(true, Ordering::SeqCst);
    let result = start(&world, "targets: [{service: checkout, rate: 9}]").result().await;
    for node in ["n1", "n2", "n3"] {
        let [routing] = &probe(&result, node).routing[..] else { panic!("nothing is known of {node}") };
        assert_eq!((routing.known_by, routing.converged), (KnownBy::Answers, Promptness::InTime));
    }
    // Each goes round the three pods in a second, a third of a slot after the other.
    let earliest = result.targets[0].probes.iter().map(|it| it.routing[0].last_request_s).fold(0.0, f64::min);
    assert!((-1.1..-0.1).contains(&earliest), "{earliest}");
}

#[tokio::test(start_paused = true)]
async fn a_dead_pods_last_answer_is_not_taken_for_the_last_request_that_it_was_sent() {
    let world = zone_local();
    world.network.names_pods.store(true, Ordering::SeqCst);
    let result = start(&world, KILL).result().await;
    assert_eq!(hurt(&result), ["n2"]);
    assert_eq!(probe(&result, "n2").routing, []);
}

#[tokio::test(start_paused = true)]
async fn an_objective_is_judged_at_the_worst_node() {
    let world = World::new();
    let runner = start(&world, "recovery: {settle: 10s}, objectives: {min_availability: 90%}");
    runner.fault_has_lasted(seconds(1)).await;
    world.network.failing_nodes.lock().insert("n3");
    sleep(seconds(2)).await;
    world.network.failing_nodes.lock().clear();
    let result = runner.result().await;
    assert!(result.targets[0].windows[0].availability > Some(0.9));
    assert_eq!(result.verdict, Verdict::Fail);
    assert_says(&result.objectives[0].observed, "from n3");
}

#[tokio::test(start_paused = true)]
async fn a_baseline_that_is_unhealthy_from_one_node_is_refused() {
    let world = World::new();
    world.network.failing_nodes.lock().insert("n3");
    let result = start(&world, "baseline: {duration: 2s, min_availability: 60%}").result().await;
    assert_says(&result.stopped.unwrap().detail, "unhealthy from n3");
    assert!(result.faults.is_empty());
}

#[tokio::test(start_paused = true)]
async fn with_zone_local_routing_a_death_fails_in_its_zone_only() {
    let result = start(&zone_local(), KILL).result().await;
    assert_eq!((result.verdict, hurt(&result), named_late(&result)), (Verdict::Fail, vec!["n2"], vec![]));
    assert_eq!(probe(&result, "n2").gaps[0].kind, GapKind::Total);
    assert_eq!(result.targets[0].gaps[0].spared_nodes, ["n3", "n4"]);
}

#[tokio::test(start_paused = true)]
async fn probes_lift_the_doubt_about_routing_only_if_they_cover_it() {
    let covered = start(&zone_local(), "").result().await;
    assert_eq!((covered.verdict, doubts(&covered)), (Verdict::Pass, vec![]));

    for probes in ["{node_selector: {topology.kubernetes.io/zone: b}}", "{from: zones, max: 1}"] {
        let (world, changes) = (zone_local(), format!("probes: {probes}, {KILL}, objectives: {{max_gap: 1m}}"));
        assert_eq!(world.foreseen(&changes).await, [DoubtId::ConfinedRouting]);
        let partly = start(&world, &changes).result().await;
        assert_eq!((partly.verdict, doubts(&partly)), (Verdict::Inconclusive, vec![DoubtId::ConfinedRouting]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_few_sticky_probes_that_all_miss_the_fault_do_not_pass() {
    let world = two_zones(&json!({"sessionAffinity": "ClientIP"}));
    ["n1", "n2", "n3", "n4"].into_iter().for_each(|node| world.route_from(node, Routing::Only("n3")));
    let result = start(&world, KILL).result().await;
    assert_eq!((result.verdict, hurt(&result)), (Verdict::Inconclusive, vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_watch_names_the_node_that_routes_late_after_someone_elses_drain() {
    let world = World::new();
    world.route_from("n3", Routing::Frozen);
    let watcher = Watcher::start(&world, "probes: {}, targets: [{service: checkout, rate: 30}]").await;
    world.drain_by_hand("n1").await;
    sleep(seconds(30)).await;
    let result = watcher.finish().await;
    assert_eq!((result.verdict, hurt(&result), named_late(&result)), (Verdict::Fail, vec!["n3"], vec!["Node n3"]));
}

#[tokio::test(start_paused = true)]
async fn a_watch_does_not_date_a_nodes_death_to_a_time_when_its_probe_was_heard() {
    let world = World::new();
    world.route_from("n3", Routing::Frozen);
    let watcher = Watcher::start(&world, "probes: {}, targets: [{service: checkout, rate: 30}]").await;
    world.drain_by_hand("n1").await;
    sleep(seconds(7)).await;
    world.server.delete("nodes", "n3");
    sleep(seconds(30)).await;
    let result = watcher.finish().await;
    assert_eq!(Vec::from_iter(result.faults.iter().map(|fault| fault.kind)), [StepKind::Drain, StepKind::NodeRemoved]);
    assert_eq!(result.targets[0].gaps[0].cause.as_ref().unwrap().rule, "late-routing");
}

#[tokio::test(start_paused = true)]
async fn a_nodes_loss_of_network_as_a_pod_goes_is_laid_neither_to_its_routing_nor_to_the_pod() {
    let world = World::new();
    let runner = start(&world, "steps: [drain: {nodes: [n1]}, wait: 30s]");
    runner.fault_has_lasted(seconds(0)).await;
    world.probes.set("n2", Stream::Cut);
    world.network.failing_nodes.lock().insert("n2");
    sleep(seconds(10)).await;
    world.network.failing_nodes.lock().clear();
    world.probes.set("n2", Stream::Sound);
    let result = runner.result().await;
    assert_eq!((result.verdict, hurt(&result), named_late(&result)), (Verdict::Fail, vec!["n2"], vec![]));
    assert_eq!(result.targets[0].gaps[0].cause, None);
}

#[tokio::test(start_paused = true)]
async fn a_drained_node_of_a_node_local_service_fails_for_want_of_a_pod_and_no_hook_is_advised() {
    let world = World::new();
    world.server.patch("services", "default/checkout", json!({"spec": {"internalTrafficPolicy": "Local"}}));
    ["n1", "n2", "n3"].into_iter().for_each(|node| world.route_from(node, Routing::Only(node)));
    let result = start(&world, "recovery: {settle: 2s, timeout: 20s}").result().await;
    assert_eq!((result.verdict, hurt(&result)), (Verdict::Fail, vec!["n1"]));
    assert_eq!(result.targets[0].gaps[0].cause.as_ref().unwrap().rule, "no-local-pod");
    assert_eq!(result.impact[0].fix.as_deref(), Some("a DaemonSet, or routing that may leave the node"));
}
