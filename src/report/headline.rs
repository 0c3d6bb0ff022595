//! The one plain sentence that a report opens with.

use super::interference;
use super::words::{self, action, capitalised, clock, gap_length, objective_name, share};
use crate::analysis::result::{
    Convergence, FaultResult, Gap, GapCause, GapKind, Impact, ImpactState, RunResult, TargetResult, Unconverged,
};
use crate::model::{InterferenceKind, Mode, Objective, StepOutcome, StopCause, Verdict};
use crate::text::{clipped, count, seconds, thousands};

const FAILURES_AT_EACH: u64 = 5;

pub fn headline(result: &RunResult) -> String {
    let unprovoked = unprovoked(result);
    let mut clauses = match (worst_gap(result), result.faults.first()) {
        (Some((target, gap, fault)), _) => outage(result, target, gap, fault),
        _ if unprovoked.is_some() => Vec::new(),
        (None, Some(first)) => clean(result, first),
        (None, None) => return words::sentence(&without_fault(result)),
    };
    clauses.extend(unprovoked);
    clauses.extend(unreplaced(result));
    clauses.extend(overruns(result));
    clauses.extend(bystanders(result));
    clauses.extend(untouched(result));
    match &result.stopped {
        // Good news of the fault must not come before it.
        Some(stop) if stop.cause == StopCause::NodesLost && worst_gap(result).is_none() => {
            clauses[0].insert_str(0, &format!("the run was stopped early: {}; before that, ", brief(&stop.detail)));
        }
        _ => clauses.extend(ending(result)),
    }
    words::sentence(&capitalised(&clauses.join("; ")))
}

fn without_fault(result: &RunResult) -> String {
    match &result.stopped {
        Some(stop) if stop.cause == StopCause::Refused => format!("The drill was refused: {}", brief(&stop.detail)),
        Some(stop) => format!("The run was stopped before any fault: {}", brief(&stop.detail)),
        None if result.setting.mode == Mode::Watch => {
            format!("No cordon, drain, node loss or rollout was seen in {}, and no gap", seconds(result.duration_s))
        }
        None if !result.complete => "The record ends before any fault began".into(),
        None => "No step disrupted anything, so nothing was put to the test".into(),
    }
}

/// The longest of a watch's gaps that no fault accounts for.
fn unprovoked(result: &RunResult) -> Option<String> {
    let gaps = result.targets.iter().flat_map(|target| target.gaps.iter().map(move |gap| (target, gap)));
    let gaps: Vec<_> = gaps.filter(|(_, gap)| gap.fault.is_none() && result.setting.mode == Mode::Watch).collect();
    let (target, gap) = gaps.iter().max_by(|(_, a), (_, b)| a.duration_s.total_cmp(&b.duration_s))?;
    let (length, time) = (gap_length(gap), clock(result, gap.start_s));
    let mut clause =
        format!("with no fault to account for it, {} was {} for {length} from {time} UTC", target.name, state(gap));
    clause.extend(others_hand(result, gap).map(|change| format!(", around when {change}")));
    clause.extend((gaps.len() > 1).then(|| format!(", the longest of {} such gaps", gaps.len())));
    Some(clause)
}

fn state(gap: &Gap) -> String {
    let state = if gap.kind == GapKind::Total { "unavailable" } else { "partly unavailable" };
    // A few failures fall to some probes and not to others by chance.
    let is_local = !gap.spared_nodes.is_empty() && gap.failed >= FAILURES_AT_EACH * gap.nodes.len() as u64;
    if is_local { format!("{state} from {} alone", words::nodes(&gap.nodes)) } else { state.into() }
}

/// Of the gaps in a window that missed an objective, or else of all, the one that cost most time.
fn worst_gap(result: &RunResult) -> Option<(&TargetResult, &Gap, &FaultResult)> {
    let rank = |target: &TargetResult, gap: &Gap| {
        let mut misses = result.objectives.iter().filter(|objective| objective.met == Some(false));
        let missed = misses.any(|miss| miss.target == target.name && Some(miss.fault) == gap.fault);
        let share = if gap.sent == 0 { 1.0 } else { gap.failed as f64 / gap.sent as f64 };
        (missed, (gap.duration_s * 1e6 * share) as u64)
    };
    let gaps = result.targets.iter().flat_map(|target| target.gaps.iter().map(move |gap| (target, gap)));
    gaps.filter_map(|(target, gap)| Some((target, gap, result.faults.get(gap.fault?)?)))
        .max_by_key(|(target, gap, _)| rank(target, gap))
}

fn outage(result: &RunResult, target: &TargetResult, gap: &Gap, fault: &FaultResult) -> Vec<String> {
    let convergence = target.convergence.iter().find(|convergence| Some(convergence.fault) == gap.fault);
    let cause = format!("{} at {} UTC", action(result, fault), clock(result, fault.start_s));
    let state = state(gap);
    let (name, length) = (&target.name, gap_length(gap));
    let rival = others_hand(result, gap);
    let is_faults_doing = match &gap.cause {
        Some(found) if found.rule != GapCause::COINCIDED => found.by_fault,
        // With none of its endpoints touched, the order of events is all that is known.
        _ => convergence.is_none_or(|convergence| convergence.affected > 0),
    };
    let mut effect = match &rival {
        Some(rival) => format!(
            "{name} was {state} for {length} from {} UTC, around when {rival}, which no step asked for",
            clock(result, gap.start_s)
        ),
        None if is_faults_doing => format!("{cause} made {name} {state} for {length}"),
        None => format!("after {cause}, {name} was {state} for {length}"),
    };
    let gaps = result.targets.iter().flat_map(|target| &target.gaps).filter(|gap| gap.fault.is_some()).count();
    if gaps > 1 {
        effect += &format!(", the worst of {}", count(gaps, "gap"));
    }
    let failures = match gap.sent {
        0 => "no endpoint was serving".to_owned(),
        1 => "1 test request failed".to_owned(),
        sent => format!("{} test requests failed", share(gap.failed, sent)),
    };
    let mut clauses = vec![effect, failures + if gaps > 1 { " in it" } else { "" }];
    match rival {
        Some(_) => clauses.push(format!("{cause} need not be the cause")),
        None => clauses.extend(why(result, target, gap, convergence.and_then(|it| exposure(fault, it)))),
    }
    clauses.extend(unrecovered(result).or_else(|| other_miss(result)));
    if result.verdict == Verdict::Pass {
        if convergence.is_some_and(|convergence| convergence.reason == Some(Unconverged::Undone)) {
            clauses.push("the undo ended the gap before Kubernetes had missed the node".into());
        }
        clauses.push("that is within the objectives".into());
    }
    clauses
}

/// A gap's cause. Where that is the loss of the target's own pods, how many the fault took says it best.
fn why(result: &RunResult, target: &TargetResult, gap: &Gap, exposure: Option<String>) -> Option<String> {
    let is_plain = |cause: &GapCause| {
        cause.by_fault
            && cause.objects.iter().all(|object| result.is_own(target, object))
            && !matches!(
                cause.rule.as_str(),
                "connections-pinned"
                    | "stale-addresses"
                    | "preempted"
                    | "publish-not-ready"
                    | "no-readiness-probe"
                    | "readiness-path"
            )
    };
    match &gap.cause {
        Some(cause) if is_plain(cause) => exposure,
        Some(cause) => Some(cause.message.trim_end_matches('.').replace('`', "")),
        // A result from before causes were looked for.
        None if result.impact.is_empty() => exposure,
        None => Some(exposure.map(|it| it + ", but ").unwrap_or_default() + "the evidence names no cause"),
    }
}

fn unreplaced(result: &RunResult) -> Option<String> {
    let is_untested = convergences(result).any(|(_, convergence)| convergence.hold_ended_first);
    is_untested.then(|| "the hold ended before the pods were due to be replaced".to_owned())
}

fn overruns(result: &RunResult) -> Option<String> {
    let pods = result.faults.iter().map(|fault| fault.overran.len()).sum();
    (pods > 0).then(|| format!("{} needed longer to stop than the reclaim gave", count(pods, "pod")))
}

/// The lasting harm to workloads that are no targets or, if no request failed, their time down.
fn bystanders(result: &RunResult) -> Vec<String> {
    let named = |is_chosen: &dyn Fn(&Impact) -> bool| -> Vec<String> {
        let rows = result.impact.iter().filter(|row| row.target.is_none() && row.by_fault);
        rows.filter(|row| is_chosen(row)).map(|row| row.object.clone()).collect()
    };
    let told = |names: Vec<String>, one: &str, many: &str| {
        (!names.is_empty()).then(|| format!("{} {}", words::nodes(&names), if names.len() == 1 { one } else { many }))
    };
    let gone = told(named(&|row| row.gone_for_good), "is gone for good", "are gone for good");
    let short = told(named(&|row| row.is_lasting() && !row.gone_for_good), "has not come back", "have not come back");
    let is_untold = worst_gap(result).is_none() && other_miss(result).is_none();
    let down = named(&|row| is_untold && row.state == ImpactState::Down && !row.is_lasting());
    let down = told(down, "was down meanwhile", "were down meanwhile");
    [gone, short, down].into_iter().flatten().collect()
}

/// What others changed that could have caused a gap.
fn others_hand(result: &RunResult, gap: &Gap) -> Option<String> {
    let changes = gap.interference.iter().filter_map(|&index| result.interference.get(index));
    let (lost, rest): (Vec<_>, Vec<_>) = changes.partition(|change| change.kind == InterferenceKind::NodeLost);
    let mut nodes: Vec<_> = lost.iter().map(|node| node.object.trim_start_matches("Node ").to_owned()).collect();
    nodes.sort();
    match nodes.len() {
        0 | 1 => lost.iter().chain(&rest).next().map(|change| interference::told(change)),
        _ => Some(format!("nodes {} were lost", words::nodes(&nodes))),
    }
}

/// How many of the target's replicas the fault was aimed at.
fn exposure(fault: &FaultResult, convergence: &Convergence) -> Option<String> {
    if !fault.manner().is_aimed() {
        return None;
    }
    let mut hosts = convergence.nodes.clone();
    hosts.retain(|node| convergence.placement_before.contains_key(node));
    let hosts = if hosts.is_empty() { &convergence.nodes } else { &hosts };
    Some(words::replicas_on(convergence.affected, convergence.ready_before, hosts))
}

fn clean(result: &RunResult, first: &FaultResult) -> Vec<String> {
    let (action, time) = (action(result, first), clock(result, first.start_s));
    let cause = match result.faults.len() - 1 {
        0 => format!("{action} at {time} UTC"),
        more => format!("{action} at {time} UTC, and {} after it,", count(more, "more fault")),
    };
    // Requests to a target that nothing touched would swell the count, unless there is no other.
    let mut tested: Vec<_> = result.targets.iter().filter(|target| is_tested(result, target)).collect();
    if tested.is_empty() {
        tested.extend(&result.targets);
    }
    let (probed, watched): (Vec<_>, Vec<_>) = tested.into_iter().partition(|target| target.sends_requests());
    let named = |targets: &[&TargetResult]| match targets {
        [only] => only.name.clone(),
        all => count(all.len(), "target"),
    };
    let sent: u64 = probed.iter().flat_map(|target| &target.windows).map(|window| window.sent).sum();
    let mut effect = match sent {
        _ if probed.is_empty() => format!("{cause} left {} with a serving endpoint listed throughout", named(&watched)),
        0 => format!("no test request to {} was measured after {}", named(&probed), cause.trim_end_matches(',')),
        sent => format!("{cause} dropped none of {} test requests to {}", thousands(sent), named(&probed)),
    };
    if !probed.is_empty() && !watched.is_empty() {
        effect += &format!(", and {} had a serving endpoint listed throughout", named(&watched));
    }
    if let Some(miss) = unrecovered(result).or_else(|| other_miss(result)) {
        effect += &format!(", but {miss}");
        return vec![effect];
    }
    [effect].into_iter().chain(recovery(result)).collect()
}

fn is_tested(result: &RunResult, target: &TargetResult) -> bool {
    !result.not_tested.iter().any(|untested| untested.target.as_ref() == Some(&target.name))
}

fn untouched(result: &RunResult) -> Option<String> {
    // A watch is not meant to test everything.
    let untested = result.not_tested.iter().filter(|_| result.setting.mode != Mode::Watch);
    let names: Vec<_> = untested.filter_map(|untested| untested.target.clone()).collect();
    let verb = if names.len() == 1 { "was" } else { "were" };
    (!names.is_empty()).then(|| format!("{} {verb} not tested", words::nodes(&names)))
}

fn recovery(result: &RunResult) -> Option<String> {
    let affected = convergences(result).filter(|(target, convergence)| {
        is_tested(result, target)
            && convergence.reason != Some(Unconverged::NotAffected)
            && !convergence.hold_ended_first
    });
    let times: Vec<f64> = affected.map(|(_, convergence)| convergence.restored_s).collect::<Option<_>>()?;
    let slowest = times.iter().copied().reduce(f64::max)?;
    let qualifier = if times.len() > 1 { "at most " } else { "" };
    Some(format!("endpoints were back at full strength after {qualifier}{}", seconds(slowest)))
}

fn unrecovered(result: &RunResult) -> Option<String> {
    convergences(result).find_map(|(target, convergence)| {
        let wanted = count(convergence.wanted, "ready endpoint");
        if convergence.reason == Some(Unconverged::Never) {
            Some(format!("{} did not get back to {wanted} while the fault lasted", target.name))
        } else if convergence.scaled_in {
            Some(format!("{} was scaled in to {wanted} before it had recovered", target.name))
        } else {
            (convergence.assisted && !convergence.hold_ended_first)
                .then(|| format!("{} got back to {wanted} {}", target.name, words::assistance(convergence)))
        }
    })
}

/// A miss that the gap does not already tell of.
fn other_miss(result: &RunResult) -> Option<String> {
    let mut misses = result.objectives.iter().filter(|objective| objective.met == Some(false));
    let about_gaps = [Objective::NoFailedRequest, Objective::MaxGap, Objective::MinAvailability];
    if misses.clone().any(|miss| about_gaps.contains(&miss.objective)) {
        return None;
    }
    misses.next().map(|miss| {
        let name = objective_name(miss.objective).to_lowercase();
        let whose =
            if matches!(miss.objective, Objective::MaxDown | Objective::MaxTimeToAlert) { "their" } else { "its" };
        format!("{} missed {whose} objective for {name} ({}; wanted {})", miss.target, miss.observed, miss.limit)
    })
}

fn ending(result: &RunResult) -> Option<String> {
    match &result.stopped {
        None if !result.complete && result.setting.mode == Mode::Watch => Some("the watch had not ended".into()),
        _ if !result.complete => Some("the record ends before the run did".into()),
        Some(stop) if stop.cause != StopCause::NotRecovered => {
            let is_for_that = result.steps.last().is_some_and(|step| step.outcome == StepOutcome::Blocked);
            let blocked = blocked(result).filter(|_| is_for_that && stop.cause == StopCause::Step);
            blocked.or_else(|| Some(format!("the run was stopped early: {}", brief(&stop.detail))))
        }
        None if blocked(result).is_some() => blocked(result),
        _ if result.verdict == Verdict::Inconclusive => {
            Some(format!("{} this run cannot support a pass", if unrecovered(result).is_some() { "so" } else { "but" }))
        }
        _ => None,
    }
}

/// The budget that a fault gave up waiting for.
fn blocked(result: &RunResult) -> Option<String> {
    // A result from before `blocked` has only the step's outcome.
    let by_step = result
        .faults
        .last()
        .filter(|it| result.steps.get(it.step).is_some_and(|it| it.outcome == StepOutcome::Blocked));
    let fault = result.faults.iter().rfind(|fault| fault.blocked).or(by_step)?;
    let wait = fault.budget_waits.iter().max_by(|a, b| a.seconds.total_cmp(&b.seconds))?;
    let (budget, waited) = (&wait.budget, seconds(wait.seconds));
    let which = if result.faults.len() > 1 && !fault.nodes.is_empty() {
        format!(" of {}", words::nodes(&fault.nodes))
    } else {
        String::new()
    };
    Some(format!("the {}{which} did not finish, after waiting {waited} for budget {budget}", fault.kind.name()))
}

fn convergences(result: &RunResult) -> impl Iterator<Item = (&TargetResult, &Convergence)> {
    result.targets.iter().flat_map(|target| target.convergence.iter().map(move |convergence| (target, convergence)))
}

fn brief(detail: &str) -> String {
    clipped(detail.lines().next().unwrap_or_default(), 240)
}
