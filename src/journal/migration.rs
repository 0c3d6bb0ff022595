//! Recovers typed values from runs that were stored before the fields for them existed.

use crate::model::{Manner, StepKind};

/// Every fault that was ever recorded without a manner. Later kinds record their own, so this list never grows.
const MANNERS: [(StepKind, Manner); 5] = [
    (StepKind::Drain, Manner::Graceful),
    (StepKind::Kill, Manner::Abrupt),
    (StepKind::DeleteNode, Manner::Collected),
    (StepKind::Scale, Manner::Rolling),
    (StepKind::Exec, Manner::Rolling),
];

/// The manner of a fault that has none on record. Rolling assumes least: it follows whichever endpoints move.
pub fn manner(kind: StepKind) -> Manner {
    MANNERS.iter().find(|(known, _)| *known == kind).map_or(Manner::Rolling, |(_, manner)| *manner)
}
