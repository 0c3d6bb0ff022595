//! The probes' objects, as a run keeps them. The scripted cluster runs no DaemonSet, so no probe ever starts.

use std::sync::Arc;

use apiserver::Fate;
use apiserver::manifests::{node_in, patched, pod};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::fleet::{Deployment, Hosting};
use crate::journal::{ProbeNews, Record};
use crate::model::Place;
use crate::playbook::{self, Purpose};
use crate::pods::Image;
use crate::tests::harness::{World, assert_says, seconds};

type News = Arc<Mutex<Vec<(usize, ProbeNews)>>>;

/// The objects of a watch's probes on n1 to n3, with what is said of them.
async fn deploy(world: &World) -> (Arc<Deployment>, News) {
    let text =
        "{version: 1, name: w, targets: [service: checkout], probes: {}, notify: {url: 'http://hook.test/secret'}}";
    let playbook = playbook::parse_for(Purpose::Watch, text, "w.yaml".as_ref()).unwrap();
    let places = ["n1", "n2", "n3"].map(|node| Place { node: node.into(), zone: None });
    let image = Image { name: "gameday:1".into(), pull_secret: None };
    let deployment = Arc::new(Deployment::new(world.cluster("runner"), &playbook, &places, image).unwrap());
    let news = News::default();
    let (running, heard) = (deployment.clone(), news.clone());
    let sink = Arc::new(move |record| {
        let Record::Probe { place, news } = record else { return };
        heard.lock().push((place, news));
    });
    tokio::spawn(async move { tokio::join!(running.start(), running.tend(sink)) });
    sleep(seconds(1)).await;
    (deployment, news)
}

fn nodes(world: &World) -> Vec<Value> {
    let affinity = &world.server.list("daemonsets")[0]["spec"]["template"]["spec"]["affinity"]["nodeAffinity"];
    let terms = affinity["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"].as_array().unwrap();
    terms.iter().map(|term| term["matchFields"][0]["values"][0].clone()).collect()
}

fn counts(world: &World) -> [usize; 3] {
    ["jobs", "secrets", "daemonsets"].map(|resource| world.server.list(resource).len())
}

#[tokio::test(start_paused = true)]
async fn the_job_that_owns_the_rest_is_always_within_40_s_of_its_deadline() {
    let world = World::new();
    let (deployment, _) = deploy(&world).await;
    let job = || world.server.list("jobs").remove(0);
    for owned in [world.server.list("secrets").remove(0), world.server.list("daemonsets").remove(0)] {
        assert_eq!(owned["metadata"]["ownerReferences"][0]["uid"], job()["metadata"]["uid"]);
        assert!(!owned.to_string().contains("hook.test"), "{owned}");
    }
    sleep(seconds(299)).await;
    assert!((334..=340).contains(&job()["spec"]["activeDeadlineSeconds"].as_u64().unwrap()), "{}", job());
    deployment.remove().await.unwrap();
    assert_eq!(counts(&world), [0; 3]);
}

#[tokio::test(start_paused = true)]
async fn a_probe_is_never_deleted_by_force_and_one_that_stays_on_a_dead_node_is_named() {
    let world = World::new();
    let (deployment, _) = deploy(&world).await;
    let template = world.server.list("daemonsets").remove(0)["spec"]["template"].take();
    assert_eq!(template["spec"]["terminationGracePeriodSeconds"], 1);

    world.server.apply(patched(pod("probe", "n2"), json!({"metadata": template["metadata"]})));
    world.server.set_power("n2", false);
    assert_says(&deployment.remove().await.unwrap_err().to_string(), "a pod was still on n2");
    assert_eq!(counts(&world), [0; 3]);
}

#[tokio::test(start_paused = true)]
async fn probes_that_expired_while_the_api_was_away_are_made_again_and_deleted_ones_are_not() {
    for (outage, left) in [(60, 1), (0, 0)] {
        let world = World::new();
        let _kept = deploy(&world).await;
        world.spoil(|_| true, Fate::Reset);
        sleep(seconds(outage)).await;
        let name = format!("default/{}", world.server.list("jobs")[0]["metadata"]["name"].as_str().unwrap());
        ["jobs", "secrets", "daemonsets"].iter().for_each(|resource| world.server.delete(resource, &name));
        world.mend();
        sleep(seconds(120)).await;
        assert_eq!(counts(&world), [left; 3], "after {outage} s");
    }
}

#[tokio::test(start_paused = true)]
async fn a_probe_leaves_a_full_node_once_a_pod_needs_its_slot() {
    let world = World::new();
    let (_kept, news) = deploy(&world).await;
    world.server.patch("nodes", "n2", json!({"status": {"allocatable": {"pods": "1"}}}));
    sleep(seconds(10)).await;
    assert_eq!(nodes(&world), ["n1", "n2", "n3"]);

    let refusal =
        json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "1 Too many pods"});
    let status = json!({"phase": "Pending", "conditions": [refusal]});
    let spec = json!({"nodeName": null, "schedulerName": "unscripted"});
    world.server.apply(patched(pod("replacement", "n2"), json!({"spec": spec, "status": status})));
    sleep(seconds(1)).await;
    assert_eq!((json!(nodes(&world)), news.lock().clone()), (json!(["n1", "n3"]), vec![(1, ProbeNews::GaveWay)]));
}

#[tokio::test(start_paused = true)]
async fn in_a_watch_a_new_node_takes_over_from_one_that_has_gone() {
    let world = World::new();
    let (deployment, news) = deploy(&world).await;
    world.server.apply(node_in("n4", "b"));
    world.server.delete("nodes", "n1");
    for place in [0, 1] {
        assert!(deployment.connect(place).await.is_err());
    }
    sleep(seconds(6)).await;
    assert_eq!(nodes(&world), ["n4", "n2", "n3"]);
    assert_eq!(*news.lock(), [(0, ProbeNews::Moved { to: Place { node: "n4".into(), zone: Some("b".into()) } })]);
}
