//! Reads what `kubectl get -o json` or `-o yaml` printed, an object at a time, since it can be gigabytes.

mod walker;
mod yaml;

use std::collections::HashSet;
use std::io::{BufReader, Read};

use anyhow::{Result, bail};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer};

use crate::k8s::objects::{
    AUTOSCALER_STATUS, ConfigMap, Event, Metadata, Pod, Resource, Snapshot, Timestamp, Workload,
};
use walker::ListWalker;

const BUFFER: usize = 1 << 16;

/// Gathers the objects of one or more files. Where an object is given twice, the first counts.
#[derive(Default)]
pub struct Saved {
    snapshot: Snapshot,
    present: HashSet<Resource>,
}

impl Saved {
    /// Adds the objects of one file: JSON or YAML, as UTF-8 or as UTF-16 with a byte order mark.
    pub fn read(&mut self, input: impl Read) -> Result<()> {
        let mut text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
        // The decoder's first read gives only the bytes that it peeked at, which may all be blank.
        let mut start = Vec::new();
        text.by_ref().take(BUFFER as u64).read_to_end(&mut start)?;
        let input = BufReader::with_capacity(BUFFER, start.as_slice().chain(text));
        match start.trim_ascii_start() {
            [b'{' | b'[', ..] => self.read_json(input),
            _ => yaml::read(input, self),
        }
    }

    /// Reads JSON. It takes the buffer by value: through a reference, the parser's bytewise reads take twice as long.
    fn read_json(&mut self, input: BufReader<impl Read>) -> Result<()> {
        let mut json = serde_json::Deserializer::from_reader(input);
        // The outputs of several commands may follow one another.
        loop {
            ListWalker::of(self).deserialize(&mut json)?;
            if json.end().is_ok() {
                return Ok(());
            }
        }
    }

    fn append(&mut self, more: Self) {
        self.snapshot.absorb(more.snapshot);
        self.present.extend(more.present);
    }

    /// The snapshot of all that was read.
    ///
    /// A file does not say when it was saved, so its newest timestamp stands in, and no age is overstated.
    pub fn finish(self) -> Result<Snapshot> {
        let Self { mut snapshot, present } = self;
        if present.is_empty() {
            bail!("it holds no node, pod, workload or other object that an audit reads");
        }
        drop_repeats(&mut snapshot);
        snapshot.resolve_owners();
        for resource in Resource::all().filter(|resource| !present.contains(resource)) {
            if !present.contains(&Resource::Pods) || may_be_left_out(resource, &snapshot.pods) {
                let what = if resource == Resource::AutoscalerStatus { AUTOSCALER_STATUS } else { resource.plural() };
                snapshot.unread.insert(resource, format!("the file holds no {what}"));
            }
        }
        let mut namespaces = snapshot.pods.iter().map(|pod| &pod.metadata.namespace);
        if let Some(only) = namespaces.next().filter(|first| namespaces.all(|other| other == *first)) {
            snapshot.partial.insert(Resource::Pods, format!("the file holds the pods of namespace {only} alone"));
        }
        Ok(Snapshot { taken_at: newest(&snapshot).unwrap_or_default(), saved: true, ..snapshot })
    }

    fn keep<'de, D: Deserializer<'de>>(&mut self, resource: Resource, object: D) -> Result<(), D::Error> {
        let snapshot = &mut self.snapshot;
        match resource {
            Resource::Nodes => snapshot.nodes.push(Deserialize::deserialize(object)?),
            Resource::Pods => snapshot.pods.push(Deserialize::deserialize(object)?),
            Resource::Deployments
            | Resource::StatefulSets
            | Resource::ReplicaSets
            | Resource::DaemonSets
            | Resource::Jobs => {
                snapshot.workloads.push(Workload { kind: resource.kind().into(), ..Deserialize::deserialize(object)? });
            }
            Resource::ValidatingWebhooks | Resource::MutatingWebhooks => {
                snapshot.webhooks.push(Deserialize::deserialize(object)?);
            }
            Resource::Budgets => snapshot.budgets.push(Deserialize::deserialize(object)?),
            Resource::Services => snapshot.services.push(Deserialize::deserialize(object)?),
            Resource::Slices => snapshot.slices.push(Deserialize::deserialize(object)?),
            Resource::Endpoints => snapshot.endpoints.push(Deserialize::deserialize(object)?),
            Resource::Hpas => snapshot.hpas.push(Deserialize::deserialize(object)?),
            Resource::Claims => snapshot.claims.push(Deserialize::deserialize(object)?),
            Resource::Volumes => snapshot.volumes.push(Deserialize::deserialize(object)?),
            Resource::Events => snapshot.events.extend(Some(Event::deserialize(object)?).filter(Event::is_evidence)),
            Resource::AutoscalerStatus => {
                let map = ConfigMap::deserialize(object)?;
                if map.metadata.name != AUTOSCALER_STATUS {
                    return Ok(());
                }
                snapshot.autoscaler_status.get_or_insert(map);
            }
        }
        self.present.insert(resource);
        Ok(())
    }
}

fn drop_repeats(snapshot: &mut Snapshot) {
    fn keep_first<T: Metadata>(list: &mut Vec<T>) {
        let mut seen = HashSet::new();
        list.retain(|object| seen.insert(object.meta().key()));
    }
    keep_first(&mut snapshot.nodes);
    keep_first(&mut snapshot.pods);
    keep_first(&mut snapshot.budgets);
    keep_first(&mut snapshot.services);
    keep_first(&mut snapshot.slices);
    keep_first(&mut snapshot.endpoints);
    keep_first(&mut snapshot.hpas);
    keep_first(&mut snapshot.claims);
    keep_first(&mut snapshot.volumes);
    keep_first(&mut snapshot.events);
    let mut seen = HashSet::new();
    snapshot.workloads.retain(|workload| seen.insert(workload.object()));
}

/// Whether a kind's absence may hide something. It does not if the pods would have pointed to it.
fn may_be_left_out(resource: Resource, pods: &[Pod]) -> bool {
    let controls = |kind| pods.iter().any(|pod| pod.metadata.controller().is_some_and(|owner| owner.kind == kind));
    match resource {
        Resource::Deployments | Resource::ReplicaSets => controls("ReplicaSet"),
        Resource::StatefulSets | Resource::DaemonSets | Resource::Jobs => controls(resource.kind()),
        Resource::Claims | Resource::Volumes => {
            pods.iter().flat_map(|pod| &pod.spec.volumes).any(|volume| volume.persistent_volume_claim.is_some())
        }
        _ => true,
    }
}

fn newest(snapshot: &Snapshot) -> Option<Timestamp> {
    let of_nodes = snapshot.nodes.iter().flat_map(|node| &node.status.conditions);
    let conditions = of_nodes.chain(snapshot.pods.iter().flat_map(|pod| &pod.status.conditions));
    let changes = conditions.map(|condition| condition.last_transition_time.max(condition.last_heartbeat_time));
    let births = snapshot.pods.iter().map(|pod| pod.metadata.creation_timestamp);
    changes.chain(births).chain(snapshot.events.iter().map(Event::last_seen)).max().flatten()
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    const LIST: &str = r#"{"apiVersion": "v1", "items": [
        {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n1"}},
        {"kind": "Node", "apiVersion": "longhorn.io/v1beta2", "metadata": {"name": "other"}, "spec": 3},
        {"addressType": "IPv4", "endpoints": [{"addresses": ["10.0.0.1"]}], "kind": "EndpointSlice"},
        {"kind": "Pod", "metadata": {"name": "a", "namespace": "shop", "creationTimestamp": "2026-01-02T03:04:05Z"}}
    ], "kind": "List"}"#;

    fn read(bytes: impl AsRef<[u8]>) -> Result<Snapshot> {
        let mut saved = Saved::default();
        saved.read(bytes.as_ref())?;
        saved.finish()
    }

    #[test]
    fn every_way_of_saving_a_list_reads_the_same() {
        let list: Value = serde_json::from_str(LIST).unwrap();
        let yaml = |value: &Value| serde_yaml::to_string(value).unwrap();
        let documents: String = list["items"].as_array().unwrap().iter().map(|it| yaml(it) + "---\n").collect();
        let utf16 = [u16::to_le_bytes, u16::to_be_bytes]
            .map(|bytes| format!("\u{feff}{LIST}").encode_utf16().flat_map(bytes).collect());
        let forms = [
            LIST.to_owned(),
            format!("\u{feff}\n{LIST}\n{LIST}\n"),
            format!("\r\n\r\n{LIST}{LIST}"),
            list["items"].to_string(),
            yaml(&list),
            yaml(&list).replace('\n', "\r\n"),
            documents,
        ];
        for form in forms.map(String::into_bytes).into_iter().chain(utf16) {
            let snapshot = read(&form).unwrap();
            assert_eq!((snapshot.nodes.len(), snapshot.pods.len()), (1, 1));
            assert_eq!(*snapshot.slices[0].endpoints[0].addresses, ["10.0.0.1"]);
            assert_eq!(snapshot.taken_at.to_rfc3339(), "2026-01-02T03:04:05+00:00");
        }
    }

    #[test]
    fn the_items_of_a_typed_list_take_its_kind() {
        let snapshot = read(r#"{"kind": "DeploymentList", "items": [{"metadata": {"name": "web"}}]}"#).unwrap();
        assert_eq!(snapshot.workloads[0].object(), "Deployment web");
    }

    #[test]
    fn a_long_yaml_list_is_cut_only_between_items() {
        let filler = "        - not an item\n".repeat(2000);
        let item = |n| format!("- kind: Node\n  metadata:\n    name: n{n}\n    annotations:\n      note: |\n{filler}");
        let items: String = (0..60).map(item).collect();
        assert!(items.len() > 2 * yaml::BATCH_BYTES);
        let nodes = read(format!("items:\n{items}{}kind: List\n", item(0))).unwrap().nodes;
        assert!(nodes.iter().map(|node| node.name().to_owned()).eq((0..60).map(|n| format!("n{n}"))));
        let indented: String = items.lines().map(|line| format!("  {line}\n")).collect();
        let documents = indented.replace("  - kind", "---\n    kind");
        let typed = format!("kind: NodeList\nitems:\n{}", items.replace("- kind: Node\n ", "-"));
        for form in [format!("items:\n{indented}"), documents, typed] {
            assert_eq!(read(&form).unwrap().nodes.len(), 60);
            let error = format!("{:#}", read(form + "\n---\nplain").unwrap_err());
            assert!(error.starts_with("counting from line "), "{error}");
        }
        let error = format!("{:#}", read(format!("items:\n{items}- kind: Node\n  spec: 3\n")).unwrap_err());
        assert!(error.starts_with("counting from line "), "{error}");
    }

    #[test]
    fn an_absent_kind_is_unread_unless_the_pods_show_that_there_is_none() {
        let snapshot = read(LIST).unwrap();
        assert_eq!(snapshot.unread[&Resource::Budgets], "the file holds no poddisruptionbudgets");
        assert!(snapshot.has(Resource::StatefulSets) && snapshot.partial[&Resource::Pods].contains("shop alone"));
        let owned = read("kind: Pod\nmetadata: {ownerReferences: [{kind: StatefulSet, controller: true}]}").unwrap();
        assert!(!owned.has(Resource::StatefulSets));
    }

    #[test]
    fn what_is_not_a_list_is_refused_with_the_reason() {
        let cases = [
            ("", "holds no node"),
            (r#"{"kind": "List", "items": []}"#, "holds no node"),
            ("NAME READY\nweb 1/1", "plain text"),
            ("a: b", "no `kind`"),
            (&LIST[..200], "EOF"),
            ("kind: Node\nstatus: {allocatable: {cpu: lots}}", "\"lots\" is not a quantity"),
            (&"[".repeat(1000), "recursion limit"),
        ];
        for (text, wanted) in cases {
            let error = format!("{:#}", read(text).unwrap_err());
            assert!(error.contains(wanted), "{text}: {error}");
        }
    }
}
