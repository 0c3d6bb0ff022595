//! Scales a workload, and puts its count back unless someone else has set one since.

use super::Undone;
use super::undo::OwedChange;
use crate::k8s::client::{ApiError, Cluster, WriteTracker, workloads};
use crate::model::{Change, ScaledWorkload};

/// One or more scales of a workload, each from the count that the one before it left.
///
/// They are undone in one write. A count half way back would look just like someone else's.
#[derive(Debug, Clone, PartialEq)]
pub struct ScaleSeries {
    pub workload: ScaledWorkload,
    original: u32,
    before_last: u32,
    last: u32,
    /// The last one may not have been made, or may be yet.
    in_doubt: bool,
}

impl ScaleSeries {
    /// A series of one, if the change is a scale.
    pub fn of(owed: &OwedChange) -> Option<Self> {
        let Change::Scale { resource, namespace, name, from, to } = owed.change.clone() else { return None };
        let workload = ScaledWorkload { resource, namespace, name };
        Some(Self { workload, original: from, before_last: from, last: to, in_doubt: owed.in_doubt })
    }

    /// Takes in an earlier scale if it leads up to this series, and returns whether it did.
    pub fn prepend(&mut self, earlier: &Self) -> bool {
        let leads_up = earlier.workload == self.workload && earlier.last == self.original;
        if leads_up {
            self.original = earlier.original;
        }
        leads_up
    }

    /// One attempt at the undo.
    pub async fn undo(&self, cluster: &Cluster) -> Result<Undone, ApiError> {
        let seen = match workloads::read_scale(cluster, &self.workload).await {
            Err(error) if error.is(404) => return Ok(Undone::WorkloadGone),
            seen => seen?,
        };
        let may_yet_arrive = self.in_doubt && seen.replicas == self.before_last;
        if seen.replicas == self.original {
            if may_yet_arrive {
                // A new name for each attempt: an earlier one may have arrived, and its name would change nothing.
                seen.fence(cluster, &format!("gameday-fence-{:08x}", fastrand::u32(..))).await?;
            }
        } else if seen.replicas == self.last || may_yet_arrive {
            seen.set(cluster, self.original).await?;
        } else {
            return Ok(Undone::ScaledSince(seen.replicas));
        }
        Ok(Undone::Reversed)
    }
}

/// One attempt at scaling from one count to another.
pub async fn make(
    cluster: &Cluster,
    workload: &ScaledWorkload,
    (from, to): (u32, u32),
    writes: &WriteTracker,
) -> Result<(), ApiError> {
    let seen = workloads::read_scale(cluster, workload).await?;
    // An earlier attempt may have arrived, although its answer did not.
    if seen.replicas == to && (from == to || writes.may_take_effect()) {
        return Ok(());
    }
    if seen.replicas != from {
        let why = format!("something else has just scaled it to {}", seen.replicas);
        return Err(ApiError::refusal(&format!("scale {workload}"), why));
    }
    writes.send(seen.set(cluster, to)).await
}
