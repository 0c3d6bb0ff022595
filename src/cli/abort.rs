use std::time::Duration;

use super::{print, say};
use crate::changes::abort::{self, Asked};
use crate::changes::restore;
use crate::drill;
use crate::k8s::client::{Access, lease, nodes};
use crate::terminal::exit::{Exit, Failure};
use crate::text::{printable, some_of};

/// A killed node can take longer to boot, in which case the drill goes on waiting for it.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
#[command(after_help = "Waits up to a minute for the drill to undo its changes. Exits 6 if it ended without doing so.")]
pub struct Args {}

pub async fn run(_: Args, access: &Access) -> Result<Exit, Failure> {
    let cluster = access.connect().await?;
    let outcome = match abort::request(&cluster, &drill::operator()).await? {
        Asked::Nobody => "No drill holds this cluster; any that was still in its baseline has been told to stop.",
        Asked::Holder { run, holder } => {
            say(&format!("Asked to stop: {holder}"));
            if !abort::await_end(&cluster, &run, PATIENCE).await {
                return print("The drill has been told to stop, and is still undoing its changes.\n")
                    .map(|()| Exit::Pass);
            }
            "The drill has ended."
        }
    };
    let (nodes, lease) = (nodes::list(&cluster).await?, lease::read(&cluster).await?);
    let left = restore::leftovers(&nodes, lease.as_ref());
    if left.is_empty() {
        return print(&format!("{outcome} Nothing is left changed.\n")).map(|()| Exit::Pass);
    }
    print(&printable(&format!("{outcome} NOT undone: {}. Run `gameday restore`.\n", some_of(left, 10))))?;
    Ok(Exit::NotRestored)
}
