//! Why endpoints did not come back, in the cluster's own words.

use std::collections::BTreeMap;

use crate::analysis::obstacles::Obstacle;
use crate::text;

const MOST_OBSTACLES: usize = 8;

/// A line for each obstacle. Pods that are held up alike share one, and come first.
pub fn sentences(obstacles: &[Obstacle]) -> Vec<String> {
    let mut pods_by_trouble: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    let mut others = Vec::new();
    for obstacle in obstacles {
        match obstacle {
            Obstacle::PodHeldUp { pod, reason, message } => {
                let trouble = reason.as_ref().map_or_else(|| message.clone(), |reason| format!("{reason}: {message}"));
                pods_by_trouble.entry(trouble).or_default().push(pod);
            }
            Obstacle::Warning(event) => others.push(format!("{}: {}: {}", event.object, event.reason, event.message)),
            Obstacle::HoldsItsName { pod } => others.push(format!(
                "{pod}: its node is dead and cannot confirm that it has stopped, and its replacement needs its name"
            )),
            Obstacle::Tolerating { pod, toleration_s } => {
                let time = toleration_s.map_or("ever".into(), |seconds| text::seconds(seconds as f64));
                others.push(format!("{pod}: not evicted yet, since it tolerates an unreachable node for {time}"));
            }
        }
    }
    let held_up = pods_by_trouble.iter().map(|(trouble, pods)| format!("{}: {trouble}", text::some_of(pods, 3)));
    held_up.chain(others).take(MOST_OBSTACLES).collect()
}
