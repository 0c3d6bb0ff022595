//! Stops a drill from any machine, by a note on the Lease.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use crate::k8s::client::{ApiError, Cluster, lease, retry};

/// The holder of a Lease that is taken only to carry an abort.
pub(super) const ANYONE: &str = "abort";
/// Several of a drill's looks at the Lease.
const NOTICE: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(10);

/// Who was asked to stop.
pub enum Asked {
    Holder { run: String, holder: String },
    Nobody,
}

/// Asks the drill that holds the Lease to stop.
pub async fn request(cluster: &Cluster, by: &str) -> Result<Asked, ApiError> {
    let attempt = || async {
        match lease::read(cluster).await? {
            Some(live) if live.remaining.is_some() && live.run != ANYONE => {
                lease::ask_to_abort(cluster, &live, by).await?;
                Ok(Asked::Holder { run: live.run, holder: live.holder })
            }
            // A drill in its baseline holds no Lease yet, but looks at it.
            lapsed => {
                let holder = format!("`gameday abort`, run by {by}");
                lease::take(cluster, lapsed.as_ref(), ANYONE, &holder, Some(by)).await?;
                sleep(NOTICE).await;
                retry(PATIENCE, || lease::release(cluster, ANYONE)).await.map(|()| Asked::Nobody)
            }
        }
    };
    retry(PATIENCE, attempt).await
}

/// Waits for a run to give the Lease up, or for it to lapse. Returns whether that happened in time.
pub async fn await_end(cluster: &Cluster, run: &str, limit: Duration) -> bool {
    let ended = async {
        loop {
            match lease::read(cluster).await {
                Ok(seen) if seen.as_ref().is_none_or(|lease| lease.run != run || lease.remaining.is_none()) => return,
                _ => sleep(Duration::from_millis(250)).await,
            }
        }
    };
    timeout(limit, ended).await.is_ok()
}
