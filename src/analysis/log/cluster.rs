//! When things happened to pods and nodes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::endpoints::WATCH_LAG;
use super::timeline::{Happening, NodeChange, PodStage, Timeline};
use super::workloads::{Stretch, mark};
use crate::journal::{ClusterEvent, NodeState, PodState};
use crate::model::Time;

/// What the watches saw of pods, nodes and Events.
#[derive(Debug, Clone, Default)]
pub struct ClusterLog {
    /// By UID.
    pub pods: BTreeMap<String, PodLog>,
    /// The UIDs of the pods that have not ended, which stay few however long the run.
    present: BTreeSet<String>,
    /// By name.
    pub nodes: BTreeMap<String, NodeLog>,
    /// Warnings about anything but a watched pod.
    pub warnings: Vec<(Time, ClusterEvent)>,
}

impl ClusterLog {
    /// The pods that have not ended.
    pub fn present_pods(&self) -> impl Iterator<Item = &PodLog> {
        self.present.iter().filter_map(|uid| self.pods.get(uid))
    }

    /// Takes in a pod's state, and returns what is new about it.
    pub(super) fn update_pod(&mut self, at: Time, state: &PodState) -> Vec<Happening> {
        let pod = self.pods.entry(state.uid.clone()).or_insert_with(|| PodLog::new(at));
        let stages = |pod: &PodLog| {
            [
                (PodStage::Scheduled, pod.scheduled),
                (PodStage::Terminating, pod.terminating),
                (PodStage::Stopped, pod.ended),
            ]
        };
        let before = stages(pod);
        let trouble = pod.new_trouble(state);
        pod.update(at, state);
        if pod.ended.is_none() {
            self.present.insert(state.uid.clone());
        } else {
            self.present.remove(&state.uid);
        }
        let reached = stages(pod).into_iter().filter(|stage| !before.contains(stage));
        let mut news: Vec<_> = reached
            .map(|(stage, _)| Happening::PodReached { stage, pod: state.name.clone(), node: state.node.clone() })
            .collect();
        news.extend(trouble.map(|trouble| Happening::PodHeldUp { pod: state.name.clone(), trouble: trouble.clone() }));
        news
    }

    pub(super) fn remove_pod(&mut self, at: Time, uid: &str, timeline: &mut Timeline) {
        if self.present.remove(uid)
            && let Some(pod) = self.pods.get_mut(uid)
        {
            pod.remove(at);
            timeline.add(at, Happening::PodGone { pod: pod.state.name.clone() });
        }
    }

    pub(super) fn update_node(&mut self, at: Time, state: &NodeState, timeline: &mut Timeline) {
        let node = self.node(&state.name);
        mark(&mut node.closed, at, state.cordoned || state.retiring);
        mark(&mut node.up, at, state.ready);
        node.zone.clone_from(&state.zone);
        let Some(before) = node.state.replace(state.clone()) else { return };
        if before.ready && !state.ready {
            node.not_ready.push(at);
        }
        if state.evicting && !before.evicting {
            node.tainted.push(at);
        }
        for (was, is, on, off) in [
            (before.cordoned, state.cordoned, NodeChange::Cordoned, NodeChange::Uncordoned),
            (before.ready, state.ready, NodeChange::Ready, NodeChange::NotReady),
            (before.evicting, state.evicting, NodeChange::Tainted, NodeChange::Untainted),
        ] {
            if was != is {
                timeline.add(at, Happening::Node { node: state.name.clone(), change: if is { on } else { off } });
            }
        }
    }

    pub(super) fn remove_node(&mut self, at: Time, name: &str, timeline: &mut Timeline) {
        let node = self.node(name);
        node.state = None;
        mark(&mut node.closed, at, false);
        mark(&mut node.up, at, false);
        node.gone.push(at);
        timeline.add(at, Happening::Node { node: name.to_owned(), change: NodeChange::Gone });
    }

    /// Keeps only the pods and nodes that there are now, with no history.
    pub(super) fn forget_the_past(&mut self) {
        self.pods.retain(|_, pod| pod.ended.is_none());
        self.pods.values_mut().for_each(|pod| (pod.complaints, pod.withdrawals) = (Vec::new(), Vec::new()));
        self.nodes.retain(|_, node| node.state.is_some());
        self.nodes.values_mut().for_each(|node| *node = NodeLog { state: node.state.take(), ..NodeLog::default() });
        self.warnings.clear();
    }

    /// A node as it was last seen; `None` if it does not exist.
    pub fn node_state(&self, name: &str) -> Option<&NodeState> {
        self.nodes.get(name)?.state.as_ref()
    }

    pub(super) fn node(&mut self, name: &str) -> &mut NodeLog {
        self.nodes.entry(name.to_owned()).or_default()
    }

    pub(super) fn add_event(&mut self, at: Time, event: &ClusterEvent) {
        match self.pods.get_mut(&event.uid) {
            Some(pod) => pod.add_event(at, event),
            None if event.warning => self.warnings.push((at, event.clone())),
            None => {}
        }
    }
}

/// The history of one pod. Each time is the first at which the state was seen.
#[derive(Debug, Clone, Default)]
pub struct PodLog {
    pub state: PodState,
    pub created: Time,
    pub scheduled: Option<Time>,
    pub pulling: Option<Time>,
    pub pulled: Option<Time>,
    pub running: Option<Time>,
    pub ready: Option<Time>,
    pub terminating: Option<Time>,
    /// Its containers have exited, or the object is gone.
    pub ended: Option<Time>,
    /// The scheduler first turned it away.
    pub unschedulable: Option<Time>,
    /// At some time it did so for want of room.
    pub lacked_room: bool,
    pub complaints: Vec<Complaint>,
    /// Its containers were ready, and a readiness gate was not.
    pub gated: Option<Time>,
    pub preempted: Option<Time>,
    /// The node on which the scheduler made room for it.
    pub nominated: Option<String>,
    /// Every time that it stopped serving.
    pub withdrawals: Vec<Time>,
}

/// Something that kept a pod from serving, in the cluster's words.
#[derive(Debug, Clone)]
pub struct Complaint {
    pub at: Time,
    /// That of the Event; `None` if it comes from the pod's own status.
    pub reason: Option<String>,
    pub message: String,
}

impl PodLog {
    pub(super) fn new(created: Time) -> Self {
        Self { created, ..Self::default() }
    }

    pub(super) fn update(&mut self, at: Time, state: &PodState) {
        if self.state.is_serving() && !state.is_serving() {
            self.withdrawals.push(at);
        }
        self.nominated = self.nominated.take().or(state.nominated.clone());
        for (seen, happened) in [
            (&mut self.scheduled, state.node.is_some()),
            (&mut self.running, state.running),
            (&mut self.ready, state.ready),
            (&mut self.terminating, state.terminating),
            (&mut self.ended, state.exited),
            (&mut self.gated, state.gated),
            (&mut self.preempted, state.preempted),
            (&mut self.unschedulable, state.node.is_none() && state.trouble.is_some()),
        ] {
            *seen = seen.or(happened.then_some(at));
        }
        if let Some(trouble) = self.new_trouble(state) {
            self.complaints.push(Complaint { at, reason: None, message: trouble.clone() });
        }
        self.lacked_room |= state.lacks_room;
        self.state = state.clone();
    }

    pub(super) fn remove(&mut self, at: Time) {
        if self.state.is_serving() && self.ended.is_none() {
            self.withdrawals.push(at);
        }
        self.ended = self.ended.or(Some(at));
    }

    fn new_trouble<'a>(&self, state: &'a PodState) -> Option<&'a String> {
        if state.trouble == self.state.trouble { None } else { state.trouble.as_ref() }
    }

    pub(super) fn add_event(&mut self, at: Time, event: &ClusterEvent) {
        match event.reason.as_str() {
            "Pulling" => self.pulling = self.pulling.or(Some(at)),
            "Pulled" if self.running.is_none() => self.pulled = Some(at),
            "Pulled" => {}
            // The pod's own condition has the same words.
            "FailedScheduling" => {}
            reason => {
                self.complaints.push(Complaint { at, reason: Some(reason.to_owned()), message: event.message.clone() })
            }
        }
    }

    /// Whether it had been turned away by the scheduler at this moment, and still had no node.
    pub fn is_stranded_at(&self, at: Time) -> bool {
        self.unschedulable.is_some_and(|since| since <= at) && self.scheduled.or(self.left()).is_none_or(|end| end > at)
    }

    /// The same, at a change that another watch reported. The two can hear of it and of its effect in either order.
    pub fn is_stranded_at_change(&self, at: Time) -> bool {
        self.is_stranded_at(at) || self.is_stranded_at(at - WATCH_LAG)
    }

    /// Whether it existed at this moment, and had not been told to go.
    pub fn is_there_at(&self, at: Time) -> bool {
        self.created <= at && self.left().is_none_or(|left| left >= at)
    }

    /// When it was told to go, or vanished without being told.
    pub fn left(&self) -> Option<Time> {
        self.terminating.or(self.ended)
    }
}

/// The history of one node.
#[derive(Debug, Clone, Default)]
pub struct NodeLog {
    /// `None` once it is deleted.
    pub state: Option<NodeState>,
    /// As it was last seen.
    pub zone: Option<String>,
    pub not_ready: Vec<Time>,
    pub tainted: Vec<Time>,
    pub gone: Vec<Time>,
    /// When it was Ready, and when it was cordoned or marked by an autoscaler.
    pub up: Vec<Stretch>,
    pub closed: Vec<Stretch>,
    /// When each was heard of, and how old it was by then.
    pub heartbeats: Vec<(Time, Duration)>,
    /// When the watch on them was found to be broken.
    pub heartbeats_unseen: Vec<Time>,
    /// How often its kubelet sends one; zero if that is not known.
    pub heartbeat_interval: Duration,
}

impl NodeLog {
    pub(super) fn add_heartbeat(&mut self, heard: Time, age: Duration, lease_s: u32) {
        self.heartbeats.push((heard, age));
        // A kubelet renews its Lease four times in the Lease's duration.
        self.heartbeat_interval = Duration::from_secs(lease_s.into()) / 4;
    }
}
