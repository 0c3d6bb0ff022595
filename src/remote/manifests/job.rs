//! The Job that runs a drill, alone or from a CronJob.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::api::batch::v1::JobSpec;
use k8s_openapi::api::core::v1::{
    Capabilities, Container, EmptyDirVolumeSource, EnvVar, EnvVarSource, LocalObjectReference, ObjectFieldSelector,
    PodSecurityContext, PodSpec, PodTemplateSpec, ProjectedVolumeSource, ResourceRequirements, SeccompProfile,
    SecretKeySelector, SecurityContext, Volume, VolumeMount, VolumeProjection,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::affinity::RunnerAffinity;
use super::{labels, map};
use crate::faults::{self, Fault};
use crate::k8s::client::jobs::{NAME_LABEL, UID_LABEL};
use crate::k8s::objects::DO_NOT_DISRUPT;
use crate::playbook::Playbook;
use crate::remote::assignment::FOLDER;

pub const CONTAINER: &str = "gameday";
/// The one place where a runner may write.
pub const SCRATCH: &str = "/tmp";
/// The time for the uncordon's retries through an API outage, the report and its upload.
const RESTORE_TIME: Duration = Duration::from_mins(3);
/// The user and the group of the image.
const NONROOT: i64 = 65532;
const FILES_VOLUME: &str = "drill";
const SCRATCH_VOLUME: &str = "scratch";

/// A runner's image, and the Secret with which to pull it.
#[derive(Debug, Clone, Copy)]
pub struct Image<'a> {
    pub name: &'a str,
    pub pull_secret: Option<&'a str>,
}

/// What the spec of a runner's Job is made from.
pub struct RunnerJob<'a> {
    /// The name of the drill's objects, its ServiceAccount among them.
    pub name: &'a str,
    pub playbook: &'a Playbook,
    pub image: Image<'a>,
    /// The Secret that holds the playbook's variables.
    pub secret: &'a str,
    /// The sources of the volume that holds the assignment, the playbook and its files.
    pub files: Vec<VolumeProjection>,
    pub affinity: RunnerAffinity,
}

impl RunnerJob<'_> {
    pub fn spec(&self) -> JobSpec {
        let lifetime = match self.playbook.abort.max_duration {
            Some(most) => most.saturating_add(Duration::from_hours(1)),
            None => Duration::from_hours(24),
        };
        let annotations = map([("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"), (DO_NOT_DISRUPT, "true")]);
        let metadata =
            ObjectMeta { labels: Some(labels(self.name)), annotations: Some(annotations), ..ObjectMeta::default() };
        JobSpec {
            // The second pod never drills: it only undoes what the first left. A podFailurePolicy could
            // spare it after a mere failed drill, but would hold it back while the first pod's node is dead.
            backoff_limit: Some(1),
            active_deadline_seconds: Some(whole_seconds(lifetime)),
            template: PodTemplateSpec { metadata: Some(metadata), spec: Some(self.pod()) },
            ..JobSpec::default()
        }
    }

    fn pod(&self) -> PodSpec {
        let files = ProjectedVolumeSource { sources: Some(self.files.clone()), default_mode: None };
        let scratch = EmptyDirVolumeSource::default();
        PodSpec {
            service_account_name: Some(self.name.into()),
            restart_policy: Some("Never".into()),
            termination_grace_period_seconds: Some(whole_seconds(time_to_restore(self.playbook))),
            enable_service_links: Some(false),
            node_selector: Some(map([("kubernetes.io/os", "linux")])),
            affinity: Some(self.affinity.affinity()),
            tolerations: Some(self.affinity.tolerations()),
            security_context: Some(PodSecurityContext {
                run_as_non_root: Some(true),
                run_as_user: Some(NONROOT),
                run_as_group: Some(NONROOT),
                seccomp_profile: Some(SeccompProfile { type_: "RuntimeDefault".into(), localhost_profile: None }),
                ..PodSecurityContext::default()
            }),
            containers: vec![self.container()],
            volumes: Some(vec![
                Volume { name: FILES_VOLUME.into(), projected: Some(files), ..Volume::default() },
                Volume { name: SCRATCH_VOLUME.into(), empty_dir: Some(scratch), ..Volume::default() },
            ]),
            image_pull_secrets: self.image.pull_secret.map(|name| vec![LocalObjectReference { name: name.into() }]),
            ..PodSpec::default()
        }
    }

    fn container(&self) -> Container {
        let mount = |name: &str, path: &str| VolumeMount {
            name: name.into(),
            mount_path: path.into(),
            ..VolumeMount::default()
        };
        Container {
            name: CONTAINER.into(),
            image: Some(self.image.name.into()),
            args: Some(vec!["runner".into()]),
            env: Some(self.environment()),
            resources: Some(ResourceRequirements {
                requests: Some(quantities(&[("cpu", "250m"), ("memory", "256Mi")])),
                // No CPU limit: a throttled load generator is late, and late slots go unmeasured.
                limits: Some(quantities(&[("memory", "1Gi")])),
                claims: None,
            }),
            security_context: Some(SecurityContext {
                allow_privilege_escalation: Some(false),
                read_only_root_filesystem: Some(true),
                capabilities: Some(Capabilities { drop: Some(vec!["ALL".into()]), add: None }),
                ..SecurityContext::default()
            }),
            termination_message_policy: Some("FallbackToLogsOnError".into()),
            volume_mounts: Some(vec![
                VolumeMount { read_only: Some(true), ..mount(FILES_VOLUME, FOLDER) },
                mount(SCRATCH_VOLUME, SCRATCH),
            ]),
            ..Container::default()
        }
    }

    fn environment(&self) -> Vec<EnvVar> {
        let mut variables = vec![
            from_field("GAMEDAY_NODE", "spec.nodeName".into()),
            from_field("GAMEDAY_JOB", format!("metadata.labels['{NAME_LABEL}']")),
            from_field("GAMEDAY_JOB_UID", format!("metadata.labels['{UID_LABEL}']")),
        ];
        variables.extend(self.playbook.variables().into_iter().map(|name| from_secret(name, self.secret)));
        variables
    }
}

/// A variable that holds a field of the pod.
fn from_field(name: &str, field_path: String) -> EnvVar {
    let field_ref = Some(ObjectFieldSelector { field_path, api_version: None });
    EnvVar { name: name.into(), value: None, value_from: Some(EnvVarSource { field_ref, ..EnvVarSource::default() }) }
}

/// A variable that holds a Secret's key of the same name. It is optional, so that a missing key is a run that says
/// why it was refused, and not a pod that waits for a day.
fn from_secret(name: &str, secret: &str) -> EnvVar {
    let key = SecretKeySelector { name: secret.into(), key: name.into(), optional: Some(true) };
    let source = EnvVarSource { secret_key_ref: Some(key), ..EnvVarSource::default() };
    EnvVar { name: name.into(), value: None, value_from: Some(source) }
}

fn quantities(amounts: &[(&str, &str)]) -> BTreeMap<String, Quantity> {
    amounts.iter().map(|&(resource, amount)| (resource.into(), Quantity(amount.into()))).collect()
}

fn whole_seconds(span: Duration) -> i64 {
    span.as_secs().try_into().unwrap_or(i64::MAX)
}

/// How long a runner that is told to stop may need to undo everything.
pub fn time_to_restore(playbook: &Playbook) -> Duration {
    RESTORE_TIME + faults::all(playbook).map(Fault::time_to_undo).sum::<Duration>()
}
