//! What a partition that heals after a set time leaves untested.

use std::time::Duration;

use super::log::cluster::PodLog;
use super::log::{FaultId, RunLog};

/// A replacement that has had less than this to start is not late.
const START_UP: Duration = Duration::from_secs(60);

/// Whether a partition healed before the cluster could be expected to have replaced the pods of one workload or target.
/// `are_named` is for pods whose replacements must wait until they are gone.
pub fn ended_first<'a>(
    log: &RunLog,
    id: FaultId,
    pods: impl Iterator<Item = &'a PodLog> + Clone,
    are_named: bool,
) -> bool {
    let fault = log.fault(id);
    let Some(undone) = log.healed_at(id) else { return false };
    let evictions = pods.clone().filter(|pod| fault.takes(pod)).map(|pod| pod.left().filter(|left| *left <= undone));
    let Some(evictions) = evictions.collect::<Option<Vec<_>>>() else { return true };
    let is_stuck = are_named || pods.into_iter().any(|pod| pod.is_stranded_at(undone));
    !is_stuck && evictions.into_iter().max().is_some_and(|last| undone - last < START_UP)
}
