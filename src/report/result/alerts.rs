//! The alerts as a result gives them, and the one sentence on whether anyone would have been paged.

use crate::analysis::alerts::{Alerting, Notice, Noticed};
use crate::analysis::conclusion::Conclusion;
use crate::analysis::result::{Alert, AlertSummary, GapKind, ObjectiveResult};
use crate::journal::alert_name;
use crate::model::{Objective, Time};
use crate::report::words::{clock_after, gap_length};
use crate::text::{clipped, seconds, some_of};

/// What stands for the target of `objectives.max_time_to_alert`.
const ALERTS: &str = "alerts";

pub fn all(conclusion: &Conclusion) -> Vec<Alert> {
    let Some(alerting) = &conclusion.alerting else { return Vec::new() };
    let alerts = alerting.spells.iter().map(|spell| Alert {
        name: alert_name(&spell.labels).to_owned(),
        labels: spell.labels.clone(),
        before_fault: alerting.is_from_before(spell),
        pending_s: spell.was_seen_pending.then(|| spell.since.seconds()),
        fired_s: spell.fired.map(Time::seconds),
        ended_s: spell.ended.map(Time::seconds),
        for_s: spell.holds_for.map(|time| time.as_secs_f64()),
    });
    alerts.collect()
}

pub fn summary(conclusion: &Conclusion) -> Option<AlertSummary> {
    let (alerting, setting) = (conclusion.alerting.as_ref()?, conclusion.header.alerts.as_ref()?);
    let worst =
        alerting.notices.iter().max_by_key(|notice| (notice.met == Some(false), notice.outage.to - notice.outage.from));
    let noticed = worst.and_then(|notice| match notice.outcome {
        Noticed::Fired { .. } | Noticed::AlreadyFiring { .. } => Some(true),
        Noticed::No { .. } => Some(false),
        Noticed::FiredBeforeToo { .. } | Noticed::NotYet { .. } | Noticed::Unseen => None,
    });
    Some(AlertSummary {
        sentence: worst.map_or_else(|| without_outage(alerting), |notice| of_outage(conclusion, alerting, notice))
            + ".",
        noticed,
        matching: setting.matching.clone(),
        interval_s: alerting.interval.as_secs_f64(),
        unseen_s: alerting.unseen.iter().map(|(from, to)| (from.seconds(), to.seconds())).collect(),
    })
}

fn name(alerting: &Alerting, spell: usize) -> String {
    clipped(alert_name(&alerting.spells[spell].labels), 100)
}

fn without_outage(alerting: &Alerting) -> String {
    let is_news =
        |index: &usize| alerting.spells[*index].fired.is_some() && !alerting.is_from_before(&alerting.spells[*index]);
    let fired: std::collections::BTreeSet<_> =
        (0..alerting.spells.len()).filter(is_news).map(|it| name(alerting, it)).collect();
    match (alerting.rules, fired.is_empty()) {
        (None, _) => "Prometheus never answered, so nothing is known of the alerts".to_owned(),
        (_, true) => "No gap was laid to a fault, and no new alert was seen to fire".to_owned(),
        (_, false) => format!("No gap was laid to a fault; {} fired", some_of(fired, 3)),
    }
}

fn of_outage(conclusion: &Conclusion, alerting: &Alerting, notice: &Notice) -> String {
    let (outage, outcome) = (&notice.outage, notice.outcome);
    let target = &conclusion.header.targets[outage.target.0].name;
    let state = if outage.longest.kind == GapKind::Total { "down" } else { "partly down" };
    let mut harm = format!("{target} was {state} for {}", gap_length(&outage.longest));
    if alerting.notices.len() > 1 {
        harm += &format!(" from {} UTC", clock_after(conclusion.header.started_at, outage.longest.start_s));
    }
    let is_narrowed = conclusion.header.alerts.as_ref().is_some_and(|setting| !setting.matching.is_empty());
    let none = if is_narrowed { "no matching alert" } else { "no alert" };
    let is_last = alerting.notices.last().is_some_and(|last| last.outage.fault == outage.fault);
    let until = if is_last { "" } else { " before the next outage" };
    let pending =
        |spell: Option<usize>| match spell.map(|spell| (name(alerting, spell), alerting.spells[spell].holds_for)) {
            Some((name, Some(time))) => {
                format!("; {name} was pending, and would have fired after {}", seconds(time.as_secs_f64()))
            }
            Some((name, None)) => format!("; {name} was pending"),
            None => "; none was even pending".to_owned(),
        };
    match outcome {
        Noticed::Fired { spell, after } if after.is_zero() => {
            format!("{harm}, and {} fired before the first failure", name(alerting, spell))
        }
        Noticed::Fired { spell, after } => {
            let late = if outage.from + after > outage.to { ", when it was over" } else { "" };
            format!(
                "{harm}, and {} fired {} after the first failure{late}",
                name(alerting, spell),
                seconds(after.as_secs_f64())
            )
        }
        Noticed::AlreadyFiring { spell } => {
            format!("{harm}, while {} was firing for an earlier fault", name(alerting, spell))
        }
        Noticed::FiredBeforeToo { spell } => {
            format!("{harm}, and only {} fired, as it had before any fault", name(alerting, spell))
        }
        Noticed::No { pending: spell } => format!("{harm} and {none} fired{until}{}", pending(spell)),
        Noticed::NotYet { pending: spell, after } => format!(
            "{harm}, and {none} had fired when the run ended, {} after the first failure{}",
            seconds(after.as_secs_f64()),
            pending(spell)
        ),
        Noticed::Unseen => format!("{harm}; whether an alert fired is not known, since Prometheus did not answer"),
    }
}

/// The results of `max_time_to_alert`, one for each fault that made a gap.
pub fn objectives(conclusion: &Conclusion) -> Vec<ObjectiveResult> {
    let limit = conclusion.header.alerts.as_ref().and_then(|setting| setting.max_time_to_alert);
    let (Some(alerting), Some(limit)) = (&conclusion.alerting, limit.map(|limit| limit.as_secs_f64())) else {
        return Vec::new();
    };
    let result = |notice: &Notice| {
        let (observed, observed_value) = match notice.outcome {
            Noticed::Fired { spell, after } => {
                (format!("{}, by {}", seconds(after.as_secs_f64()), name(alerting, spell)), Some(after.as_secs_f64()))
            }
            Noticed::FiredBeforeToo { spell } => (format!("{} had fired before too", name(alerting, spell)), None),
            Noticed::AlreadyFiring { spell } => (format!("{} was firing already", name(alerting, spell)), None),
            Noticed::No { .. } | Noticed::NotYet { .. } | Noticed::Unseen if notice.met.is_some() => {
                ("no alert fired in that time".to_owned(), None)
            }
            Noticed::No { .. } | Noticed::NotYet { .. } => ("not seen: the run ended first".to_owned(), None),
            Noticed::Unseen => ("not seen: Prometheus did not answer".to_owned(), None),
        };
        ObjectiveResult {
            target: ALERTS.to_owned(),
            step: conclusion.faults[notice.outage.fault.0].step,
            fault: notice.outage.fault.0,
            objective: Objective::MaxTimeToAlert,
            limit: format!("at most {}", seconds(limit)),
            observed,
            limit_value: Some(limit),
            observed_value,
            met: notice.met,
            tested: !matches!(notice.outcome, Noticed::AlreadyFiring { .. }),
        }
    };
    alerting.notices.iter().map(result).collect()
}
