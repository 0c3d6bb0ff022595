//! Every change is written down before it is made, and stays here until it is undone.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::halt::Halt;
use super::lock::Lock;
use super::recorder::Recorder;
use super::steps::Setback;
use super::undo::{self, PATIENCE};
use crate::journal::Record;
use crate::k8s::client::lease::{self, Debt, Owed};
use crate::k8s::client::{Cluster, SHORT_RETRY, marks, nodes, retry};
use crate::model::{Change, StopCause};

/// How an attempt at a change ended.
pub enum Attempt {
    Made,
    /// It certainly changed nothing.
    Refused(String),
    /// It may have changed something.
    Doubtful(String),
}

pub struct Ledger {
    pub cluster: Cluster,
    pub run: String,
    pub recorder: Recorder,
    pub halt: Halt,
    pub lock: Lock,
    /// The command that lifts this run's cordons, should the run fail to.
    pub restore_command: String,
    pub state: State,
}

#[derive(Default)]
pub struct State {
    next_id: AtomicUsize,
    open: Mutex<Vec<Entry>>,
    announcements: Mutex<Vec<JoinHandle<()>>>,
}

struct Entry {
    id: usize,
    change: Change,
    /// It outlives a stop, so that the undo cannot overtake the change.
    attempt: JoinHandle<Attempt>,
}

impl Ledger {
    /// The id that the next change will get; 0 while nothing has been touched.
    pub fn position(&self) -> usize {
        self.state.next_id.load(Ordering::SeqCst)
    }

    pub fn has_cordoned(&self, name: &str) -> bool {
        self.state.open.lock().iter().any(|entry| matches!(&entry.change, Change::Cordon { node, .. } if node == name))
    }

    pub fn holds_cordons(&self) -> bool {
        self.state.open.lock().iter().any(|entry| matches!(entry.change, Change::Cordon { .. }))
    }

    /// Whether undoing what is open would start or stop pods or machines.
    pub fn holds_more_than_cordons(&self) -> bool {
        self.state.open.lock().iter().any(|entry| owed(&entry.change).is_some())
    }

    pub async fn make(
        &self,
        change: Change,
        action: impl Future<Output = Attempt> + Send + 'static,
    ) -> Result<(), Setback> {
        self.lock.check()?;
        let id = self.state.next_id.fetch_add(1, Ordering::SeqCst);
        self.recorder.record(Record::Changing { id, change: change.clone() });

        let debt = owed(&change).map(|owed| Debt { run: self.run.clone(), id, owed });
        let (cluster, journal, halt, lock) =
            (self.cluster.clone(), self.recorder.journal.clone(), self.halt.clone(), self.lock.clone());
        let written_down = async move {
            if let Err(error) = journal.sync().await {
                halt.stop(StopCause::JournalFailed, format!("the journal cannot be written: {error}"));
            } else if let Some(debt) = debt {
                let noted = retry(SHORT_RETRY, || lease::owe(&cluster, &debt)).await;
                noted.map_err(|error| format!("cannot note the change on the Lease: {error}"))?;
            }
            lock.check().map_err(|_| "the drill was stopping".to_owned())
        };
        let (done, outcome) = oneshot::channel();
        let attempt = tokio::spawn(async move {
            let attempt = match written_down.await {
                Ok(()) => action.await,
                Err(why) => Attempt::Refused(why),
            };
            let _ = done.send(match &attempt {
                Attempt::Made => Ok(()),
                Attempt::Refused(why) | Attempt::Doubtful(why) => Err(why.clone()),
            });
            attempt
        });
        self.state.open.lock().push(Entry { id, change, attempt });
        let outcome = self.halt.unless(outcome).await?;
        self.halt.check()?;
        outcome.unwrap_or(Err("an internal error".into())).map_err(Setback::Failed)
    }

    /// Undoes the chosen changes, and returns whether that worked for all.
    pub async fn undo(&self, chosen: impl Fn(usize, &Change) -> bool, early: bool) -> bool {
        let entries: Vec<_> = self.state.open.lock().extract_if(.., |entry| chosen(entry.id, &entry.change)).collect();
        let (cordons, mut rest): (Vec<_>, Vec<_>) =
            entries.into_iter().partition(|entry| matches!(entry.change, Change::Cordon { .. }));
        let in_reverse = async {
            let mut all_ok = true;
            while let Some(last) = rest.pop() {
                // Machines boot side by side; anything else may depend on the order.
                let is_kill = |entry: &mut Entry| matches!(entry.change, Change::Kill { .. });
                let mut group = vec![last];
                while is_kill(&mut group[0])
                    && let Some(next) = rest.pop_if(is_kill)
                {
                    group.push(next);
                }
                all_ok &= self.undo_together(group, early).await;
            }
            all_ok
        };
        // A cordon does not wait for a slow command.
        let (cordons_ok, rest_ok) = tokio::join!(self.undo_together(cordons, early), in_reverse);
        cordons_ok && rest_ok
    }

    async fn undo_together(&self, entries: Vec<Entry>, early: bool) -> bool {
        join_all(entries.into_iter().map(|entry| self.undo_one(entry, early))).await.into_iter().all(|ok| ok)
    }

    async fn undo_one(&self, Entry { id, change, attempt }: Entry, early: bool) -> bool {
        let attempt = attempt.await.unwrap_or(Attempt::Doubtful(String::new()));
        let outcome = match (&attempt, &change) {
            (Attempt::Refused(_), _) => Ok(Some("it never took effect".to_owned())),
            (_, Change::DeleteNode { .. }) => return true,
            _ => {
                self.recorder.record(Record::Undoing { id, early });
                self.reverse(&change, matches!(attempt, Attempt::Doubtful(_))).await
            }
        };
        let by_hand =
            matches!((&outcome, &change), (Err(_), Change::Cordon { .. })).then(|| self.restore_command.clone());
        let ok = outcome.is_ok();
        self.recorder.record(Record::Undone { id, ok, detail: outcome.unwrap_or_else(Some), by_hand });
        if ok && owed(&change).is_some() {
            let settled = retry(SHORT_RETRY, || lease::settle(&self.cluster, &self.run, id)).await;
            if let Err(error) = settled {
                self.recorder.note(format!("The Lease still lists that change; `gameday restore` clears it ({error})"));
            }
        }
        match &change {
            Change::Cordon { node, uid } if ok => self.announce(node, uid, "GameDayRestored", "lifted its cordon"),
            Change::Kill { node, .. } if ok => self.announce(node, "", "GameDayRestored", "brought the node back"),
            _ => {}
        }
        ok
    }

    async fn reverse(&self, change: &Change, may_be_on_its_way: bool) -> undo::Outcome {
        if let Change::Cordon { node, .. } = change
            && may_be_on_its_way
        {
            retry(PATIENCE, || marks::fence(&self.cluster, node)).await.map_err(|error| error.to_string())?;
        }
        undo::undo(&self.cluster, &self.run, change, |run| self.recorder.record(Record::Command(run))).await
    }

    /// Leaves an Event on a node, in the background.
    pub fn announce(&self, node: &str, uid: &str, reason: &'static str, what: &str) {
        let message = self.recorder.ask(|analysis| {
            let header = analysis.header();
            format!("Game day {} by {} {what} (run {})", header.playbook, header.setting.operator, self.run)
        });
        let (cluster, node, uid) = (self.cluster.clone(), node.to_owned(), uid.to_owned());
        let posting = tokio::spawn(async move { nodes::announce(&cluster, &node, &uid, reason, &message).await });
        self.state.announcements.lock().push(posting);
    }

    pub async fn finish_announcements(&self) {
        let postings = std::mem::take(&mut *self.state.announcements.lock());
        let _ = timeout(Duration::from_secs(3), join_all(postings)).await;
    }
}

/// What the Lease must remember of a change that leaves no mark on a Node.
fn owed(change: &Change) -> Option<Owed> {
    match change.clone() {
        Change::Scale { resource, namespace, name, from, to } => {
            Some(Owed::Scale { resource, namespace, name, from, to })
        }
        Change::Kill { node, .. } => Some(Owed::Kill { node }),
        Change::Exec { .. } => Some(Owed::Exec),
        Change::Cordon { .. } | Change::DeleteNode { .. } => None,
    }
}
