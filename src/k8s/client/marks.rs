//! Cordons that say who made them, so that anyone can undo exactly that.

use std::time::Duration;

use http::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{ApiError, Cluster, retry};
use crate::k8s::objects::{DO_NOT_DISRUPT, Node, SCALE_DOWN_DISABLED};

pub const MARK: &str = "gameday.dev/mark";
const FENCE: &str = "gameday.dev/fence";
const FORMAT: u32 = 1;

/// The annotation on a Node that a run has cordoned. This is a stored format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    pub format: u32,
    pub run: String,
    pub by: String,
    pub at: String,
    pub before: Before,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Before {
    pub unschedulable: bool,
    pub scale_down_disabled: Option<String>,
    pub do_not_disrupt: Option<String>,
}

impl Mark {
    /// `None` if the node has no mark, and an error if it has one that this version cannot follow.
    pub fn on(node: &Node) -> Option<Result<Self, String>> {
        node.metadata.annotation(MARK).map(|text| Self::parse(node.name(), text))
    }

    fn parse(node: &str, text: &str) -> Result<Self, String> {
        serde_json::from_str::<Self>(text).ok().filter(|mark| mark.format <= FORMAT).ok_or_else(|| {
            format!(
                "the {MARK} annotation of Node {node} is damaged or from a newer gameday; upgrade, or read it with \
                 `kubectl describe node {node}` and undo it by hand"
            )
        })
    }
}

/// Cordons a node and marks it, in one write. A node that is cordoned already is only marked.
pub async fn cordon(cluster: &Cluster, name: &str, uid: &str, run: &str, by: &str) -> Result<(), ApiError> {
    retry(Duration::from_secs(30), || async {
        let node: Value = cluster.call(Method::GET, &path(name), None).await?;
        let refusal = |message: String| ApiError::refusal(&format!("cordon {name}"), message);
        if node["metadata"]["uid"] != uid {
            return Err(refusal("the Node was replaced by another of the same name".into()));
        }
        match annotation(&node, MARK).map(|text| Mark::parse(name, &text)) {
            // An earlier attempt arrived, although its answer did not.
            Some(Ok(mark)) if mark.run == run => return Ok(()),
            Some(_) => return Err(refusal("it bears another run's mark; run `gameday restore` first".into())),
            None => {}
        }
        let mark = Mark {
            format: FORMAT,
            run: run.to_owned(),
            by: by.to_owned(),
            at: chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Secs, true),
            before: Before {
                unschedulable: node["spec"]["unschedulable"] == true,
                scale_down_disabled: annotation(&node, SCALE_DOWN_DISABLED),
                do_not_disrupt: annotation(&node, DO_NOT_DISRUPT),
            },
        };
        // A drained node is what an autoscaler most wants to remove.
        let annotations = json!({MARK: json!(mark).to_string(), SCALE_DOWN_DISABLED: "true", DO_NOT_DISRUPT: "true"});
        write(cluster, &node, json!({"metadata": {"annotations": annotations}, "spec": {"unschedulable": true}})).await
    })
    .await
}

/// Makes sure that a cordon still on its way to the server can no longer arrive: it is conditional
/// on the Node's version, which this moves on.
pub async fn fence(cluster: &Cluster, name: &str) -> Result<(), ApiError> {
    for value in [json!("undoing a cordon"), Value::Null] {
        let patch = json!({"metadata": {"annotations": {FENCE: value}}});
        match cluster.call::<Value>(Method::PATCH, &path(name), Some(&patch)).await {
            // Whatever refuses this write refuses the cordon too.
            Err(error) if !error.is_transient() => return Ok(()),
            written => written?,
        };
    }
    Ok(())
}

/// Undoes what `run` did to a node, and nothing else. Returns anything that is worth telling.
pub async fn uncordon(cluster: &Cluster, name: &str, uid: &str, run: &str) -> Result<Option<String>, ApiError> {
    let node: Value = match cluster.call(Method::GET, &path(name), None).await {
        Err(error) if error.code == Some(404) => return Ok(Some("the Node no longer exists".into())),
        node => node?,
    };
    let mark = annotation(&node, MARK).and_then(|text| Mark::parse(name, &text).ok()).filter(|mark| mark.run == run);
    let Some(mark) = mark else {
        return Ok(if node["metadata"]["uid"] != uid {
            Some("the Node was replaced by another of the same name, which is left alone".into())
        } else {
            (node["spec"]["unschedulable"] == true)
                .then(|| "it is cordoned, but no longer by this run; left alone".into())
        });
    };
    let (patch, remark) = undoing(&node, &mark);
    write(cluster, &node, patch).await.map(|()| remark)
}

/// The patch that takes a mark off. A value that someone has changed since is theirs, and stays.
fn undoing(node: &Value, mark: &Mark) -> (Value, Option<String>) {
    let mut patch = json!({"metadata": {"annotations": {MARK: null}}});
    for (key, before) in
        [(SCALE_DOWN_DISABLED, &mark.before.scale_down_disabled), (DO_NOT_DISRUPT, &mark.before.do_not_disrupt)]
    {
        if annotation(node, key).as_deref() == Some("true") {
            patch["metadata"]["annotations"][key] = json!(before);
        }
    }
    let remark = match cordoned_by(node) {
        _ if node["spec"]["unschedulable"] != true => None,
        _ if mark.before.unschedulable => Some("it was cordoned before the run, and stays so".to_owned()),
        Some(other) => Some(format!("{other} has cordoned it since, and it stays so")),
        None => {
            patch["spec"] = json!({"unschedulable": null});
            None
        }
    };
    (patch, remark)
}

/// Who else has set the cordon, by the API server's record of each field's writers.
fn cordoned_by(node: &Value) -> Option<&str> {
    let owners = node["metadata"]["managedFields"].as_array()?.iter();
    let owners = owners.filter(|owner| owner["fieldsV1"]["f:spec"].get("f:unschedulable").is_some());
    owners.filter_map(|owner| owner["manager"].as_str()).find(|&manager| manager != "gameday")
}

/// Patches a node only if it is still as it was read.
async fn write(cluster: &Cluster, node: &Value, mut patch: Value) -> Result<(), ApiError> {
    patch["metadata"]["resourceVersion"] = node["metadata"]["resourceVersion"].clone();
    let name = node["metadata"]["name"].as_str().unwrap_or_default();
    cluster.call::<Value>(Method::PATCH, &path(name), Some(&patch)).await.map(drop)
}

fn annotation(node: &Value, key: &str) -> Option<String> {
    node["metadata"]["annotations"][key].as_str().map(str::to_owned)
}

pub(super) fn path(node: &str) -> String {
    format!("/api/v1/nodes/{node}")
}

#[cfg(test)]
mod tests {
    use super::*;

    const FORMAT_1: &str = include_str!("../../../tests/fixtures/mark-format-1.json");

    fn node(manager: &str, karpenter: &str) -> Value {
        json!({"spec": {"unschedulable": true}, "metadata": {
            "annotations": {SCALE_DOWN_DISABLED: "true", DO_NOT_DISRUPT: karpenter},
            "managedFields": [{"manager": manager, "fieldsV1": {"f:spec": {"f:unschedulable": {}}}}],
        }})
    }

    #[test]
    fn a_mark_of_format_1_is_undone_to_the_earlier_values() {
        let (patch, remark) = undoing(&node("gameday", "true"), &Mark::parse("n1", FORMAT_1).unwrap());
        let annotations = json!({MARK: null, SCALE_DOWN_DISABLED: "false", DO_NOT_DISRUPT: null});
        assert_eq!(patch, json!({"metadata": {"annotations": annotations}, "spec": {"unschedulable": null}}));
        assert_eq!(remark, None);
    }

    #[test]
    fn what_someone_else_has_set_since_stays() {
        let (patch, remark) = undoing(&node("kubectl", "30m"), &Mark::parse("n1", FORMAT_1).unwrap());
        assert_eq!(patch, json!({"metadata": {"annotations": {MARK: null, SCALE_DOWN_DISABLED: "false"}}}));
        assert_eq!(remark.unwrap(), "kubectl has cordoned it since, and it stays so");
    }

    #[test]
    fn a_mark_from_a_newer_version_is_not_guessed_at() {
        let newer = FORMAT_1.replace("\"format\":1", "\"format\":2");
        assert!(Mark::parse("n1", &newer).unwrap_err().contains("upgrade"));
    }
}
