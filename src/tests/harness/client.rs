//! A model of one client of a Service, and of how Kubernetes routes its requests.

use std::collections::VecDeque;

use apiserver::{ApiServer, Backend, Traffic};

use crate::journal::requests::{Class, Outcome};
use crate::model::Sampling;
use crate::playbook::Target;

/// Which of a Service's pods a client's connections go to.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Routing {
    #[default]
    Anywhere,
    /// The one that it came to first, for as long as that is an endpoint.
    Sticky,
    /// Those on this node.
    Only(&'static str),
    /// Those on these nodes, or all if there is none.
    Near(&'static [&'static str]),
    /// Those that were endpoints at its first request, as on a node whose kube-proxy has stopped.
    Frozen,
}

/// The way that a client's requests take.
#[derive(Debug, Clone)]
pub struct Way {
    pub service: &'static str,
    pub routing: Routing,
    /// New connections go round the pods, from this one on.
    pub first_turn: usize,
    /// The Service of a proxy that requests enter by.
    pub front: Option<&'static str>,
    /// The Services that each request calls on. Behind the first hop, a failure comes back as a 502.
    pub needs: &'static [&'static str],
}

pub struct Client {
    way: Way,
    turn: usize,
    /// Chooses the pods of the other hops.
    rng: fastrand::Rng,
    stuck_to: Option<Backend>,
    first_backends: Option<Vec<Backend>>,
    /// Its kept-alive connections, which it uses in turn.
    pool: VecDeque<Option<Backend>>,
    /// It keeps a connection on which a request has timed out.
    holds_on: bool,
    /// The pod of its own Service that answered its last request.
    pub answered_by: Option<String>,
}

impl Default for Way {
    fn default() -> Self {
        Self { service: "default/checkout", routing: Routing::Anywhere, first_turn: 0, front: None, needs: &[] }
    }
}

impl Client {
    pub fn new(way: Way, sampling: Sampling) -> Self {
        let connections = match sampling {
            Sampling::EachRequest => 0,
            Sampling::Connections(count) => count,
        };
        Self {
            turn: way.first_turn,
            rng: fastrand::Rng::with_seed(1),
            way,
            holds_on: false,
            answered_by: None,
            stuck_to: None,
            first_backends: None,
            pool: vec![None; connections].into(),
        }
    }

    /// The client of a target. A keepalive is taken to free it at once.
    pub fn of(way: Way, target: &Target) -> Self {
        let holds_on = target.protocol.channel().is_some_and(|channel| channel.keepalive.is_none());
        Self { holds_on, ..Self::new(way, target.sampling()) }
    }

    pub fn send(&mut self, server: &ApiServer) -> Outcome {
        let entered = self.way.front.map_or(Outcome::Ok, |front| self.call(server, front));
        if entered != Outcome::Ok {
            return entered;
        }
        match self.send_to_own(server) {
            Outcome::Ok if self.way.needs.iter().all(|hop| self.call(server, hop) == Outcome::Ok) => Outcome::Ok,
            failure @ Outcome::Failed(_) if self.way.front.is_none() => failure,
            _ => Outcome::Failed(Class::Status),
        }
    }

    fn call(&mut self, server: &ApiServer, service: &str) -> Outcome {
        outcome(server, self.rng.choice(server.backends(service)).as_ref())
    }

    fn send_to_own(&mut self, server: &ApiServer) -> Outcome {
        let lane = self.pool.pop_front();
        let is_kept_alive = lane.is_some();
        // A pod that exits closes its connections, and a dead machine cannot.
        let kept = lane.flatten().filter(|backend| server.request(backend) != Traffic::Refused);
        let backend = kept.or_else(|| self.connect(server));
        let outcome = outcome(server, backend.as_ref());
        self.answered_by = match backend.as_ref().map(|backend| server.request(backend)) {
            Some(Traffic::Served { pod }) => Some(pod),
            _ => None,
        };
        if is_kept_alive {
            self.pool.push_back(backend.filter(|_| outcome == Outcome::Ok || self.holds_on));
        }
        outcome
    }

    fn connect(&mut self, server: &ApiServer) -> Option<Backend> {
        let mut backends = server.backends(self.way.service);
        let is_on = |nodes: &[&str], backend: &Backend| nodes.contains(&backend.node.as_str());
        match self.way.routing {
            Routing::Sticky if self.stuck_to.as_ref().is_some_and(|it| backends.contains(it)) => {
                return self.stuck_to.clone();
            }
            Routing::Frozen => backends = self.first_backends.get_or_insert(backends).clone(),
            Routing::Only(node) => backends.retain(|it| it.node == node),
            Routing::Near(nodes) if backends.iter().any(|it| is_on(nodes, it)) => {
                backends.retain(|it| is_on(nodes, it))
            }
            Routing::Anywhere | Routing::Sticky | Routing::Near(_) => {}
        }
        self.stuck_to = self.turn.checked_rem(backends.len()).map(|index| backends.swap_remove(index));
        self.turn += 1;
        self.stuck_to.clone()
    }
}

fn outcome(server: &ApiServer, backend: Option<&Backend>) -> Outcome {
    match backend.map(|backend| server.request(backend)) {
        Some(Traffic::Served { .. }) => Outcome::Ok,
        Some(Traffic::Dropped) => Outcome::Failed(Class::Timeout),
        Some(Traffic::Refused) | None => Outcome::Failed(Class::Refused),
    }
}
