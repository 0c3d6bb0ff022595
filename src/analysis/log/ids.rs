//! Indexes into a run's log, each of a type of its own so that two cannot be swapped.

use crate::journal::Header;
use crate::journal::requests::Batch;

/// A target's place in the header.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TargetId(pub usize);

/// A fault's place among those of all rounds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct FaultId(pub usize);

/// One series of requests, with a schedule and slots of its own. These are the runner's own; a probe's
/// come in records of another kind.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SeriesId {
    Target(TargetId),
    Control,
}

impl SeriesId {
    /// The series that a batch belongs to; `None` if the header announces no such series.
    pub fn of(batch: &Batch, header: &Header) -> Option<Self> {
        if batch.target < header.targets.len() {
            Some(Self::Target(TargetId(batch.target)))
        } else if batch.target == header.targets.len() && header.control.is_some() {
            Some(Self::Control)
        } else {
            None
        }
    }
}
