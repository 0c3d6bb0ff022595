//! Opens streams to a target: its addresses in a race, from a chosen source port, with TLS.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpSocket, TcpStream};
use url::Host;

use super::RequestError;
use super::ports::{PortAllocator, SourcePort};
use super::resolver::Resolver;
use super::tls::{Handshake, TlsClient};
use crate::journal::requests::Class;
use crate::playbook::Tls;

/// How long one of a name's addresses gets before the next is tried beside it, as in RFC 8305.
const NEXT_ADDRESS_AFTER: Duration = Duration::from_millis(250);
/// Other programs hold some ports.
const PORT_ATTEMPTS: usize = 64;

/// Bytes in both directions, with or without TLS.
pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {
    fn socket(&self) -> &TcpStream;
}

impl Stream for TcpStream {
    fn socket(&self) -> &TcpStream {
        self
    }
}

impl Stream for tokio_rustls::client::TlsStream<TcpStream> {
    fn socket(&self) -> &TcpStream {
        self.get_ref().0
    }
}

/// Where a protocol's streams go.
pub struct Destination {
    pub host: Host,
    pub port: u16,
    /// `None` for plain TCP.
    pub handshake: Option<Handshake>,
}

/// Opens streams to one destination.
pub struct Dialer {
    resolver: Resolver,
    /// `None` leaves the source port to the kernel.
    ports: Option<PortAllocator>,
    tls: Option<TlsClient>,
}

/// A socket, and the source port that was drawn for it.
type Connected<'a> = (TcpStream, Option<SourcePort<'a>>);

impl Dialer {
    /// Reads the TLS files, if the destination has a handshake.
    pub fn new(destination: Destination, tls: &Tls, ports: Option<PortAllocator>) -> anyhow::Result<Self> {
        let Destination { host, port, handshake } = destination;
        let tls = handshake.map(|handshake| TlsClient::new(tls, &host, handshake)).transpose()?;
        Ok(Self { resolver: Resolver::new(host, port), ports, tls })
    }

    /// Whether requests are held up for want of an address.
    pub fn is_resolving(&self) -> bool {
        self.resolver.is_waiting()
    }

    /// Opens a stream. Its source port must be held for as long as it is.
    pub async fn open(&self) -> Result<(Box<dyn Stream>, Option<SourcePort<'_>>), RequestError> {
        let (stream, port) = match *self.resolver.addresses().await? {
            [address] => self.connect(address).await?,
            ref several => Box::pin(self.connect_to_any(several)).await?,
        };
        let stream: Box<dyn Stream> = match &self.tls {
            None => Box::new(stream),
            // Boxed, so that plain requests do not carry room for a TLS session.
            Some(TlsClient { connector, name }) => match Box::pin(connector.connect(name.clone(), stream)).await {
                Ok(secured) => Box::new(secured),
                Err(error) => {
                    if let Some(port) = port {
                        port.answered();
                    }
                    return Err(error.into());
                }
            },
        };
        Ok((stream, port))
    }

    async fn connect_to_any(&self, addresses: &[SocketAddr]) -> Result<Connected<'_>, RequestError> {
        let mut untried = addresses.iter();
        let mut attempts = FuturesUnordered::new();
        let mut worst: Option<RequestError> = None;
        loop {
            attempts.extend(untried.next().map(|address| self.connect(*address)));
            match tokio::time::timeout(NEXT_ADDRESS_AFTER, attempts.next()).await {
                Ok(Some(Ok(connected))) => return Ok(connected),
                // An address family that this machine lacks says the least about the target.
                Ok(Some(Err(error))) => {
                    let says_little = |known: &RequestError| matches!(known.class(), None | Some(Class::Unreachable));
                    if worst.as_ref().is_none_or(|known| says_little(known) && error.class().is_some()) {
                        worst = Some(error);
                    }
                }
                Ok(None) => {
                    return Err(worst.unwrap_or_else(|| RequestError::failed(Class::Dns, "the name has no address")));
                }
                Err(_) => {}
            }
        }
    }

    async fn connect(&self, address: SocketAddr) -> Result<Connected<'_>, RequestError> {
        let Some(ports) = &self.ports else { return Ok((connect_from(None, address).await?, None)) };
        for drawn in std::iter::from_fn(|| ports.draw()).take(PORT_ATTEMPTS) {
            // On loopback, such a socket would connect to itself.
            if drawn.port == address.port() {
                drawn.answered();
                continue;
            }
            match connect_from(Some(drawn.port), address).await {
                Ok(stream) => return Ok((stream, Some(drawn))),
                Err(error) => {
                    use ErrorKind::{AddrInUse, AddrNotAvailable, HostUnreachable, NetworkUnreachable, TimedOut};
                    // A router's ICMP error leaves the conntrack entry in place, as silence does.
                    if !matches!(error.kind(), HostUnreachable | NetworkUnreachable | TimedOut) {
                        drawn.answered();
                    }
                    if !matches!(error.kind(), AddrInUse | AddrNotAvailable) {
                        return Err(error.into());
                    }
                }
            }
        }
        Err(io::Error::from(ErrorKind::AddrInUse).into())
    }
}

async fn connect_from(port: Option<u16>, address: SocketAddr) -> io::Result<TcpStream> {
    let (socket, any) = match address {
        SocketAddr::V4(_) => (TcpSocket::new_v4()?, IpAddr::from(Ipv4Addr::UNSPECIFIED)),
        SocketAddr::V6(_) => (TcpSocket::new_v6()?, IpAddr::from(Ipv6Addr::UNSPECIFIED)),
    };
    socket.set_nodelay(true)?;
    if let Some(port) = port {
        // The port may be in TIME_WAIT from the last lap, or in use towards another destination.
        socket.set_reuseaddr(true)?;
        socket.bind(SocketAddr::new(any, port))?;
    }
    socket.connect(address).await
}
