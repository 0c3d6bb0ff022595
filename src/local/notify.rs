//! Tells webhooks that a drill started, was aborted or ended, and that a watch has seen a gap.
//! Nothing here can hold up or fail a drill.

use std::sync::OnceLock;
use std::time::Duration;

use http::Method;
use http::header::CONTENT_TYPE;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout_at};

use crate::analysis::result::RunResult;
use crate::journal::{Entry, Record, Setting};
use crate::model::{Mode, Stop};
use crate::playbook::{Expect, Secret, Webhook};
use crate::probe::request_once;
use crate::recorder::Sink;
use crate::report::{headline, terminal};
use crate::terminal::exit::Exit;
use crate::text::{clipped, printable, some_of};

const POST_TIMEOUT: Duration = Duration::from_secs(3);
const END_TIMEOUT: Duration = Duration::from_secs(5);
/// For one webhook. A watch may post to a dead one all day.
const MOST_WARNINGS: usize = 10;
const MOST_SLACK_CHARACTERS: usize = 3000;

/// The last post begun for a webhook, which yields the warnings of all its posts.
type Posts = Option<JoinHandle<Vec<String>>>;

/// The playbook's webhooks, as an output of the run.
pub struct Notifier {
    webhooks: Vec<Webhook>,
    posts: Mutex<Vec<Posts>>,
    /// The playbook's name and the run's setting, once the run has begun.
    run: OnceLock<(String, Setting)>,
}

impl Sink for Notifier {
    fn accept(&self, entry: &Entry) {
        if let Record::Header(header) = &entry.record {
            self.started(&header.playbook, &header.setting);
        } else if let Record::Stopped(stop) = &entry.record {
            self.aborted(stop);
        } else if let Record::GapsOpened { targets } = &entry.record {
            let what = format!("has seen a gap open for {}.", some_of(targets, 10));
            self.send("gap", &what, json!({"targets": targets}));
        }
    }
}

impl Notifier {
    pub fn new(webhooks: &[Webhook]) -> Self {
        let posts = Mutex::new(webhooks.iter().map(|_| None).collect());
        Self { webhooks: webhooks.to_vec(), posts, run: OnceLock::new() }
    }

    fn started(&self, playbook: &str, setting: &Setting) {
        self.run.get_or_init(|| (playbook.to_owned(), setting.clone()));
        let stopping = if setting.mode == Mode::Watch { "It changes nothing." } else { "`gameday abort` stops it." };
        self.send("started", &format!("was started by {}. {stopping}", setting.operator), json!({}));
    }

    fn aborted(&self, stop: &Stop) {
        let what = format!("is stopping early and undoing its changes: {}", stop.detail);
        self.send("aborted", &what, json!({"cause": stop.cause, "detail": stop.detail}));
    }

    /// Waits a few seconds at most for every post, and returns a warning for each that failed.
    pub async fn ended(&self, result: &RunResult) -> Vec<String> {
        let details = json!({
            "verdict": result.verdict,
            "restored": result.restored,
            "exit_code": Exit::of(result) as u8,
            "headline": headline(result),
            "not_tested": result.not_tested,
        });
        self.send("ended", &format!("ended. {}", terminal(result).trim_end()), details);

        let deadline = Instant::now() + END_TIMEOUT;
        let posts = std::mem::take(&mut *self.posts.lock());
        let mut warnings = Vec::new();
        for (index, post) in posts.into_iter().flatten().enumerate() {
            match timeout_at(deadline, post).await {
                Ok(Ok(failures)) => warnings.extend(failures),
                _ => warnings.push(warning(index, "ended", "it did not answer in time")),
            }
        }
        warnings
    }

    /// `what` continues "Game day NAME on CLUSTER".
    fn send(&self, event: &'static str, what: &str, mut generic: Value) {
        let Some((playbook, setting)) = self.run.get() else { return };
        let cluster = if setting.context.is_empty() { &setting.server } else { &setting.context };
        let text = &format!("Game day {playbook} on {cluster} {what}");
        for (key, value) in [
            ("event", event),
            ("text", text),
            ("playbook", playbook),
            ("run", &setting.run),
            ("operator", &setting.operator),
            ("context", &setting.context),
            ("cluster_uid", &setting.cluster_uid),
        ] {
            generic[key] = value.into();
        }
        let mut posts = self.posts.lock();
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
                warnings.truncate(MOST_WARNINGS);
                warnings
            }));
        }
    }
}

/// A webhook's URL is its secret, so it goes by its place in the playbook.
fn warning(index: usize, event: &str, cause: &str) -> String {
    format!(
        "notify[{index}] may not have been told {}: {cause}",
        if event == "gap" { "of a gap".into() } else { format!("that the drill {event}") }
    )
}

/// Slack reads `<…>` as a mention or a link even with `mrkdwn` off.
fn slack(text: &str) -> Value {
    let text = clipped(&printable(text), MOST_SLACK_CHARACTERS);
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    json!({"text": text, "mrkdwn": false, "unfurl_links": false})
}

async fn post(webhook: &Webhook, body: &Value) -> Result<(), String> {
    let url = webhook.url.reveal().map_err(|error| error.to_string())?;
    let mut headers = webhook.headers.clone();
    if headers.iter().all(|(name, _)| name != CONTENT_TYPE) {
        headers.push((CONTENT_TYPE, Secret::Literal("application/json".into())));
    }
    request_once(Method::POST, &url, &headers, Some(body.to_string()), &Expect::default(), POST_TIMEOUT).await
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Read, Write};
    use std::net::TcpListener;

    use super::*;
    use crate::report::examples;

    fn notifier(listener: &TcpListener, slack: bool, playbook: &str) -> Notifier {
        crate::crypto::install();
        let url = Secret::Literal(format!("http://{}/hooks/s3cret", listener.local_addr().unwrap()));
        Notifier {
            webhooks: vec![Webhook { url, slack, headers: Vec::new() }],
            posts: Mutex::new(vec![None]),
            run: (playbook.to_owned(), examples::outage().setting).into(),
        }
    }

    /// Answers so many posts with a status, and returns their bodies.
    fn serve(listener: TcpListener, posts: usize, status: u16) -> std::thread::JoinHandle<Vec<Value>> {
        let answer = move |_| {
            let mut stream = BufReader::new(listener.accept().unwrap().0);
            let head: Vec<_> =
                stream.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
            assert!(head.contains(&"content-type: application/json".to_owned()), "{head:?}");
            let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
            let mut body = vec![0; length.parse().unwrap()];
            stream.read_exact(&mut body).unwrap();
            write!(stream.get_mut(), "HTTP/1.1 {status} X\r\ncontent-length: 0\r\n\r\n").unwrap();
            serde_json::from_slice(&body).unwrap()
        };
        std::thread::spawn(move || (0..posts).map(answer).collect())
    }

    #[tokio::test]
    async fn events_arrive_in_order_and_a_refusal_is_a_warning_without_the_url() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (notifier, result) = (notifier(&listener, false, "drill"), examples::aborted());
        let server = serve(listener, 3, 500);
        notifier.started("drill", &examples::outage().setting);
        notifier.aborted(result.stopped.as_ref().unwrap());
        let warnings = notifier.ended(&result).await;
        let posts = server.join().unwrap();
        assert_eq!(posts.iter().map(|post| &post["event"]).collect::<Vec<_>>(), ["started", "aborted", "ended"]);
        assert_eq!((&posts[1]["cause"], &posts[2]["exit_code"]), (&json!("signal"), &json!(4)));
        assert_eq!(warnings.len(), 3);
        assert!(warnings.iter().all(|warning| warning.contains("500") && !warning.contains("s3cret")), "{warnings:?}");
    }

    #[tokio::test]
    async fn a_name_cannot_page_a_slack_channel() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let notifier = notifier(&listener, true, "<!channel> & co");
        let server = serve(listener, 1, 200);
        assert_eq!(notifier.ended(&examples::clean()).await, [""; 0]);
        let post = server.join().unwrap().remove(0);
        assert!(
            post["text"].as_str().unwrap().starts_with("Game day &lt;!channel&gt; &amp; co on staging ended. PASS")
        );
        assert_eq!(post["mrkdwn"], false);
    }

    #[tokio::test(start_paused = true)]
    async fn a_silent_webhook_holds_up_the_end_for_seconds_only() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (notifier, began) = (notifier(&listener, false, "drill"), Instant::now());
        (0..3).for_each(|_| notifier.started("drill", &examples::outage().setting));
        assert_eq!(notifier.ended(&examples::clean()).await.len(), 1);
        assert_eq!(began.elapsed().as_secs(), END_TIMEOUT.as_secs());
    }
}
