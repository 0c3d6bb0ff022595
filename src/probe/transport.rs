//! What the schedule needs of a target, whatever it speaks.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::BoxFuture;

use super::RequestError;
use super::protocol::Answer;
use crate::journal::requests::Batch;
use crate::journal::{Expectation, SourcePorts};

/// One target's request, with the connections that carry it. Nothing in it has a deadline: the caller drops the future.
pub trait Transport: Send + Sync {
    /// Sends one request of the load.
    fn send(&self) -> BoxFuture<'_, Answer>;

    /// Sends one request and keeps no connection, which would belong to the caller's runtime and not to the load's.
    fn send_and_close(&self) -> BoxFuture<'_, Answer>;

    /// The error for the request that was just dropped, having had no whole answer within `timeout`.
    fn explain_timeout(&self, timeout: Duration) -> BoxFuture<'_, RequestError>;

    fn source_ports(&self) -> SourcePorts {
        SourcePorts::Kernel
    }

    /// `None` if it keeps no connections.
    fn counts(&self) -> Option<&Counts> {
        None
    }
}

/// What a protocol makes of a target.
pub type Prepared = (Description, Box<dyn Transport>);

/// What a run's record says about a target's request. It holds no secret.
pub struct Description {
    pub method: String,
    /// What counts as a success, in words.
    pub expect: String,
    /// The same as typed values, for `compare`.
    pub expectation: Option<Expectation>,
}

/// What has happened on kept connections since the last batch, which has a field for each.
#[derive(Default)]
pub struct Counts {
    pub resent: AtomicU64,
    pub goaways: AtomicU64,
    pub hangups: AtomicU64,
}

impl Counts {
    pub fn move_to(&self, batch: &mut Batch) {
        batch.resent = self.resent.swap(0, Relaxed);
        batch.goaways = self.goaways.swap(0, Relaxed);
        batch.hangups = self.hangups.swap(0, Relaxed);
    }
}
