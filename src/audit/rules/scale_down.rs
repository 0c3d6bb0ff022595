//! What keeps an autoscaler from removing a node. Its rules are not those of a drain.

use std::collections::{BTreeMap, BTreeSet};

use chrono::TimeDelta;

use super::{CLUSTER, Findings, Fix, finding};
use crate::audit::autoscaler::Status;
use crate::audit::result::{NodeUse, Outlook, Pin, PinCause, whole_percent};
use crate::audit::survey::Survey;
use crate::k8s::objects::{DO_NOT_DISRUPT, Node, Pod, PodVolume, Resource, Resources, SCALE_DOWN_DISABLED};
use crate::k8s::sim::budget::{Standing, terms};
use crate::k8s::sim::index::{Index, NodeId, PodId};
use crate::model::{Finding, Severity};
use crate::text::some_of;

const RULE: &str = "scale-down-blocked";
const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
const SAFE_VOLUMES: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";
const DAEMONSET_POD: &str = "cluster-autoscaler.kubernetes.io/daemonset-pod";
const GPU: &str = "nvidia.com/gpu";
/// From this version a kube-system pod with no budget holds its node only until it is this old.
const SYSTEM_POD_GRACE: (u32, TimeDelta) = (33, TimeDelta::hours(1));

pub fn check(survey: &Survey<'_>, threshold: f64, findings: &mut Findings) -> Vec<NodeUse> {
    let (index, snapshot) = (survey.index, survey.index.snapshot);
    if !snapshot.has(Resource::Pods) {
        return Vec::new();
    }
    let is_tight = snapshot.budgets.iter().map(|budget| Standing::of(budget, index).allowed() == 0).collect();
    let examiner = Examiner { survey, index, is_tight, threshold };
    let has_autoscaler = index.has_autoscaler();
    let mut uses = Vec::new();
    for (id, node) in snapshot.nodes.iter().enumerate().filter(|(_, node)| !node.is_control_plane()) {
        let used = examiner.examine(id);
        if let Some(found) = describe(node, &used, has_autoscaler) {
            findings.add(&node.metadata, found);
        }
        uses.push(used);
    }
    let groups = Status::of(snapshot).unwrap_or_default().groups;
    let floors = groups
        .iter()
        .filter(|it| it.is_at_minimum())
        .map(|it| format!("{} ({})", it.short_name(), it.target.unwrap_or(0)));
    let floors = some_of(floors, 5);
    if !floors.is_empty() && uses.iter().any(|used| used.outlook == Outlook::Removable) {
        let message =
            format!("Some nodes could go, but none will from a node group that is at its minimum size: {floors}.");
        let fix = Fix::words("Lower the group's minimum size, if it is higher than you meant.");
        findings.add_for_cluster(snapshot, finding(RULE, Severity::Info, CLUSTER.into(), message, fix));
    }
    uses.sort_by_key(|used| used.outlook);
    uses
}

struct Examiner<'a> {
    survey: &'a Survey<'a>,
    index: &'a Index<'a>,
    /// By budget: whether it allows no eviction.
    is_tight: Vec<bool>,
    threshold: f64,
}

impl Examiner<'_> {
    fn examine(&self, id: NodeId) -> NodeUse {
        let (index, node) = (self.index, self.index.node(id));
        let mut requested = Resources::default();
        let (mut pins, mut overridden) = (Vec::new(), Vec::new());
        for &pod_id in &index.pods_on[id] {
            let pod = index.pod(pod_id);
            requested.add(&pod.spec.requests());
            let is_overridden = pod.metadata.annotation(SAFE_TO_EVICT) == Some("true") && !node.is_karpenters();
            for (cause, detail) in self.holds(pod_id, node) {
                let is_lifted = is_overridden && cause != PinCause::DoNotDisrupt && !self.is_orphan(pod);
                if is_lifted { &mut overridden } else { &mut pins }.push(Pin { pod: pod.key(), cause, detail });
            }
        }
        for (pod, why) in &self.survey.trials[id].removed {
            let detail = format!("nowhere else to fit ({why})");
            pins.push(Pin { pod: index.pod(*pod).key(), cause: PinCause::NoRoom, detail });
        }
        let allocatable = |name| node.status.allocatable.get(name);
        let share = |name| (allocatable(name) > 0).then(|| requested.get(name) as f64 / allocatable(name) as f64);
        let (cpu, memory, gpu) = (share("cpu").unwrap_or(0.0), share("memory").unwrap_or(0.0), share(GPU));
        let threshold = (!node.is_karpenters()).then_some(self.threshold);
        let outlook = if opt_out(node).is_some() {
            Outlook::OptedOut
        } else if threshold.is_some_and(|threshold| gpu.unwrap_or(cpu.max(memory)) >= threshold) {
            Outlook::Busy
        } else if pins.is_empty() {
            Outlook::Removable
        } else {
            Outlook::Pinned
        };
        NodeUse { name: node.name().into(), cpu, memory, gpu, threshold, outlook, pins, overridden }
    }

    /// Every reason for which a pod holds its node, since mending the first would only uncover the next.
    fn holds(&self, id: PodId, node: &Node) -> Vec<(PinCause, String)> {
        let (snapshot, pod) = (self.index.snapshot, self.index.pod(id));
        let mut holds = Vec::new();
        if !pod.is_active() {
            return holds;
        }
        let may_be_karpenters = node.is_karpenters() || snapshot.autoscaler_status.is_none();
        if may_be_karpenters && self.asks_not_to_be_disrupted(pod) {
            holds.push((PinCause::DoNotDisrupt, format!("the annotation `{DO_NOT_DISRUPT}`")));
        }
        if pod.belongs_to_node() || pod.metadata.annotation(DAEMONSET_POD) == Some("true") {
            return holds;
        }
        if !node.is_karpenters() {
            holds.extend(self.lack_of_controller(pod).map(|detail| (PinCause::NoController, detail)));
            if pod.metadata.namespace == "kube-system"
                && self.index.budgets_of[id].is_empty()
                && snapshot.has(Resource::Budgets)
            {
                let (version, grace) = SYSTEM_POD_GRACE;
                let is_timed = node.minor_version().is_some_and(|minor| minor >= version);
                if is_timed && self.age(pod).is_some_and(|age| age > grace) {
                    return holds;
                }
                let until = if is_timed { ", until it is an hour old" } else { "" };
                holds.push((PinCause::KubeSystem, format!("in kube-system with no budget{until}")));
            }
            if pod.metadata.annotation(SAFE_TO_EVICT) == Some("false") {
                holds.push((PinCause::NotSafeToEvict, "the annotation `safe-to-evict: \"false\"`".into()));
            }
            holds.extend(
                local_storage(pod).map(|volumes| (PinCause::LocalStorage, format!("local storage ({volumes})"))),
            );
        }
        for budget in self.index.budgets_of[id].iter().filter(|it| self.is_tight[**it]).map(|it| &snapshot.budgets[*it])
        {
            holds.push((
                PinCause::Budget,
                format!("budget {} ({}) allows no eviction", budget.metadata.key(), terms(budget)),
            ));
        }
        holds
    }

    fn age(&self, pod: &Pod) -> Option<TimeDelta> {
        pod.metadata.creation_timestamp.map(|created| self.index.snapshot.taken_at - created)
    }

    /// The annotation is `"true"`, or a length of time from the pod's start.
    fn asks_not_to_be_disrupted(&self, pod: &Pod) -> bool {
        pod.metadata.annotation(DO_NOT_DISRUPT).is_some_and(|value| match humantime::parse_duration(value) {
            Ok(span) => self.age(pod).and_then(|age| age.to_std().ok()).is_none_or(|age| age < span),
            Err(_) => value == "true",
        })
    }

    fn lack_of_controller(&self, pod: &Pod) -> Option<String> {
        match pod.metadata.controller().map(|owner| owner.kind.as_str()) {
            None => Some("no controller".into()),
            Some(kind) if self.is_orphan(pod) => Some(format!("no controller, as its {kind} is gone")),
            Some("ReplicaSet" | "ReplicationController" | "Job" | "StatefulSet") => None,
            Some(kind) => Some(format!("no controller that the autoscaler knows ({kind})")),
        }
    }

    fn is_orphan(&self, pod: &Pod) -> bool {
        let snapshot = self.index.snapshot;
        pod.metadata.controller().is_some_and(|owner| {
            let is_read = |it: &Resource| {
                it.describes(&owner.kind, Some(&owner.api_version))
                    && snapshot.has(*it)
                    && !snapshot.partial.contains_key(it)
            };
            [Resource::ReplicaSets, Resource::StatefulSets].iter().any(is_read)
                && self.index.workload(&owner.kind, &pod.metadata.namespace, &owner.name).is_none()
        })
    }
}

fn local_storage(pod: &Pod) -> Option<String> {
    let is_waived = |volume: &PodVolume| {
        pod.metadata.annotation(SAFE_VOLUMES).is_some_and(|names| names.split(',').any(|name| name == volume.name))
    };
    let is_local = |volume: &PodVolume| {
        volume.host_path.is_some() || volume.empty_dir.as_ref().is_some_and(|dir| dir.medium != "Memory")
    };
    let names: Vec<_> =
        pod.spec.volumes.iter().filter(|it| is_local(it) && !is_waived(it)).map(|it| &it.name).collect();
    (!names.is_empty()).then(|| some_of(names, 3))
}

fn opt_out(node: &Node) -> Option<&'static str> {
    let key = if node.is_karpenters() { DO_NOT_DISRUPT } else { SCALE_DOWN_DISABLED };
    (node.metadata.annotation(key) == Some("true")).then_some(key)
}

fn describe(node: &Node, used: &NodeUse, has_autoscaler: bool) -> Option<Finding> {
    // That a busy node's pods fit nowhere else is no surprise.
    let is_notable = |pin: &Pin| used.outlook != Outlook::Busy || pin.cause != PinCause::NoRoom;
    if used.outlook != Outlook::OptedOut && !used.pins.iter().any(is_notable) {
        return None;
    }
    let gpu = used.gpu.map_or(String::new(), |gpu| format!(" ({} of its GPUs, which alone count)", whole_percent(gpu)));
    let against = used
        .threshold
        .map_or("; Karpenter has no threshold".into(), |it| format!(", against a threshold of {}", whole_percent(it)));
    let mut sentences = vec![format!(
        "Its pods request {} of its CPU and {} of its memory{gpu}{against}.",
        whole_percent(used.cpu),
        whole_percent(used.memory)
    )];
    let mut remedies = Vec::new();
    if let Some(key) = opt_out(node) {
        sentences.push(format!("The node has the annotation `{key}`."));
        remedies.push("Remove the node's annotation, unless a drill is running.");
    }
    sentences.extend(listed(&used.pins).map(|pins| format!("It is likely pinned by {pins}.")));
    sentences.extend(listed(&used.overridden).map(|pins| format!("`safe-to-evict: \"true\"` overrides {pins}.")));
    remedies.extend(used.pins.iter().map(|pin| pin.cause).collect::<BTreeSet<_>>().into_iter().map(remedy));
    remedies.push("Probes, traffic and real usage play no part.");
    let severity = if has_autoscaler && used.outlook == Outlook::Pinned { Severity::Low } else { Severity::Info };
    let names = used.pins.iter().map(|pin| pin.pod.clone()).collect::<BTreeSet<_>>().into_iter().collect();
    let object = format!("Node {}", node.name());
    Some(Finding { names, ..finding(RULE, severity, object, sentences.join(" "), Fix::words(remedies.join(" "))) })
}

fn listed(pins: &[Pin]) -> Option<String> {
    let mut by_reason = BTreeMap::<_, Vec<_>>::new();
    for pin in pins {
        by_reason.entry((pin.cause, &pin.detail)).or_default().push(&pin.pod);
    }
    let clauses: Vec<_> =
        by_reason.into_iter().map(|((_, detail), pods)| format!("{}: {detail}", some_of(pods, 3))).collect();
    (!clauses.is_empty()).then(|| clauses.join("; "))
}

fn remedy(cause: PinCause) -> &'static str {
    match cause {
        PinCause::NoController => {
            "Run the pod from a Deployment or Job, or annotate it `cluster-autoscaler.kubernetes.io/safe-to-evict: \"true\"`."
        }
        PinCause::KubeSystem => "Give the kube-system pods a budget that allows an eviction.",
        PinCause::NotSafeToEvict | PinCause::DoNotDisrupt => {
            "Remove the pod's annotation, or gather such pods in a pool of their own."
        }
        PinCause::LocalStorage => {
            "If the data may be lost, name the volumes in the pod's annotation `cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes`."
        }
        PinCause::Budget => "Loosen the budget, or add a replica.",
        PinCause::NoRoom => "Lower the requests, or relax the rules that keep the pods off the other nodes.",
    }
}
