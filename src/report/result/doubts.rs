//! A run's doubts, and what it did not test, each put where it belongs.

use crate::analysis::conclusion::Conclusion;
use crate::analysis::doubts::{Doubt, DoubtSubject};
use crate::analysis::result::{DoubtDetail, NotTested};
use crate::analysis::untested::Untested;
use crate::report::doubts;
use crate::report::words::step_name;

pub fn detail(conclusion: &Conclusion, doubt: &Doubt) -> DoubtDetail {
    let step = |fault: usize| conclusion.faults[fault].step + 1;
    let (place, target, fault) = match doubt.about {
        DoubtSubject::Run => (None, None, None),
        DoubtSubject::Round(round) if conclusion.rounds.len() > 1 => (Some(format!("In round {round}")), None, None),
        DoubtSubject::Round(_) => (Some("In this run".to_owned()), None, None),
        DoubtSubject::Fault(fault) => (Some(format!("Step {}:", step(fault.0))), None, Some(fault.0)),
        DoubtSubject::Window { target, fault } => {
            let name = conclusion.header.targets[target.0].name.clone();
            (Some(format!("{name}, step {}:", step(fault.0))), Some(name), Some(fault.0))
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
        Untested::Target(target) => {
            let name = conclusion.header.targets[target.0].name.clone();
            (None, Some(name.clone()), name, "no fault was seen to touch it")
        }
    };
    NotTested { step, target, what, why: why.to_owned() }
}
