//! Who got the traffic, and whether chance alone explains the differences.

use std::time::Duration;

use super::log::endpoints::ROUTING_LAG;
use super::log::{RunLog, TargetLog};
use super::result::Backends;
use super::traffic::Traffic;
use crate::model::{Connections, Time};

/// Standard deviations of chance; an even spread passes this about once in three million times.
const BEYOND_CHANCE: f64 = 5.0;
/// A large sample shows tiny differences. They matter once shares vary by this fraction of the mean.
const NOTICEABLE: f64 = 0.25;

/// Who served the requests, where nothing is known of the endpoints; `None` if no answer named its backend.
pub fn of_traffic(traffic: &Traffic) -> Option<Backends> {
    let served = traffic.backends(Time::ZERO, Time::MAX);
    let busiest = *served.values().max()?;
    let sample = served.values().sum();
    let serving = served.len();
    let busiest_ratio = busiest as f64 * serving as f64 / sample as f64;
    Some(Backends { served, end_s: traffic.horizon().seconds(), serving, sample, busiest_ratio, ..Backends::default() })
}

/// Who served a target's requests; `None` if no answer named its backend.
pub fn of(log: &RunLog, target: &TargetLog) -> Option<Backends> {
    let served = Some(target.traffic.backends(Time::ZERO, Time::MAX)).filter(|served| !served.is_empty())?;

    let changes = target.endpoints.flips.iter().map(|flip| flip.at);
    let starts = [Time::ZERO].into_iter().chain(changes.clone().map(|at| at + ROUTING_LAG));
    // A dead pod serves nothing while it is still listed, which is a gap and no imbalance.
    let (from, to) = (starts.zip(changes.chain([log.now])))
        .map(|(from, to)| {
            (from, log.runner.faults.iter().map(|fault| fault.at).find(|&at| at > from).map_or(to, |at| at.min(to)))
        })
        .max_by_key(|&(from, to)| to - from)?;
    let counts: Vec<u64> = target.traffic.backends(from, to).into_values().collect();
    let ready = target.endpoints.levels_from(to - Duration::from_micros(1)).next().map(|level| level.ready);
    let sample: u64 = counts.iter().sum();
    let backends = ready.unwrap_or_default().max(counts.len());
    let busiest = counts.iter().max().copied().unwrap_or_default();
    // Kept-alive connections choose a backend once each, so their requests are no sample of the routing.
    let independent = target.info.probe.connections == Connections::Fresh;
    Some(Backends {
        served,
        start_s: from.seconds(),
        end_s: to.seconds(),
        ready,
        serving: counts.len(),
        sample,
        busiest_ratio: busiest as f64 * backends as f64 / sample.max(1) as f64,
        even: if independent { is_even(&counts, backends) } else { None },
    })
}

/// Pearson's chi-squared test against equal shares. `None` if the sample is too small to tell.
fn is_even(counts: &[u64], backends: usize) -> Option<bool> {
    let (sample, backends) = (counts.iter().sum::<u64>() as f64, backends as f64);
    if backends < 2.0 || sample < (2.0 * backends).max(50.0) {
        return None;
    }
    let chi_squared = counts.iter().map(|&count| (count as f64).powi(2)).sum::<f64>() * backends / sample - sample;
    // Wilson and Hilferty's cube root makes the statistic close to normal.
    let freedom = backends - 1.0;
    let variance = 2.0 / (9.0 * freedom);
    let deviations = ((chi_squared / freedom).cbrt() - (1.0 - variance)) / variance.sqrt();
    let variation = ((chi_squared - freedom).max(0.0) / sample).sqrt();
    Some(deviations < BEYOND_CHANCE || variation < NOTICEABLE)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn draw(rng: &mut fastrand::Rng, requests: usize, serving: usize) -> Vec<u64> {
        let mut counts = vec![0; serving];
        (0..requests).for_each(|_| counts[rng.usize(..serving)] += 1);
        counts.retain(|&count| count > 0);
        counts
    }

    #[test]
    fn chance_alone_is_never_an_imbalance() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let backends = rng.usize(2..300);
            let requests = rng.usize(600..3000);
            assert_eq!(is_even(&draw(&mut rng, requests, backends), backends), Some(true));
        }
    }

    #[test]
    fn a_hundred_pods_serving_for_three_hundred_is_found_once_the_sample_allows() {
        let mut rng = fastrand::Rng::with_seed(2);
        assert_eq!(is_even(&draw(&mut rng, 200, 100), 300), None);
        assert_eq!(is_even(&draw(&mut rng, 1000, 100), 300), Some(false));
        assert_eq!(is_even(&draw(&mut rng, 200, 2), 3), Some(false));
    }

    #[test]
    fn a_difference_of_a_few_percent_is_no_finding_however_large_the_sample() {
        assert_eq!(is_even(&[1_000_000, 1_050_000, 950_000], 3), Some(true));
    }
}
