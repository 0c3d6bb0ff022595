//! A stream that notes what HTTP/2's library does not tell.

use std::io;
use std::pin::Pin;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, ready};

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::Instant;

use crate::probe::dialer::Stream;

const GREETING_BYTES: usize = 16;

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
}

impl Activity {
    pub fn new() -> Self {
        Self {
            greeting: OnceLock::new(),
            last_heard: Mutex::new(Instant::now()),
            is_answer_due: false.into(),
            is_full: false.into(),
        }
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
        written
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
