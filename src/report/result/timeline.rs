//! The run as lines of text, folded so that 300 pods read as easily as three.

use std::collections::HashMap;
use std::time::Duration;

use super::changes::description;
use crate::analysis::conclusion::Conclusion;
use crate::analysis::impact::ImpactRow;
use crate::analysis::impact::harm::Reason;
use crate::analysis::log::timeline::{Happening, NodeChange, PodStage, ProbeChange};
use crate::analysis::result::{Gap, GapKind, Moment};
use crate::journal::AlertState;
use crate::model::{StepOutcome, Time};
use crate::report::interference;
use crate::report::words::step_name;
use crate::text::{self, thousands};

const READABLE_LINES: usize = 80;
const MOST_GAPS: usize = 10;

/// One happening in words.
struct Phrase {
    at: Time,
    text: String,
    /// The pod or the alert that it happened to. Phrases with one and the same text are folded together.
    pod: Option<String>,
}

/// A whole run's timeline, with the edges of each target's longest gaps.
pub(super) fn of(conclusion: &Conclusion) -> Vec<Moment> {
    let mut moments = readable(&conclusion.timeline.happenings);
    for (info, target) in conclusion.header.targets.iter().zip(&conclusion.targets) {
        let mut gaps: Vec<_> = target.traffic.gaps.iter().collect();
        gaps.sort_by(|a, b| b.duration_s.total_cmp(&a.duration_s));
        moments.extend(gaps.into_iter().take(MOST_GAPS).flat_map(|gap| gap_edges(&info.name, gap)));
    }
    let end_s = conclusion.duration_s;
    let harmed = conclusion.impact.iter().filter(|row| row.target.is_none() || is_preempted(row));
    moments.extend(harmed.take(MOST_GAPS).flat_map(|row| outage_edges(row, end_s)));
    moments.sort_by(|a, b| a.at_s.total_cmp(&b.at_s));
    moments
}

fn is_preempted(row: &ImpactRow) -> bool {
    matches!(row.reason, Some((Reason::Preempted { .. }, _)))
}

/// When a workload went down and came back.
fn outage_edges(row: &ImpactRow, end_s: f64) -> Vec<Moment> {
    let object = &row.profile.object;
    let began = match &row.reason {
        Some((Reason::Preempted { by }, _)) => format!("{object} is down, preempted by {by}"),
        _ => format!("{object} is down"),
    };
    let mut moments = Vec::new();
    for &(from_s, to_s) in row.lane.down.iter().take(MOST_GAPS) {
        moments.push(Moment { at_s: from_s, text: began.clone() });
        let text = format!("{object} is back, after {}", text::seconds(to_s - from_s));
        moments.extend((to_s < end_s).then_some(Moment { at_s: to_s, text }));
    }
    moments
}

/// Lines for a few happenings of a run in progress.
pub fn news(happenings: &[(Time, Happening)]) -> Vec<Moment> {
    fold(&phrases(happenings), Duration::from_secs(1))
}

/// Folds over ever longer spans until the timeline is short, or cannot get shorter.
fn readable(happenings: &[(Time, Happening)]) -> Vec<Moment> {
    let phrases = phrases(happenings);
    let mut span = Duration::from_millis(500);
    loop {
        let moments = fold(&phrases, span);
        if moments.len() <= READABLE_LINES || span > Duration::from_secs(60) {
            return moments;
        }
        span *= 2;
    }
}

fn gap_edges(target: &str, gap: &Gap) -> [Moment; 2] {
    let kind = if gap.kind == GapKind::Total { "total" } else { "partial" };
    let (length, failed) = (text::seconds(gap.duration_s), thousands(gap.failed));
    let ending = if gap.open { "was still open at the end" } else { "ended" };
    let (beginning, failures) = match gap.sent {
        0 => (format!("The last serving endpoint of {target} went"), String::new()),
        _ => (format!("Requests to {target} began to fail"), format!(", {failed} failed")),
    };
    [
        Moment { at_s: gap.start_s, text: beginning },
        Moment {
            at_s: gap.start_s + gap.duration_s,
            text: format!("The {kind} gap of {target} {ending}: {length}{failures}"),
        },
    ]
}

fn phrases(happenings: &[(Time, Happening)]) -> Vec<Phrase> {
    happenings.iter().map(|(at, happening)| phrase(*at, happening)).collect()
}

fn phrase(at: Time, happening: &Happening) -> Phrase {
    let plain = |text: String| Phrase { at, text, pod: None };
    let about = |pod: &str, text: String| Phrase { at, text, pod: Some(pod.to_owned()) };
    match happening {
        Happening::EndpointFlipped { target, pod, ready } => {
            about(pod, format!("Endpoint of {target} {}", if *ready { "ready" } else { "withdrawn" }))
        }
        Happening::WatchLost { target } => plain(format!("Lost sight of the endpoints of {target}")),
        Happening::WatchResumed { target } => plain(format!("Watching the endpoints of {target} again")),
        Happening::PodReached { stage, pod, node } => {
            about(&format!("{pod} on {}", node.as_deref().unwrap_or("no node")), pod_stage(*stage).into())
        }
        Happening::PodHeldUp { pod, trouble } => about(pod, format!("Pod held up ({})", text::clipped(trouble, 160))),
        Happening::PodGone { pod } => about(pod, pod_stage(PodStage::Stopped).into()),
        Happening::Node { node, change } => plain(format!("Node {node} {}", node_change(*change))),
        Happening::Probe { node, change } => plain(match change {
            ProbeChange::Silent => format!("The probe on {node} fell silent"),
            ProbeChange::Heard => format!("The probe on {node} is heard again"),
            ProbeChange::GaveWay => format!("The probe on {node} was removed, since a pod needed its room"),
            ProbeChange::Moved { to } => format!("A probe on {to} takes over from that on {node}, which has gone"),
        }),
        Happening::Outside(change) => plain(interference::happening(change)),
        Happening::Alert { name, state } => about(&text::clipped(name, 100), alert_state(*state).into()),
        Happening::AlertsInSight { seen: false } => plain("Prometheus does not answer".into()),
        Happening::AlertsInSight { seen: true } => plain("Prometheus answers again".into()),
        Happening::RoundBegan { round, rounds } => plain(format!("Round {round} of {rounds} began")),
        Happening::StepBegan { number, kind, nodes, subject } => {
            plain(format!("Step {number} began: {}", step_name(*kind, nodes, subject)))
        }
        Happening::StepEnded { number, outcome } => plain(format!("Step {number} {}", step_ending(*outcome))),
        Happening::TurnBegan { kind, nodes } => plain(format!("Next in turn: {} {}", kind.name(), nodes.join(", "))),
        Happening::FaultSighted { kind, nodes, subject } => {
            plain(format!("A fault began: {}", step_name(*kind, nodes, subject)))
        }
        Happening::FaultBlocked { detail } => plain(format!("Gave up on the drain, and will go on: {detail}")),
        Happening::EvictionBlocked { pod, budget } => about(pod, format!("Eviction waits for budget {budget}")),
        Happening::Reclaimed { pod } => about(pod, "Deleted".into()),
        Happening::PacketsDropped { node, packets } => {
            plain(format!("The kernel of {node} has dropped {} for its pods", text::count(*packets as usize, "packet")))
        }
        Happening::Evicted { pod } => about(pod, "Evicted".into()),
        Happening::CommandEnded { command, undo, status } => {
            plain(format!("{} ended ({status}): {}", if *undo { "Undo" } else { "Command" }, text::shell(command)))
        }
        Happening::UndoBegan(change) => plain(format!("Undoing: {}", description(change))),
        Happening::UndoEnded(change) => {
            let outcome = if change.undone { "Undone" } else { "NOT undone" };
            let why = change.detail.as_ref().map(|detail| format!(" ({detail})")).unwrap_or_default();
            plain(format!("{outcome}: {}{why}", description(change)))
        }
        Happening::Waiting { what } => plain(format!("Waiting for {what}")),
        Happening::RecoveryTimedOut => plain("The wait for recovery ran out".into()),
        Happening::Stopping { detail } => plain(format!("Stopping: {detail}")),
        Happening::Note { text } => plain(text.clone()),
    }
}

fn pod_stage(stage: PodStage) -> &'static str {
    match stage {
        PodStage::Scheduled => "New pod scheduled",
        PodStage::Terminating => "Pod told to stop",
        PodStage::Stopped => "Pod stopped",
    }
}

fn alert_state(state: AlertState) -> &'static str {
    match state {
        AlertState::Pending => "Alert pending",
        AlertState::Firing => "Alert fired",
        AlertState::Inactive => "Alert ended",
    }
}

fn node_change(change: NodeChange) -> &'static str {
    match change {
        NodeChange::Cordoned => "is cordoned",
        NodeChange::Uncordoned => "is schedulable again",
        NodeChange::Ready => "is Ready",
        NodeChange::NotReady => "is not ready",
        NodeChange::Tainted => "is tainted NoExecute",
        NodeChange::Untainted => "lost its NoExecute taint",
        NodeChange::Gone => "is gone",
    }
}

fn step_ending(outcome: StepOutcome) -> &'static str {
    match outcome {
        StepOutcome::Done => "is done",
        StepOutcome::Blocked => "stayed blocked",
        StepOutcome::Failed => "failed",
        StepOutcome::Aborted | StepOutcome::Unknown => "was cut short",
    }
}

/// Joins into one line what happened alike to several pods within `span`.
fn fold(phrases: &[Phrase], span: Duration) -> Vec<Moment> {
    let mut groups: Vec<Vec<&Phrase>> = Vec::new();
    let mut latest: HashMap<&str, usize> = HashMap::new();
    for phrase in phrases {
        match latest.get(phrase.text.as_str()) {
            Some(&group) if phrase.pod.is_some() && phrase.at - groups[group][0].at <= span => {
                groups[group].push(phrase);
            }
            _ => {
                latest.insert(&phrase.text, groups.len());
                groups.push(vec![phrase]);
            }
        }
    }
    groups.iter().map(|group| Moment { at_s: group[0].at.seconds(), text: line(group) }).collect()
}

fn line(group: &[&Phrase]) -> String {
    let first = group[0];
    let pods = text::some_of(group.iter().filter_map(|phrase| phrase.pod.as_ref()), 3);
    let lasted = (group[group.len() - 1].at - first.at).as_secs_f64();
    match &first.pod {
        None => first.text.clone(),
        Some(_) if lasted < 0.5 => format!("{}: {pods}", first.text),
        Some(_) => format!("{}, over {}: {pods}", first.text, text::seconds(lasted)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn three_hundred_pods_fold_into_a_page_that_still_counts_them_all() {
        let mut happenings = vec![(Time::ZERO, Happening::Note { text: "Step 1 began".into() })];
        for pod in 0..300 {
            happenings.push((Time(pod * 400_000), Happening::Evicted { pod: format!("p{pod}") }));
            happenings.push((Time(pod * 400_000 + 1), Happening::PodGone { pod: format!("p{pod}") }));
        }
        let moments = readable(&happenings);
        assert_eq!(moments.len(), 57);
        assert_eq!(moments[0].text, "Step 1 began");
        assert_eq!(moments[1].text, "Evicted, over 4 s: p0, p1, p2 and 8 more");
    }
}
