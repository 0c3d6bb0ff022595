//! `drain`: cordons nodes and evicts their pods, as `kubectl drain` does.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::time::sleep;

use super::common::evictor::Evictor;
use super::common::node_guards::no_guard;
use super::common::planning::Aftermath;
use super::{CoveringDrain, Fault, Injection, PlannedStep, Planning, Stage, StepError};
use crate::journal::{FaultStart, Record};
use crate::k8s::client::{nodes, retry};
use crate::k8s::objects::{Pod, Snapshot};
use crate::k8s::permissions::{Needs, Subject};
use crate::k8s::sim::eviction::{DrainOptions, Treatment, filter};
use crate::k8s::sim::forecast::{Fate, Forecast, Loss};
use crate::k8s::sim::scheduler::tolerates_cordon;
use crate::model::{Expected, Manner, Parameter, Parameters, StepKind};
use crate::playbook::{Drain, Playbook, Selection};
use crate::text;

/// A controller that names the node itself would put pods back for ever.
const MOST_WAVES: usize = 4;

impl Fault for Drain {
    fn kind(&self) -> StepKind {
        StepKind::Drain
    }

    fn manner(&self) -> Option<Manner> {
        Some(Manner::Graceful)
    }

    fn add_needs(&self, needs: &mut Needs, _: &Playbook, _: &str) {
        needs.require(&["patch"], Subject::core("nodes"));
        needs.require(&["get", "watch"], Subject::core("pods"));
        needs.require(&["create"], Subject::core("pods/eviction"));
        needs.require(&["list"], Subject::new("apps", "daemonsets"));
        needs.require(&["list", "watch"], Subject::new("policy", "poddisruptionbudgets"));
    }

    fn plan(&self, planning: &mut Planning<'_>) -> PlannedStep {
        let covering = CoveringDrain::new(self, planning.playbook, planning.services, planning.circumstances);
        let (step, aftermath) = match covering {
            Some(covering) => (covering.plan(planning), Aftermath::Back),
            None => (planning.choose(self.kind(), &self.nodes, self.parallel), Aftermath::Drained),
        };
        planning.take_nodes(&step, aftermath, Some(Loss::Drain(&self.options)), &no_guard);
        step
    }

    fn inject<'a>(&'a self, names: &'a [String], stage: &'a Stage<'a>) -> Injection<'a> {
        Box::pin(async move { self.take_nodes(names, stage.fresh_snapshot().await?, Vec::new(), stage).await })
    }

    fn disrupted_nodes(&self) -> Option<&Selection> {
        Some(&self.nodes)
    }

    fn continues(&self) -> bool {
        self.continues
    }

    fn covering<'a>(&'a self, stage: &Stage<'a>) -> Option<CoveringDrain<'a>> {
        CoveringDrain::new(self, stage.playbook, stage.services, stage.circumstances)
    }

    fn time_for_turn(&self, forecast: &Forecast, playbook: &Playbook) -> Duration {
        let has = |fate| forecast.pods.iter().any(|pod| pod.fate == fate);
        let is_stranded = forecast.services.iter().any(|impact| impact.expected == Expected::Stranded);
        let waited = match (has(Fate::Blocked), has(Fate::Stranded)) {
            (true, false) => self.blocked_timeout.unwrap_or(self.timeout).min(self.timeout),
            (true, true) => self.timeout,
            (false, _) if is_stranded => playbook.recovery.timeout,
            (false, _) => Duration::ZERO,
        };
        forecast.duration.max(waited)
    }
}

impl Drain {
    /// Drains these nodes at once. `worst_for` are the targets for which that is the worst drain there is.
    pub(super) async fn take_nodes(
        &self,
        names: &[String],
        snapshot: Snapshot,
        worst_for: Vec<usize>,
        stage: &Stage<'_>,
    ) -> Result<(), StepError> {
        let (nodes, loss) = (stage.check_nodes(&snapshot, names, &no_guard)?, Loss::Drain(&self.options));
        let forecast = stage.forecast(&snapshot, names, loss);
        let start = FaultStart { worst_for, ..stage.start_with(self.kind(), &snapshot, names, loss, &forecast)? };
        let mut drainer = Drainer::new(stage, &self.options, snapshot);
        drainer.evictor.outwaits_refusals = self.continues;
        drainer.evictor.hopeless = self.blocked_timeout.map(|after| (after, blocked_for_good(&forecast)));

        stage.begin_fault(with_options(start, &self.options)).await?;
        try_join_all(nodes.iter().map(|node| stage.ledger.cordon(node))).await?;
        stage.post_events(&nodes, "GameDayDrain", "is draining the node; `gameday abort` stops it");
        stage.recorder.announce_wait(&format!("the pods to leave {}", text::some_of(names, 3)), self.timeout);
        let emptying = try_join_all(names.iter().map(|node| drainer.empty(node)));
        drainer.evictor.within(self.timeout, emptying).await?;
        stage.fault_applied();
        Ok(())
    }
}

/// The pods that are not expected ever to go. None is where a replacement lacks room, which an autoscaler may yet make.
fn blocked_for_good(forecast: &Forecast) -> BTreeSet<String> {
    let lacks_room = forecast.pods.iter().any(|pod| pod.fate == Fate::Stranded);
    forecast.pods.iter().filter(|pod| pod.fate == Fate::Blocked && !lacks_room).map(|pod| pod.pod.clone()).collect()
}

fn with_options(start: FaultStart, options: &DrainOptions) -> FaultStart {
    let mut parameters = Parameters::new();
    let mut words = Vec::new();
    if let Some(grace) = options.grace_period {
        parameters.insert("grace_period".to_owned(), Parameter::Duration(grace));
        words.push(format!("grace_period {}", text::seconds(grace.as_secs_f64())));
    }
    if let Some(selector) = &options.pod_selector {
        parameters.insert("pod_selector".to_owned(), Parameter::Text(selector.to_string()));
        words.push(format!("pod_selector {selector}"));
    }
    FaultStart { parameters, options: words.join(", "), ..start }
}

/// Empties cordoned nodes.
struct Drainer<'a> {
    stage: &'a Stage<'a>,
    options: &'a DrainOptions,
    evictor: Evictor<'a>,
    /// The UIDs of pods whose DaemonSet is gone.
    orphans: BTreeSet<String>,
}

impl<'a> Drainer<'a> {
    fn new(stage: &'a Stage<'a>, options: &'a DrainOptions, snapshot: Snapshot) -> Self {
        let daemon_sets = snapshot.workloads.iter().filter(|workload| workload.kind == "DaemonSet");
        let daemon_sets: BTreeSet<_> =
            daemon_sets.map(|it| (it.metadata.namespace.as_str(), it.metadata.name.as_str())).collect();
        let is_orphan =
            |pod: &&Pod| pod.daemon_set().is_some_and(|name| !daemon_sets.contains(&(&*pod.metadata.namespace, name)));
        let orphans = snapshot.pods.iter().filter(is_orphan).map(|pod| pod.metadata.uid.clone()).collect();
        Self { stage, options, evictor: Evictor::new(stage, options.grace_period, snapshot.budgets), orphans }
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
