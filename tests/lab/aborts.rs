//! Every way of stopping a drill early.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{GAMEDAY, Lab, Running, workload};
use crate::meddler::{Fate, Meddler};
use crate::playbooks::*;

const THROTTLED: &str = r#"{"message": "throttled", "details": {"retryAfterSeconds": 0}}"#;

#[test]
fn each_abort_ends_the_evictions_and_frees_the_node_within_two_seconds() {
    let lab = Lab::shared();
    lab.deploy(&immovable());
    let meddler = Meddler::start(&lab);
    // The drain asks again ten times a second, so one that went on would show.
    meddler
        .script(|request| if request.line.ends_with("/eviction") { Fate::Answer(429, THROTTLED) } else { Fate::Pass });
    let aborted = |name: &str, abort: &str, cause: &str, stop: &dyn Fn(&Running)| {
        let running =
            meddler.start_drill(&lab, &playbook(&format!("abort: {{{abort}}}, steps: [drain: {{nodes: [n1]}}]")), name);
        meddler.await_request("/eviction");
        stop(&running);
        let asked = now();
        running.finish().expect(4);
        let result = lab.result(name);
        assert_eq!((&result["stopped"]["cause"], &result["steps"][0]["outcome"]), (&json!(cause), &json!("aborted")));
        let asked =
            if cause == "max_duration" { moment(&result, "Stopping") } else { asked.min(moment(&result, "Stopping")) };
        assert!(moment(&result, "Undone: cordoned n1") - asked < 2.0, "{name}: {}", result["timeline"]);
        assert!(!lab.cordoned("n1"));
        let writes = meddler.take_writes();
        let uncordon = writes.iter().rposition(|line| line == "PATCH /api/v1/nodes/n1").unwrap();
        assert!(
            writes.iter().rposition(|line| line.ends_with("/eviction")).is_some_and(|last| last < uncordon),
            "{writes:?}"
        );
    };

    for (name, signal) in [("int", Signal::INT), ("term", Signal::TERM), ("hup", Signal::HUP)] {
        aborted(name, "", "signal", &|running| running.signal(signal));
    }
    aborted("remote", "", "requested", &|_| drop(lab.gameday(&["abort"]).expect(0).says("Nothing is left changed")));
    aborted("long", "max_duration: 8s", "max_duration", &|_| {});
    aborted("command", "check: {command: [test, '!', -e, alert], every: 200ms}", "check", &|_| {
        drop(lab.write("alert", ""))
    });
    aborted("lease", "", "lease_lost", &|_| drop(lab.kubectl(&["delete", "lease", "-n", "kube-system", "gameday"])));
    let check = format!("check: {{url: '{}/api/v1/namespaces/default/configmaps/calm', every: 200ms}}", meddler.url);
    lab.kubectl(&["create", "configmap", "calm"]);
    aborted("url", &check, "check", &|_| drop(lab.kubectl(&["delete", "configmap", "calm"])));

    let running = lab.start_drill(&playbook("baseline: 1m"), "baseline");
    running.await_line("healthy baseline");
    lab.gameday(&["abort"]).expect(0);
    running.finish().expect(4);
    assert_eq!(lab.result("baseline")["steps"], json!([]));
}

#[test]
fn a_long_gap_or_a_high_error_rate_stops_the_drill_and_the_miss_stands() {
    let lab = Lab::shared();
    lab.deploy(&workload("stacked"));
    let result = lab.drill(&playbook("abort: {gap: 1s}"), "gap", 1);
    assert_eq!((&result["stopped"]["cause"], &result["restored"]), (&json!("gap"), &json!(true)));
    let target = &result["targets"][0];
    assert_eq!((&target["gaps"][0]["open"], &target["convergence"][0]["reason"]), (&json!(true), &json!("undone")));
    assert_eq!(target["convergence"][0]["restored_s"], Value::Null);

    lab.await_checkout();
    let changes = "abort: {error_rate: {above: 50%, over: 2s}}, objectives: {max_gap: 1m},
                   steps: [scale: {workload: deployment/checkout, replicas: 0}]";
    assert_eq!(lab.drill(&playbook(changes), "rate", 4)["stopped"]["cause"], "error_rate");
    assert_eq!(lab.get(&["deployment", "checkout"])["spec"]["replicas"], 3);
}

#[test]
fn a_second_ctrl_c_leaves_at_once_with_the_command_that_finishes_the_job() {
    let lab = Lab::shared();
    lab.deploy(&immovable());
    let steps = "steps: [exec: {command: ['true'], undo: [sh, -c, 'test -e again || { touch again; sleep 20; }']},
                         drain: {nodes: [n1]}]";
    let running = lab.start_drill(&playbook(steps), "run");
    running.await_line("the pods to leave n1");
    running.signal(Signal::INT);
    // The cordon does not wait for the slow undo.
    running.await_line("Undone: cordoned n1");
    running.signal(Signal::INT);
    let left = running.finish().expect(6).says("NOT UNDONE: ran a command that has an undo");

    let command = left.stderr.lines().last().unwrap().replacen("gameday", GAMEDAY, 1);
    Running::spawn(lab.exec("sh").args(["-c", &command])).finish().expect(0).says("Undone");
    lab.gameday(&["restore"]).expect(0).says("Nothing to restore");
}

#[test]
fn a_full_disk_and_closed_outputs_do_not_prevent_the_restore() {
    let lab = Lab::shared();
    lab.deploy(&immovable());
    let steps =
        "steps: [cordon: {nodes: [n1]}, exec: {command: [sh, -c, 'cat /dev/zero > disk/filler; true']}, wait: 5m]";
    let file = lab.write("full.yaml", &playbook(steps));
    let script = format!(
        "mkdir disk && mount -t tmpfs -o size=1m tmpfs disk &&
         {{ {GAMEDAY} run {file} --yes --out disk/run 2>&1 >/dev/full; echo $? > code; }} | true; cp disk/run/journal.jsonl ."
    );
    Running::spawn(lab.exec("unshare").args(["--mount", "sh", "-c", &script])).finish().expect(0);
    assert_eq!(lab.read("code"), "4\n");
    assert!(lab.read("journal.jsonl").contains(r#""kind":"cordon","node":"n1""#));
    assert!(!lab.cordoned("n1"));
    lab.gameday(&["restore"]).expect(0).says("Nothing to restore");
}

#[test]
fn on_a_terminal_it_asks_first_and_draws_a_live_view_with_no_colour_if_so_told() {
    let lab = Lab::shared();
    lab.deploy(&brisk("stacked"));
    let file = lab.write("wait.yaml", &playbook("steps: [wait: 1s], recovery: {settle: 1s}"));
    let screen = |answer: &str, setting: &str| {
        let script = format!(
            "echo {answer} | {setting} TERM=xterm script -qec 'stty cols 100 rows 40; {GAMEDAY} run {file}' /dev/null"
        );
        Running::spawn(lab.exec("sh").args(["-c", &script]).env_remove("NO_COLOR")).finish()
    };
    screen("n", "").expect(3).says("Run this drill on").says("not confirmed");
    screen("y", "").expect(5).says("step 1: wait 1 s").says("3 endpoints ready").says("\x1b[32m");
    let plain = screen("y", "NO_COLOR=1").expect(5).says("3 endpoints ready");
    assert!(!plain.stdout.contains("\x1b[32m") && !plain.stdout.contains("\x1b[1m"));
}
