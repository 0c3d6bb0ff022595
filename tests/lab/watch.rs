//! A watch of what kubectl and a dead machine do, under the read-only role of the manual.

use std::thread::sleep;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::death::TUNED;
use crate::harness::{Lab, unix_time, wait_until, workload};
use crate::playbooks::{assert_near, list, now, seconds};
use crate::rbac::{bindings, documented_role, kubeconfig_of_driller};

/// Waits until the last fault is over, and then for longer than `recovery.settle`.
fn await_quiet(lab: &Lab) {
    lab.await_checkout();
    wait_until("the old pods to go", 60, || !lab.kubectl(&["get", "pods"]).contains("Terminating"));
    sleep(Duration::from_secs(3));
}

#[test]
fn three_drains_a_rollout_and_a_death_are_five_faults_whose_gaps_agree_with_the_witness() {
    let lab = Lab::own(&TUNED);
    lab.deploy(&workload("stacked"));
    let config = kubeconfig_of_driller(&lab);
    lab.apply(&(documented_role("rehearse.md") + &bindings("gameday-watch", &["ClusterRole"])));
    let playbook = "{version: 1, name: watch, targets: [{service: checkout, rate: 50}], recovery: {settle: 2s}}";
    let witness = lab.witness(50);
    let watch = lab.start(&["watch", &lab.write("watch.yaml", playbook), "--out", "run", "--kubeconfig", &config]);
    watch.await_line("Watching 1 target");
    sleep(Duration::from_secs(3));

    let mut began = Vec::new();
    for node in ["n1", "n2", "n3"] {
        began.push(now());
        lab.kubectl(&["drain", node]);
        await_quiet(&lab);
        lab.kubectl(&["uncordon", node]);
    }
    began.push(now());
    lab.kubectl(&["rollout", "restart", "deployment/checkout"]);
    await_quiet(&lab);
    began.push(now());
    lab.control(&["kill", "n1"]);
    wait_until("n1 to be missed", 60, || lab.kubectl(&["get", "node", "n1"]).contains("NotReady"));
    lab.control(&["start", "n1"]);
    await_quiet(&lab);
    watch.signal(Signal::INT);
    watch.finish().expect(1);
    let (result, seen, report) = (lab.result("run"), witness.finish(), lab.read("run/report.md"));

    let faults = list(&result["faults"]);
    let told: Value = faults.iter().map(|fault| json!([fault["kind"], fault["nodes"]])).collect();
    let done = json!([["drain", ["n1"]], ["drain", ["n2"]], ["drain", ["n3"]], ["rollout", []], ["node_lost", ["n1"]]]);
    assert_eq!(told, done, "{report}");
    for (fault, began) in faults.iter().zip(began) {
        // The time that kubectl and the lab's script take to act.
        assert_near("fault start", unix_time(&result, &fault["start_s"]), began + 1.0, 1.0);
    }
    // A pod that stops a moment before its route goes fails one prober's request, and perhaps not the other's.
    let gaps = list(&result["targets"][0]["gaps"]);
    let long: Vec<_> = gaps.iter().filter(|gap| seconds(&gap["duration_s"]) > 3.0).collect();
    let windows: Vec<_> = list(&seen["windows"]).iter().filter(|window| seconds(&window["seconds"]) > 3.0).collect();
    assert_eq!(long.len(), windows.len(), "{windows:?}\n{report}");
    for (gap, window) in long.iter().zip(windows) {
        assert_near("gap start", unix_time(&result, &gap["start_s"]), seconds(&window["start"]), 0.25);
        assert_near("gap length", seconds(&gap["duration_s"]), seconds(&window["seconds"]), 0.25);
    }
    assert_eq!(json!([long[0]["fault"], long[long.len() - 1]["fault"]]), json!([0, 4]), "{report}");
    assert!(gaps.iter().all(|gap| gap["fault"].is_number()), "{report}");
}
