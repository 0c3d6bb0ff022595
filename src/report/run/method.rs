//! How it was measured, and what state the cluster was left in.

use crate::analysis::result::{ChangeResult, RunResult, TargetResult};
use crate::journal::{NodeState, Route, SourcePorts};
use crate::model::Connections;
use crate::report::document::{Block, Table, Text, row};
use crate::report::words::{clock, date, millis, span};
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
    for target in &result.targets {
        let of = |name: &str| if result.targets.len() > 1 { format!("{name}, {}", target.name) } else { name.into() };
        rows.extend(probe(target).map(|probe| row![of("Probe"), probe]));
        rows.push(row![of("Resolution"), resolution(target)]);
        rows.push(row![of("Unmeasured"), unmeasured(result, target)]);
    }
    let changes = some_of(result.changes.iter().map(change), MOST_NAMED);
    rows.push(row!["Changes", if changes.is_empty() { "none" } else { &changes }]);
    if !result.nodes.is_empty() {
        rows.push(row!["Nodes at the end", some_of(result.nodes.iter().map(node), MOST_NAMED)]);
    }
    let mut blocks =
        vec![Block::Section("How it was measured".into()), Block::Table(Table::new(&["What", "How"], rows))];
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
