//! How reports name times, faults and objectives.

use chrono::{DateTime, TimeDelta, Utc};

use crate::analysis::compare::{Figure, Measure, Reading};
use crate::analysis::result::{
    Convergence, DoubtDetail, EndpointsByNode, FaultResult, Gap, NotTested, ObjectiveResult, RunResult, Unconverged,
};
use crate::journal::requests::{Blindness, Class};
use crate::model::{Hop, Link, Mode, Objective, ProtocolKind, StepKind, status_name};
use crate::text::{clipped, seconds, some_of, thousands};

/// A name as part of a file's name.
pub fn slug(name: &str) -> String {
    let words: Vec<_> = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let slug: String = words.join("-").to_lowercase().chars().take(60).collect();
    if slug.is_empty() { "unnamed".into() } else { slug }
}

pub fn moment(result: &RunResult, at_s: f64) -> DateTime<Utc> {
    after(result.started_at, at_s)
}

fn after(start: DateTime<Utc>, at_s: f64) -> DateTime<Utc> {
    let offset = TimeDelta::microseconds((at_s * 1e6).round() as i64);
    start.checked_add_signed(offset).unwrap_or(start)
}

/// `09:00:10`, in UTC.
pub fn clock(result: &RunResult, at_s: f64) -> String {
    clock_after(result.started_at, at_s)
}

/// The same, for a run that began at `start`.
pub fn clock_after(start: DateTime<Utc>, at_s: f64) -> String {
    after(start, at_s).format("%H:%M:%S").to_string()
}

/// `09:00:10.052`, in UTC.
pub fn exact_clock(result: &RunResult, at_s: f64) -> String {
    moment(result, at_s).format("%H:%M:%S%.3f").to_string()
}

pub fn date(at: DateTime<Utc>) -> String {
    at.format("%Y-%m-%d %H:%M:%S UTC").to_string()
}

/// A latency, which is often well under a millisecond.
pub fn millis(ms: f64) -> String {
    if ms < 9.95 { format!("{ms:.1} ms") } else { seconds(ms / 1e3) }
}

/// The length of a longest gap, where zero means that there was none.
pub fn gap_or_none(gap_s: f64) -> String {
    if gap_s > 0.0 { span(gap_s) } else { "none".into() }
}

/// A length of time that is never rounded to nothing.
pub fn span(span_s: f64) -> String {
    if span_s > 0.0 && span_s < 0.001 { format!("{:.2} ms", span_s * 1e3) } else { seconds(span_s) }
}

pub fn gap_length(gap: &Gap) -> String {
    format!("{}{}", if gap.is_unfinished() { "at least " } else { "" }, span(gap.duration_s))
}

/// `1,275 of 1,283`.
pub fn share(part: u64, whole: u64) -> String {
    format!("{} of {}", thousands(part), thousands(whole))
}

pub fn nodes(names: &[String]) -> String {
    match names {
        [most @ .., last] if (1..=2).contains(&most.len()) => format!("{} and {last}", most.join(", ")),
        _ => some_of(names, 3),
    }
}

/// `shop/checkout`, for `Deployment shop/checkout`.
pub fn short_name(object: &str) -> &str {
    object.split_once(' ').map_or(object, |(_, name)| name)
}

/// `both replicas were on n1`.
pub fn replicas_on(taken: usize, ready: usize, hosts: &[String]) -> String {
    let replicas = match (taken, ready) {
        (0, _) => "none of its replicas was".to_owned(),
        (1, 1) => "its only replica was".to_owned(),
        (2, 2) => "both replicas were".to_owned(),
        (1, all) => format!("one of {} replicas was", number(all)),
        (some, all) if some >= all => format!("all {} replicas were", number(some)),
        (some, all) => format!("{} of {} replicas were", number(some), number(all)),
    };
    if hosts.is_empty() { format!("{replicas} chosen") } else { format!("{replicas} on {}", nodes(hosts)) }
}

fn number(number: usize) -> String {
    let words = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"];
    words.get(number).map_or_else(|| thousands(number as u64), |word| (*word).to_owned())
}

/// How a gap's requests failed, the commonest way first: `661 × status 502, 3 timeout`.
pub fn errors(gap: &Gap) -> String {
    let classes = gap.errors.iter().filter(|(class, _)| **class != Class::Status || gap.statuses.is_empty());
    let classes = classes.map(|(class, times)| (*times, class.name().to_owned()));
    let statuses = gap.statuses.iter().map(|(status, times)| (*times, format!("× status {}", status_name(*status))));
    let mut ways: Vec<_> = classes.chain(statuses).collect();
    ways.sort_by_key(|(times, _)| std::cmp::Reverse(*times));
    some_of(ways.iter().map(|(times, way)| format!("{} {way}", thousands(*times))), 8)
}

/// Why a workload with this Service is taken to be on a path.
pub fn link(link: &Link, service: &str) -> String {
    match link {
        Link::Entrance => format!("the URL is an address of its Service {service}"),
        Link::Ingress => "it is an ingress, and a route leads to the target".into(),
        Link::Own => "it is behind the target's Service".into(),
        Link::Routed => format!("a route sends the URL's host to its Service {service}"),
        Link::Named { by } => format!("the configuration of {by} names its Service {service}"),
        Link::Dns { by: Some(by) } => format!("it is the cluster's DNS, and {by} goes by names"),
        Link::Dns { by: None } => "it is the cluster's DNS, and the URL is a name".into(),
        Link::Unknown => "a later version found it to be".into(),
    }
}

/// The workloads on a path; `None` if only the target's own are known.
pub fn path(hops: &[Hop]) -> Option<String> {
    hops.iter().any(|hop| hop.link != Link::Own).then(|| some_of(hops.iter().map(|hop| &hop.workload), 8))
}

/// `n1: 2, n2: 1`, the fullest node first.
pub fn placement(placement: &EndpointsByNode) -> String {
    let mut hosts: Vec<_> = placement.iter().filter(|(_, pods)| **pods > 0).collect();
    hosts.sort_by_key(|(_, pods)| std::cmp::Reverse(**pods));
    if hosts.is_empty() {
        return "none".into();
    }
    some_of(hosts.iter().map(|(node, pods)| format!("{pods} on {node}")), 6)
}

/// `drain n1`, with its round if there are several. In a watch, where a node may go many times, with its time.
pub fn fault_name(result: &RunResult, fault: usize) -> String {
    let Some(fault) = result.faults.get(fault) else { return "unknown fault".into() };
    let name = format!("{} {}", fault.kind.name(), subject(result, fault));
    match result.setting.mode {
        Mode::Watch => format!("{name} at {}", clock(result, fault.start_s)),
        _ if result.rounds.len() > 1 => format!("{name} (round {})", fault.round),
        _ => name,
    }
}

/// `draining n1`.
pub fn action(result: &RunResult, fault: &FaultResult) -> String {
    format!("{} {}", verb(fault.kind), subject(result, fault))
}

/// What a step of this kind is doing, as it goes before its subject.
fn verb(kind: StepKind) -> &'static str {
    match kind {
        StepKind::Cordon => "cordoning",
        StepKind::Uncordon => "uncordoning",
        StepKind::Drain => "draining",
        StepKind::DeleteNode => "deleting node",
        StepKind::Kill => "killing",
        StepKind::Isolate => "isolating",
        StepKind::Preempt => "preempting",
        StepKind::Scale => "scaling",
        StepKind::Exec => "running",
        StepKind::Evict => "evicting",
        StepKind::Wait => "waiting for",
        StepKind::NodeLost => "the loss of",
        StepKind::NodeRemoved => "the removal of",
        StepKind::Rollout => "the rollout of",
        StepKind::Unknown => "disrupting",
    }
}

/// A fault's nodes, or else what its step says that it acts on.
fn subject(result: &RunResult, fault: &FaultResult) -> String {
    match result.steps.get(fault.step) {
        Some(step) if fault.nodes.is_empty() => clipped(&step.subject, 60),
        _ => nodes(&fault.nodes),
    }
}

/// A step with its nodes or else its subject: `drain n1, n2`.
pub fn step_name(kind: StepKind, nodes: &[String], subject: &str) -> String {
    format!("{} {}", kind.name(), if nodes.is_empty() { subject.to_owned() } else { some_of(nodes, 5) })
}

/// What makes a protocol's clients send a request again.
pub fn resend_cause(protocol: ProtocolKind) -> &'static str {
    if protocol.is_multiplexed() { "a GOAWAY or a refused stream" } else { "meeting an idle close" }
}

/// Why slots went unmeasured, as a clause.
pub fn blind_cause(cause: Blindness) -> &'static str {
    match cause {
        Blindness::Late => "this machine was late",
        Blindness::Ports => "this machine was out of source ports",
        Blindness::Descriptors => "this machine was out of descriptors or buffers",
        Blindness::Relay => "the API server did not relay the requests",
        Blindness::Control => "the control URL was down",
        Blindness::Unfinished => "the run ended before the answers were recorded",
        Blindness::WatchLost => "the watch on its endpoints was lost",
        Blindness::ProbeSilent => "a probe was silent",
        Blindness::ProbeDown => "a probe's node was down",
    }
}

/// The same of one probe's slots.
pub fn probe_blind_cause(cause: Blindness) -> &'static str {
    match cause {
        Blindness::Late => "the probe got too little CPU",
        Blindness::Ports => "the probe was out of source ports",
        Blindness::Descriptors => "the probe was out of descriptors or buffers",
        Blindness::ProbeSilent => "the probe was silent",
        Blindness::ProbeDown => "the node was down",
        Blindness::Relay | Blindness::Control | Blindness::Unfinished | Blindness::WatchLost => blind_cause(cause),
    }
}

pub fn objective_name(objective: Objective) -> &'static str {
    match objective {
        Objective::NoFailedRequest => "Failed requests",
        Objective::MaxGap => "Longest gap",
        Objective::MinAvailability => "Availability",
        Objective::MaxP99 => "p99 latency",
        Objective::EndpointsRestored | Objective::MaxConvergence => "Endpoint recovery",
        Objective::MaxDown => "Time down",
        Objective::MaxTimeToAlert => "Time to alert",
        Objective::Unknown => "An objective of a later version",
    }
}

/// `checkout, drain n1: Longest gap was 6.4 s (objective: at most 1 s)`.
pub fn objective_line(result: &RunResult, objective: &ObjectiveResult) -> String {
    let ObjectiveResult { target, observed, limit, .. } = objective;
    let fault = fault_name(result, objective.fault);
    format!("{target}, {fault}. {}: {observed} (objective: {limit})", objective_name(objective.objective))
}

/// What an assisted recovery waited for.
pub fn assistance(convergence: &Convergence) -> String {
    match &convergence.uncordoned {
        Some(node) => format!("only once someone else had uncordoned {node}"),
        None => "only once the fault was undone".into(),
    }
}

/// `step 2 (drain n3): it never ran`.
pub fn not_tested(untested: &NotTested) -> String {
    format!("{}: {}", untested.what, untested.why)
}

/// A doubt that the playbook accepts, with its id.
pub fn accepted(doubt: &DoubtDetail) -> String {
    format!("{} (`{}`)", doubt.message, doubt.id.name())
}

/// What stands in for a convergence time that there is none of.
pub fn unconverged(result: &RunResult, convergence: &Convergence) -> String {
    let waited = result.faults.get(convergence.fault).map(FaultResult::unaided_s);
    match (convergence.reason, waited) {
        (Some(Unconverged::NotAffected), _) => "not affected".into(),
        (Some(Unconverged::Never), Some(waited)) => format!("not within {}", span(waited)),
        (Some(Unconverged::Undone), _) => "not before the fault was undone".into(),
        (Some(Unconverged::Superseded), _) => "not before the next fault".into(),
        (Some(Unconverged::WatchLost), _) if result.setting.mode == Mode::Watch => "not seen".into(),
        (Some(Unconverged::WatchLost), _) if result.complete => "unknown: the watch was lost".into(),
        (Some(Unconverged::WatchLost), _) => "unknown: the record is incomplete".into(),
        _ => "not seen".into(),
    }
}

pub fn measure_name(measure: Measure) -> &'static str {
    match measure {
        Measure::Gap => "longest gap",
        Measure::Failed => "failed requests",
        Measure::Restored => "time to restore",
        Measure::P99 => "p99 latency",
    }
}

pub fn amount(measure: Measure, value: f64) -> String {
    match measure {
        Measure::Gap => gap_or_none(value),
        Measure::Failed => thousands(value as u64),
        Measure::Restored => span(value),
        Measure::P99 => millis(value),
    }
}

pub fn reading(measure: Measure, reading: Option<Reading>) -> String {
    match reading {
        None => "no figure".into(),
        Some(Reading { value, at_least: false }) => amount(measure, value),
        Some(Reading { value: 0.0, .. }) => "not seen".into(),
        Some(Reading { value, .. }) if measure == Measure::Restored => format!("not within {}", span(value)),
        Some(Reading { value, .. }) => format!("at least {}", amount(measure, value)),
    }
}

/// `the longest gap of checkout went from 6.4 s to none`, `its failed requests from 1,275 to 0`.
pub fn movements(figures: &[&Figure]) -> Vec<String> {
    let clause = |(index, figure): (usize, &&Figure)| {
        let [before, after] = [figure.before, figure.after].map(|each| reading(figure.measure, each));
        match measure_name(figure.measure) {
            name if index > 0 && figures[index - 1].target == figure.target => {
                format!("its {name} from {before} to {after}")
            }
            name => format!("the {name} of {} went from {before} to {after}", figure.target),
        }
    };
    figures.iter().enumerate().map(clause).collect()
}

pub fn capitalised(text: &str) -> String {
    let mut chars = text.chars();
    chars.next().map(|first| first.to_uppercase().chain(chars).collect()).unwrap_or_default()
}

/// Text that ends as a sentence does.
pub fn sentence(text: &str) -> String {
    let text = text.trim_end().trim_end_matches('.');
    format!("{text}{}", if text.ends_with(['…', '?', '!']) { "" } else { "." })
}
