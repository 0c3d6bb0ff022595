//! Endpoints that disagree with their pods. `drift` finds the disagreements, for a run as for an audit.

use super::{Findings, InDrills, Rule, RuleScope};
use crate::audit::facts::AuditFacts;
use crate::k8s::objects::Resource;

pub static READY_POD_MISSING: Rule = Rule {
    id: "ready-pod-not-in-endpoints",
    needs: &[Resource::Pods, Resource::Services, Resource::Slices],
    uses: &[Resource::Endpoints],
    scope: RuleScope::Namespace,
    in_drills: InDrills::Targets,
    check: |facts, findings| report(&READY_POD_MISSING, facts, findings),
};

pub static STUCK_NOT_READY: Rule = Rule {
    id: "endpoint-stuck-not-ready",
    needs: &[Resource::Pods, Resource::Services, Resource::Slices],
    uses: &[Resource::Endpoints, Resource::Nodes],
    scope: RuleScope::Namespace,
    in_drills: InDrills::Targets,
    check: |facts, findings| report(&STUCK_NOT_READY, facts, findings),
};

pub static ON_DEAD_NODE: Rule = Rule {
    id: "endpoint-on-dead-node",
    needs: &[Resource::Pods, Resource::Services, Resource::Slices, Resource::Nodes],
    uses: &[],
    scope: RuleScope::Namespace,
    in_drills: InDrills::Targets,
    check: |facts, findings| report(&ON_DEAD_NODE, facts, findings),
};

pub static WITHOUT_POD: Rule = Rule {
    id: "endpoint-without-pod",
    needs: &[Resource::Pods, Resource::Services, Resource::Slices],
    uses: &[Resource::Endpoints],
    scope: RuleScope::Namespace,
    in_drills: InDrills::Targets,
    check: |facts, findings| report(&WITHOUT_POD, facts, findings),
};

pub static POD_NOT_READY: Rule = Rule {
    id: "pod-not-ready",
    needs: &[Resource::Pods, Resource::Services],
    uses: &[],
    scope: RuleScope::Namespace,
    in_drills: InDrills::Targets,
    check: |facts, findings| report(&POD_NOT_READY, facts, findings),
};

/// Reports the drift that falls under one rule.
fn report(rule: &Rule, facts: &AuditFacts<'_>, findings: &mut Findings) {
    for (service, finding) in facts.drift.findings.iter().filter(|(_, finding)| finding.rule == rule.id) {
        findings.add(&service.metadata, finding.clone());
    }
    for (_, reason) in facts.drift.undecided.iter().filter(|(id, _)| *id == rule.id) {
        findings.skip(rule, reason);
    }
}
