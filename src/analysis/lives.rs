//! When things happened to pods and nodes.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::journal::{ClusterEvent, NodeState, PodState};
use crate::model::Time;

/// Each time is the first at which the state was seen.
#[derive(Debug, Default)]
pub struct PodLife {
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
    /// What kept it from serving, in the cluster's words: a reason and its latest message.
    pub troubles: Vec<(Time, String, String)>,
}

impl PodLife {
    pub fn new(created: Time) -> Self {
        Self { created, ..Self::default() }
    }

    pub fn update(&mut self, at: Time, state: &PodState) {
        for (seen, happened) in [
            (&mut self.scheduled, state.node.is_some()),
            (&mut self.running, state.running),
            (&mut self.ready, state.ready),
            (&mut self.terminating, state.terminating),
            (&mut self.ended, state.exited),
        ] {
            *seen = seen.or(happened.then_some(at));
        }
        if let Some(trouble) = state.trouble.as_ref().filter(|_| state.trouble != self.state.trouble) {
            self.troubles.push((at, String::new(), trouble.clone()));
        }
        self.state = state.clone();
    }

    pub fn hear(&mut self, at: Time, event: &ClusterEvent) {
        match event.reason.as_str() {
            "Pulling" => self.pulling = self.pulling.or(Some(at)),
            "Pulled" => self.pulled = Some(at).filter(|_| self.running.is_none()).or(self.pulled),
            // The pod's own condition has the same words.
            "FailedScheduling" => {}
            reason => self.troubles.push((at, reason.to_owned(), format!("{reason}: {}", event.message))),
        }
    }

    /// When it was told to go, or vanished without being told.
    pub fn left(&self) -> Option<Time> {
        self.terminating.or(self.ended)
    }
}

#[derive(Debug, Default)]
pub struct NodeLife {
    /// `None` once it is deleted.
    pub state: Option<NodeState>,
    pub not_ready: Vec<Time>,
    pub tainted: Vec<Time>,
    /// When each was heard of, and how old it was by then.
    pub heartbeats: Vec<(Time, Duration)>,
}

pub type Pods = BTreeMap<String, PodLife>;
pub type Nodes = BTreeMap<String, NodeLife>;
