//! A target's defaults, and the keys that cannot stand together. Playbooks and `gameday probe` both come through here.

use std::path::Path;
use std::time::Duration;

use super::check::span_or;
use super::checked::{Http, Protocol, Secret, Target, Tls};
use super::error::{PlaybookError, Segment, Under};
use super::forms::Either;
use super::{values, written};
use crate::model::{Connections, Objectives};

/// The most requests a second that all targets together may send through the API server.
pub const API_PROXY_RATE: f64 = 50.0;
/// Requests a second.
pub const DEFAULT_RATE: f64 = 100.0;
const DEFAULT_POOL: usize = 16;

/// A combination of a target's keys that cannot work, or in which one of them would be ignored.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Conflict {
    NoAddress,
    PathBesideUrl,
    SchemeBesideUrl,
    ViaBesideUrl,
    TlsBesideVia,
    TlsWithoutScheme,
    PoolWithoutReuse,
    CredentialsBesideVia,
    BodyOfHead,
    HalfAnIdentity,
    TlsOnPlainUrl,
    CaBesideInsecure,
    ReuseBesideVia,
}

/// Every conflict that the target has.
pub fn conflicts(target: &written::Target) -> Vec<Conflict> {
    let has_url = target.url.is_some();
    let has_via = target.via.is_some();
    let tls = target.tls.as_ref();
    let reuses = target.connections == written::Connections::Reused;
    let is_head = target.method.as_ref().is_some_and(|method| method.0 == http::Method::HEAD);
    let has_credentials = target.headers.0.iter().any(|(name, _)| {
        name.eq_ignore_ascii_case("authorization") || name.to_ascii_lowercase().starts_with("impersonate-")
    });
    let rules = [
        (Conflict::NoAddress, !has_url && target.service.is_none()),
        (Conflict::PathBesideUrl, has_url && target.path.is_some()),
        (Conflict::SchemeBesideUrl, has_url && target.scheme.is_some()),
        (Conflict::ViaBesideUrl, has_url && has_via),
        (Conflict::TlsBesideVia, has_via && tls.is_some()),
        (Conflict::TlsWithoutScheme, !has_url && tls.is_some() && target.scheme != Some(written::Scheme::Https)),
        (Conflict::TlsOnPlainUrl, tls.is_some() && target.url.as_ref().is_some_and(is_plain_url)),
        (Conflict::PoolWithoutReuse, target.pool.is_some() && !reuses),
        (Conflict::CredentialsBesideVia, has_via && has_credentials),
        (Conflict::BodyOfHead, is_head && target.expect.body_contains.is_some()),
        (Conflict::HalfAnIdentity, tls.is_some_and(|tls| tls.cert.is_some() != tls.key.is_some())),
        (Conflict::CaBesideInsecure, tls.is_some_and(|tls| tls.ca.is_some() && tls.insecure)),
        (Conflict::ReuseBesideVia, has_via && reuses),
    ];
    rules.into_iter().filter(|(_, applies)| *applies).map(|(conflict, _)| conflict).collect()
}

/// Whether a URL is known to be http://. One in a variable is known only where that is set.
fn is_plain_url(url: &written::Secret) -> bool {
    let text = match url {
        Either::Short(literal) => literal.clone(),
        Either::Keyed(from) => Secret::Env(from.env.0.clone()).reveal().unwrap_or_default(),
    };
    url::Url::parse(&text).is_ok_and(|url| url.scheme() == "http")
}

impl Conflict {
    /// Whether a playbook that has it is still valid, and runs with a warning.
    pub fn is_tolerated(self) -> bool {
        matches!(self, Self::TlsOnPlainUrl | Self::CaBesideInsecure | Self::ReuseBesideVia)
    }

    /// The conflict in a playbook's words, under the key to change.
    pub fn to_error(self) -> PlaybookError {
        let (keys, message): (&[&str], _) = match self {
            Self::NoAddress => (&[], "a target needs a `service`, a `url`, or both"),
            Self::PathBesideUrl => (&["path"], "is not used with `url`; put the path in the URL"),
            Self::SchemeBesideUrl => (&["scheme"], "is not used with `url`, which has its own"),
            Self::ViaBesideUrl => (&["via"], "goes to the `service`; remove either `via` or `url`"),
            Self::TlsBesideVia => (&["tls"], "is not used with `via`: the API server makes the connection"),
            Self::TlsWithoutScheme => (&["tls"], "needs `scheme: https` or an https `url`"),
            Self::PoolWithoutReuse => (&["pool"], "applies only with `connections: reused`"),
            Self::CredentialsBesideVia => (
                &["headers"],
                "the API server would take Authorization and Impersonate headers for its own; use a `url` or --in-cluster",
            ),
            Self::BodyOfHead => (&["expect"], "the answer to HEAD has no body; use GET, or remove `body_contains`"),
            Self::HalfAnIdentity => (&["tls"], "a client certificate needs both `cert` and `key`"),
            Self::TlsOnPlainUrl => (&["tls"], "is ignored, since the `url` is http://; use https://, or remove `tls`"),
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

/// Fills in a target's defaults, once its conflicts have been dealt with. Its files are relative to `folder`.
pub fn resolve(
    written: written::Target,
    default_rate: f64,
    shared: &written::Objectives,
    folder: &Path,
) -> Result<Target, PlaybookError> {
    let service = written.service.map(|service| service.0);
    let name = written.name.map(|name| name.0).or_else(|| service.as_ref().map(|service| service.name.clone()));
    let rate = written.rate.map_or(default_rate, |rate| rate.0);
    Ok(Target {
        name: name.ok_or_else(|| PlaybookError::new("the key `name` is missing"))?,
        service,
        url: written.url.map(values::trimmed_secret),
        path: written.path.map_or(Ok("/".into()), path).under("path")?,
        https: written.scheme == Some(written::Scheme::Https),
        via_api_proxy: written.via.is_some(),
        rate,
        timeout: span_or(written.timeout, 1),
        connections: match written.connections {
            written::Connections::Fresh => Connections::Fresh,
            written::Connections::Reused => Connections::Reused,
        },
        pool: written.pool.map_or(DEFAULT_POOL, |pool| pool.0 as usize),
        tls: written.tls.map(|written| tls(written, folder)).unwrap_or_default(),
        gap_merge: written.gap_merge.map_or(Duration::from_secs_f64((10.0 / rate).max(1.0)), |span| span.0),
        objectives: objectives(&written.objectives, shared),
        accept: written.accept.into_iter().map(|id| id.0).collect(),
        protocol: Protocol::Http(Http {
            method: written.method.map_or(http::Method::GET, |method| method.0),
            headers: values::headers(written.headers).under("headers")?,
            body: written.body.map(values::secret),
            expect: values::expect(written.expect),
            backend_header: written.backend_header.map(|name| name.0),
        }),
    })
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
