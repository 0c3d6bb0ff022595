//! The part of a result that says whether anyone would have been paged.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// One alert of Prometheus's, for as long as it was active. Each time is when the run first saw it so.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Alert {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    /// It was active before the first fault, and so counts for nothing.
    pub before_fault: bool,
    /// `None` if it was firing when it was first seen.
    pub pending_s: Option<f64>,
    pub fired_s: Option<f64>,
    pub ended_s: Option<f64>,
    /// Its rule's `for`, if that is known.
    pub for_s: Option<f64>,
}

/// What the alerts come to.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AlertSummary {
    /// Of the longest outage, or of the longest that missed `max_time_to_alert`.
    pub sentence: String,
    /// Whether an alert fired for that; `None` if there was none, or that is not known.
    pub noticed: Option<bool>,
    /// `prometheus.match`, as a selector. Empty if every alert counts.
    pub matching: String,
    /// The longest time between a rule's evaluations.
    pub interval_s: f64,
    /// The start and the end of each stretch in which Prometheus had not answered.
    pub unseen_s: Vec<(f64, f64)>,
}
