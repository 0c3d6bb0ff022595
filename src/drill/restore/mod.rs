//! Undoes what a dead run left: from the marks in the cluster, and from its journal if that is at hand.
//!
//! Commands come only from a journal that was written on this side of the API server.

mod dead_run;

use std::fmt;
use std::path::Path;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, sleep};

use self::dead_run::DeadRun;
use super::undo::{self, Outcome};
use crate::k8s::client::lease::{self, Lease, Owed};
use crate::k8s::client::marks::Mark;
use crate::k8s::client::{Access, Cluster, SHORT_RETRY, nodes, retry};
use crate::k8s::objects::Node;
use crate::model::Change;
use crate::terminal::exit::{Exit, Failure};
use crate::terminal::output::{print, say};
use crate::terminal::prompt;
use crate::text::{self, printable};

/// Something that a run changed and did not undo.
pub struct Leftover {
    run: String,
    /// Its number in the run, which a mark does not give.
    id: Option<usize>,
    kind: Kind,
}

impl Leftover {
    fn cordoned(&self) -> Option<&String> {
        match &self.kind {
            Kind::Undoable(Change::Cordon { node, .. }) => Some(node),
            _ => None,
        }
    }
}

enum Kind {
    Undoable(Change),
    /// Its undo is a command that only the run's journal has.
    Killed(String),
    /// Why a person must see to it.
    ByHand(String),
}

impl fmt::Display for Leftover {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.kind {
            Kind::Undoable(change) => write!(f, "run {} {}", self.run, change.describe()),
            Kind::Killed(node) => write!(f, "run {} killed {node}", self.run),
            Kind::ByHand(_) if self.id.is_some() => write!(f, "run {} ran a command that has an undo", self.run),
            Kind::ByHand(_) => f.write_str("a mark that cannot be read"),
        }
    }
}

/// What the cluster shows, in the order in which to undo it.
pub fn leftovers(nodes: &[Node], lease: Option<&Lease>) -> Vec<Leftover> {
    let marks = nodes.iter().filter_map(|node| {
        let cordon = Change::Cordon { node: node.name().to_owned(), uid: node.metadata.uid.clone() };
        Some(match Mark::on(node)? {
            Ok(mark) => Leftover { run: mark.run, id: None, kind: Kind::Undoable(cordon) },
            Err(why) => Leftover { run: String::new(), id: None, kind: Kind::ByHand(why) },
        })
    });
    let mut debts: Vec<_> = lease.iter().flat_map(|lease| &lease.debts).collect();
    debts.sort_by_key(|(_, debt)| std::cmp::Reverse((&debt.run, debt.id)));
    let debts = debts.into_iter().map(|(key, debt)| {
        let kind = match debt.owed.clone() {
            Owed::Scale { resource, namespace, name, from, to } => {
                Kind::Undoable(Change::Scale { resource, namespace, name, from, to })
            }
            Owed::Kill { node } => Kind::Killed(node),
            Owed::Exec => Kind::ByHand(format!(
                "commands are never taken from the cluster; run `gameday restore RUN` with that run's folder, or undo \
                 it by hand and strike it out with `{}`",
                text::shell(&["kubectl", "-n", lease::NAMESPACE, "annotate", "lease", lease::NAME, &format!("{key}-")])
            )),
        };
        Leftover { run: debt.run.clone(), id: Some(debt.id), kind }
    });
    marks.chain(debts).collect()
}

/// Undoes what the cluster shows of every dead run, or of `only` that one, without asking.
pub async fn from_marks(cluster: &Cluster, only: Option<&str>, wait: bool) -> Result<Exit, Failure> {
    let found = survey(cluster, only, wait).await?;
    carry_out(cluster, found, None).await
}

pub async fn restore(access: &Access, run: Option<&Path>, wait: bool, yes: bool) -> Result<Exit, Failure> {
    let saved = run.map(DeadRun::open).transpose().map_err(Failure::usage)?;
    let cluster = &access.connect().await?;
    if let Some(saved) = &saved {
        saved.belongs_to(cluster).await?;
    }
    let mut found = survey(cluster, saved.as_ref().map(|saved| saved.run.as_str()), wait).await?;
    if let Some(saved) = &saved {
        saved.complete(&mut found);
    }
    if !found.is_empty() {
        say(&format!("Left behind on {}:", cluster.context.as_ref().unwrap_or(&cluster.server)));
        for leftover in &found {
            match &leftover.kind {
                Kind::Undoable(Change::Kill { undo, .. } | Change::Exec { undo, .. }) => {
                    say(&format!("  {leftover}; its undo is: {}", text::shell(undo)));
                }
                _ => say(&format!("  {leftover}")),
            }
        }
        prompt::agree("Undo this?", yes).await?;
    }
    carry_out(cluster, found, saved.as_ref()).await
}

/// Refuses while the run may still be alive.
async fn survey(cluster: &Cluster, only: Option<&str>, wait: bool) -> Result<Vec<Leftover>, Failure> {
    let deadline = Instant::now() + if wait { lease::DURATION + Duration::from_secs(3) } else { Duration::ZERO };
    loop {
        // The Nodes come first: a drill that starts after this has made none of their marks.
        let nodes = nodes::list(cluster).await?;
        let lease = retry(SHORT_RETRY, || lease::read(cluster)).await?;
        let live = lease.as_ref().filter(|lease| only.is_none_or(|run| run == lease.run));
        let Some((live, remaining)) = live.and_then(|lease| Some((lease, lease.remaining?))) else {
            let mut found = leftovers(&nodes, lease.as_ref());
            found.retain(|leftover| only.is_none_or(|run| run == leftover.run));
            return Ok(found);
        };
        if Instant::now() >= deadline {
            return Err(Failure::refused(format!(
                "refused: the Lease is live, held by {}. If that drill is running, stop it with `gameday abort`. If it \
                 has died, the Lease lapses in {} s, and --wait waits for that",
                live.holder,
                remaining.as_secs_f64().ceil()
            )));
        }
        sleep(Duration::from_millis(500)).await;
    }
}

async fn carry_out(cluster: &Cluster, found: Vec<Leftover>, saved: Option<&DeadRun>) -> Result<Exit, Failure> {
    let settle = async |leftover: &Leftover| {
        let outcome = undo_leftover(cluster, leftover, saved).await;
        let line = match &outcome {
            Ok(None) => format!("Undone: {leftover}"),
            Ok(Some(remark)) => format!("Undone: {leftover} ({remark})"),
            Err(why) => format!("NOT undone: {leftover}: {why}"),
        };
        // A closed stdout must not stop the rest.
        let _ = print(&printable(&(line + "\n")));
        outcome.is_ok()
    };
    let (marks, rest): (Vec<_>, Vec<_>) = found.iter().partition(|leftover| leftover.cordoned().is_some());
    let mut outcomes = join_all(marks.into_iter().map(&settle)).await;
    for leftover in rest {
        outcomes.push(settle(leftover).await);
    }
    if let Err(error) = retry(SHORT_RETRY, || lease::release(cluster, "")).await {
        say(&format!("The lapsed Lease could not be removed, which does no harm: {error}"));
    }
    if outcomes.is_empty() {
        print("Nothing to restore.\n")?;
    }
    Ok(if outcomes.iter().all(|&ok| ok) { Exit::Pass } else { Exit::NotRestored })
}

async fn undo_leftover(cluster: &Cluster, leftover: &Leftover, saved: Option<&DeadRun>) -> Outcome {
    let remark = match &leftover.kind {
        Kind::Undoable(change) => undo::undo(cluster, &leftover.run, change, drop).await?,
        Kind::Killed(node) => {
            let remark = undo::revived(cluster, node, undo::SIGN_OF_LIFE).await.map_err(|why| {
                format!(
                    "{why}, and commands are never taken from the cluster; run `gameday restore RUN` with that run's \
                     folder, or start the machine and run `gameday restore` again"
                )
            })?;
            remark.or(Some("it is back already".into()))
        }
        Kind::ByHand(why) => return Err(why.clone()),
    };
    saved.zip(leftover.id).inspect(|(saved, id)| saved.note_undone(*id));
    if let Some(id) = leftover.id.filter(|_| leftover.cordoned().is_none()) {
        let settled = retry(SHORT_RETRY, || lease::settle(cluster, &leftover.run, id)).await;
        settled.map_err(|error| format!("it was put back, but the Lease still lists it: {error}"))?;
    }
    Ok(remark)
}
