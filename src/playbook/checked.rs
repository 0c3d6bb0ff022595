//! A playbook after checking: defaults are filled in, and every reference resolves.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use chrono::{NaiveDate, NaiveTime, Weekday};

use super::{Drain, Isolate, PlaybookError, PodSettings, Probes, Protocol, Step};
use crate::k8s::objects::Selector;
use crate::model::{Connections, DoubtId, Mode, Objectives, Recovery, Sampling};

/// A checked playbook.
#[derive(Debug, Clone)]
pub struct Playbook {
    pub name: String,
    pub hypothesis: Option<String>,
    pub targets: Vec<Target>,
    /// `None` if the runner sends the requests itself.
    pub probes: Option<Probes>,
    pub runner: PodSettings,
    /// `control`: a URL outside the cluster. While it fails, failures are this machine's own.
    pub control: Option<Secret>,
    pub baseline: Baseline,
    /// Empty if it was read for a watch.
    pub steps: Vec<Step>,
    pub recovery: Recovery,
    /// `objectives.bystanders.max_down`.
    pub max_bystander_down: Option<Duration>,
    pub abort: Abort,
    pub safety: Safety,
    pub notify: Vec<Webhook>,
    pub prometheus: Option<Prometheus>,
    /// Keys that have no effect, but do not make it invalid. A command that loads it shows them.
    pub warnings: Vec<PlaybookError>,
    /// The file's text with its secrets removed, for the run folder.
    pub redacted: String,
    /// The file as plain YAML, with no anchors or comments, for a pod to read.
    pub source: Secret,
}

impl Playbook {
    pub fn mode(&self) -> Mode {
        let is_covering = |step: &Step| matches!(step, Step::Drain(Drain { nodes, .. }) | Step::Isolate(Isolate { nodes, .. }) if nodes.covering().is_some());
        if self.steps.is_empty() {
            Mode::Watch
        } else if self.steps.iter().any(is_covering) {
            Mode::Rehearsal
        } else {
            Mode::Drill
        }
    }

    /// Whether a step runs a pod of gameday's image.
    pub fn isolates(&self) -> bool {
        self.steps.iter().any(|step| matches!(step, Step::Isolate(_)))
    }

    /// Whether its run starts any pod, for a probe or for a step.
    pub fn needs_image(&self) -> bool {
        self.probes.is_some() || self.isolates()
    }

    /// The targets' Services, each as `namespace/name`.
    pub fn service_keys(&self, default_namespace: &str) -> Vec<String> {
        let services = self.targets.iter().filter_map(|target| target.service.as_ref());
        services.map(|it| format!("{}/{}", it.namespace.as_deref().unwrap_or(default_namespace), it.name)).collect()
    }
}

/// A value that may hold a credential, and so has no `Display`.
#[derive(Clone, PartialEq)]
pub enum Secret {
    Literal(String),
    Env(String),
}

impl Secret {
    /// The value itself. A variable's is trimmed of the line end that files and Secrets often leave on it.
    pub fn reveal(&self) -> anyhow::Result<String> {
        let value = self.reveal_whole()?;
        Ok(if matches!(self, Self::Env(_)) { value.trim_end_matches(['\r', '\n']).to_owned() } else { value })
    }

    /// The value with any line end, for where that is part of a protocol.
    pub fn reveal_whole(&self) -> anyhow::Result<String> {
        match self {
            Self::Literal(value) => Ok(value.clone()),
            Self::Env(name) => match std::env::var(name) {
                Ok(value) if value.trim().is_empty() => anyhow::bail!("the environment variable {name} is empty"),
                Ok(value) => Ok(value),
                Err(std::env::VarError::NotPresent) => {
                    anyhow::bail!("the playbook reads the environment variable {name}, which is not set")
                }
                Err(std::env::VarError::NotUnicode(_)) => anyhow::bail!("the environment variable {name} is not UTF-8"),
            },
        }
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Literal(_) => f.write_str("Literal(..)"),
            Self::Env(name) => write!(f, "Env({name})"),
        }
    }
}

/// Something to send requests to throughout the drill.
#[derive(Debug, Clone)]
pub struct Target {
    pub name: String,
    /// At least one of `service` and `url` is set.
    pub service: Option<ServiceRef>,
    pub url: Option<Secret>,
    /// With `scheme`, used when there is no `url`. Starts with a slash.
    pub path: String,
    /// Whether TLS is used, where no `url` says so by its scheme.
    pub is_secure: bool,
    pub via_api_proxy: bool,
    pub rate: f64,
    pub timeout: Duration,
    pub connections: Connections,
    /// How many kept-alive connections `reused` holds.
    pub pool: usize,
    pub tls: Tls,
    pub gap_merge: Duration,
    /// How many of one client's slots `gap_merge` is to span; `None` if the playbook states it.
    pub merged_slots: Option<usize>,
    /// The playbook's objectives with this target's overrides applied.
    pub objectives: Objectives,
    /// The doubts that it waives.
    pub accept: Vec<DoubtId>,
    pub protocol: Protocol,
    /// False if the protocol is only the default.
    pub is_protocol_stated: bool,
}

impl Target {
    /// How often its requests are routed, which decides the pods that they can reach.
    pub fn sampling(&self) -> Sampling {
        match self.connections {
            Connections::Reused if !self.via_api_proxy => Sampling::Connections(self.pool),
            Connections::Reused | Connections::Fresh => Sampling::EachRequest,
        }
    }

    /// Its `gap_merge` where this many places share its rate.
    pub fn gap_merge_among(&self, places: usize) -> Duration {
        let at_each = |slots: usize| Duration::from_secs_f64((slots * places) as f64 / self.rate);
        self.merged_slots.map_or(self.gap_merge, |slots| self.gap_merge.max(at_each(slots)))
    }

    /// Where its requests go if it has no `url`, given its Service's host and port.
    pub fn url_at(&self, address: &str) -> String {
        let scheme = self.protocol.kind().scheme(self.is_secure);
        let path = if scheme.starts_with("http") { self.path.as_str() } else { "" };
        format!("{scheme}://{address}{path}")
    }

    pub fn sends_requests(&self) -> bool {
        !matches!(self.protocol, Protocol::None)
    }

    /// Takes note that requests go to a headless Service, over whose pods a gRPC client balances unless told otherwise.
    pub fn meet_headless_service(&mut self) {
        if let Protocol::Grpc(grpc) = &mut self.protocol
            && grpc.may_balance
        {
            (grpc.channel.round_robin, self.pool) = (true, 1);
        }
    }
}

/// A Service, and perhaps one of its ports.
#[derive(Debug, Clone, PartialEq)]
pub struct ServiceRef {
    /// `None` is the namespace of `-n` or the context.
    pub namespace: Option<String>,
    pub name: String,
    /// A Service port's name or number.
    pub port: Option<String>,
}

/// A target's TLS settings. Paths are already resolved against the playbook's folder.
#[derive(Debug, Clone, Default)]
pub struct Tls {
    pub ca: Option<PathBuf>,
    /// Certificate and key.
    pub identity: Option<(PathBuf, PathBuf)>,
    pub server_name: Option<String>,
    pub insecure: bool,
}

/// What a good HTTP or gRPC answer looks like.
#[derive(Debug, Clone, Default)]
pub struct Expect {
    /// Empty means any 2xx, or gRPC's OK.
    pub status: Vec<u16>,
    pub body_contains: Option<String>,
}

/// How long, and how well, the targets must work before any fault.
#[derive(Debug, Clone, Copy)]
pub struct Baseline {
    pub duration: Duration,
    /// A fraction of one; 1 unless the playbook allows background errors.
    pub min_availability: f64,
}

/// The limits that stop a drill early.
#[derive(Debug, Clone, Default)]
pub struct Abort {
    pub gap: Option<Duration>,
    pub error_rate: Option<ErrorRate>,
    pub max_duration: Option<Duration>,
    pub check: Option<Check>,
    /// The labels of the alerts whose firing stops it.
    pub alerts: Option<Selector>,
}

/// Stop when more than `above` (a fraction) of a target's requests failed in the last `over`.
#[derive(Debug, Clone, Copy)]
pub struct ErrorRate {
    pub above: f64,
    pub over: Duration,
}

/// An outside check that must go on passing.
#[derive(Debug, Clone)]
pub struct Check {
    pub probe: CheckProbe,
    pub every: Duration,
    pub timeout: Duration,
}

/// What an outside check asks.
#[derive(Debug, Clone)]
pub enum CheckProbe {
    Url { url: Secret, headers: Vec<(http::HeaderName, Secret)>, expect: Expect },
    Command(Vec<String>),
}

impl CheckProbe {
    pub fn command(&self) -> Option<&[String]> {
        match self {
            Self::Command(words) => Some(words),
            Self::Url { .. } => None,
        }
    }
}

/// The guards: a run that breaks one is refused.
#[derive(Debug, Clone)]
pub struct Safety {
    pub context: Option<String>,
    pub cluster_uid: Option<String>,
    pub max_nodes: usize,
    pub window: Option<Window>,
    pub allow_delete: bool,
    pub allow_isolate: bool,
    pub allow_preempt: bool,
    pub allow_fix: bool,
    pub allow_control_plane: bool,
    pub allow_own_node: bool,
    /// Lets an empty `labels` stand for every node.
    pub allow_empty_selector: bool,
    /// Goes ahead although a dead run's marks are on some Node.
    pub allow_stale_marks: bool,
}

/// Working hours, in local time.
#[derive(Debug, Clone, PartialEq)]
pub struct Window {
    pub days: Vec<Weekday>,
    pub from: NaiveTime,
    pub to: NaiveTime,
    pub timezone: chrono_tz::Tz,
    pub except: Vec<NaiveDate>,
}

/// A URL that is told when a drill starts and ends.
#[derive(Debug, Clone)]
pub struct Webhook {
    pub url: Secret,
    pub slack: bool,
    pub headers: Vec<(http::HeaderName, Secret)>,
}

/// The server whose alerts a run follows.
#[derive(Debug, Clone)]
pub struct Prometheus {
    pub url: Secret,
    pub headers: Vec<(http::HeaderName, Secret)>,
    /// The labels of the alerts that count.
    pub matching: Selector,
    /// `objectives.max_time_to_alert`.
    pub max_time_to_alert: Option<Duration>,
}
