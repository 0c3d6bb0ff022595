//! Made-up runs for tests: one drain at 10 s of a service with three replicas.

use std::sync::Arc;

use serde_json::{from_value, json};

use crate::analysis::result::{Bucket, Gap, GapKind, Latency, RoundResult, RunResult, Unconverged};
use crate::journal::requests::Class;
use crate::model::{StepOutcome, Stop, StopCause, Verdict};

/// All three replicas are on the node.
pub fn outage() -> RunResult {
    let latency = json!({"p50": 0.4, "p99": 1.9, "max": 7.2});
    let convergence = json!({
        "step": 0, "fault": 0, "nodes": ["n1"], "wanted": 3, "ready_before": 3, "affected": 3, "ready_min": 0,
        "withdrawn_s": 0.12, "restored_s": 6.89, "assisted": false, "obstacles": [], "placement_before": {"n1": 3},
        "prediction": {"expected": "outage", "text": "removes 3 of 3 ready endpoints", "happened": "outage"},
        "breakdown": {
            "phases": [{"name": "eviction", "seconds": 0.12, "governed_by": "the API server"},
                       {"name": "start-up", "seconds": 6.77, "governed_by": "the readiness probe"}],
            "milestones": [{"name": "in endpoints", "after_s": 6.89}],
            "longest": "start-up", "advice": ["A faster start shortens it."]}});
    let target = json!({
        "name": "checkout", "service": "shop/checkout", "rate": 200.0, "latency_ms": latency, "lateness_ms": latency,
        "probe": {"url": "http://10.0.0.7/cart", "method": "GET", "route": "cluster-ip", "connections": "fresh",
                  "source_ports": "in-turn", "timeout_s": 1.0, "gap_merge_s": 1.0, "expect": "any 2xx status"},
        "convergence": [convergence], "placement_after": {"n2": 2, "n3": 1},
        "windows": [{"fault": 0, "sent": 2400, "failed": 0, "unmeasured": 0, "longest_gap_s": 0.0, "latency_ms": latency}],
        "workloads": [{"object": "Deployment shop/checkout", "settings": {"replicas": "3", "template.image": "app:1"}}]});
    let mut result: RunResult = from_value(json!({
        "format": 1, "playbook": "checkout-drain", "hypothesis": "A drain drops no request.",
        "started_at": "2026-12-25T09:00:00Z", "duration_s": 24.0, "verdict": "fail", "complete": true, "restored": true,
        "setting": {"run": "r1", "operator": "sre", "context": "staging", "server": "https://cluster.test",
                    "cluster_uid": "u1", "kubernetes": "v1.34.3", "gameday": "0.1.0", "rounds": 1,
                    "command": "gameday run checkout.yaml"},
        "steps": [{"kind": "drain", "round": 1, "nodes": ["n1"], "subject": "hosts most of checkout",
                   "start_s": 10.0, "end_s": 11.3, "outcome": "done"}],
        "faults": [{"step": 0, "round": 1, "kind": "drain", "nodes": ["n1"], "start_s": 10.0, "end_s": 22.0,
                    "undone_s": 22.0, "options": "", "displaced_pods": 3, "budget_waits": []}],
        "targets": [target],
        "objectives": [
            {"target": "checkout", "step": 0, "fault": 0, "objective": "no_failed_request", "limit": "none fails",
             "observed": ""},
            {"target": "checkout", "step": 0, "fault": 0, "objective": "endpoints_restored", "limit": "3 ready again",
             "observed": "6.9 s", "met": true}],
        "findings": [{"rule": "replicas-on-one-node", "severity": "high", "object": "Deployment shop/checkout",
                      "message": "All 3 replicas are on n1.", "fix": "Spread them.", "fix_yaml": "spec:\n  replicas: 3\n"}],
        "changes": [{"change": "cordoned n1", "undone": true, "undo_command": "kubectl uncordon n1"}],
        "nodes": [{"name": "n1", "ready": true}],
        "timeline": [{"at_s": 10.0, "text": "Cordoned n1"}, {"at_s": 16.89, "text": "3 endpoints are ready"}],
        "rounds": [], "doubts": [], "not_checked": [], "irreversible": [], "commands": []
    }))
    .unwrap();
    result.targets[0].series.ready = vec![(0.0, 3), (10.12, 0), (16.89, 3)];
    with_gap(result, 6.415, 1275)
}

/// The same configuration, after an earlier drain has scattered the pods.
pub fn scattered() -> RunResult {
    let mut result = outage();
    let convergence = &mut result.targets[0].convergence[0];
    (convergence.affected, convergence.ready_min, convergence.prediction) = (1, 2, None);
    convergence.placement_before = Arc::new(["n1", "n2", "n3"].map(|node| (node.into(), 1)).into());
    result.targets[0].series.ready[1].1 = 2;
    result.findings.clear();
    with_gap(result, 1.04, 70)
}

/// Fixed with a spread rule.
pub fn clean() -> RunResult {
    with_setting(with_gap(scattered(), 0.0, 0), "spread.topologySpreadConstraints", "hostname")
}

/// Interrupted before anything failed.
pub fn aborted() -> RunResult {
    let mut result = clean();
    result.verdict = Verdict::Aborted;
    result.stopped = Some(Stop { cause: StopCause::Signal, detail: "interrupted by SIGINT".into() });
    result.steps[0].outcome = StepOutcome::Aborted;
    (result.objectives[1].met, result.objectives[1].observed) = (None, "the fault was undone first".into());
    unrestored(result, Unconverged::Undone)
}

/// No request fails, but the replacement has nowhere to run.
pub fn stranded() -> RunResult {
    let mut result = clean();
    result.verdict = Verdict::Fail;
    (result.objectives[1].met, result.objectives[1].observed) = (Some(false), "not restored after 12 s".into());
    result.targets[0].convergence[0].obstacles = vec!["0/4 nodes are available".into()];
    unrestored(result, Unconverged::Never)
}

/// The runner died in the middle of the outage.
pub fn killed() -> RunResult {
    let mut result = outage();
    (result.complete, result.restored, result.changes[0].undone, result.faults[0].undone_s) =
        (false, false, false, None);
    result.targets[0].gaps[0].open = true;
    unrestored(result, Unconverged::Undone)
}

/// One round from each run.
pub fn repeated(runs: Vec<RunResult>) -> RunResult {
    let mut runs = runs.into_iter();
    let mut result = runs.next().unwrap();
    for (index, mut run) in (1..).zip(runs) {
        let round = index as u32 + 1;
        (run.faults[0].round, run.steps[0].round, run.faults[0].step) = (round, round, index);
        let (target, mut more) = (&mut result.targets[0], run.targets.remove(0));
        (more.convergence[0].fault, more.windows[0].fault) = (index, index);
        more.gaps.iter_mut().for_each(|gap| gap.fault = Some(index));
        run.objectives.iter_mut().for_each(|objective| objective.fault = index);
        target.convergence.extend(more.convergence);
        target.windows.extend(more.windows);
        target.gaps.extend(more.gaps);
        result.faults.extend(run.faults);
        result.steps.extend(run.steps);
        result.objectives.extend(run.objectives);
        result.rounds.push(RoundResult { round, ..run.rounds.remove(0) });
    }
    result.setting.rounds = result.rounds.len() as u32;
    result
}

pub fn with_setting(mut result: RunResult, key: &str, value: &str) -> RunResult {
    for workload in result.targets.iter_mut().flat_map(|target| &mut target.workloads) {
        Arc::make_mut(&mut workload.settings).insert(key.into(), value.into());
    }
    result
}

/// Replaces the run's gap, and all that follows from it.
pub fn with_gap(mut result: RunResult, duration_s: f64, failed: u64) -> RunResult {
    let sent = (duration_s * 200.0).round() as u64;
    let kind = if failed * 10 >= sent * 9 { GapKind::Total } else { GapKind::Partial };
    let errors = [(Class::Refused, failed)].into();
    let (step, fault, interference) = (Some(0), Some(0), Vec::new());
    let (statuses, cause) = ([].into(), None);
    let gap = Gap {
        at_least: false,
        step,
        fault,
        start_s: 10.05,
        duration_s,
        kind,
        open: false,
        sent,
        failed,
        errors,
        statuses,
        nodes: Vec::new(),
        spared_nodes: Vec::new(),
        interference,
        cause,
    };
    let target = &mut result.targets[0];
    target.gaps = if failed > 0 { vec![gap] } else { Vec::new() };
    (target.sent, target.failed, target.availability) = (4800, failed, Some(1.0 - failed as f64 / 4800.0));
    (target.windows[0].failed, target.windows[0].longest_gap_s) = (failed, duration_s);
    target.series.buckets = (0..12).map(|index| bucket(f64::from(index) * 2.0, target.gaps.first())).collect();
    result.objectives[0].met = Some(failed == 0);
    result.objectives[0].observed = format!("{failed} of 2400 failed");
    result.verdict = if failed == 0 { Verdict::Pass } else { Verdict::Fail };
    let (nodes, met) = (vec!["n1".into()], failed == 0);
    result.rounds =
        vec![RoundResult { round: 1, nodes, met, failed, longest_gap_s: duration_s, restored_s: Some(6.89) }];
    result
}

fn bucket(start_s: f64, gap: Option<&Gap>) -> Bucket {
    let failed = gap.map_or(0, |gap| {
        let overlap = (start_s + 2.0).min(gap.start_s + gap.duration_s) - start_s.max(gap.start_s);
        (overlap / gap.duration_s * gap.failed as f64).round() as u64
    });
    let latency_ms = (failed < 390).then_some(Latency { p50: 0.4, p99: 1.9, max: 7.2 });
    Bucket { start_s, end_s: start_s + 2.0, ok: 400 - failed, failed, unmeasured: 0, latency_ms }
}

fn unrestored(mut result: RunResult, reason: Unconverged) -> RunResult {
    let convergence = &mut result.targets[0].convergence[0];
    (convergence.restored_s, convergence.reason, convergence.breakdown) = (None, Some(reason), None);
    (result.rounds[0].restored_s, result.rounds[0].met) = (None, result.verdict != Verdict::Fail);
    result
}
