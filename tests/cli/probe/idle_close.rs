//! Kept-alive connections that a server closes: as they idle, which is no failure, or with a request in hand.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use super::server::answer;
use super::{assert_healthy, probe};

/// Each connection is used every 2 s, twice in all.
const SLOW_POOL: &str = "--connections reused --pool 16 --rate 8 --duration 4s --timeout 20s";
/// Each is used every 100 ms.
const BUSY_POOL: &str = "--connections reused --pool 4 --rate 40 --duration 1s --timeout 20s";

/// Gives each connection a thread, and returns the port.
fn listen(converse: impl Fn(TcpStream) -> io::Result<()> + Copy + Send + 'static) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            thread::spawn(move || converse(stream));
        }
    });
    port
}

fn url(port: u16) -> String {
    format!("http://127.0.0.1:{port}/")
}

/// Reads a request, which comes in one piece, and answers it after `delay`.
fn serve_one(mut stream: &TcpStream, headers: &str, delay: Duration) -> io::Result<()> {
    if stream.read(&mut [0; 4096])? == 0 {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    sleep(delay);
    answer(&mut stream, 200, headers, "ok").map(drop)
}

fn serve_status(stream: &mut TcpStream, status: u16) -> io::Result<()> {
    if stream.read(&mut [0; 4096])? > 0 {
        answer(stream, status, "", "")?;
    }
    Ok(())
}

/// Copies one direction of a connection, and its end, each a fixed time later.
fn relay(mut from: TcpStream, mut to: TcpStream, delay: Duration) {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        let mut buffer = [0; 4096];
        loop {
            let length = from.read(&mut buffer).unwrap_or(0);
            if sender.send((Instant::now() + delay, buffer[..length].to_vec())).is_err() || length == 0 {
                return;
            }
        }
    });
    for (due, bytes) in receiver {
        sleep(due.saturating_duration_since(Instant::now()));
        let _ = if bytes.is_empty() { to.shutdown(Shutdown::Both) } else { to.write_all(&bytes) };
    }
}

#[test]
fn a_close_that_crosses_the_request_is_resent_and_counted() {
    for says_goodbye in [false, true] {
        let port = listen(move |stream| {
            serve_one(&stream, "", Duration::from_millis(400))?;
            // The worst moment for its idle timeout: the request has arrived, and is still unread.
            stream.peek(&mut [0])?;
            if says_goodbye {
                stream.shutdown(Shutdown::Write)?;
                // Time enough for the client's own goodbye to arrive, which would take the place of the reset.
                sleep(Duration::from_millis(5));
            }
            Ok(())
        });
        let result = probe(&url(port), SLOW_POOL);
        assert_healthy(&result);
        assert!(result.resent > 0, "{result:?}");
    }
}

#[test]
fn a_408_is_an_idle_close_only_on_a_connection_that_was_idle() {
    let port = listen(|mut stream| {
        serve_one(&stream, "", Duration::from_millis(400))?;
        serve_status(&mut stream, 408)
    });
    assert_healthy(&probe(&url(port), SLOW_POOL));

    let port = listen(|mut stream| {
        serve_status(&mut stream, 200)?;
        serve_status(&mut stream, 408)
    });
    assert!(probe(&url(port), BUSY_POOL).errors["status"] > 0);
}

#[test]
fn an_idle_close_that_is_still_on_its_way_from_a_far_server_is_resent() {
    const ONE_WAY: Duration = Duration::from_millis(200);
    let server = listen(|stream| {
        stream.set_read_timeout(Some(Duration::from_secs(2) - ONE_WAY))?;
        loop {
            serve_one(&stream, "", Duration::ZERO)?;
        }
    });
    let port = listen(move |client| {
        let upstream = TcpStream::connect(("127.0.0.1", server))?;
        let (from, to) = (client.try_clone()?, upstream.try_clone()?);
        thread::spawn(move || relay(from, to, ONE_WAY));
        relay(upstream, client, ONE_WAY);
        Ok(())
    });
    let result = probe(&url(port), SLOW_POOL);
    assert_healthy(&result);
    assert!(result.resent > 0, "{result:?}");
}

#[test]
fn a_connection_is_not_used_as_the_timeout_that_its_server_announced_runs_out() {
    let port = listen(|mut stream| {
        serve_one(&stream, "Keep-Alive: timeout=2\r\n", Duration::ZERO)?;
        stream.read(&mut [0; 4096]).map(drop)
    });
    let result = probe(&url(port), SLOW_POOL);
    assert_healthy(&result);
    assert_eq!(result.resent, 0);
}

#[test]
fn a_request_that_the_server_has_read_and_dropped_is_a_failure() {
    for (flags, bytes_read) in [(BUSY_POOL, 4096), (BUSY_POOL, 4), (SLOW_POOL, 4096)] {
        let port = listen(move |mut stream| {
            serve_one(&stream, "", Duration::ZERO)?;
            stream.read(&mut vec![0; bytes_read]).map(drop)
        });
        let result = probe(&url(port), flags);
        assert!(result.exit == 1 && result.errors["reset"] > result.resent, "{flags}: {result:?}");
    }
}

#[test]
fn a_request_that_is_not_idempotent_is_never_sent_twice() {
    let port = listen(|stream| {
        serve_one(&stream, "", Duration::ZERO)?;
        stream.peek(&mut [0]).map(drop)
    });
    let result = probe(&url(port), &format!("{SLOW_POOL} --method POST"));
    assert_eq!((result.exit, result.resent), (1, 0), "{result:?}");
}
