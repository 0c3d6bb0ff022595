//! The text of the playbooks that `rehearse` and `watch` write for the Services that they find.

use std::time::Duration;

use super::starter::quoted;
use crate::model::LeftOut;

/// Requests a second for one target from one place, and for all. Below one a second a clean run would prove nothing.
const RATE: usize = 10;
const TOTAL_RATE: usize = 500;
const MOST_PROBES: usize = 20;

/// One Service, and how it is measured.
#[derive(Debug, Clone)]
pub struct SurveyedTarget {
    /// `namespace/name`.
    pub name: String,
    pub approach: Approach,
}

/// How a Service is measured.
#[derive(Debug, Clone)]
pub enum Approach {
    /// `way` is in words, and `keys` are the lines of YAML that choose it.
    Probed {
        port: u16,
        way: String,
        keys: Vec<String>,
    },
    Watched {
        why: String,
    },
}

/// What a rehearsal's flags ask for.
pub struct Rehearsal<'a> {
    /// `None` is the whole cluster.
    pub namespace: Option<&'a str>,
    pub nodes: Option<&'a str>,
    pub delete_emptydir_data: bool,
    /// How long each node is isolated; `None` if it is drained.
    pub hold: Option<Duration>,
    pub max_nodes: u32,
    pub abort_gap: Duration,
    /// The key under `safety` that ties it to one cluster, and its value.
    pub guard: Option<(&'a str, String)>,
}

/// Leaves the targets that the total rate has no room for to be watched.
pub fn bound_rates(targets: &mut [SurveyedTarget]) {
    for target in targets.iter_mut().filter(|target| target.is_probed()).skip(TOTAL_RATE) {
        target.approach = Approach::Watched { why: format!("{TOTAL_RATE} other Services are sent requests already") };
    }
}

/// `nodes` is how many could have a probe; `None` if this machine is to send the requests.
pub fn rehearsal(
    targets: &[SurveyedTarget],
    left_out: &[LeftOut],
    nodes: Option<usize>,
    asked: &Rehearsal<'_>,
) -> String {
    let name = quoted(&asked.namespace.map_or("rehearsal".into(), |namespace| format!("rehearsal-{namespace}")));
    let left_out =
        left_out.iter().map(|it| format!("  # {}\n", one_line(&format!("Not {}: {}", it.service, it.why.describe()))));
    let probes = probes(targets, nodes);
    let (targets, left_out): (_, String) = (target_list(targets, nodes), left_out.collect());
    let (step, lost) = (step(asked), if asked.hold.is_some() { "cut off" } else { "drained" });
    let consent = if asked.hold.is_some() { "  allow_isolate: true\n" } else { "" };
    let guard =
        asked.guard.as_ref().map(|(key, value)| format!("  {key}: {} # refused on any other cluster\n", quoted(value)));
    let (guard, max_nodes, gap) =
        (guard.unwrap_or_default(), asked.max_nodes, humantime::format_duration(asked.abort_gap));
    format!(
        "\
# Written by `gameday rehearse --print`. The nodes are chosen afresh in each run; the targets are those found then.
version: 1
name: {name}
hypothesis: No service is harmed when the nodes are {lost} one at a time.
targets:
{targets}{left_out}{probes}baseline: 10s
steps:
{step}recovery: {{settle: 5s, timeout: 5m}}
abort:
  gap: {gap} # stop, and hand the node back at once
safety:
{guard}{consent}  max_nodes: {max_nodes} # counting any that are already down or cordoned
"
    )
}

fn step(asked: &Rehearsal<'_>) -> String {
    let labels =
        asked.nodes.map(|selector| format!(", labels: {}", serde_json::Value::from(selector))).unwrap_or_default();
    let nodes = format!("nodes: {{covering: true{labels}}} # as few as test every target at its worst");
    let (kind, mut keys) = match asked.hold {
        Some(hold) => ("isolate", vec![nodes, format!("hold: {} # needs --image", humantime::format_duration(hold))]),
        None => {
            let blocked = "blocked_timeout: 30s # once only pods are left that a budget will never let go";
            ("drain", vec![nodes, "on_trouble: continue".into(), "timeout: 5m".into(), blocked.into()])
        }
    };
    keys.extend(asked.delete_emptydir_data.then(|| "delete_emptydir_data: true # LOSES that data".into()));
    format!("  - {kind}:\n      {}\n", keys.join("\n      "))
}

/// `nodes` is as for a rehearsal, and `notify` is a webhook's URL.
pub fn watch(targets: &[SurveyedTarget], nodes: Option<usize>, notify: Option<&str>) -> String {
    let notify = notify.map(|url| format!("notify:\n  url: {}\n", quoted(url))).unwrap_or_default();
    let (probes, targets) = (probes(targets, nodes), target_list(targets, nodes));
    format!("version: 1\nname: watch\ntargets:\n{targets}{probes}recovery: {{settle: 5s}}\n{notify}")
}

fn rate(targets: &[SurveyedTarget], nodes: Option<usize>) -> usize {
    let most = RATE * nodes.unwrap_or(1).clamp(1, MOST_PROBES);
    (TOTAL_RATE / targets.iter().filter(|target| target.is_probed()).count().max(1)).clamp(1, most)
}

/// The `probes` key, with no more of them than can each send a request a second.
fn probes(targets: &[SurveyedTarget], nodes: Option<usize>) -> String {
    let most = rate(targets, nodes).min(MOST_PROBES);
    nodes.map(|_| format!("probes: {{from: nodes, max: {most}}} # needs --image\n")).unwrap_or_default()
}

fn target_list(targets: &[SurveyedTarget], nodes: Option<usize>) -> String {
    let rate = rate(targets, nodes);
    let mut lines = Vec::new();
    for SurveyedTarget { name, approach } in targets {
        lines.push(format!("  - name: {}", quoted(name)));
        let keys = match approach {
            Approach::Probed { port, keys, .. } => {
                let service = format!("service: {}", quoted(&format!("{name}:{port}")));
                [&[service], keys.as_slice(), &[format!("rate: {rate}"), "timeout: 2s".into()]].concat()
            }
            Approach::Watched { why } => {
                vec![format!("service: {}", quoted(name)), format!("protocol: none # {}", one_line(why))]
            }
        };
        lines.extend(keys.iter().map(|key| format!("    {key}")));
    }
    lines.join("\n") + "\n"
}

/// Text as it can stand in a comment.
fn one_line(text: &str) -> String {
    text.replace(|c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}'), " ")
}

impl SurveyedTarget {
    pub fn is_probed(&self) -> bool {
        matches!(self.approach, Approach::Probed { .. })
    }
}
