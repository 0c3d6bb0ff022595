//! A running drill's changes. Each is written down before it is made, and stays here until it is undone.

mod making;
mod undoing;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;
use tokio::task::JoinHandle;

pub use self::making::{ChangeError, StepCommand};
use super::NodeEvents;
use super::lock::LeaseLock;
use super::notes::NoteWriter;
use super::undo::{OwedChange, is_cordon};
use crate::command::Commands;
use crate::k8s::client::Cluster;
use crate::model::Change;
use crate::recorder::{Recorder, StopSwitch};

/// The only way in which a fault changes anything that would have to be put back.
pub struct Ledger {
    pub events: NodeEvents,
    context: Arc<ChangeContext>,
    /// The command that lifts this run's cordons, should the run fail to.
    restore_command: String,
    first_id: usize,
    next_id: AtomicUsize,
    open: Mutex<Vec<OpenChange>>,
    /// Those whose undo has failed.
    left: Mutex<Vec<OwedChange>>,
    /// Every change that was begun, undone or not.
    history: Mutex<Vec<Change>>,
}

/// What the task that makes a change needs.
struct ChangeContext {
    cluster: Cluster,
    recorder: Recorder,
    switch: StopSwitch,
    lock: LeaseLock,
    notes: NoteWriter,
    commands: Arc<dyn Commands>,
    /// How many commands are under way, undos included.
    running: AtomicUsize,
}

/// A change whose undo has not been tried.
struct OpenChange {
    id: usize,
    change: Change,
    /// It outlives a stop, so that the undo cannot overtake the change.
    attempt: JoinHandle<Attempt>,
}

/// How an attempt at a change ended.
#[derive(Clone)]
enum Attempt {
    Made,
    /// It certainly changed nothing.
    Refused(String),
    /// It may have changed something, or may yet.
    Doubtful(String),
}

impl Ledger {
    pub fn new(
        cluster: Cluster,
        recorder: Recorder,
        switch: StopSwitch,
        lock: LeaseLock,
        commands: Arc<dyn Commands>,
        restore_command: String,
    ) -> Self {
        let notes = NoteWriter::new(cluster.clone(), Some(recorder.header.setting.run.clone()));
        Self {
            events: NodeEvents::new(cluster.clone(), &recorder.header),
            context: Arc::new(ChangeContext {
                cluster,
                recorder,
                switch,
                lock,
                notes,
                commands,
                running: AtomicUsize::new(0),
            }),
            restore_command,
            first_id: 0,
            next_id: AtomicUsize::new(0),
            open: Mutex::default(),
            left: Mutex::default(),
            history: Mutex::default(),
        }
    }

    /// Has its ids follow those of another ledger of the same run, whose changes are to be undone after its own.
    pub fn starting_at(self, first_id: usize) -> Self {
        Self { first_id, next_id: AtomicUsize::new(first_id), ..self }
    }

    /// The id that the next change will get.
    pub fn position(&self) -> usize {
        self.next_id.load(Ordering::SeqCst)
    }

    /// Every change that was begun, undone or not.
    pub fn history(&self) -> Vec<Change> {
        self.history.lock().clone()
    }

    /// Whether nothing has been changed, beyond pods that stand by to isolate a node.
    pub fn has_only_prepared(&self) -> bool {
        let history = self.history.lock();
        self.first_id + history.len() == self.position()
            && history.iter().all(|change| matches!(change, Change::Isolate { .. }))
    }

    pub fn holds_cordons(&self) -> bool {
        self.open.lock().iter().any(|open| is_cordon(&open.change))
    }

    /// Whether undoing what is open would start or stop pods or machines.
    pub fn holds_more_than_cordons(&self) -> bool {
        self.open.lock().iter().any(|open| open.change.is_reversible() && !is_cordon(&open.change))
    }

    /// Whether a step's command or an undo is under way, and would outlive this process.
    pub fn has_running_command(&self) -> bool {
        self.context.running.load(Ordering::SeqCst) > 0
    }
}

impl ChangeContext {
    fn run(&self) -> &str {
        &self.recorder.header.setting.run
    }
}
