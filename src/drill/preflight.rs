//! Looks at the cluster and at this machine, and makes the plan. Nothing here writes to the cluster.

use std::net::UdpSocket;

use chrono::Utc;

use super::recorder::Secrets;
use super::targets::{self, Armed};
use super::{Options, command, hostname, restore};
use crate::k8s::client::snapshot::{self, Scope};
use crate::k8s::client::{ApiError, Cluster, SHORT_RETRY, identity, lease, retry};
use crate::k8s::objects::{HOSTNAME_LABEL, Snapshot};
use crate::plan::{Facts, Plan, Refusal, permissions};
use crate::playbook::{CheckProbe, Playbook, Step};
use crate::probe;
use crate::terminal::exit::Failure;
use crate::terminal::output::say;
use crate::terminal::prompt;

pub struct Prepared {
    pub plan: Plan,
    pub playbook: Playbook,
    pub cluster: Cluster,
    pub options: Options,
    pub(super) facts: Facts,
    pub(super) secrets: Secrets,
    /// Empty if the plan is refused, or is for a runner elsewhere.
    pub(super) targets: Vec<Armed>,
}

pub async fn prepare(playbook: Playbook, cluster: Cluster, options: Options) -> Result<Prepared, Failure> {
    let (secrets, mut local) = match playbook.secret_values() {
        Ok(secrets) => (secrets, Vec::new()),
        Err(error) => (playbook.literal_secrets(), vec![Refusal { guard: "environment", message: error.to_string() }]),
    };
    if options.remote {
        local.clear();
    } else {
        local.extend(amiss_here(&playbook));
    }

    let identity = identity::identify(&cluster).await?;
    let denied = identity::denied(&cluster, permissions::needs(&playbook, &cluster.namespace)).await?;
    let snapshot = look(&cluster, &playbook).await?;
    let lease = match retry(SHORT_RETRY, || lease::read(&cluster)).await {
        Err(error) if error.code == Some(403) => None,
        lease => lease?,
    };
    let facts = Facts {
        cluster: identity,
        namespace: cluster.namespace.clone(),
        now: Utc::now(),
        own_node: own_node(&snapshot).filter(|_| !options.remote),
        context_checked: options.checked_context.is_some(),
        denied,
        lease_holder: lease.as_ref().filter(|lease| lease.remaining.is_some()).map(|lease| lease.holder.clone()),
        leftovers: restore::leftovers(&snapshot.nodes, lease.as_ref()).iter().map(ToString::to_string).collect(),
        local,
        seed: options.seed.unwrap_or_else(|| fastrand::u64(..1_000_000_000)),
    };
    let secrets = Secrets(secrets.into());
    let mut plan = Plan::new(&playbook, &snapshot, &facts, 1);
    for text in plan.steps.iter_mut().flat_map(|step| step.commands.iter_mut().chain([&mut step.subject])) {
        *text = secrets.scrub(text);
    }
    let targets = match plan.refusals.is_empty() && !options.remote {
        true => targets::arm(&playbook, &plan, &snapshot, &cluster).await?,
        false => Vec::new(),
    };
    Ok(Prepared { plan, playbook, cluster, options, facts, secrets, targets })
}

/// Any pod may share a node with a target's, but only the targets' endpoints matter.
pub(super) async fn look(cluster: &Cluster, playbook: &Playbook) -> Result<Snapshot, ApiError> {
    let services = playbook.targets.iter().filter_map(|target| target.service.as_ref());
    let keys = services.map(|it| format!("{}/{}", it.namespace.as_ref().unwrap_or(&cluster.namespace), it.name));
    snapshot::read(cluster, Scope::Around(&keys.collect::<Vec<_>>())).await
}

impl Prepared {
    /// Takes the playbook's secrets out of a text.
    pub fn scrub(&self, text: &str) -> String {
        self.secrets.scrub(text)
    }

    pub fn refusal(&self) -> Result<(), Failure> {
        self.plan.refusal().map_or(Ok(()), |why| Err(Failure::refused(format!("refused: {}", self.scrub(&why)))))
    }
}

/// Shows the plan, refuses what may not run, and asks.
pub async fn confirm(prepared: &Prepared, yes: bool) -> Result<(), Failure> {
    let Prepared { plan, playbook, options, .. } = prepared;
    say(&crate::report::plan(plan));
    prepared.refusal()?;
    for armed in &prepared.targets {
        armed.reach().await.map_err(|why| Failure::refused(format!("refused: {}", prepared.scrub(&why))))?;
    }
    if options.rounds > 1 {
        say(&format!(
            "It runs {} times; each later round chooses its nodes afresh, under the same guards.",
            options.rounds
        ));
    }
    if programs(playbook).next().is_some() {
        say("The playbook's commands inherit the environment, and not --context or --kubeconfig.");
    }
    let place = plan.cluster.context.as_ref().unwrap_or(&plan.cluster.server);
    prompt::agree(&format!("Run this drill on {place}?"), yes).await
}

fn amiss_here(playbook: &Playbook) -> Vec<Refusal> {
    let descriptors = probe::reserve_descriptors(&playbook.targets).err();
    let descriptors = descriptors.map(|message| Refusal { guard: "descriptors", message });
    // An undo that cannot start must be found before the command that needs it has run.
    let missing = programs(playbook).filter(|program| !program.contains('{') && !command::exists(program));
    let missing = missing.map(|program| Refusal {
        guard: "command",
        message: format!(
            "the playbook runs {program}, and there is no such program here; install it, or give its full path"
        ),
    });
    let mut refusals: Vec<_> = descriptors.into_iter().chain(missing).collect();
    refusals.dedup();
    refusals
}

fn programs(playbook: &Playbook) -> impl Iterator<Item = &String> {
    let actions = playbook.steps.iter().filter_map(|step| match step {
        Step::Kill { action, .. } | Step::Exec(action) => Some(action),
        _ => None,
    });
    let check = playbook.abort.check.iter().filter_map(|check| match &check.probe {
        CheckProbe::Command(words) => Some(words),
        CheckProbe::Url { .. } => None,
    });
    let commands = actions.flat_map(|action| [&action.command].into_iter().chain(&action.undo));
    commands.chain(check).filter_map(|words| words.first())
}

/// The node that this process runs on, if it is one of the cluster's.
fn own_node(snapshot: &Snapshot) -> Option<String> {
    if let Some(name) = std::env::var("GAMEDAY_NODE").ok().filter(|name| !name.is_empty()) {
        return Some(name);
    }
    let host = hostname();
    let in_pod = std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
    let as_pod = snapshot.pods.iter().find(|pod| in_pod && pod.metadata.name == host).and_then(|pod| pod.node());
    let by_name =
        || snapshot.nodes.iter().find(|node| node.name() == host || node.metadata.label(HOSTNAME_LABEL) == Some(&host));
    // Binding sends nothing, and works only for an address of this machine's own.
    let by_address = || {
        let mut ours = snapshot.nodes.iter().filter(|node| {
            let address = node.internal_ip().and_then(|ip| ip.parse::<std::net::IpAddr>().ok());
            address.is_some_and(|address| UdpSocket::bind((address, 0)).is_ok())
        });
        ours.next().filter(|_| ours.next().is_none())
    };
    as_pod.or_else(|| by_name().or_else(by_address).map(|node| node.name())).map(str::to_owned)
}
