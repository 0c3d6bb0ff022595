//! The probes' objects in a cluster: made, awaited, renewed and removed.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::manifests::{self as objects, LIFETIME, ProbeObjects};
use super::wire::{VERSION, Wire};
use super::{Hosting, RecordSink, tending};
use crate::k8s::client::manifests::{self, ObjectPath};
use crate::k8s::client::watch::{Seen, Start, Store, watch};
use crate::k8s::client::{ApiError, Cluster, Collection, attach, nodes};
use crate::k8s::objects::{ARCHITECTURE_LABEL, Event, INSTANCE_LABEL, Pod, Resource};
use crate::model::{Mode, Place};
use crate::playbook::{Playbook, Probes};
use crate::pods::Image;
use crate::pods::startup::{self, StartDelay};
use crate::pods::template::CONTAINER;
use crate::text::clipped;

const RENEW_EVERY: Duration = Duration::from_secs(5);
const LOOK_EVERY: Duration = Duration::from_millis(250);
/// The longest that a run's end is held up for the probes to be gone.
const REMOVAL: Duration = Duration::from_secs(10);

/// One run's probes in a cluster.
pub struct Deployment {
    state: Arc<State>,
    /// The renewal, and the watch on the pods.
    tasks: Mutex<JoinSet<()>>,
}

/// What a deployment's tasks share.
pub(super) struct State {
    pub cluster: Cluster,
    pub wanted: Probes,
    pub mode: Mode,
    objects: ProbeObjects,
    /// `None` for one that has been given up.
    pub places: Mutex<Vec<Option<Place>>>,
    /// The places whose probe could not be connected to, since this was last looked at.
    pub unreachable: Mutex<BTreeSet<usize>>,
    pods: Mutex<Store<Pod>>,
    /// The Job, the Secret and the DaemonSet, from before they are made.
    paths: Mutex<Vec<ObjectPath>>,
}

impl Deployment {
    /// It makes nothing yet, and fails if the targets' files or variables cannot be read.
    pub fn new(cluster: Cluster, playbook: &Playbook, places: &[Place], image: Image) -> Result<Self> {
        let wanted = playbook.probes.clone().unwrap_or_default();
        let state = State {
            objects: ProbeObjects::new(playbook, wanted.namespace.as_ref().unwrap_or(&cluster.namespace), image)?,
            cluster,
            wanted,
            mode: playbook.mode(),
            places: Mutex::new(places.iter().cloned().map(Some).collect()),
            unreachable: Mutex::default(),
            pods: Mutex::default(),
            paths: Mutex::default(),
        };
        Ok(Self { state: Arc::new(state), tasks: Mutex::default() })
    }
}

impl Hosting for Deployment {
    fn start(&self) -> BoxFuture<'_, Result<()>> {
        Box::pin(async {
            let made = Instant::now();
            let daemons = self.state.create(&self.state.objects.instance).await.context("cannot make the probes")?;
            self.tasks.lock().spawn(self.state.clone().keep_renewing(made));
            self.tasks.lock().spawn(self.state.clone().follow_pods());
            self.state.await_pods(&daemons).await
        })
    }

    fn connect(&self, place: usize) -> BoxFuture<'_, Result<Wire>> {
        Box::pin(async move {
            let wire = self.state.connect(place).await;
            self.state.unreachable.lock().extend(wire.is_err().then_some(place));
            wire
        })
    }

    fn tend(&self, sink: RecordSink) -> BoxFuture<'_, ()> {
        Box::pin(tending::tend(&self.state, sink))
    }

    fn remove(&self) -> BoxFuture<'_, Result<()>> {
        Box::pin(async {
            self.tasks.lock().abort_all();
            let mut left = Vec::new();
            match timeout(REMOVAL, self.state.remove(&mut left)).await {
                Ok(removed) => removed,
                Err(_) if left.is_empty() => bail!("they were not gone in 10 s"),
                Err(_) => bail!(
                    "after 10 s a pod was still on {}; it goes once its node answers or is deleted",
                    clipped(&left.join(", "), 200)
                ),
            }
        })
    }
}

impl State {
    fn nodes(&self) -> Vec<String> {
        self.places.lock().iter().flatten().map(|place| place.node.clone()).collect()
    }

    fn own_pods(&self) -> Collection {
        let all = Collection::new(Resource::Pods).in_namespace(&self.objects.namespace);
        all.with_labels(format!("{INSTANCE_LABEL}={}", self.objects.instance))
    }

    fn pod_on(&self, node: &str) -> Option<Pod> {
        self.pods.lock().0.values().find(|pod| pod.daemon_node() == Some(node) && !pod.is_terminating()).cloned()
    }

    /// Returns the DaemonSet's UID.
    async fn create(&self, name: &str) -> Result<String, ApiError> {
        let mut all = self.objects.all(name, &self.nodes());
        *self.paths.lock() = all.iter().map(|object| object.path()).collect();
        manifests::create_owned(&self.cluster, &mut all).await
    }

    /// Has the DaemonSet run on the places as they now are.
    pub async fn place(&self) -> Result<(), ApiError> {
        let Some(daemons) = self.paths.lock().last().cloned() else { return Ok(()) };
        manifests::patch(&self.cluster, &daemons, &objects::placement(&self.nodes())).await
    }

    async fn keep_renewing(self: Arc<Self>, mut made: Instant) {
        let (mut renewed, mut generation) = (made, 1);
        loop {
            sleep(RENEW_EVERY).await;
            let (Some(job), asked) = (self.paths.lock().first().cloned(), Instant::now()) else { return };
            match manifests::patch(&self.cluster, &job, &objects::renewal(asked - made)).await {
                // One that has expired may take the patch all the same.
                Ok(()) if asked - renewed >= LIFETIME - RENEW_EVERY => {
                    sleep(RENEW_EVERY).await;
                    if manifests::uid_of(&self.cluster, &job).await.is_ok() {
                        renewed = asked;
                    }
                }
                Ok(()) => renewed = asked,
                // They expired while the API server was away, as it is in its own upgrade.
                Err(error) if error.is(404) && asked - renewed >= LIFETIME - RENEW_EVERY => {
                    generation += 1;
                    match self.create(&format!("{}-{generation}", self.objects.instance)).await {
                        Ok(_) => (made, renewed) = (asked, asked),
                        Err(error) => error.log("making the probes again"),
                    }
                }
                // Someone has deleted them, and means it.
                Err(error) if error.is(404) => return,
                Err(error) => error.log("renewing the probes again"),
            }
        }
    }

    async fn follow_pods(self: Arc<Self>) {
        let see = |seen: Seen<Pod>| _ = self.pods.lock().apply(seen);
        watch(&self.cluster, &self.own_pods(), Start::WithListing, see).await.log("giving up on the probes' pods");
    }

    /// Waits until every probe runs, or one is known not to.
    async fn await_pods(&self, daemons: &str) -> Result<()> {
        let began = Instant::now();
        loop {
            let pods: Vec<_> = self.nodes().into_iter().map(|node| (self.pod_on(&node), node)).collect();
            for (pod, node) in &pods {
                if let Some(why) = self.crash(pod.as_ref(), node).await {
                    bail!("the probe on {node} cannot start: {why}");
                }
            }
            let Some((pod, node)) = pods.iter().find(|(pod, _)| !pod.as_ref().is_some_and(is_running)) else {
                return Ok(());
            };
            let uid = pod.as_ref().map_or(daemons, |pod| &pod.metadata.uid);
            let events = Collection::new(Resource::Events).in_namespace(&self.objects.namespace);
            // They only explain, so none is as good as an error.
            let events: Vec<Event> =
                events.with_fields(format!("involvedObject.uid={uid}")).list(&self.cluster).await.unwrap_or_default();
            let StartDelay { why, patience } = startup::start_delay(pod.as_ref(), &events);
            if began.elapsed() >= patience {
                bail!("the probe on {node} cannot start: {why}");
            }
            sleep(LOOK_EVERY).await;
        }
    }

    /// Why a probe's program has ended, if it has.
    async fn crash(&self, pod: Option<&Pod>, node: &str) -> Option<String> {
        let status = pod?.status.container_statuses.iter().find(|status| status.name == CONTAINER)?;
        let end = status.state.terminated.as_ref().or(status.last_state.terminated.as_ref())?;
        let (image, said) = (&self.objects.image.name, clipped(end.message.trim(), 500));
        if !startup::is_for_other_processor(&said) {
            return Some(format!(
                "it ended with exit code {}; {image} must have gameday {VERSION} as its entrypoint, as `gameday image \
                 push` makes it. It said: {}",
                end.exit_code,
                if said.is_empty() { "nothing" } else { &said },
            ));
        }
        let found = nodes::find(&self.cluster, node).await.ok().flatten();
        let architecture = found.as_ref().and_then(|it| it.metadata.label(ARCHITECTURE_LABEL)).unwrap_or("unknown");
        Some(format!(
            "{image} is for another architecture than that node's, which is {architecture}; push a build for it with \
             `gameday image push --binary`, or set `{ARCHITECTURE_LABEL}` under `probes.node_selector`"
        ))
    }

    async fn connect(&self, place: usize) -> Result<Wire> {
        let node = self.places.lock()[place].as_ref().map(|place| place.node.clone()).context("it was withdrawn")?;
        let pod = self.pod_on(&node).ok_or_else(|| anyhow!("it has no pod"))?;
        if !is_running(&pod) {
            let crash = self.crash(Some(&pod), &node).await;
            bail!(crash.unwrap_or_else(|| "its pod is not running".into()));
        }
        let attached = attach::attach(&self.cluster, &pod.metadata, CONTAINER).await?;
        Ok(Wire::new(attached.stdout, attached.stdin, attached.carrier))
    }

    /// Deletes the objects one by one, so that they are gone when the command ends. `left` follows the nodes that
    /// still have a pod.
    async fn remove(&self, left: &mut Vec<String>) -> Result<()> {
        let paths = std::mem::take(&mut *self.paths.lock());
        for path in paths.iter().rev() {
            manifests::delete(&self.cluster, path).await?;
        }
        loop {
            let pods: Vec<Pod> = self.own_pods().list(&self.cluster).await?;
            if pods.is_empty() {
                return Ok(());
            }
            *left = pods.iter().filter_map(|pod| pod.node().map(str::to_owned)).collect();
            sleep(LOOK_EVERY).await;
        }
    }
}

fn is_running(pod: &Pod) -> bool {
    pod.status.container_statuses.iter().any(|status| status.name == CONTAINER && status.state.running.is_some())
}
