//! The flags of `gameday probe`, and the target that they describe.

use std::path::{Path, PathBuf};
use std::time::Duration;

use http::HeaderName;

use crate::model::ProtocolKind;
use crate::playbook::target::{self, Conflict};
use crate::playbook::{self, Either, OneOrMore, Target, scalars, written};
use crate::terminal::exit::Failure;

#[derive(clap::Args)]
#[command(after_help = "Exits 1 if a request failed, 5 if none did but over 1% went unmeasured, and otherwise 0.")]
pub struct Args {
    /// Where to send requests: http(s)://HOST/PATH, grpc(s)://HOST:PORT, tcp://HOST:PORT or dns://SERVER/NAME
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
    /// Whether requests share connections [default: reused for HTTP/2 and gRPC, and otherwise fresh]
    #[arg(long, value_enum)]
    connections: Option<ConnectionsFlag>,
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

    /// The HTTP method, or gRPC's package.Service/Method [default: GET, or the health check]
    #[arg(short = 'X', long, help_heading = "Request")]
    method: Option<String>,
    /// A header, or gRPC metadata; may be repeated
    #[arg(short = 'H', long, value_name = "NAME: VALUE", help_heading = "Request")]
    header: Vec<String>,
    /// A header whose value is in an environment variable; may be repeated
    #[arg(long, value_name = "NAME=VARIABLE", help_heading = "Request")]
    header_env: Vec<String>,
    /// The request's body
    #[arg(long, value_name = "TEXT", help_heading = "Request")]
    body: Option<String>,
    /// For TCP: text to send, in which \r, \n, \t, \0 and \\ are escapes
    #[arg(long, value_name = "TEXT", help_heading = "Request")]
    send: Option<String>,
    /// For gRPC and TCP: bytes to send
    #[arg(long, value_name = "BASE64", help_heading = "Request")]
    message: Option<String>,
    /// For gRPC: the service that the health check asks about
    #[arg(long, value_name = "NAME", value_parser = scalars::line, help_heading = "Request")]
    health_service: Option<String>,
    /// For DNS: the type of record [default: A]
    #[arg(long, value_name = "TYPE", value_parser = scalars::query_type, help_heading = "Request")]
    query_type: Option<scalars::RecordType>,
    /// For DNS [default: udp]
    #[arg(long, value_parser = ["udp", "tcp"], help_heading = "Request")]
    transport: Option<String>,

    /// Speak HTTP/2; in the clear, with prior knowledge
    #[arg(long, help_heading = "HTTP/2 and gRPC")]
    http2: bool,
    /// Ping after this much silence
    #[arg(long, value_name = "DURATION", value_parser = playbook::positive_span, help_heading = "HTTP/2 and gRPC")]
    keepalive: Option<Duration>,
    /// Give a connection up when a ping goes unanswered this long [default: 20s]
    #[arg(long, value_name = "DURATION", requires = "keepalive", help_heading = "HTTP/2 and gRPC")]
    #[arg(value_parser = playbook::positive_span)]
    keepalive_timeout: Option<Duration>,
    /// For gRPC: the first wait after a failed connect; 0s dials for each request [default: 1s]
    #[arg(long, value_name = "DURATION", value_parser = scalars::span, help_heading = "HTTP/2 and gRPC")]
    backoff: Option<Duration>,
    /// For gRPC: round_robin connects to every address of the name [default: pick_first]
    #[arg(long, value_parser = ["pick_first", "round_robin"], help_heading = "HTTP/2 and gRPC")]
    balance: Option<String>,

    /// The statuses that count as success [default: any 2xx, or gRPC's OK]
    #[arg(long, value_name = "CODE,...", value_delimiter = ',', help_heading = "Response")]
    #[arg(value_parser = scalars::status)]
    expect_status: Vec<u16>,
    /// Text that the body must contain
    #[arg(long, value_name = "TEXT", help_heading = "Response")]
    expect_body: Option<String>,
    /// For DNS: a record that the answer must have; may be repeated
    #[arg(long, value_name = "VALUE", help_heading = "Response")]
    expect_answer: Vec<String>,
    /// A response header that names the backend, to count who got the traffic
    #[arg(long, value_name = "NAME", help_heading = "Response")]
    backend_header: Option<HeaderName>,

    /// For TCP: use TLS, which the flags below also ask for
    #[arg(long, help_heading = "TLS")]
    tls: bool,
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
#[derive(Clone, Copy, clap::ValueEnum)]
enum ConnectionsFlag {
    /// A new connection for every request, which tests routing.
    Fresh,
    /// A fixed set of kept-alive connections, as long-lived clients hold.
    Reused,
}

impl Args {
    /// The target that the flags describe. It refuses every conflict, also those that a playbook is only warned of.
    pub fn target(&self) -> Result<Target, Failure> {
        if !self.url.contains("://") || self.protocol().is_none() {
            return Err(Failure::usage(
                "the URL must start with http://, https://, grpc://, grpcs://, tcp:// or dns://",
            ));
        }
        if self.http2 && !self.protocol().is_some_and(ProtocolKind::is_multiplexed) {
            return Err(Failure::usage("--http2 needs an http:// or https:// URL"));
        }
        let written = self.written()?;
        if let Some(conflict) = target::conflicts(&written).first() {
            return Err(Failure::usage(in_flags(*conflict)));
        }
        Ok(target::resolve(written, self.rate, &written::Objectives::default(), Path::new(""))?)
    }

    fn protocol(&self) -> Option<ProtocolKind> {
        let scheme = self.url.trim_start().split("://").next()?.to_ascii_lowercase();
        let by_scheme = ProtocolKind::ALL.into_iter().find(|kind| kind.schemes().contains(&scheme.as_str()))?;
        Some(if self.http2 && by_scheme == ProtocolKind::Http { ProtocolKind::Http2 } else { by_scheme })
    }

    /// The flags as a playbook would have them.
    fn written(&self) -> Result<written::Target, Failure> {
        let variable = |name| Either::Keyed(written::FromEnvironment { env: scalars::Variable(name) });
        let literal = self.header.iter().map(|text| header(text, ':', Either::Short, "--header 'Name: value'"));
        let from_env = self.header_env.iter().map(|text| header(text, '=', variable, "--header-env Name=VARIABLE"));
        let has_tls =
            self.tls || self.ca.is_some() || self.cert.is_some() || self.server_name.is_some() || self.insecure;
        let statuses = self.expect_status.iter().map(|status| scalars::Status(*status));
        let answers = self.expect_answer.iter().cloned().map(scalars::Line);
        let headers = written::Headers(literal.chain(from_env).collect::<Result<_, _>>()?);
        let (headers, metadata) = match self.protocol() {
            Some(ProtocolKind::Grpc) => (written::Headers::default(), headers),
            _ => (headers, written::Headers::default()),
        };
        Ok(written::Target {
            name: Some(scalars::Line(playbook::redact_url(&self.url))),
            url: Some(Either::Short(self.url.clone())),
            timeout: Some(scalars::Span(self.timeout)),
            protocol: self.protocol().map(scalars::Protocol),
            connections: self.connections.map(|flag| match flag {
                ConnectionsFlag::Fresh => written::Connections::Fresh,
                ConnectionsFlag::Reused => written::Connections::Reused,
            }),
            pool: self.pool.map(|pool| scalars::Whole(pool.into())),
            method: self.method.clone().map(scalars::Line),
            headers,
            metadata,
            send: self.send.as_deref().map(unescaped).map(Either::Short),
            message: self.message.clone().map(Either::Short),
            health_service: self.health_service.clone().map(scalars::Line),
            query_type: self.query_type.map(scalars::QueryType),
            transport: self.transport.as_deref().map(|name| match name {
                "tcp" => written::Transport::Tcp,
                _ => written::Transport::Udp,
            }),
            keepalive: self.keepalive.map(|time| written::Keepalive {
                time: scalars::Span(time),
                timeout: self.keepalive_timeout.map(scalars::Span),
            }),
            backoff: self.backoff.map(scalars::SpanOrZero),
            balance: self.balance.as_deref().map(|name| match name {
                "round_robin" => written::Balance::RoundRobin,
                _ => written::Balance::PickFirst,
            }),
            body: self.body.clone().map(Either::Short),
            tls: has_tls.then(|| written::Tls {
                ca: self.ca.clone(),
                cert: self.cert.clone(),
                key: self.key.clone(),
                server_name: self.server_name.clone().map(scalars::Line),
                insecure: self.insecure,
            }),
            expect: written::Expect {
                status: (statuses.len() > 0).then(|| OneOrMore::More(statuses.collect())),
                answer: (answers.len() > 0).then(|| OneOrMore::More(answers.collect())),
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
        Conflict::TlsOnPlainGrpc => "the TLS flags need a grpcs:// URL".into(),
        Conflict::WithoutReuse(key) => format!("--{key} needs --connections reused"),
        Conflict::Misfit(misfit) => {
            let flag = match misfit.key {
                "headers" => "header",
                "expect.body_contains" => "expect-body",
                key => key,
            };
            let fits = Vec::from_iter(misfit.fits.iter().map(|kind| kind.name())).join(", ");
            format!(
                "--{} does not apply to {}; it is for {fits}",
                flag.replace(['.', '_'], "-"),
                misfit.protocol.name()
            )
        }
        Conflict::BodyOfHead => "the answer to HEAD has no body".into(),
        other => other.to_error().to_string(),
    }
}

/// Text with the escapes that a shell passes on as they are. Any other backslash stays.
fn unescaped(text: &str) -> String {
    let part = |part: &str| part.replace("\\r", "\r").replace("\\n", "\n").replace("\\t", "\t").replace("\\0", "\0");
    Vec::from_iter(text.split("\\\\").map(part)).join("\\")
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
