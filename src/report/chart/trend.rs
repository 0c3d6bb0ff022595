//! A playbook's runs in order: the longest gap and the slowest recovery of each.

use super::axis::{Axis, ceiling};
use super::canvas::{
    Anchor, Canvas, FAILED, FAINT, LEFT, LINE, Lane, MARGIN, Paint, RIGHT, TEXT, rectangle, text_width,
};
use crate::report::document::Chart;
use crate::report::words::span;
use crate::text::{clipped, count};

const PANEL: f64 = 84.0;
const TOPS: [f64; 2] = [84.0, 226.0];

/// One run in a trend's chart.
pub struct TrendPoint {
    pub date: String,
    /// The longest gap and the slowest recovery: seconds if there are any, and the figure in words.
    pub figures: [(Option<f64>, String); 2],
    pub regression: bool,
    /// Its figures are of a whole, conclusive run.
    pub sound: bool,
}

pub fn trend(name: String, title: &str, points: &[TrendPoint]) -> Chart {
    let mut canvas = Canvas::new(name);
    canvas.title(&clipped(title, 95));
    let legend =
        [(Paint::Solid(LINE), "run"), (Paint::Hatched, "▲ regression"), (Paint::Dotted, "unfinished or in doubt")];
    canvas.legend(TOPS[0] - 26.0, &legend);
    let slot = (RIGHT - LEFT) / points.len().max(1) as f64;
    let half = (slot * 0.35).min(22.0);
    let middles = || points.iter().enumerate().map(|(index, point)| (LEFT + slot * (index as f64 + 0.5), point));

    for (panel, (caption, top)) in ["Longest gap", "Time to restore endpoints"].into_iter().zip(TOPS).enumerate() {
        let most = ceiling(points.iter().filter_map(|point| point.figures[panel].0).fold(0.0, f64::max));
        let level = Axis { from: 0.0, to: most, start: top + PANEL, end: top };
        canvas.strong((MARGIN, top - 26.0), Anchor::Start, TEXT, caption);
        canvas.level(level.start, "0");
        canvas.level(level.end, &span(most));
        let mut lane = Lane::default();
        for (x, point) in middles() {
            let (seconds, words) = &point.figures[panel];
            let y = seconds.map_or(level.start, |seconds| level.at(seconds).min(level.start - 2.0));
            let paint = match point {
                TrendPoint { regression: true, .. } => Paint::Hatched,
                TrendPoint { sound: false, .. } => Paint::Dotted,
                _ => Paint::Solid(LINE),
            };
            canvas.shape(&rectangle((x - half, x + half), (y, level.start)), paint);
            if text_width(words) < slot && lane.place(x - text_width(words) / 2.0, words).is_some() {
                canvas.text((x, y - 5.0), Anchor::Middle, TEXT, words);
            }
        }
    }

    let (mut lane, bottom) = (Lane::default(), TOPS[1] + PANEL);
    for (x, point) in middles() {
        if point.regression {
            canvas.text((x, bottom + 15.0), Anchor::Middle, FAILED, "▲");
        }
        if lane.place(x - text_width(&point.date) / 2.0, &point.date).is_some() {
            canvas.text((x, bottom + 31.0), Anchor::Middle, FAINT, &point.date);
        }
    }
    canvas.finish(bottom + 46.0, format!("{title}: the trend over {}", count(points.len(), "run")))
}
