//! One HTTP/1.1 connection. It has no task of its own: the request that it carries drives it.

use std::error::Error;
use std::io::{self, ErrorKind};
use std::pin::pin;
use std::task::{Context, Waker};
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use http::{HeaderMap, Request, StatusCode};
use http_body_util::Full;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;

use super::response::ResponseCheck;
use crate::probe::dialer::Stream;
use crate::probe::idle_close::Hangup;
use crate::probe::protocol::Answer;
use crate::probe::{RequestError, greeting};

/// Also the longest response head.
const MOST_BUFFERED: usize = 128 << 10;

/// Up to this, a request is copied into one buffer, which is cheaper than a vectored write. A longer body would be held
/// once for each connection, and hyper would call it sent while its tail still waited.
const MOST_COPIED: usize = 4 << 10;

/// The most by which a connection is left before the idle timeout that its server has announced.
const IDLE_MARGIN: Duration = Duration::from_secs(1);

/// The future that moves the bytes of a connection.
type Driver = http1::Connection<TokioIo<Box<dyn Stream>>, Full<Bytes>>;

/// An open HTTP/1.1 connection.
pub struct Connection {
    sender: http1::SendRequest<Full<Bytes>>,
    /// `None` once its first request has failed, or an answer has ended it.
    driver: Option<Box<Driver>>,
    is_new: bool,
    has_ended: bool,
    /// How long the server says that it keeps an idle connection.
    idle_timeout: Option<Duration>,
    /// How the last request lost its connection, if it got no answer of its own.
    loss: Option<Loss>,
}

#[derive(Clone, Copy)]
enum Loss {
    Unsent,
    Closed,
    Reset,
    /// By a 408, which some servers send as they close an idle connection.
    Dismissed,
}

impl Connection {
    /// Starts HTTP on a stream, for requests whose body is this long.
    pub async fn over(stream: Box<dyn Stream>, body_bytes: usize) -> Result<Self, RequestError> {
        let mut builder = http1::Builder::new();
        builder.max_buf_size(MOST_BUFFERED).max_headers(super::MOST_HEADERS).writev(body_bytes > MOST_COPIED);
        let (sender, driver) = builder.handshake(TokioIo::new(stream)).await?;
        Ok(Self {
            sender,
            driver: Some(Box::new(driver)),
            is_new: true,
            has_ended: false,
            idle_timeout: None,
            loss: None,
        })
    }

    /// Whether it can carry another request. This is when a server's hanging up on it is noticed.
    pub fn poll_reusable(&mut self, idle: Duration) -> bool {
        let mut unheard = Context::from_waker(Waker::noop());
        self.has_ended = self.has_ended || self.driver.as_mut().is_none_or(|it| it.poll_unpin(&mut unheard).is_ready());
        // Left a little early, as ordinary clients leave it, so that no request is on its way when the time is up.
        let is_expiring = self.idle_timeout.is_some_and(|timeout| idle >= timeout - (timeout / 4).min(IDLE_MARGIN));
        !self.has_ended && !is_expiring && self.sender.is_ready()
    }

    /// Sends a request, and checks its response.
    pub async fn exchange(&mut self, request: Request<Bytes>, check: &ResponseCheck) -> Answer {
        let answer = self.ask(request, check).await;
        // A server that speaks first can do so before the request is written, which is no error of parsing.
        if std::mem::take(&mut self.is_new) && self.is_lost() && answer.is_err() {
            let unparsed = self.take_unparsed();
            if !unparsed.starts_with(b"HTTP/") {
                return answer.map_err(|error| greeting::recognise(&unparsed).unwrap_or(error));
            }
        }
        if self.has_ended && !self.is_lost() {
            self.driver = None;
        }
        answer
    }

    async fn ask(&mut self, request: Request<Bytes>, check: &ResponseCheck) -> Answer {
        let Self { sender, driver, is_new, has_ended, idle_timeout, loss, .. } = self;
        let response = sender.try_send_request(request.map(Full::new));
        let mut answer = pin!(async {
            let response = response.await.map_err(|mut error| {
                *loss = Some(if error.take_message().is_some() { Loss::Unsent } else { loss_of(error.error()) });
                error.into_error()
            })?;
            *loss = (response.status() == StatusCode::REQUEST_TIMEOUT).then_some(Loss::Dismissed);
            *idle_timeout = keep_alive_timeout(response.headers()).or(*idle_timeout);
            check.read(response).await
        });
        std::future::poll_fn(|context| {
            // The request hears of the connection's errors too.
            *has_ended = *has_ended
                || match driver {
                    None => true,
                    Some(driver) if *is_new => driver.poll_unpin(context).is_ready(),
                    // Once both ends have said goodbye, a socket closed with the request unread sends no reset.
                    Some(driver) => driver.poll_without_shutdown(context).is_ready(),
                };
            answer.poll_unpin(context)
        })
        .await
    }

    /// What was read and could not be taken for an answer. The connection is of no more use.
    fn take_unparsed(&mut self) -> Bytes {
        self.driver.take().map(|driver| driver.into_parts().read_buf).unwrap_or_default()
    }

    pub fn is_lost(&self) -> bool {
        self.loss.is_some()
    }

    /// How it ended, if no byte of the last answer had come. A request that was written must be `idempotent`.
    pub fn into_hangup(self, idempotent: bool) -> Option<Hangup> {
        let parts = self.driver?.into_parts();
        match self.loss? {
            Loss::Unsent => Some(Hangup::Unsent),
            Loss::Dismissed => idempotent.then_some(Hangup::Dismissed),
            _ if !idempotent || !parts.read_buf.is_empty() => None,
            Loss::Closed => Some(Hangup::Closed(parts.io.into_inner())),
            Loss::Reset => Some(Hangup::Reset),
        }
    }
}

fn loss_of(error: &hyper::Error) -> Loss {
    match error.source().and_then(|source| source.downcast_ref::<io::Error>()).map(io::Error::kind) {
        Some(ErrorKind::ConnectionReset | ErrorKind::BrokenPipe) => Loss::Reset,
        _ => Loss::Closed,
    }
}

/// The seconds of `Keep-Alive: timeout=5, max=100`.
fn keep_alive_timeout(headers: &HeaderMap) -> Option<Duration> {
    let mut parameters = headers.get("keep-alive")?.to_str().ok()?.split(',');
    let seconds = parameters.find_map(|parameter| parameter.trim().strip_prefix("timeout=")?.parse().ok());
    seconds.filter(|&seconds| seconds > 0).map(Duration::from_secs)
}
