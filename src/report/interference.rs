//! The words for what others changed.

use crate::analysis::log::outside::OutsideChange;
use crate::analysis::result::Interference;
use crate::model::{InterferenceKind, Rescale};

/// `Deployment shop/web was scaled in from 3 to 2 by kubectl`.
pub fn happening(change: &OutsideChange) -> String {
    clause(&object(change), change.kind, change.replicas, change.by.as_deref())
}

/// As `happening`, of a change in a result.
pub fn told(change: &Interference) -> String {
    clause(&change.object, change.kind, change.replicas, change.by.as_deref())
}

pub fn object(change: &OutsideChange) -> String {
    format!("{} {}", change.object_kind, change.name)
}

fn clause(object: &str, kind: InterferenceKind, replicas: Option<Rescale>, client: Option<&str>) -> String {
    let by = client.map(|client| format!(" by {client}")).unwrap_or_default();
    format!("{object} {}{by}", what_happened(kind, replicas))
}

pub fn what_happened(kind: InterferenceKind, replicas: Option<Rescale>) -> String {
    let words = match (kind, replicas) {
        (InterferenceKind::Scale, Some(Rescale { from, to })) => {
            return format!("was scaled {} from {from} to {to}", if to < from { "in" } else { "out" });
        }
        (InterferenceKind::Scale, None) => "was scaled",
        (InterferenceKind::Cordon, _) => "was cordoned",
        (InterferenceKind::Uncordon, _) => "was uncordoned",
        (InterferenceKind::NodeLost, _) => "was lost",
        (InterferenceKind::NodeRemoved, _) => "was removed",
        (InterferenceKind::NodeBack, _) => "came back",
        (InterferenceKind::NodeAdded, _) => "was added",
        (InterferenceKind::NodeChanged, _) => "had its labels or taints changed",
        (InterferenceKind::Rollout, _) => "was rolled out",
        (InterferenceKind::WorkloadDeleted, _) => "was deleted",
        (InterferenceKind::PodDeleted, _) => "was evicted or deleted",
        (InterferenceKind::Budget, _) => "was changed or deleted",
        (InterferenceKind::Unknown, _) => "was changed",
    };
    words.to_owned()
}
