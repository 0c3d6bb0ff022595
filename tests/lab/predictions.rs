//! `plan` against the real scheduler and eviction API. The set-ups share one cluster and one drain of n1.
//!
//! kubectl does the draining and the watching, so that nothing of gameday's judges its own forecast.

use std::collections::BTreeMap;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Lab, Running, wait_until};

const NODES: [&str; 3] = ["n1", "n2", "n3"];
const APART: &str = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: SELF}]}}";
const SPREAD: &str =
    "topologyKey: kubernetes.io/hostname, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, labelSelector: SELF";

struct SetUp {
    name: &'static str,
    /// On each of `NODES`.
    pods: [usize; 3],
    /// Keys of the pod's spec, and under `app` those of its container.
    spec: String,
    budgets: &'static [&'static str],
    outcome: &'static str,
}

fn set_ups(lab: &Lab) -> Vec<SetUp> {
    let size = &lab.get(&["node", "n1"])["status"]["allocatable"];
    let whole = |resource: &str| size[resource].as_str().unwrap().trim_end_matches("Ki").parse::<u64>().unwrap();
    let cpu = format!("app: {{resources: {{requests: {{cpu: {}m}}}}}}", whole("cpu") * 600);
    let memory = format!("resources: {{requests: {{memory: {}Ki}}}}", whole("memory") * 3 / 10);
    let sidecar = format!(
        "app: {{{memory}}}, initContainers: [{{name: side, image: 'lab.invalid/app:1', args: [pause], restartPolicy: Always, {memory}}}]"
    );
    let set_up = |name, pods, spec: &str, budgets, outcome| SetUp { name, pods, spec: spec.into(), budgets, outcome };
    vec![
        set_up("elsewhere", [0, 1, 0], "", &[], "unaffected"),
        set_up("even", [1, 1, 0], "", &[], "drains"),
        set_up("paced", [2, 0, 0], "", &["minAvailable: 1"], "drains"),
        set_up(
            "honours",
            [1, 1, 1],
            &format!("topologySpreadConstraints: [{{{SPREAD}, nodeTaintsPolicy: Honor}}]"),
            &[],
            "drains",
        ),
        set_up("tolerant", [1, 1, 0], APART, &[], "drains"),
        set_up("single", [1, 0, 0], "", &[], "outage"),
        set_up("stacked", [2, 0, 0], "", &[], "outage"),
        set_up("loose", [2, 0, 0], "", &["maxUnavailable: 51%"], "outage"),
        set_up("tight", [1, 1, 0], "", &["minAvailable: 51%"], "blocked"),
        set_up("overlap", [1, 1, 0], "", &["minAvailable: 1", "maxUnavailable: 1"], "blocked"),
        set_up("pinned", [2, 0, 0], "nodeSelector: {kubernetes.io/hostname: n1}", &["minAvailable: 1"], "blocked"),
        set_up(
            "rigid",
            [1, 1, 1],
            &format!("topologySpreadConstraints: [{{{SPREAD}}}]"),
            &["minAvailable: 2"],
            "stranded",
        ),
        set_up("apart", [1, 1, 1], APART, &[], "stranded"),
        set_up("intolerant", [1, 1, 0], &format!("{APART}, tolerations: []"), &[], "stranded"),
        set_up("heavy", [1, 1, 1], &cpu, &[], "stranded"),
        set_up("sidecar", [1, 1, 1], &sidecar, &[], "stranded"),
        set_up("port", [1, 1, 1], "app: {ports: [{containerPort: 8080, hostPort: 9000}]}", &[], "stranded"),
        set_up("volume", [1, 1, 0], "", &[], "stranded"),
    ]
}

impl SetUp {
    /// With the replicas of the first so many nodes.
    fn manifests(&self, nodes: usize) -> Vec<Value> {
        let (name, labels) = (self.name, json!({"app": self.name}));
        let selector = json!({"matchLabels": labels});
        let yaml = |keys: &str| {
            serde_yaml::from_str::<Value>(&format!("{{{}}}", keys.replace("SELF", &selector.to_string()))).unwrap()
        };
        let over = |mut base: Value, more: Value| {
            base.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
            base
        };
        let mut spec = over(yaml("tolerations: [{key: dedicated, operator: Exists}]"), yaml(&self.spec));
        // The slow start keeps an outage in view.
        let app = "name: app, image: 'lab.invalid/app:1', env: [{name: START_DELAY_MS, value: '2000'}], readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1, timeoutSeconds: 30}";
        spec["containers"] = json!([over(yaml(app), spec.as_object_mut().unwrap().remove("app").unwrap_or_default())]);
        let object = |version: &str, kind: &str, name: &str, spec: Value| json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec});
        let replicas: usize = self.pods[..nodes].iter().sum();
        let wanted = json!({"replicas": replicas, "selector": selector, "template": {"metadata": {"labels": labels}, "spec": spec}});
        let mut objects = vec![object(
            "v1",
            "Service",
            name,
            json!({"selector": labels, "ports": [{"port": 80, "targetPort": 8080}]}),
        )];
        for (number, terms) in self.budgets.iter().enumerate() {
            objects.push(object(
                "policy/v1",
                "PodDisruptionBudget",
                &format!("{name}-{number}"),
                yaml(&format!("{terms}, selector: SELF")),
            ));
        }
        if name != "volume" {
            objects.push(object("apps/v1", "Deployment", name, wanted));
            return objects;
        }
        for (number, node) in NODES[..2].iter().enumerate() {
            let local = format!(
                "capacity: {{storage: 1Mi}}, accessModes: [ReadWriteOnce], hostPath: {{path: /var/lib/data}}, claimRef: {{namespace: default, name: data-volume-{number}}},
                 nodeAffinity: {{required: {{nodeSelectorTerms: [{{matchExpressions: [{{key: kubernetes.io/hostname, operator: In, values: [{node}]}}]}}]}}}}"
            );
            objects.push(object("v1", "PersistentVolume", node, yaml(&local)));
        }
        let claims = "podManagementPolicy: Parallel, volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}]";
        objects.push(object("apps/v1", "StatefulSet", name, over(wanted, yaml(claims))));
        objects
    }
}

fn list(lab: &Lab, kind: &str) -> Vec<Value> {
    serde_json::from_value(lab.get(&[kind])["items"].take()).unwrap()
}

fn has(pod: &Value, key: &str, value: &str, status: &str) -> bool {
    pod["status"]["conditions"]
        .as_array()
        .is_some_and(|all| all.iter().any(|it| it[key] == value && it["status"] == status))
}

fn is_ready(pod: &Value) -> bool {
    has(pod, "type", "Ready", "True") && pod["metadata"]["deletionTimestamp"].is_null()
}

fn is_stranded(pod: &Value) -> bool {
    has(pod, "reason", "Unschedulable", "False")
}

fn pods_of<'a>(pods: &'a [Value], app: &'a str) -> impl Iterator<Item = &'a Value> {
    pods.iter().filter(move |pod| pod["metadata"]["labels"]["app"] == app)
}

/// Opens one node at a time, so that every pod lands where its set-up says. Returns the number of pods.
fn lay_out(lab: &Lab, set_ups: &[SetUp]) -> usize {
    lab.kubectl(&["taint", "node", "n3", "dedicated:NoSchedule"]);
    let mut total = 0;
    for (number, node) in NODES.into_iter().enumerate() {
        lab.kubectl(&[&["cordon"], &NODES[..]].concat());
        lab.kubectl(&["uncordon", node]);
        let items: Vec<_> = set_ups.iter().flat_map(|set_up| set_up.manifests(number + 1)).collect();
        lab.apply(&json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string());
        let wanted: usize = set_ups.iter().map(|set_up| set_up.pods[number]).sum();
        wait_until(&format!("the pods of {node}"), 120, || {
            list(lab, "pods").iter().filter(|pod| pod["spec"]["nodeName"] == node).count() == wanted
        });
        total += wanted;
    }
    lab.kubectl(&[&["uncordon"], &NODES[..]].concat());
    total
}

/// The pods, if nothing is starting, stopping or yet to be counted by a budget.
fn at_rest(lab: &Lab, total: usize) -> Option<Vec<Value>> {
    let pods = list(lab, "pods");
    let is_current = |budget: &Value| {
        let app = budget["spec"]["selector"]["matchLabels"]["app"].as_str().unwrap();
        // The controller keeps only one of a pod's budgets up to date.
        app == "overlap"
            || budget["status"]["currentHealthy"] == pods_of(&pods, app).filter(|pod| is_ready(pod)).count()
    };
    let is_still = pods.len() == total && pods.iter().all(|pod| is_ready(pod) || is_stranded(pod));
    (is_still && list(lab, "pdb").iter().all(is_current)).then_some(pods)
}

fn may_not_be_evicted(lab: &Lab, pod: &Value) -> bool {
    let name = pod["metadata"]["name"].as_str().unwrap();
    let eviction = lab.write(
        "eviction.json",
        &json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}).to_string(),
    );
    let path = format!("/api/v1/namespaces/default/pods/{name}/eviction?dryRun=All");
    let refusal = Running::spawn(lab.exec("kubectl").args(["create", "--raw", &path, "-f", &eviction])).finish().stderr;
    refusal.contains("disruption budget") || refusal.contains("more than one PodDisruptionBudget")
}

#[test]
fn every_prediction_holds_when_the_node_is_drained() {
    let lab = Lab::own(&[]);
    let set_ups = set_ups(&lab);
    let total = lay_out(&lab, &set_ups);
    let ready = r#"jsonpath={range .items[*].endpoints[*]}{.conditions.ready}{"\n"}{end}"#;
    wait_until("every endpoint", 240, || {
        lab.kubectl(&["get", "endpointslices", "-l", "kubernetes.io/service-name!=kubernetes", "-o", ready])
            .matches("true")
            .count()
            == total
    });
    let before = list(&lab, "pods");

    let targets: Vec<_> = set_ups.iter().map(|set_up| json!({"service": set_up.name, "rate": 1})).collect();
    let playbook = json!({"version": 1, "name": "all", "targets": targets, "steps": [{"drain": {"nodes": ["n1"]}}]});
    let plan = lab.gameday(&["plan", &lab.write("all.yaml", &playbook.to_string()), "--json"]).expect(0).json();
    let impacts = plan["faults"][0]["forecast"]["services"].as_array().unwrap();
    let predicted: BTreeMap<_, _> =
        set_ups.iter().zip(impacts).map(|(it, impact)| (it.name, impact["expected"].as_str().unwrap())).collect();

    // From a version before the drain, so that the watch misses nothing however late it starts.
    let slices = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices";
    let listed: Value = serde_json::from_str(&lab.kubectl(&["get", "--raw", slices])).unwrap();
    let since = format!("{slices}?watch=1&resourceVersion={}", listed["metadata"]["resourceVersion"].as_str().unwrap());
    let watch = Running::spawn(lab.exec("kubectl").args(["get", "--raw", &since]));
    let _drain = Running::spawn(lab.exec("kubectl").args(["drain", "n1"]));
    let is_on_n1 = |pod: &Value| pod["spec"]["nodeName"] == "n1";
    let mut after = Vec::new();
    wait_until("the drain to go as far as it can", 240, || {
        after = at_rest(&lab, total).unwrap_or_default();
        !after.is_empty()
            && after.iter().filter(|pod| is_on_n1(pod)).all(|pod| may_not_be_evicted(&lab, pod))
            && at_rest(&lab, total).is_some_and(|again| again == after)
    });
    watch.signal(Signal::TERM);
    let changes: Vec<Value> =
        watch.finish().stdout.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();

    let outcome = |name: &str| {
        let is_out = |slice: &Value| {
            slice["endpoints"].as_array().is_none_or(|all| all.iter().all(|it| it["conditions"]["ready"] == false))
        };
        let mut slices = changes
            .iter()
            .map(|change| &change["object"])
            .filter(|it| it["metadata"]["labels"]["kubernetes.io/service-name"] == name);
        if !pods_of(&before, name).any(is_on_n1) {
            "unaffected"
        } else if slices.any(is_out) {
            "outage"
        } else if pods_of(&after, name).any(is_on_n1) {
            "blocked"
        } else if pods_of(&after, name).any(is_stranded) {
            "stranded"
        } else {
            "drains"
        }
    };
    let happened: BTreeMap<_, _> = set_ups.iter().map(|set_up| (set_up.name, outcome(set_up.name))).collect();
    assert_eq!(predicted, happened);
    assert_eq!(happened, set_ups.iter().map(|set_up| (set_up.name, set_up.outcome)).collect());

    let pending = lab.gameday(&["audit", "--json"]).expect(0).json()["pending"].take();
    assert!(
        pending.as_array().unwrap().contains(&json!({"reason": "Insufficient cpu", "pods": 1, "nodes": 2})),
        "{pending}"
    );
}
