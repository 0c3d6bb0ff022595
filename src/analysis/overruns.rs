//! The pods that a reclaim gave less time to stop than they needed.

use super::log::cluster::PodLog;
use super::log::workloads::WorkloadLog;
use super::log::{FaultId, RunLog};
use super::result::Overrun;

pub fn of(log: &RunLog, id: FaultId) -> Vec<Overrun> {
    let overrun = |(uid, grace_s): (&String, &u64)| {
        let (workload, pod) = log.workloads.by_object.values().find_map(|it| Some((it, it.pods.get(uid)?)))?;
        let killed = pod.state.killed;
        (killed || is_hook_cut_short(workload, pod, *grace_s)).then(|| Overrun {
            pod: pod.state.name.clone(),
            grace_s: *grace_s,
            killed,
        })
    };
    let mut all: Vec<_> = log.fault(id).reclaimed.iter().filter_map(overrun).collect();
    all.sort_by(|a, b| a.pod.cmp(&b.pod));
    all
}

/// A kubelet ends a hook with the grace period, and the process then has 2 s, in which it can exit as if all were well.
fn is_hook_cut_short(workload: &WorkloadLog, pod: &PodLog, grace_s: u64) -> bool {
    let took = pod.terminating.zip(pod.ended).map(|(told, ended)| ended - told);
    workload.profile.pre_stop.is_some_and(|hook| hook.sleep_s.is_none_or(|sleep_s| sleep_s > grace_s))
        && took.is_some_and(|took| took.as_secs() >= grace_s)
}
