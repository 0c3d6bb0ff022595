//! The parts of a request that targets, abort checks and webhooks have in common: URLs, headers and `expect`.

use http::header::{HeaderName, HeaderValue};

use super::checked::{Expect, Secret};
use super::error::{PlaybookError, Under, forbid};
use super::forms::{Either, OneOrMore};
use super::scalars::header_name;
use super::written;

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

pub fn expect(written: written::Expect) -> Expect {
    let status = written.status.into_iter().flat_map(OneOrMore::into_vec).map(|code| code.0 as u16).collect();
    Expect { status, body_contains: written.body_contains }
}

pub fn check_url(written: &written::Secret) -> Result<(), PlaybookError> {
    check_literal(written, "a URL that starts with http:// or https://", |text| {
        text.contains("://") && url::Url::parse(text).is_ok_and(|url| matches!(url.scheme(), "http" | "https"))
    })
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
fn check_literal(written: &written::Secret, expected: &str, valid: fn(&str) -> bool) -> Result<(), PlaybookError> {
    match written {
        Either::Short(text) if text.contains("${") => {
            Err(PlaybookError::new("`${...}` is not expanded; write `{env: NAME}` for the whole value"))
        }
        Either::Short(text) if !valid(text.trim()) => Err(PlaybookError::new(format!("expected {expected}"))),
        Either::Short(_) | Either::Keyed(_) => Ok(()),
    }
}
