//! A target's defaults, and the keys that cannot stand together. Playbooks and `gameday probe` both come through here.

use std::path::Path;
use std::time::Duration;

use super::check::span_or;
use super::checked::{Secret, Target, Tls};
use super::error::{PlaybookError, Segment, Under};
use super::forms::Either;
use super::protocols::{self, Misfit};
use super::{values, written};
use crate::model::{Connections, Objectives, ProtocolKind};

/// The most requests a second that all targets together may send through the API server.
pub const API_PROXY_RATE: f64 = 50.0;
/// Requests a second.
pub const DEFAULT_RATE: f64 = 100.0;
const DEFAULT_POOL: usize = 16;
/// The slots a second into which the time of a target that sends nothing is cut.
const ENDPOINT_RATE: f64 = 1000.0;

/// A combination of a target's keys that cannot work, or in which one of them would be ignored.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Conflict {
    Misfit(Misfit),
    NoAddress,
    NoService,
    PathBesideUrl,
    SchemeBesideUrl,
    ViaBesideUrl,
    TlsBesideVia,
    TlsWithoutScheme,
    /// The key is about kept connections.
    WithoutReuse(&'static str),
    CredentialsBesideVia,
    BodyOfHead,
    HalfAnIdentity,
    TlsOnPlainUrl,
    TlsOnPlainGrpc,
    CaBesideInsecure,
    ReuseBesideVia,
}

/// Every conflict that the target has.
pub fn conflicts(target: &written::Target) -> Vec<Conflict> {
    let has_url = target.url.is_some();
    let has_via = target.via.is_some();
    let tls = target.tls.as_ref();
    let protocol = protocols::stated(target).unwrap_or_default();
    let is_http = matches!(protocol, ProtocolKind::Http | ProtocolKind::Http2);
    let reuses = connections(target, protocol) == Connections::Reused;
    let is_head = target.method.as_ref().is_some_and(|method| method.0.eq_ignore_ascii_case("HEAD"));
    let has_credentials = target.headers.0.iter().any(|(name, _)| {
        name.eq_ignore_ascii_case("authorization") || name.to_ascii_lowercase().starts_with("impersonate-")
    });
    let rules = [
        (Conflict::NoService, protocol == ProtocolKind::None && target.service.is_none()),
        (Conflict::NoAddress, !has_url && target.service.is_none()),
        (Conflict::PathBesideUrl, has_url && target.path.is_some()),
        (Conflict::SchemeBesideUrl, has_url && target.scheme.is_some()),
        (Conflict::ViaBesideUrl, has_url && has_via),
        (Conflict::TlsBesideVia, has_via && tls.is_some()),
        (
            Conflict::TlsWithoutScheme,
            is_http && !has_url && tls.is_some() && target.scheme != Some(written::Scheme::Https),
        ),
        (Conflict::TlsOnPlainUrl, tls.is_some() && has_scheme(target, "http")),
        (Conflict::TlsOnPlainGrpc, tls.is_some() && has_scheme(target, "grpc")),
        (Conflict::WithoutReuse("pool"), target.pool.is_some() && !reuses),
        (Conflict::WithoutReuse("keepalive"), target.keepalive.is_some() && !reuses),
        (Conflict::WithoutReuse("backoff"), target.backoff.is_some() && !reuses),
        (Conflict::WithoutReuse("balance"), target.balance.is_some() && !reuses),
        (Conflict::CredentialsBesideVia, has_via && has_credentials),
        (Conflict::BodyOfHead, is_head && target.expect.body_contains.is_some()),
        (Conflict::HalfAnIdentity, tls.is_some_and(|tls| tls.cert.is_some() != tls.key.is_some())),
        (Conflict::CaBesideInsecure, tls.is_some_and(|tls| tls.ca.is_some() && tls.insecure)),
        (Conflict::ReuseBesideVia, has_via && reuses),
    ];
    let broken = rules.into_iter().filter(|(_, applies)| *applies).map(|(conflict, _)| conflict);
    protocols::misfits(target, protocol).map(Conflict::Misfit).chain(broken).collect()
}

/// Whether a target's URL is known to have this scheme. One in a variable is known only where that is set.
fn has_scheme(target: &written::Target, scheme: &str) -> bool {
    let text = match &target.url {
        None => return false,
        Some(Either::Short(literal)) => literal.clone(),
        Some(Either::Keyed(from)) => Secret::Env(from.env.0.clone()).reveal().unwrap_or_default(),
    };
    url::Url::parse(&text).is_ok_and(|url| url.scheme() == scheme)
}

/// What the target asks for, or else what the protocol's clients do.
fn connections(target: &written::Target, protocol: ProtocolKind) -> Connections {
    match target.connections {
        Some(written::Connections::Reused) => Connections::Reused,
        None if protocol.is_multiplexed() => Connections::Reused,
        Some(written::Connections::Fresh) | None => Connections::Fresh,
    }
}

impl Conflict {
    /// Whether a playbook that has it is still valid, and runs with a warning.
    pub fn is_tolerated(self) -> bool {
        matches!(self, Self::TlsOnPlainUrl | Self::CaBesideInsecure | Self::ReuseBesideVia)
    }

    /// The conflict in a playbook's words, under the key to change.
    pub fn to_error(self) -> PlaybookError {
        let (keys, message): (&[&str], _) = match self {
            Self::Misfit(misfit) => return misfit_error(misfit),
            Self::NoService => (&[], "`protocol: none` watches a Service's endpoints, and so needs a `service`"),
            Self::NoAddress => (&[], "a target needs a `service`, a `url`, or both"),
            Self::PathBesideUrl => (&["path"], "is not used with `url`; put the path in the URL"),
            Self::SchemeBesideUrl => (&["scheme"], "is not used with `url`, which has its own"),
            Self::ViaBesideUrl => (&["via"], "goes to the `service`; remove either `via` or `url`"),
            Self::TlsBesideVia => (&["tls"], "is not used with `via`: the API server makes the connection"),
            Self::TlsWithoutScheme => (&["tls"], "needs `scheme: https` or an https `url`"),
            Self::WithoutReuse(key) => (&[key], "applies only with `connections: reused`"),
            Self::CredentialsBesideVia => (
                &["headers"],
                "the API server would take Authorization and Impersonate headers for its own; use a `url` or --in-cluster",
            ),
            Self::BodyOfHead => (&["expect"], "the answer to HEAD has no body; use GET, or remove `body_contains`"),
            Self::HalfAnIdentity => (&["tls"], "a client certificate needs both `cert` and `key`"),
            Self::TlsOnPlainUrl => (&["tls"], "is ignored, since the `url` is http://; use https://, or remove `tls`"),
            Self::TlsOnPlainGrpc => (&["tls"], "needs a grpcs:// `url`"),
            Self::CaBesideInsecure => {
                (&["tls", "ca"], "is ignored, since `insecure` accepts any certificate; remove one of them")
            }
            Self::ReuseBesideVia => {
                (&["connections"], "is ignored, since with `via` the API server makes the connections; remove it")
            }
        };
        PlaybookError::new(message).under_path(keys.iter().copied().map(Segment::from))
    }
}

fn misfit_error(Misfit { key, protocol, fits }: Misfit) -> PlaybookError {
    let way_out = match (key, protocol) {
        ("headers", ProtocolKind::Grpc) => "write `metadata`".to_owned(),
        ("body", ProtocolKind::Grpc) => "write `message`, in base64".to_owned(),
        ("body", ProtocolKind::Tcp) => "write `send`".to_owned(),
        ("scheme", ProtocolKind::Grpc | ProtocolKind::Tcp) => "`tls: {}` turns TLS on".to_owned(),
        _ => format!("it is for {}", Vec::from_iter(fits.iter().map(|kind| kind.name())).join(", ")),
    };
    let message = format!("does not apply to `protocol: {}`; {way_out}", protocol.name());
    PlaybookError::new(message).under_path(key.split('.').map(Segment::from))
}

/// Fills in a target's defaults, once its conflicts have been dealt with. Its files are relative to `folder`.
pub fn resolve(
    mut written: written::Target,
    default_rate: f64,
    shared: &written::Objectives,
    folder: &Path,
) -> Result<Target, PlaybookError> {
    let stated = protocols::stated(&written);
    let kind = stated.unwrap_or_default();
    let connections = connections(&written, kind);
    let protocol = protocols::take(kind, &mut written)?;
    let service = written.service.map(|service| service.0);
    let name = written.name.map(|name| name.0).or_else(|| service.as_ref().map(|service| service.name.clone()));
    let rate = written.rate.map_or(default_rate, |rate| rate.0);
    let pool = written.pool.map_or(if protocol.is_round_robin() { 1 } else { DEFAULT_POOL }, |pool| pool.0 as usize);
    // A client that stays with a dead pod fails once in each turn of the pool, and that is one gap.
    let merged_slots = if kind.stays_with_a_pod(connections) { (2 * pool).max(10) } else { 10 };
    let default_gap_merge = Duration::from_secs_f64((merged_slots as f64 / rate).max(1.0));
    let target = Target {
        name: name.ok_or_else(|| PlaybookError::new("the key `name` is missing"))?,
        service,
        url: written.url.map(values::trimmed_secret),
        path: written.path.map_or(Ok("/".into()), path).under("path")?,
        is_secure: written.scheme == Some(written::Scheme::Https)
            || (written.tls.is_some() && matches!(kind, ProtocolKind::Grpc | ProtocolKind::Tcp)),
        via_api_proxy: written.via.is_some(),
        rate,
        timeout: span_or(written.timeout, 1),
        connections,
        pool,
        tls: written.tls.map(|written| tls(written, folder)).unwrap_or_default(),
        merged_slots: written.gap_merge.is_none().then_some(merged_slots),
        gap_merge: written.gap_merge.map_or(default_gap_merge, |span| span.0),
        objectives: objectives(&written.objectives, shared),
        accept: written.accept.into_iter().map(|id| id.0).collect(),
        protocol,
        is_protocol_stated: stated.is_some(),
    };
    Ok(if target.sends_requests() { target } else { timed_by_endpoints(target) })
}

/// A target that sends nothing. Unless its objectives allow a gap, it may have none.
fn timed_by_endpoints(target: Target) -> Target {
    let Objectives { max_gap, min_availability, .. } = target.objectives;
    let max_gap = max_gap.or(min_availability.is_none().then_some(Duration::ZERO));
    Target {
        rate: ENDPOINT_RATE,
        timeout: Duration::ZERO,
        // One slot, so that a gap is open for as long as the latest slot has failed.
        gap_merge: Duration::from_secs_f64(ENDPOINT_RATE.recip()),
        merged_slots: None,
        objectives: Objectives { max_gap, max_p99: None, ..target.objectives },
        ..target
    }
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

fn tls(written: written::Tls, folder: &Path) -> Tls {
    Tls {
        ca: written.ca.map(|ca| folder.join(ca)),
        identity: written.cert.zip(written.key).map(|(cert, key)| (folder.join(cert), folder.join(key))),
        server_name: written.server_name.map(|name| name.0),
        insecure: written.insecure,
    }
}

/// The playbook's objectives, overridden key by key with the target's own.
fn objectives(own: &written::Objectives, shared: &written::Objectives) -> Objectives {
    Objectives {
        max_gap: own.max_gap.as_ref().or(shared.max_gap.as_ref()).map(|span| span.0),
        min_availability: own.min_availability.as_ref().or(shared.min_availability.as_ref()).map(|share| share.0),
        max_convergence: own.max_convergence.as_ref().or(shared.max_convergence.as_ref()).map(|span| span.0),
        max_p99: own.max_p99.as_ref().or(shared.max_p99.as_ref()).map(|span| span.0),
    }
}
