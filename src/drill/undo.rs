//! Undoes one change, for a running drill and for `restore` alike.

use std::future::pending;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::command;
use crate::journal::CommandRun;
use crate::k8s::client::{ApiError, Cluster, marks, nodes, retry, workloads};
use crate::model::Change;
use crate::text;

/// How long an undo goes on being retried while the API server is away.
pub const PATIENCE: Duration = Duration::from_secs(60);
/// A living kubelet renews its Lease at least twice in this time.
pub const SIGN_OF_LIFE: Duration = Duration::from_secs(25);

/// Anything worth telling about an undo that worked, or why it did not.
pub type Outcome = Result<Option<String>, String>;

pub async fn undo(cluster: &Cluster, run: &str, change: &Change, keep: impl Fn(CommandRun)) -> Outcome {
    let run_undo = async |words: &[String], limit| {
        let ran = CommandRun { undo: true, ..command::run(words, limit, pending()).await };
        let outcome = if ran.ok { Ok(()) } else { Err(command::complaint(&ran)) };
        keep(ran);
        outcome
    };
    match change {
        Change::Cordon { node, uid } => {
            retry(PATIENCE, || marks::uncordon(cluster, node, uid, run)).await.map_err(|error| error.to_string())
        }
        Change::Scale { resource, namespace, name, from, to } => {
            match retry(PATIENCE, || workloads::rescale(cluster, (resource, namespace, name), *to, *from)).await {
                Ok(other) => Ok(other.map(|count| format!("something else has scaled it to {count} since; left so"))),
                Err(error) if error.code == Some(404) => Ok(Some("it no longer exists".into())),
                Err(error) => Err(error.to_string()),
            }
        }
        Change::Exec { undo, timeout } => run_undo(undo, *timeout).await.map(|()| None),
        Change::Kill { node, undo, timeout, ready_timeout } => match run_undo(undo, *timeout).await {
            Ok(()) => revived(cluster, node, *ready_timeout).await,
            // The kill may have failed for the same reason.
            Err(complaint) => match revived(cluster, node, SIGN_OF_LIFE.min(*ready_timeout)).await {
                Ok(remark) => Ok(Some(format!("{complaint}; but {}", remark.unwrap_or(format!("{node} is Ready"))))),
                Err(_) => Err(complaint),
            },
        },
        Change::DeleteNode { node } => Err(format!("deleting Node {node} cannot be undone")),
    }
}

/// Waits for a new heartbeat and Ready. Ready alone proves nothing: a dead node shows it for most of a minute.
pub async fn revived(cluster: &Cluster, name: &str, limit: Duration) -> Outcome {
    let mut state = Err("the API server did not answer".to_owned());
    let mut first_beat = None;
    let mut look = async || -> Result<Option<bool>, ApiError> {
        let beat = nodes::last_heartbeat(cluster, name).await?;
        let is_beating = beat.is_some() && *first_beat.get_or_insert(beat) != beat;
        first_beat.get_or_insert(beat);
        Ok(nodes::find(cluster, name).await?.map(|node| is_beating && node.is_ready()))
    };
    let watch = async {
        loop {
            state = look().await.map_err(|error| error.to_string());
            if state == Ok(Some(true)) {
                return;
            }
            sleep(Duration::from_millis(500)).await;
        }
    };
    let _ = timeout(limit, watch).await;
    match state {
        Ok(Some(true)) => Ok(None),
        Ok(None) => Ok(Some(format!("Node {name} no longer exists"))),
        Ok(Some(false)) => Err(format!("{name} was not alive and Ready within {}", text::seconds(limit.as_secs_f64()))),
        Err(error) => Err(format!("cannot tell whether {name} is Ready: {error}")),
    }
}
