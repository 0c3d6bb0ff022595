//! One HTTP/2 connection, and the task that moves its bytes.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Waker};
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::{pending, poll_fn};
use h2::client::{Builder, SendRequest};
use h2::{Ping, PingPong};
use http::{Request, Response};
use tokio::sync::Notify;
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::ResponseBody;
use super::errors::Unanswered;
use super::socket::{Activity, Socket};
use crate::journal::requests::Class;
use crate::model::Keepalive;
use crate::probe::dialer::Stream;
use crate::probe::http::PreparedRequest;
use crate::probe::transport::Counts;
use crate::probe::{RequestError, greeting};

const MOST_HEADER_BYTES: u32 = 128 << 10;
/// What a server may send ahead of the reading, on one stream and on all.
const STREAM_WINDOW: u32 = 1 << 20;
const CONNECTION_WINDOW: u32 = 2 << 20;
/// Answers that come long after their requests were given up on, before the connection is.
const MOST_STRAY_FRAMES: usize = 1 << 14;
/// How often a silent connection with no request is looked at for one.
const DORMANT_CHECK: Duration = Duration::from_millis(250);

/// An open connection. Dropping it closes it.
pub struct Connection {
    sender: SendRequest<Bytes>,
    state: Arc<State>,
    driver: AbortHandle,
}

/// What the requests and the driver both know.
struct State {
    activity: Arc<Activity>,
    /// The streams that the server allows at once; zero until it has said.
    limit: AtomicUsize,
    streams: AtomicUsize,
    /// Wakes the request that has waited longest for a place.
    room: Notify,
    /// A GOAWAY has come.
    is_closing: AtomicBool,
    /// Why it ended.
    end: OnceLock<RequestError>,
}

/// The right to one stream.
pub struct Place<'a>(&'a State);

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.0.streams.fetch_sub(1, Relaxed);
        self.0.offer_room();
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

impl Connection {
    /// Starts HTTP/2 on a stream, and waits for the server's settings. How it ends goes into `counts`.
    pub async fn over(
        stream: Box<dyn Stream>,
        keepalive: Option<Keepalive>,
        counts: Arc<Counts>,
    ) -> Result<Self, RequestError> {
        let state = Arc::new(State {
            activity: Arc::new(Activity::new()),
            limit: 0.into(),
            streams: 0.into(),
            room: Notify::new(),
            is_closing: false.into(),
            end: OnceLock::new(),
        });
        let handshake = Builder::new()
            .initial_max_send_streams(0)
            .enable_push(false)
            .max_header_list_size(MOST_HEADER_BYTES)
            .initial_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_local_error_reset_streams(Some(MOST_STRAY_FRAMES))
            .handshake(Socket { stream, activity: state.activity.clone() });
        let (sender, wire) = handshake.await?;
        let driver = Driver { wire, sender: sender.clone(), state: state.clone(), counts };
        let connection = Self { sender, state, driver: tokio::spawn(driver.run(keepalive)).abort_handle() };
        match connection.take_place().await.map(drop) {
            Err(Unanswered::Unsent(error)) if connection.state.limit.load(Relaxed) == 0 => {
                let is_mute = connection.state.activity.greeting.get().is_none() && error.class() == Some(Class::Reset);
                let error = if is_mute { error.advising(greeting::CLOSED_AT_ONCE) } else { error };
                Err(connection.state.other_protocol().unwrap_or(error))
            }
            _ => Ok(connection),
        }
    }

    /// Whether it takes new requests.
    pub fn is_open(&self) -> bool {
        self.state.is_open()
    }

    /// Waits until the server allows another stream and the kernel takes its bytes. Requests wait here, and not in the
    /// library's queue, since that would keep them after their deadline.
    pub async fn take_place(&self) -> Result<Place<'_>, Unanswered> {
        let state = &*self.state;
        while state.is_open() && !state.has_room() {
            state.room.notified().await;
        }
        state.streams.fetch_add(1, Relaxed);
        let place = Place(state);
        if !state.is_open() {
            let closing =
                || RequestError::failed(Class::Reset, "the server closes each connection as soon as it is open");
            return Err(Unanswered::Unsent(state.end.get().cloned().unwrap_or_else(closing)));
        }
        state.offer_room();
        Ok(place)
    }

    /// Sends a request, and waits for the headers of its answer.
    pub async fn send(&self, request: &PreparedRequest) -> Result<Response<ResponseBody>, Unanswered> {
        let (head, body) = request.to_http().into_parts();
        let fields = head.headers.iter().map(|(name, value)| name.as_str().len() + value.len()).sum::<usize>();
        self.state
            .activity
            .note_request(request.url.as_str().len() + fields + body.len(), self.state.streams.load(Relaxed));
        let sent = self.sender.clone().send_request(Request::from_parts(head, ()), body.is_empty());
        let (response, mut stream) = sent.map_err(|error| {
            // It is also how a connection says that its stream ids are used up.
            self.state.is_closing.store(true, Relaxed);
            Unanswered::Unsent(error.into())
        })?;
        if !body.is_empty() {
            // The response has any error too.
            let _ = stream.send_data(body, true);
        }
        drop(stream);
        match response.await {
            Ok(response) => Ok(response.map(ResponseBody)),
            // The library tells a stream only that its connection is gone.
            Err(error) if error.is_io() => Err(Unanswered::Lost(self.state.end.get().cloned().unwrap_or(error.into()))),
            Err(error) => Err(error.into()),
        }
    }
}

impl State {
    fn is_open(&self) -> bool {
        !self.is_closing.load(Relaxed) && self.end.get().is_none()
    }

    fn has_room(&self) -> bool {
        self.streams.load(Relaxed) < self.limit.load(Relaxed) && !self.activity.is_full.load(Relaxed)
    }

    /// Each request that is woken wakes the next, if there is still reason to.
    fn offer_room(&self) {
        if self.has_room() || !self.is_open() {
            self.room.notify_one();
        }
    }

    fn other_protocol(&self) -> Option<RequestError> {
        // An HTTP/2 server's first frame is short.
        self.activity.greeting.get().filter(|bytes| !bytes.starts_with(&[0, 0])).and_then(|it| greeting::recognise(it))
    }
}

/// What the connection's task owns.
struct Driver {
    wire: h2::client::Connection<Socket, Bytes>,
    /// Only asked whether a GOAWAY has come.
    sender: SendRequest<Bytes>,
    state: Arc<State>,
    counts: Arc<Counts>,
}

impl Driver {
    async fn run(mut self, keepalive: Option<Keepalive>) {
        let (pings, activity) = (self.wire.ping_pong(), self.state.activity.clone());
        let wire = poll_fn(|context| {
            let polled = self.wire.poll_unpin(context);
            self.take_news();
            polled
        });
        let end = tokio::select! {
            biased;
            ended = wire => match ended {
                Ok(()) => RequestError::failed(Class::Reset, "the server closed the connection"),
                Err(error) => error.into(),
            },
            () = until_unanswered(keepalive.zip(pings), &activity) => {
                RequestError::failed(Class::Timeout, "a keepalive ping went unanswered")
            }
        };
        let state = &self.state;
        if end.class() == Some(Class::Reset) && state.is_open() && state.limit.load(Relaxed) > 0 {
            self.counts.hangups.fetch_add(1, Relaxed);
        }
        let _ = state.end.set(end);
        state.offer_room();
    }

    fn take_news(&mut self) {
        let ready = self.sender.poll_ready(&mut Context::from_waker(Waker::noop()));
        let is_going_away =
            matches!(ready, std::task::Poll::Ready(Err(error)) if error.is_go_away() && error.is_remote());
        if is_going_away && !self.state.is_closing.swap(true, Relaxed) {
            self.counts.goaways.fetch_add(1, Relaxed);
        }
        self.state.limit.store(self.wire.max_concurrent_send_streams(), Relaxed);
        self.state.offer_room();
    }
}

/// Pings after each silence in which an answer is due, and returns when a ping gets none. Servers punish idle pings.
async fn until_unanswered(keepalive: Option<(Keepalive, PingPong)>, activity: &Activity) {
    let Some((keepalive, mut pings)) = keepalive else { return pending().await };
    loop {
        let due = *activity.last_heard.lock() + keepalive.time;
        if Instant::now() < due {
            sleep_until(due).await;
        } else if !activity.is_answer_due.load(Relaxed) {
            sleep(DORMANT_CHECK).await;
        } else {
            match timeout(keepalive.timeout, pings.ping(Ping::opaque())).await {
                Ok(Ok(_)) => {}
                // The connection is ending by itself.
                Ok(Err(_)) => pending().await,
                Err(_) => return,
            }
        }
    }
}
