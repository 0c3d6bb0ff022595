//! One request to evict one pod, and what its answer means.

use std::time::Duration;

use http::Method;
use serde_json::{Value, json};

use super::{ApiError, Cluster};
use crate::k8s::objects::Pod;

#[derive(Debug)]
pub enum Answer {
    Accepted,
    /// That pod no longer exists, although another may have its name.
    Gone,
    /// A budget has no room; the words are the server's.
    Budget(String),
    /// Throttling, or trouble on the way: worth asking again after this long.
    Later(Duration, ApiError),
    Refused(ApiError),
}

pub async fn evict(cluster: &Cluster, pod: &Pod, grace: Option<Duration>, is_retry: bool) -> Answer {
    let meta = &pod.metadata;
    let path = format!("/api/v1/namespaces/{}/pods/{}", meta.namespace, meta.name);
    // The server spends the budget before it compares UIDs, so a stale retry would use up a successor's turn.
    if is_retry {
        match cluster.call::<Pod>(Method::GET, &path, None).await {
            Ok(current) if current.metadata.uid != meta.uid => return Answer::Gone,
            Ok(current) if current.is_terminating() => return Answer::Accepted,
            Ok(_) => {}
            Err(error) => return classify(error),
        }
    }
    let eviction = json!({
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": meta.name, "namespace": meta.namespace},
        "deleteOptions": {"preconditions": {"uid": meta.uid}, "gracePeriodSeconds": grace.map(whole_seconds)},
    });
    match cluster.call::<Value>(Method::POST, &format!("{path}/eviction"), Some(&eviction)).await {
        Ok(_) => Answer::Accepted,
        Err(error) => classify(error),
    }
}

/// Rounded up, since zero would mean no grace at all.
fn whole_seconds(grace: Duration) -> u64 {
    grace.as_secs_f64().ceil() as u64
}

fn classify(error: ApiError) -> Answer {
    let cause = |reason: &str| error.causes.iter().find(|(is, _)| is == reason).map(|(_, message)| message.clone());
    let later =
        error.retry_after.unwrap_or(Duration::from_secs(1)).clamp(Duration::from_millis(100), Duration::from_secs(10));
    match (error.code, cause("DisruptionBudget")) {
        (Some(404), _) => Answer::Gone,
        (Some(429), Some(words)) => Answer::Budget(words),
        (Some(500), _) if error.message.contains("more than one PodDisruptionBudget") => Answer::Refused(error),
        (Some(403), _) if cause("NamespaceTerminating").is_some() => Answer::Later(later, error),
        (Some(409), _) => Answer::Later(Duration::from_millis(100), error),
        _ if error.is_transient() => Answer::Later(later, error),
        _ => Answer::Refused(error),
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
