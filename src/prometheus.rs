//! Reads alerts and alerting rules from Prometheus's HTTP API.

use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::Url;

use crate::k8s::objects::{Labels, Selector};
use crate::playbook::Prometheus;
use crate::probe::Fetcher;

const TIMEOUT: Duration = Duration::from_secs(5);
const MOST_BYTES: usize = 32 << 20;

/// The way to one Prometheus. Errors hold no part of its URL.
pub trait AlertSource: Send + Sync {
    /// The answer of the endpoint `alerts` or `rules`.
    fn get(&self, endpoint: &'static str) -> BoxFuture<'_, Result<Bytes, String>>;
}

/// An alert that is pending or firing.
#[derive(Debug, Deserialize)]
pub struct ActiveAlert {
    pub labels: Labels,
    state: String,
}

/// An alerting rule.
#[derive(Debug)]
pub struct Rule {
    name: String,
    labels: Labels,
    /// Its `for`.
    pub holds_for: Duration,
    /// The time between its evaluations.
    pub interval: Duration,
}

impl ActiveAlert {
    pub fn is_firing(&self) -> bool {
        self.state.eq_ignore_ascii_case("firing")
    }
}

impl Rule {
    /// False if its own labels rule out that any of its alerts matches. Their other labels cannot be known.
    pub fn may_match(&self, selector: &Selector) -> bool {
        selector.0.iter().all(|wanted| {
            let own = if wanted.key == "alertname" { Some(&self.name) } else { self.labels.get(&wanted.key) };
            own.is_none_or(|value| value.contains("{{") || wanted.accepts(Some(value)))
        })
    }

    /// Whether an alert with these labels is this rule's. Rules often share a name, and differ in their severity.
    pub fn makes(&self, alert: &Labels) -> bool {
        let agrees = |(key, value): (&String, &String)| value.contains("{{") || alert.get(key) == Some(value);
        alert.get("alertname") == Some(&self.name) && self.labels.iter().all(agrees)
    }
}

pub async fn alerts(source: &dyn AlertSource) -> Result<Vec<ActiveAlert>, String> {
    #[derive(Deserialize)]
    struct Data {
        alerts: Option<Vec<ActiveAlert>>,
    }
    let mut alerts = read::<Data>(source, "alerts").await?.alerts.unwrap_or_default();
    alerts.retain(|alert| alert.is_firing() || alert.state.eq_ignore_ascii_case("pending"));
    Ok(alerts)
}

pub async fn rules(source: &dyn AlertSource) -> Result<Vec<Rule>, String> {
    #[derive(Deserialize)]
    struct Data {
        groups: Option<Vec<Group>>,
    }
    #[derive(Deserialize)]
    struct Group {
        interval: Option<f64>,
        rules: Option<Vec<Listed>>,
    }
    #[derive(Deserialize)]
    struct Listed {
        r#type: String,
        name: String,
        duration: Option<f64>,
        labels: Option<Labels>,
    }
    let span = |seconds: Option<f64>| Duration::try_from_secs_f64(seconds.unwrap_or_default()).unwrap_or_default();
    let mut rules = Vec::new();
    for group in read::<Data>(source, "rules").await?.groups.unwrap_or_default() {
        let alerting = group.rules.into_iter().flatten().filter(|listed| listed.r#type == "alerting");
        rules.extend(alerting.map(|listed| Rule {
            name: listed.name,
            labels: listed.labels.unwrap_or_default(),
            holds_for: span(listed.duration),
            interval: span(group.interval),
        }));
    }
    Ok(rules)
}

async fn read<T: DeserializeOwned>(source: &dyn AlertSource, endpoint: &'static str) -> Result<T, String> {
    #[derive(Deserialize)]
    struct Answer<T> {
        data: T,
    }
    let answer: Answer<T> =
        serde_json::from_slice(&source.get(endpoint).await?).map_err(|_| "its answer is not Prometheus's")?;
    Ok(answer.data)
}

/// A playbook's Prometheus, over HTTP.
pub struct OverHttp {
    settings: Prometheus,
    fetcher: Fetcher,
}

impl OverHttp {
    pub fn new(settings: &Prometheus) -> Self {
        Self { settings: settings.clone(), fetcher: Fetcher::default() }
    }
}

impl AlertSource for OverHttp {
    fn get(&self, endpoint: &'static str) -> BoxFuture<'_, Result<Bytes, String>> {
        Box::pin(async move {
            let base = self.settings.url.reveal().map_err(|error| error.to_string())?;
            let mut url = Url::parse(&base).map_err(|_| "the URL is not valid")?;
            url.path_segments_mut().map_err(|()| "the URL has no host")?.pop_if_empty().extend(["api", "v1", endpoint]);
            self.fetcher.get(url.as_str(), &self.settings.headers, TIMEOUT, MOST_BYTES).await
        })
    }
}
