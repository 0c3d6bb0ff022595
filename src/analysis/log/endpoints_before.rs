//! Where a target's endpoints stood when a fault began.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::endpoints::placement;
use crate::analysis::result::EndpointsByNode;
use crate::journal::EndpointState;

/// One target's ready endpoints at one fault's start.
#[derive(Clone, PartialEq)]
pub struct EndpointsBefore {
    pub wanted: usize,
    /// This fault is the one that set `wanted`.
    pub scaled: bool,
    pub ready: usize,
    /// The ids of the ready endpoints that the fault is aimed at.
    pub hit: BTreeSet<String>,
    pub placement: Arc<EndpointsByNode>,
    /// Every ready endpoint, in order of name.
    named: Vec<Arc<NamedEndpoint>>,
}

#[derive(PartialEq)]
struct NamedEndpoint {
    name: String,
    id: String,
}

impl EndpointsBefore {
    pub fn new(ready: &[&EndpointState], wanted: usize, is_hit: impl Fn(&EndpointState) -> bool) -> Self {
        let ids: BTreeMap<_, _> = ready.iter().map(|endpoint| (&endpoint.name, &endpoint.id)).collect();
        let named = ids.into_iter().map(|(name, id)| Arc::new(NamedEndpoint { name: name.clone(), id: id.clone() }));
        Self {
            wanted,
            scaled: false,
            ready: ready.len(),
            hit: ready.iter().filter(|endpoint| is_hit(endpoint)).map(|endpoint| endpoint.id.clone()).collect(),
            placement: Arc::new(placement(ready.iter().copied())),
            named: named.collect(),
        }
    }

    /// The id of the ready endpoint of this name.
    pub fn id_of(&self, name: &str) -> Option<&String> {
        self.find(name).map(|endpoint| &endpoint.id)
    }

    /// The id of every ready endpoint.
    pub fn ids(&self) -> impl Iterator<Item = &String> {
        self.named.iter().map(|endpoint| &endpoint.id)
    }

    /// Holds the endpoints that an earlier fault found too in that one's memory. A large Service keeps most of its own.
    pub fn share_with(&mut self, earlier: &Self) {
        for endpoint in &mut self.named {
            if let Some(same) = earlier.find(&endpoint.name).filter(|found| found.id == endpoint.id) {
                *endpoint = same.clone();
            }
        }
    }

    fn find(&self, name: &str) -> Option<&Arc<NamedEndpoint>> {
        let index = self.named.binary_search_by(|endpoint| endpoint.name.as_str().cmp(name)).ok()?;
        self.named.get(index)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(endpoints: &[(&str, &str)]) -> EndpointsBefore {
        let state = |(name, id): &(&str, &str)| EndpointState {
            name: (*name).into(),
            id: (*id).into(),
            ..EndpointState::default()
        };
        let states: Vec<_> = endpoints.iter().map(state).collect();
        EndpointsBefore::new(&Vec::from_iter(&states), states.len(), |_| false)
    }

    #[test]
    fn an_endpoint_that_stays_is_shared_and_one_made_anew_under_its_name_is_not() {
        let (earlier, mut later) = (of(&[("db-0", "a"), ("db-1", "b")]), of(&[("db-1", "b"), ("db-0", "c")]));
        later.share_with(&earlier);
        assert_eq!(Vec::from_iter(later.ids()), ["c", "b"]);
        assert_eq!((later.id_of("db-0").unwrap().as_str(), later.id_of("db-2")), ("c", None));
        assert!(Arc::ptr_eq(&later.named[1], &earlier.named[1]));
    }
}
