//! A Prometheus whose alerts a test sets.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::prometheus::AlertSource;

/// Its rules are evaluated every 5 s: `Down` is critical with a `for` of 15 min, and `Other` is a warning with none.
#[derive(Default)]
pub struct Prometheus {
    states: Mutex<BTreeMap<&'static str, &'static str>>,
    pub is_down: AtomicBool,
}

impl Prometheus {
    /// Makes an alert `pending`, `firing` or `inactive`.
    pub fn set(&self, name: &'static str, state: &'static str) {
        self.states.lock().insert(name, state);
    }
}

fn severity(name: &str) -> &str {
    if name == "Down" { "critical" } else { "warning" }
}

impl AlertSource for Prometheus {
    fn get(&self, endpoint: &'static str) -> BoxFuture<'_, Result<Bytes, String>> {
        let rule = |name, seconds| json!({"type": "alerting", "name": name, "duration": seconds, "labels": {"severity": severity(name)}});
        let alert = |(name, state): (&&str, &&str)| json!({"labels": {"alertname": name, "severity": severity(name)}, "state": state});
        let data = match endpoint {
            "rules" => json!({"groups": [{"interval": 5, "rules": [rule("Down", 900), rule("Other", 0)]}]}),
            _ => json!({"alerts": Value::from_iter(self.states.lock().iter().map(alert))}),
        };
        let answer = Bytes::from(json!({"status": "success", "data": data}).to_string());
        let is_down = self.is_down.load(Ordering::SeqCst);
        Box::pin(async move { if is_down { Err("connection refused".to_owned()) } else { Ok(answer) } })
    }
}
