//! The journal's records. These are a stored format: add fields with defaults, never change one.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::requests::Batch;
use super::{AlertChange, AlertSetting, ProbeNews, ProbeSettings, migration, tolerant};
use crate::model::{
    Change, DoubtId, Expected, Finding, InterferenceKind, LeftOut, Manner, Mode, Objectives, Parameters, Place,
    Recovery, RequestPath, Rescale, RoutingSetting, Sampling, ServiceLoss, StepKind, StepOutcome, Stop, Time,
    Uncovered, Verdict, WorkloadLoss, WorkloadProfile,
};

/// The version of the journal and of `result.json`.
pub const FORMAT: u32 = 1;

/// One line of `journal.jsonl`. The first holds the header.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub t: Time,
    #[serde(flatten, deserialize_with = "tolerant::record")]
    pub record: Record,
}

/// One thing that a run saw or did.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Record {
    Header(Box<Header>),
    Requests(Batch),
    /// `place` is an index into the header's `probes`.
    Probe {
        place: usize,
        #[serde(deserialize_with = "tolerant::or_default")]
        news: ProbeNews,
    },
    /// Time has passed. A run writes these while it has probes, or a target that sends nothing.
    Tick,

    /// A change to a target's merged EndpointSlices. The first one lists them all.
    Endpoints {
        target: usize,
        changed: Vec<EndpointState>,
        removed: Vec<String>,
    },
    /// The replicas that the workloads behind a target now ask for.
    Desired {
        target: usize,
        replicas: u32,
    },
    /// A rollout of a workload behind a target has begun, or the last one has ended.
    Rollout {
        target: usize,
        under_way: bool,
    },
    Pod(PodState),
    PodGone {
        uid: String,
    },
    Node(NodeState),
    NodeGone {
        name: String,
    },
    /// A node's kubelet renewed its Lease, `age` before this record.
    Heartbeat {
        node: String,
        lease_s: u32,
        age: Duration,
    },
    /// A node has stopped being Ready or has gone, and this is when its last heartbeat was heard.
    LastHeartbeat {
        node: String,
        lease_s: u32,
        heard: Time,
    },
    /// The watch on a node's Lease has broken, so that its silence shows nothing.
    HeartbeatsUnseen {
        node: String,
    },
    Event(ClusterEvent),
    Edited(Edit),

    /// The run follows this workload from now on. A later profile of it only adds a missing `setup`.
    Workload(Box<WorkloadProfile>),
    WorkloadConfig(WorkloadConfig),
    WorkloadPod(Box<WorkloadPod>),
    /// A warning about a followed workload or one of its pods.
    WorkloadWarning(ClusterEvent),
    /// A followed Job has ended, with the cluster's words if it failed.
    JobEnded {
        workload: String,
        failure: Option<String>,
    },
    /// The watch on all the cluster's pods is up, or has broken. It is down until the first of these.
    WorkloadsInSight {
        seen: bool,
    },

    /// A target's endpoints have not been seen since `since`.
    WatchLost {
        target: usize,
        since: Time,
    },
    WatchResumed {
        target: usize,
    },

    /// Prometheus has this many alerting rules, evaluated at most `interval` apart.
    AlertRules {
        count: usize,
        interval: Duration,
    },
    Alert(AlertChange),
    /// Prometheus has answered, for the first time or again, and what it said has been recorded.
    AlertsInSight,
    /// It has not answered since `since`.
    AlertsUnseen {
        since: Time,
    },

    RoundBegan {
        round: u32,
    },
    /// `step` counts the steps begun, over all rounds.
    StepBegan {
        step: usize,
        kind: StepKind,
        nodes: Vec<String>,
        detail: String,
    },
    StepEnded {
        step: usize,
        outcome: StepOutcome,
        detail: Option<String>,
    },
    FaultBegan(FaultStart),
    /// The last fault's action is over; recovery may still be under way.
    FaultApplied,
    /// The last fault's drain was given up on, and the step goes on.
    FaultBlocked {
        detail: String,
    },
    /// As things stand, no drain will test a target at its worst.
    Uncovered {
        target: usize,
        #[serde(deserialize_with = "tolerant::or_default")]
        why: Uncovered,
    },
    /// A watch has seen gaps open for these targets, by name.
    GapsOpened {
        targets: Vec<String>,
    },
    /// The API accepted a pod's eviction.
    Evicted {
        pod: String,
        uid: String,
    },
    /// The API accepted a pod's deletion, with this long to stop and whatever its budget.
    Reclaimed {
        pod: String,
        uid: String,
        grace_s: u64,
    },
    /// While a node was cut off, its kernel dropped this many packets that were on their way to its pods.
    PacketsDropped {
        node: String,
        packets: u64,
    },
    /// A pod's eviction waits for a budget, until that pod is `Evicted` or the step ends.
    Blocked {
        pod: String,
        uid: String,
        budget: String,
    },
    /// A drain found new pods on its node and left them, since they tolerate the cordon or someone has lifted it.
    PodsReturned,
    Command(CommandRun),
    /// The command of change `id`, or its undo, has got this far.
    CommandState {
        id: usize,
        undo: bool,
        #[serde(flatten)]
        state: super::CommandState,
    },
    /// Written before the change is made, so that it can be undone after any death.
    Changing {
        id: usize,
        change: Change,
    },
    /// A `Changing` whose change this version cannot read. It is owed all the same.
    #[serde(rename = "changing", skip_deserializing)]
    UnknownChange {
        id: usize,
        change: serde_json::Value,
    },
    /// `early` undoing cuts a recovery short: after an abort, or a failed or blocked step.
    Undoing {
        id: usize,
        early: bool,
    },
    /// `by_hand` is the command that finishes a failed undo.
    Undone {
        id: usize,
        ok: bool,
        detail: Option<String>,
        by_hand: Option<String>,
    },
    /// The runner has begun a wait that lasts at most `limit`.
    Waiting {
        what: String,
        limit: Duration,
    },
    /// The runner's wait for recovery ran out.
    RecoveryTimedOut,
    Stopped(Stop),
    Findings {
        findings: Vec<Finding>,
        not_checked: Vec<String>,
    },
    Note {
        text: String,
    },
    /// The verdict as the run gave it. A journal without one is incomplete.
    End {
        verdict: Verdict,
        /// How many lines lie between the header and this one. `None` in a journal from before this field.
        #[serde(default)]
        entries: Option<u64>,
    },

    /// Written by a later version.
    #[serde(other)]
    Unknown,
}

/// The first record of a journal: all that is fixed before the load starts.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub format: u32,
    pub playbook: String,
    pub hypothesis: Option<String>,
    pub started_at: DateTime<Utc>,
    pub setting: Setting,
    pub recovery: Recovery,
    pub targets: Vec<TargetInfo>,
    pub control: Option<Pace>,
    /// Where the probes began. Empty if the runner sends the requests itself.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub probes: Vec<Place>,
    /// The first round's steps as they were planned. Empty in a journal from before this field.
    #[serde(default)]
    pub steps: Vec<StepInfo>,
    /// `objectives.bystanders.max_down`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_bystander_down: Option<Duration>,
    /// The Services that `rehearse` or `watch` found, and made no target of.
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "tolerant::or_default")]
    pub left_out: Vec<LeftOut>,
    /// `None` if the run follows no alerts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub alerts: Option<AlertSetting>,
}

impl Header {
    /// That of a run which sends no request and has no step.
    pub fn without_load(playbook: &str, started_at: DateTime<Utc>, setting: Setting, recovery: Recovery) -> Self {
        Self {
            format: FORMAT,
            playbook: playbook.to_owned(),
            hypothesis: None,
            started_at,
            setting,
            recovery,
            targets: Vec::new(),
            control: None,
            probes: Vec::new(),
            steps: Vec::new(),
            max_bystander_down: None,
            left_out: Vec::new(),
            alerts: None,
        }
    }
}

/// A step, before it has begun.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StepInfo {
    pub kind: StepKind,
    pub nodes: Vec<String>,
    pub subject: String,
}

/// Who ran what, where.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Setting {
    pub run: String,
    pub operator: String,
    pub context: String,
    pub server: String,
    pub cluster_uid: String,
    pub kubernetes: String,
    pub gameday: String,
    pub in_cluster: bool,
    /// Set if any selection was random.
    pub seed: Option<u64>,
    pub rounds: u32,
    pub mode: Mode,
    /// The run is too large for its result to pair every target with every fault. It has the pairs in which anything
    /// happened, and latency over longer periods.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub sparse: bool,
    /// It ran with a fix that `prove` had put in place, and so says nothing of the cluster as it is.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub with_fix: bool,
    /// The command that repeats the run.
    pub command: String,
}

/// A target, as the run was set up to measure it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TargetInfo {
    pub name: String,
    /// `namespace/name`, if its endpoints are watched.
    pub service: Option<String>,
    pub probe: ProbeSettings,
    pub pace: Pace,
    pub objectives: Objectives,
    pub workloads: Vec<WorkloadConfig>,
    #[serde(default, deserialize_with = "tolerant::or_default")]
    pub path: RequestPath,
    /// The doubts that the playbook waives.
    #[serde(default)]
    pub accept: Vec<DoubtId>,
}

impl TargetInfo {
    /// The slots in which each client asks each of its pods once; `None` unless clients stay with a dead pod.
    pub fn slots_in_a_turn(&self, pods: usize) -> Option<usize> {
        let Some(Sampling::Connections(pool)) = self.probe.sampling else { return None };
        let each = if self.path.reaches_every_pod { pods } else { 1 };
        let clients = pool.saturating_mul(self.probe.places.max(1));
        self.probe.protocol.stays_with_a_pod(self.probe.connections).then(|| clients.saturating_mul(each))
    }

    /// Whether its Service keeps each client to the pods on the client's own node.
    pub fn is_node_local(&self) -> bool {
        self.path
            .confinements
            .iter()
            .any(|it| it.by == RoutingSetting::InternalTrafficPolicy && Some(&it.service) == self.service.as_ref())
    }

    /// Requests a second from any one place.
    pub fn rate_at_a_place(&self) -> f64 {
        self.pace.rate / self.probe.places.max(1) as f64
    }
}

/// The schedule of a series of requests.
/// Slot `n` is due at `origin + n / rate`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Pace {
    pub origin: Time,
    pub rate: f64,
    pub gap_merge: Duration,
}

/// A workload's configuration, which `compare` sets side by side to say what changed between two runs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WorkloadConfig {
    /// `Deployment shop/checkout`.
    pub object: String,
    /// Flattened, with keys that are or start with `replicas`, `template.`, `spread.` or `budget.`.
    /// Values that could be secret are digests.
    pub settings: Arc<BTreeMap<String, String>>,
    /// The id of the key that made the digests. `None` in a run from before they had one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest_key: Option<String>,
    /// Those of its ConfigMaps and its Services, with keys that start with `configmap.` or `service.`. `None` if they
    /// could not all be read, and in a run from before this field.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub related: Option<BTreeMap<String, String>>,
    /// Whether its spread rules do anything to keep its own pods apart. `None` in a run from before this field.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub is_kept_apart: Option<bool>,
}

impl WorkloadConfig {
    /// What a setting's value begins with if it is a digest.
    pub const DIGEST: &str = "(digest ";
    /// The values that are stored as they are under any key, since they can be no secret.
    pub const NEVER_HIDDEN: [&str; 3] = ["", "true", "false"];
}

/// One of a Service's endpoints.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct EndpointState {
    /// The pod's UID, or else the address.
    pub id: String,
    /// The pod's name, or else the address.
    pub name: String,
    pub node: Option<String>,
    /// `serving && !terminating`.
    pub ready: bool,
    /// It is not ready, but can still get requests: it serves while it terminates, or is published whatever its state.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub lingers: bool,
    /// It lingers for the first of those reasons.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub still_serves: bool,
}

/// A pod behind a target, or of a followed workload.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PodState {
    pub uid: String,
    /// `namespace/name`.
    pub name: String,
    /// The targets whose Service selects it.
    pub targets: Vec<usize>,
    pub node: Option<String>,
    /// Every container has started.
    pub running: bool,
    pub ready: bool,
    pub terminating: bool,
    /// Its containers have exited for good.
    pub exited: bool,
    /// Why it is not running, in the cluster's words.
    pub trouble: Option<String>,
    /// The scheduler has turned it away, from some nodes for want of room.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub lacks_room: bool,
    /// Kubernetes itself is removing it, as when it is preempted or its node is down.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub pushed_out: bool,
    /// Someone has had it evicted through the Eviction API.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub evicted: bool,
    /// How long it stays on an unreachable node; `None` is for ever.
    pub toleration_s: Option<u64>,
    /// `None` in a journal from before this field.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workload: Option<String>,
    /// The scheduler is removing it to make room for a pod of higher priority.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub preempted: bool,
    /// The node on which the scheduler is making room for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nominated: Option<String>,
    /// Its containers are ready, and a readiness gate is not.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub gated: bool,
    /// It was told to stop, and a container had to be killed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub killed: bool,
}

/// A change to a pod of a followed workload. The pods that never change are only counted.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WorkloadPod {
    pub pod: PodState,
    /// It is no change, but the state that the pod has had since before it was first recorded.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub standing: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub gone: bool,
    /// The workload's pods that are now ready and not terminating.
    pub ready: usize,
    /// The same for each Service that selects this pod or just did, whichever workloads its pods are of.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub serving: BTreeMap<String, usize>,
}

impl PodState {
    /// Whether a Service would list it as a ready endpoint.
    pub fn is_serving(&self) -> bool {
        self.ready && !self.terminating && !self.exited
    }
}

/// A node.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeState {
    pub name: String,
    pub zone: Option<String>,
    pub ready: bool,
    pub cordoned: bool,
    /// It has the `NoExecute` taint of an unreachable or unready node.
    pub evicting: bool,
    /// An autoscaler has marked it for removal.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub retiring: bool,
    /// The client that cordoned it, where `managedFields` shows that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cordoned_by: Option<String>,
    /// A digest of its labels and taints, which tells only that they have changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scheduling_digest: Option<u32>,
}

/// A change to a workload or a budget, whoever made it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Edit {
    pub change: InterferenceKind,
    /// `Deployment`.
    pub kind: String,
    /// `namespace/name`.
    pub name: String,
    pub replicas: Option<Rescale>,
    /// The client that made it, where `managedFields` shows that.
    pub by: Option<String>,
    /// The targets that the workload is behind.
    pub targets: Vec<usize>,
}

/// A Kubernetes Event.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ClusterEvent {
    /// `Pod shop/checkout-1`.
    pub object: String,
    /// Empty unless the object is a pod.
    pub uid: String,
    pub reason: String,
    pub message: String,
    pub warning: bool,
    /// The workload that the object is, or is part of. `None` in a journal from before this field.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workload: Option<String>,
}

/// A fault, as it stood when it began.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FaultStart {
    pub step: usize,
    pub kind: StepKind,
    pub nodes: Vec<String>,
    /// Whatever else defines the fault, such as its command; never a node's name.
    pub options: String,
    /// The same as typed values, for `compare`.
    #[serde(default, deserialize_with = "tolerant::or_default")]
    pub parameters: Parameters,
    /// `None` in a journal from before this field, where the kind implies it.
    #[serde(default, deserialize_with = "tolerant::or_default")]
    pub manner: Option<Manner>,
    /// The UIDs of the pods that it takes away by name, whatever their nodes.
    #[serde(default)]
    pub victims: Vec<String>,
    /// The pods that it takes away, DaemonSet and mirror pods aside.
    pub displaced: usize,
    /// Each Service that it takes ready pods of. `None` where that is not known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub services: Option<Vec<ServiceLoss>>,
    /// Each workload that it takes pods of. `None` where that is not known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workloads: Option<Vec<WorkloadLoss>>,
    /// The UIDs of pods on its nodes that a drain leaves alone.
    pub spared: Vec<String>,
    /// For `scale`: the ready endpoints now wanted, by target.
    pub wanted: Vec<(usize, u32)>,
    pub predictions: Vec<Prediction>,
    /// In a rehearsal: the targets that have most of their own placement on its node.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub worst_for: Vec<usize>,
    /// Its nodes run on, cut off for a set time, which stands in for their death.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_partition: bool,
}

impl FaultStart {
    /// A fault of a step, with nothing yet said of what it hits.
    pub fn new(step: usize, kind: StepKind, manner: Manner) -> Self {
        Self {
            step,
            kind,
            manner: Some(manner),
            nodes: Vec::new(),
            victims: Vec::new(),
            options: String::new(),
            parameters: Parameters::new(),
            displaced: 0,
            services: None,
            workloads: None,
            spared: Vec::new(),
            wanted: Vec::new(),
            predictions: Vec::new(),
            worst_for: Vec::new(),
            is_partition: false,
        }
    }

    /// How it takes pods away, whichever version recorded it.
    pub fn manner(&self) -> Manner {
        self.manner.unwrap_or_else(|| migration::manner(self.kind))
    }

    /// Whether it is aimed at this endpoint.
    pub fn hits(&self, endpoint: &EndpointState) -> bool {
        self.takes(&endpoint.id, endpoint.node.as_ref())
    }

    /// Whether it is aimed at a pod: as one of its victims, or as one on its nodes that it does not spare.
    pub fn takes(&self, uid: &String, node: Option<&String>) -> bool {
        self.victims.contains(uid) || (node.is_some_and(|node| self.nodes.contains(node)) && !self.spared.contains(uid))
    }
}

/// What the plan expected a fault to do to a target.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Prediction {
    pub target: usize,
    pub expected: Expected,
    /// "removes 3 of 3 ready endpoints of shop/checkout; no budget"
    pub text: String,
}

/// A command of the playbook's that has ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CommandRun {
    pub command: Vec<String>,
    pub undo: bool,
    pub ok: bool,
    /// `exit 0`, `timed out after 60 s`.
    pub status: String,
    /// The end of its stdout and stderr.
    pub output: String,
}
