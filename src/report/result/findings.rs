//! The findings that a drill's own figures give, merged with those of the audit.

use crate::analysis::causes::Cause;
use crate::analysis::conclusion::Conclusion;
use crate::analysis::result::Backends;
use crate::journal::{SourcePorts, TargetInfo};
use crate::model::{Finding, Severity};
use crate::text::{self, thousands};

const NO_GRACEFUL_SHUTDOWN: &str = "no-graceful-shutdown";
/// The audit's rule that suspects what `NO_GRACEFUL_SHUTDOWN` shows.
const NO_PRESTOP_HOOK: &str = "no-prestop-hook";

const PRE_STOP: &str = "\
lifecycle:
  preStop:
    sleep: {seconds: 5}   # Kubernetes 1.30 or later; before that, exec a sleep
";

/// All of a run's findings, the gravest first, with each rule once for each object.
pub fn of(conclusion: &Conclusion) -> Vec<Finding> {
    let mut findings = conclusion.audit_findings.clone();
    for (info, target) in conclusion.header.targets.iter().zip(&conclusion.targets) {
        for cause in &target.causes {
            add(&mut findings, of_cause(info, cause));
        }
        if let Some(backends) = target.backends.as_ref().filter(|backends| backends.even == Some(false)) {
            add(&mut findings, imbalance(info, backends));
        }
    }
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
    findings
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

fn of_cause(info: &TargetInfo, cause: &Cause) -> Finding {
    let object = match info.workloads.as_slice() {
        [workload] => workload.object.clone(),
        _ => format!("Service {}", info.service.as_deref().unwrap_or(&info.name)),
    };
    let requests = |failed: u64| text::count(failed as usize, "request");
    match *cause {
        Cause::NoGracefulShutdown { ref pod, failed } => {
            let message = format!(
                "{} failed just as pod {pod} was stopped, although other endpoints were ready. The pod seems to stop \
                 serving before the routing has dropped it.",
                requests(failed),
            );
            let fix = "Keep serving for a few seconds after the pod is told to stop: add a preStop sleep to its \
                       container, and on SIGTERM finish the requests in flight and close kept-alive connections.";
            Finding {
                fix_yaml: Some(PRE_STOP.to_owned()),
                ..finding(NO_GRACEFUL_SHUTDOWN, Severity::High, object, message, fix)
            }
        }
        Cause::ConnectionsPinned { failed, late } => {
            let message = format!(
                "{} failed on kept-alive connections while other endpoints were ready, {} of them after the routing \
                 had changed. A connection stays with its pod when the endpoint is withdrawn. Here each request gave \
                 up after {}; a client with no timeout waits on a dead node for up to 15 min.",
                requests(failed),
                thousands(late),
                text::seconds(info.probe.timeout_s),
            );
            let fix = "Give clients a request timeout that closes the connection, a maximum connection age and a retry \
                       on a new connection. Have the server answer with `Connection: close` while it shuts down.";
            finding("connections-pinned", Severity::Medium, object, message, fix)
        }
        Cause::FailuresAfterWithdrawal { late, for_s } => {
            let suspect = match info.probe.source_ports {
                SourcePorts::Kernel => {
                    "The kernel chose the source ports, and conntrack ties a port whose SYN was lost to the dead pod \
                     for 120 s, so some of these failures may be the prober's own."
                }
                SourcePorts::InTurn => "A load balancer or proxy on the way seems to have gone on using the dead node.",
            };
            let message = format!(
                "{} failed up to {} after the endpoints were withdrawn. {suspect}",
                requests(late),
                text::seconds(for_s),
            );
            let fix = "Check the health checks of any load balancer in front. To rule out the prober, drill a fresh \
                       http:// target, whose source ports go in turn.";
            finding("failures-after-withdrawal", Severity::Medium, object, message, fix)
        }
    }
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

fn finding(rule: &str, severity: Severity, object: String, message: String, fix: &str) -> Finding {
    Finding { rule: rule.to_owned(), severity, object, message, fix: fix.to_owned(), fix_yaml: None, names: Vec::new() }
}
