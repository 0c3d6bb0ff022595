//! Reads the settings of the workloads behind a target, for `compare` to say what changed.

use std::hash::{BuildHasher, RandomState};

use crate::journal::WorkloadConfig;
use crate::k8s::client::{ApiError, Cluster, workloads};
use crate::k8s::objects::{Snapshot, Workload};
use crate::k8s::sim::target_service::TargetService;
use crate::plan::settings::{self, DigestKey};

/// The environment variable that overrides the digests' key, for runs on different clusters.
const KEY_VARIABLE: &str = "GAMEDAY_DIGEST_KEY";

/// The settings of each workload behind a target, but for those that may not be read.
pub async fn read(
    found: Option<&TargetService>,
    snapshot: &Snapshot,
    cluster: &Cluster,
) -> Result<Vec<WorkloadConfig>, ApiError> {
    let mut configs = Vec::new();
    for workload in found.iter().flat_map(|found| &found.workloads) {
        let meta = &workload.metadata;
        match workloads::manifest(cluster, workloads::resource_of(workload), &meta.namespace, &meta.name).await {
            Ok(manifest) => {
                let key = digest_key(snapshot, Some(workload));
                configs.push(settings::config(workload, &manifest, &snapshot.budgets, &key));
            }
            Err(error) if matches!(error.code(), Some(403 | 404)) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(configs)
}

/// The key for the digests of a workload's settings, or with `None` for those of anything else.
pub fn digest_key(snapshot: &Snapshot, workload: Option<&Workload>) -> DigestKey {
    let chosen = std::env::var_os(KEY_VARIABLE).unwrap_or_default();
    DigestKey::new(&key_material(chosen.as_encoded_bytes(), snapshot, workload.unwrap_or(&Workload::default())))
}

/// What the digests' key is made from: the operator's choice, or else a UID that every run against this cluster can
/// read and none records.
///
/// The Service `default/kubernetes` lasts as long as the cluster. The target's own Service would be a bad stand-in,
/// since clouds name a load balancer after its UID, and that name may be in the target's URL.
fn key_material(chosen: &[u8], snapshot: &Snapshot, workload: &Workload) -> Vec<u8> {
    let api_service = snapshot.service("default", "kubernetes").map_or("", |service| &service.metadata.uid);
    match [chosen, api_service.as_bytes(), workload.metadata.uid.as_bytes()].into_iter().find(|it| !it.is_empty()) {
        Some(material) => material.to_vec(),
        // A key that no other run has still hides the values.
        None => std::iter::repeat_with(|| RandomState::new().hash_one(()).to_le_bytes()).take(4).flatten().collect(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn the_key_is_the_operators_or_the_clusters_or_the_workloads_and_never_empty() {
        let object = |name, uid| json!({"metadata": {"namespace": "default", "name": name, "uid": uid}});
        let services = [object("checkout", "service"), object("kubernetes", "cluster")];
        let cluster = Snapshot { services: from_value(json!(services)).unwrap(), ..Snapshot::default() };
        let workload: Workload = from_value(object("checkout", "workload")).unwrap();
        assert_eq!(key_material(b"chosen", &cluster, &workload), b"chosen");
        assert_eq!(key_material(b"", &cluster, &workload), b"cluster");
        assert_eq!(key_material(b"", &Snapshot::default(), &workload), b"workload");
        let unidentified = || key_material(b"", &Snapshot::default(), &Workload::default());
        assert_ne!(unidentified(), unidentified());
    }
}
