//! The keys about gameday's own pods: `probes` and `runner`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::error::{PlaybookError, Under, forbid};
use super::scalars::{Line, Whole, is_object_name};
use crate::k8s::objects::{Labels, OWN_LABELS, Toleration};

const DEFAULT_MOST: usize = 20;

/// Sends the requests from pods in the cluster, which share each target's `rate`. It needs --image.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Probes")]
pub struct WrittenProbes {
    /// Default nodes.
    from: Option<Spread>,
    /// The most probes. Default 20.
    max: Option<Whole<1, 500>>,
    /// Default: that of -n or the context.
    namespace: Option<Line>,
    #[serde(default)]
    labels: Labels,
    #[serde(default)]
    annotations: Labels,
    #[serde(default)]
    tolerations: Vec<WrittenToleration>,
    #[serde(default)]
    node_selector: Labels,
    /// The user id, for an image that names none but root.
    user: Option<UserId>,
}

/// The pod of `run --in-cluster` and `schedule`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Runner")]
pub struct WrittenPod {
    #[serde(default)]
    labels: Labels,
    #[serde(default)]
    annotations: Labels,
    #[serde(default)]
    tolerations: Vec<WrittenToleration>,
    #[serde(default)]
    node_selector: Labels,
    /// The user id, for an image that names none but root.
    user: Option<UserId>,
}

type UserId = Whole<1, 2_147_483_647>;

/// As in a pod's spec.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(rename = "Toleration")]
struct WrittenToleration {
    key: Option<Line>,
    /// Default Equal.
    operator: Option<Operator>,
    value: Option<String>,
    /// Default: every effect.
    effect: Option<Effect>,
    toleration_seconds: Option<Whole<0, 2_147_483_647>>,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
enum Operator {
    Equal,
    Exists,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
enum Effect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

/// What gets a probe of its own.
#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Spread {
    #[default]
    Nodes,
    Zones,
}

/// The probes that a playbook asks for.
#[derive(Debug, Clone)]
pub struct Probes {
    pub from: Spread,
    pub max: usize,
    /// `None` is the namespace of `-n` or the context.
    pub namespace: Option<String>,
    pub pod: PodSettings,
}

impl Default for Probes {
    fn default() -> Self {
        Self { from: Spread::Nodes, max: DEFAULT_MOST, namespace: None, pod: PodSettings::default() }
    }
}

/// What a playbook adds to a pod of gameday's.
#[derive(Debug, Clone, Default)]
pub struct PodSettings {
    pub labels: Labels,
    pub annotations: Labels,
    pub tolerations: Vec<Toleration>,
    pub node_selector: Labels,
    pub user: Option<u64>,
}

pub fn probes(written: WrittenProbes) -> Result<Probes, PlaybookError> {
    let WrittenProbes { from, max, namespace, labels, annotations, tolerations, node_selector, user } = written;
    Ok(Probes {
        from: from.unwrap_or_default(),
        max: max.map_or(DEFAULT_MOST, |max| max.0 as usize),
        namespace: self::namespace(namespace)?,
        pod: pod(WrittenPod { labels, annotations, tolerations, node_selector, user })?,
    })
}

/// The `namespace` key of something that makes pods.
pub fn namespace(written: Option<Line>) -> Result<Option<String>, PlaybookError> {
    let is_bad = written.as_ref().is_some_and(|name| !is_object_name(&name.0));
    forbid(is_bad, "namespace", "expected a Kubernetes name: lower-case letters, digits and dashes")?;
    Ok(written.map(|name| name.0))
}

pub fn pod(written: WrittenPod) -> Result<PodSettings, PlaybookError> {
    let WrittenPod { labels, annotations, tolerations, node_selector, user } = written;
    for key in OWN_LABELS {
        forbid(labels.contains_key(key), key, "is a label by which gameday finds its pods; use another")
            .under("labels")?;
    }
    check_labels(&labels).under("labels")?;
    check_labels(&node_selector).under("node_selector")?;
    annotations.keys().try_for_each(|key| forbid(!is_key(key), key.as_str(), KEY_FORM)).under("annotations")?;
    let tolerations = tolerations.into_iter().enumerate().map(|(index, written)| toleration(written).under(index));
    let tolerations = tolerations.collect::<Result<_, _>>().under("tolerations")?;
    Ok(PodSettings { labels, annotations, tolerations, node_selector, user: user.map(|id| id.0) })
}

const KEY_FORM: &str = "expected a key such as `team` or `example.com/team`";

fn check_labels(labels: &BTreeMap<String, String>) -> Result<(), PlaybookError> {
    labels.iter().try_for_each(|(key, value)| {
        forbid(!is_key(key), key.as_str(), KEY_FORM)?;
        let form = "expected a label's value: up to 63 letters, digits, dashes, dots and underscores";
        forbid(!value.is_empty() && !is_word(value), key.as_str(), form)
    })
}

fn is_key(text: &str) -> bool {
    match text.split_once('/') {
        Some((prefix, name)) => prefix.split('.').all(is_object_name) && is_word(name),
        None => is_word(text),
    }
}

fn is_word(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric();
    let has_plain_ends = text.starts_with(is_plain) && text.ends_with(is_plain);
    has_plain_ends && text.len() <= 63 && text.chars().all(|c| is_plain(c) || "-._".contains(c))
}

fn toleration(written: WrittenToleration) -> Result<Toleration, PlaybookError> {
    let operator = written.operator.unwrap_or(Operator::Equal);
    let is_any = operator == Operator::Exists;
    if written.key.is_none() && !is_any {
        return Err(PlaybookError::new("needs a `key`, or `operator: Exists` to tolerate every taint"));
    }
    forbid(is_any && written.value.is_some(), "value", "is not used with `operator: Exists`")?;
    let is_timeless = written.effect != Some(Effect::NoExecute);
    forbid(is_timeless && written.toleration_seconds.is_some(), "tolerationSeconds", "needs `effect: NoExecute`")?;
    Ok(Toleration {
        key: written.key.map(|key| key.0).unwrap_or_default(),
        operator: format!("{operator:?}"),
        value: written.value.unwrap_or_default(),
        effect: written.effect.map(|effect| format!("{effect:?}")).unwrap_or_default(),
        toleration_seconds: written.toleration_seconds.map(|seconds| seconds.0 as i64),
    })
}
