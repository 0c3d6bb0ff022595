//! Why endpoints did not come back, in the cluster's own words.

use std::collections::BTreeMap;

use super::Analysis;
use super::convergence::Course;
use super::lives::PodLife;
use super::result::Unconverged;
use crate::model::{Manner, Time};
use crate::text;

const MOST_OBSTACLES: usize = 8;

impl Analysis {
    pub(super) fn obstacles(&self, index: usize, target: usize, course: &Course) -> Vec<String> {
        if course.reason == Some(Unconverged::NotAffected) || (course.restored.is_some() && !course.assisted) {
            return Vec::new();
        }
        let fault = &self.faults[index];
        let at = self.unaided_until(index, course);

        let mut pods_by_trouble: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for pod in self.unready_at(at).filter(|pod| pod.state.targets.contains(&target)) {
            let said = pod.troubles.iter().filter(|(when, ..)| (fault.at..=at).contains(when));
            let latest: BTreeMap<_, _> = said.map(|(_, reason, message)| (reason, message)).collect();
            for message in latest.into_values() {
                pods_by_trouble.entry(message).or_default().push(&pod.state.name);
            }
        }
        let mut obstacles: Vec<_> =
            pods_by_trouble.iter().map(|(trouble, pods)| format!("{}: {trouble}", text::some_of(pods, 3))).collect();

        let warnings = self.warnings.iter().filter(|(when, _)| (fault.at..=at).contains(when));
        let latest: BTreeMap<_, _> = warnings.map(|(_, event)| ((&event.object, &event.reason), event)).collect();
        obstacles.extend(latest.values().map(|event| format!("{}: {}: {}", event.object, event.reason, event.message)));

        if fault.start.manner() == Manner::Abrupt && course.withdrawn.is_some() {
            let mut staying = self.affected_pods(index, target).filter(|pod| pod.left().is_none_or(|left| left > at));
            obstacles.extend(staying.next().map(|pod| {
                let time = pod.state.toleration_s.map_or("ever".into(), |seconds| text::seconds(seconds as f64));
                format!("{}: not evicted yet, since it tolerates an unreachable node for {time}", pod.state.name)
            }));
        }
        obstacles.truncate(MOST_OBSTACLES);
        obstacles
    }

    /// Whether a replacement had been turned away by the scheduler and still had no node.
    pub(super) fn is_stranded(&self, index: usize, target: usize, course: &Course) -> bool {
        let at = self.unaided_until(index, course);
        self.unready_at(at).any(|pod| {
            pod.state.targets.contains(&target)
                && pod.scheduled.is_none_or(|scheduled| scheduled > at)
                && pod.troubles.iter().any(|(when, ..)| *when <= at)
        })
    }

    fn unaided_until(&self, index: usize, course: &Course) -> Time {
        self.undone_at(index).map_or(course.until, |undone| undone.min(course.until))
    }

    fn unready_at(&self, at: Time) -> impl Iterator<Item = &PodLife> {
        self.pods.values().filter(move |pod| {
            let was_ready = pod.state.ready && pod.ready.is_some_and(|ready| ready <= at);
            pod.created <= at && !was_ready && pod.left().is_none_or(|left| left > at)
        })
    }

    pub(super) fn affected_pods(&self, index: usize, target: usize) -> impl Iterator<Item = &PodLife> {
        let exposure = self.faults[index].exposures[target].iter();
        exposure.flat_map(|exposure| &exposure.affected).filter_map(|uid| self.pods.get(uid))
    }
}
