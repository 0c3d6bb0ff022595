//! JUnit XML: a case for each objective, each untested thing and each accepted doubt, and three for the run itself, so
//! that only a pass is green.

use super::document::escape;
use super::headline;
use super::terminal::undo_script;
use super::words::{accepted, fault_name, objective_line};
use crate::analysis::result::{DoubtDetail, NotTested, ObjectiveResult, RunResult};
use crate::model::{DoubtId, StopCause, Verdict};

/// One `testcase` element.
struct Case {
    class: String,
    name: String,
    seconds: f64,
    /// `failure`, `error` or `skipped`, and its message.
    problem: Option<(&'static str, String)>,
}

pub fn junit(result: &RunResult) -> String {
    let mut cases: Vec<_> = result.objectives.iter().map(|objective| objective_case(result, objective)).collect();
    cases.extend(result.not_tested.iter().map(|untested| untested_case(result, untested)));
    cases.extend(result.accepted_doubts.iter().map(|doubt| accepted_case(result, doubt)));
    cases.extend(run_cases(result));
    let total = |element| cases.iter().filter(|case| case.problem.as_ref().is_some_and(|p| p.0 == element)).count();
    let totals = format!(
        r#"tests="{}" failures="{}" errors="{}" time="{:.3}""#,
        cases.len(),
        total("failure"),
        total("error"),
        result.duration_s
    );
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="gameday" {totals}>
  <testsuite name="{name}" {totals} skipped="{skipped}" timestamp="{timestamp}">
    <properties>
      <property name="verdict" value="{verdict}"/>
    </properties>
{cases}    <system-out>{headline}</system-out>
  </testsuite>
</testsuites>
"#,
        name = escape(&result.playbook),
        skipped = total("skipped"),
        timestamp = result.started_at.format("%Y-%m-%dT%H:%M:%S"),
        verdict = result.verdict.name(),
        cases = cases.iter().map(Case::xml).collect::<String>(),
        headline = escape(&headline(result)),
    )
}

fn objective_case(result: &RunResult, objective: &ObjectiveResult) -> Case {
    let element = match objective.met {
        Some(true) => None,
        Some(false) => Some("failure"),
        None => Some("skipped"),
    };
    Case {
        class: format!("{}.{}", result.playbook, objective.target),
        // CI systems merge cases of one name, and a playbook can drain a node twice.
        name: format!(
            "{} in fault {}: {}",
            objective.objective.name(),
            objective.fault.saturating_add(1),
            fault_name(result, objective.fault)
        ),
        seconds: result.faults.get(objective.fault).map_or(0.0, |fault| fault.end_s - fault.start_s),
        problem: element.map(|element| {
            let untested = if objective.tested { "" } else { "not tested: " };
            (element, format!("{untested}{}", objective_line(result, objective)))
        }),
    }
}

fn untested_case(result: &RunResult, untested: &NotTested) -> Case {
    Case {
        class: result.playbook.clone(),
        name: untested.what.clone(),
        seconds: 0.0,
        problem: Some(("skipped", format!("not tested: {}", untested.why))),
    }
}

fn accepted_case(result: &RunResult, doubt: &DoubtDetail) -> Case {
    Case {
        class: result.playbook.clone(),
        name: format!("accepted doubt {}", doubt.id.name()),
        seconds: 0.0,
        problem: Some(("skipped", accepted(doubt))),
    }
}

/// Why the result cannot be relied on, unless another case says so. A verdict that is no pass always shows in one.
fn doubt(result: &RunResult) -> Option<String> {
    let is_damaged = result.doubt_details.iter().any(|doubt| doubt.id == DoubtId::DamagedJournal);
    let is_unexplained = result.verdict == Verdict::Fail && result.objectives.iter().all(|it| it.met != Some(false));
    if !is_damaged && !is_unexplained && result.verdict != Verdict::Inconclusive {
        return None;
    }
    Some(match result.doubts.as_slice() {
        [] => format!("The run recorded the verdict {}.", result.verdict.name()),
        doubts => doubts.join(" "),
    })
}

fn run_cases(result: &RunResult) -> [Case; 3] {
    let unfinished = match &result.stopped {
        _ if !result.complete => Some("The journal ends before the run did.".to_owned()),
        Some(stop) if stop.cause != StopCause::NotRecovered => Some(stop.detail.clone()),
        _ => (result.verdict == Verdict::Aborted).then(|| headline(result)),
    };
    let left = (!result.restored).then(|| format!("Not undone:\n{}", undo_script(&result.changes).join("\n")));
    [("ran to its end", unfinished), ("was conclusive", doubt(result)), ("restored the cluster", left)].map(
        |(name, message)| Case {
            class: result.playbook.clone(),
            name: format!("the drill {name}"),
            seconds: 0.0,
            problem: message.map(|message| ("error", message)),
        },
    )
}

impl Case {
    fn xml(&self) -> String {
        let (class, name) = (escape(&self.class), escape(&self.name));
        let start = format!(r#"    <testcase classname="{class}" name="{name}" time="{:.3}""#, self.seconds);
        let Some((element, message)) = &self.problem else { return format!("{start}/>\n") };
        let message = escape(message);
        format!("{start}>\n      <{element} message=\"{message}\">{message}</{element}>\n    </testcase>\n")
    }
}
