//! Reads the settings of the workloads behind a target, for `compare` to say what changed.

use crate::journal::WorkloadConfig;
use crate::k8s::client::{ApiError, Cluster, workloads};
use crate::k8s::objects::Snapshot;
use crate::k8s::sim::target_service::TargetService;
use crate::plan::settings;

pub async fn read(
    found: Option<&TargetService>,
    snapshot: &Snapshot,
    cluster: &Cluster,
) -> Result<Vec<WorkloadConfig>, ApiError> {
    let mut configs = Vec::new();
    for workload in found.iter().flat_map(|found| &found.workloads) {
        let meta = &workload.metadata;
        match workloads::manifest(cluster, workloads::resource_of(workload), &meta.namespace, &meta.name).await {
            Ok(manifest) => configs.push(settings::config(workload, &manifest, &snapshot.budgets)),
            Err(error) if matches!(error.code(), Some(403 | 404)) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(configs)
}
