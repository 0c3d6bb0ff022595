//! What a journal keeps of Prometheus's alerts. These are a stored format.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// How a run that follows alerts was set up.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AlertSetting {
    /// `prometheus.match`, as a selector. Empty if every alert counts.
    pub matching: String,
    pub max_time_to_alert: Option<Duration>,
}

/// An alert has been seen in a new state.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AlertChange {
    /// Its labels are what tells it from the others.
    pub labels: BTreeMap<String, String>,
    pub state: AlertState,
    /// Its rule's `for`, if that is known.
    pub holds_for: Option<Duration>,
}

/// Where an alert stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AlertState {
    Pending,
    Firing,
    Inactive,
}

/// `KubePodNotReady`, from an alert's labels.
pub fn alert_name(labels: &BTreeMap<String, String>) -> &str {
    labels.get("alertname").map_or("an alert with no name", String::as_str)
}
