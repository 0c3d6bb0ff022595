//! Waits for a killed node to come back.

use std::time::Duration;

use chrono::{DateTime, Utc};
use tokio::time::{sleep, timeout};

use super::{NotUndone, Undone};
use crate::k8s::client::{ApiError, Cluster, nodes};
use crate::text;

/// A living kubelet renews its Lease at least twice in this time.
pub const SIGN_OF_LIFE: Duration = Duration::from_secs(25);
const POLL: Duration = Duration::from_millis(500);

/// How a killed node stands.
#[derive(Debug)]
pub enum Revival {
    /// It is Ready, and its kubelet has sent a new heartbeat.
    Back,
    /// Its Node has been removed, which says nothing about the machine.
    Vanished,
    Down,
    /// The API server did not say.
    Unknown(Option<ApiError>),
}

impl Revival {
    /// What this state means for a kill whose undo command has succeeded, after a wait of `limit`.
    pub fn after_undo(&self, node: &str, limit: Duration) -> Result<Undone, NotUndone> {
        match self {
            Self::Back => Ok(Undone::Reversed),
            Self::Vanished => Ok(Undone::NodeGone),
            Self::Down | Self::Unknown(_) => Err(NotUndone(self.describe(node, limit))),
        }
    }

    /// How the node stands after a wait of `limit`, in words.
    pub fn describe(&self, node: &str, limit: Duration) -> String {
        match self {
            Self::Back => format!("{node} is Ready"),
            Self::Vanished => format!("Node {node} no longer exists, so its machine may still be off"),
            Self::Down => format!("{node} was not alive and Ready within {}", text::seconds(limit.as_secs_f64())),
            Self::Unknown(Some(error)) => format!("cannot tell whether {node} is Ready: {error}"),
            Self::Unknown(None) => format!("cannot tell whether {node} is Ready: the API server did not answer"),
        }
    }
}

/// Waits for a new heartbeat and Ready. Ready alone proves nothing: a dead node shows it for most of a minute.
pub async fn await_revival(cluster: &Cluster, node: &str, limit: Duration) -> Revival {
    let mut state = Revival::Unknown(None);
    let mut first_beat = None;
    let watch = async {
        loop {
            state = look(cluster, node, &mut first_beat).await.unwrap_or_else(|error| Revival::Unknown(Some(error)));
            if matches!(state, Revival::Back) {
                return;
            }
            sleep(POLL).await;
        }
    };
    let _ = timeout(limit, watch).await;
    state
}

/// `first_beat` is what the first look found, which may be no heartbeat at all.
async fn look(
    cluster: &Cluster,
    node: &str,
    first_beat: &mut Option<Option<DateTime<Utc>>>,
) -> Result<Revival, ApiError> {
    let beat = nodes::last_heartbeat(cluster, node).await?;
    let is_beating = *first_beat.get_or_insert(beat) != beat && beat.is_some();
    Ok(match nodes::find(cluster, node).await? {
        None => Revival::Vanished,
        Some(node) if is_beating && node.is_ready() => Revival::Back,
        Some(_) => Revival::Down,
    })
}
