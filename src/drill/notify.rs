//! Tells webhooks that a drill started, was aborted or ended. Nothing here can hold up or fail a drill.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout_at};

use crate::analysis::result::RunResult;
use crate::journal::{Header, Setting, Stop};
use crate::playbook::{Secret, Webhook};
use crate::report::{headline, terminal};
use crate::text::{clipped, printable};

const POST_TIMEOUT: Duration = Duration::from_secs(3);
const END_TIMEOUT: Duration = Duration::from_secs(5);
const MOST_SLACK_CHARACTERS: usize = 3000;

/// The last post begun for a webhook, which yields the warnings of all its posts.
type Posts = Option<JoinHandle<Vec<String>>>;

pub struct Notifier {
    webhooks: Vec<Webhook>,
    posts: Mutex<Vec<Posts>>,
    playbook: String,
    setting: Setting,
}

impl Notifier {
    pub fn new(webhooks: &[Webhook], header: &Header) -> Self {
        Self {
            webhooks: webhooks.to_vec(),
            posts: Mutex::new(webhooks.iter().map(|_| None).collect()),
            playbook: header.playbook.clone(),
            setting: header.setting.clone(),
        }
    }

    pub fn started(&self) {
        let text = format!("{} was started by {}. `gameday abort` stops it.", self.drill(), self.setting.operator);
        self.send("started", &text, json!({}));
    }

    pub fn aborted(&self, stop: &Stop) {
        let text = format!("{} is stopping early and undoing its changes: {}", self.drill(), stop.detail);
        self.send("aborted", &text, json!({"cause": stop.cause, "detail": stop.detail}));
    }

    /// Waits a few seconds at most for every post, and returns a warning for each that failed.
    pub async fn ended(&self, result: &RunResult) -> Vec<String> {
        let details = json!({
            "verdict": result.verdict,
            "restored": result.restored,
            "exit_code": result.exit() as u8,
            "headline": headline(result),
        });
        self.send("ended", &format!("{} ended. {}", self.drill(), terminal(result).trim_end()), details);

        let deadline = Instant::now() + END_TIMEOUT;
        let posts = std::mem::take(&mut *self.posts.lock().unwrap_or_else(PoisonError::into_inner));
        let mut warnings = Vec::new();
        for (index, post) in posts.into_iter().flatten().enumerate() {
            match timeout_at(deadline, post).await {
                Ok(Ok(failures)) => warnings.extend(failures),
                _ => warnings.push(warning(index, "ended", "it did not answer in time")),
            }
        }
        warnings
    }

    fn drill(&self) -> String {
        let Setting { context, server, .. } = &self.setting;
        format!("Game day {} on {}", self.playbook, if context.is_empty() { server } else { context })
    }

    fn send(&self, event: &'static str, text: &str, mut generic: Value) {
        let setting = &self.setting;
        for (key, value) in [
            ("event", event),
            ("text", text),
            ("playbook", &self.playbook),
            ("run", &setting.run),
            ("operator", &setting.operator),
            ("context", &setting.context),
            ("cluster_uid", &setting.cluster_uid),
        ] {
            generic[key] = value.into();
        }
        let mut posts = self.posts.lock().unwrap_or_else(PoisonError::into_inner);
        for (index, (webhook, last)) in self.webhooks.iter().zip(posts.iter_mut()).enumerate() {
            let body = if webhook.slack { slack(text) } else { generic.clone() };
            let (webhook, earlier) = (webhook.clone(), last.take());
            // Each post waits for the one before it, so that messages arrive in order.
            *last = Some(tokio::spawn(async move {
                let mut warnings = match earlier {
                    Some(earlier) => earlier.await.unwrap_or_default(),
                    None => Vec::new(),
                };
                warnings.extend(post(&webhook, &body).await.err().map(|cause| warning(index, event, &cause)));
                warnings
            }));
        }
    }
}

/// A webhook's URL is its secret, so it goes by its place in the playbook.
fn warning(index: usize, event: &str, cause: &str) -> String {
    format!("notify[{index}] may not have been told that the drill {event}: {cause}")
}

/// Slack reads `<…>` as a mention or a link even with `mrkdwn` off.
fn slack(text: &str) -> Value {
    let text = clipped(&printable(text), MOST_SLACK_CHARACTERS);
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    json!({"text": text, "mrkdwn": false, "unfurl_links": false})
}

async fn post(webhook: &Webhook, body: &Value) -> Result<(), String> {
    let reveal = |secret: &Secret| match secret {
        Secret::Literal(value) => Ok(value.clone()),
        Secret::Env(name) => std::env::var(name).map_err(|_| format!("{name} is not set")),
    };
    let describe = |error: reqwest::Error| error.without_url().to_string();
    let client = reqwest::Client::builder().timeout(POST_TIMEOUT).build().map_err(describe)?;
    let mut request = client.post(reveal(&webhook.url)?).header("content-type", "application/json");
    for (name, value) in &webhook.headers {
        request = request.header(name, reveal(value)?);
    }
    request
        .body(body.to_string())
        .send()
        .await
        .and_then(reqwest::Response::error_for_status)
        .map(drop)
        .map_err(describe)
}
