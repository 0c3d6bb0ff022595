//! Requests that reach the target through something else, such as a proxy.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http_body_util::Full;

use super::Http;
use crate::journal::requests::Blindness;
use crate::probe::RequestError;
use crate::probe::protocol::Answer;
use crate::text::seconds;

/// The relay itself failed, for this reason, so the request says nothing about the target.
#[derive(Debug, Clone)]
pub struct RelayFailed(pub String);

/// Something that passes requests on to a target.
pub trait Relay: Send + Sync {
    /// What it is, as the subject of a sentence: `the proxy`.
    fn name(&self) -> &str;

    /// Passes on a request, whose URI is the target's full URL, and reads no more of the answer's
    /// body than just past `MOST_BODY_BYTES`. The caller sets the deadline.
    fn send(&self, request: http::Request<Bytes>) -> BoxFuture<'_, Result<http::Response<Bytes>, RelayFailed>>;

    /// Whether the relay itself answers. It is asked after a timeout, to tell whose silence that was.
    fn answers(&self) -> BoxFuture<'_, bool>;
}

/// One target's request, sent through a relay.
pub struct Relayed {
    pub http: Http,
    pub relay: Arc<dyn Relay>,
}

impl Relayed {
    /// Sends one request, with no deadline of its own.
    pub async fn send(&self) -> Answer {
        match self.relay.send(self.http.request.to_http()).await {
            Ok(response) => self.http.check.read(response.map(Full::new)).await,
            Err(failed) => Err(RequestError::unmeasured(Blindness::Relay, failed.0)),
        }
    }

    /// The error for a request that got no answer within `timeout`: the target's only if the relay itself answers.
    pub async fn explain_timeout(&self, timeout: Duration) -> RequestError {
        if tokio::time::timeout(timeout, self.relay.answers()).await == Ok(true) {
            return RequestError::timed_out(timeout);
        }
        let cause = format!("{} did not answer within {}", self.relay.name(), seconds(timeout.as_secs_f64()));
        RequestError::unmeasured(Blindness::Relay, cause)
    }
}
