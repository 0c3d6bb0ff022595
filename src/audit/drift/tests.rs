use chrono::TimeDelta;

use super::*;
use crate::audit::fixture::{Cluster, NOW};
use crate::audit::{AuditOptions, audit};
use crate::k8s::objects::Snapshot;
use crate::model::Severity::{High, Low, Medium};

const MISSING: &str = "ready-pod-not-in-endpoints";
const STUCK: &str = "endpoint-stuck-not-ready";
const DEAD: &str = "endpoint-on-dead-node";
const PODLESS: &str = "endpoint-without-pod";
const NODE_DOWN: &str = "status: {conditions: [{type: Ready, status: Unknown}]}";

fn web() -> Cluster {
    Cluster::of(3).app("web", "n1 n2 n3", "")
}

fn unlisted(cluster: Cluster) -> Cluster {
    cluster.edit_endpoints("web", |all| drop(all.remove(0)))
}

fn listed_unready(cluster: Cluster) -> Cluster {
    cluster.edit_endpoints("web", |all| all[0]["conditions"]["serving"] = false.into())
}

/// What a run finds that sees each of these clusters for so many seconds.
fn tracked(phases: &[(&Cluster, u64)]) -> Vec<Finding> {
    let (mut tracker, mut now) = (DriftTracker::default(), Time::ZERO);
    for (cluster, seconds) in phases {
        let snapshot = cluster.snapshot();
        let nodes = snapshot.nodes.iter().map(|node| (node.name(), node)).collect();
        let view = ServiceView {
            service: &snapshot.services[0],
            pods: snapshot.pods.iter().collect(),
            slices: snapshot.slices.iter().collect(),
            endpoints: snapshot.endpoints.first(),
            nodes: Some(&nodes),
            events: snapshot.events.iter().collect(),
        };
        for _ in 0..*seconds {
            tracker.observe(now, &view);
            now = now + Duration::from_secs(1);
        }
    }
    tracker.findings()
}

fn lasting(cluster: &Cluster) -> Vec<String> {
    tracked(&[(cluster, 11)]).into_iter().map(|finding| finding.rule).collect()
}

#[test]
fn three_hundred_ready_and_117_listed_is_found_and_named() {
    let cluster = Cluster::of(3)
        .app("web", &"n1 n2 n3 ".repeat(100), "")
        .edit("Node", "n1 n2", "metadata: {labels: {cloud.google.com/gke-preemptible: 'true'}}")
        .edit_endpoints("web", |all| {
            all.truncate(130);
            all[117..].iter_mut().for_each(|endpoint| endpoint["conditions"]["ready"] = false.into());
        });
    let [stuck, missing] = &tracked(&[(&cluster, 13), (&web(), 1)])[..] else { panic!() };
    assert_eq!(
        missing.message,
        "300 Ready, 117 in endpoints. 170 pods Ready but missing from the EndpointSlices: web-130, web-131, web-132 and \
         167 more. This has lasted at least 12 s. On 3 nodes (n1, n2, n3), 2 spot or preemptible."
    );
    assert_eq!((&*missing.rule, missing.severity, missing.names.len()), (MISSING, High, 170));
    assert_eq!((&*stuck.rule, stuck.names.len()), (STUCK, 13));
}

#[test]
fn each_disagreement_has_its_rule_and_agreement_has_none() {
    let terminating = || web().edit("Pod", "web-0", &format!("metadata: {{deletionTimestamp: '{NOW}'}}"));
    let cases: [(Cluster, &[&str]); 12] = [
        (web(), &[]),
        (unlisted(web()), &[MISSING]),
        (unlisted(web()).edit("Service", "web", "spec: {selector: null}"), &[]),
        (listed_unready(web()), &[STUCK]),
        (listed_unready(web()).unready("web-0"), &[]),
        (web().edit("Node", "n1", NODE_DOWN), &[DEAD]),
        (web().without("Node", "n1"), &[DEAD]),
        (unlisted(web()).without("Node", "n1"), &[]),
        (web().without("Pod", "web-0"), &[PODLESS]),
        (web().unready("web-0"), &[PODLESS]),
        (terminating(), &[PODLESS]),
        (terminating().edit_endpoints("web", |all| all[0]["conditions"]["terminating"] = true.into()), &[]),
    ];
    for (number, (cluster, rules)) in cases.iter().enumerate() {
        assert_eq!(lasting(cluster), *rules, "case {number}");
    }
}

#[test]
fn a_node_that_is_back_has_a_minute_to_restore_its_pods() {
    let marked = "status: {conditions: [{type: Ready, status: 'False'}, {type: ContainersReady, status: 'True'}]}";
    let stuck = listed_unready(web()).edit("Pod", "web-0", marked);
    assert_eq!(tracked(&[(&stuck.clone().edit("Node", "n1", NODE_DOWN), 90), (&stuck, 60)]), []);
    assert_eq!(tracked(&[(&stuck, 61)])[0].rule, STUCK);
    stuck.fires(STUCK, Medium, "although the containers and the node are");
    let just_back = format!("status: {{conditions: [{{type: Ready, status: 'True', lastTransitionTime: '{NOW}'}}]}}");
    stuck.edit("Node", "n1", &just_back).spares(STUCK);
}

#[test]
fn propagation_delay_is_not_drift_however_often_it_comes() {
    let (behind, other) = (unlisted(web()), web().edit_endpoints("web", |all| drop(all.pop())));
    assert_eq!(tracked(&[(&behind, 10), (&other, 10), (&behind, 10), (&web(), 1), (&behind, 10)]), []);
}

#[test]
fn the_legacy_object_can_drift_alone() {
    let legacy = web().with("{kind: Endpoints, metadata: {name: web, namespace: shop}, subsets: [{addresses: [{ip: a, targetRef: {kind: Pod, uid: web-0}}]}]}");
    let found = tracked(&[(&legacy, 11)]).remove(0);
    assert!(
        found.severity == Medium && found.message.starts_with("3 Ready, 3 in endpoints (1 in the legacy Endpoints)."),
        "{found:?}"
    );
    let truncated =
        legacy.edit("Endpoints", "web", "metadata: {annotations: {endpoints.kubernetes.io/over-capacity: truncated}}");
    assert!(lasting(&truncated).is_empty());
}

#[test]
fn an_unready_pod_is_told_apart_with_its_probe() {
    let cluster = listed_unready(web())
        .unready("web-0")
        .with("{kind: Event, reason: Unhealthy, message: 'statuscode: 503', involvedObject: {uid: web-0}}");
    cluster.fires(
        "pod-not-ready",
        Low,
        "web-0: container app fails its readiness probe GET /healthz (statuscode: 503)",
    );
    cluster.spares(STUCK);
    let starting = format!("status: {{conditions: [{{type: Ready, status: 'False', lastTransitionTime: '{NOW}'}}]}}");
    cluster.edit("Pod", "web-0", &starting).spares("pod-not-ready");
}

#[test]
fn an_audit_believes_only_what_a_second_look_confirms() {
    let first = unlisted(web()).snapshot();
    assert_eq!((suspects(&first).len(), suspects(&web().snapshot()).len()), (1, 0));
    let severity = |later: Cluster| {
        let again = Snapshot { taken_at: first.taken_at + TimeDelta::seconds(10), ..later.snapshot() };
        audit(&first, Some(&again), &AuditOptions::default())
            .findings
            .iter()
            .find(|it| it.rule == MISSING)
            .map(|it| it.severity)
    };
    assert_eq!([severity(unlisted(web())), severity(web())], [Some(High), None]);
}

#[test]
fn one_look_goes_by_the_timestamps() {
    unlisted(web()).fires(MISSING, Medium, "was 30 min ago. This is from one look");
    let fresh = unlisted(web()).edit(
        "Pod",
        "web-0",
        &format!("status: {{conditions: [{{type: Ready, status: 'True', lastTransitionTime: '{NOW}'}}]}}"),
    );
    fresh.spares(MISSING);
    assert!(
        fresh
            .audit()
            .not_checked
            .iter()
            .any(|gap| gap.rule == MISSING && gap.reason.contains("3 Ready, 2 in endpoints"))
    );
}
