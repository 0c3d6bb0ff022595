//! Makes a generator for each target, and finds out whether it can be reached from here.

use std::time::Duration;

use super::{PrepareError, workload_settings};
use crate::journal::requests::Class;
use crate::journal::{Pace, ProbeSettings, Route, TargetInfo, WorkloadConfig};
use crate::k8s::client::{Cluster, proxy};
use crate::k8s::objects::Snapshot;
use crate::k8s::sim::speech::Speech;
use crate::k8s::sim::target_service::TargetService;
use crate::model::{ProtocolKind, Time};
use crate::plan::Plan;
use crate::playbook::{Playbook, Secret, Target, redact_url};
use crate::probe::{Generator, RequestError};

const TRIES: usize = 3;

/// A target whose requests are ready to be sent.
pub struct ReadyTarget {
    /// `None` if it sends nothing.
    pub generator: Option<Generator>,
    /// What its Service's port seems to speak, if that is not the target's protocol, with the keys for it.
    other_protocol: Option<String>,
    /// Its `pace` is set when the load starts.
    pub info: TargetInfo,
}

pub fn make_ready(
    playbook: &Playbook,
    plan: &Plan,
    snapshot: &Snapshot,
    configs: &[WorkloadConfig],
    cluster: &Cluster,
) -> Result<Vec<ReadyTarget>, PrepareError> {
    let mut ready = Vec::new();
    for ((target, found), path) in playbook.targets.iter().zip(&plan.services).zip(&plan.paths) {
        let unusable = |error: anyhow::Error| PrepareError::BadTarget(error.context(format!("target {}", target.name)));
        let (generator, mut probe) = match target.sends_requests() {
            true => sender(target, found.as_ref(), snapshot, cluster)
                .map(|(it, probe)| (Some(it), probe))
                .map_err(unusable)?,
            false => (None, ProbeSettings::of_endpoints()),
        };
        // Any part of a variable's value may be the secret, so only its name is recorded.
        if let Some(Secret::Env(name)) = &target.url {
            probe.url_digest = Some(workload_settings::digest_key(snapshot, None).url_digest(&probe.url));
            probe.url = format!("${name}");
        }
        let is_own =
            |config: &&WorkloadConfig| found.iter().flat_map(|it| &it.workloads).any(|it| it.object() == config.object);
        let info = TargetInfo {
            name: target.name.clone(),
            service: found.as_ref().filter(|found| found.watched).map(|found| found.service.metadata.key()),
            probe,
            pace: Pace { origin: Time::ZERO, rate: target.rate, gap_merge: target.gap_merge },
            objectives: target.objectives,
            workloads: configs.iter().filter(is_own).cloned().collect(),
            path: path.clone(),
            accept: target.accept.clone(),
        };
        let speech = found.as_ref().map(|found| found.speech).filter(|it| it.protocol() != target.protocol.kind());
        ready.push(ReadyTarget { generator, other_protocol: speech.and_then(Speech::advice), info });
    }
    Ok(ready)
}

fn sender(
    target: &Target,
    found: Option<&TargetService>,
    snapshot: &Snapshot,
    cluster: &Cluster,
) -> anyhow::Result<(Generator, ProbeSettings)> {
    let (url, route) = address(target, found, snapshot)?;
    let relay = (route == Route::ApiProxy).then(|| proxy::relay(cluster));
    let generator = Generator::new(target, &url, relay)?;
    let is_headless = route == Route::ClusterIp && found.is_some_and(|found| found.service.cluster_ip().is_none());
    let probe = ProbeSettings { is_headless, ..generator.describe(target, redact_url(&url), route) };
    Ok((generator, probe))
}

fn address(target: &Target, found: Option<&TargetService>, snapshot: &Snapshot) -> anyhow::Result<(String, Route)> {
    match (&target.url, found) {
        (Some(url), _) => Ok((url.reveal()?, Route::Url)),
        (None, Some(found)) if target.via_api_proxy => {
            let (meta, port) = (&found.service.metadata, found.port.as_ref().map_or(0, |port| port.port));
            Ok((
                proxy::url(&meta.namespace, &meta.name, port, found.port_name(), target.is_secure, &target.path),
                Route::ApiProxy,
            ))
        }
        (None, Some(found)) => {
            let scheme = target.protocol.kind().scheme(target.is_secure);
            let path = if scheme.starts_with("http") { target.path.as_str() } else { "" };
            Ok((format!("{scheme}://{}{path}", found.address(snapshot)), Route::ClusterIp))
        }
        (None, None) => anyhow::bail!("it has neither a `url` nor a `service`"),
    }
}

impl ReadyTarget {
    /// Explains a target that fails a few requests in a row.
    pub async fn reach(&self) -> Result<(), String> {
        let Some(generator) = &self.generator else { return Ok(()) };
        let mut tries = 1;
        let trouble = loop {
            match generator.try_once().await {
                Ok(()) => return Ok(()),
                Err(trouble) if tries == TRIES => break trouble,
                Err(_) => tries += 1,
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        };
        Err(self.explain(&trouble))
    }

    fn explain(&self, trouble: &RequestError) -> String {
        let (name, probe) = (&self.info.name, &self.info.probe);
        let (url, cause) = (&probe.url, &trouble.cause);
        let by_service =
            self.other_protocol.as_ref().map(|advice| format!("its Service's port seems to speak {advice}"));
        let or_else =
            |general: &str| trouble.way_out.map(str::to_owned).or(by_service.clone()).unwrap_or(general.into());
        match (trouble.class(), probe.route) {
            (Some(Class::Status | Class::Body), _) => {
                let keys = match probe.protocol {
                    ProtocolKind::Grpc => "`method`, `metadata`",
                    ProtocolKind::Tcp => "`send`",
                    ProtocolKind::Dns => "`query`",
                    _ => "`path`, `headers`",
                };
                format!(
                    "the baseline of target {name} is unhealthy: {url} answers, but not with {} ({cause}); {}",
                    probe.expect,
                    or_else(&format!("mend the service, or change the target's {keys} or `expect`"))
                )
            }
            (Some(Class::Tls), _) => {
                format!("target {name}: TLS to {url} fails ({cause}); {}", or_else("check the target's `tls`"))
            }
            (Some(Class::Reset), Route::ClusterIp | Route::Url) => format!(
                "target {name}: {url} takes a connection, and closes it with no answer ({cause}); {}",
                by_service.as_deref().unwrap_or("check the target's `protocol`, and whether it needs TLS")
            ),
            (_, Route::ApiProxy) => format!(
                "target {name} cannot be reached through the API server's proxy ({cause}); give it a `url`, or run \
                 with --in-cluster"
            ),
            (_, route) => format!(
                "target {name} cannot be reached from this machine at {url} ({cause}). {}{} There are three ways out:\n\
                 \x20 - give the target a `url` that works from here: its Ingress, load balancer or NodePort\n\
                 \x20 - run the drill inside the cluster: --in-cluster --image IMAGE\n\
                 \x20 - {}",
                match route {
                    Route::ClusterIp => "A ClusterIP normally works only inside the cluster.",
                    _ => "Check that the service is up.",
                },
                by_service.map(|advice| format!(" Besides, {advice}.")).unwrap_or_default(),
                match probe.protocol {
                    ProtocolKind::Http =>
                        "set `via: api-proxy` on the target, which can prove an outage but not its absence",
                    _ => "set `protocol: none` on the target, which sends nothing and times its endpoints",
                }
            ),
        }
    }
}
