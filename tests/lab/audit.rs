//! `gameday audit` on a live cluster, its fixes, and the admission policy.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::harness::{Lab, ROOT, Running, wait_until, workload};

const DRILL: &str = "
version: 1
name: drain
targets: [{service: checkout, rate: 200, timeout: 5s}]
baseline: 2s
steps: [{drain: {nodes: {hosting: checkout}}}]
recovery: {settle: 2s, timeout: 2m}";

/// Each workload has faults whose fix is a different kind of patch.
const FAULTY: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: astray}
spec:
  replicas: 2
  selector: {matchExpressions: [{key: app, operator: In, values: [astray, 'yes']}]}
  template:
    metadata: {labels: {app: astray}}
    spec:
      tolerations: [{operator: Exists, effect: NoExecute}]
      topologySpreadConstraints:
        - {topologyKey: kubernetes.io/hostname, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {tier: x}}}
      containers: [{name: app, image: 'lab.invalid/app:1', ports: [{containerPort: 8080}]}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: astray}
spec: {minAvailable: 100%, selector: {matchLabels: {app: astray}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: lonely}
spec:
  selector: {matchLabels: {app: lonely}}
  template:
    metadata: {labels: {app: lonely}}
    spec:
      topologySpreadConstraints:
        - {topologyKey: kubernetes.io/hostname, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {tier: x}}}
      containers: [{name: app, image: 'lab.invalid/app:1', ports: [{containerPort: 8080}]}]
---
apiVersion: v1
kind: Service
metadata: {name: lonely}
spec: {selector: {app: lonely}, ports: [{port: 8080}]}";

fn quick(name: &str) -> String {
    workload(name).replace("\"5000\"", "\"500\"")
}

fn audit(lab: &Lab, args: &[&str]) -> Value {
    lab.gameday(&[&["audit", "--json"], args].concat()).expect(0).json()
}

/// The rules of the findings above `info`.
fn grave(audit: &Value) -> BTreeSet<&str> {
    let findings = audit["findings"].as_array().unwrap().iter();
    findings.filter(|it| it["severity"] != "info").map(|it| it["rule"].as_str().unwrap()).collect()
}

fn apply_fixes(lab: &Lab, audit: &Value) {
    for yaml in audit["findings"].as_array().unwrap().iter().filter_map(|finding| finding["fix_yaml"].as_str()) {
        lab.apply_fix("fix.yaml", yaml);
    }
}

fn await_quiet(lab: &Lab, workload: &str) {
    lab.kubectl(&["rollout", "status", workload, "--timeout=180s"]);
    wait_until("the old pods to go", 120, || !lab.kubectl(&["get", "pods"]).contains("Terminating"));
}

#[test]
fn the_fixes_for_stacked_make_its_drill_pass() {
    let lab = Lab::shared();
    lab.deploy(&quick("stacked"));
    let before = audit(&lab, &[]);
    let wanted = ["no-pdb", "no-spread-rule", "replicas-in-one-zone", "replicas-on-one-node", "slow-node-failover"];
    assert_eq!(grave(&before), wanted.into());
    assert_eq!(before["nodes"][0]["outages"], json!(["Deployment default/checkout"]));
    lab.gameday(&["audit", "--fail-on", "high"]).expect(1).says("All 3 of its ready replicas are on n1");
    let plan = lab.gameday(&["plan", &lab.write("drill.yaml", DRILL), "--json"]).expect(0).json();
    assert_eq!(grave(&plan), wanted.into());

    let kinds = "nodes,pods,deploy,sts,rs,ds,pdb,svc,endpointslices,endpoints,hpa,pvc,pv,events";
    for format in ["json", "yaml"] {
        let saved = audit(&lab, &["--from", &lab.write("saved", &lab.kubectl(&["get", kinds, "-A", "-o", format]))]);
        assert_eq!(
            (grave(&saved), &saved["workloads"], &saved["nodes"]),
            (wanted.into(), &before["workloads"], &before["nodes"])
        );
    }

    apply_fixes(&lab, &before);
    await_quiet(&lab, "deployment/checkout");
    lab.await_checkout();
    assert_eq!(audit(&lab, &[])["findings"], json!([]));
    assert_eq!(lab.drill(DRILL, "after", 0)["targets"][0]["failed"], 0);
}

#[test]
fn spread_gets_its_findings_and_fixed_gets_none() {
    let lab = Lab::shared();
    lab.deploy(&quick("spread"));
    assert_eq!(grave(&audit(&lab, &[])), ["no-room-to-reschedule", "spread-blocks-drain"].into());
    lab.kubectl(&["delete", "deployment", "checkout", "--cascade=foreground"]);
    lab.deploy(&quick("fixed"));
    lab.gameday(&["audit", "-A", "--fail-on", "low"]).expect(0);

    // A team's own role sees neither nodes nor budgets.
    lab.apply(
        "{apiVersion: v1, kind: List, items: [
          {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: auditor},
           rules: [{apiGroups: ['', apps], resources: [pods, deployments, statefulsets], verbs: [list]}]},
          {apiVersion: v1, kind: ServiceAccount, metadata: {name: auditor}},
          {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: auditor},
           roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: auditor}, subjects: [{kind: ServiceAccount, name: auditor, namespace: default}]}]}",
    );
    let mut config: Value = serde_json::from_str(&lab.kubectl(&["config", "view", "--raw", "-o", "json"])).unwrap();
    config["users"][0]["user"]["token"] = lab.kubectl(&["create", "token", "auditor"]).trim().into();
    let config = lab.write("auditor.kubeconfig", &config.to_string());
    let limited = lab.gameday(&["audit", "--json", "--kubeconfig", &config, "--fail-on", "low"]).expect(5).json();
    let gap = json!({"rule": "no-pdb", "reason": "no permission to list poddisruptionbudgets in namespace default", "unread": true});
    assert!(limited["not_checked"].as_array().unwrap().contains(&gap), "{limited}");
    assert_eq!((&limited["workloads"][0]["nodes"], &limited["workloads"][0]["zones"]), (&json!(3), &Value::Null));
}

#[test]
fn the_api_takes_every_kind_of_fix_and_each_ends_its_finding() {
    let lab = Lab::shared();
    lab.apply(&(quick("spread") + "---" + FAULTY));
    let settle = || {
        for workload in ["deployment/checkout", "deployment/astray", "deployment/lonely"] {
            await_quiet(&lab, workload);
        }
        audit(&lab, &[])
    };
    let before = settle();
    apply_fixes(&lab, &before);
    let after = settle();
    let fixed = [
        ("spread-blocks-drain", "checkout"),
        ("no-spread-rule", "astray"),
        ("no-readiness-probe", "astray"),
        ("slow-node-failover", "astray"),
        ("pdb-blocks-drain", "astray"),
        ("single-replica", "lonely"),
    ];
    for (rule, name) in fixed {
        let is_it = |finding: &Value| finding["rule"] == rule && finding["object"].as_str().unwrap().ends_with(name);
        let found = [&before, &after].map(|audit| audit["findings"].as_array().unwrap().iter().any(is_it));
        assert_eq!(found, [true, false], "{rule}: {after}");
    }
    let constraints = &lab.get(&["deployment", "lonely"])["spec"]["template"]["spec"]["topologySpreadConstraints"];
    assert_eq!(constraints[0]["labelSelector"], json!({"matchLabels": {"app": "lonely"}}), "{constraints}");
}

#[test]
fn the_admission_policy_warns_and_then_rejects() {
    let lab = Lab::shared();
    let install = |name: &str| lab.kubectl(&["apply", "-f", &format!("{ROOT}/examples/admission/{name}.yaml")]);
    let try_out = |manifests: &str, namespace: &str| {
        let file = lab.write("tried.yaml", manifests);
        Running::spawn(lab.exec("kubectl").args(["apply", "--dry-run=server", "-n", namespace, "-f", &file])).finish()
    };
    let (stacked, complaint) = (workload("stacked"), "needs topologySpreadConstraints or podAntiAffinity");
    install("policy");
    install("warn");
    wait_until("the warning", 60, || try_out(&stacked, "default").expect(0).stderr.contains(complaint));
    install("deny");
    wait_until("the rejection", 60, || try_out(&stacked, "default").code != 0);

    let anti = |terms: &str| {
        stacked
            .replace("        nodeAffinity:", &format!("        podAntiAffinity: {{{terms}}}\n        nodeAffinity:"))
    };
    let term = "{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: checkout}}}";
    let single = stacked.replace("replicas: 3", "replicas: 1");
    let admitted = [
        workload("spread"),
        single.clone(),
        anti(&format!("requiredDuringSchedulingIgnoredDuringExecution: [{term}]")),
        anti(&format!("preferredDuringSchedulingIgnoredDuringExecution: [{{weight: 1, podAffinityTerm: {term}}}]")),
    ];
    for manifests in admitted {
        assert_eq!(try_out(&manifests, "default").expect(0).stderr, "");
    }
    try_out(&stacked, "kube-system").expect(0);
    for manifests in [stacked.clone(), anti("requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone}]")] {
        try_out(&manifests, "default").expect(1).says(complaint);
    }

    // The limit that the policy states: an update is refused, and the same change through /scale is not.
    lab.apply(&single);
    try_out(&stacked, "default").expect(1).says(complaint);
    lab.kubectl(&["scale", "deployment/checkout", "--replicas=3"]);
    assert!(grave(&audit(&lab, &[])).contains("no-spread-rule"));

    lab.kubectl(&["delete", "validatingadmissionpolicy,validatingadmissionpolicybinding", "spread-replicas"]);
    wait_until("the policy to go", 60, || try_out(&stacked, "default").code == 0);
}
