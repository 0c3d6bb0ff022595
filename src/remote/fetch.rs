//! Copies a run from the cluster's archive into a folder of runs.

use std::path::{Path, PathBuf};

use anyhow::Context;

use super::exit::RunnerExit;
use super::fetched_run::FetchedRun;
use crate::analysis::result::RunResult;
use crate::k8s::client::Cluster;
use crate::k8s::client::archive::{ArchivedRun, RunArchive};
use crate::k8s::client::jobs::JobHandle;
use crate::k8s::objects::Pod;
use crate::report::slug;
use crate::runs;

/// What came of fetching one run.
pub enum FetchOutcome {
    StillRunning,
    /// It has no journal.
    NoReport {
        runner: Option<RunnerExit>,
    },
    Copied {
        folder: PathBuf,
        result: Box<RunResult>,
        was_there: bool,
    },
}

/// What came of fetching one run, and whether it stays in the cluster although it was to be deleted.
pub struct Fetched {
    pub outcome: FetchOutcome,
    pub is_deletion_put_off: bool,
}

/// Copies a run into a folder of its own under `out`, and then deletes it from the cluster if that is asked and safe.
pub async fn fetch(cluster: &Cluster, listed: &ArchivedRun, out: &Path, delete: bool) -> anyhow::Result<Fetched> {
    let job = JobHandle { cluster, name: listed.job(), uid: &listed.job_uid };
    let is_over = job.is_over().await?;
    let mut latest = None;
    if RunnerExit::of(listed).is_none() {
        if !is_over || !job.pods().await?.iter().all(Pod::is_finished) {
            return Ok(Fetched { outcome: FetchOutcome::StillRunning, is_deletion_put_off: false });
        }
        // It may have ended since it was listed.
        latest = RunArchive::new(cluster, &listed.job_uid).read().await?;
    }
    let archived = latest.as_ref().unwrap_or(listed);
    let journal = archived.journal()?;
    let runner = RunnerExit::of(archived);
    let outcome = if journal.is_empty() {
        FetchOutcome::NoReport { runner }
    } else {
        copy(FetchedRun::new(journal, runner.as_ref())?, archived.playbook(), out)?
    };
    // Until the Job is over, its second pod would find no sign of the first, and drill again.
    if delete && is_over {
        archived.delete(cluster).await?;
    }
    Ok(Fetched { outcome, is_deletion_put_off: delete && !is_over })
}

/// Saves a run, unless it is there already. Its id joins the folder's name if another run has taken the plain one.
fn copy(run: FetchedRun, playbook: &str, out: &Path) -> anyhow::Result<FetchOutcome> {
    let result = &run.result;
    let stem = format!("{}-{}", result.started_at.format("%Y%m%dT%H%M%SZ"), slug(&result.playbook));
    let plain = out.join(&stem);
    let with_id = out.join(format!("{stem}-{}", slug(&result.setting.run)));
    let holds_it =
        |folder: &Path| std::fs::read(folder.join(runs::JOURNAL)).is_ok_and(|it| it.starts_with(&run.journal));
    if let Some(folder) = [&plain, &with_id].into_iter().find(|folder| holds_it(folder)) {
        return Ok(FetchOutcome::Copied { folder: folder.clone(), result: Box::new(run.result), was_there: true });
    }
    let claim = |folder: &Path| runs::create(Some(folder), &result.playbook, result.started_at);
    let folder = claim(&plain).or_else(|_| claim(&with_id))?;
    run.save(&folder, playbook).context("the copy is unfinished, and the run stays in the cluster")?;
    Ok(FetchOutcome::Copied { folder, result: Box::new(run.result), was_there: false })
}
