//! The fault bit: one that does nothing never passes, whatever its kind.

use apiserver::{Fate, Timers, manifests};
use serde_json::json;

use super::{assert_doubts, assert_passes, assert_says, outputs, world_of};
use crate::analysis::evidence::Bite;
use crate::journal::requests::Outcome;
use crate::model::{DoubtId, StepKind, Verdict};
use crate::report;
use crate::tests::harness::{World, doubts, is_eviction, seconds};

/// A step of this kind that does nothing to a target whose pods are all on n2, and the doubt that it raises.
fn idle_step(kind: StepKind) -> (&'static str, DoubtId) {
    match kind {
        StepKind::Drain => ("drain: {nodes: [n1]}", DoubtId::NotTouched),
        StepKind::DeleteNode => ("delete_node: {nodes: [n1]}", DoubtId::NotTouched),
        StepKind::Kill => ("kill: {nodes: [n2], command: [set, x], undo: [unset, x], hold: 3s}", DoubtId::NoEffect),
        StepKind::Isolate => ("isolate: {nodes: [n2], hold: 1s}", DoubtId::NoEffect),
        StepKind::Preempt => ("preempt: {nodes: [n1]}", DoubtId::NotTouched),
        StepKind::Scale => ("scale: {workload: deployment/checkout, replicas: 3}", DoubtId::NoEffect),
        StepKind::Exec => ("exec: {command: [set, x], undo: [unset, x]}", DoubtId::NoEffect),
        StepKind::Cordon => ("cordon: {nodes: [n2]}", DoubtId::NoFault),
        StepKind::Uncordon => ("cordon: {nodes: [n2]}, uncordon: {}", DoubtId::NoFault),
        StepKind::Wait => ("wait: 1s", DoubtId::NoFault),
        StepKind::Evict | StepKind::NodeLost | StepKind::NodeRemoved | StepKind::Rollout | StepKind::Unknown => {
            unreachable!("it has a test of its own, or is no step")
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_step_that_does_nothing_never_passes() {
    use StepKind::{Cordon, DeleteNode, Drain, Exec, Isolate, Kill, Preempt, Scale, Uncordon, Wait};
    for kind in [Drain, DeleteNode, Kill, Isolate, Preempt, Scale, Exec, Cordon, Uncordon, Wait] {
        for target in ["service: checkout", "name: checkout, url: 'http://127.0.0.9/'"] {
            let (step, doubt) = idle_step(kind);
            let world = world_of(manifests::stacked("checkout", 3, "n2"));
            world.isolators.drop_nothing();
            let safety = "safety: {allow_delete: true, allow_isolate: true, allow_preempt: true}";
            let playbook = format!("targets: [{{{target}, rate: 5}}], steps: [{step}], {safety}");
            let result = world.drill(&playbook).await;
            assert_eq!(result.verdict, Verdict::Inconclusive, "{playbook}");
            assert!(doubts(&result).contains(&doubt), "{playbook}: {:?}", result.doubts);
            assert!(result.objectives.iter().all(|objective| objective.met.is_none()), "{playbook}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_scale_tests_a_url_only_if_it_takes_pods_that_the_url_could_lead_to() {
    let world =
        World::with(Timers::default(), [manifests::cluster(), vec![manifests::deployment("other", 2)]].concat());
    let playbook = |workload: &str, replicas: u32| {
        format!(
            "targets: [{{name: checkout, url: 'http://127.0.0.1:1/'}}],
             steps: [scale: {{workload: deployment/{workload}, replicas: {replicas}}}]"
        )
    };
    assert_eq!(world.foreseen(&playbook("checkout", 3)).await, [DoubtId::NoEffect]);
    assert_doubts(&world.drill(&playbook("other", 0)).await, &[DoubtId::NotTouched]);
    assert_passes(&world.drill(&playbook("checkout", 2)).await);
}

#[tokio::test(start_paused = true)]
async fn evictions_that_are_accepted_and_take_no_pod_never_pass() {
    for step in [
        "evict: {pods: {of: checkout}, timeout: 3s}",
        "drain: {nodes: [n1], timeout: 3s}",
        "preempt: {nodes: [n1], timeout: 3s}",
    ] {
        let world = World::new();
        world.spoil(|call| is_eviction(call) || call.is("delete", "pods"), Fate::Answer(201, "{}"));
        let result = world.drill(&format!("steps: [{step}], safety: {{allow_preempt: true}}")).await;
        assert_eq!(world.server.backends("default/checkout").len(), 3);
        assert_ne!(result.verdict, Verdict::Pass, "{step}");
    }
}

#[tokio::test(start_paused = true)]
async fn missed_heartbeats_show_a_brief_death_only_while_they_are_watched() {
    let drill = async |command: &str, is_watched: bool| {
        let world = World::with(Timers { node_grace: seconds(40), ..Timers::default() }, manifests::cluster());
        *world.network.front_answers.lock() = Some(Outcome::Ok);
        if !is_watched {
            world.spoil(|call| call.is("watch", "leases"), Fate::Hang);
        }
        let kill = format!("kill: {{nodes: [n1], command: [{command}], undo: [start, n1], hold: 5s}}");
        world.drill(&format!("steps: [{kill}], targets: [service: checkout]")).await
    };
    assert_eq!(drill("stop, n1", true).await.faults[0].bite, Some(Bite::HeartbeatsStopped));
    assert_doubts(&drill("is-unset, x", false).await, &[DoubtId::NoEffect]);
}

#[tokio::test(start_paused = true)]
async fn a_fault_that_does_nothing_is_not_covered_by_one_that_does() {
    let steps = "steps: [exec: {command: [is-unset, x]}, drain: {nodes: [n1]}]";
    assert_doubts(&World::new().drill(&format!("{steps}, targets: [service: checkout]")).await, &[DoubtId::NoEffect]);

    let accepted = World::new().drill(&format!("{steps}, targets: [{{service: checkout, accept: [no-effect]}}]")).await;
    assert_passes(&accepted);
    assert_eq!(accepted.accepted_doubts[0].id, DoubtId::NoEffect);
    outputs(&accepted).iter().for_each(|output| assert_says(output, "nothing shows that it did anything"));
}

#[tokio::test(start_paused = true)]
async fn an_exec_gets_no_credit_for_what_an_autoscaler_does_meanwhile() {
    for replicas in [4, 2] {
        let world = World::new();
        let runner = world.start("steps: [exec: {command: [after, 2, is-unset, x]}]");
        runner.fault_has_lasted(seconds(1)).await;
        world.autoscale(replicas);
        let result = runner.result().await;
        assert_eq!(result.verdict, Verdict::Inconclusive, "{replicas}");
        assert!(doubts(&result).contains(&DoubtId::NoEffect), "{:?}", result.doubts);
    }
}

#[tokio::test(start_paused = true)]
async fn pods_that_come_back_to_the_drained_node_prove_nothing() {
    let workload = manifests::tolerating_cordons(manifests::stacked("checkout", 2, "n1"));
    let cluster = [manifests::cluster_with(workload), vec![manifests::budget("checkout", 1)]].concat();
    for target in ["service: checkout", "name: checkout, url: 'http://127.0.0.1:1/'"] {
        let world = World::with(Timers::default(), cluster.clone());
        let playbook = format!("targets: [{{{target}, rate: 5}}]");
        assert_eq!(world.foreseen(&playbook).await, [DoubtId::PodsCameBack]);
        assert_doubts(&world.drill(&playbook).await, &[DoubtId::PodsCameBack]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_deployment_that_only_selects_the_pods_does_not_say_how_many_are_wanted() {
    let owner = |kind: &str| json!([{"kind": kind, "name": "checkout-a", "uid": kind, "controller": true}]);
    let pod = |node: &str| {
        let metadata = json!({"labels": {"app": "checkout"}, "ownerReferences": owner("Rollout")});
        manifests::patched(manifests::pod(&format!("checkout-{node}"), node), json!({"metadata": metadata}))
    };
    let mut cluster = manifests::cluster_with(manifests::deployment("checkout", 0));
    cluster.extend(["n1", "n2", "n3"].map(pod));
    let result = World::with(Timers::default(), cluster).drill("").await;
    assert_eq!(result.verdict, Verdict::Fail);
    assert_says(&report::headline(&result), "did not get back to 3 ready endpoints");
}

#[tokio::test(start_paused = true)]
async fn a_target_that_no_fault_touched_is_not_tested_in_every_output() {
    let bystander = vec![manifests::service("search"), manifests::stacked("search", 2, "n2")];
    let world = World::with(Timers::default(), [manifests::cluster(), bystander].concat());
    let result = world.drill("targets: [{service: checkout, rate: 5}, {service: search, rate: 5}]").await;
    assert_passes(&result);
    let of_search = result.objectives.iter().filter(|objective| objective.target == "search");
    assert_eq!(of_search.map(|objective| (objective.met, objective.tested)).collect::<Vec<_>>(), [(None, false)]);
    outputs(&result).iter().for_each(|output| assert_says(output, "search was not tested"));
    assert_says(&report::junit(&result), r#"<skipped message="not tested"#);
}

#[tokio::test(start_paused = true)]
async fn steps_and_turns_that_never_ran_are_not_tested_in_every_output() {
    let steps = "steps: [drain: {nodes: [n1, n2], timeout: 1s}, drain: {nodes: [n3]}], safety: {max_nodes: 2}";
    let result = World::with_budget(3).drill(steps).await;
    let untested: Vec<_> = result.not_tested.iter().map(|it| it.what.as_str()).collect();
    assert_eq!(untested, ["step 1 (drain n2)", "step 2 (drain n3)", "checkout"]);
    assert!(result.objectives.iter().all(|objective| objective.met != Some(true)));
    outputs(&result).iter().for_each(|output| assert_says(&output.to_lowercase(), "step 2 (drain n3)"));
}
