//! Unary gRPC calls. The health check's two messages have one field each, so no protobuf compiler is needed.

use std::time::Duration;

use bytes::BufMut;
use http::header::{ACCEPT, CONTENT_TYPE, TE};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Response, StatusCode};
use http_body_util::BodyExt;
use percent_encoding::percent_decode;
use url::{Position, Url};

use super::RequestError;
use super::backends::BackendNames;
use super::http::{PreparedRequest, Search};
use super::multiplexed::{Call, Multiplexed, ResponseBody};
use super::protocol::Answer;
use super::transport::{Description, Prepared};
use crate::journal::Expectation;
use crate::journal::requests::Class;
use crate::model::status_name;
use crate::playbook::{self, Expect, GrpcCall, Target};
use crate::text::{clipped, printable, some_of};

const OK: u16 = 0;
const UNIMPLEMENTED: u16 = 12;
/// A flag for compression, and the message's length.
const PREFIX_BYTES: usize = 5;
/// The first field of a health check's answer, set to SERVING.
const SERVING: [u8; 2] = [0x08, 1];

pub fn transport(settings: &playbook::Grpc, target: &Target, url: &Url) -> anyhow::Result<Prepared> {
    let message = match &settings.call {
        GrpcCall::Health { service } => health_request(service),
        GrpcCall::Unary { message, .. } => message.as_ref().map(|it| it.reveal()).transpose()?.unwrap_or_default(),
    };
    let mut body = vec![0];
    body.put_u32(message.len().try_into()?);
    body.extend(message);

    let scheme = if url.scheme() == "grpcs" { "https" } else { "http" };
    let url = format!("{scheme}://{}/{}", &url[Position::BeforeHost..Position::AfterPort], settings.call.method());
    let mut request = PreparedRequest::new(Method::POST, &url, &settings.metadata, body.into())?;
    request.headers.remove(ACCEPT);
    request.headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/grpc"));
    request.headers.insert(TE, HeaderValue::from_static("trailers"));
    request.headers.entry("grpc-timeout").or_insert(deadline(target.timeout).try_into()?);

    let destination = request.destination(b"h2");
    let grpc = Grpc {
        request: request.multiplexed()?,
        is_health_check: matches!(settings.call, GrpcCall::Health { .. }),
        expect: settings.expect.clone(),
        backend_header: settings.backend_header.clone(),
        backends: BackendNames::default(),
    };
    let description = grpc.describe(&settings.call);
    Ok((description, Box::new(Multiplexed::new(grpc, destination, settings.channel, target)?)))
}

/// The name as field 1, after its length as a varint. A playbook's line is short enough for two bytes of that.
fn health_request(service: &str) -> Vec<u8> {
    let length = match service.len() {
        0 => return Vec::new(),
        short @ ..0x80 => vec![short as u8],
        long => vec![long as u8 | 0x80, (long >> 7) as u8],
    };
    [&[0x0a], &length[..], service.as_bytes()].concat()
}

/// It may have eight digits.
fn deadline(timeout: Duration) -> String {
    format!("{}m", timeout.as_millis().min(99_999_999))
}

/// One target's call, and the check of its answer.
struct Grpc {
    request: PreparedRequest,
    is_health_check: bool,
    expect: Expect,
    backend_header: Option<HeaderName>,
    backends: BackendNames,
}

/// What came after an answer's headers.
struct Reply {
    /// The start of its message, with the prefix.
    head: Vec<u8>,
    length: usize,
    has_text: bool,
    trailers: Option<HeaderMap>,
}

impl Call for Grpc {
    /// gRPC's transparent retry.
    const MOST_RESENDS: u32 = 1;
    /// As gRFC A18 has it.
    const LIMITS_UNACKNOWLEDGED: bool = true;

    fn request(&self) -> &PreparedRequest {
        &self.request
    }

    async fn read(&self, response: Response<ResponseBody>) -> Answer {
        let (head, body) = response.into_parts();
        if !head.headers.contains_key("grpc-status") {
            check_is_grpc(head.status, &head.headers)?;
        }
        let reply = Reply::read(body, self.expect.body_contains.as_deref().unwrap_or_default()).await?;
        // An answer with no message may have its status among the headers.
        let trailers = reply.trailers.as_ref().unwrap_or(&head.headers);
        if self.check_status(trailers)? == OK {
            self.check_message(&reply)?;
        }
        let backend = self.backend_header.as_ref().and_then(|name| head.headers.get(name).or(trailers.get(name)));
        Ok(backend.and_then(|name| self.backends.intern(name.as_bytes())))
    }
}

impl Grpc {
    fn statuses(&self) -> &[u16] {
        if self.expect.status.is_empty() { &[OK] } else { &self.expect.status }
    }

    fn check_status(&self, trailers: &HeaderMap) -> Result<u16, RequestError> {
        let status = trailers.get("grpc-status").and_then(|status| status.to_str().ok()?.parse::<u16>().ok());
        let status =
            status.ok_or_else(|| RequestError::failed(Class::Reset, "the answer ended with no gRPC status"))?;
        if self.statuses().contains(&status) {
            return Ok(status);
        }
        let said = trailers
            .get("grpc-message")
            .filter(|text| !text.is_empty())
            .map(|text| percent_decode(text.as_bytes()).decode_utf8_lossy());
        let said = said.map(|text| format!(": {}", clipped(&printable(&text), 200))).unwrap_or_default();
        let way_out = (status == UNIMPLEMENTED && self.is_health_check)
            .then_some("it has no health service, so name a `method` (-X), or expect the status UNIMPLEMENTED");
        Err(RequestError {
            way_out,
            ..RequestError::status(status, format!("the status was {}{said}", status_name(status)))
        })
    }

    fn check_message(&self, reply: &Reply) -> Result<(), RequestError> {
        let wrong = |cause| Err(RequestError::failed(Class::Body, cause));
        let Some((&[is_compressed, length @ ..], message)) = reply.head.split_first_chunk::<PREFIX_BYTES>() else {
            return wrong("the status was OK, but no message came");
        };
        if reply.length - PREFIX_BYTES != u32::from_be_bytes(length) as usize {
            wrong("the answer is not one whole message, as a unary method's is")
        } else if is_compressed != 0 && (self.is_health_check || !reply.has_text) {
            wrong("the message is compressed, and cannot be checked")
        } else if self.is_health_check && !message.starts_with(&SERVING) {
            wrong("the health check did not answer SERVING")
        } else if !reply.has_text {
            wrong("the message lacks the expected text")
        } else {
            Ok(())
        }
    }

    fn describe(&self, call: &GrpcCall) -> Description {
        let mut expect = match self.statuses() {
            [OK] if self.is_health_check => "the answer SERVING".to_owned(),
            statuses => format!("status {}", some_of(statuses.iter().copied().map(status_name), 10)),
        };
        if let Some(text) = &self.expect.body_contains {
            expect += &format!(", with {:?} in the message", clipped(text, 80));
        }
        let method = match call {
            GrpcCall::Health { service } if !service.is_empty() => format!("{}({service}) on", call.method()),
            _ => format!("{} on", call.method()),
        };
        let (status, body_contains) = (self.statuses().to_vec(), self.expect.body_contains.clone());
        Description { method, expect, expectation: Some(Expectation { status, body_contains, answers: Vec::new() }) }
    }
}

/// Fails an answer that comes from a web server, or from a proxy in front of the gRPC server.
fn check_is_grpc(status: StatusCode, headers: &HeaderMap) -> Result<(), RequestError> {
    const WEB_SERVER: &str = "if it is a web server, use `protocol: http2` (--http2)";
    if status != StatusCode::OK {
        let error = RequestError::status(status.as_u16(), format!("the answer was HTTP status {}", status.as_str()));
        return Err(if status.is_server_error() { error } else { error.advising(WEB_SERVER) });
    }
    if !headers.get(CONTENT_TYPE).is_some_and(|name| name.as_bytes().starts_with(b"application/grpc")) {
        return Err(RequestError::failed(Class::Body, "the answer is HTTP/2, but not gRPC").advising(WEB_SERVER));
    }
    Ok(())
}

impl Reply {
    async fn read(mut body: ResponseBody, text: &str) -> Result<Self, RequestError> {
        let mut reply = Self { head: Vec::new(), length: 0, has_text: false, trailers: None };
        let mut search = Search::new(text);
        while let Some(frame) = body.frame().await {
            match frame?.into_data() {
                Ok(part) => {
                    search.add(&part)?;
                    reply.length += part.len();
                    reply.head.extend(part.iter().take(PREFIX_BYTES + SERVING.len() - reply.head.len()));
                }
                Err(frame) => reply.trailers = frame.into_trailers().ok(),
            }
        }
        Ok(Self { has_text: search.is_found, ..reply })
    }
}
