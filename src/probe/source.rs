//! Where a run's requests are sent from.

use futures_util::future::BoxFuture;

use super::{Batching, Generator, Load};
use crate::clock::Clock;
use crate::journal::Pace;
use crate::journal::requests::Batch;
use crate::model::Time;

/// Takes each batch of outcomes as it is ready. It must not block.
pub type BatchSink = Box<dyn Fn(Batch) + Send + Sync>;

/// A place that sends the targets' requests.
pub trait Source: Send + Sync {
    /// Starts sending. A generator's index is its batches' `target`. The sink is dropped after the last batch.
    fn start(
        &self,
        generators: Vec<(Generator, Pace)>,
        clock: Clock,
        sink: BatchSink,
    ) -> anyhow::Result<Box<dyn Sending>>;
}

/// A [`Source`] at work.
pub trait Sending: Send {
    /// Slots due at or after `end` will not be sent.
    fn end_at(&self, end: Time);

    /// Has its clock read this many microseconds more than the one that it was started with.
    fn shift_clock(&self, _micros: i64) {}

    /// Sends no more, and returns once the requests in flight have ended and the sink has them all.
    fn stop(self: Box<Self>) -> BoxFuture<'static, ()>;
}

/// Sends from this process, on a thread of its own.
pub struct ThisProcess(pub Batching);

impl Source for ThisProcess {
    fn start(
        &self,
        generators: Vec<(Generator, Pace)>,
        clock: Clock,
        sink: BatchSink,
    ) -> anyhow::Result<Box<dyn Sending>> {
        Ok(Box::new(super::start(generators, clock, self.0, sink)?))
    }
}

impl Sending for Load {
    fn end_at(&self, end: Time) {
        Load::end_at(self, end);
    }

    fn shift_clock(&self, micros: i64) {
        Load::shift_clock(self, micros);
    }

    fn stop(self: Box<Self>) -> BoxFuture<'static, ()> {
        Box::pin(async {
            Load::stop(*self).await;
        })
    }
}
