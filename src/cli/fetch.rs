//! Copies the runs that pods have filed in the cluster.

use std::path::{Path, PathBuf};

use anyhow::Context;

use super::{print, say};
use crate::k8s::client::archive::{self, Kept};
use crate::k8s::client::jobs::Job;
use crate::k8s::client::{Access, Cluster};
use crate::remote::kept::Run;
use crate::report::slug;
use crate::runs;
use crate::terminal::exit::{Exit, Failure};
use crate::text::printable;

#[derive(clap::Args)]
#[command(after_help = "Runs are kept in the namespace of their Job. Exits 0 whatever their verdicts.\n\
    Example: gameday fetch -n shop && gameday history")]
pub struct Args {
    /// The folder in which each run gets its own
    #[arg(long, value_name = "DIR", default_value = runs::FOLDER)]
    out: PathBuf,
    /// Remove each run from the cluster once it has been copied
    #[arg(long)]
    delete: bool,
}

pub async fn run(args: Args, access: &Access) -> Result<Exit, Failure> {
    let cluster = access.connect().await?;
    let all = archive::all(&cluster).await?;
    if all.is_empty() {
        say(&format!("No run is kept in namespace {}; -n names the Job's namespace.", cluster.namespace));
    }
    let mut exit = Exit::Pass;
    for kept in all {
        match fetch(&cluster, &kept, &args).await {
            Ok(line) => print(&(printable(&line) + "\n"))?,
            Err(error) => {
                say(&format!("gameday: cannot fetch the run of Job {}: {error:#}", kept.job()));
                exit = Exit::Usage;
            }
        }
    }
    Ok(exit)
}

async fn fetch(cluster: &Cluster, listed: &Kept, args: &Args) -> anyhow::Result<String> {
    let job = Job { cluster, name: listed.job(), uid: &listed.run };
    let is_over = job.is_over().await?;
    let mut latest = None;
    if listed.ending().is_none() {
        if !is_over || !job.pods().await?.iter().all(|pod| pod.is_finished()) {
            return Ok(format!("Job {}: still running", job.name));
        }
        // It may have ended since it was listed.
        latest = archive::Shelf { cluster: cluster.clone(), run: listed.run.clone() }.read().await?;
    }
    let kept = latest.as_ref().unwrap_or(listed);
    let (journal, ending) = (kept.journal()?, kept.ending());
    let line = if journal.is_empty() {
        let why = ending.as_ref().map_or("its pod was killed before it recorded anything", |ending| &ending.message);
        format!("Job {}: no report: {why}", job.name)
    } else {
        copy(&Run::new(journal, ending.as_ref())?, kept.playbook(), &args.out)?
    };
    match (args.delete, is_over) {
        (true, true) => kept.delete(cluster).await?,
        // Its second pod would find no sign of the first, and drill again.
        (true, false) => say(&format!("Job {} has not ended yet, so its run stays in the cluster.", job.name)),
        (false, _) => {}
    }
    Ok(line)
}

fn copy(run: &Run, playbook: &str, out: &Path) -> anyhow::Result<String> {
    let result = &run.result;
    let stem = format!("{}-{}", result.started_at.format("%Y%m%dT%H%M%SZ"), slug(&result.playbook));
    let folders = [out.join(&stem), out.join(format!("{stem}-{}", slug(&result.setting.run)))];
    let remark = match (result.complete, result.restored) {
        (_, false) => ", NOT UNDONE: see its report",
        (false, true) => ", incomplete",
        (true, true) => "",
    };
    let line = |folder: &Path, state| format!("{}: {}{remark}{state}", folder.display(), result.verdict.name());
    let holds_it =
        |folder: &&PathBuf| std::fs::read(folder.join(runs::JOURNAL)).is_ok_and(|it| it.starts_with(&run.journal));
    if let Some(folder) = folders.iter().find(holds_it) {
        return Ok(line(folder, " (already here)"));
    }
    let claim = |folder: &Path| runs::create(Some(folder), &result.playbook, result.started_at);
    let folder =
        claim(&folders[0]).or_else(|_| claim(&folders[1])).map_err(|failure| anyhow::anyhow!(failure.message))?;
    run.save(&folder, playbook).context("the copy is unfinished, and the run stays in the cluster")?;
    Ok(line(&folder, ""))
}
