//! What HTTP/2 and gRPC clients have in common: GOAWAY, refused streams, the limit on streams, pins and keepalive.

use std::io::Write;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::thread;

use super::frames::{Http2Server, INTERNAL_ERROR, REFUSED_STREAM, Stream};
use super::server::{listen, tls_config};
use super::*;

/// Each protocol's scheme and flag.
const BOTH: [(&str, &str); 2] = [("http", "--http2"), ("grpc", "")];

/// Probes a new server in each protocol, with one client.
fn in_both(flags: &str, server: impl Fn() -> Http2Server) -> [(Probed, Http2Server); 2] {
    let start = |(scheme, flag): (&str, &str)| {
        let server = server();
        (spawn(&server.url(scheme), &format!("{flag} --pool 1 {flags}")), server)
    };
    BOTH.map(start).map(|(child, server)| (finish(child), server))
}

/// The sum of a field over the batches of a record.
fn recorded(path: &std::path::Path, field: &str) -> u64 {
    let batch = |line: &str| serde_json::from_str::<serde_json::Value>(line).unwrap();
    std::fs::read_to_string(path).unwrap().lines().filter_map(|line| batch(line)[field].as_u64()).sum()
}

#[test]
fn each_client_keeps_one_connection_and_fresh_keeps_none() {
    for (scheme, flag) in BOTH {
        for (flags, connections) in [("--pool 3", 3..=3), ("--connections fresh", 10..=20)] {
            let server = Http2Server::new(|stream| stream.ok());
            assert_healthy(&probe(&server.url(scheme), &format!("{BRIEF} {flag} {flags}")));
            assert!(connections.contains(&server.connections.load(SeqCst)), "{scheme} {flags}");
        }
    }
}

#[test]
fn a_stream_that_a_goaway_leaves_out_is_sent_again_and_one_before_it_is_finished() {
    let script = || {
        let held = Mutex::new(None::<Stream>);
        // The second stream is answered only after the GOAWAY that the third meets.
        Http2Server::new(move |stream| match (stream.connection, stream.id) {
            (0, 3) => *held.lock().unwrap() = Some(stream),
            (0, 5) => {
                stream.go_away(3);
                held.lock().unwrap().take().unwrap().ok();
            }
            (0, 7..) => {}
            _ => stream.ok(),
        })
    };
    for (result, server) in in_both(BRIEF, script) {
        assert_healthy(&result);
        assert!(result.resent >= 1 && server.connections.load(SeqCst) == 2, "{result:?}");
    }
}

#[test]
fn a_stream_that_a_goaway_covers_is_lost_with_its_connection() {
    let script = || {
        Http2Server::new(|stream| match (stream.connection, stream.id) {
            (0, 3) => {
                stream.go_away(3);
                stream.hang_up();
            }
            _ => stream.ok(),
        })
    };
    for (result, _) in in_both("--rate 5 --duration 2s --timeout 20s", script) {
        assert!(result.errors.get("reset") >= Some(&1) && result.failed < result.sent, "{result:?}");
    }
}

#[test]
fn a_refused_stream_is_sent_again_but_not_for_ever_and_no_other_reset_is() {
    let once =
        || Http2Server::new(|stream| if stream.number == 2 { stream.reset(REFUSED_STREAM) } else { stream.ok() });
    for (result, _) in in_both(BRIEF, once) {
        assert_healthy(&result);
        assert_eq!(result.resent, 1);
    }
    for (code, tries) in [(REFUSED_STREAM, [4, 2]), (INTERNAL_ERROR, [1, 1])] {
        let always = || Http2Server::new(move |stream| stream.reset(code));
        for ((result, server), tries) in in_both(BRIEF, always).into_iter().zip(tries) {
            assert_eq!(result.errors, [("reset".to_owned(), result.sent)].into());
            assert!((result.sent * tries..=20 * tries).contains(&(server.requests.load(SeqCst) as u64)), "{result:?}");
        }
    }
}

#[test]
fn requests_beyond_the_limit_on_streams_wait_their_turn() {
    for (scheme, flag) in BOTH {
        let (open, most) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
        let seen = most.clone();
        let server = Http2Server::limited(2, move |stream| {
            most.fetch_max(open.fetch_add(1, SeqCst) + 1, SeqCst);
            let open = open.clone();
            thread::spawn(move || {
                sleep(Duration::from_millis(150));
                open.fetch_sub(1, SeqCst);
                stream.ok();
            });
        });
        assert_healthy(&probe(&server.url(scheme), &format!("{BRIEF} {flag} --pool 1")));
        assert_eq!((seen.load(SeqCst), server.connections.load(SeqCst)), (2, 1));
    }
    for (result, server) in in_both("--rate 40 --duration 500ms --timeout 500ms", || Http2Server::limited(0, drop)) {
        assert_eq!((result.errors.get("timeout"), server.requests.load(SeqCst)), (Some(&result.sent), 0));
    }
}

#[test]
fn a_client_stays_with_a_silent_connection_unless_keepalive_frees_it() {
    let dying = || {
        Http2Server::new(|stream| {
            if stream.number == 3 {
                stream.fall_silent();
            }
            stream.ok();
        })
    };
    for (result, server) in in_both("--rate 20 --duration 3s --timeout 500ms", dying) {
        assert!(result.sent - result.failed <= 3 && result.errors.keys().eq(["timeout"]), "{result:?}");
        assert_eq!(server.connections.load(SeqCst), 1);
    }
    for (result, server) in
        in_both("--rate 20 --duration 4s --timeout 20s --keepalive 300ms --keepalive-timeout 1s", dying)
    {
        assert!(result.gaps.len() == 1 && !result.gaps[0].open && result.errors.keys().eq(["timeout"]), "{result:?}");
        assert_eq!(server.connections.load(SeqCst), 2);
    }
}

#[test]
fn keepalive_leaves_a_slow_server_that_answers_pings() {
    let slow = || {
        Http2Server::new(|stream| {
            thread::spawn(move || {
                sleep(Duration::from_millis(2500));
                stream.ok();
            });
        })
    };
    for (result, server) in in_both(&format!("{BRIEF} --keepalive 100ms --keepalive-timeout 2s"), slow) {
        assert_healthy(&result);
        assert_eq!(server.connections.load(SeqCst), 1);
    }
}

#[test]
fn the_record_tells_a_goaway_from_a_hangup() {
    for (is_polite, counts) in [(true, [1, 0]), (false, [0, 1])] {
        let server = Http2Server::new(move |stream| {
            if stream.number == 2 && is_polite {
                stream.go_away(stream.id);
            }
            stream.ok();
            if stream.number == 2 && !is_polite {
                stream.hang_up();
            }
        });
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("record");
        probe(
            &server.url("grpc"),
            &format!("--rate 10 --duration 1s --timeout 20s --pool 1 --record {}", path.display()),
        );
        assert_eq!(["goaways", "hangups"].map(|field| recorded(&path, field)), counts);
    }
}

#[test]
fn only_grpc_backs_off_after_a_failed_connect() {
    for (scheme, flags, attempts) in
        [("grpc", "--backoff 1m", 1..=1), ("grpc", "--backoff 0s", 2..=20), ("http", "--http2", 2..=20)]
    {
        let seen = Arc::new(AtomicUsize::new(0));
        let counter = seen.clone();
        let address = listen(move |_| {
            counter.fetch_add(1, SeqCst);
            Ok(())
        });
        let result = probe(&format!("{scheme}://{address}"), &format!("{BRIEF} --pool 1 {flags}"));
        assert!(result.failed == result.sent && attempts.contains(&seen.load(SeqCst)), "{flags}: {result:?}");
    }
}

#[test]
fn garbage_floods_and_stalls_fail_in_bounded_time() {
    let endless = || {
        Http2Server::new(|stream| {
            stream.headers(&[(":status", "200"), ("content-type", "application/grpc")], false);
            (0..400).for_each(|_| stream.data(&[0; 16_000], false));
        })
    };
    for (result, _) in in_both("--rate 2 --duration 1s --timeout 30s", endless) {
        assert!(result.failed == result.sent && !result.errors.contains_key("timeout"), "{result:?}");
    }
    let garbage = listen(|mut socket| {
        loop {
            socket.write_all(&[0xff; 4096])?;
        }
    });
    let silent = Server::new(|_, _| Ok(true));
    for (scheme, flag) in BOTH {
        assert_all("body", &format!("{scheme}://{garbage}"), &format!("{BRIEF} {flag}"));
        let flags = format!("--rate 40 --duration 500ms --timeout 500ms {flag}");
        assert_all("timeout", &format!("{scheme}://127.0.0.1:{}", silent.port), &flags);
    }
}

#[test]
fn a_flood_of_pings_ends_the_connection_and_large_requests_do_not() {
    let flooding = || Http2Server::new(|stream| _ = thread::spawn(move || (0..20_000).for_each(|_| stream.ping())));
    for (result, _) in in_both("--rate 1 --duration 2s --timeout 30s", flooding) {
        assert!(result.failed == result.sent && result.causes["body"].contains("floods"), "{result:?}");
    }
    let flags = format!("{BRIEF} --http2 --pool 1 -X POST --body {}", "a".repeat(16_000));
    assert_healthy(&probe(&Http2Server::new(|stream| stream.ok()).url("http"), &flags));
}

#[test]
fn a_wrong_protocol_is_told_the_likely_one() {
    let http1 = sending("HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\n\r\n");
    let greeting = |bytes: &'static [u8]| {
        listen(move |mut socket| {
            std::io::Read::read(&mut socket, &mut [0; 4096]).and_then(|_| socket.write_all(bytes))?;
            std::io::copy(&mut socket, &mut std::io::sink()).map(drop)
        })
    };
    let (redis, tls) = (greeting(b"-ERR unknown command 'PRI'\r\n"), greeting(b"\x15\x03\x03\0\x02\x02\x32\0\0\0"));
    let web = Http2Server::new(|stream| stream.headers(&[(":status", "200")], true));
    let grpc = Http2Server::new(|stream| stream.headers(&[(":status", "415"), ("grpc-status", "3")], true));
    for (class, says, url, flag) in [
        ("body", "seems to speak HTTP/1.1", format!("grpc://127.0.0.1:{}", http1.port), ""),
        ("body", "seems to speak HTTP/1.1", http1.url(), "--http2"),
        ("body", "seems to speak HTTP/2 or gRPC", grpc.url("http"), ""),
        ("body", "seems to speak Redis", format!("grpc://{redis}"), ""),
        ("body", "seems to speak Redis", format!("http://{redis}"), ""),
        ("body", "seems to speak Redis", format!("dns://{redis}/a"), "--transport tcp"),
        ("body", "seems to speak TLS", format!("http://{tls}"), ""),
        ("body", "seems to speak TLS", format!("grpc://{tls}"), ""),
        ("tls", "does not speak TLS", format!("grpcs://{redis}"), "--insecure"),
        ("reset", "may want TLS", format!("grpc://{}", listen(|_| Ok(()))), ""),
        ("reset", "may want TLS", sending("").url(), ""),
        ("body", "`protocol: http2`", web.url("grpc"), ""),
        ("status", "`protocol: grpc`", grpc.url("http"), "--http2"),
    ] {
        assert_fails(class, says, &url, &format!("{BRIEF} {flag}"));
    }
}

#[test]
fn over_tls_the_request_is_sent_as_asked() {
    let key = rcgen::KeyPair::generate().unwrap();
    let certificate = rcgen::CertificateParams::new(["shop.test".into()]).unwrap().self_signed(&key).unwrap();
    let mut config = tls_config(certificate.der(), &key);
    config.alpn_protocols = vec![b"h2".to_vec()];
    let (acceptor, seen) = (tokio_rustls::TlsAcceptor::from(Arc::new(config)), Arc::new(Mutex::new(String::new())));
    let last = seen.clone();
    let address = listen(move |socket| {
        socket.set_nonblocking(true)?;
        tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(async {
            let secured = acceptor.accept(tokio::net::TcpStream::from_std(socket)?).await?;
            let mut connection = h2::server::handshake(secured).await.map_err(std::io::Error::other)?;
            while let Some(Ok((request, mut respond))) = connection.accept().await {
                *last.lock().unwrap() =
                    format!("{} {} {:?}", request.method(), request.uri(), Vec::from_iter(request.headers().keys()));
                let _ =
                    respond.send_response(http::Response::builder().header("grpc-status", "5").body(()).unwrap(), true);
            }
            Ok(())
        })
    });
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("ca"), certificate.pem()).unwrap();
    let flags = format!("{BRIEF} --ca {}/ca -H 'Host: shop.test' -H 'X-Token: a'", folder.path().display());

    assert_all("ok", &format!("https://{address}/cart?a=b"), &format!("{flags} --http2 -X PUT -H 'Connection: close'"));
    let request = seen.lock().unwrap().clone();
    assert!(request.starts_with("PUT https://shop.test/cart?a=b ") && request.contains("x-token"), "{request}");

    assert_all("ok", &format!("grpcs://{address}"), &format!("{flags} -X shop.Cart/Get --expect-status NOT_FOUND"));
    let request = seen.lock().unwrap().clone();
    assert!(request.starts_with("POST https://shop.test/shop.Cart/Get "), "{request}");
    assert!(["x-token", "grpc-timeout", "\"te\""].iter().all(|name| request.contains(name)), "{request}");

    assert_fails("tls", "only HTTP/2", &format!("https://{address}/"), &flags);
    assert_healthy(&probe(&format!("tcp://{address}"), &format!("{BRIEF} --insecure")));
}
