//! When each alert went pending and fired.

use crate::analysis::result::{Alert, RunResult};
use crate::report::document::{Block, Table, Text, Tone, row};
use crate::report::words::clock;
use crate::text::{clipped, count, seconds};

const MOST_ALERTS: usize = 10;

/// The one sentence, for the first screen.
pub fn in_brief(result: &RunResult) -> Option<Block> {
    let summary = result.alerting.as_ref()?;
    let tone = if summary.noticed == Some(false) { Tone::Bad } else { Tone::Neutral };
    Some(Block::Banner(tone, "Alerts".into(), summary.sentence.as_str().into()))
}

pub fn section(result: &RunResult) -> Vec<Block> {
    let Some(summary) = &result.alerting else { return Vec::new() };
    let (earlier, mut new): (Vec<_>, Vec<_>) = result.alerts.iter().partition(|alert| alert.before_fault);
    new.sort_by_key(|alert| alert.fired_s.is_none());
    let mut blocks = vec![Block::Section("Alerts".into())];
    if new.is_empty() {
        blocks.push(Block::Paragraph("No alert was seen to become active after the first fault.".into()));
    }
    blocks.extend(table(result, &new).folded_after(MOST_ALERTS, "alert"));
    if !earlier.is_empty() {
        let title = format!("{} from before any fault, not counted", count(earlier.len(), "alert"));
        blocks.push(Block::Folded(title, vec![Block::Table(table(result, &earlier))]));
    }
    let counted = match summary.matching.as_str() {
        "" => "Every alert counts, whatever it is about; `prometheus.match` narrows that.".to_owned(),
        selector => format!("Only alerts that match `{selector}` count."),
    };
    let mut method = format!(
        "Times are UTC, and as seen by asking once a second; rules are evaluated up to {} apart. {counted} \
         Alertmanager's grouping, silences and delays come on top.",
        seconds(summary.interval_s)
    );
    let unseen_s: f64 = summary.unseen_s.iter().skip(1).map(|(from, to)| to - from).sum();
    method.extend((unseen_s > 0.0).then(|| format!(" Prometheus did not answer for {}.", seconds(unseen_s))));
    blocks.push(Block::Note(Text::advice(&method)));
    blocks
}

fn table(result: &RunResult, alerts: &[&Alert]) -> Table {
    let time = |at_s: Option<f64>| at_s.map(|at_s| clock(result, at_s)).unwrap_or_default();
    let rows = alerts.iter().map(|alert| {
        let labels =
            alert.labels.iter().filter(|(key, _)| *key != "alertname").map(|(key, value)| format!("{key}={value}"));
        row![
            clipped(&alert.name, 100),
            clipped(&Vec::from_iter(labels).join(", "), 200),
            alert.for_s.filter(|time| *time > 0.0).map(seconds).unwrap_or_default(),
            time(alert.pending_s),
            if alert.fired_s.is_some() { time(alert.fired_s) } else { "no".into() },
            time(alert.ended_s),
        ]
    });
    Table::new(&["Alert", "Labels", "For", "Pending", "Fired", "Ended"], rows)
}
