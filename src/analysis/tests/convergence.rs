use super::*;
use crate::analysis::doubts::DoubtKind;
use crate::analysis::live::{self, Unsettled};
use crate::analysis::result::{Convergence, Unconverged};

fn last(result: RunResult) -> Convergence {
    result.targets[0].convergence.last().unwrap().clone()
}

fn unsettled(analysis: &Analysis) -> Option<Unsettled> {
    live::unsettled(analysis.log(), Time::from_seconds(10.0), 1.0).map(|(_, why)| why)
}

/// The definitions, read off a table of who was ready at each whole second.
fn naive(ready: &[Vec<bool>], on_node: &[bool], began: usize, gave_up: usize) -> (Option<usize>, Option<usize>) {
    let count = |second: usize| ready[second].iter().filter(|&&ready| ready).count();
    let affected: Vec<_> = (0..on_node.len()).filter(|&pod| on_node[pod] && ready[began][pod]).collect();
    let has_stopped = |pod: usize, by: usize| (began..=by).any(|second| !ready[second][pod]);
    let withdrawn =
        (began..=gave_up).find(|&by| !affected.is_empty() && affected.iter().all(|&pod| has_stopped(pod, by)));
    let holds = |from: usize| (from..from + SETTLE_S as usize).all(|second| count(second) >= count(began));
    let restored = withdrawn.and_then(|withdrawn| (withdrawn..=gave_up).find(|&from| holds(from)));
    (withdrawn.map(|at| at - began), restored.map(|at| at - began))
}

#[test]
fn convergence_agrees_with_a_naive_model() {
    let (began, gave_up, end) = (5, 30, 40);
    let mut outcomes = std::collections::BTreeSet::new();
    for seed in 0..400 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let pods = rng.usize(1..8);
        let on_node: Vec<_> = (0..pods).map(|_| rng.u8(..3) == 0).collect();
        let mut ready: Vec<Vec<bool>> = vec![(0..pods).map(|_| rng.bool()).collect()];
        for second in 1..=end {
            ready.push(ready[second - 1].iter().map(|&was| was ^ (rng.u8(..12) == 0)).collect());
        }

        let mut script = Script { entries: Vec::new(), ..Script::new() };
        for (second, row) in ready.iter().enumerate() {
            // An endpoint that is not ready may be listed so, or not at all.
            let (changed, removed): (Vec<_>, Vec<_>) = (0..pods)
                .map(|pod| endpoint(&format!("p{pod}"), if on_node[pod] { "n1" } else { "n2" }, row[pod]))
                .partition(|endpoint| endpoint.ready || rng.bool());
            let removed = removed.into_iter().map(|endpoint| endpoint.id).collect();
            script = script.at(second as f64, Record::Endpoints { target: 0, changed, removed });
        }
        let script =
            script.fault(began as f64 + 0.5, StepKind::Drain, "n1").at(gave_up as f64 + 0.5, Record::RecoveryTimedOut);
        let found = last(script.end(end as f64));

        let (withdrawn, restored) = naive(&ready, &on_node, began, gave_up);
        let seconds = |after: Option<usize>| after.map(|after| after as f64 - 0.5);
        assert_eq!((found.withdrawn_s, found.restored_s), (seconds(withdrawn), seconds(restored)), "seed {seed}");
        assert_eq!(found.reason.is_none(), restored.is_some(), "seed {seed}");
        outcomes.insert((found.affected > 0, withdrawn.is_some(), restored.is_some()));
    }
    assert_eq!(outcomes.len(), 4, "the seeds must cover every outcome: {outcomes:?}");
}

#[test]
fn a_recovery_that_does_not_last_is_not_the_recovery() {
    let script = Script::recovered().flip(16.0, "d", "n2", false).flip(19.0, "d", "n2", true);
    assert_eq!(last(script.end(30.0)).restored_s, Some(9.0));
}

#[test]
fn what_did_not_happen_has_a_reason_and_no_time() {
    let stop = Record::Stopped(Stop { cause: StopCause::Signal, detail: String::new() });
    let lost = Record::WatchLost { target: 0, since: Time::from_seconds(12.0) };
    for (script, reason) in [
        (Script::new().fault(10.0, StepKind::Drain, "n4"), Unconverged::NotAffected),
        (
            Script::drained().at(20.0, Record::RecoveryTimedOut).undo(20.0, false).flip(22.0, "d", "n1", true),
            Unconverged::Never,
        ),
        (Script::drained().at(12.0, stop).flip(15.0, "d", "n1", true), Unconverged::Undone),
        (Script::recovered().fault(12.0, StepKind::Drain, "n2").flip(16.0, "e", "n3", true), Unconverged::Superseded),
        (Script::recovered().at(13.0, lost).at(14.9, Record::WatchResumed { target: 0 }), Unconverged::WatchLost),
    ] {
        let first = script.end(30.0).targets[0].convergence[0].clone();
        assert_eq!((first.restored_s, first.reason), (None, Some(reason)));
    }
}

#[test]
fn a_lost_watch_takes_the_time_only_of_a_withdrawal_that_falls_in_it() {
    let lost_until = |resumed: f64| {
        let lost = Record::WatchLost { target: 0, since: Time::from_seconds(12.0) };
        let script = Script::new().fault(10.0, StepKind::Kill, "n1").flip(20.0, "a", "n1", false);
        let script = script.at(13.5, lost).at(resumed, Record::WatchResumed { target: 0 });
        script.at(25.0, Record::RecoveryTimedOut).end(30.0)
    };
    let told = |it: Convergence| (it.withdrawn_s, it.withdrawn_unseen, it.reason);
    assert_eq!(told(last(lost_until(13.7))), (Some(10.0), false, Some(Unconverged::Never)));
    for resumed in [19.8, 20.2] {
        assert_eq!(told(last(lost_until(resumed))), (None, true, Some(Unconverged::Never)));
    }
}

#[test]
fn an_unfinished_record_is_blamed_only_for_a_recovery_that_it_cuts_off() {
    let unseen = |script: Script| {
        let doubts = script.until(30.0).conclusion().doubts.into_iter().map(|doubt| doubt.kind);
        Vec::from_iter(doubts.filter(|it| matches!(it, DoubtKind::WatchLost | DoubtKind::RecordEndedBeforeRecovery)))
    };
    let lost = Record::WatchLost { target: 0, since: Time::from_seconds(12.0) };
    let interrupted = Script::recovered().at(13.0, lost).at(14.9, Record::WatchResumed { target: 0 });
    assert_eq!(unseen(interrupted), [DoubtKind::WatchLost]);
    assert_eq!(unseen(Script::drained()), [DoubtKind::RecordEndedBeforeRecovery]);
}

#[test]
fn a_later_fault_still_wants_the_baselines_count() {
    let script =
        Script::drained().fault(12.0, StepKind::Drain, "n2").flip(13.0, "b", "n2", false).flip(15.0, "d", "n3", true);
    let second = last(script.at(25.0, Record::RecoveryTimedOut).end(30.0));
    assert_eq!((second.wanted, second.ready_before, second.reason), (3, 2, Some(Unconverged::Never)));
}

#[test]
fn wanted_follows_an_autoscaler_down_but_not_up() {
    let desired = |replicas| Record::Desired { target: 0, replicas };
    let down = last(Script::drained().at(13.0, desired(2)).end(30.0));
    assert_eq!((down.wanted, down.restored_s), (2, Some(3.0)));
    let up = last(Script::recovered().at(13.0, desired(9)).end(30.0));
    assert_eq!((up.wanted, up.restored_s), (3, Some(5.0)));
}

#[test]
fn the_run_waits_until_the_endpoints_have_held_and_the_requests_are_quiet() {
    let pending = |script: Script, now| unsettled(&script.until(now));
    assert_eq!(pending(Script::drained(), 14.0), Some(Unsettled::TooFewReady { ready: 2, wanted: 3 }));
    assert_eq!(pending(Script::recovered(), 16.9), Some(Unsettled::NotHeld));
    let bystander = Script::drained().fault(12.0, StepKind::Drain, "n4");
    assert_eq!(pending(bystander, 14.0), Some(Unsettled::TooFewReady { ready: 2, wanted: 3 }));
    assert_eq!(pending(Script::recovered(), 17.0), None);
    let failing = Script::recovered().requests(16.0, 16.01, Outcome::Failed(requests::Class::Reset));
    assert_eq!(pending(failing, 17.0), Some(Unsettled::NotQuiet { settle: Duration::from_secs(2) }));
}

#[test]
fn a_rollout_is_not_over_when_its_first_pod_is_ready_and_not_yet_an_endpoint() {
    let pod = |ready| Record::Pod(PodState { uid: "d".into(), targets: vec![0], ready, ..PodState::default() });
    let script = Script::new().fault(10.0, StepKind::Exec, "").at(10.1, pod(false)).at(15.0, pod(true));
    assert_eq!(unsettled(&script.until(15.05)), Some(Unsettled::PodsMoving));
}

#[test]
fn a_scale_is_followed_past_a_fault_that_does_not_touch_its_target() {
    let mut script = Script::new().fault(10.0, StepKind::Scale, "");
    for entry in &mut script.entries {
        if let Record::FaultBegan(start) = &mut entry.record {
            start.wanted = vec![(0, 4)];
        }
    }
    let result = script.fault(11.0, StepKind::Drain, "n4").flip(14.0, "d", "n2", true).end(20.0);
    assert_eq!(result.targets[0].convergence[0].restored_s, Some(4.0));
}

#[test]
fn a_fault_that_names_pods_and_no_node_affects_its_victims_alone() {
    let taken = || Script::new().take_pods(10.0, &["a"]).flip(10.5, "a", "n1", false).flip(15.0, "d", "n2", true);
    let result = taken().requests(10.5, 10.7, Outcome::Failed(requests::Class::Refused)).end(20.0);
    let headline = crate::report::headline(&result);
    assert!(headline.contains("1 pod of checkout at") && headline.contains("one of three replicas was chosen"));
    let compared = crate::analysis::compare::compare(&result, &result, &[]);
    assert_eq!((compared.exposure[0].before.affected, compared.exposure[0].before.ready), (1, Some(3)));
    let found = last(result);
    assert_eq!((found.affected, found.withdrawn_s, found.restored_s), (1, Some(0.5), Some(5.0)));
    assert_eq!(found.breakdown.unwrap().phases[0].name, "eviction");

    let bystander = Script::new().take_pods(10.0, &["other"]).flip(11.0, "d", "n2", true);
    assert_eq!(last(bystander.end(20.0)).reason, Some(Unconverged::NotAffected));
}

#[test]
fn a_death_that_was_never_detected_gives_the_advice_on_detection_once() {
    let breakdown = last(Script::new().fault(10.0, StepKind::Kill, "n1").end(20.0)).breakdown.unwrap();
    assert_eq!(breakdown.longest, "detection (unfinished)");
    assert_eq!(breakdown.advice.concat().matches("taken off the grace period").count(), 1);
}
