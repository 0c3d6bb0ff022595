//! What comes before a drill: its plan, its refusals and the question.

use crate::command::Processes;
use crate::drill::{self, Options, PrepareError, Prepared};
use crate::k8s::client::Cluster;
use crate::k8s::objects::Snapshot;
use crate::playbook::Playbook;
use crate::terminal::exit::Failure;
use crate::terminal::output::say;
use crate::terminal::prompt;
use crate::{faults, report};

/// Plans a drill whose commands would run on this machine.
pub async fn prepare(playbook: Playbook, cluster: Cluster, options: Options) -> Result<Prepared, Failure> {
    prepare_from(None, playbook, cluster, options).await
}

/// The same, from a snapshot of the whole cluster if one has just been read.
pub async fn prepare_from(
    snapshot: Option<Snapshot>,
    playbook: Playbook,
    cluster: Cluster,
    options: Options,
) -> Result<Prepared, Failure> {
    drill::prepare(snapshot, playbook, cluster, options, &Processes).await.map_err(|error| match error {
        PrepareError::Api(error) => error.into(),
        PrepareError::BadTarget(error) => Failure::usage(error),
    })
}

/// Fails if the plan may not run.
pub fn refusal(prepared: &Prepared) -> Result<(), Failure> {
    prepared.refusal().map_or(Ok(()), |why| Err(refused(why)))
}

/// Shows the plan, refuses what may not run, and asks.
pub async fn confirm(prepared: &Prepared, yes: bool) -> Result<(), Failure> {
    let Prepared { plan, playbook, options, .. } = prepared;
    say(&report::plan(plan));
    refusal(prepared)?;
    prepared.reach_targets().await.map_err(refused)?;
    prepared.reach_prometheus().await.map_err(refused)?;
    if options.rounds > 1 {
        say(&format!(
            "It runs {} times; each later round chooses its nodes afresh, under the same guards.",
            options.rounds
        ));
    }
    if !faults::programs(playbook).is_empty() {
        say("The playbook's commands inherit the environment, and not --context or --kubeconfig.");
    }
    let place = plan.cluster.context.as_ref().unwrap_or(&plan.cluster.server);
    prompt::agree(&format!("Run this drill on {place}?"), yes).await
}

pub(super) fn refused(why: String) -> Failure {
    Failure::refused(format!("refused: {why}"))
}
