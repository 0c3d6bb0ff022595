//! `rehearse` and `watch`, which need no playbook.

use apiserver::{Fate, manifests};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::harness::{Running, Site, finish};

const WATCH: &str = "watch playbook.yaml --out run";

fn has_written(site: &Site) -> bool {
    site.server.calls(|call| call.is_write()).iter().any(|logged| !logged.call.path.starts_with("/hooks"))
}

/// Adds a Deployment of one pod on n1, and its Service with these annotations.
fn add_service(site: &Site, deployment: Value, annotations: &Value) {
    let service = manifests::service(deployment["metadata"]["name"].as_str().unwrap());
    let name = format!("default/{}", service["metadata"]["name"].as_str().unwrap());
    site.server.apply(deployment);
    site.server.apply(manifests::patched(service, json!({"metadata": {"annotations": annotations}})));
    let waiting = Running::spawn(site.command("sleep").arg("60"));
    waiting.wait_until("it has an endpoint", || !site.server.backends(&name).is_empty());
}

#[test]
fn the_printed_playbook_is_valid_and_sends_only_what_is_known_to_be_harmless() {
    let site = Site::new("");
    add_service(&site, manifests::stacked("private", 1, "n1"), &json!({"gameday.dev/skip": "true"}));
    add_service(&site, manifests::probed(manifests::stacked("probed", 1, "n1")), &json!({}));
    add_service(&site, manifests::stacked("named", 1, "n1"), &json!({"gameday.dev/path": "/ping"}));
    // Nothing listens at these Services' address, so each is watched, for its own reason.
    site.shell("gameday rehearse --print > printed.yaml").expect(0);
    let printed = site.read("printed.yaml");
    let why = |name: &str| printed.split(&format!("service: default/{name}\n")).nth(1).map(|it| it.lines().next());
    assert!(why("checkout").flatten().unwrap().contains("no route or probe shows what is harmless"), "{printed}");
    assert!(why("probed").flatten().unwrap().contains("/healthz) fails"), "{printed}");
    assert!(why("named").flatten().unwrap().contains("/ping) fails"), "{printed}");
    assert!(why("private").is_none() && printed.contains("gap: 1m") && !has_written(&site), "{printed}");
    finish(&mut site.gameday("validate printed.yaml")).expect(0);
}

#[test]
fn a_rehearsal_shows_the_predicted_outage_and_touches_nothing_unasked() {
    let site = Site::new("");
    add_service(&site, manifests::stacked("single", 1, "n1"), &json!({}));
    finish(&mut site.gameday("rehearse"))
        .expect(2)
        .says("PREDICTED OUTAGE  1 Service with no ready pod: default/single");
    finish(&mut site.gameday("rehearse -n empty --yes")).expect(3).says("namespace empty has no Service");
    finish(&mut site.gameday("rehearse --nodes pool=none --yes")).expect(3).says("no node matches");
    assert!(!has_written(&site));
}

#[test]
fn a_watch_runs_no_step_and_its_duration_is_a_normal_end() {
    let site = Site::new("");
    finish(&mut site.gameday(&format!("{WATCH} --duration 1s"))).expect(5).says("No cordon, drain, node loss");
    let result = site.result();
    assert_eq!(json!([result["complete"], result["stopped"], result["setting"]["mode"]]), json!([true, null, "watch"]));
    let batches = site.read("run/journal.jsonl").matches(r#""type":"requests""#).count();
    let seconds = result["duration_s"].as_f64().unwrap() as usize;
    assert!((1..=seconds + 2).contains(&batches), "{batches} batches in {seconds} s");
    assert!(!has_written(&site));
}

#[test]
fn a_watch_tells_of_a_gap_has_a_report_meanwhile_and_ends_at_ctrl_c() {
    let site = Site::new("notify: {url: 'http://SERVER/hooks/a'}");
    site.server.script(|call| if call.path.starts_with("/hooks") { Fate::Answer(200, "") } else { Fate::Serve });
    let events = || -> Vec<Value> {
        let posts = site.server.calls(|call| call.path.starts_with("/hooks"));
        posts.into_iter().map(|logged| logged.call.body["event"].clone()).collect()
    };
    let running = Running::spawn(&mut site.gameday(WATCH));
    running.await_text("Watching 1 target");
    site.server.patch("deployments", "default/checkout", json!({"spec": {"replicas": 0}}));
    running.wait_until("it tells of the gap", || events().contains(&json!("gap")));
    running.wait_until("the gap is on disk", || site.read("run/journal.jsonl").contains("gaps_opened"));
    finish(&mut site.gameday("report run")).says("the watch had not ended");

    running.signal(Signal::INT);
    running.finish().expect(1).says("no fault to account for it");
    assert!(site.result()["stopped"].is_null() && !has_written(&site));
    assert_eq!(events().last(), Some(&json!("ended")));
}
