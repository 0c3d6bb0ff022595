//! Requests over connections that this machine makes to the target, in any protocol.

use std::time::Duration;

use super::dialer::Dialer;
use super::ports::PortAllocator;
use super::protocol::{Answer, Protocol};
use super::reused::Pool;
use super::{RequestError, fresh};
use crate::journal::SourcePorts;
use crate::journal::requests::Class;
use crate::model::Connections;
use crate::playbook::{Target, Tls};
use crate::text::seconds;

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
                let dialer = Dialer::new(protocol.destination(), &target.tls, None)?;
                Ok(Self { protocol, dialer, pool: Some(Pool::new(target.pool)) })
            }
        }
    }

    /// With a new connection for each request.
    pub fn fresh(protocol: P, tls: &Tls) -> anyhow::Result<Self> {
        let destination = protocol.destination();
        let ports = PortAllocator::towards(&(destination.host.clone(), destination.port));
        Ok(Self { dialer: Dialer::new(destination, tls, Some(ports))?, protocol, pool: None })
    }

    pub fn source_ports(&self) -> SourcePorts {
        if self.pool.is_some() { SourcePorts::Kernel } else { SourcePorts::InTurn }
    }

    /// Sends one request of the load.
    pub async fn send(&self) -> Answer {
        match &self.pool {
            Some(pool) => pool.send(&self.protocol, &self.dialer).await,
            // Boxed, so that a request over a kept connection does not carry room for dialling.
            None => Box::pin(self.send_and_close()).await,
        }
    }

    /// How many requests were sent again since this was last asked.
    pub fn take_resent(&self) -> u64 {
        self.pool.as_ref().map_or(0, Pool::take_resent)
    }

    /// Sends one request, and keeps no connection.
    pub async fn send_and_close(&self) -> Answer {
        fresh::send(&self.protocol, &self.dialer).await
    }

    /// The error for a request that got no answer within `timeout`.
    pub fn explain_timeout(&self, timeout: Duration) -> RequestError {
        if self.dialer.is_resolving() {
            let limit = seconds(timeout.as_secs_f64());
            return RequestError::failed(Class::Dns, format!("the name did not resolve within {limit}"));
        }
        RequestError::timed_out(timeout)
    }
}
