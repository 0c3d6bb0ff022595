//! What the `probe` command cannot reach. The rest is tested through it, against loopback servers.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use ::http::{Method, Request, Response};
use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, pending, ready};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use super::*;
use crate::analysis::traffic::Traffic;
use crate::clock::Clock;
use crate::journal::requests::{Blindness, Class, Outcome};
use crate::model::Time;
use crate::playbook::{self, Expect, Target};

const PATIENT: Duration = Duration::from_secs(30);

fn target(keys: &str) -> Target {
    let text = format!("version: 1\nname: t\ntargets: [{{service: web, {keys}}}]\nsteps: [{{wait: 1s}}]");
    playbook::parse(&text, Path::new("p.yaml")).unwrap().targets.remove(0)
}

/// Answers every request with these bytes, and returns its URL.
async fn answering(response: &'static str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://user:hunter2@{}/hunter2?key=hunter2", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            if stream.read(&mut [0; 4096]).await.is_ok() {
                let _ = stream.write_all(response.as_bytes()).await;
            }
        }
    });
    url
}

enum Scripted {
    Status(u16),
    Broken,
    Silent { answers: bool },
}

impl Relay for Scripted {
    fn name(&self) -> &str {
        "the script"
    }

    fn send(&self, _: Request<Bytes>) -> BoxFuture<'_, Result<Response<Bytes>, RelayFailed>> {
        match self {
            Self::Status(status) => ready(Ok(Response::builder().status(*status).body(Bytes::new()).unwrap())).boxed(),
            Self::Broken => ready(Err(RelayFailed("the script is down".into()))).boxed(),
            Self::Silent { .. } => pending().boxed(),
        }
    }

    fn answers(&self) -> BoxFuture<'_, bool> {
        ready(!matches!(self, Self::Silent { answers: false })).boxed()
    }
}

fn relayed(keys: &str, relay: Scripted) -> Generator {
    Generator::new(&target(keys), "http://web.invalid/", Some(Arc::new(relay))).unwrap()
}

#[tokio::test]
async fn a_relays_own_failure_is_not_the_targets() {
    let cases = [
        (Scripted::Status(200), Outcome::Ok),
        (Scripted::Status(503), Outcome::Failed(Class::Status)),
        (Scripted::Silent { answers: true }, Outcome::Failed(Class::Timeout)),
        (Scripted::Silent { answers: false }, Outcome::Unmeasured(Blindness::Relay)),
        (Scripted::Broken, Outcome::Unmeasured(Blindness::Relay)),
    ];
    for (relay, outcome) in cases {
        let tried = relayed("timeout: 10ms", relay).try_once().await;
        assert_eq!(tried.map_or_else(|error| error.outcome, |()| Outcome::Ok), outcome);
    }
    let silent = relayed("timeout: 10ms", Scripted::Silent { answers: false }).try_once().await;
    assert_eq!(silent.unwrap_err().cause, "the script did not answer within 10 ms");
}

#[tokio::test]
async fn each_target_keeps_its_own_schedule_and_stopping_accounts_for_every_slot() {
    let generators =
        [relayed("rate: 200", Scripted::Status(200)), relayed("rate: 30", Scripted::Silent { answers: true })];
    let clock = Clock::start();
    let paces = generators.each_ref().map(|generator| generator.pace(Time::ZERO));
    let (sink, batches) = std::sync::mpsc::channel();
    let load = start(generators.into_iter().zip(paces).collect(), clock, Batching::EverySlice, move |batch| {
        sink.send(batch).unwrap()
    })
    .unwrap();
    tokio::time::sleep(Duration::from_millis(500)).await;
    let stopped = clock.now();
    load.stop().await;

    let mut traffic = paces.map(Traffic::new);
    batches.try_iter().for_each(|batch| traffic[batch.target].add(&batch));
    assert!(traffic.iter().all(|traffic| traffic.horizon() >= stopped));
    let [healthy, silent] = traffic.map(|traffic| traffic.tally(Time::ZERO, Time(500_000)));
    assert_eq!((healthy.ok + healthy.unmeasured, silent.failed + silent.unmeasured), (100, 15));
    assert!(healthy.ok > 0 && silent.failed > 0);
}

#[tokio::test]
async fn slots_in_flight_are_on_record_long_before_their_timeout() {
    let generator = relayed("timeout: 5m", Scripted::Silent { answers: true });
    let pace = generator.pace(Time::ZERO);
    let (sink, mut batches) = tokio::sync::mpsc::unbounded_channel();
    let load = start(vec![(generator, pace)], Clock::start(), Batching::EverySlice, move |batch| _ = sink.send(batch))
        .unwrap();
    let abandon = async {
        while batches.recv().await.unwrap().issued < 20 {}
        drop(load);
        while batches.recv().await.is_some() {}
    };
    tokio::time::timeout(PATIENT, abandon).await.unwrap();
}

#[tokio::test]
async fn any_http_answer_satisfies_the_control() {
    let control = |url: String| {
        Generator::control(&url).map(|mut generator| {
            generator.timeout = PATIENT;
            generator
        })
    };
    assert_eq!(control(answering("HTTP/1.1 503 No\r\n\r\n").await).unwrap().try_once().await, Ok(()));
    assert_eq!(control(answering("").await).unwrap().try_once().await.unwrap_err().class(), Some(Class::Reset));
}

#[tokio::test]
async fn a_kept_connection_that_the_server_hung_up_on_is_no_failure() {
    let url = answering("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n").await;
    let generator = Generator::new(&target("connections: reused, pool: 1"), &url, None).unwrap();
    for _ in 0..3 {
        assert_eq!(tokio::time::timeout(PATIENT, generator.transport.send()).await.unwrap(), Ok(None));
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

#[tokio::test]
async fn a_connection_whose_request_was_answered_half_sent_is_not_used_again() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    tokio::spawn(async move {
        let mut unread = Vec::new();
        while let Ok((mut stream, _)) = listener.accept().await {
            stream.read_exact(&mut [0; 4096]).await.unwrap();
            stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n").await.unwrap();
            unread.push(stream);
        }
    });
    let mut target = target("connections: reused, pool: 1, method: POST");
    let playbook::Protocol::Http(settings) = &mut target.protocol else { panic!() };
    settings.body = Some(playbook::Secret::Literal("x".repeat(64 << 20)));
    let generator = Generator::new(&target, &url, None).unwrap();
    for _ in 0..2 {
        assert_eq!(tokio::time::timeout(PATIENT, generator.transport.send()).await.unwrap(), Ok(None));
    }
}

#[tokio::test]
async fn a_single_request_is_judged_and_its_errors_hold_no_secret() {
    let expect = Expect { status: vec![], body_contains: Some("fine".into()) };
    let once = async |url: String| request_once(Method::GET, &url, &[], None, &expect, PATIENT).await;
    assert_eq!(once(answering("HTTP/1.1 200 OK\r\n\r\nall fine").await).await, Ok(()));
    let cases = [
        (answering("HTTP/1.1 200 OK\r\n\r\nfiring").await, "the body lacks the expected text"),
        (answering("HTTP/1.1 302 Found\r\nLocation: /\r\n\r\n").await, "the answer was 302 Found"),
        (answering("").await, "connection closed before message completed"),
        ("http://user:hunter2@[/hunter2".into(), "the URL is not valid: invalid IPv6 address"),
    ];
    for (url, error) in cases {
        assert_eq!(once(url).await, Err(error.into()));
    }
}

#[test]
fn this_machines_errors_are_told_from_the_targets() {
    use rustix::io::Errno;
    let cases = [
        (Errno::MFILE, Outcome::Unmeasured(Blindness::Descriptors)),
        (Errno::ADDRNOTAVAIL, Outcome::Unmeasured(Blindness::Ports)),
        (Errno::HOSTUNREACH, Outcome::Failed(Class::Unreachable)),
        (Errno::NETUNREACH, Outcome::Failed(Class::Unreachable)),
        (Errno::PERM, Outcome::Failed(Class::Unreachable)),
        (Errno::PIPE, Outcome::Failed(Class::Reset)),
    ];
    for (errno, outcome) in cases {
        let wrapped = std::io::Error::other(std::io::Error::from(errno));
        assert_eq!(RequestError::from(wrapped).outcome, outcome, "{errno}");
    }
}
