//! A pod of gameday's image that meets the `restricted` Pod Security Standard.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{
    Capabilities, Container, EnvVar, EnvVarSource, KeyToPath, LocalObjectReference, PodSecurityContext, PodSpec,
    SeccompProfile, SecretKeySelector, SecurityContext, Toleration,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::Image;
use crate::k8s::objects::{self, Labels};
use crate::playbook::PodSettings;

pub const CONTAINER: &str = "gameday";

/// A mesh's sidecar would outlive a runner, stop before one has restored, and hide failures by its retries.
const NO_SIDECAR_LABELS: [(&str, &str); 2] =
    [("sidecar.istio.io/inject", "false"), ("kuma.io/sidecar-injection", "disabled")];
const NO_SIDECAR_ANNOTATIONS: [(&str, &str); 2] =
    [("linkerd.io/inject", "disabled"), ("consul.hashicorp.com/connect-inject", "false")];
/// For a playbook that turns the sidecar on again. The kubelet stops a native one itself, and last.
const NATIVE_SIDECAR_ANNOTATIONS: [(&str, &str); 2] =
    [("sidecar.istio.io/nativeSidecar", "true"), ("config.alpha.linkerd.io/proxy-enable-native-sidecar", "true")];

pub fn map<const N: usize>(entries: [(&str, &str); N]) -> Labels {
    entries.into_iter().map(|(key, value)| (key.into(), value.into())).collect()
}

/// A pod's labels: the playbook's, and gameday's `own`.
pub fn labels(own: Labels, settings: &PodSettings) -> Labels {
    [map(NO_SIDECAR_LABELS), settings.labels.clone(), own].into_iter().flatten().collect()
}

/// A pod's metadata. The playbook's annotations override these.
pub fn metadata(own_labels: Labels, annotations: Labels, settings: &PodSettings) -> ObjectMeta {
    let all = [map(NO_SIDECAR_ANNOTATIONS), map(NATIVE_SIDECAR_ANNOTATIONS), annotations, settings.annotations.clone()];
    let annotations = Some(all.into_iter().flatten().collect());
    ObjectMeta { labels: Some(labels(own_labels, settings)), annotations, ..ObjectMeta::default() }
}

pub fn node_selector(settings: &PodSettings) -> Labels {
    [map([("kubernetes.io/os", "linux")]), settings.node_selector.clone()].into_iter().flatten().collect()
}

/// A pod with no container yet. It names no user, since OpenShift assigns one and refuses any other.
pub fn spec(image: &Image, settings: &PodSettings, own_tolerations: Vec<Toleration>) -> PodSpec {
    let tolerations = own_tolerations.into_iter().chain(settings.tolerations.iter().map(toleration));
    PodSpec {
        enable_service_links: Some(false),
        node_selector: Some(node_selector(settings)),
        tolerations: Some(tolerations.collect()),
        security_context: Some(PodSecurityContext {
            run_as_non_root: Some(true),
            run_as_user: settings.user.and_then(|id| id.try_into().ok()),
            seccomp_profile: Some(SeccompProfile { type_: "RuntimeDefault".into(), localhost_profile: None }),
            ..PodSecurityContext::default()
        }),
        image_pull_secrets: image.pull_secret.clone().map(|name| vec![LocalObjectReference { name }]),
        ..PodSpec::default()
    }
}

/// The container that runs `gameday COMMAND`.
pub fn container(image: &Image, command: &str) -> Container {
    Container {
        name: CONTAINER.into(),
        image: Some(image.name.clone()),
        args: Some(vec![command.into()]),
        security_context: Some(SecurityContext {
            allow_privilege_escalation: Some(false),
            read_only_root_filesystem: Some(true),
            capabilities: Some(Capabilities { drop: Some(vec!["ALL".into()]), add: None }),
            ..SecurityContext::default()
        }),
        termination_message_policy: Some("FallbackToLogsOnError".into()),
        ..Container::default()
    }
}

fn toleration(wanted: &objects::Toleration) -> Toleration {
    let unless_empty = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
    Toleration {
        key: unless_empty(&wanted.key),
        operator: unless_empty(&wanted.operator),
        value: unless_empty(&wanted.value),
        effect: unless_empty(&wanted.effect),
        toleration_seconds: wanted.toleration_seconds,
    }
}

/// Mounts a Secret's key as a file of the same name.
pub fn key_as_file(key: &str) -> KeyToPath {
    KeyToPath { key: key.into(), path: key.into(), mode: None }
}

/// A variable that holds a Secret's key of the same name. It is optional, so that a missing key is a run that says
/// why it was refused, and not a pod that waits for a day.
pub fn from_secret(name: &str, secret: &str) -> EnvVar {
    let key = SecretKeySelector { name: secret.into(), key: name.into(), optional: Some(true) };
    let source = EnvVarSource { secret_key_ref: Some(key), ..EnvVarSource::default() };
    EnvVar { name: name.into(), value: None, value_from: Some(source) }
}

pub fn quantities(amounts: &[(&str, &str)]) -> BTreeMap<String, Quantity> {
    amounts.iter().map(|&(resource, amount)| (resource.into(), Quantity(amount.into()))).collect()
}
