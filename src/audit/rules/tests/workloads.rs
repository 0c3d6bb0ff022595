use serde_json::Value;

use super::web;
use crate::audit::fixture::{Cluster, affinity, spread, yaml};
use crate::model::Finding;
use crate::model::Severity::{High, Info, Low, Medium};

fn patched_pod(finding: &Finding) -> Value {
    yaml(finding.fix_yaml.as_ref().unwrap())["spec"]["template"]["spec"].take()
}

#[test]
fn replicas_on_one_node() {
    let rule = "replicas-on-one-node";
    let found = web("n1 n1 n1", "").fires(rule, High, "All 3 of its ready replicas are on n1");
    assert_eq!(found.object, "Deployment shop/web");
    assert_eq!(patched_pod(&found)["topologySpreadConstraints"][0]["labelSelector"], yaml("matchLabels: {app: web}"));
    Cluster::of(3).workload("StatefulSet", "db", "n2 n2", "").fires(rule, High, "on n2");
    web("n1 n2", "").unready("web-1").fires(rule, High, "Only 1 of its 2 replicas");
    web("n1 n1 n2", "")
        .edit("Pod", "web-2", "metadata: {deletionTimestamp: '2026-06-01T12:00:30Z'}")
        .fires(rule, High, "All 2");
    web("n1 n1", &spread("")).fires(rule, High, "kubectl -n shop rollout restart deployment web");
    web("n1 n1", "nodeSelector: {kubernetes.io/hostname: n1}").fires(rule, High, "can run on only 1 node");
    web("n1 n1 n2", "").spares(rule);
    web("n1", "").spares(rule);
}

#[test]
fn replicas_concentrated() {
    let rule = "replicas-concentrated";
    web("n1 n1 n1 n2 n2", "").fires(
        rule,
        Medium,
        "5 ready replicas are on 2 nodes, 3 of them on n1. The loss of that node leaves 2",
    );
    web("n1 n1 n1 n2 n2 n2", "").fires(rule, Medium, "leaves 3");
    Cluster::of(2).app("web", "n1 n1 n2", "").fires(rule, Low, "only 2 nodes");
    for nodes in ["n1 n2", "n1 n1 n2 n3", "n1 n1 n2 n2 n3", "n1 n1 n1"] {
        web(nodes, "").spares(rule);
    }
}

#[test]
fn replicas_in_one_zone() {
    let rule = "replicas-in-one-zone";
    let cluster = Cluster::of(4).app("web", "n1 n4", "");
    cluster.fires(rule, Medium, "in z1, and the cluster has 3 zones");
    web("n1 n2", "").spares(rule);
    cluster.clone().edit("Node", "*", "metadata: {labels: {topology.kubernetes.io/zone: z1}}").spares(rule);
    let unlabelled = cluster.edit("Node", "n4", "metadata: {labels: {topology.kubernetes.io/zone: null}}");
    unlabelled.spares(rule);
    assert!(unlabelled.audit().not_checked.iter().any(|gap| gap.rule == rule));
}

#[test]
fn single_replica() {
    let rule = "single-replica";
    web("n1", "").fires(rule, Medium, "one replica, on n1");
    web("n1", "").without("Service", "web").fires(rule, Low, "");
    let hpa = "{kind: HorizontalPodAutoscaler, metadata: {name: h, namespace: shop}, spec: {maxReplicas: 9, scaleTargetRef: {kind: Deployment, name: web}}}";
    let fix = web("n1", "").with(hpa).fires(rule, Medium, "").fix_yaml.unwrap();
    assert!(fix.contains("{name: h, namespace: shop}\nspec:\n  minReplicas: 2\n  maxReplicas: 9\n"), "{fix}");
    assert!(!fix.contains(" replicas:"), "{fix}");
    let store = Cluster::of(3).workload("StatefulSet", "db", "n1", "");
    assert_eq!(store.fires(rule, Medium, "keeps data").fix_yaml, None);
    web("n1 n2", "").spares(rule);
    web("", "").spares(rule);
    Cluster::of(1).workload("DaemonSet", "agent", "n1", "").spares(rule);
}

#[test]
fn only_on_spot() {
    let rule = "only-on-spot";
    let on_spot =
        |nodes| web("n1 n2", "").edit("Node", nodes, "metadata: {labels: {eks.amazonaws.com/capacityType: SPOT}}");
    assert_eq!(on_spot("n1 n2").fires(rule, Medium, "(n1, n2)").fix_yaml, None);
    let mixed = on_spot("n1 n2").edit("Node", "n3", "metadata: {labels: {eks.amazonaws.com/capacityType: ON_DEMAND}}");
    assert_eq!(
        patched_pod(&mixed.fires(rule, Medium, ""))["topologySpreadConstraints"][0]["topologyKey"],
        "eks.amazonaws.com/capacityType"
    );
    on_spot("n1 n3").spares(rule);
}

#[test]
fn no_spread_rule() {
    let rule = "no-spread-rule";
    web("n1 n2", "").fires(rule, Low, "neither a spread constraint nor anti-affinity");
    web("n1 n2", &spread("labelSelector: {matchLabels: {app: wbe}}")).fires(
        rule,
        Medium,
        "selects `app=wbe`, which misses its own pods",
    );
    web("n1 n2", &spread("labelSelector: null")).fires(rule, Medium, "has no selector");
    web("n1 n2", &affinity("podAntiAffinity", "db")).fires(
        rule,
        Medium,
        "anti-affinity over kubernetes.io/hostname selects `app=db`",
    );
    web("n1 n2", &spread("whenUnsatisfiable: ScheduleAnyway")).spares(rule);
    web("n1 n2", &affinity("podAntiAffinity", "web")).spares(rule);
    web("n1", "").spares(rule);
}

#[test]
fn spread_blocks_drain() {
    let rule = "spread-blocks-drain";
    assert_eq!(
        web("n1 n2 n3", &spread("")).fires(rule, High, "leaves a replacement Pending").names,
        ["n1", "n2", "n3"]
    );
    // The control plane's node is an empty domain too, so the pods would be stranded even with their node removed.
    let control_plane = "spec: {taints: [{key: node-role.kubernetes.io/control-plane, effect: NoSchedule}]}";
    let beside_one = Cluster::of(4).edit("Node", "n4", control_plane).app("web", "n1 n2 n3", &spread(""));
    beside_one.fires(rule, High, "leaves a replacement Pending");
    web("n1 n2", &spread("")).fires(rule, Low, "none was found that would now");
    web("n1 n2 n3", &spread("nodeTaintsPolicy: Honor")).spares(rule);
    web("n1 n2 n3", &spread("whenUnsatisfiable: ScheduleAnyway")).spares(rule);
}

#[test]
fn no_pdb() {
    let rule = "no-pdb";
    web("n1 n2", "").fires(rule, Medium, "all 2 at once");
    let astray = web("n1 n2", "").budget("web", "minAvailable: 1, selector: {matchLabels: {app: wbe}}");
    let fix = astray.fires(rule, Medium, "Budget web selects `app=wbe`").fix_yaml.unwrap();
    assert_eq!(yaml(&fix)["metadata"]["name"], "web-pdb");
    astray.with(&fix).spares(rule);
    web("n1 n2", "").budget("web", "minAvailable: 1, selector: null").fires(rule, Medium, "selects nothing");
    web("n1 n2", "")
        .budget("web", "minAvailable: 1")
        .edit("PodDisruptionBudget", "web", "metadata: {namespace: other}")
        .fires(rule, Medium, "");
    web("n1 n2", "").budget("all", "minAvailable: 1, selector: {matchLabels: null}").spares(rule);
    web("n1", "").spares(rule);
    let canary = web("n1 n2", "").app("canary", "n3", "").edit("Pod", "canary-0", "metadata: {labels: {app: web}}");
    assert_eq!(canary.fires(rule, Medium, "leaves out the pods of Deployment shop/canary").fix_yaml, None);
}

#[test]
fn pdb_blocks_drain() {
    let rule = "pdb-blocks-drain";
    let four = |terms| web("n1 n2 n3 n3", "").budget("web", terms);
    for terms in ["minAvailable: 4", "maxUnavailable: 0", "minAvailable: 80%", "minAvailable: 9", ""] {
        let found = four(terms).fires(rule, High, "never allows an eviction. It holds up any drain of n1, n2, n3");
        four(terms).edit("PodDisruptionBudget", "web", &found.fix_yaml.unwrap()).spares(rule);
    }
    web("n1", "").budget("web", "minAvailable: 1").fires(rule, High, "Run a second replica");
    four("minAvailable: 3").unready("web-0").fires(
        rule,
        Medium,
        "needs 3 of 4 pods ready and has 3, so it allows no eviction for now. It holds up any drain of n2, n3",
    );
    let failed = "status: {conditions: [{reason: SyncFailed, message: no scale subresource}]}";
    four("maxUnavailable: 1").edit("PodDisruptionBudget", "web", failed).fires(rule, High, "no scale subresource");
    for terms in ["minAvailable: 3", "minAvailable: 75%", "maxUnavailable: 1%", "minAvailable: 4, selector: null"] {
        four(terms).spares(rule);
    }
}

#[test]
fn pdb_allows_outage() {
    let rule = "pdb-allows-outage";
    let three = |terms| web("n1 n2 n3", "").budget("web", terms);
    for terms in ["minAvailable: 0", "maxUnavailable: 3", "maxUnavailable: 67%"] {
        three(terms).fires(rule, Medium, "lets 3 pods go at once");
    }
    web("n1", "").budget("web", "maxUnavailable: 10%").fires(rule, Low, "lets 1 pod go");
    let shared =
        web("n1 n2", "").app("api", "n1 n2 n3", "").budget("all", "maxUnavailable: 2, selector: {matchLabels: null}");
    shared.fires(rule, Medium, "every replica of Deployment shop/web.");
    three("maxUnavailable: 66%").spares(rule);
    three("minAvailable: 1").spares(rule);
}

#[test]
fn pdb_overlap() {
    let rule = "pdb-overlap";
    let one = web("n1 n2", "").app("api", "n1 n2", "").budget("web", "minAvailable: 1");
    let found = one.clone().budget("all", "minAvailable: 1, selector: {matchLabels: null}").fires(
        rule,
        High,
        "(web, all) selects 2 pods",
    );
    assert_eq!(found.object, "Deployment shop/web");
    one.budget("api", "minAvailable: 1").spares(rule);
}

#[test]
fn no_readiness_probe() {
    let rule = "no-readiness-probe";
    let (server, probe) = ("name: app, ports: [{name: http, containerPort: 80}]", "readinessProbe: {}");
    let found =
        web("n1", &format!("containers: [{{name: logs, {probe}}}, {{{server}}}]")).fires(rule, Medium, "Container app");
    assert_eq!(patched_pod(&found)["containers"][0]["readinessProbe"]["tcpSocket"]["port"], "http");
    web("n1", &format!("containers: [{{{server}}}]")).without("Service", "web").fires(
        rule,
        Low,
        "a rollout or a budget",
    );
    let undeclared = web("n1", "containers: [{name: app}]").edit("Service", "web", "spec: {ports: [{port: 80}]}");
    assert_eq!(undeclared.fires(rule, Medium, "declares no TCP port").fix_yaml, None);
    web("n1", &format!("containers: [{{name: logs}}, {{{server}, {probe}}}]")).spares(rule);
    web("n1", "containers: [{name: worker}]").without("Service", "web").spares(rule);
}

#[test]
fn no_prestop_hook() {
    let rule = "no-prestop-hook";
    let found = web("n1", "terminationGracePeriodSeconds: 2").fires(rule, Info, "Container app");
    assert_eq!(patched_pod(&found)["terminationGracePeriodSeconds"], 7);
    web("n1", "containers: [{name: app, lifecycle: {preStop: {sleep: {seconds: 5}}}}]").spares(rule);
    web("n1", "").without("Service", "web").spares(rule);
}

#[test]
fn slow_node_failover() {
    let rule = "slow-node-failover";
    web("n1 n2", "").fires(rule, Info, "replaced only 5 min after");
    web("n1 n1", "").fires(rule, Low, "No other node has a ready replica");
    Cluster::of(3).workload("StatefulSet", "db", "n1 n2", "").fires(rule, Info, "out-of-service");
    let for_ever = "tolerations: [{key: gpu, value: 'true'}, {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute}]";
    let fixed = patched_pod(&web("n1 n2", for_ever).fires(rule, Medium, "never replaced"));
    assert_eq!(fixed["tolerations"].as_array().unwrap()[2..], [yaml("{key: gpu, value: 'true'}")]);
    web("n1 n2", &fixed.to_string()).spares(rule);
}
