//! Waits until every pod of a fix's objects is as they say.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout_at};

use crate::k8s::client::fixable::Fixable;
use crate::k8s::client::{ApiError, Cluster, Collection};
use crate::k8s::objects::{Pod, Resource, Selector};
use crate::model::FixedObject;
use crate::text::{clipped, count};

const POLL: Duration = Duration::from_millis(500);

/// Waits for each object in turn, and says why the first one that is not done within `limit` is not.
pub async fn await_all(cluster: &Cluster, objects: &[FixedObject], limit: Duration) -> Result<(), String> {
    let deadline = Instant::now() + limit;
    for object in objects {
        let mut why = "the API server did not answer".to_owned();
        let waiting = async {
            loop {
                match lag(cluster, object).await {
                    Ok(None) => return,
                    Ok(Some(lag)) => why = lag,
                    Err(error) => why = error.to_string(),
                }
                sleep(POLL).await;
            }
        };
        if timeout_at(deadline, waiting).await.is_err() {
            return Err(format!("{object}: {}", clipped(&why, 500)));
        }
    }
    Ok(())
}

/// Why an object's pods are not yet as it says, if they are not.
async fn lag(cluster: &Cluster, object: &FixedObject) -> Result<Option<String>, ApiError> {
    let Some(live) = Fixable::new(cluster, object)?.read().await? else { return Ok(None) };
    let (status, number) = (&live["status"], |value: &Value| value.as_u64().unwrap_or_default());
    let has_controller = object.is_workload() || object.kind == "PodDisruptionBudget";
    if has_controller && number(&status["observedGeneration"]) < number(&live["metadata"]["generation"]) {
        return Ok(Some("its controller has not yet seen the change".to_owned()));
    }
    if !object.is_workload() {
        return Ok(None);
    }
    let selector =
        Selector::deserialize(&live["spec"]["selector"]).map_err(|it| ApiError::refusal("its selector", it))?;
    let pods = Collection::new(Resource::Pods).in_namespace(&object.namespace).with_labels(selector);
    let mut pods: Vec<Pod> = pods.list(cluster).await?;
    pods.retain(|pod| !pod.is_finished());

    let [wanted, all, updated, available] = if object.kind == "DaemonSet" {
        ["desiredNumberScheduled", "currentNumberScheduled", "updatedNumberScheduled", "numberAvailable"]
            .map(|it| &status[it])
    } else {
        [&live["spec"]["replicas"], &status["replicas"], &status["updatedReplicas"], &status["availableReplicas"]]
    }
    .map(number);
    if [all, updated, available] != [wanted; 3] {
        let mut why = format!("of {}, {updated} up to date and {available} available", count(wanted as usize, "pod"));
        let unready =
            pods.iter().filter(|pod| !pod.is_ready() && !pod.is_terminating()).max_by_key(|it| it.trouble().is_some());
        why.extend(unready.map(|pod| format!("; pod {}: {}", pod.key(), pod.trouble().unwrap_or("not ready".into()))));
        let mut conditions = status["conditions"].as_array().into_iter().flatten();
        let refusal = conditions.find(|it| it["type"] == "ReplicaFailure").and_then(|it| it["message"].as_str());
        why.extend(refusal.map(|message| format!("; {message}")));
        return Ok(Some(why));
    }
    // An old pod that is still stopping would have the next baseline fail.
    Ok(pods.iter().find(|pod| pod.is_terminating()).map(|pod| format!("pod {} has not yet stopped", pod.key())))
}
