//! One client: a link to the target, or with round robin, one to each of its addresses.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Settings;
use super::connection::Connection;
use super::link::{Link, Standing};
use crate::probe::RequestError;

/// The most that a round robin connects to. Kubernetes lists no more of them in an Endpoints object either.
pub const MOST_ADDRESSES: usize = 1000;
/// gRPC looks a name up again only after a failure, and no more often than this.
const BETWEEN_LOOKUPS: Duration = Duration::from_secs(30);
const AFTER_FAILED_LOOKUP: Duration = Duration::from_secs(1);

/// What gRPC calls a channel.
pub struct Client {
    settings: Arc<Settings>,
    rotation: Mutex<Rotation>,
    changed: Arc<Notify>,
}

/// A client's links, and what it knows of its name.
struct Rotation {
    links: Vec<Arc<Link>>,
    turn: usize,
    wants_lookup: bool,
    /// `None` while one is under way.
    next_lookup: Option<Instant>,
    lookup_error: Option<RequestError>,
}

impl Client {
    pub fn new(settings: Arc<Settings>) -> Arc<Self> {
        let (changed, round_robin) = (Arc::new(Notify::new()), settings.channel.round_robin);
        let links = Vec::from_iter((!round_robin).then(|| Link::new(None, settings.clone(), changed.clone())));
        let rotation = Rotation {
            links,
            turn: 0,
            wants_lookup: round_robin,
            next_lookup: Some(Instant::now()),
            lookup_error: None,
        };
        Arc::new(Self { settings, rotation: Mutex::new(rotation), changed })
    }

    /// The connection for a request. It waits for one that is being made, but not for a backoff to end.
    pub async fn connection(self: &Arc<Self>, since: Instant) -> Result<Arc<Connection>, RequestError> {
        loop {
            let changed = self.changed.notified();
            match self.pick(since) {
                Standing::Ready(connection) => return Ok(connection),
                Standing::Failing(error) => return Err(error),
                Standing::Connecting => changed.await,
            }
        }
    }

    fn pick(self: &Arc<Self>, since: Instant) -> Standing {
        let mut rotation = self.rotation.lock();
        let standing = rotation.next_ready(since);
        let is_due = rotation.wants_lookup && rotation.next_lookup.is_some_and(|next| next <= since);
        if is_due && self.settings.channel.round_robin {
            (rotation.wants_lookup, rotation.next_lookup) = (false, None);
            tokio::spawn(self.clone().look_up());
        }
        standing
    }

    /// Keeps the links whose addresses are still listed. A failed lookup changes none.
    async fn look_up(self: Arc<Self>) {
        let found = self.settings.dialer.resolver.look_up().await;
        let mut rotation = self.rotation.lock();
        match found {
            Ok(addresses) => {
                let link = |address| match rotation.links.iter().find(|link| link.address == Some(address)) {
                    Some(known) => known.clone(),
                    None => Link::new(Some(address), self.settings.clone(), self.changed.clone()),
                };
                rotation.links = addresses.iter().copied().take(MOST_ADDRESSES).map(link).collect();
                (rotation.next_lookup, rotation.lookup_error) = (Some(Instant::now() + BETWEEN_LOOKUPS), None);
            }
            Err(error) => {
                rotation.wants_lookup = true;
                (rotation.next_lookup, rotation.lookup_error) =
                    (Some(Instant::now() + AFTER_FAILED_LOOKUP), Some(error.into()));
            }
        }
        self.changed.notify_waiters();
    }
}

impl Rotation {
    /// The next link in turn that is ready, or else the best that can be said of any.
    fn next_ready(&mut self, since: Instant) -> Standing {
        let mut best = None;
        for _ in 0..self.links.len() {
            self.turn = (self.turn + 1) % self.links.len();
            let link = &self.links[self.turn];
            let standing = link.standing(since);
            self.wants_lookup |= link.has_failed.swap(false, Relaxed);
            match standing {
                Standing::Ready(_) => return standing,
                Standing::Connecting => best = Some(standing),
                Standing::Failing(_) => best = best.or(Some(standing)),
            }
        }
        best.or(self.lookup_error.clone().map(Standing::Failing)).unwrap_or(Standing::Connecting)
    }
}
