//! From a target's keys to its protocol's settings, and which keys fit which protocol.

use std::net::IpAddr;
use std::time::Duration;

use hickory_proto::rr::{Name, RecordType};
use url::Url;

use super::check::span_or;
use super::checked::Secret;
use super::error::{PlaybookError, Under, forbid};
use super::forms::{Either, OneOrMore};
use super::protocol_types::{Dns, Grpc, GrpcCall, Http, Payload, Protocol, Tcp};
use super::{scalars, values, written};
use crate::model::{Channel, Keepalive, ProtocolKind};

/// gRPC's own defaults.
const BACKOFF: Duration = Duration::from_secs(1);
const KEEPALIVE_TIMEOUT_S: u64 = 20;

/// The protocol that a target states, by its key or by the scheme of a literal URL.
pub fn stated(target: &written::Target) -> Option<ProtocolKind> {
    let by_url = || {
        let url = literal_url(target)?;
        ProtocolKind::ALL.into_iter().find(|kind| kind.schemes().contains(&url.scheme()))
    };
    target.protocol.as_ref().map(|protocol| protocol.0).or_else(by_url)
}

/// One in a variable is not read, since a playbook must mean the same where that is not set.
pub fn literal_url(target: &written::Target) -> Option<Url> {
    let Either::Short(text) = target.url.as_ref()? else { return None };
    Url::parse(text).ok()
}

/// A key that a target has, and its protocol has not.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Misfit {
    pub key: &'static str,
    pub protocol: ProtocolKind,
    /// The protocols that have it.
    pub fits: &'static [ProtocolKind],
}

pub fn misfits(target: &written::Target, protocol: ProtocolKind) -> impl Iterator<Item = Misfit> {
    use ProtocolKind::{Dns, Grpc, Http, Http2, Tcp};
    const SENDING: &[ProtocolKind] = &[Http, Http2, Grpc, Tcp, Dns];
    let keys: [(_, _, &[_]); 28] = [
        ("url", target.url.is_some(), SENDING),
        ("rate", target.rate.is_some(), SENDING),
        ("timeout", target.timeout.is_some(), SENDING),
        ("connections", target.connections.is_some(), SENDING),
        ("pool", target.pool.is_some(), SENDING),
        ("gap_merge", target.gap_merge.is_some(), SENDING),
        ("objectives.max_p99", target.objectives.max_p99.is_some(), SENDING),
        ("via", target.via.is_some(), &[Http]),
        ("path", target.path.is_some(), &[Http, Http2]),
        ("scheme", target.scheme.is_some(), &[Http, Http2]),
        ("headers", !target.headers.0.is_empty(), &[Http, Http2]),
        ("body", target.body.is_some(), &[Http, Http2]),
        ("method", target.method.is_some(), &[Http, Http2, Grpc]),
        ("backend_header", target.backend_header.is_some(), &[Http, Http2, Grpc]),
        ("expect.status", target.expect.status.is_some(), &[Http, Http2, Grpc]),
        ("expect.body_contains", target.expect.body_contains.is_some(), &[Http, Http2, Grpc, Tcp]),
        ("tls", target.tls.is_some(), &[Http, Http2, Grpc, Tcp]),
        ("keepalive", target.keepalive.is_some(), &[Http2, Grpc]),
        ("metadata", !target.metadata.0.is_empty(), &[Grpc]),
        ("health_service", target.health_service.is_some(), &[Grpc]),
        ("backoff", target.backoff.is_some(), &[Grpc]),
        ("balance", target.balance.is_some(), &[Grpc]),
        ("message", target.message.is_some(), &[Grpc, Tcp]),
        ("send", target.send.is_some(), &[Tcp]),
        ("query", target.query.is_some(), &[Dns]),
        ("query_type", target.query_type.is_some(), &[Dns]),
        ("transport", target.transport.is_some(), &[Dns]),
        ("expect.answer", target.expect.answer.is_some(), &[Dns]),
    ];
    let unfit = keys.into_iter().filter(move |(_, is_set, fits)| *is_set && !fits.contains(&protocol));
    unfit.map(move |(key, _, fits)| Misfit { key, protocol, fits })
}

/// Takes the keys of a protocol out of a target that has no conflicts.
pub fn take(kind: ProtocolKind, target: &mut written::Target) -> Result<Protocol, PlaybookError> {
    Ok(match kind {
        ProtocolKind::Http => Protocol::Http(http(target)?),
        ProtocolKind::Http2 => Protocol::Http2(http(target)?, channel(target, Duration::ZERO)),
        ProtocolKind::Grpc => Protocol::Grpc(grpc(target)?),
        ProtocolKind::Tcp => Protocol::Tcp(tcp(target)?),
        ProtocolKind::Dns => Protocol::Dns(dns(target)?),
        ProtocolKind::None | ProtocolKind::Unknown => Protocol::None,
    })
}

fn http(target: &mut written::Target) -> Result<Http, PlaybookError> {
    let method = target.method.take().map_or(Ok(http::Method::GET), |method| scalars::method(&method.0));
    Ok(Http {
        method: method.map_err(PlaybookError::new).under("method")?,
        headers: values::headers(std::mem::take(&mut target.headers)).under("headers")?,
        body: target.body.take().map(values::secret),
        expect: values::http_expect(std::mem::take(&mut target.expect)).under("expect")?,
        backend_header: target.backend_header.take().map(|name| name.0),
    })
}

fn channel(target: &mut written::Target, default_backoff: Duration) -> Channel {
    let keepalive =
        |it: written::Keepalive| Keepalive { time: it.time.0, timeout: span_or(it.timeout, KEEPALIVE_TIMEOUT_S) };
    Channel {
        keepalive: target.keepalive.take().map(keepalive),
        backoff: target.backoff.take().map_or(default_backoff, |span| span.0),
        round_robin: target.balance == Some(written::Balance::RoundRobin),
    }
}

fn grpc(target: &mut written::Target) -> Result<Grpc, PlaybookError> {
    let message = message(target)?;
    let call = match target.method.take() {
        None => {
            forbid(message.is_some(), "message", "needs the `method` to send it to")?;
            GrpcCall::Health { service: target.health_service.take().map(|name| name.0).unwrap_or_default() }
        }
        Some(method) => {
            forbid(target.health_service.is_some(), "health_service", "is for the health check; remove `method`")?;
            GrpcCall::Unary { method: grpc_method(&method.0).under("method")?, message }
        }
    };
    let is_fresh = target.connections == Some(written::Connections::Fresh);
    Ok(Grpc {
        call,
        metadata: values::headers(std::mem::take(&mut target.metadata)).under("metadata")?,
        expect: values::grpc_expect(std::mem::take(&mut target.expect)).under("expect")?,
        backend_header: target.backend_header.take().map(|name| name.0),
        may_balance: target.balance.is_none() && target.pool.is_none() && !is_fresh,
        channel: channel(target, if is_fresh { Duration::ZERO } else { BACKOFF }),
    })
}

fn grpc_method(text: &str) -> Result<String, PlaybookError> {
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "._".contains(c));
    let method = text.trim_start_matches('/');
    match method.split_once('/') {
        Some((service, name)) if is_name(service) && is_name(name) => Ok(method.to_owned()),
        _ => Err(PlaybookError::new("expected a gRPC method as package.Service/Method")),
    }
}

fn message(target: &mut written::Target) -> Result<Option<Payload>, PlaybookError> {
    let message = target.message.take().map(values::secret).map(Payload::Base64);
    let is_broken =
        message.as_ref().is_some_and(|it| matches!(it, Payload::Base64(Secret::Literal(_))) && it.reveal().is_err());
    forbid(is_broken, "message", "expected bytes in base64, as the `base64` command prints them")?;
    Ok(message)
}

fn tcp(target: &mut written::Target) -> Result<Tcp, PlaybookError> {
    let (text, message) = (target.send.take().map(values::secret), message(target)?);
    forbid(text.is_some() && message.is_some(), "message", "cannot stand beside `send`; remove one of them")?;
    let send = text.map(Payload::Text).or(message);
    let is_empty = send.as_ref().is_some_and(|it| it.reveal().is_ok_and(|bytes| bytes.is_empty()));
    forbid(is_empty, "send", "is empty; remove it to only connect")?;
    let is_idle = send.is_none() && target.connections == Some(written::Connections::Reused);
    forbid(is_idle, "connections", "`reused` needs something to `send`, since an idle connection shows nothing")?;
    Ok(Tcp { send, expect: target.expect.body_contains.take() })
}

fn dns(target: &mut written::Target) -> Result<Dns, PlaybookError> {
    let in_url = literal_url(target).map(|url| url.path().trim_start_matches('/').to_owned());
    let name = match (target.query.take(), in_url.filter(|name| !name.is_empty())) {
        (Some(_), Some(_)) => return Err(PlaybookError::new("the URL has a name already; remove one")).under("query"),
        (Some(query), None) => Some(dns_name(&query.0).under("query")?),
        (None, Some(name)) => Some(dns_name(&name).under("url")?),
        (None, None) if matches!(target.url, Some(Either::Keyed(_))) => None,
        (None, None) => {
            return Err(PlaybookError::new("a DNS target needs a name to look up: a `query`, or dns://SERVER/NAME"));
        }
    };
    let record_type = target.query_type.take().map_or(RecordType::A, |it| it.0);
    let answers = Vec::from_iter(target.expect.answer.take().into_iter().flat_map(OneOrMore::into_vec).map(|it| it.0));
    for answer in &answers {
        // A name can be the alias that leads to an address.
        let holder = match answer.parse() {
            Ok(IpAddr::V4(_)) if record_type == RecordType::AAAA => RecordType::A,
            Ok(IpAddr::V6(_)) if record_type == RecordType::A => RecordType::AAAA,
            _ => continue,
        };
        let message = format!("no {record_type} record can hold {answer}; set `query_type: {holder}`");
        return Err(PlaybookError::new(message)).under("answer").under("expect");
    }
    Ok(Dns { name, record_type, over_tcp: target.transport == Some(written::Transport::Tcp), answers })
}

/// A name to look up as it stands, with no search list.
pub fn dns_name(text: &str) -> Result<Name, PlaybookError> {
    let mut name = Name::from_str_relaxed(text)
        .map_err(|_| PlaybookError::new("expected a DNS name, such as web.shop.svc.cluster.local"))?;
    name.set_fqdn(true);
    Ok(name)
}
