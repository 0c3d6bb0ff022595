//! What `gameday probe` prints.

use std::collections::BTreeMap;

use chrono::{DateTime, TimeDelta, Utc};
use serde::Serialize;

use super::words::resend_cause;
use crate::analysis::result::{GapKind, Latency, TargetResult};
use crate::journal::requests::Class;
use crate::text::{count, percent, seconds, some_of, thousands};

const MOST_LISTED: usize = 20;

/// The result of a probe, as `--json` gives it.
#[derive(Serialize)]
pub struct ProbeResult {
    /// What the `start_s` fields count from.
    pub started_at: DateTime<Utc>,
    #[serde(flatten)]
    pub target: TargetResult,
    /// The first cause seen for each class of failure.
    pub causes: BTreeMap<&'static str, String>,
}

/// The result as a few lines for a terminal.
pub fn summary(ProbeResult { started_at, target, causes }: &ProbeResult) -> String {
    let mut lines = vec![format!("{} at {} a second", target.name, target.rate)];
    let mut row = |label: &str, text: String| lines.push(format!("  {label:<12}{text}"));
    let when = |start_s: f64| {
        let at = *started_at + TimeDelta::microseconds((start_s * 1e6) as i64);
        format!("{start_s:.3} s ({} UTC)", at.format("%H:%M:%S%.3f"))
    };

    let availability = target.availability.map_or("nothing was measured".into(), |share| percent(share) + " available");
    row("requests", format!("{} sent, {} failed: {availability}", thousands(target.sent), thousands(target.failed)));
    for (class, failed) in &target.errors {
        let cause = causes.get(class.name()).map(|cause| format!(", first: {cause}")).unwrap_or_default();
        row(class.name(), thousands(*failed) + &cause);
    }
    if target.resent > 0 {
        let cause = resend_cause(target.probe.as_ref().map(|probe| probe.protocol).unwrap_or_default());
        row("resent", format!("{}, each after {cause}", thousands(target.resent)));
    }
    if let Some(probe) = target.probe.as_ref().filter(|probe| probe.only_connects) {
        row("success", format!("{}, which shows only that something took the connection", probe.expect));
    }
    let backs_off = target.probe.as_ref().and_then(|probe| probe.channel).is_some_and(|it| !it.backoff.is_zero());
    if backs_off && target.errors.contains_key(&Class::Refused) {
        row("backoff", "gRPC clients wait after a failed connect, which lengthens a gap; --backoff 0s does not".into());
    }
    for gap in target.gaps.iter().take(MOST_LISTED) {
        let kind = if gap.kind == GapKind::Total { "total" } else { "partial" };
        let open = if gap.open { ", still open at the end" } else { "" };
        let share = format!("{} of {} failed", thousands(gap.failed), thousands(gap.sent));
        row("gap", format!("{} from {}: {kind}, {share}{open}", seconds(gap.duration_s), when(gap.start_s)));
    }
    match target.gaps.len() {
        0 if target.sent > 0 => row("gaps", format!("none; one under {} could be missed", slot(target.rate))),
        all if all > MOST_LISTED => row("", format!("and {}; --json lists all", count(all - MOST_LISTED, "more gap"))),
        _ => {}
    }
    if let Some(longest) = target.blind.iter().max_by(|a, b| a.duration_s.total_cmp(&b.duration_s)) {
        let stretch = format!("{} from {}", seconds(longest.duration_s), when(longest.start_s));
        row(
            "unmeasured",
            format!("{}; longest {stretch}: {}", count(target.unmeasured as usize, "slot"), longest.cause),
        );
    }
    for (label, spread) in [("latency", target.latency_ms), ("sent late", target.lateness_ms)] {
        if let Some(Latency { p50, p99, max }) = spread {
            row(label, format!("p50 {p50:.2} ms, p99 {p99:.2} ms, max {max:.2} ms"));
        }
    }
    if let Some(backends) = &target.backends {
        let served = backends.served.iter().map(|(name, served)| format!("{name} {}", thousands(*served)));
        row("backends", some_of(served, MOST_LISTED));
    }
    lines.join("\n") + "\n"
}

/// The time between two requests.
fn slot(rate: f64) -> String {
    // Requests due within a millisecond are sent together.
    seconds(rate.recip().max(0.001))
}
