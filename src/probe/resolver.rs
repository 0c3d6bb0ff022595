//! Follows a target's name through the run, without a lookup for every request.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use url::Host;

use super::RequestError;
use crate::journal::requests::Class;
use crate::text::seconds;

/// An older answer is still used while the next is fetched, so one slow lookup is no outage.
const REFRESH_AFTER: Duration = Duration::from_secs(1);
/// A lookup takes a thread and cannot be cancelled.
const MOST_LOOKUPS: usize = 8;

/// A name that the system could not find.
#[derive(Debug, thiserror::Error)]
#[error("the name did not resolve: {0}")]
pub struct Unresolved(String);

pub type Addresses = Arc<[SocketAddr]>;

/// The source of a target's addresses.
#[derive(Clone)]
pub enum Resolver {
    Address(Addresses),
    Name(Arc<Name>),
}

/// A host name, and what it last resolved to.
pub struct Name {
    name: String,
    port: u16,
    /// With when it was last asked for. `None` at first, and after a lookup failed.
    known: Mutex<Option<(Addresses, Instant)>>,
    lookups: Arc<Semaphore>,
}

impl Resolver {
    pub fn new(host: Host, port: u16) -> Self {
        match host {
            Host::Ipv4(address) => Self::Address([(address, port).into()].into()),
            Host::Ipv6(address) => Self::Address([(address, port).into()].into()),
            Host::Domain(name) => {
                let lookups = Arc::new(Semaphore::new(MOST_LOOKUPS));
                Self::Name(Arc::new(Name { name, port, known: Mutex::new(None), lookups }))
            }
        }
    }

    /// The error for a request that got no answer within `timeout`, which may have been for want of an address.
    pub fn explain_timeout(&self, timeout: Duration) -> RequestError {
        if matches!(self, Self::Name(name) if name.known.lock().is_none()) {
            let limit = seconds(timeout.as_secs_f64());
            return RequestError::failed(Class::Dns, format!("the name did not resolve within {limit}"));
        }
        RequestError::timed_out(timeout)
    }

    /// The addresses by a lookup of its own, for a caller that asks too seldom to keep them fresh.
    pub async fn look_up(&self) -> io::Result<Addresses> {
        match self {
            Self::Address(addresses) => Ok(addresses.clone()),
            Self::Name(name) => {
                let permit = name.lookups.clone().acquire_owned().await.map_err(io::Error::other)?;
                name.clone().look_up(permit).await?
            }
        }
    }

    pub async fn addresses(&self) -> io::Result<Addresses> {
        let name = match self {
            Self::Address(addresses) => return Ok(addresses.clone()),
            Self::Name(name) => name,
        };
        if let Some(addresses) = name.recall() {
            return Ok(addresses);
        }
        let permit = name.lookups.clone().acquire_owned().await.map_err(io::Error::other)?;
        match name.recall() {
            Some(addresses) => Ok(addresses),
            None => name.clone().look_up(permit).await?,
        }
    }
}

impl Name {
    fn recall(self: &Arc<Self>) -> Option<Addresses> {
        let mut known = self.known.lock();
        let (addresses, asked) = known.as_mut()?;
        if asked.elapsed() > REFRESH_AFTER
            && let Ok(permit) = self.lookups.clone().try_acquire_owned()
        {
            *asked = Instant::now();
            self.clone().look_up(permit);
        }
        Some(addresses.clone())
    }

    fn look_up(
        self: Arc<Self>,
        permit: tokio::sync::OwnedSemaphorePermit,
    ) -> tokio::task::JoinHandle<io::Result<Addresses>> {
        tokio::task::spawn_blocking(move || {
            let found = (self.name.as_str(), self.port).to_socket_addrs().map(Addresses::from_iter);
            *self.known.lock() = found.as_ref().ok().map(|addresses| (addresses.clone(), Instant::now()));
            drop(permit);
            // An error with a number is this machine's own, such as being out of descriptors.
            found.map_err(|error| match error.raw_os_error() {
                Some(_) => error,
                None => io::Error::other(Unresolved(error.to_string().rsplit(": ").next().unwrap_or_default().into())),
            })
        })
    }
}
