//! Judges each target in each fault's window, and says when the measurement cannot support a pass.

use std::time::Duration;

use super::result::{Blind, Convergence, Gap, ObjectiveResult, Unconverged, WindowResult};
use super::{Analysis, between};
use crate::journal::Route;
use crate::model::{Manner, Time};
use crate::text::{self, percent, thousands};

/// The share of a window that may go unmeasured.
const MOST_UNMEASURED: f64 = 0.01;
/// Shorter blind stretches are the ordinary hiccups of a busy machine, and are bounded only by that share.
const HICCUP_S: f64 = 0.1;
/// A slot that is later than this is unmeasured, and never sent.
const LATEST_SEND: Duration = Duration::from_millis(100);

pub(super) struct Judgement {
    pub window: WindowResult,
    pub objectives: Vec<ObjectiveResult>,
    pub doubts: Vec<String>,
}

impl Analysis {
    /// A fault has settled once it is applied, its endpoints are back, and nothing has failed for `settle`.
    pub(super) fn window_end(&self, index: usize) -> Time {
        let (fault, span_end) = (&self.faults[index], self.span_end(index));
        let settle = self.header.recovery.settle;
        let courses = (0..self.targets.len()).filter_map(|target| self.course(index, target));
        let mut calm = courses.map(|course| course.until).fold(fault.applied.unwrap_or(span_end), Time::max);
        while calm < span_end {
            let failures = self.targets.iter().filter_map(|target| target.traffic.last_failure_in(calm, calm + settle));
            match failures.max() {
                Some(failure) => calm = failure.max(calm) + Duration::from_micros(1),
                None => break,
            }
        }
        (calm + settle).min(span_end)
    }

    /// The gaps with a failure that counts against a fault, which includes those of the restore.
    pub(super) fn gaps_of<'a>(&self, index: usize, target: usize, gaps: &'a [Gap]) -> Vec<&'a Gap> {
        let (from, to) = (self.faults[index].at, self.span_end(index));
        let traffic = &self.targets[target].traffic;
        let counts = |gap: &&Gap| {
            let (start, end) = edges(gap);
            start < to && end >= from && traffic.last_failure_in(start.max(from), end.min(to)).is_some()
        };
        gaps.iter().filter(counts).collect()
    }

    pub(super) fn judge(
        &self,
        index: usize,
        target: usize,
        end: Time,
        gaps: &[Gap],
        convergence: Option<&Convergence>,
    ) -> Judgement {
        let (fault, span_end) = (&self.faults[index], self.span_end(index));
        let (info, traffic) = (&self.targets[target].info, &self.targets[target].traffic);
        let gaps = self.gaps_of(index, target, gaps);

        // Gaps after the window add their own requests only, so that the calm between cannot dilute them.
        let inside = traffic.tally(fault.at, end);
        let later =
            gaps.iter().map(|gap| traffic.tally(Time::from_seconds(gap.start_s).max(end), edges(gap).1.min(span_end)));
        let failed = inside.failed + traffic.tally(end, span_end).failed;
        let sent = inside.ok + later.map(|tally| tally.ok).sum::<u64>() + failed;
        let window = WindowResult {
            fault: index,
            sent,
            failed,
            unmeasured: inside.unmeasured,
            availability: (sent > 0).then(|| (sent - failed) as f64 / sent as f64),
            longest_gap_s: gaps.iter().map(|gap| gap.duration_s).fold(0.0, f64::max),
            latency_ms: traffic.latency(fault.at, end),
        };

        let mut objectives = self.request_objectives(target, &window);
        objectives
            .extend(convergence.into_iter().flat_map(|convergence| self.endpoint_objectives(target, convergence)));
        let objectives: Vec<_> = (objectives.into_iter())
            .map(|(objective, limit, observed, met)| ObjectiveResult {
                target: info.name.clone(),
                step: fault.start.step,
                fault: index,
                objective: objective.to_owned(),
                limit,
                observed,
                met,
            })
            .collect();

        let mut blind = traffic.blind(fault.at, end);
        if let Some(undone) = self.undone_at(index).filter(|&undone| undone < span_end) {
            blind.extend(traffic.blind(undone.max(end), span_end));
        }
        let mut doubts = self.doubts(target, &window, &gaps, &blind, convergence);
        if info.probe.route == Route::ApiProxy && objectives.iter().all(|objective| objective.met != Some(false)) {
            doubts.push("it was reached through the API server's proxy, which bypasses kube-proxy and so can prove an outage but not its absence".into());
        }
        let during = format!("{}, step {}", info.name, fault.start.step + 1);
        Judgement { window, objectives, doubts: doubts.iter().map(|doubt| format!("{during}: {doubt}.")).collect() }
    }

    fn request_objectives(&self, target: usize, window: &WindowResult) -> Vec<Ruling> {
        let wanted = self.targets[target].info.objectives;
        let judged = |name, limit, observed, met| match window.sent {
            0 => (name, limit, "not measured".to_owned(), None),
            _ => (name, limit, observed, Some(met)),
        };
        let failures = format!("{} of {} failed", thousands(window.failed), thousands(window.sent));
        let mut results = Vec::new();
        if wanted.max_gap.is_none() && wanted.min_availability.is_none() {
            results.push(judged("no_failed_request", "none fails".into(), failures.clone(), window.failed == 0));
        }
        if let Some(limit) = wanted.max_gap {
            let observed = if window.failed == 0 { "no gap".into() } else { beside(window.longest_gap_s, limit) };
            let met = window.longest_gap_s <= limit.as_secs_f64() + 1e-9;
            results.push(judged("max_gap", at_most(limit), observed, met));
        }
        if let Some(limit) = wanted.min_availability {
            let availability = window.availability.unwrap_or_default();
            let observed = format!("{} ({failures})", percent(availability));
            results.push(judged(
                "min_availability",
                format!("at least {}", percent(limit)),
                observed,
                availability >= limit - 1e-12,
            ));
        }
        if let Some(limit) = wanted.max_p99 {
            results.push(match window.latency_ms {
                Some(latency) => (
                    "max_p99",
                    at_most(limit),
                    format!("{:.1} ms", latency.p99),
                    Some(latency.p99 <= limit.as_secs_f64() * 1e3),
                ),
                None => judged("max_p99", at_most(limit), "no request succeeded".into(), false),
            });
        }
        results
    }

    fn endpoint_objectives(&self, target: usize, convergence: &Convergence) -> Vec<Ruling> {
        let limit = self.targets[target].info.objectives.max_convergence;
        let waited = self.course(convergence.fault, target).map(|course| course.until);
        let waited_s = waited.map_or(0.0, |until| between(self.faults[convergence.fault].at, until));
        let in_time = |seconds: f64| limit.is_none_or(|limit| seconds <= limit.as_secs_f64());
        let after = |seconds| limit.map_or(text::seconds(seconds), |limit| beside(seconds, limit));
        let (observed, met) = match (convergence.restored_s, convergence.reason) {
            (_, Some(Unconverged::NotAffected)) => return Vec::new(),
            (Some(seconds), _) if convergence.assisted => (
                format!("{}, only after the undo", after(seconds)),
                Some(self.header.recovery.allow_assisted && in_time(seconds)),
            ),
            (Some(seconds), _) => (after(seconds), Some(in_time(seconds))),
            (None, Some(Unconverged::Undone)) => ("the fault was undone first".into(), None),
            (None, Some(Unconverged::WatchLost)) if self.recorded.is_none() => {
                ("not seen: the record ends first".into(), None)
            }
            (None, Some(Unconverged::WatchLost)) => ("not seen: the watch was lost".into(), None),
            (None, Some(Unconverged::Superseded)) => (
                format!("not yet when the next fault came, after {}", after(waited_s)),
                (!in_time(waited_s)).then_some(false),
            ),
            (None, _) => (format!("not restored after {}", text::seconds(waited_s)), Some(false)),
        };
        let again = format!("{} ready again", convergence.wanted);
        vec![match limit {
            Some(limit) => {
                ("max_convergence", format!("{again} within {}", text::seconds(limit.as_secs_f64())), observed, met)
            }
            None => ("endpoints_restored", again, observed, met),
        }]
    }

    fn doubts(
        &self,
        target: usize,
        window: &WindowResult,
        gaps: &[&Gap],
        blind: &[Blind],
        convergence: Option<&Convergence>,
    ) -> Vec<String> {
        let mut doubts = Vec::new();
        let unmeasured = window.unmeasured as f64 / (window.sent + window.unmeasured).max(1) as f64;
        let longest = blind.iter().max_by(|a, b| a.duration_s.total_cmp(&b.duration_s));
        if window.sent == 0 {
            doubts.push("no request was measured in the fault's window".to_owned());
        } else if let Some(longest) = longest.filter(|_| unmeasured > MOST_UNMEASURED) {
            doubts.push(format!(
                "{:.1}% of the fault's window went unmeasured ({}); repeat it from a quieter machine, or at a lower rate",
                unmeasured * 100.0,
                longest.cause
            ));
        } else if let Some(longest) = longest.filter(|_| self.could_hide_a_miss(target, window, gaps, blind)) {
            let length = text::seconds(longest.duration_s);
            doubts.push(format!("{length} went unmeasured ({}), which could hide a missed objective", longest.cause));
        }
        if gaps.iter().any(|gap| gap.open) && self.stopped.is_none() {
            doubts.push("requests were still failing when the run ended, so the gap's length is unknown".to_owned());
        }
        let is_kill = self.faults[window.fault].start.manner() == Manner::Abrupt;
        match convergence.map(|convergence| (convergence.reason, convergence.withdrawn_s)) {
            Some((Some(Unconverged::WatchLost), _)) if self.recorded.is_none() => {
                doubts.push("the record ends before its endpoints were seen to recover".to_owned());
            }
            Some((Some(Unconverged::WatchLost), _)) => {
                doubts.push("its endpoints went unwatched while their recovery was pending".to_owned());
            }
            Some((Some(Unconverged::Undone), None)) if is_kill && window.failed == 0 && self.stopped.is_none() => {
                doubts.push(
                    "no endpoint was withdrawn and no request failed, so nothing shows that the node went down"
                        .to_owned(),
                );
            }
            _ => {}
        }
        doubts
    }

    /// Whether an objective would be missed had the unmeasured requests failed.
    fn could_hide_a_miss(&self, target: usize, window: &WindowResult, gaps: &[&Gap], blind: &[Blind]) -> bool {
        let info = &self.targets[target].info;
        let stretches: Vec<_> = blind.iter().filter(|stretch| stretch.duration_s > HICCUP_S).collect();
        if stretches.is_empty() {
            return false;
        }
        let hides_gap = info.objectives.max_gap.map(|limit| {
            let gaps = gaps.iter().map(|gap| (gap.start_s, gap.duration_s));
            let mut spans: Vec<_> =
                gaps.chain(stretches.iter().map(|blind| (blind.start_s, blind.duration_s))).collect();
            spans.sort_by(|a, b| a.0.total_cmp(&b.0));
            let (mut from, mut to) = (f64::NEG_INFINITY, f64::NEG_INFINITY);
            spans.into_iter().any(|(start, length)| {
                if start - to >= info.pace.gap_merge.as_secs_f64() {
                    from = start;
                }
                to = to.max(start + length);
                to - from > limit.as_secs_f64()
            })
        });
        let hides_failures = info.objectives.min_availability.map(|limit| {
            let hidden = stretches.iter().map(|stretch| stretch.duration_s).sum::<f64>() * info.pace.rate;
            ((window.sent - window.failed) as f64) < limit * (window.sent as f64 + hidden)
        });
        (hides_gap, hides_failures) == (None, None) || hides_gap == Some(true) || hides_failures == Some(true)
    }
}

/// An objective's name, its limit, what was observed, and whether it was met.
type Ruling = (&'static str, String, String, Option<bool>);

/// A range that holds all of a gap's slots. A gap starts when a request was sent, and its slot was due before that.
pub(super) fn edges(gap: &Gap) -> (Time, Time) {
    (Time::from_seconds(gap.start_s) - LATEST_SEND, Time::from_seconds(gap.start_s + gap.duration_s))
}

fn at_most(limit: Duration) -> String {
    format!("at most {}", text::seconds(limit.as_secs_f64()))
}

/// A time, with more digits where rounding would make it read the same as its limit.
fn beside(seconds: f64, limit: Duration) -> String {
    let rounded = text::seconds(seconds);
    if rounded == text::seconds(limit.as_secs_f64()) { format!("{seconds:.3} s") } else { rounded }
}
