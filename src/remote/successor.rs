//! What a Job's second pod does: it undoes what the first one left, and nothing of any other run's.

use std::time::Duration;

use super::job;
use crate::drill::{abort, restore, undo};
use crate::k8s::client::archive::Ending;
use crate::k8s::client::lease::{self, Owed};
use crate::k8s::client::{Cluster, nodes, retry};
use crate::model::Change;
use crate::plan::placeholders;
use crate::playbook::{Action, Playbook, Step};
use crate::terminal::exit::{Exit, Failure};
use crate::terminal::output::say;

/// For a first pod that has given up the Lease to file its run and tell its webhooks.
const LAST_WORDS: Duration = Duration::from_secs(10);

pub async fn tidy_up(cluster: &Cluster, run: &str, playbook: Option<&Playbook>) -> Ending {
    say("An earlier pod of this Job began the drill, which is never repeated. Undoing anything that it left.");
    let (exit, outcome) = match undo_all(cluster, run, playbook).await {
        Ok(Exit::Pass) => (Exit::Aborted, "undid what it had left".to_owned()),
        Ok(_) => (Exit::NotRestored, "could not undo everything; `gameday restore` says what is left".to_owned()),
        Err(failure) => {
            say(&format!("gameday: {failure}"));
            (Exit::NotRestored, format!("could not undo its changes ({failure}); run `gameday restore`"))
        }
    };
    let message = format!("The runner's pod was killed, and the Job's second pod {outcome}");
    Ending { exit, message, by_successor: true }
}

async fn undo_all(cluster: &Cluster, run: &str, playbook: Option<&Playbook>) -> Result<Exit, Failure> {
    let read = || retry(undo::PATIENCE, || lease::read(cluster));
    // A pod is replaced as soon as it is told to stop, so the first may still be at work.
    if let Some(held) = read().await?.filter(|lease| lease.run == run && lease.remaining.is_some()) {
        let _ = lease::ask_to_abort(cluster, &held, "the Job's second pod").await;
        abort::await_end(cluster, run, playbook.map_or(undo::PATIENCE, job::time_to_restore)).await;
        if read().await?.is_none_or(|lease| lease.run != run) {
            tokio::time::sleep(LAST_WORDS).await;
        }
    }
    let exit = restore::from_marks(cluster, Some(run), true).await?;
    let (Exit::NotRestored, Some(playbook)) = (exit, playbook) else { return Ok(exit) };

    let debts = read().await?.into_iter().flat_map(|lease| lease.debts.into_values());
    let mut debts: Vec<_> = debts.filter(|debt| debt.run == run).collect();
    debts.sort_by_key(|debt| std::cmp::Reverse(debt.id));
    for debt in debts {
        let Some(change) = in_own_playbook(cluster, &debt.owed, playbook).await? else { continue };
        match undo::undo(cluster, run, &change, drop).await {
            Ok(_) => {
                say(&format!("Undone by the playbook's `undo`: run {run} {}", change.describe()));
                retry(undo::PATIENCE, || lease::settle(cluster, run, debt.id)).await?;
            }
            Err(_) => say(&format!("gameday: the playbook's `undo` failed: run {run} {}", change.describe())),
        }
    }
    restore::from_marks(cluster, Some(run), true).await
}

/// The Lease says only what kind of step is owed. The command comes from this pod's own playbook.
async fn in_own_playbook(cluster: &Cluster, owed: &Owed, playbook: &Playbook) -> Result<Option<Change>, Failure> {
    let Some((undo, action)) = only_undo(playbook, owed) else { return Ok(None) };
    let Action { timeout, ready_timeout, .. } = *action;
    let Owed::Kill { node } = owed else { return Ok(Some(Change::Exec { undo: undo.to_vec(), timeout })) };
    let filled = nodes::find(cluster, node).await?.and_then(|node| placeholders::fill(undo, &node).ok());
    Ok(filled.map(|undo| Change::Kill { node: node.clone(), undo, timeout, ready_timeout }))
}

/// `None` if steps of that kind have different undos, since nothing tells which is owed.
fn only_undo<'a>(playbook: &'a Playbook, owed: &Owed) -> Option<(&'a [String], &'a Action)> {
    let mut undos = playbook.steps.iter().filter_map(|step| match (step, owed) {
        (Step::Kill { action, .. }, Owed::Kill { .. }) | (Step::Exec(action), Owed::Exec) => {
            Some((action.undo.as_deref()?, action))
        }
        _ => None,
    });
    undos.next().filter(|(first, _)| undos.all(|(other, _)| other == *first))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_undo_is_never_guessed() {
        let text = "{version: 1, name: x, targets: [service: a], steps: [
            exec: {command: [a], undo: [b]}, exec: {command: [c], undo: [d]},
            kill: {nodes: n1, command: [stop], undo: [start]}, kill: {nodes: n2, command: [halt], undo: [start]}]}";
        let playbook = crate::playbook::parse(text, "p.yaml".as_ref()).unwrap();
        assert!(only_undo(&playbook, &Owed::Exec).is_none());
        assert_eq!(only_undo(&playbook, &Owed::Kill { node: "n2".into() }).unwrap().0, ["start"]);
    }
}
