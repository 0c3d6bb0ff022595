//! The part of `gameday probe --json` that the tests read.

use std::collections::BTreeMap;

use serde::Deserialize;

#[derive(Debug, Deserialize)]
pub struct Probed {
    pub sent: u64,
    pub failed: u64,
    pub unmeasured: u64,
    pub resent: u64,
    pub availability: Option<f64>,
    pub errors: BTreeMap<String, u64>,
    pub causes: BTreeMap<String, String>,
    pub gaps: Vec<Gap>,
    pub blind: Vec<Blind>,
    pub latency_ms: Option<Latency>,
    pub backends: Option<Backends>,
    /// The process's exit code.
    #[serde(skip)]
    pub exit: i32,
    /// All that it printed.
    #[serde(skip)]
    pub output: String,
}

#[derive(Debug, Deserialize)]
pub struct Gap {
    pub kind: String,
    pub failed: u64,
    pub open: bool,
    pub statuses: BTreeMap<u16, u64>,
}

#[derive(Debug, Deserialize)]
pub struct Blind {
    pub duration_s: f64,
    pub cause: String,
}

#[derive(Debug, Deserialize)]
pub struct Latency {
    pub max: f64,
}

#[derive(Debug, Deserialize)]
pub struct Backends {
    pub served: BTreeMap<String, u64>,
}
