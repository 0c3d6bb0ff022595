//! A new connection for each request. reqwest cannot choose a connection's source port, so these
//! go over a socket bound by hand, through hyper, the layer under reqwest.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use http::HeaderValue;
use http::header::CONNECTION;
use http_body_util::Full;
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpSocket, TcpStream};
use tokio_rustls::TlsConnector;
use url::Position;

use super::Trouble;
use super::answer::{Answer, Judge};
use super::ports::Ports;
use super::request::Template;
use super::resolver::Resolver;
use super::tls::Secure;
use crate::journal::requests::Class;

/// How long one of a name's addresses gets before the next is tried beside it, as in RFC 8305.
const NEXT_ADDRESS_AFTER: Duration = Duration::from_millis(250);
/// Other programs hold some ports.
const PORT_ATTEMPTS: usize = 64;
/// Also the longest response head.
const MOST_BUFFERED: usize = 128 << 10;

pub struct Fresh {
    template: Template,
    resolver: Resolver,
    ports: Ports,
    tls: Option<(TlsConnector, ServerName<'static>)>,
}

/// A source port in use. Unless the peer is heard to end the exchange, the port is rested.
struct Drawn<'a> {
    ports: &'a Ports,
    port: u16,
    answered: bool,
}

impl Drop for Drawn<'_> {
    fn drop(&mut self) {
        if !self.answered {
            self.ports.rest(self.port);
        }
    }
}

impl Fresh {
    pub fn new(template: Template, resolver: Resolver, tls: Option<Secure>) -> anyhow::Result<Self> {
        let mut template = template.with_host_header()?;
        template.uri = template.url[Position::BeforePath..].parse()?;
        template.headers.entry(CONNECTION).or_insert(HeaderValue::from_static("close"));
        let ports = Ports::towards(&(template.host(), template.port()));
        Ok(Self { template, resolver, ports, tls: tls.map(|Secure { config, name }| (Arc::new(config).into(), name)) })
    }

    pub async fn send(&self, judge: &Judge) -> Answer {
        let (stream, mut drawn) = match *self.resolver.addresses().await? {
            [address] => self.connect(address).await?,
            ref several => Box::pin(self.connect_to_any(several)).await?,
        };
        let answer = match &self.tls {
            None => self.exchange(stream, judge).await,
            // Boxed, so that plain requests do not carry room for a TLS session.
            Some((connector, name)) => {
                Box::pin(async { self.exchange(connector.connect(name.clone(), stream).await?, judge).await }).await
            }
        };
        drawn.answered = true;
        answer
    }

    async fn exchange(&self, stream: impl AsyncRead + AsyncWrite + Unpin, judge: &Judge) -> Answer {
        let mut builder = hyper::client::conn::http1::Builder::new();
        let (mut sender, connection) = builder.max_buf_size(MOST_BUFFERED).handshake(TokioIo::new(stream)).await?;
        let mut answer = pin!(async {
            let response = sender.send_request(self.template.to_http().map(Full::new)).await?;
            judge.read(response).await
        });
        tokio::select! {
            biased;
            answer = &mut answer => return answer,
            // The request hears of the connection's errors too.
            _ = connection => {}
        }
        answer.await
    }

    async fn connect_to_any(&self, addresses: &[SocketAddr]) -> Result<(TcpStream, Drawn<'_>), Trouble> {
        let mut untried = addresses.iter();
        let mut attempts = FuturesUnordered::new();
        let mut worst: Option<Trouble> = None;
        loop {
            attempts.extend(untried.next().map(|address| self.connect(*address)));
            match tokio::time::timeout(NEXT_ADDRESS_AFTER, attempts.next()).await {
                Ok(Some(Ok(connected))) => return Ok(connected),
                // An address family that this machine lacks says the least about the target.
                Ok(Some(Err(trouble))) => {
                    let says_little = |known: &Trouble| matches!(known.class(), None | Some(Class::Unreachable));
                    if worst.as_ref().is_none_or(|known| says_little(known) && trouble.class().is_some()) {
                        worst = Some(trouble);
                    }
                }
                Ok(None) => return Err(worst.unwrap_or_else(|| Trouble::failed(Class::Dns, "the name has no address"))),
                Err(_) => {}
            }
        }
    }

    async fn connect(&self, address: SocketAddr) -> Result<(TcpStream, Drawn<'_>), Trouble> {
        for _ in 0..PORT_ATTEMPTS {
            let port = self.ports.next();
            // On loopback, such a socket would connect to itself.
            if port == address.port() {
                continue;
            }
            let mut drawn = Drawn { ports: &self.ports, port, answered: false };
            match connect_from(port, address).await {
                Ok(stream) => return Ok((stream, drawn)),
                Err(error) => {
                    use ErrorKind::{AddrInUse, AddrNotAvailable, HostUnreachable, NetworkUnreachable, TimedOut};
                    // A router's ICMP error leaves the conntrack entry in place, as silence does.
                    drawn.answered = !matches!(error.kind(), HostUnreachable | NetworkUnreachable | TimedOut);
                    if !matches!(error.kind(), AddrInUse | AddrNotAvailable) {
                        return Err(error.into());
                    }
                }
            }
        }
        Err(io::Error::from(ErrorKind::AddrInUse).into())
    }
}

async fn connect_from(port: u16, address: SocketAddr) -> io::Result<TcpStream> {
    let (socket, any) = match address {
        SocketAddr::V4(_) => (TcpSocket::new_v4()?, IpAddr::from(Ipv4Addr::UNSPECIFIED)),
        SocketAddr::V6(_) => (TcpSocket::new_v6()?, IpAddr::from(Ipv6Addr::UNSPECIFIED)),
    };
    // The port may be in TIME_WAIT from the last lap, or in use towards another destination.
    socket.set_reuseaddr(true)?;
    socket.set_nodelay(true)?;
    socket.bind(SocketAddr::new(any, port))?;
    socket.connect(address).await
}
