//! Hundreds of nodes and pods with no kubelet, on the real control plane.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::harness::{Lab, ROOT, Running, succeed, unix_time, wait_until};

const WEB: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 100
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      nodeSelector: {lab.invalid/hollow: 'true'}
      tolerations: [{key: lab.invalid/hollow, operator: Exists}]
      containers: [{name: app, image: 'lab.invalid/app:1'}]
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}";

const SCALE: &str = "{scale: {workload: deployment/web, replicas: 300}}";
const DRIFT_RULES: [&str; 4] =
    ["ready-pod-not-in-endpoints", "endpoint-stuck-not-ready", "endpoint-on-dead-node", "endpoint-without-pod"];

fn cluster(nodes: usize) -> Lab {
    let lab = Lab::own(&[("LAB_GRACE", "1h")]);
    // The real workers have no part here, and their kube-proxies would each follow every endpoint.
    for node in ["n1", "n2", "n3"] {
        lab.control(&["kill", node]);
    }
    succeed(&mut hollow(&lab, &["nodes", &nodes.to_string()]));
    lab
}

fn hollow(lab: &Lab, args: &[&str]) -> Command {
    let mut command = lab.exec(&format!("{ROOT}/examples/lab/hollow"));
    command.args(args);
    command
}

fn start_pods(lab: &Lab, pods: usize) {
    succeed(&mut hollow(lab, &["kubelet", "--most", &pods.to_string()]));
}

fn names(lab: &Lab, kind: &str, path: &str) -> BTreeSet<String> {
    lab.kubectl(&["get", kind, "-o", &format!("jsonpath={{.items[*]{path}}}")])
        .split_whitespace()
        .map(Into::into)
        .collect()
}

fn ready_endpoints(lab: &Lab) -> BTreeSet<String> {
    names(lab, "endpointslices", ".endpoints[?(@.conditions.ready==true)].targetRef.name")
}

fn serve(lab: &Lab) {
    lab.apply(WEB);
    start_pods(lab, 100);
    wait_until("100 endpoints", 120, || ready_endpoints(lab).len() == 100);
    let url = format!("http://{}/", lab.get(&["service", "web"])["spec"]["clusterIP"].as_str().unwrap());
    wait_until("web to answer", 60, || lab.gameday(&["probe", &url, "--rate", "20", "--duration", "1s"]).code == 0);
}

fn playbook(steps: &str) -> String {
    format!(
        "{{version: 1, name: web, targets: [{{service: web, rate: 20, timeout: 10s}}], baseline: 1s, steps: [{steps}], recovery: {{settle: 2s, timeout: 3m}}}}"
    )
}

fn drift(result: &Value) -> Vec<&Value> {
    result["findings"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| DRIFT_RULES.iter().any(|rule| it["rule"] == *rule))
        .collect()
}

/// Found among the descendants of this lab's control plane, so that no other lab's is touched.
fn controller_manager(lab: &Lab) -> Pid {
    let read = |path: String| fs::read_to_string(path).unwrap_or_default();
    let mut family = vec![read(format!("/var/lib/k8s-lab/{}/control-plane.pid", lab.name)).trim().to_owned()];
    while let Some(pid) = family.pop() {
        if read(format!("/proc/{pid}/cmdline")).starts_with("kube-controller-manager") {
            return Pid::from_raw(pid.parse().unwrap()).unwrap();
        }
        family.extend(read(format!("/proc/{pid}/task/{pid}/children")).split_whitespace().map(String::from));
    }
    panic!("the lab has no controller manager");
}

/// One test, since the cluster takes longer to build than to question.
#[test]
fn a_large_cluster_is_read_rightly() {
    let lab = cluster(256);
    serve(&lab);
    the_pod_range_is_full(&lab);
    a_rollout_is_no_drift_and_a_scale_up_is_timed(&lab);
    stale_endpoints_are_found_and_named(&lab);
}

fn the_pod_range_is_full(lab: &Lab) {
    let audit = lab.gameday(&["audit", "--json", "--pod-range", "10.0.0.0/16", "--fail-on", "high"]).expect(1);
    let audit = audit.says("32 pods a node would give 1,024").json();
    assert_eq!((&audit["pod_ranges"][0]["ceiling"], &audit["pod_ranges"][0]["headroom"]), (&json!(256), &json!(0)));
    assert_eq!((&audit["findings"][0]["rule"], drift(&audit).len()), (&json!("pod-range-exhausted"), 0));
}

fn stale_endpoints_are_found_and_named(lab: &Lab) {
    let run = lab.start_drill(&playbook(SCALE), "stale");
    wait_until("300 pods", 120, || names(lab, "pods", ".metadata.name").len() == 300);
    start_pods(lab, 17);
    wait_until("117 endpoints", 120, || {
        ready_endpoints(lab).len() == 117
            && names(lab, "endpoints", ".subsets[*].addresses[*].targetRef.name").len() == 117
    });
    let manager = controller_manager(lab);
    kill_process(manager, Signal::STOP).unwrap();
    start_pods(lab, 183);
    let missing = json!(names(lab, "pods", ".metadata.name").difference(&ready_endpoints(lab)).collect::<Vec<_>>());
    let audit = lab.gameday(&["audit", "--json"]).expect(0).json();
    // The run looks once a second, and is given as long again to see all of them last.
    lab.gameday(&["audit"]).expect(0).says("300 Ready, 117 in endpoints");
    kill_process(manager, Signal::CONT).unwrap();
    run.finish().expect(0);

    let result = lab.result("stale");
    for found in [drift(&audit), drift(&result)] {
        let [found] = found[..] else { panic!("{found:?}") };
        let message = found["message"].as_str().unwrap();
        assert!(
            message.starts_with("300 Ready, 117 in endpoints. 183 pods Ready but missing")
                && message.contains(" spot or preemptible"),
            "{message}"
        );
        assert_eq!(
            (&found["rule"], &found["severity"], &found["names"]),
            (&json!(DRIFT_RULES[0]), &json!("high"), &missing)
        );
    }
    assert!(result["targets"][0]["convergence"][0]["restored_s"].as_f64().unwrap() > 20.0);
}

fn a_rollout_is_no_drift_and_a_scale_up_is_timed(lab: &Lab) {
    let _kubelet = Running::spawn(&mut hollow(lab, &["kubelet"]));
    let witness = Running::spawn(lab.exec(&format!("{ROOT}/examples/lab/witness")).args(["web", "600", "--rate", "1"]));
    witness.await_line("witness: probing");
    let restart = "kubectl rollout restart deployment/web && kubectl rollout status deployment/web";
    let steps =
        format!("{{exec: {{command: [sh, -c, '{restart}'], timeout: 3m}}}}, {{wait: {{until: recovered}}}}, {SCALE}");
    let run = lab.start_drill(&playbook(&steps), "healthy");
    wait_until("the rollout", 180, || names(lab, "replicasets", ".metadata.name").len() == 2);
    assert_eq!(drift(&lab.gameday(&["audit", "--json"]).expect(0).json()), [] as [&Value; 0]);
    run.finish().expect(0);
    witness.signal(Signal::TERM);
    let seen = witness.finish().expect(0).json();

    let result = lab.result("healthy");
    assert_eq!(drift(&result), [] as [&Value; 0]);
    // A slice holds 100 endpoints at most.
    let scale = &result["targets"][0]["convergence"][1];
    assert_eq!((&scale["ready_before"], &scale["wanted"]), (&json!(100), &json!(300)));
    let changes = seen["endpoints"].as_array().unwrap();
    let reached = changes.iter().find(|it| it["ready"].as_array().unwrap().len() == 300).unwrap();
    let restored = unix_time(&result, &result["faults"][1]["start_s"]) + scale["restored_s"].as_f64().unwrap();
    assert!((restored - reached["at"].as_f64().unwrap()).abs() < 1.0, "{restored} against {}", reached["at"]);
    wait_until("the 200 to go", 120, || names(lab, "pods", ".metadata.name").len() == 100);
}
