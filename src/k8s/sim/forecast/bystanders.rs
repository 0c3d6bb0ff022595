//! Every workload that a loss takes pods of, and the warning for those that it will harm.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use super::Fate;
use super::simulation::Simulation;
use crate::k8s::sim::index::{Index, PodId};
use crate::model::{Nature, Role, WorkloadLoss, WorkloadProfile};

/// One workload that a loss takes pods of.
pub struct Displaced<'a> {
    index: &'a Index<'a>,
    simulation: &'a Simulation,
    profile: WorkloadProfile,
    pods: &'a [PodId],
    taken: Vec<PodId>,
}

pub fn displaced<'a>(index: &'a Index<'a>, simulation: &'a Simulation) -> Vec<Displaced<'a>> {
    let is_taken =
        |pod: &PodId| simulation.paths.get(pod).is_some_and(|path| !matches!(path.fate, Fate::Stays | Fate::Ending));
    let displaced = |pods: &'a Vec<PodId>| {
        let taken: Vec<_> = pods.iter().copied().filter(is_taken).collect();
        let profile = index.catalog.describe(index.pod(*taken.first()?));
        Some(Displaced { index, simulation, profile, pods, taken })
    };
    index.pods_by_workload().iter().filter_map(displaced).collect()
}

impl Displaced<'_> {
    pub fn loss(&self) -> WorkloadLoss {
        let is_per_node = self.profile.nature == Nature::PerNode;
        WorkloadLoss {
            object: self.profile.object.clone(),
            ready: self.ready(self.pods).len(),
            taken: self.ready(&self.taken).len(),
            ready_by_node: if is_per_node { Arc::default() } else { Arc::new(self.index.ready_by_node(self.pods)) },
        }
    }

    /// What a person should know of it. `watched` are the targets' pods, which have a prediction of their own.
    pub fn warning(&self, watched: &HashSet<PodId>) -> Option<String> {
        let WorkloadProfile { object, role, .. } = &self.profile;
        let has_fate = |fates: &[Fate]| self.taken.iter().any(|pod| fates.contains(&self.simulation.paths[pod].fate));
        let is_lost = has_fate(&[Fate::Lost]);
        match self.profile.nature {
            Nature::Unmanaged => is_lost.then(|| format!("{object} has no controller, and is lost for good")),
            Nature::PerNode => {
                let (pod, role) = (self.index.pod(self.taken[0]).key(), role.as_ref()?.describe());
                is_lost.then(|| format!("Pod {pod} ({role}) goes with its node"))
            }
            Nature::Batch if is_lost => Some(format!("{object} fails for good, since it allows no further try")),
            Nature::Batch => has_fate(&[Fate::Moves, Fate::Stranded])
                .then(|| format!("{object} is cut short: its work starts over, if its pod is replaced at all")),
            _ if role.is_none() && self.pods.iter().any(|pod| watched.contains(pod)) => None,
            Nature::Named | Nature::Replicated => self.replicas_lost(has_fate(&[Fate::Stranded, Fate::Lost])),
        }
    }

    fn replicas_lost(&self, is_stranded: bool) -> Option<String> {
        let WorkloadProfile { object, role, .. } = &self.profile;
        let ready = self.ready(self.pods);
        let away = self.simulation.most_away(&ready);
        let emptied = self.emptied_service(&ready);
        let loss = match (ready.len(), emptied) {
            _ if away == 0 => return None,
            (1, _) => "its only ready replica".into(),
            (all, _) if away == all => format!("all {all} of its ready replicas"),
            (_, Some(service)) => format!("every ready pod of Service {service}"),
            (all, None) if role.is_some() || is_stranded => format!("{away} of its {all} ready replicas"),
            _ => return None,
        };
        let outlook = match role {
            Some(Role::Webhook { gates_pods: true, .. }) if away == ready.len() => {
                ". No pod that the webhook selects can then be created; if that includes its own replacement, the \
                 cluster stays stuck after the undo"
            }
            _ if is_stranded => ", with no replacement able to run",
            _ => "",
        };
        let role = role.as_ref().map_or(String::new(), |role| format!(" ({})", role.describe()));
        Some(format!("{object}{role} loses {loss}{outlook}"))
    }

    /// A Service of some of its pods, such as a database's primary, that is left with none.
    fn emptied_service(&self, ready: &[PodId]) -> Option<&str> {
        let services = self.taken.iter().flat_map(|pod| self.index.catalog.services_of(self.index.pod(*pod)));
        let keys: BTreeSet<_> = services.map(|service| service.key.as_str()).collect();
        keys.into_iter().find(|key| {
            let service =
                key.split_once('/').and_then(|(namespace, name)| self.index.snapshot.service(namespace, name));
            let behind = self.ready(&service.map(|service| self.index.behind(service)).unwrap_or_default());
            behind.iter().any(|pod| ready.contains(pod)) && self.simulation.most_away(&behind) == behind.len()
        })
    }

    fn ready(&self, pods: &[PodId]) -> Vec<PodId> {
        pods.iter().copied().filter(|pod| self.index.pod(*pod).is_healthy()).collect()
    }
}
