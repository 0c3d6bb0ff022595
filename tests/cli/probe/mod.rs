//! The load generator, through `gameday probe`, against loopback servers.
//!
//! A busy machine leaves slots unmeasured, so no test counts on a given slot being sent.

mod curl;
mod dns;
mod frames;
mod grpc;
mod http2;
mod idle_close;
mod result;
pub mod server;
mod tcp;

use std::collections::BTreeSet;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use result::Probed;
use rustix::process::{Pid, Signal, kill_process};
use server::{Seen, Server, answer, ok, silent};

const MODES: [&str; 2] = ["--connections fresh", "--connections reused"];
/// Twenty slots, with time enough for any machine to answer.
const BRIEF: &str = "--rate 40 --duration 500ms --timeout 20s";

fn command(url: &str, flags: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_gameday"));
    command.args(["probe", url]).args(shlex::split(flags).unwrap()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn spawn(url: &str, flags: &str) -> Child {
    command(url, flags).arg("--json").spawn().unwrap()
}

fn finish(child: Child) -> Probed {
    let output = child.wait_with_output().unwrap();
    let result: Probed = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    let exit = output.status.code().unwrap();
    Probed { exit, output: String::from_utf8([output.stdout, output.stderr].concat()).unwrap(), ..result }
}

fn probe(url: &str, flags: &str) -> Probed {
    finish(spawn(url, flags))
}

fn signal(child: &Child, signal: Signal) {
    kill_process(Pid::from_child(child), signal).unwrap();
}

#[track_caller]
fn assert_healthy(result: &Probed) {
    assert!(result.availability == Some(1.0) && result.gaps.is_empty(), "{result:?}");
    let exits: &[i32] = if result.unmeasured == 0 { &[0] } else { &[0, 5] };
    assert!(exits.contains(&result.exit), "{result:?}");
}

/// Checks that every request ends alike in both modes: as `ok`, or with this class.
#[track_caller]
fn assert_all(class: &str, url: &str, flags: &str) {
    for result in MODES.map(|mode| spawn(url, &format!("{flags} {mode}"))).map(finish) {
        if class == "ok" {
            assert_healthy(&result);
        } else {
            assert_eq!(result.errors, [(class.to_owned(), result.sent)].into(), "{result:?}");
            assert_eq!(result.exit, 1, "{result:?}");
            assert!(result.latency_ms.is_none() && result.gaps.last().is_some_and(|gap| gap.open), "{result:?}");
        }
    }
}

/// As `assert_all`, where the first failure must also say this.
#[track_caller]
fn assert_fails(class: &str, says: &str, url: &str, flags: &str) {
    let result = probe(url, flags);
    assert!(result.errors == [(class.to_owned(), result.sent)].into() && result.exit == 1, "{result:?}");
    assert!(result.causes[class].contains(says), "{:?}", result.causes);
}

/// A port that is bound but not listening, so that no other test can take it.
fn closed_port() -> (socket2::Socket, std::net::SocketAddr) {
    let socket = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    socket.bind(&std::net::SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
    let address = socket.local_addr().unwrap().as_socket().unwrap();
    (socket, address)
}

fn sending(bytes: &'static str) -> Server {
    Server::new(move |_, out| out.write_all(bytes.as_bytes()).map(|()| false))
}

/// Sends `head`, and then `piece` until the client hangs up.
fn repeating(head: &'static str, piece: String, pause: Duration) -> Server {
    Server::new(move |_, out| {
        out.write_all(head.as_bytes())?;
        loop {
            out.write_all(piece.as_bytes())?;
            sleep(pause);
        }
    })
}

fn ports(seen: &[Seen]) -> BTreeSet<u16> {
    seen.iter().map(|seen| seen.source_port).collect()
}

#[test]
fn every_slot_is_accounted_for_and_sent_once() {
    for mode in MODES {
        let server = Server::new(ok);
        let result = probe(&server.url(), &format!("{BRIEF} {mode}"));
        assert_healthy(&result);
        assert_eq!(result.sent + result.unmeasured, 20);
        assert!((result.sent..=20).contains(&(server.seen().len() as u64)));
    }
}

#[test]
fn a_closed_port_is_refused() {
    let (_held, address) = closed_port();
    assert_all("refused", &format!("http://{address}/"), BRIEF);
    assert_all("refused", &format!("http://{address}/"), &format!("{BRIEF} --http2"));
    assert_all("refused", &format!("grpc://{address}"), BRIEF);
    assert_all("refused", &format!("tcp://{address}"), &format!("{BRIEF} --send a"));
    assert_all("refused", &format!("dns://{address}/a"), &format!("{BRIEF} --transport tcp"));
}

#[test]
fn a_name_is_resolved_or_else_is_a_dns_failure() {
    assert_all("ok", &Server::new(ok).url().replace("127.0.0.1", "localhost"), BRIEF);
    // No label may be this long, so the lookup fails without a query.
    assert_all("dns", &format!("http://{}.invalid/", "a".repeat(70)), BRIEF);
}

#[test]
fn a_dropped_connection_is_a_reset_and_is_not_retried() {
    let server = sending("");
    assert_all("reset", &server.url(), BRIEF);
    assert!(server.seen().len() <= 40);
    assert_all("reset", &sending("HTTP/1.1 200 OK\r\nContent-Length: 10\r\n\r\nhalf").url(), BRIEF);
}

#[test]
fn silence_and_drips_time_out() {
    let drip = |head, piece: &str| repeating(head, piece.into(), Duration::from_millis(20));
    let servers = [
        Server::new(silent),
        drip("HTTP/1.1 200 OK\r\n\r\n", "."),
        drip("HTTP/1.1 200 OK\r\nX-Slow: ", "."),
        drip("", "HTTP/1.1 100 Continue\r\n\r\n"),
    ];
    for server in servers {
        assert_all("timeout", &server.url(), "--rate 40 --duration 500ms --timeout 500ms");
    }
}

#[test]
fn a_flood_that_never_becomes_an_answer_times_out() {
    let server = repeating("", "HTTP/1.1 100 Continue\r\n\r\n".repeat(20), Duration::from_millis(10));
    assert_all("timeout", &server.url(), "--rate 10 --duration 500ms --timeout 500ms");
}

#[test]
fn a_flood_too_fast_to_read_is_left_and_never_passes() {
    for mode in MODES {
        let server = repeating("", "HTTP/1.1 100 Continue\r\n\r\n".repeat(100), Duration::ZERO);
        let result = probe(&server.url(), &format!("--rate 10 --duration 300ms --timeout 500ms {mode}"));
        assert!(!server.seen().is_empty(), "{result:?}");
        // Reading it can make the load late, and the run must then say so.
        let timeouts = result.errors.get("timeout").copied().unwrap_or(0);
        assert_eq!((result.sent, timeouts + result.unmeasured), (timeouts, 3), "{result:?}");
        assert!(result.blind.iter().all(|blind| blind.cause == "this machine was late"), "{result:?}");
        assert!([1, 5].contains(&result.exit), "{result:?}");
    }
}

#[test]
fn garbage_and_endless_streams_fail_without_waiting_for_the_timeout() {
    let endless = |head| repeating(head, "x".repeat(1 << 16), Duration::ZERO);
    let servers = [
        sending("\0\x01SSH-2.0\r\n\r\n"),
        sending("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n"),
        endless("HTTP/1.1 200 OK\r\n\r\n"),
        endless("HTTP/1.1 200 OK\r\nX-Long: "),
        endless("HTTP/1.1 200 OK\r\nContent-Length: 999999999999\r\n\r\n"),
        endless("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1;extension="),
        endless("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nX-Trailer: "),
    ];
    for server in servers {
        assert_all("body", &server.url(), "--rate 10 --duration 500ms --timeout 30s");
    }
}

#[test]
fn a_redirect_is_a_wrong_status_unless_it_is_expected() {
    let server = Server::new(|_, out| answer(out, 302, "Location: /maintenance\r\n", ""));
    assert_all("status", &server.url(), BRIEF);
    assert_all("ok", &server.url(), &format!("{BRIEF} --expect-status 200,302"));
    assert!(server.seen().iter().all(|seen| seen.text.starts_with("GET / ")));
}

#[test]
fn expected_text_is_found_across_chunks() {
    let server = sending(
        "HTTP/1.1 200 OK\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nall h\r\n2\r\nea\r\n5\r\nlthy!\r\n0\r\n\r\n",
    );
    assert_all("ok", &server.url(), &format!("{BRIEF} --expect-body healthy"));
    assert_all("body", &server.url(), &format!("{BRIEF} --expect-body wealthy"));
}

#[test]
fn the_request_is_sent_as_asked_past_any_proxy_and_its_secrets_are_not_shown() {
    for mode in MODES {
        let (server, proxy) = (Server::new(ok), Server::new(ok));
        let url = format!("http://ann:p%40ss@127.0.0.1:{}/cart?key=hunter2#part", server.port);
        let flags =
            format!("{BRIEF} {mode} -X post -H 'Host: shop.test' --header-env X-Token=TOKEN --body hello --json");
        let mut command = command(&url, &flags);
        command.env("TOKEN", "hunter2").env("http_proxy", proxy.url()).env_remove("no_proxy").env_remove("NO_PROXY");
        let result = finish(command.spawn().unwrap());
        assert_healthy(&result);
        assert!(proxy.seen().is_empty());
        let text = &server.seen()[0].text;
        assert!(text.starts_with("POST /cart?key=hunter2 HTTP/1.1\r\n") && text.ends_with("\r\n\r\nhello"), "{text}");
        for header in ["host: shop.test", "x-token: hunter2", "authorization: Basic YW5uOnBAc3M="] {
            assert!(text.lines().any(|line| line == header), "{text}");
        }
        assert!(!["hunter2", "p%40ss"].iter().any(|secret| result.output.contains(secret)), "{result:?}");
    }
}

#[test]
fn flags_are_not_held_to_a_playbooks_limits() {
    let server = Server::new(ok);
    assert_healthy(&probe(
        &server.url(),
        "--rate 10 --duration 1s --timeout 301s -H 'A: ${b}' -H 'a: c' --expect-body ''",
    ));
    assert!(server.seen()[0].text.contains("a: ${b}\r\na: c\r\n"), "{:?}", server.seen());
}

#[test]
fn https_checks_the_authority_the_name_and_the_client() {
    let (folder, elsewhere) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let server = Server::secure(folder.path());
    Server::secure(elsewhere.path());
    let (url, ours, theirs) =
        (server.url().replace("http:", "https:"), folder.path().display(), elsewhere.path().display());
    let client = format!("--cert {ours}/cert.pem --key {ours}/key.pem");
    let cases = [
        ("ok", format!("{client} --ca {ours}/ca.pem --server-name shop.test")),
        ("ok", format!("{client} --insecure")),
        ("tls", format!("{client} --ca {ours}/ca.pem")),
        ("tls", format!("{client} --ca {theirs}/ca.pem --server-name shop.test")),
        ("tls", format!("--ca {ours}/ca.pem --server-name shop.test")),
    ];
    for (class, flags) in cases {
        assert_all(class, &url, &format!("{BRIEF} {flags}"));
    }
    let host = format!("host: 127.0.0.1:{}\r\n", server.port);
    assert!(server.seen().iter().all(|seen| seen.text.contains(&host)));
    assert_all("ok", &url, &format!("{BRIEF} {client} --ca {ours}/ca.pem -H 'Host: shop.test:443'"));
}

#[test]
fn fresh_ports_go_in_turn_across_processes_and_from_one_run_to_the_next() {
    let server = Server::new(ok);
    let flags = "--rate 300 --duration 1s --timeout 20s";
    [spawn(&server.url(), flags), spawn(&server.url(), flags)].map(finish).iter().for_each(assert_healthy);
    assert_healthy(&probe(&server.url(), flags));
    let (seen, ports) = (server.seen(), ports(&server.seen()));
    assert_eq!(ports.len(), seen.len());
    let in_turn = ports.iter().filter(|port| ports.contains(&(*port - 2))).count();
    assert!(in_turn * 2 > ports.len(), "{ports:?}");
}

#[test]
fn reused_spreads_a_low_rate_over_its_whole_pool() {
    let server = Server::new(ok);
    assert_healthy(&probe(&server.url(), "--rate 20 --duration 2s --timeout 20s --connections reused --pool 4"));
    let seen = server.seen();
    let used_again = |port: &&u16| seen.iter().filter(|seen| seen.source_port == **port).count() > 2;
    assert_eq!(ports(&seen).iter().filter(used_again).count(), 4, "{seen:?}");
}

#[test]
fn reused_connections_that_the_server_closes_are_opened_again() {
    let server = Server::new(|seen, out| match seen.number % 3 {
        0 => answer(out, 200, "Connection: close\r\n", "").map(|_| false),
        _ => ok(seen, out),
    });
    assert_healthy(&probe(&server.url(), "--rate 40 --duration 1s --timeout 20s --connections reused --pool 2"));
    assert!(ports(&server.seen()).len() > 2);
}

#[test]
fn a_slow_target_does_not_slow_the_schedule() {
    // No request is answered until ten are waiting.
    let gate = std::sync::Arc::new(std::sync::RwLock::new(()));
    for mode in ["--connections fresh", "--connections reused --pool 2"] {
        let (closed, entrance) = (gate.write().unwrap(), gate.clone());
        let server = Server::new(move |seen, out| {
            drop(entrance.read());
            ok(seen, out)
        });
        let child = spawn(&server.url(), &format!("--rate 40 --duration 1500ms --timeout 30s {mode}"));
        server.wait_for(10);
        drop(closed);
        assert_healthy(&finish(child));
    }
}

#[test]
fn an_outage_is_one_closed_gap_and_backends_are_counted() {
    let server = Server::new(|seen, out| {
        let status = if (20..60).contains(&seen.number) { 503 } else { 200 };
        answer(out, status, &format!("X-Pod: web-{}\r\n", seen.number % 2), "")
    });
    let child = spawn(&server.url(), "--duration 5m --timeout 20s --gap-merge 1m --backend-header X-Pod");
    server.wait_for(120);
    signal(&child, Signal::INT);
    let result = finish(child);
    let [gap] = &result.gaps[..] else { panic!("{result:?}") };
    assert!(!gap.open && gap.failed <= 40 && gap.failed + result.unmeasured >= 40, "{result:?}");
    let served = result.backends.unwrap().served;
    assert_eq!(served.keys().collect::<Vec<_>>(), ["web-0", "web-1"]);
    assert_eq!(served.values().sum::<u64>(), result.sent - result.failed);
}

#[test]
fn a_pause_is_unmeasured_time_and_no_gap_also_for_requests_in_flight() {
    // The answer comes well within the timeout, but only while the probe is stopped.
    let server = Server::new(|seen, out| {
        sleep(Duration::from_millis(200));
        ok(seen, out)
    });
    let children = MODES.map(|mode| spawn(&server.url(), &format!("--duration 5m --timeout 3s {mode}")));
    server.wait_for(200);
    children.iter().for_each(|child| signal(child, Signal::STOP));
    sleep(Duration::from_secs(4));
    children.iter().for_each(|child| signal(child, Signal::CONT));
    server.wait_for(server.seen().len() + 100);
    children.iter().for_each(|child| signal(child, Signal::TERM));
    for result in children.map(finish) {
        assert_healthy(&result);
        let pause = result.blind.iter().find(|blind| blind.duration_s >= 3.9).unwrap_or_else(|| panic!("{result:?}"));
        assert_eq!(result.exit, 5);
        assert_eq!(pause.cause, "this machine was late");
        assert!(result.latency_ms.as_ref().unwrap().max < 3_900.0, "{result:?}");
    }
}

#[test]
fn a_timeout_that_falls_in_a_pause_is_not_the_targets() {
    let server = Server::new(silent);
    let child = spawn(&server.url(), "--duration 300ms --timeout 4s");
    server.wait_for(1);
    signal(&child, Signal::STOP);
    sleep(Duration::from_millis(4_500));
    signal(&child, Signal::CONT);
    let result = finish(child);
    assert_eq!((result.sent, result.unmeasured, result.exit), (0, 30, 5));
}

#[test]
fn ctrl_c_does_not_wait_out_a_long_timeout() {
    let server = Server::new(silent);
    let child = spawn(&server.url(), "--rate 2 --duration 1h --timeout 5m");
    server.wait_for(2);
    signal(&child, Signal::INT);
    let result = finish(child);
    assert!(result.sent == 0 && result.unmeasured >= 2 && result.exit == 5, "{result:?}");
}

#[test]
fn the_soft_limit_on_descriptors_is_raised_and_a_hard_one_is_explained() {
    let server = Server::new(silent);
    let under = |limit: &str| {
        let script = format!("ulimit {limit} && exec \"$0\" probe {} --duration 1s --json", server.url());
        let mut shell = Command::new("sh");
        shell.args(["-c", &script, env!("CARGO_BIN_EXE_gameday")]).stdout(Stdio::piped()).stderr(Stdio::piped());
        shell.spawn().unwrap()
    };
    let refused = under("-n 128").wait_with_output().unwrap();
    assert_eq!(refused.status.code(), Some(3));
    assert!(String::from_utf8_lossy(&refused.stderr).contains("the limit is 128; lower `rate` or `timeout`"));
    assert!(server.seen().is_empty());

    let raised = finish(under("-Sn 32"));
    assert!(raised.blind.iter().all(|blind| !blind.cause.contains("descriptors")), "{raised:?}");
    assert_eq!(raised.gaps[0].kind, "total");
}

#[test]
fn the_summary_names_the_cause_and_the_record_holds_the_batches() {
    let folder = tempfile::tempdir().unwrap();
    let record = folder.path().join("record.jsonl");
    let server = Server::new(|_, out| answer(out, 503, "", ""));
    let flags = format!("{BRIEF} --record {}", record.display());
    let text = String::from_utf8(command(&server.url(), &flags).output().unwrap().stdout).unwrap();
    assert!(text.contains("first: the answer was 503 Service Unavailable") && text.contains("still open"), "{text}");

    let recorded = std::fs::read_to_string(&record).unwrap();
    assert!(recorded.lines().last().unwrap().contains(r#""type":"requests","target":0,"issued":20"#), "{recorded}");
    assert_eq!(command(&server.url(), &flags).output().unwrap().status.code(), Some(2));
    assert_eq!(std::fs::read_to_string(&record).unwrap(), recorded);
}

#[test]
fn bad_input_is_explained_without_its_secrets_and_sends_nothing() {
    let server = Server::new(ok);
    let (http, https) = (server.url(), server.url().replace("http:", "https:"));
    let cases = [
        (http.replace("http://", "hunter2@"), "", "must start with http://"),
        (http.replace("http://", "ftp://a:hunter2@"), "", "must start with http://"),
        (http.clone(), "--rate 0", "requests a second"),
        (http.clone(), "--duration soon", "--duration"),
        (http.clone(), "-H 'Bearer hunter2'", "Name: value"),
        (http.clone(), "-H 'A: hunter2\nB: c'", "header a holds a line break"),
        (http.clone(), "--header-env A=GAMEDAY_UNSET", "GAMEDAY_UNSET"),
        (http.clone(), "--pool 4", "--connections reused"),
        (http, "--insecure", "https://"),
        (https.clone(), "--insecure --ca Cargo.toml", "--ca cannot be used with --insecure"),
        (https.clone(), "-X HEAD --expect-body ok", "HEAD has no body"),
        (https.clone(), "--ca missing.pem", "cannot read missing.pem"),
        (https.clone(), "--ca Cargo.toml", "Cargo.toml holds no PEM certificate"),
        (https, "--insecure --server-name 127.0.0.1", "not a DNS name"),
    ];
    for (url, flags, message) in cases {
        let output = command(&url, flags).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(2) && said.contains(message) && !said.contains("hunter2"),
            "{flags}: {said}"
        );
    }
    assert!(server.seen().is_empty());
}
