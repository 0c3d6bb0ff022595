//! Undoes changes in their order, for a running drill and for `restore` alike.

use std::collections::VecDeque;
use std::fmt;
use std::time::Duration;

use futures_util::future::{BoxFuture, join_all};

use super::fix::ObjectFix;
use super::isolation::Isolation;
use super::marks::NodeCordon;
use super::notes::NoteWriter;
use super::revival::{Revival, SIGN_OF_LIFE, await_revival};
use super::scales::ScaleSeries;
use crate::journal::CommandRun;
use crate::k8s::client::{ApiError, Cluster, retry};
use crate::model::{Change, ScaledWorkload};
use crate::{command, text};

/// How long an undo goes on being retried while the API server is away.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// A change that has yet to be undone.
#[derive(Debug, Clone)]
pub struct OwedChange {
    pub run: String,
    /// Its number in the run, which a mark does not give.
    pub id: Option<usize>,
    pub change: Change,
    /// It is not known to stand: its request may yet arrive, or its command failed.
    pub in_doubt: bool,
    /// The key of its note, if the Lease may have one.
    pub note: Option<String>,
}

/// Why nothing more is owed for a change.
#[derive(Debug, Clone, PartialEq)]
pub enum Undone {
    Reversed,
    NeverMade,
    MarkLost,
    NodeGone,
    NodeReplaced,
    CordonedBefore,
    /// By this client.
    CordonedSince(String),
    CordonIsAnothers,
    WorkloadGone,
    /// To this count.
    ScaledSince(u32),
    /// These fields of a fix, which keep their new values.
    EditedSince(Vec<String>),
    /// This client has written an object that a fix created.
    AdoptedBy(String),
    /// This workload uses a ConfigMap that a fix created.
    NeededBy(String),
    FixMarkGone,
    AlreadyBack,
    /// Only its note was left.
    NothingLeft,
    /// The undo failed with this complaint, but the kill is not known to have worked, and the node is alive.
    AliveAnyway(String),
}

impl Undone {
    /// Anything that is worth telling.
    pub fn remark(&self) -> Option<String> {
        Some(match self {
            Self::Reversed => return None,
            Self::NeverMade => "it never took effect".to_owned(),
            Self::MarkLost => "its mark had been removed, but the cordon was still gameday's".to_owned(),
            Self::NodeGone => "the Node no longer exists".to_owned(),
            Self::NodeReplaced => "the Node was replaced by another of the same name, which is left alone".to_owned(),
            Self::CordonedBefore => "it was cordoned before the run, and stays so".to_owned(),
            Self::CordonedSince(other) => format!("{other} has cordoned it since, and it stays so"),
            Self::CordonIsAnothers => "it is cordoned, but no longer by this run; left alone".to_owned(),
            Self::WorkloadGone => "it no longer exists".to_owned(),
            Self::ScaledSince(count) => format!("something else has scaled it to {count} since; left so"),
            Self::EditedSince(fields) => {
                format!("something else has changed {} since, which is left so", text::some_of(fields, 5))
            }
            Self::AdoptedBy(other) => format!("the fix created it, but {other} has written it since, so it stays"),
            Self::NeededBy(user) => format!("the fix created it, but {user} still uses it, so it stays"),
            Self::FixMarkGone => "it no longer has the mark with its old values, and is left as it is".to_owned(),
            Self::NothingLeft => "nothing of it still stood".to_owned(),
            Self::AlreadyBack => "it is back already".to_owned(),
            Self::AliveAnyway(complaint) => format!("{complaint}; but the node is alive and Ready"),
        })
    }
}

/// Why a change still stands, or may.
#[derive(Debug, Clone, PartialEq)]
pub struct NotUndone(pub String);

impl fmt::Display for NotUndone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl From<ApiError> for NotUndone {
    fn from(error: ApiError) -> Self {
        Self(error.to_string())
    }
}

/// Whoever has asked for an undo: it runs the commands, and is told how each change fares.
pub trait UndoHost: Sync {
    fn began(&self, owed: &OwedChange);

    fn run_undo<'a>(&'a self, owed: &'a OwedChange, words: &'a [String], limit: Duration) -> BoxFuture<'a, CommandRun>;

    fn ended(&self, owed: &OwedChange, outcome: &Result<Undone, NotUndone>);
}

/// One pass of undoing.
pub struct Undoer<'a> {
    pub cluster: &'a Cluster,
    pub notes: &'a NoteWriter,
    pub host: &'a dyn UndoHost,
    pub patience: Duration,
}

impl Undoer<'_> {
    /// Undoes changes that are given in the order of their making, and returns those that are left.
    ///
    /// Cordons go at once. The rest go in reverse, since one may depend on another.
    pub async fn undo_all(&self, owed: Vec<OwedChange>) -> Vec<OwedChange> {
        let (cordons, rest): (Vec<_>, Vec<_>) = owed.into_iter().partition(|owed| is_cordon(&owed.change));
        let (mut left, rest) = tokio::join!(self.undo_together(cordons), self.undo_in_reverse(rest.into()));
        left.extend(rest);
        left.sort_by_key(|owed| owed.id);
        left
    }

    async fn undo_in_reverse(&self, mut owed: VecDeque<OwedChange>) -> Vec<OwedChange> {
        let is_of_machine = |owed: &mut OwedChange| matches!(owed.change, Change::Kill { .. } | Change::Isolate { .. });
        let mut left = Vec::new();
        while let Some(mut last) = owed.pop_back() {
            if let Some(series) = ScaleSeries::of(&last) {
                left.extend(self.undo_scales(series, last, &mut owed).await);
                continue;
            }
            // Machines come back side by side.
            let mut group = Vec::new();
            while is_of_machine(&mut last)
                && let Some(kill) = owed.pop_back_if(is_of_machine)
            {
                group.push(kill);
            }
            group.push(last);
            left.extend(self.undo_together(group).await);
        }
        left
    }

    /// Undoes a scale, and with it those `earlier` ones of its workload whose fate it decides.
    async fn undo_scales(
        &self,
        mut series: ScaleSeries,
        last: OwedChange,
        earlier: &mut VecDeque<OwedChange>,
    ) -> Vec<OwedChange> {
        let workload = series.workload.clone();
        let mut group = vec![last];
        while let Some((index, scale)) = last_scale_of(&workload, earlier)
            && series.prepend(&scale)
        {
            group.extend(earlier.remove(index));
        }
        group.iter().for_each(|owed| self.host.began(owed));
        let outcome = retry(self.patience, || series.undo(self.cluster)).await.map_err(NotUndone::from);
        // Whatever kept this count from being put back holds for the counts before it too.
        while outcome != Ok(Undone::Reversed)
            && let Some((index, _)) = last_scale_of(&workload, earlier)
        {
            group.extend(earlier.remove(index));
        }
        self.settle(group, outcome).await
    }

    async fn undo_together(&self, group: Vec<OwedChange>) -> Vec<OwedChange> {
        let undo = async |owed: OwedChange| {
            self.host.began(&owed);
            let outcome = self.undo_one(&owed).await;
            self.settle(vec![owed], outcome).await
        };
        join_all(group.into_iter().map(undo)).await.into_iter().flatten().collect()
    }

    /// Tells the host of an outcome, and removes the notes of what is undone. Returns what is not.
    pub async fn settle(&self, group: Vec<OwedChange>, outcome: Result<Undone, NotUndone>) -> Vec<OwedChange> {
        group.iter().for_each(|owed| self.host.ended(owed, &outcome));
        if outcome.is_err() {
            return group;
        }
        let keys: Vec<_> = group.into_iter().filter_map(|owed| owed.note).collect();
        if !keys.is_empty() {
            self.notes.remove(keys).await;
        }
        Vec::new()
    }

    async fn undo_one(&self, owed: &OwedChange) -> Result<Undone, NotUndone> {
        match &owed.change {
            Change::Cordon { node, uid, before } => {
                let cordon = NodeCordon { cluster: self.cluster, node, uid, run: &owed.run };
                retry(self.patience, || cordon.undo(before.as_ref(), owed.in_doubt)).await?
            }
            Change::Kill { node, undo, timeout, ready_timeout } => {
                let ran = self.run(owed, undo, *timeout).await;
                self.judge_kill(owed, node, ran, *ready_timeout).await
            }
            Change::Isolate { node, namespace, ready_timeout } => {
                Isolation { cluster: self.cluster, node, namespace }.undo(self.patience, *ready_timeout).await
            }
            Change::Exec { undo, timeout } => self.run(owed, undo, *timeout).await.map(|()| Undone::Reversed),
            Change::Fix { object } => {
                ObjectFix { cluster: self.cluster, object, run: &owed.run }.undo(owed.in_doubt, self.patience).await
            }
            // Removing the note is all there is to it.
            Change::LeaseNote { .. } => Ok(Undone::Reversed),
            Change::DeleteNode { node } => Err(NotUndone(format!("deleting Node {node} cannot be undone"))),
            Change::Scale { .. } => Err(NotUndone("a scale is undone with the rest of its series".to_owned())),
        }
    }

    async fn run(&self, owed: &OwedChange, words: &[String], limit: Duration) -> Result<(), NotUndone> {
        let run = self.host.run_undo(owed, words, limit).await;
        if run.ok { Ok(()) } else { Err(NotUndone(command::complaint(&run))) }
    }

    /// Decides whether a kill is undone, once its undo has run.
    async fn judge_kill(
        &self,
        owed: &OwedChange,
        node: &str,
        ran: Result<(), NotUndone>,
        ready_timeout: Duration,
    ) -> Result<Undone, NotUndone> {
        match ran {
            Ok(()) => await_revival(self.cluster, node, ready_timeout).await.after_undo(node, ready_timeout),
            // The kill may have failed for the same reason.
            Err(complaint) if owed.in_doubt => {
                match await_revival(self.cluster, node, SIGN_OF_LIFE.min(ready_timeout)).await {
                    Revival::Back => Ok(Undone::AliveAnyway(complaint.0)),
                    Revival::Vanished | Revival::Down | Revival::Unknown(_) => Err(complaint),
                }
            }
            // A heartbeat would prove nothing: the machine may be slow to stop, or only cut off from its clients.
            Err(complaint) => Err(complaint),
        }
    }
}

pub fn is_cordon(change: &Change) -> bool {
    matches!(change, Change::Cordon { .. })
}

fn last_scale_of(workload: &ScaledWorkload, owed: &VecDeque<OwedChange>) -> Option<(usize, ScaleSeries)> {
    let mut scales = owed.iter().enumerate().filter_map(|(index, owed)| Some((index, ScaleSeries::of(owed)?)));
    scales.rfind(|(_, scale)| scale.workload == *workload)
}
