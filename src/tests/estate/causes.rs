//! A gap is laid to the hop that made it, or to nothing.

use std::sync::atomic::Ordering;

use apiserver::manifests::namespaced;

use super::*;
use crate::model::{DoubtId, Verdict};
use crate::report;
use crate::tests::harness::{assert_says, doubts, seconds};

#[tokio::test(start_paused = true)]
async fn the_cause_is_the_hop_that_the_node_held() {
    for (node, object, rule) in
        [("n1", BACKEND, "replicas-on-one-node"), ("n2", DNS, "single-replica"), ("n3", TRAEFIK, "single-replica")]
    {
        let result = Estate::new().drain(node).await;
        let cause = cause(&result);
        assert_eq!((result.verdict, cause.object.as_str(), cause.rule.as_str()), (Verdict::Fail, object, rule));
        assert_says(&report::headline(&result), &format!("{object} had no ready pod for 5"));
        assert_eq!((&*result.fixes[0].object, &*result.findings[0].object), (object, object));
        assert!(result.fixes.iter().all(|fix| fix.object != FRONTEND), "{:#?}", result.fixes);
        assert!(result.findings.iter().all(|finding| finding.rule != "no-graceful-shutdown"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_gap_counts_its_statuses() {
    let result = Estate::new().drain("n1").await;
    let gap = only_gap(&result);
    assert_eq!(gap.statuses, [(502, gap.failed)].into());
    assert_says(&report::run(&result).markdown(), &format!("{} × status 502", gap.failed));
}

#[tokio::test(start_paused = true)]
async fn a_dead_node_with_a_pod_of_each_hop_is_laid_to_them_together_and_not_to_redis() {
    let estate = Estate::new().with(probed(deployment("traefik", 3))).with(probed(deployment("backend", 2)));
    let kill = "steps: [kill: {nodes: [n1], command: [stop, n1], undo: [start, n1], ready_timeout: 10s}]";
    let result = estate.world().drill(&format!("{TARGET}, {kill}")).await;
    let mut named = cause(&result).objects.clone();
    named.sort();
    assert_eq!((named, &*cause(&result).rule), ([BACKEND, FRONTEND, TRAEFIK].map(String::from).into(), "dead-node"));
    assert!(result.findings[0].object != REDIS && row(&result, REDIS).down_s > 5.0);
}

#[tokio::test(start_paused = true)]
async fn workloads_that_only_their_timing_speaks_against_are_named_together() {
    let result = Estate::new().edit("frontend", secretive).drain("n1").await;
    assert_eq!((&*cause(&result).object, &*cause(&result).rule), (&*format!("{BACKEND}, {REDIS}"), "coincided"));
    assert_says(&report::headline(&result), "the evidence does not tell which is on the path");
    assert!(result.fixes.iter().all(|fix| !fix.advice.contains("made requests")), "{:#?}", result.fixes);
}

#[tokio::test(start_paused = true)]
async fn a_workload_off_a_known_path_is_not_named_for_a_gap_that_nothing_else_explains() {
    let world = Estate::new().with(probed(deployment("backend", 3))).world();
    let runner = world.start(&drain("n1"));
    runner.fault_has_lasted(Duration::from_millis(50)).await;
    // For just the time that redis is down.
    world.network.targets_are_cut_off.store(true, Ordering::SeqCst);
    tokio::time::sleep(seconds(5)).await;
    world.network.targets_are_cut_off.store(false, Ordering::SeqCst);
    let result = runner.result().await;
    assert!(row(&result, REDIS).down_s > 5.0);
    assert_eq!(only_gap(&result).cause, None);
    assert_says(&report::headline(&result), "the evidence names no cause");
}

#[tokio::test(start_paused = true)]
async fn a_hop_that_the_requests_did_without_is_not_named_for_a_gap_at_its_start() {
    let mut estate = Estate::new().with(stacked("backend", 2, "n3")).with(probed(stacked("coredns", 1, "n3")));
    estate = estate.edit("frontend", |it| with_container(it, json!({"args": ["--cache=redis:6379"]})));
    estate.needs = &["default/backend"];
    estate.timers.termination = Duration::ZERO;
    estate.timers.routing = Duration::from_millis(400);
    let result = estate.drain("n1").await;
    assert!(result.targets[0].hops.iter().any(|hop| hop.workload == REDIS));
    assert_eq!((&*cause(&result).object, &*cause(&result).rule), (FRONTEND, "no-graceful-shutdown"));
}

#[tokio::test(start_paused = true)]
async fn a_hop_that_someone_else_takes_down_is_not_the_faults_doing() {
    let world = Estate::new().with(probed(deployment("traefik", 3))).world();
    let runner = world.start(&drain("n3"));
    runner.fault_has_lasted(seconds(2)).await;
    for pod in world.server.backends("default/backend") {
        let pods = world.server.list("pods");
        let found = pods.iter().find(|it| it["metadata"]["uid"] == *pod.uid).unwrap();
        world.server.delete("pods", &format!("default/{}", found["metadata"]["name"].as_str().unwrap()));
    }
    let result = runner.result().await;
    assert_eq!((&*cause(&result).object, cause(&result).by_fault), (BACKEND, false));
    assert!(!report::headline(&result).contains(" made shop"), "{}", report::headline(&result));
    assert!(result.fixes.is_empty() && !row(&result, BACKEND).by_fault, "{:#?}", result.fixes);
    assert_eq!(row(&result, FRONTEND).cause.as_deref(), Some("default/backend: not the run's doing"));
}

#[tokio::test(start_paused = true)]
async fn a_fault_on_another_hop_tests_a_target_only_if_its_requests_need_that_hop() {
    let estate = || {
        Estate::new()
            .with(probed(deployment("backend", 3)))
            .edit("frontend", |it| with_pod_spec(it, json!({"nodeSelector": {"kubernetes.io/hostname": "n2"}})))
    };
    assert_eq!(estate().drain("n1").await.verdict, Verdict::Pass);

    let health_check = estate().world().drill(&drain("n1").replace(":1/'", ":1/healthz'")).await;
    let unknown_path = estate().edit("frontend", secretive).drain("n1").await;
    for result in [health_check, unknown_path] {
        assert_eq!((result.verdict, doubts(&result)), (Verdict::Inconclusive, vec![DoubtId::NotTouched]));
    }
}

#[tokio::test(start_paused = true)]
async fn requests_that_succeed_while_the_only_touched_hop_is_gone_prove_nothing() {
    let mut estate = Estate::new()
        .edit("frontend", |it| with_pod_spec(it, json!({"nodeSelector": {"kubernetes.io/hostname": "n2"}})));
    estate.needs = &[];
    assert_eq!(estate.drain("n1").await.verdict, Verdict::Inconclusive);
}

#[tokio::test(start_paused = true)]
async fn a_named_workload_is_not_blamed_alone_where_a_secret_may_hide_another() {
    let result = Estate::new().edit("frontend", names_only_redis).drain("n1").await;
    assert_eq!(cause(&result).objects, [REDIS, BACKEND]);
    assert_says(&report::headline(&result), &format!("the path is not known in full, and {BACKEND} had no ready pod"));
}

#[tokio::test(start_paused = true)]
async fn a_hop_is_found_behind_an_external_name() {
    let alias = json!({"type": "ExternalName", "externalName": "backend.default.svc.cluster.local"});
    let by_alias = |it| with_container(it, json!({"env": [{"name": "BACKEND", "value": "http://alias/"}]}));
    let result = Estate::new().with(namespaced("Service", "alias", alias)).edit("frontend", by_alias).drain("n1").await;
    assert_eq!((&*cause(&result).object, &*cause(&result).rule), (BACKEND, "replicas-on-one-node"));
}

#[tokio::test(start_paused = true)]
async fn a_target_that_a_short_death_hurts_through_a_hop_is_in_doubt_and_not_called_untouched() {
    let on_n2 = |it| with_pod_spec(it, json!({"nodeSelector": {"kubernetes.io/hostname": "n2"}}));
    let mut estate = Estate::new().with(probed(deployment("backend", 3))).edit("frontend", on_n2);
    estate.timers.node_grace = seconds(50);
    let kill = "steps: [kill: {nodes: [n1], command: [stop, n1], undo: [start, n1], hold: 15s}]";
    let result = estate.world().drill(&format!("{TARGET}, {kill}, objectives: {{max_gap: 30s}}")).await;
    assert_eq!(cause(&result).object, BACKEND);
    assert_eq!((result.verdict, doubts(&result)), (Verdict::Inconclusive, vec![DoubtId::NotSettled]));
    assert!(!report::terminal(&result).contains("no fault was seen to touch"), "{}", report::terminal(&result));
}
