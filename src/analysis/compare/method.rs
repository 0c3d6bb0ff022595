//! Whether two runs asked the same question, and were both in a state to answer it.

use super::{Caveat, Figure, Measure, Movement, Objection, ProbeSetting, Side, pairs};
use crate::analysis::result::{FaultResult, ObjectiveResult, RunResult, TargetResult};
use crate::journal::{Route, migration};
use crate::model::{Manner, StepKind, StopCause, Verdict};

/// The objections to how the two runs were made.
pub(super) fn objections(before: &RunResult, after: &RunResult, figures: &[Figure]) -> Vec<Objection> {
    let mut objections: Vec<_> =
        soundness(before, Side::Before).into_iter().chain(soundness(after, Side::After)).collect();
    let pairs = pairs(before, after);
    if pairs.len() < before.targets.len().max(after.targets.len()) {
        let names = |result: &RunResult| result.targets.iter().map(|target| target.name.clone()).collect();
        objections.push(Objection::fatal(Caveat::TargetsDiffer([before, after].map(names))));
    }
    for [(_, first), (_, second)] in pairs {
        for (old, new) in probing(first).into_iter().zip(probing(second)).filter(|(old, new)| !old.agrees_with(new)) {
            let is_protocol = matches!(old, ProbeSetting::Protocol(_));
            let caveat = Caveat::ProbingDiffers { target: first.name.clone(), settings: Box::new([old, new]) };
            objections.push(Objection::fatal(caveat));
            // All else differs with it.
            if is_protocol {
                break;
            }
        }
    }
    objections.extend(faults_differ(before, after));
    objections.extend(rounds_differ(before, after));
    if objections.is_empty() {
        let cut_off =
            figures.iter().filter(|figure| figure.measure == Measure::Gap && figure.movement == Movement::Unknown);
        objections.extend(cut_off.map(|figure| Objection::fatal(Caveat::GapCutOff { target: figure.target.clone() })));
    }
    objections
}

/// The differences that leave the verdict standing.
pub fn notes(before: &RunResult, after: &RunResult) -> Vec<Caveat> {
    let (old, new) = (&before.setting, &after.setting);
    let mut notes = Vec::new();
    if old.cluster_uid != new.cluster_uid {
        notes.push(Caveat::ClustersDiffer);
    }
    if old.kubernetes != new.kubernetes {
        notes.push(Caveat::KubernetesDiffers([old.kubernetes.clone(), new.kubernetes.clone()]));
    }
    if !asks_all_that(before, after) || !asks_all_that(after, before) {
        notes.push(Caveat::ObjectivesDiffer);
    }
    for [(_, first), (_, second)] in pairs(before, after) {
        if probing(first).iter().zip(probing(second)).any(|(old, new)| old.hides_url_from(&new)) {
            notes.push(Caveat::UrlsNotComparable { target: first.name.clone() });
        }
        if first.keepalive() != second.keepalive() {
            notes.push(Caveat::ClientChanged { target: first.name.clone() });
        }
    }
    for (result, side) in [(before, Side::Before), (after, Side::After)] {
        for target in result.targets.iter().filter(|target| target.gaps.iter().any(|gap| gap.fault.is_none())) {
            notes.push(Caveat::FailedBeforeFault { side, target: target.name.clone() });
        }
    }
    notes
}

/// Whether a run asked of its requests all that another did. The endpoints wanted follow the replicas, and are left out.
fn asks_all_that(run: &RunResult, other: &RunResult) -> bool {
    let is_asked = |asked: &ObjectiveResult| {
        let mut alike =
            run.objectives.iter().filter(|own| own.target == asked.target && own.objective == asked.objective);
        alike.any(|own| own.stored_limit().agrees_with(&asked.stored_limit()))
    };
    other.objectives.iter().filter(|asked| !asked.objective.is_about_endpoints()).all(is_asked)
}

/// The objection to a run that was not whole and conclusive. One that failed is believed so far, even if it was cut
/// short: it can only have been worse.
fn soundness(result: &RunResult, side: Side) -> Option<Objection> {
    if !result.complete {
        return Some(Objection::fatal(Caveat::Incomplete(side)));
    }
    // Such a run may look worse than it is, so it is believed in neither direction.
    if result.has_interfered_gap() {
        return Some(Objection::fatal(Caveat::Interfered(side)));
    }
    let stop = result.stopped.as_ref().filter(|stop| stop.cause != StopCause::NotRecovered);
    let caveat = match (stop, result.doubts.first(), result.verdict) {
        (Some(stop), _, _) => Caveat::Stopped { side, detail: stop.detail.clone() },
        (None, Some(doubt), _) => Caveat::InDoubt { side, doubt: doubt.clone() },
        (None, None, Verdict::Pass | Verdict::Fail) => return None,
        (None, None, verdict) => Caveat::Unjudged { side, verdict },
    };
    Some(if result.verdict == Verdict::Fail { Objection::flattering(side, caveat) } else { Objection::fatal(caveat) })
}

/// How a target was probed, always in the same order.
fn probing(target: &TargetResult) -> Vec<ProbeSetting> {
    let protocol = target.probe.as_ref().map(|probe| probe.protocol).unwrap_or_default();
    let mut settings = vec![
        ProbeSetting::Protocol(protocol),
        ProbeSetting::Rate(target.rate),
        ProbeSetting::Service(target.service.clone()),
    ];
    if let Some(probe) = &target.probe {
        let address = match probe.route {
            // A ClusterIP is new whenever its Service is made again.
            Route::ClusterIp | Route::ApiProxy => probe.url.splitn(4, '/').nth(3).unwrap_or_default(),
            Route::Url => &probe.url,
        };
        settings.extend([
            ProbeSetting::Places(probe.places),
            ProbeSetting::Request {
                method: probe.method.clone(),
                route: probe.route,
                address: address.to_owned(),
                digest: probe.url_digest.clone(),
            },
            ProbeSetting::Connections(probe.connections),
            ProbeSetting::Timeout { seconds: probe.timeout_s },
            ProbeSetting::Success { expectation: migration::expectation(probe), words: probe.expect.clone() },
            ProbeSetting::GapMerge { seconds: probe.gap_merge_s },
            // Keepalive is left out: it is a fix, and counts among the changes.
            ProbeSetting::RoundRobin(probe.channel.is_some_and(|channel| channel.round_robin)),
            ProbeSetting::Backoff(probe.channel.map(|channel| channel.backoff).unwrap_or_default()),
        ]);
    }
    settings
}

/// The objection to runs with other faults. A run that was stopped may merely lack the later ones.
fn faults_differ(before: &RunResult, after: &RunResult) -> Option<Objection> {
    // A cordon is among the faults only in a run in which it did harm.
    let counts = |fault: &&FaultResult| fault.round <= 1 && fault.manner() != Manner::Cordoned;
    let first_round = |result: &RunResult| result.faults.iter().filter(counts).cloned().collect();
    let [old, new]: [Vec<_>; 2] = [before, after].map(first_round);
    let begin_alike = old.iter().zip(&new).all(|(old, new)| is_same_fault(old, new));
    if begin_alike && old.len() == new.len() {
        return None;
    }
    let (shorter, side) = if old.len() < new.len() { (before, Side::Before) } else { (after, Side::After) };
    let caveat = Caveat::FaultsDiffer([old, new]);
    Some(if begin_alike && shorter.stopped.is_some() {
        Objection::flattering(side, caveat)
    } else {
        Objection::fatal(caveat)
    })
}

/// Whether two faults are alike but for which nodes they hit, which is a matter of exposure.
fn is_same_fault(old: &FaultResult, new: &FaultResult) -> bool {
    old.kind == new.kind
        && old.kind != StepKind::Unknown
        && old.nodes.len() == new.nodes.len()
        && old.stored_parameters().agrees_with(&new.stored_parameters())
}

fn rounds_differ(before: &RunResult, after: &RunResult) -> Option<Objection> {
    let [old, new] = [before, after].map(|result| result.rounds.len().max(1));
    let fewer = if old < new { Side::Before } else { Side::After };
    (old != new).then(|| Objection::flattering(fewer, Caveat::RoundsDiffer([old, new])))
}
