//! One cluster, one playbook, and one change that someone else makes.

use std::time::Duration;

use apiserver::{Timers, manifests};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::journal::requests::Outcome;
use crate::tests::harness::{Routing, Way, World};

/// Each worker, with the workers of its zone.
static NODES: [(&str, &[&str]); 3] = [("n1", &["n1", "n3"]), ("n2", &["n2"]), ("n3", &["n1", "n3"])];
/// The node that `Outside::NodeDies` takes.
pub const OTHER_NODE: &str = "n3";

/// Faults are aimed at n1.
#[derive(Debug, Clone)]
pub struct Case {
    pub setting: Setting,
    pub placement: Placement,
    pub pods: Pods,
    pub fault: Fault,
    pub rate: f64,
    pub pool: Option<usize>,
    pub objective: Objective,
    pub outside: Outside,
    pub outside_after: Duration,
    /// Which of the pods the runner is near to, or comes to first.
    pub place: usize,
}

/// How requests come to the pods.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Setting {
    Plain,
    NodePort,
    Affinity,
    Headless,
    InternalLocal,
    ExternalLocal,
    SameZone,
    SameNode,
    Hints,
    /// The URL is another Service's.
    WrongService,
    /// The URL is a cache's, which has every answer.
    Cache,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Placement {
    Spread(u32),
    AllOnN1,
    /// Three pods that must each have a node.
    OneOnEachNode,
    AllOnN2,
    /// On n1, and tolerating its cordon.
    Returning,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Pods {
    Graceful,
    SlowToStart,
    ExitAtOnce,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fault {
    Drain,
    Evict,
    Kill,
    /// It is undone before the control plane has missed the node.
    BriefKill,
    DeleteNode,
    ScaleToOne,
    IdleKill,
    IdleExec,
    CordonAlone,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Objective {
    NoFailure,
    Availability,
    MaxGap(Duration),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Outside {
    Nothing,
    OtherRollsOut,
    OtherScales(u32),
    ScalesIn,
    ScalesOut,
    Uncordon,
    NodeDies,
}

impl Case {
    /// Each part is mostly a sound one, so that a flaw is seldom hidden behind another.
    pub fn draw(rng: &mut Rng) -> Self {
        use Setting::*;
        let gap = |seconds| Objective::MaxGap(Duration::from_secs(seconds));
        let confining = [Affinity, Headless, InternalLocal, ExternalLocal, SameZone, SameNode, Hints];
        Self {
            setting: mostly(rng, &[Plain, NodePort], &[&confining[..], &[WrongService, Cache]].concat()),
            placement: mostly(
                rng,
                &[Placement::Spread(2), Placement::Spread(3), Placement::Spread(6), Placement::AllOnN1],
                &[Placement::OneOnEachNode, Placement::OneOnEachNode, Placement::AllOnN2, Placement::Returning],
            ),
            pods: mostly(rng, &[Pods::Graceful], &[Pods::SlowToStart, Pods::SlowToStart, Pods::ExitAtOnce]),
            fault: mostly(
                rng,
                &[Fault::Drain, Fault::Drain, Fault::Evict, Fault::Kill, Fault::Kill, Fault::BriefKill],
                &[Fault::DeleteNode, Fault::ScaleToOne, Fault::IdleKill, Fault::IdleExec, Fault::CordonAlone],
            ),
            rate: mostly(rng, &[20.0], &[0.2, 0.5, 1.0, 2.0, 5.0]),
            pool: mostly(rng, &[None, None, Some(32)], &[Some(1), Some(2), Some(4), Some(16)]),
            objective: rng.choice([Objective::NoFailure, Objective::Availability, gap(1), gap(5)]).unwrap(),
            outside: mostly(
                rng,
                &[Outside::Nothing, Outside::OtherRollsOut, Outside::OtherScales(1), Outside::OtherScales(3)],
                &[Outside::ScalesIn, Outside::ScalesOut, Outside::Uncordon, Outside::NodeDies],
            ),
            outside_after: Duration::from_millis(rng.u64(50..1500)),
            place: rng.usize(0..6),
        }
    }

    /// Whether the fault takes a pod, the requests reach every pod often, and nobody touches the target.
    pub fn is_sound(&self) -> bool {
        matches!(self.setting, Setting::Plain | Setting::NodePort)
            && matches!(self.outside, Outside::Nothing | Outside::OtherRollsOut | Outside::OtherScales(_))
            && self.rate >= 20.0
            && self.pool.is_none_or(|pool| pool >= 32)
            && !self.tests_nothing()
    }

    /// Whether the target never has to do without anything.
    pub fn tests_nothing(&self) -> bool {
        match self.fault {
            Fault::IdleKill | Fault::IdleExec | Fault::CordonAlone => true,
            Fault::Drain => matches!(self.placement, Placement::AllOnN2 | Placement::Returning),
            Fault::Kill | Fault::BriefKill | Fault::DeleteNode => self.placement == Placement::AllOnN2,
            Fault::Evict | Fault::ScaleToOne => false,
        }
    }

    /// Whether a replacement has nowhere to go for as long as the fault lasts.
    pub fn strands_a_pod(&self) -> bool {
        self.placement == Placement::OneOnEachNode
            && matches!(self.fault, Fault::Drain | Fault::Kill | Fault::DeleteNode)
    }

    pub fn world(&self) -> World {
        let timers = match self.pods {
            Pods::Graceful => Timers::default(),
            Pods::SlowToStart => Timers { start_up: Duration::from_secs(3), ..Timers::default() },
            Pods::ExitAtOnce => {
                Timers { termination: Duration::ZERO, routing: Duration::from_millis(300), ..Timers::default() }
            }
        };
        let node_grace = if self.fault == Fault::BriefKill { Duration::from_secs(5) } else { timers.node_grace };
        let mut cluster = NODES.map(|(node, zone)| manifests::node_in(node, zone[0])).to_vec();
        cluster.extend([
            manifests::patched(manifests::service("checkout"), self.service_patch()),
            self.workload(),
            manifests::patched(manifests::service("other"), json!({"spec": {"clusterIP": "127.0.0.2"}})),
            manifests::stacked("other", 2, "n2"),
        ]);
        let world = World::with(Timers { node_grace, ..timers }, cluster);
        world.route(self.way(&world));
        *world.network.front_answers.lock() = (self.setting == Setting::Cache).then_some(Outcome::Ok);
        world
    }

    pub fn playbook(&self) -> String {
        let url = match self.setting {
            Setting::NodePort | Setting::ExternalLocal => "url: 'http://127.0.0.9:30080/',",
            Setting::Headless => "url: 'http://checkout.default.svc:8080/',",
            Setting::WrongService => "url: 'http://127.0.0.2:1/',",
            Setting::Cache => "url: 'http://127.0.0.9/',",
            _ => "",
        };
        let pool = self.pool.map(|pool| format!("connections: reused, pool: {pool}")).unwrap_or_default();
        let kill = |rest| format!("kill: {{nodes: [n1], undo: [start, n1], ready_timeout: 5s, {rest}}}");
        let step = match self.fault {
            Fault::Drain => "drain: {nodes: [n1]}".to_owned(),
            Fault::Evict => "evict: {pods: {of: checkout}}".to_owned(),
            Fault::Kill => kill("command: [stop, n1]"),
            Fault::BriefKill => kill("command: [stop, n1], hold: 800ms"),
            Fault::DeleteNode => "delete_node: {nodes: [n1]}".to_owned(),
            Fault::ScaleToOne => "scale: {workload: deployment/checkout, replicas: 1}".to_owned(),
            Fault::IdleKill => kill("command: [is-unset, x], hold: 2s"),
            Fault::IdleExec => "exec: {command: [after, 1, is-unset, x]}".to_owned(),
            Fault::CordonAlone => "cordon: {nodes: [n1]}".to_owned(),
        };
        let objective = match self.objective {
            Objective::NoFailure => String::new(),
            Objective::Availability => "min_availability: 99.9%".to_owned(),
            Objective::MaxGap(limit) => format!("max_gap: {}s", limit.as_secs()),
        };
        // A pool is opened one request at a time.
        let baseline_ms = self.pool.map_or(0.0, |pool| pool as f64 / self.rate * 1e3).clamp(200.0, 16e3);
        format!(
            "targets: [{{service: checkout, rate: {}, {url} {pool}}}], steps: [{step}], objectives: {{{objective}}},
             baseline: {baseline_ms}ms, recovery: {{settle: 500ms, timeout: 8s}}, safety: {{allow_delete: true}}",
            self.rate
        )
    }

    pub fn change_from_outside(&self, world: &World) {
        let other = |patch| world.server.patch("deployments", "default/other", json!({"spec": patch}));
        match self.outside {
            Outside::Nothing => {}
            Outside::OtherRollsOut => other(json!({"template": {"metadata": {"annotations": {"restarted": "now"}}}})),
            Outside::OtherScales(replicas) => other(json!({"replicas": replicas})),
            Outside::ScalesIn => world.autoscale((world.replicas() as u32 - 1).max(1)),
            Outside::ScalesOut => world.autoscale(world.replicas() as u32 + 1),
            Outside::Uncordon if self.fault == Fault::DeleteNode => {}
            Outside::Uncordon => world.set_cordon("n1", false),
            Outside::NodeDies => world.server.set_power(OTHER_NODE, false),
        }
    }

    fn service_patch(&self) -> Value {
        let ports = json!([{"name": "http", "port": 1, "targetPort": 8080, "nodePort": 30080}]);
        let spec = match self.setting {
            Setting::Plain | Setting::WrongService | Setting::Cache => json!({}),
            Setting::NodePort => json!({"ports": ports}),
            Setting::Affinity => json!({"sessionAffinity": "ClientIP"}),
            Setting::Headless => json!({"clusterIP": "None"}),
            Setting::InternalLocal => json!({"internalTrafficPolicy": "Local"}),
            Setting::ExternalLocal => json!({"ports": ports, "externalTrafficPolicy": "Local"}),
            Setting::SameZone => json!({"trafficDistribution": "PreferSameZone"}),
            Setting::SameNode => json!({"trafficDistribution": "PreferSameNode"}),
            Setting::Hints => {
                return json!({"metadata": {"annotations": {"service.kubernetes.io/topology-mode": "Auto"}}});
            }
        };
        json!({"spec": spec})
    }

    fn workload(&self) -> Value {
        match self.placement {
            Placement::Spread(replicas) => manifests::deployment("checkout", replicas),
            Placement::AllOnN1 => manifests::stacked("checkout", 3, "n1"),
            Placement::OneOnEachNode => manifests::one_on_each_node("checkout", 3),
            Placement::AllOnN2 => manifests::stacked("checkout", 3, "n2"),
            Placement::Returning => manifests::tolerating_cordons(manifests::stacked("checkout", 2, "n1")),
        }
    }

    /// The runner is on a node that has a pod, since its baseline could fail on any other.
    fn way(&self, world: &World) -> Way {
        let backends = world.server.backends("default/checkout");
        let host = &backends[self.place % backends.len()].node;
        let (node, zone) = NODES.iter().find(|(node, _)| node == host).unwrap();
        let routing = match self.setting {
            Setting::Plain | Setting::NodePort | Setting::WrongService | Setting::Cache => Routing::Anywhere,
            Setting::Affinity | Setting::Headless => Routing::Sticky,
            Setting::InternalLocal | Setting::ExternalLocal => Routing::Only(node),
            Setting::SameZone | Setting::Hints => Routing::Near(zone),
            Setting::SameNode => Routing::Near(std::slice::from_ref(node)),
        };
        let service = if self.setting == Setting::WrongService { "default/other" } else { "default/checkout" };
        Way { service, routing, first_turn: self.place, ..Way::default() }
    }
}

fn mostly<T: Copy>(rng: &mut Rng, usual: &[T], others: &[T]) -> T {
    let among = if rng.u8(0..100) < 75 { usual } else { others };
    among[rng.usize(0..among.len())]
}
