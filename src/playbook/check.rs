//! From what was written to what will run: defaults, limits, and keys that depend on each other.

use std::path::{Path, PathBuf};
use std::time::Duration;

use http::header::{AUTHORIZATION, HeaderName, HeaderValue};

use super::checked::*;
use super::decode::{Either, OneOrMore};
use super::error::{PlaybookError, Under, forbid};
use super::scalars::{MAX_RATE, Span, header_name};
use super::{steps, written};
use crate::model::{Connections, Objectives, Recovery};

/// The most requests a second that all targets together may send through the API server.
pub const API_PROXY_RATE: f64 = 50.0;
const MAX_TARGETS: usize = 100;
const MAX_STEPS: usize = 1000;

pub type Readable<'a> = &'a dyn Fn(&Path) -> std::io::Result<()>;

/// Where the files that a playbook names are.
pub struct Files<'a> {
    pub folder: &'a Path,
    pub readable: Readable<'a>,
}

pub fn playbook(written: written::Playbook, files: &Files<'_>) -> Result<Playbook, PlaybookError> {
    let targets = targets(written.targets, &written.objectives, files).under("targets")?;
    let recovery = recovery(written.recovery).under("recovery")?;
    let count = written.steps.len();
    forbid(count == 0 || count > MAX_STEPS, "steps", format!("expected 1 to {MAX_STEPS} steps, found {count}"))?;
    let webhooks = written.notify.map(OneOrMore::into_vec).unwrap_or_default();
    Ok(Playbook {
        name: written.name.0,
        hypothesis: written.hypothesis.map(|text| text.trim().to_owned()),
        control: written.control.map(url).transpose().under("control")?,
        baseline: baseline(written.baseline),
        steps: each(written.steps, |step| steps::step(step, &targets, &recovery)).under("steps")?,
        abort: abort(written.abort).under("abort")?,
        safety: safety(written.safety).under("safety")?,
        notify: each(webhooks, webhook).under("notify")?,
        targets,
        recovery,
        redacted: String::new(),
        source: Secret::Literal(String::new()),
    })
}

fn each<T, U>(items: Vec<T>, check: impl Fn(T) -> Result<U, PlaybookError>) -> Result<Vec<U>, PlaybookError> {
    items.into_iter().enumerate().map(|(index, item)| check(item).under(index)).collect()
}

pub fn span_or(span: Option<Span>, default_s: u64) -> Duration {
    span.map_or(Duration::from_secs(default_s), |span| span.0)
}

fn targets(
    written: Vec<written::Target>,
    shared: &written::Objectives,
    files: &Files<'_>,
) -> Result<Vec<Target>, PlaybookError> {
    if written.is_empty() || written.len() > MAX_TARGETS {
        return Err(PlaybookError::new(format!("expected 1 to {MAX_TARGETS} targets, found {}", written.len())));
    }
    let proxied = written.iter().filter(|target| target.via.is_some()).count();
    let targets = each(written, |written| {
        let default_rate = if written.via.is_some() { API_PROXY_RATE / proxied as f64 } else { 100.0 };
        target(written, default_rate, shared, files)
    })?;
    let (mut total, mut through_api) = (0.0, 0.0);
    for (index, target) in targets.iter().enumerate() {
        total += target.rate;
        through_api += if target.via_api_proxy { target.rate } else { 0.0 };
        let taken = targets[..index].iter().any(|earlier| earlier.name == target.name);
        forbid(taken, "name", format!("another target is named `{}`; give each its own name", target.name))
            .under(index)?;
        forbid(total > MAX_RATE, "rate", format!("all targets together may send {MAX_RATE} requests a second"))
            .under(index)?;
        let cap = format!(
            "`via: api-proxy` loads the API server, and is capped at {API_PROXY_RATE} requests a second in all"
        );
        forbid(through_api > API_PROXY_RATE + 1e-6, "rate", cap).under(index)?;
    }
    Ok(targets)
}

fn target(
    written: written::Target,
    default_rate: f64,
    shared: &written::Objectives,
    files: &Files<'_>,
) -> Result<Target, PlaybookError> {
    route(&written)?;
    let service = written.service.map(|service| service.0);
    let name = written.name.map(|name| name.0).or_else(|| service.as_ref().map(|service| service.name.clone()));
    let rate = written.rate.map_or(default_rate, |rate| rate.0);
    let unused_pool = written.pool.is_some() && written.connections == Connections::Fresh;
    forbid(unused_pool, "pool", "applies only with `connections: reused`")?;
    let timeout = span_or(written.timeout, 1);
    forbid(timeout > Duration::from_mins(5), "timeout", "expected at most 5m for one request")?;
    let headers = headers(written.headers).under("headers")?;
    forbid(
        written.via.is_some()
            && headers.iter().any(|(name, _)| name == AUTHORIZATION || name.as_str().starts_with("impersonate-")),
        "headers",
        "the API server would take Authorization and Impersonate headers for its own; use a `url` or --in-cluster",
    )?;
    let method = written.method.map_or(http::Method::GET, |method| method.0);
    let bodiless = method == http::Method::HEAD && written.expect.body_contains.is_some();
    forbid(bodiless, "expect", "the answer to HEAD has no body; use GET, or remove `body_contains`")?;
    let own = &written.objectives;
    Ok(Target {
        name: name.ok_or_else(|| PlaybookError::new("the key `name` is missing"))?,
        service,
        url: written.url.map(url).transpose().under("url")?,
        path: written.path.map_or(Ok("/".into()), path).under("path")?,
        https: written.scheme == Some(written::Scheme::Https),
        via_api_proxy: written.via.is_some(),
        rate,
        timeout,
        connections: written.connections,
        pool: written.pool.map_or(16, |pool| pool.0 as usize),
        method,
        headers,
        body: written.body.map(secret),
        tls: written.tls.map(|written| tls(written, files)).transpose().under("tls")?.unwrap_or_default(),
        expect: expect(written.expect).under("expect")?,
        gap_merge: written.gap_merge.map_or(Duration::from_secs_f64((10.0 / rate).max(1.0)), |span| span.0),
        backend_header: written.backend_header.map(|name| name.0),
        objectives: Objectives {
            max_gap: own.max_gap.as_ref().or(shared.max_gap.as_ref()).map(|span| span.0),
            min_availability: own.min_availability.as_ref().or(shared.min_availability.as_ref()).map(|share| share.0),
            max_convergence: own.max_convergence.as_ref().or(shared.max_convergence.as_ref()).map(|span| span.0),
            max_p99: own.max_p99.as_ref().or(shared.max_p99.as_ref()).map(|span| span.0),
        },
    })
}

/// A key that would be ignored is a mistake.
fn route(target: &written::Target) -> Result<(), PlaybookError> {
    let has_url = target.url.is_some();
    if !has_url && target.service.is_none() {
        return Err(PlaybookError::new("a target needs a `service`, a `url`, or both"));
    }
    forbid(has_url && target.path.is_some(), "path", "is not used with `url`; put the path in the URL")?;
    forbid(has_url && target.scheme.is_some(), "scheme", "is not used with `url`, which has its own")?;
    forbid(has_url && target.via.is_some(), "via", "goes to the `service`; remove either `via` or `url`")?;
    forbid(
        target.via.is_some() && target.tls.is_some(),
        "tls",
        "is not used with `via`: the API server makes the connection",
    )?;
    let plain = !has_url && target.scheme != Some(written::Scheme::Https);
    forbid(plain && target.tls.is_some(), "tls", "needs `scheme: https` or an https `url`")
}

fn path(path: String) -> Result<String, PlaybookError> {
    // Through the API proxy, `..` would lead to the API itself.
    let lowered = path.split('?').next().unwrap_or_default().to_lowercase().replace("%2e", ".").replace("%2f", "/");
    let climbs = lowered.split(['/', '\\']).any(|segment| segment == "..");
    if !path.starts_with('/') || climbs || path.contains(|c: char| c.is_whitespace() || c.is_control()) {
        return Err(PlaybookError::new("expected a path that starts with `/`, with no spaces and no `..`"));
    }
    Ok(path)
}

fn secret(written: written::Secret) -> Secret {
    match written {
        Either::Short(literal) => Secret::Literal(literal),
        Either::Keyed(from) => Secret::Env(from.env.0),
    }
}

/// A literal with the spaces around it removed, if it passes `valid`.
fn trimmed_secret(written: written::Secret, expected: &str, valid: fn(&str) -> bool) -> Result<Secret, PlaybookError> {
    match secret(written) {
        Secret::Literal(text) if text.contains("${") => {
            Err(PlaybookError::new("`${...}` is not expanded; write `{env: NAME}` for the whole value"))
        }
        Secret::Literal(text) if valid(text.trim()) => Ok(Secret::Literal(text.trim().to_owned())),
        Secret::Literal(_) => Err(PlaybookError::new(format!("expected {expected}"))),
        variable => Ok(variable),
    }
}

fn url(written: written::Secret) -> Result<Secret, PlaybookError> {
    trimmed_secret(written, "a URL that starts with http:// or https://", |text| {
        text.contains("://") && url::Url::parse(text).is_ok_and(|url| matches!(url.scheme(), "http" | "https"))
    })
}

fn headers(written: written::Headers) -> Result<Vec<(HeaderName, Secret)>, PlaybookError> {
    let mut headers: Vec<(HeaderName, Secret)> = Vec::new();
    for (key, value) in written {
        let name = header_name(&key).map_err(PlaybookError::new).under(key.as_str())?;
        forbid(headers.len() == 100, &key, "expected at most 100 headers")?;
        forbid(headers.iter().any(|(other, _)| *other == name), &key, "duplicate header; their names ignore case")?;
        let value = trimmed_secret(value, "a header's value, on one line", |text| HeaderValue::from_str(text).is_ok());
        headers.push((name, value.under(key.as_str())?));
    }
    Ok(headers)
}

fn tls(written: written::Tls, files: &Files<'_>) -> Result<Tls, PlaybookError> {
    let file = |key: &str, name: Option<String>| -> Result<Option<PathBuf>, PlaybookError> {
        let Some(name) = name else { return Ok(None) };
        forbid(name.contains("-----BEGIN"), key, "expected a file's name, not its content")?;
        let path = files.folder.join(name);
        (files.readable)(&path)
            .map_err(|error| PlaybookError::new(format!("cannot read {}: {error}", path.display())))
            .under(key)?;
        Ok(Some(path))
    };
    if written.cert.is_some() != written.key.is_some() {
        return Err(PlaybookError::new("a client certificate needs both `cert` and `key`"));
    }
    Ok(Tls {
        ca: file("ca", written.ca)?,
        identity: file("cert", written.cert)?.zip(file("key", written.key)?),
        server_name: written.server_name.map(|name| name.0),
        insecure: written.insecure,
    })
}

fn expect(written: written::Expect) -> Result<Expect, PlaybookError> {
    forbid(written.body_contains.as_deref() == Some(""), "body_contains", "is empty, and so would match anything")?;
    let status = written.status.into_iter().flat_map(OneOrMore::into_vec).map(|code| code.0 as u16).collect();
    Ok(Expect { status, body_contains: written.body_contains })
}

fn baseline(written: Option<Either<Span, written::Baseline>>) -> Baseline {
    let written = match written {
        Some(Either::Short(duration)) => written::Baseline { duration: Some(duration), min_availability: None },
        Some(Either::Keyed(baseline)) => baseline,
        None => written::Baseline::default(),
    };
    Baseline {
        duration: span_or(written.duration, 10),
        min_availability: written.min_availability.map_or(1.0, |share| share.0),
    }
}

fn recovery(written: written::Recovery) -> Result<Recovery, PlaybookError> {
    let (settle, timeout) = (span_or(written.settle, 10), span_or(written.timeout, 600));
    let message =
        format!("must be longer than `settle` ({}), or nothing could recover", humantime::format_duration(settle));
    forbid(timeout <= settle, "timeout", message)?;
    Ok(Recovery { settle, timeout, allow_assisted: written.allow_assisted })
}

fn abort(written: written::Abort) -> Result<Abort, PlaybookError> {
    let error_rate = written.error_rate.map(|rate| match rate {
        Either::Short(above) => written::ErrorRate { above, over: None },
        Either::Keyed(rate) => rate,
    });
    let error_rate = error_rate.map(|rate| ErrorRate { above: rate.above.0, over: span_or(rate.over, 10) });
    forbid(
        error_rate.is_some_and(|rate| rate.above >= 1.0),
        "error_rate",
        "can never be above 100%; give a lower share",
    )?;
    Ok(Abort {
        gap: written.gap.map(|span| span.0),
        error_rate,
        max_duration: written.max_duration.map(|span| span.0),
        check: written.check.map(outside_check).transpose().under("check")?,
    })
}

fn outside_check(written: written::Check) -> Result<Check, PlaybookError> {
    let probe = match (written.url, written.command) {
        (Some(address), None) => CheckProbe::Url {
            url: url(address).under("url")?,
            headers: headers(written.headers).under("headers")?,
            expect: expect(written.expect.unwrap_or_default()).under("expect")?,
        },
        (None, Some(command)) => {
            forbid(!written.headers.is_empty(), "headers", "applies only to a `url`")?;
            forbid(written.expect.is_some(), "expect", "applies only to a `url`; a command passes by exiting with 0")?;
            CheckProbe::Command(steps::plain_command(command).under("command")?)
        }
        _ => return Err(PlaybookError::new("expected either a `url` or a `command`")),
    };
    Ok(Check { probe, every: span_or(written.every, 5), timeout: span_or(written.timeout, 5) })
}

fn safety(written: written::Safety) -> Result<Safety, PlaybookError> {
    Ok(Safety {
        context: written.context.map(|name| name.0),
        cluster_uid: written.cluster_uid.map(|uid| uid.0),
        max_nodes: written.max_nodes.map_or(1, |count| count.0 as usize),
        window: written.window.map(window).transpose().under("window")?,
        allow_delete: written.allow_delete,
        allow_control_plane: written.allow_control_plane,
        allow_own_node: written.allow_own_node,
        allow_empty_selector: written.allow_empty_selector,
        allow_stale_marks: written.allow_stale_marks,
    })
}

fn window(written: written::Window) -> Result<Window, PlaybookError> {
    let days: Vec<_> = match written.days {
        Some(days) => days.into_vec().into_iter().map(|day| day.0).collect(),
        None => chrono::WeekdaySet::ALL.iter(chrono::Weekday::Mon).collect(),
    };
    forbid(days.is_empty(), "days", "is empty, so the window would never open")?;
    let (from, to) = (written.from.0, written.to.0);
    forbid(from == to && from != chrono::NaiveTime::MIN, "to", "is the same as `from`; a whole day is 00:00 to 24:00")?;
    let except: Vec<_> = written.except.into_iter().flat_map(OneOrMore::into_vec).map(|date| date.0).collect();
    forbid(except.len() > 1000, "except", "expected at most 1000 dates")?;
    Ok(Window { days, from, to, timezone: written.timezone.0, except })
}

fn webhook(written: written::Webhook) -> Result<Webhook, PlaybookError> {
    Ok(Webhook {
        url: url(written.url).under("url")?,
        slack: written.format == Some(written::Format::Slack),
        headers: headers(written.headers).under("headers")?,
    })
}
