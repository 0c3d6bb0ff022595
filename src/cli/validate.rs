//! `gameday validate`: checks playbooks with no cluster.

use std::path::{Path, PathBuf};

use super::{print, say};
use crate::plan::foresight;
use crate::playbook::{self, Playbook};
use crate::report;
use crate::terminal::exit::{Exit, Failure};
use crate::text::{count, printable};

#[derive(clap::Args)]
pub struct Args {
    /// The playbook files
    #[arg(required = true, value_name = "PLAYBOOK")]
    playbooks: Vec<PathBuf>,
}

pub fn run(args: Args) -> Result<Exit, Failure> {
    let mut exit = Exit::Pass;
    for path in &args.playbooks {
        match load(path) {
            Ok(playbook) => {
                for doubt in foresight::of_playbook(&playbook) {
                    say(&format!("warning: {}: {}", path.display(), report::foreseen(&doubt)));
                }
                let (targets, steps) = (count(playbook.targets.len(), "target"), count(playbook.steps.len(), "step"));
                print(&printable(&format!("{}: ok ({}: {targets}, {steps})\n", path.display(), playbook.name)))?;
            }
            Err(failure) => {
                say(&failure.message);
                exit = failure.exit;
            }
        }
    }
    Ok(exit)
}

/// Loads a playbook and shows its warnings, as every command that takes one must.
pub fn load(path: &Path) -> Result<Playbook, Failure> {
    let playbook = playbook::load(path)?;
    for warning in &playbook.warnings {
        say(&format!("warning: {warning}"));
    }
    Ok(playbook)
}
