//! Causes and harms that take the real scheduler, kubelet or admission chain to bring about.

use serde_json::{Value, json};

use crate::death::{TUNED, kill};
use crate::harness::{Lab, wait_until, workload};
use crate::playbooks::*;

const CHECKOUT: &str = "Deployment default/checkout";
const DRAIN_N1: &str = "steps: [drain: {nodes: n1}], recovery: {settle: 2s, timeout: 10s}";

/// Manifests whose pod templates have these further keys.
fn with_pod_keys(manifests: &str, keys: &[&str]) -> String {
    let lines: String = keys.iter().map(|key| format!("      {key}\n")).collect();
    manifests.replace("      containers:", &format!("{lines}      containers:"))
}

/// A Deployment and Service of one pod, which prefers a node.
fn single(name: &str, node: &str) -> String {
    brisk("stacked")
        .replace("checkout", name)
        .replace("replicas: 3", "replicas: 1")
        .replace("[n1]", &format!("[{node}]"))
}

fn await_ready(lab: &Lab, app: &str) {
    wait_until("a ready pod", 90, || lab.kubectl(&["get", "pods", "-l", &format!("app={app}")]).contains("1/1"));
}

#[track_caller]
fn assert_says(text: &impl ToString, words: &str) {
    assert!(text.to_string().contains(words), "no {words:?} in:\n{}", text.to_string());
}

/// The rule and the object of each gap's cause, without repeats.
fn causes(result: &Value) -> Vec<[&str; 2]> {
    let gaps = list(&result["targets"][0]["gaps"]).iter();
    let mut causes: Vec<_> =
        gaps.map(|gap| ["rule", "object"].map(|key| gap["cause"][key].as_str().unwrap_or("none"))).collect();
    causes.dedup();
    causes
}

#[test]
fn a_target_that_a_replacement_preempts_is_laid_to_that() {
    let lab = Lab::shared();
    let cores: u32 = lab.get(&["node", "n1"])["status"]["allocatable"]["cpu"].as_str().unwrap().parse().unwrap();
    let requests = format!("          resources: {{requests: {{cpu: {}m}}}}\n          env:", cores * 600);
    let heavy = |name, node| single(name, node).replace("          env:", &requests);
    lab.kubectl(&["cordon", "n3"]);
    lab.deploy(&heavy("checkout", "n2"));
    lab.apply("{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: urgent}, value: 1000}");
    lab.apply(&with_pod_keys(&heavy("urgent", "n1"), &["priorityClassName: urgent"]));
    await_ready(&lab, "urgent");

    let result = lab.drill(&playbook(&format!("{DRAIN_N1}, safety: {{max_nodes: 2}}")), "run", 1);
    assert_eq!(causes(&result), [["preempted", CHECKOUT]]);
    assert_says(&lab.headline("run"), "the replacement of Deployment default/urgent preempted it on n2");
    assert_eq!((rules(&result)[0], &result["targets"][0]["convergence"][0]["ready_min"]), ("preempted", &json!(0)));
    let convergence = &result["targets"][0]["convergence"][0];
    assert!(
        convergence["reason"] != "not_affected" && convergence["prediction"]["happened"] == "outage",
        "{convergence}"
    );
    lab.kubectl(&["delete", "priorityclass", "urgent"]);
}

#[test]
fn a_service_that_routes_to_starting_pods_is_the_cause_and_not_the_pod_that_stops() {
    let lab = Lab::shared();
    let ports = "  ports: [{name: http, port: 80";
    lab.deploy(&workload("fixed").replace(ports, &format!("  publishNotReadyAddresses: true\n{ports}")));
    let result = lab.drill(&playbook("steps: [drain: {nodes: n1}]"), "run", 1);
    assert_eq!(causes(&result), [["publish-not-ready", CHECKOUT]]);
    assert!(!rules(&result).contains(&"no-graceful-shutdown"), "{}", result["findings"]);
}

#[test]
fn an_unmet_readiness_gate_is_named_and_a_faster_start_is_not_advised() {
    let lab = Lab::shared();
    lab.apply(&with_pod_keys(&brisk("fixed"), &["readinessGates: [{conditionType: example.test/registered}]"]));
    let pods = || lab.kubectl(&["get", "pods", "--field-selector=status.phase=Running", "-o", "name"]);
    wait_until("three running pods", 90, || pods().lines().count() == 3);
    let met = r#"{"status": {"conditions": [{"type": "example.test/registered", "status": "True"}]}}"#;
    for pod in pods().lines() {
        lab.kubectl(&["patch", pod, "--subresource=status", "-p", met]);
    }
    lab.await_checkout();

    let result = lab.drill(&playbook(DRAIN_N1), "run", 1);
    let convergence = &result["targets"][0]["convergence"][0];
    let [obstacle] = list(&convergence["obstacles"]) else { panic!("{convergence}") };
    assert_says(obstacle, "example.test/registered");
    assert_eq!(list(&convergence["breakdown"]["phases"]).last().unwrap()["name"], "readiness gate (unfinished)");
    assert!(!convergence["breakdown"]["advice"].to_string().contains("start"), "{convergence}");
}

#[test]
fn a_job_that_a_drain_destroys_is_foreseen_and_reported() {
    let lab = Lab::shared();
    lab.deploy(&brisk("fixed"));
    lab.apply(
        "{apiVersion: batch/v1, kind: Job, metadata: {name: batch}, spec: {backoffLimit: 0, template: {
           metadata: {labels: {app: batch}},
           spec: {nodeSelector: {kubernetes.io/hostname: n1}, restartPolicy: Never, terminationGracePeriodSeconds: 1,
                  containers: [{name: app, image: 'lab.invalid/app:1', env: [{name: DRAIN_MS, value: '60000'}]}]}}}}",
    );
    await_ready(&lab, "batch");
    let drill = playbook("steps: [drain: {nodes: n1}]");
    lab.start_drill(&drill, "run").finish().expect(0).says("Job default/batch fails for good");

    let result = lab.result("run");
    assert_eq!(
        (&result["impact"][0]["object"], &result["impact"][0]["state"]),
        (&json!("Job default/batch"), &json!("lost"))
    );
    assert_says(&lab.headline("run"), "Job default/batch is gone for good");
    assert!(!lab.read("run/report.md").contains("Every change was undone"));
}

#[test]
fn a_webhook_that_blocks_its_own_replacement_is_foreseen_and_the_cluster_is_said_to_be_stuck() {
    let lab = Lab::shared();
    lab.deploy(&brisk("fixed"));
    lab.apply(&single("policy", "n1"));
    await_ready(&lab, "policy");
    lab.apply(
        "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: policy},
          webhooks: [{name: policy.example.test, admissionReviewVersions: [v1], sideEffects: None, timeoutSeconds: 2,
            clientConfig: {service: {namespace: default, name: policy, port: 80}},
            rules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}]}",
    );
    lab.start_drill(&playbook(DRAIN_N1), "run").finish().expect(1).says("the cluster stays stuck after the undo");
    let report = lab.read("run/report.md");
    assert_says(&report, "The cluster is still stuck");
    assert_says(&report, "failed calling webhook");
    assert!(!report.contains("Every change was undone"), "{report}");
    lab.kubectl(&["delete", "validatingwebhookconfiguration", "policy"]);
}

#[test]
fn a_stateful_sets_pod_that_is_stuck_is_put_down_to_its_dead_node() {
    let lab = Lab::own(&TUNED);
    let brief = "tolerations: [{key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 1}]";
    lab.apply(&with_pod_keys(&brisk("fixed").replace("kind: Deployment", "kind: StatefulSet"), &[brief]));
    lab.kubectl(&["rollout", "status", "statefulset/checkout", "--timeout=120s"]);
    lab.await_answers();

    let steps = kill("kill", "start", "");
    let result = lab.drill(&playbook(&format!("{steps}, recovery: {{settle: 2s, timeout: 20s}}")), "run", 1);
    let convergence = &result["targets"][0]["convergence"][0];
    assert_eq!([&convergence["prediction"]["expected"], &convergence["prediction"]["happened"]], ["stranded"; 2]);
    assert_says(&convergence["obstacles"], "its node is dead and cannot confirm that it has stopped");
    assert_says(&convergence["breakdown"]["advice"], "out-of-service");
}
