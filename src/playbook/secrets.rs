//! What in a playbook is secret, and how it is kept out of everything written.

use anyhow::Result;
use http::HeaderName;
use url::Url;

use super::checked::{CheckProbe, Playbook, Secret};
use crate::model::{HIDDEN, Redactor};

/// A part of a secret that is shorter than this is too likely to be an ordinary word.
const SHORTEST_PART: usize = 8;
/// The same for a URL's path, whose words are often the Service's own name.
const SHORTEST_PATH: usize = 16;

/// Where a value stands, which decides how much of a literal is secret.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Url,
    /// Its path is the credential.
    Webhook,
    CredentialHeader,
    Other,
}

impl Playbook {
    /// Fails if a variable that the playbook reads is not set.
    pub fn check_variables(&self) -> Result<()> {
        self.values().into_iter().try_for_each(|(_, secret)| secret.reveal().map(drop))
    }

    /// What hides the playbook's secrets: those written in it, and those of its variables that are set.
    pub fn redactor(&self) -> Redactor {
        let mut credentials = self.literal_secrets();
        let mut others = Vec::new();
        for (place, secret) in self.values() {
            let (Secret::Env(_), Ok(value)) = (secret, secret.reveal()) else { continue };
            let (long, short): (Vec<_>, Vec<_>) =
                credentials_in(place, &value).into_iter().partition(|part| part.len() >= SHORTEST_PART);
            credentials.extend(long);
            others.extend(short);
            others.extend(spellings(place, &value));
        }
        Redactor::new(credentials, others)
    }

    /// The credentials that are written in the playbook itself, longest first.
    pub fn literal_secrets(&self) -> Vec<String> {
        let literals = self.values().into_iter().flat_map(|(place, secret)| match secret {
            Secret::Literal(text) => credentials_in(place, text),
            Secret::Env(_) => Vec::new(),
        });
        let paths = self.targets.iter().flat_map(|target| query_credentials(&target.path));
        longest_first(literals.chain(paths).collect())
    }

    /// The environment variables that it reads.
    pub fn variables(&self) -> std::collections::BTreeSet<&str> {
        let names = self.values().into_iter().filter_map(|(_, secret)| match secret {
            Secret::Env(name) => Some(name.as_str()),
            Secret::Literal(_) => None,
        });
        names.collect()
    }

    fn values(&self) -> Vec<(Place, &Secret)> {
        let mut values: Vec<_> = self.control.iter().map(|url| (Place::Url, url)).collect();
        let mut headers: Vec<&(HeaderName, Secret)> = Vec::new();
        for target in &self.targets {
            values.extend(target.url.iter().map(|url| (Place::Url, url)));
            values.extend(target.protocol.content().map(|content| (Place::Other, content)));
            headers.extend(target.protocol.headers());
        }
        if let Some(CheckProbe::Url { url, headers: own, .. }) = self.abort.check.as_ref().map(|check| &check.probe) {
            values.push((Place::Url, url));
            headers.extend(own);
        }
        if let Some(prometheus) = &self.prometheus {
            values.push((Place::Url, &prometheus.url));
            headers.extend(&prometheus.headers);
        }
        for webhook in &self.notify {
            values.push((Place::Webhook, &webhook.url));
            headers.extend(&webhook.headers);
        }
        let place =
            |name: &HeaderName| if names_a_credential(name.as_str()) { Place::CredentialHeader } else { Place::Other };
        values.extend(headers.into_iter().map(|(name, value)| (place(name), value)));
        values
    }
}

/// A variable's value, and the parts and forms of it that a program or a server may print.
fn spellings(place: Place, value: &str) -> Vec<String> {
    let mut found = vec![value.trim().to_owned()];
    found.extend(value.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_PART).map(str::to_owned));
    if let (Place::Url | Place::Webhook, Ok(url)) = (place, Url::parse(value)) {
        let paths = url.path().split('/').chain([url.path()]).filter(|path| may_be_a_token(path));
        found.extend(paths.flat_map(|path| [path.to_owned(), decoded(path)]));
        found.extend(url.domain().filter(|domain| domain.contains('.')).map(str::to_owned));
        found.push(url.into());
    }
    found
}

/// Whether a part of a URL's path is long, or is no plain word.
fn may_be_a_token(part: &str) -> bool {
    let is_plain = !part.chars().any(|c| c.is_ascii_digit() || c.is_ascii_uppercase());
    part.len() >= if is_plain { SHORTEST_PATH } else { SHORTEST_PART }
}

fn longest_first(mut values: Vec<String>) -> Vec<String> {
    values.retain(|value| !value.is_empty() && !value.contains(HIDDEN));
    values.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
    values.dedup();
    values
}

pub(super) fn names_a_credential(name: &str) -> bool {
    let name = name.to_lowercase();
    let parts = ["authorization", "cookie", "token", "secret", "passw", "apikey", "signature", "credential", "session"];
    let words = ["auth", "key", "sig", "jwt", "pwd"];
    parts.iter().any(|part| name.contains(part)) || name.split(['-', '_', '.']).any(|word| words.contains(&word))
}

fn credentials_in(place: Place, text: &str) -> Vec<String> {
    match place {
        Place::Url => url_credentials(text),
        Place::Webhook => {
            let path =
                Url::parse(text).map(|url| url.path().to_owned()).ok().filter(|path| path.len() >= SHORTEST_PATH);
            url_credentials(text).into_iter().chain(path).chain([text.to_owned()]).collect()
        }
        // The token of `Bearer token`, and each cookie's value, may turn up alone.
        Place::CredentialHeader => {
            let parts =
                text.split([' ', ';']).map(|part| part.trim_end_matches('=').rsplit('=').next().unwrap_or(part));
            parts.filter(|part| part.len() >= SHORTEST_PART).chain([text]).map(Into::into).collect()
        }
        Place::Other => Vec::new(),
    }
}

fn url_credentials(text: &str) -> Vec<String> {
    let mut found = query_credentials(text);
    if let Ok(url) = Url::parse(text) {
        // With no password, the user name is the token.
        let encoded = url.password().unwrap_or(url.username());
        found.extend([encoded.to_owned(), decoded(encoded)]);
    }
    found
}

/// Short values under harmless names are left: scrubbing the `1` of `?page=1` would garble everything.
fn query_credentials(text: &str) -> Vec<String> {
    let query = text.split('#').next().and_then(|text| text.split_once('?')).map_or("", |(_, query)| query);
    let pairs = query.split('&').map(|pair| pair.split_once('=').unwrap_or(("", pair)));
    let secret = pairs.filter(|(name, value)| names_a_credential(name) || value.len() >= 16);
    secret.flat_map(|(_, value)| [value.to_owned(), decoded(value)]).collect()
}

fn decoded(text: &str) -> String {
    percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// A URL, or a path, without its user, password, query values and fragment.
pub fn redact_url(text: &str) -> String {
    let address = match Url::parse(text) {
        Ok(mut url) if url.has_host() => {
            let _ = (url.set_username(""), url.set_password(None));
            url.into()
        }
        _ if text.starts_with('/') => text.to_owned(),
        // No part of it is known to be safe.
        _ => return HIDDEN.to_owned(),
    };
    let address = address.split('#').next().unwrap_or_default();
    let Some((base, query)) = address.split_once('?') else { return address.to_owned() };
    let hide = |pair: &str| pair.split_once('=').map_or(HIDDEN.to_owned(), |(name, _)| format!("{name}={HIDDEN}"));
    format!("{base}?{}", query.split('&').map(hide).collect::<Vec<_>>().join("&"))
}
