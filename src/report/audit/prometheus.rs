//! An audit in Prometheus's text format.

use std::collections::{BTreeMap, BTreeSet};

use crate::audit::result::{Audit, WorkloadPlacement};
use crate::report::metrics::{gauge, labels};

pub fn prometheus(audit: &Audit) -> String {
    let workloads = |name, help, value: fn(&WorkloadPlacement) -> Option<usize>| {
        let sample = |it: &WorkloadPlacement| {
            Some((
                labels(&[("namespace", &it.namespace), ("kind", &it.kind), ("workload", &it.name)]),
                value(it)? as u64,
            ))
        };
        gauge(name, help, audit.workloads.iter().filter_map(sample))
    };
    let mut findings = BTreeMap::new();
    for finding in &audit.findings {
        *findings.entry(labels(&[("rule", &finding.rule), ("severity", finding.severity.name())])).or_insert(0) += 1;
    }
    let unread: BTreeSet<_> =
        audit.not_checked.iter().filter(|gap| gap.unread).map(|gap| labels(&[("rule", gap.rule)])).collect();
    let headroom = audit.pod_ranges.iter().map(|it| (labels(&[("range", &it.range)]), it.headroom));
    let taken_at = u64::try_from(audit.taken_at.timestamp()).unwrap_or(0);
    [
        workloads("workload_replicas", "Replicas that the workload wants.", |it| Some(it.replicas as usize)),
        workloads("workload_ready_replicas", "Replicas that are ready.", |it| Some(it.ready)),
        workloads("workload_nodes", "Distinct nodes with a ready replica.", |it| Some(it.nodes)),
        workloads("workload_zones", "Distinct zones with a ready replica.", |it| it.zones),
        workloads(
            "workload_replicas_after_node_loss",
            "Ready replicas that the loss of its worst node leaves.",
            |it| Some(it.left),
        ),
        gauge("pod_range_headroom_nodes", "Nodes that the pod range still has room for.", headroom),
        gauge("audit_findings", "Findings that are not accepted.", findings),
        gauge(
            "audit_rule_not_checked",
            "1 if the rule could not read what it needs.",
            unread.into_iter().map(|rule| (rule, 1)),
        ),
        gauge("audit_timestamp_seconds", "When the cluster was read.", [(String::new(), taken_at)]),
    ]
    .concat()
}
