//! Picks the journal out of a runner's log, for the live display.

use std::time::Duration;

use chrono::{DateTime, Utc};

use crate::analysis::Analysis;
use crate::journal::{Entry, Record};
use crate::model::Time;

const LONGEST_LINE: usize = 64 << 20;

#[derive(Default)]
pub struct Tail {
    pub analysis: Option<Analysis>,
    /// As far as it has been seen.
    pub journal: Vec<u8>,
    /// What the runner said went wrong, besides the drill.
    pub warnings: Vec<String>,
    /// The latest entry's time, and when it came.
    latest: Option<(Time, std::time::Instant)>,
    /// The log's time of the last entry. A reopened log repeats some that came before it.
    seen: Option<DateTime<Utc>>,
    unfinished: Vec<u8>,
}

impl Tail {
    /// Returns the `sinceTime` at which to open the log.
    pub fn reopen(&mut self) -> String {
        self.unfinished.clear();
        self.seen.map(|at| at.to_rfc3339_opts(chrono::SecondsFormat::Secs, true)).unwrap_or_default()
    }

    pub fn take(&mut self, bytes: &[u8]) {
        for part in bytes.split_inclusive(|byte| *byte == b'\n') {
            if self.unfinished.len() < LONGEST_LINE {
                self.unfinished.extend_from_slice(part);
            }
            if part.ends_with(b"\n") {
                let line = std::mem::take(&mut self.unfinished);
                self.line(&String::from_utf8_lossy(&line));
            }
        }
    }

    fn line(&mut self, line: &str) {
        let Some((stamp, text)) = line.split_once(' ') else { return };
        let Ok(entry) = serde_json::from_str::<Entry>(text) else {
            let warning = text.strip_prefix("gameday: ").or(text.starts_with("notify[").then_some(text));
            let warning = warning.map(|warning| warning.trim_end().to_owned());
            self.warnings
                .extend(warning.filter(|warning| !self.warnings.contains(warning) && self.warnings.len() < 20));
            return;
        };
        let stamp = stamp.parse().ok();
        if stamp <= self.seen {
            return;
        }
        self.seen = stamp;
        self.latest = Some((entry.t, std::time::Instant::now()));
        self.journal.extend_from_slice(text.as_bytes());
        match (entry.record, &mut self.analysis) {
            (Record::Header(header), None) => self.analysis = Some(Analysis::new(*header)),
            (record, Some(analysis)) => analysis.add(&Entry { t: entry.t, record }),
            (_, None) => {}
        }
    }

    /// The time on the run's clock, which stands still if the log does.
    pub fn now(&self) -> Time {
        self.latest.map_or(Time::ZERO, |(time, came)| time + came.elapsed().min(Duration::from_secs(1)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_that_breaks_off_and_is_reopened_gives_each_entry_once() {
        let entry = |n| format!("{{\"t\":{n},\"type\":\"round_began\",\"round\":{n}}}\n");
        let stamped = |n| format!("2027-01-01T00:00:07.{n}00000000Z {}", entry(n));
        let log = stamped(1) + "2027-01-01T00:00:07.9Z gameday: a webhook failed\n" + &stamped(2) + &stamped(3);
        let mut tail = Tail::default();
        tail.take(&log.as_bytes()[..log.len() - 5]);
        assert_eq!(tail.reopen(), "2027-01-01T00:00:07Z");
        log.as_bytes().chunks(7).for_each(|chunk| tail.take(chunk));
        assert_eq!(String::from_utf8(tail.journal).unwrap(), [1, 2, 3].map(entry).concat());
        assert_eq!(tail.warnings, ["a webhook failed"]);
    }
}
