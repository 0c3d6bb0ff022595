//! How the outcomes of a target's requests are stored.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Batch {
    /// An index into the header's targets; one past the last is the control URL.
    pub target: usize,
}
