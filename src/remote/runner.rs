//! What a pod does. A Job's first pod drills and files the run; a later one only undoes what the first left.

use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::Duration;

use chrono::Utc;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep};

use super::assignment::{Assignment, Occasion};
use super::{Calendar, job, run_id, successor};
use crate::drill::{Options, Prepared};
use crate::k8s::client::archive::{Ending, PIECE_BYTES, Shelf};
use crate::k8s::client::{Access, Cluster, jobs};
use crate::playbook::Playbook;
use crate::terminal::exit::{Exit, Failure};
use crate::terminal::output::say;
use crate::{local, runs};

/// What a killed runner can lose of a short drill. A long one is filed less often, to need few ConfigMaps.
const FILE_EVERY: Duration = Duration::from_secs(10);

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
    let shelf = Shelf { cluster: cluster.clone(), run: job_uid.to_owned() };
    let playbook = assignment.playbook();
    let is_first = shelf.begin(job, playbook.as_ref().map_or("", |playbook| &playbook.redacted)).await?;

    let ending = if is_first {
        let prepared = tokio::select! {
            biased;
            _ = terminated.recv() => Err(Failure::new(Exit::Aborted, "its pod was stopped before anything was changed")),
            prepared = async { prepare(playbook?, &cluster, &assignment, job_uid).await } => prepared,
        };
        let outcome =
            async { drill_and_file(prepared?, &shelf, matches!(assignment.occasion, Occasion::Once { .. })).await }
                .await;
        let (exit, message) =
            outcome.map_or_else(|failure| (failure.exit, failure.message), |exit| (exit, String::new()));
        Ending { exit, message, by_successor: false }
    } else {
        successor::tidy_up(&cluster, job_uid, playbook.ok().as_ref()).await
    };
    if let Err(error) = shelf.end(&ending).await {
        say(&format!("gameday: cannot file the run's ending: {error}"));
    } else if let Occasion::Once { owner, .. } = &assignment.occasion
        && (ending.exit != Exit::NotRestored || !is_first)
    {
        // Whoever started the Job may be gone, and its rights must not outlive it.
        jobs::delete(&cluster, owner).await.unwrap_or_else(|error| say(&format!("gameday: {error}")));
    }
    if is_first && !ending.message.is_empty() {
        Err(Failure::new(ending.exit, ending.message))
    } else {
        Ok(ending.exit)
    }
}

async fn prepare(
    playbook: Playbook,
    cluster: &Cluster,
    assignment: &Assignment,
    job_uid: &str,
) -> Result<Prepared, Failure> {
    let mut options = Options {
        id: Some(run_id(job_uid)),
        command: assignment.command.clone(),
        operator: assignment.operator.clone(),
        ..Options::default()
    };
    let mut agreed = None;
    if let Occasion::Once { rounds, seed, nodes, context, .. } = &assignment.occasion {
        let checked_context = context.clone();
        options = Options { rounds: *rounds, seed: Some(*seed), checked_context, ..options };
        agreed = Some(nodes);
    }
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

async fn drill_and_file(prepared: Prepared, shelf: &Shelf, echo_journal: bool) -> Result<Exit, Failure> {
    let folder = Path::new(job::SCRATCH).join("run");
    let mut filer = Filer { shelf, journal: folder.join(runs::JOURNAL), filed: 0, piece: Vec::new() };
    let outcome = tokio::select! {
        biased;
        outcome = local::run(prepared, local::Outputs { folder: Some(&folder), echo_journal, sinks: Vec::new() }) => outcome,
        never = filer.keep_up() => match never {},
    };
    match (filer.catch_up().await, outcome) {
        (Err(error), Ok(exit)) => {
            // A pass with no evidence is none.
            let exit = if exit == Exit::Pass { Exit::Aborted } else { exit };
            Err(Failure::new(exit, format!("the end of the journal could not be filed: {error:#}")))
        }
        (_, outcome) => outcome,
    }
}

/// Copies the journal to the cluster as it grows.
struct Filer<'a> {
    shelf: &'a Shelf,
    journal: PathBuf,
    filed: u64,
    /// Sent again as it is after a failure, since the first attempt may have arrived.
    piece: Vec<u8>,
}

impl Filer<'_> {
    async fn keep_up(&mut self) -> std::convert::Infallible {
        let (started, mut last) = (Instant::now(), Instant::now());
        loop {
            sleep(Duration::from_millis(500)).await;
            let is_due = last.elapsed() >= FILE_EVERY.max(started.elapsed() / 10);
            let tells_of_a_change = |bytes: Vec<u8>| memchr::memmem::find(&bytes, br#""type":"changing""#).is_some();
            if is_due || self.unfiled().is_ok_and(tells_of_a_change) {
                // What fails now goes with the next attempt.
                let _ = self.catch_up().await;
                last = Instant::now();
            }
        }
    }

    async fn catch_up(&mut self) -> anyhow::Result<()> {
        loop {
            let is_fresh = self.piece.is_empty();
            if is_fresh {
                self.piece = self.unfiled()?;
            }
            if !self.piece.is_empty() {
                self.shelf.add(self.filed, &self.piece).await?;
            }
            let length = std::mem::take(&mut self.piece).len();
            self.filed += length as u64;
            if is_fresh && length < PIECE_BYTES {
                return Ok(());
            }
        }
    }

    fn unfiled(&self) -> std::io::Result<Vec<u8>> {
        let mut file = std::fs::File::open(&self.journal)?;
        file.seek(SeekFrom::Start(self.filed))?;
        let mut piece = Vec::new();
        file.take(PIECE_BYTES as u64).read_to_end(&mut piece)?;
        Ok(piece)
    }
}
