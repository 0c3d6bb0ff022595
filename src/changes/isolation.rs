//! Sees to it that nothing is left of a node's isolation.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::revival::await_revival;
use super::{NotUndone, Undone};
use crate::k8s::client::{Cluster, isolators, retry};
use crate::text;

/// How long a node has to be back, where no playbook says.
pub const READY_TIMEOUT: Duration = Duration::from_mins(5);
const POLL: Duration = Duration::from_millis(500);

/// One node's isolation. It ends by itself, so its undo only removes the Job and waits.
pub struct Isolation<'a> {
    pub cluster: &'a Cluster,
    pub node: &'a str,
    pub namespace: &'a str,
}

impl Isolation<'_> {
    /// `patience` is for an API server that is away.
    pub async fn undo(&self, patience: Duration, ready_timeout: Duration) -> Result<Undone, NotUndone> {
        let Self { cluster, node, namespace } = *self;
        let unchecked = |why| NotUndone(format!("{why}; the isolation itself ends within 10 s of its last renewal"));
        retry(patience, || isolators::delete(cluster, namespace, node))
            .await
            .map_err(|it| unchecked(it.to_string()))?;
        let (revival, removal) =
            tokio::join!(await_revival(cluster, node, ready_timeout), self.await_no_pod(ready_timeout));
        let undone = revival.after_undo(node, ready_timeout).map_err(|why| unchecked(why.0))?;
        removal.map(|()| undone).map_err(unchecked)
    }

    /// A kubelet lets a pod go only once its process has ended, and the kernel removes the table with that.
    async fn await_no_pod(&self, limit: Duration) -> Result<(), String> {
        let mut why = "the API server did not answer".to_owned();
        let gone = async {
            loop {
                // One request that stalls must not use up the whole wait.
                let Ok(pods) =
                    timeout((limit / 3).max(POLL), isolators::pods(self.cluster, self.namespace, self.node)).await
                else {
                    continue;
                };
                why = match pods.as_deref() {
                    Ok([]) => return,
                    Ok([pod, ..]) => format!("pod {} was still there", pod.key()),
                    Err(error) => format!("cannot tell whether its pod is gone: {error}"),
                };
                sleep(POLL).await;
            }
        };
        let outcome = timeout(limit, gone).await;
        outcome.map_err(|_| format!("after {}, {why}", text::seconds(limit.as_secs_f64())))
    }
}
