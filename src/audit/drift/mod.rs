//! Endpoint drift: Ready pods against EndpointSlices against legacy Endpoints against nodes.
//!
//! These always disagree for a moment after a change, so only a disagreement that lasts is drift.

mod compare;
mod describe;
mod snapshots;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use self::compare::{Mismatch, MismatchKind, mismatches};
use self::describe::describe;
pub(super) use self::snapshots::SnapshotDrift;
pub use self::snapshots::suspects;
use crate::k8s::objects::{EndpointSlice, Endpoints, Event, Node, Pod, Service};
use crate::model::{Finding, Time};

/// The longest that a healthy control plane takes to carry a pod's change into the endpoints.
pub const PROPAGATION: Duration = Duration::from_secs(10);
/// A pod that has been unready for less than this may just be starting.
const SLOW_START: Duration = Duration::from_secs(60);

/// One Service and what should agree with it.
pub struct ServiceView<'a> {
    pub service: &'a Service,
    /// Those that the Service does not select are ignored.
    pub pods: Vec<&'a Pod>,
    pub slices: Vec<&'a EndpointSlice>,
    pub endpoints: Option<&'a Endpoints>,
    /// Every node in the cluster, if they are known.
    pub nodes: Option<&'a HashMap<&'a str, &'a Node>>,
    pub events: Vec<&'a Event>,
}

/// The drift of one Service through a run.
#[derive(Debug, Default)]
pub struct DriftTracker {
    since: HashMap<(MismatchKind, String), Time>,
    /// By rule: the finding at its worst, and how many mismatches it then had.
    worst: BTreeMap<&'static str, (usize, Finding)>,
}

impl DriftTracker {
    /// Takes in the Service as it stands at `now`.
    pub fn observe(&mut self, now: Time, view: &ServiceView<'_>) {
        let mut since = HashMap::new();
        let mut lasting = Vec::new();
        for mismatch in mismatches(view) {
            let key = (mismatch.kind, mismatch.id.to_owned());
            let began = self.since.get(&key).copied().unwrap_or(now);
            since.insert(key, began);
            if now - began >= mismatch.kind.patience() {
                lasting.push((mismatch, now - began));
            }
        }
        self.since = since;
        for (rule, group) in by_rule(lasting) {
            if self.worst.get(rule).is_none_or(|(most, _)| group.len() >= *most) {
                self.worst.insert(rule, (group.len(), describe(view, &group)));
            }
        }
    }

    /// The worst that was seen under each rule.
    pub fn findings(&self) -> Vec<Finding> {
        self.worst.values().map(|(_, finding)| finding.clone()).collect()
    }
}

/// A mismatch, and how long it has lasted at least.
type Lasting<'a> = (Mismatch<'a>, Duration);

/// Groups mismatches by the id of their rule.
fn by_rule(lasting: Vec<Lasting<'_>>) -> BTreeMap<&'static str, Vec<Lasting<'_>>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for item in lasting {
        groups.entry(item.0.kind.rule().id).or_default().push(item);
    }
    groups
}
