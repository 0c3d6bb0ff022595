//! Nobody else decided the outcome.

use apiserver::{Timers, manifests};
use serde_json::json;
use tokio::time::sleep;

use super::{assert_doubts, assert_passes, assert_says, outputs, world_of};
use crate::model::{DoubtId, InterferenceKind, StopCause, Verdict};
use crate::report;
use crate::tests::harness::{World, is_eviction, seconds, stop_cause};

fn slow_to_start() -> Timers {
    Timers { start_up: seconds(6), ..Timers::default() }
}

#[tokio::test(start_paused = true)]
async fn an_outside_uncordon_that_ends_a_stranding_is_assistance() {
    let world = world_of(manifests::one_on_each_node("checkout", 3));
    let runner = world.start("objectives: {max_gap: 5s}");
    runner.fault_has_lasted(seconds(3)).await;
    world.set_cordon("n1", false);
    let result = runner.result().await;
    assert_eq!((result.verdict, result.targets[0].convergence[0].assisted), (Verdict::Fail, true));
    let [uncordon] = &result.interference[..] else { panic!("{:?}", result.interference) };
    assert_eq!((uncordon.kind, uncordon.object.as_str()), (InterferenceKind::Uncordon, "Node n1"));
    assert_says(&report::headline(&result), "someone else");
}

#[tokio::test(start_paused = true)]
async fn a_drain_does_not_fight_whoever_lifts_its_cordon() {
    let timers = Timers { termination: seconds(3), ..Timers::default() };
    let world = World::with(timers, manifests::cluster_with(manifests::one_on_each_node("checkout", 3)));
    let runner = world.start("");
    runner.fault_has_lasted(seconds(1)).await;
    world.set_cordon("n1", false);
    let result = runner.result().await;
    assert_eq!((world.server.calls(is_eviction).len(), stop_cause(&result)), (1, None));
    assert_eq!((result.verdict, result.targets[0].convergence[0].assisted), (Verdict::Fail, true));
}

#[tokio::test(start_paused = true)]
async fn a_taint_lifted_for_a_stranded_pod_is_a_doubt_and_a_new_node_is_none() {
    let drill = async |is_new: bool| {
        let world = world_of(manifests::one_on_each_node("checkout", 3));
        let taints = json!({"spec": {"taints": [{"key": "reserved", "effect": "NoSchedule"}]}});
        let add_node = || world.server.apply(manifests::patched(manifests::node("n4"), taints.clone()));
        if !is_new {
            add_node();
        }
        let runner = world.start("");
        runner.fault_has_lasted(seconds(2)).await;
        if is_new {
            add_node();
        }
        sleep(seconds(1)).await;
        world.server.patch("nodes", "n4", json!({"spec": {"taints": null}}));
        runner.result().await
    };
    assert_doubts(&drill(false).await, &[DoubtId::Interference]);
    assert_passes(&drill(true).await);
}

#[tokio::test(start_paused = true)]
async fn a_kill_that_takes_another_node_down_stops_and_suspects_its_command() {
    let steps = "steps: [kill: {nodes: [n1], command: [stop, n2], undo: [start, n2], hold: 60s}]";
    let result = World::new().drill(steps).await;
    assert_eq!(stop_cause(&result), Some(StopCause::NodesLost));
    assert_says(&report::headline(&result), "n2 was lost while n1 stayed up, so check which node");
}

#[tokio::test(start_paused = true)]
async fn a_scale_in_is_named_and_is_no_recovery() {
    let world = World::with(slow_to_start(), manifests::cluster());
    let runner = world.start("");
    runner.fault_has_lasted(seconds(2)).await;
    world.autoscale(2);
    let result = runner.result().await;
    assert_doubts(&result, &[DoubtId::Interference]);
    assert_says(&result.doubts[0], "scaled in from 3 to 2 by kube-controller-manager, and no replacement became Ready");
    assert!(!json!(result.targets[0].convergence[0].breakdown).to_string().contains("routing"));
    for output in outputs(&result) {
        assert!(output.contains("scaled in") && !output.contains("full strength"), "{output}");
    }
}

#[tokio::test(start_paused = true)]
async fn nodes_lost_beyond_the_limit_stop_the_drill_and_are_not_blamed_on_the_fault() {
    let world = World::new();
    let runner = world.start("targets: [{service: checkout, rate: 20}], steps: [drain: {nodes: [n1]}, wait: 60s]");
    runner.fault_has_lasted(seconds(4)).await;
    world.server.set_power("n2", false);
    world.server.set_power("n3", false);
    let result = runner.result().await;

    assert_eq!((stop_cause(&result), result.restored), (Some(StopCause::NodesLost), true));
    assert!(result.duration_s < 15.0 && !world.is_cordoned("n1"));
    assert_eq!(result.targets[0].convergence[0].ready_min, 0);
    let headline = report::headline(&result);
    assert!(headline.contains("nodes n2 and n3 were lost") && !headline.contains(" made "), "{headline}");
}

#[tokio::test(start_paused = true)]
async fn lost_nodes_open_the_headline_although_no_request_has_failed() {
    let world = World::new();
    world.server.apply(manifests::control_plane("n4"));
    let runner = world.start("steps: [drain: {nodes: [n1]}, wait: 60s]");
    runner.fault_has_lasted(seconds(4)).await;
    world.server.set_power("n4", false);
    let result = runner.result().await;
    assert_eq!((result.verdict, result.restored), (Verdict::Aborted, true));
    let headline = report::headline(&result);
    assert!(headline.starts_with("The run was stopped early: n4 was lost"), "{headline}");
}

#[tokio::test(start_paused = true)]
async fn a_lost_node_within_the_limit_that_has_no_pod_of_a_target_decides_nothing() {
    let world = World::new();
    world.server.apply(manifests::control_plane("n4"));
    let runner = world.start("steps: [drain: {nodes: [n1]}, wait: 6s], safety: {max_nodes: 2}");
    runner.fault_has_lasted(seconds(1)).await;
    world.server.set_power("n4", false);
    let result = runner.result().await;
    assert_passes(&result);
    assert_eq!(result.interference[0].kind, InterferenceKind::NodeLost);
}

#[tokio::test(start_paused = true)]
async fn changes_elsewhere_are_listed_with_who_made_them_and_decide_nothing() {
    let world = World::with(slow_to_start(), [manifests::cluster(), vec![manifests::deployment("other", 2)]].concat());
    let runner = world.start("");
    runner.fault_has_lasted(seconds(1)).await;
    let server = &world.server;
    let template = json!({"spec": {"template": {"metadata": {"annotations": {"restarted": "now"}}}}});
    server.patch_as("argocd", "deployments", "default/other", template);
    server.patch("deployments", "default/other", json!({"spec": {"replicas": 1}}));
    world.autoscale(4);
    let result = runner.result().await;

    assert_passes(&result);
    let listed = result.interference.iter().map(|it| json!([it.kind, it.object, it.by])).collect::<Vec<_>>();
    assert_eq!(
        json!(listed),
        json!([
            ["rollout", "Deployment default/other", "argocd"],
            ["scale", "Deployment default/other", "kubectl"],
            ["scale", "Deployment default/checkout", "kube-controller-manager"],
        ])
    );
}

#[tokio::test(start_paused = true)]
async fn the_runs_own_changes_are_no_interference() {
    let steps = "steps: [
        scale: {workload: deployment/checkout, replicas: 4}, cordon: {nodes: [n3]}, uncordon: {},
        drain: {nodes: [n1, n2]}, wait: {until: recovered}, uncordon: {}, evict: {pods: {of: checkout}},
        wait: {until: recovered}, kill: {nodes: [n3], command: [stop, n3], undo: [start, n3], ready_timeout: 10s},
    ], objectives: {max_gap: 5s}, targets: [{service: checkout, rate: 20}]";
    let result = World::new().drill(steps).await;
    assert_passes(&result);
    assert!(result.interference.is_empty(), "{:?}", result.interference);
}

#[tokio::test(start_paused = true)]
async fn a_rollout_of_the_target_during_its_recovery_is_a_doubt() {
    let world = World::with(slow_to_start(), manifests::cluster());
    let runner = world.start("");
    runner.fault_has_lasted(seconds(1)).await;
    let template = json!({"spec": {"template": {"metadata": {"annotations": {"restarted": "now"}}}}});
    world.server.patch_as("argocd", "deployments", "default/checkout", template);
    let result = runner.result().await;
    assert_doubts(&result, &[DoubtId::Interference]);
    assert_says(&result.doubts[0], "Deployment default/checkout was rolled out by argocd");
}

#[tokio::test(start_paused = true)]
async fn an_autoscalers_removal_of_a_node_is_no_loss_unless_it_takes_an_endpoint() {
    let remove = async |node: &str| {
        let world = World::new();
        world.server.apply(manifests::control_plane("n4"));
        let runner = world.start("steps: [drain: {nodes: [n1]}, wait: 8s]");
        runner.fault_has_lasted(seconds(4)).await;
        let taint = json!({"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"});
        world.server.patch("nodes", node, json!({"spec": {"taints": [taint]}}));
        sleep(seconds(1)).await;
        world.server.delete("nodes", node);
        runner.result().await
    };
    assert_passes(&remove("n4").await);
    assert_eq!(stop_cause(&remove("n2").await), Some(StopCause::NodesLost));
}
