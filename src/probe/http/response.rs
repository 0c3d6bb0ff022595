//! Reads a response in bounded memory, and checks it.

use bytes::Bytes;
use http::{HeaderName, Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Body;
use memchr::memmem;

use crate::journal::Expectation;
use crate::journal::requests::Class;
use crate::playbook::Expect;
use crate::probe::RequestError;
use crate::probe::backends::BackendNames;
use crate::probe::protocol::Answer;
use crate::text::{clipped, some_of};

/// A longer body fails the request, so an endless one costs little.
pub const MOST_BODY_BYTES: usize = 4 << 20;

/// What a response must be to count as a success.
pub enum ResponseCheck {
    /// For the control URL, which only has to be reachable.
    AnyAnswer,
    Expecting {
        expect: Expect,
        backend_header: Option<HeaderName>,
        backends: BackendNames,
    },
}

impl ResponseCheck {
    pub fn expecting(expect: &Expect, backend_header: Option<HeaderName>) -> Self {
        Self::Expecting { expect: expect.clone(), backend_header, backends: BackendNames::default() }
    }

    /// The check in words: `any 2xx status`, or `status 200, 302, with "ok" in the body`.
    pub fn in_words(&self) -> String {
        let Self::Expecting { expect: Expect { status, body_contains }, .. } = self else { return "any answer".into() };
        let status =
            if status.is_empty() { "any 2xx status".into() } else { format!("status {}", some_of(status, 10)) };
        match body_contains {
            Some(text) => format!("{status}, with {:?} in the body", clipped(text, 80)),
            None => status,
        }
    }

    /// The check as a run records it; `None` if any answer will do.
    pub fn expectation(&self) -> Option<Expectation> {
        let Self::Expecting { expect, .. } = self else { return None };
        Some(Expectation { status: expect.status.clone(), body_contains: expect.body_contains.clone() })
    }

    /// Reads a response to its end, and checks it.
    pub async fn read<B>(&self, response: Response<B>) -> Answer
    where
        B: Body<Data = Bytes, Error: Into<RequestError>> + Unpin,
    {
        let Self::Expecting { expect, backend_header, backends } = self else { return Ok(None) };
        let status = response.status();
        let backend = backend_header.as_ref().and_then(|name| response.headers().get(name)).cloned();
        // Read even after a wrong status, or a kept-alive connection could not be used again.
        let found = search(response.into_body(), expect.body_contains.as_deref().unwrap_or_default()).await;
        if !accepts(expect, status) {
            let reason = status.canonical_reason().unwrap_or_default();
            let cause = format!("the answer was {} {reason}", status.as_str());
            return Err(RequestError {
                status: Some(status.as_u16()),
                ..RequestError::failed(Class::Status, cause.trim_end())
            });
        }
        if !found? {
            return Err(RequestError::failed(Class::Body, "the body lacks the expected text"));
        }
        Ok(backend.and_then(|name| backends.intern(name.as_bytes())))
    }
}

fn accepts(expect: &Expect, status: StatusCode) -> bool {
    if expect.status.is_empty() { status.is_success() } else { expect.status.contains(&status.as_u16()) }
}

/// Reads a body to its end, keeping only enough to find text that spans chunks.
async fn search<B>(mut body: B, text: &str) -> Result<bool, RequestError>
where
    B: Body<Data = Bytes, Error: Into<RequestError>> + Unpin,
{
    let (mut found, mut length, mut window) = (text.is_empty(), 0, Vec::new());
    while !body.is_end_stream()
        && let Some(frame) = body.frame().await
    {
        let Ok(chunk) = frame.map_err(Into::into)?.into_data() else { continue };
        length += chunk.len();
        if length > MOST_BODY_BYTES {
            return Err(RequestError::failed(Class::Body, format!("the body is over {} MiB", MOST_BODY_BYTES >> 20)));
        }
        if !found {
            window.extend_from_slice(&chunk);
            found = memmem::find(&window, text.as_bytes()).is_some();
            window.drain(..window.len().saturating_sub(text.len()));
        }
    }
    Ok(found)
}
