//! `isolate`: cuts nodes off the network from a pod on each, for as long as this run goes on renewing that.

mod briefing;

use std::fmt::Display;
use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use k8s_openapi::api::core::v1 as api;
use tokio::time::{Instant, sleep_until};

use super::common::planning::Aftermath;
use super::covering::Taker;
use super::{Circumstances, Covering, Fault, Injection, PlannedStep, Planning, Stage, StepError};
use crate::changes::ChangeError;
use crate::isolator::manifests::IsolatorObjects;
use crate::isolator::{Link, TERM, Terms};
use crate::journal::{FaultStart, Record};
use crate::k8s::objects::{Node, Pod, Snapshot};
use crate::k8s::permissions::{Needs, Subject};
use crate::k8s::sim::forecast::{Forecast, Loss};
use crate::model::{Guard, Manner, Parameter, Refusal, StepKind};
use crate::playbook::{Isolate, Playbook, Safety, Selection};
use crate::text;

/// About how long a pod takes to start, and a node to be Ready again.
const TURNAROUND: Duration = Duration::from_secs(30);

impl Fault for Isolate {
    fn kind(&self) -> StepKind {
        StepKind::Isolate
    }

    fn manner(&self) -> Option<Manner> {
        Some(Manner::Abrupt)
    }

    fn add_needs(&self, needs: &mut Needs, _: &Playbook, default_namespace: &str) {
        let namespace = self.namespace.as_deref().unwrap_or(default_namespace);
        let heartbeats = Subject::new("coordination.k8s.io", "leases").in_namespace("kube-node-lease");
        needs.require(&["get", "list", "watch"], heartbeats);
        needs.require(&["create", "delete"], Subject::new("batch", "jobs").in_namespace(namespace));
        // For the dry run that shows whether the cluster admits the Job's pod.
        needs.require(&["create"], Subject::core("pods").in_namespace(namespace));
        needs.require(&["get", "create"], Subject::core("pods/attach").in_namespace(namespace));
    }

    fn plan(&self, planning: &mut Planning<'_>) -> PlannedStep {
        let step =
            match Covering::new(Taker::Isolate(self), planning.playbook, planning.services, planning.circumstances) {
                Some(covering) => covering.plan(planning),
                None => planning.choose(self.kind(), &self.nodes, self.parallel),
            };
        planning.take_nodes(&step, Aftermath::Back, Some(self.loss()), &guard);
        let notes = briefing::of(self.hold, self.namespace(planning.circumstances), &step.nodes, planning.snapshot);
        PlannedStep { notes, ..step }
    }

    fn inject<'a>(&'a self, names: &'a [String], stage: &'a Stage<'a>) -> Injection<'a> {
        Box::pin(async move { self.take_nodes(names, stage.fresh_snapshot().await?, Vec::new(), stage).await })
    }

    fn disrupted_nodes(&self) -> Option<&Selection> {
        Some(&self.nodes)
    }

    fn covering<'a>(&'a self, stage: &Stage<'a>) -> Option<Covering<'a>> {
        Covering::new(Taker::Isolate(self), stage.playbook, stage.services, stage.circumstances)
    }

    fn time_for_turn(&self, _: &Forecast, _: &Playbook) -> Duration {
        self.hold + TURNAROUND
    }

    fn time_to_undo(&self) -> Duration {
        self.ready_timeout
    }

    fn own_pod(&self, node: &str, circumstances: &Circumstances) -> Option<api::Pod> {
        self.objects(node, circumstances).map(|objects| objects.pod())
    }
}

impl Isolate {
    /// Isolates these nodes at once, and has them back. `worst_for` are the targets for which no other loss is worse.
    pub(super) async fn take_nodes(
        &self,
        names: &[String],
        snapshot: Snapshot,
        worst_for: Vec<usize>,
        stage: &Stage<'_>,
    ) -> Result<(), StepError> {
        let nodes = stage.check_nodes(&snapshot, names, &guard)?;
        drop(snapshot);
        let position = stage.ledger.position();
        let mut links = self.start_isolators(&nodes, stage).await?;

        // Pulling an image can take minutes, in which the cluster moves on.
        let snapshot = stage.fresh_snapshot().await?;
        stage.check_nodes(&snapshot, names, &guard)?;
        let start = stage.forecast_start(self.kind(), &snapshot, names, self.loss())?;
        drop(snapshot);
        names.iter().for_each(|name| stage.supervision.follow_heartbeat(name));
        stage.begin_fault(self.with_options(FaultStart { worst_for, ..start })).await?;
        stage.post_events(&nodes, "GameDayIsolate", "is cutting the node off; `gameday abort` stops it");

        let held = stage.switch.unless(self.keep_cut_off(&mut links, stage)).await;
        for link in &links {
            stage.recorder.record(Record::PacketsDropped { node: link.node.clone(), packets: link.dropped });
        }
        // After an error or a stop the links are dropped, which heals the nodes.
        held??;
        let releasing = join_all(links.into_iter().map(release));
        let (undone, released) = tokio::join!(biased; stage.undo(|id, _| id >= position), releasing);
        released.into_iter().collect::<Result<(), _>>().and(undone)
    }

    /// Starts a pod on each node, and has it set its rules up. If any cannot, no node is touched.
    async fn start_isolators(&self, nodes: &[Node], stage: &Stage<'_>) -> Result<Vec<Link>, StepError> {
        let pods = try_join_all(nodes.iter().map(|node| self.start_pod(node.name(), stage))).await?;
        // Only now, since a proxy may close a stream that stands idle.
        try_join_all(nodes.iter().zip(&pods).map(|(node, pod)| self.open_link(node, pod, stage))).await
    }

    async fn start_pod(&self, node: &str, stage: &Stage<'_>) -> Result<Pod, StepError> {
        let objects = self.objects(node, stage.circumstances).ok_or_else(|| refusal(node, "pass --image"))?;
        let job = Box::new(objects.job(self.limit()));
        match stage.ledger.isolate(node, objects.namespace, job, self.ready_timeout).await {
            Err(ChangeError::Failed(why)) => return Err(refusal(node, why)),
            made => made?,
        }
        let pod = stage.switch.unless(Link::await_pod(stage.cluster, objects.namespace, node)).await?;
        pod.map_err(|error| refusal(node, error))
    }

    async fn open_link(&self, node: &Node, pod: &Pod, stage: &Stage<'_>) -> Result<Link, StepError> {
        let opening = async {
            let attached = stage.attacher.attach(stage.cluster, pod).await?;
            Link::open(attached, node.name(), self.terms(node)).await
        };
        stage.switch.unless(opening).await?.map_err(|error| refusal(node.name(), error))
    }

    /// Cuts the nodes off, and renews that until the hold is over.
    async fn keep_cut_off(&self, links: &mut [Link], stage: &Stage<'_>) -> Result<(), StepError> {
        let began = Instant::now();
        let end = began + self.hold;
        renew(links, stage, |link, error| {
            StepError::Failed(format!(
                "the isolation of {} did not begin, or cut its own stream: {error:#}. The API server may reach the \
                 node by an agent on it, such as Konnectivity's; try again, or choose another node",
                link.node
            ))
        })
        .await?;
        stage.fault_applied();
        stage.recorder.announce_wait("the end of the hold", self.hold);
        loop {
            sleep_until(end.min(Instant::now() + Link::RENEW_EVERY)).await;
            let held = format!("within {}", text::seconds(began.elapsed().as_secs_f64()));
            renew(links, stage, |link, error| ended_early(&link.node, &held, error)).await?;
            if Instant::now() >= end {
                return Ok(());
            }
        }
    }

    pub(super) fn loss(&self) -> Loss<'_> {
        Loss::Isolate(self.hold, &self.options)
    }

    fn namespace<'a>(&'a self, circumstances: &'a Circumstances) -> &'a str {
        self.namespace.as_deref().unwrap_or(&circumstances.namespace)
    }

    /// `None` if the run has no image.
    fn objects<'a>(&'a self, node: &'a str, circumstances: &'a Circumstances) -> Option<IsolatorObjects<'a>> {
        Some(IsolatorObjects { node, namespace: self.namespace(circumstances), image: circumstances.image.as_ref()? })
    }

    /// The longest that the kernel drops packets, whatever the runner asks.
    fn limit(&self) -> Duration {
        self.hold + TERM
    }

    fn terms(&self, node: &Node) -> Terms {
        let address = node.internal_ip().and_then(|address| address.parse().ok());
        Terms { address, kubelet_port: node.kubelet_port(), limit: self.limit() }
    }

    fn with_options(&self, mut start: FaultStart) -> FaultStart {
        start.options = format!("held for {}", text::seconds(self.hold.as_secs_f64()));
        start.parameters.insert("hold".to_owned(), Parameter::Duration(self.hold));
        FaultStart { is_partition: true, ..start }
    }
}

async fn renew(
    links: &mut [Link],
    stage: &Stage<'_>,
    failure: impl Fn(&Link, &anyhow::Error) -> StepError,
) -> Result<(), StepError> {
    stage.lock.check()?;
    let failure = &failure;
    let renewals =
        links.iter_mut().map(|link| async move { link.renew().await.map_err(|error| failure(link, &error)) });
    try_join_all(renewals).await.map(drop)
}

async fn release(mut link: Link) -> Result<(), StepError> {
    link.release().await.map_err(|error| ended_early(&link.node, "in the hold's last seconds", &error))
}

fn refusal(node: &str, why: impl Display) -> StepError {
    StepError::Refused(format!("cannot isolate {node}: {why:#}"))
}

fn ended_early(node: &str, when: &str, error: &anyhow::Error) -> StepError {
    StepError::Failed(format!(
        "the isolation of {node} ended by itself {when}: {error:#}. See whether its pod was stopped or the API server \
         was away, and repeat the drill"
    ))
}

fn guard(node: &Node, safety: &Safety) -> Option<Refusal> {
    let name = node.name();
    if !safety.allow_isolate {
        let message =
            "`isolate` runs a pod with NET_ADMIN on the node's network; set safety.allow_isolate if you mean it";
        Some(Refusal::new(Guard::Isolate, message))
    } else if !node.is_ready() {
        Some(Refusal::new(
            Guard::Selection,
            format!("{name} is down already, so it cannot be isolated; choose another"),
        ))
    } else if node.metadata.label("kubernetes.io/os").is_some_and(|system| system != "linux") {
        Some(Refusal::new(Guard::Isolate, format!("{name} does not run Linux, which `isolate` needs; use `kill`")))
    } else {
        None
    }
}
