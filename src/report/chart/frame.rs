//! What every chart of a run has around its plot: the steps above, and the time below.

use super::axis::Axis;
use super::canvas::{Anchor, Canvas, FAINT, Lane, Paint, TEXT, across, rectangle, upright};
use crate::analysis::result::RunResult;
use crate::report::words::{self, clock};
use crate::text::{clipped, seconds};

pub const PLOT_TOP: f64 = 76.0;
const STEP_LANES: [f64; 2] = [68.0, 52.0];

/// Each step is a bar for as long as it took, and a line from its start down through each panel's top and bottom.
pub fn steps(canvas: &mut Canvas, result: &RunResult, time: &Axis, panels: &[(f64, f64)]) {
    let (mut lanes, mut bars, mut lines) = (<[Lane; 2]>::default(), String::new(), String::new());
    for (start_s, end_s, label) in step_marks(result) {
        let (left, right) = time.mark(start_s, end_s);
        bars += &rectangle((left, right), (PLOT_TOP - 2.0, PLOT_TOP + 3.0));
        lines.extend(panels.iter().map(|(top, bottom)| upright(left, top - 6.0, *bottom)));
        let mut places = lanes.iter_mut().zip(STEP_LANES);
        if let Some(at) = places.find_map(|(lane, y)| Some((lane.place(left, &label)?, y))) {
            canvas.text(at, Anchor::Start, TEXT, &label);
        }
    }
    canvas.shape(&bars, Paint::Solid(TEXT));
    canvas.shape(&lines, Paint::Dashed(TEXT));
}

/// The start, end and name of each step, or of each turn of one that takes its nodes in turn.
fn step_marks(result: &RunResult) -> Vec<(f64, f64, String)> {
    let mut marks = Vec::new();
    for (index, step) in result.steps.iter().enumerate() {
        let label = |nodes| clipped(format!("{} {}", step.kind.name(), words::nodes(nodes)).trim_end(), 40);
        let faults: Vec<_> = result.faults.iter().filter(|fault| fault.step == index).collect();
        match faults[..] {
            [] => marks.push((step.start_s, step.end_s, label(&step.nodes))),
            [only] => marks.push((only.start_s, step.end_s, label(&only.nodes))),
            _ => marks.extend(faults.iter().map(|turn| (turn.start_s, turn.start_s, label(&turn.nodes)))),
        }
    }
    let undoings = result.faults.iter().filter_map(|fault| fault.undone_s);
    marks.extend(undoings.map(|at_s| (at_s, at_s, "undo".into())));
    marks
}

/// Labelled with the time of day, or with the time from `origin_s`.
pub fn time_axis(canvas: &mut Canvas, result: &RunResult, time: &Axis, y: f64, origin_s: Option<f64>) {
    let time_of_day = (result.started_at.timestamp_micros() as f64 / 1e6).rem_euclid(86_400.0);
    let mut marks = across(time.start, time.end, y);
    for tick in time.time_ticks(origin_s.map_or(time_of_day, |origin| -origin)) {
        let label = match origin_s.map(|origin| (tick - origin).round()) {
            None => clock(result, tick + 0.001),
            Some(0.0) => "0".into(),
            Some(after) => format!("{}{}", if after < 0.0 { "−" } else { "+" }, seconds(after.abs())),
        };
        let x = time.at(tick);
        marks += &upright(x, y, y + 5.0);
        canvas.text((x, y + 19.0), Anchor::Middle, FAINT, &label);
    }
    canvas.shape(&marks, Paint::Line(FAINT));
    let unit = if origin_s.is_some() { "time from the first fault" } else { "UTC" };
    canvas.text(((time.start + time.end) / 2.0, y + 38.0), Anchor::Middle, FAINT, unit);
}
