//! Reads how a workload is configured: for `compare` to say what changed, and to find the Services that it names.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};

use serde_json::{Value, json};

use crate::audit::profile;
use crate::journal::WorkloadConfig;
use crate::k8s::client::{ApiError, Cluster, workloads};
use crate::k8s::objects::{Budget, Resource, Service, Snapshot, Workload, config_maps_of, under_keys};
use crate::k8s::sim::target_service::template_pod;
use crate::plan::settings::{self, DigestKey};

/// The environment variable that overrides the digests' key, for runs on different clusters.
const KEY_VARIABLE: &str = "GAMEDAY_DIGEST_KEY";
/// The volume that admission gives every pod, under a name of its own each time.
const TOKEN_VOLUME: &str = "kube-api-access-";

/// All that reading one workload's configuration needs of a snapshot.
pub struct SettingsReader {
    workload: Workload,
    budgets: Vec<Budget>,
    services: Vec<Service>,
    is_kept_apart: bool,
    key: DigestKey,
}

/// A workload's configuration.
pub struct Reading {
    pub config: WorkloadConfig,
    /// Its containers' arguments and variables and its ConfigMaps, in clear. These are never stored.
    pub texts: Vec<String>,
    /// It takes nothing from a Secret, and every ConfigMap was read.
    pub is_whole: bool,
}

impl SettingsReader {
    pub fn new(workload: &Workload, snapshot: &Snapshot) -> Self {
        let pod = template_pod(workload);
        Self {
            workload: workload.clone(),
            budgets: snapshot.budgets.iter().filter(|budget| budget.selects(&pod)).cloned().collect(),
            services: snapshot.services.iter().filter(|service| service.selects(&pod)).cloned().collect(),
            is_kept_apart: profile::is_kept_apart(workload, &snapshot.nodes),
            key: digest_key(snapshot, Some(workload)),
        }
    }

    /// `None` if the workload is gone, or may not be read.
    pub async fn read(&self, cluster: &Cluster) -> Result<Option<Reading>, ApiError> {
        let manifest = match self.manifest(cluster).await {
            Err(error) if matches!(error.code(), Some(403 | 404)) => return Ok(None),
            manifest => manifest?,
        };
        let pod = &manifest["spec"]["template"]["spec"];
        let config_maps = self.config_maps(pod, cluster).await?;
        let mut config = settings::config(&self.workload, &manifest, &self.budgets, &self.key);
        config.is_kept_apart = Some(self.is_kept_apart);
        config.related =
            config_maps.as_ref().map(|maps| settings::related(&config.object, maps, &self.services, &self.key));

        let is_whole = config_maps.is_some() && under_keys(pod, &["secret", "secretRef", "secretKeyRef"]).is_empty();
        let values = under_keys(&pod["containers"], &["command", "args", "value"]).into_iter();
        let values = values.flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice));
        let mut texts: Vec<_> = values.filter_map(Value::as_str).map(str::to_owned).collect();
        texts.extend(config_maps.into_iter().flatten().flat_map(|(_, entries)| entries.into_values()));
        Ok(Some(Reading { config, texts, is_whole }))
    }

    /// The workload, or for a kind that is not read a stand-in whose template is one of its pods.
    async fn manifest(&self, cluster: &Cluster) -> Result<Value, ApiError> {
        let meta = &self.workload.metadata;
        if let Some(resource) = workloads::resource_of(&self.workload) {
            return workloads::manifest(cluster, resource, &meta.namespace, &meta.name).await;
        }
        let pod = &self.workload.spec.template.metadata.name;
        let mut spec = workloads::manifest(cluster, Resource::Pods, &meta.namespace, pod).await?["spec"].take();
        drop_particulars(&mut spec);
        Ok(json!({"spec": {"template": {"spec": spec}}}))
    }

    /// The entries of each ConfigMap that a pod mounts or takes variables from; `None` if one may not be read.
    async fn config_maps(
        &self,
        pod: &Value,
        cluster: &Cluster,
    ) -> Result<Option<BTreeMap<String, BTreeMap<String, String>>>, ApiError> {
        let mut maps = BTreeMap::new();
        for name in config_maps_of(pod) {
            let map = match workloads::config_map(cluster, &self.workload.metadata.namespace, name).await {
                Err(error) if error.is(403) => return Ok(None),
                map => map?.unwrap_or_default(),
            };
            let binary = map.binary_data.into_iter().flatten().map(|(key, bytes)| (key, format!("{:x?}", bytes.0)));
            maps.insert(name.to_owned(), map.data.into_iter().flatten().chain(binary).collect());
        }
        Ok(Some(maps))
    }
}

/// Takes out of a pod's spec what differs between pods of one template.
fn drop_particulars(value: &mut Value) {
    match value {
        Value::Array(items) => {
            items.retain(|item| !item["name"].as_str().is_some_and(|name| name.starts_with(TOKEN_VOLUME)));
            items.iter_mut().for_each(drop_particulars);
        }
        Value::Object(fields) => {
            fields.retain(|key, _| !matches!(key.as_str(), "nodeName" | "hostname" | "claimName"));
            fields.values_mut().for_each(drop_particulars);
        }
        _ => {}
    }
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
