//! Makes a generator for each target, and finds out whether it can be reached from here.

use std::collections::BTreeMap;

use super::{PrepareError, workload_settings};
use crate::fleet::wire::{Aim, Unreached};
use crate::journal::requests::Class;
use crate::journal::{Pace, ProbeSettings, Route, TargetInfo, WorkloadConfig};
use crate::k8s::client::{Cluster, proxy};
use crate::k8s::objects::Snapshot;
use crate::k8s::sim::speech::Speech;
use crate::k8s::sim::target_service::TargetService;
use crate::model::{Place, ProtocolKind, Time};
use crate::plan::Plan;
use crate::playbook::{Playbook, Secret, Target, redact_url};
use crate::probe::{Generator, RequestError};
use crate::text::{clipped, some_of};

/// A target whose requests are ready to be sent.
pub struct ReadyTarget {
    /// `None` if it sends nothing.
    pub generator: Option<Generator>,
    /// The same for a probe.
    pub aim: Option<Aim>,
    /// What its Service's port seems to speak, if that is not the target's protocol, with the keys for it.
    other_protocol: Option<String>,
    /// Its `pace` is set when the load starts.
    pub info: TargetInfo,
}

/// A target that some probes cannot reach.
pub struct UnreachedTarget {
    pub index: usize,
    pub nodes: Vec<String>,
    is_everywhere: bool,
    /// From the first of them.
    pub cause: String,
    class: Option<Class>,
}

/// Turns what each place could not reach, of this many targets, into what failed of each target.
pub fn by_target(places: &[Place], by_place: Vec<Vec<Unreached>>, targets: usize) -> Vec<UnreachedTarget> {
    let mut all = BTreeMap::new();
    for (place, unreached) in places.iter().zip(by_place) {
        for Unreached { target: index, class, cause } in unreached.into_iter().filter(|it| it.target < targets) {
            let cause = clipped(&cause, 400);
            let first = UnreachedTarget { index, nodes: Vec::new(), is_everywhere: false, cause, class };
            let known = all.entry(index).or_insert(first);
            known.nodes.push(place.node.clone());
            known.is_everywhere = known.nodes.len() == places.len();
        }
    }
    all.into_values().collect()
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
        let address = found.as_ref().filter(|_| target.url.is_none()).map(|found| found.address(snapshot));
        let aim =
            target.sends_requests().then_some(Aim { target: ready.len(), address, is_headless: probe.is_headless });
        let gap_merge = target.gap_merge_among(plan.places());
        if target.sends_requests() {
            (probe.places, probe.gap_merge_s) = (plan.places(), gap_merge.as_secs_f64());
        }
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
            pace: Pace { origin: Time::ZERO, rate: target.rate, gap_merge },
            objectives: target.objectives,
            workloads: configs.iter().filter(is_own).cloned().collect(),
            path: path.clone(),
            accept: target.accept.clone(),
        };
        let speech = found.as_ref().map(|found| found.speech).filter(|it| it.protocol() != target.protocol.kind());
        ready.push(ReadyTarget { generator, aim, other_protocol: speech.and_then(Speech::advice), info });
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
        (None, Some(found)) => Ok((target.url_at(&found.address(snapshot)), Route::ClusterIp)),
        (None, None) => anyhow::bail!("it has neither a `url` nor a `service`"),
    }
}

impl ReadyTarget {
    /// Explains a target that fails a few requests in a row.
    pub async fn reach(&self) -> Result<(), String> {
        let Some(generator) = &self.generator else { return Ok(()) };
        generator.reach().await.map_err(|trouble| self.explain(&trouble))
    }

    /// Whether only some nodes cannot reach it, although its Service is meant to serve them all.
    pub fn is_misrouted(&self, unreached: &UnreachedTarget) -> bool {
        !unreached.is_everywhere && !self.info.is_node_local()
    }

    pub fn explain_from_probes(&self, unreached: &UnreachedTarget) -> String {
        let UnreachedTarget { nodes, is_everywhere, cause, class, .. } = unreached;
        let (name, url, nodes) = (&self.info.name, &self.info.probe.url, some_of(nodes, 5));
        let way_out = match (class, &self.other_protocol) {
            _ if !is_everywhere => {
                "the other probes reach it, so mend the routing there, or leave such nodes out with `probes.node_selector`"
                    .to_owned()
            }
            (_, Some(advice)) => format!("its Service's port seems to speak {advice}"),
            (Some(Class::Status | Class::Body | Class::Tls), _) => "mend the service, or change the target's keys".into(),
            _ => "if a network policy or a mesh keeps them out, give them a client's `probes.namespace`, `labels` and \
                  `annotations`"
                .to_owned(),
        };
        format!("target {name} fails at {url} from the probes on {nodes} before any fault ({cause}); {way_out}")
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
                "target {name} cannot be reached from this machine at {url} ({cause}). {}{} There are these ways out:\n\
                 \x20 - send the requests from a probe on each node: --image IMAGE, which `gameday image push` makes\n\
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
