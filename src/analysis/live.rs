//! What a run in progress asks of the analysis.

use std::time::Duration;

use super::lives::PodLife;
use super::result::{Moment, StepResult};
use super::traffic::{Tally, Traffic};
use super::{Analysis, timeline};
use crate::model::{Manner, StepOutcome, Stop, StopCause, Time};
use crate::playbook::Abort;
use crate::text::{self, percent};

/// One target at a glance.
pub struct Glance<'a> {
    pub name: &'a str,
    /// Over the last two seconds.
    pub availability: Option<f64>,
    pub failed: u64,
    pub ready: Option<usize>,
    pub wanted: Option<usize>,
    /// How long requests have been failing, if they are now.
    pub open_gap_s: Option<f64>,
}

pub struct Waiting {
    pub what: String,
    pub since: Time,
    pub limit: Duration,
}

impl Analysis {
    pub fn waiting(&self) -> Option<&Waiting> {
        self.waiting.as_ref()
    }

    pub fn steps_begun(&self) -> usize {
        self.steps.len()
    }

    pub fn has_faults(&self) -> bool {
        !self.faults.is_empty()
    }

    /// Whether a node has been seen to be not ready, or deleted.
    pub fn is_down(&self, node: &str) -> bool {
        self.nodes.get(node).is_some_and(|node| node.state.as_ref().is_none_or(|state| !state.ready))
    }

    /// Whether the nodes and every watched target's endpoints are in sight.
    pub fn is_watching(&self) -> bool {
        let mut watched = self.targets.iter().filter(|target| target.info.service.is_some());
        !self.nodes.is_empty()
            && watched.all(|target| target.endpoints.ready_now().is_some() && !target.endpoints.watch_is_lost())
    }

    pub fn glances(&self) -> impl Iterator<Item = Glance<'_>> {
        self.targets.iter().map(|target| {
            let (traffic, horizon) = (&target.traffic, self.horizon(&target.traffic));
            let failing = traffic.last_failure().is_some_and(|at| at + target.info.pace.gap_merge > horizon);
            Glance {
                name: &target.info.name,
                availability: traffic.tally(horizon - Duration::from_secs(2), horizon).availability(),
                failed: traffic.tally(Time::ZERO, Time::MAX).failed,
                ready: target.endpoints.ready_now(),
                wanted: target.wanted,
                open_gap_s: failing.then(|| traffic.gaps().last().map(|gap| gap.duration_s)).flatten(),
            }
        })
    }

    /// The step that is under way, with its number.
    pub fn current_step(&self) -> Option<(usize, &StepResult)> {
        self.steps.last().filter(|step| step.outcome == StepOutcome::Unknown).map(|step| (self.steps.len(), step))
    }

    /// The timeline's lines after the first `seen` happenings, which is then brought up to date.
    pub fn news(&self, seen: &mut usize) -> Vec<Moment> {
        let happenings = &self.timeline.happenings;
        let unseen = &happenings[std::mem::replace(seen, happenings.len()).min(happenings.len())..];
        timeline::fold(unseen, Duration::from_secs(1))
    }

    /// A failure is not final until the control URL's requests of that time are in.
    fn horizon(&self, traffic: &Traffic) -> Time {
        self.control.iter().map(Traffic::horizon).fold(traffic.horizon(), Time::min)
    }

    /// Each target's requests up to `until`, once they have all ended.
    pub fn tallies(&self, until: Time) -> Option<Vec<Tally>> {
        let tally = |traffic: &Traffic| (self.horizon(traffic) >= until).then(|| traffic.tally(Time::ZERO, until));
        self.targets.iter().map(|target| tally(&target.traffic)).collect()
    }

    /// What has yet to recover or be quiet for `settle` since `since`; `None` once all is calm.
    /// `tolerated` is the availability that the baseline accepts as healthy.
    pub fn unsettled(&self, since: Time, tolerated: f64) -> Option<String> {
        let settle = self.header.recovery.settle;
        for (index, target) in self.targets.iter().enumerate() {
            let name = &target.info.name;
            if target.endpoints.watch_is_lost() {
                return Some(format!("the watch on the endpoints of {name}"));
            }
            let round = (0..self.faults.len()).filter(|&fault| self.faults[fault].round == self.round);
            if let Some(course) = round.filter_map(|fault| self.course(fault, index)).find(|course| course.is_pending())
            {
                let ready = target.endpoints.ready_now().unwrap_or_default();
                return Some(match target.wanted.unwrap_or_default() {
                    wanted if ready < wanted => format!("the endpoints of {name}: {ready} of {wanted} ready"),
                    _ if course.withdrawn.is_none() => format!("the endpoints of {name} to react"),
                    _ => format!("the endpoints of {name} to stay ready"),
                });
            }
            if self.is_rolling(index) {
                return Some(format!("the pods of {name} to stop coming and going"));
            }
            let horizon = self.horizon(&target.traffic);
            let recent = target.traffic.tally(horizon - settle, Time::MAX).availability();
            if horizon < since + settle || (!settle.is_zero() && recent.is_none_or(|recent| recent < tolerated)) {
                return Some(format!("{name} to be quiet for {}", text::seconds(settle.as_secs_f64())));
            }
        }
        None
    }

    /// Whether requests and endpoints have been undisturbed for `quiet`, all of it after `since`.
    pub fn is_calm(&self, since: Time, quiet: Duration, tolerated: f64) -> bool {
        self.targets.iter().all(|target| {
            let horizon = self.horizon(&target.traffic);
            horizon >= since + quiet
                && target
                    .traffic
                    .tally(horizon - quiet, Time::MAX)
                    .availability()
                    .is_none_or(|recent| recent >= tolerated)
                && target.endpoints.flips_in((self.now - quiet).max(since), self.now).is_empty()
        })
    }

    /// Whether every target has the endpoints that it wants.
    pub fn is_whole(&self) -> bool {
        self.targets.iter().all(|target| target.endpoints.ready_now() >= target.wanted)
    }

    /// A command can return long before the rollout that it started is over.
    fn is_rolling(&self, target: usize) -> bool {
        let Some(index) = self.faults.len().checked_sub(1) else { return false };
        let fault = &self.faults[index];
        if fault.start.manner() != Manner::Rolling || self.undone_at(index).is_some() {
            return false;
        }
        let recently = (self.now - self.header.recovery.settle).max(fault.at);
        // A pod is heard to be Ready a moment before its endpoint is.
        let is_moving = |pod: &PodLife| {
            pod.terminating.is_some_and(|at| at >= fault.at)
                || (pod.created >= fault.at && pod.ready.is_none_or(|at| at >= recently))
        };
        let in_transit =
            self.pods.values().any(|pod| pod.state.targets.contains(&target) && pod.ended.is_none() && is_moving(pod));
        in_transit || !self.targets[target].endpoints.flips_in(recently, self.now).is_empty()
    }

    /// Whether the requests have crossed one of the playbook's abort limits since `since`.
    pub fn breach(&self, abort: &Abort, since: Time) -> Option<Stop> {
        self.targets.iter().find_map(|target| {
            let (name, horizon) = (&target.info.name, self.horizon(&target.traffic));
            if let Some(limit) = abort.gap.map(|limit| limit.as_secs_f64()) {
                let known_s = if self.control.is_some() { horizon.seconds() } else { f64::INFINITY };
                let too_long = target.traffic.gaps().iter().any(|gap| {
                    let end_s = (gap.start_s + gap.duration_s).min(known_s);
                    end_s > since.seconds() && end_s - gap.start_s > limit
                });
                if too_long {
                    let detail = format!("a gap of {name} lasted longer than abort.gap, {}", text::seconds(limit));
                    return Some(Stop { cause: StopCause::Gap, detail });
                }
            }
            let limit = abort.error_rate?;
            let failing = 1.0 - target.traffic.tally(horizon - limit.over, horizon).availability()?;
            (failing > limit.above + 1e-12).then(|| Stop {
                cause: StopCause::ErrorRate,
                detail: format!(
                    "{} of the requests to {name} failed over {}, above abort.error_rate, {}",
                    percent(failing),
                    text::seconds(limit.over.as_secs_f64()),
                    percent(limit.above)
                ),
            })
        })
    }
}
