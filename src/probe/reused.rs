//! A fixed set of kept-alive connections, used in turn.
//!
//! An ordinary pool hands out its newest connection, which would put a low rate on a single pod.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::dialer::Dialer;
use super::idle_close::{self, Timing};
use super::protocol::{Answer, Protocol};
use super::transport::Counts;

const SPARE_IDLE: Duration = Duration::from_secs(1);

/// The kept-alive connections of one target.
pub struct Pool<P: Protocol> {
    idle: Mutex<Idle<P::Connection>>,
    /// The shortest time after which the server was seen to have closed an idle connection.
    idle_timeout: Mutex<Option<Duration>>,
    pub counts: Counts,
}

/// A connection that has carried a request.
struct Kept<C> {
    connection: C,
    idle_since: Instant,
    opening: Duration,
    fastest_answer: Duration,
}

/// The connections that carry no request. Both lists have the longest idle first.
struct Idle<C> {
    /// The fixed set; `None` where the connection is yet to be opened.
    lanes: VecDeque<Option<Kept<C>>>,
    /// Opened when every lane was busy, since waiting for one would close the loop.
    spares: VecDeque<Kept<C>>,
}

/// A lane or a spare in use. It goes back when dropped, as it is at a request's deadline.
struct Loan<'a, C> {
    idle: &'a Mutex<Idle<C>>,
    is_lane: bool,
    connection: Option<Kept<C>>,
}

impl<C> Drop for Loan<'_, C> {
    fn drop(&mut self) {
        let mut idle = self.idle.lock();
        if self.is_lane {
            idle.lanes.push_back(self.connection.take());
        } else {
            idle.spares.extend(self.connection.take());
        }
    }
}

impl<P: Protocol> Pool<P> {
    pub fn new(lanes: usize) -> Self {
        let idle = Idle { lanes: (0..lanes).map(|_| None).collect(), spares: VecDeque::new() };
        Self { idle: Mutex::new(idle), idle_timeout: Mutex::default(), counts: Counts::default() }
    }

    /// Sends one request over the connection whose turn it is, and once more on a new one if it met an idle close.
    pub async fn send(&self, protocol: &P, dialer: &Dialer) -> Answer {
        let mut loan = self.lend();
        // Taken out, so that a request given up on closes its connection.
        if let Some(mut kept) = loan.connection.take() {
            let (sent, idle) = (Instant::now(), kept.idle_since.elapsed());
            if P::is_reusable(&mut kept.connection, idle) {
                let answer = protocol.exchange(&mut kept.connection).await;
                if answer.is_ok() || !P::is_lost(&kept.connection) {
                    kept.fastest_answer = kept.fastest_answer.min(sent.elapsed());
                    loan.connection = Some(Kept { idle_since: Instant::now(), ..kept });
                    return answer;
                }
                if !Box::pin(self.met_idle_close(protocol, kept, idle, sent.elapsed())).await {
                    return answer;
                }
                self.counts.resent.fetch_add(1, Relaxed);
            }
        }
        // Boxed, so that most requests do not carry room for dialling.
        Box::pin(Self::send_on_new(protocol, dialer, &mut loan.connection)).await
    }

    async fn send_on_new(protocol: &P, dialer: &Dialer, keep: &mut Option<Kept<P::Connection>>) -> Answer {
        let dialled = Instant::now();
        let mut connection = protocol.open(dialer.open().await?.0).await?;
        let sent = Instant::now();
        let answer = protocol.exchange(&mut connection).await;
        *keep = Some(Kept {
            connection,
            idle_since: Instant::now(),
            opening: sent - dialled,
            fastest_answer: sent.elapsed(),
        });
        answer
    }

    async fn met_idle_close(&self, protocol: &P, kept: Kept<P::Connection>, idle: Duration, waited: Duration) -> bool {
        let Kept { connection, opening, fastest_answer, .. } = kept;
        let Some(hangup) = protocol.hangup(connection) else { return false };
        let timing = Timing { idle, waited, opening, fastest_answer, idle_timeout: *self.idle_timeout.lock() };
        let was_unread = idle_close::was_unread(hangup, &timing).await;
        if was_unread {
            let mut shortest = self.idle_timeout.lock();
            *shortest = Some(shortest.map_or(idle, |shortest| shortest.min(idle)));
        }
        was_unread
    }

    fn lend(&self) -> Loan<'_, P::Connection> {
        let mut idle = self.idle.lock();
        while idle.spares.pop_front_if(|spare| spare.idle_since.elapsed() > SPARE_IDLE).is_some() {}
        match idle.lanes.pop_front() {
            Some(connection) => Loan { idle: &self.idle, is_lane: true, connection },
            None => Loan { idle: &self.idle, is_lane: false, connection: idle.spares.pop_back() },
        }
    }
}
