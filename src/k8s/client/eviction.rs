//! One request to evict or delete one pod, and what its answer means.

use std::time::Duration;

use http::Method;
use k8s_openapi::api::policy::v1::Eviction;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{DeleteOptions, ObjectMeta, Preconditions, Time};
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::{ApiError, Cluster, Collection};
use crate::k8s::objects::{Pod, Resource};

/// What the API server made of an eviction.
#[derive(Debug)]
pub enum EvictionAnswer {
    Accepted,
    /// That pod no longer exists, although another may have its name.
    Gone,
    /// A budget has no room; the words are the server's.
    Budget(String),
    /// Throttling, or trouble on the way: worth asking again after this long.
    Later(Duration, ApiError),
    Refused(ApiError),
}

/// Asks once for a pod's eviction.
pub async fn evict(cluster: &Cluster, pod: &Pod, grace: Option<Duration>, is_retry: bool) -> EvictionAnswer {
    let meta = &pod.metadata;
    let path = Collection::new(Resource::Pods).in_namespace(&meta.namespace).path_of(&meta.name);
    // The server spends the budget before it compares UIDs, so a stale retry would use up a successor's turn.
    if is_retry {
        match cluster.call::<Pod>(Method::GET, &path, None).await {
            Ok(current) if current.metadata.uid != meta.uid => return EvictionAnswer::Gone,
            Ok(current) if current.is_terminating() => return EvictionAnswer::Accepted,
            Ok(_) => {}
            Err(error) => return classify(error),
        }
    }
    let eviction = json!(Eviction {
        metadata: ObjectMeta {
            name: Some(meta.name.clone()),
            namespace: Some(meta.namespace.clone()),
            ..ObjectMeta::default()
        },
        delete_options: Some(DeleteOptions {
            preconditions: Some(Preconditions { uid: Some(meta.uid.clone()), resource_version: None }),
            grace_period_seconds: grace.map(whole_seconds),
            ..DeleteOptions::default()
        }),
    });
    match cluster.call::<Value>(Method::POST, &format!("{path}/eviction"), Some(&eviction)).await {
        Ok(_) => EvictionAnswer::Accepted,
        Err(error) => classify(error),
    }
}

/// Asks once for a pod's deletion, which no budget can refuse.
pub async fn delete(cluster: &Cluster, pod: &Pod, grace_s: u64) -> EvictionAnswer {
    let meta = &pod.metadata;
    let path = Collection::new(Resource::Pods).in_namespace(&meta.namespace).path_of(&meta.name);
    match mark_as_disrupted(cluster, pod, &path).await {
        // These say that another pod has its name, which the deletion finds out too.
        Err(error) if !error.is(409) && !error.is(422) => return classify(error),
        _ => {}
    }
    let options = json!(DeleteOptions {
        preconditions: Some(Preconditions { uid: Some(meta.uid.clone()), resource_version: None }),
        grace_period_seconds: grace_s.try_into().ok(),
        ..DeleteOptions::default()
    });
    match cluster.call::<Value>(Method::DELETE, &path, Some(&options)).await {
        Ok(_) => EvictionAnswer::Accepted,
        Err(error) if error.is(409) => EvictionAnswer::Gone,
        Err(error) => classify(error),
    }
}

/// Does as a kubelet does when its machine shuts down. A Job may forgive the loss of such a pod, and of no other.
/// If the pod stays after all, Kubernetes withdraws the condition after 2 min.
async fn mark_as_disrupted(cluster: &Cluster, pod: &Pod, path: &str) -> Result<(), ApiError> {
    if pod.is_finished() {
        return Ok(());
    }
    let condition = json!({
        "type": "DisruptionTarget",
        "status": "True",
        "reason": "ReclaimByGameDay",
        "lastTransitionTime": Time(Timestamp::now()),
    });
    let patch = json!({"metadata": {"uid": pod.metadata.uid}, "status": {"conditions": [condition]}});
    cluster.merge_by_keys(&format!("{path}/status"), &patch).await.map(drop)
}

/// Rounded up, since zero would mean no grace at all.
fn whole_seconds(grace: Duration) -> i64 {
    grace.as_secs_f64().ceil() as i64
}

fn classify(error: ApiError) -> EvictionAnswer {
    let cause = |reason: &str| error.causes.iter().find(|(is, _)| is == reason).map(|(_, message)| message.clone());
    let later =
        error.retry_after.unwrap_or(Duration::from_secs(1)).clamp(Duration::from_millis(100), Duration::from_secs(10));
    match (error.code(), cause("DisruptionBudget")) {
        (Some(404), _) => EvictionAnswer::Gone,
        (Some(429), Some(words)) => EvictionAnswer::Budget(words),
        (Some(500), _) if error.message.contains("more than one PodDisruptionBudget") => EvictionAnswer::Refused(error),
        (Some(403), _) if cause("NamespaceTerminating").is_some() => EvictionAnswer::Later(later, error),
        (Some(409), _) => EvictionAnswer::Later(Duration::from_millis(100), error),
        _ if error.is_transient() => EvictionAnswer::Later(later, error),
        _ => EvictionAnswer::Refused(error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn answers_are_told_apart_by_code_and_cause() {
        let cause = |reason| json!({"details": {"causes": [{"reason": reason, "message": "needs 3"}]}}).to_string();
        let two_budgets = json!({"message": "This pod has more than one PodDisruptionBudget"}).to_string();
        for (code, body, expected) in [
            (404, String::new(), "Gone"),
            (429, cause("DisruptionBudget"), "Budget(\"needs 3\")"),
            (429, "Too many requests".into(), "Later"),
            (500, two_budgets, "Refused"),
            (500, "etcd timed out".into(), "Later"),
            (403, cause("NamespaceTerminating"), "Later"),
            (403, "forbidden".into(), "Refused"),
            (409, String::new(), "Later"),
            (400, "denied by a webhook".into(), "Refused"),
        ] {
            let answer = format!("{:?}", classify(ApiError::from_answer("POST", code, body.as_bytes())));
            assert!(answer.starts_with(expected), "{code} {body}: {answer}");
        }
    }
}
