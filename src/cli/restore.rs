use std::path::PathBuf;

use crate::drill::restore;
use crate::k8s::client::Access;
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
}

pub async fn run(args: Args, access: &Access) -> Result<Exit, Failure> {
    restore::restore(access, args.run.as_deref(), args.wait, args.yes).await
}
