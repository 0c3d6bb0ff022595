//! Short playbooks and workloads for drills of `checkout`.

use serde_json::{Value, json};

use crate::harness::{unix_time, workload};

/// Drains the busiest node, with short waits. `changes` is YAML whose top-level keys replace these.
pub fn playbook(changes: &str) -> String {
    let mut playbook = json!({
        "version": 1,
        "name": "test",
        "targets": [{"service": "checkout", "rate": 100}],
        "baseline": "1s",
        "steps": [{"drain": {"nodes": {"hosting": "checkout"}}}],
        "recovery": {"settle": "2s", "timeout": "90s"},
    });
    let changes: serde_json::Map<String, Value> = serde_yaml::from_str(&format!("{{{changes}}}")).unwrap();
    playbook.as_object_mut().unwrap().extend(changes);
    serde_yaml::to_string(&playbook).unwrap()
}

/// `stacked`, `spread` or `fixed`, with pods that start at once.
pub fn brisk(name: &str) -> String {
    workload(name).replace("\"5000\"", "\"0\"")
}

/// `stacked`, for comparing two probers' gaps: nothing that either sees of it is left to chance.
///
/// It has one pod, since with three a gap begins with one request in three failing. That pod outlives kube-proxy's
/// first update, since one that exits during it drops requests for a few milliseconds.
pub fn lingering() -> String {
    let delay = "- {name: START_DELAY_MS, value: \"5000\"}";
    let lingers = format!("{delay}\n            - {{name: DRAIN_MS, value: \"1500\"}}");
    workload("stacked").replace("replicas: 3", "replicas: 1").replace(delay, &lingers)
}

/// `fixed`, with a budget that never allows an eviction.
pub fn immovable() -> String {
    brisk("fixed").replace("minAvailable: 2", "minAvailable: 3")
}

pub fn seconds(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is no list"))
}

/// When a line first stands in the timeline, in Unix seconds.
#[track_caller]
pub fn moment(result: &Value, text: &str) -> f64 {
    let line = list(&result["timeline"]).iter().find(|line| line["text"].as_str().unwrap().contains(text));
    unix_time(result, &line.unwrap_or_else(|| panic!("no {text:?} in {}", result["timeline"]))["at_s"])
}

/// The length of one phase of a convergence.
#[track_caller]
pub fn phase(convergence: &Value, name: &str) -> f64 {
    let found = list(&convergence["breakdown"]["phases"]).iter().find(|phase| phase["name"] == name);
    seconds(&found.unwrap_or_else(|| panic!("no {name} in {convergence}"))["seconds"])
}

pub fn rules(result: &Value) -> Vec<&str> {
    list(&result["findings"]).iter().map(|finding| finding["rule"].as_str().unwrap()).collect()
}

/// Sets the first fault's `withdrawn_s` and `restored_s` against when the witness saw `left` endpoints, and then `all`.
#[track_caller]
pub fn assert_converged_as_seen(result: &Value, seen: &Value, left: usize, all: usize, tolerance: f64) {
    let changes = list(&seen["endpoints"]);
    let fewest = changes.iter().position(|change| list(&change["ready"]).len() == left).unwrap();
    let whole = changes[fewest..].iter().find(|change| list(&change["ready"]).len() == all).unwrap();
    let began = unix_time(result, &result["faults"][0]["start_s"]);
    let convergence = &result["targets"][0]["convergence"][0];
    assert_near("withdrawn", began + seconds(&convergence["withdrawn_s"]), seconds(&changes[fewest]["at"]), tolerance);
    assert_near("restored", began + seconds(&convergence["restored_s"]), seconds(&whole["at"]), tolerance);
}

pub fn now() -> f64 {
    chrono::Utc::now().timestamp_micros() as f64 / 1e6
}

#[track_caller]
pub fn assert_near(what: &str, ours: f64, theirs: f64, tolerance: f64) {
    println!("{what}: {:+.3} s", ours - theirs);
    assert!((ours - theirs).abs() <= tolerance, "{what}: {ours:.3} against {theirs:.3}");
}
