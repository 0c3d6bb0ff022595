//! `gameday history`

use std::path::PathBuf;

use super::format::Output;
use super::say;
use crate::analysis::history::history;
use crate::terminal::exit::{Exit, Failure};
use crate::{report, runs};

/// The arguments of `gameday history`.
#[derive(clap::Args)]
pub struct Args {
    /// A folder of run folders
    #[arg(default_value = runs::FOLDER)]
    dir: PathBuf,
    #[command(flatten)]
    output: Output,
}

pub fn run(args: Args) -> Result<Exit, Failure> {
    let (mut opened, mut skipped) = (Vec::new(), Vec::new());
    for folder in runs::find(&args.dir)? {
        let name = folder.strip_prefix(&args.dir).ok().filter(|name| name.file_name().is_some()).unwrap_or(&folder);
        match runs::open(&folder) {
            Ok(result) => opened.push((name.display().to_string(), result)),
            Err(failure) => {
                say(&format!("Left out: {failure}"));
                skipped.push(name.display().to_string());
            }
        }
    }
    if opened.is_empty() {
        let dir = args.dir.display();
        return Err(Failure::usage(format!("{dir} holds no run; `gameday run` and `gameday fetch` save them")));
    }
    let trends = history(opened);
    let json = report::history_json(&trends, &skipped);
    args.output.deliver("history.md", report::history(&trends), &json)?;
    Ok(Exit::Pass)
}
