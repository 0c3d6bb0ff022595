//! What counts as a gRPC call's success.

use super::frames::{Http2Server, Stream};
use super::*;

const GRPC: (&str, &str) = ("content-type", "application/grpc");

#[test]
fn http_status_200_is_no_success_by_itself() {
    type Script = fn(Stream);
    let cases: [(&str, &str, Script); 8] = [
        ("status", "UNAVAILABLE", |stream| stream.reply(&[8, 1], "14")),
        ("status", "RESOURCE_EXHAUSTED: too busy", |stream| {
            stream.headers(&[(":status", "200"), GRPC, ("grpc-status", "8"), ("grpc-message", "too%20busy")], true)
        }),
        ("status", "no health service", |stream| {
            stream.headers(&[(":status", "200"), GRPC, ("grpc-status", "12")], true)
        }),
        ("status", "HTTP status 502", |stream| stream.headers(&[(":status", "502")], true)),
        ("body", "did not answer SERVING", |stream| stream.reply(&[8, 2], "0")),
        ("body", "did not answer SERVING", |stream| stream.reply(&[], "0")),
        ("body", "no message came", |stream| stream.headers(&[(":status", "200"), GRPC, ("grpc-status", "0")], true)),
        ("reset", "no gRPC status", |stream| {
            stream.headers(&[(":status", "200"), GRPC], false);
            stream.data(&[0, 0, 0, 0, 2, 8, 1], true);
        }),
    ];
    for (class, says, script) in cases {
        assert_fails(class, says, &Http2Server::new(script).url("grpc"), BRIEF);
    }
}

#[test]
fn a_gap_counts_its_statuses() {
    let result = probe(&Http2Server::new(|stream| stream.reply(&[], "14")).url("grpc"), BRIEF);
    assert_eq!(result.gaps.iter().map(|gap| gap.statuses[&14]).sum::<u64>(), result.failed);
}

#[test]
fn a_message_goes_as_given_and_its_answer_can_be_checked() {
    let server = Http2Server::new(|stream| match &stream.body[..] {
        b"\0\0\0\0\x03\x01\x02\xff" => stream.reply(b"in stock", "0"),
        b"\0\0\0\0\x06\x0a\x04cart" => stream.ok(),
        _ => stream.reply(&[], "3"),
    });
    let (url, call) = (server.url("grpc"), format!("{BRIEF} -X shop.Cart/Get --message AQL/"));
    assert_all("ok", &url, &format!("{call} --expect-body stock"));
    assert_all("body", &url, &format!("{call} --expect-body sold"));
    assert_all("ok", &url, &format!("{BRIEF} --expect-status invalid_argument"));
    let result = probe(&url, &format!("{BRIEF} --health-service cart --backend-header x-pod"));
    assert_healthy(&result);
    assert_eq!(result.backends.unwrap().served["a"], result.sent);
}

#[test]
fn a_round_robin_goes_by_its_name() {
    let server = Http2Server::new(|stream| stream.ok());
    let url = server.url("grpc").replace("127.0.0.1", "localhost");
    assert_healthy(&probe(&url, &format!("{BRIEF} --balance round_robin")));
    assert_fails(
        "dns",
        "did not resolve",
        &format!("grpc://{}.invalid:1", "a".repeat(70)),
        &format!("{BRIEF} --balance round_robin"),
    );
}

#[test]
fn a_flag_of_another_protocol_is_refused() {
    for (url, flags, says) in [
        ("grpc://127.0.0.1:1", "--send a", "--send does not apply to grpc"),
        ("grpc://127.0.0.1:1", "--insecure", "grpcs://"),
        ("grpc://127.0.0.1", "", "grpc://HOST:PORT"),
        ("http://127.0.0.1:1", "--keepalive 1s", "it is for http2, grpc"),
        ("tcp://127.0.0.1:1", "--http2", "--http2 needs"),
        ("dns://127.0.0.1:1", "", "needs a name"),
        ("redis://127.0.0.1:1", "", "tcp://"),
    ] {
        let output = command(url, flags).output().unwrap();
        assert!(
            output.status.code() == Some(2) && String::from_utf8_lossy(&output.stderr).contains(says),
            "{output:?}"
        );
    }
}
