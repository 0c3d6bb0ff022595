//! Reads what `kubectl get -o json` or `-o yaml` printed, an object at a time, since it can be gigabytes.

use std::collections::HashSet;
use std::fmt;
use std::io::{BufRead, BufReader, Read};

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde::de::value::MapAccessDeserializer;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, IntoDeserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use super::{AUTOSCALER_STATUS, ConfigMap, Event, Metadata, Pod, Resource, Snapshot, Timestamp, Workload};

/// The YAML parser holds a whole document at many times its size, so a long list is cut into batches.
const YAML_BATCH: usize = 1 << 20;
const BUFFER: usize = 1 << 16;

/// Gathers the objects of one or more files. Where an object is given twice, the first counts.
#[derive(Default)]
pub struct Saved {
    snapshot: Snapshot,
    seen: HashSet<(Resource, String)>,
}

impl Saved {
    pub fn read(&mut self, input: impl Read) -> Result<()> {
        let mut input = BufReader::with_capacity(BUFFER, input);
        match input.fill_buf()? {
            [0xEF, 0xBB, 0xBF, ..] => input.consume(3),
            // What `>` writes in Windows PowerShell.
            [0xFF, 0xFE, ..] => return self.read(from_utf16(input)?.as_bytes()),
            _ => {}
        }
        match input.fill_buf()?.trim_ascii_start() {
            [b'{' | b'[', ..] => self.read_json(input),
            _ => self.read_yaml(input),
        }
    }

    fn read_json(&mut self, mut input: BufReader<impl Read>) -> Result<()> {
        // The outputs of several commands may follow one another.
        loop {
            match input.fill_buf()?.first() {
                None => return Ok(()),
                Some(byte) if byte.is_ascii_whitespace() => input.consume(1),
                Some(_) => self.entry().deserialize(&mut serde_json::Deserializer::from_reader(&mut input))?,
            }
        }
    }

    fn read_yaml(&mut self, input: impl BufRead) -> Result<()> {
        let (mut batch, mut skipped, mut in_items) = (String::new(), 0, false);
        for (number, line) in input.lines().enumerate() {
            let line = line?;
            if in_items && line.starts_with("- ") && batch.len() > YAML_BATCH {
                self.read_batch(&batch, skipped)?;
                (batch, skipped) = ("items:\n".into(), number - 1);
            } else if line.starts_with(char::is_alphabetic) || line.starts_with("---") {
                in_items = line.trim_end() == "items:";
            }
            batch.extend([&line, "\n"]);
        }
        self.read_batch(&batch, skipped)
    }

    fn read_batch(&mut self, yaml: &str, skipped: usize) -> Result<()> {
        let read = serde_yaml::Deserializer::from_str(yaml).try_for_each(|document| self.entry().deserialize(document));
        if skipped == 0 { Ok(read?) } else { read.with_context(|| format!("counting from line {}", skipped + 1)) }
    }

    fn entry(&mut self) -> Entry<'_> {
        Entry { saved: self, implied_kind: None }
    }

    /// A file does not say when it was saved, so its newest timestamp stands in, and no age is overstated.
    pub fn finish(self) -> Result<Snapshot> {
        let Self { mut snapshot, seen } = self;
        if seen.is_empty() {
            bail!("it holds no node, pod, workload or other object that an audit reads");
        }
        let present: HashSet<_> = seen.into_iter().map(|(resource, _)| resource).collect();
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
        fn push<T: Metadata>(list: &mut Vec<T>, object: T, is_new: impl FnOnce(String) -> bool) {
            if is_new(object.meta().key()) {
                list.push(object);
            }
        }
        let snapshot = &mut self.snapshot;
        let mut is_new = |key| self.seen.insert((resource, key));
        match resource {
            Resource::Nodes => push(&mut snapshot.nodes, Deserialize::deserialize(object)?, is_new),
            Resource::Pods => push(&mut snapshot.pods, Deserialize::deserialize(object)?, is_new),
            Resource::Deployments | Resource::StatefulSets | Resource::ReplicaSets | Resource::DaemonSets => {
                let workload = Workload { kind: resource.kind().into(), ..Deserialize::deserialize(object)? };
                push(&mut snapshot.workloads, workload, is_new);
            }
            Resource::Budgets => push(&mut snapshot.budgets, Deserialize::deserialize(object)?, is_new),
            Resource::Services => push(&mut snapshot.services, Deserialize::deserialize(object)?, is_new),
            Resource::Slices => push(&mut snapshot.slices, Deserialize::deserialize(object)?, is_new),
            Resource::Endpoints => push(&mut snapshot.endpoints, Deserialize::deserialize(object)?, is_new),
            Resource::Hpas => push(&mut snapshot.hpas, Deserialize::deserialize(object)?, is_new),
            Resource::Claims => push(&mut snapshot.claims, Deserialize::deserialize(object)?, is_new),
            Resource::Volumes => push(&mut snapshot.volumes, Deserialize::deserialize(object)?, is_new),
            Resource::Events => {
                let event = Event::deserialize(object)?;
                if is_new(event.metadata.key()) && event.is_evidence() {
                    snapshot.events.push(event);
                }
            }
            Resource::AutoscalerStatus => {
                let map = ConfigMap::deserialize(object)?;
                if map.metadata.name == AUTOSCALER_STATUS && is_new(String::new()) {
                    snapshot.autoscaler_status = Some(map);
                }
            }
        }
        Ok(())
    }
}

/// Whether a kind's absence may hide something. It does not if the pods would have pointed to it.
fn may_be_left_out(resource: Resource, pods: &[Pod]) -> bool {
    let controls = |kind| pods.iter().any(|pod| pod.metadata.controller().is_some_and(|owner| owner.kind == kind));
    match resource {
        Resource::Deployments | Resource::ReplicaSets => controls("ReplicaSet"),
        Resource::StatefulSets | Resource::DaemonSets => controls(resource.kind()),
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

fn from_utf16(mut input: impl Read) -> Result<String> {
    let mut bytes = Vec::new();
    input.read_to_end(&mut bytes)?;
    let units: Vec<_> = bytes.as_chunks().0.iter().skip(1).map(|pair| u16::from_le_bytes(*pair)).collect();
    Ok(String::from_utf16(&units)?)
}

/// An object, or a list of them.
struct Entry<'a> {
    saved: &'a mut Saved,
    /// The items of the API's own lists, such as a `PodList`, do not state their kind.
    implied_kind: Option<&'a str>,
}

impl<'de> DeserializeSeed<'de> for Entry<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Entry<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a Kubernetes object or list")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_none<E>(self) -> Result<(), E> {
        Ok(())
    }

    /// The usual error would quote the string, which may be a whole file of any kind.
    fn visit_str<E: Error>(self, _: &str) -> Result<(), E> {
        Err(E::custom("found plain text, not a Kubernetes object or list"))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(Entry { saved: self.saved, implied_kind: self.implied_kind })?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let (mut before, mut item_kind, mut is_list) = (Vec::new(), None, false);
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                "items" => {
                    is_list = true;
                    map.next_value_seed(Entry { saved: self.saved, implied_kind: item_kind.as_deref() })?;
                }
                "kind" => {
                    let kind: String = map.next_value()?;
                    let Some(listed) = kind.strip_suffix("List") else { return self.object(&kind, before, Some(map)) };
                    (is_list, item_kind) = (true, Some(listed.to_owned()).filter(|kind| !kind.is_empty()));
                }
                _ => before.push((key, map.next_value()?)),
            }
        }
        match self.implied_kind {
            _ if is_list => Ok(()),
            Some(kind) => self.object(kind, before, None::<A>),
            None => Err(A::Error::custom("an object has no `kind`")),
        }
    }
}

impl Entry<'_> {
    fn object<'de, A: MapAccess<'de>>(
        self,
        kind: &str,
        before: Vec<(String, Value)>,
        rest: Option<A>,
    ) -> Result<(), A::Error> {
        let version = before.iter().find(|(key, _)| key == "apiVersion").and_then(|(_, value)| value.as_str());
        let resource = Resource::all().find(|resource| resource.describes(kind, version));
        let object = MapAccessDeserializer::new(Resumed { before, value: None, rest });
        match resource {
            Some(resource) => self.saved.keep(resource, object),
            None => IgnoredAny::deserialize(object).map(drop),
        }
    }
}

/// An object's fields: those that came before its kind, and then those still to be read.
struct Resumed<A> {
    before: Vec<(String, Value)>,
    value: Option<Value>,
    rest: Option<A>,
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Resumed<A> {
    type Error = A::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, A::Error> {
        match (self.before.pop(), &mut self.rest) {
            (Some((key, value)), _) => {
                self.value = Some(value);
                seed.deserialize(key.into_deserializer()).map(Some)
            }
            (None, Some(rest)) => rest.next_key_seed(seed),
            (None, None) => Ok(None),
        }
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, A::Error> {
        match (self.value.take(), &mut self.rest) {
            (None, Some(rest)) => rest.next_value_seed(seed),
            (value, _) => seed.deserialize(value.unwrap_or_default()).map_err(A::Error::custom),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIST: &str = r#"{"apiVersion": "v1", "items": [
        {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n1"}},
        {"apiVersion": "longhorn.io/v1beta2", "kind": "Node", "metadata": {"name": "other"}, "spec": 3},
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
        let utf16: Vec<_> = format!("\u{feff}{LIST}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let forms = [
            LIST.to_owned(),
            format!("\u{feff}\n{LIST}\n{LIST}\n"),
            list["items"].to_string(),
            yaml(&list),
            yaml(&list).replace('\n', "\r\n"),
            documents,
        ];
        for form in forms.map(String::into_bytes).into_iter().chain([utf16]) {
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
        assert!(items.len() > 2 * YAML_BATCH);
        assert_eq!(read(format!("items:\n{items}kind: List\n")).unwrap().nodes.len(), 60);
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
