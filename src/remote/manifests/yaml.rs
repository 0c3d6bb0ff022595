//! Manifests as the YAML that `kubectl apply` reads.

use serde_json::Value;

use crate::k8s::client::manifests::Manifest;

/// One document for each object. kubectl reads YAML 1.1, so text such as `on` or `1_000` is quoted.
pub fn documents(manifests: &[Box<dyn Manifest>]) -> anyhow::Result<String> {
    let mut yaml = String::new();
    for manifest in manifests {
        yaml += "---\n";
        yaml += &document(&manifest.to_json())?;
    }
    Ok(yaml)
}

/// One object, with a playbook as a readable block where that is safe. libyaml, from which kubectl's reader
/// descends, refuses some valid blocks, such as one whose first line begins with a tab.
fn document(object: &Value) -> anyhow::Result<String> {
    let readable = serde_saphyr::to_string(object)?;
    if serde_yaml::from_str::<Value>(&readable).is_ok_and(|read| read == *object) {
        return Ok(readable);
    }
    Ok(serde_saphyr::to_string_with_options(object, serde_saphyr::ser_options! { quote_all: true })?)
}
