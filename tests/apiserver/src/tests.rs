//! The behaviour of Kubernetes that gameday's tests rely on the double to have.

use std::time::Duration;

use bytes::Bytes;
use http::Request;
use http_body_util::{BodyExt, Full};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};
use tower::ServiceExt;

use crate::{ApiServer, Fate, Timers, Traffic, manifests};

const N1: &str = "/api/v1/nodes/n1";
const SECOND: Duration = Duration::from_secs(1);

fn start() -> ApiServer {
    ApiServer::start(Timers::default(), manifests::cluster())
}

/// Returns the status, and each line of the body.
async fn call(server: &ApiServer, method: &str, path: &str, body: Value) -> (u16, Vec<Value>) {
    let request = Request::builder().method(method).uri(path).header("user-agent", "gameday/1");
    let request = request.body(Full::<Bytes>::from(body.to_string())).unwrap();
    let response = server.service("test").oneshot(request).await.unwrap();
    let code = response.status().as_u16();
    let body = response.into_body().collect().await.unwrap().to_bytes();
    (code, serde_json::Deserializer::from_slice(&body).into_iter().map(Result::unwrap).collect())
}

async fn get(server: &ApiServer, path: &str) -> Vec<Value> {
    call(server, "GET", path, Value::Null).await.1
}

fn version(server: &ApiServer) -> Value {
    server.get("nodes", "n1").unwrap()["metadata"]["resourceVersion"].clone()
}

fn note(value: &str) -> Value {
    json!({"metadata": {"annotations": {"note": value}}})
}

fn noted(server: &ApiServer) -> Value {
    server.get("nodes", "n1").unwrap()["metadata"]["annotations"]["note"].clone()
}

fn placement(server: &ApiServer) -> Value {
    server.list("pods").iter().map(|pod| pod["spec"]["nodeName"].clone()).collect()
}

#[tokio::test(start_paused = true)]
async fn only_a_write_that_changes_something_makes_an_earlier_version_stale() {
    let server = start();
    let conditional = manifests::patched(note("a"), json!({"metadata": {"resourceVersion": version(&server)}}));
    assert_eq!(call(&server, "PATCH", N1, json!({"spec": {"unschedulable": null}})).await.0, 200);
    assert_eq!(call(&server, "PATCH", N1, conditional.clone()).await.0, 200);
    assert_eq!(call(&server, "PATCH", N1, conditional).await.0, 409);
    assert_eq!(call(&server, "DELETE", N1, json!({"preconditions": {"uid": "another"}})).await.0, 409);
}

#[tokio::test(start_paused = true)]
async fn a_field_belongs_to_whoever_last_changed_it() {
    let server = start();
    let owners = || {
        let entries = server.get("nodes", "n1").unwrap()["metadata"]["managedFields"].as_array().unwrap().clone();
        let owners = entries.iter().filter(|entry| entry["fieldsV1"]["f:spec"].get("f:unschedulable").is_some());
        owners.map(|entry| entry["manager"].clone()).collect::<Value>()
    };
    let cordon = |on: bool| json!({"spec": {"unschedulable": on}});
    call(&server, "PATCH", N1, cordon(true)).await;
    server.patch("nodes", "n1", cordon(true));
    assert_eq!(owners(), json!(["gameday"]));
    server.patch("nodes", "n1", cordon(false));
    assert_eq!(owners(), json!([]));
    server.patch("nodes", "n1", cordon(true));
    assert_eq!(owners(), json!(["kubectl"]));
}

#[tokio::test(start_paused = true)]
async fn lists_are_selected_and_paged() {
    let server = start();
    let names = |page: &Value| {
        page["items"].as_array().unwrap().iter().map(|it| it["metadata"]["name"].clone()).collect::<Value>()
    };
    let path = "/api/v1/nodes?labelSelector=kubernetes.io/hostname!=n2&limit=1";
    let first = &get(&server, path).await[0];
    let token = first["metadata"]["continue"].as_str().unwrap();
    let last = &get(&server, &format!("{path}&continue={token}")).await[0];
    assert_eq!(json!([names(first), names(last), last["metadata"]["continue"]]), json!([["n1"], ["n3"], null]));
    let pods = &get(&server, "/api/v1/pods?fieldSelector=spec.nodeName=n2").await[0];
    assert_eq!(pods["items"].as_array().unwrap().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_watch_resumes_from_a_version_until_that_has_expired() {
    let server = start();
    let listed = &get(&server, "/api/v1/nodes").await[0]["metadata"]["resourceVersion"];
    let path = format!("/api/v1/nodes?watch=1&timeoutSeconds=5&resourceVersion={}", listed.as_str().unwrap());
    server.patch("nodes", "n1", note("a"));
    server.delete("nodes", "n2");
    let kinds = async || get(&server, &path).await.iter().map(|event| event["type"].clone()).collect::<Value>();
    assert_eq!(kinds().await, json!(["MODIFIED", "DELETED"]));
    server.compact();
    assert_eq!(kinds().await, json!(["ERROR"]));
}

#[tokio::test(start_paused = true)]
async fn a_delayed_write_lands_after_its_client_has_gone_and_a_copy_after_a_later_write() {
    let server = start();
    server.script(|_| Fate::Delay(20 * SECOND));
    assert!(timeout(SECOND, call(&server, "PATCH", N1, note("late"))).await.is_err());
    assert_eq!(noted(&server), Value::Null);
    server.late_writes().await;
    assert_eq!(noted(&server), "late");

    server.script(|_| Fate::Duplicate(20 * SECOND));
    call(&server, "PATCH", N1, note("twice")).await;
    server.patch("nodes", "n1", note("undone"));
    server.late_writes().await;
    assert_eq!(noted(&server), "twice");
}

#[tokio::test(start_paused = true)]
async fn a_budget_refuses_evictions_until_the_replacement_is_ready_on_an_uncordoned_node() {
    let server = start();
    server.apply(manifests::budget("checkout", 2));
    server.patch("nodes", "n1", json!({"spec": {"unschedulable": true}}));
    let pods = server.list("pods");
    let evict = async |index: usize| {
        let name = pods[index]["metadata"]["name"].as_str().unwrap();
        call(&server, "POST", &format!("/api/v1/namespaces/default/pods/{name}/eviction"), json!({})).await.0
    };
    assert_eq!([evict(0).await, evict(1).await], [201, 429]);
    sleep(SECOND).await;
    assert_eq!(placement(&server), json!(["n2", "n3", "n2"]));
    assert_eq!(evict(1).await, 201);
}

#[tokio::test(start_paused = true)]
async fn a_dead_machine_drops_requests_until_it_is_missed_and_keeps_its_pod_until_it_boots() {
    let server = start();
    let dropped =
        || server.backends("default/checkout").iter().filter(|it| server.request(it) == Traffic::Dropped).count();
    server.set_power("n1", false);
    sleep(SECOND).await;
    assert_eq!(dropped(), 1);
    sleep(3 * SECOND).await;
    assert_eq!((dropped(), placement(&server)), (0, json!(["n1", "n2", "n3", "n2"])));
    server.set_power("n1", true);
    sleep(SECOND).await;
    assert_eq!(placement(&server), json!(["n2", "n3", "n2"]));
    assert_eq!(server.get("nodes", "n1").unwrap()["spec"], json!({}));
}
