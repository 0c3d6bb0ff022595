//! A workload's configuration as flat settings, for `compare` to say what changed.

use std::collections::BTreeMap;

use ring::hmac;
use serde_json::Value;

use crate::journal::{UrlDigest, WorkloadConfig};
use crate::k8s::objects::{Budget, Service, Workload};
use crate::k8s::sim::target_service::template_pod;

/// Under these keys, values may be credentials.
pub const SENSITIVE: [&str; 6] = ["env", "args", "command", "annotations", "httpHeaders", "volumeAttributes"];

/// The key that hides sensitive values. It is never stored, so a run's folder cannot confirm a guess at one.
pub struct DigestKey(hmac::Key);

impl DigestKey {
    /// From something that is the same for the runs to be compared, cannot be guessed, and is in no record.
    pub fn new(material: &[u8]) -> Self {
        Self(hmac::Key::new(hmac::HMAC_SHA256, material))
    }

    /// A name for the key, which shows whether two runs' digests can be compared.
    fn id(&self) -> String {
        self.sign(&["key id"])
    }

    /// The digest of a value. Its place is part of it, so that a known value in one place gives away no other.
    fn digest(&self, object: &str, path: &str, value: &str) -> String {
        format!("{}{})", WorkloadConfig::DIGEST, self.sign(&["setting", object, path, value]))
    }

    /// The digest of a target's URL.
    pub fn url_digest(&self, url: &str) -> UrlDigest {
        UrlDigest { key: self.id(), value: self.sign(&["url", url]) }
    }

    /// The first 48 bits of the parts' HMAC, in hex.
    fn sign(&self, parts: &[&str]) -> String {
        let tag = hmac::sign(&self.0, Value::from(parts).to_string().as_bytes());
        tag.as_ref()[..6].iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

/// A workload's settings. `manifest` is the whole object.
pub fn config(workload: &Workload, manifest: &Value, budgets: &[Budget], key: &DigestKey) -> WorkloadConfig {
    let object = workload.object();
    let hide = |path: &str, value: &str| key.digest(&object, path, value);
    let mut settings = BTreeMap::from([("replicas".to_owned(), workload.replicas().to_string())]);
    let template = &manifest["spec"]["template"];
    for (key, value) in template["spec"].as_object().into_iter().flatten() {
        let section =
            if matches!(key.as_str(), "affinity" | "topologySpreadConstraints") { "spread" } else { "template" };
        flatten(format!("{section}.{key}"), value, false, &hide, &mut settings);
    }
    flatten("template.labels".into(), &template["metadata"]["labels"], false, &hide, &mut settings);
    flatten("template.annotations".into(), &template["metadata"]["annotations"], true, &hide, &mut settings);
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
    WorkloadConfig { object, settings: settings.into(), digest_key: Some(key.id()), related: None, is_kept_apart: None }
}

/// The settings of a workload's ConfigMaps, each given by its name and its entries, and of its Services.
pub fn related(
    object: &str,
    config_maps: &BTreeMap<String, BTreeMap<String, String>>,
    services: &[Service],
    key: &DigestKey,
) -> BTreeMap<String, String> {
    let mut settings = BTreeMap::new();
    for (name, entries) in config_maps {
        for (entry, text) in entries {
            let path = format!("configmap.{name}.{entry}");
            settings.insert(path.clone(), key.digest(object, &path, text));
        }
    }
    for Service { metadata, spec, .. } in services {
        let routing = [
            ("publishNotReadyAddresses", if spec.publish_not_ready_addresses { "true" } else { "" }),
            ("sessionAffinity", &spec.session_affinity),
            ("externalTrafficPolicy", &spec.external_traffic_policy),
            ("internalTrafficPolicy", &spec.internal_traffic_policy),
            ("trafficDistribution", &spec.traffic_distribution),
        ];
        for (field, value) in routing.into_iter().filter(|(_, value)| !value.is_empty()) {
            settings.insert(format!("service.{}.{field}", metadata.name), value.to_owned());
        }
    }
    settings
}

/// Adds every leaf of a value under its path. `hide` turns a path and a sensitive leaf into a digest.
fn flatten(
    path: String,
    value: &Value,
    sensitive: bool,
    hide: &impl Fn(&str, &str) -> String,
    settings: &mut BTreeMap<String, String>,
) {
    match value {
        Value::Null => {}
        Value::Object(fields) => {
            for (key, value) in fields {
                flatten(format!("{path}.{key}"), value, sensitive || SENSITIVE.contains(&key.as_str()), hide, settings);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                // Named items keep their place when a list is reordered.
                let mut item = item.clone();
                let name =
                    item.as_object_mut().filter(|fields| fields.len() > 1).and_then(|fields| fields.remove("name"));
                let label = name.as_ref().and_then(Value::as_str).map_or(index.to_string(), str::to_owned);
                flatten(format!("{path}[{label}]"), &item, sensitive, hide, settings);
            }
        }
        Value::String(_) | Value::Number(_) | Value::Bool(_) => {
            let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            let is_hidden = sensitive && !WorkloadConfig::NEVER_HIDDEN.contains(&text.as_str());
            let stored = if is_hidden { hide(&path, &text) } else { text };
            settings.insert(path, stored);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const TOKEN: &str = "template.containers[app].env[TOKEN].value";

    fn configured(key: &str, token: &str) -> WorkloadConfig {
        let env = [("TOKEN", token), ("COPY", token), ("PIN", "3000"), ("DEBUG", "true")];
        let env = env.map(|(name, value)| json!({"name": name, "value": value}));
        let manifest = json!({"spec": {"template": {
            "metadata": {"annotations": {"kubectl.kubernetes.io/restartedAt": "now"}},
            "spec": {
                "topologySpreadConstraints": [{"maxSkew": 1}],
                "containers": [{"name": "app", "image": "app:1", "env": env, "args": [4711]}]}}}});
        config(&Workload::default(), &manifest, &[], &DigestKey::new(key.as_bytes()))
    }

    #[test]
    fn settings_hide_what_may_be_secret_however_short_and_ignore_a_restart() {
        let settings = configured("key", "hunter2").settings;
        let (hidden, clear): (Vec<_>, Vec<_>) =
            settings.iter().partition(|(_, value)| value.starts_with(WorkloadConfig::DIGEST));
        assert_eq!(
            Vec::from_iter(clear.iter().map(|(path, value)| format!("{path} {value}"))),
            [
                "replicas 1",
                "spread.topologySpreadConstraints[0].maxSkew 1",
                "template.containers[app].env[DEBUG].value true",
                "template.containers[app].image app:1",
            ]
        );
        assert_eq!(
            Vec::from_iter(hidden.iter().map(|(path, _)| path.trim_start_matches("template.containers[app]."))),
            ["args[0]", "env[COPY].value", "env[PIN].value", "env[TOKEN].value"]
        );
    }

    #[test]
    fn a_digest_follows_its_value_its_place_and_its_key() {
        let config = configured("key", "hunter2");
        assert_eq!(config, configured("key", "hunter2"));
        assert_ne!(config.settings[TOKEN], config.settings[&TOKEN.replace("TOKEN", "COPY")]);

        let changed = configured("key", "hunter3");
        assert_ne!(config.settings[TOKEN], changed.settings[TOKEN]);
        assert_eq!(config.digest_key, changed.digest_key);

        let guessed = configured("other key", "hunter2");
        assert_ne!(config.settings[TOKEN], guessed.settings[TOKEN]);
        assert_ne!(config.digest_key, guessed.digest_key);
    }
}
