//! One target through a run: requests, ready endpoints and latency on one time axis.

use super::axis::{Axis, LEAST_MARK, ceiling};
use super::canvas::{
    Anchor, Canvas, FAILED, FAINT, LEFT, LINE, Lane, MARGIN, OK, Paint, RIGHT, TEXT, rectangle, text_width,
};
use super::frame::{self, PLOT_TOP};
use crate::analysis::result::{Bucket, GapKind, Latency, RunResult, TargetResult};
use crate::report::document::Chart;
use crate::report::words::gap_length;
use crate::text::{clipped, count, seconds, thousands};

/// Above each panel, for its name and legend.
const CAPTION: f64 = 32.0;
const MOST_ALERTS: usize = 4;
/// For an alert's name, and its bar below that.
const ALERT_HEIGHT: f64 = 28.0;

/// The ranges that charts are drawn to.
pub struct ChartScale {
    /// Times count from each run's first fault, so that two runs line up.
    aligned: bool,
    from_s: f64,
    to_s: f64,
    ready: usize,
    latency_ms: f64,
}

impl ChartScale {
    /// Fits all of these.
    pub fn of(runs: &[(&RunResult, &TargetResult)]) -> Self {
        let mut scale = Self { aligned: runs.len() > 1, from_s: 0.0, to_s: 1.0, ready: 1, latency_ms: 1.0 };
        for (result, target) in runs {
            let origin = scale.origin(result);
            scale.from_s = scale.from_s.min(-origin);
            scale.to_s = scale.to_s.max(result.duration_s - origin);
            scale.ready = target.series.ready.iter().map(|(_, ready)| *ready).fold(scale.ready, usize::max);
            let latencies = target.series.buckets.iter().filter_map(|bucket| bucket.latency_ms);
            scale.latency_ms = latencies.map(|latency| ceiling(latency.p99)).fold(scale.latency_ms, f64::max);
        }
        scale
    }

    fn origin(&self, result: &RunResult) -> f64 {
        if self.aligned { result.faults.first().map_or(0.0, |fault| fault.start_s) } else { 0.0 }
    }
}

/// `None` for a run opened without its journal.
pub fn target(
    name: String,
    title: &str,
    result: &RunResult,
    target: &TargetResult,
    scale: &ChartScale,
) -> Option<Chart> {
    if target.series.buckets.is_empty() {
        return None;
    }
    let origin = scale.origin(result);
    let time = Axis { from: scale.from_s + origin, to: scale.to_s + origin, start: LEFT, end: RIGHT };
    let mut drawing =
        Drawing { canvas: Canvas::new(name), result, target, scale, time, bottom: PLOT_TOP, panels: Vec::new() };
    drawing.canvas.title(&clipped(title, 95));
    if target.sends_requests() {
        drawing.requests();
        if !target.series.ready.is_empty() {
            drawing.endpoints();
        }
        drawing.latency();
    } else {
        drawing.endpoints();
        drawing.name_gaps();
    }
    drawing.alerts();
    frame::steps(&mut drawing.canvas, result, &time, &drawing.panels);
    frame::time_axis(&mut drawing.canvas, result, &time, drawing.bottom, scale.aligned.then_some(origin));
    let gaps = if target.gaps.is_empty() { "no gap".into() } else { count(target.gaps.len(), "gap") };
    Some(drawing.canvas.finish(drawing.bottom + 50.0, format!("{title}: a chart over time, with {gaps}")))
}

/// One target's chart, as it is drawn panel by panel.
struct Drawing<'a> {
    canvas: Canvas,
    result: &'a RunResult,
    target: &'a TargetResult,
    scale: &'a ChartScale,
    time: Axis,
    /// Of the last panel so far.
    bottom: f64,
    /// The top and bottom of each.
    panels: Vec<(f64, f64)>,
}

impl Drawing<'_> {
    /// Begins a panel whose values run from zero to `most`, with the gaps shaded.
    fn panel(&mut self, name: &str, height: f64, most: f64, legend: &[(Paint, &str)]) -> Axis {
        let top = self.bottom + CAPTION;
        self.bottom = top + height;
        self.panels.push((top, self.bottom));
        self.canvas.strong((MARGIN, top - 12.0), Anchor::Start, TEXT, name);
        self.canvas.legend(top - 12.0, legend);
        let gaps = self.target.gaps.iter().map(|gap| self.time.mark(gap.start_s, gap.start_s + gap.duration_s));
        let shade: String = gaps.map(|span| rectangle(span, (top, self.bottom))).collect();
        self.canvas.shape(&shade, Paint::Wash(FAILED));
        Axis { from: 0.0, to: most, start: self.bottom, end: top }
    }

    fn requests(&mut self) {
        let mut legend = vec![(Paint::Solid(OK), "succeeded"), (Paint::Hatched, "failed")];
        legend.extend((self.target.unmeasured > 0).then_some((Paint::Dotted, "unmeasured")));
        let share = self.panel("Requests", 96.0, 1.0, &legend);
        self.canvas.level(share.start, "0%");
        self.canvas.level(share.end, "100%");
        let (mut measured, mut failed, mut unmeasured) = (Columns::default(), Columns::default(), Columns::default());
        for (bucket, end_s) in self.filled_buckets() {
            let slots = bucket.ok as f64 + bucket.failed as f64 + bucket.unmeasured as f64;
            let height = |part: u64| (share.start - share.at(part as f64 / slots)).max(2.0 * LEAST_MARK);
            let span = (self.time.at(bucket.start_s), self.time.at(end_s));
            measured.add(span, (share.end, share.start));
            if bucket.unmeasured > 0 {
                unmeasured.add(span, (share.end, share.end + height(bucket.unmeasured)));
            }
            if bucket.failed > 0 {
                failed.add(span, (share.start - height(bucket.failed), share.start));
            }
        }
        self.canvas.shape(&measured.path(), Paint::Solid(OK));
        self.canvas.shape(&unmeasured.path(), Paint::Dotted);
        self.canvas.shape(&failed.path(), Paint::Hatched);
        self.name_gaps();
    }

    /// Buckets with the time that each is drawn to: at a low rate, across the empty ones up to the next request.
    fn filled_buckets(&self) -> Vec<(Bucket, f64)> {
        let mut filled: Vec<(Bucket, f64)> = Vec::new();
        for bucket in &self.target.series.buckets {
            if bucket.ok > 0 || bucket.failed > 0 || bucket.unmeasured > 0 {
                filled.push((bucket.clone(), bucket.end_s));
            } else if let Some((last, end_s)) = filled.last_mut()
                && bucket.start_s - last.end_s <= 1.0 / self.target.rate
            {
                *end_s = bucket.end_s;
            }
        }
        filled
    }

    /// Brackets each gap under the last panel, and names those that there is room for, the longest first.
    fn name_gaps(&mut self) {
        let mut gaps: Vec<_> = self.target.gaps.iter().collect();
        gaps.sort_by(|a, b| b.duration_s.total_cmp(&a.duration_s));
        let (mut lane, mut brackets) = (Lane::default(), String::new());
        for gap in &gaps {
            let (left, right) = self.time.mark(gap.start_s, gap.start_s + gap.duration_s);
            brackets += &rectangle((left, right), (self.bottom + 3.0, self.bottom + 7.0));
            let label = format!("{} {}gap", gap_length(gap), if gap.kind == GapKind::Total { "" } else { "partial " });
            let half = text_width(&label) / 2.0;
            if let Some(x) = lane.place((left + right) / 2.0 - half, &label) {
                self.canvas.strong((x + half, self.bottom + 21.0), Anchor::Middle, FAILED, &label);
            }
        }
        self.canvas.shape(&brackets, Paint::Solid(FAILED));
        self.bottom += 16.0;
    }

    fn endpoints(&mut self) {
        let level = self.panel("Ready endpoints", 56.0, self.scale.ready as f64, &[]);
        let ready = &self.target.series.ready;
        self.canvas.level(level.start, "0");
        self.canvas.level(level.end, &thousands(self.scale.ready as u64));
        let fewest = ready.iter().map(|(_, ready)| *ready).min().unwrap_or(0);
        let y = level.at(fewest as f64);
        if (level.end + 12.0..level.start - 12.0).contains(&y) {
            self.canvas.level(y, &thousands(fewest as u64));
        }
        let mut path = String::new();
        for (at_s, ready) in ready {
            let (x, y) = (self.time.at(*at_s), level.at(*ready as f64));
            path += &if path.is_empty() { format!("M{x:.1} {y:.1}") } else { format!("H{x:.1}V{y:.1}") };
        }
        self.canvas.shape(&format!("{path}H{:.1}", self.time.at(self.result.duration_s)), Paint::Bold(LINE));
    }

    /// A bar for each new alert, those that fired first.
    fn alerts(&mut self) {
        let Some(summary) = &self.result.alerting else { return };
        let mut alerts: Vec<_> = self.result.alerts.iter().filter(|alert| !alert.before_fault).collect();
        alerts.sort_by_key(|alert| alert.fired_s.is_none());
        let name = if alerts.len() > MOST_ALERTS {
            format!("Alerts: {MOST_ALERTS} of {}", alerts.len())
        } else {
            "Alerts".into()
        };
        alerts.truncate(MOST_ALERTS);
        let (pending, firing) = (Paint::Solid(LINE), Paint::Solid(FAILED));
        let unseen: Vec<_> = summary.unseen_s.iter().filter(|(from, to)| to - from >= 1.0).collect();
        let mut legend = vec![(pending, "pending"), (firing, "firing")];
        legend.extend((!unseen.is_empty()).then_some((Paint::Dotted, "not seen")));
        let panel = self.panel(&name, ALERT_HEIGHT * alerts.len().max(1) as f64, 1.0, &legend);
        let dots: String =
            unseen.iter().map(|(from, to)| rectangle(self.time.mark(*from, *to), (panel.end, panel.start))).collect();
        self.canvas.shape(&dots, Paint::Dotted);
        if alerts.is_empty() {
            self.canvas.text((LEFT, panel.end + 18.0), Anchor::Start, FAINT, "none new");
        }
        for (index, alert) in alerts.into_iter().enumerate() {
            let (top, end_s) =
                (panel.end + ALERT_HEIGHT * index as f64, alert.ended_s.unwrap_or(self.result.duration_s));
            for (paint, from_s, to_s) in
                [(pending, alert.pending_s, alert.fired_s.unwrap_or(end_s)), (firing, alert.fired_s, end_s)]
            {
                let bar = from_s.map(|from_s| rectangle(self.time.mark(from_s, to_s), (top + 16.0, top + 24.0)));
                self.canvas.shape(&bar.unwrap_or_default(), paint);
            }
            let (label, start) =
                (clipped(&alert.name, 60), self.time.at(alert.pending_s.or(alert.fired_s).unwrap_or(end_s)));
            self.canvas.text((start.min(RIGHT - text_width(&label)), top + 12.0), Anchor::Start, TEXT, &label);
        }
    }

    fn latency(&mut self) {
        let (p50, p99) = (Paint::Bold(LINE), Paint::Line(FAINT));
        let most = self.scale.latency_ms;
        let level = self.panel("Latency of successes", 56.0, most, &[(p50, "p50"), (p99, "p99")]);
        self.canvas.level(level.start, "0");
        self.canvas.level(level.end, &seconds(most / 1e3));
        self.canvas.shape(&self.latency_line(&level, |latency| latency.p99), p99);
        self.canvas.shape(&self.latency_line(&level, |latency| latency.p50), p50);
    }

    /// The line breaks where nothing succeeded.
    fn latency_line(&self, level: &Axis, figure: fn(Latency) -> f64) -> String {
        let (mut path, mut joined) = (String::new(), false);
        for (bucket, end_s) in self.filled_buckets() {
            if let Some(latency) = bucket.latency_ms {
                let (x, y) = (self.time.at((bucket.start_s + end_s) / 2.0), level.at(figure(latency)));
                path += &if joined { format!("L{x:.1} {y:.1}") } else { format!("M{x:.1} {y:.1}h.1") };
            }
            joined = bucket.latency_ms.is_some();
        }
        path
    }
}

/// Rectangles from left to right, of which neighbours of one height become one.
#[derive(Default)]
struct Columns(Vec<((f64, f64), (f64, f64))>);

impl Columns {
    fn add(&mut self, span: (f64, f64), height: (f64, f64)) {
        match self.0.last_mut() {
            Some((last, last_height)) if *last_height == height && span.0 <= last.1 + 0.05 => last.1 = span.1,
            _ => self.0.push((span, height)),
        }
    }

    fn path(&self) -> String {
        let mut path = String::new();
        for block in self.0.chunk_by(|(a, _), (b, _)| b.0 <= a.1 + 0.05) {
            // Only a block too thin to see is widened: overlapping columns would overstate a partial gap.
            let thin = block[block.len() - 1].0.1 - block[0].0.0 < LEAST_MARK;
            for &((left, right), height) in block {
                let widened = left.min(RIGHT - LEAST_MARK);
                path += &rectangle(if thin { (widened, widened + LEAST_MARK) } else { (left, right) }, height);
            }
        }
        path
    }
}
