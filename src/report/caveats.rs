//! The sentence for each caveat of a comparison.

use crate::analysis::compare::{Caveat, ExposureFlaw, Hit, IncomparableValue, ProbeSetting, Side};
use crate::analysis::result::{FaultResult, RunResult};
use crate::journal::Route;
use crate::model::Connections;
use crate::text::{count, some_of};

/// The rule by which the analysis counts a difference, for readers.
pub const TOLERANCE: &str = "A difference counts if it exceeds 30% of the larger figure, and also 3 failed requests, \
    3 request intervals for a gap, 2 s for a recovery or 100 ms for latency. \
    An objective that was met and is now missed always counts, and so do failures in every one of 3 or more rounds \
    against none in as many.";

/// The same for a comparison, in which it may be that nothing was sent.
pub fn tolerance(runs: &[&RunResult]) -> &'static str {
    if runs.iter().any(|run| run.sends_requests()) {
        return TOLERANCE;
    }
    "A difference counts if it exceeds 30% of the larger figure, and also 0.5 s for a gap or 2 s for a recovery. \
    An objective that was met and is now missed always counts."
}

pub fn sentences(caveats: &[Caveat]) -> Vec<String> {
    caveats.iter().map(sentence).collect()
}

pub fn sentence(caveat: &Caveat) -> String {
    match caveat {
        Caveat::Incomplete(side) => format!("{} is incomplete: its journal has no end.", run(*side)),
        Caveat::Stopped { side, detail } => {
            format!("{} was stopped early: {}.", run(*side), detail.trim_end_matches('.'))
        }
        Caveat::InDoubt { side, doubt } => format!("{} is in doubt. {doubt}", run(*side)),
        Caveat::Unjudged { side, verdict } => format!("{} was {}.", run(*side), verdict.name()),
        Caveat::TargetsDiffer([old, new]) => {
            format!("The targets differ: {} before, {} after.", some_of(old, 8), some_of(new, 8))
        }
        Caveat::ProbingDiffers { target, settings } => {
            let [(what, old), (_, new)] = settings.each_ref().map(probe_setting);
            format!("The {what} of {target} differs: {old} before, {new} after.")
        }
        Caveat::FaultsDiffer([old, new]) => {
            format!("The faults differ: {} before; {} after.", faults(old), faults(new))
        }
        Caveat::RoundsDiffer(rounds) => {
            let [first, second] = rounds.map(|rounds| count(rounds, "round"));
            format!("The first run had {first} and the second {second}; the worst of fewer tends to look better.")
        }
        Caveat::UrlsNotComparable { target } => {
            format!("The URL of {target} came from a variable, and cannot be shown to be the same in both runs.")
        }
        Caveat::GapCutOff { target } => {
            format!("The longest gap of {target} was not measured to its end in both runs.")
        }
        Caveat::OtherServiceSpared { service, taken: [before, after] } => format!(
            "The exposure differs: the fault took {} of {service} before and {after} after, and any Service can lie \
             on the requests' way. `--changed` does not account for that; make it a target, or put its pods back.",
            count(*before, "ready pod")
        ),
        Caveat::ExtraPods { service, pods } => format!(
            "In the second run {service} had {} beyond its workloads' replicas, such as one started by hand, which may \
             have carried the traffic. Remove that, and drill again.",
            count(*pods, "ready pod")
        ),
        Caveat::OtherPodsDiffer([before, after]) => format!(
            "The exposure differs: besides the targets' own, the fault displaced {} before and {after} after. \
             `--changed` does not account for that; repeat both runs with the pods placed alike.",
            count(*before, "pod")
        ),
        Caveat::Interfered(which) => {
            format!(
                "{} had a gap that coincided with someone else's change, so it may not be the fault's.",
                run(*which)
            )
        }
        Caveat::ExposureDiffers { exposure, flaw } => {
            let (before, after) = (hit(&exposure.before), hit(&exposure.after));
            format!("The fault hit {before} of {} before and {after} after. {}.", exposure.target, exposure_flaw(*flaw))
        }
        Caveat::NoKnownCause => "Nothing that gameday records changed between the runs, so the better figures may be \
            chance. If you changed something else, such as the control plane's timers, name it with `--changed`."
            .into(),
        Caveat::ChangeCannotAccount { target, blamed } => {
            let cause = if blamed.is_empty() {
                String::new()
            } else {
                format!(", whose gaps came from {}", some_of(blamed, 3))
            };
            format!(
                "Nothing that changed can account for the better figures of {target}{cause}. If you changed something \
                 else, or know that this change does, say so with `--changed`."
            )
        }
        Caveat::ClustersDiffer => "The runs were on different clusters.".into(),
        Caveat::KubernetesDiffers([old, new]) => format!("Kubernetes went from {old} to {new}."),
        Caveat::ObjectivesDiffer => {
            "The objectives differ, so the two runs' own verdicts cannot be set against each other.".into()
        }
        Caveat::FailedBeforeFault { side, target } => {
            format!("{} saw {target} fail before any fault; such errors are not subtracted.", run(*side))
        }
        Caveat::ClientChanged { target } => format!(
            "The keepalive of {target} is that of gameday's own client. Users gain or lose by it only once their \
             clients have it too."
        ),
        Caveat::ValuesNotComparable(values) => not_comparable(values),
    }
}

/// What a fault took: `3 of 3 ready endpoints`.
pub fn hit(hit: &Hit) -> String {
    match hit.ready {
        Some(ready) => format!("{} of {}", hit.affected, count(ready, "ready endpoint")),
        None if hit.nodes.is_empty() => count(hit.affected, "pod"),
        None => format!("nodes with {}", count(hit.affected, "pod")),
    }
}

fn run(side: Side) -> &'static str {
    match side {
        Side::Before => "The first run",
        Side::After => "The second run",
    }
}

/// A setting's name and its value.
fn probe_setting(setting: &ProbeSetting) -> (&'static str, String) {
    match setting {
        ProbeSetting::Protocol(protocol) => ("protocol", protocol.name().into()),
        ProbeSetting::RoundRobin(is_on) => ("`balance`", if *is_on { "round_robin" } else { "pick_first" }.into()),
        ProbeSetting::Backoff(wait) => ("`backoff`", format!("{} s", wait.as_secs_f64())),
        ProbeSetting::Rate(rate) => ("rate", format!("{rate} requests a second")),
        ProbeSetting::Places(0) => ("probes", "none".into()),
        ProbeSetting::Places(places) => ("probes", places.to_string()),
        ProbeSetting::Service(service) => ("Service", service.clone().unwrap_or("none".into())),
        ProbeSetting::Request { method, address, digest: Some(digest), .. } => {
            ("path", format!("{method} {address} (digest {})", digest.value))
        }
        ProbeSetting::Request { method, route, address, digest: None } => match route {
            Route::ClusterIp => ("path", format!("{method} /{address} on the ClusterIP")),
            Route::ApiProxy => ("path", format!("{method} /{address} through the API server")),
            Route::Url => ("path", format!("{method} {address}")),
        },
        ProbeSetting::Connections(Connections::Fresh) => ("connection mode", "fresh".into()),
        ProbeSetting::Connections(Connections::Reused) => ("connection mode", "reused".into()),
        ProbeSetting::Timeout { seconds } => ("timeout", format!("{seconds} s")),
        ProbeSetting::Success { words, .. } => ("test of success", words.clone()),
        ProbeSetting::GapMerge { seconds } => ("`gap_merge`", format!("{seconds} s")),
    }
}

/// `drain of 1 node (grace_period 5 s), exec (true)`.
fn faults(faults: &[FaultResult]) -> String {
    let describe = |fault: &FaultResult| {
        let mut words = fault.kind.name().to_owned();
        if !fault.nodes.is_empty() {
            words += &format!(" of {}", count(fault.nodes.len(), "node"));
        }
        if !fault.options.is_empty() {
            words += &format!(" ({})", fault.options);
        }
        words
    };
    if faults.is_empty() { "none".into() } else { some_of(faults.iter().map(describe), 4) }
}

fn exposure_flaw(flaw: ExposureFlaw) -> &'static str {
    match flaw {
        ExposureFlaw::Unwatched => "Give the target a `service`, so that its placement and configuration are recorded",
        ExposureFlaw::NamedPods => {
            "It names its pods wherever they run, so only more replicas make them a smaller share"
        }
        ExposureFlaw::SameConfiguration => {
            "Its configuration is the same, so the difference lies in where its pods happened to be. \
             Any drain scatters pods, and nothing keeps them apart"
        }
        ExposureFlaw::UnrelatedChange => {
            "Its configuration changed, but in no way that accounts for this: any rollout can scatter pods, \
             and only a spread rule keeps them apart"
        }
        ExposureFlaw::IdleRule => {
            "Its new spread rule keeps nothing apart, so the rollout scattered its pods by chance. Check that the rule \
             selects its own pods, that nodes differ in its `topologyKey`, and that `maxSkew` is below the replicas"
        }
        ExposureFlaw::SparedFullestNode => {
            "One run spared the node with most of its endpoints; choose nodes with `hosting` to hit that one"
        }
    }
}

fn not_comparable(values: &[IncomparableValue]) -> String {
    let mut settings: Vec<_> = values.iter().map(|value| format!("{} of {}", value.setting, value.object)).collect();
    settings.sort();
    settings.dedup();
    format!(
        "Not comparable values, which count as neither changed nor unchanged, since the runs did not hide them with \
         the same key: {}. If you changed one, name it with `--changed`.",
        some_of(settings, 4)
    )
}
