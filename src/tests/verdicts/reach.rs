//! The requests could have seen the harm.

use apiserver::{Timers, manifests};
use serde_json::{Value, json};

use super::{KILL, assert_doubts, assert_passes, assert_says, world_of};
use crate::journal::requests::{Class, Outcome};
use crate::model::{DoubtId, Verdict};
use crate::tests::harness::{Routing, Way, World, seconds};

/// The usual cluster with a patch to its Service, and a runner whose requests keep away from n1.
fn confined(patch: Value, zones: [&str; 3]) -> World {
    let mut cluster =
        vec![manifests::patched(manifests::service("checkout"), patch), manifests::deployment("checkout", 3)];
    cluster.extend(["n1", "n2", "n3"].into_iter().zip(zones).map(|(node, zone)| manifests::node_in(node, zone)));
    let world = World::with(Timers::default(), cluster);
    world.route(Way { routing: Routing::Only("n2"), ..Way::default() });
    world
}

/// Three pods on n1 whose replacements take 6 s, and another Service that stays up.
fn stacked() -> World {
    let timers = Timers { start_up: seconds(6), ..Timers::default() };
    let other = manifests::patched(manifests::service("other"), json!({"spec": {"clusterIP": "127.0.0.2"}}));
    let mut cluster = manifests::cluster_with(manifests::stacked("checkout", 3, "n1"));
    cluster.extend([other, manifests::stacked("other", 1, "n2")]);
    World::with(timers, cluster)
}

fn node_port(policy: &str) -> Value {
    let ports = json!([{"name": "http", "port": 1, "targetPort": 8080, "nodePort": 30080}]);
    json!({"spec": {"type": "NodePort", "ports": ports, "externalTrafficPolicy": policy}})
}

#[tokio::test(start_paused = true)]
async fn each_setting_that_confines_a_client_is_foreseen_and_named() {
    let hints = json!({"metadata": {"annotations": {"service.kubernetes.io/topology-mode": "Auto"}}});
    for (patch, url, named) in [
        (json!({"spec": {"sessionAffinity": "ClientIP"}}), "", "`sessionAffinity: ClientIP`"),
        (json!({"spec": {"sessionAffinity": "ClientIP"}}), "url: 'http://127.0.0.9/'", "`sessionAffinity: ClientIP`"),
        (json!({"spec": {"internalTrafficPolicy": "Local"}}), "", "`internalTrafficPolicy: Local`"),
        (node_port("Local"), "url: 'http://127.0.0.9:30080/'", "`externalTrafficPolicy: Local`"),
        (json!({"spec": {"trafficDistribution": "PreferClose"}}), "", "`trafficDistribution: PreferClose`"),
        (json!({"spec": {"trafficDistribution": "PreferSameZone"}}), "", "`trafficDistribution: PreferSameZone`"),
        (json!({"spec": {"trafficDistribution": "PreferSameNode"}}), "", "`trafficDistribution: PreferSameNode`"),
        (hints, "", "topology hints"),
        (json!({"spec": {"clusterIP": "None"}}), "url: 'http://checkout.default.svc:8080/'", "is headless"),
    ] {
        let world = confined(patch, ["a", "b", "c"]);
        let playbook = format!("targets: [{{service: checkout, rate: 20, {url}}}], {KILL}");
        assert_eq!(world.foreseen(&playbook).await, [DoubtId::ConfinedRouting], "{named}");
        let result = world.drill(&playbook).await;
        assert_doubts(&result, &[DoubtId::ConfinedRouting]);
        assert_says(&result.doubts[0], named);
    }
}

#[tokio::test(start_paused = true)]
async fn the_address_or_the_name_of_one_pod_says_nothing_of_the_others() {
    for field in ["/status/podIP", "/metadata/name"] {
        let world = confined(json!({}), ["a", "a", "a"]);
        let host = world.server.list("pods")[1].pointer(field).unwrap().as_str().unwrap().to_owned();
        let domain = if field == "/metadata/name" { ".checkout.default.svc" } else { "" };
        let playbook = format!("targets: [{{service: checkout, url: 'http://{host}{domain}:8080/'}}]");
        assert_eq!(world.foreseen(&playbook).await, [DoubtId::ConfinedRouting]);
        assert_doubts(&world.drill(&playbook).await, &[DoubtId::ConfinedRouting]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_setting_that_does_not_bear_on_the_requests_raises_no_doubt() {
    let mut internal = node_port("Cluster");
    internal["spec"]["internalTrafficPolicy"] = json!("Local");
    for (patch, url) in [
        (node_port("Local"), ""),
        (internal, "url: 'http://127.0.0.9:30080/'"),
        (json!({"spec": {"trafficDistribution": "PreferClose"}}), ""),
    ] {
        let world = confined(patch, ["a", "a", "a"]);
        world.route(Way::default());
        let playbook = format!("targets: [{{service: checkout, rate: 20, {url}}}]");
        assert_eq!(world.foreseen(&playbook).await, []);
        assert_passes(&world.drill(&playbook).await);
    }
}

#[tokio::test(start_paused = true)]
async fn a_miss_that_a_confined_client_does_see_is_a_fail() {
    let world = confined(json!({"spec": {"internalTrafficPolicy": "Local"}}), ["a", "a", "a"]);
    world.route(Way { routing: Routing::Only("n1"), ..Way::default() });
    assert_eq!(world.drill("").await.verdict, Verdict::Fail);
}

#[tokio::test(start_paused = true)]
async fn requests_that_succeed_with_no_endpoint_do_not_go_through_the_service() {
    for (url, foreseen) in [("http://127.0.0.2:1/", &[DoubtId::NotThroughService][..]), ("http://127.0.0.9/", &[])] {
        let world = stacked();
        world.route(Way { service: "default/other", ..Way::default() });
        let playbook = format!("targets: [{{service: checkout, url: '{url}', rate: 20}}]");
        assert_eq!(world.foreseen(&playbook).await, foreseen);
        let result = world.drill(&playbook).await;
        assert_doubts(&result, &[DoubtId::NotThroughService]);
        assert_eq!(result.targets[0].convergence[0].ready_min, 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_cache_can_be_accepted_and_that_waives_no_other_doubt() {
    let drill = async |rate: &str| {
        let world = stacked();
        *world.network.front_answers.lock() = Some(Outcome::Ok);
        let target = format!("service: checkout, url: 'http://127.0.0.9/', rate: {rate}");
        world.drill(&format!("targets: [{{{target}, accept: [not-through-service]}}]")).await
    };
    assert_passes(&drill("20").await);
    assert_doubts(&drill("0.5").await, &[DoubtId::RateTooLow]);
}

#[tokio::test(start_paused = true)]
async fn a_stopping_pods_no_on_its_readiness_path_is_neither_an_outage_nor_a_pass() {
    let drill = async |path: &str| {
        let world = world_of(manifests::probed(manifests::deployment("checkout", 3)));
        let runner = world.start(&format!("targets: [{{service: checkout, path: {path}, rate: 100}}]"));
        runner.fault_has_lasted(seconds(1) / 20).await;
        *world.network.front_answers.lock() = Some(Outcome::Failed(Class::Status));
        tokio::time::sleep(seconds(1) / 50).await;
        *world.network.front_answers.lock() = None;
        runner.result().await
    };
    assert_doubts(&drill("/healthz").await, &[DoubtId::ReadinessPath]);
    assert_eq!(drill("/cart").await.verdict, Verdict::Fail);
}

#[tokio::test(start_paused = true)]
async fn an_outage_between_two_requests_is_no_pass() {
    let world = stacked();
    let playbook = "targets: [{service: checkout, rate: 0.1}], objectives: {max_gap: 1s}, recovery: {settle: 5s}";
    assert_eq!(world.foreseen(playbook).await, [DoubtId::RateTooLow]);
    let result = world.drill(playbook).await;
    assert_doubts(&result, &[DoubtId::RateTooLow]);
    assert_says(&result.doubt_details[0].way_out, "`rate` to at least 1.");
}

#[tokio::test(start_paused = true)]
async fn a_pool_too_small_for_the_pods_never_passes_wherever_it_lands() {
    let playbook = format!("targets: [{{service: checkout, rate: 20, connections: reused, pool: 2}}], {KILL}");
    let mut verdicts = Vec::new();
    for first_turn in 0..3 {
        let world = World::new();
        world.route(Way { first_turn, ..Way::default() });
        assert_eq!(world.foreseen(&playbook).await, [DoubtId::PoolTooSmall]);
        verdicts.push(world.drill(&playbook).await.verdict);
    }
    assert_eq!(verdicts, [Verdict::Fail, Verdict::Inconclusive, Verdict::Fail]);
}

#[tokio::test(start_paused = true)]
async fn the_default_pool_covers_three_pods_and_not_thirty() {
    let playbook =
        "targets: [{service: checkout, rate: 50, connections: reused}], steps: [evict: {pods: {of: checkout}}]";
    assert_passes(&World::new().drill(playbook).await);
    let result = world_of(manifests::deployment("checkout", 30)).drill(playbook).await;
    assert_doubts(&result, &[DoubtId::PoolTooSmall]);
}
