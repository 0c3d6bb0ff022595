//! Connects, and text sent and awaited.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use super::server::listen;
use super::*;

const PING: &str = r"--send 'PING\r\n' --expect-body PONG";

/// Calls `answer` for each line that is a PING, with how many the connection has had before.
fn answering(answer: impl Fn(&mut TcpStream, usize) -> std::io::Result<()> + Send + Sync + 'static) -> String {
    let address = listen(move |mut socket| {
        for (number, line) in BufReader::new(socket.try_clone()?).split(b'\n').enumerate() {
            assert_eq!(line?, b"PING\r");
            answer(&mut socket, number)?;
        }
        Ok(())
    });
    format!("tcp://{address}")
}

#[test]
fn a_connect_alone_sends_nothing() {
    let heard = Arc::new(AtomicUsize::new(0));
    let counter = heard.clone();
    let address = listen(move |mut socket| {
        counter.fetch_add(std::io::copy(&mut socket, &mut std::io::sink())? as usize, SeqCst);
        Ok(())
    });
    assert_healthy(&probe(&format!("tcp://{address}"), BRIEF));
    assert_eq!(heard.load(SeqCst), 0);
}

#[test]
fn text_is_found_across_reads_and_a_greeting_needs_no_send() {
    let halves = answering(|socket, _| {
        socket.write_all(b"+PO")?;
        sleep(Duration::from_millis(10));
        socket.write_all(b"NG\r\n")
    });
    assert_all("ok", &halves, &format!("{BRIEF} {PING}"));
    let greeter = listen(|mut socket| socket.write_all(b"220 ready\r\n"));
    assert_healthy(&probe(&format!("tcp://{greeter}"), &format!("{BRIEF} --expect-body ready")));
}

#[test]
fn a_wrong_answer_is_told_from_silence_and_from_a_close() {
    let flags = format!("--rate 40 --duration 500ms --timeout 2s {PING}");
    assert_fails("body", "-LOADING", &answering(|socket, _| socket.write_all(b"-LOADING\r\n")), &flags);
    assert_all("timeout", &answering(|_, _| Ok(())), &flags);
    assert_all("reset", &answering(|socket, _| socket.shutdown(std::net::Shutdown::Both)), &flags);
    let flood = answering(|socket, _| {
        loop {
            socket.write_all(&[b'x'; 1 << 16])?;
        }
    });
    assert_all("body", &flood, &format!("--rate 4 --duration 500ms --timeout 30s {PING}"));
}

#[test]
fn what_is_left_of_one_answer_does_not_pass_for_the_next() {
    let long = [&b"+PONG"[..], &[b' '; 5000], b"PONG\r\n"].concat();
    let url = answering(move |socket, number| if number == 0 { socket.write_all(&long) } else { Ok(()) });
    let result = probe(&url, &format!("--rate 2 --duration 1s --timeout 2s --connections reused --pool 1 {PING}"));
    assert!(result.failed + result.unmeasured >= 1, "{result:?}");
}
