use std::sync::Arc;

use super::ComparisonVerdict::{Better, NoRealDifference, NotComparable, Worse};
use super::*;
use crate::journal::{Expectation, Route, UrlDigest};
use crate::model::{Connections, Objective, Parameter, ServiceLoss, StepKind, Stop, StopCause, Verdict};
use crate::report::examples::*;

fn verdict(before: &RunResult, after: &RunResult) -> ComparisonVerdict {
    compare(before, after, &[]).verdict
}

#[track_caller]
fn refused(before: &RunResult, after: &RunResult, reason: &str) {
    let comparison = compare(before, after, &[]);
    assert_eq!(comparison.verdict, NotComparable);
    let reasons = crate::report::comparison_json(before, after, &comparison);
    let reasons = serde_json::to_value(reasons).unwrap()["reasons"].to_string();
    assert!(reasons.contains(reason), "{reasons}");
}

fn edited(mut result: RunResult, edit: impl FnOnce(&mut RunResult)) -> RunResult {
    edit(&mut result);
    result
}

#[test]
fn a_spread_rule_that_ends_the_outage_is_better_and_removing_it_is_worse() {
    assert_eq!(verdict(&outage(), &clean()), Better);
    assert_eq!(verdict(&clean(), &outage()), Worse);
    assert_eq!(verdict(&clean(), &clean()), NoRealDifference);
}

#[test]
fn scattered_pods_are_no_fix_whichever_run_came_first_and_whatever_is_declared() {
    refused(&outage(), &scattered(), "configuration is the same");
    refused(&scattered(), &outage(), "configuration is the same");
    assert_eq!(compare(&outage(), &scattered(), &["timers".into()]).verdict, NotComparable);
}

#[test]
fn a_rollout_that_happened_to_scatter_the_pods_is_no_fix() {
    for (key, value) in [
        ("template.image", "app:2"),
        ("budget.minAvailable", "2"),
        ("replicas", "4"),
        ("spread.affinity.nodeAffinity", "n2"),
    ] {
        refused(&outage(), &with_setting(scattered(), key, value), "in no way that accounts for this");
    }
    refused(
        &with_setting(outage(), "spread.affinity.podAntiAffinity", "old"),
        &scattered(),
        "in no way that accounts for this",
    );
}

#[test]
fn more_replicas_account_for_the_same_loss_being_a_smaller_share() {
    let single = edited(with_setting(outage(), "replicas", "1"), |run| {
        let convergence = &mut run.targets[0].convergence[0];
        (convergence.affected, convergence.ready_before, convergence.placement_before) =
            (1, 1, Arc::new([("n1".into(), 1)].into()));
    });
    assert_eq!(verdict(&single, &scattered()), Better);
}

#[test]
fn sparing_the_fullest_node_proves_no_spread_rule() {
    let placement = Arc::new([("n1".into(), 1), ("n2".into(), 2)].into());
    let spared = edited(clean(), |run| run.targets[0].convergence[0].placement_before = placement);
    refused(&outage(), &spared, "spared the node");
}

#[test]
fn doing_better_under_a_harder_blow_is_believed() {
    let budget = with_setting(with_gap(outage(), 0.0, 0), "budget.minAvailable", "2");
    assert_eq!(verdict(&scattered(), &budget), Better);
}

#[test]
fn with_no_service_watched_the_displaced_pods_are_the_exposure() {
    let blind = |run, pods| {
        edited(run, |run| {
            let target = &mut run.targets[0];
            (target.service, target.convergence, target.workloads) = (None, Vec::new(), Vec::new());
            run.faults[0].displaced_pods = pods;
        })
    };
    refused(&blind(outage(), 3), &blind(clean(), 1), "Give the target a `service`");
}

#[test]
fn better_figures_need_a_cause() {
    let quicker = with_gap(outage(), 2.0, 400);
    refused(&outage(), &quicker, "--changed");
    assert_eq!(compare(&outage(), &quicker, &["shorter timers".into()]).verdict, Better);
    assert_eq!(verdict(&quicker, &outage()), Worse);
}

#[test]
fn a_declared_change_does_not_excuse_a_fault_that_spared_another_hop() {
    let taking = |result, taken| {
        let backend = ServiceLoss { service: "shop/backend".into(), ready: 2, taken, may_return: false };
        edited(result, |run| run.faults[0].services = Some(vec![backend]))
    };
    let declared = |taken| {
        compare(&taking(outage(), 2), &taking(with_gap(outage(), 2.0, 400), taken), &["nothing at all".into()]).verdict
    };
    assert_eq!([declared(2), declared(1)], [Better, NotComparable]);

    // An older run has only the number of pods that it displaced.
    let crowded = edited(outage(), |run| run.faults[0].displaced_pods += 2);
    assert_eq!(compare(&crowded, &with_gap(outage(), 2.0, 400), &["timers".into()]).verdict, NotComparable);
}

#[test]
fn ordinary_variation_is_no_difference() {
    let other = |run| with_setting(run, "template.image", "app:2");
    assert_eq!(verdict(&with_gap(outage(), 7.6, 1510), &other(with_gap(outage(), 5.9, 1170))), NoRealDifference);
    assert_eq!(verdict(&with_gap(clean(), 0.9, 2), &other(clean())), NoRealDifference);
}

#[test]
fn a_few_failures_count_once_rounds_show_them_to_be_steady() {
    let dropping = || with_gap(clean(), 0.02, 2);
    let graceful = || with_setting(clean(), "template.preStop", "sleep");
    let rounds = |run: &dyn Fn() -> RunResult, count| repeated((0..count).map(|_| run()).collect());
    assert_eq!(verdict(&rounds(&dropping, 2), &rounds(&graceful, 2)), NoRealDifference);
    assert_eq!(verdict(&rounds(&dropping, 3), &rounds(&graceful, 3)), Better);
    assert_eq!(verdict(&repeated(vec![dropping(), clean(), dropping()]), &rounds(&graceful, 3)), NoRealDifference);
}

#[test]
fn one_pod_in_a_hundred_is_the_same_exposure_unless_it_is_the_last() {
    let hit = |run, affected| {
        edited(run, |run| {
            let convergence = &mut run.targets[0].convergence[0];
            (convergence.affected, convergence.ready_before) = (affected, 100);
        })
    };
    let fixed = || with_setting(with_gap(outage(), 0.0, 0), "template.preStop", "sleep");
    assert_eq!(verdict(&hit(outage(), 34), &hit(fixed(), 33)), Better);
    refused(&hit(outage(), 100), &hit(fixed(), 99), "accounts for this");
}

#[test]
fn a_looser_objective_is_no_fix() {
    let lenient = edited(outage(), |run| {
        let objective = &mut run.objectives[0];
        (objective.objective, objective.limit_value, objective.met) = (Objective::MaxGap, Some(60.0), Some(true));
        run.verdict = Verdict::Pass;
    });
    let comparison = compare(&outage(), &lenient, &[]);
    assert_eq!(comparison.verdict, NoRealDifference);
    assert!(matches!(comparison.notes[..], [Caveat::ObjectivesDiffer]));
}

#[test]
fn a_newly_missed_objective_is_worse_whatever_else_improved() {
    assert_eq!(verdict(&clean(), &with_gap(clean(), 0.005, 1)), Worse);
    let more_replicas = edited(stranded(), |run| run.targets[0].convergence[0].wanted = 4);
    assert_eq!(verdict(&outage(), &more_replicas), Worse);
}

#[test]
fn a_recovery_is_better_than_none_only_if_the_first_run_waited_longer() {
    let fixed = with_setting(clean(), "spread.nodeTaintsPolicy", "Honor");
    assert_eq!(verdict(&stranded(), &fixed), Better);
    let patient = edited(fixed, |run| run.targets[0].convergence[0].restored_s = Some(40.0));
    assert_ne!(verdict(&stranded(), &patient), Better);
}

#[test]
fn only_a_whole_conclusive_run_can_be_an_improvement() {
    refused(&outage(), &aborted(), "stopped early");
    refused(&outage(), &edited(clean(), |run| run.complete = false), "incomplete");
    refused(&outage(), &edited(clean(), |run| run.verdict = Verdict::Inconclusive), "inconclusive");
    let short = || with_gap(clean(), 1.0, 200);
    refused(&outage(), &edited(short(), |run| run.doubts.push("Half went unmeasured.".into())), "in doubt");
    refused(&outage(), &edited(short(), |run| run.targets[0].gaps[0].open = true), "not measured to its end");
}

#[test]
fn a_run_stopped_for_its_outage_can_only_be_the_worse_one() {
    let stop = |run| edited(run, |run| run.stopped = Some(Stop { cause: StopCause::Gap, detail: "a long gap".into() }));
    assert_eq!(verdict(&stop(outage()), &clean()), Better);
    assert_eq!(verdict(&clean(), &stop(outage())), Worse);
    refused(&outage(), &stop(with_gap(clean(), 1.0, 200)), "stopped early");
}

#[test]
fn another_question_gets_no_answer() {
    let probe = |edit: fn(&mut crate::journal::ProbeSettings)| {
        edited(clean(), |run| edit(run.targets[0].probe.as_mut().unwrap()))
    };
    refused(&outage(), &edited(clean(), |run| run.targets[0].rate = 10.0), "rate");
    refused(&outage(), &probe(|probe| probe.connections = Connections::Reused), "connection mode");
    refused(&outage(), &probe(|probe| probe.url = "http://10.0.0.7/healthz".into()), "path");
    refused(&outage(), &probe(|probe| probe.timeout_s = 30.0), "timeout");
    refused(&outage(), &edited(clean(), |run| run.faults[0].kind = StepKind::Kill), "faults differ");
    refused(&outage(), &probe(|probe| probe.expect = "any status".into()), "test of success");
    refused(&outage(), &probe(|probe| probe.gap_merge_s = 0.01), "gap_merge");
    refused(&outage(), &edited(clean(), |run| run.faults[0].options = "grace_period 5 min".into()), "faults differ");
    refused(&outage(), &edited(clean(), |run| run.targets[0].name = "cart".into()), "targets differ");
    refused(&repeated(vec![outage(), outage()]), &clean(), "rounds");
    assert_eq!(verdict(&outage(), &probe(|probe| probe.url = "http://10.0.0.99/cart".into())), Better);
}

#[test]
fn a_miss_is_new_only_under_the_same_limit_however_that_was_stored() {
    let limited = |run, words: &str, seconds, met| {
        edited(run, |run| {
            let objective = &mut run.objectives[0];
            (objective.objective, objective.met) = (Objective::MaxGap, Some(met));
            (objective.limit, objective.limit_value) = (words.into(), seconds);
        })
    };
    let is_new = |words, seconds| {
        let after = limited(clean(), "reworded", Some(1.02), false);
        !compare(&limited(clean(), words, seconds, true), &after, &[]).newly_missed.is_empty()
    };
    assert!(is_new("at most 1 s", Some(1.02)) && is_new("at most 1 s", None));
    assert!(!is_new("reworded", Some(1.04)) && !is_new("at most 1.1 s", None));
}

#[test]
fn typed_values_decide_whatever_the_wording_and_agree_with_a_released_runs_sentences() {
    let released = edited(outage(), |run| run.faults[0].options = "grace_period 1.2 s".into());
    let typed = |run, millis, status: &[u16]| {
        edited(run, |run| {
            let grace = Parameter::Duration(std::time::Duration::from_millis(millis));
            run.faults[0].options = "reworded".into();
            run.faults[0].parameters = [("grace_period".into(), grace)].into();
            let probe = run.targets[0].probe.as_mut().unwrap();
            probe.expect = "reworded".into();
            probe.expectation = Some(Expectation { answers: Vec::new(), status: status.to_vec(), body_contains: None });
        })
    };
    assert_eq!(verdict(&released, &typed(clean(), 1_210, &[])), Better);
    refused(&released, &typed(clean(), 1_300, &[]), "faults differ");
    refused(&released, &typed(clean(), 1_210, &[200]), "test of success");
    refused(&typed(outage(), 1_220, &[]), &typed(clean(), 1_210, &[]), "faults differ");
}

#[test]
fn faults_of_an_unknown_kind_are_never_taken_to_be_the_same() {
    let unknown = |run| edited(run, |run| run.faults[0].kind = StepKind::Unknown);
    refused(&unknown(outage()), &unknown(clean()), "faults differ");
}

#[test]
fn only_more_replicas_make_named_pods_a_smaller_share() {
    let named = |run, ready| {
        edited(run, |run| {
            let convergence = &mut run.targets[0].convergence[0];
            (convergence.affected, convergence.ready_before) = (1, ready);
            convergence.nodes.clear();
            run.faults[0].nodes.clear();
        })
    };
    refused(&named(outage(), 1), &named(clean(), 3), "names its pods");
    assert_eq!(verdict(&named(with_setting(outage(), "replicas", "1"), 1), &named(clean(), 3)), Better);
}

#[test]
fn a_hidden_value_shows_a_change_only_under_one_key_and_otherwise_certifies_nothing() {
    let hiding = |run, key: Option<&str>, value| {
        edited(with_setting(run, "template.env[A]", value), |run| {
            run.targets[0].workloads[0].digest_key = key.map(String::from)
        })
    };
    let after = hiding(with_gap(outage(), 0.0, 0), Some("k1"), "(digest aa)");
    for (key, value, changes, incomparable, verdict) in [
        (Some("k1"), "(digest bb)", 1, 0, Better),
        (Some("k1"), "(digest aa)", 0, 0, NotComparable),
        (Some("k2"), "(digest bb)", 0, 1, NotComparable),
        (None, "(digest f52fbd)", 0, 1, NotComparable),
        (None, "3000", 0, 1, NotComparable),
        (None, "true", 1, 0, Better),
    ] {
        let found = compare(&hiding(outage(), key, value), &after, &[]);
        let noted = found.notes.iter().filter(|note| matches!(note, Caveat::ValuesNotComparable(_))).count();
        assert_eq!(
            (found.changes.len(), found.incomparable_values.len(), noted, found.verdict),
            (changes, incomparable, incomparable, verdict),
            "{key:?} {value}"
        );
    }
    let spread = hiding(clean(), Some("k1"), "(digest aa)");
    assert_eq!(verdict(&hiding(outage(), None, "3000"), &spread), Better);
}

#[test]
fn a_url_from_a_variable_is_compared_by_its_digest_and_otherwise_said_to_be_unknown() {
    let with_url = |result, digest: Option<(&str, &str)>| {
        edited(result, |result| {
            let probe = result.targets[0].probe.as_mut().unwrap();
            probe.route = Route::Url;
            probe.url = if digest.is_some() { "$URL" } else { "https://shop.invalid/" }.to_owned();
            probe.url_digest = digest.map(|(key, value)| UrlDigest { key: key.into(), value: value.into() });
        })
    };
    let judged = |digest| {
        let comparison = compare(&with_url(outage(), digest), &with_url(clean(), Some(("key", "a"))), &[]);
        (comparison.verdict, comparison.notes.iter().any(|note| matches!(note, Caveat::UrlsNotComparable { .. })))
    };
    assert_eq!(judged(Some(("key", "a"))), (Better, false));
    assert_eq!(judged(Some(("key", "b"))), (NotComparable, false));
    assert_eq!(judged(Some(("another key", "b"))), (Better, true));
    assert_eq!(judged(None), (Better, true));
}

#[test]
fn a_gap_that_others_may_have_caused_is_not_compared() {
    let interfered = edited(outage(), |run| run.targets[0].gaps[0].interference = vec![0]);
    let verdict = |before| compare(before, &with_gap(outage(), 2.0, 400), &["timers".into()]).verdict;
    assert_eq!([verdict(&outage()), verdict(&interfered)], [Better, NotComparable]);
}
