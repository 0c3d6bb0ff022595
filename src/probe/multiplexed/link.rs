//! A client's connection to one place, made again whenever it has ended.

use std::net::SocketAddr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{sleep_until, timeout};

use super::Settings;
use super::connection::Connection;
use crate::probe::RequestError;
use crate::probe::resolver::Addresses;

/// The figures of gRPC's connection backoff protocol.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const GROWTH: f64 = 1.6;
const JITTER: f64 = 0.2;
const LONGEST_BACKOFF: Duration = Duration::from_secs(120);

/// What gRPC calls a subchannel.
pub struct Link {
    /// `None` if it goes to whatever the name resolves to.
    pub address: Option<SocketAddr>,
    resolved: Mutex<Option<Addresses>>,
    settings: Arc<Settings>,
    phase: Mutex<Phase>,
    /// Its client's, which is told of each change of phase.
    changed: Arc<Notify>,
    /// It has lost a connection or failed to make one since this was last cleared.
    pub has_failed: AtomicBool,
}

enum Phase {
    Idle,
    Connecting,
    Ready(Arc<Connection>),
    /// It fails every request until a later attempt succeeds.
    BackingOff(RequestError),
    /// With no backoff, only the requests that were waiting at that time fail.
    Failed(RequestError, Instant),
}

/// What a link can do for a request.
pub enum Standing {
    Ready(Arc<Connection>),
    Connecting,
    Failing(RequestError),
}

impl Link {
    pub fn new(address: Option<SocketAddr>, settings: Arc<Settings>, changed: Arc<Notify>) -> Arc<Self> {
        let (resolved, phase) = (Mutex::default(), Mutex::new(Phase::Idle));
        Arc::new(Self { address, resolved, settings, phase, changed, has_failed: false.into() })
    }

    /// For a request that has been waiting since `since`. It begins to connect if it must.
    pub fn standing(self: &Arc<Self>, since: Instant) -> Standing {
        let mut phase = self.phase.lock();
        match &*phase {
            Phase::Ready(connection) if connection.is_open() => return Standing::Ready(connection.clone()),
            Phase::Connecting => return Standing::Connecting,
            Phase::BackingOff(error) => return Standing::Failing(error.clone()),
            Phase::Failed(error, at) if *at >= since => return Standing::Failing(error.clone()),
            Phase::Ready(_) => self.has_failed.store(true, Relaxed),
            Phase::Idle | Phase::Failed(..) => {}
        }
        *phase = Phase::Connecting;
        if self.settings.channel.backoff.is_zero() {
            tokio::spawn(self.clone().connect_once());
        } else {
            tokio::spawn(Self::connect_with_backoff(Arc::downgrade(self), self.settings.channel.backoff));
        }
        Standing::Connecting
    }

    async fn connect_once(self: Arc<Self>) {
        let attempt = self.connect(true, CONNECT_TIMEOUT).await;
        self.enter(attempt.map_or_else(|error| Phase::Failed(error, Instant::now()), Phase::Ready));
    }

    /// Tries until it succeeds, or its client has no more use for it.
    async fn connect_with_backoff(link: Weak<Self>, first: Duration) {
        let (mut backoff, mut is_retry) = (first, false);
        while let Some(link) = link.upgrade() {
            let wait = backoff.mul_f64(1.0 + JITTER * (2.0 * fastrand::f64() - 1.0));
            let (next, limit) = (Instant::now() + wait, wait.max(CONNECT_TIMEOUT));
            match link.connect(is_retry, limit).await {
                Ok(connection) => return link.enter(Phase::Ready(connection)),
                Err(error) => link.enter(Phase::BackingOff(error)),
            }
            drop(link);
            sleep_until(next.into()).await;
            (backoff, is_retry) = (backoff.mul_f64(GROWTH).min(LONGEST_BACKOFF), true);
        }
    }

    fn enter(&self, phase: Phase) {
        self.has_failed.fetch_or(!matches!(phase, Phase::Ready(_)), Relaxed);
        *self.phase.lock() = phase;
        self.changed.notify_waiters();
    }

    async fn connect(&self, looks_up: bool, limit: Duration) -> Result<Arc<Connection>, RequestError> {
        let Settings { dialer, channel, counts } = &*self.settings;
        let connecting = async {
            let (stream, _) = dialer.open_to(&self.addresses(looks_up).await?).await?;
            Connection::over(stream, channel.keepalive, counts.clone()).await.map(Arc::new)
        };
        timeout(limit, connecting).await.unwrap_or_else(|_| Err(RequestError::timed_out(limit)))
    }

    /// A client that backs off keeps the addresses that it has until they fail, and also when a lookup does.
    async fn addresses(&self, looks_up: bool) -> Result<Addresses, RequestError> {
        if let Some(address) = self.address {
            return Ok([address].into());
        }
        let known = self.resolved.lock().clone().filter(|_| !self.settings.channel.backoff.is_zero());
        if let Some(known) = known.as_ref().filter(|_| !looks_up) {
            return Ok(known.clone());
        }
        let found = self.settings.dialer.resolver.look_up().await.or_else(|error| known.ok_or(error))?;
        *self.resolved.lock() = Some(found.clone());
        Ok(found)
    }
}
