//! The alerts that a run saw, and when it could not see them.

use std::collections::BTreeMap;
use std::time::Duration;

use super::timeline::{Happening, Timeline};
use crate::journal::{AlertChange, AlertState, alert_name};
use crate::model::Time;

/// All that Prometheus has said so far.
#[derive(Debug, Clone, Default)]
pub struct AlertsLog {
    /// In the order in which they became active. An alert that comes back is another.
    pub spells: Vec<Spell>,
    /// Those that have not ended, by their labels.
    active: BTreeMap<BTreeMap<String, String>, usize>,
    /// How many alerting rules there are; `None` if they were never read.
    pub rules: Option<usize>,
    /// The longest time between a rule's evaluations.
    pub interval: Duration,
    /// When the first answer had been taken in.
    first_seen: Option<Time>,
    /// The stretches since then with no answer. The last may be open.
    lapses: Vec<(Time, Option<Time>)>,
}

/// One alert, from when it was first seen active.
#[derive(Debug, Clone)]
pub struct Spell {
    pub labels: BTreeMap<String, String>,
    pub holds_for: Option<Duration>,
    pub since: Time,
    /// It was active at the first look.
    pub was_standing: bool,
    pub was_seen_pending: bool,
    pub fired: Option<Time>,
    pub ended: Option<Time>,
}

impl AlertsLog {
    pub(super) fn add(&mut self, at: Time, change: &AlertChange, timeline: &mut Timeline) {
        let AlertChange { labels, state, holds_for } = change;
        let was_standing = self.first_seen.is_none();
        let index = *self.active.entry(labels.clone()).or_insert_with(|| {
            let (labels, holds_for) = (labels.clone(), *holds_for);
            let was_seen_pending = *state == AlertState::Pending;
            self.spells.push(Spell {
                labels,
                holds_for,
                since: at,
                was_standing,
                was_seen_pending,
                fired: None,
                ended: None,
            });
            self.spells.len() - 1
        });
        let spell = &mut self.spells[index];
        match state {
            AlertState::Pending => {}
            AlertState::Firing => _ = spell.fired.get_or_insert(at),
            AlertState::Inactive => {
                spell.ended = Some(at);
                self.active.remove(labels);
            }
        }
        if !was_standing {
            timeline.add(at, Happening::Alert { name: alert_name(labels).to_owned(), state: *state });
        }
    }

    pub(super) fn regain_sight(&mut self, at: Time, timeline: &mut Timeline) {
        self.first_seen.get_or_insert(at);
        if let Some((_, end @ None)) = self.lapses.last_mut() {
            *end = Some(at);
            timeline.add(at, Happening::AlertsInSight { seen: true });
        }
    }

    pub(super) fn lose_sight(&mut self, at: Time, since: Time, timeline: &mut Timeline) {
        if self.first_seen.is_some() && self.lapses.last().is_none_or(|(_, end)| end.is_some()) {
            self.lapses.push((since.min(at), None));
            timeline.add(at, Happening::AlertsInSight { seen: false });
        }
    }

    pub(super) fn forget_ended(&mut self) {
        self.spells.retain(|spell| spell.ended.is_none());
        self.active = self.spells.iter().enumerate().map(|(index, spell)| (spell.labels.clone(), index)).collect();
    }

    /// The stretches up to `now` of which nothing is known.
    pub fn unseen(&self, now: Time) -> impl Iterator<Item = (Time, Time)> {
        let lapses = self.lapses.iter().map(move |&(from, to)| (from, to.unwrap_or(now)));
        std::iter::once((Time::ZERO, self.first_seen.unwrap_or(now))).chain(lapses)
    }
}
