//! The end of `run --in-cluster`: moves the run from the cluster's archive into a run folder.

use std::path::{Path, PathBuf};

use super::exit::{Replayed, Retrieved, RunnerExit};
use super::fetched_run::FetchedRun;
use super::follow::Followed;
use crate::k8s::client::Cluster;
use crate::k8s::client::archive::ArchivedRun;
use crate::terminal::exit::{Exit, Failure};
use crate::terminal::output::{print, say};
use crate::text::printable;
use crate::{report, runs};

/// Shows and saves a Job's run, removes the cluster's copy, and returns how the command ends.
pub async fn collect(
    cluster: &Cluster,
    archived: Option<ArchivedRun>,
    Followed { tail, withdrawn }: Followed,
    out: Option<&Path>,
    fetch: &str,
) -> Result<Exit, Failure> {
    let Some(archived) = archived else {
        return Retrieved::Nothing { log_showed_a_drill: tail.analysis.is_some() }.conclude(withdrawn, fetch);
    };
    let runner = RunnerExit::of(&archived);
    let retrieved = match show_and_save(&archived, runner.as_ref(), tail.journal, out) {
        Ok(journal) => Retrieved::Run { runner: runner.clone(), journal },
        Err(error) => Retrieved::Unreadable(format!("{error:#}")),
    };
    if retrieved.is_copied() {
        // The runner's message is in its log too, and is shown last.
        let is_shown_last = |warning: &str| runner.as_ref().is_some_and(|runner| runner.message.starts_with(warning));
        for warning in tail.warnings.iter().filter(|warning| !is_shown_last(warning)) {
            say(&format!("gameday: {warning}"));
        }
        if let Err(error) = archived.delete(cluster).await {
            say(&format!("gameday: {error}; `{fetch} --delete` removes the cluster's copy of the run"));
        }
    }
    retrieved.conclude(withdrawn, fetch)
}

/// Prints the report and writes the run folder, unless there is no journal. `logged` is what the log showed of it.
fn show_and_save(
    archived: &ArchivedRun,
    runner: Option<&RunnerExit>,
    logged: Vec<u8>,
    out: Option<&Path>,
) -> anyhow::Result<Option<Replayed>> {
    let uploaded = archived.journal()?;
    // A killed runner's log goes further than what it had uploaded.
    let journal = if logged.starts_with(&uploaded) { logged } else { uploaded };
    if journal.is_empty() {
        return Ok(None);
    }
    let run = FetchedRun::new(journal, runner)?;
    // The folder and the exit code are the evidence, so a stdout that cannot be written stops nothing.
    let _ = print(&format!("\n{}", report::terminal(&run.result)));
    let saved = save(&run, archived.playbook(), out);
    if let Ok(folder) = &saved {
        let _ = print(&printable(&format!("\nReport: {}\n", folder.join(runs::REPORT).display())));
    }
    let save_error = saved.err().map(|error| format!("{error:#}"));
    Ok(Some(Replayed { exit: Exit::of(&run.result), complete: run.result.complete, save_error }))
}

fn save(run: &FetchedRun, playbook: &str, out: Option<&Path>) -> anyhow::Result<PathBuf> {
    let folder = runs::create(out, &run.result.playbook, run.result.started_at)?;
    run.save(&folder, playbook)?;
    Ok(folder)
}
