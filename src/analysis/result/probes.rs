//! What each probe saw of a target.

use serde::{Deserialize, Serialize};

use super::{Blind, Gap};

/// One probe's figures of one target.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProbeResult {
    pub node: String,
    pub zone: Option<String>,
    /// When it was the probe of its place. In a watch, another takes over from one whose node has gone.
    pub start_s: f64,
    pub end_s: f64,
    pub sent: u64,
    pub failed: u64,
    pub unmeasured: u64,
    /// Their causes are with the target's own gaps.
    pub gaps: Vec<Gap>,
    pub blind: Vec<Blind>,
    /// The most that its times can be off from the run's clock.
    pub clock_error_ms: f64,
    /// For each fault of which it can be known.
    pub routing: Vec<RoutingResult>,
}

/// How a probe's node followed one fault's withdrawal of endpoints.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RoutingResult {
    pub fault: usize,
    /// When it last sent a request to a withdrawn pod, from the fault's start as the convergence's `withdrawn_s` is.
    /// Negative if that was before the fault.
    pub last_request_s: f64,
    /// How far off that may be.
    pub error_s: f64,
    pub known_by: KnownBy,
    pub converged: Promptness,
}

/// What shows that a request went to a withdrawn pod.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum KnownBy {
    /// Its answer named the pod.
    Answers,
    Failures,
    /// Of a later version.
    #[serde(other)]
    Unknown,
}

/// Whether a node stopped sending requests to withdrawn pods about when the others did.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Promptness {
    InTime,
    Late,
    /// It was still sending them when it was last seen.
    Never,
    /// Of a later version.
    #[serde(other)]
    Unknown,
}
