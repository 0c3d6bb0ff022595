use std::path::PathBuf;

use crate::k8s::client::Access;
use crate::local::restore::{self, Request};
use crate::terminal::exit::{Exit, Failure};

#[derive(clap::Args)]
#[command(
    after_help = "Exits 0 if nothing is left changed, 3 while the run is still alive, and 6 if something is left."
)]
pub struct Args {
    /// A run's folder: undo that run alone, and run its `undo` commands too [default: every run's marks]
    run: Option<PathBuf>,
    /// Do not ask first; needed where there is no terminal
    #[arg(short, long)]
    yes: bool,
    /// Wait for a dead run's Lease to lapse, which takes at most 15 s
    #[arg(long)]
    wait: bool,
    /// You have made sure that the dead run's commands have ended, where they cannot be seen from here
    #[arg(long)]
    commands_ended: bool,
}

pub async fn run(args: Args, access: &Access) -> Result<Exit, Failure> {
    let Args { run, yes, wait, commands_ended } = args;
    restore::restore(access, &Request { run: run.as_deref(), wait, commands_ended, yes }).await
}
