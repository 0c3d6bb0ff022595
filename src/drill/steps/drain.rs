//! Empties cordoned nodes through the Eviction API.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_util::future::try_join_all;
use parking_lot::Mutex;
use tokio::sync::watch::{Receiver, channel};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::Setback;
use crate::drill::course::Drill;
use crate::journal::Record;
use crate::k8s::client::eviction::{Answer, evict};
use crate::k8s::client::watch::{Seen, Start, Store, watch};
use crate::k8s::client::{Cluster, nodes};
use crate::k8s::objects::{Budget, CORDON_TAINT, Metadata, Pod, Snapshot, Taint};
use crate::k8s::sim::eviction::{DrainOptions, Treatment, filter};
use crate::text;

/// In case the watch on the budgets is down, or a pod has become free to go.
const RETRY_ANYWAY: Duration = Duration::from_secs(5);
/// A controller that names the node itself would put pods back for ever.
const MOST_WAVES: usize = 4;

/// `None` until the first listing.
type Mirror<T> = Receiver<Option<Store<T>>>;

pub struct Drain<'a> {
    drill: &'a Drill,
    options: &'a DrainOptions,
    /// The UIDs of pods whose DaemonSet is gone.
    orphans: BTreeSet<String>,
    known_budgets: Vec<Budget>,
    /// By namespace, each started when a budget there first refuses.
    budgets: Mutex<BTreeMap<String, Mirror<Budget>>>,
    watches: Mutex<JoinSet<()>>,
    /// What each pod or node is waiting for, should the time run out.
    holdups: Mutex<BTreeMap<String, String>>,
}

impl<'a> Drain<'a> {
    pub fn new(drill: &'a Drill, options: &'a DrainOptions, snapshot: Snapshot) -> Self {
        let daemon_sets = snapshot.workloads.iter().filter(|workload| workload.kind == "DaemonSet");
        let daemon_sets: BTreeSet<_> =
            daemon_sets.map(|it| (it.metadata.namespace.as_str(), it.metadata.name.as_str())).collect();
        let is_orphan =
            |pod: &&Pod| pod.daemon_set().is_some_and(|name| !daemon_sets.contains(&(&*pod.metadata.namespace, name)));
        let orphans = snapshot.pods.iter().filter(is_orphan).map(|pod| pod.metadata.uid.clone()).collect();
        let (budgets, watches, holdups) = Default::default();
        Self { drill, options, orphans, known_budgets: snapshot.budgets, budgets, watches, holdups }
    }

    pub async fn empty(&self, nodes: &[String], limit: Duration) -> Result<(), Setback> {
        match timeout(limit, try_join_all(nodes.iter().map(|node| self.empty_node(node)))).await {
            Ok(emptied) => emptied.map(drop),
            Err(_) => {
                let mut by_reason = BTreeMap::<_, Vec<_>>::new();
                for (who, why) in std::mem::take(&mut *self.holdups.lock()) {
                    by_reason.entry(why).or_default().push(who);
                }
                let holdups: Vec<_> =
                    by_reason.iter().map(|(why, who)| format!("{} {why}", text::some_of(who, 5))).collect();
                Err(Setback::Blocked(format!("after {}, {}", text::seconds(limit.as_secs_f64()), holdups.join("; "))))
            }
        }
    }

    /// A node is drained only when a fresh listing shows nothing left to evict.
    async fn empty_node(&self, node: &str) -> Result<(), Setback> {
        let present = self.mirror::<Pod>("/api/v1/pods".into(), format!("spec.nodeName={node}"));
        let cordon = Taint { key: CORDON_TAINT.into(), effect: "NoSchedule".into(), ..Taint::default() };
        let mut asked = BTreeSet::new();
        let mut waves = 0;
        loop {
            let mut pods = self.evictable(node).await?;
            let is_late = |pod: &Pod| waves > 0 && !asked.contains(&pod.metadata.uid);
            // Evicting these would only bring more.
            let returned: Vec<_> = pods.extract_if(.., |pod| is_late(pod) && pod.spec.tolerates(&cordon)).collect();
            if pods.is_empty() {
                if !returned.is_empty() {
                    let pods = text::some_of(returned.iter().map(Pod::key), 3);
                    self.drill
                        .recorder
                        .note(format!("Pods that tolerate the cordon came back to {node}, and were left: {pods}"));
                }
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
                return Err(Setback::Blocked(format!("pods keep arriving on {node} in spite of the cordon: {pods}")));
            }
            asked.extend(pods.iter().map(|pod| pod.metadata.uid.clone()));
            try_join_all(pods.iter().map(|pod| self.remove(pod, present.clone()))).await?;
        }
    }

    async fn evictable(&self, node: &str) -> Result<Vec<Pod>, Setback> {
        let listed = loop {
            self.hold_up(node, "could not be listed: the API server did not answer".into());
            match nodes::pods_on(&self.drill.cluster, node).await {
                Err(error) if error.is_transient() => sleep(Duration::from_millis(250)).await,
                listed => break listed?,
            }
        };
        self.holdups.lock().remove(node);
        let mut pods = Vec::new();
        for pod in listed {
            match filter(&pod, self.options, !self.orphans.contains(&pod.metadata.uid)) {
                Treatment::Evict => pods.push(pod),
                Treatment::Leave(_) => {}
                Treatment::Refuse(why) => {
                    return Err(Setback::Failed(format!("pod {} has come to {node}, and {why}", pod.key())));
                }
            }
        }
        Ok(pods)
    }

    async fn remove(&self, pod: &Pod, mut present: Mirror<Pod>) -> Result<(), Setback> {
        let key = pod.key();
        if !pod.is_terminating() {
            self.evict(pod).await?;
        }
        self.hold_up(
            &key,
            match pod.metadata.finalizers.as_slice() {
                [] => {
                    format!("had not finished terminating, with a grace period of {} s", pod.spec.termination_grace_s())
                }
                finalizers => format!("had not finished terminating, with finalizers {}", text::some_of(finalizers, 3)),
            },
        );
        let is_gone =
            |pods: &Option<Store<Pod>>| pods.as_ref().is_some_and(|pods| !pods.0.contains_key(&pod.metadata.uid));
        if present.wait_for(is_gone).await.is_err() {
            // The watch was refused, so the next listing must do.
            sleep(Duration::from_secs(1)).await;
        }
        self.holdups.lock().remove(&key);
        Ok(())
    }

    async fn evict(&self, pod: &Pod) -> Result<(), Setback> {
        let (key, uid) = (pod.key(), pod.metadata.uid.clone());
        let mut budgets: Option<Mirror<Budget>> = None;
        let mut is_retry = false;
        self.hold_up(&key, "got no answer to its eviction".into());
        loop {
            self.drill.lock.check()?;
            let tried_at = budgets.as_ref().and_then(|budgets| budget_of(pod, &budgets.borrow()).map(version));
            match evict(&self.drill.cluster, pod, self.options.grace_period, is_retry).await {
                Answer::Gone => return Ok(()),
                Answer::Accepted => {
                    self.drill.recorder.record(Record::Evicted { pod: key, uid });
                    return Ok(());
                }
                Answer::Refused(error) => return Err(Setback::Failed(format!("pod {key} cannot be evicted: {error}"))),
                Answer::Later(pause, error) => {
                    self.hold_up(&key, format!("could not be evicted: {error}"));
                    sleep(pause).await;
                }
                Answer::Budget(words) => {
                    let budget = self.name_budget(pod, &words);
                    self.hold_up(&key, format!("still waited for budget {budget} ({words})"));
                    if budgets.is_none() {
                        self.drill.recorder.record(Record::Blocked { pod: key.clone(), uid: uid.clone(), budget });
                    }
                    let budgets = budgets.get_or_insert_with(|| self.budgets_in(&pod.metadata.namespace));
                    let _ = timeout(RETRY_ANYWAY, room(pod, budgets, tried_at)).await;
                }
            }
            is_retry = true;
        }
    }

    fn name_budget(&self, pod: &Pod, words: &str) -> String {
        let known = self.known_budgets.iter().find(|budget| budget.selects(pod)).map(|budget| budget.metadata.key());
        // One that is newer than the snapshot: "The disruption budget NAME needs ...".
        let told = || words.strip_prefix("The disruption budget ")?.split(' ').next();
        known.unwrap_or_else(|| format!("{}/{}", pod.metadata.namespace, told().unwrap_or("(unnamed)")))
    }

    fn budgets_in(&self, namespace: &str) -> Mirror<Budget> {
        let path = format!("/apis/policy/v1/namespaces/{namespace}/poddisruptionbudgets");
        self.budgets.lock().entry(namespace.to_owned()).or_insert_with(|| self.mirror(path, String::new())).clone()
    }

    fn mirror<T>(&self, path: String, fields: String) -> Mirror<T>
    where
        T: Metadata + serde::de::DeserializeOwned + Send + Sync + 'static,
    {
        let (sender, mirror) = channel(None);
        let cluster: Cluster = self.drill.cluster.clone();
        self.watches.lock().spawn(async move {
            let see = |seen: Seen<T>| {
                if !matches!(seen, Seen::Lost { .. } | Seen::Resumed) {
                    sender.send_modify(|store: &mut Option<Store<T>>| drop(store.get_or_insert_default().apply(seen)));
                }
            };
            watch(&cluster, &path, &[("fieldSelector", &fields)], Start::WithListing, see).await;
        });
        mirror
    }

    fn hold_up(&self, who: &str, why: String) {
        self.holdups.lock().insert(who.to_owned(), why);
    }
}

/// Resolves when the pod's budget has room in a version that has not been tried, or has been removed.
async fn room(pod: &Pod, budgets: &mut Mirror<Budget>, tried_at: Option<String>) {
    let has_room = |budgets: &Option<Store<Budget>>| match budget_of(pod, budgets) {
        Some(budget) => {
            let is_current = budget.status.observed_generation >= budget.metadata.generation;
            is_current && budget.status.disruptions_allowed > 0 && Some(version(budget)) != tried_at
        }
        None => tried_at.is_some(),
    };
    if budgets.wait_for(has_room).await.is_err() {
        sleep(Duration::from_secs(1)).await;
    }
}

fn budget_of<'a>(pod: &Pod, budgets: &'a Option<Store<Budget>>) -> Option<&'a Budget> {
    budgets.as_ref()?.0.values().find(|budget| budget.selects(pod))
}

fn version(budget: &Budget) -> String {
    budget.metadata.resource_version.clone()
}
