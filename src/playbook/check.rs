//! From what was written to what will run: defaults, limits, and keys that depend on each other.

use std::path::Path;
use std::time::Duration;

use super::checked::*;
use super::error::{PlaybookError, Under, forbid};
use super::forms::{Either, OneOrMore};
use super::scalars::{MAX_RATE, Span};
use super::target::{self, API_PROXY_RATE, DEFAULT_RATE};
use super::{pods, protocols, steps, values, written};
use crate::k8s::objects::Selector;
use crate::model::{ProtocolKind, Recovery};

pub const MAX_TARGETS: usize = 1000;
const MAX_STEPS: usize = 1000;

/// Says whether a file that the playbook names can be read.
pub type Readable<'a> = &'a dyn Fn(&Path) -> std::io::Result<()>;

/// Where the files that a playbook names are.
pub struct Files<'a> {
    pub folder: &'a Path,
    pub readable: Readable<'a>,
}

/// What a playbook is read for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Drill,
    /// It needs no steps, and those that it has are checked and dropped.
    Watch,
}

/// Checks a whole playbook. Its errors and warnings have a key path, but no position yet.
pub fn playbook(written: written::Playbook, files: &Files<'_>, purpose: Purpose) -> Result<Playbook, PlaybookError> {
    let warnings = warnings(&written.targets);
    let written::RunObjectives { max_gap, min_availability, max_convergence, max_p99, bystanders, max_time_to_alert } =
        written.objectives;
    if written.prometheus.is_none() {
        let message = "needs `prometheus: {url: ...}`";
        forbid(max_time_to_alert.is_some(), "max_time_to_alert", message).under("objectives")?;
        forbid(written.abort.alerts.is_some(), "alerts", message).under("abort")?;
    }
    let shared = written::Objectives { max_gap, min_availability, max_convergence, max_p99 };
    let targets = targets(written.targets, &shared, files).under("targets")?;
    let recovery = recovery(written.recovery).under("recovery")?;
    let count = written.steps.len();
    let is_empty = count == 0 && purpose == Purpose::Drill;
    forbid(is_empty || count > MAX_STEPS, "steps", format!("expected 1 to {MAX_STEPS} steps, found {count}"))?;
    let webhooks = written.notify.map(OneOrMore::into_vec).unwrap_or_default();
    Ok(Playbook {
        name: written.name.0,
        hypothesis: written.hypothesis.map(|text| text.trim().to_owned()),
        probes: written.probes.map(pods::probes).transpose().under("probes")?,
        runner: pods::pod(written.runner).under("runner")?,
        control: written.control.map(url).transpose().under("control")?,
        baseline: baseline(written.baseline),
        steps: each(written.steps, |step| steps::step(step, &targets, &recovery)).under("steps")?,
        abort: abort(written.abort).under("abort")?,
        safety: safety(written.safety).under("safety")?,
        notify: each(webhooks, webhook).under("notify")?,
        prometheus: written.prometheus.map(|it| prometheus(it, max_time_to_alert)).transpose().under("prometheus")?,
        max_bystander_down: bystanders.map(|bystanders| bystanders.max_down.0),
        targets,
        recovery,
        warnings,
        redacted: String::new(),
        source: Secret::Literal(String::new()),
    })
}

fn each<T, U>(items: Vec<T>, check: impl Fn(T) -> Result<U, PlaybookError>) -> Result<Vec<U>, PlaybookError> {
    items.into_iter().enumerate().map(|(index, item)| check(item).under(index)).collect()
}

/// A duration that was written, or else its default in seconds.
pub fn span_or(span: Option<Span>, default_s: u64) -> Duration {
    span.map_or(Duration::from_secs(default_s), |span| span.0)
}

/// The keys that the targets have in vain, but may keep.
fn warnings(targets: &[written::Target]) -> Vec<PlaybookError> {
    let mut warnings = Vec::new();
    for (index, written) in targets.iter().enumerate() {
        let tolerated = target::conflicts(written).into_iter().filter(|conflict| conflict.is_tolerated());
        warnings.extend(tolerated.map(|conflict| conflict.to_error().under(index).under("targets")));
    }
    warnings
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
        check_target(&written, files)?;
        let default_rate = if written.via.is_some() { API_PROXY_RATE / proxied as f64 } else { DEFAULT_RATE };
        target::resolve(written, default_rate, shared, files.folder)
    })?;
    let (mut total, mut through_api) = (0.0, 0.0);
    for (index, target) in targets.iter().enumerate() {
        total += if target.sends_requests() { target.rate } else { 0.0 };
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

/// Refuses a target's conflicts, and holds it to the limits that a playbook has and a command line does not.
fn check_target(written: &written::Target, files: &Files<'_>) -> Result<(), PlaybookError> {
    if let Some(conflict) = target::conflicts(written).into_iter().find(|conflict| !conflict.is_tolerated()) {
        return Err(conflict.to_error());
    }
    let too_long = written.timeout.as_ref().is_some_and(|span| span.0 > Duration::from_mins(5));
    forbid(too_long, "timeout", "expected at most 5m for one request")?;
    values::check_headers(&written.headers).under("headers")?;
    values::check_headers(&written.metadata).under("metadata")?;
    let protocol = protocols::stated(written).unwrap_or_default();
    written.url.iter().try_for_each(|url| values::check_url(url, protocol)).under("url")?;
    written.tls.iter().try_for_each(|tls| check_tls_files(tls, files)).under("tls")?;
    values::check_expect(&written.expect).under("expect")
}

fn check_tls_files(tls: &written::Tls, files: &Files<'_>) -> Result<(), PlaybookError> {
    for (key, name) in [("ca", &tls.ca), ("cert", &tls.cert), ("key", &tls.key)] {
        let Some(name) = name else { continue };
        forbid(name.to_string_lossy().contains("-----BEGIN"), key, "expected a file's name, not its content")?;
        let path = files.folder.join(name);
        (files.readable)(&path)
            .map_err(|error| PlaybookError::new(format!("cannot read {}: {error}", path.display())))
            .under(key)?;
    }
    Ok(())
}

fn url(written: written::Secret) -> Result<Secret, PlaybookError> {
    values::check_url(&written, ProtocolKind::Http)?;
    Ok(values::trimmed_secret(written))
}

fn headers(written: written::Headers) -> Result<Vec<(http::HeaderName, Secret)>, PlaybookError> {
    values::check_headers(&written)?;
    values::headers(written)
}

fn expect(written: written::Expect) -> Result<Expect, PlaybookError> {
    values::check_expect(&written)?;
    values::http_expect(written)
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
        alerts: written.alerts.map(alert_labels).transpose().under("alerts")?,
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
            forbid(!written.headers.0.is_empty(), "headers", "applies only to a `url`")?;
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
        allow_isolate: written.allow_isolate,
        allow_preempt: written.allow_preempt,
        allow_fix: written.allow_fix,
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

fn prometheus(written: written::Prometheus, max_time_to_alert: Option<Span>) -> Result<Prometheus, PlaybookError> {
    Ok(Prometheus {
        url: url(written.url).under("url")?,
        headers: headers(written.headers).under("headers")?,
        matching: written.matching.map(alert_labels).transpose().under("match")?.unwrap_or_default(),
        max_time_to_alert: max_time_to_alert.map(|span| span.0),
    })
}

/// A pattern would be taken for a value, match nothing, and so guard nothing.
fn alert_labels(written: written::Labels) -> Result<Selector, PlaybookError> {
    match written {
        Either::Short(selector) => selector.parse().map_err(PlaybookError::new),
        Either::Keyed(labels) => {
            for (key, value) in &labels {
                let message =
                    "expected a plain value; for several, write `severity in (critical,page)` in place of the map";
                forbid(value.is_empty() || value.contains(['|', '*', '~']), key, message)?;
            }
            Ok(Selector::from(&labels))
        }
    }
}
