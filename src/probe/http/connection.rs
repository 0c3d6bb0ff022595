//! One HTTP/1.1 connection. It has no task of its own: the request that it carries drives it.

use std::pin::pin;
use std::task::{Context, Waker};

use bytes::Bytes;
use futures_util::FutureExt;
use http::Request;
use http_body_util::Full;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;

use super::response::ResponseCheck;
use crate::probe::RequestError;
use crate::probe::dialer::Stream;
use crate::probe::protocol::Answer;

/// Also the longest response head.
const MOST_BUFFERED: usize = 128 << 10;

/// Up to this, a request is copied into one buffer, which is cheaper than a vectored write. A longer body would be held
/// once for each connection, and hyper would call it sent while its tail still waited.
const MOST_COPIED: usize = 4 << 10;

/// The future that moves the bytes of a connection.
type Driver = http1::Connection<TokioIo<Box<dyn Stream>>, Full<Bytes>>;

/// An open HTTP/1.1 connection.
pub struct Connection {
    sender: http1::SendRequest<Full<Bytes>>,
    /// `None` once the connection has ended.
    driver: Option<Box<Driver>>,
}

impl Connection {
    /// Starts HTTP on a stream, for requests whose body is this long.
    pub async fn over(stream: Box<dyn Stream>, body_bytes: usize) -> Result<Self, RequestError> {
        let mut builder = http1::Builder::new();
        builder.max_buf_size(MOST_BUFFERED).writev(body_bytes > MOST_COPIED);
        let (sender, driver) = builder.handshake(TokioIo::new(stream)).await?;
        Ok(Self { sender, driver: Some(Box::new(driver)) })
    }

    /// Whether it can carry another request. This is when a server's hanging up on it is noticed.
    pub fn poll_reusable(&mut self) -> bool {
        let mut unheard = Context::from_waker(Waker::noop());
        self.driver.take_if(|driver| driver.poll_unpin(&mut unheard).is_ready());
        self.driver.is_some() && self.sender.is_ready()
    }

    /// Sends a request, and checks its response.
    pub async fn exchange(&mut self, request: Request<Bytes>, check: &ResponseCheck) -> Answer {
        let response = self.sender.send_request(request.map(Full::new));
        let mut answer = pin!(async { check.read(response.await?).await });
        std::future::poll_fn(|context| {
            // The request hears of the connection's errors too.
            self.driver.take_if(|driver| driver.poll_unpin(context).is_ready());
            answer.poll_unpin(context)
        })
        .await
    }
}
