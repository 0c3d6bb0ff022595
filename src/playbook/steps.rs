//! Checks steps: their nodes and their commands.

use std::collections::HashSet;
use std::time::Duration;

use super::Either;
use super::check::span_or;
use super::checked::Target;
use super::error::{PlaybookError, Under, forbid, suggestion};
use super::step_types::*;
use super::{pods, written};
use crate::k8s::objects::{Requirement, Selector};
use crate::k8s::sim::eviction::DrainOptions;
use crate::model::Recovery;

const PLACEHOLDERS: [&str; 5] = ["node", "zone", "provider_id", "instance", "internal_ip"];
const DEFAULT_TIMEOUT_S: u64 = 300;
/// It shows a node's detection, and ends before any cloud repairs the node.
const DEFAULT_HOLD_S: u64 = 120;
/// It outlasts the default toleration, and ends before Cluster Autoscaler removes an unready node.
const LONGEST_HOLD: Duration = Duration::from_mins(15);
/// What GKE gives ordinary pods on a spot node.
const DEFAULT_GRACE_S: u64 = 15;

pub fn step(written: written::Step, targets: &[Target], recovery: &Recovery) -> Result<Step, PlaybookError> {
    use written::Step as Written;
    let select = |nodes| {
        let selection = selection(nodes, targets).under("nodes")?;
        forbid(selection.covering().is_some(), "covering", "applies only to a `drain` or an `isolate`")
            .under("nodes")?;
        Ok::<_, PlaybookError>(selection)
    };
    Ok(match written {
        Written::Cordon { nodes } => Step::Cordon(Cordon { nodes: select(nodes).under("cordon")? }),
        Written::Uncordon { nodes } => {
            Step::Uncordon(Uncordon { nodes: nodes.map(select).transpose().under("uncordon")? })
        }
        Written::Drain {
            nodes,
            parallel,
            timeout,
            force,
            delete_emptydir_data,
            grace_period,
            pod_selector,
            on_trouble,
            blocked_timeout,
        } => {
            let pod_selector = pod_selector.map(selector).transpose().under("pod_selector").under("drain")?;
            let empty = pod_selector.as_ref().is_some_and(Selector::is_empty);
            forbid(empty, "pod_selector", "is empty; remove it to evict every pod").under("drain")?;
            let grace_period = grace_period.map(|span| span.0);
            let timeout = span_or(timeout, DEFAULT_TIMEOUT_S);
            Step::Drain(Drain {
                nodes: may_cover(nodes, parallel, targets).under("drain")?,
                parallel,
                timeout,
                blocked_timeout: blocked_timeout.map(|span| span.0),
                continues: on_trouble == Some(written::OnTrouble::Continue),
                options: DrainOptions {
                    force,
                    delete_emptydir_data,
                    grace_period,
                    pod_selector,
                    timeout: Some(timeout),
                    is_reclaim: false,
                },
            })
        }
        Written::Evict { pods, timeout, force, delete_emptydir_data, grace_period } => Step::Evict(Evict {
            target: hosted(&pods.of.0, targets).under("of").under("pods").under("evict")?,
            count: pods.count.map_or(Some(1), |count| count.0),
            timeout: span_or(timeout.clone(), DEFAULT_TIMEOUT_S),
            options: DrainOptions {
                force,
                delete_emptydir_data,
                grace_period: grace_period.map(|span| span.0),
                pod_selector: None,
                timeout: Some(span_or(timeout, DEFAULT_TIMEOUT_S)),
                is_reclaim: false,
            },
        }),
        Written::DeleteNode { nodes, parallel } => {
            Step::DeleteNode(DeleteNode { nodes: select(nodes).under("delete_node")?, parallel })
        }
        Written::Kill { nodes, command, undo, timeout, ready_timeout, hold, parallel } => Step::Kill(Kill {
            nodes: select(nodes).under("kill")?,
            parallel,
            command: node_command(command).under("command").under("kill")?,
            undo: node_command(undo).under("undo").under("kill")?,
            timeout: span_or(timeout, DEFAULT_TIMEOUT_S),
            ready_timeout: span_or(ready_timeout, DEFAULT_TIMEOUT_S),
            hold: hold.map(|span| span.0),
        }),
        Written::Isolate { nodes, hold, namespace, ready_timeout, parallel, force, delete_emptydir_data } => {
            Step::Isolate(Isolate {
                options: DrainOptions { force, delete_emptydir_data, ..DrainOptions::default() },
                nodes: may_cover(nodes, parallel, targets).under("isolate")?,
                parallel,
                hold: checked_hold(span_or(hold, DEFAULT_HOLD_S))
                    .map_err(PlaybookError::new)
                    .under("hold")
                    .under("isolate")?,
                namespace: pods::namespace(namespace).under("isolate")?,
                ready_timeout: span_or(ready_timeout, DEFAULT_TIMEOUT_S),
            })
        }
        Written::Preempt { nodes, grace, parallel, timeout, force, delete_emptydir_data } => {
            let grace = span_or(grace, DEFAULT_GRACE_S);
            let timeout = span_or(timeout, grace.as_secs() + DEFAULT_TIMEOUT_S);
            Step::Preempt(Preempt {
                nodes: select(nodes).under("preempt")?,
                parallel,
                timeout,
                options: DrainOptions {
                    force,
                    delete_emptydir_data,
                    grace_period: Some(grace),
                    pod_selector: None,
                    timeout: Some(timeout),
                    is_reclaim: true,
                },
            })
        }
        Written::Scale { workload, replicas, allow_hpa } => {
            Step::Scale(Scale { workload: workload.0, replicas: replicas.0 as u32, allow_hpa })
        }
        Written::Exec { command, undo, timeout } => Step::Exec(Exec {
            command: plain_command(command).under("command").under("exec")?,
            undo: undo.map(plain_command).transpose().under("undo").under("exec")?,
            timeout: span_or(timeout, DEFAULT_TIMEOUT_S),
        }),
        Written::Wait(Either::Short(span)) => Step::Wait(Wait::For(span.0)),
        Written::Wait(Either::Keyed(written::WaitUntil { until: written::Until::Recovered, timeout })) => {
            Step::Wait(Wait::UntilRecovered { timeout: timeout.map_or(recovery.timeout, |span| span.0) })
        }
    })
}

/// Refuses a hold that is longer than an isolation may be.
pub fn checked_hold(hold: Duration) -> Result<Duration, &'static str> {
    (hold <= LONGEST_HOLD).then_some(hold).ok_or("is at most 15m; for a longer loss, use `kill`")
}

/// The nodes of a step that can choose them itself.
fn may_cover(written: written::Nodes, parallel: bool, targets: &[Target]) -> Result<Selection, PlaybookError> {
    let nodes = selection(written, targets).under("nodes")?;
    let is_at_once = parallel && nodes.covering().is_some();
    forbid(is_at_once, "parallel", "cannot stand beside `covering`, which takes one node at a time")?;
    Ok(nodes)
}

fn selection(written: written::Nodes, targets: &[Target]) -> Result<Selection, PlaybookError> {
    let names: Vec<_> = match written {
        Either::Keyed(written) => return criteria(written, targets).map(Selection::Matching),
        Either::Short(names) => names.into_vec().into_iter().map(|name| name.0).collect(),
    };
    let mut seen = HashSet::new();
    match names.iter().position(|name| !seen.insert(name)) {
        Some(index) => Err(PlaybookError::new(format!("`{}` is listed twice", names[index])).under(index)),
        None if names.is_empty() => {
            Err(PlaybookError::new("is empty; name a node, or select by `labels`, `zone` or `hosting`"))
        }
        None => Ok(Selection::Named(names)),
    }
}

fn criteria(written: written::Criteria, targets: &[Target]) -> Result<Criteria, PlaybookError> {
    forbid(written.seed.is_some() && !written.random, "seed", "applies only with `random: true`")?;
    let has_own_choice = written.hosting.is_some() || written.count.is_some() || written.random;
    let message = "chooses the nodes itself; remove `hosting`, `count` and `random`";
    forbid(written.covering && has_own_choice, "covering", message)?;
    let has_service = targets.iter().any(|target| target.service.is_some());
    forbid(written.covering && !has_service, "covering", "needs a target with a `service`, to find its pods by")?;
    let count = written.count.map_or((!written.covering).then_some(1), |count| count.0);
    let labels = written.labels.map(selector).transpose().under("labels")?;
    // Saying nothing at all is an empty selector too; asking for a few random nodes is not.
    let deliberate =
        written.covering || written.zone.is_some() || written.hosting.is_some() || (written.random && count.is_some());
    Ok(Criteria {
        labels: labels.or((!deliberate).then(Selector::default)),
        zone: written.zone.map(|zone| zone.0),
        hosting: written.hosting.map(|name| hosted(&name.0, targets)).transpose().under("hosting")?,
        count,
        random: written.random,
        seed: written.seed.map(|seed| seed.0),
        covering: written.covering,
    })
}

fn hosted(name: &str, targets: &[Target]) -> Result<usize, PlaybookError> {
    let names: Vec<_> = targets.iter().map(|target| target.name.as_str()).collect();
    match names.iter().position(|known| *known == name) {
        Some(index) if targets[index].service.is_some() => Ok(index),
        Some(_) => Err(PlaybookError::new(format!("the target `{name}` needs a `service`, to find its pods by"))),
        None => Err(PlaybookError::new(format!("no target is named `{name}`; {}", suggestion(name, &names)))),
    }
}

fn selector(written: written::Labels) -> Result<Selector, PlaybookError> {
    let plain = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
    match written {
        Either::Short(selector) => selector.parse().map_err(PlaybookError::new),
        Either::Keyed(labels) => {
            for (key, value) in &labels {
                forbid(key.is_empty() || !plain(key) || !plain(value), key, "expected a label, as `key: value`")?;
            }
            Ok(Selector(labels.iter().map(|(key, value)| Requirement::equals(key, value)).collect()))
        }
    }
}

fn node_command(command: Vec<String>) -> Result<Vec<String>, PlaybookError> {
    checked_command(command, |name| {
        let known = PLACEHOLDERS.contains(&name);
        (!known).then(|| format!("unknown placeholder `{{{name}}}`; {}", suggestion(name, &PLACEHOLDERS)))
    })
}

pub fn plain_command(command: Vec<String>) -> Result<Vec<String>, PlaybookError> {
    checked_command(command, |name| {
        PLACEHOLDERS.contains(&name).then(|| format!("`{{{name}}}` is filled in only in a `kill` step"))
    })
}

fn checked_command(command: Vec<String>, objection: fn(&str) -> Option<String>) -> Result<Vec<String>, PlaybookError> {
    if command.first().is_none_or(|program| program.trim().is_empty()) {
        return Err(PlaybookError::new("is empty; expected a program and its arguments"));
    }
    if matches!(&command[..], [only] if only.split('/').next().is_some_and(|start| start.contains(' '))) {
        return Err(PlaybookError::new(
            "there is no shell; give each argument its own item, as in [kubectl, get, nodes]",
        ));
    }
    for (index, argument) in command.iter().enumerate() {
        if let Some(message) = placeholders(argument).find_map(objection) {
            return Err(PlaybookError::new(message).under(index));
        }
    }
    Ok(command)
}

/// The words in braces. A shell's `${x}`, a template's `{{x}}` and JSON are left alone.
fn placeholders(argument: &str) -> impl Iterator<Item = &str> {
    argument.match_indices('{').filter_map(|(start, _)| {
        let (name, _) = argument[start + 1..].split_once(|c: char| !c.is_ascii_alphabetic() && c != '_' && c != '-')?;
        let closed = argument[start + 1 + name.len()..].starts_with('}');
        (closed && !name.is_empty() && !argument[..start].ends_with(['$', '{', '%'])).then_some(name)
    })
}
