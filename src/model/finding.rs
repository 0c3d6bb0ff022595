//! A weakness found by an audit or shown by a drill.

use serde::{Deserialize, Serialize};

/// The rule of a pod that exits while requests are still routed to it.
pub const NO_GRACEFUL_SHUTDOWN: &str = "no-graceful-shutdown";
/// The rule of a workload whose pods may.
pub const NO_PRESTOP_HOOK: &str = "no-prestop-hook";

/// One weakness of one object, with its evidence and its fix.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    /// A stable id, such as `replicas-on-one-node`.
    pub rule: String,
    pub severity: Severity,
    /// `Deployment shop/checkout`, `Node n1`.
    pub object: String,
    /// The evidence, in whole sentences.
    pub message: String,
    /// What to do about it, in words.
    pub fix: String,
    /// The fix as YAML for this very object, where YAML is the fix.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fix_yaml: Option<String>,
    /// Every pod or node that the evidence counts, where the message names only the first few.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub names: Vec<String>,
}

/// How grave a finding is, the least first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Info,
    Low,
    Medium,
    High,
}

impl Severity {
    pub const ALL: [Self; 4] = [Self::Info, Self::Low, Self::Medium, Self::High];

    /// Its name in JSON, in reports and on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Info => "info",
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
        }
    }
}
