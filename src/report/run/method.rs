//! How it was measured, and what state the cluster was left in.

use std::collections::BTreeSet;

use crate::analysis::evidence::{Bite, Reach};
use crate::analysis::result::{ChangeResult, RunResult, TargetResult};
use crate::journal::{NodeState, ProbeSettings, Route, SourcePorts};
use crate::model::{Channel, Connections, ProtocolKind, Sampling};
use crate::report::document::{Block, Table, Text, row};
use crate::report::words::{clock, date, fault_name, millis, path, resend_cause, span};
use crate::text::{count, some_of};

const MOST_NAMED: usize = 20;

pub fn section(result: &RunResult) -> Vec<Block> {
    let setting = &result.setting;
    let place = if setting.in_cluster { "from a pod in the cluster" } else { "from outside the cluster" };
    let context = if setting.context.is_empty() { String::new() } else { format!("{}, at ", setting.context) };
    let mut rows = vec![
        row![
            "Run",
            Text::code(&setting.run).and(format!(
                ", started {} by {}, {place}",
                date(result.started_at),
                setting.operator
            ))
        ],
        row![
            "Cluster",
            Text::from(context).and(Text::code(&setting.server)).and(", UID ").and(Text::code(&setting.cluster_uid))
        ],
        row!["Versions", format!("Kubernetes {}, gameday {}", setting.kubernetes, setting.gameday)],
    ];
    rows.extend(probes(result).map(|probes| row!["Probes", probes]));
    rows.extend(setting.seed.map(|seed| row!["Random seed", seed.to_string()]));
    let mut of_targets = Vec::new();
    for target in &result.targets {
        let rows = if result.targets.len() > 1 { &mut of_targets } else { &mut rows };
        let of = |name: &str| if result.targets.len() > 1 { format!("{name}, {}", target.name) } else { name.into() };
        rows.extend(probe(target).map(|probe| row![of("Probe"), probe]));
        rows.extend(reach(target).map(|reach| row![of("Reach"), reach]));
        rows.extend(path(&target.hops).map(|path| row![of("Path"), path]));
        if target.sends_requests() {
            rows.push(row![of("Resolution"), resolution(target)]);
            rows.push(row![of("Unmeasured"), unmeasured(result, target)]);
        }
    }
    let bites = result
        .faults
        .iter()
        .enumerate()
        .filter_map(|(index, fault)| Some(format!("{}: {}", fault_name(result, index), bite(fault.bite?))));
    rows.extend(
        Some(some_of(bites, MOST_NAMED)).filter(|bites| !bites.is_empty()).map(|bites| row!["Effect seen", bites]),
    );
    let changes = some_of(result.changes.iter().map(change), MOST_NAMED);
    rows.push(row!["Changes", if changes.is_empty() { "none" } else { &changes }]);
    if !result.nodes.is_empty() {
        rows.push(row!["Nodes at the end", some_of(result.nodes.iter().map(node), MOST_NAMED)]);
    }
    let mut blocks =
        vec![Block::Section("How it was measured".into()), Block::Table(Table::new(&["What", "How"], rows))];
    if !of_targets.is_empty() {
        blocks.push(Block::Folded("Each target".into(), vec![Block::Table(Table::new(&["What", "How"], of_targets))]));
    }
    if !setting.command.is_empty() {
        blocks.extend([Block::Paragraph("To repeat it:".into()), Block::Code("sh", setting.command.clone())]);
    }
    blocks
}

fn probes(result: &RunResult) -> Option<String> {
    let probes = &result.targets.iter().find(|target| !target.probes.is_empty())?.probes;
    let error = probes.iter().map(|probe| probe.clock_error_ms).fold(0.0, f64::max);
    Some(format!(
        "pods on {} sent each target's requests in turn, with times within {} of the run's clock; any other node's \
         routing was not measured",
        some_of(probes.iter().map(|probe| &probe.node), MOST_NAMED),
        millis(error),
    ))
}

fn probe(target: &TargetResult) -> Option<Text> {
    let probe = target.probe.as_ref()?;
    let route = match probe.route {
        Route::ClusterIp if probe.is_headless => "to the headless Service's name",
        Route::ClusterIp => "to the Service's ClusterIP",
        Route::Url => "to the playbook's URL",
        Route::ApiProxy => "through the API server's proxy, which bypasses kube-proxy",
    };
    let connections = connections(target, probe);
    let watched =
        target.service.as_ref().map_or("no endpoints".into(), |service| format!("the endpoints of {service}"));
    if !probe.sends_requests() {
        return Some(format!("nothing was sent; {watched} were watched").into());
    }
    let how = format!(
        " {route}; {connections}; a success is {} within {}; {watched} were watched",
        probe.expect,
        span(probe.timeout_s)
    );
    Some(Text::code(format!("{} {}", probe.method, probe.url)).and(how))
}

fn connections(target: &TargetResult, probe: &ProbeSettings) -> String {
    let unit = if probe.protocol == ProtocolKind::Dns { "socket" } else { "connection" };
    let over = if probe.protocol == ProtocolKind::Http2 { "HTTP/2 over " } else { "" };
    let mut words = match (probe.connections, probe.source_ports, probe.channel) {
        (Connections::Fresh, SourcePorts::InTurn, _) => {
            format!("{over}a new {unit} for each request, from source ports used in turn")
        }
        (Connections::Fresh, SourcePorts::Kernel, _) => {
            format!("a new {unit} for each request, from ports the kernel chose")
        }
        (Connections::Reused, _, Some(channel)) => format!("{over}{}", clients(probe, channel)),
        (Connections::Reused, _, None) if probe.protocol == ProtocolKind::Dns => "fixed sockets".into(),
        (Connections::Reused, _, None) => "kept-alive connections".into(),
    };
    if target.resent > 0 {
        words += &format!(
            ", with {} sent again after {}",
            count(target.resent as usize, "request"),
            resend_cause(probe.protocol)
        );
    }
    words
}

/// `16 clients with one connection apiece, and no keepalive`.
fn clients(probe: &ProbeSettings, channel: Channel) -> String {
    let clients = match probe.sampling {
        Some(Sampling::Connections(clients)) => count(clients, "client"),
        Some(Sampling::EachRequest) | None => "clients".into(),
    };
    let kept = if channel.round_robin { "a connection to every address" } else { "one connection" };
    let keepalive = channel.keepalive.map_or("no keepalive".into(), |it| {
        format!("keepalive after {} with a timeout of {}", span(it.time.as_secs_f64()), span(it.timeout.as_secs_f64()))
    });
    let mut words = format!("{clients} with {kept} apiece, and {keepalive}");
    if !channel.backoff.is_zero() {
        let first = span(channel.backoff.as_secs_f64());
        words += &format!("; after a failed connect they back off, from {first} up, so a gap can outlast its cause");
    }
    words
}

/// Why its requests are taken to come to the pods that the faults took.
fn reach(target: &TargetResult) -> Option<String> {
    let words = target.windows.iter().filter_map(|window| window.reach).map(|reach| match reach {
        Reach::PodsAnswered => "the affected pods had been answering its requests",
        Reach::RoutedAfresh => "each request is routed afresh among all of the Service's endpoints",
        Reach::PoolCovers => "it has enough connections for some to lead to the affected pods",
        Reach::ThroughHop => "the affected pods are of another workload on its path",
        Reach::RoundRobin => "each client has a connection to every pod",
        Reach::Endpoints => "the affected pods' own endpoints were watched",
        Reach::Declared => "that its URL leads to the affected pods is the playbook's word, and was not checked",
    });
    let words: BTreeSet<_> = words.collect();
    (!words.is_empty()).then(|| Vec::from_iter(words).join("; "))
}

fn bite(bite: Bite) -> &'static str {
    match bite {
        Bite::PodsLeft => "pods left",
        Bite::NothingToTake => "it had no pod to take",
        Bite::NodesDown => "a node went down",
        Bite::HeartbeatsStopped => "heartbeats stopped",
        Bite::RequestsFailed => "requests failed",
        Bite::PacketsDropped => "the node dropped packets for its pods",
        Bite::ReplicasSet => "the replicas changed",
    }
}

fn resolution(target: &TargetResult) -> String {
    let slot = span(1.0 / target.rate);
    let late = target.lateness_ms.map(|late| format!("; 99% were sent within {} of their time", millis(late.p99)));
    let at_one = target.slot_at_a_place_s().map(|slot_s| format!(", or one under {} at a single node", span(slot_s)));
    let (at_one, late) = (at_one.unwrap_or_default(), late.unwrap_or_default());
    format!("{} requests a second, so a gap under {slot} can be missed{at_one}{late}", target.rate)
}

fn unmeasured(result: &RunResult, target: &TargetResult) -> String {
    if target.unmeasured == 0 {
        return "none".into();
    }
    let longest = target.blind.iter().max_by(|a, b| a.duration_s.total_cmp(&b.duration_s));
    let longest = longest.map(|blind| {
        let (length, time) = (span(blind.duration_s), clock(result, blind.start_s));
        format!("; the longest stretch was {length} at {time}, when {}", blind.cause)
    });
    let (length, requests) =
        (span(target.unmeasured as f64 / target.rate), count(target.unmeasured as usize, "request"));
    format!("{length} ({requests}), counted as neither up nor down{}", longest.unwrap_or_default())
}

fn change(change: &ChangeResult) -> String {
    let detail = change.detail.as_ref().map(|detail| format!(": {detail}")).unwrap_or_default();
    format!("{} ({}{detail})", change.change, if change.undone { "undone" } else { "NOT undone" })
}

fn node(node: &NodeState) -> String {
    let ready = if node.ready { "Ready" } else { "NOT Ready" };
    format!("{} is {ready} and {}", node.name, if node.cordoned { "CORDONED" } else { "schedulable" })
}
