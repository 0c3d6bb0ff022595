//! Reads the settings of the workloads behind a target, for `compare` to say what changed.

use crate::journal::WorkloadConfig;
use crate::k8s::client::{ApiError, Cluster, workloads};
use crate::k8s::objects::Snapshot;
use crate::plan::aim::Aim;
use crate::plan::settings;

pub async fn read(aim: Option<&Aim>, snapshot: &Snapshot, cluster: &Cluster) -> Result<Vec<WorkloadConfig>, ApiError> {
    let mut configs = Vec::new();
    for workload in aim.iter().flat_map(|aim| &aim.workloads) {
        let meta = &workload.metadata;
        match workloads::manifest(cluster, workloads::resource_of(workload), &meta.namespace, &meta.name).await {
            Ok(manifest) => configs.push(settings::config(workload, &manifest, &snapshot.budgets)),
            Err(error) if matches!(error.code, Some(403 | 404)) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(configs)
}
