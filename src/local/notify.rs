//! Tells webhooks that a drill started, was refused, was aborted or ended, and that a watch has seen a gap.
//! Nothing here can hold up or fail a drill.

use std::collections::BTreeSet;
use std::sync::OnceLock;
use std::time::Duration;

use http::Method;
use http::header::CONTENT_TYPE;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout_at};

use crate::analysis::result::RunResult;
use crate::journal::{Entry, Header, Record, Setting};
use crate::model::{Mode, Stop, StopCause};
use crate::playbook::{Expect, Playbook, Secret, Webhook};
use crate::probe::request_once;
use crate::recorder::Sink;
use crate::report::{headline, step_name, terminal};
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
    /// `safety.context` and `safety.cluster_uid`, which name the cluster where a pod has no context.
    intended_context: Option<String>,
    intended_uid: Option<String>,
    /// The playbook's name and the run's setting, once the run has begun.
    run: OnceLock<(String, Setting)>,
    /// The latest step or turn: `drain n1`.
    action: Mutex<Option<String>>,
}

impl Sink for Notifier {
    fn accept(&self, entry: &Entry) {
        match &entry.record {
            Record::Header(header) => self.started(header),
            Record::StepBegan { kind, nodes, detail, .. } => {
                *self.action.lock() = Some(step_name(*kind, nodes, detail))
            }
            Record::FaultBegan(start) if !start.nodes.is_empty() => {
                *self.action.lock() = Some(step_name(start.kind, &start.nodes, ""));
            }
            Record::Stopped(stop) => self.stopped(stop),
            Record::GapsOpened { targets } => {
                let what = format!("has seen a gap open for {}.", some_of(targets, 10));
                self.send("gap", &what, json!({"targets": targets}));
            }
            _ => {}
        }
    }
}

impl Notifier {
    pub fn new(playbook: &Playbook) -> Self {
        Self {
            webhooks: playbook.notify.clone(),
            posts: Mutex::new(playbook.notify.iter().map(|_| None).collect()),
            intended_context: playbook.safety.context.clone(),
            intended_uid: playbook.safety.cluster_uid.clone(),
            run: OnceLock::new(),
            action: Mutex::default(),
        }
    }

    fn started(&self, header: &Header) {
        let Header { playbook, setting, steps, .. } = header;
        self.run.get_or_init(|| (playbook.clone(), setting.clone()));
        let actions: Vec<_> = steps.iter().map(|step| step_name(step.kind, &step.nodes, &step.subject)).collect();
        let rest = match setting.mode {
            Mode::Watch => "It changes nothing.".to_owned(),
            _ => format!("Its steps: {}. `gameday abort` stops it.", some_of(&actions, 6)),
        };
        let nodes: BTreeSet<_> = steps.iter().flat_map(|step| &step.nodes).collect();
        self.send(
            "started",
            &format!("was started by {}. {rest}", setting.operator),
            json!({"steps": actions, "nodes": nodes}),
        );
    }

    fn stopped(&self, stop: &Stop) {
        let details = json!({"cause": stop.cause, "detail": stop.detail});
        if stop.cause == StopCause::Refused {
            return self.send("refused", &format!("was refused, and disrupted nothing: {}", stop.detail), details);
        }
        let what = match &*self.action.lock() {
            Some(action) => format!("is stopping early, at `{action}`, and undoing its changes: {}", stop.detail),
            None => format!("is stopping before its first step: {}", stop.detail),
        };
        self.send("aborted", &what, details);
    }

    /// Tells of a drill that never began. It waits as `ended` does.
    pub async fn refused(&self, header: &Header, stop: &Stop) -> Vec<String> {
        self.run.get_or_init(|| (header.playbook.clone(), header.setting.clone()));
        self.stopped(stop);
        self.await_posts("refused").await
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
        self.await_posts("ended").await
    }

    async fn await_posts(&self, last_event: &str) -> Vec<String> {
        let deadline = Instant::now() + END_TIMEOUT;
        let posts = std::mem::take(&mut *self.posts.lock());
        let mut warnings = Vec::new();
        for (index, post) in posts.into_iter().flatten().enumerate() {
            match timeout_at(deadline, post).await {
                Ok(Ok(failures)) => warnings.extend(failures),
                _ => warnings.push(warning(index, last_event, "it did not answer in time")),
            }
        }
        warnings
    }

    /// In a pod, the server's address is much the same on every cluster.
    fn cluster_name(&self, setting: &Setting) -> String {
        let uid = Some(&setting.cluster_uid).filter(|uid| !uid.is_empty()).or(self.intended_uid.as_ref());
        match (setting.context.as_str(), &self.intended_context, uid) {
            ("", Some(context), _) => context.clone(),
            ("", None, Some(uid)) => format!("the cluster with UID {uid}"),
            ("", None, None) => setting.server.clone(),
            (context, ..) => context.to_owned(),
        }
    }

    /// `what` continues "Game day NAME on CLUSTER".
    fn send(&self, event: &'static str, what: &str, mut generic: Value) {
        let Some((playbook, setting)) = self.run.get() else { return };
        let cluster = self.cluster_name(setting);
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
    let news = match event {
        "gap" => "of a gap".to_owned(),
        "refused" => "that the drill was refused".to_owned(),
        _ => format!("that the drill {event}"),
    };
    format!("notify[{index}] may not have been told {news}: {cause}")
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
    use crate::model::Recovery;
    use crate::report::examples;

    fn notifier(listener: &TcpListener, slack: bool, playbook: &str) -> Notifier {
        crate::crypto::install();
        let url = Secret::Literal(format!("http://{}/hooks/s3cret", listener.local_addr().unwrap()));
        Notifier {
            webhooks: vec![Webhook { url, slack, headers: Vec::new() }],
            posts: Mutex::new(vec![None]),
            intended_context: None,
            intended_uid: None,
            run: (playbook.to_owned(), examples::outage().setting).into(),
            action: Mutex::default(),
        }
    }

    fn header() -> Header {
        let recovery = Recovery { settle: Duration::ZERO, timeout: Duration::ZERO, allow_assisted: false };
        Header::without_load("drill", Default::default(), examples::outage().setting, recovery)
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
        notifier.started(&header());
        notifier.stopped(result.stopped.as_ref().unwrap());
        let warnings = notifier.ended(&result).await;
        let posts = server.join().unwrap();
        assert_eq!(posts.iter().map(|post| &post["event"]).collect::<Vec<_>>(), ["started", "aborted", "ended"]);
        assert_eq!((&posts[1]["cause"], &posts[2]["exit_code"]), (&json!("signal"), &json!(4)));
        assert_eq!(warnings.len(), 3);
        assert!(warnings.iter().all(|warning| warning.contains("500") && !warning.contains("s3cret")), "{warnings:?}");
    }

    #[test]
    fn a_pod_names_its_cluster_by_the_playbooks_context_or_by_its_uid() {
        let in_pod = Setting { server: "https://10.96.0.1".into(), cluster_uid: "u-1".into(), ..Setting::default() };
        for (safety, name) in [("{context: prod}", "prod"), ("{}", "the cluster with UID u-1")] {
            let text = format!("{{version: 1, name: x, targets: [service: a], steps: [wait: 1s], safety: {safety}}}");
            let playbook = crate::playbook::parse(&text, "p.yaml".as_ref()).unwrap();
            assert_eq!(Notifier::new(&playbook).cluster_name(&in_pod), name);
        }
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
        (0..3).for_each(|_| notifier.started(&header()));
        assert_eq!(notifier.ended(&examples::clean()).await.len(), 1);
        assert_eq!(began.elapsed().as_secs(), END_TIMEOUT.as_secs());
    }
}
