//! Runs kept in the cluster, so that they outlive their pods. This is a stored format.
//!
//! A run is a few ConfigMaps that are created and never changed, so a runner needs no right to read or
//! alter any: a start, pieces of the journal, and an end.

use std::collections::BTreeMap;
use std::io::{Read, Write};

use anyhow::{Context, ensure};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::manifests::{self, Manifest};
use super::{ApiError, Cluster, Collection};

const FORMAT: &str = "1";
const RUN_LABEL: &str = "gameday.dev/run";
const JOURNAL_KEY: &str = "journal.gz";
/// The longest piece of a journal, before compression. A ConfigMap holds 1 MiB, whatever a piece compresses to.
pub const PIECE_BYTES: usize = 900 << 10;
const MOST_JOURNAL_BYTES: usize = 1 << 30;

/// How a runner ended, as it is stored.
#[derive(Debug, Clone, PartialEq)]
pub struct ExitRecord {
    pub code: u8,
    pub message: String,
    pub by_successor: bool,
}

/// The place in the cluster's namespace where one Job's run is kept.
#[derive(Clone)]
pub struct RunArchive {
    cluster: Cluster,
    job_uid: String,
}

impl RunArchive {
    pub fn new(cluster: &Cluster, job_uid: &str) -> Self {
        Self { cluster: cluster.clone(), job_uid: job_uid.to_owned() }
    }

    /// Stores the start. False if an earlier pod of the Job got there first, or an attempt whose answer was lost.
    pub async fn begin(&self, job: &str, playbook: &str) -> Result<bool, ApiError> {
        self.create(self.part("start", &[("format", FORMAT), ("job", job), ("playbook.yaml", playbook)])).await
    }

    /// Stores a piece of the journal. It is named for its offset, so that storing it twice does no harm.
    pub async fn add(&self, offset: u64, piece: &[u8]) -> Result<(), ApiError> {
        let offset = offset.to_string();
        self.create(ConfigMap { binary_data: Some(pack(piece)), ..self.part(&offset, &[("offset", &offset)]) }).await?;
        Ok(())
    }

    /// Stores the end. If the run has one already, that one stands.
    pub async fn end(&self, exit: &ExitRecord) -> Result<(), ApiError> {
        let by = if exit.by_successor { "successor" } else { "runner" };
        let code = exit.code.to_string();
        self.create(self.part("end", &[("exit", &code), ("message", &exit.message), ("by", by)])).await?;
        Ok(())
    }

    /// Whatever has been stored so far, if anything has.
    pub async fn read(&self) -> Result<Option<ArchivedRun>, ApiError> {
        Ok(select(&self.cluster, &format!("{RUN_LABEL}={}", self.job_uid)).await?.pop())
    }

    fn part(&self, suffix: &str, data: &[(&str, &str)]) -> ConfigMap {
        ConfigMap {
            metadata: ObjectMeta {
                name: Some(format!("gameday-run-{}-{suffix}", self.job_uid)),
                namespace: Some(self.cluster.namespace.clone()),
                labels: Some([(RUN_LABEL.into(), self.job_uid.clone())].into()),
                ..ObjectMeta::default()
            },
            immutable: Some(true),
            data: Some(data.iter().map(|&(key, value)| (key.into(), value.into())).collect()),
            binary_data: None,
        }
    }

    /// Returns whether the part is new.
    async fn create(&self, part: ConfigMap) -> Result<bool, ApiError> {
        Ok(manifests::create(&self.cluster, &part).await?.is_some())
    }
}

/// A piece of the journal as a ConfigMap's `binaryData`.
fn pack(piece: &[u8]) -> BTreeMap<String, ByteString> {
    let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
    let packed = packer.write_all(piece).and_then(|()| packer.finish()).expect("memory accepts every write");
    [(JOURNAL_KEY.into(), ByteString(packed))].into()
}

/// Every run in the cluster's namespace, oldest first.
pub async fn all(cluster: &Cluster) -> Result<Vec<ArchivedRun>, ApiError> {
    select(cluster, RUN_LABEL).await
}

async fn select(cluster: &Cluster, selector: &str) -> Result<Vec<ArchivedRun>, ApiError> {
    let parts = Collection::of::<ConfigMap>().in_namespace(&cluster.namespace).with_labels(selector);
    let mut runs = BTreeMap::<String, Vec<_>>::new();
    for part in parts.list::<ConfigMap>(cluster).await? {
        let job_uid = part.metadata.labels.as_ref().and_then(|labels| labels.get(RUN_LABEL));
        runs.entry(job_uid.cloned().unwrap_or_default()).or_default().push(part);
    }
    let mut runs: Vec<_> = runs.into_iter().map(|(job_uid, parts)| ArchivedRun { job_uid, parts }).collect();
    runs.sort_by_key(|run| run.parts.iter().map(|part| part.metadata.creation_timestamp.clone()).min());
    Ok(runs)
}

/// The ConfigMaps of one run, as they were read.
pub struct ArchivedRun {
    pub job_uid: String,
    parts: Vec<ConfigMap>,
}

impl ArchivedRun {
    fn value(&self, key: &str) -> Option<&str> {
        self.parts.iter().find_map(|part| value_in(part, key))
    }

    /// The name of its Job, or else the UID.
    pub fn job(&self) -> &str {
        self.value("job").unwrap_or(&self.job_uid)
    }

    /// The playbook's text, with its secrets removed.
    pub fn playbook(&self) -> &str {
        self.value("playbook.yaml").unwrap_or_default()
    }

    /// How the runner ended, once it has.
    pub fn exit(&self) -> Option<ExitRecord> {
        Some(ExitRecord {
            code: self.value("exit")?.parse().ok()?,
            message: self.value("message")?.to_owned(),
            by_successor: self.value("by")? == "successor",
        })
    }

    /// The journal, which is empty if the run was refused before it began. A missing piece is an error, since a
    /// hole could hide a gap.
    pub fn journal(&self) -> anyhow::Result<Vec<u8>> {
        ensure!(self.value("format").is_none_or(|it| it == FORMAT), "it was kept by a newer gameday; upgrade");
        let offset_of = |part| value_in(part, "offset")?.parse::<usize>().ok();
        let pieces: BTreeMap<_, _> = self.parts.iter().filter_map(|part| Some((offset_of(part)?, part))).collect();
        let mut journal = Vec::new();
        for (offset, part) in pieces {
            let name = part.name();
            ensure!(offset == journal.len(), "the piece of the journal before ConfigMap {name} is missing");
            ensure!(offset < MOST_JOURNAL_BYTES, "the journal is over 1 GiB");
            let damaged = || format!("ConfigMap {name} is damaged");
            let packed = part.binary_data.as_ref().and_then(|data| data.get(JOURNAL_KEY)).with_context(damaged)?;
            let mut unpacked = GzDecoder::new(&packed.0[..]).take(PIECE_BYTES as u64 + 1);
            unpacked.read_to_end(&mut journal).with_context(damaged)?;
            ensure!(journal.len() - offset <= PIECE_BYTES, damaged());
        }
        Ok(journal)
    }

    /// Removes it from the cluster. The start goes last, since it is what stops a Job's next pod from drilling again.
    pub async fn delete(&self, cluster: &Cluster) -> Result<(), ApiError> {
        let mut parts: Vec<_> = self.parts.iter().collect();
        parts.sort_by_key(|part| value_in(part, "job").is_some());
        for part in parts {
            manifests::delete(cluster, &part.path()).await?;
        }
        Ok(())
    }
}

fn value_in<'a>(part: &'a ConfigMap, key: &str) -> Option<&'a str> {
    part.data.as_ref()?.get(key).map(String::as_str)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn piece(offset: usize, text: &str) -> ConfigMap {
        let data = Some([("offset".into(), offset.to_string())].into());
        ConfigMap { data, binary_data: Some(pack(text.as_bytes())), ..ConfigMap::default() }
    }

    #[test]
    fn a_run_kept_in_format_1_is_read() {
        let parts = serde_json::from_str(include_str!("../../../tests/fixtures/archive-format-1.json")).unwrap();
        let run = ArchivedRun { job_uid: "r".into(), parts };
        assert_eq!((run.job(), run.playbook()), ("gameday-x-29970000", "version: 1\n"));
        assert_eq!(run.journal().unwrap(), b"{}\n");
        assert_eq!(run.exit(), Some(ExitRecord { code: 4, message: "killed".into(), by_successor: true }));
    }

    #[test]
    fn pieces_join_in_order_and_a_hole_is_refused() {
        let journal = |parts| ArchivedRun { job_uid: "r".into(), parts }.journal();
        assert_eq!(journal(vec![piece(10, "c"), piece(0, "aa"), piece(2, "bbbbbbbb")]).unwrap(), b"aabbbbbbbbc");
        assert!(journal(vec![piece(0, "aa"), piece(10, "c")]).unwrap_err().to_string().contains("missing"));
        assert!(journal(vec![piece(0, &"a".repeat(2 * PIECE_BYTES))]).unwrap_err().to_string().contains("damaged"));
    }
}
