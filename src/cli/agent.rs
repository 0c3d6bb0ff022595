//! `gameday agent`, which is what a probe's pod runs.

use std::path::PathBuf;
use std::sync::Arc;

use tokio::io::{stdin, stdout};

use crate::fleet::agent::{self, Sources};
use crate::playbook::{self, Purpose};
use crate::pods::files;
use crate::probe::source::ThisProcess;
use crate::terminal::exit::{Exit, Failure};
use crate::terminal::signals::Signals;

#[derive(clap::Args)]
pub struct Args {
    /// Where the targets and their files are
    #[arg(long, default_value = files::FOLDER)]
    folder: PathBuf,
}

pub async fn run(args: Args) -> Result<Exit, Failure> {
    // A container's first process never sees a signal for which it has no handler.
    let mut signals = Signals::listen().map_err(Failure::refused)?;
    let path = args.folder.join(files::PLAYBOOK);
    let text = std::fs::read_to_string(&path).map_err(|error| {
        Failure::usage(format!("this command is for the pods of `probes`, which have {}: {error}", path.display()))
    })?;
    let mut playbook = playbook::parse_for(Purpose::Watch, &text, &path)?;
    files::relocate(&mut playbook, &args.folder);
    let sources: Sources = Box::new(|batching| Arc::new(ThisProcess(batching)));
    tokio::select! {
        served = agent::serve(playbook, sources, Box::new(stdin()), Box::new(stdout())) => served.map_err(Failure::refused)?,
        _ = signals.next() => {}
    }
    Ok(Exit::Pass)
}
