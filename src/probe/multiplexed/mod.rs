//! Requests as streams of HTTP/2 connections, which is how both `http2` and `grpc` travel.
//!
//! ```text
//! Multiplexed -> client (`pool` of them, in turn) -> link (one, or one for each address) -> connection -> socket
//! ```
//!
//! A request that runs out of time cancels its stream and leaves the connection as it is, as real clients do. That is
//! what pins them to a dead node.

mod body;
mod client;
mod connection;
mod errors;
mod link;
mod socket;

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use futures_util::future::{BoxFuture, ready};
use http::Response;

pub use self::body::ResponseBody;
use self::client::Client;
pub use self::client::MOST_ADDRESSES;
use self::connection::Connection;
use self::errors::Unanswered;
use super::RequestError;
use super::dialer::{Destination, Dialer};
use super::http::PreparedRequest;
use super::protocol::Answer;
use super::transport::{Counts, Transport};
use crate::journal::SourcePorts;
use crate::model::{Channel, Connections};
use crate::playbook::Target;

/// How many connections a request may find closing before it has been written to any.
const MOST_UNSENT: u32 = 8;

/// One target's request and the check of its answer, in a protocol that HTTP/2 carries.
pub trait Call: Send + Sync {
    /// How often its clients send a request again that the server says it has not begun on.
    const MOST_RESENDS: u32;
    /// Whether they also apply the keepalive's timeout to unacknowledged data, which frees a busy one before any ping.
    const LIMITS_UNACKNOWLEDGED: bool;

    fn request(&self) -> &PreparedRequest;

    fn read(&self, response: Response<ResponseBody>) -> impl Future<Output = Answer> + Send;
}

/// A call, with the clients that make it.
pub struct Multiplexed<C> {
    call: C,
    settings: Arc<Settings>,
    /// Empty if each request has a connection of its own.
    clients: Vec<Arc<Client>>,
    turn: AtomicUsize,
}

/// What a target's clients have in common.
struct Settings {
    dialer: Dialer,
    channel: Channel,
    counts: Arc<Counts>,
}

impl<C: Call> Multiplexed<C> {
    pub fn new(call: C, destination: Destination, channel: Channel, target: &Target) -> anyhow::Result<Self> {
        let (mut dialer, clients) = match target.connections {
            Connections::Fresh => (Dialer::with_ports_in_turn(destination, &target.tls)?, 0),
            Connections::Reused => (Dialer::new(destination, &target.tls)?, target.pool),
        };
        dialer.user_timeout = channel.keepalive.filter(|_| C::LIMITS_UNACKNOWLEDGED).map(|keepalive| keepalive.timeout);
        let settings = Arc::new(Settings { dialer, channel, counts: Arc::default() });
        let clients = (0..clients).map(|_| Client::new(settings.clone())).collect();
        Ok(Self { call, settings, clients, turn: AtomicUsize::new(0) })
    }

    /// With no client, each try has a connection of its own.
    async fn send_by(&self, client: Option<&Arc<Client>>) -> Answer {
        let (mut unsent, mut resent) = (0, 0);
        loop {
            let tried = match client {
                Some(client) => self.try_on(&*client.connection(Instant::now()).await?).await,
                // Boxed, so that a request over a kept connection does not carry room for dialling.
                None => Box::pin(self.try_on_new()).await,
            };
            match tried {
                Ok(answer) => return answer,
                Err(Unanswered::Unsent(_)) if unsent < MOST_UNSENT => unsent += 1,
                Err(Unanswered::Unprocessed(_)) if resent < C::MOST_RESENDS => {
                    resent += 1;
                    self.settings.counts.resent.fetch_add(1, Relaxed);
                }
                Err(Unanswered::Unsent(error) | Unanswered::Unprocessed(error) | Unanswered::Lost(error)) => {
                    return Err(error);
                }
            }
        }
    }

    async fn try_on(&self, connection: &Connection) -> Result<Answer, Unanswered> {
        let _place = connection.take_place().await?;
        let response = connection.send(self.call.request()).await?;
        Ok(self.call.read(response).await)
    }

    async fn try_on_new(&self) -> Result<Answer, Unanswered> {
        let (stream, port) = self.settings.dialer.open().await.map_err(Unanswered::Lost)?;
        let tried = match Connection::over(stream, None, Arc::default()).await {
            Ok(connection) => self.try_on(&connection).await,
            Err(error) => Err(Unanswered::Lost(error)),
        };
        if let Some(port) = port {
            port.answered();
        }
        tried
    }
}

impl<C: Call> Transport for Multiplexed<C> {
    fn send(&self) -> BoxFuture<'_, Answer> {
        let turn = self.turn.fetch_add(1, Relaxed).checked_rem(self.clients.len());
        Box::pin(self.send_by(turn.map(|turn| &self.clients[turn])))
    }

    fn send_and_close(&self) -> BoxFuture<'_, Answer> {
        Box::pin(self.send_by(None))
    }

    fn explain_timeout(&self, timeout: Duration) -> BoxFuture<'_, RequestError> {
        Box::pin(ready(self.settings.dialer.resolver.explain_timeout(timeout)))
    }

    fn source_ports(&self) -> SourcePorts {
        if self.clients.is_empty() { SourcePorts::InTurn } else { SourcePorts::Kernel }
    }

    fn counts(&self) -> Option<&Counts> {
        Some(&self.settings.counts)
    }
}
