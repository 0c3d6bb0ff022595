//! The findings that a drill's own figures give, merged with those of the audit.

use std::cmp::Reverse;

use super::causes;
use super::fixes::{NODE_LOCAL, PRIORITY, SHUTDOWN, SLOWER, UNREADY, beyond_pre_stop};
use super::{connections, probes};
use crate::analysis::causes::{Failure, Suspect, are_rivals};
use crate::analysis::conclusion::{Conclusion, TargetConclusion};
use crate::analysis::refuted::Refuted;
use crate::analysis::result::{Backends, Fix};
use crate::journal::TargetInfo;
use crate::model::{Finding, NO_GRACEFUL_SHUTDOWN, NO_PRESTOP_HOOK, Severity, Time};
use crate::report::words::sentence;
use crate::text::{self, thousands};

/// The rules about a workload that its one fix answers.
const ANSWERED_BY_FIX: [&str; 11] = [
    "single-replica",
    "replicas-on-one-node",
    "replicas-concentrated",
    "no-spread-rule",
    "spread-blocks-drain",
    "no-pdb",
    "pdb-blocks-drain",
    "pdb-allows-outage",
    "no-readiness-probe",
    NO_PRESTOP_HOOK,
    NO_GRACEFUL_SHUTDOWN,
];

/// All of a run's findings, with each rule once for each object. They are ordered by the harm that their object did or
/// suffered, and then by severity.
pub fn of(conclusion: &Conclusion, fixes: &[Fix]) -> Vec<Finding> {
    let mut findings = conclusion.audit_findings.clone();
    findings.retain(|finding| !is_refuted(finding, &conclusion.refuted));
    for (info, target) in conclusion.header.targets.iter().zip(&conclusion.targets) {
        for finding in of_target(conclusion, info, target) {
            add(&mut findings, finding);
        }
    }
    for finding in findings.iter_mut().filter(|finding| ANSWERED_BY_FIX.contains(&finding.rule.as_str())) {
        if let Some(fix) = fixes.iter().find(|fix| fix.is_about(&finding.object) && fix.is_whole) {
            (finding.fix, finding.fix_yaml) = (fix.advice.clone(), fix.yaml.clone());
        }
    }
    let implicated = conclusion.implicated.iter().map(|it| &it.profile.object);
    let harmed = conclusion.impact.iter().filter(|row| row.down_s > 0.0).map(|row| &row.profile.object);
    let by_harm: Vec<_> = implicated.chain(harmed).collect();
    findings.sort_by_cached_key(|finding| {
        (by_harm.iter().position(|object| **object == finding.object).unwrap_or(usize::MAX), Reverse(finding.severity))
    });
    findings
}

/// Whether the drill did what a finding says cannot be done.
fn is_refuted(finding: &Finding, refuted: &Refuted) -> bool {
    let is_all = |nodes: &[String]| !finding.names.is_empty() && finding.names.iter().all(|name| nodes.contains(name));
    match finding.rule.as_str() {
        "pdb-blocks-drain" => is_all(&refuted.emptied),
        "spread-blocks-drain" => is_all(&refuted.rehoused),
        "no-room-to-reschedule" => refuted.rehoused.iter().any(|node| finding.object == format!("Node {node}")),
        _ => false,
    }
}

fn add(findings: &mut Vec<Finding>, mut new: Finding) {
    if new.rule == NO_GRACEFUL_SHUTDOWN
        && let Some(suspicion) =
            findings.iter().position(|known| known.rule == NO_PRESTOP_HOOK && known.object == new.object)
    {
        // The audit could only suspect it, but has the patch for this very workload.
        new.fix_yaml = findings.remove(suspicion).fix_yaml;
    }
    if !findings.iter().any(|known| known.rule == new.rule && known.object == new.object) {
        findings.push(new);
    }
}

fn of_target(conclusion: &Conclusion, info: &TargetInfo, target: &TargetConclusion) -> Vec<Finding> {
    // A finding states a fact, which a rival's part is not.
    let blamed = target.traffic.gaps.iter().zip(&target.suspects).filter(|(_, suspects)| !are_rivals(suspects));
    let blamed: Vec<_> = blamed.flat_map(|(gap, all)| all.iter().map(|suspect| (suspect, gap.failed))).collect();
    let mut findings = Vec::new();
    for (suspect, _) in blamed.iter().filter(|(suspect, _)| suspect.by_fault && suspect.link.is_some()) {
        let alike =
            blamed.iter().filter(|(it, _)| it.object == suspect.object && causes::rule(it) == causes::rule(suspect));
        findings.extend(of_suspect(conclusion, suspect, alike.map(|(_, failed)| failed).sum()));
    }
    findings.extend(target.probes.iter().filter_map(|probe| probes::late_routing(info, probe)));
    findings.extend(target.stale_routing.iter().map(|stale| connections::finding_of(info, stale)));
    findings.extend(target.backends.as_ref().filter(|it| it.even == Some(false)).map(|it| imbalance(info, it)));
    findings
}

/// `None` where the audit has the finding, or the gap's cause says all that there is.
fn of_suspect(conclusion: &Conclusion, suspect: &Suspect, failed: u64) -> Option<Finding> {
    let told = || sentence(&causes::clause(suspect, Time::from_seconds(conclusion.duration_s)));
    let (message, fix) = match &suspect.failure {
        Failure::StoppedEarly { pod, .. } => {
            let message = format!(
                "{} failed just as pod {pod} was stopped, although other endpoints were ready. The pod seems to stop \
                 serving before the routing has dropped it.",
                requests(failed),
            );
            let add_hook = "Keep serving for a few seconds after the pod is told to stop: add a preStop sleep to its \
                container, and on SIGTERM finish the requests in flight and close kept-alive connections.";
            let implicated = conclusion.implicated.iter().find(|it| it.profile.object == suspect.object);
            let with_hook = implicated.map_or(&SHUTDOWN, |it| beyond_pre_stop(&it.profile));
            (message, if has_pre_stop(conclusion, &suspect.object) { with_hook.text } else { add_hook })
        }
        Failure::Preempted { .. } => (told(), PRIORITY.text),
        Failure::RoutedUnready { .. } => (told(), UNREADY.text),
        Failure::NoLocalPod { .. } => (told(), NODE_LOCAL.text),
        Failure::StaleAddresses => (told(), SLOWER.text),
        Failure::NoReadyPod { .. }
        | Failure::DeadNode { .. }
        | Failure::SaidUnready { .. }
        | Failure::RoutedLate { .. }
        | Failure::Rejoined
        | Failure::NotListening { .. } => return None,
    };
    Some(finding(causes::rule(suspect), Severity::High, suspect.object.clone(), message, fix))
}

/// An older journal has a workload's settings, and no profile.
fn has_pre_stop(conclusion: &Conclusion, object: &str) -> bool {
    match conclusion.implicated.iter().find(|it| it.profile.object == object) {
        Some(implicated) => implicated.profile.pre_stop.is_some(),
        None => {
            let configs = conclusion.header.targets.iter().flat_map(|target| &target.workloads);
            configs
                .filter(|it| it.object == object)
                .flat_map(|it| it.settings.keys())
                .any(|key| key.contains(".preStop."))
        }
    }
}

pub(super) fn requests(failed: u64) -> String {
    text::count(failed as usize, "request")
}

fn imbalance(info: &TargetInfo, backends: &Backends) -> Finding {
    let object = info.service.as_ref().map_or(format!("Target {}", info.name), |name| format!("Service {name}"));
    let message = format!(
        "Over {}, {} of {} ready backends served the {} requests, and the busiest got {:.1} times an even share. \
         Chance does not explain that.",
        text::seconds(backends.end_s - backends.start_s),
        backends.serving,
        backends.ready.unwrap_or(backends.serving),
        thousands(backends.sample),
        backends.busiest_ratio,
    );
    let fix = "Look for stale endpoints in the proxy or load balancer, sessionAffinity, a Local traffic policy or \
               topology-aware routing, and a proxy in front that keeps its connections to the old pods.";
    finding("traffic-imbalance", Severity::Medium, object, message, fix)
}

pub(super) fn finding(rule: &str, severity: Severity, object: String, message: String, fix: &str) -> Finding {
    Finding { rule: rule.to_owned(), severity, object, message, fix: fix.to_owned(), fix_yaml: None, names: Vec::new() }
}
