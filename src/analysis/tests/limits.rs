//! Runs fed a batch at a time, as a drill feeds them, with the question whether to stop asked after each.

use super::*;
use crate::analysis::doubts::DoubtKind;
use crate::analysis::{limits, live};
use crate::journal::requests::{Blindness, Class};
use crate::playbook::{Abort, ErrorRate};

const TIMEOUT: Outcome = Outcome::Failed(Class::Timeout);
const STATUS: Outcome = Outcome::Failed(Class::Status);
/// When the baseline ends, in seconds. Trouble begins a second later.
const SINCE_S: f64 = 4.0;

/// How a slot ends, given its number; `None` if the load never says.
type Series<'a> = &'a dyn Fn(u64) -> Option<Outcome>;

/// A series that is healthy but for the 100 slots a second from the fifth second to `until`.
fn troubled(until: u64, outcome: Outcome) -> impl Fn(u64) -> Option<Outcome> {
    move |slot| Some(if (500..until * 100).contains(&slot) { outcome } else { Outcome::Ok })
}

fn batch(target: usize, pace: &Pace, slots: std::ops::Range<u64>, series: Series) -> Record {
    let samples = slots.filter_map(|slot| Some(Sample::new(slot..slot + 1, series(slot)?))).collect();
    Record::Requests(Batch::new(target, pace, samples))
}

/// The cause of the first stop in 30 s, and the whole second in which it came.
fn first_stop(abort: &Abort, target: Series, control: Option<Series>) -> Option<(StopCause, u64)> {
    let mut analysis = Analysis::new(Header { control: control.map(|_| PACE), ..Script::new().header });
    (1..=300).find_map(|tick| {
        let now = Time(tick * 100_000);
        for (index, series) in [Some(target), control].into_iter().flatten().enumerate() {
            let slots = (tick - 1) * 10..tick * 10;
            if slots.clone().any(|slot| series(slot).is_some()) {
                analysis.add(&Entry { t: now, record: batch(index, &PACE, slots, series) });
            }
        }
        let (_, breach) = limits::breach(analysis.log(), abort, Time::from_seconds(SINCE_S), now)?;
        Some((breach.cause(), tick / 10))
    })
}

#[test]
fn a_dead_control_url_hides_no_answer_from_the_abort_limits() {
    let dead = troubled(30, TIMEOUT);
    let gap = Abort { gap: Some(Duration::from_secs(2)), ..Abort::default() };
    let error_rate = Some(ErrorRate { above: 0.5, over: Duration::from_secs(2) });
    assert_eq!(first_stop(&gap, &troubled(30, STATUS), Some(&dead)), Some((StopCause::Gap, 7)));
    assert_eq!(
        first_stop(&Abort { error_rate, ..Abort::default() }, &troubled(30, STATUS), Some(&dead)),
        Some((StopCause::ErrorRate, 6))
    );
    assert_eq!(first_stop(&gap, &troubled(30, Outcome::Ok), Some(&dead)), None);
    assert_eq!(first_stop(&gap, &troubled(9, TIMEOUT), Some(&troubled(9, TIMEOUT))), None);
}

#[test]
fn ten_blind_seconds_stop_a_drill_with_no_abort_limit_whatever_the_cause() {
    let stop = |target: Series, control: Option<Series>| first_stop(&Abort::default(), target, control);
    let blind = Some((StopCause::Blind, 15));
    for cause in [Blindness::Late, Blindness::Ports, Blindness::Descriptors, Blindness::Relay] {
        assert_eq!(stop(&troubled(30, Outcome::Unmeasured(cause)), None), blind, "{cause:?}");
        assert_eq!(stop(&troubled(14, Outcome::Unmeasured(cause)), None), None, "{cause:?}");
    }
    let silent = |slot| (slot < 500).then_some(Outcome::Ok);
    assert_eq!(stop(&silent, None), blind);
    assert_eq!(stop(&troubled(30, TIMEOUT), Some(&silent)), blind);
    assert_eq!(stop(&troubled(30, TIMEOUT), None), None);

    // One request that never ends holds back every later verdict, but first it has its timeout.
    assert_eq!(stop(&|slot| (slot != 500).then_some(Outcome::Ok), None), Some((StopCause::Blind, 17)));

    // Hidden timeouts count from as much as `gap_merge` before the first of them.
    let dead = troubled(30, TIMEOUT);
    let two_of_three_dead = |slot| if slot % 3 == 0 { Some(Outcome::Ok) } else { dead(slot) };
    assert_eq!(stop(&dead, Some(&dead)), Some((StopCause::Blind, 14)));
    assert_eq!(stop(&two_of_three_dead, Some(&dead)), Some((StopCause::Blind, 14)));
}

#[test]
fn neither_a_slow_rate_nor_a_long_timeout_is_blindness() {
    let stop = |rate: f64, timeout_s: f64, outcomes: &[Outcome], now_s: f64| {
        let mut header = Script::new().header;
        let pace = Pace { rate, gap_merge: Duration::from_secs_f64(10.0 / rate), ..PACE };
        (header.targets[0].pace, header.targets[0].probe.timeout_s) = (pace, timeout_s);
        let (mut analysis, now) = (Analysis::new(header), Time::from_seconds(now_s));
        let samples = (0..).zip(outcomes).map(|(slot, outcome)| Sample::new(slot..slot + 1, *outcome)).collect();
        let batch = Batch { issued: pace.slots_before(now), ..Batch::new(0, &pace, samples) };
        analysis.add(&Entry { t: now, record: Record::Requests(batch) });
        limits::breach(analysis.log(), &Abort::default(), Time::ZERO, now).map(|(_, breach)| breach.cause())
    };
    let late = Outcome::Unmeasured(Blindness::Late);
    assert_eq!(stop(0.05, 1.0, &[Outcome::Ok, late], 39.0), None);
    assert_eq!(stop(0.05, 1.0, &[Outcome::Ok, late, late], 41.0), Some(StopCause::Blind));
    assert_eq!(stop(100.0, 60.0, &[Outcome::Ok], 59.0), None);
}

#[test]
fn successes_under_a_dead_control_url_count_but_cannot_pass_a_latency_objective() {
    let concluded = |max_p99| {
        let mut script = Script::recovered().objectives(Objectives { max_p99, ..Objectives::default() });
        script.header.control = Some(PACE);
        script.at(20.0, batch(1, &PACE, 0..2_000, &troubled(20, TIMEOUT))).until(20.0)
    };
    assert!(matches!(concluded(None).last_record(), Record::End { verdict: Verdict::Pass, .. }));
    let analysis = concluded(Some(Duration::from_secs(1)));
    assert!(matches!(analysis.last_record(), Record::End { verdict: Verdict::Inconclusive, .. }));
    assert_eq!(analysis.conclusion().doubts[0].kind, DoubtKind::LatencyUnmeasured { share: 1.0 });
}

#[test]
fn masks_laid_batch_by_batch_in_any_order_are_those_of_the_whole_run() {
    for seed in 0..100 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut records = Vec::new();
        for series in 0..2 {
            for first in (0..1_500).step_by(50) {
                let choices =
                    [Outcome::Ok, Outcome::Ok, Outcome::Ok, TIMEOUT, STATUS, Outcome::Unmeasured(Blindness::Late)];
                let outcome = rng.choice(choices);
                records.push((first + rng.u64(..300), batch(series, &PACE, first..first + 50, &|_| outcome)));
            }
        }
        records.sort_by_key(|(arrival, _)| *arrival);
        let mut analysis = Analysis::new(Header { control: Some(PACE), ..Script::new().header });
        for (_, record) in records {
            analysis.add(&Entry { t: Time::ZERO, record });
        }
        let whole = analysis.conclusion().targets.remove(0).traffic;
        let traffic = &analysis.log().targets[0].traffic;
        assert_eq!(
            (traffic.tally(Time::ZERO, Time::MAX), traffic.gaps()),
            (whole.tally.clone(), whole.gaps),
            "seed {seed}"
        );
        assert_eq!(live::statuses(analysis.log()).next().unwrap().failed, Some(whole.tally.failed), "seed {seed}");
    }
}
