//! Appends to a journal from a thread of its own, so that a slow or full disk holds up nothing else.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use tokio::sync::oneshot;

use super::Entry;

const SYNC_DEADLINE: Duration = Duration::from_secs(5);
/// Bounds what a power cut can lose.
const SYNC_EVERY: Duration = Duration::from_secs(1);

enum Job {
    Line(Arc<[u8]>),
    Sync(oneshot::Sender<()>),
}

/// Where a run's journal is kept. A change is made only once `sync` has vouched for its record.
pub trait JournalStore: Send + Sync {
    /// Takes an entry without waiting.
    fn append(&self, entry: &Entry);

    /// Waits until all that was appended would outlive this process.
    fn sync(&self) -> BoxFuture<'_, Result<(), String>>;

    /// Why nothing more can be kept, once that is so.
    fn failure(&self) -> Option<String>;

    /// All that has been kept so far.
    fn read(&self) -> io::Result<Box<dyn BufRead + Send>>;
}

/// A journal on disk.
pub struct JournalFile {
    path: PathBuf,
    file: mpsc::Sender<Job>,
    echo: Option<mpsc::Sender<Job>>,
    failure: Arc<OnceLock<String>>,
}

impl JournalFile {
    /// Every line also goes to `echo`, whose failure is of no consequence.
    pub fn create(path: &Path, echo: Option<impl Write + Send + 'static>) -> io::Result<Self> {
        let failure = Arc::new(OnceLock::new());
        let file = serve(File::create_new(path)?, |file| file.sync_data(), failure.clone())?;
        let echo = echo.map(|echo| serve(echo, |echo| echo.flush(), Arc::default())).transpose()?;
        Ok(Self { path: path.to_owned(), file, echo, failure })
    }

    /// As `sync`, and lets the echo catch up too.
    pub async fn close(&self) -> Result<(), String> {
        if let Some(echo) = &self.echo {
            synced(echo).await;
        }
        self.sync().await
    }
}

impl JournalStore for JournalFile {
    fn append(&self, entry: &Entry) {
        let mut line = serde_json::to_vec(entry).expect("records have only string keys");
        line.push(b'\n');
        let line: Arc<[u8]> = line.into();
        for sink in [Some(&self.file), self.echo.as_ref()].into_iter().flatten() {
            let _ = sink.send(Job::Line(line.clone()));
        }
    }

    fn sync(&self) -> BoxFuture<'_, Result<(), String>> {
        Box::pin(async {
            if !synced(&self.file).await {
                return Err("the disk does not answer".to_owned());
            }
            self.failure().map_or(Ok(()), Err)
        })
    }

    fn failure(&self) -> Option<String> {
        self.failure.get().cloned()
    }

    fn read(&self) -> io::Result<Box<dyn BufRead + Send>> {
        Ok(Box::new(BufReader::new(File::open(&self.path)?)))
    }
}

async fn synced(sink: &mpsc::Sender<Job>) -> bool {
    let (done, wait) = oneshot::channel();
    let _ = sink.send(Job::Sync(done));
    matches!(tokio::time::timeout(SYNC_DEADLINE, wait).await, Ok(Ok(())))
}

fn serve<W: Write + Send + 'static>(
    mut sink: W,
    sync: fn(&mut W) -> io::Result<()>,
    failure: Arc<OnceLock<String>>,
) -> io::Result<mpsc::Sender<Job>> {
    let (sender, jobs) = mpsc::channel();
    thread::Builder::new().name("journal".into()).spawn(move || {
        let mut synced_at = Instant::now();
        for job in jobs {
            // Nothing is written after a failure: a journal with a hole would pass for a whole one.
            if failure.get().is_none() {
                let mut outcome = match &job {
                    Job::Line(line) => sink.write_all(line),
                    Job::Sync(_) => Ok(()),
                };
                if matches!(job, Job::Sync(_)) || synced_at.elapsed() > SYNC_EVERY {
                    outcome = outcome.and_then(|()| sync(&mut sink));
                    synced_at = Instant::now();
                }
                if let Err(error) = outcome {
                    let _ = failure.set(error.to_string());
                }
            }
            if let Job::Sync(done) = job {
                let _ = done.send(());
            }
        }
    })?;
    Ok(sender)
}
