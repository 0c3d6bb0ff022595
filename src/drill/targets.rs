//! Makes a generator for each target, and finds out whether it can be reached from here.

use std::time::Duration;

use super::{PrepareError, workload_settings};
use crate::journal::requests::Class;
use crate::journal::{Route, TargetInfo, WorkloadConfig};
use crate::k8s::client::{Cluster, proxy};
use crate::k8s::objects::Snapshot;
use crate::k8s::sim::target_service::TargetService;
use crate::model::Time;
use crate::plan::Plan;
use crate::playbook::{Playbook, Secret, Target, redact_url};
use crate::probe::Generator;

const TRIES: usize = 3;

/// A target whose requests are ready to be sent.
pub struct ReadyTarget {
    pub generator: Generator,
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
        let (url, route) = address(target, found.as_ref()).map_err(unusable)?;
        let relay = (route == Route::ApiProxy).then(|| proxy::relay(cluster));
        let generator = Generator::new(target, &url, relay).map_err(unusable)?;
        let mut probe = generator.describe(target, redact_url(&url), route);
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
            pace: generator.pace(Time::ZERO),
            objectives: target.objectives,
            workloads: configs.iter().filter(is_own).cloned().collect(),
            path: path.clone(),
            accept: target.accept.clone(),
        };
        ready.push(ReadyTarget { generator, info });
    }
    Ok(ready)
}

fn address(target: &Target, found: Option<&TargetService>) -> anyhow::Result<(String, Route)> {
    match (&target.url, found) {
        (Some(url), _) => Ok((url.reveal()?, Route::Url)),
        (None, Some(found)) if target.via_api_proxy => {
            let (meta, port) = (&found.service.metadata, found.port.as_ref().map_or(0, |port| port.port));
            Ok((
                proxy::url(&meta.namespace, &meta.name, port, found.port_name(), target.https, &target.path),
                Route::ApiProxy,
            ))
        }
        (None, Some(found)) => {
            let scheme = if target.https { "https" } else { "http" };
            Ok((format!("{scheme}://{}{}", found.address(), target.path), Route::ClusterIp))
        }
        (None, None) => anyhow::bail!("it has neither a `url` nor a `service`"),
    }
}

impl ReadyTarget {
    /// Explains a target that fails a few requests in a row.
    pub async fn reach(&self) -> Result<(), String> {
        let mut tries = 1;
        let trouble = loop {
            match self.generator.try_once().await {
                Ok(()) => return Ok(()),
                Err(trouble) if tries == TRIES => break trouble,
                Err(_) => tries += 1,
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        };
        let (name, probe) = (&self.info.name, &self.info.probe);
        let (url, cause) = (&probe.url, &trouble.cause);
        Err(match (trouble.class(), probe.route) {
            (Some(Class::Status | Class::Body), _) => format!(
                "the baseline of target {name} is unhealthy: {url} answers, but not with {} ({cause}); mend the \
                 service, or change the target's `path`, `headers` or `expect`",
                probe.expect
            ),
            (Some(Class::Tls), _) => {
                format!("target {name}: TLS to {url} fails ({cause}); set its `tls.ca` or `tls.server_name`")
            }
            (_, Route::ApiProxy) => format!(
                "target {name} cannot be reached through the API server's proxy ({cause}); give it a `url`, or run \
                 with --in-cluster"
            ),
            (_, route) => format!(
                "target {name} cannot be reached from this machine at {url} ({cause}). {} There are three ways out:\n\
                 \x20 - give the target a `url` that works from here: its Ingress, load balancer or NodePort\n\
                 \x20 - run the drill inside the cluster: --in-cluster --image IMAGE\n\
                 \x20 - set `via: api-proxy` on the target, which can prove an outage but not its absence",
                match route {
                    Route::ClusterIp => "A ClusterIP normally works only inside the cluster.",
                    _ => "Check that the service is up.",
                }
            ),
        })
    }
}
