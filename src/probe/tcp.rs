//! Plain TCP: a connect, and if the target asks for it, bytes sent and text awaited.

use std::io::ErrorKind;
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use url::Url;

use super::dialer::{Destination, Stream};
use super::direct::Direct;
use super::http::Search;
use super::protocol::{Answer, Protocol};
use super::tls::Handshake;
use super::transport::{Description, Prepared};
use super::{RequestError, greeting};
use crate::journal::Expectation;
use crate::journal::requests::Class;
use crate::playbook::{self, Payload, Target};
use crate::text::clipped;

const READ_BYTES: usize = 2048;
/// Of an answer's start, for the error.
const QUOTED_BYTES: usize = 60;
/// A connection with more than this left over from its last answer is not used again.
const MOST_STALE_READS: usize = 32;

pub fn transport(settings: &playbook::Tcp, target: &Target, url: &Url) -> anyhow::Result<Prepared> {
    let handshake = target.is_secure.then_some(Handshake { alpn: None, addressed_to: None });
    let tcp = Tcp {
        destination: Destination::of(url, 0, handshake)?,
        send: settings.send.as_ref().map(Payload::reveal).transpose()?,
        expect: settings.expect.clone(),
        unfinished: Mutex::default(),
    };
    Ok((tcp.describe(), Box::new(Direct::new(tcp, target)?)))
}

/// One target's exchange.
struct Tcp {
    destination: Destination,
    send: Option<Vec<u8>>,
    expect: Option<String>,
    /// Passes from a request that is dropped at its deadline to the explanation, which follows at once.
    unfinished: Mutex<Option<RequestError>>,
}

/// A stream, and whether its last exchange went wrong, so that its next bytes could be anything.
struct Connection {
    stream: Box<dyn Stream>,
    is_spoiled: bool,
}

/// The start of an answer that lacks the text so far. Nothing marks an answer's end, so it may still come.
struct Unmatched<'a> {
    start: Vec<u8>,
    unfinished: &'a Mutex<Option<RequestError>>,
}

impl Unmatched<'_> {
    /// `None` if nothing has come.
    fn take_error(&mut self) -> Option<RequestError> {
        let start = Some(std::mem::take(&mut self.start)).filter(|start| !start.is_empty())?;
        let cause = format!("the answer lacks the expected text, and begins \"{}\"", start.escape_ascii());
        // A server of text that complains has understood that it was sent text.
        let way_out = greeting::recognise(&start).filter(|_| start[0] != b'-').and_then(|known| known.way_out);
        Some(RequestError { way_out, ..RequestError::failed(Class::Body, cause) })
    }
}

impl Drop for Unmatched<'_> {
    fn drop(&mut self) {
        *self.unfinished.lock() = self.take_error();
    }
}

impl Tcp {
    async fn talk(&self, stream: &mut Box<dyn Stream>) -> Result<(), RequestError> {
        if let Some(bytes) = &self.send {
            stream.write_all(bytes).await?;
            stream.flush().await?;
        } else if self.expect.is_none() {
            return Ok(());
        }
        let mut search = Search::new(self.expect.as_deref().unwrap_or_default());
        let mut unmatched = Unmatched { start: Vec::new(), unfinished: &self.unfinished };
        let mut buffer = vec![0; READ_BYTES];
        let ending = loop {
            let part = match stream.read(&mut buffer).await {
                Ok(0) => {
                    break Err(std::io::Error::new(ErrorKind::UnexpectedEof, "it was closed with no answer").into());
                }
                Ok(length) => &buffer[..length],
                Err(error) => break Err(error.into()),
            };
            unmatched.start.extend(part.iter().take(QUOTED_BYTES - unmatched.start.len()));
            match search.add(part) {
                Ok(()) if !search.is_found => {}
                ended => break ended,
            }
        };
        let wrong_answer = unmatched.take_error();
        ending.map_err(|error| wrong_answer.unwrap_or(error))
    }

    fn describe(&self) -> Description {
        let expect = match (&self.expect, &self.send) {
            (Some(text), _) => format!("an answer with {:?} in it", clipped(text, 80)),
            (None, Some(_)) => "any answer".into(),
            (None, None) if self.destination.handshake.is_some() => "a TLS handshake".into(),
            (None, None) => "a connect".into(),
        };
        let verb = if self.send.is_some() { "send" } else { "connect" };
        let method = format!("{verb}{} to", if self.destination.handshake.is_some() { " over TLS" } else { "" });
        let expectation = Expectation { body_contains: self.expect.clone(), ..Expectation::default() };
        Description { method, expect, expectation: Some(expectation) }
    }
}

impl Protocol for Tcp {
    type Connection = Connection;

    fn destination(&self) -> Destination {
        self.destination.clone()
    }

    async fn open(&self, stream: Box<dyn Stream>) -> Result<Connection, RequestError> {
        Ok(Connection { stream, is_spoiled: false })
    }

    async fn exchange(&self, connection: &mut Connection) -> Answer {
        let talked = self.talk(&mut connection.stream).await;
        connection.is_spoiled = talked.is_err();
        talked.map(|()| None)
    }

    /// Reads off the rest of the last answer, which is also how a close is noticed.
    fn is_reusable(connection: &mut Connection, _: Duration) -> bool {
        let mut rest = [0; READ_BYTES];
        for _ in 0..MOST_STALE_READS {
            match connection.stream.read(&mut rest).now_or_never() {
                None => return !connection.is_spoiled,
                Some(Ok(1..)) => {}
                Some(Ok(0) | Err(_)) => break,
            }
        }
        false
    }

    fn is_lost(connection: &Connection) -> bool {
        connection.is_spoiled
    }

    fn take_unfinished(&self) -> Option<RequestError> {
        self.unfinished.lock().take()
    }
}
