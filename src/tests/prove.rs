//! Proofs of a fix: what is certified, and that the cluster ends as it began.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use apiserver::{Call, Fate};
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::time::sleep;

use super::harness::{LEASE, Prover, World, assert_says, in_paused_time, seconds};
use crate::analysis::proof::{FixProof, Outcome};
use crate::model::StopCause;
use crate::proof::Stage;
use crate::report;
use crate::terminal::exit::Exit;

const DRAIN: &str = "steps: [drain: {nodes: {hosting: checkout}}], targets: [{service: checkout, rate: 20}]";
const CHECKOUT: &str = "default/checkout";
const BUDGET: &str = "apiVersion: policy/v1\nkind: PodDisruptionBudget\nmetadata: {name: checkout}\n\
    spec: {maxUnavailable: 1, selector: {matchLabels: {app: checkout}}}";

fn patch(rest: &str) -> String {
    format!("{{apiVersion: apps/v1, kind: Deployment, {rest}}}")
}

fn whole_fix() -> String {
    format!("{}\n---\n{BUDGET}", patch("metadata: {name: checkout}, spec: {replicas: 2}"))
}

/// `checkout` has one pod, so a drain takes it down.
async fn single() -> World {
    let world = World::new();
    world.set_replicas(1);
    sleep(seconds(10)).await;
    world
}

/// All that a fix could leave behind.
fn state(world: &World) -> Value {
    let objects = ["deployments", "poddisruptionbudgets", "configmaps"].map(|resource| world.server.list(resource));
    let kept = |it: &Value| json!([it["spec"], it["data"], it["metadata"]["annotations"]]);
    json!([Vec::from_iter(objects.iter().flatten().map(kept)), world.nodes(), world.notes()])
}

fn page(proof: &FixProof) -> String {
    report::proof(proof).terminal()
}

/// A prover whose second drill begins just after someone else has done this.
fn meddled(world: &World, meddle: impl Fn(&World) + 'static) -> Prover {
    let (mut prover, world) = (Prover::new(world), world.clone());
    prover.before_drill = Box::new(move |stage, _| _ = (stage == Stage::After).then(|| meddle(&world)));
    prover
}

#[tokio::test(start_paused = true)]
async fn a_fix_is_proved_and_reverted_or_kept() {
    for keep in [false, true] {
        let world = single().await;
        let (began, mut prover) = (state(&world), Prover::new(&world));
        prover.keep = keep;
        let proof = prover.prove(DRAIN, Some(&whole_fix())).await;
        assert_eq!((&proof.outcome, Exit::of_proof(&proof)), (&Outcome::Proved, Exit::Pass), "{}", page(&proof));
        assert_eq!(*prover.drills.lock(), [(Stage::Before, 1), (Stage::After, 3)], "it still has no preStop hook");
        assert_eq!(Vec::from_iter(proof.drills().map(|drill| drill.setting.with_fix)), [false, true]);
        assert_says(&page(&proof), "  spec.replicas:\n-   1\n+   2");
        assert_says(&page(&proof), if keep { "The fix was kept" } else { "The fix was reverted." });
        assert_eq!((state(&world) == began, world.replicas()), (!keep, if keep { 2 } else { 1 }));
        assert!(!state(&world).to_string().contains("gameday.dev") && world.server.get("leases", LEASE).is_none());
    }
}

#[tokio::test(start_paused = true)]
async fn what_is_no_fix_is_not_proved_and_never_kept() {
    let irrelevant = patch("metadata: {name: checkout, annotations: {team: shop}}");
    let stuck = patch("metadata: {name: checkout, annotations: {outdated-pod: x}}, spec: {replicas: 2}");
    let absent = patch("metadata: {name: chekout}, spec: {replicas: 2}");
    let present = patch("metadata: {name: checkout}, spec: {replicas: 1}");
    let frozen = "{apiVersion: v1, kind: ConfigMap, metadata: {name: new}, immutable: true}".to_owned();
    let exposed = "{apiVersion: v1, kind: Service, metadata: {name: checkout}, spec: {type: LoadBalancer}}".to_owned();
    let paused = patch("metadata: {name: checkout}, spec: {paused: true, template: {spec: {hostname: x}}}");
    for (fix, exit, words) in [
        (irrelevant, Exit::Fail, "still fails with the fix"),
        (stuck, Exit::Fail, "had not rolled out after 30 s: Deployment default/checkout: of 2 pods, 1 up to date"),
        (absent, Exit::Refused, "no such object"),
        (
            patch("metadata: {name: checkout}, spec: {template: {spec: {containers: [name: ap]}}}"),
            Exit::Refused,
            "no container ap",
        ),
        (present, Exit::Fail, "has all of the fix already"),
        (frozen, Exit::Refused, "immutable"),
        (exposed, Exit::Refused, "Service type"),
        (paused, Exit::Refused, "would not reach its pods"),
    ] {
        let world = single().await;
        let (began, mut prover) = (state(&world), Prover::new(&world));
        prover.keep = true;
        let proof = prover.prove(DRAIN, Some(&fix)).await;
        assert_says(&page(&proof), words);
        assert_eq!((Exit::of_proof(&proof), state(&world)), (exit, began), "{fix}");
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_is_applied_after_a_pass_or_a_no() {
    let is_fix =
        |call: &Call| call.is_write() && !call.query.contains_key("dryRun") && call.path.contains("/default/deploy");
    let world = World::new();
    let proof = Prover::new(&world).prove(DRAIN, Some(&whole_fix())).await;
    assert_eq!((&proof.outcome, Exit::of_proof(&proof)), (&Outcome::NothingToProve, Exit::Inconclusive));
    assert!(world.server.calls(is_fix).is_empty());

    let world = single().await;
    let mut prover = Prover::new(&world);
    prover.agrees = false;
    assert_eq!(Exit::of_proof(&prover.prove(DRAIN, Some(&whole_fix())).await), Exit::Refused);
    assert!(world.server.calls(is_fix).is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_first_drill_that_someone_stops_leads_to_no_fix() {
    let world = single().await;
    let prover = Prover::new(&world);
    let aborting = async {
        sleep(seconds(2)).await;
        crate::changes::abort::request(&world.cluster("abort"), "someone").await.unwrap();
    };
    let fix = whole_fix();
    let (proof, ()) = tokio::join!(prover.prove(DRAIN, Some(&fix)), aborting);
    assert_eq!((&proof.outcome, Exit::of_proof(&proof)), (&Outcome::NoFirstFailure, Exit::Aborted));
    assert_eq!(proof.before.stopped.unwrap().cause, StopCause::Requested);
}

#[tokio::test(start_paused = true)]
async fn a_fix_that_something_reverts_proves_nothing_and_its_marks_are_warned_of() {
    let world = single().await;
    let tracked = json!({"metadata": {"annotations": {"argocd.argoproj.io/tracking-id": "shop"}}});
    world.server.patch("deployments", CHECKOUT, tracked);
    let began = state(&world);
    let sync = |world: &World| {
        world.server.patch_as("argocd-controller", "deployments", CHECKOUT, json!({"spec": {"replicas": 1}}));
    };
    let proof = meddled(&world, sync).prove(DRAIN, Some(&whole_fix())).await;
    assert_says(
        &page(&proof),
        "proves nothing: argocd-controller changed spec.replicas of Deployment default/checkout",
    );
    assert_says(&page(&proof), "Argo CD manages Deployment default/checkout");
    assert_eq!((Exit::of_proof(&proof), state(&world)), (Exit::Inconclusive, began));
}

#[tokio::test(start_paused = true)]
async fn a_revert_leaves_what_others_have_written_since() {
    let world = single().await;
    let edit = |world: &World| {
        world.server.patch("deployments", CHECKOUT, json!({"spec": {"replicas": 3, "minReadySeconds": 4}}));
        world.server.patch("poddisruptionbudgets", CHECKOUT, json!({"spec": {"maxUnavailable": 2}}));
    };
    let proof = meddled(&world, edit).prove(DRAIN, Some(&whole_fix())).await;
    assert!(matches!(proof.outcome, Outcome::Reverted(_)), "{:?}", proof.outcome);
    assert_says(&page(&proof), "something else has changed spec.replicas since");
    assert_says(&page(&proof), "has written it since, so it stays");
    let spec = &world.server.get("deployments", CHECKOUT).unwrap()["spec"];
    assert_eq!([&spec["replicas"], &spec["minReadySeconds"]], [3, 4]);
    assert!(
        world.server.get("poddisruptionbudgets", CHECKOUT).is_some()
            && !state(&world).to_string().contains("gameday.dev")
    );
}

#[tokio::test(start_paused = true)]
async fn someone_elses_fix_is_not_credited_to_an_irrelevant_one() {
    let world = single().await;
    let other = world.clone();
    world.server.script(move |call| {
        if call.is("update", "deployments") && !call.query.contains_key("dryRun") && other.replicas() == 1 {
            other.set_replicas(2);
        }
        Fate::Serve
    });
    let proof =
        Prover::new(&world).prove(DRAIN, Some(&patch("metadata: {name: checkout, labels: {team: shop}}"))).await;
    assert_says(
        &page(&proof),
        "something else changed too, and may be the cause: replicas of Deployment default/checkout",
    );
    assert_eq!((Exit::of_proof(&proof), world.replicas()), (Exit::Inconclusive, 2));
}

#[tokio::test(start_paused = true)]
async fn a_stop_during_the_second_drill_ends_that_too_and_reverts() {
    let world = single().await;
    let (began, mut prover) = (state(&world), Prover::new(&world));
    prover.before_drill = Box::new(|_, session| {
        let Some(switch) = session.map(|session| session.switch.clone()) else { return };
        tokio::spawn(async move {
            sleep(seconds(1)).await;
            switch.stop(StopCause::Signal, "interrupted");
        });
    });
    let proof = prover.prove(DRAIN, Some(&whole_fix())).await;
    assert_eq!((Exit::of_proof(&proof), state(&world)), (Exit::Aborted, began));
    assert_eq!(proof.after.unwrap().0.stopped.unwrap().cause, StopCause::Signal);
}

#[tokio::test(start_paused = true)]
async fn a_few_failures_are_repeated_on_both_sides() {
    let world = single().await;
    let prover = Prover::new(&world);
    let proof = prover
        .prove(
            "steps: [drain: {nodes: {hosting: checkout}}], targets: [{service: checkout, rate: 5}]",
            Some(&whole_fix()),
        )
        .await;
    assert_eq!(
        *prover.drills.lock(),
        [(Stage::Before, 1), (Stage::BeforeAgain, 3), (Stage::After, 3)],
        "{}",
        page(&proof)
    );
}

/// Has the `nth` stored write to the fix's objects meet a fate, and the prover die just then if it `dies`.
/// Returns whether there was such a write.
async fn mishap(nth: usize, fate: Fate, dies: bool) -> bool {
    let world = single().await;
    let began = state(&world);
    let (writes, struck) = (Arc::new(AtomicUsize::new(0)), Arc::new(Notify::new()));
    let (count, strike) = (writes.clone(), struck.clone());
    world.server.script(move |call| {
        let is_fix = ["deployments", "poddisruptionbudgets"].contains(&call.resource().as_str());
        if !(is_fix && call.is_write() && !call.query.contains_key("dryRun"))
            || count.fetch_add(1, Ordering::SeqCst) != nth
        {
            return Fate::Serve;
        }
        strike.notify_one();
        fate
    });
    let (prover, fix) = (Prover::new(&world), whole_fix());
    tokio::select! {
        biased;
        () = struck.notified(), if dies => {
            world.server.disconnect(Prover::CLIENT);
            assert!(world.restore(None).await.is_complete, "{nth} {fate:?}");
        }
        proof = prover.prove(DRAIN, Some(&fix)) => if !proof.is_restored() {
            assert!(world.restore(None).await.is_complete, "{nth} {fate:?}");
        },
    }
    sleep(seconds(90)).await;
    assert_eq!(state(&world), began, "write {nth}, {fate:?}, dies: {dies}");
    writes.load(Ordering::SeqCst) > nth
}

#[test]
fn the_cluster_ends_as_it_began_whatever_befalls_any_write_of_the_fix() {
    let late = seconds(40);
    for fate in [
        Fate::Serve,
        Fate::Fail(403),
        Fate::Fail(500),
        Fate::LoseAnswer,
        Fate::TimeOutThenApply(seconds(3)),
        Fate::Delay(late),
    ] {
        for dies in [false, true] {
            let writes = (0..).take_while(|&nth| in_paused_time(mishap(nth, fate, dies))).count();
            assert_eq!(writes, 4, "{fate:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_stored_fix_is_restored_and_a_note_alone_can_change_nothing() {
    let stored: Value = serde_json::from_str(include_str!("../../tests/fixtures/fix-format-1.json")).unwrap();
    let cases = [(stored["mark"].clone(), true, 1), (Value::Null, true, 3), (json!("{damaged"), false, 3)];
    for (mark, is_complete, replicas) in cases {
        let notes = json!({"gameday.dev/undo-20261231-090000-1a2b-0": stored["note"]});
        let lease =
            json!({"kind": "Lease", "metadata": {"namespace": "kube-system", "name": "gameday", "annotations": notes}});
        let world = World::with(Default::default(), [apiserver::manifests::cluster(), vec![lease]].concat());
        world.server.patch("deployments", CHECKOUT, json!({"metadata": {"annotations": {"gameday.dev/fix": mark}}}));
        assert_eq!((world.restore(None).await.is_complete, world.replicas()), (is_complete, replicas), "{mark}");
        assert_eq!(state(&world).to_string().contains("app:0"), replicas == 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_config_map_that_someone_has_come_to_use_is_not_deleted() {
    let world = single().await;
    let mount = |world: &World| {
        let volumes = json!([{"name": "settings", "configMap": {"name": "settings"}}]);
        world.server.patch("deployments", CHECKOUT, json!({"spec": {"template": {"spec": {"volumes": volumes}}}}));
    };
    let fix = whole_fix() + "\n---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {a: b}}";
    assert_says(&page(&meddled(&world, mount).prove(DRAIN, Some(&fix)).await), "Deployment checkout still uses it");
    assert!(world.server.get("configmaps", "default/settings").is_some());

    let world = single().await;
    let began = state(&world);
    Prover::new(&world).prove(DRAIN, Some(&fix)).await;
    assert_eq!(state(&world), began);
}

#[tokio::test(start_paused = true)]
async fn a_strangers_pod_behind_the_service_is_not_credited_to_the_fix() {
    let world = single().await;
    let (other, mut stranger) = (world.clone(), Some(world.server.list("pods").remove(0)));
    world.server.script(move |call| {
        if let Some(pod) = stranger.take_if(|_| call.is("update", "deployments") && !call.query.contains_key("dryRun"))
        {
            let metadata = json!({"name": "stranger", "namespace": "default", "labels": pod["metadata"]["labels"]});
            let spec = json!({"nodeName": "n3", "containers": pod["spec"]["containers"]});
            other
                .server
                .apply(json!({"kind": "Pod", "metadata": metadata, "spec": spec, "status": {"phase": "Pending"}}));
        }
        Fate::Serve
    });
    let proof = Prover::new(&world).prove(DRAIN, Some(&patch("metadata: {name: checkout}, spec: {replicas: 2}"))).await;
    assert_says(&page(&proof), "had 1 ready pod beyond its workloads' replicas");
    assert_ne!(proof.outcome, Outcome::Proved);
}
