//! Whether anyone would have been paged: sets the alerts beside each fault's gaps, and judges `max_time_to_alert`.

use std::collections::BTreeSet;
use std::time::Duration;

use super::doubts::DoubtKind;
use super::log::alerts::Spell;
use super::log::{FaultId, RunLog, TargetId, TargetLog};
use super::result::Gap;
use crate::model::Time;

/// The longest that a run goes on only for alerts to follow a gap.
const LONGEST_LAG: Duration = Duration::from_secs(120);
/// The time between a run's looks at the alerts.
pub const LOOK_EVERY: Duration = Duration::from_secs(1);

/// All that the analysis makes of the alerts.
#[derive(Debug, Clone)]
pub struct Alerting {
    pub spells: Vec<Spell>,
    /// The alerts that were active by this time are not the faults'.
    pub faults_from: Time,
    /// One for each fault that made a gap.
    pub notices: Vec<Notice>,
    pub unseen: Vec<(Time, Time)>,
    pub rules: Option<usize>,
    pub interval: Duration,
}

/// How one fault's gaps were noticed.
#[derive(Debug, Clone)]
pub struct Notice {
    pub outage: Outage,
    pub outcome: Noticed,
    /// The ruling on `max_time_to_alert`; `None` if there is no such objective, or it could not be judged.
    pub met: Option<bool>,
}

/// One fault's gaps, over all targets.
#[derive(Debug, Clone)]
pub struct Outage {
    pub fault: FaultId,
    /// From the first failure to the last.
    pub from: Time,
    pub to: Time,
    pub longest: Gap,
    /// That of the longest.
    pub target: TargetId,
}

/// What the alerts made of an outage. Each index is into the spells.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Noticed {
    /// This long after the first failure, or before it.
    Fired { spell: usize, after: Duration },
    /// The alert of an earlier fault was firing still.
    AlreadyFiring { spell: usize },
    /// The only one to fire had done so before any fault too, and so may have nothing to do with it.
    FiredBeforeToo { spell: usize },
    /// None fired, although there was time for it. Of those that were pending, this had the shortest `for`.
    No { pending: Option<usize> },
    /// None had fired when the run ended, this long after the first failure.
    NotYet { pending: Option<usize>, after: Duration },
    /// Prometheus did not answer for so long that one may have fired unseen.
    Unseen,
}

impl Alerting {
    pub fn is_from_before(&self, spell: &Spell) -> bool {
        spell.was_standing || spell.since <= self.faults_from
    }

    /// What keeps `max_time_to_alert` from being judged. An alert that was firing already needs no second proof.
    pub(super) fn doubts(&self, log: &RunLog) -> Vec<DoubtKind> {
        let is_any_met = self.notices.iter().any(|notice| notice.met == Some(true));
        let is_excused = |notice: &Notice| is_any_met && matches!(notice.outcome, Noticed::AlreadyFiring { .. });
        let unjudged = self.notices.iter().find(|notice| notice.met.is_none() && !is_excused(notice));
        let doubt = |notice: &Notice| match notice.outcome {
            Noticed::AlreadyFiring { .. } => DoubtKind::AlertAlreadyFiring,
            Noticed::FiredBeforeToo { .. } => DoubtKind::AlertFiredBeforeToo,
            Noticed::No { .. } | Noticed::NotYet { .. } if !is_unseen(log, notice.outage.from, log.now) => {
                DoubtKind::EndedBeforeAlert
            }
            _ => DoubtKind::AlertsUnseen,
        };
        limit(log).and(unjudged).map(doubt).into_iter().collect()
    }
}

/// `gaps` has each target's. `None` if the run follows no alerts.
pub(super) fn of(log: &RunLog, gaps: &[&[Gap]]) -> Option<Alerting> {
    log.header.alerts.as_ref()?;
    let mut alerting = Alerting {
        spells: log.alerts.spells.clone(),
        faults_from: log.runner.faults.first().map_or(if log.is_watch() { Time::ZERO } else { Time::MAX }, |it| it.at),
        notices: Vec::new(),
        unseen: log.alerts.unseen(log.now).collect(),
        rules: log.alerts.rules,
        interval: log.alerts.interval,
    };
    let outages: Vec<_> = log.fault_ids().filter_map(|fault| outage(fault, gaps)).collect();
    for (index, outage) in outages.iter().enumerate() {
        let next = outages.get(index + 1).map_or(Time::MAX, |next| log.fault(next.fault).at);
        // Whoever is paged in time hears of this outage too, even if the next has begun.
        let next = next.max(outage.from + limit(log).unwrap_or_default());
        let outcome = noticed(log, &alerting, outage, next);
        let met = limit(log).and_then(|limit| judge(log, outcome, outage.from, limit));
        alerting.notices.push(Notice { outage: outage.clone(), outcome, met });
    }
    Some(alerting)
}

/// The longest that a drill may have to go on for its alerts.
pub fn longest_wait(log: &RunLog) -> Duration {
    limit(log).unwrap_or_default() + 2 * lag(log)
}

/// Whether a drill should go on, since an alert may yet fire for one of its gaps.
pub fn is_awaited(log: &RunLog) -> bool {
    let is_open = |notice: &Notice| match notice.outcome {
        Noticed::Fired { .. } | Noticed::AlreadyFiring { .. } => false,
        Noticed::NotYet { .. } => true,
        Noticed::No { .. } | Noticed::FiredBeforeToo { .. } | Noticed::Unseen => {
            limit(log).is_some_and(|limit| log.now <= notice.outage.from + limit)
        }
    };
    let gaps_of = |target: &TargetLog| -> Vec<_> {
        let fault = |gap: &Gap| log.fault_at(Time::from_seconds(gap.start_s + gap.duration_s)).map(|id| id.0);
        target.traffic.gaps().into_iter().map(|gap| Gap { fault: fault(&gap), ..gap }).collect()
    };
    let gaps: Vec<_> = log.targets.iter().map(gaps_of).collect();
    of(log, &Vec::from_iter(gaps.iter().map(Vec::as_slice)))
        .is_some_and(|alerting| alerting.notices.iter().any(is_open))
}

fn limit(log: &RunLog) -> Option<Duration> {
    log.header.alerts.as_ref()?.max_time_to_alert
}

/// How far an alert can lag behind what it tells of: by a scrape, which is taken to be as frequent as an evaluation,
/// by an evaluation, and by a look.
fn lag(log: &RunLog) -> Duration {
    2 * log.alerts.interval.min(LONGEST_LAG / 2) + LOOK_EVERY
}

fn outage(fault: FaultId, gaps: &[&[Gap]]) -> Option<Outage> {
    let all = gaps.iter().enumerate().flat_map(|(target, gaps)| gaps.iter().map(move |gap| (TargetId(target), gap)));
    let own: Vec<_> = all.filter(|(_, gap)| gap.fault == Some(fault.0)).collect();
    let &(target, longest) = own.iter().max_by(|(_, a), (_, b)| a.duration_s.total_cmp(&b.duration_s))?;
    let from = own.iter().map(|(_, gap)| Time::from_seconds(gap.start_s)).min()?;
    let to = own.iter().map(|(_, gap)| Time::from_seconds(gap.start_s + gap.duration_s)).max()?;
    Some(Outage { fault, from, to, longest: longest.clone(), target })
}

/// An alert that became active from `next` on belongs to a later outage.
fn noticed(log: &RunLog, alerting: &Alerting, outage: &Outage, next: Time) -> Noticed {
    let began = log.fault(outage.fault).at;
    let of_faults = || alerting.spells.iter().enumerate().filter(|(_, spell)| !alerting.is_from_before(spell));
    // One that ended before the first failure told nobody of this.
    let own =
        || of_faults().filter(|(_, spell)| spell.since < next && spell.ended.is_none_or(|ended| ended > outage.from));
    let fired_before: BTreeSet<_> = alerting
        .spells
        .iter()
        .filter(|it| it.fired.is_some() && alerting.is_from_before(it))
        .map(|it| &it.labels)
        .collect();
    let fired = own().filter_map(|(index, spell)| Some((fired_before.contains(&spell.labels), spell.fired?, index)));
    match fired.min() {
        Some((true, _, spell)) => return Noticed::FiredBeforeToo { spell },
        Some((false, fired, spell)) if fired < began => return Noticed::AlreadyFiring { spell },
        Some((false, fired, spell)) => return Noticed::Fired { spell, after: fired - outage.from },
        None if is_unseen(log, outage.from, log.now.min(next)) => return Noticed::Unseen,
        None => {}
    }
    let pending = own().min_by_key(|(_, spell)| spell.holds_for.unwrap_or(Duration::MAX)).map(|(index, _)| index);
    // Its condition has outlasted the gap, and its `for` is about up.
    let is_nearly_due = |spell: &Spell| {
        spell.ended.is_none() && spell.holds_for.is_some_and(|time| spell.since + time <= outage.to + lag(log))
    };
    if log.now < outage.to + lag(log) || own().any(|(_, spell)| is_nearly_due(spell)) {
        return Noticed::NotYet { pending, after: log.now - outage.from };
    }
    Noticed::No { pending }
}

fn judge(log: &RunLog, outcome: Noticed, from: Time, limit: Duration) -> Option<bool> {
    let deadline = from + limit;
    match outcome {
        Noticed::Fired { after, .. } if after <= limit => Some(true),
        Noticed::AlreadyFiring { .. } | Noticed::FiredBeforeToo { .. } => None,
        _ if log.now <= deadline || is_unseen(log, from, deadline) => None,
        _ => Some(false),
    }
}

/// Whether an alert could have fired between two times unseen. One lasts for an evaluation at least.
fn is_unseen(log: &RunLog, from: Time, to: Time) -> bool {
    let mut overlapping = log.alerts.unseen(log.now).filter(|&(start, end)| start < to && end > from);
    overlapping.any(|(start, end)| end - start > log.alerts.interval || end >= to)
}
