//! The objects of one run's probes. Nothing here talks to a cluster.
//!
//! A DaemonSet has the pods, so that no drain evicts them or waits for them. It cannot expire, and a Job can: one
//! that runs no pod owns the rest, fails at its deadline unless the runner moves that on, and is then deleted.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::api::apps::v1::{DaemonSet, DaemonSetSpec, DaemonSetUpdateStrategy};
use k8s_openapi::api::batch::v1::{Job, JobSpec};
use k8s_openapi::api::core::v1::{
    self as api, Affinity, Container, NodeAffinity, NodeSelector, NodeSelectorRequirement, NodeSelectorTerm, PodSpec,
    PodTemplateSpec, ResourceRequirements, SecretVolumeSource, Volume, VolumeMount,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use serde_json::{Value, json};

use crate::k8s::client::manifests::Manifest;
use crate::k8s::objects::{Labels, probe_labels};
use crate::playbook::{self, Playbook, PodSettings, Secret};
use crate::pods::template::{self, from_secret, key_as_file, quantities};
use crate::pods::{Image, files};

/// How long the objects outlive their last renewal.
pub const LIFETIME: Duration = Duration::from_secs(40);
const VOLUME: &str = "targets";

/// What the objects are made from.
pub struct ProbeObjects {
    /// The value of their `instance` label.
    pub instance: String,
    pub namespace: String,
    pub image: Image,
    settings: PodSettings,
    files: BTreeMap<String, String>,
    variables: BTreeMap<String, String>,
}

impl ProbeObjects {
    /// Reads the targets' files and variables. The probes get no other part of the playbook.
    pub fn new(playbook: &Playbook, namespace: &str, image: Image) -> anyhow::Result<Self> {
        let targets = playbook::targets_alone(playbook)?;
        let value = |name: &str| Ok((name.to_owned(), Secret::Env(name.into()).reveal_whole()?));
        Ok(Self {
            instance: format!("gameday-probes-{:08x}", fastrand::u32(..)),
            namespace: namespace.to_owned(),
            image,
            settings: playbook.probes.clone().unwrap_or_default().pod,
            files: files::contents(&targets)?,
            variables: targets.variables().into_iter().map(value).collect::<anyhow::Result<_>>()?,
        })
    }

    /// The Job, which is to own the others, the Secret and the DaemonSet.
    pub fn all(&self, name: &str, nodes: &[String]) -> Vec<Box<dyn Manifest>> {
        let metadata = ObjectMeta {
            name: Some(name.into()),
            namespace: Some(self.namespace.clone()),
            labels: Some(probe_labels(&self.instance)),
            ..ObjectMeta::default()
        };
        let template = |spec| PodTemplateSpec {
            metadata: Some(template::metadata(probe_labels(&self.instance), Labels::new(), &self.settings)),
            spec: Some(spec),
        };
        let job = JobSpec {
            parallelism: Some(0),
            active_deadline_seconds: Some(LIFETIME.as_secs() as i64),
            ttl_seconds_after_finished: Some(0),
            template: template(PodSpec { restart_policy: Some("Never".into()), ..self.pod(name) }),
            ..JobSpec::default()
        };
        let daemons = DaemonSetSpec {
            selector: LabelSelector { match_labels: Some(probe_labels(&self.instance)), match_expressions: None },
            template: template(PodSpec { affinity: Some(affinity(nodes)), ..self.pod(name) }),
            // So that a change of nodes leaves the other probes running.
            update_strategy: Some(DaemonSetUpdateStrategy { type_: Some("OnDelete".into()), rolling_update: None }),
            ..DaemonSetSpec::default()
        };
        let string_data = Some(self.files.clone().into_iter().chain(self.variables.clone()).collect());
        vec![
            Box::new(Job { metadata: metadata.clone(), spec: Some(job), status: None }),
            Box::new(api::Secret { metadata: metadata.clone(), string_data, ..api::Secret::default() }),
            Box::new(DaemonSet { metadata, spec: Some(daemons), status: None }),
        ]
    }

    fn pod(&self, secret: &str) -> PodSpec {
        let items = Some(self.files.keys().map(|file| key_as_file(file)).collect());
        let files = SecretVolumeSource { secret_name: Some(secret.into()), items, ..SecretVolumeSource::default() };
        let mount = VolumeMount { name: VOLUME.into(), mount_path: files::FOLDER.into(), ..VolumeMount::default() };
        let container = Container {
            stdin: Some(true),
            env: Some(self.variables.keys().map(|name| from_secret(name, secret)).collect()),
            resources: Some(ResourceRequirements {
                // None, so that it takes no room from a replacement. Left out, they would be set to the limit.
                requests: Some(quantities(&[("cpu", "0"), ("memory", "0")])),
                limits: Some(quantities(&[("memory", "256Mi")])),
                claims: None,
            }),
            volume_mounts: Some(vec![VolumeMount { read_only: Some(true), ..mount }]),
            ..template::container(&self.image, "agent")
        };
        PodSpec {
            automount_service_account_token: Some(false),
            // With none, a pod leaves the API while its kubelet may still be syncing it. That can crash a kubelet that
            // has `cgroupsPerQOS` off: https://github.com/kubernetes/kubernetes/issues/137993
            termination_grace_period_seconds: Some(1),
            containers: vec![container],
            volumes: Some(vec![Volume { name: VOLUME.into(), secret: Some(files), ..Volume::default() }]),
            ..template::spec(&self.image, &self.settings, Vec::new())
        }
    }
}

/// The patch of a Job of this age that gives it a whole lifetime more.
pub fn renewal(age: Duration) -> Value {
    json!({"spec": {"activeDeadlineSeconds": (age + LIFETIME).as_secs()}})
}

/// The patch that has the DaemonSet run on these nodes.
pub fn placement(nodes: &[String]) -> Value {
    json!({"spec": {"template": {"spec": {"affinity": affinity(nodes)}}}})
}

fn affinity(nodes: &[String]) -> Affinity {
    // A field's requirement takes one value only.
    let named = |node: &String| {
        let (key, operator) = ("metadata.name".into(), "In".into());
        let match_fields = Some(vec![NodeSelectorRequirement { key, operator, values: Some(vec![node.clone()]) }]);
        NodeSelectorTerm { match_fields, match_expressions: None }
    };
    let mut node_selector_terms: Vec<_> = nodes.iter().map(named).collect();
    // There must be a term, and an empty one matches no node.
    node_selector_terms.extend(nodes.is_empty().then(NodeSelectorTerm::default));
    let required = Some(NodeSelector { node_selector_terms });
    let node_affinity =
        NodeAffinity { required_during_scheduling_ignored_during_execution: required, ..NodeAffinity::default() };
    Affinity { node_affinity: Some(node_affinity), ..Affinity::default() }
}
