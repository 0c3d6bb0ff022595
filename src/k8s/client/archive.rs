//! Runs kept in the cluster, so that they outlive their pods.
//!
//! A run is a few ConfigMaps that are created and never changed, so a runner needs no right to read or
//! alter any: a start, pieces of the journal, and an end.

use std::collections::BTreeMap;
use std::io::{Read, Write};

use anyhow::{Context, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{ApiError, Cluster, jobs};
use crate::k8s::objects::{Labels, Meta};
use crate::terminal::exit::Exit;

const FORMAT: &str = "1";
const RUN_LABEL: &str = "gameday.dev/run";
/// Before compression. A ConfigMap holds 1 MiB, whatever the journal compresses to.
pub const PIECE_BYTES: usize = 900 << 10;
const MOST_JOURNAL_BYTES: usize = 1 << 30;

/// How a runner ended.
#[derive(Debug, Clone, PartialEq)]
pub struct Ending {
    pub exit: Exit,
    /// Why, unless the journal tells.
    pub message: String,
    /// The runner was killed, and this is from the pod that tidied up after it.
    pub by_successor: bool,
}

/// Where one Job's run is kept. The Job's UID names it.
#[derive(Clone)]
pub struct Shelf {
    pub cluster: Cluster,
    pub run: String,
}

impl Shelf {
    /// False if an earlier pod of the same Job got there first, or an earlier attempt whose answer was lost.
    pub async fn begin(&self, job: &str, playbook: &str) -> Result<bool, ApiError> {
        self.put("start", json!({"format": FORMAT, "job": job, "playbook.yaml": playbook}), &[]).await
    }

    /// `offset` is where the piece begins in the journal, so that writing it twice does no harm.
    pub async fn add(&self, offset: u64, piece: &[u8]) -> Result<(), ApiError> {
        self.put(&offset.to_string(), json!({"offset": offset.to_string()}), piece).await.map(drop)
    }

    /// If the run has an ending already, that one stands.
    pub async fn end(&self, Ending { exit, message, by_successor }: &Ending) -> Result<(), ApiError> {
        let by = if *by_successor { "successor" } else { "runner" };
        self.put("end", json!({"exit": (*exit as u8).to_string(), "message": message, "by": by}), &[]).await.map(drop)
    }

    async fn put(&self, suffix: &str, data: Value, journal: &[u8]) -> Result<bool, ApiError> {
        let mut part = json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {
                "name": format!("gameday-run-{}-{suffix}", self.run),
                "namespace": self.cluster.namespace,
                "labels": {RUN_LABEL: self.run},
            },
            "immutable": true,
            "data": data,
        });
        if !journal.is_empty() {
            let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
            let packed = packer.write_all(journal).and_then(|()| packer.finish()).expect("memory accepts every write");
            part["binaryData"] = json!({"journal.gz": BASE64_STANDARD.encode(packed)});
        }
        Ok(jobs::create(&self.cluster, &part).await?.is_some())
    }

    pub async fn read(&self) -> Result<Option<Kept>, ApiError> {
        Ok(select(&self.cluster, &format!("{RUN_LABEL}={}", self.run)).await?.pop())
    }
}

/// Every run in the cluster's namespace, oldest first.
pub async fn all(cluster: &Cluster) -> Result<Vec<Kept>, ApiError> {
    select(cluster, RUN_LABEL).await
}

async fn select(cluster: &Cluster, selector: &str) -> Result<Vec<Kept>, ApiError> {
    let path = format!("/api/v1/namespaces/{}/configmaps", cluster.namespace);
    let mut runs = BTreeMap::<String, Vec<Part>>::new();
    for part in cluster.list::<Part>(&path, &[("labelSelector", selector)]).await?.items {
        runs.entry(part.metadata.label(RUN_LABEL).unwrap_or_default().to_owned()).or_default().push(part);
    }
    let mut runs: Vec<_> = runs.into_iter().map(|(run, parts)| Kept { run, parts }).collect();
    runs.sort_by_key(|kept| kept.parts.iter().map(|part| part.metadata.creation_timestamp).min());
    Ok(runs)
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Part {
    metadata: Meta,
    data: Labels,
    binary_data: Labels,
}

pub struct Kept {
    pub run: String,
    parts: Vec<Part>,
}

impl Kept {
    fn value(&self, key: &str) -> Option<&str> {
        self.parts.iter().find_map(|part| part.data.get(key)).map(String::as_str)
    }

    pub fn job(&self) -> &str {
        self.value("job").unwrap_or(&self.run)
    }

    /// With its secrets removed.
    pub fn playbook(&self) -> &str {
        self.value("playbook.yaml").unwrap_or_default()
    }

    pub fn ending(&self) -> Option<Ending> {
        use Exit::*;
        let code: u8 = self.value("exit")?.parse().ok()?;
        Some(Ending {
            exit: [Pass, Fail, Usage, Refused, Aborted, Inconclusive, NotRestored]
                .into_iter()
                .find(|it| *it as u8 == code)?,
            message: self.value("message")?.to_owned(),
            by_successor: self.value("by")? == "successor",
        })
    }

    /// Empty if the run was refused before it began. A missing piece is an error, since a hole could hide a gap.
    pub fn journal(&self) -> anyhow::Result<Vec<u8>> {
        ensure!(self.value("format").is_none_or(|it| it == FORMAT), "it was kept by a newer gameday; upgrade");
        let piece = |part: &'_ Part| part.data.get("offset")?.parse::<usize>().ok();
        let pieces: BTreeMap<_, _> = self.parts.iter().filter_map(|part| Some((piece(part)?, part))).collect();
        let mut journal = Vec::new();
        for (offset, part) in pieces {
            let name = &part.metadata.name;
            ensure!(offset == journal.len(), "the piece of the journal before ConfigMap {name} is missing");
            ensure!(offset < MOST_JOURNAL_BYTES, "the journal is over 1 GiB");
            let damaged = || format!("ConfigMap {name} is damaged");
            let packed = BASE64_STANDARD
                .decode(part.binary_data.get("journal.gz").with_context(damaged)?)
                .with_context(damaged)?;
            GzDecoder::new(&packed[..]).take(PIECE_BYTES as u64 + 1).read_to_end(&mut journal).with_context(damaged)?;
            ensure!(journal.len() - offset <= PIECE_BYTES, damaged());
        }
        Ok(journal)
    }

    /// The start goes last, since it is what stops a Job's next pod from drilling again.
    pub async fn delete(&self, cluster: &Cluster) -> Result<(), ApiError> {
        let mut parts: Vec<_> = self.parts.iter().collect();
        parts.sort_by_key(|part| part.data.contains_key("job"));
        for Part { metadata: Meta { namespace, name, .. }, .. } in parts {
            jobs::delete(cluster, &format!("/api/v1/namespaces/{namespace}/configmaps/{name}")).await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn piece(offset: usize, text: &str) -> Part {
        let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
        packer.write_all(text.as_bytes()).unwrap();
        let packed = BASE64_STANDARD.encode(packer.finish().unwrap());
        serde_json::from_value(json!({"data": {"offset": offset.to_string()}, "binaryData": {"journal.gz": packed}}))
            .unwrap()
    }

    #[test]
    fn a_run_kept_in_format_1_is_read() {
        let parts = serde_json::from_str(include_str!("../../../tests/fixtures/archive-format-1.json")).unwrap();
        let kept = Kept { run: "r".into(), parts };
        assert_eq!((kept.job(), kept.playbook()), ("gameday-x-29970000", "version: 1\n"));
        assert_eq!(kept.journal().unwrap(), b"{}\n");
        assert_eq!(kept.ending(), Some(Ending { exit: Exit::Aborted, message: "killed".into(), by_successor: true }));
    }

    #[test]
    fn pieces_join_in_order_and_a_hole_is_refused() {
        let journal = |parts| Kept { run: "r".into(), parts }.journal();
        assert_eq!(journal(vec![piece(10, "c"), piece(0, "aa"), piece(2, "bbbbbbbb")]).unwrap(), b"aabbbbbbbbc");
        assert!(journal(vec![piece(0, "aa"), piece(10, "c")]).unwrap_err().to_string().contains("missing"));
        assert!(journal(vec![piece(0, &"a".repeat(2 * PIECE_BYTES))]).unwrap_err().to_string().contains("damaged"));
    }
}
