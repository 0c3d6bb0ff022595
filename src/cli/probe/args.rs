//! The flags of `gameday probe`, and the target that they describe.

use std::path::{Path, PathBuf};
use std::time::Duration;

use http::HeaderName;

use crate::playbook::target::{self, Conflict};
use crate::playbook::{self, Either, OneOrMore, Target, scalars, written};
use crate::terminal::exit::Failure;

#[derive(clap::Args)]
#[command(after_help = "Exits 1 if a request failed, 5 if none did but over 1% went unmeasured, and otherwise 0.")]
pub struct Args {
    /// Where to send requests, such as http://localhost:8080/healthz
    pub url: String,
    /// Requests a second
    #[arg(long, value_name = "N", default_value = "100", value_parser = playbook::rate)]
    rate: f64,
    /// How long to send for; Ctrl-C ends it early
    #[arg(long, default_value = "10s", value_parser = playbook::positive_span)]
    pub duration: Duration,
    /// How long each request may take
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = playbook::positive_span)]
    timeout: Duration,
    /// Whether requests share connections
    #[arg(long, value_enum, default_value_t)]
    connections: ConnectionsFlag,
    /// How many connections `reused` holds [default: 16]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=10_000))]
    pool: Option<u16>,
    /// Failures closer together than this share a gap [default: 1s, or 10 slots if longer]
    #[arg(long, value_name = "DURATION", value_parser = playbook::positive_span)]
    gap_merge: Option<Duration>,
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
    /// Also write every outcome to a new file, as a run's journal holds them
    #[arg(long, value_name = "FILE")]
    pub record: Option<PathBuf>,

    /// The HTTP method
    #[arg(short = 'X', long, default_value = "GET", value_parser = playbook::method, help_heading = "Request")]
    method: http::Method,
    /// A header; may be repeated
    #[arg(short = 'H', long, value_name = "NAME: VALUE", help_heading = "Request")]
    header: Vec<String>,
    /// A header whose value is in an environment variable; may be repeated
    #[arg(long, value_name = "NAME=VARIABLE", help_heading = "Request")]
    header_env: Vec<String>,
    /// The request's body
    #[arg(long, value_name = "TEXT", help_heading = "Request")]
    body: Option<String>,

    /// The statuses that count as success [default: any 2xx]
    #[arg(long, value_name = "CODE,...", value_delimiter = ',', help_heading = "Response")]
    #[arg(value_parser = clap::value_parser!(u16).range(100..=599))]
    expect_status: Vec<u16>,
    /// Text that the body must contain
    #[arg(long, value_name = "TEXT", help_heading = "Response")]
    expect_body: Option<String>,
    /// A response header that names the backend, to count who got the traffic
    #[arg(long, value_name = "NAME", help_heading = "Response")]
    backend_header: Option<HeaderName>,

    /// Trust this PEM authority, and no other
    #[arg(long, value_name = "FILE", help_heading = "TLS")]
    ca: Option<PathBuf>,
    /// A PEM client certificate
    #[arg(long, value_name = "FILE", requires = "key", help_heading = "TLS")]
    cert: Option<PathBuf>,
    /// The client certificate's PEM key
    #[arg(long, value_name = "FILE", requires = "cert", help_heading = "TLS")]
    key: Option<PathBuf>,
    /// The name to ask for and verify, if not the URL's
    #[arg(long, value_name = "NAME", help_heading = "TLS")]
    server_name: Option<String>,
    /// Accept any certificate
    #[arg(long, help_heading = "TLS")]
    insecure: bool,
}

/// The values of `--connections`.
#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum ConnectionsFlag {
    /// A new connection for every request, which tests routing.
    #[default]
    Fresh,
    /// A fixed set of kept-alive connections, as long-lived clients hold.
    Reused,
}

impl Args {
    /// The target that the flags describe. It refuses every conflict, also those that a playbook is only warned of.
    pub fn target(&self) -> Result<Target, Failure> {
        if !self.url.contains("://") {
            return Err(Failure::usage("the URL must start with http:// or https://"));
        }
        let written = self.written()?;
        if let Some(conflict) = target::conflicts(&written).first() {
            return Err(Failure::usage(in_flags(*conflict)));
        }
        Ok(target::resolve(written, self.rate, &written::Objectives::default(), Path::new(""))?)
    }

    /// The flags as a playbook would have them.
    fn written(&self) -> Result<written::Target, Failure> {
        let variable = |name| Either::Keyed(written::FromEnvironment { env: scalars::Variable(name) });
        let literal = self.header.iter().map(|text| header(text, ':', Either::Short, "--header 'Name: value'"));
        let from_env = self.header_env.iter().map(|text| header(text, '=', variable, "--header-env Name=VARIABLE"));
        let has_tls = self.ca.is_some() || self.cert.is_some() || self.server_name.is_some() || self.insecure;
        let statuses = self.expect_status.iter().map(|status| scalars::Whole((*status).into()));
        Ok(written::Target {
            name: Some(scalars::Line(playbook::redact_url(&self.url))),
            url: Some(Either::Short(self.url.clone())),
            timeout: Some(scalars::Span(self.timeout)),
            connections: match self.connections {
                ConnectionsFlag::Fresh => written::Connections::Fresh,
                ConnectionsFlag::Reused => written::Connections::Reused,
            },
            pool: self.pool.map(|pool| scalars::Whole(pool.into())),
            method: Some(scalars::Method(self.method.clone())),
            headers: written::Headers(literal.chain(from_env).collect::<Result<_, _>>()?),
            body: self.body.clone().map(Either::Short),
            tls: has_tls.then(|| written::Tls {
                ca: self.ca.clone(),
                cert: self.cert.clone(),
                key: self.key.clone(),
                server_name: self.server_name.clone().map(scalars::Line),
                insecure: self.insecure,
            }),
            expect: written::Expect {
                status: Some(OneOrMore::More(statuses.collect())),
                body_contains: self.expect_body.clone(),
            },
            gap_merge: self.gap_merge.map(scalars::Span),
            backend_header: self.backend_header.clone().map(scalars::HeaderName),
            ..written::Target::default()
        })
    }
}

/// A conflict in the words of the flags that make it. One that has none is said in a playbook's.
fn in_flags(conflict: Conflict) -> String {
    match conflict {
        Conflict::TlsOnPlainUrl => "the TLS flags need an https:// URL".into(),
        Conflict::CaBesideInsecure => "--ca cannot be used with --insecure, which accepts any certificate".into(),
        Conflict::PoolWithoutReuse => "--pool needs --connections reused".into(),
        Conflict::BodyOfHead => "the answer to HEAD has no body".into(),
        other => other.to_error().to_string(),
    }
}

/// Splits a header flag. clap does not, since its errors would quote a secret.
fn header(
    text: &str,
    between: char,
    value: fn(String) -> written::Secret,
    form: &str,
) -> Result<(String, written::Secret), Failure> {
    match text.split_once(between) {
        Some((name, rest)) if scalars::header_name(name.trim()).is_ok() => {
            Ok((name.trim().to_owned(), value(rest.trim().to_owned())))
        }
        _ => Err(Failure::usage(format!("a header is not of the form {form}"))),
    }
}
