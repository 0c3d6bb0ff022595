//! The Job that runs a drill, alone or from a CronJob.

use std::time::Duration;

use serde_json::{Value, json};

use super::assignment::FOLDER;
use super::placement::Placement;
use crate::faults::{self, Fault};
use crate::k8s::client::jobs::{NAME_LABEL, UID_LABEL};
use crate::playbook::Playbook;

pub const CONTAINER: &str = "gameday";
/// The one place where a runner may write.
pub const SCRATCH: &str = "/tmp";
/// For the uncordon's retries through an API outage, the report and its filing.
const RESTORE_TIME: Duration = Duration::from_mins(3);

#[derive(Debug, Clone)]
pub struct Image<'a> {
    pub name: &'a str,
    pub pull_secret: Option<&'a str>,
}

pub struct Template<'a> {
    /// Of the drill's objects, its ServiceAccount among them.
    pub name: &'a str,
    pub playbook: &'a Playbook,
    pub image: Image<'a>,
    /// The Secret that holds the playbook's variables.
    pub secret: &'a str,
    /// The sources of a projected volume that holds the assignment, the playbook and its files.
    pub files: Vec<Value>,
    pub placement: Placement,
}

pub fn metadata(name: &str, namespace: Option<&str>, drill: &str) -> Value {
    let mut metadata = json!({"name": name, "labels": labels(drill)});
    if let Some(namespace) = namespace {
        metadata["namespace"] = namespace.into();
    }
    metadata
}

fn labels(drill: &str) -> Value {
    json!({"app.kubernetes.io/name": "gameday", "app.kubernetes.io/instance": drill})
}

impl Template<'_> {
    pub fn spec(&self) -> Value {
        let lifetime =
            self.playbook.abort.max_duration.map_or(Duration::from_hours(24), |most| most + Duration::from_hours(1));
        json!({
            // The second pod never drills: it only undoes what the first left. A podFailurePolicy could
            // spare it after a mere failed drill, but would hold it back while the first pod's node is dead.
            "backoffLimit": 1,
            "activeDeadlineSeconds": lifetime.as_secs(),
            "template": {
                "metadata": {
                    "labels": labels(self.name),
                    "annotations": {
                        "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
                        "karpenter.sh/do-not-disrupt": "true",
                    },
                },
                "spec": self.pod(),
            },
        })
    }

    fn pod(&self) -> Value {
        let mut pod = json!({
            "serviceAccountName": self.name,
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": time_to_restore(self.playbook).as_secs(),
            "enableServiceLinks": false,
            "nodeSelector": {"kubernetes.io/os": "linux"},
            "affinity": self.placement.affinity(),
            "tolerations": self.placement.tolerations(),
            "securityContext": {
                "runAsNonRoot": true,
                "runAsUser": 65532,
                "runAsGroup": 65532,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "containers": [{
                "name": CONTAINER,
                "image": self.image.name,
                "args": ["runner"],
                "env": self.environment(),
                // No CPU limit: a throttled load generator is late, and late slots go unmeasured.
                "resources": {"requests": {"cpu": "250m", "memory": "256Mi"}, "limits": {"memory": "1Gi"}},
                "securityContext": {
                    "allowPrivilegeEscalation": false,
                    "readOnlyRootFilesystem": true,
                    "capabilities": {"drop": ["ALL"]},
                },
                "terminationMessagePolicy": "FallbackToLogsOnError",
                "volumeMounts": [
                    {"name": "drill", "mountPath": FOLDER, "readOnly": true},
                    {"name": "scratch", "mountPath": SCRATCH},
                ],
            }],
            "volumes": [{"name": "drill", "projected": {"sources": self.files}}, {"name": "scratch", "emptyDir": {}}],
        });
        if let Some(secret) = self.image.pull_secret {
            pod["imagePullSecrets"] = json!([{"name": secret}]);
        }
        pod
    }

    fn environment(&self) -> Vec<Value> {
        let own = [
            ("GAMEDAY_NODE", "spec.nodeName".to_owned()),
            ("GAMEDAY_JOB", format!("metadata.labels['{NAME_LABEL}']")),
            ("GAMEDAY_JOB_UID", format!("metadata.labels['{UID_LABEL}']")),
        ];
        let own = own.map(|(name, field)| json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": field}}}));
        // Optional, so that a missing key is a run that says why it was refused, and not a pod that waits for a day.
        let secret = |name| json!({"name": name, "valueFrom": {"secretKeyRef": {"name": self.secret, "key": name, "optional": true}}});
        own.into_iter().chain(self.playbook.variables().into_iter().map(secret)).collect()
    }
}

pub fn time_to_restore(playbook: &Playbook) -> Duration {
    RESTORE_TIME + faults::all(playbook).map(Fault::time_to_undo).sum::<Duration>()
}
