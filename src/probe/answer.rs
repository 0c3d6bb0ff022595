//! Reads a response in bounded memory, and judges it.

use bytes::Bytes;
use http::{HeaderName, HeaderValue, Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Body;
use memchr::memmem;

use super::Trouble;
use crate::journal::requests::Class;
use crate::playbook::Expect;
use crate::text::{clipped, some_of};

/// A longer body fails the request, so an endless one costs little.
pub const MOST_BODY_BYTES: usize = 4 << 20;

/// The value of the backend header, if the target has one and the response had it.
pub type Answer = Result<Option<HeaderValue>, Trouble>;

pub enum Judge {
    /// For the control URL, which only has to be reachable.
    AnyAnswer,
    Expecting {
        expect: Expect,
        backend_header: Option<HeaderName>,
    },
}

impl Judge {
    pub async fn read<B>(&self, response: Response<B>) -> Answer
    where
        B: Body<Data = Bytes, Error: Into<Trouble>> + Unpin,
    {
        let Self::Expecting { expect, backend_header } = self else { return Ok(None) };
        let status = response.status();
        let backend = backend_header.as_ref().and_then(|name| response.headers().get(name)).cloned();
        // Read even after a wrong status, or a kept-alive connection could not be used again.
        let found = search(response.into_body(), expect.body_contains.as_deref().unwrap_or_default()).await;
        if !accepts(expect, status) {
            let reason = status.canonical_reason().unwrap_or_default();
            return Err(Trouble::failed(
                Class::Status,
                format!("the answer was {} {reason}", status.as_str()).trim_end(),
            ));
        }
        if !found? {
            return Err(Trouble::failed(Class::Body, "the body lacks the expected text"));
        }
        Ok(backend)
    }
}

/// `any 2xx status`, `status 200, 302, with "ok" in the body`.
pub fn in_words(Expect { status, body_contains }: &Expect) -> String {
    let status = if status.is_empty() { "any 2xx status".into() } else { format!("status {}", some_of(status, 10)) };
    match body_contains {
        Some(text) => format!("{status}, with {:?} in the body", clipped(text, 80)),
        None => status,
    }
}

fn accepts(expect: &Expect, status: StatusCode) -> bool {
    if expect.status.is_empty() { status.is_success() } else { expect.status.contains(&status.as_u16()) }
}

/// Reads a body to its end, keeping only enough to find text that spans chunks.
async fn search<B>(mut body: B, text: &str) -> Result<bool, Trouble>
where
    B: Body<Data = Bytes, Error: Into<Trouble>> + Unpin,
{
    let (mut found, mut length, mut window) = (text.is_empty(), 0, Vec::new());
    while !body.is_end_stream()
        && let Some(frame) = body.frame().await
    {
        let Ok(chunk) = frame.map_err(Into::into)?.into_data() else { continue };
        length += chunk.len();
        if length > MOST_BODY_BYTES {
            return Err(Trouble::failed(Class::Body, format!("the body is over {} MiB", MOST_BODY_BYTES >> 20)));
        }
        if !found {
            window.extend_from_slice(&chunk);
            found = memmem::find(&window, text.as_bytes()).is_some();
            window.drain(..window.len().saturating_sub(text.len()));
        }
    }
    Ok(found)
}
