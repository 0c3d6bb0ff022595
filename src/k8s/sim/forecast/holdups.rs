//! What will keep a pod on its node after its eviction has been accepted.

use std::collections::BTreeMap;

use super::simulation::Simulation;
use super::{Fate, Loss};
use crate::k8s::objects::Pod;
use crate::k8s::sim::eviction::DrainOptions;
use crate::k8s::sim::index::Index;
use crate::text::{seconds, some_of};

/// The Job controller removes this one as soon as a pod has ended.
const JOB_FINALIZER: &str = "batch.kubernetes.io/job-tracking";

/// A line for each reason, with its pods.
pub fn of(index: &Index<'_>, simulation: &Simulation, loss: Loss<'_>) -> Vec<String> {
    let (Loss::Drain(options) | Loss::Evict(_, options)) = loss else { return Vec::new() };
    let mut by_reason: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (pod, _) in simulation.paths.iter().filter(|(_, path)| !matches!(path.fate, Fate::Stays | Fate::Refused)) {
        let pod = index.pod(*pod);
        for reason in slow_hook(pod, options).into_iter().chain(finalizers(pod)) {
            by_reason.entry(reason).or_default().push(pod.key());
        }
    }
    by_reason.into_iter().map(|(reason, pods)| format!("{}: {reason}", some_of(pods, 3))).collect()
}

fn slow_hook(pod: &Pod, options: &DrainOptions) -> Option<String> {
    let (hook, timeout_s) = (pod.spec.pre_stop()?, options.timeout?.as_secs_f64());
    let grace_s = options.grace_s(pod) as f64;
    let (sleep_s, limit) = (hook.sleep_s().map(|sleep_s| sleep_s as f64), seconds(timeout_s));
    if let Some(sleep_s) = sleep_s.filter(|sleep_s| options.is_reclaim && *sleep_s > grace_s) {
        return Some(format!("its preStop sleep of {} will be cut short at {}", seconds(sleep_s), seconds(grace_s)));
    }
    let hold = match sleep_s {
        _ if sleep_s.unwrap_or(grace_s).min(grace_s) < timeout_s => return None,
        Some(sleep_s) => format!("its preStop sleep of {} outlasts", seconds(sleep_s)),
        None => format!("its preStop hook may take all of a {} grace period, which outlasts", seconds(grace_s)),
    };
    Some(format!("{hold} the step's timeout of {limit}; raise `timeout`, or set `grace_period`"))
}

fn finalizers(pod: &Pod) -> Option<String> {
    let names: Vec<_> = pod.metadata.finalizers.iter().filter(|name| *name != JOB_FINALIZER).collect();
    (!names.is_empty()).then(|| format!("it stays until a controller removes its finalizer {}", some_of(names, 3)))
}
