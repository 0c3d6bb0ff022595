//! How a workload's pods start, stop, and leave a dead node.

use super::{Findings, Fix, InDrills, Rule, RuleScope, WORKLOADS};
use crate::audit::facts::{AuditFacts, WorkloadPods};
use crate::audit::patches::{self, SUGGESTED_TOLERATION_S};
use crate::k8s::objects::{Container, IntOrString, Resource, ServicePort, Toleration, Workload};
use crate::k8s::sim::index::{App, Index, PodId};
use crate::model::{Finding, Severity, TolerationSetup};
use crate::text::{seconds, some_of};

/// What Kubernetes gives a pod that sets no toleration of its own.
const DEFAULT_TOLERATION_S: u64 = 300;
const QUICK_TOLERATION_S: u64 = 120;

/// The container that takes the workload's traffic.
struct ServingContainer<'a> {
    container: &'a Container,
    /// `None` unless it declares the port, and that is for TCP. A probe of any other may never pass.
    port: Option<IntOrString>,
    /// A Service leads to a port that it declares; otherwise it is a guess.
    is_certain: bool,
}

fn serving_container<'a>(app: &App<'a>) -> Option<ServingContainer<'a>> {
    let containers = &app.workload.spec.template.spec.containers;
    let is_tcp = |protocol: &str| matches!(protocol, "" | "TCP");
    let mut wanted: Vec<_> = app.services.iter().flat_map(|service| &service.spec.ports).collect();
    wanted.sort_by_key(|port| !is_tcp(&port.protocol));
    let server_of = |wanted: &ServicePort| {
        let target = wanted.target_port.clone().unwrap_or(IntOrString::Int(wanted.port.into()));
        let declares = |container: &&Container| {
            container.ports.iter().any(|port| match &target {
                IntOrString::Int(number) => i64::from(port.container_port) == *number,
                IntOrString::String(name) => port.name == *name,
            })
        };
        let declared = containers.iter().find(declares);
        let is_usable = is_tcp(&wanted.protocol) && declared.is_some();
        Some(ServingContainer {
            container: declared.or(containers.first())?,
            port: is_usable.then_some(target),
            is_certain: declared.is_some(),
        })
    };
    wanted.into_iter().filter_map(server_of).min_by_key(|server| !server.is_certain).or_else(|| {
        let (container, port) = containers.iter().find_map(|it| Some((it, it.ports.first()?)))?;
        let number = is_tcp(&port.protocol).then_some(IntOrString::Int(port.container_port.into()));
        Some(ServingContainer { container, port: number, is_certain: false })
    })
}

/// The name of the container that takes a workload's traffic, and the number of the TCP port that it declares for that.
pub fn declared_port(app: &App<'_>) -> Option<(String, Option<u16>)> {
    let ServingContainer { container, port, .. } = serving_container(app)?;
    let number = port.and_then(|port| match port {
        IntOrString::Int(number) => number.try_into().ok(),
        IntOrString::String(name) => container.ports.iter().find(|it| it.name == name).map(|it| it.container_port),
    });
    Some((container.name.clone(), number))
}

pub static NO_READINESS_PROBE: Rule = Rule {
    id: "no-readiness-probe",
    needs: &[],
    uses: &[Resource::Deployments, Resource::StatefulSets, Resource::Pods, Resource::Services],
    scope: RuleScope::Namespace,
    in_drills: InDrills::Targets,
    check: |facts, findings| findings.add_for_each_workload(facts, |pods| no_probe(pods.app)),
};

fn no_probe(app: &App<'_>) -> Option<Finding> {
    let (workload, ServingContainer { container, port, is_certain }) = (app.workload, serving_container(app)?);
    let any_has_probe = workload.spec.template.spec.containers.iter().any(|it| it.readiness_probe.is_some());
    if container.readiness_probe.is_some() || (!is_certain && any_has_probe) {
        return None;
    }
    let (severity, effect) = match app.services.first() {
        Some(service) => (Severity::Medium, format!("Service {} sends a new pod traffic", service.metadata.name)),
        None => (Severity::Low, "a rollout or a budget counts a new pod as ready".into()),
    };
    let message = format!("Container {} has no readiness probe, so {effect} before it can answer.", container.name);
    let yaml = port.map(|port| patches::readiness_probe(workload, &container.name, &port));
    let mut words = "Add a readiness probe: `httpGet` on a health path if it has one, or else its port.".to_owned();
    if yaml.is_none() {
        words += " There is no patch, since it declares no TCP port that is known to be open.";
    }
    let fix = Fix { words, yaml };
    Some(NO_READINESS_PROBE.finding(severity, workload.object(), message, fix))
}

pub static NO_PRESTOP_HOOK: Rule = Rule {
    id: crate::model::NO_PRESTOP_HOOK,
    needs: &[Resource::Pods, Resource::Services],
    uses: WORKLOADS,
    scope: RuleScope::Namespace,
    in_drills: InDrills::Targets,
    check: |facts, findings| findings.add_for_each_workload(facts, |pods| no_pre_stop(pods.app, facts.index)),
};

/// A hint that a workload has no preStop hook. Only a drill can tell whether it handles SIGTERM by itself.
fn no_pre_stop(app: &App<'_>, index: &Index<'_>) -> Option<Finding> {
    let workload = app.workload;
    if app.services.is_empty() || workload.spec.template.spec.has_pre_stop() {
        return None;
    }
    let container = &serving_container(app)?.container.name;
    let message = format!(
        "Container {container} has no preStop hook. Unless it goes on serving for a few seconds after SIGTERM, each eviction drops the traffic that is still routed to it."
    );
    let words = "If a drill shows `no-graceful-shutdown`, have it sleep before it stops. Before Kubernetes 1.30 \
                 that takes a `sleep` program in its image.";
    Some(NO_PRESTOP_HOOK.finding(
        Severity::Info,
        workload.object(),
        message,
        Fix::yaml(words, patches::pre_stop(workload, container, index.minor_version())),
    ))
}

pub static SLOW_NODE_FAILOVER: Rule = Rule {
    id: "slow-node-failover",
    needs: &[Resource::Pods],
    uses: WORKLOADS,
    scope: RuleScope::Namespace,
    in_drills: InDrills::Targets,
    check: check_failover,
};

fn check_failover(facts: &AuditFacts<'_>, findings: &mut Findings) {
    let index = facts.index;
    // A ReplicaSet replaces pods in the known way, whatever owns it.
    let is_opaque = |pod: &PodId| index.pod(*pod).metadata.controller().is_some_and(|it| !it.is_built_in());
    let is_judged = |pods: &WorkloadPods<'_>| !pods.app.pods.iter().any(is_opaque);
    findings.add_for_each_workload(facts, |pods| slow_failover(pods, index).filter(|_| is_judged(pods)));
    let opaque: Vec<_> =
        facts.workloads.iter().filter(|pods| !is_judged(pods)).map(|it| it.app.workload.object()).collect();
    if !opaque.is_empty() {
        let reason = format!("only its own controller knows when a pod is replaced, for {}", some_of(opaque, 3));
        findings.skip(&SLOW_NODE_FAILOVER, reason);
    }
}

/// The longest that any pod of a workload stays on an unreachable node. The pods have the tolerations that admission
/// added, which the template lacks.
fn longest_toleration_s(app: &App<'_>, index: &Index<'_>) -> Option<u64> {
    app.pods.iter().map(|pod| index.pod(*pod).unreachable_toleration_s().unwrap_or(u64::MAX)).max()
}

pub fn stays_long_on_dead_node(app: &App<'_>, index: &Index<'_>) -> bool {
    longest_toleration_s(app, index).is_some_and(|longest| longest > QUICK_TOLERATION_S)
}

/// Those of a workload's template.
pub fn tolerations(workload: &Workload) -> Vec<TolerationSetup> {
    let stored = |Toleration { key, operator, value, effect, toleration_seconds }| TolerationSetup {
        key,
        operator,
        value,
        effect,
        seconds: toleration_seconds,
    };
    workload.spec.template.spec.tolerations.iter().cloned().map(stored).collect()
}

fn slow_failover(pods: &WorkloadPods<'_>, index: &Index<'_>) -> Option<Finding> {
    let workload = pods.app.workload;
    let longest = longest_toleration_s(pods.app, index)?;
    let (stays, fix) = if workload.kind == "StatefulSet" {
        let words = "Once a dead machine is known to be off, delete its Node or taint it `node.kubernetes.io/out-of-service`, \
                     and have something do so unattended. Shorter tolerations do not help a StatefulSet.";
        ("is not replaced until the node is back, deleted or marked out of service".into(), Fix::words(words))
    } else {
        let stays = match longest {
            0..=QUICK_TOLERATION_S => return None,
            u64::MAX => "is never replaced, since it tolerates an unreachable node for ever".into(),
            _ => format!(
                "is replaced only {} after the node is marked unreachable, which itself takes about 50 s",
                seconds(longest as f64)
            ),
        };
        let words = format!(
            "Tolerate an unreachable node for {SUGGESTED_TOLERATION_S} s. The price is that a network fault of that length moves the pods."
        );
        (stays, Fix::yaml(words, patches::short_tolerations(workload, &tolerations(workload))))
    };
    let is_outage = pods.nodes.len() == 1;
    let severity = match (longest > DEFAULT_TOLERATION_S, is_outage) {
        (true, _) => Severity::Medium,
        (false, true) => Severity::Low,
        (false, false) => Severity::Info,
    };
    let meanwhile = if is_outage { " No other node has a ready replica meanwhile." } else { "" };
    let message = format!("A pod on a node that dies {stays}.{meanwhile}");
    Some(SLOW_NODE_FAILOVER.finding(severity, workload.object(), message, fix))
}
