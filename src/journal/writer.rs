//! Appends to a journal from a thread of its own, so that a slow or full disk holds up nothing else.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::{Arc, OnceLock, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::Entry;

const SYNC_DEADLINE: Duration = Duration::from_secs(5);
/// Bounds what a power cut can lose.
const SYNC_EVERY: Duration = Duration::from_secs(1);

enum Job {
    Line(Arc<[u8]>),
    Sync(oneshot::Sender<()>),
}

#[derive(Clone)]
pub struct Writer {
    file: mpsc::Sender<Job>,
    echo: Option<mpsc::Sender<Job>>,
    failure: Arc<OnceLock<String>>,
}

impl Writer {
    /// With `echo`, every line also goes to stdout, whose failure is of no consequence.
    pub fn create(path: &Path, echo: bool) -> io::Result<Self> {
        let failure = Arc::new(OnceLock::new());
        let file = serve(File::create_new(path)?, |file| file.sync_data(), failure.clone())?;
        let echo = echo.then(|| serve(io::stdout(), |stdout| stdout.flush(), Arc::default())).transpose()?;
        Ok(Self { file, echo, failure })
    }

    pub fn append(&self, entry: &Entry) {
        let mut line = serde_json::to_vec(entry).expect("records have only string keys");
        line.push(b'\n');
        let line: Arc<[u8]> = line.into();
        for sink in [Some(&self.file), self.echo.as_ref()].into_iter().flatten() {
            let _ = sink.send(Job::Line(line.clone()));
        }
    }

    /// Waits until all that was appended is on disk.
    pub async fn sync(&self) -> Result<(), String> {
        if !synced(&self.file).await {
            return Err("the disk does not answer".to_owned());
        }
        self.failure().map_or(Ok(()), Err)
    }

    /// As `sync`, and lets the echo catch up too.
    pub async fn close(&self) -> Result<(), String> {
        if let Some(echo) = &self.echo {
            synced(echo).await;
        }
        self.sync().await
    }

    pub fn failure(&self) -> Option<String> {
        self.failure.get().cloned()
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
