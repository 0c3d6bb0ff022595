//! Follows Prometheus's alerts into the journal, and stops a drill on `abort.alerts`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::sleep;

use crate::analysis::alerts::LOOK_EVERY;
use crate::journal::{AlertChange, AlertState, Record, alert_name};
use crate::k8s::objects::{Labels, Selector};
use crate::model::{StopCause, Time};
use crate::playbook::Playbook;
use crate::prometheus::{self, ActiveAlert, AlertSource, Rule};
use crate::recorder::{Recorder, StopSwitch};
use crate::text::{self, clipped};

/// How long a drill that `abort.alerts` guards may go on with no answer.
const LONGEST_SILENCE: Duration = Duration::from_secs(10);
const TICK: Duration = Duration::from_millis(100);

/// A run's view of the alerts.
#[derive(Clone)]
pub struct AlertFollower {
    pub source: Arc<dyn AlertSource>,
    recorder: Recorder,
    matching: Selector,
    stop_on: Option<Selector>,
    latest: Arc<Mutex<Latest>>,
}

/// What the looks have come to.
#[derive(Default)]
struct Latest {
    answered: Time,
    /// Why the last one failed, if it did.
    failure: Option<String>,
    /// The firing alerts that `abort.alerts` matched, in words.
    stopping: Option<String>,
}

/// Why a run may not begin, going by its Prometheus.
pub async fn check(playbook: &Playbook, source: &dyn AlertSource) -> Result<(), String> {
    let unreachable = |why| {
        format!(
            "cannot read the alerts of `prometheus`: {why}; check its `url`, which is the server's own with no path of its API, and its `headers`"
        )
    };
    let rules = prometheus::rules(source).await.map_err(unreachable)?;
    let alerts = prometheus::alerts(source).await.map_err(unreachable)?;
    if rules.is_empty() {
        return Err("`prometheus` has no alerting rule; give the URL of the server that evaluates them".to_owned());
    }
    let matching = playbook.prometheus.as_ref().map(|settings| &settings.matching);
    for (key, selector) in [("prometheus.match", matching), ("abort.alerts", playbook.abort.alerts.as_ref())] {
        if let Some(selector) = selector.filter(|selector| !rules.iter().any(|rule| rule.may_match(selector))) {
            return Err(format!("no rule of `prometheus` can match {key} ({selector}); check its spelling"));
        }
    }
    let Some(selector) = &playbook.abort.alerts else { return Ok(()) };
    match firing(&alerts, selector) {
        Some(names) => {
            Err(format!("abort.alerts matches {names}, firing before any fault; see to that, or narrow the key"))
        }
        None => Ok(()),
    }
}

/// The names of the firing alerts that match, if any do.
fn firing(alerts: &[ActiveAlert], selector: &Selector) -> Option<String> {
    let matching = alerts.iter().filter(|alert| alert.is_firing() && selector.matches(&alert.labels));
    let names: std::collections::BTreeSet<_> = matching.map(|alert| clipped(alert_name(&alert.labels), 100)).collect();
    (!names.is_empty()).then(|| text::some_of(names, 5))
}

impl AlertFollower {
    pub fn new(playbook: &Playbook, source: Arc<dyn AlertSource>, recorder: Recorder) -> Self {
        let matching = playbook.prometheus.as_ref().map(|it| it.matching.clone()).unwrap_or_default();
        Self { source, recorder, matching, stop_on: playbook.abort.alerts.clone(), latest: Arc::default() }
    }

    /// Records every change to the alerts that count, until dropped.
    pub async fn follow(self) {
        let (mut rules, mut known, mut is_in_sight) = (None, BTreeMap::new(), false);
        loop {
            match self.look(&mut rules).await {
                Ok(alerts) => {
                    self.record_changes(&alerts, rules.as_deref().unwrap_or_default(), &mut known);
                    if !std::mem::replace(&mut is_in_sight, true) {
                        self.recorder.record(Record::AlertsInSight);
                    }
                    let mut latest = self.latest.lock();
                    (latest.answered, latest.failure) = (self.recorder.clock.now(), None);
                    latest.stopping = self.stop_on.as_ref().and_then(|selector| firing(&alerts, selector));
                }
                Err(why) => {
                    let since = self.latest.lock().answered;
                    if std::mem::replace(&mut is_in_sight, false) {
                        self.recorder.record(Record::AlertsUnseen { since });
                    }
                    self.latest.lock().failure = Some(why);
                }
            }
            sleep(LOOK_EVERY).await;
        }
    }

    async fn look(&self, rules: &mut Option<Vec<Rule>>) -> Result<Vec<ActiveAlert>, String> {
        if rules.is_none() {
            let read = prometheus::rules(&*self.source).await?;
            let interval = read.iter().map(|rule| rule.interval).max().unwrap_or_default();
            self.recorder.record(Record::AlertRules { count: read.len(), interval });
            *rules = Some(read);
        }
        prometheus::alerts(&*self.source).await
    }

    fn record_changes(&self, alerts: &[ActiveAlert], rules: &[Rule], known: &mut BTreeMap<Labels, AlertState>) {
        let record = |labels: &Labels, state| {
            let holds_for = rules.iter().find(|rule| rule.makes(labels)).map(|rule| rule.holds_for);
            self.recorder.record(Record::Alert(AlertChange { labels: labels.clone(), state, holds_for }));
        };
        let mut now = BTreeMap::new();
        for alert in alerts.iter().filter(|alert| self.matching.matches(&alert.labels)) {
            // Two rules can make alerts with the same labels, and the one that fires is the one that pages.
            let state = now.entry(alert.labels.clone()).or_insert(AlertState::Pending);
            if alert.is_firing() {
                *state = AlertState::Firing;
            }
        }
        for (labels, &was) in known.iter() {
            // One that is pending again has ended in between.
            if now.get(labels).is_none_or(|&state| (was, state) == (AlertState::Firing, AlertState::Pending)) {
                record(labels, AlertState::Inactive);
            }
        }
        for (labels, &state) in now.iter().filter(|(labels, state)| known.get(*labels) != Some(state)) {
            record(labels, state);
        }
        *known = now;
    }

    /// Enforces `abort.alerts` from now on. A drill that it guards must not go on unwatched.
    pub async fn enforce(self, switch: StopSwitch) {
        while self.stop_on.is_some() {
            if let Some(detail) = self.breach() {
                switch.stop(StopCause::Alert, detail);
                return;
            }
            sleep(TICK).await;
        }
    }

    fn breach(&self) -> Option<String> {
        let latest = self.latest.lock();
        if let Some(names) = &latest.stopping {
            return Some(format!("abort.alerts: {names} fired"));
        }
        let why = latest.failure.as_ref().filter(|_| self.recorder.clock.now() - latest.answered >= LONGEST_SILENCE)?;
        Some(format!("abort.alerts has had no answer from `prometheus` for {} s: {why}", LONGEST_SILENCE.as_secs()))
    }
}
