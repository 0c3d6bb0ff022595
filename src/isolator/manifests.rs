//! An isolator's Job and pod. Nothing here talks to a cluster.

use std::time::Duration;

use k8s_openapi::api::batch::v1::{Job, JobSpec};
use k8s_openapi::api::core::v1::{
    Capabilities, Container, Pod, PodSecurityContext, PodSpec, PodTemplateSpec, ResourceRequirements, SecurityContext,
    Toleration,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::{IDLE_LIMIT, START_LIMIT};
use crate::k8s::objects::{Labels, isolator_labels, isolator_name};
use crate::playbook::PodSettings;
use crate::pods::Image;
use crate::pods::template::{self, quantities};

/// Long enough for a runner to read why its pod ended.
const KEPT_AFTER_END_S: i32 = 20;

/// What the objects for one node are made from.
pub struct IsolatorObjects<'a> {
    pub node: &'a str,
    pub namespace: &'a str,
    pub image: &'a Image,
}

impl IsolatorObjects<'_> {
    /// It runs one pod, once, and is deleted by the cluster if no runner does that. `limit` is the isolation's.
    pub fn job(&self, limit: Duration) -> Job {
        let Pod { metadata, spec, .. } = self.pod();
        let spec = JobSpec {
            backoff_limit: Some(0),
            active_deadline_seconds: (START_LIMIT + IDLE_LIMIT + limit).as_secs().try_into().ok(),
            ttl_seconds_after_finished: Some(KEPT_AFTER_END_S),
            template: PodTemplateSpec {
                metadata: Some(ObjectMeta { name: None, namespace: None, ..metadata.clone() }),
                spec,
            },
            ..JobSpec::default()
        };
        Job { metadata: ObjectMeta { annotations: None, ..metadata }, spec: Some(spec), status: None }
    }

    /// The pod that the Job makes.
    pub fn pod(&self) -> Pod {
        let settings = PodSettings::default();
        let tolerate_all = Toleration { operator: Some("Exists".into()), ..Toleration::default() };
        let usual = template::spec(self.image, &settings, vec![tolerate_all]);
        // Kubernetes passes a capability on to root alone.
        let as_root = |usual| PodSecurityContext { run_as_non_root: Some(false), run_as_user: Some(0), ..usual };
        let spec = PodSpec {
            node_name: Some(self.node.into()),
            host_network: Some(true),
            automount_service_account_token: Some(false),
            restart_policy: Some("Never".into()),
            termination_grace_period_seconds: Some(1),
            security_context: usual.security_context.clone().map(as_root),
            containers: vec![self.container()],
            ..usual
        };
        let metadata = ObjectMeta {
            name: Some(isolator_name(self.node)),
            namespace: Some(self.namespace.into()),
            ..template::metadata(isolator_labels(self.node), Labels::new(), &settings)
        };
        Pod { metadata, spec: Some(spec), status: None }
    }

    fn container(&self) -> Container {
        let usual = template::container(self.image, "isolator");
        let capabilities = Some(Capabilities { drop: Some(vec!["ALL".into()]), add: Some(vec!["NET_ADMIN".into()]) });
        Container {
            // Its input ends with the runner's stream, and it ends with its input.
            stdin: Some(true),
            stdin_once: Some(true),
            resources: Some(ResourceRequirements {
                // None, so that it fits on a full node.
                requests: Some(quantities(&[("cpu", "0"), ("memory", "0")])),
                limits: Some(quantities(&[("memory", "256Mi")])),
                claims: None,
            }),
            security_context: usual.security_context.clone().map(|usual| SecurityContext { capabilities, ..usual }),
            ..usual
        }
    }
}
