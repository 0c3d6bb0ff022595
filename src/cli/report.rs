//! `gameday report`

use std::path::{Path, PathBuf};

use super::{print, print_json, say};
use crate::analysis::history::history;
use crate::analysis::result::RunResult;
use crate::terminal::exit::{Exit, Failure};
use crate::{report, runs};

#[derive(clap::Args)]
#[command(
    after_help = "Exits 0 whatever the run's verdict. Files that a killed run left unwritten are added to its folder."
)]
/// The arguments of `gameday report`.
pub struct Args {
    /// The run's folder, or its journal
    run: PathBuf,
    /// What to print
    #[arg(long, value_enum, default_value_t = Format::Markdown)]
    format: Format,
}

/// The forms in which a run's report is printed.
#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// The whole report, which refers to the charts in the run's folder
    Markdown,
    /// The whole report as one self-contained page
    Html,
    /// Short Markdown with no chart, for a CI job's summary or a chat message
    Summary,
    /// The figures, as in result.json
    Json,
    /// JUnit XML
    Junit,
    /// Metrics in Prometheus's text format
    Prometheus,
}

pub fn run(args: Args) -> Result<Exit, Failure> {
    let result = runs::open(&args.run)?;
    complete_folder(&args.run, &result);
    match args.format {
        Format::Markdown => print(&report::run(&result).markdown()),
        Format::Html => print(&report::run(&result).html()),
        Format::Summary => print(&report::summary(&result).markdown()),
        Format::Json => print_json(&result),
        Format::Junit => print(&report::junit(&result)),
        Format::Prometheus => print(&report::drill_metrics(&history(vec![(String::new(), result)]))),
    }?;
    Ok(Exit::Pass)
}

/// A folder that cannot be written to must not cost the user the report.
fn complete_folder(run: &Path, result: &RunResult) {
    let folder = if run.ends_with(runs::JOURNAL) { run.parent().unwrap_or(run) } else { run };
    if !folder.join(runs::JOURNAL).is_file() {
        return;
    }
    match runs::write_missing(folder, result) {
        Ok(written) => written.iter().for_each(|path| say(&format!("Wrote {}", path.display()))),
        Err(error) => say(&format!("gameday: {error:#}")),
    }
}
