//! Verdicts among other people at work, as real watches and `managedFields` show them.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, sleep};
use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::{Lab, wait_until};
use crate::playbooks::*;

/// Another team's workload, on the same nodes.
const NEIGHBOUR: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: neighbour}
spec:
  replicas: 2
  selector: {matchLabels: {app: neighbour}}
  template:
    metadata: {labels: {app: neighbour}}
    spec:
      terminationGracePeriodSeconds: 1
      containers: [{name: app, image: lab.invalid/app:1}]
";

fn fields(items: &Value, field: &str) -> Vec<Value> {
    list(items).iter().map(|item| item[field].clone()).collect()
}

/// Rolls the neighbour out and scales it in turn, until told to stop or for ten minutes.
fn churn(lab: &Lab, stop: &AtomicBool) {
    let rollout = ["rollout", "restart", "deployment/neighbour"];
    let scale = |replicas| ["scale", "deployment/neighbour", replicas];
    for command in [rollout, scale("--replicas=3"), rollout, scale("--replicas=1")].iter().cycle().take(240) {
        if stop.load(Ordering::SeqCst) {
            return;
        }
        lab.kubectl(command);
        sleep(Duration::from_millis(2500));
    }
}

#[test]
fn fixed_passes_ten_times_of_ten_while_another_workload_rolls_out_and_scales() {
    let lab = Lab::shared();
    lab.deploy(&brisk("fixed"));
    lab.apply(NEIGHBOUR);
    let (drain, stop) = (playbook(""), AtomicBool::new(false));
    let runs = thread::scope(|scope| {
        scope.spawn(|| churn(&lab, &stop));
        let runs: Vec<_> = (0..10).map(|run| lab.start_drill(&drain, &format!("run-{run}")).finish()).collect();
        stop.store(true, Ordering::SeqCst);
        runs
    });
    for (run, finished) in runs.into_iter().enumerate() {
        finished.expect(0);
        let result = lab.result(&format!("run-{run}"));
        let (kinds, objects) = (fields(&result["interference"], "kind"), fields(&result["interference"], "object"));
        assert!(kinds.contains(&json!("rollout")) && kinds.contains(&json!("scale")), "{kinds:?}");
        assert!(objects.iter().all(|object| object == "Deployment default/neighbour"), "{objects:?}");
    }
}

#[test]
fn an_outside_uncordon_is_assistance_and_a_scale_in_is_no_recovery() {
    let lab = Lab::shared();
    lab.deploy(&brisk("spread"));
    let drain = playbook("steps: [drain: {nodes: [n1]}], objectives: {max_gap: 30s}");
    let interfered = |command: &[&str], out: &str, code: i32| {
        let running = lab.start_drill(&drain, out);
        wait_until("a stranded pod", 60, || lab.get(&["pods"]).to_string().contains("Unschedulable"));
        lab.kubectl(command);
        running.finish().expect(code);
        lab.result(out)
    };

    let result = interfered(&["uncordon", "n1"], "uncordoned", 1);
    assert_eq!(result["targets"][0]["convergence"][0]["assisted"], true);
    assert_eq!(fields(&result["interference"], "kind"), ["uncordon"]);

    lab.await_checkout();
    let result = interfered(&["scale", "deployment/checkout", "--replicas=2"], "scaled", 5);
    assert_eq!(fields(&result["doubt_details"], "id"), ["interference"]);
    assert_eq!(fields(&result["interference"], "by"), ["kubectl"]);
    assert!(lab.read("scaled/report.md").contains("was scaled in from 3 to 2"));
}
