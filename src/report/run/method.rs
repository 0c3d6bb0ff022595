//! How it was measured, and what state the cluster was left in.

use std::collections::BTreeSet;

use crate::analysis::evidence::{Bite, Reach};
use crate::analysis::result::{ChangeResult, RunResult, TargetResult};
use crate::journal::{NodeState, Route, SourcePorts};
use crate::model::Connections;
use crate::report::document::{Block, Table, Text, row};
use crate::report::words::{clock, date, fault_name, millis, path, span};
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
    rows.extend(setting.seed.map(|seed| row!["Random seed", seed.to_string()]));
    let mut of_targets = Vec::new();
    for target in &result.targets {
        let rows = if result.targets.len() > 1 { &mut of_targets } else { &mut rows };
        let of = |name: &str| if result.targets.len() > 1 { format!("{name}, {}", target.name) } else { name.into() };
        rows.extend(probe(target).map(|probe| row![of("Probe"), probe]));
        rows.extend(reach(target).map(|reach| row![of("Reach"), reach]));
        rows.extend(path(&target.hops).map(|path| row![of("Path"), path]));
        rows.push(row![of("Resolution"), resolution(target)]);
        rows.push(row![of("Unmeasured"), unmeasured(result, target)]);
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

fn probe(target: &TargetResult) -> Option<Text> {
    let probe = target.probe.as_ref()?;
    let route = match probe.route {
        Route::ClusterIp => "to the Service's ClusterIP",
        Route::Url => "to the playbook's URL",
        Route::ApiProxy => "through the API server's proxy, which bypasses kube-proxy",
    };
    let connections = match (probe.connections, probe.source_ports) {
        (Connections::Reused, _) if target.resent > 0 => &format!(
            "kept-alive connections, with {} sent again after meeting an idle close",
            count(target.resent as usize, "request")
        ),
        (Connections::Reused, _) => "kept-alive connections",
        (Connections::Fresh, SourcePorts::InTurn) => {
            "a new connection for each request, from source ports used in turn"
        }
        (Connections::Fresh, SourcePorts::Kernel) => "a new connection for each request, from ports the kernel chose",
    };
    let watched =
        target.service.as_ref().map_or("no endpoints".into(), |service| format!("the endpoints of {service}"));
    let how = format!(
        " {route}; {connections}; a success is {} within {}; {watched} were watched",
        probe.expect,
        span(probe.timeout_s)
    );
    Some(Text::code(format!("{} {}", probe.method, probe.url)).and(how))
}

/// Why its requests are taken to come to the pods that the faults took.
fn reach(target: &TargetResult) -> Option<String> {
    let words = target.windows.iter().filter_map(|window| window.reach).map(|reach| match reach {
        Reach::PodsAnswered => "the affected pods had been answering its requests",
        Reach::RoutedAfresh => "each request is routed afresh among all of the Service's endpoints",
        Reach::PoolCovers => "it has enough connections for some to lead to the affected pods",
        Reach::ThroughHop => "the affected pods are of another workload on its path",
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
        Bite::ReplicasSet => "the replicas changed",
    }
}

fn resolution(target: &TargetResult) -> String {
    let slot = span(1.0 / target.rate);
    let late = target.lateness_ms.map(|late| format!("; 99% were sent within {} of their time", millis(late.p99)));
    format!("{} requests a second, so a gap under {slot} can be missed{}", target.rate, late.unwrap_or_default())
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
