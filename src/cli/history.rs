//! `gameday history`

use std::path::PathBuf;

use super::format::{Format, write_page};
use super::{print, say};
use crate::analysis::history::history;
use crate::terminal::exit::{Exit, Failure};
use crate::{report, runs};

/// The arguments of `gameday history`.
#[derive(clap::Args)]
pub struct Args {
    /// A folder of run folders
    #[arg(default_value = runs::FOLDER)]
    dir: PathBuf,
    /// What to print
    #[arg(long, value_enum, default_value_t = HistoryFormat::Text)]
    format: HistoryFormat,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Also write the Markdown and its charts into this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

/// The forms in which a history is printed.
#[derive(Clone, Copy, clap::ValueEnum)]
enum HistoryFormat {
    /// For a terminal
    Text,
    /// For a CI job's summary; charts need --out
    Markdown,
    /// One self-contained page, with charts
    Html,
    /// The figures, for scripts
    Json,
    /// Metrics of each playbook's latest run, in Prometheus's text format
    Prometheus,
}

pub fn run(args: Args) -> Result<Exit, Failure> {
    let (mut opened, mut skipped) = (Vec::new(), Vec::new());
    for folder in runs::find(&args.dir)? {
        let name = folder.strip_prefix(&args.dir).ok().filter(|name| name.file_name().is_some()).unwrap_or(&folder);
        match runs::open(&folder) {
            Ok(result) if result.setting.with_fix => say(&format!("Left out: {}, which tried a fix", name.display())),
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
    let page = report::history(&trends);
    write_page(args.out.as_deref(), "history.md", &page)?;
    let format = match if args.json { HistoryFormat::Json } else { args.format } {
        HistoryFormat::Text => Format::Text,
        HistoryFormat::Markdown => Format::Markdown,
        HistoryFormat::Html => Format::Html,
        HistoryFormat::Json => Format::Json,
        HistoryFormat::Prometheus => return print(&report::drill_metrics(&trends)).map(|()| Exit::Pass),
    };
    format.print(page, &report::history_json(&trends, &skipped), args.out.is_some())?;
    Ok(Exit::Pass)
}
