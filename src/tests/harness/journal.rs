//! A journal in memory.

use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use crate::journal::{Entry, JournalStore, Record};
use crate::model::Time;

type Hook = Box<dyn FnMut(&Record) + Send>;

#[derive(Default)]
pub struct MemoryJournal {
    state: Mutex<State>,
    hook: Mutex<Option<Hook>>,
}

#[derive(Default)]
struct State {
    entries: Vec<Entry>,
    /// How many of them a `sync` has vouched for.
    synced: usize,
    failure: Option<String>,
}

impl MemoryJournal {
    /// Keeps nothing more, as when the disk is full.
    pub fn fail(&self) {
        self.state.lock().failure = Some("no space left".to_owned());
    }

    /// Loses all that no `sync` has vouched for, as a death may.
    pub fn lose_unsynced(&self) {
        let state = &mut *self.state.lock();
        state.entries.truncate(state.synced.max(1));
    }

    /// Calls `hook` with each further record, on the task that records it.
    pub fn on_record(&self, hook: impl FnMut(&Record) + Send + 'static) {
        *self.hook.lock() = Some(Box::new(hook));
    }

    /// When the first record that `wanted` picks was made.
    pub fn time_of(&self, wanted: impl Fn(&Record) -> bool) -> Option<Time> {
        self.state.lock().entries.iter().find(|entry| wanted(&entry.record)).map(|entry| entry.t)
    }

    /// As it would be on disk.
    pub fn text(&self) -> String {
        self.state.lock().entries.iter().map(|entry| serde_json::to_string(entry).unwrap() + "\n").collect()
    }
}

impl JournalStore for MemoryJournal {
    fn append(&self, entry: &Entry) {
        if let Some(hook) = &mut *self.hook.lock() {
            hook(&entry.record);
        }
        let mut state = self.state.lock();
        if state.failure.is_none() {
            state.entries.push(entry.clone());
        }
    }

    fn sync(&self) -> BoxFuture<'_, Result<(), String>> {
        Box::pin(async {
            let mut state = self.state.lock();
            if let Some(failure) = &state.failure {
                return Err(failure.clone());
            }
            state.synced = state.entries.len();
            Ok(())
        })
    }

    fn failure(&self) -> Option<String> {
        self.state.lock().failure.clone()
    }

    fn read(&self) -> std::io::Result<Box<dyn std::io::BufRead + Send>> {
        Ok(Box::new(std::io::Cursor::new(self.text())))
    }
}
