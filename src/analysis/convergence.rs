//! When a fault's endpoints were withdrawn, and when enough were ready again.

use std::collections::BTreeSet;

use super::endpoints::{Flip, Level};
use super::result::{Convergence, PredictionResult, Unconverged};
use super::{Analysis, Exposure, between, first_from};
use crate::model::{Expected, Manner, StepOutcome, Time};

/// The course of one target's endpoints after one fault.
#[derive(Debug, Clone, Copy)]
pub(super) struct Course {
    pub affected: usize,
    pub withdrawn: Option<Time>,
    pub restored: Option<Time>,
    /// When the story ends: at the recovery, or when the wait for it did.
    pub until: Time,
    /// `None` if restored, or still under way.
    pub reason: Option<Unconverged>,
    pub assisted: bool,
    pub watch_lost: bool,
}

impl Course {
    pub fn is_pending(&self) -> bool {
        self.restored.is_none() && self.reason.is_none()
    }
}

impl Analysis {
    /// `None` for a target whose endpoints are not watched.
    pub(super) fn course(&self, index: usize, target: usize) -> Option<Course> {
        let fault = &self.faults[index];
        let exposure = fault.exposures[target].as_ref()?;
        let log = &self.targets[target].endpoints;
        let undone = self.undone_at(index);

        // A later fault takes over only if it touches this target; otherwise a stranded pod would be forgotten.
        let superseded = (index + 1..self.faults.len()).find(|&later| self.affected(later, target) > 0);
        let cutoff = [
            (first_from(&self.timeouts, fault.at), Unconverged::Never),
            (first_from(&self.early_ends, fault.at), Unconverged::Undone),
            (superseded.map(|later| self.faults[later].at), Unconverged::Superseded),
        ];
        let cutoff = cutoff.into_iter().filter_map(|(at, reason)| Some((at?, reason))).min_by_key(|&(at, _)| at);
        let limit = cutoff.map_or(self.now, |(at, _)| at);

        let affected = self.affected(index, target);
        let (withdrawn, from) = if fault.start.manner() == Manner::Rolling {
            let flips = self.comings_and_goings(index, target);
            let withdrawn = flips.iter().rfind(|flip| !flip.ready).map(|flip| flip.at);
            // A scale's pods may come only after the next fault has begun.
            (withdrawn, withdrawn.or(flips.first().map(|flip| flip.at)).or(exposure.scaled.then_some(fault.at)))
        } else {
            let withdrawn = all_withdrawn(&exposure.affected, log.flips_in(fault.at, limit));
            (withdrawn, withdrawn)
        };
        let restored = from
            .and_then(|from| {
                log.first_held(from, self.header.recovery.settle, self.now, |level| exposure.is_met(level))
            })
            .filter(|&at| at <= limit);

        let reason = if affected == 0 {
            Some(Unconverged::NotAffected)
        } else if restored.is_some() {
            None
        } else if withdrawn.is_none() && fault.start.manner() == Manner::Abrupt && undone.is_some_and(|at| at < limit) {
            // The node came back before the control plane had missed it.
            Some(Unconverged::Undone)
        } else {
            cutoff.map(|(_, reason)| reason)
        };
        let until = match (restored, reason) {
            (Some(restored), _) => restored,
            (_, Some(Unconverged::NotAffected)) => fault.at,
            (_, Some(Unconverged::Undone)) if withdrawn.is_none() => undone.unwrap_or(limit).min(limit),
            _ => limit,
        };
        let watch_lost = match reason {
            // Endpoints that were seen to be missing at the end are missing, whatever went unseen before.
            Some(Unconverged::Never) => log.watch_was_lost(until, until),
            _ => log.watch_was_lost(fault.at, until),
        };
        let assisted = restored.zip(undone).is_some_and(|(restored, undone)| restored > undone);
        Some(Course { affected, withdrawn, restored, until, reason, assisted, watch_lost })
    }

    fn affected(&self, index: usize, target: usize) -> usize {
        let fault = &self.faults[index];
        let Some(exposure) = &fault.exposures[target] else { return 0 };
        if fault.start.manner() != Manner::Rolling {
            return exposure.affected.len();
        }
        let moved: BTreeSet<_> = self.comings_and_goings(index, target).iter().map(|flip| &flip.id).collect();
        // Pods that a scale asked for count even if they never come.
        let asked = if exposure.scaled { exposure.wanted.abs_diff(exposure.ready_before) } else { 0 };
        moved.len().max(asked)
    }

    /// What a fault that names no node did to a target, up to its undoing.
    fn comings_and_goings(&self, index: usize, target: usize) -> &[Flip] {
        let end = self.span_end(index).min(self.undone_at(index).unwrap_or(Time::MAX));
        self.targets[target].endpoints.flips_in(self.faults[index].at, end)
    }

    pub(super) fn convergence(&self, index: usize, target: usize) -> Option<Convergence> {
        let fault = &self.faults[index];
        let exposure = fault.exposures[target].as_ref()?;
        let course = self.course(index, target)?;
        let log = &self.targets[target].endpoints;
        // A time is given only if the watch was up all the way to it.
        let seen =
            |at: Option<Time>| at.filter(|&at| !log.watch_was_lost(fault.at, at)).map(|at| between(fault.at, at));
        let reason = match course.reason {
            _ if course.watch_lost => Some(Unconverged::WatchLost),
            None if course.restored.is_none() && self.recorded.is_none() => Some(Unconverged::WatchLost),
            None if course.restored.is_none() => Some(Unconverged::Never),
            reason => reason,
        };
        let level = log.levels_from(course.until).next();
        let ready_min = log.fewest_ready(fault.at, course.until).unwrap_or(exposure.ready_before);
        let prediction = fault.start.predictions.iter().find(|prediction| prediction.target == target);
        Some(Convergence {
            step: fault.start.step,
            fault: index,
            nodes: fault.start.nodes.clone(),
            wanted: level.map_or(exposure.wanted, |level| exposure.wanted_at(level)),
            ready_before: exposure.ready_before,
            affected: course.affected,
            ready_min,
            withdrawn_s: seen(course.withdrawn),
            restored_s: seen(course.restored),
            assisted: course.assisted,
            reason,
            obstacles: self.obstacles(index, target, &course),
            placement_before: exposure.placement.clone(),
            prediction: prediction.map(|prediction| PredictionResult {
                expected: prediction.expected,
                text: prediction.text.clone(),
                happened: self.happened(index, target, &course, ready_min),
            }),
            breakdown: self.breakdown(index, target, &course).filter(|_| !course.watch_lost),
        })
    }

    /// What happened, in the terms of the plan's prediction.
    fn happened(&self, index: usize, target: usize, course: &Course, ready_min: usize) -> Option<Expected> {
        let fault = &self.faults[index];
        let exposure = fault.exposures[target].as_ref()?;
        let blocked = self.steps.get(fault.start.step).is_some_and(|step| step.outcome == StepOutcome::Blocked)
            && course.withdrawn.is_none()
            && fault.waits.iter().any(|wait| exposure.affected.contains(&wait.uid));
        match course.reason {
            _ if course.watch_lost => None,
            Some(Unconverged::NotAffected) => Some(Expected::Unaffected),
            _ if blocked => Some(Expected::Blocked),
            _ if ready_min == 0 => Some(Expected::Outage),
            _ if course.restored.is_some() && !course.assisted => Some(Expected::Drains),
            _ => self.is_stranded(index, target, course).then_some(Expected::Stranded),
        }
    }
}

impl Exposure {
    fn wanted_at(&self, level: Level) -> usize {
        level.desired.filter(|_| !self.scaled).map_or(self.wanted, |desired| desired.min(self.wanted))
    }

    fn is_met(&self, level: Level) -> bool {
        let still_shrinking = self.scaled && self.wanted < self.ready_before && level.ready > self.wanted;
        level.ready >= self.wanted_at(level) && !still_shrinking
    }
}

/// When the last of `affected` first stopped being ready.
fn all_withdrawn(affected: &BTreeSet<String>, flips: &[Flip]) -> Option<Time> {
    let mut left: BTreeSet<_> = affected.iter().collect();
    flips.iter().find(|flip| !flip.ready && left.remove(&flip.id) && left.is_empty()).map(|flip| flip.at)
}
