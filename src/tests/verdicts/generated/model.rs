//! What the Service's clients suffer. They are on every node, reach every pod, and never stop sending.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::Duration;

use apiserver::{Backend, Traffic};
use tokio::time::sleep;

use super::case::{Case, OTHER_NODE, Objective, Outside, Setting};
use crate::tests::harness::World;

/// Less than the routing's lag, so that no failure falls between two.
const TICK: Duration = Duration::from_millis(40);
/// Harm that is over the limit by less can lie in the routing's lag, which no object shows.
const UNKNOWABLE: Duration = Duration::from_millis(500);

#[derive(Debug, Default)]
pub struct Suffering {
    /// Some client's requests can fail.
    some_fail: Stretch,
    /// All of some client's requests fail.
    all_fail: Stretch,
}

/// How long something has held without a break.
#[derive(Debug, Default)]
struct Stretch {
    now: Duration,
    longest: Duration,
}

impl Suffering {
    pub async fn follow(&mut self, case: &Case, world: &World) -> Infallible {
        let backends = || world.server.backends("default/checkout");
        let hosts: BTreeSet<_> = backends().into_iter().map(|backend| backend.node).collect();
        // The run can be over before anything shows that someone else's node has died.
        let serves = |backend: &Backend| {
            matches!(world.server.request(backend), Traffic::Served { .. })
                || (case.outside == Outside::NodeDies && backend.node == OTHER_NODE)
        };
        loop {
            let (serving, failing): (Vec<_>, Vec<_>) = backends().into_iter().partition(serves);
            let is_local = matches!(case.setting, Setting::InternalLocal | Setting::ExternalLocal);
            let has_bare_node = is_local && hosts.iter().any(|host| serving.iter().all(|it| it.node != *host));
            self.all_fail.tick(serving.is_empty() || has_bare_node);
            self.some_fail.tick(serving.is_empty() || has_bare_node || !failing.is_empty());
            sleep(TICK).await;
        }
    }

    /// Whether an objective was missed, by so much that a run could know of it.
    pub fn is_a_miss(&self, case: &Case) -> bool {
        let harm = match (case.objective, case.pool) {
            // A kept-alive connection leaves a dead pod at its first failure.
            (Objective::MaxGap(_), Some(_)) => &self.all_fail,
            // Nothing tells a cache from a proxy that steers round a dead pod, until there is no other.
            _ if case.setting == Setting::Cache => &self.all_fail,
            _ => &self.some_fail,
        };
        case.strands_a_pod() || harm.longest > allowance(case) + UNKNOWABLE
    }

    pub fn is_within_objectives(&self, case: &Case) -> bool {
        // A gap lasts until the request after its last failure.
        self.some_fail.longest <= allowance(case).saturating_sub(UNKNOWABLE)
    }
}

impl Stretch {
    fn tick(&mut self, holds: bool) {
        self.now = if holds { self.now + TICK } else { Duration::ZERO };
        self.longest = self.longest.max(self.now);
    }
}

/// For how long requests may fail. No window here is long enough for its availability to absorb a failure.
fn allowance(case: &Case) -> Duration {
    match case.objective {
        Objective::NoFailure | Objective::Availability => Duration::ZERO,
        Objective::MaxGap(limit) => limit,
    }
}
