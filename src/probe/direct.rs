//! Requests over connections that this machine makes to the target, one at a time on each.

use std::time::Duration;

use futures_util::future::{BoxFuture, ready};

use super::dialer::Dialer;
use super::protocol::{Answer, Protocol};
use super::reused::Pool;
use super::transport::{Counts, Transport};
use super::{RequestError, fresh};
use crate::journal::SourcePorts;
use crate::model::Connections;
use crate::playbook::{Target, Tls};

/// A protocol, with the connections that it is spoken over.
pub struct Direct<P: Protocol> {
    protocol: P,
    dialer: Dialer,
    /// `None` if each request has a connection of its own.
    pool: Option<Pool<P>>,
}

impl<P: Protocol> Direct<P> {
    /// With the connections that `target` asks for.
    pub fn new(protocol: P, target: &Target) -> anyhow::Result<Self> {
        match target.connections {
            Connections::Fresh => Self::fresh(protocol, &target.tls),
            Connections::Reused => {
                let dialer = Dialer::new(protocol.destination(), &target.tls)?;
                Ok(Self { protocol, dialer, pool: Some(Pool::new(target.pool)) })
            }
        }
    }

    /// With a new connection for each request.
    pub fn fresh(protocol: P, tls: &Tls) -> anyhow::Result<Self> {
        Ok(Self { dialer: Dialer::with_ports_in_turn(protocol.destination(), tls)?, protocol, pool: None })
    }
}

impl<P: Protocol> Transport for Direct<P> {
    fn send(&self) -> BoxFuture<'_, Answer> {
        match &self.pool {
            Some(pool) => Box::pin(pool.send(&self.protocol, &self.dialer)),
            None => self.send_and_close(),
        }
    }

    fn send_and_close(&self) -> BoxFuture<'_, Answer> {
        Box::pin(fresh::send(&self.protocol, &self.dialer))
    }

    fn explain_timeout(&self, timeout: Duration) -> BoxFuture<'_, RequestError> {
        Box::pin(ready(
            self.protocol.take_unfinished().unwrap_or_else(|| self.dialer.resolver.explain_timeout(timeout)),
        ))
    }

    fn source_ports(&self) -> SourcePorts {
        if self.pool.is_some() { SourcePorts::Kernel } else { SourcePorts::InTurn }
    }

    fn counts(&self) -> Option<&Counts> {
        self.pool.as_ref().map(|pool| &pool.counts)
    }
}
