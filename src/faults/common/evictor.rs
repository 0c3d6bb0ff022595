//! Evicts pods through the Eviction API, waiting for their budgets. A reclaim deletes them instead.

use std::collections::{BTreeMap, BTreeSet};
use std::future::pending;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch::{Receiver, channel};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::stage::{Stage, StepError};
use crate::journal::Record;
use crate::k8s::client::eviction::{EvictionAnswer, delete, evict};
use crate::k8s::client::watch::{Seen, Start, Store, watch};
use crate::k8s::client::{Cluster, Collection};
use crate::k8s::objects::{Budget, Metadata, Pod, Resource};
use crate::k8s::sim::eviction::DrainOptions;
use crate::text;

/// In case the watch on the budgets is down, or a pod has become free to go.
const RETRY_ANYWAY: Duration = Duration::from_secs(5);

/// A collection as its watch shows it; `None` until the first listing.
pub type Watched<T> = Receiver<Option<Store<T>>>;

/// The evictions of one fault.
pub struct Evictor<'a> {
    stage: &'a Stage<'a>,
    options: &'a DrainOptions,
    known_budgets: Vec<Budget>,
    /// By namespace, each started when a budget there first refuses.
    budgets: Mutex<BTreeMap<String, Watched<Budget>>>,
    watches: Mutex<JoinSet<()>>,
    /// What each pod or node is waiting for.
    holdups: Mutex<BTreeMap<String, String>>,
    /// A pod whose eviction is refused for good counts as blocked, so that the others still go.
    pub outwaits_refusals: bool,
    /// How long to wait at most, once only these pods are left.
    pub hopeless: Option<(Duration, BTreeSet<String>)>,
}

impl<'a> Evictor<'a> {
    pub fn new(stage: &'a Stage<'a>, options: &'a DrainOptions, known_budgets: Vec<Budget>) -> Self {
        let (budgets, watches, holdups) = (Mutex::default(), Mutex::default(), Mutex::default());
        Self { stage, options, known_budgets, budgets, watches, holdups, outwaits_refusals: false, hopeless: None }
    }

    /// Does the evicting until a stop. At `limit` it gives up, and says what each pod was waiting for.
    pub async fn within<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = Result<T, StepError>>,
    ) -> Result<T, StepError> {
        let began = Instant::now();
        let waited = tokio::select! {
            biased;
            done = self.stage.switch.unless(work) => return done?,
            () = sleep(limit) => limit,
            () = self.until_hopeless() => began.elapsed(),
        };
        let mut by_reason = BTreeMap::<_, Vec<_>>::new();
        for (who, why) in std::mem::take(&mut *self.holdups.lock()) {
            by_reason.entry(why).or_default().push(who);
        }
        let holdups: Vec<_> = by_reason.iter().map(|(why, who)| format!("{} {why}", text::some_of(who, 5))).collect();
        Err(StepError::Blocked(format!("after {}, {}", text::seconds(waited.as_secs_f64()), holdups.join("; "))))
    }

    async fn until_hopeless(&self) {
        let Some((patience, pods)) = &self.hopeless else { return pending().await };
        sleep(*patience).await;
        let is_hopeless = |left: &BTreeMap<String, String>| !left.is_empty() && left.keys().all(|it| pods.contains(it));
        while !is_hopeless(&self.holdups.lock()) {
            sleep(Duration::from_millis(250)).await;
        }
    }

    /// Evicts a pod, and waits until `present` no longer shows it.
    pub async fn remove(&self, pod: &Pod, mut present: Watched<Pod>) -> Result<(), StepError> {
        let key = pod.key();
        let mut grace_s = pod.spec.termination_grace_s();
        if !pod.is_terminating() {
            self.evict(pod).await?;
            grace_s = self.options.grace_s(pod);
        }
        self.hold_up(
            &key,
            match pod.metadata.finalizers.as_slice() {
                [] => format!("had not finished terminating, with a grace period of {grace_s} s"),
                finalizers => format!("had not finished terminating, with finalizers {}", text::some_of(finalizers, 3)),
            },
        );
        let is_gone =
            |pods: &Option<Store<Pod>>| pods.as_ref().is_some_and(|pods| !pods.0.contains_key(&pod.metadata.uid));
        if present.wait_for(is_gone).await.is_err() {
            // The watch was refused, so the next listing must do.
            sleep(Duration::from_secs(1)).await;
        }
        self.clear_holdup(&key);
        Ok(())
    }

    async fn evict(&self, pod: &Pod) -> Result<(), StepError> {
        let (key, uid, grace_s) = (pod.key(), pod.metadata.uid.clone(), self.options.grace_s(pod));
        let mut budgets: Option<Watched<Budget>> = None;
        let mut is_retry = false;
        self.hold_up(&key, "got no answer to its eviction".into());
        loop {
            self.stage.lock.check()?;
            let tried_at = budgets.as_ref().and_then(|budgets| budget_of(pod, &budgets.borrow()).map(version));
            let answer = match self.options.is_reclaim {
                true => delete(self.stage.cluster, pod, grace_s).await,
                false => evict(self.stage.cluster, pod, self.options.grace_period, is_retry).await,
            };
            match answer {
                EvictionAnswer::Gone => return Ok(()),
                EvictionAnswer::Accepted if self.options.is_reclaim => {
                    self.stage.recorder.record(Record::Reclaimed { pod: key, uid, grace_s });
                    return Ok(());
                }
                EvictionAnswer::Accepted => {
                    self.stage.recorder.record(Record::Evicted { pod: key, uid });
                    return Ok(());
                }
                EvictionAnswer::Refused(error) if self.outwaits_refusals => {
                    self.hold_up(&key, format!("cannot be evicted: {error}"));
                    return pending().await;
                }
                EvictionAnswer::Refused(error) => {
                    return Err(StepError::Failed(format!("pod {key} cannot be evicted: {error}")));
                }
                EvictionAnswer::Later(pause, error) => {
                    self.hold_up(&key, format!("could not be evicted: {error}"));
                    error.log("asking again");
                    sleep(pause).await;
                }
                EvictionAnswer::Budget(words) => {
                    let budget = self.name_budget(pod, &words);
                    self.hold_up(&key, format!("still waited for budget {budget} ({words})"));
                    if budgets.is_none() {
                        self.stage.recorder.record(Record::Blocked { pod: key.clone(), uid: uid.clone(), budget });
                    }
                    let budgets = budgets.get_or_insert_with(|| self.budgets_in(&pod.metadata.namespace));
                    let _ = timeout(RETRY_ANYWAY, await_room(pod, budgets, tried_at)).await;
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

    fn budgets_in(&self, namespace: &str) -> Watched<Budget> {
        let budgets = Collection::new(Resource::Budgets).in_namespace(namespace);
        self.budgets.lock().entry(namespace.to_owned()).or_insert_with(|| self.watch(budgets)).clone()
    }

    /// Follows a collection for as long as this evictor lives.
    pub fn watch<T>(&self, collection: Collection) -> Watched<T>
    where
        T: Metadata + serde::de::DeserializeOwned + Send + Sync + 'static,
    {
        let (sender, watched) = channel(None);
        let cluster: Cluster = self.stage.cluster.clone();
        self.watches.lock().spawn(self.stage.switch.on_panic("a watch", async move {
            let see = |seen: Seen<T>| {
                if !matches!(seen, Seen::Lost { .. } | Seen::Resumed) {
                    sender.send_modify(|store: &mut Option<Store<T>>| {
                        store.get_or_insert_default().apply(seen);
                    });
                }
            };
            watch(&cluster, &collection, Start::WithListing, see).await;
        }));
        watched
    }

    /// Says what a pod or a node is waiting for, should the time run out.
    pub fn hold_up(&self, who: &str, why: String) {
        self.holdups.lock().insert(who.to_owned(), why);
    }

    pub fn clear_holdup(&self, who: &str) {
        self.holdups.lock().remove(who);
    }
}

/// Resolves when the pod's budget has room in a version that has not been tried, or has been removed.
async fn await_room(pod: &Pod, budgets: &mut Watched<Budget>, tried_at: Option<String>) {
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
