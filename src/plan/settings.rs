//! A workload's configuration as flat settings, for `compare` to say what changed.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::journal::WorkloadConfig;
use crate::k8s::objects::{Budget, Workload};
use crate::k8s::sim::target_service::template_pod;

/// Under these keys, values may be credentials.
const SENSITIVE: [&str; 6] = ["env", "args", "command", "annotations", "httpHeaders", "volumeAttributes"];

pub fn config(workload: &Workload, manifest: &Value, budgets: &[Budget]) -> WorkloadConfig {
    let mut settings = BTreeMap::from([("replicas".to_owned(), workload.replicas().to_string())]);
    let template = &manifest["spec"]["template"];
    for (key, value) in template["spec"].as_object().into_iter().flatten() {
        let section =
            if matches!(key.as_str(), "affinity" | "topologySpreadConstraints") { "spread" } else { "template" };
        flatten(format!("{section}.{key}"), value, false, &mut settings);
    }
    flatten("template.labels".into(), &template["metadata"]["labels"], false, &mut settings);
    flatten("template.annotations".into(), &template["metadata"]["annotations"], true, &mut settings);
    // A restart moves pods about, and is no fix.
    settings.remove("template.annotations.kubectl.kubernetes.io/restartedAt");

    let pod = template_pod(workload);
    for budget in budgets.iter().filter(|budget| budget.selects(&pod)) {
        for (key, value) in
            [("minAvailable", &budget.spec.min_available), ("maxUnavailable", &budget.spec.max_unavailable)]
        {
            settings.extend(
                value.iter().map(|value| (format!("budget.{}.{key}", budget.metadata.name), value.to_string())),
            );
        }
    }
    WorkloadConfig { object: workload.object(), settings }
}

fn flatten(path: String, value: &Value, sensitive: bool, settings: &mut BTreeMap<String, String>) {
    match value {
        Value::Null => {}
        Value::Object(fields) => {
            for (key, value) in fields {
                flatten(format!("{path}.{key}"), value, sensitive || SENSITIVE.contains(&key.as_str()), settings);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                // Named items keep their place when a list is reordered.
                let mut item = item.clone();
                let name =
                    item.as_object_mut().filter(|fields| fields.len() > 1).and_then(|fields| fields.remove("name"));
                let label = name.as_ref().and_then(Value::as_str).map_or(index.to_string(), str::to_owned);
                flatten(format!("{path}[{label}]"), &item, sensitive, settings);
            }
        }
        Value::String(text) if sensitive && !is_plain(text) => drop(settings.insert(path, digest(text))),
        Value::String(text) => drop(settings.insert(path, text.clone())),
        _ => drop(settings.insert(path, value.to_string())),
    }
}

fn is_plain(text: &str) -> bool {
    matches!(text, "true" | "false") || (text.len() <= 5 && text.bytes().all(|byte| byte.is_ascii_digit()))
}

/// Short enough to show a change, and too short to confirm a guess.
fn digest(text: &str) -> String {
    let hash = ring::digest::digest(&ring::digest::SHA256, text.as_bytes());
    let hex: String = hash.as_ref()[..3].iter().map(|byte| format!("{byte:02x}")).collect();
    format!("(digest {hex})")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_hide_what_may_be_secret_and_ignore_a_restart() {
        let manifest: Value = serde_yaml::from_str(
            "spec: {template: {metadata: {annotations: {kubectl.kubernetes.io/restartedAt: now}}, spec: {
               topologySpreadConstraints: [{maxSkew: 1}],
               containers: [{name: app, image: 'app:1', env: [{name: TOKEN, value: hunter2}, {name: MS, value: '3000'}]}]}}}",
        )
        .unwrap();
        let settings = config(&Workload::default(), &manifest, &[]).settings;
        let lines: Vec<_> = settings.iter().map(|(key, value)| format!("{key} {value}")).collect();
        assert_eq!(
            lines,
            [
                "replicas 1",
                "spread.topologySpreadConstraints[0].maxSkew 1",
                "template.containers[app].env[MS].value 3000",
                "template.containers[app].env[TOKEN].value (digest f52fbd)",
                "template.containers[app].image app:1",
            ]
        );
    }
}
