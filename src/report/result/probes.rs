//! Each probe's figures, and the finding about a node that routed late.

use super::findings::{finding, requests};
use crate::analysis::places::ProbeConclusion;
use crate::analysis::places::routing::NodeRouting;
use crate::analysis::result::{Blind, FaultResult, KnownBy, ProbeResult, Promptness, RoutingResult};
use crate::journal::TargetInfo;
use crate::model::{Finding, Severity, Time};
use crate::report::words::{probe_blind_cause, span};

pub const LATE_ROUTING: &str = "late-routing";

/// `end` is that of the run.
pub fn result(drawn: ProbeConclusion, faults: &[FaultResult], end: Time) -> ProbeResult {
    let routing = drawn.routing.iter().map(|(fault, routing)| RoutingResult {
        fault: fault.0,
        last_request_s: routing.last_request.seconds_after(Time::from_seconds(faults[fault.0].start_s)),
        error_s: routing.error.as_secs_f64(),
        known_by: routing.known_by,
        converged: routing.promptness,
    });
    let blind = drawn.blind.iter().map(|stretch| Blind {
        start_s: stretch.start_s,
        duration_s: stretch.duration_s,
        cause: probe_blind_cause(stretch.cause).to_owned(),
    });
    ProbeResult {
        routing: routing.collect(),
        node: drawn.probe.place.node,
        zone: drawn.probe.place.zone,
        start_s: drawn.probe.span.0.seconds(),
        end_s: drawn.probe.span.1.min(end).seconds(),
        sent: drawn.tally.sent(),
        failed: drawn.tally.failed,
        unmeasured: drawn.tally.unmeasured,
        gaps: drawn.gaps,
        blind: blind.collect(),
        clock_error_ms: drawn.probe.clock_error.as_micros() as f64 / 1e3,
    }
}

/// The finding about a probe's node, for the fault after which it was latest.
pub fn late_routing(info: &TargetInfo, probe: &ProbeConclusion) -> Option<Finding> {
    let late = probe.routing.iter().map(|(_, routing)| routing).filter(|it| it.promptness != Promptness::InTime);
    let NodeRouting { node, failed, known_by, promptness, withdrawn, last_request, .. } =
        late.max_by_key(|it| it.last_request - it.withdrawn)?;
    let (service, after) =
        (info.service.as_ref().unwrap_or(&info.name), span((*last_request - *withdrawn).as_secs_f64()));
    let verb = if *known_by == KnownBy::Answers { "It went on" } else { "By its failures, it went on" };
    let length = match promptness {
        Promptness::Never => format!("for as long as it was watched, {after} after their withdrawal"),
        _ => format!("until {after} after their withdrawal"),
    };
    let (severity, harm) = match failed {
        0 => (Severity::Medium, "They still answered, but need not next time.".to_owned()),
        _ => (Severity::High, format!("{} from it failed meanwhile.", requests(*failed))),
    };
    let message = format!(
        "{verb} sending requests to withdrawn pods of {service} {length}, while other nodes had stopped. {harm}"
    );
    let fix = format!(
        "Look at kube-proxy, or what replaces it, on {node}: whether it runs, its log, and its metric \
         `kubeproxy_sync_proxy_rules_last_timestamp_seconds`. Restart it, or replace the node. Every Service is \
         affected alike, so no change to this workload mends it."
    );
    Some(finding(LATE_ROUTING, severity, format!("Node {node}"), message, &fix))
}
