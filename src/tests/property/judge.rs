//! Sets what gameday says against what the server and the machines show.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::cases::{Journal, Mishap};
use crate::k8s::objects::isolator_name;
use crate::tests::harness::World;

/// The two ways in which a case may end.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    AsItWas,
    /// The exit is 6, and names what is left.
    Named,
}

/// What gameday told its user.
#[derive(Debug, Default)]
pub struct Claim {
    pub is_exit_6: bool,
    /// The changes that it said are not undone, in its words.
    pub left: Vec<String>,
    pub irreversible: Vec<String>,
}

/// Something that can be left changed.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Thing {
    /// A Node's spec or annotations.
    Node(String),
    /// Its power, its network, or the objects that cut that off.
    Machine(String),
    Replicas,
    /// Whatever an `exec` does.
    Command,
    /// A note on the Lease, by its key.
    Note(String),
}

impl Thing {
    /// What a change is to, from the words that `result.json` and `restore` have for it.
    fn named_by(words: &str) -> Self {
        let words: Vec<_> = words.split(' ').collect();
        match words.strip_prefix(&["run"]).map_or(&words[..], |after_run| &after_run[1..]) {
            ["cordoned", node] => Self::Node((*node).to_owned()),
            ["killed" | "isolated", node] => Self::Machine((*node).to_owned()),
            ["scaled", "deployment", "default/checkout", ..] => Self::Replicas,
            ["ran" | "started", "a", "command", ..] => Self::Command,
            ["left", "the", "note", key, ..] => Self::Note((*key).to_owned()),
            _ => panic!("{words:?} names nothing that a drill changes"),
        }
    }

    /// What a note is about.
    fn noted_by(note: &str) -> Self {
        let note: Value = serde_json::from_str(note).unwrap();
        let node = || note["node"].as_str().unwrap().to_owned();
        match note["kind"].as_str().unwrap() {
            "cordon" => Self::Node(node()),
            "kill" | "isolate" => Self::Machine(node()),
            "scale" => Self::Replicas,
            "exec" | "command" => Self::Command,
            kind => panic!("a note of kind {kind}"),
        }
    }
}

/// All that is known of a case without asking gameday.
pub struct Evidence<'a> {
    pub world: &'a World,
    pub nodes_before: &'a BTreeMap<String, Value>,
    /// The verbs and paths whose last call from the runner got no true answer.
    pub unanswered: BTreeSet<String>,
    pub mishap: Mishap,
}

impl Evidence<'_> {
    /// Panics unless the claim is true.
    pub fn judge(&self, claim: &Claim) -> Outcome {
        let named: BTreeSet<_> = claim.left.iter().map(|words| Thing::named_by(words)).collect();
        assert_eq!(claim.is_exit_6, !named.is_empty(), "the exit code and the list disagree: {claim:?}");

        let changed = self.changed();
        assert!(changed.is_subset(&named), "{changed:?} is left, but it says {claim:?}\n{:#?}", self.world.nodes());
        for (key, note) in self.world.notes() {
            let is_named = named.contains(&Thing::Note(key)) || named.contains(&Thing::noted_by(&note));
            assert!(is_named, "the note {note} is left, but it says {claim:?}");
        }
        for thing in named.difference(&changed) {
            assert!(self.may_be_named(thing), "it could have known that {thing:?} is as it was, but says {claim:?}");
        }
        let nodes = self.world.nodes();
        for deleted in self.nodes_before.keys().filter(|&name| !nodes.contains_key(name)) {
            let is_reported = claim.irreversible.iter().any(|words| words.contains(deleted));
            assert!(is_reported, "{deleted} is deleted, but it says {claim:?}");
        }
        if claim.is_exit_6 { Outcome::Named } else { Outcome::AsItWas }
    }

    fn changed(&self) -> BTreeSet<Thing> {
        let world = self.world;
        let mut changed = BTreeSet::new();
        for (name, node) in world.nodes() {
            if !world.server.has_power(&name) {
                changed.insert(Thing::Machine(name.clone()));
            }
            let (now, before) = (node, &self.nodes_before[&name]);
            // The taints of a dead machine are no change of their own.
            let parts: &[&str] = if world.server.has_power(&name) {
                &["/annotations", "/spec"]
            } else {
                &["/annotations", "/spec/unschedulable"]
            };
            if parts.iter().any(|part| now.pointer(part) != before.pointer(part)) {
                changed.insert(Thing::Node(name));
            }
        }
        changed.extend(world.nodes_with_isolators().into_iter().map(Thing::Machine));
        if world.replicas() != 3 {
            changed.insert(Thing::Replicas);
        }
        if !world.shell.flags().is_empty() {
            changed.insert(Thing::Command);
        }
        changed
    }

    /// Whether gameday had no way to tell that something is as it was.
    fn may_be_named(&self, thing: &Thing) -> bool {
        let went_unanswered = |end: &str| self.unanswered.iter().any(|call| call.ends_with(end));
        // The Lease says that a command was begun, and only a journal can say what became of it.
        let is_in_doubt = match self.mishap {
            Mishap::Death { journal: Journal::Absent, .. } => {
                self.world.notes().values().any(|note| Thing::noted_by(note) == *thing)
            }
            Mishap::Death { journal: Journal::Synced, .. } => true,
            Mishap::Death { journal: Journal::Whole, .. } | Mishap::Once(_) | Mishap::FromThenOn(..) => false,
        };
        match thing {
            Thing::Node(node) => went_unanswered(&format!("/nodes/{node}")),
            Thing::Machine(node) => {
                let ends = [format!("/{node}"), format!("/{}", isolator_name(node)), "/pods".to_owned()];
                is_in_doubt || ends.iter().any(|end| went_unanswered(end))
            }
            Thing::Replicas => went_unanswered("/scale"),
            Thing::Command => is_in_doubt,
            Thing::Note(key) => self.world.notes().contains_key(key) || went_unanswered("/leases/gameday"),
        }
    }
}
