//! What a target speaks, with the settings that only one protocol has.

use anyhow::Context;
use base64::prelude::{BASE64_STANDARD, Engine};
use hickory_proto::rr::{Name, RecordType};
use http::HeaderName;

use super::checked::{Expect, Secret};
use crate::model::{Channel, ProtocolKind};

/// A target's protocol.
#[derive(Debug, Clone)]
pub enum Protocol {
    Http(Http),
    Http2(Http, Channel),
    Grpc(Grpc),
    Tcp(Tcp),
    Dns(Dns),
    None,
}

/// An HTTP target's request, and what its answer must be.
#[derive(Debug, Clone)]
pub struct Http {
    pub method: http::Method,
    pub headers: Vec<(HeaderName, Secret)>,
    pub body: Option<Secret>,
    pub expect: Expect,
    /// A response header that names the pod.
    pub backend_header: Option<HeaderName>,
}

/// A gRPC target's call, and what its answer must be.
#[derive(Debug, Clone)]
pub struct Grpc {
    pub call: GrpcCall,
    pub metadata: Vec<(HeaderName, Secret)>,
    pub expect: Expect,
    pub backend_header: Option<HeaderName>,
    pub channel: Channel,
    /// No key says how it balances, so its Service does.
    pub may_balance: bool,
}

/// What a gRPC target calls.
#[derive(Debug, Clone)]
pub enum GrpcCall {
    /// The standard health check. An empty `service` is the whole server.
    Health { service: String },
    /// `method` is `package.Service/Method`.
    Unary { method: String, message: Option<Payload> },
}

impl GrpcCall {
    pub fn method(&self) -> &str {
        match self {
            Self::Health { .. } => "grpc.health.v1.Health/Check",
            Self::Unary { method, .. } => method,
        }
    }
}

/// What a TCP target sends, and waits for. With neither, it only connects.
#[derive(Debug, Clone)]
pub struct Tcp {
    pub send: Option<Payload>,
    pub expect: Option<String>,
}

/// A DNS target's query, and what its answer must be.
#[derive(Debug, Clone)]
pub struct Dns {
    /// `None` if it is the URL's path.
    pub name: Option<Name>,
    pub record_type: RecordType,
    pub over_tcp: bool,
    /// Empty means any record of that type.
    pub answers: Vec<String>,
}

/// Bytes to send.
#[derive(Debug, Clone)]
pub enum Payload {
    Text(Secret),
    Base64(Secret),
}

impl Payload {
    /// The errors hold no part of it.
    pub fn reveal(&self) -> anyhow::Result<Vec<u8>> {
        match self {
            Self::Text(text) => Ok(text.reveal_whole().context("send")?.into_bytes()),
            Self::Base64(text) => {
                // `base64` wraps its output.
                let text: String = text.reveal().context("message")?.split_whitespace().collect();
                BASE64_STANDARD.decode(text).ok().context("the message is not in base64")
            }
        }
    }

    fn secret(&self) -> &Secret {
        let (Self::Text(secret) | Self::Base64(secret)) = self;
        secret
    }
}

impl Protocol {
    pub fn kind(&self) -> ProtocolKind {
        match self {
            Self::Http(_) => ProtocolKind::Http,
            Self::Http2(..) => ProtocolKind::Http2,
            Self::Grpc(_) => ProtocolKind::Grpc,
            Self::Tcp(_) => ProtocolKind::Tcp,
            Self::Dns(_) => ProtocolKind::Dns,
            Self::None => ProtocolKind::None,
        }
    }

    /// `None` unless it is multiplexed.
    pub fn channel(&self) -> Option<Channel> {
        match self {
            Self::Http2(_, channel) | Self::Grpc(Grpc { channel, .. }) => Some(*channel),
            Self::Http(_) | Self::Tcp(_) | Self::Dns(_) | Self::None => None,
        }
    }

    pub fn is_round_robin(&self) -> bool {
        self.channel().is_some_and(|channel| channel.round_robin)
    }

    /// Whether a success is no more than a completed connect.
    pub fn only_connects(&self) -> bool {
        matches!(self, Self::Tcp(Tcp { send: None, expect: None }))
    }

    pub fn headers(&self) -> &[(HeaderName, Secret)] {
        match self {
            Self::Http(http) | Self::Http2(http, _) => &http.headers,
            Self::Grpc(grpc) => &grpc.metadata,
            Self::Tcp(_) | Self::Dns(_) | Self::None => &[],
        }
    }

    /// The body, message or text that it sends.
    pub fn content(&self) -> Option<&Secret> {
        match self {
            Self::Http(http) | Self::Http2(http, _) => http.body.as_ref(),
            Self::Grpc(Grpc { call: GrpcCall::Unary { message: sent, .. }, .. })
            | Self::Tcp(Tcp { send: sent, .. }) => sent.as_ref().map(Payload::secret),
            Self::Grpc(_) | Self::Dns(_) | Self::None => None,
        }
    }
}
