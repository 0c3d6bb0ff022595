//! Seeded clusters and drills, each judged against a plain model of what every client suffers.
//!
//! `GAMEDAY_TEST_SEED` draws other cases.

mod case;
mod model;

use std::collections::BTreeMap;

use fastrand::Rng;

use self::case::Case;
use self::model::Suffering;
use crate::analysis::result::RunResult;
use crate::model::Verdict;
use crate::report;
use crate::tests::harness::{SEED, in_paused_time};

const CASES: u64 = 2000;
const SHARDS: u64 = 4;

/// What a case has shown.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Lesson {
    /// The run's own figures show a miss that the model has too.
    MissWasSeen,
    /// They show none, so only the evidence kept it from passing.
    MissWasDoubted,
    SoundDrillPassed,
    /// The model allows more than one verdict.
    Nothing,
}

#[test]
fn no_miss_passes_and_no_sound_drill_is_doubted_1() {
    check_shard(0);
}

#[test]
fn no_miss_passes_and_no_sound_drill_is_doubted_2() {
    check_shard(1);
}

#[test]
fn no_miss_passes_and_no_sound_drill_is_doubted_3() {
    check_shard(2);
}

#[test]
fn no_miss_passes_and_no_sound_drill_is_doubted_4() {
    check_shard(3);
}

fn check_shard(shard: u64) {
    let mut counts = BTreeMap::<Lesson, u64>::new();
    let mut failed = 0;
    for number in (shard..CASES).step_by(SHARDS as usize) {
        let case = Case::draw(&mut Rng::with_seed(SEED.wrapping_mul(CASES).wrapping_add(number)));
        let (result, suffering) = in_paused_time(play(&case));
        match judge(&case, &result, &suffering) {
            Ok(lesson) => *counts.entry(lesson).or_default() += 1,
            Err(why) => {
                let summary = report::terminal(&result);
                println!("FAILED with GAMEDAY_TEST_SEED={}: {why}\n{case:?}\n{suffering:?}\n{summary}", *SEED);
                failed += 1;
            }
        }
    }
    println!("{counts:?}");
    assert_eq!(failed, 0, "some cases failed");
    for lesson in [Lesson::MissWasSeen, Lesson::MissWasDoubted, Lesson::SoundDrillPassed] {
        assert!(counts.get(&lesson) >= Some(&(CASES / SHARDS / 20)), "too few of {lesson:?}: {counts:?}");
    }
}

async fn play(case: &Case) -> (RunResult, Suffering) {
    let world = case.world();
    let runner = world.start(&case.playbook());
    let mut suffering = Suffering::default();
    let others = async {
        runner.step_began(1).await;
        tokio::time::sleep(case.outside_after).await;
        case.change_from_outside(&world);
        std::future::pending().await
    };
    let result = tokio::select! {
        biased;
        result = runner.result() => result,
        never = suffering.follow(case, &world) => match never {},
        () = others => unreachable!(),
    };
    (result, suffering)
}

fn judge(case: &Case, result: &RunResult, suffering: &Suffering) -> Result<Lesson, &'static str> {
    if case.is_sound() && !result.doubts.is_empty() {
        return Err("a sound drill is in doubt");
    }
    if suffering.is_a_miss(case) || case.tests_nothing() {
        return match result.verdict {
            Verdict::Pass => Err("a false pass"),
            Verdict::Fail => Ok(Lesson::MissWasSeen),
            Verdict::Inconclusive | Verdict::Aborted => Ok(Lesson::MissWasDoubted),
        };
    }
    match result.verdict {
        _ if !case.is_sound() || !suffering.is_within_objectives(case) => Ok(Lesson::Nothing),
        Verdict::Pass => Ok(Lesson::SoundDrillPassed),
        Verdict::Fail | Verdict::Inconclusive | Verdict::Aborted => Err("a sound service did not pass"),
    }
}
