//! Reads owners of custom kinds, to follow each chain of them to its top.
//!
//! They only name who manages a workload, so one that cannot be read in time ends its chain and is no error.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use serde::Deserialize;
use tokio::time::timeout;

use super::Cluster;
use crate::k8s::objects::{MOST_OWNERS, Meta, OwnerObject, Snapshot};

const MOST_READ: usize = 200;
const AT_ONCE: usize = 8;
const PATIENCE: Duration = Duration::from_secs(5);

/// An owner, with the namespace of what it owns.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Reference {
    api_version: String,
    kind: String,
    namespace: String,
    name: String,
}

/// The resources of one version of an API group.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Discovery {
    resources: Vec<DiscoveredResource>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct DiscoveredResource {
    name: String,
    kind: String,
    namespaced: bool,
}

/// Adds the owners of a snapshot's pods and workloads, and theirs in turn.
pub async fn add_to(snapshot: &mut Snapshot, cluster: &Cluster) {
    let _ = timeout(PATIENCE, climb(snapshot, cluster)).await;
    snapshot.resolve_owners();
}

async fn climb(snapshot: &mut Snapshot, cluster: &Cluster) {
    let owned = snapshot.workloads.iter().map(|it| &it.metadata).chain(snapshot.pods.iter().map(|it| &it.metadata));
    let mut level: BTreeSet<_> = owned.filter_map(custom_owner).collect();
    let mut asked = BTreeSet::new();
    let mut groups: BTreeMap<String, Discovery> = BTreeMap::new();
    for _ in 0..MOST_OWNERS {
        level.retain(|reference| asked.len() < MOST_READ && asked.insert(reference.clone()));
        for Reference { api_version, .. } in &level {
            if !groups.contains_key(api_version) {
                let discovery = cluster.get(&format!("/apis/{api_version}")).await.unwrap_or_default();
                groups.insert(api_version.clone(), discovery);
            }
        }
        let reads: Vec<_> = level.iter().map(|owner| read(cluster, owner, &groups[&owner.api_version])).collect();
        let found: Vec<_> = stream::iter(reads).buffered(AT_ONCE).collect().await;
        let found: Vec<_> = found.into_iter().flatten().collect();
        level = found.iter().filter_map(|owner| custom_owner(&owner.metadata)).collect();
        snapshot.owners.extend(found);
    }
}

/// An object's controller, unless it is of the core group, which has Secrets, or its words could make another path.
fn custom_owner(object: &Meta) -> Option<Reference> {
    let owner = object.controller().filter(|owner| !owner.is_built_in())?;
    let (group, version) = owner.api_version.split_once('/')?;
    [group, version, &owner.name].into_iter().all(is_path_segment).then(|| Reference {
        api_version: owner.api_version.clone(),
        kind: owner.kind.clone(),
        namespace: object.namespace.clone(),
        name: owner.name.clone(),
    })
}

fn is_path_segment(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_alphanumeric())
        && word.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c))
}

async fn read(cluster: &Cluster, reference: &Reference, group: &Discovery) -> Option<OwnerObject> {
    let Reference { api_version, kind, namespace, name } = reference;
    let resource = group.resources.iter().find(|it| it.kind == *kind && is_path_segment(&it.name))?;
    let scope = if resource.namespaced { format!("namespaces/{namespace}/") } else { String::new() };
    let found: OwnerObject = cluster.get(&format!("/apis/{api_version}/{scope}{}/{name}", resource.name)).await.ok()?;
    Some(OwnerObject { kind: kind.clone(), metadata: Meta { namespace: namespace.clone(), ..found.metadata } })
}
