//! Nodes that die or are cut off, and the faults that name no node.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Lab, lab_script, unix_time, wait_until, workload};
use crate::playbooks::*;

pub const TUNED: [(&str, &str); 3] = [("LAB_GRACE", "16s"), ("LAB_MONITOR_PERIOD", "2s"), ("LAB_LEASE_S", "16")];

/// A `kill` step of n2, by two of the lab's commands.
pub fn kill(down: &str, up: &str, more: &str) -> String {
    let lab = lab_script();
    format!(
        "steps: [kill: {{nodes: [n2], command: [{lab:?}, {down}, '{{node}}'], undo: [{lab:?}, {up}, '{{node}}'], {more}}}]"
    )
}

pub fn is_ready(lab: &Lab, node: &str) -> bool {
    let node = lab.get(&["node", node]);
    list(&node["status"]["conditions"]).iter().any(|it| it["type"] == "Ready" && it["status"] == "True")
}

#[test]
fn a_death_under_default_timers_is_one_partial_gap_that_ends_with_the_withdrawal() {
    let lab = Lab::own(&[]);
    lab.deploy(&brisk("fixed"));
    let witness = lab.witness(100);
    let result = lab.drill(
        &playbook(&format!("{}, recovery: {{settle: 3s, timeout: 10s}}", kill("kill", "start", ""))),
        "run",
        1,
    );
    let seen = witness.finish();

    let target = &result["targets"][0];
    let [gap] = list(&target["gaps"]) else { panic!("{}\n{}", target["gaps"], result["timeline"]) };
    assert_eq!(gap["kind"], "partial");
    assert!((0.28..0.39).contains(&(seconds(&gap["failed"]) / seconds(&gap["sent"]))), "{gap}");
    let window = list(&seen["windows"]).last().unwrap();
    let end = unix_time(&result, &gap["start_s"]) + seconds(&gap["duration_s"]);
    assert_near("gap end", end, seconds(&window["start"]) + seconds(&window["seconds"]), 0.25);

    let convergence = &target["convergence"][0];
    assert!((39.0..62.0).contains(&seconds(&convergence["withdrawn_s"])), "{convergence}");
    assert!(convergence["breakdown"]["advice"].to_string().contains("behaves like the defaults"), "{convergence}");
    assert!(convergence["obstacles"].to_string().contains("tolerates an unreachable node for 5 min"), "{convergence}");
    assert!(result["restored"] == true && is_ready(&lab, "n2"));

    let next = lab.drill(&playbook("baseline: 5s, steps: [wait: 0s]"), "next", 5);
    assert_eq!(next["targets"][0]["failed"], 0);
}

#[test]
fn under_tuned_timers_the_phases_of_a_death_add_up_to_the_whole() {
    let lab = Lab::own(&TUNED);
    let tolerations = "      tolerations:
        - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 30}
      containers:";
    lab.deploy(&workload("fixed").replace("      containers:", tolerations));
    let targets = "targets: [{service: checkout}, {name: pooled, service: checkout, connections: reused, pool: 40}]";
    let witness = lab.witness(1);
    let result = lab.drill(
        &playbook(&format!("{}, {targets}, objectives: {{max_gap: 30s}}", kill("kill", "start", ""))),
        "run",
        0,
    );
    let seen = witness.finish();

    let convergence = &result["targets"][0]["convergence"][0];
    let (withdrawn, restored) = (seconds(&convergence["withdrawn_s"]), seconds(&convergence["restored_s"]));
    println!("withdrawn after {withdrawn} s, restored after {restored} s");
    assert!((11.0..21.0).contains(&withdrawn), "{convergence}");
    // The taint can come 10 s late and pods start as fast as the machine allows, so the whole is set against the witness.
    assert_converged_as_seen(&result, &seen, 2, 3, 0.25);
    assert_near("toleration", phase(convergence, "toleration"), 30.0, 2.0);
    let breakdown = &convergence["breakdown"];
    let phases = list(&breakdown["phases"]).iter().map(|phase| seconds(&phase["seconds"]));
    assert_near("phases", phases.sum(), restored, 0.001);
    assert_eq!(breakdown["longest"], "toleration");
    let milestones: Vec<_> = list(&breakdown["milestones"]).iter().map(|it| it["name"].as_str().unwrap()).collect();
    for name in [
        "last heartbeat",
        "node not ready",
        "tainted",
        "endpoints withdrawn",
        "last failed request",
        "pods evicted",
        "replacement scheduled",
        "replacement started",
        "replacement Ready",
        "in endpoints",
    ] {
        assert!(milestones.contains(&name), "no {name} in {milestones:?}");
    }
    assert!(breakdown["advice"].to_string().contains("this cluster's timers are shorter"));
    assert!(rules(&result).contains(&"connections-pinned"), "{:?}", rules(&result));
    assert!(!rules(&result).iter().any(|rule| rule.contains("endpoint")), "{:?}", rules(&result));
}

#[test]
fn a_partition_is_told_rightly_whether_it_heals_before_or_after_the_withdrawal() {
    let lab = Lab::own(&TUNED);
    lab.deploy(&brisk("fixed"));
    let held = |hold: &str| playbook(&format!("{}, objectives: {{max_gap: 40s}}", kill("cut", "mend", hold)));

    let result = lab.drill(&held("hold: 3s"), "short", 0);
    let target = &result["targets"][0];
    let [gap] = list(&target["gaps"]) else { panic!("{}", target["gaps"]) };
    assert!((2.0..5.0).contains(&seconds(&gap["duration_s"])), "{gap}");
    let convergence = &target["convergence"][0];
    let told =
        json!([convergence["withdrawn_s"], convergence["restored_s"], convergence["reason"], convergence["ready_min"]]);
    assert_eq!(told, json!([null, null, "undone", 3]));

    let result = lab.drill(&held("hold: 23s"), "long", 1);
    let convergence = &result["targets"][0]["convergence"][0];
    assert!(seconds(&convergence["withdrawn_s"]) < 23.0 && seconds(&convergence["restored_s"]) > 23.0, "{convergence}");
    assert_eq!(convergence["assisted"], true);
    let missed = list(&result["objectives"]).iter().filter(|it| it["met"] == false);
    assert_eq!(missed.map(|it| &it["objective"]).collect::<Vec<_>>(), ["endpoints_restored"]);
}

#[test]
fn a_kill_is_undone_after_ctrl_c_and_after_the_runners_death_but_never_from_the_cluster() {
    let lab = Lab::own(&TUNED);
    lab.deploy(&brisk("fixed"));
    let playbook = playbook(&format!("{}, objectives: {{max_gap: 5m}}", kill("cut", "mend", "")));

    let running = lab.start_drill(&playbook, "interrupted");
    running.await_line("to miss n2");
    running.signal(Signal::INT);
    running.finish().expect(4).says("Undone: killed n2");
    lab.await_checkout();

    let running = lab.start_drill(&playbook, "killed");
    running.await_line("to miss n2");
    running.signal(Signal::KILL);
    running.finish();
    assert!(!lab.get(&["lease", "-n", "kube-system", "gameday"]).to_string().contains("mend"));
    lab.gameday(&["restore", "--wait", "--yes"]).expect(6).says("commands are never taken from the cluster");
    assert!(!is_ready(&lab, "n2"));
    lab.gameday(&["restore", "killed", "--yes"]).expect(0).says("killed n2");
    assert!(is_ready(&lab, "n2"));
    lab.gameday(&["restore", "killed", "--yes"]).expect(0).says("Nothing to restore");
}

#[test]
fn a_scale_is_timed_and_put_back_and_a_rollout_is_measured_to_its_end() {
    let lab = Lab::shared();
    lab.deploy(&brisk("fixed"));
    let replicas = || lab.get(&["deployment", "checkout"])["spec"]["replicas"].clone();
    let scale =
        |more: &str| playbook(&format!("steps: [scale: {{workload: deployment/checkout, replicas: 5, {more}}}]"));

    lab.kubectl(&["autoscale", "deployment", "checkout", "--min=1", "--max=9"]);
    lab.start_drill(&scale(""), "refused").finish().expect(3).says("allow_hpa");
    let result = lab.drill(&scale("allow_hpa: true"), "scale", 0);
    let convergence = &result["targets"][0]["convergence"][0];
    assert_eq!(json!([convergence["ready_before"], convergence["wanted"], convergence["affected"]]), json!([3, 5, 2]));
    assert!(seconds(&convergence["restored_s"]) > 0.0);
    assert_eq!(replicas(), 3);

    wait_until("the extra pods to go", 60, || list(&lab.get(&["pods"])["items"]).len() == 3);
    let steps = "steps: [exec: {command: [kubectl, rollout, restart, deployment/checkout], undo: [touch, undone]}]";
    let result = lab.drill(&playbook(steps), "rollout", 0);
    assert_eq!(result["targets"][0]["convergence"][0]["affected"], 6);
    assert!(result["commands"][0]["output"].as_str().unwrap().contains("restarted"));
    assert!(!rules(&result).iter().any(|rule| rule.contains("endpoint")), "{:?}", rules(&result));
    assert_eq!(lab.read("undone"), "");

    let steps = "steps: [exec: {command: [kubectl, set, image, deployment/checkout, 'app=lab.invalid/absent:1']},
                         exec: {command: [sh, -c, 'sleep 4; echo no such pool >&2; exit 7'], undo: [rm, undone]}]";
    lab.start_drill(&playbook(steps), "failing").finish().expect(4).says("(exit 7): no such pool").says("ErrImagePull");
    assert!(!lab.dir.path().join("undone").exists());
}

#[test]
fn a_replacement_that_never_gets_ready_is_explained_in_the_clusters_words() {
    let lab = Lab::shared();
    // Replacements fail their probe for ten minutes; the first pods are older than the change.
    let slow = "{name: START_DELAY_MS, valueFrom: {configMapKeyRef: {name: delay, key: ms}}}";
    let delay = |ms| {
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "delay"}, "data": {"ms": ms}}).to_string()
    };
    lab.apply(&delay("0"));
    lab.deploy(&workload("fixed").replace("{name: START_DELAY_MS, value: \"5000\"}", slow));
    lab.apply(&delay("600000"));
    let result = lab.drill(&playbook("recovery: {settle: 1s, timeout: 20s}"), "run", 1);
    let convergence = &result["targets"][0]["convergence"][0];
    assert_eq!(convergence["restored_s"], Value::Null);
    assert!(convergence["obstacles"].to_string().contains("Readiness probe failed"), "{convergence}");
    assert_eq!(convergence["breakdown"]["longest"], "start-up (unfinished)");
}
