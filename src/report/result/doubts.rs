//! A run's doubts, and what it did not test, each put where it belongs.

use crate::analysis::conclusion::Conclusion;
use crate::analysis::doubts::{Doubt, DoubtKind, DoubtSubject};
use crate::analysis::result::{DoubtDetail, NotTested};
use crate::analysis::untested::{Unproved, Untested};
use crate::model::{LeftOut, Mode};
use crate::report::doubts;
use crate::report::words::{self, step_name};
use crate::text::count;

/// A rehearsal or a watch has many faults, so what holds of a target in several is said once, at the first.
pub fn details<'a>(conclusion: &Conclusion, doubts: impl Iterator<Item = &'a Doubt>) -> Vec<DoubtDetail> {
    let mut alike: Vec<(&Doubt, usize)> = Vec::new();
    for doubt in doubts {
        let repeats = |first: &Doubt| match (first.about, doubt.about) {
            (DoubtSubject::Window { target: one, .. }, DoubtSubject::Window { target: other, .. }) => {
                conclusion.header.setting.mode != Mode::Drill && one == other && first.kind == doubt.kind
            }
            _ => false,
        };
        match alike.iter_mut().find(|(first, _)| repeats(first)) {
            Some((_, more)) => *more += 1,
            None => alike.push((doubt, 0)),
        }
    }
    alike.into_iter().map(|(doubt, more)| detail(conclusion, doubt, more)).collect()
}

/// `more` is how many further faults it holds of.
fn detail(conclusion: &Conclusion, doubt: &Doubt, more: usize) -> DoubtDetail {
    // One step of a rehearsal has all its faults, and nobody wrote the steps of a watch.
    let step = |index: usize| {
        let (fault, header) = (&conclusion.faults[index], &conclusion.header);
        let name = step_name(fault.kind, &fault.nodes, conclusion.steps.get(fault.step).map_or("", |it| &it.subject));
        match header.setting.mode {
            Mode::Drill => format!("step {}", fault.step + 1),
            Mode::Rehearsal => name,
            Mode::Watch => format!("{name} at {}", words::clock_after(header.started_at, fault.start_s)),
        }
    };
    let (place, target, fault) = match doubt.about {
        DoubtSubject::Run => (None, None, None),
        DoubtSubject::Round(round) if conclusion.rounds.len() > 1 => (Some(format!("In round {round}")), None, None),
        DoubtSubject::Round(_) => (Some("In this run".to_owned()), None, None),
        DoubtSubject::Fault(fault) => (Some(format!("{}:", words::capitalised(&step(fault.0)))), None, Some(fault.0)),
        DoubtSubject::Window { target, fault } => {
            let name = conclusion.header.targets[target.0].name.clone();
            let others = if more > 0 { format!(" and {}", count(more, "later fault")) } else { String::new() };
            (Some(format!("{name}, {}{others}:", step(fault.0))), Some(name), Some(fault.0))
        }
    };
    doubts::detail(&doubt.kind, place, target, fault)
}

pub fn not_tested(conclusion: &Conclusion, untested: &Untested) -> NotTested {
    let unrun = if conclusion.complete { "it never ran" } else { "the record ends before it" };
    let (step, target, what, why) = match untested {
        Untested::Step { index, step } => {
            let name = step_name(step.kind, &step.nodes, &step.subject);
            (Some(*index), None, format!("step {} ({name})", index + 1), unrun)
        }
        Untested::Rounds { from } => match conclusion.header.setting.rounds {
            last if last == *from => (None, None, format!("round {last}"), unrun),
            last => (None, None, format!("rounds {from} to {last}"), "the run ended first"),
        },
        Untested::Target(target, why) => {
            let name = conclusion.header.targets[target.0].name.clone();
            return NotTested { step: None, target: Some(name.clone()), what: name, why: unproved(why) };
        }
    };
    NotTested { step, target, what, why: why.to_owned() }
}

pub fn left_out(LeftOut { service, why }: &LeftOut) -> NotTested {
    NotTested { step: None, target: None, what: format!("Service {service}"), why: why.describe().to_owned() }
}

/// Why nothing can be said of a target, as a clause.
pub fn unproved(why: &Unproved) -> String {
    match why {
        Unproved::Untouched => "no fault was seen to touch it".into(),
        Unproved::Blocked { nodes, budget: Some(budget) } if !nodes.is_empty() => {
            format!("budget {budget} blocked the drain of {}", words::nodes(nodes))
        }
        Unproved::Blocked { budget: Some(budget), .. } => format!("budget {budget} blocked its eviction"),
        Unproved::Blocked { budget: None, .. } => "its pods could not be evicted".into(),
        Unproved::Uncovered(why) => why.describe(),
        Unproved::Unreached => "the run ended before its turn".into(),
        Unproved::InDoubt(DoubtKind::NoReadinessProbe { .. }) => {
            "no readiness probe, so its endpoints cannot show its harm".into()
        }
        Unproved::InDoubt(kind) => doubts::clause(kind),
    }
}
