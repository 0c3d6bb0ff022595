//! What follows an answer's headers.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use h2::RecvStream;
use hyper::body::{Body, Frame};

use crate::probe::RequestError;

/// A stream's data and trailers. Reading makes room for more.
pub struct ResponseBody(pub RecvStream);

impl Body for ResponseBody {
    type Data = Bytes;
    type Error = RequestError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, RequestError>>> {
        let frame = match ready!(self.0.poll_data(context)) {
            Some(data) => Some(data.map(|data| {
                // It fails only for a stream that has ended.
                let _ = self.0.flow_control().release_capacity(data.len());
                Frame::data(data)
            })),
            None => ready!(self.0.poll_trailers(context)).transpose().map(|trailers| trailers.map(Frame::trailers)),
        };
        Poll::Ready(frame.map(|frame| frame.map_err(RequestError::from)))
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_end_stream()
    }
}
