//! The latency and the backends of successes, by when they were due.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use hdrhistogram::Histogram;

use super::SECOND;
use crate::analysis::result::Latency;
use crate::journal::requests::{MOST_BACKENDS, PackedHistogram, SLICE, Served};
use crate::model::Time;

/// Slices are kept apart this long, for the charts of short runs. Later ones are joined into seconds.
pub const FINE_UNTIL: u64 = 120 * SECOND;

/// A series' successes, by period.
#[derive(Debug, Clone, Default)]
pub struct Successes {
    /// By their start, in microseconds.
    periods: BTreeMap<u64, Period>,
    backend_ids: HashMap<Arc<str>, u16>,
    /// The microseconds of every period, if not the usual ones.
    pub width: Option<u64>,
}

/// The successes that were due in one slice, or one second.
#[derive(Debug, Clone, Default)]
struct Period {
    latency: PackedHistogram,
    /// Counts by backend id, in order.
    backends: Vec<(u16, u32)>,
}

impl Successes {
    pub fn add(&mut self, served: &Served) {
        let (start, _) = self.period_of(served.slice.saturating_mul(SLICE));
        let period = self.periods.entry(start).or_default();
        period.latency.merge(&served.latency);
        for (name, count) in &served.backends {
            let known = self.backend_ids.len();
            if known == MOST_BACKENDS && !self.backend_ids.contains_key(name) {
                continue;
            }
            let id = *self.backend_ids.entry(name.clone()).or_insert(known as u16);
            let count = u32::try_from(*count).unwrap_or(u32::MAX);
            match period.backends.binary_search_by_key(&id, |(id, _)| *id) {
                Ok(index) => period.backends[index].1 = period.backends[index].1.saturating_add(count),
                Err(index) => period.backends.insert(index, (id, count)),
            }
        }
    }

    /// Over the periods that touch the range and are `trusted`.
    pub fn latency(&self, from: Time, to: Time, trusted: impl Fn(Time, Time) -> bool) -> Option<Latency> {
        if from >= to {
            return None;
        }
        let periods = self.periods.range(self.period_of(from.0).0..to.0);
        let periods = periods.filter(|(start, _)| trusted(Time(**start), Time(self.period_of(**start).1)));
        percentiles(periods.map(|(_, period)| &period.latency))
    }

    /// Over the periods that lie wholly in the range.
    pub fn backends(&self, from: Time, to: Time) -> BTreeMap<String, u64> {
        let mut counts = vec![0; self.backend_ids.len()];
        for (_, period) in self.periods.range(from.0..).take_while(|(start, _)| self.period_of(**start).1 <= to.0) {
            for (id, count) in &period.backends {
                counts[usize::from(*id)] += u64::from(*count);
            }
        }
        let named = self.backend_ids.iter().map(|(name, id)| (name.to_string(), counts[usize::from(*id)]));
        named.filter(|(_, count)| *count > 0).collect()
    }

    /// The last period of a range in which one of these backends answered.
    pub fn last_answer(&self, is_wanted: impl Fn(&str) -> bool, from: Time, to: Time) -> Option<(Time, Time)> {
        let ids: Vec<_> = self.backend_ids.iter().filter(|(name, _)| is_wanted(name)).map(|(_, id)| *id).collect();
        let has_answer = |period: &Period| period.backends.iter().any(|(id, _)| ids.contains(id));
        // One that reaches past the range may hold the answers of a new pod of the same name.
        let periods = self.periods.range(self.period_of(from.0).0..).map(|(start, it)| (self.period_of(*start), it));
        let within = periods.take_while(|((_, end), _)| *end <= to.0);
        within.filter(|(_, period)| has_answer(period)).last().map(|((start, end), _)| (Time(start), Time(end)))
    }

    pub fn forget_before(&mut self, at: Time) {
        self.periods = self.periods.split_off(&at.0);
    }

    /// The start and end of the period that holds a moment.
    fn period_of(&self, micros: u64) -> (u64, u64) {
        let width = self.width.unwrap_or(if micros < FINE_UNTIL { SLICE } else { SECOND });
        let start = micros - micros % width;
        (start, start.saturating_add(width))
    }
}

/// In milliseconds, never too low and under 1% too high.
pub fn percentiles<'a>(spreads: impl IntoIterator<Item = &'a PackedHistogram>) -> Option<Latency> {
    let mut histogram = Histogram::<u64>::new(2).ok()?;
    for (micros, count) in spreads.into_iter().flat_map(PackedHistogram::counts).filter(|(_, count)| *count > 0) {
        histogram.record_n(micros.into(), count.into()).ok()?;
    }
    let at = |quantile| histogram.value_at_quantile(quantile) as f64 / 1e3;
    (!histogram.is_empty()).then(|| Latency { p50: at(0.5), p99: at(0.99), max: at(1.0) })
}
