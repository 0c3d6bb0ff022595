//! Sorts HTTP/2's errors, and tells which of them leave a request safe to send again.

use h2::Reason;

use crate::journal::requests::Class;
use crate::probe::RequestError;
use crate::text::clipped;

/// Why a request got no answer on one connection.
pub enum Unanswered {
    /// The connection was closing before the request was written.
    Unsent(RequestError),
    /// The server refused the stream, or its GOAWAY left the stream out.
    Unprocessed(RequestError),
    /// The server may have acted on it.
    Lost(RequestError),
}

impl From<h2::Error> for Unanswered {
    fn from(error: h2::Error) -> Self {
        // A stream gets a GOAWAY as its error only if it came after the last one that the server will process.
        if error.is_remote() && (error.is_go_away() || error.reason() == Some(Reason::REFUSED_STREAM)) {
            Self::Unprocessed(error.into())
        } else {
            Self::Lost(error.into())
        }
    }
}

impl From<h2::Error> for RequestError {
    fn from(error: h2::Error) -> Self {
        let (is_remote, cause) = (error.is_remote(), clipped(&error.to_string(), 300));
        if is_remote && error.reason() == Some(Reason::NO_ERROR) {
            let ended = if error.is_go_away() {
                "the server keeps sending GOAWAY"
            } else {
                "the server ended the stream early"
            };
            return Self::failed(Class::Reset, ended);
        }
        match error.into_io() {
            Some(error) => error.into(),
            None if is_remote => Self::failed(Class::Reset, cause),
            None => Self::failed(Class::Body, format!("the answer breaks the rules of HTTP/2: {cause}")),
        }
    }
}
