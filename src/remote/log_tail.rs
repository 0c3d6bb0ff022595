//! Picks the journal out of a runner's log, for the live display.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use chrono::{DateTime, Utc};

use crate::analysis::Analysis;
use crate::journal::{Entry, Record};
use crate::model::Time;

const LONGEST_LINE: usize = 64 << 20;
const MOST_WARNINGS: usize = 20;

/// What a runner's log has said so far, over any number of connections.
#[derive(Default)]
pub struct LogTail {
    pub analysis: Option<Analysis>,
    /// The journal, as far as it has been seen.
    pub journal: Vec<u8>,
    /// What the runner said went wrong, besides the drill.
    pub warnings: Vec<String>,
    /// The latest entry's time, and when it came.
    latest: Option<(Time, std::time::Instant)>,
    /// The log's time of the latest entry.
    latest_stamp: Option<DateTime<Utc>>,
    /// By the hash of a line, its time included. The time alone cannot tell a repeat: a runtime may give many lines
    /// the same, and a node's clock may step back.
    sightings: HashMap<u64, Sightings>,
    unfinished: Vec<u8>,
}

/// How often one line has come. A reopened log repeats some lines, and a journal may hold one twice.
#[derive(Default)]
struct Sightings {
    in_journal: u32,
    on_this_connection: u32,
}

impl LogTail {
    /// Starts a new connection, and returns the `sinceTime` at which to open it.
    pub fn reopen(&mut self) -> String {
        self.unfinished.clear();
        for sightings in self.sightings.values_mut() {
            sightings.on_this_connection = 0;
        }
        self.latest_stamp.map(|at| at.to_rfc3339_opts(chrono::SecondsFormat::Secs, true)).unwrap_or_default()
    }

    /// Takes in the next bytes of the log, which may end anywhere.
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
            return self.note_warning(text.trim_end());
        };
        if self.is_repeat(line) {
            return;
        }
        self.latest_stamp = stamp.parse().ok().or(self.latest_stamp);
        self.latest = Some((entry.t, std::time::Instant::now()));
        self.journal.extend_from_slice(text.as_bytes());
        match (entry.record, &mut self.analysis) {
            (Record::Header(header), None) => self.analysis = Some(Analysis::new(*header)),
            (record, Some(analysis)) => analysis.add(&Entry { t: entry.t, record }),
            (_, None) => {}
        }
    }

    /// Counts a line, and tells whether an earlier connection brought it.
    fn is_repeat(&mut self, line: &str) -> bool {
        let mut hasher = DefaultHasher::new();
        line.hash(&mut hasher);
        let sightings = self.sightings.entry(hasher.finish()).or_default();
        sightings.on_this_connection += 1;
        let is_repeat = sightings.on_this_connection <= sightings.in_journal;
        sightings.in_journal = sightings.in_journal.max(sightings.on_this_connection);
        is_repeat
    }

    fn note_warning(&mut self, text: &str) {
        let warning = match text.strip_prefix("gameday: ") {
            Some(warning) => warning,
            None if text.starts_with("notify[") => text,
            None => return,
        };
        if self.warnings.len() < MOST_WARNINGS && !self.warnings.iter().any(|known| known == warning) {
            self.warnings.push(warning.to_owned());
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

    fn entry(round: u32) -> String {
        format!("{{\"t\":1,\"type\":\"round_began\",\"round\":{round}}}\n")
    }

    /// A line of the log: this entry, at these seconds past midnight.
    fn line(seconds: &str, round: u32) -> String {
        format!("2027-01-01T00:00:{seconds}Z {}", entry(round))
    }

    fn journal(tail: &LogTail) -> &str {
        std::str::from_utf8(&tail.journal).unwrap()
    }

    #[test]
    fn a_log_that_breaks_off_and_is_reopened_gives_each_entry_once() {
        let log = line("07.1", 1) + "2027-01-01T00:00:07.9Z gameday: a webhook failed\n" + &line("07.2", 2);
        let log = log + &line("07.3", 3);
        let mut tail = LogTail::default();
        tail.take(&log.as_bytes()[..log.len() - 5]);
        assert_eq!(tail.reopen(), "2027-01-01T00:00:07Z");
        log.as_bytes().chunks(7).for_each(|chunk| tail.take(chunk));
        assert_eq!(journal(&tail), [1, 2, 3].map(entry).concat());
        assert_eq!(tail.warnings, ["a webhook failed"]);
    }

    #[test]
    fn no_entry_is_lost_or_repeated_whatever_its_time_and_wherever_the_log_breaks() {
        let cases: [(&str, &[(&str, u32)]); 4] = [
            ("equal times", &[("06.5", 1), ("07.5", 2), ("07.5", 3), ("07.5", 4), ("08.5", 5)]),
            ("equal lines", &[("07.5", 1), ("07.5", 1), ("07.5", 2), ("07.5", 1)]),
            ("a clock that steps back", &[("07.1", 1), ("07.9", 2), ("07.2", 3), ("07.3", 4)]),
            ("times that cannot be read", &[("x", 1), ("x", 2), ("x", 3)]),
        ];
        for (case, entries) in cases {
            let lines: Vec<_> = entries.iter().map(|(seconds, round)| line(seconds, *round)).collect();
            let whole: String = entries.iter().map(|(_, round)| entry(*round)).collect();
            // As the kubelet serves it: from the start of the second that is asked for.
            let log_since = |since: String| -> String {
                lines.iter().filter(|line| line.as_str() >= since.trim_end_matches('Z')).cloned().collect()
            };
            let length = lines.concat().len();
            for first_break in (0..length).step_by(13).chain([length]) {
                for second_break in (0..length).step_by(29) {
                    let mut tail = LogTail::default();
                    for most in [first_break, second_break, length] {
                        let log = log_since(tail.reopen());
                        tail.take(&log.as_bytes()[..most.min(log.len())]);
                    }
                    assert_eq!(journal(&tail), whole, "{case}, broken at {first_break} and {second_break}");
                }
            }
        }
    }

    #[test]
    fn a_log_that_was_rotated_among_equal_times_loses_nothing() {
        let mut tail = LogTail::default();
        tail.take((line("07.5", 1) + &line("07.5", 2)).as_bytes());
        tail.reopen();
        tail.take((line("07.5", 3) + &line("07.5", 4)).as_bytes());
        assert_eq!(journal(&tail), [1, 2, 3, 4].map(entry).concat());
    }
}
