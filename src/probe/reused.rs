//! A fixed set of kept-alive connections, used in turn.
//!
//! An ordinary pool hands out its newest connection, which would put a low rate on a single pod.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::answer::{Answer, Judge};
use super::connection::Connection;
use super::dialer::Dialer;
use super::request::Template;
use super::resolver::Resolver;
use super::tls::Secure;

const SPARE_IDLE: Duration = Duration::from_secs(1);

pub struct Reused {
    template: Template,
    dialer: Dialer,
    idle: Mutex<Idle>,
}

/// Both lists have the longest idle first.
struct Idle {
    /// `None` where the connection is yet to be opened.
    lanes: VecDeque<Option<Connection>>,
    /// Opened when every lane was busy, since waiting for one would close the loop.
    spares: VecDeque<(Connection, Instant)>,
}

/// Hands a lane back, also when its request is dropped at the deadline.
struct Borrowed<'a> {
    idle: &'a Mutex<Idle>,
    is_lane: bool,
    connection: Option<Connection>,
}

impl Drop for Borrowed<'_> {
    fn drop(&mut self) {
        let mut idle = self.idle.lock();
        if self.is_lane {
            idle.lanes.push_back(self.connection.take());
        } else {
            idle.spares.extend(self.connection.take().map(|spare| (spare, Instant::now())));
        }
    }
}

impl Reused {
    pub fn new(template: Template, resolver: Resolver, tls: Option<Secure>, lanes: usize) -> anyhow::Result<Self> {
        let idle = Idle { lanes: (0..lanes).map(|_| None).collect(), spares: VecDeque::new() };
        Ok(Self { template: template.direct()?, dialer: Dialer::new(resolver, None, tls), idle: Mutex::new(idle) })
    }

    pub async fn send(&self, judge: &Judge) -> Answer {
        let mut borrowed = self.borrow();
        // Taken out, so that a request given up on closes its connection.
        let mut connection = match borrowed.connection.take().and_then(|mut kept| kept.poll_reusable().then_some(kept))
        {
            Some(kept) => kept,
            None => Box::pin(self.dialer.open(&self.template)).await?.0,
        };
        let answer = connection.exchange(self.template.to_http(), judge).await;
        borrowed.connection = Some(connection);
        answer
    }

    pub async fn send_and_close(&self, judge: &Judge) -> Answer {
        self.dialer.open(&self.template).await?.0.exchange(self.template.to_http(), judge).await
    }

    fn borrow(&self) -> Borrowed<'_> {
        let mut idle = self.idle.lock();
        while idle.spares.pop_front_if(|(_, since)| since.elapsed() > SPARE_IDLE).is_some() {}
        match idle.lanes.pop_front() {
            Some(connection) => Borrowed { idle: &self.idle, is_lane: true, connection },
            None => Borrowed { idle: &self.idle, is_lane: false, connection: idle.spares.pop_back().map(|it| it.0) },
        }
    }
}
