//! `gameday isolator`, which is what the pod of an `isolate` step runs.

use crate::terminal::exit::{Exit, Failure};

#[derive(clap::Args)]
pub struct Args {}

#[cfg(target_os = "linux")]
pub async fn run(_: Args) -> Result<Exit, Failure> {
    use tokio::io::{stdin, stdout};

    use crate::isolator::agent;
    use crate::isolator::linux::Nftables;
    use crate::terminal::signals::Signals;

    let failed = |error: anyhow::Error| Failure::refused(format!("{error:#}"));
    let firewall = Nftables::new().map_err(failed)?;
    // A container's first process never sees a signal for which it has no handler.
    let mut signals = Signals::listen().map_err(Failure::refused)?;
    tokio::select! {
        served = agent::serve(firewall, Box::new(stdin()), Box::new(stdout())) => served.map_err(failed)?,
        _ = signals.next() => {}
    }
    Ok(Exit::Pass)
}

#[cfg(not(target_os = "linux"))]
pub async fn run(_: Args) -> Result<Exit, Failure> {
    Err(Failure::usage("this command is for the pods of an `isolate` step, which run on Linux"))
}
