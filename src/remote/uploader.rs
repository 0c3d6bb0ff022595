//! Copies a runner's journal to the cluster's archive as it grows.

use std::convert::Infallible;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::journal::{Entry, Record};
use crate::k8s::client::archive::{PIECE_BYTES, RunArchive};
use crate::recorder::Sink;

/// The most that a killed runner can lose of a short drill. A long one is uploaded less often, to need few ConfigMaps.
const UPLOAD_EVERY: Duration = Duration::from_secs(10);

/// The upload of one journal.
pub struct JournalUploader {
    archive: RunArchive,
    journal: PathBuf,
    /// The number of bytes that the archive is known to have.
    uploaded: u64,
    /// The number of whole entries, each a line, among those bytes.
    uploaded_entries: usize,
    /// The piece on its way. It is sent again as it is after a failure, since the first attempt may have arrived.
    piece: Vec<u8>,
    counter: Arc<EntryCounter>,
}

/// Tells how far into the journal the latest change lies. A sink hears of an entry before the file has it, so a mere
/// flag could set off an upload that misses the change.
#[derive(Default)]
struct EntryCounter {
    all: AtomicUsize,
    through_last_change: AtomicUsize,
}

impl Sink for EntryCounter {
    fn accept(&self, entry: &Entry) {
        let count = self.all.fetch_add(1, Ordering::SeqCst) + 1;
        if matches!(entry.record, Record::Changing { .. }) {
            self.through_last_change.store(count, Ordering::SeqCst);
        }
    }
}

impl JournalUploader {
    pub fn new(archive: RunArchive, journal: PathBuf) -> Self {
        Self { archive, journal, uploaded: 0, uploaded_entries: 0, piece: Vec::new(), counter: Arc::default() }
    }

    /// The sink through which it learns of the drill's changes.
    pub fn sink(&self) -> Arc<dyn Sink> {
        self.counter.clone()
    }

    /// Uploads now and then, and soon after each change to the cluster.
    pub async fn keep_up(&mut self) -> Infallible {
        let started = Instant::now();
        let mut last = started;
        loop {
            sleep(Duration::from_millis(500)).await;
            let is_due = last.elapsed() >= UPLOAD_EVERY.max(started.elapsed() / 10);
            let lacks_a_change = self.uploaded_entries < self.counter.through_last_change.load(Ordering::SeqCst);
            if is_due || lacks_a_change {
                if self.catch_up().await.is_err() {
                    tracing::debug!("the journal was not archived past byte {}; trying again later", self.uploaded);
                }
                last = Instant::now();
            }
        }
    }

    /// Uploads all that has been written so far.
    pub async fn catch_up(&mut self) -> anyhow::Result<()> {
        loop {
            let is_fresh = self.piece.is_empty();
            if is_fresh {
                self.piece = self.next_piece()?;
            }
            if !self.piece.is_empty() {
                self.archive.add(self.uploaded, &self.piece).await?;
            }
            self.uploaded_entries += memchr::memchr_iter(b'\n', &self.piece).count();
            let length = std::mem::take(&mut self.piece).len();
            self.uploaded += length as u64;
            if is_fresh && length < PIECE_BYTES {
                return Ok(());
            }
        }
    }

    fn next_piece(&self) -> std::io::Result<Vec<u8>> {
        let mut file = File::open(&self.journal)?;
        file.seek(SeekFrom::Start(self.uploaded))?;
        let mut piece = Vec::new();
        file.take(PIECE_BYTES as u64).read_to_end(&mut piece)?;
        Ok(piece)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use apiserver::{ApiServer, Fate, Timers};

    use super::*;
    use crate::k8s::client::Cluster;
    use crate::model::{Change, Time};

    /// An uploader at work on a scripted cluster.
    struct Upload {
        server: ApiServer,
        archive: RunArchive,
        sink: Arc<dyn Sink>,
        file: tempfile::NamedTempFile,
    }

    impl Upload {
        fn start() -> Self {
            let server = ApiServer::start(Timers::default(), Vec::new());
            let client = kube::Client::new(server.service("runner"), "shop");
            let cluster = Cluster::new(client, kube::Config::new("http://localhost".parse().unwrap()), None);
            let archive = RunArchive::new(&cluster, "uid");
            let file = tempfile::NamedTempFile::new().unwrap();
            let mut uploader = JournalUploader::new(archive.clone(), file.path().into());
            let sink = uploader.sink();
            tokio::spawn(async move { uploader.keep_up().await });
            Self { server, archive, sink, file }
        }

        /// Tells the sink of a record, and returns its line, which the file does not have yet.
        fn announce(&self, record: Record) -> String {
            let entry = Entry { t: Time::ZERO, record };
            self.sink.accept(&entry);
            serde_json::to_string(&entry).unwrap() + "\n"
        }

        fn write(&mut self, line: &str) {
            self.file.write_all(line.as_bytes()).unwrap();
        }

        async fn archived_after(&self, seconds: u64) -> String {
            sleep(Duration::from_secs(seconds)).await;
            let journal = self.archive.read().await.unwrap().map(|run| run.journal().unwrap());
            String::from_utf8(journal.unwrap_or_default()).unwrap()
        }
    }

    fn note() -> Record {
        Record::Note { text: "all is well".into() }
    }

    fn change() -> Record {
        Record::Changing { id: 1, change: Change::DeleteNode { node: "n1".into() } }
    }

    #[tokio::test(start_paused = true)]
    async fn a_change_is_archived_as_soon_as_it_is_written_and_the_rest_in_time() {
        let mut upload = Upload::start();
        let first = upload.announce(note());
        upload.write(&first);
        assert_eq!(upload.archived_after(2).await, "");

        let second = upload.announce(change());
        assert_eq!(upload.archived_after(1).await, first);
        upload.write(&second);
        assert_eq!(upload.archived_after(1).await, format!("{first}{second}"));

        let third = upload.announce(note());
        upload.write(&third);
        assert_eq!(upload.archived_after(5).await, format!("{first}{second}"));
        assert_eq!(upload.archived_after(6).await, format!("{first}{second}{third}"));
    }

    #[tokio::test(start_paused = true)]
    async fn a_piece_whose_answers_were_lost_is_archived_once() {
        let mut upload = Upload::start();
        let back_at = Instant::now() + Duration::from_secs(30);
        upload.server.script(move |call| {
            if call.is_write() && Instant::now() < back_at {
                Fate::TimeOutThenApply(Duration::ZERO)
            } else {
                Fate::Serve
            }
        });
        let first = upload.announce(change());
        upload.write(&first);
        assert_eq!(upload.archived_after(1).await, first);
        let second = upload.announce(change());
        upload.write(&second);
        assert_eq!(upload.archived_after(31).await, first + &second);
    }
}
