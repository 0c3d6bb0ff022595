//! Several services or probes through one run, a lane for each on one time axis.

use super::axis::Axis;
use super::canvas::{Anchor, Canvas, FAILED, FAINT, OK, Paint, RIGHT, TEXT, rectangle};
use super::frame::{self, PLOT_TOP};
use crate::analysis::result::{Lane, RunResult};
use crate::report::document::Chart;
use crate::report::words::span;
use crate::text::{clipped, count};

const MOST_LANES: usize = 16;
/// The edges of the plot, between the names and the times down.
const PLOT: (f64, f64) = (200.0, RIGHT - 60.0);
const LANE_HEIGHT: f64 = 26.0;
const BAR_HEIGHT: f64 = 18.0;
const LONGEST_NAME: usize = 26;

/// What one lane shows.
pub struct LaneRow {
    pub name: String,
    pub is_strong: bool,
    /// The part of the run that it stands for.
    pub span_s: (f64, f64),
    pub lane: Lane,
    pub down_s: f64,
    pub is_untested: bool,
}

/// `rows` has the worst first.
pub fn lanes(file: String, title: &str, result: &RunResult, rows: &[LaneRow]) -> Chart {
    let shown = &rows[..rows.len().min(MOST_LANES)];
    let title = match rows.len() - shown.len() {
        0 => title.to_owned(),
        _ => format!("{title}: the worst {} of {}", shown.len(), rows.len()),
    };
    let mut canvas = Canvas::new(file);
    canvas.title(&title);
    let mut legend =
        vec![(Paint::Solid(OK), "up"), (Paint::Hatched, "down"), (Paint::Solid(FAILED), "partly (a thin bar)")];
    legend.extend(shown.iter().any(|row| !row.lane.unmeasured.is_empty()).then_some((Paint::Dotted, "unmeasured")));
    canvas.legend(28.0, &legend);

    let time = Axis { from: 0.0, to: result.duration_s, start: PLOT.0, end: PLOT.1 };
    let top = PLOT_TOP + 12.0;
    let bottom = top + LANE_HEIGHT * shown.len() as f64;
    for (index, row) in shown.iter().enumerate() {
        lane(&mut canvas, row, &time, top + LANE_HEIGHT * index as f64);
    }
    frame::steps(&mut canvas, result, &time, &[(top, bottom)]);
    frame::time_axis(&mut canvas, result, &time, bottom, None);
    canvas.finish(bottom + 50.0, format!("{title}: a chart over time, with {}", count(shown.len(), "lane")))
}

fn lane(canvas: &mut Canvas, row: &LaneRow, time: &Axis, top: f64) {
    let (bottom, baseline) = (top + BAR_HEIGHT, top + 13.0);
    let at = (PLOT.0 - 10.0, baseline);
    if row.is_strong {
        canvas.strong(at, Anchor::End, TEXT, &clipped(&row.name, LONGEST_NAME));
    } else {
        canvas.text(at, Anchor::End, TEXT, &clipped(&row.name, LONGEST_NAME));
    }
    let bars = |stretches: &[(f64, f64)], top: f64| -> String {
        stretches.iter().map(|&(from, to)| rectangle(time.mark(from, to), (top, bottom))).collect()
    };
    canvas.shape(&bars(&[row.span_s], top), Paint::Solid(OK));
    canvas.shape(&bars(&row.lane.unmeasured, top), Paint::Dotted);
    canvas.shape(&bars(&row.lane.degraded, bottom - BAR_HEIGHT / 3.0), Paint::Solid(FAILED));
    canvas.shape(&bars(&row.lane.down, top), Paint::Hatched);
    let at = (PLOT.1 + 8.0, baseline);
    if row.down_s > 0.0 {
        canvas.strong(at, Anchor::Start, FAILED, &span(row.down_s));
    } else if row.is_untested {
        canvas.text(at, Anchor::Start, FAINT, "not tested");
    }
}
