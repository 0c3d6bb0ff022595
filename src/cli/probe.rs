//! `gameday probe`: the load generator alone.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use http::HeaderName;
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

use super::{print, print_json, say};
use crate::analysis::result::{Backends, GapKind, Latency, TargetResult};
use crate::analysis::traffic::Traffic;
use crate::clock::Clock;
use crate::journal::requests::{Batch, Class};
use crate::journal::{Entry, Record, Route};
use crate::model::Time;
use crate::playbook::target::{self, Conflict};
use crate::playbook::{self, Either, OneOrMore, Target, scalars, written};
use crate::probe::{self, Generator};
use crate::report;
use crate::terminal::exit::{Exit, Failure};
use crate::text::{count, percent, printable, seconds, some_of, thousands};

/// How long requests in flight get after Ctrl-C.
const GRACE: Duration = Duration::from_millis(500);
const MOST_LISTED: usize = 20;

#[derive(clap::Args)]
#[command(after_help = "Exits 1 if a request failed, 5 if none did but over 1% went unmeasured, and otherwise 0.")]
pub struct Args {
    /// Where to send requests, such as http://localhost:8080/healthz
    url: String,
    /// Requests a second
    #[arg(long, value_name = "N", default_value = "100", value_parser = playbook::rate)]
    rate: f64,
    /// How long to send for; Ctrl-C ends it early
    #[arg(long, default_value = "10s", value_parser = playbook::positive_span)]
    duration: Duration,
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
    json: bool,
    /// Also write every outcome to a new file, as a run's journal holds them
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,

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

#[derive(Serialize)]
struct Probed {
    /// What the `start_s` fields count from.
    started_at: DateTime<Utc>,
    #[serde(flatten)]
    target: TargetResult,
    /// The first cause seen for each class of failure.
    causes: BTreeMap<&'static str, String>,
}

pub async fn run(args: Args) -> Result<Exit, Failure> {
    let target = args.target()?;
    let generator = Generator::new(&target, &args.url, None).map_err(Failure::usage)?;
    probe::reserve_descriptors(std::slice::from_ref(&target)).map_err(Failure::refused)?;
    let probe = generator.describe(&target, target.name.clone(), Route::Url);
    let create = |path: &PathBuf| {
        File::create_new(path).map_err(|error| Failure::usage(format!("cannot create {}: {error}", path.display())))
    };
    let record = args.record.as_ref().map(create).transpose()?;

    let mut probed = measure(generator, args.duration, record).await?;
    probed.target.name = target.name;
    probed.target.probe = Some(probe);
    if args.json {
        print_json(&probed)?;
    } else {
        print(&printable(&summary(&probed)))?;
    }
    let TargetResult { sent, failed, unmeasured, .. } = probed.target;
    Ok(if failed > 0 {
        Exit::Fail
    } else if sent == 0 || unmeasured * 100 > sent + unmeasured {
        Exit::Inconclusive
    } else {
        Exit::Pass
    })
}

impl Args {
    /// The target that the flags describe. It refuses every conflict, also those that a playbook is only warned of.
    fn target(&self) -> Result<Target, Failure> {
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

async fn measure(generator: Generator, duration: Duration, record: Option<File>) -> Result<Probed, Failure> {
    let mut interrupt = signal(SignalKind::interrupt()).map_err(Failure::refused)?;
    let mut terminate = signal(SignalKind::terminate()).map_err(Failure::refused)?;
    let (clock, started_at) = (Clock::start(), Utc::now());
    let (pace, end) = (generator.pace(Time::ZERO), Time::ZERO + duration);
    let (sink, batches) = mpsc::unbounded_channel();
    let load =
        probe::start(vec![(generator, pace)], clock, move |batch| _ = sink.send(batch)).map_err(Failure::refused)?;
    load.end_at(end);

    let stop = async {
        let mut interrupted = std::pin::pin!(async {
            tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
        });
        let on_time = tokio::time::timeout_at(clock.instant(end).into(), &mut interrupted).await.is_err();
        let patience = async {
            if on_time {
                interrupted.await;
            }
            tokio::time::sleep(GRACE).await;
        };
        tokio::select! { causes = load.stop() => causes, () = patience => Vec::new() }
    };
    let (causes, traffic) = tokio::join!(stop, follow(batches, Traffic::new(pace), clock, duration, record));

    let mut target = report::traffic_result(traffic.summary());
    target.backends = backends(traffic.backends(Time::ZERO, Time::MAX), traffic.horizon());
    let causes = causes.into_iter().flatten().map(|(class, cause): (Class, _)| (class.name(), cause)).collect();
    Ok(Probed { started_at, target, causes })
}

/// Takes in batches until the load has ended.
async fn follow(
    mut batches: mpsc::UnboundedReceiver<Batch>,
    mut traffic: Traffic,
    clock: Clock,
    duration: Duration,
    mut record: Option<File>,
) -> Traffic {
    let style = ProgressStyle::with_template("{bar:30} {msg}").unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::new(duration.as_micros() as u64).with_style(style);
    while let Some(batch) = batches.recv().await {
        traffic.add(&batch);
        if let Some(Err(error)) = record.as_mut().map(|file| append(file, clock.now(), batch)) {
            say(&format!("gameday: cannot write the record, which ends here: {error}"));
            record = None;
        }
        if !bar.is_hidden() {
            let tally = traffic.tally(Time::ZERO, Time::MAX);
            bar.set_message(format!("{} sent, {} failed", thousands(tally.sent()), thousands(tally.failed)));
            bar.set_position(clock.now().0);
        }
    }
    bar.finish_and_clear();
    traffic.finish();
    traffic
}

fn append(file: &mut File, t: Time, batch: Batch) -> std::io::Result<()> {
    let line = serde_json::to_string(&Entry { t, record: Record::Requests(batch) })? + "\n";
    file.write_all(line.as_bytes())
}

fn backends(served: BTreeMap<String, u64>, end: Time) -> Option<Backends> {
    let (busiest, sample, serving) = (*served.values().max()?, served.values().sum(), served.len());
    let busiest_ratio = busiest as f64 * serving as f64 / sample as f64;
    Some(Backends { served, end_s: end.seconds(), serving, sample, busiest_ratio, ..Backends::default() })
}

fn summary(Probed { started_at, target, causes }: &Probed) -> String {
    let mut lines = vec![format!("{} at {} a second", target.name, target.rate)];
    let mut row = |label: &str, text: String| lines.push(format!("  {label:<12}{text}"));
    let when = |start_s: f64| {
        let at = *started_at + TimeDelta::microseconds((start_s * 1e6) as i64);
        format!("{start_s:.3} s ({} UTC)", at.format("%H:%M:%S%.3f"))
    };

    let availability = target.availability.map_or("nothing was measured".into(), |share| percent(share) + " available");
    row("requests", format!("{} sent, {} failed: {availability}", thousands(target.sent), thousands(target.failed)));
    for (class, failed) in &target.errors {
        let cause = causes.get(class.name()).map(|cause| format!(", first: {cause}")).unwrap_or_default();
        row(class.name(), thousands(*failed) + &cause);
    }
    for gap in target.gaps.iter().take(MOST_LISTED) {
        let kind = if gap.kind == GapKind::Total { "total" } else { "partial" };
        let open = if gap.open { ", still open at the end" } else { "" };
        let share = format!("{} of {} failed", thousands(gap.failed), thousands(gap.sent));
        row("gap", format!("{} from {}: {kind}, {share}{open}", seconds(gap.duration_s), when(gap.start_s)));
    }
    match target.gaps.len() {
        0 if target.sent > 0 => row("gaps", format!("none; one under {} could be missed", slot(target.rate))),
        all if all > MOST_LISTED => row("", format!("and {}; --json lists all", count(all - MOST_LISTED, "more gap"))),
        _ => {}
    }
    if let Some(longest) = target.blind.iter().max_by(|a, b| a.duration_s.total_cmp(&b.duration_s)) {
        let stretch = format!("{} from {}", seconds(longest.duration_s), when(longest.start_s));
        row(
            "unmeasured",
            format!("{}; longest {stretch}: {}", count(target.unmeasured as usize, "slot"), longest.cause),
        );
    }
    for (label, spread) in [("latency", target.latency_ms), ("sent late", target.lateness_ms)] {
        if let Some(Latency { p50, p99, max }) = spread {
            row(label, format!("p50 {p50:.2} ms, p99 {p99:.2} ms, max {max:.2} ms"));
        }
    }
    if let Some(backends) = &target.backends {
        let served = backends.served.iter().map(|(name, served)| format!("{name} {}", thousands(*served)));
        row("backends", some_of(served, MOST_LISTED));
    }
    lines.join("\n") + "\n"
}

fn slot(rate: f64) -> String {
    // Requests due within a millisecond are sent together.
    seconds(rate.recip().max(0.001))
}
