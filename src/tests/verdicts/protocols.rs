//! What each protocol's clients add to a verdict: pins, GOAWAY, and connects that prove little.

use serde_json::json;

use super::{KILL, assert_doubts, assert_passes, assert_says};
use crate::analysis::compare::{ComparisonVerdict, compare};
use crate::analysis::result::RunResult;
use crate::journal::requests::{Class, Outcome};
use crate::model::{DoubtId, Verdict};
use crate::report;
use crate::tests::harness::{Ending, World, doubts, seconds};

const KEEPALIVE: &str = "keepalive: {time: 1s, timeout: 100ms}";

fn grpc(keys: &str) -> String {
    format!("targets: [{{service: checkout, protocol: grpc, rate: 50, {keys}}}]")
}

fn has(result: &RunResult, rule: &str) -> bool {
    result.findings.iter().any(|finding| finding.rule == rule)
}

#[tokio::test(start_paused = true)]
async fn a_pin_is_named_with_its_fix_and_its_length_is_a_lower_bound() {
    let result = World::new().drill(&format!("{}, {KILL}", grpc(""))).await;
    let [gap] = &result.targets[0].gaps[..] else { panic!("{result:?}") };
    assert!(result.verdict == Verdict::Fail && gap.at_least && gap.duration_s > 15.0, "{gap:?}");
    assert_eq!(gap.cause.as_ref().unwrap().rule, "connections-pinned");
    assert_says(&report::headline(&result), "for at least");
    let finding = result.findings.iter().find(|finding| finding.rule == "connections-pinned").unwrap();
    assert_says(&finding.fix, "keepalive: {time: 10s, timeout: 3s}");
}

#[tokio::test(start_paused = true)]
async fn a_pin_that_a_short_hold_ends_is_within_no_objective() {
    let kill =
        "steps: [kill: {nodes: [n1], command: [stop, n1], undo: [start, n1], hold: 500ms}], objectives: {max_gap: 30s}";
    let result = World::new().drill(&format!("{}, {kill}", grpc(""))).await;
    assert_doubts(&result, &[DoubtId::NotSettled]);
    assert_eq!((result.objectives[0].met, result.rounds[0].met), (None, false));
    assert_passes(&World::new().drill(&format!("{}, {kill}", grpc("connections: fresh"))).await);
}

#[tokio::test(start_paused = true)]
async fn clients_that_leave_a_dead_node_are_not_called_pinned() {
    for keys in [KEEPALIVE, "connections: fresh"] {
        let result = World::new().drill(&format!("{}, {KILL}, objectives: {{max_gap: 10s}}", grpc(keys))).await;
        assert_passes(&result);
        assert!(!has(&result, "connections-pinned") && !result.targets[0].gaps.is_empty(), "{keys}");
        assert!(
            result.targets[0].gaps.iter().all(|gap| !gap.at_least && gap.cause.as_ref().unwrap().rule == "dead-node")
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_keepalive_is_a_proved_fix_of_a_death_and_of_nothing_else() {
    let drill = async |keys, steps| World::new().drill(&format!("{}, {steps}", grpc(keys))).await;
    let (before, after) = (drill("", KILL).await, drill(KEEPALIVE, KILL).await);
    let comparison = compare(&before, &after, &[]);
    let text = report::comparison(&before, &after, &comparison).markdown();
    assert_eq!(comparison.verdict, ComparisonVerdict::Better, "{text}");
    assert_says(&text, "what changed: the clients' keepalive");
    assert_says(&text, "only once their clients have it too");

    // A drain that went better by chance is not the keepalive's doing.
    let world = World::new();
    let runner = world.start(&grpc(""));
    runner.fault_has_lasted(seconds(0)).await;
    world.network.targets_are_cut_off.store(true, std::sync::atomic::Ordering::SeqCst);
    tokio::time::sleep(seconds(2)).await;
    world.network.targets_are_cut_off.store(false, std::sync::atomic::Ordering::SeqCst);
    let comparison = compare(&runner.result().await, &World::new().drill(&grpc(KEEPALIVE)).await, &[]);
    assert_eq!(
        (comparison.figures_say, comparison.verdict),
        (ComparisonVerdict::Better, ComparisonVerdict::NotComparable)
    );
}

#[tokio::test(start_paused = true)]
async fn another_protocol_or_an_easier_client_is_not_comparable() {
    let before = World::new().drill(&format!("{}, {KILL}", grpc(""))).await;
    for (target, named) in [
        ("targets: [{service: checkout, rate: 50}]".to_owned(), "The protocol of checkout differs"),
        (grpc("connections: fresh"), "The connection mode"),
        (grpc(&format!("{KEEPALIVE}, backoff: 0s")), "`backoff`"),
    ] {
        let after = World::new().drill(&format!("{target}, {KILL}")).await;
        let comparison = compare(&before, &after, &[]);
        assert_eq!(comparison.verdict, ComparisonVerdict::NotComparable);
        assert_says(&report::comparison(&before, &after, &comparison).markdown(), named);
    }
}

#[tokio::test(start_paused = true)]
async fn one_pinned_client_among_many_makes_one_gap_at_a_low_rate() {
    let slow = |keys: &str| {
        let target = format!("targets: [{{service: checkout, protocol: grpc, rate: 2, pool: 12, {keys}}}]");
        format!("{target}, {KILL}, objectives: {{max_gap: 5s}}, baseline: 10s")
    };
    let result = World::new().drill(&slow("")).await;
    assert_eq!((result.verdict, result.targets[0].gaps.len()), (Verdict::Fail, 1), "{}", report::terminal(&result));

    let result = World::new().drill(&slow("gap_merge: 1s")).await;
    assert!(
        result.verdict == Verdict::Inconclusive && doubts(&result).contains(&DoubtId::RateTooLow),
        "{:?}",
        result.doubts
    );
}

#[tokio::test(start_paused = true)]
async fn connections_that_end_with_no_goaway_are_a_finding_only_as_a_faults_pods_stop() {
    for (closes, is_in_fault, is_found) in [((0, 5), true, true), ((5, 1), true, false), ((0, 5), false, false)] {
        let world = World::new();
        let runner = world.start(&format!("{}, baseline: 3s", grpc("")));
        if is_in_fault {
            runner.fault_has_lasted(seconds(0)).await;
        }
        *world.network.closes.lock() = closes;
        assert_eq!(has(&runner.result().await, "no-goaway"), is_found, "{closes:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_bare_connect_passes_only_at_the_services_own_address() {
    assert_passes(&World::new().drill("targets: [{service: checkout, protocol: tcp, rate: 20}]").await);
    let proxied = "targets: [{service: checkout, url: 'tcp://127.0.0.9:1', rate: 20}]";
    assert_eq!(World::new().foreseen(proxied).await, [DoubtId::NotThroughService]);
    assert_doubts(&World::new().drill(proxied).await, &[DoubtId::NotThroughService]);
    assert_passes(&World::new().drill(&proxied.replace("rate", "send: hello, rate")).await);
}

#[tokio::test(start_paused = true)]
async fn only_a_round_robin_reaches_all_of_a_headless_service() {
    let world = World::new();
    world.server.patch("services", "default/checkout", json!({"spec": {"clusterIP": "None"}}));
    assert_eq!(world.foreseen(&grpc("")).await, []);
    assert_eq!(world.foreseen(&grpc("balance: pick_first")).await, [DoubtId::ConfinedRouting]);
    // A ClusterIP is one address, so its one client has one connection.
    assert_eq!(World::new().foreseen(&grpc("balance: round_robin")).await, [DoubtId::PoolTooSmall]);
}

#[tokio::test(start_paused = true)]
async fn a_round_robins_outage_is_laid_to_old_addresses_only_if_every_pod_is_new() {
    for (count, is_stale) in [("all", true), ("1", false)] {
        let world = World::new();
        world.server.patch("services", "default/checkout", json!({"spec": {"clusterIP": "None"}}));
        let steps = format!("steps: [evict: {{pods: {{of: checkout, count: {count}}}}}]");
        let runner = world.start(&format!("{}, {steps}", grpc("")));
        runner.fault_has_lasted(seconds(0)).await;
        *world.network.front_answers.lock() = Some(Outcome::Failed(Class::Refused));
        tokio::time::sleep(seconds(15)).await;
        *world.network.front_answers.lock() = None;
        let result = runner.result().await;
        let rule = result.targets[0].gaps[0].cause.as_ref().map(|cause| cause.rule.as_str());
        assert_eq!(
            (rule == Some("stale-addresses"), has(&result, "stale-addresses")),
            (is_stale, is_stale),
            "{rule:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn keepalive_is_advised_only_for_the_target_that_was_pinned() {
    let targets = "targets: [{service: checkout, protocol: grpc, rate: 50}, {name: web, service: checkout, rate: 50}]";
    let result = World::new().drill(&format!("{targets}, {KILL}")).await;
    let fixes = result.targets.iter().map(|target| result.impact_on(target).unwrap().fix.clone().unwrap());
    assert_eq!(Vec::from_iter(fixes.map(|fix| fix.contains("keepalive"))), [true, false]);
}

#[tokio::test(start_paused = true)]
async fn redis_is_not_sent_http_by_default() {
    let world = World::new();
    let ports = json!({"spec": {"ports": [{"name": "redis", "port": 6379, "targetPort": 6379}]}});
    world.server.patch("services", "default/checkout", ports);
    let Ending::Refused(refusals) = world.start("").ending().await else { panic!() };
    assert_says(&refusals[0].message, "Redis; set `protocol: tcp`");
}
