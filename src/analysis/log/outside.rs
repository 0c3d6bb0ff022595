//! Tells what others changed from what the run did itself.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::TargetLog;
use super::cluster::{ClusterLog, PodLog};
use super::endpoints::WATCH_LAG;
use super::runner::{FaultLog, RunnerLog};
use crate::journal::{Edit, NodeState, PodState, Record};
use crate::model::{Change, InterferenceKind as Kind, Manner, Rescale, Time};

/// The nodes that are heard of this soon after the first were there from the start.
const LISTING: Duration = Duration::from_secs(1);

/// One change that the run did not make.
#[derive(Debug, Clone, PartialEq)]
pub struct OutsideChange {
    pub at: Time,
    pub kind: Kind,
    /// `Node`, `Deployment`.
    pub object_kind: String,
    /// With its namespace, if it has one.
    pub name: String,
    pub by: Option<String>,
    pub replicas: Option<Rescale>,
    /// The targets whose workload or pod it is, or that had a ready endpoint on the node.
    pub targets: Vec<usize>,
}

/// The changes of others, and what is needed to recognise the run's own.
#[derive(Clone, Default)]
pub struct OutsideLog {
    /// In order of time.
    pub changes: Vec<OutsideChange>,
    /// The nodes that others have taken out since the run began, and that are not back.
    pub lost: BTreeSet<String>,
    /// Nodes that were added and have yet to be Ready, or that are being removed in good order.
    pub in_transit: BTreeSet<String>,
    /// The writes of the run's that a watch has yet to show.
    awaited: BTreeSet<OwnWrite>,
    /// The nodes that the run has killed or deleted, each with whether it has begun to bring it back.
    downed: BTreeMap<String, bool>,
    /// Until when a command of the run's may be writing.
    command_until: Time,
    first_node: Option<Time>,
    /// The targets whose controller has had cause, in this round, to delete pods.
    resized: BTreeSet<usize>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum OwnWrite {
    Cordon { node: String, on: bool },
    Scale { resource: String, name: String, to: u32 },
}

/// The rest of the log, as it stood before a record.
pub(super) struct Known<'a> {
    pub runner: &'a RunnerLog,
    pub cluster: &'a ClusterLog,
    pub targets: &'a [TargetLog],
}

impl OutsideChange {
    /// Whether it is about this object, which is given as `Deployment shop/checkout`.
    pub fn is_about(&self, object: &str) -> bool {
        object.split_once(' ') == Some((&self.object_kind, &self.name))
    }

    pub fn is_scale_in(&self) -> bool {
        self.replicas.is_some_and(|replicas| replicas.to < replicas.from)
    }

    fn new(at: Time, kind: Kind, object_kind: &str, name: &str, targets: Vec<usize>) -> Self {
        Self { at, kind, object_kind: object_kind.to_owned(), name: name.to_owned(), by: None, replicas: None, targets }
    }
}

impl OutsideLog {
    /// The changes from `from` to `to`, both included.
    pub fn between(&self, from: Time, to: Time) -> &[OutsideChange] {
        let later = &self.changes[self.changes.partition_point(|change| change.at < from)..];
        &later[..later.partition_point(|change| change.at <= to)]
    }

    /// Takes in a record, and returns the last change of someone else's that it shows.
    pub(super) fn add(&mut self, at: Time, record: &Record, known: &Known<'_>) -> Option<&OutsideChange> {
        let before = self.changes.len();
        match record {
            Record::Node(state) => self.see_node(at, state, known),
            Record::NodeGone { name } => self.see_node_go(at, name, known),
            Record::Edited(edit) => self.see_edit(at, edit, known),
            Record::Pod(state) if state.terminating => self.see_pod_go(at, &state.uid, Some(state), known),
            Record::PodGone { uid } => self.see_pod_go(at, uid, None, known),
            record => self.see_own_act(at, record, known),
        }
        self.changes[before..].last()
    }

    fn see_own_act(&mut self, at: Time, record: &Record, known: &Known<'_>) {
        match record {
            Record::Changing { change, .. } => self.expect(change, false),
            Record::Undoing { id, .. } => {
                let Some(change) = known.runner.changes.get(id).and_then(|logged| logged.change.as_ref()) else {
                    return;
                };
                self.expect(change, true);
            }
            Record::FaultBegan(start) => {
                // The guards have just counted the nodes afresh, and a deleted one is no longer among them.
                self.lost.retain(|node| known.cluster.node_state(node).is_some());
                self.downed.retain(|node, returning| !(*returning && known.is_ready(node)));
                self.resized.extend(start.wanted.iter().map(|(target, _)| target));
                if start.manner() == Manner::Rolling {
                    self.command_until = Time::MAX;
                    self.resized.extend(0..known.targets.len());
                }
            }
            Record::RoundBegan { round } if *round > 1 => self.resized.clear(),
            Record::Command(_) => self.command_until = self.command_until.min(at + WATCH_LAG),
            _ => {}
        }
    }

    /// Notes what a change, or its undo, will make the watches show.
    fn expect(&mut self, change: &Change, undo: bool) {
        match change {
            Change::Cordon { node, .. } => {
                self.awaited.insert(OwnWrite::Cordon { node: node.clone(), on: !undo });
            }
            Change::Scale { resource, namespace, name, from, to } => {
                let (name, to) = (format!("{namespace}/{name}"), if undo { *from } else { *to });
                self.awaited.insert(OwnWrite::Scale { resource: resource.clone(), name, to });
            }
            Change::Kill { node, .. } | Change::Isolate { node, .. } | Change::DeleteNode { node } => {
                self.downed.insert(node.clone(), undo);
            }
            Change::Exec { .. } => self.command_until = Time::MAX,
            Change::Fix { .. } | Change::LeaseNote { .. } => {}
        }
    }

    fn see_node(&mut self, at: Time, now: &NodeState, known: &Known<'_>) {
        let name = &now.name;
        let is_listing = at <= *self.first_node.get_or_insert(at) + LISTING;
        let is_returning = self.downed.get(name) == Some(&true);
        let Some(was) = known.cluster.node_state(name) else {
            if !is_listing && !is_returning {
                self.lost.remove(name);
                self.in_transit.extend((!now.ready).then(|| name.clone()));
                self.note_node(at, Kind::NodeAdded, name, None, known);
            }
            return;
        };
        if was.cordoned != now.cordoned
            && !self.awaited.remove(&OwnWrite::Cordon { node: name.clone(), on: now.cordoned })
        {
            let kind = if now.cordoned { Kind::Cordon } else { Kind::Uncordon };
            self.note_node(at, kind, name, now.cordoned_by.clone(), known);
        }
        // A new node is labelled, and rid of its start-up taints, as a matter of course.
        let is_new = || {
            self.downed.contains_key(name)
                || self.changes.iter().any(|change| change.kind == Kind::NodeAdded && change.name == *name)
        };
        if was.scheduling_digest != now.scheduling_digest && !is_new() {
            self.note_node(at, Kind::NodeChanged, name, None, known);
        }
        if now.ready && !now.cordoned {
            self.lost.remove(name);
        }
        if was.ready && !now.ready {
            self.see_node_go(at, name, known);
        } else if !was.ready && now.ready && !self.in_transit.remove(name) && !is_returning {
            self.lost.remove(name);
            self.note_node(at, Kind::NodeBack, name, None, known);
        }
    }

    /// A node has stopped being Ready, or has been deleted.
    fn see_node_go(&mut self, at: Time, name: &str, known: &Known<'_>) {
        let Some(was) = known.cluster.node_state(name).filter(|was| was.ready) else { return };
        if self.downed.contains_key(name) || known.is_running_command() {
            return;
        }
        let was_given_notice = was.retiring || (was.cordoned && !known.holds_cordon(name));
        if was_given_notice && known.targets_on(name).is_empty() && !self.lost.contains(name) {
            self.in_transit.insert(name.to_owned());
            self.note_node(at, Kind::NodeRemoved, name, None, known);
        } else {
            self.lost.insert(name.to_owned());
            self.note_node(at, Kind::NodeLost, name, None, known);
        }
    }

    fn note_node(&mut self, at: Time, kind: Kind, name: &str, by: Option<String>, known: &Known<'_>) {
        if !known.is_running_command() {
            self.changes
                .push(OutsideChange { by, ..OutsideChange::new(at, kind, "Node", name, known.targets_on(name)) });
        }
    }

    fn see_edit(&mut self, at: Time, edit: &Edit, known: &Known<'_>) {
        self.resized.extend(&edit.targets);
        let resource = format!("{}s", edit.kind.to_lowercase());
        let scale =
            edit.replicas.map(|replicas| OwnWrite::Scale { resource, name: edit.name.clone(), to: replicas.to });
        if scale.is_some_and(|scale| self.awaited.remove(&scale)) {
            return;
        }
        // A command can write until it ends, and the controllers that it set going can write later still.
        let by = edit.by.as_deref().unwrap_or_default();
        let is_autoscaler = edit.change == Kind::Scale && (by == "kube-controller-manager" || by.contains("autoscal"));
        let is_command_line = by.starts_with("kubectl") || by == "helm";
        if !is_autoscaler && (at <= self.command_until || (known.is_running_command() && !is_command_line)) {
            return;
        }
        let change = OutsideChange::new(at, edit.change, &edit.kind, &edit.name, edit.targets.clone());
        self.changes.push(OutsideChange { by: edit.by.clone(), replicas: edit.replicas, ..change });
    }

    /// A pod is terminating, or with no `state` is gone.
    fn see_pod_go(&mut self, at: Time, uid: &str, state: Option<&PodState>, known: &Known<'_>) {
        let Some(pod) = known.cluster.pods.get(uid).filter(|pod| pod.ended.is_none()) else { return };
        let Some(node) = pod.state.node.as_deref() else { return };
        let is_others = match known.fault_aimed_at(pod) {
            // Only a kubelet ends a pod, so one that vanishes from a dead node was forced to.
            Some(fault) if fault.start.manner() == Manner::Abrupt => {
                let is_down = known.cluster.node_state(node).is_some_and(|node| !node.ready);
                state.is_none() && is_down && self.downed.get(node) == Some(&false)
            }
            Some(_) => false,
            None => {
                let is_explained = state.is_some_and(|state| state.pushed_out)
                    || !known.is_ready(node)
                    || pod.state.targets.iter().any(|target| self.resized.contains(target));
                pod.terminating.is_none() && !is_explained
            }
        };
        if !is_others {
            return;
        }
        self.changes.push(OutsideChange::new(at, Kind::PodDeleted, "Pod", &pod.state.name, pod.state.targets.clone()));
        // Someone is draining the node, which takes it out as surely as a death.
        if known.cluster.node_state(node).is_some_and(|node| node.cordoned) && !known.holds_cordon(node) {
            self.lost.insert(node.to_owned());
        }
    }
}

impl Known<'_> {
    /// Whether the latest fault is a command, which may do anything to any node until the next fault.
    fn is_running_command(&self) -> bool {
        self.runner.faults.last().is_some_and(|fault| fault.start.manner() == Manner::Rolling)
    }

    fn is_ready(&self, node: &str) -> bool {
        self.cluster.node_state(node).is_some_and(|node| node.ready)
    }

    fn holds_cordon(&self, name: &str) -> bool {
        let mut open = self.runner.changes.values().filter(|logged| !logged.undone);
        open.any(|logged| matches!(&logged.change, Some(Change::Cordon { node, .. }) if node == name))
    }

    fn targets_on(&self, node: &str) -> Vec<usize> {
        let is_hosted =
            |target: &&TargetLog| target.endpoints.ready_endpoints().any(|it| it.node.as_deref() == Some(node));
        self.targets.iter().filter(is_hosted).map(|target| target.id.0).collect()
    }

    /// The latest fault of this round that names a pod or its node.
    fn fault_aimed_at(&self, pod: &PodLog) -> Option<&FaultLog> {
        let mut of_round = self.runner.faults.iter().rev().take_while(|fault| fault.round == self.runner.round);
        of_round.find(|fault| {
            let is_on_its_nodes = pod.state.node.as_ref().is_some_and(|node| fault.start.nodes.contains(node));
            is_on_its_nodes || fault.start.victims.contains(&pod.state.uid)
        })
    }
}
