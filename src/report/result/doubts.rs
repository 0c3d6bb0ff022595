//! The sentence for each doubt.

use crate::analysis::conclusion::Conclusion;
use crate::analysis::doubts::{Doubt, DoubtKind, DoubtSubject};
use crate::report::words::{blind_cause, capitalised};
use crate::text;

pub fn sentence(conclusion: &Conclusion, doubt: &Doubt) -> String {
    let clause = clause(doubt.kind);
    match doubt.about {
        DoubtSubject::Run => format!("{}.", capitalised(&clause)),
        DoubtSubject::Round(round) if conclusion.rounds.len() > 1 => format!("In round {round} {clause}."),
        DoubtSubject::Round(_) => format!("In this run {clause}."),
        DoubtSubject::Window { target, fault } => {
            format!(
                "{}, step {}: {clause}.",
                conclusion.header.targets[target.0].name,
                conclusion.faults[fault.0].step + 1
            )
        }
    }
}

fn clause(kind: DoubtKind) -> String {
    match kind {
        DoubtKind::NothingMeasured => "no request was measured in the fault's window".into(),
        DoubtKind::MuchUnmeasured { share, cause } => format!(
            "{:.1}% of the fault's window went unmeasured ({}); repeat it from a quieter machine, or at a lower rate",
            share * 100.0,
            blind_cause(cause)
        ),
        DoubtKind::CouldHideMiss { seconds, cause } => format!(
            "{} went unmeasured ({}), which could hide a missed objective",
            text::seconds(seconds),
            blind_cause(cause)
        ),
        DoubtKind::LatencyUnmeasured { share } => format!(
            "the control URL was down for {:.1}% of the fault's window, so the latency of that time is unknown",
            share * 100.0
        ),
        DoubtKind::GapStillOpen => {
            "requests were still failing when the run ended, so the gap's length is unknown".into()
        }
        DoubtKind::RecordEndedBeforeRecovery => "the record ends before its endpoints were seen to recover".into(),
        DoubtKind::WatchLost => "its endpoints went unwatched while their recovery was pending".into(),
        DoubtKind::NoTraceOfDeath => {
            "no endpoint was withdrawn and no request failed, so nothing shows that the node went down".into()
        }
        DoubtKind::ViaApiProxy => {
            "it was reached through the API server's proxy, which bypasses kube-proxy and so can \
            prove an outage but not its absence"
                .into()
        }
        DoubtKind::NoFault => "no step was a fault, so nothing was tested; add a drain, kill or the like".into(),
        DoubtKind::NoEndpointAffected => {
            "no watched endpoint was affected, so nothing was tested; aim it at a target's pods, as `hosting` does"
                .into()
        }
        DoubtKind::NoPodDisplaced => {
            "no pod is known to have been displaced; give a target its `service`, or choose other nodes".into()
        }
        DoubtKind::NotSettled => "the targets had not settled when the wait for recovery ran out".into(),
        DoubtKind::DamagedJournal { lines } => {
            format!("the journal is damaged: {} could not be read, so figures may be wrong", text::count(lines, "line"))
        }
    }
}
