use std::path::PathBuf;

use super::{print, say};
use crate::playbook;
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
        match playbook::load(path) {
            Ok(playbook) => {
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
