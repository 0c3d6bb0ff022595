//! Trouble with the API server or with this machine is not an outage.

use std::thread::sleep;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;

use crate::harness::{GAMEDAY, Lab, Running};
use crate::meddler::{Fate, Meddler, kubeconfig};
use crate::playbooks::*;

const EXPIRED: &str = "{\"type\": \"ERROR\", \"object\": {\"kind\": \"Status\", \"code\": 410}}\n";

#[test]
fn an_api_server_that_goes_away_in_mid_drain_is_waited_for() {
    let lab = Lab::shared();
    lab.deploy(&immovable());
    let meddler = Meddler::start(&lab);
    let running = meddler.start_drill(&lab, &playbook(""), "run");
    running.await_line("waits for budget");
    meddler.script(|_| Fate::HangUp);
    meddler.cut_connections();
    lab.kubectl(&["delete", "pdb", "checkout"]);
    sleep(Duration::from_secs(3));
    meddler.script(|_| Fate::Pass);

    running.finish().expect(5).says("went unwatched");
    let result = lab.result("run");
    assert_eq!(
        json!([result["steps"][0]["outcome"], result["restored"], result["targets"][0]["failed"]]),
        json!(["done", true, 0])
    );
    assert_eq!(result["targets"][0]["convergence"][0]["reason"], "watch_lost");
}

#[test]
fn an_api_server_that_stays_away_gives_exit_6_and_the_command_to_run() {
    let lab = Lab::shared();
    lab.deploy(&immovable());
    let meddler = Meddler::start(&lab);
    let running = meddler.start_drill(
        &lab,
        &playbook("steps: [drain: {nodes: [n1]}], targets: [{service: checkout, rate: 10}]"),
        "run",
    );
    running.await_line("waits for budget");
    meddler.script(|_| Fate::HangUp);
    meddler.cut_connections();
    let finished = running.finish().expect(6).says("NOT UNDONE");
    let result = lab.result("run");
    assert_eq!(
        json!([result["stopped"]["cause"], result["restored"], result["targets"][0]["failed"]]),
        json!(["lease_lost", false, 0])
    );
    assert!(lab.cordoned("n1"));

    meddler.script(|_| Fate::Pass);
    let command = finished.stdout.lines().find(|line| line.trim().starts_with("gameday restore")).unwrap();
    Running::spawn(lab.exec("sh").args(["-c", &command.replacen("gameday", GAMEDAY, 1)])).finish().expect(0);
    assert!(!lab.cordoned("n1"));
}

#[test]
fn throttling_errors_lost_answers_and_dead_watches_do_not_spoil_a_drill() {
    let lab = Lab::shared();
    lab.deploy(&brisk("fixed"));
    let meddler = Meddler::start(&lab);
    let mut seen = std::collections::HashMap::<String, u32>::new();
    meddler.script(move |request| {
        let is_watch = request.line.contains("watch=1");
        let times = seen.entry(format!("{} {is_watch}", request.line.split('?').next().unwrap())).or_default();
        *times += 1;
        match (*times, request.line.as_str()) {
            (1, _) if is_watch => Fate::Answer(200, EXPIRED),
            (_, _) if is_watch => Fate::Pass,
            (1, _) => Fate::Answer(429, "Too many requests, please try again later."),
            (2, _) => Fate::Answer(503, "<h1>no upstream</h1>"),
            (3, line) if !line.starts_with("GET") => Fate::PassUnanswered,
            _ => Fate::Pass,
        }
    });
    let running = meddler.start_drill(&lab, &playbook("steps: [wait: 11s, drain: {nodes: [n1]}]"), "run");
    running.await_line("Step 1 began");
    meddler.silence_connections();
    running.finish().expect(0).says("Lost sight of the endpoints");
    let convergence = &lab.result("run")["targets"][0]["convergence"][0];
    assert_eq!(
        json!([convergence["ready_before"], convergence["affected"], convergence["ready_min"]]),
        json!([3, 1, 2])
    );
    assert!(!lab.kubectl(&["get", "nodes", "-o", "json"]).contains("gameday.dev"));
}

#[test]
fn credentials_that_expire_are_renewed_and_the_proxy_variables_work_as_in_kubectl() {
    let lab = Lab::shared();
    lab.deploy(&brisk("fixed"));
    let meddler = Meddler::start(&lab);
    let issue = |token: &str| {
        let credential = json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": token}});
        let path = lab.write("credential.json", &credential.to_string());
        let bearer = format!("Bearer {token}");
        meddler
            .script(move |request| if request.headers.contains(&bearer) { Fate::Pass } else { Fate::Answer(401, "") });
        path
    };
    let plugin = json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Never", "command": "cat", "args": [issue("first")]}});
    lab.write("meddled.yaml", &kubeconfig(&meddler.url, &plugin.to_string()));
    let running =
        meddler.start_drill(&lab, &playbook("steps: [cordon: {nodes: [n1]}, wait: 3s, drain: {nodes: [n1]}]"), "run");
    running.await_line("Step 2 began");
    issue("second");
    meddler.cut_connections();
    running.finish().expect(0);
    assert!(!lab.cordoned("n1"));

    meddler.script(|_| Fate::Pass);
    for (no_proxy, proxied) in [
        ("", true),
        ("example.com", true),
        ("198.18.0.1", false),
        ("x, 198.18.0.0/16", false),
        ("198.18.0.1:6443", false),
        ("*", false),
    ] {
        meddler.take_log();
        let mut restore = lab.exec(GAMEDAY);
        restore.arg("restore").env("HTTPS_PROXY", &meddler.url).env("NO_PROXY", no_proxy).env_remove("no_proxy");
        Running::spawn(&mut restore).finish().expect(0);
        assert_eq!(
            meddler.take_log().iter().any(|it| it.line == "CONNECT 198.18.0.1:6443"),
            proxied,
            "NO_PROXY={no_proxy}"
        );
    }
}

#[test]
fn a_paused_runner_gives_unmeasured_time_and_no_gap() {
    let lab = Lab::shared();
    lab.deploy(&brisk("fixed"));
    let running = lab.start_drill(&playbook(""), "run");
    running.await_line("Evicted");
    running.signal(Signal::STOP);
    sleep(Duration::from_secs(3));
    running.signal(Signal::CONT);
    running.finish().expect(5).says("went unmeasured");
    let target = &lab.result("run")["targets"][0];
    assert_eq!(json!([target["gaps"], target["failed"]]), json!([[], 0]));
    assert!(seconds(&target["unmeasured"]) >= 280.0, "{target}");
    assert_eq!(target["convergence"][0]["reason"], "watch_lost");
}

#[test]
fn while_the_control_url_is_down_too_failures_are_this_machines_own() {
    let lab = Lab::shared();
    lab.deploy(&brisk("fixed"));
    let address = lab.get(&["service", "checkout"])["spec"]["clusterIP"].as_str().unwrap().to_owned();
    // The kubelet of n3 stands in for a site elsewhere. The API server is on this side of the break.
    let rule = "OUTPUT -o eth0 -p tcp --syn -j DROP";
    let changes = format!(
        "control: 'http://198.18.0.4:10256/healthz', targets: [{{service: checkout, url: 'http://{address}/'}}], abort: {{gap: 500ms}},
         steps: [exec: {{command: [sh, -c, 'iptables -w -I {rule}; sleep 3; iptables -w -D {rule}']}}]"
    );
    let result = lab.drill(&playbook(&changes), "run", 5);
    let target = &result["targets"][0];
    assert_eq!(json!([target["gaps"], result["stopped"]]), json!([[], null]));
    assert!(seconds(&target["unmeasured"]) >= 200.0, "{target}");
}
