//! A stream that notes what HTTP/2's library does not tell.

use std::io;
use std::pin::Pin;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, ready};

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::Instant;

use crate::probe::dialer::Stream;

const GREETING_BYTES: usize = 16;
const SPARE_BYTES: usize = 64 << 10;

/// A stream under observation.
pub struct Socket {
    pub stream: Box<dyn Stream>,
    pub activity: Arc<Activity>,
}

/// What has been seen of a stream.
pub struct Activity {
    /// The first bytes that came.
    pub greeting: OnceLock<Vec<u8>>,
    pub last_heard: Mutex<Instant>,
    /// A request has been made since then.
    pub is_answer_due: AtomicBool,
    /// The kernel takes no more bytes.
    pub is_full: AtomicBool,
    /// What may yet be written. Requests earn it, so that replies to a flood of pings or settings use it up.
    allowance: AtomicUsize,
}

impl Activity {
    pub fn new() -> Self {
        Self {
            greeting: OnceLock::new(),
            last_heard: Mutex::new(Instant::now()),
            is_answer_due: false.into(),
            is_full: false.into(),
            allowance: SPARE_BYTES.into(),
        }
    }

    /// Notes a request of about this size, which makes `streams` in all.
    pub fn note_request(&self, bytes: usize, streams: usize) {
        self.is_answer_due.store(true, Relaxed);
        let each = 2 * bytes + 1024;
        let most = SPARE_BYTES + each.saturating_mul(streams);
        self.allowance.store(most.min(self.allowance.load(Relaxed) + each), Relaxed);
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        let new = &buffer.filled()[before..];
        if !new.is_empty() {
            self.activity.greeting.get_or_init(|| new[..new.len().min(GREETING_BYTES)].to_vec());
            *self.activity.last_heard.lock() = Instant::now();
            self.activity.is_answer_due.store(false, Relaxed);
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write(context, bytes);
        self.activity.is_full.store(written.is_pending(), Relaxed);
        if let Poll::Ready(Ok(length)) = written {
            let left = self.activity.allowance.load(Relaxed).checked_sub(length);
            let flood = || io::Error::new(io::ErrorKind::InvalidData, "the server floods it with pings or settings");
            self.activity.allowance.store(left.ok_or_else(flood)?, Relaxed);
        }
        written
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
