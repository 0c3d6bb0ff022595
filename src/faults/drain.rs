//! `drain`: cordons nodes and evicts their pods, as `kubectl drain` does.

use std::collections::BTreeSet;
use std::time::Duration;

use super::common::drainer::Drainer;
use super::common::node_guards::no_guard;
use super::common::planning::Aftermath;
use super::covering::Taker;
use super::{Covering, Fault, Injection, PlannedStep, Planning, Stage, StepError};
use crate::journal::FaultStart;
use crate::k8s::objects::Snapshot;
use crate::k8s::permissions::{Needs, Subject};
use crate::k8s::sim::eviction::DrainOptions;
use crate::k8s::sim::forecast::{Fate, Forecast, Loss};
use crate::model::{Expected, Manner, Parameter, Parameters, StepKind};
use crate::playbook::{Drain, Playbook, Selection};
use crate::text;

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
        let covering = Covering::new(Taker::Drain(self), planning.playbook, planning.services, planning.circumstances);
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

    fn covering<'a>(&'a self, stage: &Stage<'a>) -> Option<Covering<'a>> {
        Covering::new(Taker::Drain(self), stage.playbook, stage.services, stage.circumstances)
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
        drainer.clear(&nodes, self.timeout, ("GameDayDrain", "is draining the node; `gameday abort` stops it")).await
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
