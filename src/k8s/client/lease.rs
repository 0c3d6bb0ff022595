//! The Lease that allows one drill at a time, carries abort requests, and remembers what a run
//! changed outside Nodes.

use std::collections::BTreeMap;
use std::time::Duration;

use chrono::{DateTime, SecondsFormat, Utc};
use http::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{ApiError, Cluster};

pub const NAMESPACE: &str = "kube-system";
pub const NAME: &str = "gameday";
/// How long after its last renewal the Lease lapses.
pub const DURATION: Duration = Duration::from_secs(12);

const COLLECTION: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases";
const PATH: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/gameday";
const HOLDER: &str = "gameday.dev/holder";
const ABORT: &str = "gameday.dev/abort";
const DEBT: &str = "gameday.dev/undo-";

#[derive(Debug, Clone, Default)]
pub struct Lease {
    version: String,
    /// The id of the run that holds or last held it.
    pub run: String,
    /// Who that is, in words.
    pub holder: String,
    /// How much longer it lasts unless renewed; `None` once it has lapsed or been released.
    pub remaining: Option<Duration>,
    /// Who asked for an abort.
    pub abort: Option<String>,
    /// By annotation key.
    pub debts: BTreeMap<String, Debt>,
}

/// A change that leaves no mark on a Node. This is a stored format, and never holds a command.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Debt {
    pub run: String,
    pub id: usize,
    #[serde(flatten)]
    pub owed: Owed,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Owed {
    Scale { resource: String, namespace: String, name: String, from: u32, to: u32 },
    Kill { node: String },
    Exec,
}

pub async fn read(cluster: &Cluster) -> Result<Option<Lease>, ApiError> {
    match cluster.call_dated(Method::GET, PATH, None).await {
        Err(error) if error.code == Some(404) => Ok(None),
        answer => answer.map(|(lease, date)| Some(parse(&lease, date.unwrap_or_else(Utc::now)))),
    }
}

fn parse(lease: &Value, now: DateTime<Utc>) -> Lease {
    let (metadata, spec) = (&lease["metadata"], &lease["spec"]);
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let time = |value: &Value| value.as_str()?.parse::<DateTime<Utc>>().ok();
    // The server dates each write and each answer, so no two machines' clocks are compared.
    let writes = metadata["managedFields"].as_array().into_iter().flatten();
    let renewals = writes.filter(|write| write["fieldsV1"]["f:spec"].get("f:renewTime").is_some());
    let renewed = renewals.filter_map(|write| time(&write["time"])).max().or(time(&spec["renewTime"]));
    let age = renewed.map(|renewed| (now - renewed).to_std().unwrap_or_default());
    let duration = Duration::from_secs(spec["leaseDurationSeconds"].as_u64().unwrap_or_default());

    let run = text(&spec["holderIdentity"]).unwrap_or_default();
    let annotations = metadata["annotations"].as_object().into_iter().flatten();
    let debts = annotations.filter(|(key, _)| key.starts_with(DEBT));
    Lease {
        version: text(&metadata["resourceVersion"]).unwrap_or_default(),
        holder: text(&metadata["annotations"][HOLDER]).unwrap_or_else(|| run.clone()),
        remaining: age.and_then(|age| duration.checked_sub(age)).filter(|left| !left.is_zero() && !run.is_empty()),
        run,
        abort: text(&metadata["annotations"][ABORT]),
        debts: debts
            .filter_map(|(key, debt)| Some((key.clone(), serde_json::from_str(debt.as_str()?).ok()?)))
            .collect(),
    }
}

/// Takes the Lease, provided that it is still as it was `seen`; a 409 means that someone was quicker.
pub async fn take(
    cluster: &Cluster,
    seen: Option<&Lease>,
    run: &str,
    holder: &str,
    abort: Option<&str>,
) -> Result<(), ApiError> {
    let mut lease = json!({
        "metadata": {"name": NAME, "annotations": {HOLDER: holder}},
        "spec": {"holderIdentity": run, "leaseDurationSeconds": DURATION.as_secs(), "renewTime": now()},
    });
    if abort.is_some() || seen.is_some() {
        lease["metadata"]["annotations"][ABORT] = json!(abort);
    }
    match seen {
        Some(seen) => amend(cluster, seen, lease).await,
        None => cluster.call::<Value>(Method::POST, COLLECTION, Some(&lease)).await.map(drop),
    }
}

pub async fn renew(cluster: &Cluster, seen: &Lease) -> Result<(), ApiError> {
    amend(cluster, seen, json!({"spec": {"renewTime": now()}})).await
}

pub async fn ask_to_abort(cluster: &Cluster, seen: &Lease, by: &str) -> Result<(), ApiError> {
    amend(cluster, seen, json!({"metadata": {"annotations": {ABORT: by}}})).await
}

/// Notes a change before it is made.
pub async fn owe(cluster: &Cluster, debt: &Debt) -> Result<(), ApiError> {
    let patch = json!({"metadata": {"annotations": {key(&debt.run, debt.id): json!(debt).to_string()}}});
    cluster.call::<Value>(Method::PATCH, PATH, Some(&patch)).await.map(drop)
}

/// Strikes out a change that has been undone.
pub async fn settle(cluster: &Cluster, run: &str, id: usize) -> Result<(), ApiError> {
    let patch = json!({"metadata": {"annotations": {key(run, id): null}}});
    match cluster.call::<Value>(Method::PATCH, PATH, Some(&patch)).await {
        Err(error) if error.code != Some(404) => Err(error),
        _ => Ok(()),
    }
}

/// Gives the Lease up if `run` holds it or it has lapsed. It is removed unless it still lists a debt.
pub async fn release(cluster: &Cluster, run: &str) -> Result<(), ApiError> {
    let Some(lease) = read(cluster).await?.filter(|lease| lease.run == run || lease.remaining.is_none()) else {
        return Ok(());
    };
    if !lease.debts.is_empty() {
        return amend(cluster, &lease, json!({"spec": {"holderIdentity": null}})).await;
    }
    let options = json!({"preconditions": {"resourceVersion": lease.version}});
    cluster.call::<Value>(Method::DELETE, PATH, Some(&options)).await.map(drop)
}

async fn amend(cluster: &Cluster, seen: &Lease, mut patch: Value) -> Result<(), ApiError> {
    patch["metadata"]["resourceVersion"] = json!(seen.version);
    cluster.call::<Value>(Method::PATCH, PATH, Some(&patch)).await.map(drop)
}

fn key(run: &str, id: usize) -> String {
    format!("{DEBT}{run}-{id}")
}

fn now() -> String {
    Utc::now().to_rfc3339_opts(SecondsFormat::Micros, true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lease_of_format_1_lapses_by_the_servers_clock_and_keeps_its_debts() {
        let mut lease: Value =
            serde_json::from_str(include_str!("../../../tests/fixtures/lease-format-1.json")).unwrap();
        lease["spec"]["renewTime"] = json!("2001-01-01T00:00:00.000000Z");
        let at = |time: &str| parse(&lease, format!("2026-12-25T10:40:{time}Z").parse().unwrap());
        assert_eq!(at("05").remaining, Some(Duration::from_secs(7)));
        assert_eq!(at("12").remaining, None);
        let owed: Vec<_> = at("12").debts.into_values().map(|debt| debt.owed).collect();
        let (resource, namespace, name) = ("deployments".into(), "shop".into(), "checkout".into());
        assert_eq!(
            owed,
            [Owed::Scale { resource, namespace, name, from: 3, to: 5 }, Owed::Kill { node: "n1".into() }, Owed::Exec]
        );
    }
}
