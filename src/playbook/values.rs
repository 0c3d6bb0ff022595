//! The parts of a request that targets, abort checks and webhooks have in common: URLs, headers and `expect`.

use http::header::{HeaderName, HeaderValue};

use super::checked::{Expect, Secret};
use super::error::{PlaybookError, Under, forbid};
use super::forms::{Either, OneOrMore};
use super::scalars::header_name;
use super::written;
use crate::model::ProtocolKind;

const MAX_HEADERS: usize = 100;

pub fn secret(written: written::Secret) -> Secret {
    match written {
        Either::Short(literal) => Secret::Literal(literal),
        Either::Keyed(from) => Secret::Env(from.env.0),
    }
}

/// A secret with the spaces around a literal removed.
pub fn trimmed_secret(written: written::Secret) -> Secret {
    match secret(written) {
        Secret::Literal(text) => Secret::Literal(text.trim().to_owned()),
        variable @ Secret::Env(_) => variable,
    }
}

pub fn headers(written: written::Headers) -> Result<Vec<(HeaderName, Secret)>, PlaybookError> {
    written.0.into_iter().map(|(key, value)| Ok((name(&key)?, trimmed_secret(value)))).collect()
}

pub fn http_expect(written: written::Expect) -> Result<Expect, PlaybookError> {
    forbid(written.answer.is_some(), "answer", "applies only to a DNS target")?;
    let expect = expect(written);
    let is_grpc = expect.status.iter().any(|status| *status < 100);
    forbid(is_grpc, "status", "expected a whole number from 100 to 599, found a gRPC status")?;
    Ok(expect)
}

pub fn grpc_expect(written: written::Expect) -> Result<Expect, PlaybookError> {
    let expect = expect(written);
    let is_http = expect.status.iter().any(|status| *status >= 100);
    forbid(is_http, "status", "expected a gRPC status, such as OK or NOT_FOUND, found an HTTP one")?;
    Ok(expect)
}

fn expect(written: written::Expect) -> Expect {
    let status = written.status.into_iter().flat_map(OneOrMore::into_vec).map(|code| code.0).collect();
    Expect { status, body_contains: written.body_contains }
}

pub fn check_url(written: &written::Secret, protocol: ProtocolKind) -> Result<(), PlaybookError> {
    check_literal(written, url_form(protocol), |text| {
        text.contains("://") && url::Url::parse(text).is_ok_and(|url| fits(&url, protocol))
    })
}

/// Whether a URL has the form that a protocol needs.
pub fn fits(url: &url::Url, protocol: ProtocolKind) -> bool {
    let is_bare = url.has_host() && url.username().is_empty() && url.password().is_none() && url.query().is_none();
    let has_path = !url.path().trim_start_matches('/').is_empty();
    protocol.schemes().contains(&url.scheme())
        && match url.scheme() {
            "grpc" | "tcp" => is_bare && !has_path && url.port().is_some(),
            "grpcs" => is_bare && !has_path,
            "dns" => is_bare,
            _ => true,
        }
}

/// That form, in words.
pub fn url_form(protocol: ProtocolKind) -> &'static str {
    match protocol {
        ProtocolKind::Grpc => "a URL of the form grpc://HOST:PORT or grpcs://HOST:PORT",
        ProtocolKind::Tcp => "a URL of the form tcp://HOST:PORT",
        ProtocolKind::Dns => "a URL of the form dns://SERVER/NAME",
        _ => "a URL that starts with http:// or https://",
    }
}

pub fn check_headers(written: &written::Headers) -> Result<(), PlaybookError> {
    let mut names = Vec::new();
    for (key, value) in &written.0 {
        let name = name(key)?;
        forbid(names.len() == MAX_HEADERS, key, format!("expected at most {MAX_HEADERS} headers"))?;
        forbid(names.contains(&name), key, "duplicate header; their names ignore case")?;
        check_literal(value, "a header's value, on one line", |text| HeaderValue::from_str(text).is_ok())
            .under(key.as_str())?;
        names.push(name);
    }
    Ok(())
}

pub fn check_expect(written: &written::Expect) -> Result<(), PlaybookError> {
    forbid(written.body_contains.as_deref() == Some(""), "body_contains", "is empty, and so would match anything")
}

fn name(key: &str) -> Result<HeaderName, PlaybookError> {
    header_name(key).map_err(PlaybookError::new).under(key)
}

/// Refuses a literal that is not `valid`, or that looks as if a variable were to be expanded in it.
fn check_literal(written: &written::Secret, expected: &str, valid: impl Fn(&str) -> bool) -> Result<(), PlaybookError> {
    match written {
        Either::Short(text) if text.contains("${") => {
            Err(PlaybookError::new("`${...}` is not expanded; write `{env: NAME}` for the whole value"))
        }
        Either::Short(text) if !valid(text.trim()) => Err(PlaybookError::new(format!("expected {expected}"))),
        Either::Short(_) | Either::Keyed(_) => Ok(()),
    }
}
