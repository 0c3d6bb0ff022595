//! Tells a server's close of an idle connection, which a request happened to cross, from a request that it dropped.
//!
//! An ordinary client resends in both cases, and so would hide a pod that dies with a request in hand.

use std::time::Duration;

use tokio::io::Interest;
use tokio::time::timeout;

use super::dialer::Stream;

/// No server in common use closes a connection that has been idle for less, unless it is told to.
const SHORTEST_IDLE_TIMEOUT: Duration = Duration::from_millis(900);
/// What a busy machine can add to a round trip.
const JITTER: Duration = Duration::from_millis(20);
/// How long a busy server can take between saying goodbye to an idle connection and closing it.
const LINGER: Duration = Duration::from_millis(100);

/// How a connection ended, with none of the answer to its request.
pub enum Hangup {
    /// Before the request was written.
    Unsent,
    /// The server closed it in good order.
    Closed(Box<dyn Stream>),
    Reset,
    /// The server said that no request had come in time.
    Dismissed,
}

/// What is known of the times of one connection, and of its server.
pub struct Timing {
    /// From its last answer until the request.
    pub idle: Duration,
    /// From the request until the hangup.
    pub waited: Duration,
    /// How long it took to open, which is a round trip at least.
    pub opening: Duration,
    pub fastest_answer: Duration,
    /// The shortest time after which the server was seen to have closed an idle connection.
    pub idle_timeout: Option<Duration>,
}

/// Whether the server had not begun to read the request.
pub async fn was_unread(hangup: Hangup, timing: &Timing) -> bool {
    match hangup {
        Hangup::Unsent => true,
        // A socket that is closed with the request in its buffer resets, but so does one that is closed half way through.
        Hangup::Reset => timing.fits_idle_close(),
        // A pod whose own upstream is slow can say the same.
        Hangup::Dismissed => timing.fits_idle_close(),
        // A proxy takes the request in, and passes the close on, so only the times can tell.
        Hangup::Closed(_) if timing.is_beyond_a_proxy() && timing.fits_idle_close() => true,
        // A socket that was closed before the request came answers it with a reset.
        Hangup::Closed(stream) => {
            let socket = stream.socket();
            let slack = if timing.fits_idle_close() { LINGER } else { JITTER };
            let _ = timeout(timing.opening * 2 + slack, socket.ready(Interest::ERROR)).await;
            socket.take_error().is_ok_and(|error| error.is_some())
        }
    }
}

impl Timing {
    /// Whether it was idle long enough to time out, and ended no later than an answer would have come.
    fn fits_idle_close(&self) -> bool {
        let seen = self.idle_timeout.map_or(Duration::MAX, |timeout| timeout.mul_f64(0.9));
        self.idle >= SHORTEST_IDLE_TIMEOUT.min(seen) && self.waited <= self.fastest_answer.mul_f64(1.25) + JITTER * 5
    }

    /// Whether the close came from further away than the peer of the socket.
    fn is_beyond_a_proxy(&self) -> bool {
        self.fastest_answer > self.opening + JITTER && self.waited > self.opening + JITTER / 2
    }
}
