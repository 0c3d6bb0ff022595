//! A playbook as it is written. The doc comments here are the JSON Schema's descriptions.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use super::forms::{Either, OneOrMore};
use super::pods::{WrittenPod, WrittenProbes};
use super::scalars::*;

/// A gameday playbook: what to measure, what to disrupt, and what counts as a pass.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Playbook {
    #[serde(rename = "version")]
    pub _version: Whole<1, 1>,
    /// Names the run's folder, and groups runs in `history`.
    pub name: Line,
    /// What you expect to happen, for the report.
    pub hypothesis: Option<String>,
    pub targets: Vec<Target>,
    pub probes: Option<WrittenProbes>,
    #[serde(default)]
    pub runner: WrittenPod,
    /// A URL outside the cluster. While it fails, failures count as this machine's own.
    pub control: Option<Secret>,
    /// How long the targets must be healthy before any fault. Default 10s.
    pub baseline: Option<Either<Span, Baseline>>,
    /// Only `gameday watch` does without them.
    #[serde(default)]
    pub steps: Vec<Step>,
    #[serde(default)]
    pub recovery: Recovery,
    #[serde(default)]
    pub objectives: RunObjectives,
    #[serde(default)]
    pub abort: Abort,
    #[serde(default)]
    pub safety: Safety,
    pub notify: Option<OneOrMore<Webhook>>,
    pub prometheus: Option<Prometheus>,
}

/// A literal, or `{env: NAME}`.
pub type Secret = Either<String, FromEnvironment>;

/// Headers by name. A list, since a command line can repeat one.
#[derive(Default, Deserialize)]
#[serde(from = "HeaderMap")]
pub struct Headers(pub Vec<(String, Secret)>);

type HeaderMap = BTreeMap<String, Secret>;

impl From<HeaderMap> for Headers {
    fn from(map: HeaderMap) -> Self {
        Self(map.into_iter().collect())
    }
}

/// A value read from the environment when the drill runs, and never written anywhere.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FromEnvironment {
    pub env: Variable,
}

/// Something to send requests to throughout the drill.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Target {
    /// Default: the Service's name.
    pub name: Option<Line>,
    /// [namespace/]name[:port]. Its endpoints are watched, and requests go to its ClusterIP unless `url` is set.
    pub service: Option<Service>,
    /// Where requests go: an Ingress, a load balancer or a NodePort.
    pub url: Option<Secret>,
    /// Default: that of a literal `url`'s scheme, or else http.
    pub protocol: Option<Protocol>,
    /// With no `url`. Default /.
    pub path: Option<String>,
    /// With no `url`. Default http.
    pub scheme: Option<Scheme>,
    /// Goes through the API server, bypassing kube-proxy. It can prove an outage, but not its absence.
    pub via: Option<Via>,
    /// Requests a second. Default 100.
    pub rate: Option<Rate>,
    /// For each request. Default 1s.
    pub timeout: Option<Span>,
    /// Default: reused for http2 and grpc, and otherwise fresh.
    pub connections: Option<Connections>,
    /// How many connections `reused` holds. Default 16.
    pub pool: Option<Whole<1, 10_000>>,
    /// Default GET. For grpc, a unary method as package.Service/Method; default: the health check.
    pub method: Option<Line>,
    #[serde(default)]
    #[schemars(with = "HeaderMap")]
    pub headers: Headers,
    pub body: Option<Secret>,
    /// For grpc: its headers.
    #[serde(default)]
    #[schemars(with = "HeaderMap")]
    pub metadata: Headers,
    /// For grpc and tcp: the bytes to send, in base64.
    pub message: Option<Secret>,
    /// For grpc: the service that the health check asks about. Default: the whole server.
    pub health_service: Option<Line>,
    /// For http2 and grpc. Default: none, as their clients have.
    pub keepalive: Option<Keepalive>,
    /// For grpc: the first wait after a failed connect. Default 1s, as its clients have; 0s dials for each request.
    pub backoff: Option<SpanOrZero>,
    /// For grpc. Default: round_robin for a headless `service`, and otherwise pick_first.
    pub balance: Option<Balance>,
    /// For tcp: the text to send.
    pub send: Option<Secret>,
    /// For dns: the whole name to look up.
    pub query: Option<Line>,
    /// For dns. Default A.
    pub query_type: Option<QueryType>,
    /// For dns. Default udp.
    pub transport: Option<Transport>,
    /// For tcp, and for grpc with no `url`, it turns TLS on, even if it is empty.
    pub tls: Option<Tls>,
    #[serde(default)]
    pub expect: Expect,
    /// Failures closer together than this share a gap. Default 1s, or 10 slots if that is longer.
    pub gap_merge: Option<Span>,
    /// A response header that names the pod, to report who got the traffic.
    pub backend_header: Option<HeaderName>,
    #[serde(default)]
    pub objectives: Objectives,
    /// The ids of doubts that are not to keep this target from passing. The report lists each that arose.
    #[serde(default)]
    pub accept: Vec<Accepted>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Balance {
    /// Each client keeps to one address.
    PickFirst,
    /// Each client connects to every address of the name, and uses them in turn.
    RoundRobin,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Transport {
    Udp,
    Tcp,
}

/// When a client gives up on a silent connection.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Keepalive {
    /// The silence after which it pings.
    pub time: Span,
    /// How long a ping, or any data, may go unacknowledged. Default 20s.
    pub timeout: Option<Span>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Connections {
    /// A new connection for every request, which tests routing.
    Fresh,
    /// A fixed set of kept-alive connections, as long-lived clients hold.
    Reused,
}

#[derive(Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Scheme {
    Http,
    Https,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Via {
    ApiProxy,
}

/// Files are PEM, and relative to the playbook.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    /// The authority to trust.
    pub ca: Option<PathBuf>,
    /// A client certificate, with `key`.
    pub cert: Option<PathBuf>,
    pub key: Option<PathBuf>,
    /// The name to ask for and verify, if not the URL's.
    pub server_name: Option<Line>,
    /// Accepts any certificate.
    #[serde(default)]
    pub insecure: bool,
}

/// What a good answer looks like.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Expect {
    /// Default: any 2xx, or OK for grpc.
    pub status: Option<OneOrMore<Status>>,
    pub body_contains: Option<String>,
    /// For dns: records that the answer must all have, such as addresses. Default: any of the type asked for.
    pub answer: Option<OneOrMore<Line>>,
}

/// A target's own, which override the playbook's key by key.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Objectives {
    pub max_gap: Option<SpanOrZero>,
    pub min_availability: Option<Percent>,
    /// From the fault's start until the endpoints are restored.
    pub max_convergence: Option<Span>,
    pub max_p99: Option<Span>,
}

/// Applied to each target in each fault's window. With neither `max_gap` nor `min_availability`, no request may fail.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RunObjectives {
    pub max_gap: Option<SpanOrZero>,
    pub min_availability: Option<Percent>,
    /// From the fault's start until the endpoints are restored.
    pub max_convergence: Option<Span>,
    pub max_p99: Option<Span>,
    pub bystanders: Option<Bystanders>,
    /// From a fault's first failure until an alert fires. It needs `prometheus`, and is judged only where there was a gap.
    pub max_time_to_alert: Option<Span>,
}

/// Applied to each workload that a fault harms and that is behind no target.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Bystanders {
    /// How long it may have no ready pod.
    pub max_down: SpanOrZero,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Baseline {
    pub duration: Option<Span>,
    /// Allows background errors. Default 100%.
    pub min_availability: Option<Percent>,
}

/// The wait after a fault, before anything is put back.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Recovery {
    /// How long the targets must be recovered and quiet. Default 10s.
    pub settle: Option<Span>,
    /// Default 10m.
    pub timeout: Option<Span>,
    /// Accepts a recovery that came only after an uncordon or an undo.
    #[serde(default)]
    pub allow_assisted: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Step {
    /// Marks nodes unschedulable.
    Cordon { nodes: Nodes },
    /// Lifts this run's cordons: all of them, unless `nodes` is set.
    Uncordon { nodes: Option<Nodes> },
    /// Cordons nodes and evicts their pods, as `kubectl drain` does.
    Drain {
        nodes: Nodes,
        /// Takes the nodes at once, not in turn.
        #[serde(default)]
        parallel: bool,
        /// Default 5m.
        timeout: Option<Span>,
        /// Evicts pods that no controller would replace.
        #[serde(default)]
        force: bool,
        /// Evicts pods that would lose an emptyDir.
        #[serde(default)]
        delete_emptydir_data: bool,
        /// Default: each pod's own.
        grace_period: Option<SpanOrZero>,
        /// Evicts only these pods.
        pod_selector: Option<Labels>,
        /// What follows a node that stays blocked, or is not recovered from. Default stop.
        on_trouble: Option<OnTrouble>,
        /// Gives up this soon if the only pods left are those that a budget is predicted never to let go. Default: `timeout`.
        blocked_timeout: Option<Span>,
    },
    /// Evicts some of a target's pods, honouring budgets, with no cordon.
    Evict {
        pods: Pods,
        /// Default 5m.
        timeout: Option<Span>,
        /// Evicts pods that no controller would replace.
        #[serde(default)]
        force: bool,
        /// Evicts pods that would lose an emptyDir.
        #[serde(default)]
        delete_emptydir_data: bool,
        /// Default: each pod's own.
        grace_period: Option<SpanOrZero>,
    },
    /// Deletes Node objects, which cannot be undone. Needs `safety.allow_delete`.
    DeleteNode {
        nodes: Nodes,
        #[serde(default)]
        parallel: bool,
    },
    /// Takes nodes down with your command. Arguments may hold {node}, {zone}, {provider_id}, {instance} and {internal_ip}.
    Kill {
        nodes: Nodes,
        /// A program and its arguments; there is no shell.
        command: Vec<String>,
        /// Brings the node back.
        undo: Vec<String>,
        /// For each command. Default 5m.
        timeout: Option<Span>,
        /// How long after the undo the Node may take to be Ready. Default 5m.
        ready_timeout: Option<Span>,
        /// Runs the undo after this long, recovered or not.
        hold: Option<Span>,
        #[serde(default)]
        parallel: bool,
    },
    /// Cuts nodes off the network for a time, from a pod on each. Needs `safety.allow_isolate`, and gameday's image.
    Isolate {
        nodes: Nodes,
        /// Default 2m, and at most 15m.
        hold: Option<Span>,
        /// For its pods, which need the host's network and NET_ADMIN. Default: that of -n or the context.
        namespace: Option<Line>,
        /// How long after the hold the Node may take to be Ready. Default 5m.
        ready_timeout: Option<Span>,
        #[serde(default)]
        parallel: bool,
        /// Lets the hold outlast the toleration of pods that no controller would replace.
        #[serde(default)]
        force: bool,
        /// Lets the hold outlast the toleration of pods that would lose an emptyDir.
        #[serde(default)]
        delete_emptydir_data: bool,
    },
    /// A spot reclaim: cordons nodes, and ends their pods whatever their budgets. Needs `safety.allow_preempt`.
    Preempt {
        nodes: Nodes,
        /// The most that a pod gets to stop. Default 15s.
        grace: Option<Span>,
        #[serde(default)]
        parallel: bool,
        /// Default: `grace` and 5m.
        timeout: Option<Span>,
        /// Ends pods that no controller would replace.
        #[serde(default)]
        force: bool,
        /// Ends pods that would lose an emptyDir.
        #[serde(default)]
        delete_emptydir_data: bool,
    },
    /// Sets a workload's replicas, and puts them back afterwards.
    Scale {
        workload: Workload,
        replicas: Whole<0, 100_000>,
        /// Goes ahead although an autoscaler controls the workload.
        #[serde(default)]
        allow_hpa: bool,
    },
    /// Measures any command, such as a node pool upgrade or a rollout.
    Exec {
        /// A program and its arguments; there is no shell.
        command: Vec<String>,
        undo: Option<Vec<String>>,
        /// For each command. Default 5m.
        timeout: Option<Span>,
    },
    /// Waits for a time, or until the targets have recovered.
    Wait(Either<SpanOrZero, WaitUntil>),
}

#[derive(Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum OnTrouble {
    Stop,
    /// Hands the node back, and goes on once the cluster is whole again.
    Continue,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WaitUntil {
    pub until: Until,
    /// Default: `recovery.timeout`.
    pub timeout: Option<Span>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Until {
    Recovered,
}

pub type Nodes = Either<OneOrMore<NodeName>, Criteria>;
pub type Labels = Either<String, BTreeMap<String, String>>;

/// Ready pods of a target, the first by name.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Pods {
    /// A target's name.
    pub of: Line,
    /// Default 1.
    pub count: Option<Count>,
}

/// Nodes that meet all of these.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Criteria {
    /// A map, or a selector in kubectl's syntax.
    pub labels: Option<Labels>,
    pub zone: Option<Line>,
    /// A target's name. The node with most of its endpoints comes first.
    pub hosting: Option<Line>,
    /// Default 1.
    pub count: Option<Count>,
    #[serde(default)]
    pub random: bool,
    /// Repeats a random choice.
    pub seed: Option<Whole<0, { u64::MAX }>>,
    /// In a drain or an isolate: as few nodes as test every target at its worst, chosen afresh after each one.
    #[serde(default)]
    pub covering: bool,
}

/// When to stop early and restore.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Abort {
    /// A gap has been open this long.
    pub gap: Option<Span>,
    pub error_rate: Option<Either<Percent, ErrorRate>>,
    pub max_duration: Option<Span>,
    pub check: Option<Check>,
    /// An alert with these labels is firing. It needs `prometheus`.
    pub alerts: Option<Labels>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ErrorRate {
    pub above: Percent,
    /// Default 10s.
    pub over: Option<Span>,
}

/// A URL or a command that must go on passing.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Check {
    pub url: Option<Secret>,
    pub command: Option<Vec<String>>,
    #[serde(default)]
    #[schemars(with = "HeaderMap")]
    pub headers: Headers,
    pub expect: Option<Expect>,
    /// Default 5s.
    pub every: Option<Span>,
    /// Default 5s.
    pub timeout: Option<Span>,
}

/// Guards: a run that breaks one is refused.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Safety {
    /// The kubeconfig context that this playbook is for.
    pub context: Option<Line>,
    /// The UID of the kube-system namespace. It also works inside the cluster.
    pub cluster_uid: Option<Line>,
    /// Nodes unavailable at once, counting those already down or cordoned. Default 1.
    pub max_nodes: Option<Whole<1, 100_000>>,
    pub window: Option<Window>,
    pub allow_delete: bool,
    pub allow_isolate: bool,
    pub allow_preempt: bool,
    /// Lets `gameday prove` apply a fix.
    pub allow_fix: bool,
    pub allow_control_plane: bool,
    /// Allows the node that gameday itself runs on.
    pub allow_own_node: bool,
    /// Lets an empty selector stand for every node.
    pub allow_empty_selector: bool,
    /// Goes ahead although a dead run's marks are on some Node.
    pub allow_stale_marks: bool,
}

/// Working hours. Outside them a run is refused, and at their end it stops.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Window {
    /// Default: every day.
    pub days: Option<OneOrMore<Day>>,
    pub from: TimeOfDay,
    /// If earlier than `from`, on the next day.
    pub to: TimeOfDay,
    pub timezone: Zone,
    /// Dates on which it stays closed.
    pub except: Option<OneOrMore<Date>>,
}

/// The server whose alerts the report sets beside each gap.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "`{url: ...}`")]
pub struct Prometheus {
    /// The server's own, with no path of its API.
    pub url: Secret,
    #[serde(default)]
    #[schemars(with = "HeaderMap")]
    pub headers: Headers,
    /// The labels of the alerts that count, as a map or in kubectl's syntax. Default: every alert.
    #[serde(rename = "match")]
    pub matching: Option<Labels>,
}

/// Told when a drill starts and ends, or is refused.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "`{url: ...}`")]
pub struct Webhook {
    pub url: Secret,
    /// Default json.
    pub format: Option<Format>,
    #[serde(default)]
    #[schemars(with = "HeaderMap")]
    pub headers: Headers,
}

#[derive(Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Json,
    Slack,
}
