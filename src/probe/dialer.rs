//! Opens streams to a target: its addresses in a race, from a chosen source port, with TLS.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use anyhow::Context;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpSocket, TcpStream};
use url::{Host, Url};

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

/// Where a protocol's streams go.
#[derive(Clone)]
pub struct Destination {
    pub host: Host,
    pub port: u16,
    /// `None` for plain TCP.
    pub handshake: Option<Handshake>,
}

impl Destination {
    /// Of a URL whose scheme the `url` crate does not know, and whose host it therefore leaves as text.
    pub fn of(url: &Url, default_port: u16, handshake: Option<Handshake>) -> anyhow::Result<Self> {
        let host = Host::parse(url.host_str().unwrap_or_default()).context("the URL's host is not valid")?;
        Ok(Self { host, port: url.port().unwrap_or(default_port), handshake })
    }
}

/// Opens streams to one destination.
pub struct Dialer {
    pub resolver: Resolver,
    /// `None` leaves the source port to the kernel.
    ports: Option<PortAllocator>,
    tls: Option<TlsClient>,
    /// After this long with data unacknowledged, Linux ends a connection.
    pub user_timeout: Option<Duration>,
}

/// A socket, and the source port that was drawn for it.
type Connected<'a> = (TcpStream, Option<SourcePort<'a>>);

/// The same, ready for a protocol.
type Opened<'a> = (Box<dyn Stream>, Option<SourcePort<'a>>);

impl Dialer {
    /// Reads the TLS files, if the destination has a handshake.
    pub fn new(destination: Destination, tls: &Tls) -> anyhow::Result<Self> {
        let Destination { host, port, handshake } = destination;
        let tls = handshake.map(|handshake| TlsClient::new(tls, &host, handshake)).transpose()?;
        Ok(Self { resolver: Resolver::new(host, port), ports: None, tls, user_timeout: None })
    }

    /// For a connection with each request.
    pub fn with_ports_in_turn(destination: Destination, tls: &Tls) -> anyhow::Result<Self> {
        let ports = PortAllocator::towards(&(destination.host.clone(), destination.port));
        Ok(Self { ports: Some(ports), ..Self::new(destination, tls)? })
    }

    /// Opens a stream. Its source port must be held for as long as it is.
    pub async fn open(&self) -> Result<Opened<'_>, RequestError> {
        self.open_to(&self.resolver.addresses().await?).await
    }

    /// The same, to the first of these addresses that answers.
    pub async fn open_to(&self, addresses: &[SocketAddr]) -> Result<Opened<'_>, RequestError> {
        let (stream, port) = match *addresses {
            [address] => self.connect(address).await?,
            ref several => Box::pin(self.connect_to_any(several)).await?,
        };
        let stream: Box<dyn Stream> = match &self.tls {
            None => Box::new(stream),
            // Boxed, so that plain requests do not carry room for a TLS session.
            Some(tls) => match Box::pin(tls.secure(stream)).await {
                Ok(secured) => Box::new(secured),
                Err(error) => {
                    if let Some(port) = port {
                        port.answered();
                    }
                    return Err(error);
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
        let Some(ports) = &self.ports else { return Ok((self.connect_from(None, address).await?, None)) };
        for drawn in std::iter::from_fn(|| ports.draw()).take(PORT_ATTEMPTS) {
            // On loopback, such a socket would connect to itself.
            if drawn.port == address.port() {
                drawn.answered();
                continue;
            }
            match self.connect_from(Some(drawn.port), address).await {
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

    async fn connect_from(&self, port: Option<u16>, address: SocketAddr) -> io::Result<TcpStream> {
        let (socket, any) = match address {
            SocketAddr::V4(_) => (TcpSocket::new_v4()?, IpAddr::from(Ipv4Addr::UNSPECIFIED)),
            SocketAddr::V6(_) => (TcpSocket::new_v6()?, IpAddr::from(Ipv6Addr::UNSPECIFIED)),
        };
        socket.set_nodelay(true)?;
        #[cfg(target_os = "linux")]
        if let Some(limit) = self.user_timeout {
            rustix::net::sockopt::set_tcp_user_timeout(&socket, limit.as_millis().min(i32::MAX as u128) as u32)?;
        }
        if let Some(port) = port {
            // The port may be in TIME_WAIT from the last lap, or in use towards another destination.
            socket.set_reuseaddr(true)?;
            socket.bind(SocketAddr::new(any, port))?;
        }
        socket.connect(address).await
    }
}
