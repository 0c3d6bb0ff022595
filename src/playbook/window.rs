//! Working hours. A window is open whenever the wall clock in its zone says so, which settles
//! daylight saving: a skipped time never comes, and a repeated one comes twice.

use std::fmt;

use chrono::{DateTime, Datelike, DurationRound, TimeDelta, Utc};

use super::Window;

impl Window {
    /// Hours past midnight belong to the day on which the window opened.
    pub fn is_open(&self, now: DateTime<Utc>) -> bool {
        let local = now.with_timezone(&self.timezone).naive_local();
        let (date, time) = (local.date(), local.time());
        let overnight = self.to <= self.from;
        let opened = if time >= self.from && (overnight || time < self.to) {
            Some(date)
        } else {
            date.pred_opt().filter(|_| overnight && time < self.to)
        };
        let allowed = |day: chrono::NaiveDate| self.days.contains(&day.weekday()) && !self.except.contains(&day);
        opened.is_some_and(allowed) && !self.except.contains(&date)
    }

    /// `None` if it is closed now. One that never closes gives a time a year away.
    pub fn closes_at(&self, now: DateTime<Utc>) -> Option<DateTime<Utc>> {
        let horizon = now + TimeDelta::days(366);
        self.is_open(now).then(|| self.turning_points(now, horizon).find(|at| !self.is_open(*at)).unwrap_or(horizon))
    }

    /// The first moment from `now` on at which it is open.
    pub fn next_opening(&self, now: DateTime<Utc>) -> Option<DateTime<Utc>> {
        // Each excepted date can put it off by a week at most.
        let horizon = now + TimeDelta::weeks(self.except.len() as i64 + 3);
        self.turning_points(now, horizon).find(|at| self.is_open(*at))
    }

    /// `start`, then every later moment at which it could open or close: its own two times, and the
    /// quarter hours, on which every zone's midnights and clock changes fall.
    fn turning_points(&self, start: DateTime<Utc>, end: DateTime<Utc>) -> impl Iterator<Item = DateTime<Utc>> {
        let quarter = TimeDelta::minutes(15);
        let next = move |at: &DateTime<Utc>| {
            let wall = at.with_timezone(&self.timezone).time();
            let own = [self.from, self.to].into_iter().filter(|time| *time > wall).map(|time| *at + (time - wall));
            own.chain([at.duration_trunc(quarter).ok()? + quarter]).min()
        };
        std::iter::successors(Some(start), next).take_while(move |at| *at <= end)
    }
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (days, from, to) =
            (crate::text::some_of(&self.days, 7), self.from.format("%H:%M"), self.to.format("%H:%M"));
        write!(f, "{days}, {from} to {to} in {}", self.timezone)
    }
}

#[cfg(test)]
mod tests {
    use chrono::Weekday::{self, *};

    use super::*;

    fn window(days: &[Weekday], from: &str, to: &str) -> Window {
        let (from, to) = (from.parse().unwrap(), to.parse().unwrap());
        Window { days: days.to_vec(), from, to, timezone: chrono_tz::Europe::Berlin, except: Vec::new() }
    }

    fn utc(text: &str) -> DateTime<Utc> {
        format!("{text}:00Z").parse().unwrap()
    }

    #[test]
    fn it_opens_at_from_and_is_closed_at_to() {
        let hours = window(&[Tue], "10:07", "16:00");
        assert_eq!(hours.closes_at(utc("2027-01-05T09:06")), None);
        assert_eq!(hours.next_opening(utc("2027-01-05T09:06")), Some(utc("2027-01-05T09:07")));
        assert_eq!(hours.closes_at(utc("2027-01-05T09:07")), Some(utc("2027-01-05T15:00")));
        assert_eq!(hours.next_opening(utc("2027-01-05T15:00")), Some(utc("2027-01-12T09:07")));
    }

    #[test]
    fn it_follows_the_clock_through_daylight_saving() {
        assert_eq!(
            window(&[Mon], "10:00", "16:00").next_opening(utc("2027-03-26T12:00")),
            Some(utc("2027-03-29T08:00"))
        );
        // 02:30 is skipped on 28 March, and comes twice on 31 October.
        assert_eq!(
            window(&[Sun], "02:30", "04:00").next_opening(utc("2027-03-27T12:00")),
            Some(utc("2027-03-28T01:00"))
        );
        assert_eq!(window(&[Sun], "01:00", "02:30").closes_at(utc("2027-03-28T00:10")), Some(utc("2027-03-28T01:00")));
        assert_eq!(
            window(&[Sun], "02:10", "02:50").next_opening(utc("2027-03-27T12:00")),
            Some(utc("2027-04-04T00:10"))
        );
        assert_eq!(window(&[Sun], "01:00", "02:30").closes_at(utc("2027-10-30T23:10")), Some(utc("2027-10-31T00:30")));
        assert_eq!(window(&[Sun], "01:00", "04:00").closes_at(utc("2027-10-30T23:10")), Some(utc("2027-10-31T03:00")));
    }

    #[test]
    fn a_night_belongs_to_its_evening_and_stops_for_an_excepted_date() {
        let mut nights = window(&[Thu], "22:00", "02:00");
        assert_eq!(nights.closes_at(utc("2026-12-31T21:30")), Some(utc("2027-01-01T01:00")));
        assert_eq!(nights.closes_at(utc("2026-12-31T00:30")), None);
        nights.except = ["2027-01-01", "2027-01-07"].map(|date| date.parse().unwrap()).to_vec();
        assert_eq!(nights.closes_at(utc("2026-12-31T21:30")), Some(utc("2026-12-31T23:00")));
        assert_eq!(nights.next_opening(utc("2026-12-31T23:00")), Some(utc("2027-01-14T21:00")));
    }

    #[test]
    fn whole_days_run_together() {
        let days = window(&[Mon, Tue], "00:00", "00:00");
        assert_eq!(days.closes_at(utc("2027-01-04T12:00")), Some(utc("2027-01-05T23:00")));
    }
}
