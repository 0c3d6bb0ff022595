//! Whether two runs asked the same question, and were both in a state to answer it.

use std::collections::BTreeSet;

use super::{Doubt, Figure, Measure, Movement, Side, pairs};
use crate::analysis::result::{RunResult, TargetResult};
use crate::journal::Route;
use crate::model::{Connections, StopCause, Verdict};
use crate::text::{count, some_of};

pub fn doubts(before: &RunResult, after: &RunResult, figures: &[Figure]) -> Vec<Doubt> {
    let mut doubts: Vec<_> = soundness(before, Side::Before).into_iter().chain(soundness(after, Side::After)).collect();
    let names = |result: &RunResult| some_of(result.targets.iter().map(|target| &target.name), 8);
    let pairs = pairs(before, after);
    if pairs.len() < before.targets.len().max(after.targets.len()) {
        doubts.push(differs("The targets differ", &names(before), &names(after)));
    }
    for [(_, old), (_, new)] in pairs {
        let different = probing(old).into_iter().zip(probing(new)).filter(|((_, old), (_, new))| old != new);
        let name = &old.name;
        doubts.extend(
            different.map(|((what, old), (_, new))| differs(&format!("The {what} of {name} differs"), &old, &new)),
        );
    }
    doubts.extend(faults_differ(before, after));
    doubts.extend(rounds_differ(before, after));
    let cut_off =
        figures.iter().filter(|figure| figure.measure == Measure::Gap && figure.movement == Movement::Unknown);
    if doubts.is_empty() {
        doubts.extend(cut_off.map(|figure| {
            Doubt::fatal(format!("The longest gap of {} was not measured to its end in both runs.", figure.target))
        }));
    }
    doubts
}

pub fn notes(before: &RunResult, after: &RunResult) -> Vec<String> {
    let (old, new) = (&before.setting, &after.setting);
    let mut notes = Vec::new();
    if old.cluster_uid != new.cluster_uid {
        notes.push("The runs were on different clusters.".to_owned());
    }
    if old.kubernetes != new.kubernetes {
        notes.push(format!("Kubernetes went from {} to {}.", old.kubernetes, new.kubernetes));
    }
    let [old, new] = [before, after].map(limits);
    if old != new {
        notes.push("The objectives differ, so the two runs' own verdicts cannot be set against each other.".to_owned());
    }
    for (result, side) in [(before, Side::Before), (after, Side::After)] {
        for target in result.targets.iter().filter(|target| target.gaps.iter().any(|gap| gap.fault.is_none())) {
            let (run, name) = (side.run(), &target.name);
            notes.push(format!("{run} saw {name} fail before any fault; such errors are not subtracted."));
        }
    }
    notes
}

/// What the playbook asked of requests. The endpoints wanted are left out, since they follow the replicas.
fn limits(result: &RunResult) -> BTreeSet<[&str; 3]> {
    let set =
        result.objectives.iter().filter(|each| !matches!(&*each.objective, "endpoints_restored" | "max_convergence"));
    set.map(|each| [&*each.target, &*each.objective, &*each.limit]).collect()
}

impl Side {
    fn run(self) -> &'static str {
        if self == Self::Before { "The first run" } else { "The second run" }
    }
}

fn differs(what: &str, before: &str, after: &str) -> Doubt {
    Doubt::fatal(format!("{what}: {before} before, {after} after."))
}

/// A run that failed is believed so far, even if it was cut short: it can only have been worse.
fn soundness(result: &RunResult, side: Side) -> Option<Doubt> {
    let run = side.run();
    let stop = result.stopped.as_ref().filter(|stop| stop.cause != StopCause::NotRecovered);
    let text = match (stop, result.doubts.first()) {
        _ if !result.complete => return Some(Doubt::fatal(format!("{run} is incomplete: its journal has no end."))),
        (Some(stop), _) => format!("{run} was stopped early: {}.", stop.detail.trim_end_matches('.')),
        (None, Some(doubt)) => format!("{run} is in doubt. {doubt}"),
        _ if matches!(result.verdict, Verdict::Pass | Verdict::Fail) => return None,
        _ => format!("{run} was {}.", result.verdict.name()),
    };
    Some(if result.verdict == Verdict::Fail { Doubt::flattering(side, text) } else { Doubt::fatal(text) })
}

fn probing(target: &TargetResult) -> Vec<(&'static str, String)> {
    let service = target.service.clone().unwrap_or("none".into());
    let mut settings = vec![("rate", format!("{} requests a second", target.rate)), ("Service", service)];
    if let Some(probe) = &target.probe {
        // A ClusterIP is new whenever its Service is made again.
        let path = probe.url.splitn(4, '/').nth(3).unwrap_or_default();
        let path = match probe.route {
            Route::ClusterIp => format!("/{path} on the ClusterIP"),
            Route::ApiProxy => format!("/{path} through the API server"),
            Route::Url => probe.url.clone(),
        };
        let connections = if probe.connections == Connections::Fresh { "fresh" } else { "reused" };
        settings.extend([
            ("path", format!("{} {path}", probe.method)),
            ("connection mode", connections.into()),
            ("timeout", format!("{} s", probe.timeout_s)),
            ("test of success", probe.expect.clone()),
            ("`gap_merge`", format!("{} s", probe.gap_merge_s)),
        ]);
    }
    settings
}

/// Which nodes were hit is a matter of exposure. A run that was stopped may lack the later faults.
fn faults_differ(before: &RunResult, after: &RunResult) -> Option<Doubt> {
    let [old, new] = [before, after].map(first_round);
    let cut_short =
        |result: &RunResult, some: &[String], all: &[String]| result.stopped.is_some() && all.starts_with(some);
    let list = |faults: &[String]| if faults.is_empty() { "none".into() } else { some_of(faults, 4) };
    let text = format!("The faults differ: {} before; {} after.", list(&old), list(&new));
    match () {
        () if old == new => None,
        () if cut_short(before, &old, &new) => Some(Doubt::flattering(Side::Before, text)),
        () if cut_short(after, &new, &old) => Some(Doubt::flattering(Side::After, text)),
        () => Some(Doubt::fatal(text)),
    }
}

fn first_round(result: &RunResult) -> Vec<String> {
    let faults = result.faults.iter().filter(|fault| fault.round <= 1).map(|fault| {
        let nodes = (!fault.nodes.is_empty()).then(|| format!(" of {}", count(fault.nodes.len(), "node")));
        let options = (!fault.options.is_empty()).then(|| format!(" ({})", fault.options));
        format!("{}{}{}", fault.kind.name(), nodes.unwrap_or_default(), options.unwrap_or_default())
    });
    faults.collect()
}

fn rounds_differ(before: &RunResult, after: &RunResult) -> Option<Doubt> {
    let [old, new] = [before, after].map(|result| result.rounds.len().max(1));
    let (first, second) = (count(old, "round"), count(new, "round"));
    let text = format!("The first run had {first} and the second {second}; the worst of fewer tends to look better.");
    (old != new).then(|| Doubt::flattering(if old < new { Side::Before } else { Side::After }, text))
}
