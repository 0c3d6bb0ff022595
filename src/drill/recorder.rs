//! The one way into a run's record stream: it stamps, scrubs, stores and analyses.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::analysis::Analysis;
use crate::clock::Clock;
use crate::journal::{Entry, Header, Record, Writer};
use crate::model::{Change, Time};
use crate::playbook::HIDDEN;

const MOST_OUTPUT: usize = 4096;

#[derive(Clone)]
pub struct Recorder {
    pub clock: Clock,
    pub journal: Writer,
    pub secrets: Secrets,
    analysis: Arc<Mutex<Analysis>>,
}

impl Recorder {
    pub fn new(clock: Clock, journal: Writer, header: Header, secrets: Secrets) -> Self {
        journal.append(&Entry { t: Time::ZERO, record: Record::Header(Box::new(header.clone())) });
        Self { clock, journal, secrets, analysis: Arc::new(Mutex::new(Analysis::new(header))) }
    }

    pub fn record(&self, mut record: Record) {
        self.secrets.scrub_record(&mut record);
        // Stamped under the lock, so that the journal is in order of time.
        let mut analysis = self.analysis.lock();
        let entry = Entry { t: self.clock.now(), record };
        self.journal.append(&entry);
        // The undo records too, and must get through whatever happens here.
        if catch_unwind(AssertUnwindSafe(|| analysis.add(&entry))).is_err() {
            analysis.note_damaged_line();
        }
    }

    pub fn note(&self, text: impl Into<String>) {
        self.record(Record::Note { text: text.into() });
    }

    pub fn ask<T>(&self, question: impl FnOnce(&mut Analysis) -> T) -> T {
        question(&mut self.analysis.lock())
    }
}

/// The values that may reach no file, log or notification, longest first.
#[derive(Clone, Default)]
pub struct Secrets(pub Arc<[String]>);

impl Secrets {
    pub fn scrub(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, HIDDEN))
    }

    /// Only free text is scrubbed: a short secret would garble names and ids.
    pub fn scrub_record(&self, record: &mut Record) {
        let texts: Vec<&mut String> = match record {
            Record::StepBegan { detail, .. } => vec![detail],
            Record::StepEnded { detail, .. } => detail.iter_mut().collect(),
            Record::Undone { detail, by_hand, .. } => detail.iter_mut().chain(by_hand).collect(),
            Record::FaultBegan(start) => vec![&mut start.options],
            Record::Command(run) => run.command.iter_mut().chain([&mut run.output, &mut run.status]).collect(),
            Record::Changing { change: Change::Kill { undo, .. } | Change::Exec { undo, .. }, .. } => {
                undo.iter_mut().collect()
            }
            Record::Stopped(stop) => vec![&mut stop.detail],
            Record::Event(event) => vec![&mut event.message],
            Record::Pod(pod) => pod.trouble.iter_mut().collect(),
            Record::Findings { findings, .. } => findings.iter_mut().map(|finding| &mut finding.message).collect(),
            Record::Note { text } => vec![text],
            _ => Vec::new(),
        };
        texts.into_iter().for_each(|text| *text = self.scrub(text));
        // Cut only now, or half a secret could be left at the edge.
        if let Record::Command(run) = record {
            run.output.drain(..run.output.ceil_char_boundary(run.output.len().saturating_sub(MOST_OUTPUT)));
        }
    }
}
