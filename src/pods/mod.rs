//! What the pods of runners, probes and isolators have in common. Nothing here talks to a cluster.

pub mod files;
pub mod startup;
pub mod template;

use serde::{Deserialize, Serialize};

/// gameday's image, and the Secret with which to pull it. A runner's assignment stores it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Image {
    pub name: String,
    pub pull_secret: Option<String>,
}
