//! The words for what others changed.

use crate::analysis::log::outside::OutsideChange;
use crate::analysis::result::Interference;
use crate::model::{InterferenceKind, Rescale};

/// `Deployment shop/web was scaled in from 3 to 2`.
pub fn happening(change: &OutsideChange) -> String {
    format!("{} {}", object(change), what_happened(change.kind, change.replicas))
}

/// As `happening`, with who did it.
pub fn told(change: &Interference) -> String {
    format!("{} {}{}", change.object, what_happened(change.kind, change.replicas), by(change.by.as_deref()))
}

pub fn object(change: &OutsideChange) -> String {
    format!("{} {}", change.object_kind, change.name)
}

/// ` by kubectl`, where that is known.
pub fn by(client: Option<&str>) -> String {
    client.map(|client| format!(" by {client}")).unwrap_or_default()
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
