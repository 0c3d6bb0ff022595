//! Why requests failed although endpoints were ready.

use std::time::Duration;

use super::endpoints::ROUTING_LAG;
use super::objectives::edges;
use super::result::Gap;
use super::{Analysis, between};
use crate::journal::SourcePorts;
use crate::model::{Connections, Finding, Manner, Severity, Time};
use crate::text::{self, thousands};

/// The watch can hear of a pod's end after the first request has failed.
const WATCH_LAG: Duration = Duration::from_millis(500);

const PRE_STOP: &str = "\
lifecycle:
  preStop:
    sleep: {seconds: 5}   # Kubernetes 1.30 or later; before that, exec a sleep
";

impl Analysis {
    pub(super) fn causes(&self, index: usize, target: usize, gaps: &[Gap]) -> Vec<Finding> {
        let Some(course) = self.course(index, target).filter(|course| course.affected > 0) else { return Vec::new() };
        let (fault, watched) = (&self.faults[index], &self.targets[target]);
        let probe = &watched.info.probe;
        let had_endpoints = |gap: &&Gap| {
            let (from, to) = edges(gap);
            watched.endpoints.fewest_ready(from, to + WATCH_LAG).is_some_and(|ready| ready > 0)
        };
        let gaps: Vec<_> = self.gaps_of(index, target, gaps).into_iter().filter(had_endpoints).collect();
        let object = match watched.info.workloads.as_slice() {
            [workload] => workload.object.clone(),
            _ => format!("Service {}", watched.info.service.as_deref().unwrap_or(&watched.info.name)),
        };
        let finding = |rule: &str, severity, message, fix: &str| Finding {
            rule: rule.to_owned(),
            severity,
            object: object.clone(),
            message,
            fix: fix.to_owned(),
            fix_yaml: None,
            names: Vec::new(),
        };

        let mut findings = Vec::new();
        let dead_node = matches!(fault.start.manner(), Manner::Abrupt | Manner::Collected);
        if let Some((gap, pod)) =
            gaps.iter().filter(|_| !dead_node).find_map(|gap| Some((gap, self.exit_at(target, gap)?)))
        {
            let message = format!(
                "{} failed just as pod {pod} was stopped, although other endpoints were ready. The pod seems to stop \
                 serving before the routing has dropped it.",
                text::count(gap.failed as usize, "request"),
            );
            let fix = "Keep serving for a few seconds after the pod is told to stop: add a preStop sleep to its \
                       container, and on SIGTERM finish the requests in flight and close kept-alive connections.";
            let fix_yaml = Some(PRE_STOP.to_owned());
            findings.push(Finding { fix_yaml, ..finding("no-graceful-shutdown", Severity::High, message, fix) });
        }

        let routed = course.withdrawn.map(|withdrawn| withdrawn + ROUTING_LAG);
        let failed_after = |from: Time| -> u64 {
            gaps.iter()
                .map(|gap| edges(gap))
                .map(|(start, end)| watched.traffic.tally(start.max(from), end).failed)
                .sum()
        };
        let late = routed.map_or(0, failed_after);
        let timeouts: u64 = gaps.iter().filter_map(|gap| gap.errors.get("timeout")).sum();
        if probe.connections == Connections::Reused && (late > 0 || (dead_node && timeouts > 0)) {
            let message = format!(
                "{} failed on kept-alive connections while other endpoints were ready, {} of them after the routing \
                 had changed. A connection stays with its pod when the endpoint is withdrawn. Here each request gave \
                 up after {}; a client with no timeout waits on a dead node for up to 15 min.",
                text::count(failed_after(fault.at) as usize, "request"),
                thousands(late),
                text::seconds(probe.timeout_s),
            );
            let fix = "Give clients a request timeout that closes the connection, a maximum connection age and a retry \
                       on a new connection. Have the server answer with `Connection: close` while it shuts down.";
            findings.push(finding("connections-pinned", Severity::Medium, message, fix));
        } else if let Some(withdrawn) = course.withdrawn.filter(|_| late > 0 && dead_node) {
            let last = watched.traffic.last_failure_in(withdrawn, self.span_end(index)).unwrap_or(withdrawn);
            let suspect = match probe.source_ports {
                SourcePorts::Kernel => {
                    "The kernel chose the source ports, and conntrack ties a port whose SYN was lost to the dead pod \
                     for 120 s, so some of these failures may be the prober's own."
                }
                SourcePorts::InTurn => "A load balancer or proxy on the way seems to have gone on using the dead node.",
            };
            let message = format!(
                "{} failed up to {} after the endpoints were withdrawn. {suspect}",
                text::count(late as usize, "request"),
                text::seconds(between(withdrawn, last)),
            );
            let fix = "Check the health checks of any load balancer in front. To rule out the prober, drill a fresh \
                       http:// target, whose source ports go in turn.";
            findings.push(finding("failures-after-withdrawal", Severity::Medium, message, fix));
        }
        findings
    }

    /// The pod whose shutdown a gap began in.
    fn exit_at(&self, target: usize, gap: &Gap) -> Option<&str> {
        let (start, _) = edges(gap);
        let stopping = self.pods.values().filter(|pod| pod.state.targets.contains(&target)).find(|pod| {
            pod.left().is_some_and(|left| left - WATCH_LAG <= start && start <= pod.ended.unwrap_or(left) + ROUTING_LAG)
        });
        stopping.map(|pod| pod.state.name.as_str())
    }
}
