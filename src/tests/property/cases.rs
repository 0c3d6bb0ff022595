//! The drills, the mishaps, and which call meets which.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use apiserver::{Call, Fate};
use fastrand::Rng;

use crate::k8s::objects::SCALE_DOWN_DISABLED;
use crate::model::StepOutcome;
use crate::tests::harness::{Runner, World, in_paused_time};

/// Longer than the client waits for an answer, and shorter than it goes on retrying an undo.
const LATE: Duration = Duration::from_secs(11);
/// After the undo, and after a dead runner's Lease has lapsed and `restore` has run.
const VERY_LATE: Duration = Duration::from_secs(45);
const SOON: Duration = Duration::from_millis(700);

/// A playbook, and the cluster that it runs on.
#[derive(Debug, Clone, Copy)]
pub struct Drill {
    playbook: &'static str,
    /// The `minAvailable` of the three pods.
    budget: u32,
    /// The first patch of this resource arrives very late, so that the undo has to fence it off.
    slow: Option<&'static str>,
}

const DRILLS: [Drill; 16] = [
    Drill::of("steps: [cordon: {nodes: [n1]}, wait: 200ms, uncordon: {}, cordon: {nodes: [n1]}]"),
    Drill::of("steps: [drain: {nodes: [n1]}, wait: {until: recovered}]"),
    Drill::of("steps: [drain: {nodes: [n1, n2], parallel: true, timeout: 10s}], safety: {max_nodes: 2}"),
    Drill::of("steps: [evict: {pods: {of: checkout, count: 1}}]"),
    Drill::of("steps: [delete_node: {nodes: [n1]}], safety: {allow_delete: true}"),
    Drill::of("steps: [kill: {nodes: [n1], command: [stop, '{node}'], undo: [start, '{node}'], ready_timeout: 5s}]"),
    Drill::of("steps: [kill: {nodes: [n1], command: [stop, n1], undo: [start, n1], ready_timeout: 5s, hold: 500ms}]"),
    Drill::of("steps: [isolate: {nodes: [n1], hold: 2500ms, ready_timeout: 5s}], safety: {allow_isolate: true}"),
    Drill::of("steps: [preempt: {nodes: [n1], grace: 1s, timeout: 10s}], safety: {allow_preempt: true}"),
    Drill::of(
        "steps: [scale: {workload: deployment/checkout, replicas: 5}, scale: {workload: deployment/checkout, replicas: 2}]",
    ),
    Drill::of("steps: [exec: {command: [set, pool], undo: [unset, pool]}, exec: {command: [is-unset, alarm]}]"),
    // The rest are stopped in mid-step: while a budget holds a drain up, a write is on its way, a node is cut off, or a command runs.
    Drill { budget: 3, ..Drill::of("steps: [drain: {nodes: [n1]}], abort: {max_duration: 1s}") },
    Drill { slow: Some("nodes"), ..Drill::of("steps: [cordon: {nodes: [n1]}], abort: {max_duration: 1s}") },
    Drill {
        slow: Some("deployments/scale"),
        ..Drill::of("steps: [scale: {workload: deployment/checkout, replicas: 0}], abort: {max_duration: 1s}")
    },
    Drill::of(
        "steps: [isolate: {nodes: [n1, n2], parallel: true, ready_timeout: 5s}], abort: {max_duration: 1500ms},
         safety: {max_nodes: 2, allow_isolate: true}",
    ),
    Drill::of(
        "steps: [cordon: {nodes: [n2]}, kill: {nodes: [n1], command: [after, 1, stop, n1], undo: [start, n1], ready_timeout: 5s}],
         abort: {max_duration: 1s}, safety: {max_nodes: 2}",
    ),
];

impl Drill {
    const fn of(playbook: &'static str) -> Self {
        Self { playbook, budget: 2, slow: None }
    }

    pub fn start(&self, world: &World) -> Runner {
        world.start(&format!("baseline: 200ms, recovery: {{settle: 200ms, timeout: 2s}}, {}", self.playbook))
    }

    pub fn deletes_a_node(&self) -> bool {
        self.playbook.contains("delete_node")
    }

    fn is_slow(&self, call: &Call) -> bool {
        self.slow.is_some_and(|resource| call.is("patch", resource))
    }

    pub fn world(&self) -> World {
        let world = World::with_budget(self.budget);
        world.annotate("n1", SCALE_DOWN_DISABLED, Some("false"));
        world
    }
}

/// One drill, in which one call meets one mishap.
#[derive(Debug, Clone)]
pub struct Case {
    pub drill: Drill,
    /// The call's verb and path.
    call: String,
    /// How many calls like it come before it.
    skip: usize,
    pub mishap: Mishap,
}

impl Case {
    pub fn is_of_creating_a_job(&self) -> bool {
        self.call.starts_with("create ") && self.call.ends_with("/jobs")
    }
}

#[derive(Debug, Clone, Copy)]
pub enum Mishap {
    Once(Fate),
    /// The call meets this fate, and so do all the later ones within reach.
    FromThenOn(Fate, Reach),
    /// The runner is killed as it sends the call, which meets this fate. Then `restore` runs.
    Death {
        fate: Fate,
        journal: Journal,
    },
}

/// The calls that a lasting mishap befalls.
#[derive(Debug, Clone, Copy)]
pub enum Reach {
    Everything,
    Writes,
    /// Those with the verb and the path of the first.
    TheLike,
}

/// How much of a dead run's journal `restore` is given.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Journal {
    Whole,
    /// Only what the runner had waited for the disk to take.
    Synced,
    Absent,
}

/// Every case of a seed.
pub fn all(seed: u64) -> Vec<Case> {
    let mut rng = Rng::with_seed(seed);
    let mut cases = Vec::new();
    for drill in DRILLS {
        for ((call, is_write), count) in in_paused_time(rehearse(drill)) {
            let case = |skip, mishap| Case { drill, call: call.clone(), skip, mishap };
            if is_write && call.ends_with("/events") {
                cases.extend((0..count).map(|skip| case(skip, any_mishap(&mut rng))));
            } else if is_write {
                cases.extend((0..count).flat_map(|skip| one_of_each_kind(&mut rng).map(|mishap| case(skip, mishap))));
            } else {
                cases.push(case(rng.usize(..count), any_mishap(&mut rng)));
            }
        }
    }
    rng.shuffle(&mut cases);
    cases
}

/// Counts an undisturbed drill's calls, by verb and path and by whether they write.
async fn rehearse(drill: Drill) -> BTreeMap<(String, bool), usize> {
    let world = drill.world();
    world.spoil_once(move |call| drill.is_slow(call), Fate::Delay(VERY_LATE));
    let result = drill.start(&world).result().await;
    let last = if drill.playbook.contains("max_duration") { StepOutcome::Aborted } else { StepOutcome::Done };
    assert_eq!(result.steps.last().map(|step| step.outcome), Some(last), "{drill:?}: {:?}", result.stopped);
    let mut counts = BTreeMap::new();
    for logged in world.server.log() {
        *counts.entry((logged.call.to_string(), logged.call.is_write())).or_default() += 1;
    }
    counts
}

fn one_of_each_kind(rng: &mut Rng) -> [Mishap; 7] {
    let failure = pick(rng, [Fate::Fail(500), Fate::Fail(429), Fate::Fail(403), Fate::Reset, Fate::Hang]);
    let lasting = pick(rng, [Fate::Fail(500), Fate::Fail(403), Fate::Hang, Fate::ResetAfter, Fate::Delay(LATE)]);
    let delay = pick(rng, [SOON, LATE, VERY_LATE]);
    let last_call = |rng: &mut Rng| pick(rng, [Fate::Hang, Fate::Serve, Fate::Delay(VERY_LATE)]);
    [
        Mishap::Once(failure),
        Mishap::FromThenOn(lasting, pick(rng, [Reach::Everything, Reach::Writes, Reach::TheLike])),
        Mishap::Once(pick(rng, [Fate::Delay(delay), Fate::TimeOutThenApply(delay)])),
        Mishap::Once(Fate::Duplicate(pick(rng, [Duration::ZERO, SOON, VERY_LATE]))),
        Mishap::Once(pick(rng, [Fate::LoseAnswer, Fate::ResetAfter])),
        Mishap::Death { fate: last_call(rng), journal: pick(rng, [Journal::Whole, Journal::Synced]) },
        Mishap::Death { fate: last_call(rng), journal: Journal::Absent },
    ]
}

fn any_mishap(rng: &mut Rng) -> Mishap {
    let mishaps = one_of_each_kind(rng);
    pick(rng, mishaps)
}

fn pick<T, const N: usize>(rng: &mut Rng, choices: [T; N]) -> T {
    rng.choice(choices).unwrap()
}

/// Deals a case's mishap out to the runner's calls.
pub struct Script {
    case: Case,
    /// How many calls like the case's have come.
    seen: usize,
    /// Whether the drill's own slow write has come.
    slow_has_come: bool,
    /// The verbs and paths whose last call got no true answer.
    unanswered: BTreeSet<String>,
}

impl Script {
    pub fn new(case: Case) -> Self {
        Self { case, seen: 0, slow_has_come: false, unanswered: BTreeSet::new() }
    }

    pub fn has_struck(&self) -> bool {
        self.seen > self.case.skip
    }

    pub fn unanswered(&self) -> BTreeSet<String> {
        self.unanswered.clone()
    }

    pub fn fate(&mut self, call: &Call, runner: &Runner) -> Fate {
        let line = call.to_string();
        let is_alike = line == self.case.call;
        let is_the_one = is_alike && self.seen == self.case.skip;
        self.seen += usize::from(is_alike);
        let is_slow = self.case.drill.is_slow(call) && !std::mem::replace(&mut self.slow_has_come, true);
        let fate = match self.case.mishap {
            Mishap::Once(fate) | Mishap::FromThenOn(fate, _) if is_the_one => fate,
            Mishap::Death { fate, .. } if is_the_one => {
                runner.kill();
                return fate;
            }
            _ if is_slow => Fate::Delay(VERY_LATE),
            Mishap::FromThenOn(fate, reach) if self.has_struck() => match reach {
                Reach::Everything => fate,
                Reach::Writes if call.is_write() => fate,
                Reach::TheLike if is_alike => fate,
                Reach::Writes | Reach::TheLike => Fate::Serve,
            },
            Mishap::Once(_) | Mishap::FromThenOn(..) | Mishap::Death { .. } => Fate::Serve,
        };
        if matches!(fate, Fate::Serve | Fate::Duplicate(_) | Fate::Delay(SOON)) {
            self.unanswered.remove(&line);
        } else {
            self.unanswered.insert(line);
        }
        fate
    }
}
