use super::*;
use crate::analysis::doubts::{Damage, DoubtKind};
use crate::journal::requests::{Blindness, Class};
use crate::runs::replay;
use crate::terminal::exit::Exit;

const REFUSED: Outcome = Outcome::Failed(Class::Refused);
const LATE: Outcome = Outcome::Unmeasured(Blindness::Late);

fn max_gap(seconds: f64) -> Objectives {
    Objectives { max_gap: Some(Duration::from_secs_f64(seconds)), ..Objectives::default() }
}

fn stop() -> Record {
    Record::Stopped(Stop { cause: StopCause::Signal, detail: String::new() })
}

#[test]
fn one_failed_request_fails_unless_an_objective_allows_it() {
    let blip = || Script::recovered().requests(11.0, 11.01, REFUSED);
    assert_eq!(Exit::of(&Script::recovered().end(20.0)), Exit::Pass);
    assert_eq!(Exit::of(&blip().end(20.0)), Exit::Fail);
    assert_eq!(Exit::of(&blip().objectives(max_gap(0.01)).end(20.0)), Exit::Pass);
    assert_eq!(Exit::of(&blip().objectives(max_gap(0.009)).end(20.0)), Exit::Fail);
}

#[test]
fn a_failure_that_was_sent_late_counts_all_the_same() {
    for (at, late_ms) in [(11.0, 1), (11.0, 49), (26.0, 1), (26.0, 49)] {
        let late = || Script {
            lateness: Duration::from_millis(late_ms),
            ..Script::recovered().requests(at, at + 0.01, REFUSED)
        };
        let result = late().end(30.0);
        assert_eq!((result.targets[0].gaps[0].step, result.targets[0].windows[0].failed), (Some(0), 1));
        assert_eq!(Exit::of(&late().objectives(max_gap(0.0)).end(30.0)), Exit::Fail);
    }
}

#[test]
fn a_long_calm_before_or_after_cannot_dilute_availability() {
    let objectives = Objectives { min_availability: Some(0.99), ..Objectives::default() };
    let result = Script::recovered().requests(11.0, 11.5, REFUSED).objectives(objectives).end(200.0);
    assert!(result.targets[0].availability.unwrap() > 0.99);
    assert_eq!((result.targets[0].windows[0].sent, Exit::of(&result)), (700, Exit::Fail));
}

#[test]
fn failures_before_the_first_fault_are_reported_and_those_in_the_restore_count() {
    let before = Script::recovered().requests(3.0, 3.01, REFUSED).end(30.0);
    assert_eq!((before.targets[0].gaps[0].step, Exit::of(&before)), (None, Exit::Pass));
    let during = Script::recovered().undo(25.0, false).requests(26.0, 26.01, REFUSED).end(30.0);
    assert_eq!((during.targets[0].gaps[0].step, Exit::of(&during)), (Some(0), Exit::Fail));
}

#[test]
fn recovery_after_an_uncordon_is_a_miss_unless_allowed() {
    let mut script = Script::recovered().undo(12.0, false);
    assert_eq!(Exit::of(&Script::recovered().undo(12.0, false).end(20.0)), Exit::Fail);
    script.header.recovery.allow_assisted = true;
    assert_eq!(Exit::of(&script.end(20.0)), Exit::Pass);
}

#[test]
fn a_miss_outranks_a_stop_and_a_change_left_behind_outranks_both() {
    assert_eq!(Exit::of(&Script::drained().at(12.0, stop()).undo(12.0, true).end(12.0)), Exit::Aborted);
    let missed = || Script::drained().requests(11.0, 12.0, REFUSED).at(12.0, stop());
    assert_eq!(Exit::of(&missed().end(12.0)), Exit::Fail);
    let cordon =
        Record::Changing { id: 0, change: Change::Cordon { before: None, node: "n1".into(), uid: String::new() } };
    let result = missed().at(10.0, cordon).end(12.0);
    assert_eq!((result.verdict, Exit::of(&result)), (Verdict::Fail, Exit::NotRestored));
}

#[test]
fn a_change_of_an_unknown_kind_is_outstanding_until_it_is_undone() {
    let changed = || Script::recovered().at(10.0, Record::UnknownChange { id: 0, change: "novel".into() });
    let undone = |ok| changed().at(18.0, Record::Undone { id: 0, ok, detail: None, by_hand: None });
    assert_eq!([changed(), undone(false), undone(true)].map(|it| it.end(20.0).restored), [false, false, true]);
}

#[test]
fn what_cannot_support_a_pass_is_inconclusive_and_says_why() {
    let mut proxied = Script::recovered();
    proxied.header.targets[0].probe.route = Route::ApiProxy;
    let slow = || Script::drained().flip(110.0, "d", "n2", true);
    for (script, why) in [
        (Script::new().fault(10.0, StepKind::Drain, "n4"), "no watched endpoint was affected"),
        (Script::recovered().requests(11.0, 11.08, LATE), "of the fault's window went unmeasured"),
        (slow().requests(11.0, 11.5, LATE), "could hide a missed objective"),
        (slow().requests(11.0, 11.4, REFUSED).requests(11.4, 12.1, LATE).objectives(max_gap(1.0)), "could hide"),
        (Script::recovered().requests(119.9, 120.0, REFUSED).objectives(max_gap(1.0)), "still open"),
        (proxied, "bypasses kube-proxy"),
    ] {
        let result = script.end(120.0);
        assert_eq!(Exit::of(&result), Exit::Inconclusive, "{why}");
        assert!(result.doubts.concat().contains(why), "{why}: {:?}", result.doubts);
    }
    assert_eq!(Exit::of(&slow().requests(11.0, 11.5, LATE).objectives(max_gap(1.0)).end(120.0)), Exit::Pass);
}

#[test]
fn failures_as_a_pod_exits_beside_ready_endpoints_are_put_down_to_its_shutdown() {
    let pod = |terminating| {
        Record::Pod(PodState {
            uid: "a".into(),
            name: "shop/a".into(),
            targets: vec![0],
            terminating,
            ..PodState::default()
        })
    };
    let rules = |failing_at: f64| {
        let script =
            Script::recovered().at(0.0, pod(false)).at(10.4, pod(true)).at(10.6, Record::PodGone { uid: "a".into() });
        let findings = script.requests(failing_at, failing_at + 0.02, REFUSED).end(20.0).findings;
        findings.into_iter().map(|finding| finding.rule).collect::<Vec<_>>()
    };
    assert_eq!(rules(10.5), ["no-graceful-shutdown"]);
    assert_eq!(rules(14.0), [""; 0]);
}

fn journal() -> Vec<u8> {
    let script = Script::recovered().undo(18.0, false).at(21.0, Record::End { verdict: Verdict::Pass, entries: None });
    let (header, entries) = script.entries_until(20.0);
    let first = Entry { t: Time::ZERO, record: Record::Header(Box::new(header)) };
    [first]
        .iter()
        .chain(&entries)
        .map(|entry| serde_json::to_string(entry).unwrap() + "\n")
        .collect::<String>()
        .into_bytes()
}

#[test]
fn a_journal_torn_anywhere_opens_as_incomplete_and_never_as_a_pass() {
    let journal = journal();
    assert_eq!(Exit::of(&replay(&journal[..]).unwrap()), Exit::Pass);
    let header = journal.iter().position(|&byte| byte == b'\n').unwrap();
    for length in (0..journal.len() - 1).step_by(7) {
        match replay(&journal[..length]) {
            Ok(result) => assert!(!result.complete && result.verdict != Verdict::Pass, "cut at {length}"),
            Err(_) => assert!(length < header),
        }
    }
}

#[test]
fn no_number_in_a_journal_can_cause_a_panic() {
    let journal = String::from_utf8(journal()).unwrap();
    let is_digit = |c: char| c.is_ascii_digit();
    let starts = journal.match_indices(':').map(|(at, _)| at + 1).filter(|&at| journal[at..].starts_with(is_digit));
    let mut opened = 0;
    for start in starts {
        let end = start + journal[start..].find(|c| !is_digit(c) && c != '.').unwrap();
        for number in ["0", "4294967295", "18446744073709551615", "1e300", "-1"] {
            if let Ok(result) = replay(format!("{}{number}{}", &journal[..start], &journal[end..]).as_bytes()) {
                opened += usize::from(!crate::report::run(&result).markdown().is_empty());
            }
        }
    }
    assert!(opened > 100);
}

#[test]
fn objectives_give_their_limit_and_observation_as_numbers() {
    let numbers = |objectives| {
        let result = Script::recovered().requests(11.0, 11.07, REFUSED).objectives(objectives).end(20.0);
        Vec::from_iter(result.objectives.iter().map(|it| (it.objective, it.limit_value, it.observed_value)))
    };
    assert_eq!(
        numbers(Objectives::default()),
        [(Objective::NoFailedRequest, Some(0.0), Some(7.0)), (Objective::EndpointsRestored, None, Some(5.0))]
    );
    let max_convergence = Some(Duration::from_secs(30));
    assert_eq!(
        numbers(Objectives { min_availability: Some(0.9), max_convergence, ..max_gap(1.02) }),
        [
            (Objective::MaxGap, Some(1.02), Some(0.07)),
            (Objective::MinAvailability, Some(0.9), Some(0.99)),
            (Objective::MaxConvergence, Some(30.0), Some(5.0)),
        ]
    );
}

#[test]
fn a_batch_of_no_known_series_is_damage_and_not_the_control() {
    let mut script = Script::recovered().requests(11.0, 12.0, Outcome::Failed(Class::Timeout));
    script.header.control = Some(PACE);
    let stray = Batch::new(2, &PACE, vec![Sample::new(0..2_000, Outcome::Failed(Class::Timeout))]);
    let analysis = script.at(20.0, Record::Requests(stray)).until(20.0);
    assert!(matches!(analysis.last_record(), Record::End { verdict: Verdict::Fail, .. }));
    let damaged = DoubtKind::DamagedJournal(Damage::Unreadable { lines: 1 });
    assert!(analysis.conclusion().doubts.iter().any(|doubt| doubt.kind == damaged));
}

#[test]
fn a_report_says_how_to_go_on_from_a_change_of_an_unknown_kind() {
    let result = Script::recovered().at(10.0, Record::UnknownChange { id: 0, change: "novel".into() }).end(20.0);
    let summary = crate::report::terminal(&result);
    assert!(summary.contains("only a later gameday can") && summary.contains("gameday restore"), "{summary}");
}

#[test]
fn answers_vouch_for_a_small_pool_only_if_they_name_a_pod_that_the_fault_takes() {
    let judged = |backends| {
        let mut script = Script { backends, ..Script::recovered() };
        script.header.targets[0].probe.sampling = Some(Sampling::Connections(2));
        let result = script.end(20.0);
        (result.verdict, result.doubt_details.iter().map(|doubt| doubt.id).collect::<Vec<_>>())
    };
    assert_eq!(judged(&["a", "b"]), (Verdict::Pass, vec![]));
    assert_eq!(judged(&["b", "c"]), (Verdict::Inconclusive, vec![DoubtId::ConfinedRouting, DoubtId::PoolTooSmall]));
    assert_eq!(judged(&["a-proxy"]), (Verdict::Inconclusive, vec![DoubtId::PoolTooSmall]));
}
