//! The Job that runs a drill, alone or from a CronJob.

use std::time::Duration;

use k8s_openapi::api::batch::v1::JobSpec;
use k8s_openapi::api::core::v1::{
    Container, EmptyDirVolumeSource, EnvVar, EnvVarSource, ObjectFieldSelector, PodSpec, PodTemplateSpec,
    ProjectedVolumeSource, ResourceRequirements, Volume, VolumeMount, VolumeProjection,
};

use super::affinity::RunnerAffinity;
use crate::faults::{self, Fault};
use crate::k8s::client::jobs::{NAME_LABEL, UID_LABEL};
use crate::k8s::objects::{DO_NOT_DISRUPT, drill_labels};
use crate::playbook::Playbook;
use crate::pods::Image;
use crate::pods::files::FOLDER;
use crate::pods::template::{self, from_secret, map, quantities};

/// The one place where a runner may write.
pub const SCRATCH: &str = "/tmp";
/// The time for the uncordon's retries through an API outage, the report and its upload.
const RESTORE_TIME: Duration = Duration::from_mins(3);
const FILES_VOLUME: &str = "drill";
const SCRATCH_VOLUME: &str = "scratch";

/// What the spec of a runner's Job is made from.
pub struct RunnerJob<'a> {
    /// The name of the drill's objects, its ServiceAccount among them.
    pub name: &'a str,
    pub playbook: &'a Playbook,
    pub image: &'a Image,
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
        let metadata = template::metadata(drill_labels(self.name), annotations, &self.playbook.runner);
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
            affinity: Some(self.affinity.affinity()),
            containers: vec![self.container()],
            volumes: Some(vec![
                Volume { name: FILES_VOLUME.into(), projected: Some(files), ..Volume::default() },
                Volume { name: SCRATCH_VOLUME.into(), empty_dir: Some(scratch), ..Volume::default() },
            ]),
            ..template::spec(self.image, &self.playbook.runner, self.affinity.tolerations())
        }
    }

    fn container(&self) -> Container {
        let mount = |name: &str, path: &str| VolumeMount {
            name: name.into(),
            mount_path: path.into(),
            ..VolumeMount::default()
        };
        Container {
            env: Some(self.environment()),
            resources: Some(ResourceRequirements {
                requests: Some(quantities(&[("cpu", "250m"), ("memory", "256Mi")])),
                // No CPU limit: a throttled load generator is late, and late slots go unmeasured.
                limits: Some(quantities(&[("memory", "1Gi")])),
                claims: None,
            }),
            volume_mounts: Some(vec![
                VolumeMount { read_only: Some(true), ..mount(FILES_VOLUME, FOLDER) },
                mount(SCRATCH_VOLUME, SCRATCH),
            ]),
            ..template::container(self.image, "runner")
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

fn whole_seconds(span: Duration) -> i64 {
    span.as_secs().try_into().unwrap_or(i64::MAX)
}

/// How long a runner that is told to stop may need to undo everything.
pub fn time_to_restore(playbook: &Playbook) -> Duration {
    RESTORE_TIME + faults::all(playbook).map(Fault::time_to_undo).sum::<Duration>()
}
