//! When a scheduled drill is due.
//!
//! A CronJob cannot say "the first Tuesday". It is given a schedule that fires at least then, and
//! the runner passes on the other days.

use std::collections::BTreeSet;

use chrono::{DateTime, Datelike, NaiveDate, NaiveTime, TimeDelta, Utc};
use chrono_tz::Tz;
use croner::Cron;
use croner::parser::{CronParser, Seconds};

/// Dates and weekdays repeat together after this many days.
const CALENDAR_CYCLE: usize = 28 * 365 + 7;
const WEEKDAYS: [&str; 7] = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"];

/// A cron expression in a time zone.
pub struct Calendar {
    expression: String,
    cron: Cron,
    zone: Tz,
}

impl Calendar {
    pub fn new(expression: &str, zone: Tz) -> Result<Self, String> {
        let wrong = |why: &str| format!("--cron {expression:?}: {why}");
        if expression.contains("TZ=") {
            return Err(wrong("give the zone with --timezone"));
        }
        let cron = CronParser::builder().seconds(Seconds::Disallowed).build().parse(expression).map_err(|error| {
            let form = "expected minute, hour, day, month and weekday, as in \"0 11 * * TUE#1\"";
            wrong(&format!("{}; {form}", error.to_string().trim_end_matches('.')))
        })?;
        let pattern = &cron.pattern;
        if !(pattern.is_dom_wildcard() || pattern.is_dow_wildcard() || pattern.matches_dom_and_dow()) {
            return Err(wrong(
                "cron fires on a day that matches either its day or its weekday, which is rarely meant; write \
                 \"0 11 * * TUE#1\" for the first Tuesday, or a + before the weekday for days that match both",
            ));
        }
        let calendar = Self { expression: expression.to_owned(), cron, zone };
        if calendar.days().next().is_none() {
            return Err(wrong("no date ever matches it"));
        }
        Ok(calendar)
    }

    pub fn expression(&self) -> &str {
        &self.expression
    }

    pub fn zone(&self) -> Tz {
        self.zone
    }

    pub fn in_words(&self) -> String {
        self.cron.describe().trim_end_matches('.').to_owned()
    }

    /// The CronJob's `schedule`: the same times, on as few other days as it can express.
    pub fn for_kubernetes(&self) -> String {
        let (dates, weekdays): (BTreeSet<_>, BTreeSet<_>) =
            self.days().map(|day| (day.day(), day.weekday().num_days_from_sunday())).unzip();
        let (mut date, mut weekday) = ("*".to_owned(), "*".to_owned());
        if weekdays.len() < 7 && weekdays.len() * 31 <= dates.len() * 7 {
            weekday = weekdays.iter().map(|day| WEEKDAYS[*day as usize]).collect::<Vec<_>>().join(",");
        } else if !self.cron.pattern.is_dom_wildcard() && dates.len() < 31 {
            date = dates.iter().map(u32::to_string).collect::<Vec<_>>().join(",");
        }
        let fields: Vec<_> = self.cron.as_str().split_whitespace().collect();
        format!("{} {} {date} {} {weekday}", fields[0], fields[1], fields[3])
    }

    /// Whether the CronJob also fires on days when no drill is due.
    pub fn fires_in_vain(&self) -> bool {
        Self::new(&self.for_kubernetes(), self.zone).is_ok_and(|wider| wider.days().count() > self.days().count())
    }

    /// A time that daylight saving skips does not come, as in Kubernetes.
    pub fn times_after(&self, now: DateTime<Utc>) -> impl Iterator<Item = DateTime<Tz>> {
        self.cron.iter_after(now.with_timezone(&self.zone)).filter(|at| self.is_due(at.to_utc()))
    }

    /// Whether a Job should drill. A CronJob ends its Jobs' names with the minute that each was due;
    /// one that a person made runs on any day.
    pub fn admits(&self, job: &str, now: DateTime<Utc>) -> bool {
        let minute = job.rsplit('-').next().and_then(|digits| digits.parse::<u32>().ok());
        let due = minute.and_then(|minute| DateTime::from_timestamp(i64::from(minute) * 60, 0));
        due.filter(|due| (now - *due).abs() < TimeDelta::days(30)).is_none_or(|due| self.is_due(due))
    }

    fn is_due(&self, at: DateTime<Utc>) -> bool {
        self.cron.is_time_matching(&at.with_timezone(&self.zone).naive_local()).unwrap_or(false)
    }

    /// The days on which it is due, over one whole cycle of the calendar.
    fn days(&self) -> impl Iterator<Item = NaiveDate> {
        let pattern = &self.cron.pattern;
        let hour = (0..24).find(|hour| pattern.hour_match(*hour).unwrap_or(false));
        let minute = (0..60).find(|minute| pattern.minute_match(*minute).unwrap_or(false));
        let time = NaiveTime::from_hms_opt(hour.unwrap_or(0), minute.unwrap_or(0), 0).unwrap_or_default();
        let days = NaiveDate::default().iter_days().take(CALENDAR_CYCLE);
        days.filter(move |day| self.cron.is_time_matching(&day.and_time(time)).unwrap_or(false))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn berlin(expression: &str) -> Calendar {
        Calendar::new(expression, chrono_tz::Europe::Berlin).unwrap()
    }

    fn utc(text: &str) -> DateTime<Utc> {
        format!("{text}:00Z").parse().unwrap()
    }

    #[test]
    fn kubernetes_gets_only_syntax_that_it_reads_the_same_way() {
        for (written, given) in [
            ("0 11 * * tue#1", "0 11 * * TUE"),
            ("0 11 1-7 * +TUE", "0 11 * * TUE"),
            ("0 11 * * 5L", "0 11 * * FRI"),
            ("*/15 9-16 ? jan,jul 1-3", "*/15 9-16 * 1,7 MON,TUE,WED"),
            ("0 11 * * 6-7", "0 11 * * SUN,SAT"),
            ("0 11 L * *", "0 11 28,29,30,31 * *"),
            ("0 11 1W * *", "0 11 1,2,3 * *"),
            ("0 11 * 4 *", "0 11 * 4 *"),
            ("@monthly", "0 0 1 * *"),
        ] {
            assert_eq!(berlin(written).for_kubernetes(), given, "{written}");
        }
    }

    #[test]
    fn a_schedule_that_would_surprise_is_refused() {
        for (written, expected) in [
            ("0 11 1-7 * TUE", "either its day or its weekday"),
            ("0 11 30 2 *", "no date ever"),
            ("0 0 11 * * TUE", "expected minute, hour"),
            ("61 * * * *", "expected minute, hour"),
            ("CRON_TZ=UTC 0 11 * * *", "--timezone"),
        ] {
            let message = Calendar::new(written, Tz::UTC).err().expect(written);
            assert!(message.contains(expected), "{message}");
        }
    }

    #[test]
    fn times_follow_the_zone_and_leave_out_a_skipped_hour() {
        let next = |expression, now| -> Vec<_> {
            berlin(expression).times_after(utc(now)).take(2).map(|at| at.to_utc()).collect()
        };
        assert_eq!(next("0 11 * * TUE#1", "2027-02-20T00:00"), [utc("2027-03-02T10:00"), utc("2027-04-06T09:00")]);
        assert_eq!(next("30 2 * * SUN", "2027-03-20T00:00"), [utc("2027-03-21T01:30"), utc("2027-04-04T00:30")]);
    }

    #[test]
    fn a_job_drills_if_it_was_due_on_the_first_tuesday_or_made_by_hand() {
        let calendar = berlin("55 23 * * TUE#1");
        let job = |due| format!("gameday-x-{}", utc(due).timestamp() / 60);
        assert!(calendar.admits(&job("2027-01-05T22:55"), utc("2027-01-05T23:02")));
        assert!(!calendar.admits(&job("2027-01-12T22:55"), utc("2027-01-12T22:55")));
        for by_hand in ["try", "try-2", "try-20270112", "try-99999999999999999999"] {
            assert!(calendar.admits(by_hand, utc("2027-01-12T22:55")), "{by_hand}");
        }
    }
}
