//! A scripted cluster with the machine that drills it. Nothing here has a thread, a file, a socket or a process.

mod client;
mod commands;
mod isolators;
mod journal;
mod probes;
mod prometheus;
mod prover;
mod restore;
mod runner;
mod traffic;
mod watcher;

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use apiserver::{ApiServer, Call, Fate, Timers, manifests};
use serde_json::{Value, json};

pub use self::client::{Routing, Way};
pub use self::commands::Shell;
pub use self::isolators::Isolators;
pub use self::probes::{Probes, Stream};
pub use self::prometheus::Prometheus;
pub use self::prover::Prover;
pub use self::runner::{Ending, Runner};
pub use self::traffic::Network;
pub use self::watcher::Watcher;
use crate::analysis::result::RunResult;
use crate::drill::{self, Options};
use crate::k8s::client::Cluster;
use crate::model::{DoubtId, StopCause};
use crate::plan::Plan;
use crate::pods::Image;

pub const LEASE: &str = "kube-system/gameday";
pub const MARK: &str = "gameday.dev/mark";
const NOTE_PREFIX: &str = "gameday.dev/undo-";

/// What the property tests draw their cases from.
pub static SEED: LazyLock<u64> =
    LazyLock::new(|| std::env::var("GAMEDAY_TEST_SEED").map_or(1, |seed| seed.parse().unwrap()));

/// Everything outside gameday.
#[derive(Clone)]
pub struct World {
    pub server: ApiServer,
    pub shell: Shell,
    pub network: Arc<Network>,
    pub probes: Arc<Probes>,
    pub isolators: Arc<Isolators>,
    pub prometheus: Arc<Prometheus>,
}

impl World {
    /// Workers `n1` to `n3`, and a Service `checkout` with one pod on each.
    pub fn new() -> Self {
        Self::with(Timers::default(), manifests::cluster())
    }

    /// As `new`, with a budget that keeps this many of the three pods.
    pub fn with_budget(min_available: u32) -> Self {
        Self::with(
            Timers::default(),
            [manifests::cluster(), vec![manifests::budget("checkout", min_available)]].concat(),
        )
    }

    pub fn with(timers: Timers, manifests: Vec<Value>) -> Self {
        let server = ApiServer::start(timers, manifests);
        Self {
            shell: Shell::new(server.clone()),
            server,
            network: Arc::default(),
            probes: Arc::default(),
            isolators: Arc::default(),
            prometheus: Arc::default(),
        }
    }

    /// Starts a drill that drains n1. `changes` is YAML whose top-level keys replace those of its playbook.
    pub fn start(&self, changes: &str) -> Runner {
        Runner::start(self, changes, options())
    }

    /// As `start`, to the drill's end.
    pub async fn drill(&self, changes: &str) -> RunResult {
        self.start(changes).result().await
    }

    /// The doubts that `plan` foresees for the playbook that `start` would run.
    pub async fn foreseen(&self, changes: &str) -> Vec<DoubtId> {
        self.plan(changes).await.doubts.iter().map(|doubt| doubt.kind.id()).collect()
    }

    pub async fn plan(&self, changes: &str) -> Plan {
        let playbook = runner::playbook_with(changes);
        drill::prepare(None, playbook, self.cluster("plan"), options(), &self.shell).await.unwrap().plan
    }

    /// Has the runner's requests take this way.
    pub fn route(&self, way: Way) {
        *self.network.way.lock() = way;
    }

    /// Has the requests of one node's probe be routed so.
    pub fn route_from(&self, node: &'static str, routing: Routing) {
        self.network.ways_from.lock().insert(node, Way { routing, ..Way::default() });
    }

    /// A client whose calls bear this name.
    pub fn cluster(&self, client: &str) -> Cluster {
        let config = kube::Config::new("http://scripted.invalid".parse().unwrap());
        Cluster::new(kube::Client::new(self.server.service(client), "default"), config, Some("scripted".to_owned()))
    }

    /// Gives one fate to the first call that `chosen` picks, and serves every other.
    pub fn spoil_once(&self, chosen: impl Fn(&Call) -> bool + Send + 'static, fate: Fate) {
        let mut unused = Some(fate);
        self.server.script(move |call| unused.take_if(|_| chosen(call)).unwrap_or(Fate::Serve));
    }

    /// Gives one fate to every call that `chosen` picks, and serves every other.
    pub fn spoil(&self, chosen: impl Fn(&Call) -> bool + Send + 'static, fate: Fate) {
        self.server.script(move |call| if chosen(call) { fate } else { Fate::Serve });
    }

    pub fn mend(&self) {
        self.server.script(|_| Fate::Serve);
    }

    /// Each write that was sent, as `verb path`.
    pub fn writes(&self) -> Vec<String> {
        self.server.calls(Call::is_write).iter().map(|logged| logged.call.to_string()).collect()
    }

    /// Switches a machine on, as a person would.
    pub async fn start_machine(&self, node: &str) {
        let words = ["start", node].map(str::to_owned);
        assert!(crate::command::Commands::start(&self.shell, &words, seconds(10), Default::default()).run.await.ok);
    }

    pub fn is_cordoned(&self, node: &str) -> bool {
        self.server.get("nodes", node).unwrap()["spec"]["unschedulable"] == true
    }

    /// Cordons or uncordons a node, as someone else.
    pub fn set_cordon(&self, node: &str, on: bool) {
        self.server.patch("nodes", node, json!({"spec": {"unschedulable": on}}));
    }

    /// Cordons a node and evicts its pods, as someone else.
    pub async fn drain_by_hand(&self, node: &str) {
        self.set_cordon(node, true);
        let client = kube::Client::new(self.server.service("kubectl"), "default");
        for pod in self.server.list("pods").iter().filter(|pod| pod["spec"]["nodeName"] == node) {
            let [namespace, name] = ["namespace", "name"].map(|key| pod["metadata"][key].as_str().unwrap());
            let request = http::Request::post(format!("/api/v1/namespaces/{namespace}/pods/{name}/eviction"));
            client.request_text(request.body(b"{}".to_vec()).unwrap()).await.unwrap();
        }
    }

    /// Sets an annotation of a Node, or removes it, as someone else.
    pub fn annotate(&self, node: &str, key: &str, value: Option<&str>) {
        self.server.patch("nodes", node, json!({"metadata": {"annotations": {key: value}}}));
    }

    /// Each Node's spec and annotations, by its name.
    pub fn nodes(&self) -> BTreeMap<String, Value> {
        let entry = |node: Value| {
            let name = node["metadata"]["name"].as_str().unwrap().to_owned();
            (name, json!({"spec": node["spec"], "annotations": node["metadata"]["annotations"]}))
        };
        self.server.list("nodes").into_iter().map(entry).collect()
    }

    pub fn replicas(&self) -> u64 {
        self.server.get("deployments", "default/checkout").unwrap()["spec"]["replicas"].as_u64().unwrap()
    }

    /// Scales `checkout`, as someone else.
    pub fn set_replicas(&self, replicas: u32) {
        self.server.patch("deployments", "default/checkout", json!({"spec": {"replicas": replicas}}));
    }

    /// Scales `checkout`, as a HorizontalPodAutoscaler does.
    pub fn autoscale(&self, replicas: u32) {
        let patch = json!({"spec": {"replicas": replicas}});
        self.server.patch_as("kube-controller-manager", "deployments", "default/checkout", patch);
    }

    /// The notes on the Lease, by key.
    pub fn notes(&self) -> BTreeMap<String, String> {
        let lease = self.server.get("leases", LEASE).unwrap_or_default();
        let annotations = lease["metadata"]["annotations"].as_object().into_iter().flatten();
        let notes = annotations.filter(|(key, _)| key.starts_with(NOTE_PREFIX));
        notes.map(|(key, note)| (key.clone(), note.as_str().unwrap().to_owned())).collect()
    }
}

fn options() -> Options {
    Options {
        image: Some(Image { name: "scripted.invalid/gameday:1".into(), pull_secret: None }),
        ..Options::default()
    }
}

/// Runs one case on a runtime of its own, which takes a killed runner's tasks with it.
pub fn in_paused_time<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap().block_on(work)
}

pub fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub fn stop_cause(result: &RunResult) -> Option<StopCause> {
    result.stopped.as_ref().map(|stop| stop.cause)
}

pub fn doubts(result: &RunResult) -> Vec<DoubtId> {
    result.doubt_details.iter().map(|doubt| doubt.id).collect()
}

/// The changes that a result says are not undone.
pub fn not_undone(result: &RunResult) -> Vec<&str> {
    result.changes.iter().filter(|change| !change.undone).map(|change| change.change.as_str()).collect()
}

pub fn is_eviction(call: &Call) -> bool {
    call.is("create", "pods/eviction")
}

#[track_caller]
pub fn assert_says(text: &str, words: &str) {
    assert!(text.contains(words), "`{words}` is not in: {text}");
}
