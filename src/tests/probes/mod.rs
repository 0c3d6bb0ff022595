//! Drills whose requests come from a probe on each node.

mod failures;
mod objects;
mod places;
mod routing;

use super::harness::{Runner, World};
use crate::analysis::result::{ProbeResult, RunResult};

const KILL: &str = "steps: [kill: {nodes: [n1], command: [stop, n1], undo: [start, n1]}]";

/// As `World::start`, with 10 requests a second from each of three probes.
fn start(world: &World, changes: &str) -> Runner {
    let probes = if changes.contains("probes:") { "" } else { "probes: {}," };
    let targets = if changes.contains("targets:") { "" } else { "targets: [{service: checkout, rate: 30}]," };
    world.start(&format!("{probes} {targets} {changes}"))
}

fn probe<'a>(result: &'a RunResult, node: &str) -> &'a ProbeResult {
    result.targets[0].probes.iter().find(|probe| probe.node == node).unwrap()
}

/// The nodes from which any request failed.
fn hurt(result: &RunResult) -> Vec<&str> {
    result.targets[0].probes.iter().filter(|probe| probe.failed > 0).map(|probe| probe.node.as_str()).collect()
}

/// The objects of the findings about late routing.
fn named_late(result: &RunResult) -> Vec<&str> {
    result.findings.iter().filter(|it| it.rule == "late-routing").map(|it| it.object.as_str()).collect()
}
