use std::ops::Range;

use super::*;
use crate::analysis::result::GapKind;
use crate::journal::requests::{Blindness, Class, MOST_BACKENDS, Sample};

const REFUSED: Outcome = Outcome::Failed(Class::Refused);
const LATE: Outcome = Outcome::Unmeasured(Blindness::Late);
const PACE: Pace = Pace { origin: Time::ZERO, rate: 100.0, gap_merge: Duration::from_secs(1) };

/// Consecutive stretches of slots, at 100 a second.
fn traffic(stretches: &[(u64, Outcome)]) -> Traffic {
    let mut next = 0;
    let sample = |(count, outcome): &(u64, Outcome)| {
        next += count;
        Sample::new(next - count..next, *outcome)
    };
    of(stretches.iter().map(sample).collect())
}

fn of(samples: Vec<Sample>) -> Traffic {
    let mut traffic = Traffic::new(PACE);
    traffic.add(&Batch::new(0, &PACE, samples));
    traffic
}

fn edges(traffic: &Traffic) -> Vec<(f64, f64, bool)> {
    traffic.gaps().iter().map(|gap| (gap.start_s, gap.duration_s, gap.open)).collect()
}

#[test]
fn failures_less_than_the_merge_time_apart_share_a_gap() {
    let apart = |ok| traffic(&[(100, Outcome::Ok), (1, REFUSED), (ok, Outcome::Ok), (1, REFUSED), (200, Outcome::Ok)]);
    assert_eq!(edges(&apart(98)), [(1.0, 1.0, false)]);
    assert_eq!(edges(&apart(99)), [(1.0, 0.01, false), (2.0, 0.01, false)]);
}

#[test]
fn failures_just_the_merge_time_apart_are_parted_wherever_they_fall() {
    for rate in [3.0, 9.0, 10.0 / 3.0, 7.0] {
        let pace = Pace { rate, gap_merge: Duration::from_micros((10e6_f64 / rate).round() as u64), ..PACE };
        for first in 0..10 {
            let outcome = |slot| if slot == first || slot == first + 10 { REFUSED } else { Outcome::Ok };
            let mut traffic = Traffic::new(pace);
            traffic.add(&Batch::new(
                0,
                &pace,
                (0..40).map(|slot| Sample::new(slot..slot + 1, outcome(slot))).collect(),
            ));
            assert_eq!(traffic.gaps().len(), 2, "from slot {first}, at {rate} a second");
        }
    }
}

#[test]
fn a_gap_is_total_from_nine_failures_in_ten() {
    let kind = |failed| traffic(&[(failed, REFUSED), (1, Outcome::Ok), (1, REFUSED)]).gaps()[0].kind;
    assert_eq!((kind(8), kind(7)), (GapKind::Total, GapKind::Partial));
}

#[test]
fn a_partial_gap_stays_open_through_its_usual_successes() {
    let ending = |ok| traffic(&[(1, REFUSED), (2, Outcome::Ok), (1, REFUSED), (ok, Outcome::Ok)]).gaps()[0].open;
    assert_eq!([1, 2, 3].map(ending), [true, true, false]);
    assert!(traffic(&[(5, REFUSED), (500, LATE)]).gaps()[0].open);
}

#[test]
fn a_blind_stretch_neither_lengthens_a_gap_nor_joins_two() {
    let traffic =
        traffic(&[(100, Outcome::Ok), (200, REFUSED), (300, LATE), (100, REFUSED), (50, LATE), (99, Outcome::Ok)]);
    assert_eq!(edges(&traffic), [(1.0, 2.0, false), (6.0, 1.0, false)]);
}

#[test]
fn a_gaps_edges_are_when_requests_were_sent_not_when_they_were_due() {
    let late = |slots, outcome, ms| Sample { lateness: Duration::from_millis(ms), ..Sample::new(slots, outcome) };
    let traffic = of(vec![late(0..100, Outcome::Ok, 0), late(100..200, REFUSED, 30), late(200..400, Outcome::Ok, 45)]);
    assert_eq!(edges(&traffic), [(1.03, 1.015, false)]);
}

#[test]
fn a_hanging_request_holds_back_the_horizon_but_not_the_gap() {
    let mut traffic = of(vec![Sample::new(0..10, Outcome::Ok), Sample::new(11..500, REFUSED)]);
    assert_eq!((traffic.horizon(), edges(&traffic)), (Time(100_000), vec![(0.11, 4.89, true)]));
    traffic.add(&Batch { issued: 600, ..Batch::default() });
    traffic.finish();
    assert_eq!((traffic.horizon(), traffic.summary().tally.unmeasured), (Time(6_000_000), 101));
}

#[test]
fn this_machines_own_outage_is_no_gap_also_for_requests_in_flight() {
    const TIMEOUT: Outcome = Outcome::Failed(Class::Timeout);
    let masked = |control: &[(u64, Outcome)], stretches: &[(u64, Outcome)]| {
        let mut target = traffic(stretches);
        // A second call must not eat further into what was measured.
        (0..2).for_each(|_| target.mask_outages_of(&traffic(control), Duration::from_secs(1), Time::ZERO));
        (edges(&target), target.tally(Time::ZERO, Time::MAX).unmeasured)
    };
    let control = [(300, Outcome::Ok), (200, TIMEOUT), (300, Outcome::Ok)];
    // A target that takes 400 ms loses the requests of the 400 ms before the break.
    assert_eq!(masked(&control, &[(260, Outcome::Ok), (240, TIMEOUT), (300, Outcome::Ok)]), (vec![], 240));
    // Earlier timeouts, and failures after the break, are the target's own.
    let own = |failure| masked(&control, &[(100, Outcome::Ok), (500, failure), (200, Outcome::Ok)]).0;
    assert_eq!(own(TIMEOUT), [(1.0, 0.99, false), (5.0, 1.0, false)]);
    // So is every answer, since it shows that the network works.
    for class in [Class::Refused, Class::Status, Class::Body, Class::Tls] {
        assert_eq!(own(Outcome::Failed(class)), [(1.0, 5.0, false)]);
    }
    assert_eq!(masked(&control, &[(800, Outcome::Ok)]), (vec![], 0));
    // Where the control itself was not measured beside its outage, the network may have been down.
    let patchy = [(250, Outcome::Ok), (50, LATE), (150, TIMEOUT), (50, LATE), (300, Outcome::Ok)];
    assert_eq!(masked(&patchy, &[(260, Outcome::Ok), (240, TIMEOUT), (300, Outcome::Ok)]), (vec![], 240));
    // A healthy control excuses nothing.
    assert_eq!(masked(&[(800, Outcome::Ok)], &[(260, Outcome::Ok), (240, TIMEOUT)]), (vec![(2.6, 2.4, true)], 0));
}

fn served(slot: u64, latency_us: u64, backend: &str) -> Sample {
    let latency = Duration::from_micros(latency_us);
    Sample { latency, backend: Some(backend.into()), ..Sample::new(slot..slot + 1, Outcome::Ok) }
}

#[test]
fn percentiles_are_never_too_low_and_under_one_percent_too_high() {
    for seed in 0..50 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let scale = 10_u64.pow(rng.u32(2..9));
        let mut micros: Vec<_> = (0..1_000).map(|_| rng.u64(1..scale)).collect();
        let traffic = of(micros.iter().zip(0..).map(|(micros, slot)| served(slot * 20, *micros, "a")).collect());
        micros.sort_unstable();
        let Latency { p50, p99, max } = traffic.latency(Time::ZERO, Time::MAX).unwrap();
        for (found, exact) in [(p50, micros[499]), (p99, micros[989]), (max, micros[999])] {
            assert!(
                (1.0..1.01).contains(&((found * 1e3).round() / exact as f64)),
                "seed {seed}: {found} ms, {exact} µs"
            );
        }
    }
}

#[test]
fn latency_rounds_outward_backends_inward_and_a_mask_hides_latency() {
    let sample = |slot| if (20_000..20_100).contains(&slot) { served(slot, 200, "b") } else { served(slot, 100, "a") };
    let mut traffic = of((0..30_000).map(sample).collect());
    let at = Time::from_seconds;
    assert_eq!(traffic.latency(at(200.9), at(203.0)).unwrap().max, 0.2);
    assert_eq!(traffic.latency(at(201.0), at(203.0)).unwrap().max, 0.1);
    assert_eq!(traffic.backends(at(199.5), at(202.5)), [("a".into(), 100), ("b".into(), 100)].into());
    traffic.mask(at(200.0), at(201.0));
    assert_eq!(traffic.latency(Time::ZERO, Time::MAX).unwrap().max, 0.1);
}

#[test]
fn a_header_that_never_repeats_is_bounded() {
    let traffic = of((0..6_000).map(|slot| served(slot, 1, &slot.to_string())).collect());
    assert_eq!(traffic.backends(Time::ZERO, Time::MAX).len(), MOST_BACKENDS);
}

#[test]
fn a_series_with_no_requests_has_one_bucket() {
    let mut traffic = Traffic::new(PACE);
    traffic.fill(Time::ZERO + Duration::from_secs(600), Outcome::Ok);
    assert_eq!(Vec::from_iter(traffic.summary().buckets.iter().map(|bucket| bucket.ok)), [60_000]);
}

#[test]
fn buckets_cover_the_run_in_at_most_600_steps() {
    for (slots, width_s) in [(1, 0.1), (2_000, 0.1), (11_000, 0.2), (30_000, 1.0), (360_000, 6.0), (360_001, 7.0)] {
        let buckets = traffic(&[(slots, Outcome::Ok)]).summary().buckets;
        assert_eq!((buckets[0].end_s, buckets.iter().map(|bucket| bucket.ok).sum()), (width_s, slots));
        assert!(buckets.len() <= 600 && buckets.iter().all(|bucket| bucket.ok > 0));
    }
}

#[test]
fn no_corrupt_batch_or_header_causes_a_panic() {
    let extremes = [0, 1, 7, 1 << 20, MOST_SLOTS - 1, MOST_SLOTS, u64::MAX];
    for seed in 0..300 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let rate = rng.choice([0.0, -1.0, f64::NAN, f64::INFINITY, 1e-6, 1e9, 100.0]).unwrap();
        let origin = Time(rng.choice(extremes).unwrap());
        let mut traffic =
            Traffic::new(Pace { origin, rate, gap_merge: rng.choice([Duration::ZERO, Duration::MAX]).unwrap() });
        for _ in 0..5 {
            let slots: String =
                (0..rng.usize(..40)).filter_map(|_| rng.choice("0199999+_orLé".chars().collect::<Vec<_>>())).collect();
            let spread: String = (0..24).map(|_| if rng.bool() { '/' } else { rng.alphanumeric() }).collect();
            let [first, issued, slice, count] = [(); 4].map(|()| rng.choice(extremes).unwrap());
            let served = serde_json::json!([{"slice": slice, "latency": spread, "backends": {"a": count}}]);
            let batch = serde_json::json!({"first": first, "issued": issued, "slots": slots, "lateness": spread, "served": served});
            traffic.add(&serde_json::from_value(batch).unwrap());
            traffic.mask(Time(first), Time(slice));
            traffic.backends(Time(count), Time(slice));
            traffic.last_failure_in(Time::ZERO, Time::MAX);
            traffic.blind_for(Duration::from_secs(10), Time::ZERO, traffic.horizon());
            traffic.is_excused_throughout(Time(count), Time(slice));
        }
        traffic.finish();
        let result = traffic.summary();
        assert!(
            result.buckets.len() <= 601 && result.tally.sent() + result.tally.unmeasured <= MOST_SLOTS,
            "seed {seed}"
        );
    }
}

/// The definitions, slot by slot.
struct Model {
    pace: Pace,
    known: Vec<Option<Outcome>>,
    masks: Vec<Range<Time>>,
}

impl Model {
    fn due(&self, slot: usize) -> Time {
        Time(self.pace.origin.0 + (slot as f64 * 1e6 / self.pace.rate).round() as u64)
    }

    fn outcomes(&self, range: &Range<Time>) -> Vec<(usize, Outcome)> {
        let seen = |slot: usize| {
            let masked = self.masks.iter().any(|mask| mask.contains(&self.due(slot)));
            let is_heard = |outcome| [Outcome::Ok, REFUSED, Outcome::Failed(Class::Status)].contains(&outcome);
            self.known[slot].map(|outcome| {
                (slot, if masked && !is_heard(outcome) { Outcome::Unmeasured(Blindness::Control) } else { outcome })
            })
        };
        (0..self.known.len()).filter(|slot| range.contains(&self.due(*slot))).filter_map(seen).collect()
    }

    fn failures(&self, range: &Range<Time>) -> Vec<usize> {
        let failed = self.outcomes(range).into_iter().filter(|(_, outcome)| matches!(outcome, Outcome::Failed(_)));
        failed.map(|(slot, _)| slot).collect()
    }

    fn tally(&self, range: &Range<Time>) -> Tally {
        let mut tally = Tally::default();
        for (_, outcome) in self.outcomes(range) {
            match outcome {
                Outcome::Ok => tally.ok += 1,
                Outcome::Unmeasured(_) => tally.unmeasured += 1,
                Outcome::Failed(class) => {
                    tally.failed += 1;
                    *tally.errors.entry(class).or_default() += 1;
                }
            }
        }
        tally
    }

    fn gaps(&self) -> Vec<Gap> {
        let everything = Time::ZERO..Time::MAX;
        let close =
            |a: &usize, b: &usize| *b == a + 1 || self.due(b.saturating_sub(*a)) - self.due(0) < self.pace.gap_merge;
        let ok_between = |a: usize, b: usize| self.tally(&(self.due(a)..self.due(b))).ok;
        let failures = self.failures(&everything);
        let end_of_run = self.outcomes(&everything).last().map_or(0, |(slot, _)| slot + 1);
        let gap = |group: &[usize]| {
            let (first, last) = (group[0], group[group.len() - 1]);
            let tally = self.tally(&(self.due(first)..self.due(last + 1)));
            let open = failures.last() == Some(&last) && {
                let since = ok_between(last, end_of_run);
                let as_usual = || group.windows(2).any(|pair| ok_between(pair[0], pair[1]) >= since);
                since == 0 || (close(&last, &end_of_run) && as_usual())
            };
            Gap {
                at_least: false,
                step: None,
                fault: None,
                start_s: self.due(first).seconds(),
                duration_s: Time(self.due(last + 1).0 - self.due(first).0).seconds(),
                kind: if tally.failed as f64 / tally.sent() as f64 >= 0.9 { GapKind::Total } else { GapKind::Partial },
                open,
                sent: tally.sent(),
                failed: tally.failed,
                errors: tally.errors,
                statuses: Default::default(),
                nodes: Vec::new(),
                spared_nodes: Vec::new(),
                interference: Vec::new(),
                cause: None,
            }
        };
        failures.chunk_by(close).map(gap).collect()
    }

    fn check(&self, traffic: &Traffic, range: Range<Time>, seed: u64) {
        assert_eq!(traffic.gaps(), self.gaps(), "seed {seed}");
        assert_eq!(traffic.tally(range.start, range.end), self.tally(&range), "seed {seed}");
        assert_eq!(traffic.failed(), self.tally(&(Time::ZERO..Time::MAX)).failed, "seed {seed}");
        let last_failure = self.failures(&range).last().map(|slot| self.due(*slot));
        assert_eq!(traffic.last_failure_in(range.start, range.end), last_failure, "seed {seed}");
        let settled = self.known.iter().take_while(|outcome| outcome.is_some()).count();
        assert_eq!(traffic.horizon(), self.due(settled), "seed {seed}");

        let unmeasured =
            self.outcomes(&range).into_iter().filter(|(_, outcome)| matches!(outcome, Outcome::Unmeasured(_)));
        let unmeasured: Vec<_> = unmeasured.collect();
        let stretches = unmeasured.chunk_by(|a, b| (a.0 + 1, a.1) == *b);
        let stretches = stretches.map(|all| self.due(all[0].0)..self.due(all[all.len() - 1].0 + 1).min(range.end));
        let blind = traffic.blind(range.start, range.end).into_iter();
        let blind =
            blind.map(|blind| Time::from_seconds(blind.start_s)..Time::from_seconds(blind.start_s + blind.duration_s));
        assert_eq!(blind.collect::<Vec<_>>(), stretches.collect::<Vec<_>>(), "seed {seed}");
    }
}

fn weather(rng: &mut fastrand::Rng) -> Vec<Outcome> {
    let climates: [&[Outcome]; 6] = [
        &[Outcome::Ok],
        &[Outcome::Ok],
        &[REFUSED],
        &[LATE],
        &[Outcome::Ok, Outcome::Ok, Outcome::Failed(Class::Timeout)],
        &[Outcome::Ok, REFUSED, Outcome::Failed(Class::Status), LATE, Outcome::Unmeasured(Blindness::Ports)],
    ];
    let mut outcomes = Vec::new();
    for _ in 0..rng.usize(1..10) {
        let climate = rng.choice(climates).unwrap();
        outcomes.extend((0..rng.usize(1..30)).map(|_| climate[rng.usize(..climate.len())]));
    }
    outcomes
}

#[test]
fn agrees_with_a_naive_model_whatever_the_order_of_batches_and_masks() {
    for seed in 0..400 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let rate = rng.choice([0.5, 7.0, 100.0, 333.3, 5_000.0]).unwrap();
        let gap_merge = Duration::from_secs_f64(f64::from(rng.u8(..20)) / rate);
        let pace = Pace { origin: Time(rng.u64(..1_000_000)), rate, gap_merge };
        let outcomes = weather(&mut rng);
        let mut model = Model { pace, known: vec![None; outcomes.len()], masks: Vec::new() };
        let mut traffic = Traffic::new(pace);
        let end = model.due(outcomes.len() + 5).0;
        let stretch = |rng: &mut fastrand::Rng, longest: u64| {
            let from = rng.u64(..end);
            Time(from)..Time(from + rng.u64(..longest))
        };

        // Slots end out of order, a few are lost, and a batch may come twice.
        let disorder = rng.choice([1, 10, 1_000]).unwrap();
        let mut order: Vec<_> = (0..outcomes.len()).filter(|_| rng.u8(..50) > 0).collect();
        order.sort_by_cached_key(|slot| slot + rng.usize(..disorder));
        for slots in order.chunks(rng.usize(5..40)) {
            let sample = |slot: &usize| Sample::new(*slot as u64..*slot as u64 + 1, outcomes[*slot]);
            let batch =
                Batch { issued: outcomes.len() as u64, ..Batch::new(0, &pace, slots.iter().map(sample).collect()) };
            let stored = serde_json::to_string(&batch).unwrap();
            (0..rng.u8(1..3)).for_each(|_| traffic.add(&serde_json::from_str(&stored).unwrap()));
            slots.iter().for_each(|slot| model.known[*slot] = Some(outcomes[*slot]));
            if rng.u8(..4) == 0 {
                let mask = stretch(&mut rng, end / 5);
                traffic.mask(mask.start, mask.end);
                model.masks.push(mask);
            }
            model.check(&traffic, stretch(&mut rng, end), seed);
        }
        if !order.is_empty() {
            traffic.finish();
            model.known.iter_mut().for_each(|slot| _ = slot.get_or_insert(Outcome::Unmeasured(Blindness::Unfinished)));
            model.check(&traffic, Time::ZERO..Time::MAX, seed);
        }
    }
}
