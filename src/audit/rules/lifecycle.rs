//! How a workload's pods start, stop, and leave a dead node.

use super::{Findings, Fix, finding};
use crate::audit::patches::{self, SUGGESTED_TOLERATION_S};
use crate::audit::survey::{Footprint, Survey};
use crate::k8s::objects::{Container, IntOrString, ServicePort};
use crate::k8s::sim::index::{App, Index};
use crate::model::{Finding, Severity};
use crate::text::seconds;

/// What Kubernetes gives a pod that sets no toleration of its own.
const DEFAULT_TOLERATION_S: u64 = 300;
const QUICK_TOLERATION_S: u64 = 120;

pub fn check(survey: &Survey<'_>, findings: &mut Findings) {
    for footprint in &survey.footprints {
        let app = footprint.app;
        for found in [no_probe(app), no_pre_stop(app), slow_failover(footprint, survey.index)].into_iter().flatten() {
            findings.add(&app.workload.metadata, found);
        }
    }
}

/// The container that takes the workload's traffic.
struct Server<'a> {
    container: &'a Container,
    /// `None` unless it is a TCP port.
    port: Option<IntOrString>,
    /// It declares the port; otherwise it is a guess.
    is_certain: bool,
}

fn server<'a>(app: &App<'a>) -> Option<Server<'a>> {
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
        let is_usable = is_tcp(&wanted.protocol) && (declared.is_some() || matches!(target, IntOrString::Int(_)));
        Some(Server {
            container: declared.or(containers.first())?,
            port: is_usable.then_some(target),
            is_certain: declared.is_some(),
        })
    };
    wanted.into_iter().filter_map(server_of).min_by_key(|server| !server.is_certain).or_else(|| {
        let (container, port) = containers.iter().find_map(|it| Some((it, it.ports.first()?)))?;
        let number = is_tcp(&port.protocol).then_some(IntOrString::Int(port.container_port.into()));
        Some(Server { container, port: number, is_certain: false })
    })
}

fn no_probe(app: &App<'_>) -> Option<Finding> {
    let (workload, Server { container, port, is_certain }) = (app.workload, server(app)?);
    let any_has_probe = workload.spec.template.spec.containers.iter().any(|it| it.readiness_probe.is_some());
    if container.readiness_probe.is_some() || (!is_certain && any_has_probe) {
        return None;
    }
    let (severity, effect) = match app.services.first() {
        Some(service) => (Severity::Medium, format!("Service {} sends a new pod requests", service.metadata.name)),
        None => (Severity::Low, "a rollout or a budget counts a new pod as ready".into()),
    };
    let message = format!("Container {} has no readiness probe, so {effect} before it can answer.", container.name);
    let yaml = port.map(|port| patches::readiness_probe(workload, &container.name, &port));
    let fix = Fix("Add a readiness probe: `httpGet` on a health path if it has one, or else its port.".into(), yaml);
    Some(finding("no-readiness-probe", severity, workload.object(), message, fix))
}

/// Only a drill can tell whether the application handles SIGTERM by itself, so this is never more than a hint.
fn no_pre_stop(app: &App<'_>) -> Option<Finding> {
    let workload = app.workload;
    if app.services.is_empty() || workload.spec.template.spec.has_pre_stop() {
        return None;
    }
    let container = &server(app)?.container.name;
    let message = format!(
        "Container {container} has no preStop hook. Unless it goes on serving for a few seconds after SIGTERM, each eviction drops the requests that are still routed to it."
    );
    let words = "If a drill shows `no-graceful-shutdown`, have it sleep before it stops (Kubernetes 1.30 or later).";
    Some(finding(
        "no-prestop-hook",
        Severity::Info,
        workload.object(),
        message,
        Fix::yaml(words, patches::pre_stop(workload, container)),
    ))
}

fn slow_failover(footprint: &Footprint<'_>, index: &Index<'_>) -> Option<Finding> {
    let workload = footprint.app.workload;
    // The pods have the tolerations that admission added, which the template lacks.
    let longest =
        footprint.app.pods.iter().map(|pod| index.pod(*pod).unreachable_toleration_s().unwrap_or(u64::MAX)).max()?;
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
        (stays, Fix::yaml(words, patches::short_tolerations(workload)))
    };
    let is_outage = footprint.nodes.len() == 1;
    let severity = match (longest > DEFAULT_TOLERATION_S, is_outage) {
        (true, _) => Severity::Medium,
        (false, true) => Severity::Low,
        (false, false) => Severity::Info,
    };
    let meanwhile = if is_outage { " No other node has a ready replica meanwhile." } else { "" };
    let message = format!("A pod on a node that dies {stays}.{meanwhile}");
    Some(finding("slow-node-failover", severity, workload.object(), message, fix))
}
