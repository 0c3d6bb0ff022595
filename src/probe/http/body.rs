//! Looks for text in an answer, in bounded memory.

use std::io::{self, Write};

use bytes::Bytes;
use flate2::write::MultiGzDecoder;
use http::Response;
use http::header::CONTENT_ENCODING;
use http_body_util::BodyExt;
use hyper::body::Body;
use memchr::memmem;

use crate::journal::requests::Class;
use crate::probe::RequestError;

/// A longer body fails the request, so an endless one costs little.
pub const MOST_BODY_BYTES: usize = 4 << 20;

/// Takes an answer in parts, and keeps only enough to find text that spans them.
pub struct Search<'a> {
    text: &'a str,
    pub is_found: bool,
    length: usize,
    window: Vec<u8>,
}

impl<'a> Search<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, is_found: text.is_empty(), length: 0, window: Vec::new() }
    }

    pub fn add(&mut self, part: &[u8]) -> Result<(), RequestError> {
        self.length += part.len();
        if self.length > MOST_BODY_BYTES {
            return Err(RequestError::failed(Class::Body, format!("the body is over {} MiB", MOST_BODY_BYTES >> 20)));
        }
        if !self.is_found {
            self.window.extend_from_slice(part);
            self.is_found = memmem::find(&self.window, self.text.as_bytes()).is_some();
            self.window.drain(..self.window.len().saturating_sub(self.text.len()));
        }
        Ok(())
    }
}

impl Write for Search<'_> {
    fn write(&mut self, part: &[u8]) -> io::Result<usize> {
        self.add(part).map_err(|error| io::Error::other(error.cause))?;
        Ok(part.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Reads a response's body to its end, and says whether the text is in it.
pub async fn contains<B>(response: Response<B>, text: &str) -> Result<bool, RequestError>
where
    B: Body<Data = Bytes, Error: Into<RequestError>> + Unpin,
{
    let encoding = (!text.is_empty()).then(|| response.headers().get(CONTENT_ENCODING)).flatten();
    let encoding = encoding.map(|name| name.as_bytes().to_ascii_lowercase());
    let is_gzip = matches!(encoding.as_deref(), Some(b"gzip" | b"x-gzip"));
    let mut unzipped = is_gzip.then(|| Box::new(MultiGzDecoder::new(Search::new(text))));
    let unzipping = |error| RequestError::failed(Class::Body, format!("cannot unzip the body: {error}"));
    let (mut body, mut search) = (response.into_body(), Search::new(text));
    while !body.is_end_stream()
        && let Some(frame) = body.frame().await
    {
        let Ok(part) = frame.map_err(Into::into)?.into_data() else { continue };
        search.add(&part)?;
        if let Some(unzipped) = &mut unzipped {
            unzipped.write_all(&part).map_err(unzipping)?;
        }
    }
    match unzipped {
        Some(unzipped) => Ok(unzipped.finish().map_err(unzipping)?.is_found),
        None if !search.is_found && encoding.is_some_and(|name| name != b"identity") => {
            Err(RequestError::failed(Class::Body, "the body is compressed, and not with gzip")
                .advising("send `Accept-Encoding: gzip`, or none"))
        }
        None => Ok(search.is_found),
    }
}
