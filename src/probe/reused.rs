//! A fixed set of kept-alive connections, used in turn.
//!
//! An ordinary pool hands out its newest connection, which would put a low rate on a single pod.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::dialer::Dialer;
use super::protocol::{Answer, Protocol};

const SPARE_IDLE: Duration = Duration::from_secs(1);

/// The kept-alive connections of one target.
pub struct Pool<P: Protocol>(Mutex<Idle<P::Connection>>);

/// The connections that carry no request. Both lists have the longest idle first.
struct Idle<C> {
    /// The fixed set; `None` where the connection is yet to be opened.
    lanes: VecDeque<Option<C>>,
    /// Opened when every lane was busy, since waiting for one would close the loop.
    spares: VecDeque<(C, Instant)>,
}

/// A lane or a spare in use. It goes back when dropped, as it is at a request's deadline.
struct Loan<'a, C> {
    idle: &'a Mutex<Idle<C>>,
    is_lane: bool,
    connection: Option<C>,
}

impl<C> Drop for Loan<'_, C> {
    fn drop(&mut self) {
        let mut idle = self.idle.lock();
        if self.is_lane {
            idle.lanes.push_back(self.connection.take());
        } else {
            idle.spares.extend(self.connection.take().map(|spare| (spare, Instant::now())));
        }
    }
}

impl<P: Protocol> Pool<P> {
    pub fn new(lanes: usize) -> Self {
        Self(Mutex::new(Idle { lanes: (0..lanes).map(|_| None).collect(), spares: VecDeque::new() }))
    }

    /// Sends one request over the connection whose turn it is.
    pub async fn send(&self, protocol: &P, dialer: &Dialer) -> Answer {
        let mut loan = self.lend();
        // Taken out, so that a request given up on closes its connection.
        let kept = loan.connection.take().and_then(|mut kept| P::is_reusable(&mut kept).then_some(kept));
        let mut connection = match kept {
            Some(kept) => kept,
            // Boxed, so that most requests do not carry room for dialling.
            None => Box::pin(async { protocol.open(dialer.open().await?.0).await }).await?,
        };
        let answer = protocol.exchange(&mut connection).await;
        loan.connection = Some(connection);
        answer
    }

    fn lend(&self) -> Loan<'_, P::Connection> {
        let mut idle = self.0.lock();
        while idle.spares.pop_front_if(|(_, since)| since.elapsed() > SPARE_IDLE).is_some() {}
        match idle.lanes.pop_front() {
            Some(connection) => Loan { idle: &self.0, is_lane: true, connection },
            None => Loan { idle: &self.0, is_lane: false, connection: idle.spares.pop_back().map(|it| it.0) },
        }
    }
}
