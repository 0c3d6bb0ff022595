//! What a pod does. A Job's first pod drills and archives the run; a later one only undoes what the first left.

use std::path::Path;

use chrono::Utc;
use tokio::signal::unix::{SignalKind, signal};

use super::assignment::{Assignment, Occasion};
use super::calendar::Calendar;
use super::exit::RunnerExit;
use super::manifests::job;
use super::uploader::JournalUploader;
use super::{run_id, successor};
use crate::drill::{Options, Prepared};
use crate::k8s::client::archive::RunArchive;
use crate::k8s::client::{Access, Cluster, manifests};
use crate::local::RefusedRun;
use crate::playbook::Playbook;
use crate::terminal::exit::{Exit, Failure};
use crate::terminal::output::say;
use crate::{local, runs};

/// Does this pod's part of a Job, and archives how it ended.
pub async fn run(access: &Access, job: &str, job_uid: &str) -> Result<Exit, Failure> {
    // A container's first process never sees a signal for which it has no handler.
    let mut terminated = signal(SignalKind::terminate()).map_err(Failure::refused)?;
    let assignment = Assignment::read()?;
    if let Occasion::Scheduled { cron, timezone } = &assignment.occasion
        && !Calendar::new(cron, *timezone).map_err(Failure::usage)?.admits(job, Utc::now())
    {
        say(&format!("No drill is due today by \"{cron}\"."));
        return Ok(Exit::Pass);
    }
    let cluster = access.connect().await?;
    let archive = RunArchive::new(&cluster, job_uid);
    let playbook = assignment.playbook();
    let is_first = archive.begin(job, playbook.as_ref().map_or("", |playbook| &playbook.redacted)).await?;

    let ended = if is_first {
        let options = options(&assignment, job_uid);
        let preparing = async {
            let playbook = playbook.as_ref().map_err(|failure| Failure::new(failure.exit, failure))?;
            prepare(playbook.clone(), &cluster, &assignment, options.clone()).await
        };
        let prepared = tokio::select! {
            biased;
            _ = terminated.recv() => Err(Failure::new(Exit::Aborted, "its pod was stopped before anything was changed")),
            prepared = preparing => prepared,
        };
        // Whoever started a single run follows it in the pod's log.
        let is_followed = matches!(assignment.occasion, Occasion::Once { .. });
        let mut has_begun = false;
        let outcome = async { drill_and_upload(prepared?, &archive, is_followed, &mut has_begun).await }.await;
        if let (Err(failure), Ok(playbook), false) = (&outcome, &playbook, has_begun)
            && let Some(refused) = RefusedRun::announce(playbook, &cluster, &options, failure).await
            && !is_followed
        {
            archive.add(0, &refused.journal).await.unwrap_or_else(|error| say(&format!("gameday: {error}")));
        }
        let (exit, message) =
            outcome.map_or_else(|failure| (failure.exit, failure.message), |exit| (exit, String::new()));
        RunnerExit { exit, message, by_successor: false }
    } else {
        successor::tidy_up(&cluster, job_uid, playbook.ok().as_ref()).await
    };
    if let Err(error) = archive.end(&ended.to_record()).await {
        say(&format!("gameday: cannot file the run's ending: {error}"));
    } else if let Occasion::Once { owner, .. } = &assignment.occasion
        && (ended.exit != Exit::NotRestored || !is_first)
    {
        // Whoever started the Job may be gone, and its rights must not outlive it.
        manifests::delete(&cluster, owner).await.unwrap_or_else(|error| say(&format!("gameday: {error}")));
    }
    if is_first && !ended.message.is_empty() { Err(Failure::new(ended.exit, ended.message)) } else { Ok(ended.exit) }
}

fn options(assignment: &Assignment, job_uid: &str) -> Options {
    let options = Options {
        id: Some(run_id(job_uid)),
        command: assignment.command.clone(),
        operator: assignment.operator.clone(),
        image: assignment.probe_image.clone(),
        ..Options::default()
    };
    match &assignment.occasion {
        Occasion::Once { rounds, seed, context, .. } => {
            Options { rounds: *rounds, seed: Some(*seed), checked_context: context.clone(), ..options }
        }
        Occasion::Scheduled { .. } => options,
    }
}

/// Plans the drill, and refuses it if it is not the one that the user said yes to.
async fn prepare(
    playbook: Playbook,
    cluster: &Cluster,
    assignment: &Assignment,
    options: Options,
) -> Result<Prepared, Failure> {
    let agreed = if let Occasion::Once { nodes, .. } = &assignment.occasion { Some(nodes) } else { None };
    playbook.check_variables().map_err(|error| Failure::usage(format!("{error}; add it to the Job's Secret")))?;
    let prepared = local::prepare(playbook, cluster.clone(), options).await?;
    local::confirm(&prepared, true).await?;
    match (agreed, prepared.plan.nodes()) {
        (Some(agreed), chosen) if *agreed != chosen => Err(Failure::refused(format!(
            "the cluster has changed since the plan was shown: the drill would now take {}, not {}; run it again",
            chosen.join(", "),
            agreed.join(", ")
        ))),
        _ => Ok(prepared),
    }
}

/// Runs the drill, while its journal is uploaded.
async fn drill_and_upload(
    prepared: Prepared,
    archive: &RunArchive,
    echo_journal: bool,
    has_begun: &mut bool,
) -> Result<Exit, Failure> {
    let ready = local::start_probes(prepared).await?;
    let folder = Path::new(job::SCRATCH).join("run");
    let mut uploader = JournalUploader::new(archive.clone(), folder.join(runs::JOURNAL));
    let outputs =
        local::Outputs { folder: Some(&folder), echo_journal, sinks: vec![uploader.sink()], ..Default::default() };
    let outcome = tokio::select! {
        biased;
        outcome = local::run(ready, outputs) => outcome,
        never = uploader.keep_up() => match never {},
    };
    *has_begun = outcome.is_ok();
    match (uploader.catch_up().await, outcome) {
        (Err(error), Ok(exit)) => {
            // A pass with no evidence is none.
            let exit = if exit == Exit::Pass { Exit::Aborted } else { exit };
            Err(Failure::new(exit, format!("the end of the journal could not be filed: {error:#}")))
        }
        (_, outcome) => outcome,
    }
}
