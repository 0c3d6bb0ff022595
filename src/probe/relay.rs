//! Requests that reach the target through something else: the API server's service proxy.

use bytes::Bytes;
use futures_util::future::BoxFuture;

/// The relay itself failed, for this reason, so the request says nothing about the target.
#[derive(Debug, Clone)]
pub struct RelayFailed(pub String);

pub trait Relay: Send + Sync {
    /// Passes on a request, whose URI is the target's full URL, and reads no more of the answer's
    /// body than just past `MOST_BODY_BYTES`. The caller sets the deadline.
    fn send(&self, request: http::Request<Bytes>) -> BoxFuture<'_, Result<http::Response<Bytes>, RelayFailed>>;

    /// Whether the relay itself answers. It is asked after a timeout, to tell whose silence that was.
    fn answers(&self) -> BoxFuture<'_, bool>;
}
