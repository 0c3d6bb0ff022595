//! Reads a response in bounded memory, and checks it.

use bytes::Bytes;
use http::{HeaderName, Response, StatusCode};
use hyper::body::Body;

use super::body;
use crate::journal::Expectation;
use crate::journal::requests::Class;
use crate::playbook::Expect;
use crate::probe::RequestError;
use crate::probe::backends::BackendNames;
use crate::probe::protocol::Answer;
use crate::text::{clipped, some_of};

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
        Some(Expectation {
            status: expect.status.clone(),
            body_contains: expect.body_contains.clone(),
            answers: Vec::new(),
        })
    }

    /// Reads a response to its end, and checks it.
    pub async fn read<B>(&self, response: Response<B>) -> Answer
    where
        B: Body<Data = Bytes, Error: Into<RequestError>> + Unpin,
    {
        let Self::Expecting { expect, backend_header, backends } = self else { return Ok(None) };
        let status = response.status();
        let backend = backend_header.as_ref().and_then(|name| response.headers().get(name)).cloned();
        let is_grpc = !accepts(expect, status) && response.headers().contains_key("grpc-status");
        // Read even after a wrong status, or a kept-alive connection could not be used again.
        let found = body::contains(response, expect.body_contains.as_deref().unwrap_or_default()).await;
        if !accepts(expect, status) {
            let reason = status.canonical_reason().unwrap_or_default();
            let cause = format!("the answer was {} {reason}", status.as_str());
            let way_out = is_grpc.then_some("it is a gRPC server, so use `protocol: grpc` (grpc://HOST:PORT)");
            return Err(RequestError { way_out, ..RequestError::status(status.as_u16(), cause.trim_end()) });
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
