//! The one way into a run's record stream: it stamps, scrubs, stores and analyses.

mod scrub;
mod stop;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

pub use self::stop::{StopSwitch, Stopped};
use crate::analysis::Analysis;
use crate::clock::Clock;
use crate::journal::{Entry, Header, JournalStore, Record};
use crate::model::{Redactor, Time};

const POLL: Duration = Duration::from_millis(50);

/// An output that follows a run live, such as its webhooks.
pub trait Sink: Send + Sync {
    /// Takes each entry in order, from the header on, with its secrets removed. It must not block or record.
    fn accept(&self, entry: &Entry);
}

/// A handle on a run's record stream.
#[derive(Clone)]
pub struct Recorder {
    pub clock: Clock,
    pub journal: Arc<dyn JournalStore>,
    pub header: Arc<Header>,
    pub redactor: Redactor,
    sinks: Arc<[Arc<dyn Sink>]>,
    analysis: Arc<Mutex<Analysis>>,
}

impl Recorder {
    /// Begins the stream with its header.
    pub fn new(
        clock: Clock,
        header: Header,
        redactor: Redactor,
        journal: Arc<dyn JournalStore>,
        sinks: Vec<Arc<dyn Sink>>,
    ) -> Self {
        let first = Entry { t: Time::ZERO, record: Record::Header(Box::new(header.clone())) };
        journal.append(&first);
        sinks.iter().for_each(|sink| sink.accept(&first));
        let analysis = Arc::new(Mutex::new(Analysis::new(header.clone())));
        Self { clock, journal, header: Arc::new(header), redactor, sinks: sinks.into(), analysis }
    }

    pub fn record(&self, mut record: Record) {
        scrub::record(&self.redactor, &mut record);
        // Stamped under the lock, so that the journal is in order of time.
        let mut analysis = self.analysis.lock();
        let entry = Entry { t: self.clock.now(), record };
        self.journal.append(&entry);
        // The undo records too, and must get through whatever happens here.
        if catch_unwind(AssertUnwindSafe(|| analysis.add(&entry))).is_err() {
            analysis.note_damaged_line();
        }
        for sink in self.sinks.iter() {
            let _ = catch_unwind(AssertUnwindSafe(|| sink.accept(&entry)));
        }
    }

    /// Adds a line to the timeline.
    pub fn note(&self, text: impl Into<String>) {
        self.record(Record::Note { text: text.into() });
    }

    /// Records that the runner has begun a wait that lasts at most `limit`.
    pub fn announce_wait(&self, what: &str, limit: Duration) {
        self.record(Record::Waiting { what: what.to_owned(), limit });
    }

    /// Asks the analysis of all that has been recorded. Nothing can be recorded meanwhile.
    pub fn ask<T>(&self, question: impl FnOnce(&mut Analysis) -> T) -> T {
        question(&mut self.analysis.lock())
    }

    /// Asks the analysis until it has an answer, or `limit` has passed.
    pub async fn until<T>(&self, limit: Duration, mut question: impl FnMut(&Analysis) -> Option<T>) -> Option<T> {
        let asking = async {
            loop {
                if let Some(answer) = self.ask(|analysis| question(analysis)) {
                    return answer;
                }
                sleep(POLL).await;
            }
        };
        timeout(limit, asking).await.ok()
    }
}
