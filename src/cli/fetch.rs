//! `gameday fetch`.

use std::path::PathBuf;

use super::{print, say};
use crate::k8s::client::{Access, archive};
use crate::remote::fetch::{FetchOutcome, fetch};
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
    for archived in all {
        let job = archived.job();
        match fetch(&cluster, &archived, &args.out, args.delete).await {
            Ok(fetched) => {
                if fetched.is_deletion_put_off {
                    say(&format!("Job {job} has not ended yet, so its run stays in the cluster."));
                }
                print(&(printable(&describe(job, &fetched.outcome)) + "\n"))?;
            }
            Err(error) => {
                say(&format!("gameday: cannot fetch the run of Job {job}: {error:#}"));
                exit = Exit::Usage;
            }
        }
    }
    Ok(exit)
}

fn describe(job: &str, outcome: &FetchOutcome) -> String {
    match outcome {
        FetchOutcome::StillRunning => format!("Job {job}: still running"),
        FetchOutcome::NoReport { runner: Some(runner) } => format!("Job {job}: no report: {}", runner.message),
        FetchOutcome::NoReport { runner: None } => {
            format!("Job {job}: no report: its pod was killed before it recorded anything")
        }
        FetchOutcome::Copied { folder, result, was_there } => {
            let remark = match (result.complete, result.restored) {
                (_, false) => ", NOT UNDONE: see its report",
                (false, true) => ", incomplete",
                (true, true) => "",
            };
            let state = if *was_there { " (already here)" } else { "" };
            match result.stopped.as_ref().filter(|_| result.was_refused()) {
                Some(stop) => format!("{}: refused{state}: {}", folder.display(), stop.detail),
                None => format!("{}: {}{remark}{state}", folder.display(), result.verdict.name()),
            }
        }
    }
}
