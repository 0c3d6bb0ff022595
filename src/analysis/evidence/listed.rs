//! The second condition for a target that sends nothing: the endpoints that were listed as serving could serve.

use super::reach::{BLIP, would_miss};
use super::{Found, Measured, unless};
use crate::analysis::between;
use crate::analysis::doubts::DoubtKind;
use crate::analysis::impact::harm::serves_until;
use crate::analysis::log::cluster::PodLog;
use crate::analysis::log::endpoints::WATCH_LAG;
use crate::analysis::log::workloads::stretches;
use crate::model::Manner;

pub fn of(measured: Measured) -> Found<()> {
    let has_dead_pods = measured.on.manner() == Manner::Abrupt && measured.on.affected() > 0;
    let doubt = has_dead_pods.then_some(DoubtKind::DeathUnseen).or_else(|| only_stopping(measured));
    unless(doubt.or_else(|| unprobed(measured)))
}

/// The doubt about a new pod that is listed as soon as its process runs.
fn unprobed(Measured { on, .. }: Measured) -> Option<DoubtKind> {
    let new =
        on.target_pods().filter(|pod| (on.fault.at..=on.span_end()).contains(&pod.created) && pod.ready.is_some());
    let mut workloads = new.filter_map(|pod| on.log.workloads.by_object.get(pod.state.workload.as_ref()?));
    let unprobed = workloads.find(|workload| workload.profile.lacks_probe)?;
    Some(DoubtKind::NoReadinessProbe { object: unprobed.profile.object.clone() })
}

/// The doubt about a time in which only stopping pods were listed. A kubelet reports an exit seconds after it.
fn only_stopping(measured: Measured) -> Option<DoubtKind> {
    let Measured { on, .. } = measured;
    let levels = on.target.endpoints.levels_from(on.fault.at).map(|level| (level.at, level.ready == 0));
    let mut unready = stretches(levels).into_iter().filter(|(from, _)| *from < on.span_end());
    unready.find_map(|(from, to)| {
        let asleep_until = |pod: &PodLog| {
            let workload = on.log.workloads.by_object.get(pod.state.workload.as_ref()?)?;
            Some(serves_until(workload, pod, pod.left().filter(|left| *left <= from + WATCH_LAG)?))
        };
        let from = on.target_pods().filter_map(asleep_until).fold(from, std::cmp::max);
        let (to, listed) = (to.min(on.span_end()), on.target.traffic.tally(from, to).ok as f64);
        let seconds = listed / on.target.info.pace.rate;
        (seconds > BLIP.as_secs_f64() && would_miss(measured, between(from, to), listed))
            .then_some(DoubtKind::OnlyStoppingPods { seconds })
    })
}
