//! Isolations: how they end, what shows that they bit, and what a hold leaves untested.

use std::sync::atomic::Ordering;

use apiserver::{Fate, Timers, manifests};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::harness::{Ending, LEASE, Runner, Way, World, assert_says, doubts, in_paused_time, seconds, stop_cause};
use crate::analysis::evidence::Bite;
use crate::analysis::result::{GapKind, RunResult};
use crate::journal::requests::Outcome;
use crate::model::{DoubtId, Guard, Objective, StopCause, Verdict};
use crate::report;
use crate::terminal::exit::Exit;

const ALLOWED: &str = "safety: {allow_isolate: true}";

/// A node is missed after 2 s, and its pods are evicted 30 s later.
fn world_of(workloads: Vec<Value>) -> World {
    let nodes = ["n1", "n2", "n3"].map(manifests::node);
    let all = [&nodes[..], &[manifests::service("checkout")], &workloads].concat();
    World::with(Timers { toleration: seconds(30), ..Timers::default() }, all)
}

fn spread() -> World {
    world_of(vec![manifests::deployment("checkout", 3)])
}

fn playbook(hold_s: u64, objectives: &str) -> String {
    format!(
        "steps: [isolate: {{nodes: [n1], hold: {hold_s}s}}], {ALLOWED}, targets: [{{service: checkout, rate: 50, timeout: 200ms}}],
         objectives: {{{objectives}}}"
    )
}

async fn cut_off_for_a_while(world: &World) -> Runner {
    let runner = world.start(&playbook(120, "max_gap: 5s"));
    runner.fault_has_lasted(seconds(15)).await;
    assert!(!world.server.has_power("n1"), "it is renewed beyond its first term");
    runner
}

fn assert_as_it_was(world: &World) {
    assert!(world.server.has_power("n1") && world.notes().is_empty() && world.nodes_with_isolators().is_empty());
}

fn recovery_met(result: &RunResult) -> Option<bool> {
    let about_endpoints = [Objective::EndpointsRestored, Objective::MaxConvergence];
    result.objectives.iter().find(|it| about_endpoints.contains(&it.objective)).unwrap().met
}

#[tokio::test(start_paused = true)]
async fn a_hold_that_ends_before_the_toleration_is_no_missed_recovery() {
    let world = spread();
    let before = world.nodes();
    let result = world.drill(&playbook(10, "max_gap: 5s")).await;
    assert_eq!((Exit::of(&result), recovery_met(&result)), (Exit::Pass, None), "{}", report::terminal(&result));
    assert_eq!(result.targets[0].gaps.iter().map(|gap| gap.kind).collect::<Vec<_>>(), [GapKind::Partial]);
    assert_says(&report::headline(&result), "the hold ended before the pods were due to be replaced");
    assert_eq!((result.impact.len(), result.interference.len(), world.nodes()), (1, 0, before));
    assert_as_it_was(&world);
}

#[tokio::test(start_paused = true)]
async fn a_hold_that_outlasts_the_toleration_tests_the_replacement() {
    let result = spread().drill(&playbook(40, "max_gap: 5s")).await;
    assert_eq!((result.verdict, recovery_met(&result)), (Verdict::Pass, Some(true)));

    let stranded = world_of(vec![manifests::one_on_each_node("checkout", 3)]).drill(&playbook(40, "max_gap: 5s")).await;
    assert_eq!((stranded.verdict, recovery_met(&stranded)), (Verdict::Fail, Some(false)));
}

#[tokio::test(start_paused = true)]
async fn an_objective_that_the_hold_was_too_short_to_judge_is_not_met() {
    let stacked = world_of(vec![manifests::stacked("checkout", 3, "n1")]).drill(&playbook(10, "max_gap: 20s")).await;
    assert_eq!((stacked.verdict, doubts(&stacked)), (Verdict::Inconclusive, vec![DoubtId::NotSettled]));
    assert_says(&stacked.doubts[0], "had stopped failing when the hold ended");
    assert_says(&report::headline(&stacked), "unavailable for at least");
    assert_says(&format!("{:?}", stacked.impact), "3 of 3 pods on n1, which was cut off");

    let unjudged = spread().drill(&playbook(10, "max_gap: 5s, max_convergence: 20s")).await;
    assert_eq!((unjudged.verdict, doubts(&unjudged)), (Verdict::Inconclusive, vec![DoubtId::NotSettled]));
    let missed = spread().drill(&playbook(10, "max_gap: 5s, max_convergence: 8s")).await;
    assert_eq!((missed.verdict, recovery_met(&missed)), (Verdict::Fail, Some(false)));

    let world = world_of(vec![manifests::deployment("checkout", 3), manifests::stacked("search", 1, "n1")]);
    let bystander = world.drill(&playbook(10, "max_gap: 5s, bystanders: {max_down: 20s}")).await;
    assert_eq!((bystander.verdict, doubts(&bystander)), (Verdict::Inconclusive, vec![DoubtId::NotSettled]));
    assert!(bystander.impact.iter().any(|row| row.object.ends_with("search") && row.at_least));
}

#[test]
fn a_short_hold_never_passes_for_the_luck_of_a_few_requests() {
    // Each starts its round of the pods elsewhere, so the one request that fails comes early, late or never.
    for first_turn in 0..10 {
        let result = in_paused_time(async {
            let timers = Timers { node_grace: seconds(50), ..Timers::default() };
            let mut all = Vec::from_iter((1..=10).map(|number| manifests::node(&format!("n{number}"))));
            all.extend([manifests::service("checkout"), manifests::one_on_each_node("checkout", 10)]);
            let world = World::with(timers, all);
            world.isolators.dropped.store(7, Ordering::SeqCst);
            world.route(Way { first_turn, ..Way::default() });
            let target =
                "targets: [{service: checkout, rate: 1, timeout: 200ms, gap_merge: 1s}], objectives: {max_gap: 15s}";
            world.drill(&format!("steps: [isolate: {{nodes: [n1], hold: 8s}}], {ALLOWED}, {target}")).await
        });
        assert_eq!(result.verdict, Verdict::Inconclusive, "{first_turn}: {}", report::terminal(&result));
    }
}

#[tokio::test(start_paused = true)]
async fn a_hold_that_would_have_an_emptydir_lost_needs_a_drains_consent() {
    let scratch = json!({"spec": {"template": {"spec": {"volumes": [{"emptyDir": {}}],
        "tolerations": [{"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 30}]}}}});
    let world = world_of(vec![manifests::patched(manifests::stacked("checkout", 2, "n1"), scratch)]);
    let refusals = async |keys: &str| world.plan(&format!("steps: [isolate: {{{keys}}}], {ALLOWED}")).await.refusals;
    assert_says(&refusals("nodes: [n1], hold: 40s").await[0].message, "outlasts its toleration, and its emptyDir");
    assert_says(&refusals("nodes: {covering: true}, hold: 40s").await[0].message, "taking n1 would lose");
    assert!(refusals("nodes: [n1], hold: 20s").await.is_empty());
    assert!(refusals("nodes: [n1], hold: 40s, delete_emptydir_data: true").await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_node_that_is_missed_while_its_pods_answer_proves_nothing() {
    let drill = async |target: &str, dropped: u64| {
        let world = spread();
        *world.network.front_answers.lock() = Some(Outcome::Ok);
        world.isolators.dropped.store(dropped, Ordering::SeqCst);
        let target = format!("{{service: checkout, rate: 50, {target}}}");
        world.drill(&format!("steps: [isolate: {{nodes: [n1], hold: 10s}}], {ALLOWED}, targets: [{target}]")).await
    };
    let behind_a_proxy = "url: 'http://127.0.0.9/'";
    let cases = [
        ("timeout: 200ms", 7, "went on answering"),
        ("timeout: 4s", 7, "went on answering"),
        (behind_a_proxy, 0, "dropped no packet"),
    ];
    for (target, dropped, why) in cases {
        let result = drill(target, dropped).await;
        assert_eq!((result.verdict, doubts(&result)), (Verdict::Inconclusive, vec![DoubtId::NoEffect]));
        assert_says(&result.doubts[0], why);
    }
    let delayed = drill(&format!("{behind_a_proxy}, timeout: 30s"), 7).await;
    assert_says(&delayed.doubts[0], "were only delayed");
    // A proxy that retries hides pods that were really cut off.
    let hidden = drill(behind_a_proxy, 7).await;
    assert_eq!((hidden.verdict, hidden.faults[0].bite), (Verdict::Pass, Some(Bite::NodesDown)), "{:?}", hidden.doubts);
}

#[tokio::test(start_paused = true)]
async fn pods_that_answer_again_before_they_are_ready_are_still_the_cause() {
    let timers = Timers { toleration: seconds(60), boot: seconds(8), ..Timers::default() };
    let world = World::with(timers, manifests::cluster_with(manifests::stacked("checkout", 2, "n1")));
    let runner = world.start(&playbook(20, "max_gap: 5s"));
    runner.fault_has_lasted(seconds(20)).await;
    // A flow that is pinned to its pod, as a resolver's is, needs no endpoint.
    *world.network.front_answers.lock() = Some(Outcome::Ok);
    let result = runner.result().await;
    let cause = result.targets[0].gaps[0].cause.as_ref().unwrap();
    assert_eq!(cause.object, "Deployment default/checkout");
    assert_says(&cause.evidence[0], "had a ready pod again");
}

#[tokio::test(start_paused = true)]
async fn a_stop_heals_the_node_at_once() {
    let world = spread();
    let runner = cut_off_for_a_while(&world).await;
    runner.interrupt();
    sleep(seconds(1)).await;
    assert!(world.server.has_power("n1"));
    assert_eq!(Exit::of(&runner.result().await), Exit::Aborted);
    assert_as_it_was(&world);
}

#[tokio::test(start_paused = true)]
async fn an_isolation_that_ends_by_itself_never_passes() {
    let mishaps: [fn(&World); 2] = [|world| world.isolators.kill(), |world| world.isolators.cut_streams()];
    for mishap in mishaps {
        let world = spread();
        let runner = cut_off_for_a_while(&world).await;
        mishap(&world);
        sleep(seconds(10)).await;
        assert!(world.server.has_power("n1"));
        let result = runner.result().await;
        assert_eq!(Exit::of(&result), Exit::Aborted);
        assert_says(&report::headline(&result), "the isolation of n1 ended by itself");
        assert_as_it_was(&world);
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_that_may_have_lost_the_lease_stops_renewing() {
    let world = spread();
    let runner = cut_off_for_a_while(&world).await;
    world.spoil(|_| true, Fate::Hang);
    sleep(seconds(13)).await;
    assert!(world.server.has_power("n1"));
    world.mend();
    assert_eq!(stop_cause(&runner.result().await), Some(StopCause::LeaseLost));
}

#[tokio::test(start_paused = true)]
async fn a_dead_runners_node_heals_itself_and_restore_clears_the_rest_from_the_cluster_alone() {
    let world = spread();
    cut_off_for_a_while(&world).await.kill();
    sleep(seconds(10)).await;
    assert!(world.server.has_power("n1") && world.nodes_with_isolators().len() == 1);
    assert!(world.restore(None).await.is_complete);
    assert_as_it_was(&world);
}

#[tokio::test(start_paused = true)]
async fn an_edited_note_cannot_aim_restore_at_another_object() {
    let world = spread();
    cut_off_for_a_while(&world).await.kill();
    let (key, note) = world.notes().pop_first().unwrap();
    let edited = note.replace(r#""default""#, r#""default/deployments/checkout?""#);
    world.server.patch("leases", LEASE, json!({"metadata": {"annotations": {key: edited}}}));
    let restored = world.restore(None).await;
    assert!(!restored.is_complete && world.server.get("deployments", "default/checkout").is_some());
    assert!(restored.left[0].ends_with("isolated n1"), "{:?}", restored.left);
}

#[tokio::test(start_paused = true)]
async fn a_zone_goes_at_once_within_max_nodes_or_not_at_all() {
    let world = || {
        let nodes = [("n1", "a"), ("n2", "a"), ("n3", "b")].map(|(name, zone)| manifests::node_in(name, zone));
        let service = [manifests::service("checkout"), manifests::deployment("checkout", 3)];
        World::with(Timers::default(), [&nodes[..], &service].concat())
    };
    let zone = |max_nodes: u32| {
        format!(
            "steps: [isolate: {{nodes: {{zone: a, count: all}}, parallel: true, hold: 10s}}], objectives: {{max_gap: 5s}},
             safety: {{allow_isolate: true, max_nodes: {max_nodes}}}"
        )
    };
    assert_eq!(world().plan(&zone(1)).await.refusals[0].guard, Guard::MaxNodes);
    let result = world().drill(&zone(2)).await;
    assert_eq!((result.verdict, result.targets[0].convergence[0].ready_min), (Verdict::Pass, 1), "{:?}", result.doubts);

    let world = world();
    *world.isolators.old_kernel.lock() = Some("n2");
    let result = world.drill(&zone(2)).await;
    assert_eq!((Exit::of(&result), result.faults.len(), result.targets[0].failed), (Exit::Refused, 0, 0));
    assert_says(&report::headline(&result), "cannot isolate n2: the kernel is too old");
    assert_as_it_was(&world);
}

#[tokio::test(start_paused = true)]
async fn it_is_refused_before_any_fault_without_consent_or_if_the_cluster_refuses_its_pod() {
    let steps = "steps: [evict: {pods: {of: checkout}}, isolate: {nodes: [n1]}]";
    let refusal = async |world: &World, playbook: &str| match world.start(playbook).ending().await {
        Ending::Refused(refusals) if refusals[0].guard == Guard::Isolate => refusals[0].message.clone(),
        other => panic!("{other:?}"),
    };
    let world = spread();
    assert_says(&refusal(&world, steps).await, "safety.allow_isolate");
    world.spoil(|call| call.is("create", "pods"), Fate::Answer(403, r#"{"message": "violates PodSecurity"}"#));
    assert_says(
        &refusal(&world, &format!("{steps}, {ALLOWED}")).await,
        "(violates PodSecurity); give the step a `namespace`",
    );
}

#[tokio::test(start_paused = true)]
async fn the_plan_says_what_the_hold_will_show_and_what_it_risks() {
    let claim = json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]});
    let database =
        manifests::patched(manifests::stacked("db", 1, "n1"), json!({"spec": {"template": {"spec": claim}}}));
    let world = world_of(vec![manifests::deployment("checkout", 3), database]);
    world.server.patch("nodes", "n1", json!({"spec": {"providerID": "azure:///machine"}}));
    let brief = report::plan(&world.plan(&playbook(20, "")).await);
    for words in
        ["may end first", "no replacement, which is no miss unless", "this hold stays under", "their data: default/db-"]
    {
        assert_says(&brief, words);
    }
    let long = report::plan(&world.plan(&playbook(420, "")).await);
    for words in ["will show both", "pods are evicted", "WARNING: AKS repairs", "a peer or a replacement"] {
        assert_says(&long, words);
    }
}

#[tokio::test(start_paused = true)]
async fn a_rehearsal_isolates_only_the_nodes_that_it_needs() {
    let search = [manifests::service("search"), manifests::stacked("search", 2, "n3")];
    let world = world_of([&search[..], &[manifests::stacked("checkout", 2, "n1")]].concat());
    let targets = "targets: [{service: checkout, rate: 5}, {service: search, rate: 5}]";
    let result =
        world.drill(&format!("steps: [isolate: {{nodes: {{covering: true}}, hold: 5s}}], {ALLOWED}, {targets}")).await;
    assert_eq!(result.faults.iter().map(|fault| fault.nodes.concat()).collect::<Vec<_>>(), ["n1", "n3"]);
    assert!(result.restored && result.impact.iter().all(|row| row.at_least && row.down_s > 5.0), "{:?}", result.impact);
}
