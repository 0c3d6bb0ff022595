//! A fix as it is written: YAML or JSON documents, each a whole manifest or a strategic merge patch.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::changes::fix::FIX_MARK;
use crate::k8s::client::fixable::KINDS;
use crate::model::FixedObject;
use crate::playbook::is_object_name;
use crate::text::clipped;

const MAX_BYTES: u64 = 1 << 20;
const MAX_OBJECTS: usize = 100;
/// What `kubectl get` prints of others' bookkeeping.
const BOOKKEEPING: [&str; 3] =
    ["kubectl.kubernetes.io/last-applied-configuration", "deployment.kubernetes.io/revision", FIX_MARK];

/// A fix's documents, in order.
#[derive(Debug, Clone, Default)]
pub struct Fix {
    pub documents: Vec<Document>,
    /// The objects of kinds that a fix may not change, as `KIND NAME`.
    pub forbidden: Vec<String>,
}

/// One object of a fix.
#[derive(Debug, Clone)]
pub struct Document {
    pub object: FixedObject,
    /// With no status, and of its metadata only the name, namespace, labels and annotations.
    pub content: Value,
}

impl Fix {
    /// Reads a user's file, all of which must be allowed. `namespace` is that of objects that name none.
    pub fn load(path: &Path, namespace: &str) -> anyhow::Result<Self> {
        let read = || {
            let mut bytes = Vec::new();
            File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
            ensure!(bytes.len() as u64 <= MAX_BYTES, "it is larger than 1 MiB, the limit for a fix");
            let text = rlsp_yaml_parser::encoding::decode(&bytes)
                .map_err(|_| anyhow!("it is not UTF-8 or UTF-16; save the file as UTF-8"))?;
            let fix = Self::parse(&text, namespace)?;
            if let Some(object) = fix.forbidden.first() {
                let kinds = KINDS.map(|(kind, ..)| kind).join(", ");
                bail!("a fix may not change {object}; take it out, and keep to these kinds: {kinds}");
            }
            ensure!(!fix.documents.is_empty(), "it holds no object");
            Ok(fix)
        };
        read().with_context(|| format!("cannot use the fix {}", path.display()))
    }

    pub fn parse(text: &str, namespace: &str) -> anyhow::Result<Self> {
        let mut fix = Self::default();
        let text = text.trim_matches('\u{feff}').trim_end_matches('\x1a');
        for (index, document) in serde_yaml::Deserializer::from_str(text).enumerate() {
            let mut yaml = serde_yaml::Value::deserialize(document)?;
            yaml.apply_merge()?;
            let objects = match serde_json::to_value(yaml)? {
                Value::Null => Vec::new(),
                list if list["kind"] == "List" => list["items"].as_array().cloned().unwrap_or_default(),
                object => vec![object],
            };
            for object in objects {
                fix.add(object, namespace).with_context(|| format!("document {}", index + 1))?;
            }
        }
        Ok(fix)
    }

    fn add(&mut self, mut content: Value, default_namespace: &str) -> anyhow::Result<()> {
        let metadata = content["metadata"].clone();
        let (Some(kind), Some(name)) = (content["kind"].as_str(), metadata["name"].as_str()) else {
            bail!("it needs `apiVersion`, `kind` and `metadata.name`, even if it is only a patch");
        };
        let Some((_, api_version, _)) = KINDS.into_iter().find(|(known, ..)| *known == kind) else {
            self.forbidden.push(clipped(&format!("{kind} {name}"), 200));
            return Ok(());
        };
        ensure!(content["apiVersion"] == api_version, "the `apiVersion` of a {kind} must be {api_version}");
        let namespace =
            if metadata["namespace"].is_null() { Some(default_namespace) } else { metadata["namespace"].as_str() };
        let Some(namespace) = namespace.filter(|namespace| is_object_name(namespace) && is_object_name(name)) else {
            bail!("its name or its namespace is none that Kubernetes allows");
        };
        let object = FixedObject { kind: kind.into(), namespace: namespace.into(), name: name.into() };
        ensure!(self.documents.iter().all(|it| it.object != object), "{object} is given twice; merge the two");
        ensure!(self.documents.len() < MAX_OBJECTS, "a fix may have at most {MAX_OBJECTS} objects");
        ensure!(content["spec"].is_null() || content["spec"].is_object(), "its `spec` must be a map");

        content["metadata"] = json!({"name": object.name, "namespace": object.namespace});
        for key in ["labels", "annotations"].into_iter().filter(|key| !metadata[key].is_null()) {
            let mut entries =
                metadata[key].as_object().cloned().with_context(|| format!("its `{key}` must be a map"))?;
            entries.retain(|key, _| !BOOKKEEPING.contains(&key.as_str()));
            content["metadata"][key] = entries.into();
        }
        content.as_object_mut().map(|fields| fields.remove("status"));
        self.documents.push(Document { object, content });
        Ok(())
    }
}

impl Document {
    /// Whether it says all that a workload is to be, so that what it leaves out is to go.
    pub fn is_whole_workload(&self) -> bool {
        let spec = &self.content["spec"];
        let containers = spec["template"]["spec"]["containers"].as_array();
        self.object.is_workload()
            && spec["selector"].is_object()
            && containers.is_some_and(|containers| containers.iter().all(|container| container["image"].is_string()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PATCH: &str = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec: {replicas: 2}\n";

    fn load(bytes: impl AsRef<[u8]>) -> Result<Fix, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        Fix::load(file.path(), "shop").map_err(|error| format!("{error:#}"))
    }

    #[test]
    fn every_way_of_saving_a_fix_reads_the_same() {
        let expected = load(PATCH).unwrap().documents.remove(0);
        assert_eq!(expected.object.to_string(), "Deployment shop/web");
        let mut exported = expected.content.clone();
        exported["metadata"]["resourceVersion"] = json!("7");
        exported["status"] = json!({"replicas": 1});
        let forms = [
            format!("\u{feff}# a comment\r\n---\r\n{}---\r\n", PATCH.replace('\n', "\r\n")).into_bytes(),
            format!("\u{feff}{PATCH}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
            json!({"kind": "List", "items": [exported]}).to_string().into_bytes(),
        ];
        for form in forms {
            assert_eq!(load(form).unwrap().documents[0].content, expected.content);
        }
    }

    #[test]
    fn what_a_fix_may_not_be_is_refused_with_the_reason_and_no_value() {
        let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData: {password: hunter2}\n";
        for (text, wanted) in [
            (format!("{PATCH}---\n{secret}"), "may not change Secret db"),
            (PATCH.replace("Deployment", "Node"), "may not change Node web"),
            (PATCH.replace("apps/v1", "example.test/v1"), "must be apps/v1"),
            (PATCH.replace("web", "../../secrets/db"), "none that Kubernetes allows"),
            (PATCH.replace("web", "web, annotations: 3"), "must be a map"),
            (format!("{PATCH}---\n{PATCH}"), "document 2: Deployment shop/web is given twice"),
            ("spec: {replicas: 2}".into(), "even if it is only a patch"),
            ("[1, 2]".into(), "even if it is only a patch"),
            ("# nothing".into(), "holds no object"),
            ("a: [".into(), "line"),
            (" ".repeat(2 << 20), "1 MiB"),
        ] {
            let error = load(&text).unwrap_err();
            assert!(error.contains(wanted) && !error.contains("hunter2"), "{wanted}: {error}");
        }
    }
}
