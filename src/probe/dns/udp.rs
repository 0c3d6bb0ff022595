//! DNS over UDP: from a new socket for each query, as libc asks, or from fixed ones, as nginx and Envoy do.
//!
//! conntrack keeps a fixed socket with one pod until kube-proxy clears the entry, whatever becomes of its queries.

use std::collections::HashMap;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::{BoxFuture, ready};
use parking_lot::Mutex;
use tokio::io::Interest;
use tokio::net::UdpSocket;
use tokio::sync::{OnceCell, oneshot};

use super::query::id_of;
use super::tcp::OverTcp;
use crate::journal::requests::{Blindness, Class};
use crate::model::Connections;
use crate::playbook::Target;
use crate::probe::dialer::Dialer;
use crate::probe::protocol::Answer;
use crate::probe::transport::Transport;
use crate::probe::{RequestError, fresh};

/// Eight times what a query with no EDNS allows.
const MOST_DATAGRAM_BYTES: usize = 4096;
/// Half of the ids, so that a free one is soon drawn.
const MOST_PENDING: usize = 1 << 15;

/// One target's queries.
pub struct OverUdp {
    /// A truncated answer is asked for again over TCP, as any resolver does.
    over_tcp: OverTcp,
    dialer: Dialer,
    /// Empty if each query has a socket of its own.
    fixed: Vec<OnceCell<Arc<FixedSocket>>>,
    turn: AtomicUsize,
}

impl OverUdp {
    pub fn new(over_tcp: OverTcp, target: &Target) -> anyhow::Result<Self> {
        let sockets = if target.connections == Connections::Reused { target.pool } else { 0 };
        Ok(Self {
            dialer: Dialer::new(over_tcp.destination.clone(), &target.tls)?,
            over_tcp,
            fixed: (0..sockets).map(|_| OnceCell::new()).collect(),
            turn: AtomicUsize::new(0),
        })
    }

    async fn open(&self) -> Result<UdpSocket, RequestError> {
        let addresses = self.dialer.resolver.addresses().await?;
        let server = *addresses.first().ok_or_else(|| RequestError::failed(Class::Dns, "the name has no address"))?;
        let any: SocketAddr =
            if server.is_ipv4() { (Ipv4Addr::UNSPECIFIED, 0).into() } else { (Ipv6Addr::UNSPECIFIED, 0).into() };
        let socket = UdpSocket::bind(any).await?;
        socket.connect(server).await?;
        Ok(socket)
    }

    async fn ask_from_new_socket(&self) -> Answer {
        let (socket, id) = (self.open().await?, fastrand::u16(..));
        socket.send(&self.over_tcp.query.with_id(id)).await?;
        loop {
            let datagram = receive(&socket).await?;
            if id_of(&datagram) == Some(id) {
                drop(socket);
                return self.judge(&datagram).await;
            }
        }
    }

    async fn ask_from(&self, fixed: &OnceCell<Arc<FixedSocket>>) -> Answer {
        let fixed = fixed.get_or_try_init(|| async { self.open().await.map(FixedSocket::listening) }).await?;
        let mut pending = fixed.expect_answer()?;
        fixed.socket.send(&self.over_tcp.query.with_id(pending.id)).await?;
        let datagram = (&mut pending.answer).await.map_err(io::Error::other)??;
        self.judge(&datagram).await
    }

    async fn judge(&self, datagram: &[u8]) -> Answer {
        let message = self.over_tcp.query.parse(datagram)?;
        if message.metadata.truncation {
            return Box::pin(fresh::send(&self.over_tcp, &self.dialer)).await;
        }
        self.over_tcp.query.check(&message)
    }
}

impl Transport for OverUdp {
    fn send(&self) -> BoxFuture<'_, Answer> {
        match self.turn.fetch_add(1, Relaxed).checked_rem(self.fixed.len()) {
            Some(turn) => Box::pin(self.ask_from(&self.fixed[turn])),
            None => self.send_and_close(),
        }
    }

    fn send_and_close(&self) -> BoxFuture<'_, Answer> {
        Box::pin(self.ask_from_new_socket())
    }

    fn explain_timeout(&self, timeout: Duration) -> BoxFuture<'_, RequestError> {
        Box::pin(ready(self.dialer.resolver.explain_timeout(timeout)))
    }
}

/// The next datagram, or the error that an ICMP message has left on the socket.
async fn receive(socket: &UdpSocket) -> io::Result<Vec<u8>> {
    let read = || {
        let mut buffer = [0; MOST_DATAGRAM_BYTES];
        let (length, _) = rustix::net::recv(socket, &mut buffer, rustix::net::RecvFlags::empty())?;
        Ok(buffer[..length].to_vec())
    };
    socket.async_io(Interest::READABLE | Interest::ERROR, read).await
}

type Received = Result<Vec<u8>, RequestError>;

/// A socket that lasts as long as the load, with the queries that wait on it by id.
struct FixedSocket {
    socket: UdpSocket,
    waiting: Mutex<HashMap<u16, oneshot::Sender<Received>>>,
}

/// A query's claim on an id.
struct Pending<'a> {
    fixed: &'a FixedSocket,
    id: u16,
    answer: oneshot::Receiver<Received>,
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        self.answer.close();
        let mut waiting = self.fixed.waiting.lock();
        // Once answered, the id may be another query's.
        if waiting.get(&self.id).is_some_and(oneshot::Sender::is_closed) {
            waiting.remove(&self.id);
        }
    }
}

impl FixedSocket {
    fn listening(socket: UdpSocket) -> Arc<Self> {
        let fixed = Arc::new(Self { socket, waiting: Mutex::default() });
        tokio::spawn(fixed.clone().listen());
        fixed
    }

    async fn listen(self: Arc<Self>) {
        loop {
            match receive(&self.socket).await {
                Ok(datagram) => {
                    if let Some(query) = id_of(&datagram).and_then(|id| self.waiting.lock().remove(&id)) {
                        let _ = query.send(Ok(datagram));
                    }
                }
                // It does not say which query it is about, and they all went the same way.
                Err(error) => {
                    let error = RequestError::from(error);
                    self.waiting.lock().drain().for_each(|(_, query)| _ = query.send(Err(error.clone())));
                }
            }
        }
    }

    fn expect_answer(&self) -> Result<Pending<'_>, RequestError> {
        let mut waiting = self.waiting.lock();
        let mut ids = std::iter::repeat_with(|| fastrand::u16(..));
        let free = (waiting.len() < MOST_PENDING).then(|| ids.find(|id| !waiting.contains_key(id))).flatten();
        let id =
            free.ok_or_else(|| RequestError::unmeasured(Blindness::Descriptors, "the socket is out of query ids"))?;
        let (sender, answer) = oneshot::channel();
        waiting.insert(id, sender);
        Ok(Pending { fixed: self, id, answer })
    }
}
