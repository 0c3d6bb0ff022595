//! A protocol that has one request at a time on a stream. Dialling, source ports, TLS and pooling are the same for all.

use std::sync::Arc;
use std::time::Duration;

use super::RequestError;
use super::dialer::{Destination, Stream};
use super::idle_close::Hangup;

/// How a request ended: with the name of the backend that served it, if that is known, or with an error.
pub type Answer = Result<Option<Arc<str>>, RequestError>;

/// One target's request and the check of its answer, in the protocol that the target speaks. Nothing in it has a
/// deadline: the caller drops the future.
pub trait Protocol: Send + Sync {
    /// A stream that is ready for requests, one at a time.
    type Connection: Send;

    /// Where to dial.
    fn destination(&self) -> Destination;

    /// Does whatever must come before the first request on a stream.
    fn open(&self, stream: Box<dyn Stream>) -> impl Future<Output = Result<Self::Connection, RequestError>> + Send;

    /// Sends the request, and reads and checks its answer.
    fn exchange(&self, connection: &mut Self::Connection) -> impl Future<Output = Answer> + Send;

    /// Whether a connection that has been idle this long can carry another request.
    fn is_reusable(connection: &mut Self::Connection, idle: Duration) -> bool;

    /// Whether its last request met the end of the connection, where it should have had an answer.
    fn is_lost(connection: &Self::Connection) -> bool;

    /// How a connection ended, if it did so before any of the answer to its last request, and that may be repeated.
    fn hangup(&self, _connection: Self::Connection) -> Option<Hangup> {
        None
    }

    /// What was wrong with the part of an answer that had come, for the request that was just dropped.
    fn take_unfinished(&self) -> Option<RequestError> {
        None
    }
}
