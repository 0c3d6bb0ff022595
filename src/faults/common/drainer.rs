//! Cordons nodes and empties them, for a drain and for a reclaim.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::time::sleep;

use super::evictor::Evictor;
use super::stage::{Stage, StepError};
use crate::journal::Record;
use crate::k8s::client::{nodes, retry};
use crate::k8s::objects::{Node, Pod, Snapshot};
use crate::k8s::sim::eviction::{DrainOptions, Treatment, filter};
use crate::k8s::sim::scheduler::tolerates_cordon;
use crate::text;

/// A controller that names the node itself would put pods back for ever.
const MOST_WAVES: usize = 4;

/// Takes the pods off some nodes.
pub struct Drainer<'a> {
    stage: &'a Stage<'a>,
    options: &'a DrainOptions,
    pub evictor: Evictor<'a>,
    /// The UIDs of pods whose DaemonSet is gone.
    orphans: BTreeSet<String>,
}

impl<'a> Drainer<'a> {
    pub fn new(stage: &'a Stage<'a>, options: &'a DrainOptions, snapshot: Snapshot) -> Self {
        let daemon_sets = snapshot.workloads.iter().filter(|workload| workload.kind == "DaemonSet");
        let daemon_sets: BTreeSet<_> =
            daemon_sets.map(|it| (it.metadata.namespace.as_str(), it.metadata.name.as_str())).collect();
        let is_orphan =
            |pod: &&Pod| pod.daemon_set().is_some_and(|name| !daemon_sets.contains(&(&*pod.metadata.namespace, name)));
        let orphans = snapshot.pods.iter().filter(is_orphan).map(|pod| pod.metadata.uid.clone()).collect();
        Self { stage, options, evictor: Evictor::new(stage, options, snapshot.budgets), orphans }
    }

    /// Cordons the nodes, leaves an Event on each, and empties them.
    pub async fn clear(
        &self,
        nodes: &[Node],
        limit: Duration,
        (reason, what): (&'static str, &str),
    ) -> Result<(), StepError> {
        let stage = self.stage;
        try_join_all(nodes.iter().map(|node| stage.ledger.cordon(node))).await?;
        stage.post_events(nodes, reason, what);
        let names = text::some_of(nodes.iter().map(Node::name), 3);
        stage.recorder.announce_wait(&format!("the pods to leave {names}"), limit);
        self.evictor.within(limit, try_join_all(nodes.iter().map(|node| self.empty(node.name())))).await?;
        stage.fault_applied();
        Ok(())
    }

    /// Evicts until a fresh listing of the node shows nothing left to evict.
    async fn empty(&self, node: &str) -> Result<(), StepError> {
        let present = self.evictor.watch::<Pod>(nodes::pods_on(node));
        let mut asked = BTreeSet::new();
        let mut waves = 0;
        loop {
            let mut pods = self.evictable(node).await?;
            let is_late = |pod: &Pod| waves > 0 && !asked.contains(&pod.metadata.uid);
            let is_reopened = pods.iter().any(is_late) && !self.is_cordoned(node).await?;
            // Evicting these would only bring more, or would fight whoever has lifted the cordon.
            let may_stay = |pod: &mut Pod| is_late(pod) && (is_reopened || tolerates_cordon(&pod.spec));
            let returned: Vec<_> = pods.extract_if(.., may_stay).collect();
            if pods.is_empty() {
                self.note_returned(node, &returned, is_reopened);
                return Ok(());
            }
            if waves == 0 || pods.iter().any(is_late) {
                waves += 1;
            } else {
                // The watch is ahead of the listing, or behind it.
                sleep(Duration::from_millis(100)).await;
            }
            if waves > MOST_WAVES {
                let pods = text::some_of(pods.iter().map(Pod::key), 3);
                return Err(StepError::Blocked(format!("pods keep arriving on {node} in spite of the cordon: {pods}")));
            }
            asked.extend(pods.iter().map(|pod| pod.metadata.uid.clone()));
            try_join_all(pods.iter().map(|pod| self.evictor.remove(pod, present.clone()))).await?;
        }
    }

    async fn is_cordoned(&self, node: &str) -> Result<bool, StepError> {
        // The drain's own timeout ends the wait.
        let found = retry(Duration::MAX, || nodes::find(self.stage.cluster, node)).await?;
        Ok(found.is_some_and(|node| node.spec.unschedulable))
    }

    fn note_returned(&self, node: &str, returned: &[Pod], is_reopened: bool) {
        if returned.is_empty() {
            return;
        }
        let pods = text::some_of(returned.iter().map(Pod::key), 3);
        self.stage.recorder.record(Record::PodsReturned);
        self.stage.recorder.note(if is_reopened {
            format!("Someone lifted the cordon on {node}, so the pods that came to it were left: {pods}")
        } else {
            format!("Pods that tolerate the cordon came back to {node}, and were left: {pods}")
        });
    }

    async fn evictable(&self, node: &str) -> Result<Vec<Pod>, StepError> {
        let listed = loop {
            self.evictor.hold_up(node, "could not be listed: the API server did not answer".into());
            match nodes::pods_on(node).list::<Pod>(self.stage.cluster).await {
                Err(error) if error.is_transient() => sleep(Duration::from_millis(250)).await,
                listed => break listed?,
            }
        };
        self.evictor.clear_holdup(node);
        let mut pods = Vec::new();
        for pod in listed {
            match filter(&pod, self.options, !self.orphans.contains(&pod.metadata.uid)) {
                Treatment::Evict => pods.push(pod),
                Treatment::Leave(_) => {}
                Treatment::Refuse(why) => {
                    return Err(StepError::Failed(format!("pod {} has come to {node}, and {why}", pod.key())));
                }
            }
        }
        Ok(pods)
    }
}
