//! What is refused, and that a refusal writes nothing.

use std::fs;

use chrono::{Datelike, TimeDelta, Timelike, Utc};
use serde_json::json;

use crate::harness::{GAMEDAY, Lab, ROOT, Running};
use crate::meddler::Meddler;
use crate::playbooks::*;

#[test]
fn each_guard_refuses_with_its_key_and_writes_nothing() {
    let lab = Lab::shared();
    lab.deploy(&brisk("fixed"));
    let meddler = Meddler::start(&lab);
    let mut number = 0;
    let mut refused = |changes: &str, setup: &str, says: &str| {
        number += 1;
        let file = lab.write("guarded.yaml", &playbook(changes));
        let script =
            format!("{setup} exec {GAMEDAY} run {file} --yes --out run{number} --kubeconfig {}", meddler.kubeconfig);
        Running::spawn(lab.exec("sh").args(["-c", &script])).finish().expect(3).says(says);
        assert_eq!(meddler.take_writes(), [""; 0], "{changes}");
    };
    let drain = |nodes: &str| format!("steps: [drain: {{nodes: {nodes}}}]");
    let in_two_days = (Utc::now() + TimeDelta::days(2)).weekday();

    refused("safety: {context: production}", "", "safety.context is production");
    refused("safety: {cluster_uid: another}", "", "safety.cluster_uid is another");
    refused("steps: [drain: {nodes: [n1, n2], parallel: true}]", "", "safety.max_nodes is 1");
    refused(&drain("[cp]"), "", "safety.allow_control_plane");
    refused(&drain("[n1]"), "GAMEDAY_NODE=n1", "safety.allow_own_node");
    refused(&drain("{labels: ''}"), "", "safety.allow_empty_selector");
    refused(&drain("{labels: pool=none}"), "", "no node is labelled pool=none");
    refused(&drain("[n9]"), "", "there is no Node n9");
    refused("targets: [{service: checkout, rate: 5000}]", "ulimit -n 300;", "ulimit -Hn");
    refused(
        "targets: [{service: checkout, expect: {body_contains: paid}}]",
        "",
        "baseline of target checkout is unhealthy",
    );
    refused("steps: [exec: {command: ['true'], undo: [no-such-program]}]", "", "no such program");
    refused("abort: {check: {command: ['false']}}", "", "abort.check fails before any fault");
    let window = format!("safety: {{window: {{days: [{in_two_days}], from: '10:00', to: '11:00', timezone: UTC}}}}");
    refused(&window, "", &format!("it next opens on {in_two_days}"));
    // One pod in three gives the expected answer; the first tries may hit it or not.
    let pod = lab.get(&["pods"])["items"][0]["metadata"]["name"].clone();
    refused(&format!("targets: [{{service: checkout, expect: {{body_contains: {pod}}}}}]"), "", "is unhealthy");

    lab.kubectl(&["cordon", "n3"]);
    refused(&drain("[n1]"), "", "n3 (already cordoned)");
    lab.kubectl(&["uncordon", "n3"]);
    let mark = fs::read_to_string(format!("{ROOT}/tests/fixtures/mark-format-1.json")).unwrap();
    lab.kubectl(&["annotate", "node", "n3", &format!("gameday.dev/mark={mark}")]);
    refused(&drain("[n1]"), "", "safety.allow_stale_marks");
    lab.gameday(&["restore"]).expect(2).says("--yes");
    lab.gameday(&["restore", "--yes"]).expect(0).says("cordoned n3");

    let file = lab.write("plain.yaml", &playbook(""));
    lab.gameday(&["run", &file, "--kubeconfig", &meddler.kubeconfig]).expect(2).says("pass --yes");
    let plan = lab.gameday(&["plan", &file, "--json", "--kubeconfig", &meddler.kubeconfig]).expect(0).json();
    assert_eq!(plan["faults"][0]["forecast"]["services"][0]["removed"], 1);
    assert_eq!(meddler.take_writes(), [""; 0]);
}

#[test]
fn of_two_racing_drills_one_runs_and_the_other_is_told_who_holds_the_cluster() {
    let lab = Lab::shared();
    lab.deploy(&immovable());
    let file = lab.write("race.yaml", &playbook("steps: [drain: {nodes: [n1], timeout: 6s}]"));
    let start = |name: &str| {
        Running::spawn(lab.exec(GAMEDAY).args(["run", &file, "--yes", "--out", name]).env("GAMEDAY_OPERATOR", name))
    };
    let mut racers = [start("first"), start("second")].map(Running::finish);
    let winner = if racers[0].code == 4 { "first" } else { "second" };
    racers.sort_by_key(|racer| racer.code);
    let [loser, other] = racers;
    loser.expect(3).says(&format!("another drill holds this cluster: test, run by {winner}"));
    other.expect(4).says("stayed blocked");
    assert_eq!(lab.kubectl(&["get", "leases", "-A", "--field-selector", "metadata.name=gameday", "-o", "name"]), "");
}

#[test]
fn a_drill_passes_under_the_documented_role_and_a_missing_verb_is_named_first() {
    let lab = Lab::shared();
    lab.deploy(&brisk("fixed"));
    let manual = fs::read_to_string(format!("{ROOT}/docs/safety.md")).unwrap();
    let role = manual
        .split("```yaml\n")
        .find(|block| block.contains("kind: ClusterRole\n"))
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    lab.apply(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "driller"}}).to_string());
    let bind = |kind: &str, role_kind: &str| {
        json!({
            "apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": {"name": "driller", "namespace": "kube-system"},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": role_kind, "name": "gameday"},
            "subjects": [{"kind": "ServiceAccount", "name": "driller", "namespace": "default"}],
        })
    };
    let bindings =
        format!("\n---\n{}\n---\n{}", bind("ClusterRoleBinding", "ClusterRole"), bind("RoleBinding", "Role"));
    let mut config: serde_json::Value = serde_json::from_str(&lab.kubectl(&["config", "view", "-o", "json"])).unwrap();
    config["users"][0]["user"]["token"] = json!(lab.kubectl(&["create", "token", "driller"]).trim());
    let (config, file) = (lab.write("driller.json", &config.to_string()), lab.write("drain.yaml", &playbook("")));
    let run = |out| lab.gameday(&["run", &file, "--yes", "--out", out, "--kubeconfig", &config]);

    lab.apply(&(role.replace("pods/eviction", "pods/log") + &bindings));
    run("refused").expect(3).says("you may not create pods/eviction");
    assert!(!lab.dir.path().join("refused").exists());
    lab.apply(&(role.to_owned() + &bindings));
    run("passed").expect(0);
    lab.kubectl(&["delete", "-f", "applied.yaml"]);
}

#[test]
fn a_run_that_reaches_the_end_of_working_hours_stops_and_restores() {
    let lab = Lab::shared();
    lab.deploy(&immovable());
    let closes = (Utc::now() + TimeDelta::seconds(75)).with_second(0).unwrap();
    let (from, to) = ((closes - TimeDelta::hours(1)).format("%H:%M"), closes.format("%H:%M"));
    let days = "[mon, tue, wed, thu, fri, sat, sun]";
    let window = format!("safety: {{window: {{days: {days}, from: '{from}', to: '{to}', timezone: UTC}}}}");
    let result = lab.drill(&playbook(&format!("{window}, targets: [{{service: checkout, rate: 10}}]")), "run", 4);
    assert_eq!(result["stopped"]["cause"], "window_closed");
    assert_near("restored", moment(&result, "is schedulable again"), closes.timestamp() as f64 + 1.0, 1.0);
}

#[test]
fn secrets_reach_no_file_and_no_output() {
    let lab = Lab::shared();
    lab.deploy(&brisk("stacked"));
    let address = lab.get(&["service", "checkout"])["spec"]["clusterIP"].as_str().unwrap().to_owned();
    let changes = format!(
        "targets: [{{service: checkout, url: 'http://user:s3cret-url@{address}/?token=s3cret-query',
                    headers: {{X-Token: {{env: SHOP_TOKEN}}, Cookie: 'id=s3cret-cookie'}}}}],
         steps: [exec: {{command: [sh, -c, 'echo $SHOP_TOKEN s3cret-cookie; exit 1'], undo: [echo, s3cret-cookie]}}]"
    );
    let file = lab.write("secret.yaml", &playbook(&changes));
    lab.gameday(&["run", &file, "--yes"]).expect(2).says("SHOP_TOKEN");
    let run = |args: &[&str]| Running::spawn(lab.exec(GAMEDAY).args(args).env("SHOP_TOKEN", "s3cret-env")).finish();
    let (ran, planned) =
        (run(&["run", &file, "--yes", "--out", "run"]).expect(4), run(&["plan", &file, "--json"]).expect(0));
    let files =
        fs::read_dir(lab.dir.path().join("run")).unwrap().map(|file| fs::read_to_string(file.unwrap().path()).unwrap());
    let written: Vec<_> = files.chain([ran.stdout, ran.stderr, planned.stdout, planned.stderr]).collect();
    assert!(written.len() > 8 && written.concat().contains("REDACTED REDACTED"));
    assert_eq!(written.concat().lines().find(|line| line.contains("s3cret")), None);
}
